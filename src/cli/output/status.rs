//! Where a run stands, on about one screen.

use anstyle::Style;

use super::activity::activity;
use super::next_action::{write_cause, write_next_action};
use super::page::TextPage;
use super::terminal::{BAD, DIM, GOOD, NOTICE, line};
use crate::host::wall_clock::local_time;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::analysis_report::AnalysisConclusion;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::messages::speaker;
use crate::jobs::run::rules::summaries::status::{MilestoneProgressSummary, RunStatusReport};
use crate::jobs::run::rules::types::batch_status::BatchMemberProgress;
use crate::jobs::run::rules::types::event::AttemptOutcome;
use crate::jobs::run::rules::types::findings::FindingAuthor;
use crate::jobs::run::rules::types::pause::Pause;
use crate::model::ids::some_of;
use crate::model::limits::LimitKind;
use crate::model::spelling::{spelled, titled, worded};

const SHOWN: usize = 5;
const EVIDENCE_LINES: usize = 6;

pub fn headline(status: &RunStatusReport) -> String {
    let is_stale = status.status == "COMPLETE" && !status.completion_current && !status.merged;
    let mut labels = Vec::from_iter(status.conclusion.map(AnalysisConclusion::words));
    for (holds, label) in [
        (status.unproven, "unproven"),
        (is_stale, "stale"),
        (status.merged, "merged"),
    ] {
        if holds {
            labels.push(label.to_owned());
        }
    }
    if labels.is_empty() {
        status.status.to_owned()
    } else {
        format!("{} ({})", status.status, labels.join(", "))
    }
}

/// A page that opens with what happened, if the run has stopped, and then names the run.
fn headed_page(status: &RunStatusReport) -> TextPage {
    let mut page = TextPage::default();
    write_cause(&mut page, status);
    page.title(&format!("Run {}: {}", status.run_id, headline(status)));
    page
}

fn supervision(page: &mut TextPage, state: &RunState, status: &RunStatusReport) {
    let time = state.budget(LimitKind::ActiveSeconds);
    let limit = time.limit.map_or(String::new(), |limit| format!(" of {limit:.0} s"));
    let used = status.recoveries.used;
    let ceiling = status.recoveries.ceiling;
    page.field(
        "Used",
        &format!("{:.0} s{limit} active, {used} of {ceiling} recoveries", time.spent),
    );
    for stage in status.active_stages.iter().take(SHOWN) {
        let launch = state.attempt(&stage.attempt_id).map(|attempt| &attempt.launch);
        let who = launch.map_or(titled(&stage.role), |launch| {
            speaker(launch.role, launch.member.as_ref())
        });
        page.field("Now", &format!("{who}, {}", activity(&stage.activity)));
    }
    if status.queued_revisions > 0 {
        page.field("Queued", "a revision of the plan, for the next boundary");
    }
    if let Some(wait) = status.waiting {
        let left = wait.seconds_left(jiff::Timestamp::now());
        let until = local_time(wait.until);
        page.field(
            "Waiting",
            &format!("{left:.0} s more ({}), until {until}", worded(&wait.reason)),
        );
    }
    if status
        .supervision
        .iter()
        .any(|child| child.state != "stopped" || child.restarts > 0)
    {
        page.heading("Supervision");
        // A batch can have dozens of Builders, so past the first few only those that have failed are shown.
        let mut rows = Vec::new();
        let mut members = 0;
        for child in &status.supervision {
            members += usize::from(child.milestone_id.is_some());
            if child.milestone_id.is_none() || members <= SHOWN || child.restarts > 0 {
                rows.push(child);
            }
        }
        for (index, child) in rows.iter().enumerate() {
            let branch = if index + 1 == rows.len() { '└' } else { '├' };
            let name = match &child.milestone_id {
                Some(milestone) => format!("{}({milestone})", child.actor),
                None => child.actor.to_string(),
            };
            let state = format!("{:8} restarts: {}", child.state, child.restarts);
            page.row(DIM, &format!("  {branch} {name:16}"), Style::new(), &state);
        }
    }
}

pub fn status(state: &RunState, live_info: &LiveRunInfo) -> String {
    let status = RunStatusReport::new(state, live_info);
    let mut page = headed_page(&status);
    page.field("Task", &line(status.request, 80));
    if let Some(name) = &status.package {
        page.field("Package", name);
    }
    page.field("Phase", status.phase);
    page.field("Work", &place_of_the_work(state));
    page.field("Cost", &status.cost.to_string());
    if let Some(trial) = state.suite_trial.as_ref().filter(|trial| !trial.commands.is_empty()) {
        page.field("Suite", &format!("before the work, {}", trial.summary()));
    }
    if let Some(strength) = &status.evidence.proof_strength {
        page.field("Proof", &line(&strength.summary, 300));
    }
    supervision(&mut page, state, &status);

    milestones(&mut page, state, &status);
    checkpoint(&mut page, &status);
    latest_attempts(&mut page, &status);
    open_findings(&mut page, state);
    write_next_action(&mut page, state, &status, live_info);
    page.into()
}

