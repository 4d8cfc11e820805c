//! Every way a run can stop short, and the one table that gives each its status, its cause and its next action.

use super::budget::limits_before;
use super::plan_check::path_fault;
use super::{RunState, escalation, incident};
use crate::jobs::run::rules::types::action::ResumeRequest;
use crate::jobs::run::rules::types::batch_status::BatchMemberProgress;
use crate::jobs::run::rules::types::incident::FailedRound;
use crate::jobs::run::rules::types::independent::UnsettledDispute;
use crate::jobs::run::rules::types::pause::{Pause, PauseTiming, UnforeseenTestChanges};
use crate::jobs::run::rules::types::person_request::ResolverQuestionResponse;
use crate::jobs::run::rules::types::recovery::RecoverableFault;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::edits::{BatchEditOverlap, ScopeViolation};
use crate::model::engine_limit::EngineLimit;
use crate::model::fault::Fault;
use crate::model::flag::CommandLineFlag;
use crate::model::ids::{MilestoneId, Role, SHOWN, list, some_of};
use crate::model::limits::{LimitKind, LimitOwner};
use crate::model::reason::ProofReasonCode;
use crate::model::sandbox::SandboxDenial;
use crate::model::settings::Engine;
use crate::model::spelling::length_of_time;
use crate::model::usage::{EngineError, EngineErrorKind};

/// One row of the table.
pub struct PauseTableRow {
    pub status: &'static str,
    pub cause: String,
    /// What to do before the command, or instead of it.
    pub advice: String,
    /// The flags of `autocode resume` that release it.
    pub flags: Vec<CommandLineFlag>,
    /// Flags that release it too, and that are not recommended.
    pub other_flags: Vec<CommandLineFlag>,
}

pub fn row(status: &'static str, cause: String, advice: &str) -> PauseTableRow {
    PauseTableRow {
        status,
        cause,
        advice: advice.to_owned(),
        flags: Vec::new(),
        other_flags: Vec::new(),
    }
}

/// The row of a fault that any job can meet. `more_advice` is what only a run offers.
pub fn fault_row(status: &'static str, fault: Fault, more_advice: &str) -> PauseTableRow {
    let advice = format!("{} {more_advice}", fault.hint.unwrap_or_default());
    row(status, fault.message, advice.trim())
}

impl PauseTableRow {
    fn with(self, flags: impl IntoIterator<Item = CommandLineFlag>) -> PauseTableRow {
        PauseTableRow {
            flags: flags.into_iter().collect(),
            ..self
        }
    }
}

fn came_back(failure: &FailedRound, state: &RunState) -> PauseTableRow {
    let (status, since) = if state.assignment().unchanged_builds > 0 {
        (
            "PAUSED_NO_PROGRESS",
            "The Builder was asked to mend that, and changed nothing.",
        )
    } else {
        ("RESOLVER_PENDING", "Another attempt has ended in the same way.")
    };
    let advice = format!(
        "Allow one more attempt, with a hint if you have one. Another model, a granted path or a revised plan allows one \
         too. To hand over an edit of your own, add --accept-source-edit. {}",
        room(state)
    );
    row(status, format!("{}\n{since}", failure.summary), advice.trim_end())
        .with([CommandLineFlag::bare("retry-failed-stage")])
}

fn disputed(disputes: &[UnsettledDispute], diagnosis: Option<&str>) -> PauseTableRow {
    let mut lines = Vec::new();
    let mut closing = Vec::new();
    for UnsettledDispute { test, reason, finding } in disputes {
        lines.push(format!("The Builder disputes the Tester's test {test}: {reason}"));
        closing.push(CommandLineFlag::with("close-finding", finding));
    }
    lines.extend(diagnosis.map(|found| format!("The Resolver finds: {found}")));
    let advice =
        "If the test is right, resume, and the Builder has to make it pass. If it is wrong, close its finding.";
    PauseTableRow {
        other_flags: closing,
        ..row("RESOLVER_PENDING", lines.join("\n"), advice)
    }
}

