//! Turns a pull request's failed checks and its maintainers' comments into quotations for a Builder.

use crate::host::net::github::is_a_maintainer;
use crate::host::net::github_api::{CheckRun, GitHubApi, GitHubResult, PullRequestDetails, Remark};
use crate::host::secrets::redaction::{self, line};
use crate::jobs::run::rules::state::reopening::Reopening;
use crate::jobs::run::rules::types::reopening::PullRequestFeedback;
use crate::model::quotation::quote;

/// Every prompt of a round repeats its feedback. What does not fit waits for the next round.
const MAX_ROUND_BYTES: usize = 32 << 10;
const MAX_ITEM_BYTES: usize = 6 << 10;
const LINES_OF_CODE: usize = 4;

/// How a pull request stands at one commit.
#[derive(Default)]
pub struct Observation {
    pub has_running_checks: bool,
    pub failed_checks: Vec<String>,
    /// The logins of those who have commented and are no maintainers.
    pub strangers: Vec<String>,
    /// What no round has answered yet.
    pub feedback: Option<PullRequestFeedback>,
}

pub fn observe(api: &GitHubApi, pull_request: &PullRequestDetails, answered: &Reopening) -> GitHubResult<Observation> {
    let number = pull_request.number;
    let commit = &pull_request.head.sha;
    let checks = api.check_runs(commit)?;
    let statuses = api.statuses(commit)?;
    let mut seen = Observation {
        has_running_checks: checks.iter().any(|check| check.conclusion.is_none())
            || statuses.iter().any(|status| status.state == "pending"),
        ..Observation::default()
    };
    let mut round = FeedbackDraft::default();

    // One round should answer all of a commit's failures, so they wait for the last check.
    let is_due = |id: &str| !seen.has_running_checks && !answered.has_answered(id);
    for check in &checks {
        let conclusion = check.conclusion.as_deref();
        if !matches!(conclusion, None | Some("success" | "neutral" | "skipped")) {
            seen.failed_checks.push(check.name.clone());
        }
        // One that was cancelled, or that waits for someone's leave to run, is nothing that a Builder could mend.
        if matches!(conclusion, Some("failure" | "timed_out")) {
            let id = format!("check/{}", check.id);
            if is_due(&id) && round.has_room() {
                round.add(
                    id,
                    "A check has failed",
                    &format!("{}\n{}", check.name, output_of(api, check)),
                );
            }
        }
    }
    for status in &statuses {
        if matches!(status.state.as_str(), "failure" | "error") {
            seen.failed_checks.push(status.context.clone());
            let id = format!("status/{}", status.id);
            if is_due(&id) {
                let description = status.description.as_deref().unwrap_or_default();
                round.add(id, "A check has failed", &format!("{}\n{description}", status.context));
            }
        }
    }

    let reviews = api.reviews(number)?.into_iter().filter(asks_for_something);
    let comments = api.line_comments(number)?.into_iter().filter(|comment| {
        let is_the_authors = comment
            .user
            .as_ref()
            .zip(pull_request.user.as_ref())
            .is_some_and(|(one, other)| one.login == other.login);
        // The author's own reply, such as "Done", asks for nothing.
        !(is_the_authors && comment.in_reply_to_id.is_some())
    });
    for (kind, remark) in reviews
        .map(|review| ("review", review))
        .chain(comments.map(|comment| ("comment", comment)))
    {
        let id = format!("{kind}/{}", remark.id);
        let author = line(remark.user.as_ref().map_or("a deleted account", |user| &user.login), 60);
        if !is_a_maintainer(&remark.author_association) {
            seen.strangers.push(author);
        } else if !answered.has_answered(&id) {
            round.add(
                id,
                &format!("A {kind} by {author}, who is a maintainer"),
                &words_of(&remark),
            );
        }
    }
    seen.feedback = round.finish();
    Ok(seen)
}

/// An approval asks for nothing, a draft is not sent yet, and a dismissed review no longer counts.
fn asks_for_something(review: &Remark) -> bool {
    let has_words = review.body.as_ref().is_some_and(|body| !body.trim().is_empty());
    has_words && matches!(review.state.as_deref(), Some("COMMENTED" | "CHANGES_REQUESTED"))
}

fn words_of(remark: &Remark) -> String {
    let body = remark.body.as_deref().unwrap_or_default();
    let Some(path) = &remark.path else {
        return body.to_owned();
    };
    let place = remark.original_line.map(|line| format!(":{line}")).unwrap_or_default();
    let code: Vec<_> = remark
        .diff_hunk
        .iter()
        .flat_map(|hunk| hunk.lines())
        .map(|code| line(code, 200))
        .collect();
    let code = code[code.len().saturating_sub(LINES_OF_CODE)..].join("\n");
    format!("{path}{place}\n{code}\n\n{body}")
}

/// Only a job of GitHub Actions has a log, which may have expired, or be more than the token may read.
fn output_of(api: &GitHubApi, check: &CheckRun) -> String {
    api.job_log(check.id).map(|log| end_of(&log)).unwrap_or_else(|error| {
        let output = &check.output;
        let parts: Vec<_> = [&output.title, &output.summary, &output.text]
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        format!("Its log could not be read. {error:#}\n{}", parts.join("\n"))
    })
}

/// The part of a job's log that leads up to its last error, without the time that opens each line.
fn end_of(log: &str) -> String {
    let lines: Vec<_> = log.lines().map(without_its_time).collect();
    // The steps that clean up come after the failure.
    let last_error = lines.iter().rposition(|line| line.starts_with("##[error]"));
    let lines = &lines[..last_error.map_or(lines.len(), |index| index + 1)];
    let recent = lines[lines.len().saturating_sub(1000)..].join("\n");
    let text = redaction::plain(&anstream::adapter::strip_str(&recent).to_string());
    // The check's name goes before it.
    text[text.ceil_char_boundary(text.len().saturating_sub(MAX_ITEM_BYTES - 512))..].to_owned()
}

fn without_its_time(line: &str) -> &str {
    match line.trim_start_matches('\u{feff}').split_once(' ') {
        Some((time, rest)) if time.parse::<jiff::Timestamp>().is_ok() => rest,
        _ => line,
    }
}

#[derive(Default)]
struct FeedbackDraft {
    text: String,
    items: Vec<String>,
}

impl FeedbackDraft {
    fn has_room(&self) -> bool {
        self.text.len() < MAX_ROUND_BYTES
    }

    fn add(&mut self, id: String, heading: &str, written: &str) {
        if self.has_room() {
            self.text += &format!("{heading}:\n{}\n\n", quote(&redaction::start(written, MAX_ITEM_BYTES)));
            self.items.push(id);
        }
    }

    fn finish(self) -> Option<PullRequestFeedback> {
        let FeedbackDraft { text, items } = self;
        (!items.is_empty()).then(|| PullRequestFeedback {
            text: text.trim_end().to_owned(),
            items,
        })
    }
}
