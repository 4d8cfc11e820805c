//! A supervisor for coding agents. The supported interface is the `autocode` command; see `docs/architecture.md`.

#[path = "../actors/mod.rs"]
mod actors;
mod cli;
mod engine;
mod farm;
#[cfg(test)]
#[path = "../tests/fuzz/mod.rs"]
mod fuzz;
mod host;
mod investigation;
mod observe;
mod proof;
mod remediation;
mod run;
mod source;
mod store;
mod web;

pub use cli::main;
