//! Mutants that are tried in forks of one runner get the fates that a fresh start gives them.

use super::*;

const FEES: &str = concat!(
    "LIMIT = 10\n\n",
    "def rate(extra):\n",
    "    return 2 + extra\n\n",
    "def zero():\n",
    "    yield 0\n\n",
    "RATE, ZERO = rate(0), zero()\n\n",
    "class Fees:\n",
    "    def of(self, weight):\n",
    "        if weight > LIMIT:\n",
    "            return weight * RATE\n",
    "        return weight + 5\n",
);
const LATE: &str = "def tax(price):\n    return price * 3 + 1\n";

/// Runs `verify` with `also` added to the test file. Returns the mutation check, and how many times the runner was
/// started.
fn run_mutation_check(runner: &str, also: &str) -> (Value, usize) {
    let test = format!(
        "import os, subprocess, sys, threading, unittest\n\
         from fees import Fees, ZERO\n\
         of = Fees().of\n\
         class T(unittest.TestCase):\n    \
         def test_fees(self):\n        \
         self.assertEqual((of(10), of(12), next(ZERO)), (15, 24, 0))\n        \
         subprocess.check_call([sys.executable, '-c', 'import late; assert late.tax(2) == 7'])\n\
         {also}"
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
    let (forked, starts) = run_mutation_check("unittest", "");
    assert_eq!(forked["caught"], 11);
    assert_eq!(texts_under(&forked["survived"], "change"), ["10 to 11", "+ to -"]);
    let leaves_a_file = "    def setUp(self):\n        os.mkdir('left')\n";
    let starts_a_thread = "threading.Thread(target=threading.Event().wait, daemon=True).start()\n";
    for obstacle in [leaves_a_file, starts_a_thread] {
        let (afresh, more_starts) = run_mutation_check("unittest", obstacle);
        assert_eq!(afresh, forked, "{afresh} after {more_starts} starts");
        assert!(more_starts > starts, "{afresh} after {more_starts} starts");
    }
    assert_eq!(run_mutation_check("pytest", "").0, forked);
}
