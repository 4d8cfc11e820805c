//! What the runner executes for itself: the suite before the work, and every check and proof after it.

pub mod baseline;
mod bench;
pub mod change;
pub mod citations;
mod commands;
mod coverage;
mod failure;
mod flaky_check;
#[cfg(test)]
#[path = "../../tests/fuzz/proof.rs"]
mod fuzz;
mod harness;
pub mod inspection;
mod judge;
pub mod layout;
mod lifecycle;
mod loading;
mod measure;
mod mutation;
mod named;
mod naming;
mod out_of_reach;
mod output;
pub mod preflight;
pub mod replay;
pub mod reproduction;
mod review;
mod rewrites;
pub mod round;
mod runners;
mod selection;
pub mod setup;
mod shipped;
mod stale;
pub mod standalone;
pub mod suite;
mod suite_verdict;
pub mod survey;
mod suspect;
pub mod syntax;
mod tampering;
mod unnamed_steps;
pub mod verifier;
mod verify;
mod volatile;
mod watch;
mod weakened;
