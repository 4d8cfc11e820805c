//! `autocode resume`

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};

use super::{farm, fix, investigate};
use crate::cli::global_options::GlobalOptions;
use crate::cli::invocation::JobInvocation;
use crate::cli::job::find::FoundJob;
use crate::cli::options::{RunOptions, settle_engines};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::types::action::{PersonAction, ResumeRequest};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::person_request::ResolverQuestionResponse;
use crate::model::ids::{AttemptId, FindingId, MilestoneId};
use crate::model::scope::is_within;

const NOTHING_TO_RESPOND_TO: &str =
    "The run has not stopped on anything that takes a message. To change its plan: autocode revise --feedback TEXT";

// The arguments of `autocode resume`.
#[derive(Args)]
#[group(id = "resume_arguments")]
pub struct ResumeArguments {
    /// Tell every later agent this. After a failure that came back, it also allows one more attempt
    #[arg(
        long,
        value_name = "TEXT",
        conflicts_with = "resolver_request",
        allow_hyphen_values = true
    )]
    message: Option<String>,
    /// Let the current milestone's Builder change this path too (repeatable)
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    grant_path: Vec<String>,
    /// Accept the work's change to this old test, or to the tests of this file (repeatable)
    #[arg(long, value_name = "NAME|PATH", allow_hyphen_values = true)]
    allow_test_change: Vec<String>,
    /// Allow this many more automatic recoveries
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    grant_recovery: Option<u32>,
    /// Allow one more attempt at a failure that came back unchanged
    #[arg(long)]
    retry_failed_stage: bool,
    /// Run this parallel Builder again, and keep its siblings' work (repeatable)
    #[arg(long, value_name = "MILESTONE")]
    retry_builder: Vec<String>,
    /// Settle a finding yourself (repeatable)
    #[arg(long, value_name = "ID")]
    close_finding: Vec<String>,
    /// Allow one fresh attempt in place of this one's rejected report
    #[arg(long, value_name = "ATTEMPT")]
    retry_report: Option<String>,
    /// Set an unfinished attempt's output aside, and keep its edits
    #[arg(long, value_name = "ATTEMPT")]
    abandon_stage: Option<String>,
    /// Let a pending repair begin from your edit, or let it stand beside a batch
    #[arg(long)]
    accept_source_edit: bool,
    /// Go on with an engine whose version or configuration has changed
    #[arg(long)]
    accept_transport_change: bool,
    /// Ask for completion in the Completion Reviewer's place. The evidence must still carry it
    #[arg(long)]
    accept_completion: bool,
    /// The Resolver's request that you respond to
    #[arg(long, value_name = "ID", requires_all = ["resolver_token", "resolver_response"])]
    resolver_request: Option<String>,
    /// Shown with the request
    #[arg(long, value_name = "TOKEN", requires = "resolver_request")]
    resolver_token: Option<String>,
    /// A request takes one response
    #[arg(long, value_name = "KIND", requires = "resolver_request")]
    resolver_response: Option<ResolverResponseKind>,
    /// The information, which every later agent is shown
    #[arg(long, value_name = "TEXT", requires = "resolver_request", allow_hyphen_values = true)]
    resolver_message: Option<String>,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum ResolverResponseKind {
    ProvideInformation,
    LeavePaused,
}

impl ResumeArguments {
    /// The decisions among the flags, and the resume itself: the run's saved settings with the flags over them.
    pub fn into_actions(self, state: &RunState) -> Result<(Vec<PersonAction>, ResumeRequest)> {
        let mut settings = state.settings.clone();
        let is_another = |given: &String| {
            let own = settings.package.as_deref().unwrap_or_default();
            !is_within(given, own) || !is_within(own, given)
        };
        if self.options.package.as_ref().is_some_and(is_another) {
            let held = settings.package.as_deref().unwrap_or("the whole repository");
            bail!("The package cannot change: this run is for {held}. Leave --package out, or start a new run.");
        }
        let mut decisions = Vec::new();
        if self.options.allow_uncontained_tools {
            decisions.push(PersonAction::AllowUncontained);
        }
        self.options.apply(&mut settings, &std::env::current_dir()?)?;
        if settings.routes != state.settings.routes || settings.fallback != state.settings.fallback {
            settle_engines(&mut settings)?;
        }
        let response = match (self.resolver_response, self.resolver_message) {
            (Some(ResolverResponseKind::ProvideInformation), None) => {
                bail!("Give the information with --resolver-message TEXT.")
            }
            (Some(ResolverResponseKind::ProvideInformation), Some(text)) => {
                ResolverQuestionResponse::ProvideInformation(text)
            }
            _ => ResolverQuestionResponse::LeavePaused,
        };
        if let Some((request, token)) = self.resolver_request.zip(self.resolver_token) {
            decisions.push(PersonAction::Respond {
                request,
                token,
                response,
            });
        }
        let hints_at_a_failure = self.message.is_some() && matches!(state.pause(), Some(Pause::Incident(_)));
        if let Some(text) = self.message {
            let request = state.open_request().context(NOTHING_TO_RESPOND_TO)?;
            decisions.push(PersonAction::Respond {
                request: request.id(),
                token: request.token(state),
                response: ResolverQuestionResponse::ProvideInformation(text),
            });
        }
        if let Some(id) = self.abandon_stage {
            decisions.push(PersonAction::Abandon(AttemptId(id)));
        }
        if !self.close_finding.is_empty() {
            decisions.push(PersonAction::CloseFindings(
                self.close_finding.into_iter().map(FindingId).collect(),
            ));
        }
        if self.accept_completion {
            decisions.push(PersonAction::AcceptCompletion);
        }
        let resume = ResumeRequest {
            settings,
            grant_paths: self.grant_path,
            allow_test_changes: self.allow_test_change,
            grant_recoveries: self.grant_recovery,
            retry_report: self.retry_report.map(AttemptId),
            retry_failed_stage: self.retry_failed_stage || hints_at_a_failure,
            retry_builders: self.retry_builder.into_iter().map(MilestoneId).collect(),
            accept_source_edit: self.accept_source_edit,
            accept_transport_change: self.accept_transport_change,
        };
        Ok((decisions, resume))
    }
}

pub fn main(global: &GlobalOptions, arguments: ResumeArguments) -> Result<ExitCode> {
    match FoundJob::find(global)? {
        FoundJob::Run(run) => {
            let journal = run.session.open()?;
            let (decisions, resume) = arguments.into_actions(journal.state())?;
            run.session.decide(journal, decisions, Some(resume))
        }
        mut other => {
            ensure!(
                global.own_arguments.is_empty(),
                "The options of `resume` are for a run. This {} goes on as it was started, so leave them out.",
                other.job().noun()
            );
            continue_job(global, other, None)
        }
    }
}

/// Continues a job with no new decision. A fix or a farm run repeats `invocation`, or else the one that is on record.
pub fn continue_job(global: &GlobalOptions, job: FoundJob, invocation: Option<JobInvocation>) -> Result<ExitCode> {
    match job {
        FoundJob::Run(run) => run.session.resume_job(run.session.open()?),
        FoundJob::Fix(job) => fix::resume(global, *job, invocation),
        FoundJob::Investigation(job) => investigate::resume(global, *job),
        FoundJob::Farm(job) => farm::resume(global, *job, invocation),
    }
}
