//! Maven, through the reports of Surefire and Failsafe.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::adapter::TestRunner;
use super::java::{self, JavaTestCase};
use super::junit;
use super::kind::{TestRunnerHook, TestRunnerKind};
use super::report::TestRunnerReport;
use super::request::TestRunnerRequest;
use super::results::TestResults;
use crate::model::scope::is_among;
use crate::proof::syntax::Language;

pub const MAVEN: TestRunnerKind = TestRunnerKind {
    key: "maven",
    name: "Maven",
    language: Some(Language::Java),
    hook: TestRunnerHook::Shim {
        programs: &["mvn", "mvnw"],
        script: include_str!("../../../config/hooks/maven.sh"),
    },
    abilities: &[],
};

/// The classes that Failsafe runs, and Surefire does not.
const INTEGRATION_TESTS: &str = "*IT *ITCase";
/// A selection leaves some modules with no test. A mutant or a planted failure is not written to please a linter.
const FOR_A_SELECTION: &str = "-DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false \
    -Dfailsafe.failIfNoSpecifiedTests=false -Dit.failIfNoSpecifiedTests=false -Dcheckstyle.skip -Dpmd.skip \
    -Dspotbugs.skip -Dspotless.check.skip -Dspring-javaformat.skip -Drat.skip";

/// The adapter for Maven.
pub struct MavenTestRunner;

impl TestRunner for MavenTestRunner {
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        let mut words = own.to_vec();
        let mut methods = BTreeMap::<_, Vec<_>>::new();
        for (class, method) in java::selected_methods(request) {
            methods.entry(class).or_default().push(method);
        }
        if !methods.is_empty() {
            words.retain(|word| !word.starts_with("-Dtest=") && !word.starts_with("-Dit.test="));
            for (property, is_for_failsafe) in [("test", false), ("it.test", true)] {
                // With no pattern at all, a plugin would run all of its tests.
                let mut patterns = vec!["NoSuchClass".to_owned()];
                for (class, methods) in &methods {
                    if is_among(INTEGRATION_TESTS, class) == is_for_failsafe {
                        patterns.push(format!("{class}#{}", methods.join("+")));
                    }
                }
                words.push(format!("-D{property}={}", patterns.join(",")));
            }
        }
        words.extend(FOR_A_SELECTION.split_whitespace().map(str::to_owned));
        words
    }

    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let output = java::output_of(report);
        let mut results = TestResults {
            faults: java::compiler_errors(report, &output),
            is_cut_short: output.contains("The forked VM terminated without"),
            ..TestResults::default()
        };
        let reports = report.read("reports")?;
        let files: BTreeMap<_, _> = reports
            .split('\u{1}')
            .filter_map(|file| file.split_once('\n'))
            .collect();
        for (path, xml) in files {
            let module = path.rsplit_once("/target/").map_or(".", |(module, _)| module);
            for case in junit::parse_with_nameless(xml)? {
                let case = JavaTestCase {
                    module,
                    class: &case.class,
                    name: &case.name,
                    outcome: case.outcome,
                    detail: case.detail,
                };
                case.add_to(&mut results, report);
            }
        }
        let has_run = !results.tests.is_empty() || !results.faults.is_empty() || results.is_cut_short;
        ensure!(has_run || report.exit_code == Some(0), "it ran no test");
        Ok(results)
    }
}