/// A new expectation is most likely what the request asks for, and a weakened test most likely is not.
fn tests_changed(changes: &UnforeseenTestChanges) -> PauseTableRow {
    const STATUS: &str = "PAUSED_TEST_CHANGE";
    let mut lines = Vec::new();
    // An edited guard has a second reason against it, which says nothing more.
    let reasons = changes.reasons.iter();
    for reason in reasons.filter(|reason| reason.code == ProofReasonCode::TestChanged) {
        lines.push(reason.message.clone());
        lines.extend(reason.old_and_new().map(|line| format!("  {line}")));
    }
    let seen = lines.join("\n");
    let accepting = changes
        .tests
        .iter()
        .map(|test| CommandLineFlag::with("allow-test-change", test));
    if changes.are_new_expectations {
        let cause = format!("The work changes what an old test expects. All else passes.\n{seen}");
        let advice = "Accept that if it is what you asked for. A plain resume has the Builder keep the old test.";
        return row(STATUS, cause, advice).with(accepting);
    }
    let cause = format!("The work weakens an old test, and the Builder has not put it back.\n{seen}");
    PauseTableRow {
        other_flags: accepting.collect(),
        ..row(STATUS, cause, "Have the Builder keep the old test.")
    }
}

/// The member's own row. Its command also retries each sibling that has failed and needs no more than it does.
pub fn member_stopped(milestone: &MilestoneId, pause: &Pause, state: &RunState) -> PauseTableRow {
    let mut row = pause.row(&state.as_member(milestone));
    let others = state
        .members(BatchMemberProgress::Stopped)
        .filter(|member| member.id != *milestone);
    let is_shareable = row.flags.iter().all(|flag| flag.name != "grant-path");
    let needs_no_more = |other: &Pause| {
        (other == pause && is_shareable) || (row.flags.is_empty() && other.row(state).status == row.status)
    };
    let mut retried = vec![milestone];
    for member in others.clone() {
        if member.lane.pause.as_ref().is_some_and(needs_no_more) {
            retried.push(&member.id);
        }
    }
    row.cause = format!("{milestone}: {}", row.cause);
    let other_ids = list(others.map(|member| &member.id));
    if !other_ids.is_empty() {
        row.cause += &format!("\nAlso stopped: {other_ids}.");
    }
    if pause.is_a_failure() {
        row.flags
            .extend(retried.into_iter().map(|id| CommandLineFlag::with("retry-builder", id)));
        row.advice += " In a batch, only the Builders that you name run again.";
    }
    row
}

/// The row of a limit that has been reached.
pub fn exhausted(kind: LimitKind, state: &RunState) -> PauseTableRow {
    let spec = kind.spec();
    let budget = state.budget(kind);
    let spent = kind.amount(budget.spent);
    let limit = kind.amount(budget.limit.unwrap_or(0.));
    let cause = match escalation::pending(state)
        .zip(budget.projected)
        .filter(|_| !budget.is_spent())
    {
        Some(((role, _), more)) => format!(
            "The {role}'s climb to {} did not launch: projected at {} from its last attempt, it would take {} from \
             {spent} to {}, past the limit of {limit}.",
            state.route(role),
            kind.amount(more),
            spec.counts,
            kind.amount(budget.spent + more),
        ),
        None => format!(
            "The limit on {} ({limit}) is reached, at {spent}.{}",
            spec.counts,
            still_due(state)
        ),
    };
    let status = match kind {
        LimitKind::Cost => "PAUSED_COST_LIMIT",
        LimitKind::MilestoneSeconds => "PAUSED_MILESTONE_BUDGET",
        LimitKind::PlanReviews => "PAUSED_PLANNING_BUDGET",
        LimitKind::Iterations => "PAUSED_ITERATION_LIMIT",
        LimitKind::NoProgress => "PAUSED_NO_PROGRESS",
        LimitKind::Replans => "PAUSED_MILESTONE_STALLED",
        _ => "PAUSED_TIME_LIMIT",
    };
    // One command clears all that stands before the launch, so that nobody is stopped twice for one attempt.
    let others = if let RunStep::Stage(role) = state.step() {
        limits_before(role, false)
    } else {
        &[]
    };
    let mut row = row(status, cause, "Raise it (0 is no limit).");
    let raise = |kind: LimitKind| CommandLineFlag::with(kind.spec().flag, state.budget(kind).raised());
    row.flags.push(raise(kind));
    for &other in others {
        if other != kind && state.is_held_by(other) {
            row.flags.push(raise(other));
        }
    }
    if incident::held(state).is_some() {
        row.cause += "\nThe same failure has come back too, so another attempt needs your leave.";
        row.flags.push(CommandLineFlag::bare("retry-failed-stage"));
    }
    row
}

