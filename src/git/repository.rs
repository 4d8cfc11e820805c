//! The user's repository: where it is, who they are, and the objects and refs that we add to it.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

use super::command::{GitCommand, path_of, paths, records};
use super::config::GitConfig;
use super::temporary_refs::TemporaryRefs;
use crate::host::fs::files;
use crate::host::fs::records::{self, RecordsFolder};
use crate::host::secrets::environment::user_folder;
use crate::model::edits::FileChange;
use crate::model::ids::{CommitId, TreeId, digest};

/// The file, in the Git folder of a tree of ours, that leads back to the user's checkout.
pub(super) const PROJECT_LINK: &str = "autocode-project";

/// What stands for the branch while none is checked out.
pub const DETACHED: &str = "HEAD";

/// A Git repository and its checkout: the user's own, a submodule's, or a store that stands in for one.
#[derive(Clone, Debug)]
pub struct Repository {
    pub root: PathBuf,
    /// The folder that a run or a proof is held to. Empty for the whole repository.
    pub package: String,
    pub(super) git_dir: PathBuf,
    pub(super) common_dir: PathBuf,
    /// Whether a Builder writes to the checkout itself.
    pub(super) builds_in_place: bool,
    /// Where a contained launch finds a copy, if not at `root`.
    pub(super) shown_at: Option<PathBuf>,
    /// The user's repository, if this is a raw store that stands in for it.
    pub(super) origin: Option<Arc<Repository>>,
    pub(super) config: Arc<OnceLock<GitConfig>>,
    pub(super) temporary_refs: Arc<TemporaryRefs>,
    /// Each variant that has been composed, with the commit that it is a variant of.
    pub(super) variants: Arc<Mutex<BTreeMap<CommitId, CommitId>>>,
    pub(super) listings: Arc<Mutex<VecDeque<TreeListing>>>,
    /// Each stage of a round asks for the same difference.
    pub(super) last_difference: Arc<Mutex<Option<KnownDifference>>>,
}

/// A tree, and what `git ls-tree` prints of it.
type TreeListing = (TreeId, Arc<[u8]>);

/// Two trees, and what `git diff-tree --raw` prints of them.
type KnownDifference = ([TreeId; 2], Arc<[u8]>);

/// One line of `git diff-tree --raw`.
pub(super) struct TreeDifference {
    pub path: Vec<u8>,
    pub status: char,
    /// The mode and object that the path had before, as `update-index --index-info` takes them.
    pub before: String,
    pub mode_after: String,
}

impl TreeDifference {
    pub fn change(&self) -> FileChange {
        FileChange {
            path: String::from_utf8_lossy(&self.path).into_owned(),
            status: self.status,
        }
    }
}

impl Repository {
    /// The repository around `dir`.
    /// From inside a run's worktree or folder, that is the checkout which the run came from.
    pub fn around(dir: &Path) -> Result<Repository> {
        let query = "rev-parse --path-format=absolute --show-toplevel --git-dir --git-common-dir";
        let output = GitCommand::at(dir).command(query).attempt()?;
        let lines: Vec<_> = output.stdout.split(|byte| *byte == b'\n').map(path_of).collect();
        let found = if output.status.success() { &lines[..] } else { &[] };
        let [root, git_dir, common_dir, _] = found else {
            if let Some(checkout) = records::checkout_of(dir) {
                return Repository::around(&checkout);
            }
            bail!(
                "{} is not in a Git repository ({}).\nGo to one, name one with --workspace DIR, or run `git init` and \
                 commit.",
                dir.display(),
                String::from_utf8_lossy(&output.stderr)
                    .lines()
                    .next()
                    .unwrap_or("its path holds a line break"),
            );
        };
        if let Ok(project) = fs::read(git_dir.join(PROJECT_LINK)) {
            return Repository::around(&path_of(&project));
        }
        Ok(Repository {
            root: root.clone(),
            package: String::new(),
            git_dir: git_dir.clone(),
            common_dir: common_dir.clone(),
            builds_in_place: false,
            shown_at: None,
            origin: None,
            config: Arc::default(),
            variants: Arc::default(),
            listings: Arc::default(),
            last_difference: Arc::default(),
            temporary_refs: Arc::new(TemporaryRefs::new(git_dir)),
        })
    }

