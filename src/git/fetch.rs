//! Brings the commits of someone else's pull request here.

use anyhow::{Context, Result, ensure};

use super::repository::Repository;

impl Repository {
    /// Fetches a pull request's two commits from the repository `OWNER/NAME` at `url`, and returns where they part. No
    /// branch, tag or `FETCH_HEAD` changes.
    pub fn fetch_change(&self, name: &str, url: &str, base: &str, head: &str) -> Result<String> {
        let is_an_id = |id: &str| id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_an_id(base) && is_an_id(head), "GitHub names no commits for it");
        let source = self.remote_url_of(name)?.unwrap_or_else(|| format!("{url}.git"));
        let fetch = "fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules --no-auto-gc --";
        self.git()
            .interactive()
            .command(fetch)
            .args([&source, base, head])
            .run()?;

        let shared = self.git().command("merge-base").args([base, head]).text();
        shared.context("its head shares no commit with its base here. In a shallow clone: git fetch --unshallow")
    }

    /// A remote's URL is the one that the user can sign in to, with SSH for example.
    fn remote_url_of(&self, name: &str) -> Result<Option<String>> {
        let listed = self.git().command("remote --verbose").text()?;
        let mut urls = listed.lines().filter_map(|line| line.split_whitespace().nth(1));
        let leads_there = |url: &&str| {
            let start = url.trim_end_matches('/').trim_end_matches(".git").strip_suffix(name);
            start.is_some_and(|start| start.ends_with(['/', ':']))
        };
        Ok(urls.find(leads_there).map(str::to_owned))
    }
}
