//! The clients that talk to other machines.

pub mod github;
pub mod http_client;
