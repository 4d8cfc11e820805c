//! `run --workflow`, and the change that a run reviews or starts from.

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::config;
use super::engines::settle_engines;
use super::held_out;
use super::reviewed_pull_request::{self, ReviewedPullRequest};
use super::run_options::RunOptions;
use super::second_opinion;
use super::sides::{self, ChangeSideFlags};
use crate::agents::price_table;
use crate::cli::new_run::StartingPoint;
use crate::git::repository::Repository;
use crate::git::workspace;
use crate::host::fs::files;
use crate::jobs::run::rules::types::workflow::Workflow;
use crate::model::ids::{Revision, RunId};
use crate::model::scope;
use crate::model::settings::Settings;

// The kind of a new run, and the change that it reviews or starts from.
#[derive(Args)]
pub struct WorkflowFlags {
    /// The kind of run
    #[arg(long, value_name = "NAME", default_value = "build", value_parser = parser())]
    pub workflow: Workflow,
    /// Start from this branch, commit or patch file (- for stdin). A Builder is called only for what fails
    #[arg(long, value_name = "REF|PATCH")]
    from: Option<String>,
    #[command(flatten, next_help_heading = "With --workflow review")]
    sides: ChangeSideFlags,
    /// The change as a pull request on GitHub, by its number
    #[arg(long, value_name = "N", value_parser = reviewed_pull_request::parse, conflicts_with_all = ["base", "candidate", "patch", "issue"])]
    pr: Option<u64>,
    /// Post the review on that pull request, with each finding on its line. A commit is reviewed there only once
    #[arg(long, requires = "pr")]
    pub post: bool,
}

fn parser() -> impl TypedValueParser<Value = Workflow> {
    let values = Workflow::ALL
        .map(Workflow::row)
        .map(|(name, about, _)| PossibleValue::new(name).help(about));
    PossibleValuesParser::new(values).map(|name| {
        Workflow::ALL
            .into_iter()
            .find(|workflow| workflow.name() == name)
            .unwrap_or_default()
    })
}

impl WorkflowFlags {
    /// Fetches the pull request that `--pr` names.
    pub fn pull_request(&self, repository: &Repository) -> Result<Option<ReviewedPullRequest>> {
        let Some(number) = self.pr else { return Ok(None) };
        ensure!(self.workflow == Workflow::Review, "--pr goes with --workflow review.");
        ReviewedPullRequest::fetch(repository, number).map(Some)
    }

    pub fn starting_point(
        &self,
        repository: &Repository,
        pull_request: Option<&ReviewedPullRequest>,
    ) -> Result<StartingPoint> {
        ensure!(
            self.workflow == Workflow::Review || self.sides == ChangeSideFlags::default(),
            "--base, --candidate and --patch go with --workflow review. To build on a change, name it with --from."
        );
        if let Some(name) = &self.from {
            ensure!(
                self.workflow == Workflow::Build,
                "--from goes with no other --workflow. A review takes --candidate REF or --patch FILE."
            );
            let change = resolve(repository, &ChangeSideFlags::adopting(repository, name)?)?;
            ensure!(
                change[0].tree != change[1].tree,
                "{name} changes nothing, so there is no work to start from."
            );
            return Ok(StartingPoint::Adopted(change));
        }
        if self.workflow != Workflow::Review {
            return Ok(StartingPoint::Checkout);
        }
        let sides = pull_request.map_or(&self.sides, |fetched| &fetched.sides);
        let change = resolve(repository, sides)?;
        ensure!(
            change[0].tree != change[1].tree,
            "There is no change to review. Name one with --candidate REF, --base REF or --patch FILE."
        );
        Ok(StartingPoint::Reviewed {
            change,
            is_named: sides.names_a_candidate(),
        })
    }
}

fn resolve(repository: &Repository, flags: &ChangeSideFlags) -> Result<[Revision; 2]> {
    let home = repository.home()?;
    let id = RunId(format!("review-{}", std::process::id()));
    let sides = flags.resolve(repository, &home, &id);
    files::remove(&workspace::place(&home, &id))?;
    sides
}

/// Someone else's branch may be checked out. If it or the change touches the settings, they are read where it left the default branch.
pub fn settings(repository: &Repository, change: Option<&[Revision; 2]>, flags: RunOptions) -> Result<Settings> {
    let Some([base, candidate]) = change else {
        return config::settings(repository, None, flags);
    };
    let trusted = repository
        .fork_point(base)
        .and_then(|name| repository.revision(&name, base))
        .unwrap_or(base.clone());
    let changes = repository.changes(&trusted.tree, &candidate.tree)?;
    if !changes.iter().any(|change| scope::is_within(&change.path, ".autocode")) {
        return config::settings(repository, Some(candidate), flags);
    }
    let mut settings = Settings {
        models: price_table::load(None)?.models,
        ..sides::settings(repository, &trusted, candidate, flags)?
    };
    second_opinion::assign(&mut settings, &repository.root);
    held_out::ensure_outside(&repository.root, &settings)?;
    settle_engines(&mut settings)?;
    Ok(settings)
}
