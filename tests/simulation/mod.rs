//! Plays seeded fault schedules through the real rules and the real command line, with no I/O.
//!
//! It is a module of `cli`, so that it can type the command that each stop offers.

mod agents;
mod driver;
mod invariants;
mod person;
mod queue;
mod replay_check;
mod stops;
mod world;

use std::ops::Range;

use world::{InjectedDefect, RunWorld};

fn only_seed() -> Option<u64> {
    let seed = std::env::var("SEED").ok()?;
    Some(seed.parse().expect("SEED is a number"))
}

/// Returns the first seed that breaks an invariant, with what it broke. `SEED=N` plays only that seed, and prints its
/// events.
fn first_failure(seeds: Range<u64>, defect: Option<InjectedDefect>) -> Option<String> {
    let only_seed = only_seed();
    let mut parser = person::parser();
    for seed in seeds {
        if only_seed.is_some_and(|only| only != seed) {
            continue;
        }
        let mut world = RunWorld::new(seed, defect, &mut parser);
        if let Err(broken) = driver::play(&mut world, only_seed.is_some()) {
            return Some(format!("SEED={seed}: {broken}"));
        }
    }
    None
}

#[test]
fn five_thousand_schedules_keep_every_invariant_and_complete_once_healed() {
    assert_eq!(first_failure(0..5000, None), None);
}

#[test]
fn so_do_five_thousand_more() {
    assert_eq!(first_failure(5000..10_000, None), None);
}

#[test]
fn the_schedules_reach_every_stop_that_the_rules_decide_on() {
    const DECIDED_OUTSIDE_THE_RULES: [&str; 5] = [
        "PAUSED_FARM_UNAVAILABLE",
        "PAUSED_PREFLIGHT",
        "PAUSED_RUNNER_FAULT",
        "PAUSED_SERVICE_FAILED",
        "PAUSED_SETUP_FAILED",
    ];
    let documented = include_str!("../../docs/stops.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    // No schedule has a package or a queue. `tests/it/proof/packages.rs` and `tests/it/queue.rs` reach those stops.
    let reachable = documented.filter(|stop| !["PAUSED_OUTSIDE_PACKAGE", "PAUSED_QUEUED"].contains(stop));
    let mut unreached: Vec<_> = reachable
        .filter(|stop| !DECIDED_OUTSIDE_THE_RULES.contains(stop))
        .collect();
    assert!(unreached.len() > 10, "{unreached:?}");
    let mut parser = person::parser();
    for seed in 0..10_000 {
        if unreached.is_empty() {
            break;
        }
        let mut world = RunWorld::new(seed, None, &mut parser);
        driver::play(&mut world, false).unwrap();
        unreached.retain(|stop| !world.stops.contains(stop));
    }
    assert_eq!(unreached, [""; 0]);
}

#[test]
fn each_rule_that_is_broken_on_purpose_is_caught() {
    for (defect, complaint) in [
        (InjectedDefect::BelieveTheTester, "completed without evidence"),
        (InjectedDefect::OverlookEdits, "completed without evidence"),
        (InjectedDefect::ForgetRecoveriesOnResume, "a counter went back"),
        (InjectedDefect::IgnoreTheCostCap, "launched past a budget"),
        (InjectedDefect::OfferAPlainResume, "did not release"),
        (InjectedDefect::OverlookAStaleBaseline, "combined onto an edit"),
    ] {
        let mut failures = (0..500).filter_map(|seed| first_failure(seed..seed + 1, Some(defect)));
        assert!(
            failures.any(|failure| failure.contains(complaint)),
            "{defect:?} went unseen"
        );
    }
}