/// The row of an error that an engine has reported.
pub fn engine_failed(role: Role, error: &EngineError, state: &RunState) -> PauseTableRow {
    let failed = state.own_attempts().rfind(|attempt| attempt.launch.role == role);
    let stand_in = failed.filter(|attempt| attempt.launch.in_place_of.is_some());
    let route = stand_in.map_or_else(|| state.route(role), |attempt| attempt.launch.route.clone());
    let other = format!(
        "use another model or engine. The flags for that are --{0}-model and --{0}-engine.",
        role.flag()
    );
    let (status, what, advice) = match error.kind {
        EngineErrorKind::Auth => {
            let command = route.engine.as_ref().and_then(Engine::sign_in_command);
            let how = command.map_or("Sign the engine in".to_owned(), |command| {
                format!("Sign in with `{command}`")
            });
            ("PAUSED_AUTH", "is not signed in", how)
        }
        EngineErrorKind::RateLimit => ("PAUSED_RATE_LIMIT", "is rate-limited", "Wait a while".into()),
        EngineErrorKind::Quota => (
            "PAUSED_BUDGET",
            "is out of quota",
            "Add credit or wait for the quota's reset".into(),
        ),
        EngineErrorKind::ContentFilter => (
            "PAUSED_CONTENT_FILTER",
            "refused the content",
            "It will likely refuse again: reword the plan".into(),
        ),
        EngineErrorKind::OutputLimit => (
            "PAUSED_OUTPUT_LIMIT",
            "reached its output limit",
            format!("--{}-effort takes a lower effort. Split the work", role.flag()),
        ),
        EngineErrorKind::Capacity | EngineErrorKind::Other => {
            ("PAUSED_PROVIDER_UNCERTAIN", "failed", "Fix the cause".into())
        }
    };
    let mut cause = format!("The {role}'s engine ({route}) {what}: {}", error.message);
    let mut advice = format!("{advice}, or {other}");
    if EngineLimit::is_stated_by(error) {
        cause.extend(
            error
                .retry_after_seconds
                .map(|seconds| why_it_is_not_waited_for(seconds, state)),
        );
        advice += " With --fallback-engine NAME, work goes on elsewhere during such a limit.";
    }
    row(status, cause, &advice)
}

fn why_it_is_not_waited_for(seconds: f64, state: &RunState) -> String {
    let budget = state.budget(LimitKind::RateLimitSeconds);
    if seconds < 0. {
        "\nThe reset that it states is in the past.".to_owned()
    } else if budget.spent + seconds > budget.limit.unwrap_or(u32::MAX.into()) {
        let length = length_of_time(seconds);
        format!("\nIts reset is {length} away, which is longer than the run may wait (--max-rate-limit-seconds N).")
    } else {
        "\nIt has stated one reset after another, and has kept none.".to_owned()
    }
}

/// The row of a fault for which no automatic recovery is left.
pub fn unrecovered(fault: &RecoverableFault, state: &RunState) -> PauseTableRow {
    let (status, advice) = match fault {
        RecoverableFault::Timeout { timeout, .. } => {
            let whose = if state.budget(timeout.clock).owner == LimitOwner::Default {
                "the default"
            } else {
                "yours"
            };
            let flag = timeout.clock.spec().flag;
            (
                "PAUSED_TIMEOUT_RECOVERY",
                format!("Its edits are kept. That limit is {whose}. --{flag} N changes it."),
            )
        }
        RecoverableFault::Capacity { role, .. } => (
            "PAUSED_PROVIDER_CAPACITY",
            format!(
                "Wait a while, or use another model. The flag for that is --{}-model.",
                role.flag()
            ),
        ),
        RecoverableFault::Crash { .. } => (
            "PAUSED_ACTOR_FAILED",
            "This is a fault in autocode. Please report it.".to_owned(),
        ),
    };
    if !state.restart_policy().allows(state.recoveries.used) {
        let cause = format!("{fault}\nAll {} automatic recoveries are used.", state.recoveries.used);
        row(status, cause, &advice).with([CommandLineFlag::with("grant-recovery", 1)])
    } else {
        let timeouts = state.lane().recovery.timeouts_in_a_row + 1;
        row(
            status,
            format!("{fault}\nThat makes {timeouts} timeouts in a row."),
            &advice,
        )
    }
}

/// The limits that one more attempt would run under. A limit on time is worth a word only once half of it is gone.
fn room(state: &RunState) -> String {
    let mut used = Vec::new();
    for kind in [LimitKind::Cost, LimitKind::ActiveSeconds, LimitKind::MilestoneSeconds] {
        let budget = state.budget(kind);
        let is_worth_a_word = |limit: &f64| kind == LimitKind::Cost || 2. * budget.spent >= *limit;
        if let Some(limit) = budget.limit.filter(is_worth_a_word) {
            used.push(format!(
                "{} is at {} of {}",
                kind.spec().counts,
                kind.amount(budget.spent),
                kind.amount(limit)
            ));
        }
    }
    if used.is_empty() {
        String::new()
    } else {
        format!("So far, {}.", list(used))
    }
}

