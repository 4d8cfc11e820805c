//! What every view of a run has: why it has stopped, and the commands that go on from there.

use anstyle::Style;

use super::page::TextPage;
use super::terminal::{BOLD, NOTICE};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::analysis_report::AnalysisConclusion;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::required_action::{PauseDetails, RequiredActionKind};
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::jobs::run::rules::types::person_request::ResolverQuestionResponse;
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::store::derived_files::DOCUMENT;
use crate::model::flag::CommandLineFlag;
use crate::model::stop::{NextAction, Stop};

/// Says why the run has stopped, if it has. Every view of a stopped run opens with this.
pub fn write_cause(page: &mut TextPage, status: &RunStatusReport) {
    let wait = match status.needs.as_ref().map(|need| &need.kind) {
        Some(RequiredActionKind::Answer { .. }) => Some("The run needs your answer before it can go on."),
        Some(RequiredActionKind::Review { .. }) => Some("The work has passed its checks, and needs your own review."),
        _ => None,
    };
    if let Some(cause) = status.stop_reason.as_deref().or(wait) {
        page.styled(NOTICE, cause);
        page.gap();
    }
}

pub fn write_next_action(page: &mut TextPage, state: &RunState, status: &RunStatusReport, live_info: &LiveRunInfo) {
    page.gap();
    let stop = status.stop();
    let Some(need) = &status.needs else {
        return offer_commands(page, state, status, live_info);
    };
    describe_need(page, &need.kind, state, status, live_info);
    // The command that a script gets accepts the work unseen.
    if matches!(need.kind, RequiredActionKind::Review { .. }) {
        return page.command("Next", &live_info.command(["review"]));
    }
    if let Some(Stop {
        next_action: NextAction::Command(command),
        ..
    }) = &stop
    {
        page.command("Next", command);
    }
}

fn revise_command(live_info: &LiveRunInfo) -> String {
    live_info.command(["revise", "--feedback", "TEXT"])
}

/// Says what can be done with a run that needs nothing.
fn offer_commands(page: &mut TextPage, state: &RunState, status: &RunStatusReport, live_info: &LiveRunInfo) {
    match (state.step(), state.start.workspace().work_ref()) {
        (RunStep::Complete, _) if state.is_analysing() => {
            if matches!(
                status.conclusion,
                Some(AnalysisConclusion::Answered | AnalysisConclusion::Designed)
            ) {
                page.command("Document", &format!("{}/{DOCUMENT}", live_info.run_dir));
            }
            page.command("Evidence", &format!("{}/evidence.md", live_info.run_dir));
            page.command("To go on", &revise_command(live_info))
        }
        (RunStep::Cancelled, _) if state.is_analysing() => page.text("It changed nothing."),
        (RunStep::Complete, Some(_)) if !state.merged => {
            page.command("To publish", &live_info.command(["pr"]));
            page.command("Next", &live_info.command(["merge"]))
        }
        (RunStep::Complete, _) => page.command("Evidence", &format!("{}/evidence.md", live_info.run_dir)),
        (RunStep::Cancelled, Some(work)) => {
            let work = work.trim_start_matches("refs/heads/");
            page.command("Its work", &format!("git log -p HEAD..{work}"))
        }
        (RunStep::Cancelled, None) => page.command("Its work", "git diff"),
        _ => page.command("To pause", &live_info.command(["pause"])),
    }
}

fn describe_pause(page: &mut TextPage, details: &PauseDetails, live_info: &LiveRunInfo) {
    if let Some(ResolverQuestionResponse::ProvideInformation(_)) = details.response {
        page.text("Your message is saved for the agents. It does not release this stop by itself.");
    }
    if let Some(advice) = &details.advice {
        page.text(advice);
    }
    if !details.other_flags.is_empty() {
        let mut words = vec!["resume".to_owned()];
        words.extend(details.other_flags.iter().flat_map(CommandLineFlag::words));
        page.command("Or else", &live_info.command(words));
    }
}

fn describe_need(
    page: &mut TextPage,
    need: &RequiredActionKind,
    state: &RunState,
    status: &RunStatusReport,
    live_info: &LiveRunInfo,
) {
    match need {
        RequiredActionKind::Answer { questions, .. } => {
            for asked in *questions {
                page.row(BOLD, &format!("{}  ", asked.id), Style::new(), &asked.question);
            }
            page.gap();
            if state.planning.approved {
                page.command("To retry", &live_info.command(["resume"]));
            }
        }
        RequiredActionKind::ApproveGoal { .. } => {
            page.command("The plan", &live_info.command(["status", "--plan"]));
            page.command("To change", &revise_command(live_info));
        }
        RequiredActionKind::Review { criteria, .. } => {
            page.text(&format!("These need your own review, in {}", live_info.workspace));
            let all = status
                .contract
                .iter()
                .flat_map(|contract| &contract.acceptance_criteria);
            for criterion in all.filter(|criterion| criteria.contains(&criterion.id)) {
                page.row(
                    BOLD,
                    &format!("  {} ", criterion.id),
                    Style::new(),
                    &criterion.criterion,
                );
            }
        }
        RequiredActionKind::Resume(details) => describe_pause(page, details, live_info),
        RequiredActionKind::Resolver(details) => {
            describe_pause(page, details, live_info);
            if let Some(command) = &details.respond {
                page.command("To respond", command);
            }
            page.command("To change", &revise_command(live_info));
        }
    }
}
