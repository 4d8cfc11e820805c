//! Checks the archive of a job's reports and artifacts against its manifest, and against the job's own record.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::host::fs::archive::MANIFEST;
use crate::jobs::investigate::rules::job::InvestigationJob;
use crate::model::ids::sha256;

const MAX_FILE: u64 = 1 << 30;

/// Returns the number of its files, and its manifest's digest. Nothing is unpacked.
pub fn verify(file: &Path) -> Result<(usize, String)> {
    let (mut found, mut kept) = (BTreeMap::new(), BTreeMap::new());
    for entry in tar::Archive::new(File::open(file)?).entries()? {
        let (entry, mut bytes) = (entry?, Vec::new());
        let (path, kind) =
            (entry.path()?.to_string_lossy().trim_start_matches("./").to_owned(), entry.header().entry_type());
        if kind.is_dir() {
            continue;
        }
        ensure!(kind.is_file() && entry.size() <= MAX_FILE, "{path} is not a regular file of at most 1 GiB");
        entry.take(MAX_FILE).read_to_end(&mut bytes)?;
        ensure!(found.insert(path.clone(), sha256(&bytes)).is_none(), "{path} is in it twice");
        kept.extend([MANIFEST, "report.json"].contains(&path.as_str()).then_some((path, bytes)));
    }
    let digest = found.remove(MANIFEST).context("it has no manifest")?;
    let listed: BTreeMap<String, String> = serde_json::from_slice(&kept[MANIFEST]).context(MANIFEST)?;
    let job: InvestigationJob =
        serde_json::from_slice(kept.get("report.json").context("it has no report.json")?).context("report.json")?;
    let sealed = job.artifacts.into_iter().map(|(path, artifact)| (format!("artifacts/{path}"), artifact.sha256));
    for (path, wanted) in listed.clone().into_iter().chain(sealed) {
        ensure!(*found.get(&path).with_context(|| format!("{path} is missing"))? == wanted, "{path} has been changed");
    }
    match found.keys().find(|path| !listed.contains_key(*path)) {
        Some(path) => bail!("{path} is not in its manifest"),
        None => Ok((found.len(), digest)),
    }
}
