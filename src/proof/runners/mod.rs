//! Test runners: how a call of each is seen, how it is narrowed to some tests, and how its report is read.

pub mod adapter;
pub mod arguments;
mod bun;
pub mod call;
mod cargo;
mod ctest;
mod go;
mod gradle;
mod java;
mod jest;
pub mod junit;
pub mod kind;
mod maven;
mod nextest;
mod node;
mod node_modules;
mod phpunit;
mod python;
mod records;
pub mod report;
pub mod request;
pub mod results;
mod rspec;
pub mod tap;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use adapter::TestRunner;
use kind::TestRunnerKind;

/// Each runner with the code that drives it. Where two runners share a program, their scripts run in this order.
pub const KNOWN_RUNNERS: &[(&TestRunnerKind, &dyn TestRunner)] = &[
    (&bun::BUN, &bun::BunTestRunner),
    (&cargo::CARGO, &cargo::CargoTestRunner),
    (&ctest::CTEST, &ctest::CtestTestRunner),
    (&go::GO, &go::GoTestRunner),
    (&gradle::GRADLE, &gradle::GradleTestRunner),
    (&jest::JEST, &jest::JestTestRunner { is_vitest: false }),
    (&jest::VITEST, &jest::JestTestRunner { is_vitest: true }),
    (&junit::JUNIT, &junit::JunitTestRunner),
    (&maven::MAVEN, &maven::MavenTestRunner),
    (&nextest::NEXTEST, &nextest::NextestTestRunner),
    (&node::NODE, &node::NodeTestRunner),
    (&node_modules::AVA, &node_modules::NodeModuleTestRunner),
    (&node_modules::MOCHA, &node_modules::NodeModuleTestRunner),
    (&node_modules::PLAYWRIGHT, &node_modules::NodeModuleTestRunner),
    (&node_modules::TAPE, &node_modules::NodeModuleTestRunner),
    (&phpunit::PHPUNIT, &phpunit::PhpunitTestRunner),
    (&python::PYTEST, &python::PythonTestRunner),
    (&python::UNITTEST, &python::PythonTestRunner),
    (&rspec::RSPEC, &rspec::RspecTestRunner),
    (&tap::TAP, &tap::TapTestRunner),
];

/// The runner that a hook calls `key`.
pub fn with_key(key: &str) -> Option<&'static TestRunnerKind> {
    KNOWN_RUNNERS
        .iter()
        .map(|(runner, _)| *runner)
        .find(|runner| runner.key == key)
}

pub fn adapter_for(runner: &TestRunnerKind) -> &'static dyn TestRunner {
    let known = KNOWN_RUNNERS.iter().find(|(known, _)| known.key == runner.key);
    known.expect("every runner is listed").1
}

/// A runner is stored as its key.
impl Serialize for TestRunnerKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.key)
    }
}

impl<'de> Deserialize<'de> for &'static TestRunnerKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_key(&String::deserialize(deserializer)?).ok_or(D::Error::custom("no such test runner"))
    }
}
