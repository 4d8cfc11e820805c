//! What runs below us. No signal can hit a pid that was reused: we kill only children that we have not yet waited for,
//! and suspend the others through handles.

use std::{fs, io, thread};

use crossbeam_channel::{Receiver, bounded};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::process::{WaitId, WaitIdOptions, WaitOptions, waitid};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The processes of a `PORT=COMMAND` service have this variable, which holds its port.
pub const SERVICE_VARIABLE: &str = "AUTOCODE_SERVICE_PORT";

/// A direct child of this process, which may be an orphan that it has adopted.
pub struct ChildProcess {
    pub pid: Pid,
    pub session: i32,
    /// When it started, in clock ticks since boot.
    pub started: u64,
}

/// Returns a channel that disconnects when this child has ended. The child is left to be waited for.
pub fn ending(child: u32) -> io::Result<Receiver<()>> {
    let pid = rustix::process::Pid::from_raw(child.cast_signed()).ok_or(io::ErrorKind::InvalidInput)?;
    let (sender, ended) = bounded(0);
    thread::Builder::new().spawn(move || {
        rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)).ok();
        drop(sender);
    })?;
    Ok(ended)
}

/// Collects one child that has ended, and gives its exit code as a shell would. Unless it `waits`, there may be none.
pub fn collect_any(waits: bool) -> io::Result<Option<(Pid, u8)>> {
    let options = if waits {
        WaitOptions::empty()
    } else {
        WaitOptions::NOHANG
    };
    // nix's own call fails on a child that a real-time signal has ended.
    Ok(rustix::process::wait(options)?.map(|(pid, status)| {
        let code = status
            .exit_status()
            .or(status.terminating_signal().map(|signal| 128 + signal));
        (Pid::from_raw(pid.as_raw_pid()), code.unwrap_or(1) as u8)
    }))
}

/// Collects each child that ends until `child` has, and returns its exit code.
#[cfg(target_os = "linux")]
pub fn collect_until(child: Pid) -> io::Result<u8> {
    loop {
        if let Some((pid, code)) = collect_any(true)?
            && pid == child
        {
            return Ok(code);
        }
    }
}

/// Kills the children that `list` names, which hands theirs to a subreaper, and so on until it names none.
/// Returns false if some were beyond our reach, as a `sudo` is.
pub fn end(list: impl Fn() -> Vec<Pid>) -> bool {
    loop {
        let listed = list();
        let mut killed = Vec::new();
        let mut reaped_any = false;
        for &pid in &listed {
            match waitpid(pid, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::StillAlive) => {
                    if kill_child(pid).is_ok() {
                        killed.push(pid);
                    }
                }
                Ok(_) | Err(Errno::EINVAL) => reaped_any = true,
                Err(_) => {}
            }
        }
        if killed.is_empty() && !reaped_any {
            return listed.is_empty();
        }
        for pid in killed {
            waitpid(pid, None).ok();
        }
    }
}

/// A child that leads a group takes the group with it, which stops it from forking faster than we list.
fn kill_child(pid: Pid) -> nix::Result<()> {
    killpg(pid, Signal::SIGKILL).ok();
    kill(pid, Signal::SIGKILL)
}

/// Returns `None` if the process is gone, or the kernel keeps no lists of children.
fn children_of(pid: i32) -> Option<Vec<i32>> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let joined = lists.reduce(|joined, list| joined + &list)?;
    Some(joined.split_whitespace().flat_map(str::parse).collect())
}

/// The processes below this one, parents first. The search ends once it has found more than `most`.
pub fn below(pid: u32, most: usize) -> Vec<i32> {
    let mut found = children_of(pid.cast_signed()).unwrap_or_default();
    let mut next = 0;
    while next < found.len() && found.len() <= most {
        found.extend(children_of(found[next]).unwrap_or_default());
        next += 1;
    }
    found
}

