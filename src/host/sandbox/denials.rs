//! Finds, in the output of a launch that failed, the paths that its sandbox kept from it.

use std::collections::BTreeSet;
use std::path::Path;

use super::policy::{PathRule, SandboxPolicy};
use crate::model::sandbox::Denial;
use crate::model::scope;

const MAX_NAMED: usize = 5;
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
pub fn in_output(output: &str, policy: &SandboxPolicy, dir: &Path, never: &[&Path]) -> Vec<Denial> {
    let mut found = BTreeSet::new();
    for line in output.lines().flat_map(|line| line.split("\\n")) {
        let said = line.to_lowercase();
        if !COMPLAINTS.iter().any(|complaint| said.contains(complaint)) {
            continue;
        }
        let is_about_a_write =
            ["read-only", "erofs", "create", "writ", "touch", "mkdir"].iter().any(|word| said.contains(word));
        let quoted = line.split(['\'', '"', '‘', '’', '`']).flat_map(|part| part.split(": "));
        let words = line.split(|c: char| c.is_whitespace() || "'\"‘’`:,;()=\\".contains(c));
        for name in quoted.chain(words).map(|name| name.trim_end_matches('.')).filter(|name| !name.is_empty()) {
            let path = match (name.strip_prefix("~/"), std::env::home_dir()) {
                (Some(below), Some(home)) => home.join(below),
                _ => dir.join(name),
            };
            // Through `..` or a link, a path in the tree can lead out of it.
            let real = path.canonicalize().or_else(|error| {
                let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
                folder.canonicalize().map(|folder| folder.join(name))
            });
            let Ok(path) = real else { continue };
            let is_forbidden = |path: &Path| never.iter().any(|kept| path.starts_with(kept) || kept.starts_with(path));
            found.extend(
                judge(&path, policy, is_about_a_write, dir)
                    .filter(|denial| !denial.allowance().value.is_some_and(|path| is_forbidden(Path::new(&path)))),
            );
        }
    }
    found.into_iter().take(MAX_NAMED).collect()
}

fn judge(path: &Path, policy: &SandboxPolicy, is_about_a_write: bool, dir: &Path) -> Option<Denial> {
    let rule = policy.at(path).map(|(_, rule)| rule);
    let text = |path: &Path| path.to_str().map(str::to_owned);
    let is_absent = |path: &Path| match policy.at(path) {
        Some((above, PathRule::Write(copy))) => {
            let below = path.strip_prefix(above).unwrap_or(path);
            scope::is_secret(&below.to_string_lossy()) && !copy.join(below).exists()
        }
        _ => false,
    };
    match rule {
        Some(PathRule::Secret) => text(path).map(Denial::Read),
        // An ignored secret file is not in a copy at all.
        _ if path.starts_with(dir) && path.is_file() && is_absent(path) => text(path).map(Denial::Read),
        _ if path.starts_with(dir) || path.starts_with("/proc") || path.starts_with("/dev") => None,
        Some(PathRule::Write(_) | PathRule::Link(_)) => None,
        _ if is_about_a_write => {
            let there = [Some(path), path.parent()].into_iter().flatten().find(|path| path.exists())?;
            (policy.at(there) != Some((there, &PathRule::Empty))).then(|| text(there).map(Denial::Write))?
        }
        Some(PathRule::Read(_)) => None,
        _ => (path.exists() && policy.at(path) != Some((path, &PathRule::Empty)))
            .then(|| text(path).map(Denial::Read))?,
    }
}
