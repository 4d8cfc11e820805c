//! Finds the fixes of a batch that break some tests, by running only those tests on parts of the batch.

use super::attempt_inputs::FixAttemptInputs;
use super::error::FixError;
use super::execution;
use super::settling::FixBatch;
use super::suite_runs::FixCandidateCheck;
use super::verification::BrokenTests;
use crate::jobs::fix::rules::finding::ScanFinding;

/// Those of `fixes` that make the `broken` tests fail, each with its reason. There are none if those tests do not show
/// it by themselves.
pub fn find<'a>(
    inputs: FixAttemptInputs,
    check: &FixCandidateCheck,
    broken: &BrokenTests,
    fixes: &[&'a ScanFinding],
) -> Result<Vec<(&'a ScanFinding, String)>, FixError> {
    let mut verifier = check.open(check.before)?;
    let is_reached = if broken.are_the_first_tests {
        vec![true; fixes.len()]
    } else {
        execution::of_fixes(&mut verifier, &broken.baseline, &broken.tests, fixes)?
    };
    // The fixes whose code those tests never reach come first, and one run clears them all.
    let mut ordered: Vec<_> = is_reached.iter().zip(fixes).collect();
    ordered.sort_by_key(|(is_reached, _)| **is_reached);
    let mut likely_good = ordered.partition_point(|(is_reached, _)| !**is_reached);
    let mut ordered: Vec<_> = ordered.into_iter().map(|(_, finding)| *finding).collect();

    let mut failure_with = |fixes: &[&ScanFinding]| -> Result<Option<String>, FixError> {
        let mut revision = check.before.clone();
        if !fixes.is_empty() {
            revision = inputs.settle(&mut FixBatch::of(fixes.to_vec()))?.0.revision;
        }
        if broken.are_the_first_tests {
            revision = verifier
                .with_first_tests(check.first, &revision, Some(&broken.baseline))?
                .0;
        }
        Ok(verifier.first_failure(&revision, &broken.baseline, &broken.tests)?)
    };
    let mut culprits = Vec::new();
    loop {
        // The search only ever goes down from a count that fails, so the last failure is the culprit's.
        let mut last_failure = String::new();
        let fails = |count: usize| {
            let failure = failure_with(&ordered[..count])?;
            Ok(failure.map(|failure| last_failure = failure).is_some())
        };
        let Some(count) = fewest_that_fail(ordered.len(), likely_good, fails)? else {
            return Ok(culprits);
        };
        likely_good = count - 1;
        culprits.push((ordered.remove(likely_good), last_failure));
    }
}

/// A count that `fails`, where one fewer does not. `likely_good` is a count that is expected to pass.
fn fewest_that_fail(
    all: usize,
    likely_good: usize,
    mut fails: impl FnMut(usize) -> Result<bool, FixError>,
) -> Result<Option<usize>, FixError> {
    if !fails(all)? {
        return Ok(None);
    }
    let (mut good, mut bad) = (likely_good, all);
    if good == all || fails(good)? {
        (good, bad) = (0, likely_good);
        if bad == 0 || fails(0)? {
            return Ok(None);
        }
    }
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        if fails(middle)? {
            bad = middle;
        } else {
            good = middle;
        }
    }
    Ok(Some(bad))
}

#[cfg(test)]
mod tests {
    use super::fewest_that_fail;

    #[test]
    fn the_culprit_is_found_whatever_was_expected_and_none_is_where_the_tests_always_or_never_fail() {
        for likely_good in 0..=9 {
            for first_bad in 0..=10 {
                let found = fewest_that_fail(9, likely_good, |count| Ok(count >= first_bad)).unwrap();
                assert_eq!(found, (1..=9).contains(&first_bad).then_some(first_bad));
            }
        }
    }
}
