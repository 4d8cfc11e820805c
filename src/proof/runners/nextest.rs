//! `cargo nextest run`, through the JSON events that it prints. Where its JUnit report goes is the project's to set.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::adapter::TestRunner;
use super::arguments::{any_of, split_at, without};
use super::cargo::{compiler_error, targets_of, title_of};
use super::kind::{TestRunnerAbility, TestRunnerHook, TestRunnerKind};
use super::report::TestRunnerReport;
use super::request::TestRunnerRequest;
use super::results::{TestResult, TestResults};
use crate::model::proof_record::TestOutcome;
use crate::model::scope::split;
use crate::proof::syntax::Language;

pub const NEXTEST: TestRunnerKind = TestRunnerKind {
    key: "nextest",
    name: "cargo nextest",
    language: Some(Language::Rust),
    hook: TestRunnerHook::Shim {
        programs: &["cargo"],
        script: SCRIPT,
    },
    abilities: &[TestRunnerAbility::IsolatesUnits],
};

/// An older nextest does not pass Cargo's messages on, and is left as a step with no names.
const SCRIPT: &str = r#"
case " $* " in
    *" nextest run "* | *" nextest r "*)
        if "$real" nextest run --help 2>&1 | command -p grep -q -e --cargo-message-format; then
            build_if_told "$@" --no-run
            begin_call nextest "$@"
            . "$ordered_arguments"
            eval "$(without '--fail-fast --no-fail-fast --ff --nff' '--max-fail --message-format --cargo-message-format' "$@")"
            is_attached=
            for word; do
                shift
                set -- "$@" "$word"
                case $is_attached$word in
                    run | r)
                        set -- "$@" --no-fail-fast --cargo-message-format=json --message-format=libtest-json
                        is_attached=yes
                        ;;
                esac
            done
            export NEXTEST_EXPERIMENTAL_LIBTEST_JSON=1 CARGO_TERM_COLOR=never
            run_call "$@"
        fi
        ;;
esac
"#;

/// The adapter for `cargo nextest run`.
pub struct NextestTestRunner;

impl TestRunner for NextestTestRunner {
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        if request.names().is_empty() {
            return own.to_vec();
        }
        let (options, harness) = split_at(own, "--");
        let mut words = without(options, &[], &["-E", "--filterset", "--filter-expr"]);
        words.push(format!("--filterset=test(/{}/)", any_of(request.names())));
        [&words, &["--".to_owned()][..], harness].concat()
    }

    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let log = report.read("output")?;
        let mut results = TestResults::default();
        // The folders of source for each name of a binary. A library and a program may share a name.
        let mut homes = BTreeMap::<String, Vec<String>>::new();
        let mut last_events = BTreeMap::new();
        for line in log.lines().filter(|line| line.starts_with('{')) {
            let Ok(event) = serde_json::from_str::<Value>(line) else {
                continue;
            };
            results.faults.extend(compiler_error(report, &event));
            for (_, target) in targets_of(report, &event) {
                let name = split(&target.unit).1.rsplit(':').next().unwrap_or_default();
                homes.entry(name.to_owned()).or_default().push(target.home);
            }
            if event["type"] == "test"
                && let Some(name) = event["name"].as_str()
            {
                // A test that was tried again has the count of its tries after its name.
                let name = name
                    .rsplit_once('#')
                    .filter(|(_, tries)| tries.parse::<u32>().is_ok())
                    .map_or(name, |(own, _)| own);
                last_events.insert(name.to_owned(), event);
            }
        }
        ensure!(
            !last_events.is_empty() || !results.faults.is_empty() || log.contains("0 tests run"),
            "it ran no test"
        );
        for (whole_name, event) in last_events {
            let Some((binary, name)) = whole_name.split_once('$') else {
                continue;
            };
            let detail = event["stdout"].as_str().unwrap_or_default().to_owned();
            let outcome = match event["event"].as_str() {
                Some("ok") => TestOutcome::Passed,
                // An ignored test may be announced and never mentioned again.
                Some("ignored" | "started") => TestOutcome::Skipped,
                _ if detail.contains("assertion") => TestOutcome::Failed,
                _ => TestOutcome::Broken,
            };
            let own_homes = binary.rsplit("::").next().and_then(|name| homes.get(name));
            let own_homes = own_homes.cloned().unwrap_or(vec![String::new()]);
            let case = TestResult::new(outcome, detail, title_of(name).to_owned(), own_homes);
            results.add(report.id(binary.to_owned(), name.to_owned()), case);
        }
        Ok(results)
    }
}
