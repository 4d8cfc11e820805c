//! A folder of source with a private `HEAD` and index.
//!
//! It is laid out as a Git worktree is, but is not registered in the repository. So making one takes none of Git's
//! locks, removing one is removing a folder, and the user's `git worktree list` stays their own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::command::{Git, path_of, pattern_for, records};
use super::repository::{PROJECT_LINK, Repository};
use super::sandbox_policy::key_patterns;
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::host::process::cores;
use crate::model::ids::{CommitId, Revision, TreeId, digest};
use crate::model::scope;

pub(super) const NEVER_SOURCE: &str = include_str!("../../config/never-source.gitignore");

#[derive(Clone, Debug)]
pub struct Tree {
    pub dir: PathBuf,
    pub repository: Repository,
    /// The folder that holds this tree's bookkeeping, and the tree too unless it is the user's checkout.
    pub(super) place: PathBuf,
    pub(super) admin: PathBuf,
}

/// How a tree differs from its `HEAD`.
#[derive(Default)]
pub(super) struct TreeStatus {
    pub head: Option<CommitId>,
    pub tracked: Vec<PathBuf>,
    pub untracked: Vec<PathBuf>,
}

impl TreeStatus {
    pub fn is_clean_at(&self, commit: &CommitId) -> bool {
        self.head.as_ref() == Some(commit) && self.tracked.is_empty() && self.untracked.is_empty()
    }

    /// Untracked folders that are repositories themselves, whose files Git would not record.
    pub fn nested_repositories(&self) -> Vec<&PathBuf> {
        self.untracked.iter().filter(|path| path.as_os_str().as_bytes().ends_with(b"/")).collect()
    }
}

impl Tree {
    /// A tree of our own, inside `place`.
    pub fn within(repository: &Repository, place: PathBuf) -> Tree {
        Tree { dir: place.join("tree"), repository: repository.clone(), admin: place.join("git"), place }
    }

    /// The user's checkout, seen through an index of ours in `place`.
    pub(super) fn checkout(repository: &Repository, place: PathBuf) -> Tree {
        Tree { dir: repository.root.clone(), repository: repository.clone(), admin: place.join("checkout"), place }
    }

    pub(super) fn submodule(&self, path: &str) -> Result<Tree> {
        if let Some(obstacle) = self.obstacle_to(Path::new(path)) {
            bail!("{} must be a folder, for the submodule {path}.\nRemove it.", self.dir.join(obstacle).display());
        }
        let checked_out = self.repository.root.join(path);
        let repository = Some(Repository::around(&checked_out)?).filter(|found| found.root == checked_out);
        let repository = repository.with_context(|| format!("run `git submodule update --init {path}`"))?;
        let admin = self.admin.join(format!("submodule-{}", digest(&path, 10)));
        Ok(Tree { dir: self.dir.join(path), repository, place: self.place.clone(), admin })
    }

