//! `final-newline` and `restrictive-mode`, each with its exact fix. Most files cost one open and one read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::libc::{ELOOP, ENOENT, ENOTDIR, ENXIO, O_NOFOLLOW, O_NONBLOCK};

use super::inventory::{Sources, stamp_of};
use crate::git::repository::Repository;
use crate::host::process::cores::on_every_core;
use crate::jobs::fix::rules::finding::{ByteEdit, FINAL_NEWLINE, Fix, RESTRICTIVE_MODE, RawFinding};
use crate::model::ids::sha256;
use crate::proof::layout::is_prose;
use crate::proof::syntax::Language;

/// As much as Git looks at for a NUL.
const HEAD: usize = 8000;
const ATTRIBUTES: [&str; 5] = ["text", "diff", "filter", "working-tree-encoding", "eol"];

/// A file that a first look has something against.
struct Suspect<'a> {
    path: &'a Path,
    lacks_a_newline: bool,
    mode: u32,
    /// The permissions that it should not give.
    excess: u32,
}

/// `repository` knows the attributes.
pub fn check(sources: &Sources, repository: &Repository, asserts: impl Fn(&str) -> bool) -> Result<Vec<RawFinding>> {
    let indices: Vec<_> = sources.own.iter().collect();
    let suspects = on_every_core(&indices, |path: &&PathBuf| {
        look_at(&sources.root, path).with_context(|| format!("cannot read {}", path.display()))
    })?;
    let (mut found, root) = (Vec::new(), &sources.root);
    for suspect in suspects.iter().filter(|suspect| suspect.excess > 0 && asserts(RESTRICTIVE_MODE)) {
        let Suspect { path, mode, excess, .. } = *suspect;
        let what = if excess == 0o002 { "is writable by everyone" } else { "is a private key that others can read" };
        let content = format!("{mode} {}", stamp_of(&root.join(path))?.sha256);
        found.push(sighting(
            RESTRICTIVE_MODE,
            path,
            format!("It {what} ({mode:o})"),
            content,
            Fix::Mode(mode & !excess),
        ));
    }
    let unended = suspects.iter().filter(|suspect| suspect.lacks_a_newline && asserts(FINAL_NEWLINE));
    let paths: Vec<_> = unended.map(|suspect| suspect.path).collect();
    for (path, attributes) in paths.iter().zip(repository.attributes(&paths, &ATTRIBUTES)?) {
        let bytes = if is_declared_binary(&attributes) { Vec::new() } else { fs::read(root.join(path))? };
        if let Some(ending) = missing_ending(&bytes, attributes["eol"] == "crlf") {
            let (name, content) = (path.to_string_lossy().into_owned(), sha256(&bytes));
            let edit =
                ByteEdit { path: name, sha256: content.clone(), bytes: bytes.len()..bytes.len(), text: ending.into() };
            found.push(sighting(
                FINAL_NEWLINE,
                path,
                "Its last line has no line break".into(),
                content,
                Fix::Edits(vec![edit]),
            ));
        }
    }
    Ok(found)
}

fn sighting(assertion: &str, path: &Path, message: String, content: String, fix: Fix) -> RawFinding {
    let obstacle = path.to_str().is_none().then(|| "its file's name is not UTF-8".to_owned());
    let (assertion, target) = (assertion.to_owned(), Some(path.to_string_lossy().into_owned()));
    let (fix, is_foreign) = (obstacle.is_none().then_some(fix), obstacle.is_some());
    RawFinding { assertion, target, message, content, fix, obstacle, is_foreign, ..RawFinding::default() }
}

fn look_at<'a>(root: &Path, path: &'a Path) -> io::Result<Option<Suspect<'a>>> {
    let mut file = match File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(root.join(path)) {
        Err(error) if matches!(error.raw_os_error(), Some(ELOOP | ENOENT | ENOTDIR | ENXIO)) => return Ok(None),
        file => file?,
    };
    let (found, mut buffer) = (file.metadata()?, [0; HEAD]);
    if !found.is_file() {
        return Ok(None);
    }
    let count = file.read(&mut buffer)?;
    let (head, mode) = (&buffer[..count], found.mode() & 0o7777);
    let mut last = [head.last().copied().unwrap_or(b'\n')];
    if found.len() > count as u64 {
        file.read_at(&mut last, found.len() - 1)?;
    }
    let excess = mode & if mode & 0o044 > 0 && is_a_private_key(path, head) { 0o077 } else { 0o002 };
    let lacks_a_newline = last != *b"\n" && !head.contains(&0);
    Ok((lacks_a_newline || excess > 0).then_some(Suspect { path, lacks_a_newline, mode, excess }))
}

/// Source and prose may quote one, and have to be read by others.
fn is_a_private_key(path: &Path, head: &[u8]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let opens_one = |line: &str| line.starts_with("-----BEGIN ") && line.contains("PRIVATE KEY");
    let holds_one = |text: &str| {
        text.starts_with("PuTTY-User-Key-File")
            || text.contains("PRIVATE KEY") && text.trim_start_matches('\u{feff}').lines().any(opens_one)
    };
    ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"].contains(&&*name)
        || str::from_utf8(head).is_ok_and(holds_one) && Language::of(&name).is_none() && !is_prose(&name)
}

fn is_declared_binary(attributes: &BTreeMap<String, String>) -> bool {
    let is_wide = ["16", "32"].iter().any(|bits| attributes["working-tree-encoding"].contains(bits));
    attributes["text"] == "unset" || attributes["diff"] == "unset" || attributes["filter"] == "lfs" || is_wide
}

/// The line break that text lacks at its end: the kind that it used last.
fn missing_ending(bytes: &[u8], prefers_crlf: bool) -> Option<&'static str> {
    let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let is_utf_16 = text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff");
    if is_utf_16 || *text.last()? == b'\n' || git_calls_binary(text) {
        return None;
    }
    let is_crlf = text.iter().rposition(|byte| *byte == b'\n').map_or(prefers_crlf, |at| text[..at].ends_with(b"\r"));
    Some(if is_crlf { "\r\n" } else { "\n" })
}

/// As `git ls-files --eol` does: for a NUL, a lone CR, or more than one control character in 128.
fn git_calls_binary(text: &[u8]) -> bool {
    let has_a_lone_cr = text.split(|byte| *byte == b'\r').skip(1).any(|after| !after.starts_with(b"\n"));
    let controls = text.iter().filter(|byte| byte.is_ascii_control() && !b"\x08\t\n\x0c\r\x1b".contains(byte)).count();
    text.contains(&0) || has_a_lone_cr || controls > (text.len() - controls) / 128
}
