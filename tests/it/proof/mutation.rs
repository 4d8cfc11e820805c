//! Mutants that are tried in forks of one runner get the fates that a fresh start gives them.

use super::*;

const FEES: &str = "LIMIT = 10\n\ndef rate(extra):\n    return 2 + extra\n\ndef zero():\n    yield 0\n\nRATE, ZERO = rate(0), zero()\n\nclass Fees:\n    \
                    def of(self, weight):\n        if weight > LIMIT:\n            return weight * RATE\n        return weight + 5\n";
const LATE: &str = "def tax(price):\n    return price * 3 + 1\n";

/// The mutation check, and how many times the runner was started.
fn tried(runner: &str, also: &str) -> (Value, usize) {
    let test = format!(
        "import os, subprocess, sys, threading, unittest\nfrom fees import Fees, ZERO\nof = Fees().of\nclass T(unittest.TestCase):\n    \
         def test_fees(self):\n        self.assertEqual((of(10), of(12), next(ZERO)), (15, 24, 0))\n        \
         subprocess.check_call([sys.executable, '-c', 'import late; assert late.tax(2) == 7'])\n{also}"
    );
    let world = Project::named(runner).world();
    world
        .write("fees.py", FEES)
        .write("late.py", LATE)
        .write("tests/test_fees.py", test);
    let mut report = verify(&world, &[]);
    let mut check = report["mutation_check"].take();
    check["seconds"].take();
    let logs = fs::read_dir(format!("{}/proof", text(&report["log_dir"]))).unwrap();
    (check, logs.count())
}

#[test]
#[ignore = "slow"]
fn forks_agree_with_fresh_starts_and_tests_that_cannot_share_a_start_get_their_own() {
    let (forked, starts) = tried("unittest", "");
    assert_eq!(
        (&forked["caught"], each(&forked["survived"], "change")),
        (&json!(11), vec!["10 to 11", "+ to -"])
    );
    let leaves_a_file = "    def setUp(self):\n        os.mkdir('left')\n";
    let starts_a_thread = "threading.Thread(target=threading.Event().wait, daemon=True).start()\n";
    for obstacle in [leaves_a_file, starts_a_thread] {
        let (afresh, more_starts) = tried("unittest", obstacle);
        assert!(
            afresh == forked && more_starts > starts,
            "{afresh} after {more_starts} starts"
        );
    }
    assert_eq!(tried("pytest", "").0, forked);
}