    /// This checkout's records of one kind.
    pub fn records(&self, kind: &str) -> RecordsFolder {
        let mut records = RecordsFolder::new(&self.root, &self.git_dir.join(records::FOLDER), kind);
        if records.are_any_in_the_checkout() {
            // If Git cannot say what it tracks, no record in the checkout is trusted.
            let listing = self.git().command("ls-files -z -- .autocode").run();
            records.pass_over(listing.map_or(vec![".autocode".into()], |listing| paths(&listing)));
        }
        records
    }

    pub fn runs(&self) -> RecordsFolder {
        self.records("runs")
    }

    /// The branch that is checked out, or [`DETACHED`].
    pub fn checked_out(&self) -> Result<String> {
        let name = self.git().command("branch --show-current").text()?;
        Ok(if name.is_empty() { DETACHED.to_owned() } else { name })
    }

    /// The one branch of the user's that has `commit` in its history, unless there are several or none.
    pub(super) fn only_branch_that_holds(&self, commit: &CommitId) -> Result<Option<String>> {
        let list = self
            .git()
            .command("for-each-ref --format=%(refname:lstrip=2) --contains");
        let listed = list.args([&commit.0, "refs/heads"]).text()?;
        let mut branches = listed.lines().filter(|name| !name.starts_with("autocode/"));
        match (branches.next(), branches.next()) {
            (Some(only), None) => Ok(Some(only.to_owned())),
            _ => Ok(None),
        }
    }

    /// Keeps a commit from Git's garbage collection until this command ends.
    pub(super) fn hold(&self, commit: &CommitId) -> Result<()> {
        self.set_refs(&[self.temporary_refs.fresh_ref()], commit)
    }

    /// Makes a repository of the files in `dir`.
    pub fn create(dir: &Path, message: &str) -> Result<Repository> {
        GitCommand::at(dir).command("init -q --template=").run()?;
        let repository = Repository::around(dir)?;
        repository.git().command("add -Af").run()?;
        let tree = repository.git().command("write-tree").text().map(TreeId)?;
        let commit = repository.commit(&tree, &[], message)?;
        repository.set_refs(&["HEAD".to_owned()], &commit)?;
        Ok(repository)
    }

    pub fn head(&self) -> Result<(CommitId, TreeId)> {
        self.resolve("HEAD")?
            .context("The repository has no commits.\nMake one: git add -A && git commit -m 'First commit'")
    }

    pub fn tracks(&self, path: &str) -> Result<bool> {
        if !self.root.join(path).exists() {
            return Ok(false);
        }
        let listed = self.git().command("ls-files --").args([path]).run()?;
        Ok(!listed.is_empty())
    }

    /// Whether a text file of `tree` has this as a whole word.
    pub fn mentions(&self, tree: &TreeId, word: &str) -> bool {
        let search = self
            .git()
            .command("grep -q -I -w -F -e")
            .args([word, &tree.to_string()]);
        search.attempt().is_ok_and(|output| output.status.success())
    }

    /// The checkout's files that Git tracks or would add.
    pub fn checkout_files(&self) -> Result<Vec<String>> {
        let present = self
            .listing()?
            .paths
            .into_iter()
            .filter(|path| self.root.join(path).symlink_metadata().is_ok());
        Ok(present.flat_map(|path| path.into_os_string().into_string()).collect())
    }

    /// Moving a branch that is checked out would leave its files behind, as a staged revert.
    pub(super) fn ensure_not_checked_out(&self, branch: &str) -> Result<()> {
        // `for-each-ref` would read the branch of every run.
        let listed = self.git().command("worktree list --porcelain").text()?;
        let line = format!("branch {branch}");
        if let Some(entry) = listed.split("\n\n").find(|entry| entry.lines().any(|one| one == line)) {
            let place = entry.lines().next().unwrap_or_default().trim_start_matches("worktree ");
            bail!("The run's branch is checked out in {place}. Switch to another branch there.");
        }
        Ok(())
    }

    pub(super) fn git(&self) -> GitCommand {
        match self.origin {
            Some(_) => GitCommand::at(&self.git_dir).env("GIT_DIR", &self.git_dir),
            None => GitCommand::at(&self.root),
        }
    }

