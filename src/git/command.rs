//! Runs the `git` program, with the settings that our snapshots rely on and with the user's hooks off.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Output;

use anyhow::{Context, Result, bail};

use crate::host::process::trusted_tool::TrustedTool;

const ALWAYS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    // Where refs are kept in one table, parallel checks would otherwise give up on its lock at once.
    "reftable.lockTimeout=10000",
];

/// Each of these, set the other way, would let a changed file pass for an unchanged one in an index of ours.
const PRIVATE_INDEX: [&str; 8] = [
    "core.trustctime=true",
    "core.checkStat=default",
    "core.ignoreStat=false",
    "core.untrackedCache=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.safecrlf=false",
    "submodule.recurse=false",
];

/// One `git` command that is being put together.
pub struct GitCommand {
    tool: TrustedTool,
    subcommand: String,
}

impl GitCommand {
    /// Git as the user would run it in `dir`.
    pub fn at(dir: &Path) -> Self {
        ALWAYS.iter().fold(GitCommand::with_hooks(dir), GitCommand::setting)
    }

    /// Git with the user's hooks on. This is only for a push, which their own hook may guard.
    pub fn with_hooks(dir: &Path) -> Self {
        GitCommand {
            tool: TrustedTool::new("git").args([OsStr::new("-C"), dir.as_os_str()]),
            subcommand: String::new(),
        }
    }

    /// Git on a tree with a private `HEAD` and index, which are in `admin`.
    pub fn private(dir: &Path, admin: &Path) -> Self {
        let mut excludes = OsStr::new("core.excludesFile=").to_owned();
        excludes.push(admin.join("excludes"));
        let git = PRIVATE_INDEX
            .iter()
            .fold(GitCommand::at(dir), GitCommand::setting)
            .setting(excludes);
        git.env("GIT_DIR", admin).env("GIT_WORK_TREE", dir)
    }

    pub fn setting(self, setting: impl AsRef<OsStr>) -> Self {
        GitCommand {
            tool: self.tool.args([OsStr::new("-c"), setting.as_ref()]),
            ..self
        }
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        GitCommand {
            tool: self.tool.env(name, value),
            ..self
        }
    }

    pub fn interactive(self) -> Self {
        GitCommand {
            tool: self.tool.interactive(),
            ..self
        }
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        GitCommand {
            tool: self.tool.input(input.into()),
            ..self
        }
    }

    pub fn reading(self, file: File) -> Self {
        GitCommand {
            tool: self.tool.reading(file),
            ..self
        }
    }

    pub fn writing(self, file: File) -> Self {
        GitCommand {
            tool: self.tool.writing(file),
            ..self
        }
    }

    /// Adds the subcommand and its flags. `words` is split at spaces, so no argument in it may hold one.
    pub fn command(self, words: &str) -> Self {
        let subcommand = words
            .split(' ')
            .find(|word| !word.starts_with('-'))
            .unwrap_or(words)
            .to_owned();
        GitCommand {
            tool: self.tool.args(words.split(' ')),
            subcommand,
        }
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        GitCommand {
            tool: self.tool.args(args),
            ..self
        }
    }

    /// Runs a command whose failure is an answer, and not an error.
    pub fn attempt(self) -> Result<Output> {
        self.tool.output().context("cannot run git; install Git 2.38 or later")
    }

    /// Runs the command, and returns its stdout.
    pub fn run(self) -> Result<Vec<u8>> {
        let subcommand = self.subcommand.clone();
        let output = self.attempt()?;
        if !output.status.success() {
            bail!(
                "git {subcommand} failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        Ok(output.stdout)
    }

    pub fn text(self) -> Result<String> {
        let stdout = self.run()?;
        Ok(String::from_utf8_lossy(&stdout).trim_end().to_owned())
    }
}

/// The records of `-z` output.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

pub fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// The paths in `-z` output, without the slash that ends a folder's.
pub fn paths(output: &[u8]) -> Vec<PathBuf> {
    records(output)
        .map(|path| path_of(path.strip_suffix(b"/").unwrap_or(path)))
        .collect()
}

/// A path as Git reads one from a script or a patch.
pub fn quoted(path: &[u8]) -> String {
    let mut quoted = String::from('"');
    for &byte in path {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            quoted.push(char::from(byte));
        } else {
            quoted += &format!("\\{byte:03o}");
        }
    }
    quoted.push('"');
    quoted
}

/// An ignore pattern that matches this path and no other.
pub fn pattern_for(path: &Path) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for byte in path.as_os_str().as_bytes() {
        match byte {
            b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', *byte]),
            b'\n' | b'\r' => pattern.push(b'?'),
            _ => pattern.push(*byte),
        }
    }
    pattern
}
