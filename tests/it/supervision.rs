//! An actor that panics is restarted from the journal, until the recovery ceiling.

use serde_json::{Value, json};

use crate::world::*;

const ACTORS: [&str; 5] = ["orchestrator", "watchdog", "resolver", "stages", "proof"];

/// A run in which every kind of actor has work, and which lasts long enough for four restarts.
fn world(fault: String) -> World {
    let world = World::new().with_fault(&fault);
    let mut limited = failing("rate_limit");
    limited["events"][0]["retry_after_seconds"] = json!(1.5);
    world.script(json!({"planner": [limited, {}]}));
    world
}

fn row<'a>(status: &'a Value, actor: &str) -> &'a Value {
    status["supervision"].as_array().unwrap().iter().find(|row| row["actor"] == actor).unwrap()
}

#[test]
fn a_panic_in_each_kind_of_actor_is_restarted_and_charged() {
    for actor in ACTORS {
        let world = world(format!("{actor} panic 1 2"));
        let status = world.completes(&[]);
        assert_eq!(
            (&row(&status, actor)["restarts"], &status["recoveries"]["used"]),
            (&json!(2), &json!(2)),
            "{actor}"
        );
        assert_eq!(world.roles(), format!("planner {EACH_ROLE_ONCE}"), "{actor}");
        world.autocode(&["status"]).says("Supervision").says("restarts: 2");
    }
}

#[test]
fn one_that_keeps_panicking_pauses_at_the_ceiling_until_a_recovery_is_granted() {
    for actor in ACTORS {
        let mut world = world(format!("{actor} panic 1 999"));
        let status = world.stops(&[], "PAUSED_ACTOR_FAILED");
        assert_eq!(row(&status, actor), &json!({"actor": actor, "state": "failed", "restarts": 3}));
        assert_mentions(&status["stop_reason"], "a fault was injected");
        world.env.clear();
        world.autocode(&["resume"]).exits(2).says("--grant-recovery 1");
        world.follow_advice().exits(0);
    }
}

#[test]
fn an_orchestrators_restart_stops_no_paid_work() {
    for look in 2..=10 {
        let world = World::new().with_fault(&format!("orchestrator panic {look} {look}"));
        assert_eq!(world.completes(&[])["recoveries"]["used"], 1);
        assert_eq!(world.roles(), EACH_ROLE_ONCE);
    }
}

#[test]
fn a_deadline_fires_while_the_orchestrator_is_blocked() {
    in_pid_namespace(|| {
        // It is woken to begin, by the inspection, by the preflight, and then by the request to pause.
        let world = World::new().with_fault("orchestrator hang 4 4");
        world.script(json!({"planner": [{"sh": "touch $WORLD/planning; sleep 300"}]}));
        let mut run = world.spawn(&["--max-idle-seconds", "3"]);
        world.wait_for("planning");
        world.autocode(&["pause"]).exits(0);
        wait_until("the Planner to be stopped", || !other_processes().concat().contains("sleep 300"));
        assert_eq!(attempts(&world.is("RUNNING"), "outcome"), "running");
        run.kill().and_then(|()| run.wait()).unwrap();
    });
}
