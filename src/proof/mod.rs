//! What the runner executes for itself: the suite before the work, and every check and proof after it.

pub mod baseline;
pub mod change;
mod checkout;
mod command_hooks;
pub mod commands;
mod coverage;
mod failure;
pub mod fix_check;
pub mod flaky_check;
pub mod for_verify;
pub mod foreign_import;
#[cfg(test)]
#[path = "../../tests/fuzz/proof.rs"]
mod fuzz;
mod harness;
mod inconclusive;
mod judge;
pub mod layout;
pub mod lifecycle;
mod linked_modules;
mod loading;
mod makefile;
pub mod measure;
pub mod mutation;
pub mod named;
pub mod naming;
mod out_of_reach;
pub mod output;
pub mod pipeline;
mod rewrites;
pub mod runners;
mod selection;
pub mod setup;
mod shipped_code;
mod stale_copy;
mod static_review;
pub mod suite;
pub mod suite_runner;
mod suite_verdict;
pub mod syntax;
mod tampering;
pub mod unnamed_steps;
mod varying_names;
mod weakened_tests;
