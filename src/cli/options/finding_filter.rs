//! The flags that narrow a scan or a fix to some of the findings.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Deserialize;

use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::jobs::fix::rules::selection::FindingFilter;
use crate::model::ids::{CommitId, Revision};

const MAX_BASELINE_MIB: u64 = 256;

// The filters of `scan` and `fix`.
#[derive(Args, Default)]
pub struct FindingFilterFlags {
    /// Only the findings of these rules, such as F401, 'UP*' or 'eslint/*' (repeatable)
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    rule: Vec<String>,
    /// Only those in this file or folder (repeatable)
    #[arg(long, value_name = "PATH")]
    path: Vec<PathBuf>,
    /// Only those that were not there when HEAD left this branch or commit
    #[arg(long, value_name = "REF")]
    since: Option<String>,
    /// Only those that are not in this file, which `autocode scan --json` has written
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
}

#[derive(Deserialize)]
struct BaselineFile {
    findings: Vec<BaselineFinding>,
}

#[derive(Deserialize)]
struct BaselineFinding {
    fingerprint: String,
}

impl FindingFilterFlags {
    pub fn resolve(self, repository: &Repository) -> Result<FindingFilter> {
        ensure!(
            self.rule.iter().all(|rule| !rule.trim().is_empty()),
            "--rule is empty. Name a rule, such as F401."
        );
        let paths = self.path.iter().map(|path| from_the_top(repository, path));
        let known = match &self.baseline {
            Some(file) => fingerprints_in(file).with_context(|| format!("--baseline {}", file.display()))?,
            None => BTreeSet::new(),
        };
        Ok(FindingFilter {
            rules: self.rule.iter().map(|rule| rule.trim().to_owned()).collect(),
            paths: paths.collect::<Result<_>>()?,
            known,
            since: self.since.map(|name| fork_point(repository, &name)).transpose()?,
        })
    }
}

/// A path starts from the current folder if that is in the project, and else from its top. One that is not there is
/// refused, since a slip of the pen would otherwise make every scan clean.
fn from_the_top(repository: &Repository, path: &Path) -> Result<String> {
    let here = std::env::current_dir()?;
    let start = if here.starts_with(&repository.root) {
        &here
    } else {
        &repository.root
    };
    let real = start
        .join(path)
        .canonicalize()
        .with_context(|| format!("--path {}", path.display()))?;
    let within = real.strip_prefix(&repository.root);
    let within = within
        .ok()
        .with_context(|| format!("--path {} is not in the repository.", path.display()))?;
    Ok(within.to_string_lossy().into_owned())
}

fn fingerprints_in(file: &Path) -> Result<BTreeSet<String>> {
    let text = files::read_text(File::open(file)?, MAX_BASELINE_MIB)?;
    let baseline: BaselineFile = serde_json::from_str(&text).context("it is not what `autocode scan --json` prints")?;
    Ok(baseline
        .findings
        .into_iter()
        .map(|finding| finding.fingerprint)
        .collect())
}

fn fork_point(repository: &Repository, name: &str) -> Result<CommitId> {
    let (commit, tree) = repository.head()?;
    let head = Revision {
        commit,
        tree,
        submodules: Default::default(),
    };
    let named = repository.revision(name, &head).context("--since")?;
    repository.shared_with_head(&named.commit)?.with_context(|| {
        format!("--since: {name} and HEAD share no commit. If this clone is shallow: git fetch --unshallow")
    })
}
