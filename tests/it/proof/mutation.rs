//! Mutants that share a runner or a build get the fates that a fresh start gives them.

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

/// Returns the mutation check of a change to a runner's project, and the purposes of the runs that it made.
fn mutants_and_runs(world: &World, flags: &[&str]) -> (Value, Vec<String>) {
    let ran = world.autocode(&[&["verify", "--json"], flags].concat()).exits(0);
    let runs = ran.stderr.lines().filter(|line| line.contains("mutant"));
    (ran.json()["mutation_check"].take(), runs.map(str::to_owned).collect())
}

#[test]
#[ignore = "slow"]
fn the_mutants_of_go_and_rust_share_one_build_and_only_those_that_cannot_get_their_own() {
    let go = r#"
        printf 'const Limit = 10\nfunc Fee(weight int, _ bool, more ...int) (fee int, err error) {\n\tfee, extra := weight*2, 5\n\tif weight > Limit {\n\t\treturn\n\t}\n\treturn weight + extra, nil\n}\n' >> calc.go
        printf 'func Label(name string) string {\n\tif name == "" {\n\t\treturn "none"\n\t}\n\treturn name + name\n}\n' >> calc.go
        printf 'func Spare(a int) int {\n\treturn a + 1\n}\n' >> calc.go
        printf 'package calc\nimport "testing"\nfunc TestFee(t *testing.T) {\n\tlow, _ := Fee(10, true)\n\thigh, _ := Fee(12, true)\n\tif low != 15 || high != 24 {\n\t\tt.Fail()\n\t}\n}\n' > fee_test.go
        printf 'func TestLabel(t *testing.T) {\n\tif Label("a") != "aa" {\n\t\tt.Fail()\n\t}\n}\n' >> fee_test.go"#;
    let rust = r#"
        printf 'const LIMIT: u32 = 10;\npub fn fee(weight: u32) -> u32 {\n    if weight > LIMIT { weight * 2 } else { weight + 5 }\n}\n' >> $lib
        printf 'pub fn label(name: &str) -> String {\n    if name == "" {\n        return "none".into();\n    }\n    name.to_owned() + name\n}\n' >> $lib
        printf 'pub fn spare(a: u32) -> u32 {\n    a + 1\n}\n' >> $lib
        mkdir core/tests; printf '#[test]\nfn fees() {\n    assert_eq!((calc::fee(10), calc::fee(12)), (15, 24));\n}\n' > core/tests/fees.rs
        printf '#[test]\nfn labels() {\n    assert_eq!(calc::label("a"), "aa");\n}\n' >> core/tests/fees.rs"#;
    for (runner, change) in [("go", go), ("cargo", rust)] {
        let (check, runs) = mutants_and_runs(&Project::named(runner).changed(change), &[]);
        assert_eq!(
            (&check["caught"], &check["unviable"]),
            (&json!(6), &json!(1)),
            "{runner}: {check}"
        );
        let survivors = ["10 to 11", "\"none\" to \"XXnone\"", "+ to -", "1 to 2"];
        assert_eq!(texts_under(&check["survived"], "change"), survivors, "{runner}");
        // Only the constant is outside of a function.
        let own_builds: Vec<_> = runs.iter().filter(|run| run.contains(" of 11")).collect();
        assert!(
            matches!(own_builds[..], [only] if only.contains("mutant 1 of")),
            "{runner}: {runs:#?}"
        );
    }
}

#[test]
#[ignore = "slow"]
fn a_project_that_its_set_up_builds_gets_its_mutants_from_one_further_set_up() {
    let project = Project::named("node");
    let world = project.world();
    world.sh("git rm -rq .; mkdir -p src; echo dist > .gitignore; echo 'exports.zero = 0' > src/fees.js");
    world.commit();
    world.sh(r#"echo 'exports.fee = (weight) => weight > 10 ? weight * 2 : weight + 5' >> src/fees.js
        echo 'require("node:test")("fees", () => require("node:assert").deepEqual([10, 12].map(require("./dist/fees.js").fee), [15, 24]))' > fees.test.js"#);
    let flags = [
        "--setup-command",
        "mkdir dist; cp src/* dist",
        "--test-command",
        "node --test",
    ];
    let (check, runs) = mutants_and_runs(&world, &flags);
    assert_eq!((&check["caught"], &check["not_run"]), (&json!(5), &json!(0)), "{check}");
    assert_eq!(texts_under(&check["survived"], "change"), ["10 to 11"]);
    assert!(runs.iter().all(|run| !run.contains(" of 6")), "{runs:#?}");
}

#[test]
#[ignore = "slow"]
fn pytests_survivors_need_no_start_of_their_own_and_a_mutant_that_loops_is_stopped() {
    let change = r"printf 'def steps(n):\n    while n > 0:\n        n = n - 2\n    return n\n' > steps.py
        printf 'import steps\ndef test_steps():\n    assert steps.steps(4) == 0\n' > tests/test_steps.py; rm pyproject.toml";
    let (check, runs) = mutants_and_runs(&Project::named("pytest").changed(change), &[]);
    assert_eq!((&check["caught"], &check["timeout"]), (&json!(3), &json!(1)), "{check}");
    assert_eq!(texts_under(&check["survived"], "change"), ["0 to 1"]);
    assert!(runs.iter().all(|run| !run.contains(" of 5")), "{runs:#?}");
}

#[test]
#[ignore = "slow"]
fn jest_catches_mutants_after_one_start_and_goes_on_after_one_that_ends_its_process() {
    let change = r#"echo 'const LIMIT = 10
        exports.fee = (weight) => {
          if (weight === 7) process.kill(process.pid, "SIGKILL")
          return weight > LIMIT ? weight * 2 : weight + 5
        }' > fees.js
        echo 'it("fees", () => expect([10, 12].map(require("./fees").fee)).toEqual([15, 24]))' > fees.test.js"#;
    let (check, runs) = mutants_and_runs(&Project::named("jest").changed(change), &[]);
    let survivors = ["10 to 11", "7 to 8"];
    assert_eq!(texts_under(&check["survived"], "change"), survivors, "{check}");
    assert_eq!(check["caught"], 5, "{check}");
    let own_starts = runs.iter().filter(|run| run.contains(" of 8")).count();
    assert_eq!(own_starts, survivors.len() + 1, "{runs:#?}");
}

#[test]
#[ignore = "slow"]
fn jests_mutants_share_a_start_whatever_the_command_says_of_workers() {
    let change = r#"echo 'exports.fee = (weight) => weight * 2' > fees.js
        echo 'it("fees", () => expect(require("./fees").fee(12)).toBe(24))' > fees.test.js"#;
    let world = Project::named("jest").changed(change);
    for command in ["jest -i --forceExit", "jest --maxWorkers 2"] {
        let (check, runs) = mutants_and_runs(&world, &["--test-command", command]);
        assert_eq!(check["survived"], json!([]), "{check}");
        assert!(check["caught"].as_u64() > Some(1), "{check}");
        assert!(runs.iter().all(|run| !run.contains("mutant 1 of")), "{runs:#?}");
    }
}

#[test]
#[ignore = "slow"]
fn a_snapshot_that_jest_writes_for_itself_catches_no_mutant() {
    let change = r#"echo 'exports.fee = (weight) => weight * 2' > fees.js
        echo 'it("fees", () => expect(require("./fees").fee(3)).toMatchSnapshot())' > fees.test.js"#;
    let report = verify(&Project::named("jest").changed(change), &[]);
    let check = &report["mutation_check"];
    assert_eq!(
        (&check["caught"], items(&check["survived"]).len()),
        (&json!(0), 2),
        "{check}"
    );
}
