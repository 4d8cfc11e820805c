//! Lays one layer of an image on those below it, and writes nothing outside their root.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use flate2::read::MultiGzDecoder;
use ruzstd::decoding::StreamingDecoder;
use tar::{Archive, EntryType};

use crate::host::fs::files;

pub fn apply(blob: &Path, media_type: &str, root: &Path) -> Result<()> {
    // A whiteout hides only what is below its layer, wherever in the archive it stands.
    apply_whiteouts(blob, media_type, root)?;
    unpack_entries(blob, media_type, root)
}

fn apply_whiteouts(blob: &Path, media_type: &str, root: &Path) -> Result<()> {
    for entry in open(blob, media_type)?.entries()? {
        let (folder, name) = place_of(&entry?.path()?, root)?;
        match name.to_str().and_then(|name| name.strip_prefix(".wh.")) {
            Some(".wh..opq") => {
                for below in fs::read_dir(&folder).into_iter().flatten() {
                    files::remove(&below?.path())?;
                }
            }
            Some(hidden) if files::stays_below(hidden.as_ref()) => files::remove(&folder.join(hidden))?,
            _ => {}
        }
    }
    Ok(())
}

fn unpack_entries(blob: &Path, media_type: &str, root: &Path) -> Result<()> {
    for entry in open(blob, media_type)?.entries()? {
        let mut entry = entry?;
        let (folder, name) = place_of(&entry.path()?, root)?;
        let path = folder.join(&name);
        let kind = entry.header().entry_type();
        let is_supported = matches!(
            kind,
            EntryType::Regular | EntryType::Directory | EntryType::Symlink | EntryType::Link
        );
        if !is_supported || name.to_string_lossy().starts_with(".wh.") || name == Path::new("") {
            continue;
        }
        ensure!(
            !is_behind_a_link(&folder, root),
            "{} lies behind a link",
            entry.path()?.display()
        );
        let merges_folders = kind.is_dir() && path.symlink_metadata().is_ok_and(|found| found.is_dir());
        if !merges_folders {
            files::remove(&path)?;
        }
        if kind.is_dir() {
            // A folder keeps our own mode, so that later layers can write to it.
            files::make_folder(&path)?;
        } else {
            entry.unpack_in(root)?;
        }
    }
    Ok(())
}

fn open(blob: &Path, media_type: &str) -> Result<Archive<Box<dyn Read>>> {
    let file = BufReader::new(File::open(blob)?);
    let reader: Box<dyn Read> = if media_type.ends_with("gzip") {
        Box::new(MultiGzDecoder::new(file))
    } else if media_type.ends_with("zstd") {
        Box::new(StreamingDecoder::new(file)?)
    } else {
        Box::new(file)
    };
    Ok(Archive::new(reader))
}

/// The folder that an entry goes into, and its name there.
fn place_of(path: &Path, root: &Path) -> Result<(PathBuf, PathBuf)> {
    ensure!(
        path.components().all(|part| part != Component::ParentDir),
        "{} climbs out of the image",
        path.display()
    );
    let below: PathBuf = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect();
    let folder = root.join(below.parent().unwrap_or(&below));
    let name = below.file_name().unwrap_or_default();
    let is_a_whiteout = name.as_encoded_bytes().starts_with(b".wh.");
    ensure!(
        !is_a_whiteout || !is_behind_a_link(&folder, root),
        "{} lies behind a link",
        path.display()
    );
    Ok((folder, name.into()))
}

fn is_behind_a_link(folder: &Path, root: &Path) -> bool {
    folder
        .ancestors()
        .take_while(|above| *above != root)
        .any(Path::is_symlink)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each entry is a file, or with `>` a link.
    fn lay(root: &Path, entries: &[&str]) -> Result<()> {
        let blob = root.with_file_name("blob");
        let mut archive = tar::Builder::new(File::create(&blob)?);
        for entry in entries {
            let mut header = tar::Header::new_gnu();
            let (name, target) = entry.split_once('>').unwrap_or((entry, ""));
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            if !target.is_empty() {
                header.set_entry_type(EntryType::Symlink);
                header.set_link_name(target)?;
            }
            header.set_size(0);
            header.set_mode(0o644);
            header.set_cksum();
            archive.append(&header, &[][..])?;
        }
        archive.finish()?;
        let packed = ruzstd::encoding::compress_to_vec(File::open(&blob)?, ruzstd::encoding::CompressionLevel::Fastest);
        fs::write(&blob, packed)?;
        apply(&blob, "tar+zstd", root)
    }

    #[test]
    fn whiteouts_hide_only_what_is_below_and_nothing_reaches_outside() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("root");
        let outside = folder.path().join("outside");
        fs::create_dir_all(&root).unwrap();
        fs::create_dir_all(outside.join("kept")).unwrap();
        lay(&root, &["a/old", "gone", "link>../outside"]).unwrap();
        lay(&root, &["a/new", "a/.wh..wh..opq", ".wh.gone", ".wh..."]).unwrap();
        assert_eq!(
            ["a/old", "a/new", "gone"].map(|path| root.join(path).exists()),
            [false, true, false]
        );
        for escape in ["../outside/new", "link/new", "link/.wh.kept", "link/.wh..wh..opq"] {
            assert!(lay(&root, &[escape]).is_err(), "{escape}");
        }
        assert_eq!(["kept", "new"].map(|path| outside.join(path).exists()), [true, false]);
    }
}
