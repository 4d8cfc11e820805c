//! The user's repository: where it is, who they are, and the objects and refs that we add to it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};

use super::git::{Git, path_of, records};
use crate::host::environment::user_folder;
use crate::run::event::Change;
use crate::run::ids::{CommitId, TreeId, digest};

/// The file, in the Git folder of a tree of ours, that leads back to the user's checkout.
pub(super) const PROJECT_LINK: &str = "autocode-project";

#[derive(Clone, Debug)]
pub struct Repository {
    pub root: PathBuf,
    pub(super) git_dir: PathBuf,
    pub(super) common_dir: PathBuf,
    config: Arc<OnceLock<Config>>,
}

#[derive(Debug, Default)]
pub struct Config {
    pub name: Option<String>,
    pub email: Option<String>,
    /// The user's global ignore patterns.
    pub(super) excludes: Vec<u8>,
}

/// One line of `git diff-tree --raw`.
pub(super) struct Difference {
    pub path: Vec<u8>,
    pub status: char,
    /// The mode and object that the path had before, as `update-index --index-info` takes them.
    pub before: String,
}

impl Difference {
    pub fn change(&self) -> Change {
        Change { path: String::from_utf8_lossy(&self.path).into_owned(), status: self.status }
    }
}

impl Repository {
    /// The repository around `dir`. From inside a run's worktree, that is the checkout which the run came from.
    pub fn around(dir: &Path) -> Result<Repository> {
        let query = "rev-parse --path-format=absolute --show-toplevel --git-dir --git-common-dir";
        let output = Git::at(dir).command(query).attempt()?;
        let lines: Vec<_> = output.stdout.split(|byte| *byte == b'\n').map(path_of).collect();
        let (true, [root, git_dir, common_dir, _]) = (output.status.success(), &lines[..]) else {
            bail!(
                "{} is not in a Git repository ({}).\nGo to one, name one with --workspace DIR, or run `git init` and \
                 commit.",
                dir.display(),
                String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("its path holds a line break"),
            );
        };
        if let Ok(project) = fs::read(git_dir.join(PROJECT_LINK)) {
            return Repository::around(&path_of(&project));
        }
        let [root, git_dir, common_dir] = [root, git_dir, common_dir].map(PathBuf::clone);
        Ok(Repository { root, git_dir, common_dir, config: Arc::default() })
    }

    /// Makes a repository of the files in `dir`.
    pub fn create(dir: &Path, message: &str) -> Result<Repository> {
        Git::at(dir).command("init -q --template=").run()?;
        let repository = Repository::around(dir)?;
        repository.git().command("add -Af").run()?;
        let tree = repository.git().command("write-tree").text().map(TreeId)?;
        repository.set_refs(&["HEAD".to_owned()], &repository.commit(&tree, &[], message)?)?;
        Ok(repository)
    }

    pub fn head(&self) -> Result<(CommitId, TreeId)> {
        self.resolve("HEAD")?
            .context("The repository has no commits.\nMake one: git add -A && git commit -m 'First commit'")
    }

    pub fn tracks(&self, path: &str) -> Result<bool> {
        Ok(self.root.join(path).exists() && !self.git().command("ls-files --").args([path]).run()?.is_empty())
    }

    /// Moving a branch that is checked out would leave its files behind, as a staged revert.
    pub(super) fn ensure_not_checked_out(&self, branch: &str) -> Result<()> {
        let place = self.git().command("for-each-ref --format=%(worktreepath)").args([branch]).text()?;
        ensure!(place.is_empty(), "The run's branch is checked out in {place}. Switch to another branch there.");
        Ok(())
    }

    pub(super) fn git(&self) -> Git {
        Git::at(&self.root)
    }

    pub fn config(&self) -> &Config {
        self.config.get_or_init(|| {
            let query = r"config -z --type=path --get-regexp ^(user\.(name|email)|core\.excludesfile)$";
            let output = self.git().command(query).run().unwrap_or_default();
            let last = |key: &str| {
                let values = records(&output).filter_map(|record| record.strip_prefix(key.as_bytes()));
                values.filter(|value| !value.is_empty()).last()
            };
            let text = |key| last(key).map(|value| String::from_utf8_lossy(value).into_owned());
            let usual = || Some(user_folder("XDG_CONFIG_HOME", ".config")?.join("git/ignore"));
            let excludes = last("core.excludesfile\n").map(|path| self.root.join(path_of(path))).or_else(usual);
            let excludes = excludes.and_then(|path| fs::read(path).ok()).unwrap_or_default();
            Config { name: text("user.name\n"), email: text("user.email\n"), excludes }
        })
    }

