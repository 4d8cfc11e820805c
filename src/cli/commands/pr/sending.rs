//! Pushes a job's result, and opens or updates its pull request.

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use serde::Serialize;

use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal::{self, plain};
use crate::git::repository::Repository;
use crate::host::net::github::{GitHubClient, NewPullRequest};
use crate::jobs::run::store::pull_request::{self, MAX_TITLE};
use crate::model::ids::{CommitId, RunId, some_of};
use crate::model::pull_request_address::PullRequestAddress;
use crate::model::workspace::WorkspaceConfig;

// The flags that say what is published, and where.
#[derive(Args)]
pub struct PublishFlags {
    /// The branch to merge into [default: the repository's default branch]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// Where to push [default: remote.pushDefault, else origin, else the only remote]
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,
    /// The pull request's title [default: the plan's outcome]
    #[arg(long, value_name = "TEXT", value_parser = title)]
    title: Option<String>,
    /// Open it as a draft
    #[arg(long)]
    draft: bool,
    /// Also publish your uncommitted edits that the run worked on top of. Files that were untracked still stay off
    #[arg(long)]
    pub(super) include_uncommitted: bool,
    /// Also publish the commits of yours that the run started on, if no remote has them yet
    #[arg(long)]
    include_unpushed: bool,
    /// Run your pre-push hook even on the files of an in-place run
    #[arg(long, conflicts_with = "no_verify")]
    verify: bool,
    /// Skip your pre-push hook
    #[arg(long)]
    no_verify: bool,
    /// Show what would be published, and send nothing
    #[arg(long)]
    dry_run: bool,
}

/// What `--json` prints.
#[derive(Serialize)]
struct PullRequestReport<'a> {
    run_id: &'a RunId,
    outcome: PullRequestOutcome,
    url: Option<String>,
    repository: &'a str,
    remote: &'a str,
    branch: &'a str,
    base: &'a str,
    commit: &'a CommitId,
    pushed: bool,
    unproven: bool,
    withheld: &'a [String],
    title: &'a str,
    body: &'a str,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum PullRequestOutcome {
    DryRun,
    Opened,
    Updated,
    Unchanged,
    Merged,
    Closed,
}

fn title(text: &str) -> Result<String> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    ensure!(
        (1..=MAX_TITLE).contains(&text.chars().count()),
        "a title has 1 to {MAX_TITLE} characters"
    );
    Ok(text)
}

/// A pull request, with the commit that stands for the run's result.
pub struct PublishedCommit {
    pub address: PullRequestAddress,
    pub commit: CommitId,
}

/// What is published of a run or a fix.
pub struct PublishableResult<'a> {
    pub repository: &'a Repository,
    pub workspace: &'a WorkspaceConfig,
    pub commit: &'a CommitId,
    /// The user's own files, which the checks saw otherwise than the commit has them.
    pub withheld: &'a [String],
    pub unproven: bool,
    /// The title, unless a person gives one.
    pub subject: String,
    /// This is given the project's URL, and how many of the user's own commits go along.
    pub body: &'a dyn Fn(&str, usize) -> Result<String>,
}

