//! Which files a Builder may change.

/// Each lock file, and the manifests that it goes with.
const LOCK_FILES: &[(&str, &[&str])] = &[
    ("Cargo.lock", &["Cargo.toml"]),
    ("package-lock.json", &["package.json"]),
    ("npm-shrinkwrap.json", &["package.json"]),
    ("yarn.lock", &["package.json"]),
    ("pnpm-lock.yaml", &["package.json"]),
    ("bun.lock", &["package.json"]),
    ("bun.lockb", &["package.json"]),
    ("go.sum", &["go.mod"]),
    ("go.work.sum", &["go.work", "go.mod"]),
    ("uv.lock", &["pyproject.toml"]),
    ("poetry.lock", &["pyproject.toml"]),
    ("pdm.lock", &["pyproject.toml"]),
    ("Pipfile.lock", &["Pipfile"]),
    ("requirements.txt", &["requirements.in"]),
    ("Gemfile.lock", &["Gemfile"]),
    ("composer.lock", &["composer.json"]),
    ("mix.lock", &["mix.exs"]),
];

/// What an agent program takes its hooks, plugins and permissions from, in the project that it works on.
pub const ENGINE_CONFIGURATION: [&str; 7] = [
    ".claude",
    ".codex",
    ".gemini",
    ".opencode",
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
];

const SECRET_FILES: [&str; 9] = [
    ".env",
    ".env.*",
    ".netrc",
    ".pypirc",
    "auth.json",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
];
const SECRET_LOOKALIKES: [&str; 4] = [".env.example", ".env.sample", ".env.template", ".env.dist"];

/// Whether `name` matches `pattern`, which may hold one `*`.
pub fn fits(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == pattern,
    }
}

/// Whether `name` matches one of `patterns`, which are parted by spaces.
pub fn is_among(patterns: &str, name: &str) -> bool {
    patterns.split_ascii_whitespace().any(|pattern| fits(pattern, name))
}

pub fn is_secret(path: &str) -> bool {
    let (_, name) = split(path);
    SECRET_FILES.iter().any(|secret| fits(secret, name)) && !SECRET_LOOKALIKES.contains(&name)
}

/// Whether a secret file is named for tests, or lies among them.
pub fn is_for_tests(path: &str) -> bool {
    let words = [
        "test",
        "tests",
        "testing",
        "ci",
        "e2e",
        "fixtures",
        "testdata",
        "__tests__",
    ];
    path.split(['/', '.']).any(|part| words.contains(&part))
}

/// The same names, as ignore patterns. A folder called `.env` is no secret.
pub fn secret_patterns() -> String {
    format!(
        "{}\n!.env/\n!{}",
        SECRET_FILES.join("\n"),
        SECRET_LOOKALIKES.join("\n!")
    )
}

/// Whether a change to this file can change what the set-up installs.
pub fn declares_dependencies(path: &str) -> bool {
    let (_, name) = split(path);
    LOCK_FILES
        .iter()
        .any(|(lock, manifests)| name == *lock || manifests.contains(&name))
        || matches!(name, "setup.py" | "setup.cfg" | "environment.yml")
        || (path.contains("requirements") && name.ends_with(".txt"))
}

/// Why `path` cannot be given to a Builder, if it cannot.
pub fn fault(path: &str) -> Option<&'static str> {
    if path.trim().is_empty() || path.chars().any(char::is_control) {
        Some("is not a path")
    } else if path.trim() != path {
        Some("starts or ends with a space")
    } else if path.starts_with(['/', '~']) || path.contains('\\') {
        Some("must be relative to the repository, with forward slashes")
    } else if parts(path).any(|part| part == "..") {
        Some("leaves the repository")
    } else if path.contains(['*', '?']) {
        Some("is a pattern; name a file or a folder")
    } else if is_metadata(path) {
        Some("belongs to Git, to the runner or to an agent program")
    } else {
        None
    }
}

/// Whether `path` is `owner` or lies below it.
pub fn is_within(path: &str, owner: &str) -> bool {
    let mut path = parts(path);
    parts(owner).all(|part| path.next() == Some(part))
}

/// Whether one holds the other, on a file system that ignores letter case.
pub fn overlap(left: &str, right: &str) -> bool {
    let is_same = |(left, right): (&str, &str)| {
        left.chars()
            .flat_map(char::to_lowercase)
            .eq(right.chars().flat_map(char::to_lowercase))
    };
    parts(left).zip(parts(right)).all(is_same)
}

