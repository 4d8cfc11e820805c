//! Scans a project, and fixes its findings one bounded attempt at a time, keeping only what it can show to be right.

mod agent;
mod assertions;
mod audit;
mod draft;
mod fixers;
#[cfg(test)]
#[path = "../../tests/fuzz/remediation.rs"]
mod fuzz;
mod gaming;
mod inventory;
pub mod lifecycle;
pub mod place;
pub mod proposal;
pub mod result;
pub mod rig;
pub mod rules;
pub mod sarif;
pub mod scan;
mod scanners;
mod suppressions;
mod untested;
mod verification;
mod workshop;
