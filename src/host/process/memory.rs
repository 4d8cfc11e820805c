//! How much memory the machine has, and how much a process takes.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sysinfo::{MemoryRefreshKind, System};

/// A reading is used again for this long.
const MAX_READING_AGE: Duration = Duration::from_millis(100);

fn measured() -> System {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system
}

/// The machine's memory in bytes. In a container, it is the container's own.
pub fn total() -> u64 {
    static TOTAL: LazyLock<u64> = LazyLock::new(|| {
        let system = measured();
        system
            .cgroup_limits()
            .map_or(system.total_memory(), |group| group.total_memory)
    });
    *TOTAL
}

/// The bytes that a process holds and that no file on a disk backs.
pub fn resident(pid: i32) -> Option<u64> {
    sum_of_lines(&format!("/proc/{pid}/status"), &["RssAnon:", "RssShmem:", "VmSwap:"])
}

/// Like [`resident`], but each shared page is divided among the processes that share it. That is slower to find out.
pub fn share_of(pid: i32) -> Option<u64> {
    sum_of_lines(
        &format!("/proc/{pid}/smaps_rollup"),
        &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"],
    )
    .or_else(|| resident(pid))
}

fn sum_of_lines(file: &str, keys: &[&str]) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    let amounts = text
        .lines()
        .filter_map(|line| keys.iter().find_map(|key| line.strip_prefix(key)));
    let kib: u64 = amounts
        .filter_map(|amount| amount.trim_end_matches("kB").trim().parse::<u64>().ok())
        .sum();
    Some(kib << 10)
}

/// Whether the free memory is under a tenth and under 2 GiB, for the machine or for our container.
pub fn is_scarce() -> bool {
    static LAST: Mutex<Option<(Instant, bool)>> = Mutex::new(None);
    let mut last = LAST.lock();
    if let Some((read_at, was_scarce)) = *last
        && read_at.elapsed() <= MAX_READING_AGE
    {
        return was_scarce;
    }
    let read_at = Instant::now();
    let is_scarce = measure_scarcity();
    *last = Some((read_at, is_scarce));
    is_scarce
}

fn measure_scarcity() -> bool {
    let is_low = |free: u64, total: u64| free < (total / 10).min(2 << 30);
    let system = measured();
    if let Some(group) = system.cgroup_limits()
        && is_low(group.total_memory.saturating_sub(group.rss), group.total_memory)
    {
        return true;
    }
    is_low(system.available_memory(), system.total_memory())
}
