//! Every way a run can stop short, and the one table that gives each its status, its cause and its way on.

use serde::{Deserialize, Serialize};

use super::budget::Bound;
use super::ids::{Role, list};
use super::input::Trespass;
use super::receipt::Receipt;
use super::settings::Engine;
use super::state::State;
use super::usage::{EngineError, ErrorKind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    Budget(Bound),
    SetupFailed(Receipt),
    SuiteCannotRun {
        receipt: Receipt,
        why: String,
    },
    /// With no sandbox, the tests would import this path instead of the run's copy.
    ForeignImport(String),
    /// The tests would import a copy of this folder that was installed before the work began.
    InstalledCopy(String),
    InvalidReport {
        role: Role,
        error: String,
    },
    RepairInput {
        role: Role,
        error: String,
    },
    Trespass(Trespass),
    PathRequest {
        paths: Vec<String>,
        why: String,
    },
    Engine {
        role: Role,
        error: EngineError,
    },
    NoReport {
        role: Role,
        detail: String,
    },
    Timeout {
        role: Role,
    },
    Stale(Vec<String>),
    Fault(String),
}

/// One row of the table.
pub struct Row {
    pub status: &'static str,
    pub cause: String,
    /// What to do before the command, or instead of it.
    pub advice: String,
    /// The arguments of `autocode resume` that release it.
    pub flags: Vec<String>,
}

impl Pause {
    pub fn row(&self, state: &State) -> Row {
        let row = |status, cause: String, advice: &str| Row { status, cause, advice: advice.to_owned(), flags: vec![] };
        let raise = |bound: Bound, to: f64| vec![format!("--{}", bound.terms().flag), to.to_string()];
        let grant =
            |paths: &[String]| paths.iter().flat_map(|path| ["--grant-path".to_owned(), path.clone()]).collect();
        match self {
            Pause::Budget(bound) => {
                let (terms, budget) = (bound.terms(), state.budget(*bound));
                let limit = budget.limit.unwrap_or(0.);
                let cause = format!("The limit on {} ({limit}) is reached.{}", terms.counts, still_due(state));
                let advice = "Raise it (0 is no limit), or change the plan with `autocode revise --feedback TEXT`.";
                Row { flags: raise(*bound, budget.raised()), ..row(terms.status, cause, advice) }
            }
            Pause::SetupFailed(receipt) => row(
                "PAUSED_SETUP_FAILED",
                format!("The setup-command failed ({}): {}\n{}", receipt.ending(), receipt.command, receipt.tail),
                "Fix the cause, or name another with --setup-command CMD.",
            ),
            Pause::SuiteCannotRun { receipt, why } => row(
                "PAUSED_PREFLIGHT",
                format!("The project's suite cannot run, since {why}: {}\n{}", receipt.command, receipt.tail),
                "Install what it needs, or add --setup-command CMD or --test-command CMD ('' for no suite).",
            ),
            Pause::ForeignImport(path) => row(
                "PAUSED_PREFLIGHT",
                format!("Without bubblewrap the tests would import {path}, not the run's copy of it."),
                "Install bubblewrap and start a new run, or remove the editable install.",
            ),
            Pause::InstalledCopy(path) => row(
                "PAUSED_PREFLIGHT",
                format!("The tests would import an installed copy of {path}, which no change would reach."),
                "Install it in editable form (pip install -e .), or add --setup-command CMD.",
            ),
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
            Pause::Trespass(Trespass { paths, kept_in }) => {
                let cause = format!(
                    "The Builder keeps changing files outside its affected_paths: {}. They were restored, and its \
                     versions are kept in the run's {kept_in}.",
                    some_of(paths)
                );
                let grantable = |path: &&String| super::plan_check::path_fault(path, &state.source).is_none();
                let paths: Vec<_> = paths.iter().filter(grantable).take(SHOWN).cloned().collect();
                let advice = "Grant the paths if the work needs them. A plain resume tries again without.";
                Row { flags: grant(&paths), ..row("PAUSED_REPEATED_FAILURE", cause, advice) }
            }
            Pause::PathRequest { paths, why } => {
                let cause = format!("The Builder asks to change {}: {why}", list(paths));
                let advice = "Grant them, or refuse with a plain resume.";
                Row { flags: grant(paths), ..row("PAUSED_PATH_REQUEST", cause, advice) }
            }
            Pause::Engine { role, error } => {
                let route = state.settings.route(*role);
                let other = format!("Name another model or engine with --{0}-model or --{0}-engine.", role.flag());
                let sign_in = route.engine.as_ref().and_then(Engine::sign_in_command);
                let sign_in = sign_in.map_or("Sign the engine in.".to_owned(), |c| format!("Sign in with `{c}`."));
                let (status, what, advice) = match error.kind {
                    ErrorKind::Auth => ("PAUSED_AUTH", "is not signed in", sign_in),
                    ErrorKind::RateLimit => ("PAUSED_RATE_LIMIT", "is rate-limited", "Wait a while.".to_owned()),
                    ErrorKind::Capacity => ("PAUSED_PROVIDER_CAPACITY", "is overloaded", "Wait a while.".to_owned()),
                    ErrorKind::Quota => ("PAUSED_BUDGET", "is out of quota", other),
                    ErrorKind::ContentFilter => ("PAUSED_CONTENT_FILTER", "refused the content", other),
                    ErrorKind::OutputLimit => ("PAUSED_OUTPUT_LIMIT", "reached its output limit", other),
                    ErrorKind::Other => ("PAUSED_PROVIDER_UNCERTAIN", "failed", "Fix the cause.".to_owned()),
                };
                row(status, format!("The {role}'s engine ({route}) {what}: {}", error.message), &advice)
            }
            Pause::NoReport { role, detail } => row(
                "PAUSED_PROVIDER_UNCERTAIN",
                format!("The {role} gave no report: {detail}"),
                "Its output is in the run's attempts folder. A resume starts a fresh attempt.",
            ),
            Pause::Timeout { role } => {
                let limit = state.settings.limit(Bound::StageSeconds).unwrap_or(0.);
                let cause = format!("The {role} was stopped after {limit} seconds. Its edits are kept.");
                let flags = raise(Bound::StageSeconds, limit * 2.);
                Row { flags, ..row(Bound::StageSeconds.terms().status, cause, "Allow it more time.") }
            }
            Pause::Stale(reasons) => row(
                "PAUSED_STALE_VALIDATION",
                format!("The completion gate refused: {}.", reasons.join("; ")),
                "A resume validates the source as it is now.",
            ),
            Pause::Fault(error) => {
                row("PAUSED_RUNNER_FAULT", format!("The runner could not go on: {error}"), "Fix the cause.")
            }
        }
    }
}

/// What the run would have gone on to mend.
fn still_due(state: &State) -> String {
    let due = match &state.execution.task {
        Some(task) if state.planning.approved => &task.requirements[..],
        _ => state.planning.review.as_ref().map_or(&[][..], |review| &review.concerns),
    };
    due.iter().take(3).map(|text| format!("\nStill due: {text}")).collect()
}

const SHOWN: usize = 10;

/// A list that stays readable however long it is.
pub fn some_of(items: &[String]) -> String {
    match items.len().saturating_sub(SHOWN) {
        0 => list(items),
        more => format!("{} and {more} more", list(&items[..SHOWN])),
    }
}
