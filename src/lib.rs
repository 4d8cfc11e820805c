//! A supervisor for coding agents. The supported interface is the `autocode` command; see `docs/architecture.md`.

#[path = "../actors/mod.rs"]
mod actors;
mod agents;
mod checks;
mod cli;
#[cfg(test)]
#[path = "../tests/fuzz/mod.rs"]
mod fuzz;
mod git;
mod host;
mod jobs;
mod journal;
mod model;
mod proof;
mod web;

pub use cli::main;
