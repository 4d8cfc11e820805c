//! The names of the files that usually hold a key.

use std::path::Path;

use crate::model::scope;

/// These are secret only while the user has not committed them, since fixtures and shared settings have these names
/// too.
const KEYS: [&str; 7] = [
    ".git-credentials",
    ".npmrc",
    ".envrc",
    "*.key",
    "*.pem",
    "*.p12",
    "*.pfx",
];

pub fn is_key(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    KEYS.iter().any(|key| scope::fits(key, &name))
}

/// The names of key files, as ignore patterns that match no folder.
pub(super) fn key_patterns() -> String {
    KEYS.map(|key| format!("{key}\n!{key}/\n")).concat()
}
