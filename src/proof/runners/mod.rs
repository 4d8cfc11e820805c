//! Test runners: how a call of each is narrowed to some tests, and how its report is read.

pub mod adapter;
pub mod arguments;
pub mod call;
mod cargo;
mod go;
mod jest;
pub mod junit;
pub mod kind;
mod node;
mod python;
mod records;
pub mod report;
pub mod request;
pub mod results;

use adapter::TestRunner;
use kind::TestRunnerKind;

/// The code that drives a runner of this kind.
pub fn adapter_for(kind: TestRunnerKind) -> &'static dyn TestRunner {
    match kind {
        TestRunnerKind::Cargo => &cargo::CargoTestRunner,
        TestRunnerKind::Go => &go::GoTestRunner,
        TestRunnerKind::Jest => &jest::JestTestRunner { is_vitest: false },
        TestRunnerKind::Vitest => &jest::JestTestRunner { is_vitest: true },
        TestRunnerKind::Node => &node::NodeTestRunner,
        TestRunnerKind::Pytest | TestRunnerKind::Unittest => &python::PythonTestRunner,
        TestRunnerKind::Junit => &junit::JunitTestRunner,
    }
}