    /// A link or a file where `folder`, or one above it, should be. Through a link we would write outside the tree.
    pub(super) fn obstacle_to<'a>(&self, folder: &'a Path) -> Option<&'a Path> {
        let is_one = |path: &&Path| self.dir.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir());
        folder.ancestors().filter(is_one).last()
    }

    pub(super) fn git(&self) -> Git {
        // If this fails, so does the command, and it says why.
        self.follow_repository().ok();
        self.repository.with_trusted_filters(Git::private(&self.dir, &self.admin))
    }

    pub fn is_checkout(&self) -> bool {
        self.dir == self.repository.root
    }

    pub fn has_index(&self) -> bool {
        self.admin.join("index").exists() && self.dir.is_dir()
    }

    pub(super) fn scratch_file(&self, name: &str) -> PathBuf {
        self.admin.join(name)
    }

    /// Writes the private Git folder. Only the tree's one user calls this, so any lock file in it is a crash's.
    pub(super) fn prepare(&self) -> Result<()> {
        for folder in [&self.dir, &self.admin.join("reftable")] {
            files::make_folder(folder)?;
        }
        for stale in ["index.lock", "HEAD.lock"] {
            files::remove(&self.admin.join(stale))?;
        }
        self.follow_repository()?;
        if !self.admin.join("HEAD").exists() {
            self.keep_out(&[])?;
            files::replace(&self.admin.join("HEAD"), "ref: refs/autocode/unborn\n")?;
        }
        Ok(())
    }

    /// Points the private Git folder at the repository, which the user may have moved.
    fn follow_repository(&self) -> Result<()> {
        for (name, target) in [("commondir", &self.repository.common_dir), (PROJECT_LINK, &self.repository.root)] {
            let (link, target) = (self.admin.join(name), target.as_os_str().as_bytes());
            if !fs::read(&link).is_ok_and(|current| current == target) {
                files::replace(&link, target)?;
            }
        }
        Ok(())
    }

    /// Lets Git commands typed in the tree find their way. Whatever an agent left under that name goes.
    pub(super) fn link(&self) -> Result<()> {
        let link = self.dir.join(".git");
        files::remove(&link)?;
        Ok(fs::write(link, [b"gitdir: ", self.admin.as_os_str().as_bytes(), b"\n"].concat())?)
    }

    /// Keeps `paths` out of snapshots, even if the project's ignore rules stop covering them.
    pub(super) fn keep_out(&self, paths: &[PathBuf]) -> Result<()> {
        // A secret that the user has not committed must not get into a commit of ours, where Git would show it.
        let secrets = if self.is_checkout() { scope::secret_patterns() } else { String::new() };
        let fixed = [self.repository.config().excludes.clone(), NEVER_SOURCE.into(), secrets.into()];
        let patterns: Vec<_> = fixed.into_iter().chain(paths.iter().map(|path| pattern_for(path))).collect();
        files::replace(&self.admin.join("excludes"), patterns.join(&b'\n'))
    }

    /// Keeps the user's own keys out of snapshots, until the next `keep_out`. Those that a Builder makes are source.
    pub(super) fn keep_keys_out(&self) -> Result<()> {
        let (file, keys) = (self.admin.join("excludes"), key_patterns());
        let others = fs::read(&file)?;
        if !self.is_checkout() || others.starts_with(keys.as_bytes()) {
            return Ok(());
        }
        files::replace(&file, [keys.as_bytes(), &others].concat())
    }

    /// Starts from the user's index, which has the stat cache and the files that are both tracked and ignored.
    /// Returns the paths of its submodules.
    pub(super) fn seed(&self, head: &CommitId) -> Result<Vec<PathBuf>> {
        self.prepare()?;
        self.keep_keys_out()?;
        self.set_head(head)?;
        let (theirs, ours) = (self.repository.git_dir.join("index"), self.admin.join("index"));
        if let Ok(modified) = fs::metadata(&theirs).and_then(|found| found.modified()) {
            fs::copy(&theirs, &ours)?;
            // Git distrusts entries as new as the index, which a newer copy would hide.
            File::open(&ours)?.set_modified(modified)?;
        }
        // A split index keeps most of its entries in these.
        for entry in fs::read_dir(&self.repository.git_dir)?.flatten() {
            if entry.file_name().as_bytes().starts_with(b"sharedindex.") {
                fs::copy(entry.path(), self.admin.join(entry.file_name()))?;
            }
        }
        let listing = self.git().command("ls-files -z -v --stage").run()?;
        let (mut submodules, mut hidden) = (Vec::new(), Vec::new());
        for record in records(&listing) {
            let path = record.splitn(2, |byte| *byte == b'\t').last().unwrap_or_default();
            if record[2..].starts_with(b"160000") {
                submodules.push(path_of(path));
            }
            // Either flag would hide an edit. A file that a sparse checkout lacks keeps its flag, and so its content.
            let is_skipped = record[0].eq_ignore_ascii_case(&b'S');
            if if is_skipped { self.dir.join(path_of(path)).exists() } else { record[0].is_ascii_lowercase() } {
                hidden.extend([path, b"\0"].concat());
            }
        }
        for flag in ["--no-assume-unchanged", "--no-skip-worktree"].iter().filter(|_| !hidden.is_empty()) {
            self.git().command("update-index -z").args([flag, "--stdin"]).input(hidden.clone()).run()?;
        }
        Ok(submodules)
    }

    /// Seeds the user's checkout and each of its initialised submodules, whose `HEAD`s it returns.
    pub(super) fn seed_with_submodules(&self, head: &CommitId) -> Result<BTreeMap<String, CommitId>> {
        let (mut submodules, mut unseeded) = (BTreeMap::new(), self.seed(head)?);
        while let Some(path) = unseeded.pop() {
            if self.dir.join(&path).join(".git").exists() {
                let name = path.to_str().context("a submodule's path is not UTF-8")?;
                let inner = self.submodule(name)?;
                let (inner_head, _) = inner.repository.head()?;
                unseeded.extend(inner.seed(&inner_head)?.iter().map(|nested| path.join(nested)));
                submodules.insert(name.to_owned(), inner_head);
            }
        }
        Ok(submodules)
    }

    pub(super) fn set_head(&self, commit: &CommitId) -> Result<()> {
        if !self.repository.common_dir.join("reftable").exists() {
            // Spares a process for each move of a scratch copy.
            return files::replace(&self.admin.join("HEAD"), format!("{commit}\n"));
        }
        self.git().command("update-ref --no-deref HEAD").args([&commit.0]).run().map(drop)
    }

    /// Changes nothing, so that any command may call it while a supervisor is at work.
    pub(super) fn survey(&self) -> Result<TreeStatus> {
        let status = "--no-optional-locks status --porcelain=v2 -z --branch --no-ahead-behind -uall --no-renames \
                      --ignore-submodules=dirty";
        let mut survey = TreeStatus::default();
        for record in records(&self.git().command(status).run()?) {
            let field = |index: usize| record.splitn(index + 1, |byte| *byte == b' ').last().unwrap_or_default();
            match record[0] {
                b'1' => survey.tracked.push(path_of(field(8))),
                b'u' => survey.tracked.push(path_of(field(10))),
                b'?' => survey.untracked.push(path_of(field(1))),
                _ if record.starts_with(b"# branch.oid ") && field(2) != b"(initial)" => {
                    survey.head = Some(CommitId(String::from_utf8_lossy(field(2)).into_owned()));
                }
                _ => {}
            }
        }
        Ok(survey)
    }

    /// The tracked files that differ from what was checked out.
    pub(super) fn edited(&self) -> Result<Vec<String>> {
        self.sweep(&[])?;
        Ok(self.survey()?.tracked.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }

    /// Records the files as they are now.
    ///
    /// `git add -A` would run `git status` in each submodule, under whatever configuration it found there.
    pub(super) fn snapshot(&self) -> Result<TreeId> {
        self.snapshot_with(|_| true)
    }

    /// The same with only those untracked files that `takes` accepts.
    pub(super) fn snapshot_with(&self, takes: impl Fn(&[u8]) -> bool) -> Result<TreeId> {
        let tracked = self.git().command("diff-files -z --name-status --no-renames --ignore-submodules=dirty").run()?;
        let untracked = self.git().command("ls-files -z --others --exclude-standard").run()?;
        let tracked: Vec<_> = records(&tracked).collect();
        let tracked = tracked.chunks_exact(2).map(|pair| (pair[0] == b"D", pair[1]));
        let (mut deleted, mut changed) = (Vec::new(), Vec::new());
        for (is_deleted, path) in
            tracked.chain(records(&untracked).filter(|path| takes(path)).map(|path| (false, path)))
        {
            if !is_deleted {
                self.mend(&path_of(path))?;
            }
            if is_deleted { &mut deleted } else { &mut changed }.extend([path, b"\0"].concat());
        }
        for (how, paths) in [("--force-remove", deleted), ("--add --remove --replace", changed)] {
            if !paths.is_empty() {
                self.git().command(&format!("update-index -z {how} --stdin")).input(paths).run()?;
            }
        }
        self.git().command("write-tree").text().map(TreeId)
    }

    /// The submodules as they are now. One that is unchanged keeps its commit from `before`.
    pub(super) fn snapshot_submodules(
        &self,
        before: &BTreeMap<String, CommitId>,
    ) -> Result<BTreeMap<String, CommitId>> {
        let mut now = before.clone();
        for (path, commit) in &mut now {
            let inner = self.submodule(path)?;
            inner.prepare()?;
            if !inner.survey()?.is_clean_at(commit) {
                *commit = inner.repository.commit(&inner.snapshot()?, &[commit], "Uncommitted changes\n")?;
                inner.set_head(commit)?;
            }
        }
        Ok(now)
    }

    /// Rewrites only the files that differ, so each gets a new modification time and no build tool is misled.
    pub(super) fn read(&self, tree_or_commit: &str) -> Result<()> {
        if self.is_checkout() {
            let wanted = self
                .git()
                .command("rev-parse --verify")
                .args([format!("{tree_or_commit}^{{tree}}")])
                .text()
                .map(TreeId)?;
            self.overwrite(&self.snapshot()?, &wanted)?;
            return self.git().command("read-tree --reset").args([&wanted.0]).run().map(drop);
        }
        // A parallel checkout is quicker, and costs more in all.
        let workers = if cores::are_all_taken() { "checkout.workers=1" } else { "checkout.workers=0" };
        self.git().setting(workers).command("read-tree --reset -u").args([tree_or_commit]).run().map(drop)
    }

    /// Makes the folder hold `revision` and nothing else, apart from `spared`.
    pub fn reset(&self, revision: &Revision, spared: &[PathBuf]) -> Result<()> {
        self.wait_until_idle()?;
        // Git cleans away no `.git` in a folder that it tracks.
        for metadata in self.sweep(spared)?.iter().filter(|path| path.ends_with(".git")) {
            files::remove(&self.dir.join(metadata))?;
        }
        let submodules: Vec<_> = revision.submodules.keys().map(|path| self.dir.join(path)).collect();
        self.reset_one(&revision.commit, spared, &submodules)?;
        self.link()?;
        for (path, commit) in &revision.submodules {
            // A candidate that has replaced the submodule with a link must not lead us out of the tree.
            if self.dir.join(path).canonicalize().is_ok_and(|real| real == self.dir.join(path)) {
                self.submodule(path)?.reset_one(commit, &[], &submodules)?;
            }
        }
        Ok(())
    }

    fn reset_one(&self, commit: &CommitId, spared: &[PathBuf], submodules: &[PathBuf]) -> Result<()> {
        self.prepare()?;
        if self.has_index() {
            self.remove_submodules_except(submodules)?;
            let spared = spared.iter().flat_map(|path| ["-e".into(), OsString::from_vec(pattern_for(path))]);
            self.git().command("clean -ffdxq").args(spared).run()?;
        }
        self.advance(commit)
    }

    /// The submodules in its index, initialised or not.
    pub(super) fn gitlinks(&self) -> Result<Vec<PathBuf>> {
        let listing = self.git().command("ls-files -z --stage").run()?;
        let gitlinks = records(&listing).filter(|record| record.starts_with(b"160000"));
        Ok(gitlinks.filter_map(|record| record.splitn(2, |byte| *byte == b'\t').last()).map(path_of).collect())
    }

    /// Git neither cleans nor removes a submodule's folder, even one that was never initialised.
    fn remove_submodules_except(&self, kept: &[PathBuf]) -> Result<()> {
        if self.is_checkout() {
            return Ok(());
        }
        let folders = self
            .gitlinks()?
            .into_iter()
            .filter(|path| self.obstacle_to(path).is_none())
            .map(|path| self.dir.join(path));
        folders.filter(|folder| !kept.contains(folder)).try_for_each(|folder| files::remove(&folder))
    }

    /// Moves a tree that holds nothing untracked to `commit`.
    pub(super) fn advance(&self, commit: &CommitId) -> Result<()> {
        self.read(&commit.0)?;
        if fs::read(self.admin.join("HEAD"))?.trim_ascii() != commit.0.as_bytes() {
            self.set_head(commit)?;
        }
        Ok(())
    }

    /// Gives a tree that was never checked out all that a sandbox needs of it.
    pub fn found(&self) -> Result<()> {
        if self.dir.exists() { Ok(()) } else { self.prepare().and_then(|()| self.link()) }
    }

    /// Returns once the last launch's processes are gone, which after a crash takes their reaper a moment.
    pub fn wait_until_idle(&self) -> Result<()> {
        files::make_folder(&self.place)?;
        Lock::wait_briefly(&self.guard()).map(drop)
    }

    /// Stops waiting for the processes of a launch that a person has abandoned.
    pub fn forget_launch(&self) -> Result<()> {
        files::remove(&self.guard())
    }

    /// An empty folder that a program launched in this tree can use.
    pub fn fresh_files(&self) -> Result<PathBuf> {
        let folder = self.place.join("files");
        files::remove(&folder)?;
        files::make_folder(&folder).map(|()| folder)
    }

    /// The file that stays locked while anything that was launched in this tree is alive.
    pub fn guard(&self) -> PathBuf {
        self.place.join("busy")
    }
}
