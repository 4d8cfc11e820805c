//! Carries commits to a repository on another machine, as packs of what that one lacks. No history goes with them.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::command::GitCommand;
use super::repository::Repository;
use crate::host::fs::files;
use crate::model::ids::{CommitId, TreeId};

/// A smaller pack is taken apart, since Git slows down with each one that it must search.
const SMALLEST_KEPT_PACK: u64 = 256 << 10;

impl Repository {
    /// The repository itself, or that of one of its submodules.
    pub fn part(&self, submodule: Option<&str>) -> Result<Repository> {
        match submodule {
            Some(path) => Repository::around(&self.root.join(path)),
            None => Ok(self.clone()),
        }
    }

    /// The trees of those among `commits` that are here.
    pub fn trees_of(&self, commits: &[CommitId]) -> Result<Vec<TreeId>> {
        let ids = commits.iter().filter(|commit| is_an_id(&commit.0));
        let names: String = ids.map(|commit| format!("{commit}^{{tree}}\n")).collect();
        let found = self
            .git()
            .command("cat-file --batch-check=%(objectname)")
            .input(names)
            .text()?;
        Ok(found.lines().filter(|line| is_an_id(line)).map(Into::into).collect())
    }

    /// Writes `commit` and its files, less whatever the `held` trees have.
    pub fn pack(&self, commit: &CommitId, held: &[TreeId], to: File) -> Result<()> {
        let held: String = held.iter().map(|tree| format!("{tree}\n")).collect();
        let git = self
            .git()
            .setting("pack.useBitmaps=false")
            .command("pack-objects -q --revs --stdout");
        git.input(format!("--shallow {commit}\n{commit}\n--not\n{held}"))
            .writing(to)
            .run()?;
        Ok(())
    }

    /// A repository in `dir` that takes commits such as `like`, and whose copies a launch finds at `shown_at`.
    pub fn receiver(dir: &Path, like: &CommitId, shown_at: PathBuf) -> Result<Repository> {
        if !dir.exists() {
            let draft = dir.with_added_extension("new");
            files::remove(&draft)?;
            files::make_folder(&draft)?;
            let format = if like.0.len() == 64 {
                "--object-format=sha256"
            } else {
                "--object-format=sha1"
            };
            GitCommand::at(&draft)
                .command("init -q --template=")
                .args([format])
                .run()?;
            Repository::create(&draft, "Nothing\n")?;
            fs::rename(draft, dir)?;
        }
        let mut repository = Repository::around(dir)?;
        repository.shown_at = Some(shown_at);
        Ok(repository)
    }

    /// The commits that have arrived whole, oldest first. Git's own list of commits without parents is the record.
    pub fn received(&self) -> Vec<CommitId> {
        fs::read_to_string(self.common_dir.join("shallow"))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }

    /// The first parent of a commit that has arrived, if that has arrived too.
    pub(super) fn received_parent(&self, commit: &CommitId) -> Result<Option<CommitId>> {
        let text = self.git().command("cat-file commit").args([&commit.0]).text()?;
        let parent = text.lines().nth(1).and_then(|line| line.strip_prefix("parent "));
        Ok(parent
            .map(CommitId::from)
            .filter(|parent| self.received().contains(parent)))
    }

    /// Takes in a pack that holds `commit`. Git names each object by its content, so a pack cannot pass other files off
    /// under an id.
    pub fn receive(&self, commit: &CommitId, pack: File) -> Result<()> {
        let is_small = pack.metadata()?.len() < SMALLEST_KEPT_PACK;
        let command = if is_small {
            "unpack-objects -q"
        } else {
            "index-pack --stdin"
        };
        self.git().command(command).reading(pack).run()?;
        let tree = self
            .trees_of(std::slice::from_ref(commit))?
            .pop()
            .context("the pack lacks its commit")?;
        self.git().command("rev-list --objects --quiet").args([&tree.0]).run()?;
        let mut record = File::options()
            .create(true)
            .append(true)
            .open(self.common_dir.join("shallow"))?;
        record.write_all(format!("{commit}\n").as_bytes())?;
        Ok(())
    }

    /// Lets a receiver stand for the submodule at `path` too.
    pub fn stand_in_at(&self, path: &str) -> Result<()> {
        ensure!(
            files::stays_below(Path::new(path)),
            "{path:?} is not a path in the project"
        );
        files::make_folder(&self.root.join(path))?;
        files::replace(
            &self.root.join(path).join(".git"),
            format!("gitdir: {}\n", self.git_dir.display()),
        )
    }
}

pub(super) fn is_an_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
