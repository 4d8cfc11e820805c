//! The part of a run's state that holds its plan, and how one draft differs from another.

use serde::Serialize;

use crate::jobs::run::rules::types::contract::{Contract, Criterion};
use crate::jobs::run::rules::types::plan_revision::{self, PlanDifference};
use crate::jobs::run::rules::types::report::{ClarifyingQuestion, PlanReview};

/// How far the plan has come, from the first questions to its approval.
#[derive(Clone, Debug, Default)]
pub struct PlanningState {
    pub questions: Vec<ClarifyingQuestion>,
    pub answers: Vec<QuestionAnswer>,
    pub feedback: Vec<String>,
    pub contract: Option<Contract>,
    pub revision: u32,
    pub review: Option<PlanReview>,
    /// Reviews since a person last gave the Planner something new.
    pub reviews: u32,
    /// The draft differs from one that a review sent back.
    pub was_reworked: bool,
    pub approved: bool,
    pub last_approved: Option<Contract>,
    /// That plan is the one that the runner made for a quick run, so the first full plan is not held against it.
    pub last_was_quick: bool,
    /// The draft that a person last asked to have changed.
    pub last_shown: Option<Contract>,
    /// A person's goal file, until a plan is approved.
    pub written: Option<Contract>,
}

/// A person's answer to an agent's question.
#[derive(Clone, Debug, Serialize)]
pub struct QuestionAnswer {
    pub id: String,
    pub question: String,
    pub answer: String,
}

impl PlanningState {
    /// Closes the open question that has this id.
    pub fn record_answer(&mut self, id: &str, answer: &str) {
        for asked in self.questions.extract_if(.., |question| question.id == id) {
            self.answers.push(QuestionAnswer {
                id: asked.id,
                question: asked.question,
                answer: answer.to_owned(),
            });
        }
    }

    /// How the draft differs from the plan that was last approved, or else last shown.
    pub fn changes(&self) -> Option<Vec<PlanDifference>> {
        let old = self
            .last_approved
            .as_ref()
            .or(self.last_shown.as_ref())
            .filter(|_| !self.approved && !self.last_was_quick)?;
        Some(plan_revision::differences(old, self.contract.as_ref()?))
    }

    /// How the Planner has changed what a person wrote.
    pub fn planner_changes(&self) -> Vec<PlanDifference> {
        match (&self.written, &self.contract) {
            (Some(goal), Some(draft)) => plan_revision::differences(goal, draft),
            _ => Vec::new(),
        }
    }

    /// The criteria and checks of the last approved plan that the draft drops or rewords.
    pub fn dropped(&self) -> Vec<String> {
        let approved = self.last_approved.as_ref().filter(|_| !self.last_was_quick);
        let Some((old, new)) = approved.zip(self.contract.as_ref()) else {
            return Vec::new();
        };
        let mut dropped = Vec::new();
        for criterion in &old.acceptance_criteria {
            let keeps_it = |other: &Criterion| {
                other.criterion == criterion.criterion && other.human_review >= criterion.human_review
            };
            if !new.acceptance_criteria.iter().any(keeps_it) {
                dropped.push(format!("{} {}", criterion.id, criterion.criterion));
            }
        }
        for command in old.commands() {
            if new.commands().all(|other| other != command) {
                dropped.push(command.clone());
            }
        }
        dropped
    }
}
