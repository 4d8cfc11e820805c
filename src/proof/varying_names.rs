//! Gives a lasting name to a test whose own is new in each run, as one with a UUID or the time in it is.

use std::collections::{BTreeMap, BTreeSet};

use super::runners::results::{TestResults, VARYING_PART, own_name};
use crate::model::proof_record::TestId;

/// The form of a test's name that has a part which is new in each run.
#[derive(Clone)]
pub struct VaryingTestName {
    suite: String,
    unit: String,
    /// What stands before the part that varies.
    start: String,
    /// What stands after that part.
    end: String,
    /// Whether that part held a digit in both runs.
    has_digits: bool,
    /// The unit's names that were the same in both runs.
    fixed: BTreeSet<String>,
}

impl VaryingTestName {
    fn fits(&self, id: &TestId) -> bool {
        let middle = id
            .name
            .strip_prefix(&self.start)
            .and_then(|rest| rest.strip_suffix(&self.end));
        id.suite == self.suite
            && id.unit == self.unit
            && !self.fixed.contains(&id.name)
            && middle.is_some_and(|middle| !self.has_digits || has_a_digit(middle))
    }
}

/// The tests of `one` that `other` lacks, by their suite and unit, and in the order in which they ran.
fn only_in<'a>(one: &'a TestResults, other: &TestResults) -> BTreeMap<(&'a String, &'a String), Vec<&'a str>> {
    let mut missing: Vec<_> = one
        .tests
        .iter()
        .filter(|(id, _)| !other.tests.contains_key(id))
        .collect();
    missing.sort_by_key(|(_, case)| case.position);
    let mut units = BTreeMap::<_, Vec<_>>::new();
    for (id, _) in missing {
        units.entry((&id.suite, &id.unit)).or_default().push(own_name(&id.name));
    }
    units
}

/// Whether some unit has both lost a name and gained one between two runs.
pub fn may_differ_by_chance(one: &TestResults, other: &TestResults) -> bool {
    let gained = only_in(other, one);
    only_in(one, other).keys().any(|unit| gained.contains_key(unit))
}

/// Whether a name that only `candidate` has holds a long run of digits or hex, or a time of day.
pub fn has_a_new_random_name(base: &TestResults, candidate: &TestResults) -> bool {
    let looks_random = |name: &str| {
        let mut runs = name.split(|c: char| !c.is_ascii_hexdigit() && c != ':');
        runs.any(|run| run.len() >= 8 && has_a_digit(run))
    };
    only_in(candidate, base).into_values().flatten().any(looks_random)
}

/// Finds the names that vary, by comparing two runs of one revision.
pub fn learn(first: &TestResults, second: &TestResults) -> Vec<VaryingTestName> {
    let mut found = Vec::new();
    let others = only_in(second, first);
    for ((suite, unit), names) in only_in(first, second) {
        let Some(others) = others.get(&(suite, unit)).filter(|others| others.len() == names.len()) else {
            continue;
        };
        let fixed = first
            .tests
            .keys()
            .filter(|id| id.unit == *unit && second.tests.contains_key(id));
        let fixed: BTreeSet<_> = fixed.map(|id| own_name(&id.name).to_owned()).collect();
        for (one, other) in names.iter().zip(others) {
            let (start, end) = common_ends(one, other);
            let has_digits = [one, other]
                .iter()
                .all(|name| has_a_digit(&name[start.len()..name.len() - end.len()]));
            found.push(VaryingTestName {
                suite: suite.clone(),
                unit: unit.clone(),
                start,
                end,
                has_digits,
                fixed: fixed.clone(),
            });
        }
    }
    // The narrowest form that fits a name is the one that counts.
    found.sort_by_key(|name| usize::MAX - name.start.len() - name.end.len());
    found
}

/// Tests that end up with one name are told apart by their order, like any others.
pub fn rename(results: &mut TestResults, varying: &[VaryingTestName]) {
    if varying.is_empty() {
        return;
    }
    for (mut id, case) in results.take_tests() {
        if let Some(name) = varying
            .iter()
            .find(|name| name.fits(&id) && !id.name.contains(VARYING_PART))
        {
            id.name = format!("{}{VARYING_PART}{}", name.start, name.end);
        }
        results.add(id, case);
    }
}

/// The whole words that two names start and end with. A number beside the difference, such as a date, may vary too.
fn common_ends(one: &str, other: &str) -> (String, String) {
    fn words(name: &str) -> Vec<&str> {
        let breaks = name
            .match_indices([' ', '[', ']', '(', ')', '/'])
            .flat_map(|(at, _)| [at, at + 1]);
        let cuts: Vec<_> = [0].into_iter().chain(breaks).chain([name.len()]).collect();
        cuts.windows(2)
            .map(|cut| &name[cut[0]..cut[1]])
            .filter(|word| !word.is_empty())
            .collect()
    }
    let one = words(one);
    let other = words(other);
    let mut start = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let mut end = one[start..]
        .iter()
        .rev()
        .zip(other[start..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    while start >= 2 && one[start - 1] == " " && has_a_digit(one[start - 2]) {
        start -= 2;
    }
    while end >= 2 && one[one.len() - end] == " " && has_a_digit(one[one.len() - end + 1]) {
        end -= 2;
    }
    (one[..start].concat(), one[one.len() - end..].concat())
}

fn has_a_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::proof_record::TestOutcome;
    use crate::proof::runners::results::TestResult;

    fn run(names: &[&str]) -> TestResults {
        let mut results = TestResults::default();
        for name in names {
            let id = TestId {
                name: name.to_string(),
                ..TestId::default()
            };
            results.add(
                id,
                TestResult::new(TestOutcome::Passed, String::new(), String::new(), Vec::new()),
            );
        }
        results
    }

    #[test]
    fn only_the_part_that_varies_is_replaced_and_a_fixed_neighbour_keeps_its_name() {
        let first = run(&["key[a-1]", "key[3f2a-9]", "key[77b0-1]", "at 2026-12-30 08:00:01 works"]);
        let second = run(&["key[a-1]", "key[3e11-2]", "key[0c0c-4]", "at 2026-12-30 08:00:02 works"]);
        let mut third = run(&[
            "key[a-1]",
            "key[new]",
            "key[5]",
            "key[6]",
            "at 2026-12-31 09:10:00 works",
        ]);
        rename(&mut third, &learn(&first, &second));
        assert_eq!(
            third.tests.keys().map(|id| id.name.as_str()).collect::<Vec<_>>(),
            [
                "at <varies> works",
                "key[<varies>]",
                "key[<varies>] (same name, 2)",
                "key[a-1]",
                "key[new]"
            ]
        );
    }
}
