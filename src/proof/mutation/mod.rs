//! Runs tests against small faults in the code, to see whether they notice.
//!
//! Every job tries its mutants through `mutant_loop`. `verify` and a run try all mutants of the changed lines, and
//! `fix` looks for the first mutant that a new test catches.

pub mod after_proof;
mod changed_functions;
mod changed_lines;
mod check;
mod first_catch;
mod mutant_loop;
mod one_start;
mod result_check;
mod switched;
mod usage_probes;
mod workers;

pub use changed_lines::run;
pub(super) use first_catch::first_caught;
pub(super) use mutant_loop::MutationTarget;