/// What the run would have gone on to mend.
fn still_due(state: &RunState) -> String {
    let due = match &state.assignment().task {
        Some(task) if state.planning.approved => &task.requirements[..],
        _ => state
            .planning
            .review
            .as_ref()
            .map_or(&[][..], |review| &review.concerns),
    };
    due.iter().take(3).map(|text| format!("\nStill due: {text}")).collect()
}

impl Pause {
    /// Whether it stands after this resume. One that a resume releases may still come back, once the runner has looked.
    pub fn holds_against(&self, resume: &ResumeRequest, state: &RunState) -> bool {
        match self {
            Pause::Queued => state.waits_for_its_turn(),
            Pause::Budget(kind) => state.is_held_by(*kind),
            Pause::Unpriced(_) => state.attempt_that_escapes_the_cap().is_some(),
            Pause::Unrecovered(_) => !state.restart_policy().allows(state.recoveries.used),
            Pause::RepeatedReport { .. } => resume.retry_report.is_none() && !resume.retry_failed_stage,
            Pause::Member { .. } => state.members(BatchMemberProgress::Building).next().is_none(),
            Pause::Stranded(_) => state
                .contract()
                .is_some_and(|plan| !state.ledger.unclosable(plan).is_empty()),
            Pause::Consult(diagnosis) => {
                let response = state.open_request().and_then(|request| request.response.as_ref());
                let is_informed = matches!(response, Some(ResolverQuestionResponse::ProvideInformation(_)));
                let is_answered = is_informed && diagnosis.recommended_revision.is_empty();
                !resume.retry_failed_stage && !is_answered
            }
            _ => false,
        }
    }

