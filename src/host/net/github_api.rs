//! GitHub's REST API through `gh api`, with its paging and its rate limits.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::github::{self, GitHubClient, GitHubRepository};
use crate::host::wall_clock::Countdown;
use crate::model::pull_request_address::PullRequestAddress;

/// The most that GitHub puts on a page.
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 50;
/// GitHub asks for at least a minute where it names no time, and for twice as long after each further refusal.
const UNSTATED_WAIT_SECONDS: i64 = 60;
/// Its limits are counted by the hour.
const MAX_WAIT_SECONDS: i64 = 3660;
const MAX_WAITS: u32 = 4;

/// The API of one repository.
pub struct GitHubApi<'a> {
    checkout: &'a Path,
    host: &'a str,
    /// `OWNER/NAME`
    repository: &'a str,
}

/// What a request has come to.
pub type GitHubResult<T> = Result<T, GitHubError>;

/// Why a request has failed.
#[derive(Debug)]
pub struct GitHubError {
    /// The HTTP status, if GitHub has refused it and not, say, a network that is down.
    pub status: Option<u16>,
    message: String,
}

/// A pull request, as the API describes it.
#[derive(Deserialize)]
pub struct PullRequestDetails {
    pub number: u64,
    pub user: Option<RemarkAuthor>,
    pub html_url: String,
    /// `open` or `closed`.
    pub state: String,
    pub merged: bool,
    pub title: String,
    pub body: Option<String>,
    pub head: PullRequestSide,
    pub base: PullRequestSide,
}

/// The head of a pull request, or its base.
#[derive(Deserialize)]
pub struct PullRequestSide {
    pub sha: String,
}

/// A review of a pull request, or a comment on one of its lines.
#[derive(Deserialize)]
pub struct Remark {
    pub id: u64,
    /// `None` for an account that has been deleted.
    pub user: Option<RemarkAuthor>,
    pub author_association: String,
    pub body: Option<String>,
    /// Only a review has one, such as `COMMENTED` or `APPROVED`.
    pub state: Option<String>,
    pub path: Option<String>,
    pub original_line: Option<u64>,
    pub in_reply_to_id: Option<u64>,
    /// The part of the diff that ends at the comment's line.
    pub diff_hunk: Option<String>,
}

/// Who wrote a remark or a pull request.
#[derive(Deserialize)]
pub struct RemarkAuthor {
    pub login: String,
    /// `User` or `Bot`.
    #[serde(rename = "type", default)]
    pub kind: String,
}

/// A check of GitHub Actions or of an app.
#[derive(Deserialize)]
pub struct CheckRun {
    /// For GitHub Actions it is also the id of the job.
    pub id: u64,
    pub name: String,
    /// `None` until it has ended.
    pub conclusion: Option<String>,
    #[serde(default)]
    pub output: CheckRunOutput,
}

/// What a check says of itself.
#[derive(Default, Deserialize)]
pub struct CheckRunOutput {
    pub title: Option<String>,
    pub summary: Option<String>,
    pub text: Option<String>,
}

/// The latest word on a commit from a CI service that reports statuses and no checks.
#[derive(Deserialize)]
pub struct CommitStatus {
    pub id: u64,
    pub context: String,
    /// `pending`, `success`, `failure` or `error`.
    pub state: String,
    pub description: Option<String>,
}

struct Response {
    status: u16,
    /// By their names in lower case.
    headers: BTreeMap<String, String>,
    body: String,
}

