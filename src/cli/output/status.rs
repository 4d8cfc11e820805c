//! Where a run stands, on about one screen.

use anstyle::Style;

use super::page::TextPage;
use super::terminal::{BAD, BOLD, DIM, GOOD, NOTICE, line};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::analysis_report::Conclusion;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::messages::speaker;
use crate::jobs::run::rules::summaries::need::NeedKind;
use crate::jobs::run::rules::summaries::status::{MilestoneCheckpoint, Status};
use crate::jobs::run::rules::types::batch_status::MemberProgress;
use crate::jobs::run::rules::types::event::AttemptOutcome;
use crate::jobs::run::rules::types::step::Step;
use crate::jobs::run::store::derived_files::DOCUMENT;
use crate::model::clocks::ClockReading;
use crate::model::ids::some_of;
use crate::model::limits::LimitKind;
use crate::model::spelling::{spelled, titled, worded};

const SHOWN: usize = 5;

pub fn headline(status: &Status) -> String {
    let is_stale = status.status == "COMPLETE" && !status.completion_current && !status.merged;
    let labels = [(status.unproven, "unproven"), (is_stale, "stale"), (status.merged, "merged")];
    let labels = labels.into_iter().filter(|(holds, _)| *holds).map(|(_, label)| label.to_owned());
    let labels: Vec<_> = status.conclusion.map(Conclusion::words).into_iter().chain(labels).collect();
    if labels.is_empty() { status.status.to_owned() } else { format!("{} ({})", status.status, labels.join(", ")) }
}

/// What an attempt is doing, and how long it has left.
pub fn activity(reading: &ClockReading) -> String {
    let state = match (reading.tool_seconds, reading.idle_seconds) {
        (Some(seconds), _) if reading.tool_inferred => format!("a tool (inferred) for {seconds:.0} s"),
        (Some(seconds), _) => format!("a tool for {seconds:.0} s"),
        (_, idle) => format!("idle {:.0} s", idle.unwrap_or(0.)),
    };
    let left = reading.next_deadline.map_or(String::new(), |(clock, at)| {
        format!(", {:.0} s left of --{}", (at - reading.elapsed_seconds).max(0.), clock.terms().flag)
    });
    format!("{state}{left}{}{}", if reading.doing.is_empty() { "" } else { ": " }, line(&reading.doing, 90))
}

fn supervision(page: &mut TextPage, state: &RunState, status: &Status) {
    let time = state.budget(LimitKind::ActiveSeconds);
    let limit = time.limit.map_or(String::new(), |limit| format!(" of {limit:.0} s"));
    let (used, ceiling) = (status.recoveries.used, status.recoveries.ceiling);
    page.field("Used", &format!("{:.0} s{limit} active, {used} of {ceiling} recoveries", time.spent));
    for stage in status.active_stages.iter().take(SHOWN) {
        let launch = state.attempt(&stage.attempt_id).map(|attempt| &attempt.launch);
        let who = launch.map_or(titled(&stage.role), |launch| speaker(launch.role, launch.member.as_ref()));
        page.field("Now", &format!("{who}, {}", activity(&stage.activity)));
    }
    if status.queued_revisions > 0 {
        page.field("Queued", "a revision of the plan, for the next boundary");
    }
    if let Some(wait) = status.waiting {
        let left = wait.seconds_left(jiff::Timestamp::now());
        page.field("Waiting", &format!("{left:.0} s more ({})", worded(&wait.reason)));
    }
    if status.supervision.iter().any(|child| child.state != "stopped" || child.restarts > 0) {
        page.heading("Supervision");
        for (index, child) in status.supervision.iter().enumerate() {
            let branch = if index + 1 == status.supervision.len() { '└' } else { '├' };
            let label = format!("  {branch} {:13}", format!("{:?}", child.actor));
            page.row(DIM, &label, Style::new(), &format!("{:8} restarts: {}", child.state, child.restarts));
        }
    }
}

pub fn status(state: &RunState, around: &LiveRunInfo) -> String {
    let (status, mut page) = (Status::new(state, around), TextPage::default());
    page.title(&format!("Run {}: {}", status.run_id, headline(&status)));
    page.field("Task", &line(status.request, 80));
    status.package.iter().for_each(|name| page.field("Package", name));
    page.field("Phase", status.phase);
    page.field("Work", &if state.start.in_place { "in your checkout".to_owned() } else { super::place(&state.start) });
    page.field("Cost", &status.cost.to_string());
    supervision(&mut page, state, &status);

    let first_open =
        status.milestones.iter().position(|row| row.status != "accepted").unwrap_or(status.milestones.len());
    let milestones = status.milestones.iter().skip(first_open.saturating_sub(2)).take(SHOWN);
    let accepted = format!("Milestones ({} of {} accepted)", state.execution.accepted.len(), status.milestones.len());
    section(
        &mut page,
        &accepted,
        milestones.map(|row| {
            let style = if row.status == "accepted" { GOOD } else { DIM };
            (style, format!("{:9}", row.status), format!("{} {}", row.id, line(row.outcome, 60)))
        }),
    );
    checkpoint(&mut page, &status);
    let attempts = status.attempts.iter().skip(status.attempts.len().saturating_sub(SHOWN));
    section(
        &mut page,
        "Latest attempts",
        attempts.map(|row| {
            let style = if row.outcome == AttemptOutcome::Accepted { GOOD } else { NOTICE };
            let took = if row.outcome == AttemptOutcome::Running {
                String::new()
            } else {
                format!("{:.0}s", row.spend.seconds)
            };
            (style, format!("{:11}", spelled(&row.outcome)), format!("{:27} {took}", row.attempt_id))
        }),
    );
    let findings = format!("Open findings ({})", state.ledger.open().count());
    section(
        &mut page,
        &findings,
        state.ledger.open().take(SHOWN).map(|entry| {
            let style = if entry.finding.blocking { BAD } else { DIM };
            let repeats = if entry.repeats > 0 { format!(" (×{})", entry.repeats + 1) } else { String::new() };
            let text = format!("{}{repeats}: {}", spelled(&entry.source), line(&entry.finding.finding, 140));
            (style, entry.id.to_string(), text)
        }),
    );
    way_on(&mut page, state, &status, around);
    page.into()
}

