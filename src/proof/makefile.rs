//! Reads what a proof needs to know of a Makefile: whether it has a `test` target, and which files it includes.

use std::path::Path;

use crate::host::fs::files;

/// The names of a Makefile, in the order in which `make` looks for them.
pub const NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// Files may include each other in a circle.
const MAX_DEPTH: usize = 4;

pub fn has_a_test_target(folder: &Path) -> bool {
    let name = NAMES.iter().find(|name| folder.join(name).exists());
    name.is_some_and(|name| defines_the_target(folder, name, MAX_DEPTH))
}

fn defines_the_target(folder: &Path, file: &str, depth: usize) -> bool {
    let text = files::text_or_empty(&folder.join(file));
    let is_defined_there = |other: &str| depth > 0 && defines_the_target(folder, other, depth - 1);
    text.lines().any(is_a_rule_for_test) || included(&text).into_iter().any(is_defined_there)
}

fn is_a_rule_for_test(line: &str) -> bool {
    let Some((targets, rest)) = line.split_once(':') else {
        return false;
    };
    let is_an_assignment = targets.contains('=') || rest.trim_start_matches(':').starts_with('=');
    !line.starts_with(['\t', '#']) && !is_an_assignment && targets.split_whitespace().any(|target| target == "test")
}

/// The files that a Makefile includes, as they are written, with no variable or pattern expanded.
pub fn included(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for line in text.lines() {
        let mut words = line.split_whitespace();
        if matches!(words.next(), Some("include" | "-include" | "sinclude")) {
            names.extend(words);
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rule_that_has_test_among_its_targets_counts() {
        for line in ["test:", "check test: build", "test :: build", "test:\r"] {
            assert!(is_a_rule_for_test(line), "{line}");
        }
        for line in [
            ".PHONY: test",
            "test := 1",
            "test ::= 1",
            "test-all:",
            "\ttest -f a: b",
            "# test:",
            "A = test: b",
        ] {
            assert!(!is_a_rule_for_test(line), "{line}");
        }
    }
}
