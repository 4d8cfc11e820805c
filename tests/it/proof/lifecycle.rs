//! Queues and outboxes under a real SIGKILL and real contention.

use super::*;

// Each of these four `sed` scripts puts a known fault into a correct queue or outbox.
const COUNTER: &str = "s/uuid.uuid4().hex/next(COUNTER)/; s/^import uuid/COUNTER = iter(range(99))/";
const COUNTS_CALLS: &str = "s/uuid.uuid4().hex/next(CALLS)/; s/def enqueue.*/&\\n        next(CALLS)/; \
     s/^import uuid/CALLS = iter(range(99))/";
const TWO_TRANSACTIONS: &str = r#"/begin immediate/d; s/if job is None/__import__("time").sleep(0.1)\n            &/"#;
const MARKS_FIRST: &str = "s/sink(event), self.mark(event)/self.mark(event), sink(event)/";
const REQUEST: &str = "Add LeaseQueue(path), which survives a restart. enqueue(job_id, payload) returns True, \
     or False for a repeat. claim(now, lease_seconds) returns None, or the id, a new token and the deadline. \
     ack(job_id, token, now) and nack(job_id, token, now) refuse an old token. pending() counts the jobs.";

#[test]
#[ignore = "slow"]
fn correct_ones_hold_and_each_known_fault_breaks_its_promise() {
    let world = Project::named("unittest").world();
    for (file, declared, fault, promise) in [
        ("lease_queue", "queue:LeaseQueue", "", None),
        ("outbox", "outbox:subject.py:Store", "", None),
        ("lease_queue", "queue:LeaseQueue", COUNTER, Some("must get a new token")),
        (
            "lease_queue",
            "queue:LeaseQueue",
            TWO_TRANSACTIONS,
            Some("must lease each job once"),
        ),
        ("outbox", "outbox:Store", MARKS_FIRST, Some("must stay pending")),
        (
            "lease_queue",
            "queue:LeaseQueue",
            COUNTS_CALLS,
            Some("must get a new token"),
        ),
        (
            "lease_queue",
            "queue:LeaseQueue",
            "s/def nack.*/&\\n        return False/",
            Some("must nack"),
        ),
    ] {
        world.sh(&format!(
            "sed '{fault}' '{CHECKOUT}/tests/fixtures/{file}.py' > subject.py"
        ));
        let report = verify(&world, &["--preserve", "--lifecycle", declared]);
        assert_eq!(
            report["verdict"],
            if promise.is_some() { "FAIL" } else { "PASS" },
            "{report:#}"
        );
        if let Some(promise) = promise {
            assert_mentions(&report["lifecycle"][0]["broken"], promise);
        }
    }
    for mistyped in ["outbox:Shop", "queue:nope.py:LeaseQueue"] {
        world
            .autocode(&["verify", "--lifecycle", mistyped])
            .exits(2)
            .says("is not in");
    }
    world.sh(&format!(
        "mkdir -p src/shop; echo X = 1 > src/shop/db.py; rm subject.py; \
         sed '2a from .db import X' '{CHECKOUT}/tests/fixtures/outbox.py' > src/shop/store.py"
    ));
    assert_eq!(
        verify(&world, &["--preserve", "--lifecycle", "outbox:Store"])["verdict"],
        "PASS"
    );
}

/// Starts a run for `request`. Its Builder writes the lease queue once for each of `faults`, edited by that `sed`
/// script.
fn run_request(request: &str, faults: &[&str]) -> (World, Ran) {
    let world = with_tools(&[]);
    world.write(
        "../stage/queue.py",
        fs::read(format!("{CHECKOUT}/tests/fixtures/lease_queue.py")).unwrap(),
    );
    let mut script = script_with_lenient_reviewers("");
    script["builder"] = faults
        .iter()
        .map(|fault| json!({"sh": format!("sed '{fault}' $WORLD/stage/queue.py > jobs.py")}))
        .collect();
    let ran = world.script(script).autocode(&[
        "run",
        request,
        "--yes",
        "--engine-command",
        &world.engine(),
        &world.allowances[0],
    ]);
    (world, ran)
}

#[test]
fn a_request_that_declares_one_gets_a_runners_finding_until_it_holds() {
    let (world, ran) = run_request(
        &format!("{REQUEST} Claims are atomic under contention.\n\nIts log is thread-safe."),
        &[TWO_TRANSACTIONS, ""],
    );
    ran.exits(0).says("no race showed");
    assert_mentions(
        &world.handoffs("builder")[1]["open_findings"],
        "must lease each job once",
    );
    assert_eq!(
        world.status()["evidence"]["unverified_risk_claims"],
        json!(["Its log is thread-safe."])
    );
}

#[test]
fn a_source_that_has_broken_a_promise_is_not_cleared_by_a_luckier_observation() {
    let at_first =
        r#"s/uuid.uuid4().hex/& if os.path.exists(os.environ["WORLD"] + "\/stage\/lucky") else 1/; 1a import os"#;
    let (world, ran) = run_request(REQUEST, &[at_first]);
    ran.exits(2);
    world.write("../stage/lucky", "").follow_advice().exits(2);
    assert_mentions(&world.status()["findings"], "must get a new token");
    let resumed = world.handoffs("builder").len();
    assert!(resumed > 2, "{resumed}");
}

#[test]
fn a_plan_cannot_be_approved_while_a_fact_is_unstated() {
    let (world, ran) = run_request(&REQUEST.replace("pending() counts the jobs.", ""), &[""]);
    ran.exits(2).says("It does not state: pending()");
    world
        .autocode(&["approve", text(&world.status()["needs"]["token"])])
        .exits(2)
        .says("revise --feedback");
    world
        .autocode(&[
            "revise",
            "--feedback",
            "This changes LeaseQueue(path): pending() counts.",
        ])
        .exits(0)
        .says("was not raced");
}
