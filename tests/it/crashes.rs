//! The supervisor is killed, and a plain resume finishes the run.

use std::fs;
use std::process::Child;
use std::time::Instant;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::world::*;

/// Scripts a rework, a repair and a change outside the scope.
/// The run's state chooses each step, so that a relaunch does the same again.
fn eventful(world: World) -> World {
    let builder = format!("if [ -e src/begun ]; then {FIX}; else touch src/begun stray; fi");
    let tester = json!([{"answer": "Sorry."}, {}]);
    world.script(json!({"builder": [wrong(1), {"sh": builder}], "tester": tester}));
    world
}

/// Scripts a batch of two members, one of which changes a file outside its scope.
fn batched(world: World) -> World {
    let second = "mkdir -p M2; if [ -e M2/done ]; then :; else echo > M2/done; touch stray; fi";
    let first =
        json!({"/contract/milestones/0/affected_paths": ["M1", "src"], "/builder/0/sh": format!("{PART}; {FIX}")});
    world.script(with(with(parts(2), first), json!({"/builder M2": [{"sh": second}]})));
    world
}

/// An attempt may be cut off and begun again, but one that gave its report is never paid for twice.
fn resumes_to_completion(world: &World, moment: &str) {
    let killed = Instant::now();
    wait_until("the killed run's processes to end", || {
        other_processes().is_empty() || killed.elapsed().as_secs() > 50
    });
    assert_eq!(other_processes(), [""; 0], "{moment}");
    let status = world.autocode(&["status", "--json"]);
    if status.code != 0 {
        status.says("no runs yet");
        assert!(world.requests().is_empty(), "{moment}");
        return;
    }
    let resumed = world.autocode(&["resume", "--json"]);
    assert_eq!(
        resumed.code,
        0,
        "{moment}:\n{}\n{}",
        resumed.stderr,
        resumed.json()["stop_reason"]
    );
    let status = resumed.json();
    let at_once = status["milestones"].as_array().unwrap().len();
    let mut asked: Vec<_> = world
        .requests()
        .iter()
        .map(|request| text(&request["attempt_id"]).to_owned())
        .collect();
    for attempt in status["attempts"].as_array().unwrap() {
        let id = text(&attempt["attempt_id"]);
        let output = fs::read_to_string(format!("{}/attempts/{id}/stdout.jsonl", text(&status["run_dir"]))).unwrap();
        assert_eq!(
            output.contains(r#""type": "report""#),
            attempt["outcome"] != "interrupted",
            "{moment}: {id}"
        );
        let launches = asked.extract_if(.., |asked_id| asked_id == id).count();
        assert!(launches <= 1, "{moment}: {id} ran twice");
    }
    assert!(asked.is_empty(), "{moment}");
    assert!(
        attempts(&status, "outcome").matches("interrupted").count() <= at_once,
        "{moment}"
    );
    assert_eq!(status["recoveries"]["used"], 0, "{moment}");
    assert_eq!(world.result("src/add.sh"), FIXED, "{moment}");
    let stray = world.typed(&format!("git show {}:stray", text(&status["branch"])));
    assert_ne!(stray.code, 0, "{moment}");
    assert_eq!(other_processes(), [""; 0]);
}

/// Kills a new run just before each commit to its journal and just after it, and resumes it each time.
/// Returns the number of commits.
fn kill_at_every_commit(make: impl Fn() -> World, flags: &[&str]) -> u32 {
    let mut point = 1;
    loop {
        let mut world = make().with_fault(&format!("commit kill {point} {point}"));
        let was_killed = world.run(&[&["--yes"], flags].concat()).code == -1;
        world.env.clear();
        if !was_killed {
            return point / 2;
        }
        resumes_to_completion(&world, &format!("point {point}"));
        point += 1;
    }
}

/// For each seed, kills a new run at a random moment within the time that a whole run takes, and resumes it.
fn kill_at_random_moments(add_script: fn(World) -> World, seeds: std::ops::Range<u64>) {
    let started = Instant::now();
    add_script(World::new()).completes(&[]);
    let whole = started.elapsed();
    for seed in seeds {
        let world = add_script(if seed % 2 == 0 {
            World::new()
        } else {
            World::new().without_bubblewrap()
        });
        let mut run = world.spawn(&["--yes"]);
        let moment = whole.mul_f64(fastrand::Rng::with_seed(seed).f64());
        std::thread::sleep(moment);
        run.kill().unwrap();
        run.wait().unwrap();
        resumes_to_completion(&world, &format!("seed {seed}, {moment:?}"));
    }
}

#[test]
fn killed_at_every_commit_of_a_plain_run() {
    in_pid_namespace(|| assert!(kill_at_every_commit(World::new, &[]) >= 10));
}

#[test]
#[ignore = "slow"]
fn killed_at_every_commit_of_an_eventful_run_without_a_sandbox() {
    let make = || eventful(World::new().without_bubblewrap());
    in_pid_namespace(|| assert!(kill_at_every_commit(make, &["--test-command", CHECK]) >= 16));
}

#[test]
#[ignore = "slow"]
fn killed_at_every_commit_of_a_batch() {
    in_pid_namespace(|| assert!(kill_at_every_commit(|| batched(World::new()), &[]) >= 14));
}

#[test]
fn a_landing_that_is_cut_short_is_finished_and_an_edit_made_meanwhile_stays() {
    for (point, damage) in [(1, "mkdir M1; : > M1/done; rm src/add.sh"), (2, ":")] {
        let mut world = batched(World::new()).with_fault(&format!("landing kill {point} {point}"));
        world.run(&["--yes"]).exits(-1);
        world.env.clear();
        let status = world.status();
        assert_eq!(world.sh(&format!("git diff main {}", text(&status["branch"]))), "");
        world.sh(&format!("cd {}; {damage}; echo Mine > notes", status["workspace"]));
        world.follow_advice().exits(0);
        assert_eq!(world.result("M1/done"), "M1\n");
        assert_eq!(world.result("src/add.sh"), FIXED);
        assert_eq!(world.result("notes"), "Mine\n");
        assert_eq!(world.tasks("builder"), "M1 M2 M2");
    }
}

#[test]
#[ignore = "slow"]
fn killed_at_every_commit_of_a_revision() {
    for point in 1.. {
        let mut world = World::new();
        let second = json!({"/builder M2": [failing("quota"), {"sh": PART}]});
        world
            .script(with(parts(2), second))
            .stops(&["--max-parallel-builders", "1"], "PAUSED_BUDGET");
        world = world.with_fault(&format!("commit kill {point} {point}"));
        if world.autocode(&["revise", "--feedback", "Again"]).code == 0 {
            assert!(point > 20);
            return;
        }
        world.env.clear();
        if point == 1 {
            world.autocode(&["revise", "--feedback", "Again"]).exits(0);
        } else {
            world.autocode(&["resume"]).exits(0);
        }
        assert_eq!(world.tasks("builder"), "M1 M2 M2", "point {point}");
        assert_eq!(world.tasks("tester"), "M1 M2", "point {point}");
        assert_eq!(world.handoffs("planner").len(), 2, "point {point}");
    }
}

#[test]
fn leave_to_go_without_a_sandbox_survives_a_kill_at_the_first_commit() {
    let mut world = World::new().without_bubblewrap().with_fault("commit kill 1 1");
    world.run(&["--yes"]).exits(-1);
    world.env.clear();
    world.autocode(&["resume"]).exits(0);
}

#[test]
#[ignore = "slow"]
fn killed_at_random_moments() {
    in_pid_namespace(|| kill_at_random_moments(eventful, 0..6));
}

#[test]
#[ignore = "slow"]
fn killed_at_random_moments_of_a_batch() {
    in_pid_namespace(|| kill_at_random_moments(batched, 0..4));
}

#[test]
#[ignore = "slow"]
fn killed_at_many_more_random_moments() {
    in_pid_namespace(|| {
        kill_at_random_moments(eventful, 6..110);
        kill_at_random_moments(batched, 4..40);
    });
}

/// Starts a run whose first Builder takes this step, and waits until the step has made the file `building`.
fn building(step: serde_json::Value) -> (World, Child) {
    let world = World::new();
    let run = world.script(json!({"builder": [step, {}]})).spawn(&["--yes"]);
    world.wait_for("building");
    (world, run)
}

#[test]
fn a_report_that_the_supervisor_never_read_is_recovered() {
    let (world, mut run) =
        building(json!({"sh": format!("{FIX}; {}", hold("building")), "after": "touch $WORLD/said"}));
    signal(&run, Signal::SIGSTOP);
    world.write("../go", "").wait_for("said");
    run.kill().unwrap();
    run.wait().unwrap();
    world.follow_advice().exits(0);
    assert_eq!(world.roles(), EACH_ROLE_ONCE);
}

#[test]
fn of_two_resumes_at_once_one_works_and_the_other_is_turned_away() {
    let (world, mut run) = building(json!({"sh": hold("building")}));
    run.kill().unwrap();
    run.wait().unwrap();
    world.script(json!({"builder": [{"sh": format!("{FIX}; {}", hold("again"))}]}));
    let both = "for n in 1 2; do (autocode resume; echo $? >> $WORLD/codes; touch $WORLD/go) & done; wait";
    world.typed(both).says("Another autocode is working on this run");
    assert_eq!(world.read("../codes"), "2\n0\n");
    assert_eq!(world.handoffs("builder").len(), 2);
}

#[test]
fn a_truncated_output_is_an_interruption_and_an_unreadable_one_is_abandoned_by_name() {
    for is_unreadable in [false, true] {
        let (world, mut run) = building(json!({"sh": format!("touch src/begun stray; {}", hold("building"))}));
        run.kill().unwrap();
        run.wait().unwrap();
        let output = world.run_file("attempts/001/builder-01/stdout.jsonl");
        fs::write(&output, r#"{"type": "report", "report": {"status": "DONE", "bind"#).unwrap();
        if is_unreadable {
            fs::remove_file(&output).unwrap();
            fs::create_dir(&output).unwrap();
            world.follow_advice().exits(2).says("PAUSED_UNCERTAIN_STAGE");
            world
                .autocode(&["--abandon-stage", "001/planner-01"])
                .exits(2)
                .says("Only the latest attempt");
            world.autocode(&["--abandon-stage", "001/builder-01"]).exits(0);
            assert_eq!(world.requests().len(), 3);
        }
        world.follow_advice().exits(0);
        assert_eq!(
            world.status()["attempts"][2]["outcome"],
            if is_unreadable { "abandoned" } else { "interrupted" }
        );
        let branch = text(&world.status()["branch"]).to_owned();
        assert_eq!(
            world.sh(&format!("git diff --name-only main {branch}")),
            "src/add.sh\nsrc/begun\n"
        );
    }
}

#[test]
fn a_damaged_journal_is_refused_until_it_is_restored() {
    let world = World::new();
    world
        .script(json!({"tester": [failing("quota"), {}]}))
        .stops(&[], "PAUSED_BUDGET");
    let journal = world.run_file("journal.sqlite");
    let whole = fs::read(&journal).unwrap();
    let mut altered = whole.clone();
    let at = whole.windows(11).rposition(|window| window == b"It said no.").unwrap();
    altered[at] = b'i';
    for damaged in [Vec::new(), whole[..whole.len() / 2].to_vec(), vec![7; 9000], altered] {
        fs::write(&journal, &damaged).unwrap();
        for command in ["status", "resume", "merge"] {
            world
                .autocode(&[command])
                .exits(2)
                .says("journal.sqlite")
                .says("restore the file");
        }
        world.autocode(&["runs"]).exits(0).says("UNREADABLE");
        assert!(fs::read(&journal).unwrap() == damaged);
    }
    fs::write(journal, whole).unwrap();
    world.follow_advice().exits(0);
}

#[test]
fn a_wall_clock_that_jumps_fires_no_deadline_and_spends_no_time() {
    let world = World::new().with_a_clock();
    let jump = |to| {
        format!("echo {to} > $WORLD/next; mv $WORLD/next $WORLD/clock; echo '{{\"type\": \"text\", \"text\": \"a\"}}'")
    };
    let script = json!({"planner": [{"sh": jump("+400d")}], "builder": [{"sh": format!("{FIX}; {}", jump("-400d"))}]});
    let status = world.script(script).completes(&[]);
    let start_years: Vec<_> = status["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|attempt| &text(&attempt["started_at"])[..4])
        .collect();
    assert!(start_years[3] < start_years[0], "{start_years:?}");
    assert!(start_years[0] < start_years[1], "{start_years:?}");
    assert_eq!(status["recoveries"]["used"], 0);
    assert_eq!(world.roles(), EACH_ROLE_ONCE);
    assert!(status["budgets"]["max-seconds"]["spent"].as_f64().unwrap() < 3600.);
}

#[test]
fn what_a_person_does_in_their_checkout_after_a_crash_is_not_taken_for_a_trespass() {
    let world = World::new();
    let step = json!({"sh": format!("{FIX}; touch stray"), "after": "touch $WORLD/said; sleep 1.5"});
    let mut run = world
        .script(json!({"builder": [step, {}]}))
        .spawn(&["--yes", "--in-place"]);
    world.wait_for("said");
    run.kill().unwrap();
    run.wait().unwrap();
    let capture = world.run_file("attempts/001/builder-01/stdout.jsonl");
    wait_until("the Builder's end", || {
        std::os::unix::fs::MetadataExt::mode(&capture.metadata().unwrap()) & 0o077 == 0
    });
    world.sh("sleep 0.05; echo Mine > README.md; echo Notes > notes; git add notes README.md; git commit -qm Mine");
    world.follow_advice().exits(0);
    assert_eq!(
        world.sh("cat README.md notes; git status --porcelain"),
        "Mine\nNotes\n M src/add.sh\n"
    );
}

#[test]
fn a_journal_that_has_lost_its_last_records_is_refused() {
    let world = World::new();
    world.run(&[]).exits(2);
    let journal = world.run_file("journal.sqlite");
    let length = world.run_file("journal.length");
    let earlier = fs::read(&journal).unwrap();
    world.follow_advice().exits(0);
    fs::write(&journal, earlier).unwrap();
    world
        .autocode(&["resume"])
        .exits(2)
        .says("has lost its records")
        .says("remove journal.length");
    fs::remove_file(length).unwrap();
    world.is("WAITING_FOR_USER");
}

#[test]
fn the_silent_time_of_a_killed_attempt_is_still_charged() {
    let (world, mut run) = building(json!({"sh": "sleep 1; touch $WORLD/building; sleep 300"}));
    run.kill().unwrap();
    run.wait().unwrap();
    world
        .autocode(&["resume", "--max-seconds", "1"])
        .exits(2)
        .says("PAUSED_TIME_LIMIT");
}
