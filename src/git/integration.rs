//! Combines parallel Builders' patches into commits, and moves a run's tree and branch to them.
//!
//! Combining touches no tree and no branch. Landing does, and may be repeated from wherever a crash left it.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};

use super::command::path_of;
use super::compose::{DraftCommit, TreeEdit};
use super::repository::{Repository, TreeDifference};
use super::workspace::Workspace;
use crate::host::faults;
use crate::model::edits::{BatchEditOverlap, CombinedBatchCommits, SavedBuilderWork};
use crate::model::ids::{MilestoneId, Revision, some_of};

/// The work of one member of a batch, as a commit that is still to be made.
pub struct BatchMemberPatch {
    milestone: MilestoneId,
    draft: DraftCommit,
}

impl Repository {
    pub fn patch_of(
        &self,
        milestone: &MilestoneId,
        from: &Revision,
        to: &Revision,
        message: String,
    ) -> Result<BatchMemberPatch> {
        Ok(BatchMemberPatch {
            milestone: milestone.clone(),
            draft: DraftCommit {
                message,
                edits: self.edits(&from.tree, &to.tree)?,
            },
        })
    }

    /// Makes a commit for each patch, after those of a person who has taken `baseline` to `onto`.
    /// If two of them change the same path, the inner error lists the overlaps and nothing is made.
    pub fn combine(
        &self,
        baseline: &Revision,
        onto: Revision,
        mut patches: Vec<BatchMemberPatch>,
    ) -> Result<Result<CombinedBatchCommits, Vec<BatchEditOverlap>>> {
        patches.retain(|patch| !patch.draft.edits.is_empty());
        let persons_edits = self.edits(&baseline.tree, &onto.tree)?;
        let overlaps = find_overlaps(&persons_edits, &patches);
        if !overlaps.is_empty() {
            return Ok(Err(overlaps));
        }
        let (milestones, drafts): (Vec<_>, Vec<_>) =
            patches.into_iter().map(|patch| (patch.milestone, patch.draft)).unzip();
        let [author, committer] = self.signatures()?;
        let revisions = self.import(&onto, &drafts, [&author, &committer])?;
        let mut source = onto.clone();
        let mut steps = Vec::new();
        for (milestone, next) in milestones.into_iter().zip(revisions) {
            steps.push(SavedBuilderWork {
                milestone,
                from: source.commit,
                to: next.commit.clone(),
            });
            source = next;
        }
        Ok(Ok(CombinedBatchCommits {
            onto,
            source,
            steps,
            unused: Vec::new(),
        }))
    }
}

/// Each patch that changes a path which the person or an earlier patch has changed.
fn find_overlaps(persons_edits: &BTreeMap<Vec<u8>, TreeEdit>, patches: &[BatchMemberPatch]) -> Vec<BatchEditOverlap> {
    let mut owners = PathOwners::default();
    owners.add(None, persons_edits);
    let mut overlaps = Vec::new();
    for BatchMemberPatch { milestone, draft } in patches {
        let shared: Vec<_> = draft
            .edits
            .keys()
            .filter_map(|path| Some((owners.owner(path)?, path)))
            .collect();
        let Some(&(with, _)) = shared.first() else {
            owners.add(Some(milestone), &draft.edits);
            continue;
        };
        let paths = shared
            .iter()
            .filter(|(owner, _)| *owner == with)
            .map(|(_, path)| text(path))
            .collect();
        overlaps.push(BatchEditOverlap {
            milestone: milestone.clone(),
            with: with.cloned(),
            paths,
        });
    }
    overlaps
}

/// Who has changed each path, without regard to letter case. `None` is a person.
#[derive(Default)]
struct PathOwners<'a>(BTreeMap<String, Option<&'a MilestoneId>>);

impl<'a> PathOwners<'a> {
    fn add(&mut self, owner: Option<&'a MilestoneId>, edits: &BTreeMap<Vec<u8>, TreeEdit>) {
        self.0
            .extend(edits.keys().map(|path| (text(path).to_lowercase() + "/", owner)));
    }

    /// Who has changed this path, a file where it needs a folder, or anything below it.
    fn owner(&self, path: &[u8]) -> Option<Option<&'a MilestoneId>> {
        let path = text(path).to_lowercase() + "/";
        let above = path.match_indices('/').find_map(|(end, _)| self.0.get(&path[..=end]));
        let below = self
            .0
            .range(path.clone()..)
            .next()
            .filter(|(other, _)| other.starts_with(&path));
        above.or(below.map(|(_, owner)| owner)).copied()
    }
}

fn text(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}

impl Workspace {
    /// Keeps the commits from Git's garbage collection until they have landed.
    pub fn keep_combined(&self, batch: u32, combined: &CombinedBatchCommits) -> Result<()> {
        self.keep_as(&format!("{batch:03}/combined"), &combined.source.commit)
    }

    /// Moves the run's tree and branch from `onto` to `source`.
    ///
    /// What a person has edited since the batch was combined stays in the tree. If it is in the way, nothing is done.
    pub fn land(&self, batch: u32, onto: &Revision, source: &Revision) -> Result<()> {
        let repository = self.repository();
        let tree = &self.tree;
        ensure!(
            self.tip()?
                .is_none_or(|(tip, _)| tip == onto.commit || tip == source.commit),
            "the run's branch was moved while work was being integrated.\nKeep your commits on another, and move it back to {}.",
            onto.commit
        );
        if !tree.has_index() {
            self.observe(onto)?;
        }
        tree.prepare()?;
        let found = tree.snapshot()?;
        let edits = repository.edits(&onto.tree, &source.tree)?;
        let edits_in_tree = repository.edits(&onto.tree, &found)?;
        let mut due = repository.differences(&found, &source.tree)?;
        due.retain(|difference| edits.contains_key(&difference.path));
        // A checkout that is cut short leaves the file that it was at missing or empty.
        // A new file may be an ignored one.
        let is_in_the_way = |difference: &&TreeDifference| {
            let metadata = fs::symlink_metadata(tree.dir.join(path_of(&difference.path)));
            let is_there = metadata.is_ok_and(|metadata| !metadata.is_dir() && metadata.len() > 0);
            is_there && (difference.status == 'A' || edits_in_tree.contains_key(&difference.path))
        };
        let obstacles: Vec<_> = due
            .iter()
            .filter(is_in_the_way)
            .map(|difference| text(&difference.path))
            .collect();
        ensure!(
            obstacles.is_empty(),
            "the work cannot be integrated without overwriting your {} in {}.\nMove that away.",
            some_of(&obstacles),
            tree.dir.display()
        );
        let mut wanted = source.clone();
        if !edits_in_tree.is_empty() {
            let commit = repository.commit(&found, &[&onto.commit], "The tree before a batch landed\n")?;
            self.keep(&commit)?;
            wanted = repository.with_edits(&Revision { commit, ..wanted }, edits)?;
        }
        faults::point("landing");
        tree.read(&wanted.tree.0)?;
        faults::point("landing");
        self.record(&source.commit, &format!("{batch:03}/combined"))
    }
}