impl<'a> GitHubApi<'a> {
    pub fn for_project(checkout: &'a Path, project: &'a GitHubRepository) -> GitHubApi<'a> {
        let (host, repository) = project.address();
        GitHubApi {
            checkout,
            host,
            repository,
        }
    }

    pub fn for_pull_request(checkout: &'a Path, address: &'a PullRequestAddress) -> GitHubApi<'a> {
        GitHubApi {
            checkout,
            host: &address.host,
            repository: &address.repository,
        }
    }

    /// The URLs of the open issues with this label, oldest first.
    pub fn open_issues_with(&self, label: &str) -> GitHubResult<Vec<String>> {
        #[derive(Deserialize)]
        struct Listed {
            html_url: String,
            pull_request: Option<Value>,
        }
        let label: String = url::form_urlencoded::byte_serialize(label.as_bytes()).collect();
        let query = format!("issues?state=open&sort=created&direction=asc&labels={label}&");
        let listed: Vec<Listed> = self.all(&query, None)?;
        // The API counts pull requests as issues.
        let issues = listed.into_iter().filter(|found| found.pull_request.is_none());
        Ok(issues.map(|issue| issue.html_url).collect())
    }

    pub fn pull_request(&self, number: u64) -> GitHubResult<PullRequestDetails> {
        parse(&self.call(&self.path(&format!("pulls/{number}")), None)?.body)
    }

    pub fn reviews(&self, number: u64) -> GitHubResult<Vec<Remark>> {
        self.all(&format!("pulls/{number}/reviews?"), None)
    }

    pub fn line_comments(&self, number: u64) -> GitHubResult<Vec<Remark>> {
        self.all(&format!("pulls/{number}/comments?"), None)
    }

    /// The latest run of each check.
    pub fn check_runs(&self, commit: &str) -> GitHubResult<Vec<CheckRun>> {
        self.all(
            &format!("commits/{commit}/check-runs?filter=latest&"),
            Some("check_runs"),
        )
    }

    pub fn statuses(&self, commit: &str) -> GitHubResult<Vec<CommitStatus>> {
        self.all(&format!("commits/{commit}/status?"), Some("statuses"))
    }

    pub fn job_log(&self, job: u64) -> GitHubResult<String> {
        Ok(self.call(&self.path(&format!("actions/jobs/{job}/logs")), None)?.body)
    }

    pub fn post_review(&self, number: u64, review: &Value) -> GitHubResult<()> {
        self.call(&self.path(&format!("pulls/{number}/reviews")), Some(review))?;
        Ok(())
    }

    /// Who is signed in. The token of an app or of GitHub Actions is refused this.
    pub fn viewer(&self) -> GitHubResult<RemarkAuthor> {
        parse(&self.call("user", None)?.body)
    }

    fn path(&self, within: &str) -> String {
        format!("repos/{}/{within}", self.repository)
    }

    /// Every page of a list, which is the answer itself or its `field`. `query` ends where a parameter may follow.
    fn all<T: DeserializeOwned>(&self, query: &str, field: Option<&str>) -> GitHubResult<Vec<T>> {
        let mut items = Vec::new();
        for page in 1..=MAX_PAGES {
            let response = self.call(&self.path(&format!("{query}per_page={PAGE_SIZE}&page={page}")), None)?;
            let mut list: Value = parse(&response.body)?;
            if let Some(field) = field {
                list = list.get_mut(field).map(Value::take).unwrap_or_default();
            }
            items.extend(serde_json::from_value::<Vec<T>>(list).context(UNKNOWN_FORMAT)?);
            if !response
                .headers
                .get("link")
                .is_some_and(|links| links.contains("rel=\"next\""))
            {
                return Ok(items);
            }
        }
        Err(anyhow!(
            "GitHub lists more than {} of them, which is too many.",
            MAX_PAGES * PAGE_SIZE
        )
        .into())
    }

    /// A request that a rate limit has refused was not carried out, so one that posts can be repeated too.
    fn call(&self, path: &str, posted: Option<&Value>) -> GitHubResult<Response> {
        let mut waits = 0;
        loop {
            let response = self.call_once(path, posted)?;
            if response.status < 300 {
                return Ok(response);
            }
            let wait = response.rate_limit_seconds(waits, Timestamp::now());
            let Some(seconds) = wait.filter(|seconds| *seconds <= MAX_WAIT_SECONDS && waits < MAX_WAITS) else {
                return Err(response.refusal());
            };
            tracing::warn!("GitHub's rate limit is reached. Waiting {seconds} s.");
            let countdown = Countdown::of(Duration::from_secs(seconds.unsigned_abs()));
            while let Some(time) = countdown.next_sleep() {
                thread::sleep(time);
            }
            waits += 1;
        }
    }

    fn call_once(&self, path: &str, posted: Option<&Value>) -> GitHubResult<Response> {
        let host = format!("--hostname={}", self.host);
        let mut words = vec!["api", "--include", &host, path];
        if posted.is_some() {
            words.extend(["--method=POST", "--input=-"]);
        }
        let input = posted.map(Value::to_string).unwrap_or_default();
        let output = GitHubClient(self.checkout).attempt(&words, &input)?;
        let response = Response::read(&String::from_utf8_lossy(&output.stdout));
        let response = response.with_context(|| github::complaint(&output))?;
        // The connection broke after the headers.
        if !output.status.success() && response.status < 300 {
            return Err(anyhow!(github::complaint(&output)).into());
        }
        Ok(response)
    }
}

