//! How much memory a run takes.

use std::process::Command;
use std::time::Duration;

/// Runs a command, and returns the peak memory of the supervisor itself. `getrusage` would give that of its largest
/// child, which is Git.
pub fn peak_resident_kb(command: &mut Command) -> u64 {
    let mut child = command.spawn().unwrap();
    let process = procfs::process::Process::new(child.id().cast_signed()).unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        peak = process.status().ok().and_then(|status| status.vmhwm).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    peak
}
