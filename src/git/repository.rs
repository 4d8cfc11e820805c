//! The user's repository: where it is, who they are, and the objects and refs that we add to it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

use super::command::{Git, path_of, records};
use super::temporary_refs::TemporaryRefs;
use crate::host::fs::files;
use crate::host::fs::records::{self, Records};
use crate::host::secrets::environment::user_folder;
use crate::model::edits::FileChange;
use crate::model::ids::{CommitId, TreeId, digest};

/// The file, in the Git folder of a tree of ours, that leads back to the user's checkout.
pub(super) const PROJECT_LINK: &str = "autocode-project";

/// What stands for the branch while none is checked out.
pub const DETACHED: &str = "HEAD";

#[derive(Clone, Debug)]
pub struct Repository {
    pub root: PathBuf,
    /// The folder that a run or a proof is held to. Empty for the whole repository.
    pub package: String,
    pub(super) git_dir: PathBuf,
    pub(super) common_dir: PathBuf,
    /// Whether a Builder writes to the checkout itself.
    pub(super) is_built_in: bool,
    /// Where a contained launch finds a copy, if not at `root`.
    pub(super) shown_at: Option<PathBuf>,
    /// The user's repository, if this is a raw store that stands in for it.
    pub(super) origin: Option<Arc<Repository>>,
    pub(super) config: Arc<OnceLock<GitConfig>>,
    pub(super) holds: Arc<TemporaryRefs>,
}

#[derive(Debug, Default)]
pub struct GitConfig {
    pub name: Option<String>,
    pub email: Option<String>,
    /// The user's global ignore patterns.
    pub(super) excludes: Vec<u8>,
    /// The command of each filter setting, such as `filter.x.clean`, other than those of Git LFS.
    pub(super) filters: BTreeMap<String, String>,
}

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
        FileChange { path: String::from_utf8_lossy(&self.path).into_owned(), status: self.status }
    }
}

