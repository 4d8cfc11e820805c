//! Posts a finished review on its pull request, once.

use anyhow::{Result, anyhow};

use super::RunSession;
use crate::cli::options::reviewed_pull_request::has_our_review;
use crate::cli::output::terminal::{self, plain};
use crate::host::net::github_api::GitHubApi;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::analysis_report::AnalysisEvidence;
use crate::jobs::run::views::{posted_review, secrets};
use crate::model::pull_request_address::PullRequestAddress;

/// GitHub's answer to a comment that it cannot place, as after a forced push.
const UNPROCESSABLE: u16 = 422;

impl RunSession {
    /// GitHub is asked whether it has the review, so an answer that was lost cannot lead to a second one.
    pub(super) fn post_the_review(&self, state: &RunState) -> Result<()> {
        let Some(address) = &state.start.posts_on else {
            return Ok(());
        };
        let Some(evidence) = AnalysisEvidence::of(state) else {
            return Ok(());
        };
        let _lock = self.lock()?;
        let outcome = self.post(state, &evidence, address).map_err(|error| {
            let resume = self.command("resume");
            anyhow!("{error:#}\nThe review is done and kept. To post it, with no further call: {resume}")
        })?;
        terminal::note(&plain(&outcome));
        Ok(())
    }

    fn post(&self, state: &RunState, evidence: &AnalysisEvidence, address: &PullRequestAddress) -> Result<String> {
        let api = GitHubApi::for_pull_request(&self.repository.root, address);
        let pull_request = api.pull_request(address.number)?;
        let url = &pull_request.html_url;
        if has_our_review(&api, address.number, &evidence.source.commit.0)? {
            return Ok(format!("The review is on {url} already."));
        }
        if pull_request.state != "open" {
            return Ok(format!("{url} was closed meanwhile, so the review was not posted."));
        }

        secrets::load_secrets(&self.repository, &self.run_dir, &state.settings);
        let proof = state.round().proof.as_ref();
        let files = self
            .repository
            .diff_by_file(&evidence.base.commit, &evidence.source.commit)?;
        match api.post_review(address.number, &posted_review::document(evidence, proof, &files)) {
            Err(error) if error.status == Some(UNPROCESSABLE) => {
                api.post_review(address.number, &posted_review::document(evidence, proof, &[]))?;
            }
            outcome => outcome?,
        }
        Ok(format!("Posted the review on {url}"))
    }
}
