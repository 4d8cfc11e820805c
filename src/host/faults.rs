//! Faults that a test asks for with `AUTOCODE_FAULT='POINT ACTION FIRST LAST'`. A release build has none.

use std::sync::atomic::{AtomicU32, Ordering};

/// Acts from the `FIRST` time that this point is reached to the `LAST`.
pub fn point(name: &str) {
    failure(name).ok();
}

/// Like [`point`], for a step that can fail. The action `fail` makes it return an error.
pub fn failure(name: &str) -> anyhow::Result<()> {
    static REACHED: AtomicU32 = AtomicU32::new(0);
    if !cfg!(debug_assertions) {
        return Ok(());
    }
    let fault = std::env::var("AUTOCODE_FAULT").unwrap_or_default();
    let [point, action, first, last] = fault.split(' ').collect::<Vec<_>>()[..] else {
        return Ok(());
    };
    let times = first.parse().unwrap_or(1)..=last.parse().unwrap_or(u32::MAX);
    if point == name && times.contains(&(REACHED.fetch_add(1, Ordering::Relaxed) + 1)) {
        match action {
            "kill" => {
                nix::sys::signal::raise(nix::sys::signal::SIGKILL).ok();
            }
            "hang" => std::thread::sleep(std::time::Duration::MAX),
            "fail" => anyhow::bail!("a failure was injected at {name}"),
            _ => panic!("a fault was injected at {name}"),
        }
    }
    Ok(())
}