const UNKNOWN_FORMAT: &str = "GitHub answered in an unknown format";

fn parse<T: DeserializeOwned>(text: &str) -> GitHubResult<T> {
    Ok(serde_json::from_str(text).context(UNKNOWN_FORMAT)?)
}

impl Response {
    fn read(printed: &str) -> Option<Response> {
        let (head, body) = printed.split_once("\n\r\n")?;
        let mut lines = head.lines();
        let status = lines.next()?.split(' ').nth(1)?.parse().ok()?;
        let headers = lines.filter_map(|line| line.split_once(':'));
        Some(Response {
            status,
            headers: headers
                .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
                .collect(),
            body: body.to_owned(),
        })
    }

    /// How long to wait, if a rate limit is the reason for the refusal. A missing permission has the same status.
    fn rate_limit_seconds(&self, earlier_waits: u32, now: Timestamp) -> Option<i64> {
        if !matches!(self.status, 403 | 429) {
            return None;
        }
        let number = |name: &str| self.headers.get(name)?.parse::<i64>().ok();
        if let Some(seconds) = number("retry-after") {
            return Some(seconds.max(1));
        }
        if let (Some(0), Some(reset)) = (number("x-ratelimit-remaining"), number("x-ratelimit-reset"))
            && reset >= now.as_second()
        {
            return Some(reset - now.as_second() + 1);
        }
        (self.status == 429 || self.body.contains("rate limit")).then(|| UNSTATED_WAIT_SECONDS << earlier_waits)
    }

    fn refusal(&self) -> GitHubError {
        let document: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let mut message = document["message"].as_str().unwrap_or("no reason").to_owned();
        let needed = self.headers.get("x-accepted-github-permissions");
        if let Some(permissions) = needed.filter(|_| self.status == 403) {
            message += &format!(". The token needs: {permissions}");
        }
        GitHubError {
            status: Some(self.status),
            message: format!("GitHub says: {message} (HTTP {})", self.status),
        }
    }
}

impl From<anyhow::Error> for GitHubError {
    fn from(error: anyhow::Error) -> GitHubError {
        GitHubError {
            status: None,
            message: format!("{error:#}"),
        }
    }
}

impl fmt::Display for GitHubError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for GitHubError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_told_from_a_missing_permission_and_waited_for_as_long_as_github_says() {
        let now = Timestamp::from_second(1000).unwrap();
        let wait = |status: u16, headers: &str, body: &str, earlier_waits| {
            let printed = format!("HTTP/2.0 {status} Refused\nServer: x\r\n{headers}\r\n{body}");
            Response::read(&printed).unwrap().rate_limit_seconds(earlier_waits, now)
        };
        let used_up = "X-Ratelimit-Remaining: 0\r\nX-Ratelimit-Reset: 1500\r\n";
        let left = "X-Ratelimit-Remaining: 9\r\nX-Ratelimit-Reset: 1500\r\n";
        assert_eq!(wait(403, "Retry-After: 7\r\n", "", 0), Some(7));
        assert_eq!(wait(403, used_up, "", 0), Some(501));
        assert_eq!(
            wait(403, left, "You have exceeded a secondary rate limit", 2),
            Some(240)
        );
        assert_eq!(wait(429, "", "", 0), Some(60));
        assert_eq!(wait(403, left, "Resource not accessible by integration", 0), None);
        assert_eq!(wait(404, used_up, "", 0), None);
    }
}
