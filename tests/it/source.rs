//! The user's checkout is theirs, and a run's trees hold exactly its source.

use serde_json::json;

use crate::world::*;

const SHOW_GIT_STATE: &str = "git stash list; git branch --list 'm*' 'o*' -v; git worktree list; \
                              git diff --cached; git diff; git status --porcelain; cat .git/HEAD";

#[test]
fn a_run_leaves_the_index_stash_branches_and_hooks_alone() {
    let world = World::new();
    world
        .sh("git branch other; echo 1 >> README.md; git stash -q; echo 2 >> README.md; git add .; echo 3 >> README.md");
    for hook in [
        "post-checkout",
        "reference-transaction",
        "post-index-change",
        "pre-commit",
    ] {
        world.write(&format!(".git/hooks/{hook}"), "#!/bin/sh\ntouch $WORLD/hooked\n");
    }
    let before = world.sh(SHOW_GIT_STATE);
    let index = std::fs::read(world.project.join(".git/index")).unwrap();
    world.sh("chmod +x .git/hooks/*");
    world.script(
        json!({"builder": [{"sh": format!("{FIX}; git add -A; git commit -m x; git stash; git branch -D other")}]}),
    );
    world.completes(&[]);
    assert!(!world.path("hooked").exists());
    assert_eq!(std::fs::read(world.project.join(".git/index")).unwrap(), index);
    assert_eq!(world.sh(SHOW_GIT_STATE), before);
}

#[test]
fn after_a_dirty_start_merge_applies_only_the_runs_change_to_the_working_tree() {
    let world = World::new();
    world.write("README.md", "edited\n").write("draft", "untracked\n");
    world.completes(&["--checks", "grep edited README.md && test -f draft"]);
    assert_eq!(
        world.evidence()["changed_files"],
        json!([{"path": "src/add.sh", "status": "M"}])
    );
    world
        .write("src/add.sh", "mine\n")
        .autocode(&["merge"])
        .exits(2)
        .says("no longer fits");
    world.sh("git checkout src/add.sh");
    world.autocode(&["merge"]).exits(0);
    assert_eq!(
        world.sh("git status --porcelain; git rev-list --count HEAD"),
        " M README.md\n M src/add.sh\n?? draft\n1\n"
    );
}

#[test]
fn merge_joins_a_branch_that_moved_and_refuses_a_conflict_whole() {
    let world = World::new();
    world.completes(&[]);
    world
        .write("src/add.sh", "echo mine\n")
        .autocode(&["merge"])
        .exits(2)
        .says("Nothing was merged");
    world.commit();
    world
        .autocode(&["merge"])
        .exits(2)
        .says("conflicts with the result in src/add.sh");
    assert_eq!(world.sh("git status --porcelain; cat src/add.sh"), "echo mine\n");
    world.sh("git reset -q --hard HEAD~; echo more >> README.md; git commit -qam More");
    world.autocode(&["merge"]).exits(0);
    assert_eq!(
        world.sh("cat src/add.sh; tail -1 README.md; git status --porcelain"),
        format!("{FIXED}more\n")
    );
}

#[test]
fn in_place_the_result_is_the_checkout_and_its_ignored_files_are_safe() {
    let world = World::new();
    world.write(".gitignore", ".env\n").write(".env", "KEY=1").commit();
    world.script(json!({"builder": [{"sh": format!("{FIX}; rm .gitignore")}, {}]}));
    assert!(world.completes(&["--in-place"])["branch"].is_null());
    assert_eq!(
        world.sh("git status --porcelain; git branch; cat .env"),
        " M src/add.sh\n* main\nKEY=1"
    );
    assert_eq!(world.sh("git log --all --format= --name-only -- .env"), "");
}

