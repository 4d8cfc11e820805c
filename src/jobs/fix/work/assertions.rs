//! `final-newline` and `restrictive-mode`, each with its exact fix. Most files cost one open and one read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::libc::{ELOOP, ENOENT, ENOTDIR, ENXIO, O_NOFOLLOW, O_NONBLOCK};

use super::inventory::{FilesToScan, stamp_of};
use crate::git::repository::Repository;
use crate::host::process::cores::on_every_core;
use crate::jobs::fix::rules::finding::{ByteEdit, FINAL_NEWLINE, RESTRICTIVE_MODE, RawScanFinding, SuggestedFix};
use crate::model::ids::sha256;
use crate::proof::layout::is_prose;
use crate::proof::syntax::Language;

/// How much of a file is read at first. Git looks at as much for a NUL.
const HEAD: usize = 8000;
const ATTRIBUTES: [&str; 5] = ["text", "diff", "filter", "working-tree-encoding", "eol"];

/// A file that a first look has something against.
struct SuspectFile<'a> {
    path: &'a Path,
    lacks_a_newline: bool,
    mode: u32,
    /// The permissions that it should not give.
    excess: u32,
}

/// Checks the assertions that `asserts` selects. `repository` is asked for the files' Git attributes.
pub fn check(
    sources: &FilesToScan,
    repository: &Repository,
    asserts: impl Fn(&str) -> bool,
) -> Result<Vec<RawScanFinding>> {
    let root = &sources.root;
    let paths: Vec<_> = sources.own.iter().collect();
    let suspects = on_every_core(&paths, |path: &&PathBuf| {
        look_at(root, path).with_context(|| format!("cannot read {}", path.display()))
    })?;
    let mut found = Vec::new();
    let mut unended = Vec::new();
    for suspect in &suspects {
        if suspect.excess > 0 && asserts(RESTRICTIVE_MODE) {
            found.push(mode_finding(root, suspect)?);
        }
        if suspect.lacks_a_newline && asserts(FINAL_NEWLINE) {
            unended.push(suspect.path);
        }
    }
    for (path, attributes) in unended.iter().zip(repository.attributes(&unended, &ATTRIBUTES)?) {
        if is_declared_binary(&attributes) {
            continue;
        }
        let bytes = fs::read(root.join(path))?;
        if let Some(ending) = missing_ending(&bytes, attributes["eol"] == "crlf") {
            found.push(newline_finding(path, &bytes, ending));
        }
    }
    Ok(found)
}

fn mode_finding(root: &Path, suspect: &SuspectFile) -> Result<RawScanFinding> {
    let SuspectFile { path, mode, excess, .. } = *suspect;
    let what = if excess == 0o002 {
        "is writable by everyone"
    } else {
        "is a private key that others can read"
    };
    let message = format!("It {what} ({mode:o})");
    let content = format!("{mode} {}", stamp_of(&root.join(path))?.sha256);
    Ok(raw_finding(
        RESTRICTIVE_MODE,
        path,
        message,
        content,
        SuggestedFix::Mode(mode & !excess),
    ))
}

fn newline_finding(path: &Path, bytes: &[u8], ending: &str) -> RawScanFinding {
    let content = sha256(bytes);
    let edit = ByteEdit {
        path: path.to_string_lossy().into_owned(),
        sha256: content.clone(),
        bytes: bytes.len()..bytes.len(),
        text: ending.into(),
    };
    let message = "Its last line has no line break".to_owned();
    raw_finding(FINAL_NEWLINE, path, message, content, SuggestedFix::Edits(vec![edit]))
}

fn raw_finding(assertion: &str, path: &Path, message: String, content: String, fix: SuggestedFix) -> RawScanFinding {
    let mut finding = RawScanFinding {
        assertion: assertion.to_owned(),
        target: Some(path.to_string_lossy().into_owned()),
        message,
        content,
        ..RawScanFinding::default()
    };
    if path.to_str().is_some() {
        finding.fix = Some(fix);
    } else {
        finding.obstacle = Some("its file's name is not UTF-8".to_owned());
        finding.is_foreign = true;
    }
    finding
}

fn look_at<'a>(root: &Path, path: &'a Path) -> io::Result<Option<SuspectFile<'a>>> {
    let mut file = match File::options()
        .read(true)
        .custom_flags(O_NOFOLLOW | O_NONBLOCK)
        .open(root.join(path))
    {
        Err(error) if matches!(error.raw_os_error(), Some(ELOOP | ENOENT | ENOTDIR | ENXIO)) => return Ok(None),
        file => file?,
    };
    let found = file.metadata()?;
    if !found.is_file() {
        return Ok(None);
    }
    let mut buffer = [0; HEAD];
    let count = file.read(&mut buffer)?;
    let head = &buffer[..count];
    let mode = found.mode() & 0o7777;
    let mut last = [head.last().copied().unwrap_or(b'\n')];
    if found.len() > count as u64 {
        file.read_at(&mut last, found.len() - 1)?;
    }
    let is_an_exposed_key = mode & 0o044 > 0 && is_a_private_key(path, head);
    let forbidden = if is_an_exposed_key { 0o077 } else { 0o002 };
    let excess = mode & forbidden;
    let lacks_a_newline = last != *b"\n" && !head.contains(&0);
    Ok((lacks_a_newline || excess > 0).then_some(SuspectFile {
        path,
        lacks_a_newline,
        mode,
        excess,
    }))
}

/// Source and prose never count as a private key, since they may quote one and others have to read them.
fn is_a_private_key(path: &Path, head: &[u8]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let opens_a_key = |line: &str| line.starts_with("-----BEGIN ") && line.contains("PRIVATE KEY");
    let holds_a_key = |text: &str| {
        text.starts_with("PuTTY-User-Key-File")
            || text.contains("PRIVATE KEY") && text.trim_start_matches('\u{feff}').lines().any(opens_a_key)
    };
    ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"].contains(&&*name)
        || str::from_utf8(head).is_ok_and(holds_a_key) && Language::of(&name).is_none() && !is_prose(&name)
}

fn is_declared_binary(attributes: &BTreeMap<String, String>) -> bool {
    let is_wide = ["16", "32"]
        .iter()
        .any(|bits| attributes["working-tree-encoding"].contains(bits));
    attributes["text"] == "unset" || attributes["diff"] == "unset" || attributes["filter"] == "lfs" || is_wide
}

/// The line break that text lacks at its end: the kind that it used last.
fn missing_ending(bytes: &[u8], prefers_crlf: bool) -> Option<&'static str> {
    let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let is_utf_16 = text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff");
    if is_utf_16 || *text.last()? == b'\n' || git_calls_binary(text) {
        return None;
    }
    let is_crlf = text
        .iter()
        .rposition(|byte| *byte == b'\n')
        .map_or(prefers_crlf, |at| text[..at].ends_with(b"\r"));
    Some(if is_crlf { "\r\n" } else { "\n" })
}

/// Whether `git ls-files --eol` would call this binary: it has a NUL, a lone CR, or more than one control character
/// in 128.
fn git_calls_binary(text: &[u8]) -> bool {
    let has_a_lone_cr = text
        .split(|byte| *byte == b'\r')
        .skip(1)
        .any(|after| !after.starts_with(b"\n"));
    let controls = text
        .iter()
        .filter(|byte| byte.is_ascii_control() && !b"\x08\t\n\x0c\r\x1b".contains(byte))
        .count();
    text.contains(&0) || has_a_lone_cr || controls > (text.len() - controls) / 128
}
