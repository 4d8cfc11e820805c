//! The actors that do the running. They hold no rules: they carry work out, and carry results back.

mod crew;
pub mod fix_loop;
mod heartbeat;
mod integration;
pub mod investigation;
pub mod job_list;
mod orchestrator;
pub mod playback;
pub mod root;
mod stage;
mod supervisor;
mod watch;
mod watchdog;
mod worker;
