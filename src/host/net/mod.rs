//! The clients that talk to other machines.

pub mod github;
pub mod github_api;
pub mod http_client;
