//! Seeded fault schedules, played through the real rules and the real command line, with no I/O.
//!
//! It is a module of `cli`, so that it can type the command that each stop offers.

mod agents;
mod driver;
mod invariants;
mod person;
mod stops;
mod world;

use std::ops::Range;

use world::{RunWorld, Sabotage};

/// The first seed that breaks an invariant, with what it broke. `SEED=N` plays that one alone, and prints it.
fn first_failure(seeds: Range<u64>, sabotage: Option<Sabotage>) -> Option<String> {
    let only = std::env::var("SEED").ok().and_then(|seed| seed.parse().ok());
    let mut parser = person::parser();
    seeds.filter(|seed| only.is_none_or(|only: u64| only == *seed)).find_map(|seed| {
        let mut world = RunWorld::new(seed, sabotage, &mut parser);
        driver::play(&mut world, only.is_some()).err().map(|broken| format!("SEED={seed}: {broken}"))
    })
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
    let (mut parser, mut reached) = (person::parser(), std::collections::BTreeSet::new());
    for seed in 0..1000 {
        let mut world = RunWorld::new(seed, None, &mut parser);
        driver::play(&mut world, false).unwrap();
        reached.append(&mut world.stops);
    }
    let all =
        include_str!("../../docs/stops.md").lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let mut unreached: Vec<_> = all.filter(|status| !reached.contains(status)).collect();
    unreached.dedup();
    assert_eq!(unreached, ["PAUSED_PREFLIGHT", "PAUSED_RUNNER_FAULT", "PAUSED_SETUP_FAILED"]);
}

#[test]
fn each_rule_that_is_broken_on_purpose_is_caught() {
    for (sabotage, complaint) in [
        (Sabotage::BelieveTheTester, "completed without evidence"),
        (Sabotage::OverlookEdits, "completed without evidence"),
        (Sabotage::ForgetRecoveriesOnResume, "a counter went back"),
        (Sabotage::IgnoreTheCostCap, "launched past a budget"),
        (Sabotage::OfferAPlainResume, "did not release"),
        (Sabotage::OverlookAStaleBaseline, "combined onto an edit"),
    ] {
        let failure = first_failure(0..500, Some(sabotage)).unwrap_or_else(|| panic!("{sabotage:?} went unseen"));
        assert!(failure.contains(complaint), "{sabotage:?}: {failure}");
    }
}
