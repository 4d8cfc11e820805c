//! What `--package` holds a change to: one folder, and the lock files above it.

use super::flag::quoted;
use super::ids::Revision;
use super::scope::{self, is_within};
use super::settings::Settings;

/// What a change does outside `package`. A workspace's lock file goes with a manifest that changes in the package.
pub fn outside_package(package: &str, [base, candidate]: [&Revision; 2], mut changed: Vec<String>) -> Vec<String> {
    let moved = candidate
        .submodules
        .iter()
        .filter(|(path, commit)| base.submodules.get(*path) != Some(commit));
    changed.extend(moved.map(|(path, _)| path.clone()));
    changed.sort();
    changed.dedup();
    scope::violations(&[package.to_owned()], &changed)
        .into_iter()
        .cloned()
        .collect()
}

/// Whether a Builder that is given `path` could change anything with it and stay within the package.
pub fn admits(package: &str, path: &str) -> bool {
    is_within(path, package) || is_within(package, path) || scope::is_a_lock_above(path, package)
}

pub fn caveat(package: &str) -> String {
    format!("Only the suite of {package} was compared. What depends on that package was not tested.")
}

/// Where the `test-command` runs: in the package, unless it names that folder and so was written for the top.
pub fn test_folder(settings: &Settings) -> &str {
    let words = settings
        .test_command
        .as_deref()
        .and_then(shlex::split)
        .unwrap_or_default();
    let Some(package) = settings.package.as_deref() else {
        return "";
    };
    // A package may have the name of the program, such as `go`.
    let paths = match words.split_first() {
        Some((program, arguments)) if !program.contains('/') => arguments,
        _ => &words,
    };
    let names_the_package = paths.iter().any(|word| is_within(word.trim_end_matches(';'), package));
    if names_the_package { "" } else { package }
}

/// The `test-command`, as it is run from the top of the repository. An empty one stays empty.
pub fn test_command(settings: &Settings) -> Option<String> {
    let command = settings.test_command.as_deref()?.trim();
    Some(if command.is_empty() {
        String::new()
    } else {
        in_folder(test_folder(settings), command)
    })
}

pub fn in_folder(folder: &str, command: &str) -> String {
    if folder.is_empty() {
        command.to_owned()
    } else {
        format!("cd {} && {command}", quoted(&format!("./{folder}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspaces_lock_file_strays_unless_a_manifest_of_the_package_changes_too() {
        let side = Revision {
            commit: "c".into(),
            tree: "t".into(),
            submodules: Default::default(),
        };
        let of = |changed: &str| {
            outside_package("crates/a", [&side; 2], changed.split(' ').map(Into::into).collect()).join(" ")
        };
        assert_eq!(of("Cargo.lock crates/a/Cargo.toml"), "");
        assert_eq!(
            of("Cargo.lock crates/a/src/lib.rs crates/ab/x"),
            "Cargo.lock crates/ab/x"
        );
        assert_eq!(
            of("Cargo.lock Cargo.toml crates/b/Cargo.lock"),
            "Cargo.lock Cargo.toml crates/b/Cargo.lock"
        );
        let moved = Revision {
            submodules: [("third".to_owned(), "d".into())].into(),
            ..side.clone()
        };
        assert_eq!(outside_package("crates/a", [&side, &moved], Vec::new()), ["third"]);
    }

    #[test]
    fn a_test_command_runs_in_the_package_unless_it_names_it() {
        let placed = |command: &str| {
            let package = Some("my libs/a".to_owned());
            test_command(&Settings {
                package,
                test_command: Some(command.to_owned()),
                ..Settings::default()
            })
            .unwrap()
        };
        assert_eq!(placed("pytest tests"), "cd './my libs/a' && pytest tests");
        let named = Settings {
            package: Some("go".into()),
            test_command: Some("go test".into()),
            ..Settings::default()
        };
        assert_eq!(test_folder(&named), "go");
        for as_written in [
            "'my libs/a/test.sh'",
            "pytest './my libs/a/tests'",
            "cd 'my libs/a'; make check",
            "",
        ] {
            assert_eq!(placed(as_written), as_written);
        }
    }
}
