//! The back end for where bubblewrap cannot run. It needs no install, no privilege and no namespace.
//!
//! Landlock decides which files can be opened. It mounts nothing, so `view` turns a policy into real paths and a private
//! home. It knows no addresses and does not guard a file's mode, so seccomp hands those calls to `supervisor`.

mod connections;
mod seccomp;
mod supervisor;
mod view;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{io, thread};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use serde::{Deserialize, Serialize};

use super::policy::{Network, PathRule, SandboxPolicy};
use super::{SandboxCommand, bridge};
use crate::host::faults;
use crate::host::process::{self, descendants, self_exec};
use crate::host::secrets::environment::Environment;
use crate::model::sandbox::SandboxBackend;
use seccomp::Listener;
use supervisor::SystemCallSupervisor;

pub const SUBCOMMAND: &str = "__landlock";
/// Before this one, of Linux 6.2, any readable file could be truncated.
const OLDEST: ABI = ABI::V3;

/// What a launch may do, by real paths.
#[derive(Default, Serialize, Deserialize)]
struct Grants {
    readable: Vec<OsString>,
    writable: Vec<OsString>,
    /// Folders of which only the names of the entries can be read.
    listable: Vec<OsString>,
    proxy: Option<OsString>,
}

/// Tries it for real, since a container's own seccomp profile may refuse what its kernel could do.
pub fn backend() -> Result<SandboxBackend, String> {
    let trial = Grants { readable: vec!["/".into()], ..Grants::default() };
    let file = tempfile::NamedTempFile::new().map_err(|error| error.to_string())?;
    serde_json::to_writer(&file, &trial).map_err(|error| error.to_string())?;
    let argv = [self_exec::program().as_ref(), SUBCOMMAND.as_ref(), file.path().as_os_str()];
    process::ask(argv.into_iter().chain(["/bin/sh", "-c", ":"].map(AsRef::as_ref)))?;
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    Ok(SandboxBackend { backend: "landlock".to_owned(), backend_version: kernel })
}

pub(super) fn enclose(policy: &SandboxPolicy, dir: &Path, env: &mut Environment) -> io::Result<SandboxCommand> {
    let folder = view::make_private_folder(dir)?;
    let mut enclosed = SandboxCommand { argv: Vec::new(), private_folder: Some(folder.clone()) };
    let rules: Vec<(PathBuf, PathRule)> = policy.effective();
    let mut grants = view::lay_out(&rules, dir, &folder, env)?;
    if let Network::Proxy(socket) = &policy.network {
        grants.proxy = Some(socket.into());
    }
    // In a file, since there may be more than one argument can hold.
    let file = folder.join("grants.json");
    std::fs::write(&file, serde_json::to_vec(&grants)?)?;
    enclosed.argv = vec![self_exec::program().into(), SUBCOMMAND.into(), file.into()];
    Ok(enclosed)
}

/// Starts the program under its grants, answers for it until it ends, and returns its exit code.
pub fn main(arguments: &[OsString]) -> io::Result<u8> {
    let [grants, command @ ..] = arguments else { return Err(io::ErrorKind::InvalidInput.into()) };
    let [program, args @ ..] = command else { return Err(io::ErrorKind::InvalidInput.into()) };
    let grants: Grants = serde_json::from_slice(&std::fs::read(grants)?)?;
    // Only an ancestor may read a process's memory, so orphans must stay below us.
    descendants::adopt_orphans()?;
    // For a moment one of our threads has the launch's rights, and the launch must not reach our memory through it.
    nix::sys::prctl::set_dumpable(false)?;
    let supervisor = SystemCallSupervisor::new(&grants, bridge::forwarded_ports(command));

    // Landlock and seccomp hold the thread that asks and all that it starts, so the others stay free to supervise.
    let (sender, listeners) = crossbeam_channel::bounded(1);
    thread::Builder::new().spawn(move || listeners.recv().map(|listener| supervisor.serve(listener)))?;
    let start = || {
        let listener = restrict_this_thread(&grants).map_err(|error| io::Error::other(format!("landlock: {error}")))?;
        sender.send(listener).map_err(io::Error::other)?;
        let child = Command::new(program).args(args).process_group(0).spawn();
        child.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", program.display())))
    };
    let child = thread::scope(|scope| scope.spawn(start).join()).map_err(|_| io::Error::other("it panicked"))??;
    let first = Pid::from_raw(child.id().cast_signed());
    loop {
        match waitpid(None, None)? {
            WaitStatus::Exited(pid, code) if pid == first => return Ok(code as u8),
            WaitStatus::Signaled(pid, signal, _) if pid == first => return Ok(128 + signal as u8),
            _ => {}
        }
    }
}

fn restrict_this_thread(grants: &Grants) -> anyhow::Result<Listener> {
    faults::failure("landlock")?;
    let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    // Linux 6.12 keeps signals inside by itself. Before that, the supervisor does.
    let scopes_signals = strict().scope(Scope::Signal).is_ok() && faults::failure("signal-scope").is_ok();
    let ruleset = if scopes_signals { strict().scope(Scope::Signal)? } else { strict() };
    let ruleset = ruleset.handle_access(AccessFs::from_all(OLDEST));
    let ruleset = ruleset.map_err(|_| anyhow::anyhow!("it needs Linux 6.2 or later, with Landlock turned on"))?;
    // A path that is gone by now is passed over, and a file gets those of the rights that a file can have.
    (ruleset.create()?.set_compatibility(CompatLevel::BestEffort))
        .add_rules(path_beneath_rules(&grants.readable, AccessFs::from_read(OLDEST)))?
        .add_rules(path_beneath_rules(&grants.writable, AccessFs::from_all(OLDEST)))?
        .add_rules(path_beneath_rules(&grants.listable, AccessFs::ReadDir))?
        .restrict_self()?;
    // Restricting has also forbidden new privileges, so not even root gets these back.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    Ok(seccomp::install(!scopes_signals)?)
}
