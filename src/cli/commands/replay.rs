//! `autocode replay`

use std::path::Path;
use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};

use crate::actors::run_replay::{Recording, ReplayComparison, ReplayDifference, ReplayEnv, ReplaySide};
use crate::cli::output::TextPage;
use crate::cli::output::progress::ProgressDisplay;
use crate::cli::output::terminal::{self, BAD, DIM, GOOD};
use crate::cli::session::RunSession;
use crate::cli::{Common, one_off};
use crate::git::repository::make_home;
use crate::host::process::signals;
use crate::host::sandbox;
use crate::host::secrets::redaction;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::status;
use crate::jobs::run::views::secrets;
use crate::journal::database::WriterLock;

const SHOWN: usize = 6;

#[derive(Args)]
pub struct Arguments {
    /// Execute the checks with no boundary, although the run had one
    #[arg(long)]
    allow_uncontained_tools: bool,
}

pub fn main(common: &Common, arguments: &Arguments) -> Result<ExitCode> {
    let session = RunSession::find(common)?;
    ensure!(
        !WriterLock::is_held(&session.run_dir),
        "This run is still at work, so it cannot be replayed yet.\nWait for it to stop: {}",
        session.command("watch")
    );
    let (recording, is_uncontained) = (Recording::read(&session.run_dir)?, arguments.allow_uncontained_tools);
    if !(is_uncontained || recording.last.start.uncontained_by.is_some())
        && let Err(obstacle) = sandbox::backend()
    {
        bail!(
            "The checks cannot be contained, so nothing was replayed: {obstacle}\nTo run them with no boundary, add --allow-uncontained-tools."
        );
    }
    let (repository, home) = (&session.repository, session.repository.home()?);
    secrets::recall(repository, &session.run_dir, &recording.last.settings);
    let (id, logs) = one_off::begin(&home, "replay");
    let (logs, (cancel_token, _listening), progress) =
        (make_home(&logs)?, signals::cancel_token()?, ProgressDisplay::new());
    let running = |what: &str| progress.running(what);
    let replay_env = ReplayEnv {
        repository,
        home,
        id,
        logs: logs.as_ref(),
        is_uncontained,
        cancel_token: &cancel_token,
        progress: &running,
    };
    let outcome = recording.replay(&replay_env);
    progress.finish();
    let (comparison, state) = (outcome?, &recording.last);

    let is_same = comparison.differences.is_empty();
    if common.json {
        let mut document = json!({
            "same": is_same, "run_id": state.start.run_id, "status": status::name(state),
            "run_dir": session.run_dir.to_string_lossy(), "log_dir": logs, "notes": notes(state),
        });
        if let (Value::Object(all), Value::Object(more)) = (&mut document, json!(comparison)) {
            all.extend(more);
        }
        terminal::json(&document)?;
    } else {
        terminal::print(&render(&comparison, state, &session.run_dir, &logs));
    }
    Ok(if is_same { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// How this replay's conditions are known to be other than the run's.
fn notes(state: &RunState) -> Vec<&'static str> {
    let notes = [
        (!state.is_finished(), "The run is not finished, so it was replayed as far as it has come."),
        (state.settings.farm.is_some(), "The run's checks ran on a farm. The replay's ran here."),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}

fn render(comparison: &ReplayComparison, state: &RunState, run_dir: &Path, logs: &str) -> String {
    let ReplayComparison { attempts, decisions, checks, proofs, differences, not_replayed } = comparison;
    let mut page = TextPage::default();
    page.gap();
    match differences.len() {
        0 => page.styled(GOOD.bold(), "SAME: every step that was replayed came out as it was recorded"),
        1 => page.styled(BAD.bold(), "DIFFERENT at 1 step"),
        count => page.styled(BAD.bold(), &format!("DIFFERENT at {count} steps")),
    }
    page.field("Run", &format!("{} ({})", state.start.run_id, status::name(state)));
    page.field("Played", &format!("{attempts} attempt(s) and {decisions} decision(s), with no model"));
    page.field("Executed", &format!("{checks} check(s) and {proofs} part(s) of a proof"));
    for skipped in not_replayed {
        let text = format!("Record {}, {}, is taken as it was: {}.", skipped.record, skipped.step, skipped.why);
        page.field("Skipped", &text);
    }
    notes(state).iter().for_each(|note| page.field("Note", note));
    differences.iter().for_each(|difference| show(&mut page, difference));
    if !differences.is_empty() {
        page.gap();
        page.styled(DIM, "After each difference, the replay went on from what was recorded.");
        page.field("Logs then", &run_dir.to_string_lossy());
        page.field("Logs now", logs);
    }
    page.into()
}

fn show(page: &mut TextPage, ReplayDifference { record, step, fields, recorded, replayed }: &ReplayDifference) {
    page.heading(&format!("Record {record}: {}", terminal::line(step, 200)));
    // A value is cut after its secrets are out, and quoted after that, or no pattern would know them.
    let brief = |value: &Value| match redaction::document(value).unwrap_or_default() {
        Value::Null => "nothing".to_owned(),
        value => terminal::line(&value.to_string(), 120),
    };
    for field in fields.iter().take(SHOWN) {
        page.field(
            "Differs",
            &format!("{}: {} then, {} now", field.path, brief(&field.recorded), brief(&field.replayed)),
        );
    }
    for (label, side) in [("Then", recorded), ("Now", replayed)] {
        told(side).iter().enumerate().for_each(|(index, line)| page.field(if index == 0 { label } else { "" }, line));
        let event = json!(side.event);
        let receipt = event.as_object().and_then(|only| only.values().next()).unwrap_or_default();
        let tail: Vec<_> = receipt["tail"].as_str().unwrap_or_default().lines().collect();
        for line in receipt["log"].as_str().iter().chain(&tail[tail.len().saturating_sub(SHOWN)..]) {
            page.row(Style::new(), &" ".repeat(13), DIM, line);
        }
    }
}

fn told(side: &ReplaySide) -> Vec<String> {
    let said = side.messages.iter().take(SHOWN).map(|one| format!("{}: {} {}", one.who, one.lead, one.text));
    let refusal = side.refusal.iter().map(|why| format!("refused: {why}"));
    let lines: Vec<_> = refusal.chain(said).map(|line| terminal::line(&line, 200)).collect();
    if lines.is_empty() { vec!["nothing that a person is told of".to_owned()] } else { lines }
}
