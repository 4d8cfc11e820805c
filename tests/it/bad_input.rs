//! Bad or unusual input either works, or gives a clear error that says how to go on.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use crate::world::*;

#[test]
fn no_repository_no_commit_no_engine_and_no_run_each_name_their_fix() {
    let world = World::new();
    world
        .autocode(&["run", "task"])
        .exits(2)
        .says("No engine is installed")
        .says("npm install");
    world
        .autocode(&["run", "task", "--engine", "claude"])
        .exits(2)
        .says("claude is not on the PATH");
    world.autocode(&["run", " "]).exits(2).says("The task is empty");
    world.autocode(&["status"]).exits(2).says("no runs yet");
    world
        .autocode(&["status", "--run-dir", "nope"])
        .exits(2)
        .says("autocode runs");
    world
        .autocode(&["--resume-paused", "status"])
        .exits(2)
        .says("cannot come before");
    world.sh("rm -rf .git");
    world.run(&[]).exits(2).says("not in a Git repository").says("git init");
    world.sh("git init -q");
    world.run(&[]).exits(2).says("has no commits").says("git commit");
    assert!(!world.project.join(".autocode").exists());
}

#[test]
fn a_task_file_is_read_as_people_save_it_or_refused_with_the_cause() {
    let world = World::new();
    let run = || {
        world
            .autocode(&[
                "run",
                "--task-file",
                "../task",
                "--engine-command",
                &world.engine(),
                &world.allowances[0],
            ])
            .exits(2)
    };
    run().says("cannot read the task from ../task");
    world.write("../task", b"\xff\xfeA\0");
    run().says("not UTF-8");
    world.write("../task", vec![b'a'; (4 << 20) + 1]);
    run().says("larger than 4 MiB");
    world.write("../task", "\u{feff}\r\nAdd.\r\nPlease.\r\n");
    run();
    assert_eq!(world.handoffs("planner")[0]["request"], "Add.\nPlease.");
}

#[test]
fn with_no_git_identity_the_runner_commits_in_its_own_name() {
    let world = World::new();
    world.sh("rm $HOME/.gitconfig");
    world.completes(&[]);
    world.autocode(&["merge"]).exits(0);
    assert_eq!(world.sh("git log -1 --format=%an"), "autocode\n");
}

#[test]
fn an_engine_that_is_not_signed_in_pauses_and_a_resume_goes_on() {
    let world = World::new();
    let error = json!({"type": "error", "kind": "auth", "message": "no key"});
    world.script(json!({"planner": [{"events": [error], "answer": null}, {}]}));
    let status = world.stops(&[], "PAUSED_AUTH");
    assert_mentions(&status["stop_reason"], "is not signed in: no key");
    world.follow_advice().exits(0);
}

#[test]
fn a_second_writer_is_turned_away_and_a_reader_is_not() {
    let world = World::new();
    let builder = json!([{"sh": format!("touch $WORLD/building; until [ -e $WORLD/go ]; do sleep 0.01; done; {FIX}")}]);
    let mut run = world
        .script(json!({"builder": builder}))
        .spawn(&["--yes", "--in-place"]);
    world.wait_for("building");
    world
        .autocode(&["resume"])
        .exits(2)
        .says("Another autocode is working on this run");
    world.run(&["--in-place"]).exits(2).says("Another in-place run");
    world.is("RUNNING");
    world.write("../go", "");
    assert!(run.wait().unwrap().success());
}

#[test]
#[ignore = "slow"]
fn garbage_is_passed_over_and_a_flood_is_stopped() {
    let world = World::new();
    let garbage = r#"printf '\377\376{\n[1]\n{"type": 7}\n{"type": "report"}\n'; head -c 9000000 /dev/zero; echo"#;
    world.script(json!({"planner": [{"sh": garbage}]})).completes(&[]);

    for flood in ["head -c 1000000000 /dev/zero", "yes | head -c 1000000000 >&2"] {
        let world = World::new();
        let status = world
            .script(json!({"planner": [{"sh": flood}, {}]}))
            .stops(&[], "PAUSED_PROVIDER_UNCERTAIN");
        assert_mentions(&status["stop_reason"], "more than 128 MiB");
        let capture = world.run_file("attempts/001/planner-01/stdout.jsonl");
        assert!(capture.metadata().unwrap().len() <= 128 << 20);
        world.follow_advice().exits(0);
    }
}

#[test]
fn an_engine_that_dies_is_quoted() {
    let world = World::new();
    world
        .autocode(&["run", "task", "--engine-command", "no-such-agent"])
        .exits(2)
        .says("code 127")
        .says("no-such-agent");
}

#[test]
fn odd_paths_and_symlinks_come_through_whole() {
    let world = World::named(OsStr::from_bytes(b"my pro\xffject's"));
    let names = concat!(
        r#"touch "src/a b" "$(printf 'src/\377\nx')" src/-n 'src/[x]*'; "#,
        "ln -s /etc/passwd src/link; chmod +x src/add.sh",
    );
    let outside = r#"touch "$(printf 'out\377')""#;
    world.sh("ln -s nowhere dangling; git add .; git commit -qm Link");
    world.script(json!({"builder": [{"sh": format!("{FIX}; {names}; {outside}")}, {"sh": ":"}]}));
    world.completes(&["--checks", "test -L src/link && test -L dangling && test -x src/add.sh"]);
    world.autocode(&["merge"]).exits(0);
    let files =
        "README.md\ndangling\nsrc/-n\nsrc/[x]*\nsrc/a b\nsrc/add.sh\nsrc/link\n\"src/\\377\\nx\"\ntests/add_test.sh\n";
    assert_eq!(world.sh("git ls-files"), files);
}

#[test]
fn a_repository_with_other_object_and_ref_formats_works() {
    let world = World::new();
    // Git has had the reftable format since 2.45.
    world.sh(
        "rm -rf .git; git init -q --object-format=sha256 --ref-format=reftable || git init -q --object-format=sha256",
    );
    world.commit();
    world.completes(&[]);
    world.autocode(&["merge"]).exits(0);
}