/// Stops or continues every process below this one.
#[cfg(target_os = "linux")]
pub fn set_suspended(is_suspended: bool) {
    use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
    let signal = if is_suspended { Signal::STOP } else { Signal::CONT };
    // The second pass finds what was forked while the first was on its way.
    for _ in 0..2 {
        let mut parents = vec![std::process::id().cast_signed()];
        while let Some(parent) = parents.pop() {
            for child in children_of(parent).into_iter().flatten() {
                let handle = Pid::from_raw(child).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
                // The handle is of this very child only if the pid is still below us now that we hold it.
                if let Some(handle) = handle
                    && is_below(child, std::process::id())
                {
                    pidfd_send_signal(handle, signal).ok();
                    parents.push(child);
                }
            }
        }
    }
}

/// Whether the process or thread `pid` descends from `ancestor`.
#[cfg(target_os = "linux")]
pub fn is_below(pid: i32, ancestor: u32) -> bool {
    let parent_of = |pid: &i32| Some(procfs::process::Process::new(*pid).ok()?.stat().ok()?.ppid);
    std::iter::successors(parent_of(&pid), parent_of).any(|above| above == ancestor.cast_signed())
}

/// Lists our own children. The whole process table is the last resort, since hundreds of reapers that each read it
/// would take seconds to stop.
#[cfg(target_os = "linux")]
pub fn children() -> Vec<ChildProcess> {
    use procfs::process::{Process, all_processes};
    let own_pid = Pid::this().as_raw();
    let candidates: Vec<_> = match children_of(own_pid) {
        Some(listed) => listed
            .into_iter()
            .flat_map(Process::new)
            .flat_map(|process| process.stat())
            .collect(),
        None => all_processes()
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|process| process.stat())
            .collect(),
    };
    candidates
        .iter()
        .filter(|stat| stat.ppid == own_pid)
        .map(|stat| ChildProcess {
            pid: Pid::from_raw(stat.pid),
            session: stat.session,
            started: stat.starttime,
        })
        .collect()
}

/// When the process started, in clock ticks since boot.
#[cfg(target_os = "linux")]
pub fn start_of(pid: u32) -> Option<u64> {
    Some(
        procfs::process::Process::new(pid.cast_signed())
            .ok()?
            .stat()
            .ok()?
            .starttime,
    )
}

/// Orphans below us become our children, whatever session or environment they have taken.
#[cfg(target_os = "linux")]
pub fn adopt_orphans() -> nix::Result<()> {
    nix::sys::prctl::set_child_subreaper(true)
}

#[cfg(not(target_os = "linux"))]
pub(in crate::host) use elsewhere::*;

/// With no subreapers, orphans go to `init`, and the first child's group is all that we can reach.
/// This code is not tested.
#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use crate::host::process::descendants::ChildProcess;

    pub(in crate::host) fn children() -> Vec<ChildProcess> {
        Vec::new()
    }

    pub(in crate::host) fn set_suspended(_: bool) {}

    pub(in crate::host) fn start_of(_: u32) -> Option<u64> {
        None
    }

    pub(in crate::host) fn adopt_orphans() -> nix::Result<()> {
        Ok(())
    }
}

/// Whether a tool is among the processes below `reaper`.
///
/// An engine and its wrappers write to the launch's stdout. A tool does not, since its output is for the model.
pub fn include_a_tool(reaper: u32) -> bool {
    let mut system = System::new();
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let mut below = vec![sysinfo::Pid::from_u32(reaper)];
    let mut next = 0;
    let processes = system.processes();
    while next < below.len() && below.len() <= processes.len() {
        let parent = below[next];
        let children = processes.values().filter(|process| process.parent() == Some(parent));
        below.extend(children.map(|process| process.pid()));
        next += 1;
    }
    let mut outputs = below[1..]
        .iter()
        .filter(|pid| !is_a_service(**pid))
        .filter_map(|pid| fs::read_link(format!("/proc/{pid}/fd/1")).ok());
    let Some(engine_output) = outputs.next() else {
        return false;
    };
    outputs.any(|output| output != engine_output)
}

fn is_a_service(pid: sysinfo::Pid) -> bool {
    let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let mut variables = variables.split(|byte| *byte == 0);
    variables.any(|variable| variable.starts_with(SERVICE_VARIABLE.as_bytes()))
}
