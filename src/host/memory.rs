//! Whether the machine can take on more.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sysinfo::{MemoryRefreshKind, System};

/// A reading stands for this long.
const FRESH: Duration = Duration::from_millis(100);

/// Under a tenth is left, and under 2 GiB. In a container, that is of the container's own.
pub fn is_scarce() -> bool {
    static LAST: Mutex<Option<(Instant, bool)>> = Mutex::new(None);
    let mut last = LAST.lock();
    last.take_if(|(at, _)| at.elapsed() > FRESH);
    let read = || {
        let mut system = System::new();
        system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let group =
            system.cgroup_limits().map(|group| (group.total_memory.saturating_sub(group.rss), group.total_memory));
        let machine = (system.available_memory(), system.total_memory());
        group.into_iter().chain([machine]).any(|(free, total)| free < (total / 10).min(2 << 30))
    };
    last.get_or_insert_with(|| (Instant::now(), read())).1
}
