//! The actors that do the running. They hold no rules: they carry work out, and carry results back.

mod deadlines;
pub mod fix_loop;
pub mod investigation;
pub mod job_list;
mod orchestrator;
mod progress;
pub mod root;
pub mod run_replay;
mod run_spawner;
mod supervisor;
mod watchdog;
mod worker;
