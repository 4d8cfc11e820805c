//! Disks that fill up or turn read-only, and giving their room back.

use std::fs;

use nix::mount::{MsFlags, mount, umount};
use serde_json::json;

use crate::world::*;

/// Puts the runs on a small disk of their own. The test's commands know it as `$WORLD/disk`.
/// The test is given a function that mounts the disk again with other flags.
fn on_a_small_disk(test: impl FnOnce(&World, &dyn Fn(MsFlags))) {
    in_pid_namespace(|| {
        let world = World::new();
        world.sh("mkdir -p .git/autocode/runs $WORLD/disk");
        let runs = world.project.join(".git/autocode/runs");
        let alias = world.path("disk");
        let disk = |flags| mount(Some("tmpfs"), &runs, Some("tmpfs"), flags, Some("size=32m")).unwrap();
        disk(MsFlags::empty());
        mount(Some(&runs), &alias, None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
        test(&world, &|flags| disk(flags | MsFlags::MS_REMOUNT));
        umount(&runs).unwrap();
        umount(&alias).unwrap();
    });
}

#[test]
fn a_stage_that_fills_the_disk_is_recorded_and_the_run_pauses_before_the_next_paid_call() {
    on_a_small_disk(|world, _| {
        world.script(json!({"builder": [{"sh": format!("{FIX}; cat /dev/zero > $WORLD/disk/.junk")}]}));
        let status = world.stops(&["--allow-uncontained-tools"], "PAUSED_DISK_FULL");
        assert_mentions(&status["needs"]["advice"], "autocode clean");
        assert_eq!(world.roles(), "planner plan_reviewer builder");
        world.typed("cat /dev/zero >> $WORLD/disk/.junk");
        world.follow_advice().exits(2).says("disk");
        world.sh("rm $WORLD/disk/.junk");
        world.follow_advice().exits(0);
        assert_eq!(world.roles(), EACH_ROLE_ONCE);
    });
}

#[test]
fn a_read_only_run_folder_can_be_read_and_goes_on_once_it_is_writable() {
    on_a_small_disk(|world, remount| {
        world.run(&[]).exits(2);
        remount(MsFlags::MS_RDONLY);
        world
            .follow_advice()
            .exits(2)
            .says("Read-only file system")
            .says("Make the run's folder writable");
        remount(MsFlags::empty());
        world.follow_advice().exits(0);
    });
}

#[test]
fn clean_removes_only_trees_whose_work_is_on_a_branch() {
    let world = World::new();
    world.write(".gitignore", "*.db\n").commit();
    let start = |flags: &[&str]| {
        world
            .run(&[flags, &["--json", "--setup-command", "mkdir deps"]].concat())
            .json()
    };
    let waiting = start(&[]);
    let edited = start(&["--yes"]);
    let with_ignored = start(&["--yes"]);
    let done = start(&["--yes"]);
    let tree = |run: &serde_json::Value| std::path::PathBuf::from(text(&run["workspace"]));
    assert!(tree(&waiting).with_file_name("setup").exists());
    assert!(!tree(&done).with_file_name("setup").exists());
    fs::write(tree(&edited).join("mine"), "my edit").unwrap();
    fs::write(tree(&with_ignored).join("mine.db"), "").unwrap();

    world
        .autocode(&["clean", "--logs"])
        .exits(0)
        .says("2 finished run")
        .says("it is not finished")
        .says("mine.db");
    assert!(tree(&waiting).exists());
    assert!(!tree(&edited).exists());
    assert!(tree(&with_ignored).exists());
    assert!(!tree(&done).exists());
    assert!(!tree(&done).ancestors().nth(3).unwrap().join("slots/0").exists());
    let capture = format!("{}/attempts/001/builder-01/stdout.jsonl", text(&done["run_dir"]));
    assert!(!fs::exists(capture).unwrap());
    assert_eq!(
        world.sh(&format!("git show {}:mine", text(&edited["branch"]))),
        "my edit"
    );
    world
        .autocode(&["merge", "--run-dir", text(&edited["run_id"])])
        .exits(2)
        .says("stale");
    world.follow_advice().exits(0);
    world.autocode(&["merge", "--run-dir", text(&done["run_id"])]).exits(0);
}
