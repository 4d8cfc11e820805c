//! Gives each check and each agent servers of its own.
//!
//! PostgreSQL and Redis each run as a launch of their own and listen on a Unix socket, to which the client's port is
//! led. That works under both back ends, and lets a server be another user than its client. A `PORT=COMMAND` runs
//! inside the client's launch.

mod allowed_hosts;
mod discovery;
mod launch;
mod port_turns;
mod postgres;
mod redis;
mod server;

pub use launch::{LaunchServices, ServiceClient};
