//! Short runs of programs that we trust, such as Git, which end when the runner does.
//!
//! They join the process group of one sentinel, which signals that group when its pipe from the runner closes. A
//! parent-death signal would take a fork for each, and that is slow in a runner with many threads.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

use crate::host::secrets::environment::ProcessEnvironment;

/// The sentinel is not waited for before the end, so no other group can come to have its id.
static SENTINEL: Mutex<Option<Child>> = Mutex::new(None);

/// The id of the sentinel's process group. The first call starts the sentinel.
fn sentinel_group() -> io::Result<i32> {
    let mut sentinel = SENTINEL.lock();
    let child = match &mut *sentinel {
        Some(child) => child,
        None => sentinel.insert(spawn_sentinel()?),
    };
    Ok(child.id().cast_signed())
}

fn spawn_sentinel() -> io::Result<Child> {
    Command::new("/bin/sh")
        // SIGTERM lets Git remove its lock files.
        .args(["-c", "read -r never; kill -s TERM -- -$$"])
        .env_clear()
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}

/// Ends the sentinel, so that the runner is the last of its processes to end.
pub fn dismiss_sentinel() {
    if let Some(mut sentinel) = SENTINEL.lock().take()
        && sentinel.kill().is_ok()
    {
        sentinel.wait().ok();
    }
}

/// A command for a trusted program, which runs with no sandbox and no reaper.
pub struct TrustedTool {
    command: Command,
    input: Option<Vec<u8>>,
    /// A file to read in place of `input`, for input that is too large to hold in memory.
    input_file: Option<File>,
    /// A file to write to, for output that is too large to hold in memory.
    output_file: Option<File>,
    is_attended: bool,
}

impl TrustedTool {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        // The standard library forks for a program that it must search for.
        let mut command = Command::new(which::which(&program).unwrap_or_else(|_| program.as_ref().into()));
        command.env_clear().envs(ProcessEnvironment::inherited().variables());
        TrustedTool {
            command,
            input: None,
            input_file: None,
            output_file: None,
            is_attended: false,
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn within(mut self, dir: &Path) -> Self {
        self.command.current_dir(dir);
        self
    }

    /// Keeps the program in our own process group, so that it can ask for a passphrase. In another group, reading the
    /// terminal would stop it for good.
    pub fn interactive(self) -> Self {
        TrustedTool {
            is_attended: true,
            ..self
        }
    }

    pub fn input(self, input: Vec<u8>) -> Self {
        TrustedTool {
            input: Some(input),
            ..self
        }
    }

    pub fn reading(self, file: File) -> Self {
        TrustedTool {
            input_file: Some(file),
            ..self
        }
    }

    pub fn writing(self, file: File) -> Self {
        TrustedTool {
            output_file: Some(file),
            ..self
        }
    }

    pub fn output(mut self) -> io::Result<std::process::Output> {
        let started = Instant::now();
        let stdin = if self.input.is_some() {
            Stdio::piped()
        } else {
            self.input_file.map_or(Stdio::null(), Into::into)
        };
        let stdout = self.output_file.map_or(Stdio::piped(), Into::into);
        self.command.stdin(stdin).stdout(stdout).stderr(Stdio::piped());
        if !self.is_attended {
            // The group also keeps Ctrl-C, which the runner handles, from ending Git half way.
            self.command.process_group(sentinel_group()?);
        }
        let mut child = self.command.spawn()?;
        let output = thread::scope(|scope| {
            if let Some((mut stdin, input)) = child.stdin.take().zip(self.input) {
                // A program that stops reading says why in its exit status.
                scope.spawn(move || stdin.write_all(&input).ok());
            }
            child.wait_with_output()
        });
        tracing::debug!(took = ?started.elapsed(), args = ?self.command.get_args().collect::<Vec<_>>(), "tool");
        output
    }
}
