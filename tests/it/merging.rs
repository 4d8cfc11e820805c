//! `merge` lands a tested tree on the run's own branch, whole or not at all.

use std::fs;
use std::process::Stdio;

use nix::mount::{MsFlags, mount, umount};
use serde_json::json;

use crate::proof::with_tools;
use crate::world::*;

/// A complete run that changes, adds and removes a file, and makes a folder of another. After a dirty start, the user
/// has an edit of their own in a file that it changes too.
fn completed(world: World, is_dirty: bool) -> World {
    world
        .write("src/long", "1\n2\n3\n4\n5\n6\n7\n8\n")
        .write("src/gone", "gone\n")
        .write("src/was_a_file", "file\n")
        .commit();
    world.sh("chmod 600 src/long");
    if is_dirty {
        world
            .write("src/long", "mine\n2\n3\n4\n5\n6\n7\n8\n")
            .write("draft", "untracked\n");
    }
    let edits = "sed -i s/8/eight/ src/long; rm src/gone src/was_a_file; mkdir src/was_a_file; \
                 yes | head -c 300000 > src/was_a_file/new";
    world
        .script(json!({"builder": [{"sh": format!("{FIX}; {edits}")}]}))
        .completes(&[]);
    world
}

/// Every byte and mode of the checkout's files, with its index and its `HEAD`.
fn checkout_snapshot(world: &World) -> String {
    world.sh(
        "ls -A; ls -lR --time-style=+ src | grep -v total; cat src/long src/add.sh; \
         git ls-files -s; git rev-parse HEAD",
    )
}

/// Asserts that the checkout holds the whole result of [`completed`], and still has the user's own edits.
fn assert_merged(world: &World, is_dirty: bool) {
    let first = if is_dirty { "mine" } else { "1" };
    assert_eq!(world.read("src/long"), format!("{first}\n2\n3\n4\n5\n6\n7\neight\n"));
    assert_eq!(world.read("src/add.sh"), FIXED);
    assert!(world.sh("ls -l src/long").starts_with("-rw------- "));
    assert_eq!(world.read("src/was_a_file/new").len(), 300_000);
    let changes = " M src/add.sh\n D src/gone\n M src/long\n D src/was_a_file\n?? draft\n";
    let expected_start = if is_dirty { changes } else { "" };
    assert!(world.sh("git status --porcelain").starts_with(expected_start));
    assert_eq!(world.sh("git status --porcelain").is_empty(), !is_dirty);
    assert!(!world.project.join(".autocode-staging").exists());
}

/// Runs `autocode merge`, and injects `action` (`fail` or `kill`) at this step of overwriting the checkout.
fn merge_with_fault(world: &World, action: &str, step: usize) -> Ran {
    let fault = format!("overwrite {action} {step} {step}");
    world
        .command(AUTOCODE)
        .arg("merge")
        .env("AUTOCODE_FAULT", fault)
        .output()
        .unwrap()
        .into()
}

#[test]
#[ignore = "slow"]
fn a_failure_at_any_step_puts_everything_back() {
    for is_dirty in [false, true] {
        let world = completed(World::new(), is_dirty);
        let before = checkout_snapshot(&world);
        let mut failures = 0;
        for step in 1.. {
            let ran = merge_with_fault(&world, "fail", step);
            if ran.code == 0 {
                break;
            }
            ran.exits(2).says("Nothing was merged").says("as they were");
            assert_eq!(checkout_snapshot(&world), before, "at step {step}");
            failures += 1;
        }
        assert_eq!(failures, if is_dirty { 6 } else { 8 });
        assert_merged(&world, is_dirty);
    }
}

#[test]
fn a_failure_after_the_branch_has_moved_does_not_undo_the_merge() {
    let world = completed(World::new(), false);
    let ran: Ran = world
        .command(AUTOCODE)
        .arg("merge")
        .env("AUTOCODE_FAULT", "refresh fail 1 1")
        .output()
        .unwrap()
        .into();
    ran.exits(0);
    assert_merged(&world, false);
}

