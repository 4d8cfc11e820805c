//! The actors that do the running. They hold no rules: they carry work out, and carry results back.
//!
//! `docs/actors.md` has the tree and the messages.

pub mod farm_run;
pub mod run;
// Each job declares its tree.
pub mod fix_loop;
pub mod investigation;
pub mod queue;

// Every tree is made of these.
mod attempt_runner;
mod exit;
mod journal_writer;
mod messages;
mod orchestrator;
pub mod progress;
mod supervisor;
mod tree;
mod watchdog;
mod worker;

// These are the workers of a run.
mod agent;
mod builder;
mod check_replay;
mod lifecycle;
mod mutation;
mod resolver;
mod run_task;
mod test_proof;

// These are the workers of the other jobs.
mod farm_check;
mod fixer;
mod investigator;
mod task_runner;
