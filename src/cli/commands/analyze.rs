//! `autocode runs --analyze`

use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::Common;
use crate::cli::output::TextPage;
use crate::cli::output::terminal::{self, BOLD, DIM};
use crate::cli::session::{self, RunSession};
use crate::host::secrets::redaction;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::stats::{RoleStats, RunStats, Tally};
use crate::jobs::run::rules::types::event::Event;
use crate::journal::database::{self, JournalFollower, JournalReader, WriterLock};
use crate::journal::folders;
use crate::model::ids::list;

const CAUSES_SHOWN: usize = 3;

impl JournalFollower<RunState> for RunStats {
    fn started(&mut self, state: &RunState) {
        RunStats::started(self, state);
    }

    fn applied(&mut self, at: Timestamp, event: &Event, state: &RunState) {
        self.record(at, event, state);
    }
}

/// It reads the journals that the activity logs are written from, since those hold no cause.
pub fn main(common: &Common) -> Result<ExitCode> {
    let folders = match common.run_dir {
        Some(_) => vec![RunSession::find(common)?.run_dir],
        None => session::project(common)?.runs().all(),
    };
    let (mut analysis, mut unreadable) = (RunStats::default(), Vec::new());
    for run_dir in folders.iter().filter(|folder| database::file(folder).exists()) {
        // On a copy, so that half of a damaged run is not counted.
        let (mut reader, mut trial) = (JournalReader::default(), analysis.clone());
        match reader.catch_up(run_dir, &mut trial).and_then(|()| reader.state.context("it is empty")) {
            Ok(state) => {
                trial.finished(&state, WriterLock::is_held(run_dir));
                analysis = trial;
            }
            Err(error) => unreadable.push((folders::id_of(run_dir), format!("{error:#}"))),
        }
    }
    if common.json {
        let mut document = json!(analysis);
        // A cause may quote anything, and a key would not be redacted.
        for (status, stop) in &analysis.stops {
            let causes = ranked(&stop.causes).into_iter().map(|(cause, count)| json!({"cause": cause, "count": count}));
            document["stops"][status]["causes"] = causes.collect();
        }
        document["unreadable"] =
            unreadable.iter().map(|(id, why)| json!({"run_id": id, "reason": why})).collect::<Value>();
        terminal::json(&document)?;
    } else if analysis.runs + unreadable.len() == 0 {
        terminal::print("No runs yet. Start one: autocode run 'what you want done'");
    } else {
        let mut page = render(&analysis);
        for (id, why) in &unreadable {
            page.field(
                "Unreadable",
                &format!("{id} is not counted: {}", redaction::line(why.lines().next().unwrap_or_default(), 300)),
            );
        }
        terminal::print(&String::from(page));
    }
    Ok(ExitCode::SUCCESS)
}

fn render(analysis: &RunStats) -> TextPage {
    let mut page = TextPage::default();
    page.title(&format!("{} run(s): {}", analysis.runs, told(&analysis.statuses)));
    page.gap();
    let row = |cells: [&str; 7]| {
        let [role, attempts, lost, time, cost, unpriced, tokens] = cells;
        format!("{role:20}{attempts:>9}{lost:>14}{time:>10}{cost:>10}{unpriced:>10}  {tokens}").trim_end().to_owned()
    };
    page.verbatim(DIM, &row(["Role", "Attempts", "Not accepted", "Time", "Cost", "Unpriced", "Tokens in/out"]));
    let roles = analysis.roles.iter().map(|(role, effort)| (Style::new(), role.to_string(), effort));
    for (style, role, effort) in roles.chain([(BOLD, "All agents".to_owned(), &analysis.total)]) {
        let lost = effort.attempts - effort.outcomes.get("accepted").unwrap_or(&0);
        let [attempts, lost, unpriced] = [effort.attempts, lost, effort.unpriced_attempts].map(|n| n.to_string());
        let [read, written] =
            [effort.input_tokens, effort.output_tokens].map(|n| n.map_or("?".into(), |n| n.to_string()));
        let tokens = format!("{read}/{written}");
        page.verbatim(style, &row([&role, &attempts, &lost, &span(effort.seconds), &cost(effort), &unpriced, &tokens]));
    }
    page.verbatim(Style::new(), &row(["The runner's checks", "", "", &span(analysis.runner_seconds), "", "", ""]));
    if analysis.total.estimated_usd > 0. {
        page.styled(
            DIM,
            &format!("${:.2} of the cost is estimated from the price table.", analysis.total.estimated_usd),
        );
    }

    page.heading(if analysis.stops.is_empty() { "No stops" } else { "Stops" });
    let mut stops: Vec<_> = analysis.stops.iter().collect();
    stops.sort_by_key(|(_, stop)| std::cmp::Reverse(stop.count));
    for (status, stop) in stops {
        let (count, runs, waited) = (stop.count, stop.runs.len(), span(stop.waited_seconds));
        page.text(&format!("{status}: {count} in {runs} run(s), waited {waited}"));
        for (cause, count) in ranked(&stop.causes).iter().take(CAUSES_SHOWN) {
            page.row(DIM, &format!("{count:5} "), Style::new(), &terminal::line(cause, 200));
        }
        if let more @ 1.. = stop.causes.len().saturating_sub(CAUSES_SHOWN) {
            page.row(DIM, "      ", DIM, &format!("and {more} other cause(s), which --json lists"));
        }
    }
    page.gap();
    page.field("Recovered", &told(&analysis.recoveries));
    page.field("Decisions", &told(&analysis.decisions));
    page.field("Calls", &told(&analysis.calls));
    page.field("Callers", &told(&analysis.callers));
    page
}

/// The most frequent first.
fn ranked(tally: &Tally) -> Vec<(&String, &usize)> {
    let mut all: Vec<_> = tally.iter().collect();
    all.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    all
}

fn told(tally: &Tally) -> String {
    if tally.is_empty() {
        "none".to_owned()
    } else {
        list(ranked(tally).iter().map(|(name, count)| format!("{name} {count}")))
    }
}

/// `$0.42`, with a plus if that is a floor.
fn cost(effort: &RoleStats) -> String {
    let floor = if effort.unpriced_attempts > 0 { "+" } else { "" };
    effort.cost_usd.map_or("unknown".to_owned(), |usd| format!("${usd:.2}{floor}"))
}

fn span(seconds: f64) -> String {
    match seconds {
        ..120. => format!("{seconds:.1} s"),
        ..7200. => format!("{:.1} min", seconds / 60.),
        _ => format!("{:.1} h", seconds / 3600.),
    }
}