#[test]
fn a_kill_at_any_step_loses_no_byte_and_another_merge_finishes() {
    in_pid_namespace(|| {
        for (is_dirty, steps) in [(false, 9), (true, 7)] {
            let world = completed(World::new(), is_dirty);
            let mine = world.read("src/long");
            let before = checkout_snapshot(&world);
            world.sh("cp -a $WORLD/project $WORLD/project.kept; cp -a $HOME $WORLD/home.kept");
            for step in 1..=steps {
                assert_eq!(merge_with_fault(&world, "kill", step).code, -1, "at step {step}");
                assert!([mine.clone(), mine.replace('8', "eight")].contains(&world.read("src/long")));
                let kept =
                    "git show $(git for-each-ref --format='%(refname)' 'refs/autocode/*/before-merge/*'):src/long";
                assert_eq!(world.sh(kept), mine);
                world.autocode(&["merge"]).exits(0);
                assert_merged(&world, is_dirty);
                world.sh("cd $WORLD; rm -rf project home; cp -a project.kept project; cp -a home.kept home");
                assert_eq!(checkout_snapshot(&world), before);
            }
        }
    });
}

#[test]
fn a_full_disk_leaves_the_users_files_as_they_were() {
    in_pid_namespace(|| {
        for is_dirty in [false, true] {
            let world = completed(World::new(), is_dirty);
            world.sh("cp -a . ../copy");
            mount(
                Some("tmpfs"),
                &world.project,
                Some("tmpfs"),
                MsFlags::empty(),
                Some("size=4m"),
            )
            .unwrap();
            world.sh("cp -a ../copy/. .");
            let before = checkout_snapshot(&world);
            let filler = world.project.join(".git/filler");
            // Each try has more room than the last, until one has enough.
            let mut refusals = 0;
            for free_kib in [0_u64, 40, 80, 160, 240, 320, 400, 480, 2000] {
                world.typed("cat /dev/zero > .git/filler");
                let size = filler.metadata().unwrap().len().saturating_sub(free_kib << 10);
                fs::File::options()
                    .write(true)
                    .open(&filler)
                    .unwrap()
                    .set_len(size)
                    .unwrap();
                let ran = world.autocode(&["merge"]);
                let is_refused = ran.code != 0 && !ran.stderr.contains("not on record");
                if !is_refused {
                    break;
                }
                assert_eq!(checkout_snapshot(&world), before, "with {free_kib} KiB: {}", ran.stderr);
                refusals += 1;
            }
            assert!(refusals >= 5);
            fs::remove_file(filler).unwrap();
            world.autocode(&["merge"]).exits(0);
            assert_merged(&world, is_dirty);
            umount(&world.project).unwrap();
        }
    });
}

#[test]
fn a_merged_tree_that_fails_is_not_landed() {
    for is_dirty in [false, true] {
        let world = World::new();
        if is_dirty {
            world.write("draft", "untracked\n");
        }
        world.completes(&[]);
        world.write(
            "tests/add_test.sh",
            "echo 'It must subtract'; test $(sh src/add.sh 5 3) = 2\n",
        );
        world.sh("git commit -qam 'Rely on subtraction'");
        let before = world.sh("git rev-parse HEAD; git status --porcelain; cat src/add.sh");
        world
            .autocode(&["merge"])
            .exits(2)
            .says("main has moved")
            .says(CHECK)
            .says("It must subtract");
        assert_eq!(
            world.sh("git rev-parse HEAD; git status --porcelain; cat src/add.sh"),
            before
        );
        assert_eq!(world.status()["merged"], false);

        world.sh("git reset -q --keep HEAD~; echo more >> README.md; git commit -qam More");
        world
            .autocode(&["merge"])
            .exits(0)
            .says("main has moved")
            .says("The merged tree passed");
        assert_eq!(world.read("src/add.sh"), FIXED);
    }
}

#[test]
#[ignore = "slow"]
fn a_regression_that_only_the_merge_has_is_named_and_an_old_failure_is_none() {
    let world = with_tools(&[]);
    let test = |name: &str, body: &str| {
        format!(
            "import unittest, calc\nclass T(unittest.TestCase):\n    def test_{name}(self):\n        assert {body}\n"
        )
    };
    world
        .write("calc.py", "def add(a, b):\n    return a - b\n")
        .write("test_old.py", test("old", "False"))
        .commit();
    world.write("../stage/test_add.py", test("add", "calc.add(2, 3) == 5"));
    let builder = json!([{"sh": "sed -i s/-/+/ calc.py; cp $WORLD/stage/test_add.py ."}]);
    world.script(json!({"contract": contract_for(&["."], "ls"), "builder": builder, "tester": [{"run": ["ls"]}]}));
    let status = world.completes(&["--no-mutation", "--test-command", "python -m unittest"]);
    assert_eq!(status["unproven"], false);

    world
        .write("test_theirs.py", test("subtracts", "calc.add(5, 3) == 2"))
        .commit();
    world.autocode(&["merge"]).exits(2).says("test_subtracts");
    world
        .write("test_theirs.py", test("zero", "calc.add(5, 0) == 5"))
        .commit();
    world.autocode(&["merge"]).exits(0).says("The merged tree passed");
}

