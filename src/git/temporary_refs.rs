//! Refs that keep a command's passing commits, such as a snapshot or a mutant, from `git gc` until the command ends.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::Timestamp;

use super::command::GitCommand;

const PREFIX: &str = "refs/autocode/passing";
/// Only a command that was killed leaves a ref for so long.
const ABANDONED_AFTER_SECONDS: i64 = 24 * 60 * 60;

/// The temporary refs of one command, which are deleted when this is dropped.
#[derive(Debug)]
pub(super) struct TemporaryRefs {
    git_dir: PathBuf,
    owner: String,
    count: AtomicUsize,
}

impl TemporaryRefs {
    pub fn new(git_dir: &Path) -> TemporaryRefs {
        let owner = format!("{}-{}", std::process::id(), Timestamp::now().subsec_nanosecond());
        TemporaryRefs {
            git_dir: git_dir.into(),
            owner,
            count: AtomicUsize::new(0),
        }
    }

    /// A name that no ref has.
    pub fn fresh_ref(&self) -> String {
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        format!("{PREFIX}/{}_{}_{number}", Timestamp::now().as_second(), self.owner)
    }

    /// Whether the ref is ours, or was abandoned by a command that was killed.
    fn should_delete(&self, name: &str) -> bool {
        let mut parts = name.rsplit('/').next().unwrap_or_default().split('_');
        let made_at: i64 = parts.next().and_then(|second| second.parse().ok()).unwrap_or(0);
        parts.next() == Some(&self.owner) || Timestamp::now().as_second() - made_at > ABANDONED_AFTER_SECONDS
    }
}

impl Drop for TemporaryRefs {
    fn drop(&mut self) {
        if *self.count.get_mut() == 0 {
            return;
        }
        let git = || GitCommand::at(&self.git_dir).env("GIT_DIR", &self.git_dir);
        let listed = git()
            .command("for-each-ref --format=%(refname)")
            .args([PREFIX])
            .text()
            .unwrap_or_default();
        let script: String = listed
            .lines()
            .filter(|name| self.should_delete(name))
            .map(|name| format!("delete {name}\n"))
            .collect();
        git().command("update-ref --stdin").input(script).run().ok();
    }
}
