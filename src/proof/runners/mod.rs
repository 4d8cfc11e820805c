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
use kind::RunnerKind;

/// The code that drives a runner of this kind.
pub fn adapter_for(kind: RunnerKind) -> &'static dyn TestRunner {
    match kind {
        RunnerKind::Cargo => &cargo::Cargo,
        RunnerKind::Go => &go::Go,
        RunnerKind::Jest => &jest::Jest { is_vitest: false },
        RunnerKind::Vitest => &jest::Jest { is_vitest: true },
        RunnerKind::Node => &node::Node,
        RunnerKind::Pytest | RunnerKind::Unittest => &python::Python,
        RunnerKind::Junit => &junit::Junit,
    }
}