#[test]
fn a_branch_that_moves_while_the_merged_tree_is_tested_is_merged_again() {
    let world = World::new();
    world.completes(&[
        "--checks",
        &format!("test ! -e late && if [ -e moved ]; then {}; fi", hold("testing")),
    ]);
    world.write("moved", "").commit();
    let merge = world
        .command(AUTOCODE)
        .arg("merge")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    world.wait_for("testing");
    world.write("late", "").commit();
    world.write("../go", "");
    Ran::from(merge.wait_with_output().unwrap())
        .exits(2)
        .says("test ! -e late");
    assert_eq!(world.sh("git log --format=%s -1; git status --porcelain"), "A commit\n");
}

#[test]
fn merges_at_once_take_turns_and_each_lands_whole() {
    let world = World::new();
    let first = world.completes(&[]);
    let second = world.script(parts(1)).completes(&[]);
    let merges = [&first, &second, &first].map(|run| {
        let mut merge = world.command(AUTOCODE);
        merge
            .args(["merge", "--run-dir", text(&run["run_id"])])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    });
    for merge in merges {
        Ran::from(merge.wait_with_output().unwrap()).exits(0).says("into main");
    }
    assert_eq!(
        world.sh("git status --porcelain; git show HEAD:src/add.sh HEAD:M1/done"),
        format!("{FIXED}M1\n")
    );
}

#[test]
fn a_merge_frees_the_checkout_before_it_gives_up_its_turn() {
    in_pid_namespace(|| {
        let world = World::new();
        let run_dir = text(&world.completes(&[])["run_dir"]).to_owned();
        let mut merge = world.command(AUTOCODE);
        let mut merge = merge
            .arg("merge")
            .env("AUTOCODE_FAULT", "merge_ends hang 1 1")
            .spawn()
            .unwrap();
        wait_until("the merge has landed", || world.read("src/add.sh") == FIXED);
        let take_lock = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)";
        let is_free = |lock: &str| {
            let mut python = world.command(PYTHON);
            python
                .args(["-c", take_lock, &format!("{run_dir}/../{lock}")])
                .output()
                .unwrap()
                .status
                .success()
        };
        wait_until("the checkout is free", || is_free("checkout.lock"));
        assert!(!is_free("merge.lock"));
        merge.kill().unwrap();
        merge.wait().unwrap();
    });
}

#[test]
fn another_branch_or_a_detached_head_is_merged_into_only_when_it_is_named() {
    let world = World::new();
    let status = world.completes(&[]);
    assert_eq!(status["merge_target"], "main");
    world.sh("git switch -q --detach");
    world
        .autocode(&["merge"])
        .exits(2)
        .says("began on main, and a detached HEAD is checked out")
        .says("--into HEAD");
    world.sh("git switch -qc other");
    world.autocode(&["merge"]).exits(2).says("--into other");
    world
        .autocode(&["merge", "--into", "main"])
        .exits(2)
        .says("other is checked out");
    assert_ne!(world.read("src/add.sh"), FIXED);

    world
        .autocode(&["merge", "--into", "other"])
        .exits(0)
        .says("Merging into other")
        .says("into other as");
    assert_eq!(world.status()["merge_target"], "other");
    world.sh("git switch -q main");
    world.autocode(&["merge"]).exits(0).says("merged already, into other");
    world.autocode(&["merge", "--into", "main"]).exits(0);
    assert_eq!(world.sh("git show main:src/add.sh other:src/add.sh"), FIXED.repeat(2));
    world.autocode(&["replay"]).exits(0);
}

#[test]
fn what_the_user_has_staged_edited_or_ignored_outlives_a_merge() {
    let world = World::new();
    world
        .script(json!({"builder": [{"sh": format!("{FIX}; echo built > src/local")}]}))
        .completes(&[]);
    world.write(".git/info/exclude", "local\n").write("src/local", "mine");
    world.sh("echo 1 >> README.md; git add README.md; echo 2 >> README.md");
    world
        .autocode(&["merge"])
        .exits(2)
        .says("src/local, which is in no commit, is in the way");
    assert_eq!(world.sh("cat src/local; rm src/local"), "mine");
    world.autocode(&["merge"]).exits(0);
    assert_eq!(world.sh("git status --porcelain"), "MM README.md\n");
}

