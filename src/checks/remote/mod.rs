//! Jobs on other machines, through NATS JetStream. The queue, its deadlines and its redeliveries are all the server's.

pub mod address;
mod connection;
mod source_server;
pub mod status;
pub mod submitter;
mod wire;
pub mod worker;
mod worker_cache;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// Its one thread only talks to the server, so no heartbeat waits for a checkout.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1).max_blocking_threads(2 * super::MAX_AT_ONCE).enable_all();
    builder.build().expect("a thread can be started")
});