#[test]
fn agents_and_checks_work_at_the_projects_path_with_git_and_never_in_the_checkout() {
    let world = World::new();
    let project = world.project.display();
    let git = "git diff --name-only main | grep -x src/add.sh";
    let builder = json!([{"sh": format!("cd '{project}' && {FIX} && {git} || rm src/add.sh")}]);
    let check = format!("test $PWD = '{project}' && grep + '{project}/src/add.sh' && {git} && touch '{project}/junk'");
    world
        .script(json!({"builder": builder}))
        .completes(&["--checks", &check]);
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn each_check_starts_from_a_clean_tree_without_the_builders_ignored_files() {
    let litter = "test ! -e out && test ! -e cache && test -f README.md && mkdir out && rm README.md";
    for world in [World::new(), World::new().without_bubblewrap()] {
        world.write(".gitignore", "cache\n").commit();
        world.script(json!({"builder": [{"sh": format!("{FIX}; touch cache")}]}));
        world.completes(&["--checks", litter, "--checks", &format!("{litter} && true")]);
    }
}

#[test]
fn edits_that_the_users_index_hides_and_files_both_tracked_and_ignored_are_in_the_source() {
    let world = World::new();
    world.write("kept.log", "1").write("local", "old").commit();
    world.write(".gitignore", "*.log\n").commit();
    world.sh("git update-index --split-index --assume-unchanged README.md; git update-index --skip-worktree local");
    world.write("README.md", "hidden").write("local", "new");
    world.completes(&[
        "--checks",
        "grep hidden README.md && grep new local && test -f kept.log",
    ]);
}

#[test]
fn a_lock_file_goes_with_its_manifest_and_tool_caches_are_no_change() {
    let world = World::new();
    let sh = format!(
        "{FIX}; echo {{}} > package.json; echo {{}} > package-lock.json; mkdir __pycache__; touch __pycache__/a"
    );
    world.script(json!({"contract": contract_for(&["src", "package.json"], CHECK), "builder": [{"sh": sh}]}));
    world.completes(&[]);
    assert_eq!(world.evidence()["changed_files"].as_array().unwrap().len(), 3);
}

#[test]
fn a_nested_repository_is_named_and_rejects_the_attempt() {
    let world = World::new();
    world.script(json!({"builder": [{"sh": "git init -q src/lib; echo kept > src/lib/a"}, {}]}));
    let status = world.completes(&[]);
    assert_eq!(status["attempts"][2]["outcome"], "rejected");
    assert_mentions(&world.handoffs("builder")[1]["notes"], "src/lib/.git");
    assert_eq!(world.result("src/lib/a"), "kept\n");

    world.sh("git init -q theirs");
    world.run(&[]).exits(2).says("theirs/ is a Git repository of its own");
}

#[test]
fn a_submodule_is_there_with_its_uncommitted_edits_and_no_builder_changes_it() {
    for flags in [&[][..], &["--in-place"], &["--allow-uncontained-tools"]] {
        let world = World::new();
        world.sh("git init -q ../lib; cd ../lib; echo one > value; git add .; git commit -qm One");
        world.sh(
            "git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Lib; echo two > lib/value",
        );
        world.script(json!({"builder": [{"sh": "echo three > lib/value; touch lib/new"}, {}]}));
        let status = world.completes(&[flags, &["--checks", "grep two lib/value && test ! -e lib/new"]].concat());
        // The sandbox refuses the write. Without one, it is undone.
        assert_eq!(
            status["attempts"][2]["outcome"] == "rejected",
            status["tool_containment"] != "contained"
        );
        world.sh(&format!("echo four > '{}/lib/value'", text(&status["workspace"])));
        assert_eq!(world.status()["completion_current"], false);
    }
}

#[test]
fn a_run_works_from_a_linked_worktree_and_is_found_from_its_own() {
    let world = World::new();
    world.sh("git worktree add -q ../linked");
    let status = world
        .run(&["--yes", "--json", "--workspace", "../linked"])
        .exits(0)
        .json();
    let inside = format!(
        "cd '{}' && git branch --show-current && autocode merge",
        text(&status["workspace"])
    );
    world.typed(&inside).exits(0).says(text(&status["branch"]));
    assert_eq!(world.read("../linked/src/add.sh"), FIXED);
}

#[test]
fn a_run_survives_the_loss_of_its_state_folder_and_gits_garbage_collection() {
    let world = World::new();
    world
        .write("draft", "untracked")
        .script(json!({"tester": [{"answer": null}, {}]}));
    world.stops(&["--checks", "test -f draft"], "PAUSED_PROVIDER_UNCERTAIN");
    world.sh("rm -rf $HOME/.local; git gc -q --prune=now");
    world.follow_advice().exits(0);
    assert_eq!(world.handoffs("builder").len(), 1);
}

#[test]
fn an_ignored_file_that_an_in_place_builder_deletes_is_put_back() {
    let world = World::new();
    world
        .write(".gitignore", "local.db\n")
        .write("local.db", "A=1")
        .commit();
    let status = world
        .script(json!({"builder": [{"sh": "rm local.db"}, {}]}))
        .completes(&["--in-place", "--allow-uncontained-tools"]);
    assert_eq!(world.read("local.db"), "A=1");
    assert_eq!(status["attempts"][2]["outcome"], "rejected");
}

#[test]
fn a_builders_ignored_files_are_named_and_outlive_the_merge() {
    let world = World::new();
    world.write(".gitignore", "data/\n").commit();
    world.script(json!({
        "builder": [{
            "sh": format!("{FIX}; mkdir src/data src/__pycache__; touch src/data/a src/__pycache__/a"),
        }],
    }));
    let status = world.completes(&[]);
    assert_mentions(&world.evidence()["not_verified"], "worktree: src/data.");
    world.autocode(&["merge"]).exits(0);
    world.sh(&format!("test -f '{}/src/data/a'", text(&status["workspace"])));
}

#[test]
fn a_branch_that_the_user_has_checked_out_is_neither_moved_nor_merged() {
    let world = World::new();
    world.run(&[]).exits(2);
    let switch = format!("git switch {}", text(&world.status()["branch"]));
    world.sh(&switch);
    world.follow_advice().exits(2).says("is checked out in");
    assert_eq!(world.sh("git status --porcelain; git switch main"), "");
    world.follow_advice().exits(0);
    world.sh(&switch);
    assert_mentions(
        &world.autocode(&["merge", "--json"]).exits(2).json()["error"],
        "is checked out in",
    );
    assert_eq!(world.handoffs("builder").len(), 1);
}

#[test]
fn a_project_that_was_moved_still_merges() {
    let mut world = World::new();
    world.completes(&[]);
    world.sh("mv $WORLD/project $WORLD/moved");
    world.project = world.path("moved");
    world.autocode(&["merge"]).exits(0);
    assert_eq!(world.read("src/add.sh"), FIXED);
}