impl PublishableResult<'_> {
    /// Says what it did, and returns `None` after a dry run.
    pub fn send(&self, global: &GlobalOptions, arguments: &PublishFlags) -> Result<Option<PublishedCommit>> {
        let PublishableResult {
            repository,
            workspace,
            commit,
            ..
        } = *self;
        let remote = repository.remote(arguments.remote.as_deref())?;
        let runs_hooks = self.runs_hooks(arguments)?;

        let github = GitHubClient(&repository.root);
        let branch = format!("autocode/{}", workspace.id);
        let project = github.project().context("cannot find the repository on GitHub")?;
        let fork = github
            .project_at(&remote.url, &project)
            .with_context(|| format!("cannot find the remote {} on GitHub", remote.name))?;
        let existing = github.pull_request(&project, &fork, &branch)?;
        let base = existing
            .as_ref()
            .map(|found| &found.base_ref_name)
            .or(arguments.base.as_ref());
        let base = base.unwrap_or(&project.default_branch_ref.name);

        let earlier_commits = repository.commits_ahead(&workspace.head, base)?.unwrap_or(0);
        let title = pull_request::title(arguments.title.as_deref().unwrap_or(&self.subject), self.unproven);
        let body = (self.body)(&project.url, earlier_commits)?;
        if !self.withheld.is_empty() {
            let files = some_of(self.withheld);
            terminal::warn(&format!(
                "Your uncommitted work in {files} is left out. The checks ran with it."
            ));
        }
        if existing.is_none() && !arguments.include_unpushed && !arguments.dry_run {
            self.ensure_start_is_pushed()?;
        }
        if earlier_commits > 0 {
            terminal::warn(&format!(
                "{base} lacks {earlier_commits} of the commits that the run started on. They go too."
            ));
        }

        let push = || repository.push(workspace, commit, &remote, &branch, runs_hooks);
        let after_the_push = |error| {
            anyhow!(
                "{error:#}\n{branch} is pushed. Give the command again: it goes on from there, and repeats nothing."
            )
        };
        let (outcome, pushed, url) = match &existing {
            Some(found) if found.state == "MERGED" => (PullRequestOutcome::Merged, false, None),
            Some(found) if found.state == "CLOSED" => (PullRequestOutcome::Closed, false, None),
            _ if arguments.dry_run => (PullRequestOutcome::DryRun, false, None),
            Some(found) => {
                let pushed = push()?;
                let is_outdated = pull_request::is_outdated(&found.body, &commit.0);
                if is_outdated {
                    let title = pull_request::title(pull_request::unlabelled(&found.title), self.unproven);
                    github
                        .describe(&project, found.number, &title, &body)
                        .map_err(after_the_push)?;
                }
                (
                    if pushed || is_outdated {
                        PullRequestOutcome::Updated
                    } else {
                        PullRequestOutcome::Unchanged
                    },
                    pushed,
                    None,
                )
            }
            None => {
                let head = if fork.url == project.url {
                    branch.clone()
                } else {
                    format!("{}:{branch}", fork.owner.login)
                };
                let proposal = NewPullRequest {
                    base,
                    head: &head,
                    title: &title,
                    body: &body,
                    is_draft: arguments.draft,
                };
                let pushed = push()?;
                let url = github.open(&project, &proposal).map_err(after_the_push)?;
                (PullRequestOutcome::Opened, pushed, Some(url))
            }
        };
        let report = PullRequestReport {
            run_id: &workspace.id,
            outcome,
            url: url.or_else(|| existing.as_ref().map(|found| found.url.clone())),
            repository: &project.url,
            remote: &remote.name,
            branch: &branch,
            base,
            commit,
            pushed,
            unproven: self.unproven,
            withheld: self.withheld,
            title: &title,
            body: &body,
        };
        global.tell(&report, || plain(&describe(&report)))?;

        let number = report.url.as_ref().and_then(|url| url.rsplit('/').next()?.parse().ok());
        Ok(number.filter(|_| !arguments.dry_run).map(|number| PublishedCommit {
            address: project.pull_request_address(number),
            commit: commit.clone(),
        }))
    }

    fn ensure_start_is_pushed(&self) -> Result<()> {
        ensure!(
            self.repository.is_on_a_remote(&self.workspace.head.0)?,
            "The run started on your commit {:.12}, which no remote has, as last fetched. Nothing was published.\n\
         Push it first, or add --include-unpushed to publish it and its history with the run's change.",
            self.workspace.head
        );
        Ok(())
    }

    /// A hook runs in the checkout with no sandbox. After an in-place run, what it finds there is an agent's code.
    fn runs_hooks(&self, arguments: &PublishFlags) -> Result<bool> {
        ensure!(
            arguments.verify || arguments.no_verify || !self.workspace.in_place || !self.repository.has_push_hook()?,
            "Your pre-push hook would run on the files that the agents wrote, with no sandbox. Nothing was published.\n\
         Read the change, and add --verify to run the hook, or --no-verify to skip it."
        );
        Ok(!arguments.no_verify)
    }
}

fn describe(report: &PullRequestReport) -> String {
    let PullRequestReport {
        repository,
        remote,
        branch,
        base,
        commit,
        title,
        body,
        ..
    } = report;
    let url = report.url.as_deref().unwrap_or_default();
    let label = if report.unproven { " (unproven)" } else { "" };
    match report.outcome {
        PullRequestOutcome::DryRun => {
            let target = report
                .url
                .clone()
                .unwrap_or(format!("a new pull request into {base} of {repository}"));
            format!(
                "Nothing was sent. {commit:.12} would go to {remote} as {branch}, for {target}.\n\n{title}\n\n{body}"
            )
        }
        PullRequestOutcome::Opened => format!("Opened a pull request{label} into {base}: {url}"),
        PullRequestOutcome::Updated => format!("Updated the pull request{label} to {commit:.12}: {url}"),
        PullRequestOutcome::Unchanged => format!("The pull request{label} is open already: {url}"),
        PullRequestOutcome::Merged => format!("The pull request{label} is merged already: {url}"),
        PullRequestOutcome::Closed => {
            format!("The pull request{label} was closed, so nothing was sent.\nTo go on: gh pr reopen {url}")
        }
    }
}
