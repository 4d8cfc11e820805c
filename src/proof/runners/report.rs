//! The files that one call of a test runner leaves behind.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::model::proof_record::TestId;

const MAX_REPORT_MIB: u64 = 64;
/// The file that a runner leaves its coverage in.
pub const LCOV: &str = "lcov.info";

/// The folder in which one call of a runner has left its results.
pub struct TestRunnerReport {
    /// What the ids of its tests call their suite.
    pub suite: String,
    /// Where it ran, from the top of the repository.
    pub dir: String,
    pub folder: PathBuf,
    /// The top of the tree, as the tests saw it.
    pub root: PathBuf,
    /// `None` if it did not reach its end.
    pub exit_code: Option<i32>,
}

impl TestRunnerReport {
    pub fn read(&self, name: &str) -> Result<String> {
        read_left_file(&self.folder.join(name))
    }

    /// A path that a runner gave, from the top of the repository.
    pub fn relative(&self, path: &str) -> String {
        let whole = self.root.join(&self.dir).join(path.trim_start_matches("file://"));
        let mut parts = Vec::new();
        for part in whole
            .strip_prefix(&self.root)
            .unwrap_or(&whole)
            .iter()
            .flat_map(|part| part.to_str())
        {
            if part == ".." {
                parts.pop();
            } else {
                parts.push(part);
            }
        }
        parts.join("/")
    }

    pub(super) fn id(&self, unit: String, name: String) -> TestId {
        TestId {
            suite: self.suite.clone(),
            unit,
            name,
        }
    }
}

/// Reads a file that a job has left. Its tests could have put anything under that name.
pub fn read_left_file(path: &Path) -> Result<String> {
    let found = path
        .symlink_metadata()
        .ok()
        .filter(fs::Metadata::is_file)
        .context("it wrote no report")?;
    ensure!(
        found.len() <= MAX_REPORT_MIB << 20,
        "its report is larger than {MAX_REPORT_MIB} MiB"
    );
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}
