//! Says what of a complete run is published: its commit, and its evidence.

use anyhow::{Context, Result, ensure};

use super::sending::{PublishFlags, PublishableResult, PublishedCommit};
use crate::cli::options::issue;
use crate::cli::session::RunSession;
use crate::git::publish::{self, PublishedTree};
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::evidence::RunEvidence;
use crate::jobs::run::rules::summaries::status;
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::store::pull_request::{self, PullRequestContext};
use crate::jobs::run::views::secrets;
use crate::model::ids::CommitId;

const NO_CHANGE: &str = "This run changed no file, so there is nothing to open a pull request for.";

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
    let body = |project_url: &str, earlier_commits| {
        let own_issues = format!("{project_url}/issues/");
        let context = PullRequestContext {
            commit: &commit.0,
            closes: start.issue.as_ref().map(|url| url.replacen(&own_issues, "#", 1)),
            withheld_files: published.withheld.len(),
            earlier_commits,
        };
        pull_request::body(&evidence, &context)
    };
    let publication = PublishableResult {
        repository,
        workspace: &start.workspace(),
        commit: &commit,
        withheld: &published.withheld,
        unproven: evidence.unproven,
        subject: pull_request::subject(&evidence),
        body: &body,
    };
    publication.send(&session.global, arguments)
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
