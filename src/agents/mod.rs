//! Agent programs: one adapter for each, the prompts that they are given, and the running of one attempt.

pub mod adapters;
mod agent_sandbox;
pub mod ask;
pub mod attempt;
pub mod call;
mod credentials;
pub mod example_tests;
pub mod fingerprint;
#[cfg(test)]
#[path = "../../tests/fuzz/engine.rs"]
mod fuzz;
mod installed;
mod outcome;
pub mod price_table;
pub mod prompt;
pub mod requirements;
mod second_opinion;
pub mod session;
pub mod shared_limits;
mod task;
mod transcript;
pub mod transcript_file;
mod transcript_writer;
mod user_settings;

pub use installed::{choose, is_signed_in, package};
pub use second_opinion::second_opinions;
