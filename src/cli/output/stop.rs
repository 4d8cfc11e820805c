//! Chooses the view for a run that has just stopped.

use super::plan::plan;
use super::status::{pause, status};
use super::{analysis, result};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::analysis_report::AnalysisEvidence;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::types::step::RunStep;

pub fn stop(state: &RunState, live_info: &LiveRunInfo) -> String {
    let view = match state.step() {
        _ if state.pause().is_some() => pause(state, live_info),
        RunStep::Answers | RunStep::HumanReview => pause(state, live_info),
        RunStep::Approval => plan(state, live_info),
        RunStep::Complete if live_info.completion_current => match AnalysisEvidence::of(state) {
            Some(outcome) => analysis::outcome(&outcome, state, live_info),
            None => result::result(state, live_info),
        },
        _ => status(state, live_info),
    };
    format!("\n{view}")
}