/// How the current milestones stand, and why they are built as they are.
fn checkpoint(page: &mut TextPage, status: &Status) {
    let MilestoneCheckpoint { standing, carry_forward } = &status.milestone_checkpoint;
    if !standing.milestone_ids.is_empty() && status.status != "COMPLETE" {
        let limit = standing.budget_seconds.map_or(String::new(), |limit| format!(" of {limit:.0} s"));
        let idle = standing.rounds_without_progress.saturating_sub(1);
        page.field("Current", &format!("{:.0} s{limit}; rounds with no new pass: {idle}", standing.seconds));
    }
    status.serial_reason.iter().for_each(|why| page.field("Serial", why));
    let carried: Vec<_> =
        carry_forward.iter().filter(|one| one.reason.is_none()).map(|one| one.milestone_id.0.clone()).collect();
    if !carried.is_empty() {
        page.field("Carried", &some_of(&carried));
    }
    for (id, why) in carry_forward.iter().filter_map(|one| Some((one.milestone_id, one.reason?))).take(SHOWN) {
        page.field("Again", &format!("{id}: {why}"));
    }
    if let Some(batch) = &status.orchestration_batch {
        let mut workers: Vec<_> = batch.workers.iter().collect();
        workers.sort_by_key(|worker| worker.status != MemberProgress::Stopped);
        let rows = workers.into_iter().take(2 * SHOWN).map(|worker| {
            let style = if worker.status == MemberProgress::Stopped { NOTICE } else { DIM };
            let label = format!("{:9}", spelled(&worker.status).to_lowercase());
            (style, label, format!("{} {}", worker.milestone_id, worker.workspace.as_deref().unwrap_or_default()))
        });
        section(page, &format!("Batch of {}", batch.workers.len()), rows);
    }
}

fn section(page: &mut TextPage, heading: &str, rows: impl Iterator<Item = (Style, String, String)>) {
    for (index, (style, label, text)) in rows.enumerate() {
        if index == 0 {
            page.heading(heading);
        }
        page.row(style, &format!("  {label} "), Style::new(), &text);
    }
}

/// Why the run has stopped, and the command that continues it.
pub(super) fn way_on(page: &mut TextPage, state: &RunState, status: &Status, around: &LiveRunInfo) {
    page.gap();
    status.stop_reason.iter().for_each(|reason| page.styled(NOTICE, reason));
    let revise = around.command(["revise", "--feedback", "TEXT"]);
    let Some(need) = &status.needs else {
        return match (state.step(), state.start.workspace().work_ref()) {
            (Step::Complete, _) if state.is_analysing() => {
                if matches!(status.conclusion, Some(Conclusion::Answered | Conclusion::Designed)) {
                    page.command("Document", &format!("{}/{DOCUMENT}", around.run_dir));
                }
                page.command("Evidence", &format!("{}/evidence.md", around.run_dir));
                page.command("To go on", &revise)
            }
            (Step::Cancelled, _) if state.is_analysing() => page.text("It changed nothing."),
            (Step::Complete, Some(_)) if !state.merged => {
                page.command("To publish", &around.command(["pr"]));
                page.command("Next", &around.command(["merge"]))
            }
            (Step::Complete, _) => page.command("Evidence", &format!("{}/evidence.md", around.run_dir)),
            (Step::Cancelled, Some(work)) => {
                let work = work.trim_start_matches("refs/heads/");
                page.command("Its work", &format!("git log -p HEAD..{work}"))
            }
            (Step::Cancelled, None) => page.command("Its work", "git diff"),
            _ => page.command("To pause", &around.command(["pause"])),
        };
    };
    match &need.kind {
        NeedKind::Answer { questions, .. } => {
            questions
                .iter()
                .for_each(|asked| page.row(BOLD, &format!("{}  ", asked.id), Style::new(), &asked.question));
            page.gap();
            if state.planning.approved {
                page.command("To retry", &around.command(["resume"]));
            }
        }
        NeedKind::ApproveGoal { .. } => {
            page.command("The plan", &around.command(["status", "--plan"]));
            page.command("To change", &revise);
        }
        NeedKind::Review { criteria, .. } => {
            page.text(&format!("These need your own review, in {}", around.workspace));
            let all = status.contract.iter().flat_map(|contract| &contract.acceptance_criteria);
            for criterion in all.filter(|criterion| criteria.contains(&criterion.id)) {
                page.row(BOLD, &format!("  {} ", criterion.id), Style::new(), &criterion.criterion);
            }
            page.command("To review", &around.command(["review"]));
        }
        NeedKind::Resume(hold) => hold.advice.iter().for_each(|advice| page.text(advice)),
        NeedKind::Resolver(hold) => {
            hold.advice.iter().for_each(|advice| page.text(advice));
            hold.respond.iter().for_each(|command| page.command("To respond", command));
            page.command("To change", &revise);
        }
    }
    page.command("Next", &need.command);
}
