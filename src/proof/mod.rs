//! What the runner executes for itself: the suite before the work, and every check and proof after it.

pub mod baseline;
mod bench;
pub mod change;
pub mod citations;
mod coverage;
#[cfg(test)]
#[path = "../../tests/fuzz/proof.rs"]
mod fuzz;
mod harness;
pub mod inspection;
pub mod layout;
mod lifecycle;
mod loading;
mod mutation;
mod named;
mod naming;
mod output;
pub mod preflight;
mod regressions;
pub mod replay;
pub mod reproduction;
mod review;
pub mod round;
mod runners;
pub mod standalone;
pub mod suite;
pub mod survey;
pub mod syntax;
mod tampering;
pub mod verifier;
mod verify;
