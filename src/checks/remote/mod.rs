//! Jobs on other machines, through NATS JetStream. The queue, its deadlines and its redeliveries are all the server's.

pub mod address;
mod connection;
mod runtime;
mod source_server;
pub mod status;
pub(super) mod submitter;
pub(super) mod wire;
pub mod worker;
mod worker_cache;
