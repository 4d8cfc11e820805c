//! What the runner executes for itself: the suite before the work, and every check and proof after it.
//!
//! A proof starts in `pipeline`. It takes a `change` apart, has `measure` run the suite on both sides, and has `judge`
//! compare them. Then `named`, `weakened_tests`, `tampering` and `coverage` each add to the record. `fix` uses the same
//! judge and the same mutant loop through `fix_check`.

pub mod baseline;
pub mod change;
mod checkout;
mod command_hooks;
mod context;
mod coverage;
mod cut_short;
mod doctests;
pub mod execution;
mod failure;
pub mod fix_check;
pub mod flaky_check;
pub mod for_verify;
pub mod foreign_import;
#[cfg(test)]
#[path = "../../tests/fuzz/proof.rs"]
mod fuzz;
pub mod held_out;
mod inconclusive;
pub mod independent;
pub mod job_scripts;
mod judge;
pub mod layout;
pub mod lifecycle;
mod linked_modules;
mod loading;
mod makefile;
pub mod markdown;
pub mod measure;
pub mod mutation;
mod named;
pub mod naming;
mod out_of_reach;
pub mod output;
pub mod pipeline;
pub mod probing;
pub mod proving_trial;
mod rewrites;
pub mod runners;
mod selection;
pub mod setup;
mod stale_copy;
mod static_review;
pub mod suite;
pub mod suite_detection;
pub mod suite_runner;
mod suite_verdict;
pub mod syntax;
mod tampering;
mod touched_tests;
pub mod unnamed_steps;
mod unreached_tests;
mod varying_names;
mod weakened_aids;
mod weakened_tests;