    /// Where this project's worktrees and scratch copies go: outside it, where no search up or down meets them.
    pub fn home(&self) -> Result<String> {
        let state = user_folder("XDG_STATE_HOME", ".local/state").context("set HOME or XDG_STATE_HOME")?;
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(32).collect();
        let home = state.join("autocode").join(format!("{name}-{}", digest(&self.root.as_os_str().as_bytes(), 10)));
        if home.starts_with(&self.root) {
            bail!("The state folder {} is inside the repository.\nSet XDG_STATE_HOME elsewhere.", state.display());
        }
        // Copies of `.env` files end up here.
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&home).and_then(|()| home.canonicalize());
        let home = made.with_context(|| format!("cannot create {}; set XDG_STATE_HOME elsewhere", home.display()))?;
        home.into_os_string().into_string().ok().context("the state folder's path is not UTF-8; set XDG_STATE_HOME")
    }

    /// The commit that `name` stands for, and its tree.
    pub fn resolve(&self, name: &str) -> Result<Option<(CommitId, TreeId)>> {
        let output = self.git().command("log -1 --no-show-signature --format=%H%n%T").args([name, "--"]).attempt()?;
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(text.trim().split_once('\n').map(|(commit, tree)| (commit.into(), tree.into())))
    }

    /// Made in the user's name if Git knows it, and else in the runner's.
    pub(super) fn commit(&self, tree: &TreeId, parents: &[&CommitId], message: &str) -> Result<CommitId> {
        let Config { name, email, .. } = self.config();
        let git = (self.git())
            .setting(format!("user.name={}", name.as_deref().unwrap_or("autocode")))
            .setting(format!("user.email={}", email.as_deref().unwrap_or("autocode@localhost")));
        let parents = parents.iter().flat_map(|parent| ["-p", &parent.0]);
        git.command("commit-tree").args([&tree.0]).args(parents).input(message.replace('\0', "")).text().map(CommitId)
    }

    pub(super) fn set_refs(&self, names: &[String], commit: &CommitId) -> Result<()> {
        let script: String = names.iter().map(|name| format!("update {name} {commit}\n")).collect();
        self.git().command("update-ref --stdin").input(script).run().map(drop)
    }

    pub(super) fn differences(&self, from: &TreeId, to: &TreeId) -> Result<Vec<Difference>> {
        if from == to {
            return Ok(Vec::new());
        }
        let diff = "diff-tree -r -z --raw --no-renames --ignore-submodules=none";
        let output = self.git().command(diff).args([&from.0, &to.0]).run()?;
        let records: Vec<_> = records(&output).collect();
        let parse = |pair: &[&[u8]]| {
            let header = str::from_utf8(pair[0]).ok()?.strip_prefix(':')?;
            let [mode, _, object, _, status] = header.split(' ').collect::<Vec<_>>()[..] else { return None };
            Some(Difference {
                path: pair[1].to_vec(),
                status: status.chars().next()?,
                before: format!("{mode} {object}"),
            })
        };
        records.chunks_exact(2).map(|pair| parse(pair).context("git diff-tree printed an unknown format")).collect()
    }

    pub fn changes(&self, from: &TreeId, to: &TreeId) -> Result<Vec<Change>> {
        Ok(self.differences(from, to)?.iter().map(Difference::change).collect())
    }

    /// A diff that `git apply` takes, whatever the user's diff settings are.
    pub(super) fn patch(&self, from: &str, to: &str) -> Git {
        self.git().command("diff-tree -r -p --binary --full-index --no-renames").args([from, to])
    }

    /// The files that `.worktreeinclude` names.
    pub fn included(&self) -> Result<Vec<PathBuf>> {
        if !self.root.join(".worktreeinclude").is_file() {
            return Ok(Vec::new());
        }
        let query = "ls-files -z --cached --others --ignored --directory --exclude-from=.worktreeinclude";
        Ok(super::dependencies::paths(&self.git().command(query).run()?))
    }

    /// Calls `visit` with the object id and path of each regular file in `tree`.
    pub fn each_file(&self, tree: &TreeId, mut visit: impl FnMut(&str, &str)) -> Result<()> {
        let output = self.git().command("ls-tree -r -z").args([&tree.0]).run()?;
        let lines = records(&output).filter(|record| record.starts_with(b"100")).flat_map(str::from_utf8);
        for (header, path) in lines.filter_map(|line| line.split_once('\t')) {
            visit(header.rsplit(' ').next().unwrap_or(header), path);
        }
        Ok(())
    }
}