    /// The repository that knows the checkout. That is this one, unless this is a raw store.
    pub fn users_repository(&self) -> &Repository {
        self.origin.as_deref().unwrap_or(self)
    }

    pub fn config(&self) -> &GitConfig {
        self.config.get_or_init(|| GitConfig::read(self.git(), &self.root))
    }

    /// Git runs a filter in the tree that it works on, where `sh tools/x` and `python -m x` are a launch's code.
    /// This runs each in the user's checkout, or in no project at all if a Builder writes to that.
    pub(super) fn with_trusted_filters(&self, git: GitCommand) -> GitCommand {
        const MOVE: &str = r#"cd "$AUTOCODE_CHECKOUT" || exit; unset GIT_INDEX_FILE
            export GIT_DIR="$AUTOCODE_GIT_DIR" GIT_WORK_TREE="$AUTOCODE_CHECKOUT""#;
        let folder = if self.builds_in_place {
            Path::new("/")
        } else {
            &self.root
        };
        let mut git = git
            .env("AUTOCODE_CHECKOUT", folder)
            .env("AUTOCODE_GIT_DIR", &self.git_dir);
        for (key, command) in &self.config().filters {
            git = git.setting(format!("{key}={MOVE}; {command}"));
        }
        git
    }

    /// The files that Git reads settings from, or would if they were there, and the hooks that the user's Git runs.
    pub(super) fn config_files_and_hooks(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let output = self.git().command("config -z --list --show-origin").run()?;
        let from = |folder: &Path, value: &[u8]| match (value.strip_prefix(b"~/"), std::env::home_dir()) {
            (Some(below), Some(home)) => home.join(path_of(below)),
            _ => folder.join(path_of(value)),
        };
        let mut settings = Vec::new();
        let mut hooks = self.common_dir.join("hooks");
        for pair in records(&output).collect::<Vec<_>>().chunks_exact(2) {
            let file = pair[0].strip_prefix(b"file:").map(|file| self.root.join(path_of(file)));
            let folder = file.as_deref().and_then(Path::parent).unwrap_or(&self.root);
            match pair[1].splitn(2, |byte| *byte == b'\n').collect::<Vec<_>>()[..] {
                [key, value] if key.starts_with(b"include") && key.ends_with(b".path") => {
                    settings.push(from(folder, value))
                }
                [b"core.hookspath", value] if file.is_some() => hooks = from(&self.root, value),
                _ => {}
            }
            if let Some(file) = file {
                settings.push(file);
            }
        }
        settings.dedup();
        // A hook may be a link into the project, and each of husky's runs its namesake in the folder above.
        let mut hook_paths: Vec<_> = files::paths_in(&hooks).collect();
        if hooks.ends_with("_")
            && let Some(husky) = hooks.parent()
        {
            hook_paths.push(husky.to_owned());
        }
        hook_paths.push(hooks);
        Ok((settings, hook_paths))
    }

    /// Where this project's worktrees and scratch copies go: outside it, where no search up or down meets them.
    pub fn home(&self) -> Result<String> {
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
            .take(32)
            .collect();
        let name = format!("{name}-{}", digest(&self.root.as_os_str().as_bytes(), 10));
        let state = state_folder()?;
        if state.starts_with(&self.root) {
            bail!(
                "The state folder {} is inside the repository.\nSet XDG_STATE_HOME elsewhere.",
                state.display()
            );
        }
        make_home(&state.join(name))
    }

    /// The commit that `name` stands for, and its tree.
    pub fn resolve(&self, name: &str) -> Result<Option<(CommitId, TreeId)>> {
        let output = self
            .git()
            .command("log -1 --no-show-signature --format=%H%n%T")
            .args([name, "--"])
            .attempt()?;
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(text
            .trim()
            .split_once('\n')
            .map(|(commit, tree)| (commit.into(), tree.into())))
    }

    /// Git that commits in the user's name if it knows that, and else in the runner's.
    pub(super) fn git_as_author(&self) -> GitCommand {
        let GitConfig { name, email, .. } = self.config();
        self.git()
            .setting(format!("user.name={}", name.as_deref().unwrap_or("autocode")))
            .setting(format!(
                "user.email={}",
                email.as_deref().unwrap_or("autocode@localhost")
            ))
    }

