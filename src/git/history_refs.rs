//! The branches and tags that a launch sees, which are those that point into the history of its base.
//!
//! Builds ask `git describe` for their version, and that needs annotated tags. No commit leads to a tag's own object,
//! and its message may be newer than the base. So each is made again with its name and date, and no message.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::command::GitCommand;
use super::history_pack::{link_or_copy, share_packs};
use super::repository::Repository;
use crate::host::fs::files;
use crate::model::ids::{CommitId, digest};

const QUERY: &str = "for-each-ref --format=%(refname)%09%(objectname)%09%(*objectname)%09%(taggerdate:unix) \
                     refs/heads refs/remotes refs/tags";
/// The file that says which listing an entry's refs were worked out from.
const STAMP: &str = "listing";

/// A repository's branches and tags, other than the branches of runs.
pub(super) struct RefListing {
    refs: Vec<ListedRef>,
    digest: String,
}

struct ListedRef {
    name: String,
    /// What it points to, past any annotated tag.
    target: String,
    /// When it was made, if it is an annotated tag.
    tagged_at: Option<u64>,
}

impl RefListing {
    pub fn of(repository: &Repository) -> Result<RefListing> {
        let output = repository.git().command(QUERY).run()?;
        let output = String::from_utf8_lossy(&output);
        let lines: Vec<_> = output
            .lines()
            .filter(|line| !line.starts_with("refs/heads/autocode/"))
            .collect();
        let mut refs = Vec::new();
        for line in &lines {
            let [name, object, peeled, date] = line.split('\t').collect::<Vec<_>>()[..] else {
                continue;
            };
            let is_annotated = !peeled.is_empty();
            refs.push(ListedRef {
                name: name.to_owned(),
                target: if is_annotated { peeled } else { object }.to_owned(),
                tagged_at: is_annotated.then(|| date.parse().unwrap_or(0)),
            });
        }
        Ok(RefListing {
            refs,
            digest: digest(&lines, 16),
        })
    }

    /// Gives the Git folder `to` the refs that point into `entry`, which is the cache's entry for `commit`.
    pub fn share(&self, entry: &Path, commit: &CommitId, to: &Path) -> Result<()> {
        if self.refs.is_empty() {
            return Ok(());
        }
        let folder = entry.join("named");
        if files::text_or_empty(&folder.join(STAMP)) != self.digest {
            self.write(commit, &folder)?;
        }
        share_packs(&folder, to)?;
        link_or_copy(&folder.join("packed-refs"), &to.join("packed-refs"))
    }

    /// Makes `folder` a repository that has the objects of the entry around it, and the refs that point to commits among them.
    fn write(&self, commit: &CommitId, folder: &Path) -> Result<()> {
        files::remove(&folder.join(STAMP))?;
        files::remove(folder)?;
        files::make_folder(&folder.join("refs"))?;
        files::put(&folder.join("objects/info/alternates"), "../../objects\n")?;
        fs::write(folder.join("HEAD"), format!("{commit}\n"))?;
        if commit.0.len() == 64 {
            let settings = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n";
            fs::write(folder.join("config"), settings)?;
        }
        let git = || GitCommand::at(folder).env("GIT_DIR", folder);

        let targets: String = self.refs.iter().map(|listed| format!("{}\n", listed.target)).collect();
        let found = git().command("cat-file --batch-check").input(targets).text()?;
        let commits: BTreeSet<_> = found
            .lines()
            .filter_map(|line| Some(line.split_once(" commit ")?.0))
            .collect();
        let mut packed_refs = String::new();
        let mut annotated = Vec::new();
        let mut script = String::new();
        for ListedRef {
            name,
            target,
            tagged_at,
        } in &self.refs
        {
            if !commits.contains(target.as_str()) {
                continue;
            }
            if let Some((tag, date)) = name.strip_prefix("refs/tags/").zip(*tagged_at) {
                script += &format!("tag {tag}\nmark :1\nfrom {target}\ntagger autocode <> {date} +0000\n");
                script += "data 0\nget-mark :1\n";
                annotated.push(name);
            } else {
                packed_refs += &format!("{target} {name}\n");
            }
        }
        if !annotated.is_empty() {
            let import = git().setting("fastimport.unpackLimit=0").command("fast-import --quiet");
            let tags = import.input(script).text()?;
            ensure!(tags.lines().count() == annotated.len(), "git fast-import said {tags:?}");
            for (tag, name) in tags.lines().zip(annotated) {
                packed_refs += &format!("{tag} {name}\n");
            }
            files::remove(&folder.join("refs/tags"))?;
        }
        fs::write(folder.join("packed-refs"), packed_refs)?;
        files::replace(&folder.join(STAMP), &self.digest)
    }
}
