//! `autocode runs --analyze`

use std::path::Path;
use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::global_options::GlobalOptions;
use crate::cli::output::TextPage;
use crate::cli::output::terminal::{self, BOLD, DIM};
use crate::cli::session::RunSession;
use crate::host::secrets::redaction;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::stats::{OccurrenceCounts, RoleStats, RunStats};
use crate::jobs::run::rules::types::event::RunEvent;
use crate::journal::database::{self, JournalFollower, JournalReader, WriterLock};
use crate::journal::folders;
use crate::model::ids::{RunId, list};

const CAUSES_SHOWN: usize = 3;

impl JournalFollower<RunState> for RunStats {
    fn started(&mut self, state: &RunState) {
        RunStats::started(self, state);
    }

    fn applied(&mut self, at: Timestamp, event: &RunEvent, state: &RunState) {
        self.record(at, event, state);
    }
}

/// Reads the journals themselves, since the activity logs that are written from them hold no cause.
pub fn main(global: &GlobalOptions) -> Result<ExitCode> {
    let folders = match global.run_dir {
        Some(_) => vec![RunSession::find(global)?.run_dir],
        None => global.project()?.runs().all(),
    };
    let mut stats = RunStats::default();
    let mut unreadable = Vec::new();
    for run_dir in folders.iter().filter(|folder| database::file(folder).exists()) {
        match with_run(&stats, run_dir) {
            Ok(with_it) => stats = with_it,
            Err(error) => unreadable.push((folders::id_of(run_dir), format!("{error:#}"))),
        }
    }
    if global.json {
        terminal::json(&document(&stats, &unreadable))?;
    } else if stats.runs + unreadable.len() == 0 {
        terminal::print("No runs yet. Start one: autocode run 'what you want done'");
    } else {
        let mut page = render(&stats);
        for (id, why) in &unreadable {
            let first_line = redaction::line(why.lines().next().unwrap_or_default(), 300);
            page.field("Unreadable", &format!("{id} is not counted: {first_line}"));
        }
        terminal::print(&String::from(page));
    }
    Ok(ExitCode::SUCCESS)
}

/// Adds a run to a copy of `stats`, so that half of a damaged run is never counted.
fn with_run(stats: &RunStats, run_dir: &Path) -> Result<RunStats> {
    let mut stats = stats.clone();
    let mut reader = JournalReader::<RunState>::default();
    reader.catch_up(run_dir, &mut stats)?;
    stats.finished(&reader.state.context("it is empty")?, WriterLock::is_held(run_dir));
    Ok(stats)
}

fn document(stats: &RunStats, unreadable: &[(RunId, String)]) -> Value {
    let mut document = json!(stats);
    // Causes are values and not keys, since a cause may quote anything and a key would not be redacted.
    for (status, stop) in &stats.stops {
        let causes = ranked(&stop.causes)
            .into_iter()
            .map(|(cause, count)| json!({"cause": cause, "count": count}));
        document["stops"][status]["causes"] = causes.collect();
    }
    document["unreadable"] = unreadable
        .iter()
        .map(|(id, why)| json!({"run_id": id, "reason": why}))
        .collect();
    document
}

fn render(stats: &RunStats) -> TextPage {
    let mut page = TextPage::default();
    page.title(&format!("{} run(s): {}", stats.runs, describe(&stats.statuses)));
    page.gap();
    add_roles(&mut page, stats);
    add_stops(&mut page, stats);
    page.gap();
    page.field("Recovered", &describe(&stats.recoveries));
    page.field("Decisions", &describe(&stats.decisions));
    page.field("Calls", &describe(&stats.calls));
    page.field("Callers", &describe(&stats.callers));
    page
}

fn row([role, attempts, lost, time, cost, unpriced, tokens]: [&str; 7]) -> String {
    format!("{role:20}{attempts:>9}{lost:>14}{time:>10}{cost:>10}{unpriced:>10}  {tokens}")
        .trim_end()
        .to_owned()
}

fn role_row(name: &str, role: &RoleStats) -> String {
    let lost = role.attempts - role.outcomes.get("accepted").unwrap_or(&0);
    let count = |tokens: Option<u64>| tokens.map_or("?".to_owned(), |count| count.to_string());
    row([
        name,
        &role.attempts.to_string(),
        &lost.to_string(),
        &span(role.seconds),
        &cost(role),
        &role.unpriced_attempts.to_string(),
        &format!("{}/{}", count(role.input_tokens), count(role.output_tokens)),
    ])
}

fn add_roles(page: &mut TextPage, stats: &RunStats) {
    page.verbatim(
        DIM,
        &row([
            "Role",
            "Attempts",
            "Not accepted",
            "Time",
            "Cost",
            "Unpriced",
            "Tokens in/out",
        ]),
    );
    for (role, role_stats) in &stats.roles {
        page.verbatim(Style::new(), &role_row(&role.to_string(), role_stats));
    }
    page.verbatim(BOLD, &role_row("All agents", &stats.total));
    page.verbatim(
        Style::new(),
        &row(["The runner's checks", "", "", &span(stats.runner_seconds), "", "", ""]),
    );
    if stats.total.estimated_usd > 0. {
        page.styled(
            DIM,
            &format!(
                "${:.2} of the cost is estimated from the price table.",
                stats.total.estimated_usd
            ),
        );
    }
}

fn add_stops(page: &mut TextPage, stats: &RunStats) {
    page.heading(if stats.stops.is_empty() { "No stops" } else { "Stops" });
    let mut stops: Vec<_> = stats.stops.iter().collect();
    stops.sort_by_key(|(_, stop)| std::cmp::Reverse(stop.count));
    for (status, stop) in stops {
        let count = stop.count;
        let runs = stop.runs.len();
        let waited = span(stop.waited_seconds);
        page.text(&format!("{status}: {count} in {runs} run(s), waited {waited}"));
        for (cause, count) in ranked(&stop.causes).iter().take(CAUSES_SHOWN) {
            page.row(DIM, &format!("{count:5} "), Style::new(), &terminal::line(cause, 200));
        }
        if let more @ 1.. = stop.causes.len().saturating_sub(CAUSES_SHOWN) {
            page.row(
                DIM,
                "      ",
                DIM,
                &format!("and {more} other cause(s), which --json lists"),
            );
        }
    }
}

/// Sorts the most frequent entry first.
fn ranked(counts: &OccurrenceCounts) -> Vec<(&String, &usize)> {
    let mut all: Vec<_> = counts.iter().collect();
    all.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    all
}

fn describe(counts: &OccurrenceCounts) -> String {
    if counts.is_empty() {
        "none".to_owned()
    } else {
        list(ranked(counts).iter().map(|(name, count)| format!("{name} {count}")))
    }
}

/// `$0.42`, with a plus if that is a floor.
fn cost(role: &RoleStats) -> String {
    let floor = if role.unpriced_attempts > 0 { "+" } else { "" };
    role.cost_usd
        .map_or("unknown".to_owned(), |usd| format!("${usd:.2}{floor}"))
}

fn span(seconds: f64) -> String {
    match seconds {
        ..120. => format!("{seconds:.1} s"),
        ..7200. => format!("{:.1} min", seconds / 60.),
        _ => format!("{:.1} h", seconds / 3600.),
    }
}