    /// The author and the committer of a commit that is made now.
    pub(super) fn signatures(&self) -> Result<[String; 2]> {
        let ask = |role: &str| self.git_as_author().command(&format!("var GIT_{role}_IDENT")).text();
        Ok([ask("AUTHOR")?, ask("COMMITTER")?])
    }

    pub(super) fn commit(&self, tree: &TreeId, parents: &[&CommitId], message: &str) -> Result<CommitId> {
        let parents = parents.iter().flat_map(|parent| ["-p", &parent.0]);
        let git = self
            .git_as_author()
            .command("commit-tree")
            .args([&tree.0])
            .args(parents);
        git.input(message.replace('\0', "")).text().map(CommitId)
    }

    /// Points each ref at `commit`.
    /// Only one thread does so at a time, since parallel Builders would meet on Git's locks.
    pub(super) fn set_refs(&self, names: &[String], commit: &CommitId) -> Result<()> {
        static UPDATING: Mutex<()> = Mutex::new(());
        let script: String = names.iter().map(|name| format!("update {name} {commit}\n")).collect();
        let _lock = UPDATING.lock();
        self.git().command("update-ref --stdin").input(script).run()?;
        Ok(())
    }

    pub(super) fn differences(&self, from: &TreeId, to: &TreeId) -> Result<Vec<TreeDifference>> {
        if from == to {
            return Ok(Vec::new());
        }
        let diff = "diff-tree -r -z --raw --no-renames --ignore-submodules=none";
        let trees = [from.clone(), to.clone()];
        let known = self.last_difference.lock().take_if(|(known, _)| *known == trees);
        let output = match known {
            Some((_, output)) => output,
            None => self.git().command(diff).args([&from.0, &to.0]).run()?.into(),
        };
        *self.last_difference.lock() = Some((trees, output.clone()));
        let records: Vec<_> = records(&output).collect();
        let parse = |pair: &[&[u8]]| {
            let header = str::from_utf8(pair[0]).ok()?.strip_prefix(':')?;
            let [mode, mode_after, object, _, status] = header.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(TreeDifference {
                path: pair[1].to_vec(),
                status: status.chars().next()?,
                before: format!("{mode} {object}"),
                mode_after: mode_after.to_owned(),
            })
        };
        records
            .chunks_exact(2)
            .map(|pair| parse(pair).context("git diff-tree printed an unknown format"))
            .collect()
    }

    pub fn changes(&self, from: &TreeId, to: &TreeId) -> Result<Vec<FileChange>> {
        Ok(self.differences(from, to)?.iter().map(TreeDifference::change).collect())
    }

    /// A diff that `git apply` takes, whatever the user's diff settings are.
    pub(super) fn patch(&self, from: &str, to: &str) -> GitCommand {
        self.git()
            .command("diff-tree -r -p --binary --full-index --no-renames")
            .args([from, to])
    }

    /// The files that `.worktreeinclude` names.
    pub fn included(&self) -> Result<Vec<PathBuf>> {
        if !self.root.join(".worktreeinclude").is_file() {
            return Ok(Vec::new());
        }
        let query = "ls-files -z --cached --others --ignored --directory --exclude-from=.worktreeinclude";
        let output = self.users_repository().git().command(query).run()?;
        Ok(paths(&output))
    }
}

/// The folder of every project's home.
pub fn state_folder() -> Result<PathBuf> {
    Ok(user_folder("XDG_STATE_HOME", ".local/state")
        .context("set HOME or XDG_STATE_HOME")?
        .join("autocode"))
}

/// Makes a project's home, and returns its real path. Copies of `.env` files end up in it, so it is the user's alone.
pub fn make_home(home: &Path) -> Result<String> {
    let make = || {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(home)?;
        home.canonicalize()
    };
    let home = make().with_context(|| format!("cannot create {}; set XDG_STATE_HOME elsewhere", home.display()))?;
    home.into_os_string()
        .into_string()
        .ok()
        .context("the state folder's path is not UTF-8; set XDG_STATE_HOME")
}
