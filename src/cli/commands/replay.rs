//! `autocode replay`

use std::path::Path;
use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};

use crate::cli::global_options::GlobalOptions;
use crate::cli::one_off;
use crate::cli::output::TextPage;
use crate::cli::output::progress::ProgressDisplay;
use crate::cli::output::terminal::{self, BAD, DIM, GOOD};
use crate::cli::session::RunSession;
use crate::git::repository::make_home;
use crate::host::process::signals;
use crate::host::sandbox;
use crate::host::secrets::redaction;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::status;
use crate::jobs::run::views::secrets;
use crate::jobs::run::work::run_replay::{RecordedRun, ReplayComparison, ReplayDifference, ReplayEnv, ReplaySide};
use crate::journal::database::WriterLock;

const SHOWN: usize = 6;

// The arguments of `autocode replay`.
#[derive(Args)]
pub struct ReplayArguments {
    /// Execute the checks with no sandbox, although the run had one
    #[arg(long)]
    allow_uncontained_tools: bool,
}

pub fn main(global: &GlobalOptions, arguments: &ReplayArguments) -> Result<ExitCode> {
    let session = RunSession::find(global)?;
    ensure!(
        !WriterLock::is_held(&session.run_dir),
        "This run is still at work, so it cannot be replayed yet.\nWait for it to stop: {}",
        session.command("watch")
    );
    let recording = RecordedRun::read(&session.run_dir)?;
    let is_uncontained = arguments.allow_uncontained_tools;
    if !is_uncontained
        && recording.last.start.uncontained_by.is_none()
        && let Err(obstacle) = sandbox::backend()
    {
        bail!(
            "The checks cannot be contained, so nothing was replayed: {obstacle}\nTo run them with no sandbox, add --allow-uncontained-tools."
        );
    }
    let repository = &session.repository;
    let home = session.repository.home()?;
    secrets::load_secrets(repository, &session.run_dir, &recording.last.settings);
    let (id, logs) = one_off::begin(&home, "replay");
    let logs = make_home(&logs)?;
    let (cancel_token, _listening) = signals::cancel_token()?;
    let progress = ProgressDisplay::new();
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
    let comparison = outcome?;
    let state = &recording.last;

    let is_same = comparison.differences.is_empty();
    if global.json {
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
    let mut notes = Vec::new();
    if !state.is_finished() {
        notes.push("The run is not finished, so it was replayed as far as it has come.");
    }
    if state.settings.farm.is_some() {
        notes.push("The run's checks ran on a farm. The replay's ran here.");
    }
    notes
}

fn render(comparison: &ReplayComparison, state: &RunState, run_dir: &Path, logs: &str) -> String {
    let ReplayComparison {
        attempts,
        decisions,
        checks,
        proofs,
        differences,
        not_replayed,
    } = comparison;
    let mut page = TextPage::default();
    page.gap();
    match differences.len() {
        0 => page.styled(
            GOOD.bold(),
            "SAME: every step that was replayed came out as it was recorded",
        ),
        1 => page.styled(BAD.bold(), "DIFFERENT at 1 step"),
        count => page.styled(BAD.bold(), &format!("DIFFERENT at {count} steps")),
    }
    page.field("Run", &format!("{} ({})", state.start.run_id, status::name(state)));
    page.field(
        "Played",
        &format!("{attempts} attempt(s) and {decisions} decision(s), with no model"),
    );
    page.field(
        "Executed",
        &format!("{checks} check(s) and {proofs} part(s) of a proof"),
    );
    for skipped in not_replayed {
        let text = format!(
            "Record {}, {}, is taken as it was: {}.",
            skipped.record, skipped.step, skipped.why
        );
        page.field("Skipped", &text);
    }
    for note in &notes(state) {
        page.field("Note", note);
    }
    for difference in differences {
        show(&mut page, difference);
    }
    if !differences.is_empty() {
        page.gap();
        page.styled(DIM, "After each difference, the replay went on from what was recorded.");
        page.field("Logs then", &run_dir.to_string_lossy());
        page.field("Logs now", logs);
    }
    page.into()
}

fn show(
    page: &mut TextPage,
    ReplayDifference {
        record,
        step,
        fields,
        recorded,
        replayed,
    }: &ReplayDifference,
) {
    page.heading(&format!("Record {record}: {}", terminal::line(step, 200)));
    // A value is cut after its secrets are out, and quoted after that, or no pattern would know them.
    let brief = |value: &Value| match redaction::document(value).unwrap_or_default() {
        Value::Null => "nothing".to_owned(),
        value => terminal::line(&value.to_string(), 120),
    };
    for field in fields.iter().take(SHOWN) {
        page.field(
            "Differs",
            &format!(
                "{}: {} then, {} now",
                field.path,
                brief(&field.recorded),
                brief(&field.replayed)
            ),
        );
    }
    for (label, side) in [("Then", recorded), ("Now", replayed)] {
        for (index, line) in describe(side).iter().enumerate() {
            page.field(if index == 0 { label } else { "" }, line);
        }
        let event = json!(side.event);
        let receipt = event
            .as_object()
            .and_then(|only| only.values().next())
            .unwrap_or_default();
        let tail: Vec<_> = receipt["tail"].as_str().unwrap_or_default().lines().collect();
        for line in receipt["log"]
            .as_str()
            .iter()
            .chain(&tail[tail.len().saturating_sub(SHOWN)..])
        {
            page.row(Style::new(), &" ".repeat(13), DIM, line);
        }
    }
}

fn describe(side: &ReplaySide) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(why) = &side.refusal {
        lines.push(terminal::line(&format!("refused: {why}"), 200));
    }
    for message in side.messages.iter().take(SHOWN) {
        lines.push(terminal::line(
            &format!("{}: {} {}", message.who, message.lead, message.text),
            200,
        ));
    }
    if lines.is_empty() {
        lines.push("nothing that a person is told of".to_owned());
    }
    lines
}
