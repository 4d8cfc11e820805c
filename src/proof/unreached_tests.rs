//! Finds the tests that a crash on both sides kept from ever being reported.

use anyhow::Result;

use super::change::ChangeSide;
use super::runners::results::TestResults;
use crate::model::proof_record::{TestId, TestOutcome};
use crate::model::scope::split;

/// A panic ends all the tests of a Go package, and those after it are known only from the source.
pub fn behind_a_panic(side: &ChangeSide, results: &TestResults) -> Result<Vec<TestId>> {
    let mut found = Vec::new();
    for (crashed, case) in &results.tests {
        if !crashed.suite.starts_with("go") || case.outcome != TestOutcome::Broken {
            continue;
        }
        let is_of_its_package =
            |path: &&str| path.ends_with("_test.go") && case.homes.iter().any(|home| home == split(path).0);
        let sources = side.parse(side.entries.keys().map(String::as_str).filter(is_of_its_package))?;
        for definition in sources.values().flat_map(|source| source.tests()) {
            found.push(TestId {
                name: definition.title,
                ..crashed.clone()
            });
        }
    }
    Ok(found)
}
