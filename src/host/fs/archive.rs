//! Writes files as one tar archive, with a manifest of their digests.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use crate::model::ids::sha256;

pub const MANIFEST: &str = "manifest.json";

/// Returns the manifest's digest, by which a reader can know the whole.
pub fn write(into: impl Write, members: impl Iterator<Item = Result<(String, Vec<u8>)>>) -> Result<String> {
    let (mut archive, mut manifest) = (tar::Builder::new(into), BTreeMap::new());
    let mut add = |path: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, bytes).map(|()| sha256(bytes))
    };
    for member in members {
        let (path, bytes) = member?;
        manifest.insert(path.clone(), add(&path, &bytes)?);
    }
    let digest = add(MANIFEST, &serde_json::to_vec_pretty(&manifest)?)?;
    archive.finish().map(|()| digest).map_err(Into::into)
}