#[test]
fn after_a_dirty_start_no_branch_holds_the_users_uncommitted_files() {
    let world = World::new();
    world.write("README.md", "private\n").write("draft", "private\n");
    let search = "for branch in $(git branch --format='%(refname)'); do git log -p $branch; done | grep -c private; :";
    let mut run = world
        .script(json!({"builder": [{"sh": format!("{FIX}; {}", hold("building"))}]}))
        .spawn(&["--yes"]);
    world.wait_for("building");
    assert_eq!(world.sh(search), "0\n");
    world.write("../go", "");
    assert!(run.wait().unwrap().success());
    let branch = text(&world.status()["branch"]).to_owned();
    assert_eq!(world.sh(search), "0\n");
    assert_eq!(
        world.sh(&format!("git log --format=%s --name-only main..{branch}")),
        "Do M1\n\nsrc/add.sh\n"
    );

    let inseparable =
        json!({"contract": contract_for(&["."], CHECK), "builder": [{"sh": format!("{FIX}; echo more >> draft")}]});
    assert!(world.script(inseparable).completes(&[])["branch"].is_null());
    assert_eq!(world.sh(search), "0\n");
    world.autocode(&["merge"]).exits(0);
    assert_eq!(world.read("draft"), "private\nmore\n");
}

#[test]
fn an_in_place_builder_cannot_destroy_ignored_files_or_folders() {
    for flags in [&["--in-place"][..], &["--in-place", "--allow-uncontained-tools"]] {
        let world = World::new();
        world.write(".gitignore", "data\ncache\nlocal.db\n").commit();
        world
            .write("data/deep/one", "1")
            .write("cache/two", "2")
            .write("local.db", "3");
        let is_contained = flags.len() == 1;
        let spoil = if is_contained {
            "echo lost > local.db; echo lost > cache/two"
        } else {
            "rm local.db cache/two"
        };
        let sees_them = "test $(cat data/deep/one) = 1";
        world.script(json!({
            "builder": [
                {"sh": format!("{sees_them} && {FIX}; rm -r data; {spoil}; echo 4 > cache/new")},
                {"sh": ":"},
            ],
        }));
        world.completes(flags);
        assert_eq!(
            world.sh("cat data/deep/one cache/two local.db cache/new; git status --porcelain"),
            "1234\n M src/add.sh\n"
        );
    }
}

#[test]
fn undoing_an_in_place_builders_trespass_survives_a_failure_or_a_kill_at_any_step() {
    in_pid_namespace(|| {
        for fault in ["fail 1 1", "fail 2 2", "fail 3 3", "kill 1 1", "kill 2 2", "kill 3 3"] {
            let mut world = World::new().with_fault(&format!("overwrite {fault}"));
            world.write("README.md", "mine\n").write("draft", "untracked\n");
            world.script(json!({"builder": [{"sh": "echo theirs > README.md; rm draft"}, {}]}));
            assert_ne!(world.run(&["--yes", "--in-place"]).code, 0);
            assert!(["mine\n", "theirs\n"].contains(&world.read("README.md").as_str()));
            world.env.clear();
            world.autocode(&["resume"]).exits(0);
            assert_eq!(
                world.sh("cat README.md draft; ls -A | grep -c staging; :"),
                "mine\nuntracked\n0\n",
                "{fault}"
            );
        }
    });
}

#[test]
#[ignore = "slow"]
fn an_ignored_file_past_the_last_that_can_be_mounted_is_put_back() {
    let world = World::new();
    world.write(".gitignore", "*.csv\n").commit();
    for number in 1000..2005 {
        world.write(&format!("{number}.csv"), "mine");
    }
    world
        .script(json!({"builder": [{"sh": format!("{FIX}; echo lost > 2004.csv")}]}))
        .completes(&["--in-place"]);
    assert_eq!(world.read("2004.csv"), "mine");
}

