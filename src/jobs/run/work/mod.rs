//! The work that a run's rules ask for: attempts, checks, proofs and integration. Each piece gives the rules one input.

pub mod attempt;
pub mod check_replay;
pub mod citations;
pub mod commit_messages;
pub mod dispatch;
pub mod edits;
mod independent_tests;
pub mod inspection;
pub mod integration;
mod lock_files;
pub mod merge_check;
pub mod milestone_survey;
pub mod preflight;
pub mod prompt;
pub mod prove;
pub mod reproduction;
pub mod run_replay;
pub mod sync;
