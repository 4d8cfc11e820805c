//! Writes files as one tar archive, with a manifest of their digests.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use crate::model::ids::sha256;

pub const MANIFEST: &str = "manifest.json";

/// Writes the archive, and returns the manifest's digest, which identifies all of its content.
pub fn write(into: impl Write, members: impl Iterator<Item = Result<(String, Vec<u8>)>>) -> Result<String> {
    let mut archive = tar::Builder::new(into);
    let mut manifest = BTreeMap::new();
    let mut add = |path: &str, bytes: &[u8]| -> Result<String> {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, bytes)?;
        Ok(sha256(bytes))
    };
    for member in members {
        let (path, bytes) = member?;
        let digest = add(&path, &bytes)?;
        manifest.insert(path, digest);
    }
    let digest = add(MANIFEST, &serde_json::to_vec_pretty(&manifest)?)?;
    archive.finish()?;
    Ok(digest)
}