#[test]
fn an_in_place_undo_on_a_full_disk_leaves_no_file_half_written() {
    in_pid_namespace(|| {
        let world = World::new();
        // The record and Git's objects keep a disk of their own.
        world
            .write("large", "mine\n".repeat(60_000))
            .sh("git init -q --separate-git-dir ../git; cp -a . ../copy");
        mount(
            Some("tmpfs"),
            &world.project,
            Some("tmpfs"),
            MsFlags::empty(),
            Some("size=1m"),
        )
        .unwrap();
        world.sh("cp -a ../copy/. .");
        world.script(json!({
            "builder": [
                {"sh": "echo theirs > large; mkdir src/__pycache__; cat /dev/zero > src/__pycache__/junk"},
                {},
            ],
        }));
        world.run(&["--yes", "--in-place", "--max-disk-mib", "0"]).exits(2);
        assert_eq!(world.sh("cat large; rm -r src/__pycache__"), "theirs\n");
        world.autocode(&["resume"]).exits(0);
        assert_eq!(world.read("large"), "mine\n".repeat(60_000));
        umount(&world.project).unwrap();
    });
}

#[test]
fn a_file_that_is_saved_while_the_new_ones_are_being_written_stops_the_merge() {
    let world = World::new();
    world.completes(&[]);
    world.write(".git/info/attributes", "add.sh filter=slow\n");
    world.sh("git config filter.slow.smudge 'echo mine >> src/add.sh; cat'");
    world
        .autocode(&["merge"])
        .exits(2)
        .says("src/add.sh has just been changed");
    assert!(world.read("src/add.sh").ends_with("\nmine\n"));
}

#[test]
fn the_backup_has_what_a_filter_leaves_out_and_a_clean_start_stores_no_untracked_file() {
    let world = World::new();
    world
        .write(".git/info/attributes", "long filter=strip\n")
        .sh("git config filter.strip.clean 'grep -v OUTPUT'");
    let world = completed(world, true);
    world.sh("echo OUTPUT >> src/long; autocode merge");
    let backups = "$(git for-each-ref --format='%(refname)' 'refs/autocode/*/before-merge/*')";
    let backup = world.sh(&format!("git show {backups}:src/long"));
    assert!(backup.ends_with("8\nOUTPUT\n"));

    let world = completed(World::new(), false);
    world
        .write("private", "untracked")
        .sh("autocode merge; ! git cat-file -e $(git hash-object private)");
}

#[test]
fn a_sparse_checkout_takes_a_commit_and_refuses_a_change_that_it_could_not_hold() {
    for is_dirty in [false, true] {
        let world = World::new();
        world.write("lib/a", "old\n").commit();
        world.sh("git sparse-checkout set src tests");
        if is_dirty {
            world.write("draft", "");
        }
        world.script(
            json!({"contract": contract_for(&["."], CHECK), "builder": [{"sh": format!("{FIX}; echo new > lib/a")}]}),
        );
        world.completes(&[]);
        if is_dirty {
            world.autocode(&["merge"]).exits(2).says("sparse checkout lacks lib/a");
            assert_eq!(
                world.sh("git sparse-checkout add lib; autocode merge >&2; cat lib/a"),
                "new\n"
            );
        } else {
            assert_eq!(
                world.sh("autocode merge >&2; git show HEAD:lib/a; git status --porcelain; ls"),
                "new\nREADME.md\nsrc\ntests\n"
            );
        }
    }
}

#[test]
fn a_submodule_is_tested_as_it_is_now_and_its_own_runs_are_out_of_sight() {
    let world = World::new();
    world.sh("git init -q ../lib; cd ../lib; echo one > value; git add .; git commit -qm One");
    world.sh("git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Lib");
    world
        .write(".git/modules/lib/autocode/runs/1/state.json", "{}")
        .write("draft", "");
    let is_hidden = "test -z \"$(ls $(git rev-parse --git-common-dir)/modules/lib/autocode)\"";
    world.completes(&["--checks", "grep one lib/value", "--checks", is_hidden]);
    world
        .write("lib/value", "two")
        .autocode(&["merge"])
        .exits(2)
        .says("grep one lib/value");
}

#[test]
fn a_suite_without_names_that_fails_with_and_without_the_merge_holds_it_back() {
    let world = World::new();
    world.completes(&["--test-command", "test ! -e broken"]);
    world.write("broken", "").commit();
    world.autocode(&["merge"]).exits(2).says("names no tests to compare");
}

#[test]
fn a_branch_that_has_reverted_the_result_is_not_said_to_have_passed() {
    let world = World::new();
    let status = world.completes(&[]);
    world.sh(&format!(
        "git merge -q {}; git revert --no-edit HEAD",
        text(&status["branch"])
    ));
    let merged = world.autocode(&["merge"]).exits(0).says("No file changed");
    assert!(!merged.stdout.contains("passed"));
}
