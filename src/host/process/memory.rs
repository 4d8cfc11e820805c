//! How much memory the machine has, and how much a process takes.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sysinfo::{MemoryRefreshKind, System};

/// A reading stands for this long.
const FRESH: Duration = Duration::from_millis(100);

fn measured() -> System {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system
}

/// In bytes. In a container, it is the container's own.
pub fn total() -> u64 {
    static TOTAL: LazyLock<u64> = LazyLock::new(|| {
        let system = measured();
        system.cgroup_limits().map_or(system.total_memory(), |group| group.total_memory)
    });
    *TOTAL
}

/// The bytes that a process holds and that no file on a disk backs.
pub fn resident(pid: i32) -> Option<u64> {
    sum_of_lines(&format!("/proc/{pid}/status"), &["RssAnon:", "RssShmem:", "VmSwap:"])
}

/// The same, with each page that it shares divided among those who do. That is slower to find out.
pub fn share_of(pid: i32) -> Option<u64> {
    sum_of_lines(&format!("/proc/{pid}/smaps_rollup"), &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"])
        .or_else(|| resident(pid))
}

fn sum_of_lines(file: &str, keys: &[&str]) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    let amounts = text.lines().filter_map(|line| keys.iter().find_map(|key| line.strip_prefix(key)));
    Some(amounts.filter_map(|amount| amount.trim_end_matches("kB").trim().parse::<u64>().ok()).sum::<u64>() << 10)
}

/// Under a tenth is left, and under 2 GiB. In a container, that is of the container's own.
pub fn is_scarce() -> bool {
    static LAST: Mutex<Option<(Instant, bool)>> = Mutex::new(None);
    let mut last = LAST.lock();
    last.take_if(|(at, _)| at.elapsed() > FRESH);
    let read = || {
        let system = measured();
        let group =
            system.cgroup_limits().map(|group| (group.total_memory.saturating_sub(group.rss), group.total_memory));
        let machine = (system.available_memory(), system.total_memory());
        group.into_iter().chain([machine]).any(|(free, total)| free < (total / 10).min(2 << 30))
    };
    last.get_or_insert_with(|| (Instant::now(), read())).1
}
