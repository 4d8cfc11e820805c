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

use kind::TestRunnerKind;

/// Where two runners share a program, their scripts run in this order.
pub const KNOWN_RUNNERS: &[&TestRunnerKind] = &[
    &bun::BUN,
    &cargo::CARGO,
    &ctest::CTEST,
    &go::GO,
    &gradle::GRADLE,
    &jest::JEST,
    &jest::VITEST,
    &junit::JUNIT,
    &maven::MAVEN,
    &nextest::NEXTEST,
    &node::NODE,
    &node_modules::AVA,
    &node_modules::MOCHA,
    &node_modules::PLAYWRIGHT,
    &node_modules::TAPE,
    &phpunit::PHPUNIT,
    &python::PYTEST,
    &python::UNITTEST,
    &rspec::RSPEC,
    &tap::TAP,
];

/// The runner that a hook calls `key`.
pub fn with_key(key: &str) -> Option<&'static TestRunnerKind> {
    KNOWN_RUNNERS.iter().copied().find(|runner| runner.key == key)
}
