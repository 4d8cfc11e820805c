//! GitHub, through the user's own `gh` and its sign-in.

use std::path::Path;
use std::process::Output;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::host::process::trusted_tool::TrustedTool;
use crate::model::pull_request_address::PullRequestAddress;

/// The exit code of a `gh` that has no token.
const SIGNED_OUT: i32 = 4;

/// With these variables `gh` asks nothing and prints for a program, whatever the user has exported.
const SCRIPTED: [(&str, &str); 4] = [
    ("GH_PROMPT_DISABLED", "1"),
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_FORCE_TTY", ""),
    ("CLICOLOR_FORCE", "0"),
];

/// `gh` in a checkout, whose remotes tell it which repository is meant.
pub struct GitHubClient<'a>(pub &'a Path);

/// An issue, as `gh issue view` describes it.
#[derive(Deserialize)]
pub struct GitHubIssue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub url: String,
    pub state: String,
    pub comments: Vec<GitHubComment>,
}

/// One comment on an issue.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitHubComment {
    /// `None` for an account that has been deleted.
    pub author: Option<GitHubAccount>,
    /// Such as `OWNER`, `COLLABORATOR` or `NONE`.
    pub author_association: String,
    pub body: String,
    /// A maintainer has hidden it, as spam for example.
    pub is_minimized: bool,
}

/// A repository, as `gh repo view` describes it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitHubRepository {
    pub url: String,
    pub owner: GitHubAccount,
    pub default_branch_ref: GitHubBranch,
}

/// The user or organisation that owns a repository.
#[derive(Deserialize)]
pub struct GitHubAccount {
    pub login: String,
}

/// A branch of a repository on GitHub.
#[derive(Deserialize)]
pub struct GitHubBranch {
    pub name: String,
}

/// An existing pull request, as `gh pr list` describes it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    /// `OPEN`, `CLOSED` or `MERGED`.
    pub state: String,
    pub title: String,
    pub body: String,
    pub base_ref_name: String,
    head_repository_owner: Option<GitHubAccount>,
}

/// A pull request that is to be opened.
pub struct NewPullRequest<'a> {
    pub base: &'a str,
    /// `BRANCH`, or `OWNER:BRANCH` in a fork.
    pub head: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

impl GitHubRepository {
    /// The repository's host, and its `OWNER/NAME`.
    pub fn address(&self) -> (&str, &str) {
        self.url
            .split_once("://")
            .and_then(|(_, rest)| rest.split_once('/'))
            .unwrap_or_default()
    }

    pub fn pull_request_address(&self, number: u64) -> PullRequestAddress {
        let (host, repository) = self.address();
        PullRequestAddress {
            host: host.to_owned(),
            repository: repository.to_owned(),
            number,
        }
    }

    fn flag(&self) -> String {
        format!("--repo={}", self.url)
    }
}

impl GitHubClient<'_> {
    /// `which` is a number or a URL.
    pub fn issue(&self, which: &str) -> Result<GitHubIssue> {
        self.read(&[
            "issue",
            "view",
            "--json=number,title,body,url,state,comments",
            "--",
            which,
        ])
    }

    /// The repository that `gh` takes for this checkout's: in a fork's clone, usually the upstream one.
    pub fn project(&self) -> Result<GitHubRepository> {
        // Unlike the commands for issues and pull requests, `gh repo view` does not read this itself.
        match std::env::var("GH_REPO") {
            Ok(named) if !named.is_empty() => self.view(&[&named]),
            _ => self.view(&[]),
        }
    }

    /// The repository that a remote's URL leads to. Its host may be an alias of SSH's, and its name an old one.
    pub fn project_at(&self, url: &str, beside: &GitHubRepository) -> Result<GitHubRepository> {
        let mut parts = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        let (name, owner) = parts.next().zip(parts.next()).context("its URL names no repository")?;
        let (host, _) = beside.address();
        self.view(&[&format!("{host}/{owner}/{name}")])
    }

    fn view(&self, which: &[&str]) -> Result<GitHubRepository> {
        self.read(&[&["repo", "view", "--json=url,owner,defaultBranchRef", "--"], which].concat())
    }

    /// The branch's open pull request, or else its newest. Anyone's fork can have a branch of the same name.
    pub fn pull_request(
        &self,
        project: &GitHubRepository,
        fork: &GitHubRepository,
        branch: &str,
    ) -> Result<Option<PullRequest>> {
        let fields = "--json=number,url,state,title,body,baseRefName,headRepositoryOwner";
        let all: Vec<PullRequest> = self.read(&[
            "pr",
            "list",
            &project.flag(),
            &format!("--head={branch}"),
            "--state=all",
            fields,
        ])?;
        let is_ours = |pull_request: &PullRequest| {
            pull_request
                .head_repository_owner
                .as_ref()
                .is_some_and(|owner| owner.login == fork.owner.login)
        };
        Ok(all
            .into_iter()
            .filter(is_ours)
            .min_by_key(|pull_request| pull_request.state != "OPEN"))
    }

    /// Opens a pull request, and returns its URL.
    pub fn open(&self, project: &GitHubRepository, proposal: &NewPullRequest) -> Result<String> {
        let NewPullRequest {
            base,
            head,
            title,
            body,
            is_draft,
        } = proposal;
        let flags = [
            project.flag(),
            format!("--base={base}"),
            format!("--head={head}"),
            format!("--title={title}"),
        ];
        let mut words = vec!["pr", "create", "--body-file=-"];
        words.extend(flags.iter().map(String::as_str));
        if *is_draft {
            words.push("--draft");
        }
        Ok(self.run(&words, body)?.trim().to_owned())
    }

    /// Sets a pull request's title and body. It uses the API, since `gh pr edit` also reads projects and teams, which a
    /// token may not be allowed to.
    pub fn describe(&self, project: &GitHubRepository, number: u64, title: &str, body: &str) -> Result<()> {
        let (host, name) = project.address();
        let host = format!("--hostname={host}");
        let path = format!("repos/{name}/pulls/{number}");
        let fields = serde_json::json!({"title": title, "body": body});
        self.run(
            &["api", &host, "--method=PATCH", "--input=-", &path],
            &fields.to_string(),
        )?;
        Ok(())
    }

    fn read<T: DeserializeOwned>(&self, words: &[&str]) -> Result<T> {
        serde_json::from_str(&self.run(words, "")?).context("gh printed an unknown format")
    }

    fn run(&self, words: &[&str], input: &str) -> Result<String> {
        let output = self.attempt(words, input)?;
        ensure!(output.status.success(), complaint(&output));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub(super) fn attempt(&self, words: &[&str], input: &str) -> Result<Output> {
        let mut gh = TrustedTool::new("gh");
        for (name, value) in SCRIPTED {
            gh = gh.env(name, value);
        }
        let output = gh
            .within(self.0)
            .interactive()
            .args(words)
            .input(input.into())
            .output()
            .context("cannot run gh; install the GitHub CLI (https://cli.github.com), then `gh auth login`")?;
        ensure!(
            output.status.code() != Some(SIGNED_OUT),
            "gh is signed out.\nSign in: gh auth login"
        );
        Ok(output)
    }
}

pub(super) fn complaint(output: &Output) -> String {
    format!("gh says: {}", String::from_utf8_lossy(&output.stderr).trim())
}

/// Whether an `author_association` is that of someone whom the repository's owner has let in.
pub fn is_a_maintainer(association: &str) -> bool {
    matches!(association, "OWNER" | "MEMBER" | "COLLABORATOR")
}
