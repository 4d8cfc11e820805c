//! Parallel Builders: who is batched, what happens when one stops, and how their work is combined.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::world::*;

/// A world whose script has two independent milestones, with `changes` applied to it.
fn with_two_parts(changes: Value) -> World {
    let world = World::new();
    world.script(with(parts(2), changes));
    world
}

fn worker_statuses(batch: &Value) -> Vec<&str> {
    batch["workers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|worker| text(&worker["status"]))
        .collect()
}

/// Every Builder waits until all have started, so their worktrees are made at one moment and their refs at another.
#[test]
fn eight_builders_work_at_once_and_each_leaves_one_commit_and_no_tree() {
    let world = World::new();
    let meet = format!("touch $WORLD/in-$M; until [ $(ls $WORLD | grep -c ^in-) = 8 ]; do sleep 0.05; done; {PART}");
    let after_all = json!({
        "/builder": [{"sh": meet}],
        "/builder M9": [{"sh": PART}],
        "/contract/milestones/8/depends_on": ["M1"],
    });
    let status = world
        .script(with(parts(9), after_all))
        .completes(&["--max-parallel-builders", "8"]);
    assert_eq!(world.tasks("tester"), "M1+M2+M3+M4+M5+M6+M7+M8 M9");
    assert_eq!(worker_statuses(&status["orchestration_history"][0]), ["BUILT"; 8]);
    let log = world.sh(&format!(
        "git log --reverse --name-only --format=%s/%b/%an main..{}",
        text(&status["branch"])
    ));
    assert!(log.starts_with("Do M1/It adds now.\n/Ada\n\nM1/done\nDo M2/"), "{log}");
    assert_eq!(log.matches("Do M").count(), 9, "{log}");
    let place = Path::new(text(&status["workspace"])).with_file_name("builders");
    assert_eq!(fs::read_dir(place).unwrap().count(), 0);
    assert_eq!(world.sh("git branch --list 'autocode/*' | grep -c ."), "1\n");
}

#[test]
#[ignore = "slow"]
fn what_cannot_be_batched_is_built_serially_and_status_says_why() {
    let paths = |path: &str| json!({"/contract/milestones/1/affected_paths": ["M2", path]});
    for (changes, flag, why) in [
        (json!({}), "1", "--max-parallel-builders is 1"),
        (
            json!({"/contract/milestones/1/depends_on": ["M1"]}),
            "2",
            "waits for M1",
        ),
        (
            json!({"/contract/milestones/1/criteria": ["C1", "C2"]}),
            "2",
            "share C1",
        ),
        (paths("./M1/deep"), "2", "M1's M1 overlaps M2's ./M1/deep."),
        (paths("m1"), "2", "letter case"),
        (paths("src/link/deep"), "2", "symbolic link"),
        (paths("src"), "2", "symbolic link"),
    ] {
        let world = World::new();
        world.script(with(with(parts(2), changes), json!({"/builder": [failing("quota")]})));
        world.sh("ln -s ../M1 src/link");
        world.commit();
        let status = world.stops(&["--max-parallel-builders", flag], "PAUSED_BUDGET");
        assert_mentions(&status["serial_reason"], why);
        world.autocode(&["status"]).says(why);
    }
    let status = with_two_parts(paths("M1x")).completes(&[]);
    assert_eq!(status["orchestration_history"][0]["status"], "INTEGRATED");
}

#[test]
#[ignore = "slow"]
fn an_outage_that_hits_four_builders_is_one_recovery_and_the_ceiling_still_holds() {
    let flags = ["--max-parallel-builders", "4"];
    for outages in [1, 3] {
        let mut steps = vec![overloaded(); outages];
        steps.push(json!({"sh": PART}));
        let mut script = parts(4);
        for member in 1..=4 {
            script[format!("builder M{member}")] = json!(steps);
        }
        let status = World::new().script(script).completes(&flags);
        assert_eq!(status["recoveries"]["used"], outages);
    }
    let world = World::new();
    world.script(with(parts(4), json!({"/builder": [overloaded()]})));
    let stopped = world.stops(&flags, "PAUSED_PROVIDER_CAPACITY");
    assert_eq!(stopped["recoveries"]["used"], 3);
    assert_eq!(world.handoffs("builder").len(), 16);
}

#[test]
fn a_failed_member_stops_alone_and_only_it_is_retried() {
    let blocked = json!({"sh": PART, "report": {"status": "BLOCKED", "summary": "No key."}});
    let world = with_two_parts(json!({"/builder M2": [failing("quota"), blocked, {"sh": PART}]}));
    let status = world.stops(&[], "PAUSED_BUDGET");
    assert_eq!(worker_statuses(&status["orchestration_batch"]), ["BUILT", "STOPPED"]);
    world
        .autocode(&["resume"])
        .exits(2)
        .says("M2: The Builder's engine")
        .says("autocode resume --retry-builder M2");
    world
        .autocode(&["resume", "--retry-builder", "M1", "--max-seconds", "9"])
        .exits(2)
        .says("These are: M2");
    assert_eq!(world.tasks("builder"), "M1 M2");
    assert_eq!(world.status()["budgets"], status["budgets"]);
    world
        .follow_advice()
        .exits(2)
        .says("PAUSED_BUILDER_BLOCKED")
        .says("No key.");
    world.follow_advice().exits(0);
    assert_eq!(world.tasks("builder"), "M1 M2 M2 M2");
    assert_eq!(world.result("M2/done"), "M2\nM2\n");
}

#[test]
#[ignore = "slow"]
fn a_member_recovers_repairs_and_is_held_to_its_paths_as_a_serial_builder_is() {
    let steps = json!([
        {"sh": format!("{PART}; sleep 300")},
        {"sh": "mkdir M1; echo mine > M1/done"},
        {"sh": ":", "answer": "Done."},
        {"sh": ":"},
    ]);
    let world = with_two_parts(json!({"/builder M2": steps}));
    let status = world.completes(&["--max-idle-seconds", "3"]);
    assert_eq!(world.tasks("builder"), "M1 M2 M2 M2 M2");
    assert_eq!(status["recoveries"]["used"], 1);
    assert_eq!(world.result("M1/done"), "M1\n");
    assert_eq!(world.result("M2/done"), "M2\n");
}

#[test]
fn a_member_that_needs_a_stronger_model_is_built_serially_afterwards() {
    let world = with_two_parts(
        json!({"/builder M2": [{"sh": PART, "answer": "Done."}, {"sh": ":", "answer": "Done!"}, {"sh": PART}]}),
    );
    let status = world.completes(&["--builder-strong-model", "big"]);
    assert_eq!(
        worker_statuses(&status["orchestration_history"][0]),
        ["BUILT", "SERIAL_ESCALATION"]
    );
    let last = world
        .requests()
        .into_iter()
        .rfind(|request| request["role"] == "builder")
        .unwrap();
    assert_eq!(world.tasks("tester"), "M1 M2");
    assert_eq!(last["model"], "big");
    let (_, show_earlier_work) = text(&last["handoff"]["notes"][0]).split_once(": ").unwrap();
    assert!(world.sh(show_earlier_work).contains("+M2"));
}

#[test]
fn a_failed_check_sends_the_member_at_fault_back_before_the_batch_is_judged() {
    let world = with_two_parts(json!({"/builder M2": [{"sh": "mkdir M2; touch M2/done"}, {"sh": PART}]}));
    world.completes(&[]);
    assert_eq!(world.tasks("builder"), "M1 M2 M2");
    assert_eq!(world.tasks("tester"), "M1+M2");
}

/// Each Builder changes a manifest of its own, and so both change the one lock file.
#[test]
fn parallel_work_that_conflicts_pauses_the_run_and_both_sides_are_kept() {
    let world =
        with_two_parts(json!({"/builder": [{"sh": format!("{PART}; touch $M/Gemfile; echo $M >> Gemfile.lock")}]}));
    let status = world.stops(&[], "PAUSED_BUILDER_OVERLAP");
    assert_mentions(&status["stop_reason"], "M1 and M2 have both changed Gemfile.lock");
    for worker in status["orchestration_batch"]["workers"].as_array().unwrap() {
        let kept = fs::read_to_string(Path::new(text(&worker["workspace"])).join("Gemfile.lock")).unwrap();
        assert_eq!(kept.trim(), worker["milestone_id"]);
        assert_ne!(
            world.sh(&format!("git for-each-ref --contains {}", text(&worker["commit"]))),
            ""
        );
    }
    assert_eq!(world.sh(&format!("git diff main {}", text(&status["branch"]))), "");
    let second_tree = text(&status["orchestration_batch"]["workers"][1]["workspace"]);
    world.write(&format!("{second_tree}/M2/mine"), "");
    world.follow_advice().exits(2).says("PAUSED_STALE_BASELINE");
    world.follow_advice().exits(0);
    assert_eq!(world.tasks("builder"), "M1 M2 M2");
    assert_eq!(world.result("Gemfile.lock"), "M1\nM2\n");
    let handoffs = world.handoffs("builder");
    let (_, show_earlier_work) = text(&handoffs[2]["notes"][0]).split_once(": ").unwrap();
    assert!(world.sh(show_earlier_work).contains("M2/mine"));
}

#[test]
#[ignore = "slow"]
fn a_persons_edit_in_the_middle_of_a_batch_pauses_it_and_nothing_is_lost() {
    for flags in [&["--yes"][..], &["--yes", "--in-place"]] {
        let world = with_two_parts(json!({"/builder M1": [{"sh": format!("{}; {PART}", hold("building"))}]}));
        let mut run = world.spawn(flags);
        world.wait_for("building");
        let tree = text(&world.status()["workspace"]).to_owned();
        world
            .write(&format!("{tree}/notes"), "Mine")
            .write(&format!("{tree}/M2/done"), "Mine\n")
            .write("../go", "");
        run.wait().unwrap();
        world.autocode(&["resume"]).exits(2).says("PAUSED_STALE_BASELINE");
        world
            .follow_advice()
            .exits(2)
            .says("A person and M2 have both changed M2/done");
        world.follow_advice().exits(0);
        assert_eq!(
            world.sh(&format!("cd '{tree}'; cat notes M1/done M2/done")),
            "MineM1\nMine\nM2\n"
        );
    }
}

#[test]
fn what_a_person_mends_for_a_blocked_member_reaches_it_from_either_tree() {
    for tree in ["/workspace", "/orchestration_batch/workers/1/workspace"] {
        let blocked = json!({"sh": ":", "report": {"status": "BLOCKED"}});
        let world = with_two_parts(json!({"/builder M2": [blocked, {"sh": "mkdir M2; cp key M2/done"}]}));
        let status = world.stops(&[], "PAUSED_BUILDER_BLOCKED");
        world.write(&format!("{}/key", text(status.pointer(tree).unwrap())), "Mine");
        world.follow_advice().exits(2).says("PAUSED_STALE_BASELINE");
        world.follow_advice().exits(0);
        assert_eq!(world.tasks("builder"), "M1 M2 M2");
        assert_eq!(world.result("key"), "Mine");
        assert_eq!(world.result("M2/done"), "Mine");
    }
}

#[test]
fn landing_overwrites_no_ignored_file_of_the_checkout() {
    let world = with_two_parts(json!({}));
    world.write(".gitignore", "/M2/done\n").commit();
    let unignores = json!({
        "/contract/milestones/1/affected_paths": ["M2", ".gitignore"],
        "/builder M2": [{"sh": format!("{PART}; : > .gitignore")}],
    });
    world.script(with(parts(2), unignores)).write("M2/done", "Mine");
    let status = world.stops(&["--in-place"], "PAUSED_RUNNER_FAULT");
    assert_mentions(&status["stop_reason"], "overwriting your M2/done");
    world.sh("mv M2/done ../mine");
    world.follow_advice().exits(0);
}

#[test]
fn a_pause_lets_every_member_finish_and_a_cancel_keeps_their_edits() {
    for (command, status) in [("pause", "PAUSED_REQUESTED"), ("cancel", "CANCELLED")] {
        let world = with_two_parts(json!({"/builder": [{"sh": format!("{PART}; {}", hold("$M"))}]}));
        let mut run = world.spawn(&["--yes"]);
        world.wait_for("M1");
        world.wait_for("M2");
        wait_until("both to show", || {
            world.status()["active_stages"].as_array().unwrap().len() == 2
        });
        world.autocode(&[command]).exits(0);
        world.write("../go", "");
        run.wait().unwrap();
        let outcomes = attempts(&world.is(status), "outcome");
        let expected = if command == "pause" {
            "accepted accepted"
        } else {
            "interrupted interrupted"
        };
        assert!(outcomes.ends_with(expected));
        assert_eq!(world.sh("git log --all --format=%s | grep -c ^Do"), "2\n");
    }
}

/// A shell command that makes random edits within `folder`, which begins with the files 0 to 3 and the folder 4.
fn edits(rng: &mut fastrand::Rng, folder: &str) -> String {
    let names = ["0", "1", "2", "3", "4", "'a b'", "'q\"\\'", r#""$(printf 'x\377\ny')""#];
    let mut script = format!("(cd {folder}");
    for _ in 0..rng.usize(1..8) {
        let a = rng.choice(names).unwrap();
        let b = rng.choice(names).unwrap();
        let n = rng.u8(..);
        let forms = [
            format!("rm -rf {a}"),
            format!("mv {a} moved; rm -rf {b}; mv moved {b}"),
            format!("rm -rf {a}; printf '\\0\\377\\r\\n{n}' > {a}"),
            format!("rm -rf {a}; ln -s gone{n} {a}"),
            format!("rm -rf {a}; mkdir {a}; echo {n} > {a}/{b}"),
            format!("chmod +x {a}"),
        ];
        script += &format!("; {}", rng.choice(forms).unwrap());
    }
    script + "; echo >> done) 2> /dev/null"
}

fn combined_patches_equal_the_same_edits_in_turn(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let world = World::new();
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut script = parts(4);
        world.sh("for m in M1 M2 M3 M4; do mkdir -p $m/4; for f in 0 1 2 3 4/0; do echo $m $f > $m/$f; done; done");
        world.commit();
        let all = ["M1", "M2", "M3", "M4"].map(|id| (id, edits(&mut rng, id)));
        for (id, edits) in &all {
            script[format!("builder {id}")] = json!([{"sh": edits}]);
        }
        let status = world.script(script).completes(&["--max-parallel-builders", "4"]);
        for (_, edits) in &all {
            world.sh(edits);
        }
        let combined = world.sh(&format!("git rev-parse {}^{{tree}}", text(&status["branch"])));
        assert_eq!(world.sh("git add -A; git write-tree"), combined, "seed {seed}");
        assert_eq!(status["completion_current"], true);
        assert_eq!(world.tasks("tester"), "M1+M2+M3+M4");
    }
}

#[test]
#[ignore = "slow"]
fn combining_keeps_renames_deletions_modes_links_and_binary_files() {
    combined_patches_equal_the_same_edits_in_turn(0..3);
}

#[test]
#[ignore = "slow"]
fn so_it_does_for_many_more_edits() {
    combined_patches_equal_the_same_edits_in_turn(3..40);
}

#[test]
fn a_long_list_moves_out_of_the_prompt_to_a_hashed_file_that_the_agent_can_read() {
    let world = World::sealed();
    let many = "mkdir M1; n=0; while [ $n -lt 30 ]; do n=$((n+1)); touch M1/$n; done; echo > M1/done";
    let reads =
        r#"cp "$(grep -o '/[^"]*/files/[0-9a-f]*[.]json' $WORLD/stage/requests.jsonl | tail -1)" $WORLD/stage/read"#;
    world
        .script(with(parts(1), json!({"/builder/0/sh": many, "/tester/0/sh": reads})))
        .completes(&[]);
    let handoff = world.handoffs("tester").remove(0);
    let read = world.read("../stage/read");
    let hash = text(&handoff["context"][0]["sha256"]);
    let whole = serde_json::from_str::<Vec<Value>>(&read).unwrap();
    assert_eq!(handoff["changed_files"].as_array().unwrap().len(), 20);
    assert_eq!(whole.len(), 31);
    assert_eq!(hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&read)), hash);
    assert_eq!(
        fs::read_to_string(world.run_file(&format!("context/{hash:.16}.json"))).unwrap(),
        read
    );
}
