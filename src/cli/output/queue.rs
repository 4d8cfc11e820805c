//! What a person reads of the queue: a line for each turn, and the one screen at its end.

use anstyle::Style;
use anyhow::Result;
use jiff::Timestamp;

use super::message::said;
use super::opening::terms;
use super::page::TextPage;
use super::terminal::{self, BAD, BOLD, DIM, GOOD, NOTICE, line, plain, styled};
use crate::cli::global_options::GlobalOptions;
use crate::git::merge::target_name;
use crate::git::repository::Repository;
use crate::host::wall_clock::local_time;
use crate::jobs::queue::overview::{QueueGroup, QueueOverview, QueueRow};
use crate::jobs::queue::rules::state::QueueState;
use crate::jobs::queue::rules::types::{QueueEvent, QueueOrders, QueueStop, RunStanding, TurnKind};
use crate::jobs::run::views::run_index::RunIndex;
use crate::journal::database::JournalFollower;
use crate::model::settings::Settings;

/// So many tasks are shown of each group that needs nobody. `--json` has them all.
const SHOWN: usize = 8;

/// Prints a line on stderr as each turn begins and ends.
pub struct QueueProgress;

impl JournalFollower<QueueState> for QueueProgress {
    fn applied(&mut self, _: Timestamp, event: &QueueEvent, state: &QueueState) {
        let (who, what) = match event {
            QueueEvent::TurnStarted { task, turn, .. } => {
                let doing = match turn.kind {
                    TurnKind::Plan => "planning",
                    TurnKind::Build => "building",
                    TurnKind::Land => "landing",
                };
                (
                    task.to_string(),
                    styled(DIM, format!("{doing}: {}", line(&state.tasks[task].spec.request, 70))),
                )
            }
            QueueEvent::TurnEnded {
                task,
                report: Some(report),
                ..
            } => {
                let what = match report.standing {
                    RunStanding::AwaitsApproval => styled(NOTICE, "has a plan for you to approve"),
                    RunStanding::AwaitsItsTurn => "is planned".to_owned(),
                    RunStanding::Complete => styled(GOOD, "is complete"),
                    RunStanding::Landed => styled(GOOD, "has landed"),
                    RunStanding::Unfinished => styled(NOTICE, "was cut short"),
                    _ => styled(NOTICE, format!("has stopped: {}", report.status)),
                };
                (task.to_string(), what)
            }
            QueueEvent::Troubled { task, why } => (task.to_string(), styled(BAD, line(why, 180))),
            QueueEvent::StopAsked(QueueStop::Gently) => (
                "queue".to_owned(),
                "will pause when the work under way is saved (Ctrl-C again stops it now)".to_owned(),
            ),
            _ => return,
        };
        terminal::note(&said(&who, &what));
    }
}

pub fn opening(orders: &QueueOrders, settings: &Settings) -> String {
    let target = target_name(&orders.target);
    let mut text = format!(
        "Running the queue on the commits of {target}, {} at a time. {}",
        orders.jobs,
        terms(settings)
    );
    if orders.merges {
        text += &format!("\nEach finished run lands on {target}.");
    }
    if let Some(cap) = orders.cap_usd {
        text += &format!("\nAll tasks together may cost ${cap:.2}.");
    }
    text += "\n`autocode queue status` shows what each task is doing or waiting for.";
    styled(DIM, plain(&text))
}

/// Prints where the queue stands, and returns that.
pub fn show(global: &GlobalOptions, repository: &Repository) -> Result<QueueOverview> {
    let overview = QueueOverview::read(repository, &RunIndex::of(repository))?;
    global.tell(&overview, || screen(&overview))?;
    Ok(overview)
}

fn screen(overview: &QueueOverview) -> String {
    if overview.tasks.is_empty() {
        return "The queue is empty. Add a task: autocode queue add 'what you want done'".to_owned();
    }
    let mut page = TextPage::default();
    page.gap();
    if let Some(reason) = &overview.stop_reason {
        page.styled(NOTICE, reason);
    }
    page.title(&format!("Queue: {}", overview.status));
    let cost = &overview.cost;
    let floor = if cost.unpriced_stages > 0 { "at least " } else { "" };
    let cap = cost.cap_usd.map_or(String::new(), |cap| format!(" of ${cap:.2}"));
    page.field("Cost", &format!("{floor}${:.2}{cap}", cost.usd));
    for (group, heading, style) in [
        (QueueGroup::Landed, "Landed", GOOD),
        (QueueGroup::Complete, "Complete, and not merged", GOOD),
        (QueueGroup::Cancelled, "Cancelled", DIM),
        (QueueGroup::Running, "Running", BOLD),
        (QueueGroup::Waiting, "Waiting", DIM),
        (QueueGroup::NeedsYou, "Needs you", NOTICE),
    ] {
        write_group(&mut page, heading, style, &overview.in_group(group));
    }
    page.gap();
    if let Some(command) = &overview.command {
        let label = match overview.status {
            "COMPLETE" => "To land",
            "WAITING_FOR_USER" => "Then",
            _ => "Next",
        };
        page.command(label, command);
    } else if overview.supervisor_alive {
        page.command("To pause", "autocode queue pause");
    }
    page.into()
}

fn write_group(page: &mut TextPage, heading: &str, style: Style, rows: &[&QueueRow]) {
    let Some(first) = rows.first() else { return };
    page.heading(&format!("{heading} ({})", rows.len()));
    let shown = if first.group == QueueGroup::NeedsYou {
        rows.len()
    } else {
        SHOWN
    };
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| row.waits_until.is_none());
    for row in rows.iter().take(shown) {
        let label = if row.unproven { " (unproven)" } else { "" };
        let text = format!("{}{label}  ${:.2}", line(&row.task, 64), row.cost_usd);
        page.row(style, &format!("  {:5}", row.id), Style::new(), &text);
        let note = match (row.needs, &row.note, row.waits_until) {
            (Some("approve_goal"), ..) => Some("Its plan waits for your approval.".to_owned()),
            (Some("answer"), ..) => Some("It has a question for you.".to_owned()),
            (Some("review"), ..) => Some("It has passed its checks, and needs your own review.".to_owned()),
            (_, Some(note), Some(until)) => {
                Some(format!("{} until {}.", note.trim_end_matches('.'), local_time(until)))
            }
            (_, note, _) => note.clone(),
        };
        if let Some(note) = note {
            page.row(DIM, "       ", DIM, &note);
        }
        // A stop's own command may approve or accept something that this screen does not show.
        if let Some(run_id) = row.run_id.as_ref().filter(|_| row.needs.is_some()) {
            let plan = if row.needs == Some("approve_goal") {
                " --plan"
            } else {
                ""
            };
            page.verbatim(BOLD, &format!("       autocode status{plan} --run-dir {run_id}"));
        }
    }
    if rows.len() > shown {
        page.styled(DIM, &format!("  and {} more", rows.len() - shown));
    }
}
