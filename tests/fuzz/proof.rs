//! Fuzzes the arguments and the reports of test runners, and the source that a proof reads and rewrites.

use std::collections::BTreeSet;
use std::fs;
use std::hint::black_box;

use tempfile::TempDir;

use super::change::harness;
use super::runners::adapter::TestRunner;
use super::runners::report::TestRunnerReport;
use super::runners::request::{TestRunMode, TestRunnerRequest};
use super::syntax::ParsedSource;
use super::{baseline, coverage, runners};
use crate::fuzz;
use crate::model::proof_record::TestId;

const JUNIT: &str = r#"<?xml version="1.0"?>
<testsuites><testsuite name="s"><testcase classname="a" name="b[1]" file="a.js"><failure message="no">1 &lt; 2</failure></testcase>
<testcase name="c"><skipped/></testcase></testsuite></testsuites>"#;

fn adapter_of(key: &str) -> &'static dyn TestRunner {
    runners::adapter_for(runners::with_key(key).unwrap())
}

fn report_in(files: &TempDir, runner: &str) -> TestRunnerReport {
    TestRunnerReport {
        suite: runner.to_owned(),
        dir: String::new(),
        folder: files.path().into(),
        root: "/r".into(),
        exit_code: Some(1),
    }
}

/// Gives each input to `read` both as the log of a call of `runner` and as the report file that is called `name`.
fn fuzz_runner_output(runner: &'static str, name: &'static str, seed: &str, read: fn(&TestRunnerReport, &str) -> bool) {
    let files = TempDir::new().unwrap();
    fuzz::text(&[seed], move |text| {
        fs::write(files.path().join(name), text).unwrap();
        read(&report_in(&files, runner), text)
    });
}

/// Reads test results, and builds the arguments that would run those tests again. Returns whether any test failed.
fn read_results(report: &TestRunnerReport, log: &str) -> bool {
    let adapter = adapter_of(&report.suite);
    let Ok(results) = adapter.read(report, log) else {
        return false;
    };
    let only = results.tests.keys().collect();
    let request = TestRunnerRequest {
        files: std::path::Path::new("/job"),
        only,
        mode: TestRunMode::Plain,
        folder: report.folder.clone(),
        root: &report.root,
    };
    adapter.arguments(&[], &request);
    for id in results.tests.keys() {
        black_box(results.detail(id));
    }
    results.count().failed > 0
}

/// Reads a coverage report, and returns whether it names any line.
fn read_covered_lines(report: &TestRunnerReport, _: &str) -> bool {
    let mut lines = Default::default();
    if let Ok(lcov) = adapter_of(&report.suite).read_coverage(report) {
        coverage::read(report, &lcov, &mut lines);
    }
    !lines.is_empty()
}

#[test]
fn cargo() {
    let seed = r#"{"reason":"compiler-artifact","manifest_path":"/r/Cargo.toml","target":{"name":"a","kind":["lib"],"src_path":"/r/src/lib.rs"},"profile":{"test":true},"executable":"/t/a-1"}
{"reason":"compiler-message","message":{"level":"error","message":"no","spans":[{"is_primary":true,"file_name":"src/b.rs","line_start":3,"column_start":1}]}}
     Running unittests src/lib.rs (/t/a-1)
running 3 tests
test t::a ... ok
test t::b ... noise
test t::c - should panic ... FAILED
failures:
---- t::c stdout ----
assertion failed at src/lib.rs:9:5
failures:
    t::c
test result: FAILED. 2 passed; 1 failed
   Doc-tests a
running 1 test
test src/lib.rs - f (line 2) ... ignored
test result: ok. 0 passed
"#;
    fuzz_runner_output("cargo", "output", seed, read_results);
}

#[test]
fn go() {
    let seed = r#"{"Action":"run","Package":"m/a","Test":"TestA/b"}
{"Action":"output","Package":"m/a","Test":"TestA/b","Output":"a_test.go:9: wrong\n"}
{"Action":"fail","Package":"m/a","Test":"TestA/b"}
{"Action":"output","Package":"m/b","Output":"panic: no\n"}
{"Action":"fail","Package":"m/b"}
# m/c
c/c.go:3:1: undefined: x
"#;
    fuzz_runner_output("go", "output", seed, read_results);
}

