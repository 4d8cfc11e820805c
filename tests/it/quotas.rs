//! A launch that takes too much memory or disk is stopped. Each load here is small, and ends by itself.

use nix::mount::{MsFlags, mount, umount};
use serde_json::json;

use crate::world::*;

/// Runs a job that must be stopped for `reason`.
fn assert_stopped(world: &World, command: &str, flags: &[&str], reason: &str) {
    world.write(
        "../jobs.jsonl",
        json!({"id": "greedy", "command": format!("{command}; sleep 30")}).to_string(),
    );
    world
        .autocode(&[&["farm", "run", "../jobs.jsonl", "--fresh"], flags].concat())
        .exits(1)
        .says(reason);
}

/// A shell command that holds this much memory for half a minute.
fn holding_mib(mib: usize) -> String {
    format!("'{PYTHON}' -c 'import time; held = b\"x\" * ({mib} << 20); time.sleep(30)'")
}

#[test]
fn memory_counts_over_all_of_a_launchs_processes_and_its_files_in_memory() {
    for world in [World::sealed(), World::under_landlock()] {
        // The set-up command names Python, because every launch can see a program that a user's command names.
        let flags = ["--max-memory-mib", "100", "--setup-command", &format!("'{PYTHON}' -V")];
        let two = format!("{0} & {0}", holding_mib(60));
        assert_stopped(&world, &two, &flags, "more than 100 MiB of memory");
    }
    assert_stopped(
        &World::sealed(),
        "head -c 60000000 /dev/zero > /tmp/big",
        &["--max-memory-mib", "50"],
        "50 MiB of memory",
    );
}

#[test]
fn with_no_setting_a_launch_is_stopped_before_it_has_filled_the_disk() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let state = world.path("home/.local");
        std::fs::create_dir(&state).unwrap();
        mount(Some("tmpfs"), &state, Some("tmpfs"), MsFlags::empty(), Some("size=64m")).unwrap();
        assert_stopped(&world, "head -c 62000000 /dev/zero > big", &[], "MiB of disk");
        umount(&state).unwrap();
    });
}

#[test]
fn an_agent_is_held_to_the_same_limits() {
    let world = World::new();
    world.script(json!({"builder": [{"sh": holding_mib(150)}]}));
    let status = world.stops(&["--max-memory-mib", "100"], "PAUSED_PROVIDER_UNCERTAIN");
    assert_mentions(&status["stop_reason"], "100 MiB of memory");
}
