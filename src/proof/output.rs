//! What the plain output of any suite shows: that it could not start, or that it ran tests.

use crate::model::receipt::Receipt;

/// How Python and Node begin to say that a module is not installed.
const MISSING_MODULE: [&str; 3] = ["No module named ", "Cannot find module ", "Cannot find package "];
const NO_NETWORK: [&str; 7] = [
    "Could not resolve host",
    "failure in name resolution",
    "offline mode",
    "dial tcp: lookup",
    "EAI_AGAIN",
    "GOPROXY=off",
    "--offline was specified",
];

/// Why the suite could not even start, if that is what its failure shows.
/// A missing module that the request names may be the very thing to build, so it does not count.
pub fn obstacle(receipt: &Receipt, output: &str, request: &str) -> Option<String> {
    if receipt.passed() || receipt.timed_out {
        return None;
    }
    if matches!(receipt.exit_code, Some(126 | 127)) || output.trim_end().ends_with("] Error 127") {
        return Some("a program that it needs is missing".to_owned());
    }
    if output.contains("error: Failed to spawn: ") && output.contains("(os error 2)") {
        return Some("uv has not installed a program that it needs".to_owned());
    }
    if output.contains("Missing script:") || output.contains("error: unrecognized arguments:") {
        return Some("its runner does not take the command".to_owned());
    }
    // Go names only the tests that fail, which shows as well that they ran.
    if ran_a_passing_test(output) || output.contains("--- FAIL: ") {
        return None;
    }
    if NO_NETWORK.iter().any(|phrase| output.contains(phrase)) {
        return Some("it downloads something, and only the set-up has the network".to_owned());
    }
    let request = request.to_lowercase();
    let mut names = modules_not_found(output).map(|name| name.trim_matches(['\'', '"', ';']));
    // A dotted or relative name lies within something that was found, which is most likely the project itself.
    let missing =
        names.find(|name| !name.contains('.') && !name.starts_with('/') && !request.contains(&name.to_lowercase()))?;
    Some(format!("{missing} is not installed"))
}

/// The modules that `output` says are not installed, with the quotes that it puts around them.
pub(super) fn modules_not_found(output: &str) -> impl Iterator<Item = &str> {
    MISSING_MODULE
        .into_iter()
        .flat_map(move |phrase| names_after(output, phrase))
}

/// The programs that a shell says it did not find.
pub(super) fn programs_not_found(output: &str) -> impl Iterator<Item = &str> {
    names_before(output, ": command not found").chain(names_before(output, ": not found"))
}

/// The word that follows each `phrase` in `output`.
pub(super) fn names_after<'a>(output: &'a str, phrase: &'a str) -> impl Iterator<Item = &'a str> {
    output
        .split(phrase)
        .skip(1)
        .filter_map(|rest| rest.split_whitespace().next())
}

/// The word ahead of `ending`, in each line of `output` that ends so.
pub(super) fn names_before<'a>(output: &'a str, ending: &'a str) -> impl Iterator<Item = &'a str> {
    output
        .lines()
        .filter_map(move |line| line.strip_suffix(ending)?.rsplit(' ').next())
}

/// Whether `output` has a summary such as `3 passed` or `pass 3`.
fn ran_a_passing_test(output: &str) -> bool {
    let words: Vec<_> = output
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let is_count = |word: &str| word.parse::<u32>().is_ok_and(|count| count > 0);
    words
        .windows(2)
        .any(|pair| (is_count(pair[0]) && pair[1] == "passed") || (pair[0] == "pass" && is_count(pair[1])))
}
