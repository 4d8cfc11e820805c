//! Checks the archive of a job's reports and artifacts against its manifest, and against the job's own record.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::host::fs::archive::MANIFEST;
use crate::jobs::investigate::rules::job::InvestigationRecord;
use crate::model::ids::sha256;

const MAX_FILE: u64 = 1 << 30;
const REPORT: &str = "report.json";

/// What one pass over an archive has found.
#[derive(Default)]
struct ArchiveContents {
    /// The SHA-256 of each file, by its path.
    digests: BTreeMap<String, String>,
    manifest: Option<Vec<u8>>,
    report: Option<Vec<u8>>,
}

/// Returns the number of the archive's files, and its manifest's digest. Nothing is unpacked.
pub fn verify(file: &Path) -> Result<(usize, String)> {
    let ArchiveContents {
        mut digests,
        manifest,
        report,
    } = read(file)?;
    let manifest = manifest.context("it has no manifest")?;
    digests.remove(MANIFEST);
    let listed: BTreeMap<String, String> = serde_json::from_slice(&manifest).context(MANIFEST)?;
    let report = report.context("it has no report.json")?;
    let job: InvestigationRecord = serde_json::from_slice(&report).context(REPORT)?;

    let ensure_digest = |path: &str, wanted: &str| {
        let found = digests.get(path).with_context(|| format!("{path} is missing"))?;
        ensure!(found == wanted, "{path} has been changed");
        Ok(())
    };
    for (path, digest) in &listed {
        ensure_digest(path, digest)?;
    }
    for (path, artifact) in &job.artifacts {
        ensure_digest(&format!("artifacts/{path}"), &artifact.sha256)?;
    }
    if let Some(path) = digests.keys().find(|path| !listed.contains_key(*path)) {
        bail!("{path} is not in its manifest");
    }
    Ok((digests.len(), sha256(&manifest)))
}

fn read(file: &Path) -> Result<ArchiveContents> {
    let mut contents = ArchiveContents::default();
    for entry in tar::Archive::new(File::open(file)?).entries()? {
        let entry = entry?;
        let path = entry.path()?.to_string_lossy().trim_start_matches("./").to_owned();
        let kind = entry.header().entry_type();
        if kind.is_dir() {
            continue;
        }
        ensure!(
            kind.is_file() && entry.size() <= MAX_FILE,
            "{path} is not a regular file of at most 1 GiB"
        );
        let mut bytes = Vec::new();
        entry.take(MAX_FILE).read_to_end(&mut bytes)?;
        ensure!(!contents.digests.contains_key(&path), "{path} is in it twice");
        contents.digests.insert(path.clone(), sha256(&bytes));
        if path == MANIFEST {
            contents.manifest = Some(bytes);
        } else if path == REPORT {
            contents.report = Some(bytes);
        }
    }
    Ok(contents)
}
