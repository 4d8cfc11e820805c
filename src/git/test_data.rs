//! Chooses the ignored data that a project's tests name, and that is safe to give to every copy.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::keys::is_key;
use super::tree::Tree;
use crate::host::fs::files;
use crate::host::secrets::redaction;
use crate::model::scope::{fits, is_secret};

const FOLDERS: [&str; 9] = [
    "data",
    "datasets",
    "testdata",
    "test_data",
    "test-data",
    "fixtures",
    "samples",
    "corpus",
    "assets",
];
/// Larger data is not copied unless a person lists it.
const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 2000;
const SECRET_WORDS: [&str; 7] = [
    "secret",
    "credential",
    "password",
    "passwd",
    "token",
    "private",
    "service-account",
];
/// Code is no data, and could be the work that a change leaves out. A database is as likely to be a live one.
const NOT_DATA: [&str; 13] = [
    "*.py",
    "*.js",
    "*.mjs",
    "*.cjs",
    "*.ts",
    "*.go",
    "*.rs",
    "*.sh",
    "*.db",
    "*.sqlite",
    "*.sqlite3",
    "*.sql",
    ".git",
];
const TEST_FILES: [&str; 4] = ["*test*", "*Test*", "*.spec.*", ":!*.gitignore"];

/// The outermost folder of a usual name for data that `path` is, or lies in.
pub fn folder_of(path: &Path) -> Option<&Path> {
    path.ancestors()
        .filter(|folder| FOLDERS.iter().any(|name| folder.ends_with(name)))
        .last()
}

/// Those of the checkout's `ignored` entries, or the parts of them, that hold such data.
pub(super) fn among(checkout: &Tree, ignored: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut chosen = Vec::new();
    let mut bytes = 0;
    let mut count = 0;
    for name in FOLDERS {
        let is_in_it = |path: &&PathBuf| folder_of(path).is_some_and(|folder| folder.ends_with(name));
        let entries: Vec<_> = ignored.iter().filter(is_in_it).collect();
        if entries.is_empty() || !is_named_by_a_test(checkout, name)? {
            continue;
        }
        for entry in entries {
            let files = WalkDir::new(checkout.dir.join(entry))
                .follow_root_links(false)
                .into_iter()
                .take(MAX_FILES + 1);
            let sizes: Vec<_> = files
                .flatten()
                .map(|file| file.metadata().map_or(0, |about| about.len()))
                .collect();
            let all_bytes = bytes + sizes.iter().sum::<u64>();
            let all_files = count + sizes.len();
            if all_bytes <= MAX_BYTES && all_files <= MAX_FILES {
                bytes = all_bytes;
                count = all_files;
                chosen.extend(safe_parts(&checkout.dir, entry));
            }
        }
    }
    Ok(chosen)
}

fn is_named_by_a_test(checkout: &Tree, name: &str) -> Result<bool> {
    let search = checkout
        .git()
        .command("grep -q -I --untracked -E -e")
        .args([&format!("[\"'`/]{name}[\"'`/]"), "--"]);
    Ok(search.args(TEST_FILES).attempt()?.status.success())
}

/// `entry` itself if all of it is safe, and else those of its parts that are.
fn safe_parts(root: &Path, entry: &Path) -> Vec<PathBuf> {
    let path = root.join(entry);
    let name = entry.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_named_so = is_secret(&name) || is_key(entry) || SECRET_WORDS.iter().any(|word| name.contains(word));
    if path.is_symlink() || is_named_so || NOT_DATA.iter().any(|pattern| fits(pattern, &name)) {
        return Vec::new();
    }
    if !path.is_dir() {
        let is_safe = path.is_file() && !holds_a_secret(&path);
        return if is_safe { vec![entry.to_owned()] } else { Vec::new() };
    }
    let children: Vec<_> = files::entries(&path)
        .map(|child| entry.join(child.file_name()))
        .collect();
    let parts: Vec<_> = children.iter().flat_map(|child| safe_parts(root, child)).collect();
    if parts == children {
        vec![entry.to_owned()]
    } else {
        parts
    }
}

/// Only the file's start is read. One that cannot be read is taken to hold a secret.
fn holds_a_secret(file: &Path) -> bool {
    let mut start = Vec::new();
    if File::open(file)
        .and_then(|file| file.take(16 << 10).read_to_end(&mut start))
        .is_err()
    {
        return true;
    }
    let is_text = !start.contains(&0);
    let text = String::from_utf8_lossy(&start);
    is_text && redaction::redact(&text) != text
}
