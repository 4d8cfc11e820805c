//! Each archive in `tests/stored` is a project as a release left it, in the middle of its work. None is ever rewritten.

use std::fs;

use nix::mount::{MsFlags, mount};
use serde_json::json;

use crate::investigation::{call, last_turn, turn};
use crate::world::*;

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored");
const ENGINE: &str = "--engine-command=python3 -IS /run/world/engine.py /run/world";
const STEPS: &str = "--engine-command=python3 -IS /run/world/steps.py /run/world/job";

/// Runs a test in a world with a fixed path and a fixed host name, because a journal holds both.
fn at_the_fixed_place(test: impl FnOnce(World)) {
    in_pid_namespace(|| {
        mount(Some("tmpfs"), "/run", Some("tmpfs"), MsFlags::empty(), None::<&str>).unwrap();
        nix::unistd::sethostname("example").unwrap();
        let folder = tempfile::Builder::new()
            .prefix("world")
            .rand_bytes(0)
            .tempdir_in("/run")
            .unwrap();
        let world = World::within(folder, "project");
        world.sh(&format!(
            "cd ..; mkdir job; cp '{CHECKOUT}'/tests/fixtures/*.py .; \
             ln -s /usr/bin/python3 /usr/bin/tar /usr/bin/gzip bin"
        ));
        test(world);
    });
}

/// `cargo test --test it -- --ignored record_stored` adds this version's archive.
#[test]
#[ignore = "it writes a fixture"]
fn record_stored() {
    at_the_fixed_place(|world| {
        let archive = format!("{STORED}/{}.tar.gz", env!("CARGO_PKG_VERSION"));
        assert!(
            !fs::exists(&archive).unwrap(),
            "{archive} is kept as it is. Raise the version first."
        );
        let start = |words: &[&str]| world.autocode(&[words, &[&world.allowances[0]]].concat());
        world.sh(&format!("cp -r '{CHECKOUT}/config/investigation-demo' pendulum"));
        world.commit();

        let reproduced = json!({"status": "REPRODUCED", "summary": "It subtracts."});
        world.script(json!({"reproducer": [{"report": reproduced}], "builder": [wrong(4), {}]}));
        start(&[
            "run",
            "--workflow=bugfix",
            "It subtracts",
            "--yes",
            "--test-command",
            CHECK,
            ENGINE,
        ])
        .exits(0);

        let asks = json!({"report": {"questions": [{"id": "Q1", "question": "Which?"}], "contract": null}});
        let changes = json!({"/planner": [asks, {"answer": "No JSON"}, {}], "/builder M2": [failing("quota")]});
        world.script(with(parts(2), changes)).sh("rm ../requests.jsonl");
        start(&["run", "Make two parts", ENGINE]).exits(2);
        world.autocode(&["answer", "Q1=Both"]).exits(2);
        world.follow_advice().exits(2).says("M2");

        let describe = call("science_describe", json!({"path": "workflow/swings.csv"}));
        fs::write(
            world.path("job/script.json"),
            json!([turn(&[describe]), failing("quota")]).to_string(),
        )
        .unwrap();
        world.sh("autocode investigate policy pendulum --set enabled=true --set share_with_provider=true");
        start(&["investigate", "run", "pendulum", STEPS]).exits(2);
        world.sh(&format!(
            "rm -r .git/hooks; mkdir -p '{STORED}'; tar -czf '{archive}' --numeric-owner ."
        ));
    });
}

#[test]
fn what_each_release_stored_opens_and_goes_on_to_its_end() {
    at_the_fixed_place(|world| {
        let archives: Vec<_> = fs::read_dir(STORED)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        assert!(!archives.is_empty());
        for archive in archives {
            world.sh(&format!(
                "rm -rf ./* ./.[a-z]* ~/.local ../requests.jsonl ../job/*; tar -xzf '{}' --no-same-owner",
                archive.display()
            ));
            let runs = world.autocode(&["runs", "--json"]).exits(0).json();
            let fixed = items(&runs["runs"])
                .iter()
                .find(|run| run["workflow"] == "bugfix")
                .unwrap();
            assert_eq!(fixed["status"], "COMPLETE");
            assert_eq!(fixed["completion_current"], true);

            world.script(parts(2));
            let stopped = world.status();
            assert_eq!(
                attempts(&stopped, "role"),
                "planner planner planner plan_reviewer builder builder"
            );
            assert_eq!(stopped["approvals"][0]["by"]["email"], "ada@example.com");
            world.follow_advice().exits(0);
            assert_eq!(world.tasks("builder"), "M2");
            assert_eq!(world.result("M1/done"), "M1\n");
            assert_mentions(&world.handoffs("tester")[0]["answers"], "Both");
            world.autocode(&["merge", "--run-dir", text(&fixed["run_id"])]).exits(0);
            assert_eq!(world.read("src/add.sh"), FIXED);

            fs::write(world.path("job/script.json"), json!([last_turn()]).to_string()).unwrap();
            let job = world.autocode(&["investigate", "resume", "--json"]).exits(0).json();
            assert_eq!(job["status"], "complete");
            assert_eq!(job["analyses"][0]["kind"], "description");
        }
    });
}
