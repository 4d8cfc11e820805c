//! The asynchronous runtime on which submitters and workers talk to the server.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use crate::checks::job::spec::MAX_AT_ONCE;

/// The runtime's one thread only talks to the server, so no heartbeat waits for a checkout.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(1)
        .max_blocking_threads(2 * MAX_AT_ONCE)
        .enable_all();
    builder.build().expect("a thread can be started")
});
