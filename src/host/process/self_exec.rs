//! Starts other copies of this program: one whose answer is waited for, and one that is left to outlive us.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use nix::unistd::{dup2_stdout, setsid};

const SETTLED: &str = "settled";

/// The path by which this program starts another copy of itself.
pub fn program() -> &'static str {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    // This link still works after an upgrade has replaced the file.
    if cfg!(target_os = "linux") {
        "/proc/self/exe"
    } else {
        PATH.as_deref().and_then(Path::to_str).unwrap_or("autocode")
    }
}

pub fn command() -> Command {
    let mut command = Command::new(program());
    command.arg0("autocode");
    command
}

/// Runs a command as a person would type it.
/// In a group of its own, a Ctrl-C that is meant for us does not cut it short.
pub fn ask(arguments: &[impl AsRef<OsStr>]) -> io::Result<Output> {
    command()
        .args(arguments)
        .current_dir("/")
        .stdin(Stdio::null())
        .process_group(0)
        .output()
}

/// Returns once the copy has called [`settle`]. If it ends first, the error is what it printed.
pub fn leave_running(arguments: &[&OsStr], variables: Vec<(String, String)>, log: &Path) -> io::Result<()> {
    let log = File::options().create(true).append(true).open(log)?;
    let mut command = command();
    command
        .args(arguments)
        .envs(variables)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log);
    let mut child = command.spawn()?;
    let mut printed = String::new();
    if let Some(mut pipe) = child.stdout.take() {
        pipe.read_to_string(&mut printed)?;
    }
    if printed == SETTLED {
        return Ok(());
    }
    let status = child.wait()?;
    if printed.is_empty() {
        return Err(io::Error::other(format!("it ended with {status}")));
    }
    Err(io::Error::other(printed.trim_end()))
}

/// The copy calls this so that no terminal's signal reaches it from now on.
pub fn leave_the_terminal() -> io::Result<()> {
    setsid()?;
    Ok(())
}

/// The copy calls this to let its starter go on. From then on it prints to its log.
pub fn report_started() {
    let mut starter = io::stdout();
    if starter.write_all(SETTLED.as_bytes()).is_ok() {
        starter.flush().ok();
    }
    dup2_stdout(io::stderr()).ok();
}

/// Where this program lies on disk, so that a sandbox can mount it. After an upgrade the kernel marks the old file's
/// name, and the new file stands in.
pub fn path_on_disk() -> anyhow::Result<PathBuf> {
    let path = std::env::current_exe()?;
    match path.to_str().and_then(|path| path.strip_suffix(" (deleted)")) {
        Some(replaced) => Ok(replaced.into()),
        None => Ok(path),
    }
}