#[test]
fn jest_and_vitest() {
    let seed = r#"{"testResults": [
{"name": "/r/b.test.js", "status": "failed", "message": " ❯ b.test.js:1:8 at f (/r/c.js:2:3)", "assertionResults": []},
{"name": "/r/a.test.js", "status": "failed", "assertionResults": [
{"ancestorTitles": ["a"], "title": "b (1)", "status": "failed", "failureMessages": ["expect(1)"]}]}]}"#;
    fuzz_runner_output("vitest", "report", seed, read_results);
}

#[test]
fn our_probes_records() {
    let seed = r#"{"name": "t.py::a[1]", "unit": "t.py", "title": "a", "outcome": "failed", "detail": "assert 1 == 2"}
{"unit": "../u.py", "fault": "File \"/r/u.py\", line 3\nImportError: no"}
{"end": true}
"#;
    fuzz_runner_output("node", "report", seed, read_results);
}

#[test]
fn runners_that_write_junit() {
    for runner in ["bun", "ctest", "phpunit"] {
        fuzz_runner_output(runner, "junit.xml", JUNIT, read_results);
    }
}

#[test]
fn tap() {
    let seed = "# Subtest: a.js\n    not ok 1 - b\n      ---\n      at: x\n      ...\n    1..1\nnot ok 1 - a.js # time=1ms\n1..1\n";
    fuzz_runner_output("tap", "output", seed, read_results);
}

#[test]
fn junit() {
    fuzz_runner_output("junit", "junit.xml", JUNIT, read_results);
}

#[test]
fn lcov() {
    fuzz_runner_output(
        "pytest",
        "lcov.info",
        "SF:/r/a.py\nDA:1,2\nDA:30,0\nend_of_record\n",
        read_covered_lines,
    );
}

#[test]
fn gos_profile() {
    fuzz_runner_output(
        "go",
        "profile",
        "mode: set\nm/a.go:3.14,5.2 1 0\nm/a.go:7.1,9.2 2 1\n",
        read_covered_lines,
    );
}

#[test]
fn a_block_of_gos_counts_if_any_package_ran_it_and_an_endless_one_is_refused() {
    let files = TempDir::new().unwrap();
    let read = |profile| {
        fs::write(files.path().join("profile"), profile).unwrap();
        let report = report_in(&files, "go");
        adapter_of(&report.suite).read_coverage(&report).ok()
    };
    let lcov = read("a.go:3.1,4.2 1 7\na.go:6.1,6.9 1 0\na.go:3.1,4.2 1 0\n");
    assert_eq!(lcov.unwrap(), "SF:/r/a.go\nDA:3,1\nDA:4,1\nDA:6,0\n");
    assert_eq!(read("a.go:1.1,5000000.2 1 0\n"), None);
}

#[test]
fn a_log_matches_itself() {
    let seed = "⎯⎯ Failed Tests 1 ⎯⎯\n FAIL  a.test.js > sum\nAssertionError: 2\n ❯ f ../../node_modules/a.js:1:2 /r/a.test.js:3:9\n\
                ⎯⎯[1/1]⎯\n Test Files  1 failed (1)\n      Tests  1 failed | 2 passed | 1 skipped (4)\n   Duration  1s\n";
    fuzz::text(&[seed, JUNIT], |text| {
        let Ok(record) = baseline::read(text, Some("/r"), true) else {
            return false;
        };
        let comparison = baseline::compare(&record, &record).unwrap();
        assert_eq!(comparison.matching_failures.len(), record.failures.len());
        true
    });
}

#[test]
fn the_arguments_of_a_call() {
    let seeds = [
        "--import x --test -- vitest.mjs run --bail 1 -t a -- b",
        "test -coverpkg ./... ./... -args -- --exact",
    ];
    fuzz::text(&seeds, |line| {
        let arguments: Vec<_> = line.split(' ').map(str::to_owned).collect();
        let test = TestId {
            unit: "test:a".into(),
            name: line.to_owned(),
            ..TestId::default()
        };
        let request = TestRunnerRequest {
            files: std::path::Path::new("/job"),
            only: vec![&test],
            mode: TestRunMode::Measure(&[]),
            folder: "/f".into(),
            root: "/r".as_ref(),
        };
        let narrowed = |key| adapter_of(key).arguments(&arguments, &request);
        ["cargo", "go", "jest", "node", "vitest"]
            .into_iter()
            .all(|key| narrowed(key) != arguments)
    });
}

