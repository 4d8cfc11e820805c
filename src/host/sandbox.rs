//! Bubblewrap: the mounts that show a tree at the project's own path, in a PID namespace of its own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::process::Tool;

const BWRAP: &str = "bwrap";

/// Mounts over the host's own file system, applied in order.
#[derive(Clone, Debug, Default)]
pub struct Boundary {
    mounts: Vec<(&'static str, PathBuf, PathBuf)>,
}

impl Boundary {
    pub fn writable(mut self, source: &Path, target: &Path) -> Self {
        self.mounts.push(("--bind", source.into(), target.into()));
        self
    }

    pub fn read_only(mut self, source: &Path, target: &Path) -> Self {
        self.mounts.push(("--ro-bind", source.into(), target.into()));
        self
    }

    /// The start of a command line. What follows it is the program to run in `dir`.
    pub(super) fn argv(&self, dir: &Path) -> Vec<OsString> {
        let fixed = [BWRAP, "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent"];
        let mounts = self.mounts.iter().flat_map(|(how, source, target)| [how.into(), source.into(), target.into()]);
        fixed.map(OsString::from).into_iter().chain(mounts).chain(["--chdir".into(), dir.into(), "--".into()]).collect()
    }
}

/// Why a boundary cannot be made here, if it cannot.
pub fn obstacle() -> Option<String> {
    let argv = Boundary::default().argv(Path::new("/"));
    match Tool::new(&argv[0]).args(&argv[1..]).args(["/bin/sh", "-c", ":"]).output() {
        Ok(output) if output.status.success() => None,
        Ok(output) => Some(format!("bubblewrap cannot start ({})", String::from_utf8_lossy(&output.stderr).trim())),
        Err(_) => Some("bubblewrap is not installed (apt install bubblewrap)".to_owned()),
    }
}
