//! `autocode pr --follow`: watches a pull request, and has the run answer what is found there.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use super::feedback::{self, Observation};
use super::publish;
use super::sending::{PublishFlags, PublishedCommit};
use crate::cli::exit_code::STOPPED;
use crate::cli::notify;
use crate::cli::output::terminal::{self, plain};
use crate::cli::session::RunSession;
use crate::host::fs::lock::FileLock;
use crate::host::net::github_api::{GitHubApi, GitHubResult};
use crate::host::wall_clock::Countdown;
use crate::jobs::run::rules::state::reopening::Reopening;
use crate::jobs::run::rules::types::action::PersonAction;
use crate::jobs::run::rules::types::reopening::PullRequestFeedback;
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::some_of;

/// A look takes five requests. At one a minute, that is 300 of the 5,000 that a user has for an hour.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// For so many looks after a push, GitHub may still show the commit before it.
const LOOKS_AT_ANOTHER_HEAD: u32 = 3;

// How long a pull request is followed.
#[derive(Args)]
pub struct FollowLimits {
    /// The most rounds of feedback that the run answers, in all
    #[arg(long, value_name = "N", default_value_t = 3, requires = "follow")]
    rounds: usize,
    /// Stop following when nothing has come to answer for this long. With 0 it looks once after each push
    #[arg(long, value_name = "N", default_value_t = 86_400, requires = "follow")]
    wait_seconds: u64,
}

/// What ends a wait.
enum News {
    Feedback(PullRequestFeedback),
    AllIsWell(String),
    NeedsAPerson(String),
}

/// The run is locked only while it works, so other commands can have it in between.
pub fn follow(session: &RunSession, flags: &PublishFlags, limits: &FollowLimits) -> Result<ExitCode> {
    let lock = FileLock::try_take(&session.run_dir.join("follow.lock"))?;
    let _lock = lock.context("Another autocode is following this pull request.")?;
    loop {
        // A round that an earlier command began is finished first.
        if session.read()?.reopening.open_feedback().is_some() {
            let mut journal = session.open()?;
            session.take_a_share_of_the_queues_cap(&mut journal)?;
            let state = session.drive(journal)?;
            session.tell_the_queue(&state);
            if state.step() != RunStep::Complete {
                notify::tell(session, &state);
                let code = session.show(&state)?;
                let again = session.command("pr");
                terminal::note(&format!(
                    "Nothing was pushed. When the run is complete: {again} --follow"
                ));
                return Ok(code);
            }
        }
        let publication = publish::publish(session, flags)?.context("gh did not name the pull request")?;
        let feedback = match wait_for_news(session, &publication, limits)? {
            News::Feedback(feedback) => feedback,
            News::AllIsWell(words) => return Ok(end(&words, ExitCode::SUCCESS)),
            News::NeedsAPerson(words) => return Ok(end(&words, ExitCode::from(STOPPED))),
        };

        let mut journal = session.open()?;
        let round = journal.state().reopening.feedback.len() + 1;
        if round > limits.rounds {
            let words = format!(
                "The pull request has more feedback, and the rounds are used up ({}).\nFor one more: {} --follow --rounds {round}",
                round - 1,
                session.command("pr")
            );
            return Ok(end(&words, ExitCode::from(STOPPED)));
        }
        terminal::note(&format!(
            "The pull request has feedback. Round {round} of {} begins.",
            limits.rounds
        ));
        session.act(&mut journal, PersonAction::AnswerPullRequest(feedback))?;
    }
}

fn end(words: &str, code: ExitCode) -> ExitCode {
    terminal::note(&plain(words));
    code
}

fn wait_for_news(session: &RunSession, publication: &PublishedCommit, limits: &FollowLimits) -> Result<News> {
    terminal::note("Watching its checks and its reviews. Ctrl-C stops that, and loses nothing.");
    let patience = Countdown::of(Duration::from_secs(limits.wait_seconds));
    let mut watcher = Watcher {
        session,
        publication,
        looks_at_another_head: 0,
        said: BTreeSet::new(),
        latest: None,
    };
    let mut pause = FIRST_PAUSE;
    loop {
        let is_the_last = patience.next_sleep().is_none();
        match watcher.look(&session.read()?.reopening) {
            Ok(Some(news)) => return Ok(news),
            Ok(None) => {}
            // A network that is down, or a failure of GitHub's own, will pass.
            Err(error) if !is_the_last && error.status.is_none_or(|status| status >= 500) => {
                watcher.warn_once(format!("{error:#}\nIt will be asked again."));
            }
            Err(error) => return Err(error).context("cannot follow the pull request"),
        }
        if let Some(latest) = watcher.latest.as_ref().filter(|_| is_the_last) {
            return Ok(last_word(latest, session));
        }
        let until_the_next_look = Countdown::of(pause);
        while let Some(time) = until_the_next_look.next_sleep() {
            if !is_the_last && patience.next_sleep().is_none() {
                break;
            }
            thread::sleep(time);
        }
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

fn last_word(seen: &Observation, session: &RunSession) -> News {
    let again = format!("To go on: {} --follow", session.command("pr"));
    if seen.has_running_checks {
        News::NeedsAPerson(format!("Its checks are still running.\n{again}"))
    } else if seen.failed_checks.is_empty() {
        News::AllIsWell(format!("No check fails, and no comment is open.\n{again}"))
    } else {
        let names = some_of(&seen.failed_checks);
        News::NeedsAPerson(format!(
            "These checks have not passed, and no round can change that: {names}.\n{again}"
        ))
    }
}

struct Watcher<'a> {
    session: &'a RunSession,
    publication: &'a PublishedCommit,
    looks_at_another_head: u32,
    said: BTreeSet<String>,
    /// `None` until the pull request shows the run's commit.
    latest: Option<Observation>,
}

impl Watcher<'_> {
    fn look(&mut self, answered: &Reopening) -> GitHubResult<Option<News>> {
        let PublishedCommit { address, commit } = self.publication;
        let api = GitHubApi::for_pull_request(&self.session.repository.root, address);
        let pull_request = api.pull_request(address.number)?;
        let url = &pull_request.html_url;
        if pull_request.merged {
            return Ok(Some(News::AllIsWell(format!("{url} is merged."))));
        }
        if pull_request.state != "open" {
            let words = format!("{url} is closed. The run's work is kept.\nTo go on: gh pr reopen {url}");
            return Ok(Some(News::NeedsAPerson(words)));
        }
        if pull_request.head.sha != commit.0 {
            self.latest = None;
            self.looks_at_another_head += 1;
            let words = format!(
                "Someone has pushed {:.12} to {url}, which the run has not proven. It is left as it is.\n\
                 To go on from there: gh pr checkout {url} && autocode run 'what is left to do'",
                pull_request.head.sha
            );
            return Ok((self.looks_at_another_head >= LOOKS_AT_ANOTHER_HEAD).then_some(News::NeedsAPerson(words)));
        }

        let mut seen = feedback::observe(&api, &pull_request, answered)?;
        for login in &seen.strangers {
            self.warn_once(format!(
                "What {login} wrote is skipped, since they are no maintainer of the repository."
            ));
        }
        let feedback = seen.feedback.take();
        self.latest = Some(seen);
        Ok(feedback.map(News::Feedback))
    }

    fn warn_once(&mut self, words: String) {
        if !self.said.contains(&words) {
            terminal::warn(&words);
            self.said.insert(words);
        }
    }
}