impl Repository {
    /// The repository around `dir`. From inside a run's worktree or folder, that is the checkout which the run came from.
    pub fn around(dir: &Path) -> Result<Repository> {
        let query = "rev-parse --path-format=absolute --show-toplevel --git-dir --git-common-dir";
        let output = Git::at(dir).command(query).attempt()?;
        let lines: Vec<_> = output.stdout.split(|byte| *byte == b'\n').map(path_of).collect();
        let (true, [root, git_dir, common_dir, _]) = (output.status.success(), &lines[..]) else {
            if let Some(checkout) = records::checkout_of(dir) {
                return Repository::around(&checkout);
            }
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
        let (package, config) = Default::default();
        let holds = Arc::new(TemporaryRefs::new(&git_dir));
        Ok(Repository {
            root,
            package,
            git_dir,
            common_dir,
            is_built_in: false,
            shown_at: None,
            origin: None,
            config,
            holds,
        })
    }

    /// This checkout's records of one kind.
    pub fn records(&self, kind: &str) -> Records {
        Records::new(&self.root, &self.git_dir.join(records::FOLDER), kind)
    }

    pub fn runs(&self) -> Records {
        self.records("runs")
    }

    /// The branch that is checked out, or [`DETACHED`].
    pub fn checked_out(&self) -> Result<String> {
        let name = self.git().command("branch --show-current").text()?;
        Ok(if name.is_empty() { DETACHED.to_owned() } else { name })
    }

    /// The one branch of the user's that has `commit` in its history, unless there are several or none.
    pub(super) fn only_branch_that_holds(&self, commit: &CommitId) -> Result<Option<String>> {
        let list = self.git().command("for-each-ref --format=%(refname:lstrip=2) --contains");
        let listed = list.args([&commit.0, "refs/heads"]).text()?;
        let mut branches = listed.lines().filter(|name| !name.starts_with("autocode/"));
        Ok(branches.next().filter(|_| branches.next().is_none()).map(str::to_owned))
    }

    /// Keeps a commit from Git's garbage collection until this command ends.
    pub(super) fn hold(&self, commit: &CommitId) -> Result<()> {
        self.set_refs(&[self.holds.fresh_ref()], commit)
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

    /// Whether a text file of `tree` has this as a whole word.
    pub fn mentions(&self, tree: &TreeId, word: &str) -> bool {
        let search = self.git().command("grep -q -I -w -F -e").args([word, &tree.to_string()]);
        search.attempt().is_ok_and(|output| output.status.success())
    }

    /// The checkout's files that Git tracks or would add.
    pub fn checkout_files(&self) -> Result<Vec<String>> {
        let present = self.listing()?.paths.into_iter().filter(|path| self.root.join(path).symlink_metadata().is_ok());
        Ok(present.flat_map(|path| path.into_os_string().into_string()).collect())
    }

    /// Moving a branch that is checked out would leave its files behind, as a staged revert.
    pub(super) fn ensure_not_checked_out(&self, branch: &str) -> Result<()> {
        let place = self.git().command("for-each-ref --format=%(worktreepath)").args([branch]).text()?;
        ensure!(place.is_empty(), "The run's branch is checked out in {place}. Switch to another branch there.");
        Ok(())
    }

    pub(super) fn git(&self) -> Git {
        match self.origin {
            Some(_) => Git::at(&self.git_dir).env("GIT_DIR", &self.git_dir),
            None => Git::at(&self.root),
        }
    }

    /// The repository that knows the checkout.
    pub(super) fn users(&self) -> &Repository {
        self.origin.as_deref().unwrap_or(self)
    }

    pub fn config(&self) -> &GitConfig {
        self.config.get_or_init(|| {
            let query = r"config -z --type=path --get-regexp ^(user\.(name|email)|core\.excludesfile|filter\..*\.(clean|smudge|process))$";
            let output = self.git().command(query).run().unwrap_or_default();
            let last = |key: &str| {
                let values = records(&output).filter_map(|record| record.strip_prefix(key.as_bytes()));
                values.filter(|value| !value.is_empty()).last()
            };
            let text = |key| last(key).map(|value| String::from_utf8_lossy(value).into_owned());
            let usual = || Some(user_folder("XDG_CONFIG_HOME", ".config")?.join("git/ignore"));
            let excludes = last("core.excludesfile\n").map(|path| self.root.join(path_of(path))).or_else(usual);
            let excludes = excludes.and_then(|path| fs::read(path).ok()).unwrap_or_default();
            let settings = records(&output).map(String::from_utf8_lossy);
            let mut filters: BTreeMap<String, String> =
                settings.filter_map(|line| line.split_once('\n').map(|(key, value)| (key.into(), value.into()))).collect();
            filters.retain(|key, command| key.starts_with("filter.") && !command.is_empty() && !is_lfs(command));
            GitConfig { name: text("user.name\n"), email: text("user.email\n"), excludes, filters }
        })
    }

    /// Git runs a filter in the tree that it works on, where `sh tools/x` and `python -m x` are a launch's code.
    /// This runs each in the user's checkout, or in no project at all if a Builder writes to that.
    pub(super) fn with_trusted_filters(&self, git: Git) -> Git {
        const MOVE: &str = r#"cd "$AUTOCODE_CHECKOUT" || exit; unset GIT_INDEX_FILE
            export GIT_DIR="$AUTOCODE_GIT_DIR" GIT_WORK_TREE="$AUTOCODE_CHECKOUT""#;
        let folder = if self.is_built_in { Path::new("/") } else { &self.root };
        let git = git.env("AUTOCODE_CHECKOUT", folder).env("AUTOCODE_GIT_DIR", &self.git_dir);
        self.config().filters.iter().fold(git, |git, (key, command)| git.setting(format!("{key}={MOVE}; {command}")))
    }

    /// The files that Git reads settings from, or would if they were there, and the hooks that the user's Git runs.
    pub(super) fn sources_of_orders(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let output = self.git().command("config -z --list --show-origin").run()?;
        let from = |folder: &Path, value: &[u8]| match (value.strip_prefix(b"~/"), std::env::home_dir()) {
            (Some(below), Some(home)) => home.join(path_of(below)),
            _ => folder.join(path_of(value)),
        };
        let (mut settings, mut hooks) = (Vec::new(), self.common_dir.join("hooks"));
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
            settings.extend(file);
        }
        settings.dedup();
        // A hook may be a link into the project, and each of husky's runs its namesake in the folder above.
        let each = files::paths_in(&hooks);
        let husky = hooks.parent().filter(|_| hooks.ends_with("_")).map(Path::to_owned);
        Ok((settings, each.chain(husky).chain([hooks.clone()]).collect()))
    }

    /// Where this project's worktrees and scratch copies go: outside it, where no search up or down meets them.
    pub fn home(&self) -> Result<String> {
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(32).collect();
        let (state, name) = (state_folder()?, format!("{name}-{}", digest(&self.root.as_os_str().as_bytes(), 10)));
        if state.starts_with(&self.root) {
            bail!("The state folder {} is inside the repository.\nSet XDG_STATE_HOME elsewhere.", state.display());
        }
        make_home(&state.join(name))
    }

    /// The commit that `name` stands for, and its tree.
    pub fn resolve(&self, name: &str) -> Result<Option<(CommitId, TreeId)>> {
        let output = self.git().command("log -1 --no-show-signature --format=%H%n%T").args([name, "--"]).attempt()?;
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(text.trim().split_once('\n').map(|(commit, tree)| (commit.into(), tree.into())))
    }

    /// In the user's name if Git knows it, and else in the runner's.
    pub(super) fn git_as_author(&self) -> Git {
        let GitConfig { name, email, .. } = self.config();
        (self.git())
            .setting(format!("user.name={}", name.as_deref().unwrap_or("autocode")))
            .setting(format!("user.email={}", email.as_deref().unwrap_or("autocode@localhost")))
    }

    /// The author and the committer of a commit that is made now.
    pub(super) fn signatures(&self) -> Result<[String; 2]> {
        let ask = |role: &str| self.git_as_author().command(&format!("var GIT_{role}_IDENT")).text();
        Ok([ask("AUTHOR")?, ask("COMMITTER")?])
    }

    pub(super) fn commit(&self, tree: &TreeId, parents: &[&CommitId], message: &str) -> Result<CommitId> {
        let parents = parents.iter().flat_map(|parent| ["-p", &parent.0]);
        let git = self.git_as_author().command("commit-tree").args([&tree.0]).args(parents);
        git.input(message.replace('\0', "")).text().map(CommitId)
    }

    /// One at a time, since parallel Builders would meet on Git's locks.
    pub(super) fn set_refs(&self, names: &[String], commit: &CommitId) -> Result<()> {
        static TURN: Mutex<()> = Mutex::new(());
        let script: String = names.iter().map(|name| format!("update {name} {commit}\n")).collect();
        let _turn = TURN.lock();
        self.git().command("update-ref --stdin").input(script).run().map(drop)
    }

    pub(super) fn differences(&self, from: &TreeId, to: &TreeId) -> Result<Vec<TreeDifference>> {
        if from == to {
            return Ok(Vec::new());
        }
        let diff = "diff-tree -r -z --raw --no-renames --ignore-submodules=none";
        let output = self.git().command(diff).args([&from.0, &to.0]).run()?;
        let records: Vec<_> = records(&output).collect();
        let parse = |pair: &[&[u8]]| {
            let header = str::from_utf8(pair[0]).ok()?.strip_prefix(':')?;
            let [mode, mode_after, object, _, status] = header.split(' ').collect::<Vec<_>>()[..] else { return None };
            Some(TreeDifference {
                path: pair[1].to_vec(),
                status: status.chars().next()?,
                before: format!("{mode} {object}"),
                mode_after: mode_after.to_owned(),
            })
        };
        records.chunks_exact(2).map(|pair| parse(pair).context("git diff-tree printed an unknown format")).collect()
    }

    pub fn changes(&self, from: &TreeId, to: &TreeId) -> Result<Vec<FileChange>> {
        Ok(self.differences(from, to)?.iter().map(TreeDifference::change).collect())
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
        Ok(super::dependencies::paths(&self.users().git().command(query).run()?))
    }
}

/// The folder of every project's home.
pub fn state_folder() -> Result<PathBuf> {
    Ok(user_folder("XDG_STATE_HOME", ".local/state").context("set HOME or XDG_STATE_HOME")?.join("autocode"))
}

/// Returns its real path. Copies of `.env` files end up in it, so it is the user's alone.
pub fn make_home(home: &Path) -> Result<String> {
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(home).and_then(|()| home.canonicalize());
    let home = made.with_context(|| format!("cannot create {}; set XDG_STATE_HOME elsewhere", home.display()))?;
    home.into_os_string().into_string().ok().context("the state folder's path is not UTF-8; set XDG_STATE_HOME")
}

/// Git LFS runs nothing of the project's, and looks at the file that it is given, so it must stay in the tree.
fn is_lfs(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let is_program = |word: &String| word == "git-lfs" || word.starts_with('/') && word.ends_with("/git-lfs");
    words.first().is_some_and(is_program) || command.starts_with("git lfs ")
}
