//! Finds, in the output of a launch that failed, the paths that its sandbox kept from it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::policy::{SandboxPathRule, SandboxPolicy};
use crate::model::sandbox::SandboxDenial;
use crate::model::scope;

const MAX_NAMED: usize = 5;
/// Programs use these phrases, here in lower case, when they cannot reach a file.
pub const COMPLAINTS: [&str; 12] = [
    "no such file",
    "not found",
    "permission denied",
    "read-only",
    "nonexistent",
    "cannot",
    "can't",
    "unable to",
    "enoent",
    "eacces",
    "erofs",
    "does not exist",
];

/// The kernel tells nobody of a path that is not mounted, so this goes by what the launch said, and keeps only what the
/// machine bears out. A path below `never` is not named, since no flag allows it.
pub fn in_output(output: &str, policy: &SandboxPolicy, dir: &Path, never: &[&Path]) -> Vec<SandboxDenial> {
    let is_forbidden = |path: &Path| {
        never
            .iter()
            .any(|kept| path.starts_with(kept) || kept.starts_with(path))
    };
    let mut found = BTreeSet::new();
    for line in output.lines().flat_map(|line| line.split("\\n")) {
        let lowercase = line.to_lowercase();
        if !COMPLAINTS.iter().any(|complaint| lowercase.contains(complaint)) {
            continue;
        }
        let is_about_a_write = ["read-only", "erofs", "create", "writ", "touch", "mkdir"]
            .iter()
            .any(|word| lowercase.contains(word));
        for name in possible_paths(line) {
            let Some(path) = real_path(name, dir) else { continue };
            let Some(denial) = judge(&path, policy, is_about_a_write, dir) else {
                continue;
            };
            if !denial
                .allowance()
                .value
                .is_some_and(|path| is_forbidden(Path::new(&path)))
            {
                found.insert(denial);
            }
        }
    }
    found.into_iter().take(MAX_NAMED).collect()
}

/// The parts of a line that could be paths: whatever is in quotes, and each word.
fn possible_paths(line: &str) -> impl Iterator<Item = &str> {
    let quoted = line.split(['\'', '"', '‘', '’', '`']).flat_map(|part| part.split(": "));
    let words = line.split(|c: char| c.is_whitespace() || "'\"‘’`:,;()=\\".contains(c));
    quoted
        .chain(words)
        .map(|name| name.trim_end_matches('.'))
        .filter(|name| !name.is_empty())
}

/// Where `name` really leads from `dir`, if at least its folder exists.
/// Through `..` or a link, a path in the tree can lead out of it.
fn real_path(name: &str, dir: &Path) -> Option<PathBuf> {
    let path = match (name.strip_prefix("~/"), std::env::home_dir()) {
        (Some(below), Some(home)) => home.join(below),
        _ => dir.join(name),
    };
    if let Ok(real) = path.canonicalize() {
        return Some(real);
    }
    let file_name = path.file_name()?;
    let folder = path.parent()?.canonicalize().ok()?;
    Some(folder.join(file_name))
}

/// The denial that explains a complaint about `path`, if the policy is its cause.
fn judge(path: &Path, policy: &SandboxPolicy, is_about_a_write: bool, dir: &Path) -> Option<SandboxDenial> {
    let rule = policy.at(path).map(|(_, rule)| rule);
    let text = |path: &Path| path.to_str().map(str::to_owned);
    let is_an_empty_folder = |path: &Path| policy.at(path) == Some((path, &SandboxPathRule::Empty));
    match rule {
        Some(SandboxPathRule::Secret) => text(path).map(SandboxDenial::Read),
        _ if path.starts_with(dir) && path.is_file() && is_a_secret_left_out(path, policy) => {
            text(path).map(SandboxDenial::Read)
        }
        _ if path.starts_with(dir) || path.starts_with("/proc") || path.starts_with("/dev") => None,
        Some(SandboxPathRule::Write(_) | SandboxPathRule::Link(_)) => None,
        _ if is_about_a_write => {
            let existing = path.ancestors().take(2).find(|path| path.exists())?;
            if is_an_empty_folder(existing) {
                None
            } else {
                text(existing).map(SandboxDenial::Write)
            }
        }
        Some(SandboxPathRule::Read(_)) => None,
        _ if path.exists() && !is_an_empty_folder(path) => text(path).map(SandboxDenial::Read),
        _ => None,
    }
}

/// Whether `path` is an ignored secret file, which is not in the launch's copy at all.
fn is_a_secret_left_out(path: &Path, policy: &SandboxPolicy) -> bool {
    let Some((above, SandboxPathRule::Write(copy))) = policy.at(path) else {
        return false;
    };
    let below = path.strip_prefix(above).unwrap_or(path);
    scope::is_secret(&below.to_string_lossy()) && !copy.join(below).exists()
}
