//! The result of a fix loop that has made a branch, as `merge` and `pr` take it.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::folder::JobFolder;
use super::interface::Job;
use crate::git::repository::Repository;
use crate::jobs::fix::rules::machine::FixState;
use crate::jobs::fix::work::branch::{self, FixBranch};
use crate::jobs::fix::work::result::{self, FixReport};
use crate::journal::database::WriterLock;
use crate::model::flag::quoted;
use crate::model::ids::Revision;
use crate::model::workspace::WorkspaceConfig;

/// A loop at rest, with the commit that holds all that it has accepted.
pub struct FixBranchResult {
    pub repository: Repository,
    pub folder: PathBuf,
    pub state: FixState,
    pub report: FixReport,
    pub workspace: WorkspaceConfig,
    pub revision: Revision,
    /// This keeps the result still, and a second command out.
    _lock: WriterLock,
}

impl FixBranchResult {
    pub fn of(mut job: JobFolder<FixState>) -> Result<FixBranchResult> {
        let folder = job.folder().to_owned();
        let lock = WriterLock::try_take(&folder)?
            .with_context(|| format!("This fix is still at work.\nSee: {}", job.command("watch")))?;
        let state = job.read()?.clone();
        let repository = Repository::around(state.start.project.as_ref())?;
        let home = repository.home()?;
        // A folder from elsewhere could name any commit.
        let is_ours = folder.starts_with(branch::loops_folder(&home));
        let Some(origin) = state.start.origin.as_ref().filter(|_| is_ours) else {
            let patch = quoted(&folder.join("fix.patch").to_string_lossy());
            bail!("This fix was given --out, and so has no branch.\nTake its patch: git apply {patch}");
        };
        ensure!(
            result::is_published(&folder),
            "This fix has no result yet.\nFinish it: {}",
            job.command("resume")
        );
        let report = result::read(&folder)?;
        if let Some(error) = &report.branch_error {
            bail!("This fix has no branch of its own: {error}");
        }
        let Some(FixBranch { commit, .. }) = &report.branch else {
            let [patch, modes] = ["fix.patch", "modes.sh"].map(|name| quoted(&folder.join(name).to_string_lossy()));
            ensure!(
                state.changes.is_empty(),
                "This fix changed nothing that a commit could hold.\nTake it: git apply {patch} && sh {modes}"
            );
            bail!("This fix changed nothing.");
        };
        let workspace = origin.workspace(home);
        let revision = repository.revision(&commit.0, &origin.base)?;
        let tip = repository.resolve(&workspace.work_ref().unwrap_or_default())?;
        ensure!(
            tip.is_none_or(|(tip, _)| tip == *commit),
            "The branch of this fix has been moved since it was tested, so take it with Git's own commands."
        );
        Ok(FixBranchResult {
            repository,
            folder,
            state,
            report,
            workspace,
            revision,
            _lock: lock,
        })
    }
}
