//! The status of a fix, an investigation or a farm run, as JSON and as text.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::cli::output::terminal::NOTICE;
use crate::cli::output::{self, TextPage};
use crate::model::clocks::ActiveAttempt;
use crate::model::ids::list;
use crate::model::limits::Budget;
use crate::model::restart::RestartCounts;
use crate::model::spelling::titled;
use crate::model::stop::{NextAction, Stop};

/// Where a job other than a run stands.
pub struct JobSummary {
    pub kind: &'static str,
    pub noun: &'static str,
    pub id: String,
    pub folder: String,
    /// It is `None` while the job is running.
    pub stop: Option<Stop>,
    pub supervisor_alive: bool,
    pub progress: String,
    pub budgets: Vec<(&'static str, Budget)>,
    pub restarts: RestartCounts,
    pub active_stages: Vec<ActiveAttempt>,
    pub pause_command: String,
    pub resume_command: String,
}

impl JobSummary {
    fn status(&self) -> &str {
        self.stop.as_ref().map_or("RUNNING", |stop| &stop.status)
    }

    fn cause(&self) -> Option<&str> {
        self.stop.as_ref()?.cause.as_deref()
    }

    fn next_command(&self) -> Option<&str> {
        match &self.stop.as_ref()?.next_action {
            NextAction::Ended => None,
            NextAction::Resume => Some(&self.resume_command),
            NextAction::Command(command) => Some(command),
        }
    }

    /// A key that a run's status has too means the same here.
    pub fn document(&self) -> impl Serialize + use<> {
        let mut budgets = Map::<String, Value>::new();
        for (name, budget) in &self.budgets {
            budgets.insert(
                (*name).to_owned(),
                json!({"limit": budget.limit, "spent": budget.spent}),
            );
        }
        json!({
            "kind": self.kind,
            "id": self.id,
            "run_dir": self.folder,
            "status": self.status(),
            "stop_reason": self.cause(),
            "needs": self.next_command().map(|command| json!({"kind": "resume", "command": command})),
            "supervisor_alive": self.supervisor_alive,
            "progress": self.progress,
            "budgets": budgets,
            "restarts": self.restarts,
            "active_stages": self.active_stages,
        })
    }

    pub fn text(&self) -> String {
        let mut page = TextPage::default();
        page.title(&format!("{} {}: {}", titled(self.noun), self.id, self.status()));
        page.field("Folder", &self.folder);
        page.field("Progress", &self.progress);
        let used: Vec<_> = self
            .budgets
            .iter()
            .filter_map(|(name, budget)| describe(name, budget))
            .collect();
        if !used.is_empty() {
            page.field("Used", &list(used));
        }
        for (actor, count) in self.restarts.by_actor() {
            page.field("Restarts", &format!("{actor} {count}"));
        }
        for stage in &self.active_stages {
            page.field(
                "Now",
                &format!("{}, {}", titled(&stage.role), output::activity(&stage.activity)),
            );
        }
        page.gap();
        if let Some(cause) = self.cause() {
            page.styled(NOTICE, cause);
        }
        if let Some(command) = self.next_command() {
            page.command("Next", command);
        } else if self.stop.is_none() {
            page.command("To pause", &self.pause_command);
        }
        page.into()
    }
}

/// A budget that is untouched is not worth a mention.
fn describe(name: &str, budget: &Budget) -> Option<String> {
    if budget.spent == 0. {
        return None;
    }
    let spent = (budget.spent * 100.).round() / 100.;
    Some(match budget.limit {
        Some(limit) => format!("{name} {spent} of {limit}"),
        None => format!("{name} {spent}"),
    })
}
