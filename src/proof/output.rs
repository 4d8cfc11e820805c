//! What the plain output of any suite shows: that it could not start, or that it ran tests.

use crate::model::receipt::Receipt;

/// Why the suite could not even start, if that is what its failure shows.
/// A missing module that the request names may be the very thing to build, so it does not count.
pub fn obstacle(receipt: &Receipt, output: &str, request: &str) -> Option<String> {
    const MISSING: [&str; 3] = ["No module named ", "Cannot find module ", "Cannot find package "];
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
    const NO_NETWORK: [&str; 7] = [
        "Could not resolve host",
        "failure in name resolution",
        "offline mode",
        "dial tcp: lookup",
        "EAI_AGAIN",
        "GOPROXY=off",
        "--offline was specified",
    ];
    if NO_NETWORK.iter().any(|phrase| output.contains(phrase)) {
        return Some("it downloads something, and only the set-up has the network".to_owned());
    }
    let names =
        MISSING.iter().flat_map(|phrase| output.split(phrase).skip(1)).flat_map(|rest| rest.split_whitespace().next());
    let request = request.to_lowercase();
    let mut names = names.map(|name| name.trim_matches(['\'', '"', ';']));
    // A dotted or relative name lies within something that was found, which is most likely the project itself.
    let missing =
        names.find(|name| !name.contains('.') && !name.starts_with('/') && !request.contains(&name.to_lowercase()))?;
    Some(format!("{missing} is not installed"))
}

pub fn ran_a_passing_test(output: &str) -> bool {
    let words: Vec<_> = output.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_count = |word: &str| word.parse::<u32>().is_ok_and(|count| count > 0);
    words.windows(2).any(|pair| (is_count(pair[0]) && pair[1] == "passed") || (pair[0] == "pass" && is_count(pair[1])))
}
