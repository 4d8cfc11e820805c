//! PHPUnit, through its JUnit report.

use anyhow::Result;

use super::adapter::TestRunner;
use super::arguments::{escaped, without};
use super::junit;
use super::kind::{TestRunnerHook, TestRunnerKind};
use super::report::TestRunnerReport;
use super::request::TestRunnerRequest;
use super::results::{TestResult, TestResults};

pub const PHPUNIT: TestRunnerKind = TestRunnerKind {
    key: "phpunit",
    name: "phpunit",
    language: None,
    hook: TestRunnerHook::Shim {
        // Composer's `vendor/bin/phpunit` finds `php` on PATH.
        programs: &["php", "phpunit"],
        script: SCRIPT,
    },
    abilities: &[],
};

const SCRIPT: &str = r#"
case " $name $* " in
    *" --version "* | *" --list-"*) ;;
    *[\ /]phpunit\ * | *[\ /]phpunit.phar\ *)
        begin_call phpunit "$@"
        . "$ordered_arguments"
        eval "$(without '--stop-on-defect --stop-on-error --stop-on-failure' --log-junit "$@")"
        # No option overrules a `stopOnFailure` in the settings, so it is taken out of the copy's.
        for file in phpunit*.xml*; do
            command -p grep -qs stopOn "$file" || continue
            settings=$(command -p sed -E 's/stopOn[A-Za-z]+ *= *"[a-z]*"//g' "$file") && printf '%s\n' "$settings" >"$file"
        done
        run_call "$@" --log-junit "$call/junit.xml"
        ;;
esac
"#;

/// What follows the name of a test that has a data provider.
const DATA_SET: &str = " with data set ";

/// The adapter for PHPUnit.
pub struct PhpunitTestRunner;

fn method_of(name: &str) -> &str {
    name.split_once(DATA_SET).map_or(name, |(method, _)| method)
}

impl TestRunner for PhpunitTestRunner {
    fn arguments(&self, own: &[String], request: &TestRunnerRequest) -> Vec<String> {
        if request.names().is_empty() {
            return own.to_vec();
        }
        let methods: Vec<_> = request.names().into_iter().map(method_of).map(escaped).collect();
        let mut words = without(own, &[], &["--filter"]);
        words.push(format!("--filter=/^({})\\b/", methods.join("|")));
        words
    }

    fn read(&self, report: &TestRunnerReport, _: &str) -> Result<TestResults> {
        let mut results = TestResults::default();
        for case in junit::parse(&report.read("junit.xml")?)? {
            let unit = report.relative(&case.file);
            let name = format!("{}::{}", case.class.replace('.', "\\"), case.name);
            let title = method_of(&case.name).to_owned();
            let id = report.id(unit.clone(), name);
            results.add(id, TestResult::new(case.outcome, case.detail, title, vec![unit]));
        }
        Ok(results)
    }
}