/// A run that has just stopped short: what happened, where the work is, and one step that goes on. `status` has the rest.
pub fn pause(state: &RunState, live_info: &LiveRunInfo) -> String {
    let status = RunStatusReport::new(state, live_info);
    let mut page = headed_page(&status);
    page.field("Work", &place_of_the_work(state));
    page.field("Cost", &status.cost.to_string());
    // The cause has shown each changed test whole.
    if !matches!(state.pause(), Some(Pause::TestsChanged(_))) {
        open_findings(&mut page, state);
    }
    write_next_action(&mut page, state, &status, live_info);
    page.into()
}

fn place_of_the_work(state: &RunState) -> String {
    if state.start.in_place {
        "in your checkout".to_owned()
    } else {
        super::opening::place(&state.start)
    }
}

/// Lists the milestones around the first one that is still open.
fn milestones(page: &mut TextPage, state: &RunState, status: &RunStatusReport) {
    let all = &status.milestones;
    let first_open = all.iter().position(|row| row.status != "accepted").unwrap_or(all.len());
    let rows = all.iter().skip(first_open.saturating_sub(2)).take(SHOWN).map(|row| {
        let style = if row.status == "accepted" { GOOD } else { DIM };
        (
            style,
            format!("{:9}", row.status),
            format!("{} {}", row.id, line(row.outcome, 60)),
        )
    });
    section(
        page,
        &format!(
            "Milestones ({} of {} accepted)",
            state.execution.accepted.len(),
            all.len()
        ),
        rows,
    );
}

fn latest_attempts(page: &mut TextPage, status: &RunStatusReport) {
    let rows = status
        .attempts
        .iter()
        .skip(status.attempts.len().saturating_sub(SHOWN))
        .map(|row| {
            let style = if row.outcome == AttemptOutcome::Accepted {
                GOOD
            } else {
                NOTICE
            };
            let took = if row.outcome == AttemptOutcome::Running {
                String::new()
            } else {
                format!("{:.0}s", row.spend.seconds)
            };
            (
                style,
                format!("{:11}", spelled(&row.outcome)),
                format!("{:27} {took}", row.attempt_id),
            )
        });
    section(page, "Latest attempts", rows);
}

fn open_findings(page: &mut TextPage, state: &RunState) {
    let rows = state.ledger.open().take(SHOWN).map(|entry| {
        let style = if entry.finding.blocking { BAD } else { DIM };
        let repeats = if entry.repeats > 0 {
            format!(" (×{})", entry.repeats + 1)
        } else {
            String::new()
        };
        let mut text = format!(
            "{}{repeats}: {}",
            spelled(&entry.source),
            line(&entry.finding.finding, 140)
        );
        // The runner's evidence begins with the failure's own words, and a blank line ends those.
        if entry.source == FindingAuthor::Runner && entry.finding.blocking {
            let evidence = entry.finding.evidence.lines().take_while(|said| !said.is_empty());
            for said in evidence.take(EVIDENCE_LINES) {
                text += &format!("\n{}", line(said, 140));
            }
        }
        (style, entry.id.to_string(), text)
    });
    section(page, &format!("Open findings ({})", state.ledger.open().count()), rows);
}

/// How the current milestones stand, and why they are built as they are.
fn checkpoint(page: &mut TextPage, status: &RunStatusReport) {
    let MilestoneProgressSummary {
        progress,
        carry_forward,
    } = &status.milestone_checkpoint;
    if status.status == "CANCELLED" {
        return;
    }
    if !progress.milestone_ids.is_empty() && status.status != "COMPLETE" {
        let limit = progress
            .budget_seconds
            .map_or(String::new(), |limit| format!(" of {limit:.0} s"));
        let idle = progress.rounds_without_progress.saturating_sub(1);
        page.field(
            "Current",
            &format!("{:.0} s{limit}; rounds with no new pass: {idle}", progress.seconds),
        );
    }
    if let Some(why) = &status.serial_reason {
        page.field("Serial", why);
    }
    let carried: Vec<_> = carry_forward
        .iter()
        .filter(|milestone| milestone.reason.is_none())
        .map(|milestone| milestone.milestone_id.0.clone())
        .collect();
    if !carried.is_empty() {
        page.field("Carried", &some_of(&carried));
    }
    for (id, why) in carry_forward
        .iter()
        .filter_map(|milestone| Some((milestone.milestone_id, milestone.reason?)))
        .take(SHOWN)
    {
        page.field("Again", &format!("{id}: {why}"));
    }
    if let Some(batch) = &status.orchestration_batch {
        let mut workers: Vec<_> = batch.workers.iter().collect();
        workers.sort_by_key(|worker| worker.status != BatchMemberProgress::Stopped);
        let rows = workers.into_iter().take(2 * SHOWN).map(|worker| {
            let style = if worker.status == BatchMemberProgress::Stopped {
                NOTICE
            } else {
                DIM
            };
            let label = format!("{:9}", spelled(&worker.status).to_lowercase());
            (
                style,
                label,
                format!(
                    "{} {}",
                    worker.milestone_id,
                    worker.workspace.as_deref().unwrap_or_default()
                ),
            )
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
