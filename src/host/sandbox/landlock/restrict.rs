//! The copy of this program that starts a launch under Landlock and seccomp, and supervises it until it ends.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, thread};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use nix::unistd::Pid;
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use super::grants::LandlockGrants;
use super::seccomp::{self, SeccompListener};
use super::supervisor::SystemCallSupervisor;
use crate::host::faults;
use crate::host::process::descendants;
use crate::host::process::descendants::collect_until;
use crate::host::sandbox::bridge;

pub const SUBCOMMAND: &str = "__landlock";
/// The oldest usable Landlock is that of Linux 6.2. Before it, any readable file could be truncated.
const OLDEST: ABI = ABI::V3;

/// Starts the program under its grants, answers for it until it ends, and returns its exit code.
pub fn main(arguments: &[OsString]) -> io::Result<u8> {
    let [grants, command @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let [program, args @ ..] = command else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let grants: LandlockGrants = serde_json::from_slice(&std::fs::read(grants)?)?;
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
    let started = thread::scope(|scope| scope.spawn(start).join());
    let child = started.map_err(|_| io::Error::other("it panicked"))??;
    collect_until(Pid::from_raw(child.id().cast_signed()))
}

fn restrict_this_thread(grants: &LandlockGrants) -> anyhow::Result<SeccompListener> {
    faults::failure("landlock")?;
    let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    // Linux 6.12 keeps signals inside by itself. Before that, the supervisor does.
    let scopes_signals = strict().scope(Scope::Signal).is_ok() && faults::failure("signal-scope").is_ok();
    let ruleset = if scopes_signals {
        strict().scope(Scope::Signal)?
    } else {
        strict()
    };
    let ruleset = ruleset.handle_access(AccessFs::from_all(OLDEST));
    let ruleset = ruleset.map_err(|_| anyhow::anyhow!("it needs Linux 6.2 or later, with Landlock turned on"))?;
    // A path that is gone by now is passed over, and a file gets those of the rights that a file can have.
    ruleset
        .create()?
        .set_compatibility(CompatLevel::BestEffort)
        .add_rules(path_beneath_rules(&grants.readable, AccessFs::from_read(OLDEST)))?
        .add_rules(path_beneath_rules(&grants.writable, AccessFs::from_all(OLDEST)))?
        .add_rules(path_beneath_rules(&grants.listable, AccessFs::ReadDir))?
        .restrict_self()?;
    // Restricting has also forbidden new privileges, so not even root gets these back.
    let none = CapabilitySet::empty();
    set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )?;
    let listener = seccomp::install(!scopes_signals)?;
    Ok(listener)
}
