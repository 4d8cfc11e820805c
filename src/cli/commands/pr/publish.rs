//! Pushes a complete run's result, and opens or updates its pull request.

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use serde::Serialize;

use crate::cli::options::issue;
use crate::cli::output::terminal::{self, plain};
use crate::cli::session::RunSession;
use crate::git::publish::{self, PublishedTree};
use crate::host::net::github::{GitHubClient, NewPullRequest};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::evidence::RunEvidence;
use crate::jobs::run::rules::summaries::status;
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::store::pull_request::{self, MAX_TITLE, PullRequestContext};
use crate::jobs::run::views::secrets;
use crate::model::ids::{CommitId, RunId, some_of};
use crate::model::pull_request_address::PullRequestAddress;

const NO_CHANGE: &str = "This run changed no file, so there is nothing to open a pull request for.";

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
    include_uncommitted: bool,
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

/// Says what it did, and returns `None` after a dry run.
pub fn publish(session: &RunSession, arguments: &PublishFlags) -> Result<Option<PublishedCommit>> {
    // Nothing is journalled. The lock keeps the result still, and a second `pr` out.
    let _lock = session.lock()?;
    let mut state = publishable(session)?;
    let repository = &session.repository;
    let published = publish::publishable_tree(
        repository,
        &state.start.workspace(),
        state.source(),
        arguments.include_uncommitted,
    )?;
    secrets::load_secrets(repository, &session.run_dir, &state.settings);
    leave_out_what_is_private(&mut state, &published);
    let start = &state.start;
    let evidence = RunEvidence::of(&state).context(NO_CHANGE)?;
    let commit = commit(session, &state, &evidence, &published)?;
    let remote = repository.remote(arguments.remote.as_deref())?;
    let runs_hooks = runs_hooks(session, &state, arguments)?;

    let github = GitHubClient(&repository.root);
    let branch = format!("autocode/{}", start.run_id);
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

    let earlier_commits = repository.commits_ahead(&start.head, base)?.unwrap_or(0);
    let own_issues = format!("{}/issues/", project.url);
    let closes = start.issue.as_ref().map(|url| url.replacen(&own_issues, "#", 1));
    let context = PullRequestContext {
        commit: &commit.0,
        closes,
        withheld_files: published.withheld.len(),
        earlier_commits,
    };
    let title = pull_request::title(&evidence, arguments.title.as_deref());
    let body = pull_request::body(&evidence, &context)?;
    if !published.withheld.is_empty() {
        let files = some_of(&published.withheld);
        terminal::warn(&format!(
            "Your uncommitted work in {files} is left out. The checks ran with it."
        ));
    }
    if existing.is_none() && !arguments.include_unpushed && !arguments.dry_run {
        ensure_start_is_pushed(session, &state)?;
    }
    if earlier_commits > 0 {
        terminal::warn(&format!(
            "{base} lacks {earlier_commits} of the commits that the run started on. They go too."
        ));
    }

    let push = || repository.push(&start.workspace(), &commit, &remote, &branch, runs_hooks);
    let after_the_push = |error| {
        anyhow!("{error:#}\n{branch} is pushed. Give the command again: it goes on from there, and repeats nothing.")
    };
    let (outcome, pushed, url) = match &existing {
        Some(found) if found.state == "MERGED" => (PullRequestOutcome::Merged, false, None),
        Some(found) if found.state == "CLOSED" => (PullRequestOutcome::Closed, false, None),
        _ if arguments.dry_run => (PullRequestOutcome::DryRun, false, None),
        Some(found) => {
            let pushed = push()?;
            let is_outdated = pull_request::is_outdated(&found.body, &commit.0);
            if is_outdated {
                let title = pull_request::title(&evidence, Some(pull_request::unlabelled(&found.title)));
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
        run_id: &start.run_id,
        outcome,
        url: url.or_else(|| existing.as_ref().map(|found| found.url.clone())),
        repository: &project.url,
        remote: &remote.name,
        branch: &branch,
        base,
        commit: &commit,
        pushed,
        unproven: evidence.unproven,
        withheld: &published.withheld,
        title: &title,
        body: &body,
    };
    session.global.tell(&report, || plain(&describe(&report)))?;

    let number = report.url.as_ref().and_then(|url| url.rsplit('/').next()?.parse().ok());
    Ok(number.filter(|_| !arguments.dry_run).map(|number| PublishedCommit {
        address: project.pull_request_address(number),
        commit,
    }))
}

fn publishable(session: &RunSession) -> Result<RunState> {
    let state = session.read()?;
    let name = status::name(&state);
    let see = session.command("status");
    ensure!(
        state.step() == RunStep::Complete,
        "Only a complete run can be published, and this one is {name}.\nSee: {see}"
    );
    ensure!(state.source().tree != state.start.base.tree, NO_CHANGE);
    session.ensure_unchanged(&state)?;
    Ok(state)
}

fn ensure_start_is_pushed(session: &RunSession, state: &RunState) -> Result<()> {
    ensure!(
        session.repository.is_on_a_remote(&state.start.head.0)?,
        "The run started on your commit {:.12}, which no remote has, as last fetched. Nothing was published.\n\
         Push it first, or add --include-unpushed to publish it and its history with the run's change.",
        state.start.head
    );
    Ok(())
}

/// Takes out the machines that people approved on, the text of an issue, and lines of files that stay behind.
fn leave_out_what_is_private(state: &mut RunState, published: &PublishedTree) {
    for record in &mut state.approvals {
        if let Some(person) = &mut record.by {
            person.host = None;
        }
    }
    if state.start.issue.is_some() {
        state.start.request = issue::own_words(&state.start.request).to_owned();
    }
    if let Some(statement) = &mut state.analysis.statement {
        statement
            .citations
            .retain(|citation| !published.withheld.contains(&citation.file));
    }
}

/// The commit to publish. It is always a single one, since a longer history could hold a secret that was taken
/// out again, or the user's uncommitted work.
fn commit(
    session: &RunSession,
    state: &RunState,
    evidence: &RunEvidence,
    published: &PublishedTree,
) -> Result<CommitId> {
    let repository = &session.repository;
    let start = &state.start;
    ensure!(
        published.tree != repository.revision(&start.head.0, &start.base)?.tree,
        NO_CHANGE
    );
    let message = repository.only_message(&start.workspace(), state.source())?;
    let is_one_harmless_commit = message.is_some_and(|message| pull_request::is_harmless(&message));
    if is_one_harmless_commit && published.tree == state.source().tree {
        return Ok(state.source().commit.clone());
    }
    repository.squash(
        &start.workspace(),
        state.source(),
        &published.tree,
        &(pull_request::subject(evidence) + "\n"),
    )
}

/// A hook runs in the checkout with no sandbox. After an in-place run, what it finds there is an agent's code.
fn runs_hooks(session: &RunSession, state: &RunState, arguments: &PublishFlags) -> Result<bool> {
    ensure!(
        arguments.verify || arguments.no_verify || !state.start.in_place || !session.repository.has_push_hook()?,
        "Your pre-push hook would run on the files that the agents wrote, with no sandbox. Nothing was published.\n\
         Read the change, and add --verify to run the hook, or --no-verify to skip it."
    );
    Ok(!arguments.no_verify)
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
