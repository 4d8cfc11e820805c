//! Reads what the copies of the tests recorded.
//!
//! The observers write one line for each event to the file that `AUTOCODE_PROBE_LOG` names. Tabs part its fields: the
//! copy's number, the site, a kind, and any values.
//!
//! | Kind | Means |
//! | --- | --- |
//! | `began` | A case began: the test itself, a row of its table, or a subtest |
//! | `saw` | An assertion would have looked at these values |
//! | `raised` | A statement ended with this error |

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::proof::syntax::observed::WHOLE_TEST;

/// What an answer starts with if it is an error.
pub const RAISES: &str = "raises ";
/// The answer of a statement that recorded nothing.
const NO_ERROR: &str = "no error";
/// A failed assertion in a helper says no more than this, so two of them may have failed on different results.
const BARE_FAILURES: [&str; 5] = [
    "assertion failed: ",
    "False is not true",
    "True is not false",
    "falsy value",
    "false == true",
];

/// What differs between two runs or two copies of the same code: an address, or the ending of a copy's name.
static ACCIDENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"( at )?0x[0-9a-fA-F]{9,}|_probe_?\d+").expect("the pattern is valid"));

/// One value that a test looks at, at the same point in each of its copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObservedPoint {
    pub case: usize,
    pub site: usize,
    /// How often the case had passed the site before.
    pub turn: usize,
    pub operand: usize,
}

/// What one case recorded at each site, in turn.
type CaseRecords = BTreeMap<usize, Vec<Result<Vec<String>, String>>>;

/// All that the copies recorded in one run.
#[derive(Default)]
pub struct ProbeObservations(BTreeMap<usize, Vec<CaseRecords>>);

impl ProbeObservations {
    /// The tests could have written anything to the log, so a line that makes no sense is passed over.
    pub fn read(log: &str) -> ProbeObservations {
        let mut copies = BTreeMap::<usize, Vec<CaseRecords>>::new();
        for line in log.lines() {
            let fields: Vec<_> = line.split('\t').collect();
            let [copy, site, kind, values @ ..] = &fields[..] else {
                continue;
            };
            let (Ok(copy), Ok(site)) = (copy.parse(), site.parse()) else {
                continue;
            };
            let cases = copies.entry(copy).or_default();
            let mut values = values.iter().map(|value| without_accidents(value));
            let record = match *kind {
                "began" => {
                    cases.push(CaseRecords::new());
                    continue;
                }
                "saw" => Ok(values.collect()),
                _ => Err(values.next().unwrap_or_default()),
            };
            if let Some(case) = cases.last_mut() {
                case.entry(site).or_default().push(record);
            }
        }
        ProbeObservations(copies)
    }

    pub fn has_run(&self, copy: usize) -> bool {
        self.0.contains_key(&copy)
    }

    /// The points at which a copy recorded something.
    pub fn points(&self, copy: usize) -> Vec<ObservedPoint> {
        let mut points = Vec::new();
        for (case, sites) in self.0.get(&copy).into_iter().flatten().enumerate() {
            for (&site, records) in sites {
                for (turn, record) in records.iter().enumerate() {
                    let operands = 0..record.as_ref().map_or(1, Vec::len);
                    points.extend(operands.map(|operand| ObservedPoint {
                        case,
                        site,
                        turn,
                        operand,
                    }));
                }
            }
        }
        points
    }

    /// What a copy got at `point`. It is `None` if that case did not run, or if its failure does not say what it got.
    pub fn answer(&self, copy: usize, point: ObservedPoint) -> Option<String> {
        let case = self.0.get(&copy)?.get(point.case)?;
        let own = case.get(&point.site).and_then(|records| records.get(point.turn));
        match own.or_else(|| case.get(&WHOLE_TEST)?.iter().find(|record| record.is_err())) {
            Some(Ok(values)) => values.get(point.operand).cloned(),
            Some(Err(error)) if is_bare(error) => None,
            Some(Err(error)) => Some(format!("{RAISES}{error}")),
            None => Some(NO_ERROR.to_owned()),
        }
    }

    /// The answer of the first of two copies that have the same inputs, if the second agrees with it.
    pub fn steady_answer(&self, first_copy: usize, point: ObservedPoint) -> Option<String> {
        let answer = self.answer(first_copy, point)?;
        (self.answer(first_copy + 1, point)? == answer).then_some(answer)
    }
}

fn without_accidents(value: &str) -> String {
    if value.contains("0x") || value.contains("_probe") {
        ACCIDENT.replace_all(value, "").into_owned()
    } else {
        value.to_owned()
    }
}

fn is_bare(error: &str) -> bool {
    error == "AssertionError: " || BARE_FAILURES.iter().any(|failure| error.contains(failure))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_that_was_not_reached_has_the_error_that_ended_its_test() {
        let log = "0\t0\tbegan\n0\t7\tsaw\t1\t<A at 0x7f0011223344>\nnonsense\n1\t0\tbegan\n1\t0\traised\tE\n\
                   2\t0\tbegan\n2\t7\traised\tAssertionError: \n";
        let seen = ProbeObservations::read(log);
        let point = seen.points(0)[1];
        let answers = [0, 1, 2, 3].map(|copy| seen.answer(copy, point));
        assert_eq!(answers, [Some("<A>".into()), Some("raises E".into()), None, None]);
        assert_eq!(seen.steady_answer(0, point), None);
    }
}
