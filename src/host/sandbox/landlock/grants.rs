//! The rights that the runner passes to the copy of this program that applies them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a launch may do, by real paths.
#[derive(Default, Serialize, Deserialize)]
pub struct LandlockGrants {
    pub readable: Vec<OsString>,
    pub writable: Vec<OsString>,
    /// Folders of which only the names of the entries can be read.
    pub listable: Vec<OsString>,
    /// The proxy's socket.
    pub proxy: Option<OsString>,
    /// The sockets of the launch's own servers, by the ports that lead to them.
    pub servers: BTreeMap<u16, PathBuf>,
}