    pub fn row(&self, state: &RunState) -> PauseTableRow {
        let grant = |paths: &[String]| {
            paths
                .iter()
                .map(|path| CommandLineFlag::with("grant-path", path))
                .collect()
        };
        match self {
            Pause::Requested(PauseTiming::ByFile) => row(
                "PAUSED_REQUESTED",
                format!("The run's folder holds a {} file.", PauseTiming::FILE),
                "Remove the file, and resume.",
            ),
            Pause::Requested(_) => row(
                "PAUSED_REQUESTED",
                "A pause was asked for.".into(),
                "Its work so far is kept.",
            ),
            Pause::Queued => row(
                "PAUSED_QUEUED",
                "Its plan is approved, and it waits for its turn in the queue.".into(),
                "The queue builds it. `autocode queue remove` makes it an ordinary run.",
            ),
            Pause::Budget(LimitKind::Cost) if state.is_capped_by_the_queue() => row(
                "PAUSED_COST_LIMIT",
                "Its share of the queue's cap on cost has no room for another attempt.".into(),
                "The queue gives it more as other tasks end. If none is left, raise the queue's cap.",
            ),
            Pause::Budget(kind) => exhausted(*kind, state),
            Pause::Unpriced(attempt) => row(
                "PAUSED_COST_LIMIT",
                format!(
                    "The cap on cost cannot be kept, since {attempt} has no price: its engine gave no usage, or its \
                     model is not in the price table."
                ),
                "Say what such an attempt counts as, in USD. For later runs, add the model to .autocode/models.toml.",
            )
            .with([CommandLineFlag::with("unpriced-usd", 1)]),
            Pause::SetupFailed(receipt) => fault_row("PAUSED_SETUP_FAILED", Fault::setup_failed(*receipt.clone()), "")
                .with(receipt.denials.iter().map(SandboxDenial::allowance)),
            Pause::SuiteCannotRun { receipt, why } => fault_row(
                "PAUSED_PREFLIGHT",
                Fault::suite_cannot_run(*receipt.clone(), why.clone()),
                "",
            ),
            Pause::Unprovable { gap, detail } => row(
                "PAUSED_PREFLIGHT",
                format!("{}\n{detail}", gap.cause),
                &format!("{}\nA plain resume goes on all the same.", gap.advice),
            ),
            Pause::ForeignImport(path) => fault_row("PAUSED_PREFLIGHT", Fault::foreign_import(path.clone()), ""),
            Pause::InstalledCopy(path) => fault_row("PAUSED_PREFLIGHT", Fault::installed_copy(path.clone()), ""),
            Pause::UnsafeInPlace(how) => fault_row("PAUSED_PREFLIGHT", Fault::unsafe_in_place(how.clone()), ""),
            Pause::InvalidReport { role, error } => row(
                "PAUSED_INVALID_OUTPUT",
                format!("The {role}'s report was still rejected after two repairs: {error}"),
                "A resume starts a fresh attempt.",
            ),
            Pause::RepairInput { role, error } => row(
                "PAUSED_REPORT_REPAIR_INPUT",
                format!("The {role}'s report was rejected, and is empty or too large to repair: {error}"),
                "A resume starts a fresh attempt.",
            ),
            Pause::ScopeViolation(ScopeViolation { paths, kept_in }) => {
                let cause = format!(
                    "The Builder keeps changing files outside its affected_paths: {}. They were restored, and its \
                     versions are kept in the run's {kept_in}.",
                    some_of(paths)
                );
                let grantable = |path: &&String| path_fault(path, state).is_none();
                let paths: Vec<_> = paths.iter().filter(grantable).take(SHOWN).cloned().collect();
                let advice = "Grant the paths if the work needs them. A plain resume tries again without.";
                PauseTableRow {
                    flags: grant(&paths),
                    ..row("PAUSED_REPEATED_FAILURE", cause, advice)
                }
            }
            Pause::PathRequest { paths, why } => {
                let cause = format!("The Builder asks to change {}: {why}", list(paths));
                let advice = "Grant them, or refuse with a plain resume.";
                PauseTableRow {
                    flags: grant(paths),
                    ..row("PAUSED_PATH_REQUEST", cause, advice)
                }
            }
            Pause::Engine { role, error } => engine_failed(*role, error, state),
            Pause::NoReport { role, detail } => row(
                "PAUSED_PROVIDER_UNCERTAIN",
                format!("The {role} gave no report: {detail}"),
                "Its output is in the run's attempts folder. A resume starts a fresh attempt.",
            ),
            Pause::Unrecovered(fault) => unrecovered(fault, state),
            Pause::RepeatedReport { attempt, error } => row(
                "PAUSED_REPEATED_FAILURE",
                format!("A fresh attempt's report was rejected in the same way: {error}"),
                "Mend the cause, or add another model for that role to this command. Each retry is one attempt.",
            )
            .with([CommandLineFlag::with("retry-report", attempt)]),
            Pause::EngineChanged { engine, was, now } => {
                let change = if was.version == now.version {
                    "'s configuration has changed".to_owned()
                } else {
                    format!(" has changed from {} to {}", was.version, now.version)
                };
                let cause = format!("{engine}{change} since the run last used it.");
                row(
                    "PAUSED_TRANSPORT_CHANGED",
                    cause,
                    "Accept the change, or undo it and resume.",
                )
                .with([CommandLineFlag::bare("accept-transport-change")])
            }
            Pause::Uncertain { attempt, why } => row(
                "PAUSED_UNCERTAIN_STAGE",
                format!("What became of {attempt} cannot be shown: {why}"),
                "Mend that and resume. Or set the attempt aside, which keeps its edits and ends none of its processes.",
            )
            .with([CommandLineFlag::with("abandon-stage", attempt)]),
            Pause::Incident(failure) => came_back(failure, state),
            Pause::Consult(found) => {
                let criteria = state
                    .contract()
                    .map_or(&[][..], |contract| &contract.acceptance_criteria);
                let mut cause = format!("The Resolver needs a person: {}", found.diagnosis);
                for new in &found.recommended_revision {
                    for old in criteria.iter().filter(|old| old.id == new.id) {
                        cause += &format!(
                            "\n{} now reads: {}\nRecommended: {}",
                            old.id, old.criterion, new.criterion
                        );
                    }
                }
                row(
                    "RESOLVER_PENDING",
                    cause,
                    "Respond, revise the plan, or have the work tried again as it is.",
                )
                .with([CommandLineFlag::bare("retry-failed-stage")])
            }
            Pause::Dispute { disputes, diagnosis } => disputed(disputes, diagnosis.as_deref()),
            Pause::TestsChanged(changes) => tests_changed(changes),
            Pause::NeedsAPlan(why) => row(
                "PAUSED_NEEDS_PLAN",
                why.clone(),
                "Have a full plan made, for you to approve. The work so far is kept, and is judged under that plan.",
            ),
            Pause::NoProvenTest => PauseTableRow {
                other_flags: vec![CommandLineFlag::bare("preserve")],
                ..row(
                    "PAUSED_NEEDS_PLAN",
                    "No test fails before the change and passes after it, and the Builder has not added one. All else \
                     passes."
                        .into(),
                    "Have a full plan made, which keeps the work. If this is a refactoring or only prose, say so instead.",
                )
            },
            Pause::Restored(checkpoint) => row(
                "PAUSED_REQUESTED",
                format!("The run is back at the checkpoint {checkpoint}."),
                "What it has spent still counts. Resume it from there, or revise its plan.",
            ),
            Pause::StaleHandoff => row(
                "PAUSED_STALE_HANDOFF",
                "The source was edited after the failure that the Builder is to mend was seen.".into(),
                "Hand the edit to the Builder.",
            )
            .with([CommandLineFlag::bare("accept-source-edit")]),
            Pause::Member { milestone, pause } => member_stopped(milestone, pause, state),
            Pause::Blocked(why) => row(
                "PAUSED_BUILDER_BLOCKED",
                format!("The Builder is blocked: {why}"),
                "Mend that and retry it, or revise the plan.",
            ),
            Pause::StaleBaseline(trees) => row(
                "PAUSED_STALE_BASELINE",
                format!(
                    "The source in {} was edited in the middle of a batch. Nothing was combined or lost.",
                    some_of(trees)
                ),
                "Let the edit stand beside the Builders' work, or undo it and resume.",
            )
            .with([CommandLineFlag::bare("accept-source-edit")]),
            Pause::Overlap(overlaps) => {
                let told = overlaps.iter().map(|BatchEditOverlap { milestone, with, paths }| {
                    let other = with.as_ref().map_or("A person", |other| &other.0);
                    format!("{other} and {milestone} have both changed {}. ", some_of(paths))
                });
                let retries = overlaps
                    .iter()
                    .map(|overlap| CommandLineFlag::with("retry-builder", &overlap.milestone));
                row(
                    "PAUSED_BUILDER_OVERLAP",
                    format!("{}Nothing was combined or lost.", told.collect::<String>()),
                    "A member that you retry is built again after the others, with its earlier work to go by.",
                )
                .with(retries)
            }
            Pause::LeftPackage { package, paths } => row(
                "PAUSED_OUTSIDE_PACKAGE",
                format!("The change leaves the package {package}: {}.", some_of(paths)),
                "Put that back in the run's workspace as it was, or cancel and start a run on a wider package.",
            ),
            Pause::Stranded(ids) => {
                let open = ids.iter().filter(|id| {
                    state
                        .ledger
                        .all()
                        .iter()
                        .all(|entry| entry.id != **id || entry.is_open())
                });
                row(
                    "PAUSED_OPEN_FINDING",
                    format!(
                        "No review can close {}: the plan has dropped a criterion that it was raised under.",
                        list(ids)
                    ),
                    "Close it if it no longer matters, or revise the plan to bring the criterion back.",
                )
                .with(open.map(|id| CommandLineFlag::with("close-finding", id)))
            }
            Pause::Sandbox(why) => fault_row(
                "PAUSED_TOOL_CONTAINMENT",
                Fault::sandbox(why.clone()),
                "--allow-uncontained-tools goes on with no sandbox.",
            ),
            Pause::Farm(why) => fault_row(
                "PAUSED_FARM_UNAVAILABLE",
                Fault::farm(format!("The farm cannot run the checks. {why}")),
                "--farm '' runs the checks here.",
            ),
            Pause::Service(cause) => fault_row(
                "PAUSED_SERVICE_FAILED",
                Fault::service(cause.clone()),
                "--service '' goes on with none.",
            ),
            Pause::Denied { denials, failure } => fault_row(
                "PAUSED_PERMISSION_DENIED",
                Fault::denied(denials.clone(), failure.clone()),
                "A plain resume tries again without.",
            )
            .with(denials.iter().map(SandboxDenial::allowance)),
            Pause::DiskFull { path, free_mib } => {
                fault_row("PAUSED_DISK_FULL", Fault::disk_full(path.clone(), *free_mib), "")
            }
            Pause::Stale(reasons) => row(
                "PAUSED_STALE_VALIDATION",
                format!("The completion gate refused: {}.", reasons.join("; ")),
                "A resume validates the source as it is now.",
            ),
            Pause::Fault(error) => row(
                "PAUSED_RUNNER_FAULT",
                format!("The runner could not go on: {error}"),
                "Fix the cause.",
            ),
        }
    }
}
