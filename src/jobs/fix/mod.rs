//! Scans a project, and fixes its findings one bounded attempt at a time, keeping only what it can show to be right.

#[cfg(test)]
#[path = "../../../tests/fuzz/fix.rs"]
mod fuzz;
pub mod rules;
pub mod work;
