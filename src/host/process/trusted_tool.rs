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

use crate::host::secrets::environment::Environment;

/// It is not waited for before the end, so no other group can come to have its id.
static SENTINEL: Mutex<Option<Child>> = Mutex::new(None);

fn group() -> io::Result<i32> {
    let mut sentinel = SENTINEL.lock();
    let child = match &mut *sentinel {
        Some(child) => child,
        // SIGTERM lets Git remove its lock files.
        None => sentinel.insert(
            (Command::new("/bin/sh").args(["-c", "read -r never; kill -s TERM -- -$$"]).env_clear().current_dir("/"))
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0)
                .spawn()?,
        ),
    };
    Ok(child.id().cast_signed())
}

/// So that the runner is the last of its processes to end.
pub fn dismiss_sentinel() {
    if let Some(mut sentinel) = SENTINEL.lock().take() {
        sentinel.kill().and_then(|()| sentinel.wait()).ok();
    }
}

pub struct TrustedTool {
    command: Command,
    input: Option<Vec<u8>>,
    /// For what is too large to hold: a file to read in place of `input`, and one to write the output to.
    from: Option<File>,
    to: Option<File>,
    is_attended: bool,
}

impl TrustedTool {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        // The standard library forks for a program that it must search for.
        let mut command = Command::new(which::which(&program).unwrap_or_else(|_| program.as_ref().into()));
        command.env_clear().envs(Environment::inherited().variables());
        TrustedTool { command, input: None, from: None, to: None, is_attended: false }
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

    /// For a program that may ask for a passphrase. Outside our own group, reading the terminal would stop it for good.
    pub fn attended(self) -> Self {
        TrustedTool { is_attended: true, ..self }
    }

    pub fn input(self, input: Vec<u8>) -> Self {
        TrustedTool { input: Some(input), ..self }
    }

    pub fn reading(self, file: File) -> Self {
        TrustedTool { from: Some(file), ..self }
    }

    pub fn writing(self, file: File) -> Self {
        TrustedTool { to: Some(file), ..self }
    }

    pub fn output(mut self) -> io::Result<std::process::Output> {
        let started = Instant::now();
        let stdin = if self.input.is_some() { Stdio::piped() } else { self.from.map_or(Stdio::null(), Into::into) };
        let stdout = self.to.map_or(Stdio::piped(), Into::into);
        self.command.stdin(stdin).stdout(stdout).stderr(Stdio::piped());
        if !self.is_attended {
            // The group also keeps Ctrl-C, which the runner handles, from ending Git half way.
            self.command.process_group(group()?);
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
