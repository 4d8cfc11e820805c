//! The memory, the processes and the disk that one launch may take, and the monitor that finds when it has taken more.
//!
//! The kernel's own limits are for one process, do not hold root, or need a cgroup that few users are given.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{descendants, memory};
use crate::host::fs::files;

/// How often a launch is looked at.
pub const PERIOD: Duration = Duration::from_millis(500);
pub const USUAL_PROCESSES: usize = 4096;
const USUAL_DISK: u64 = 64 << 30;

/// A launch's limits on memory and disk, in MiB. `None` chooses a limit that suits the machine, and zero is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceQuota {
    pub memory_mib: Option<u64>,
    pub disk_mib: Option<u64>,
}

/// The limit that a launch has passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QuotaExceeded {
    Processes(usize),
    MemoryMib(u64),
    DiskMib(u64),
}

impl fmt::Display for QuotaExceeded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            QuotaExceeded::Processes(most) => write!(f, "it had more than {most} processes"),
            QuotaExceeded::MemoryMib(most) => write!(f, "it used more than {most} MiB of memory (--max-memory-mib)"),
            QuotaExceeded::DiskMib(most) => write!(f, "it filled more than {most} MiB of disk (--max-disk-mib)"),
        }
    }
}

/// Measures a running launch against its quota.
pub struct QuotaMonitor {
    quota: ResourceQuota,
    processes: Option<usize>,
    /// The processes of the sandbox itself, which do not count.
    spared: usize,
    /// The folders that the launch can write to, each with the bytes that its disk had free at the start.
    writable: Vec<(PathBuf, u64)>,
    /// Where the launch has file systems that live in memory.
    in_memory: Vec<PathBuf>,
}

impl QuotaMonitor {
    pub fn begin(
        quota: ResourceQuota,
        processes: Option<usize>,
        spared: usize,
        mut writable: Vec<PathBuf>,
        in_memory: Vec<PathBuf>,
    ) -> QuotaMonitor {
        writable.sort();
        writable.dedup_by(|inner, outer| inner.starts_with(outer));
        let with_room = |folder: PathBuf| files::room(&folder).map(|(free, _)| (folder, free));
        QuotaMonitor {
            quota,
            processes,
            spared,
            writable: writable.into_iter().filter_map(with_room).collect(),
            in_memory,
        }
    }

    /// The monitor for a launch with no sandbox. Only what it writes in `dir` is counted.
    pub fn uncontained(quota: ResourceQuota, processes: Option<usize>, dir: &Path) -> QuotaMonitor {
        QuotaMonitor::begin(quota, processes, 0, vec![dir.to_owned()], Vec::new())
    }

    /// Looks at what runs below `reaper`, and returns the limit that it has passed, if any.
    pub fn check(&self, reaper: u32) -> Option<QuotaExceeded> {
        let most = self
            .processes
            .map_or(usize::MAX, |most| most.saturating_add(self.spared));
        let pids = descendants::below(reaper, most);
        if pids.len() > most {
            return self.processes.map(QuotaExceeded::Processes);
        }
        self.excess_of_memory(&pids).or_else(|| self.excess_of_disk())
    }

    fn excess_of_memory(&self, pids: &[i32]) -> Option<QuotaExceeded> {
        let limit = limit_in_bytes(self.quota.memory_mib, || memory::total() / 4 * 3)?;
        let in_files: u64 = match pids.last() {
            Some(&pid) => self.in_memory.iter().filter_map(|path| private_bytes(pid, path)).sum(),
            None => 0,
        };
        let is_over = |measure: fn(i32) -> Option<u64>| {
            let in_processes: u64 = pids.iter().copied().filter_map(measure).sum();
            in_files + in_processes > limit
        };
        // The quick count has a page that several forks share once for each, so the exact one has the last word.
        (is_over(memory::resident) && is_over(memory::share_of)).then_some(QuotaExceeded::MemoryMib(limit >> 20))
    }

    /// The folders are measured only once a disk has lost that much, which may have been another program's doing.
    fn excess_of_disk(&self) -> Option<QuotaExceeded> {
        for (folder, was_free) in &self.writable {
            let usual = || USUAL_DISK.min(was_free / 10 * 9);
            let Some(limit) = limit_in_bytes(self.quota.disk_mib, usual) else {
                continue;
            };
            let Some((free, _)) = files::room(folder) else { continue };
            let lost = was_free.saturating_sub(free);
            if lost > limit && !self.writable_folders_fit(limit) {
                return Some(QuotaExceeded::DiskMib(limit >> 20));
            }
        }
        None
    }

    fn writable_folders_fit(&self, limit: u64) -> bool {
        let mut left = limit;
        for (folder, _) in &self.writable {
            let Some(size) = files::size_within(folder, left) else {
                return false;
            };
            left -= size;
        }
        true
    }
}

/// Returns `None` if there is no limit.
fn limit_in_bytes(mib: Option<u64>, usual: impl FnOnce() -> u64) -> Option<u64> {
    let limit = match mib {
        Some(mib) => mib.saturating_mul(1 << 20),
        None => usual(),
    };
    (limit > 0).then_some(limit)
}

/// What is stored in the file system that a process has at `path`, if that is not the machine's own.
fn private_bytes(pid: i32, path: &Path) -> Option<u64> {
    let inside = Path::new("/proc")
        .join(pid.to_string())
        .join("root")
        .join(path.strip_prefix("/").ok()?);
    let device = |path: &Path| path.symlink_metadata().ok().map(|found| found.dev());
    let is_private = !inside.is_symlink() && device(&inside) != device(path);
    let (free, total) = files::room(&inside)?;
    is_private.then(|| total - free)
}
