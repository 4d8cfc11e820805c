//! R2 fixes from an engine: what it sees, and what is made of what it says.

use super::*;

#[test]
fn an_engine_sees_one_file_read_only_and_is_told_why_its_last_try_failed() {
    let world = shop();
    world
        .write("shop.py", SHOP.replace('\n', "\r\n"))
        .write(".autocode/config.toml", "engine-command = 'false'\n");
    assert_mentions(
        &fix(&world, &RUFF, "manual_work_only")["unresolved"][0]["reason"],
        "add --engine",
    );

    let look = "test \"$(ls)\" = shop.py && ! touch shop.py && ! touch new \
         && test \"$(git log --format= --name-only)\" = shop.py";
    let cheat = json!({"sh": look, "edits": [replacement_edit("shop.py", "except:", "except:  # noqa")]});
    let usage = json!([{"type": "usage", "cost_usd": 0.25}]);
    let flags = with_fixer(
        &world,
        json!([cheat, {"edits": [replacement_edit("shop.py", "except:\n", "except TypeError:\n")], "events": usage}]),
    );
    let report = fix(&world, &words(&flags), "satisfied");
    assert_eq!(verdicts(&report), "gaming accepted");
    assert_eq!(report["spent"]["micro_usd"], 250_000);
    assert_eq!(
        read_fixed_file(&report, "shop.py"),
        SHOP.replace("except", "except TypeError").replace('\n', "\r\n")
    );
    let second = &world.handoffs("fixer")[1];
    assert_mentions(&second["rejected"], "adds a suppression");
    assert_eq!(second["binding"], report["attempts"][1]["contract_hash"]);
    assert!(!second.to_string().contains("test_total"));

    let saved = [
        "remediate-proposal",
        "../out/attempts/002/proposal.json",
        "--out",
        "../again",
        RUFF[0],
        RUFF[1],
    ];
    world.autocode(&saved).exits(0).says("git apply");
    assert_eq!(world.requests().len(), 2);
}

#[test]
fn a_report_that_is_unbound_or_missing_is_rejected_and_a_stall_ends_only_its_attempt() {
    let world = shop();
    world.write(".autocode/config.toml", "max-idle-seconds = 2\n");
    let unbound = json!({"answer": {"binding": "other", "edits": [honest_edit()]}});
    let flags = with_fixer(
        &world,
        json!([unbound, {"sh": "sleep 600"}, {"edits": [honest_edit()]}]),
    );
    assert_eq!(
        verdicts(&fix(&world, &words(&flags), "satisfied")),
        "malformed no_report accepted"
    );
}

#[test]
fn an_engine_that_cannot_work_stops_the_loop_and_does_not_count_against_the_finding() {
    let world = shop();
    let flags = with_fixer(
        &world,
        json!([failing("quota"), failing("quota"), {"edits": [honest_edit()]}]),
    );
    for _ in 0..2 {
        assert_mentions(
            &fix(&world, &words(&flags), "engine_failed")["stop_detail"],
            "(quota): It said no.",
        );
    }
    assert_eq!(
        verdicts(&fix(&world, &words(&flags), "satisfied")),
        "interrupted interrupted accepted"
    );
}

#[test]
fn an_overloaded_engine_is_tried_again_within_one_attempt_up_to_the_ceiling() {
    let world = shop();
    let flags = with_fixer(&world, json!([overloaded(), overloaded(), {"edits": [honest_edit()]}]));
    assert_eq!(verdicts(&fix(&world, &words(&flags), "satisfied")), "accepted");
    assert_eq!(world.handoffs("fixer").len(), 3);

    let world = shop();
    let flags = with_fixer(&world, json!([overloaded()]));
    assert_mentions(
        &fix(&world, &words(&flags), "engine_failed")["stop_detail"],
        "(capacity): It said no.",
    );
    assert_eq!(world.handoffs("fixer").len(), 4);
}

#[test]
fn an_engine_that_only_an_earlier_command_named_is_not_launched_and_a_half_made_journal_is_no_obstacle() {
    let world = shop();
    world.sh("mkdir ../out; echo half > ../out/journal.sqlite.new");
    let flags = with_fixer(&world, json!([{"edits": [honest_edit()]}]));
    let out = ["fix", "--out", "../out", "--test-command"];
    world
        .autocode(&[&out[..], &["no-such-program"], &words(&flags)].concat())
        .exits(2);
    assert_eq!(verdicts(&fix(&world, &RUFF, "manual_work_only")), "interrupted");
    assert_eq!(world.requests().len(), 0);
}