#[test]
fn manifests() {
    fuzz::text(
        &["[package]\nname = \"a\"\nautotests = false\n[lib]\ntest = false\n[[test]]\nname = \"t\"\n"],
        |text| {
            harness::with_test_settings_of("Cargo.toml", b"[package]\n[lib]\n", text.as_bytes());
            harness::with_test_settings_of("Cargo.toml", text.as_bytes(), b"[package]\n").is_some()
        },
    );
}

/// Parses each input as source, and runs every query that a proof or a fix would, as if every line had changed.
fn fuzz_source(path: &'static str, seed: &'static str) {
    fuzz::bytes(2, &[seed], move |bytes| {
        let Some(new) = ParsedSource::parse(path, bytes) else {
            return false;
        };
        let Some(old) = ParsedSource::parse(path, seed.as_bytes()) else {
            return false;
        };
        let lines: BTreeSet<_> = (1..=new.text.lines().count()).collect();
        new.spliced(new.mutants(&lines).into_iter().map(|mutant| mutant.splice));
        let wrong_results = new
            .product_functions()
            .into_iter()
            .flat_map(|function| function.wrong_results());
        black_box((
            new.spliced(wrong_results.flat_map(|one| one.splices)),
            new.documented_examples(),
            new.code_without_comments(),
        ));
        new.spliced(new.traps(&new.called_lines(&lines), &BTreeSet::new()));
        new.suspicions(&new.code_lines(&lines), &new.literals(&lines).into_iter().collect());
        for (source, other) in [(&new, &old), (&old, &new)] {
            black_box(source.with_tests_of(other));
            black_box(source.with_examples_of(other));
            black_box(source.capabilities(other));
        }
        let mut cuts = Vec::new();
        for line in 1..8 {
            cuts.extend(new.cut_at(line, Some(line), "no 'b'"));
        }
        cuts.extend(new.cut_import("no 'a'"));
        new.spliced(cuts);
        black_box(new.flattened());
        black_box(new.assertions());
        black_box(new.lines_of_functions());
        black_box(new.terms_on(&lines));
        black_box(new.functions());
        let shape_of = |source: &ParsedSource| source.shape(&source.ranges_around_tests(), &Default::default());
        black_box(shape_of(&old).is_kept_by(&shape_of(&new)));
        black_box(new.signatures());
        black_box(new.text_around_tests());
        !new.tests().is_empty()
    });
}

#[test]
fn source_is_read_unless_it_is_nested_past_the_limit() {
    let read = |text: String| {
        fuzz::ends(move || ParsedSource::parse("a.py", text.as_bytes()).map(|source| source.mutants(&[1].into()).len()))
    };
    let nested = |depth| format!("a = {}2{}\n", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(
        [nested(990), nested(1000), nested(990).repeat(25)].map(read),
        [Some(1), None, None]
    );
}

#[test]
fn python() {
    let seed = "from a import b, c\ndef f(x):\n    '>>> f(1)'\n    if x < 1 and not x:\n        return [(x + 2)]\n    g('é')\n\
                class TestA:\n    @mark\n    def test_a(self):\n        assert f(10) == 12\n";
    fuzz_source("a.py", seed);
}

#[test]
fn rust() {
    let seed = "use a::{b, c};\n/// ```\nfn f(x: u8) -> u8 { if x < 1 && !g(\"é\") { return (x + 2); } x }\n\
                mod m { fn h() {}\n#[cfg(test)]\nmod t {\n#[test]\nfn a() { assert_eq!(f(10), 12); } } }\n";
    fuzz_source("a.rs", seed);
}

#[test]
fn go_source() {
    let seed = "package a\nimport (\n\"a\"\n\"b\"\n)\nfunc F(x int) int { if x < 1 && !g(\"é\") { return (x + 2) }; x++; return x }\n\
                func TestA(t *testing.T) { t.Run(\"b\", func(t *testing.T) { t.Fatal(F(10)) }) }\n";
    fuzz_source("a_test.go", seed);
}

#[test]
fn typescript() {
    let seed = "import { b, c } from 'a'\nfunction f(x: number) { if (x < 1 && !g(`é${x}`)) { return [(x + 2)] } }\n\
                if (import.meta.vitest) { describe('a', () => {\ntest.each([1])('b %i', () => expect(f(10)).toBe(12)) }) }\n";
    fuzz_source("a.ts", seed);
}