/// Whether a Builder that owns `owned` may change `path`.
pub fn allows(owned: &[String], path: &str) -> bool {
    !is_metadata(path)
        && owned
            .iter()
            .any(|owner| is_within(path, owner) || is_lock_of(path, owner))
}

/// A workspace keeps one lock file above its members' manifests, so any manifest below the lock file counts.
fn is_lock_of(path: &str, manifest: &str) -> bool {
    let (folder, name) = split(path);
    let (_, manifest_name) = split(manifest);
    is_within(manifest, folder)
        && LOCK_FILES
            .iter()
            .any(|(lock, manifests)| name == *lock && manifests.contains(&manifest_name))
}

/// Whether `path` is a lock file that a manifest in `folder` could go with.
pub fn is_a_lock_above(path: &str, folder: &str) -> bool {
    let (lock_folder, name) = split(path);
    is_within(folder, lock_folder) && LOCK_FILES.iter().any(|(lock, _)| name == *lock)
}

/// The paths among `changed` that lie outside `owned`. A manifest changed in an owned folder brings its lock file.
pub fn violations<'a>(owned: &[String], changed: &'a [String]) -> Vec<&'a String> {
    let (inside, mut outside): (Vec<_>, Vec<_>) = changed.iter().partition(|path| allows(owned, path));
    outside.retain(|path| is_metadata(path) || !inside.iter().any(|manifest| is_lock_of(path, manifest)));
    outside
}

fn is_metadata(path: &str) -> bool {
    let is_reserved = |part: &str| [".git", ".autocode"].iter().any(|name| part.eq_ignore_ascii_case(name));
    parts(path).any(is_reserved)
        || parts(path)
            .next()
            .is_some_and(|top| ENGINE_CONFIGURATION.contains(&top))
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

/// `folder`, and each folder above it up to the top, which is the empty path.
pub fn upwards(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| (!folder.is_empty()).then(|| split(folder).0))
}

/// `path` as it is from `folder`, if it lies below that.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    if folder.is_empty() {
        Some(path)
    } else {
        path.strip_prefix(folder)?.strip_prefix('/')
    }
}

/// Splits a path into its folder and its file name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outside(owned: &[&str], changed: &[&str]) -> Vec<String> {
        let strings = |paths: &[&str]| paths.iter().map(|path| path.to_string()).collect::<Vec<_>>();
        violations(&strings(owned), &strings(changed))
            .into_iter()
            .cloned()
            .collect()
    }

    #[test]
    fn a_folder_owns_what_is_below_it_but_not_a_sibling_with_its_prefix() {
        assert_eq!(
            outside(&["./src/"], &["src/a/b.py", "src2/c.py", "src.py"]),
            ["src2/c.py", "src.py"]
        );
    }

    #[test]
    fn a_lock_file_goes_with_its_manifest_even_from_a_workspace_member() {
        assert!(outside(&["package.json"], &["package-lock.json"]).is_empty());
        assert!(outside(&["crates/a"], &["crates/a/Cargo.toml", "Cargo.lock"]).is_empty());
        assert_eq!(
            outside(&["crates/a"], &["crates/a/src/lib.rs", "Cargo.lock"]),
            ["Cargo.lock"]
        );
        assert_eq!(
            outside(&["web/package.json"], &["api/yarn.lock", "uv.lock"]),
            ["api/yarn.lock", "uv.lock"]
        );
    }

    #[test]
    fn the_whole_repository_does_not_include_the_runners_settings() {
        assert_eq!(
            outside(&["."], &["a", ".autocode/config.toml"]),
            [".autocode/config.toml"]
        );
    }

    #[test]
    fn paths_that_escape_or_match_patterns_are_faults() {
        for path in [
            "",
            "/etc",
            "~/x",
            "a/../../b",
            "src/*.py",
            ".git/hooks",
            "a/.GIT",
            ".autocode",
            "a\\b",
            "src ",
        ] {
            assert!(fault(path).is_some(), "{path}");
        }
        for path in [".", "app/[id].tsx", ".github/workflows", "my docs/ü.md", ".gitignore"] {
            assert_eq!(fault(path), None, "{path}");
        }
    }
}
