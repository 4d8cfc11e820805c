//! Agents and checks read the history of their own work, and nothing else that the repository holds.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::world::*;

/// Leaves the word `planted` wherever a repository can hold something that its `HEAD` does not lead to.
const PLANT: &str = "git tag -am 'planted note' v1; git commit -q --allow-empty -m Second
    git switch -qc planted; echo planted > answer; git add answer; git commit -qm Answer; git tag -am Later planted-v2
    git update-ref refs/remotes/origin/planted HEAD; git config branch.planted.description planted; git switch -q main
    git commit -q --allow-empty -m 'planted and taken back'; git reset -q --hard HEAD~; git notes add -m planted
    git gc -q; echo planted > stashed; git stash -qu; echo planted loose | git hash-object -w --stdin";

/// A command that uses Git as an agent does, and then writes all that it can find to `stage/NAME`.
fn look(world: &World, name: &str, lenders: &[&str]) -> String {
    let mut folders = vec!["$(git rev-parse --path-format=absolute --git-common-dir)".to_owned()];
    for folder in ["project/.git"].iter().chain(lenders) {
        folders.push(world.path(folder).display().to_string());
    }
    format!(
        "{{ git log -p && git show && git blame README.md && git status && git diff main; }} >&2 && \
         {{ git describe; git for-each-ref; git log -g --all; git stash list; git cat-file --batch-all-objects --batch; \
         for folder in {}; do grep -r planted $folder; git --git-dir=$folder cat-file --batch-all-objects --batch; done; \
         echo; echo looked; }} >> $WORLD/stage/{name}",
        folders.join(" ")
    )
}

fn seen_by(world: &World, name: &str) -> String {
    let seen = fs::read(world.path("stage").join(name)).unwrap_or_else(|_| panic!("Git did not work for {name}"));
    String::from_utf8_lossy(&seen).into_owned()
}

/// Completes a run in which each role and a check looks, and returns those that found something planted.
fn finders(world: &World, flags: &[&str], lenders: &[&str]) -> Vec<&'static str> {
    let names = ["planner", "builder", "tester", "completion_reviewer", "check"];
    let mut script = json!({});
    for role in &names[..4] {
        script[role] = json!([{"after": look(world, role, lenders)}]);
    }
    world.script(script);
    world.completes(&[flags, &["--checks", &look(world, "check", lenders)]].concat());
    names
        .into_iter()
        .filter(|name| seen_by(world, name).contains("planted"))
        .collect()
}

/// The ids of all the objects that a launch could read, which it has written to `stage/NAME`.
fn objects(world: &World, name: &str) -> BTreeSet<String> {
    seen_by(world, name).lines().map(str::to_owned).collect()
}

fn list_objects(name: &str) -> String {
    format!("git cat-file --batch-all-objects --batch-check='%(objectname)' > $WORLD/stage/{name}")
}

fn reachable(world: &World, commits: &str) -> BTreeSet<String> {
    let listing = world.sh(&format!("git rev-list --objects --no-object-names {commits}"));
    listing.lines().map(str::to_owned).collect()
}

/// The folder of each commit whose history is cached.
fn cached(world: &World) -> Vec<PathBuf> {
    let listing = world.typed("ls -d $HOME/.local/state/autocode/*/history/*/*").stdout;
    listing.lines().map(PathBuf::from).collect()
}

/// Starts a run whose Planner runs `command`, and leaves it waiting for approval.
fn plan_with(world: &World, command: &str) {
    world.script(json!({"planner": [{"sh": command}]}));
    world.run(&[]).exits(2);
    world.is("WAITING_FOR_USER");
}

#[test]
fn no_role_and_no_check_finds_another_branch_a_stash_a_reflog_or_a_dangling_object() {
    for (world, flags) in [
        (World::sealed(), &[][..]),
        (World::sealed(), &["--in-place"]),
        (World::under_landlock(), &[]),
    ] {
        world.sh(PLANT);
        assert_eq!(finders(&world, flags, &[]), [""; 0], "{flags:?}");
        for name in ["builder", "check"] {
            let seen = seen_by(&world, name);
            assert!(seen.starts_with("v1-1-g") || seen.starts_with("v1-2-g"), "{seen}");
            assert!(seen.contains("refs/heads/main") && seen.ends_with("looked\n"), "{seen}");
        }
    }
}

#[test]
fn without_containment_each_of_them_finds_those() {
    let world = World::sealed();
    world.sh(PLANT);
    assert_eq!(finders(&world, &["--allow-uncontained-tools"], &[]).len(), 5);
}

#[test]
#[ignore = "slow"]
fn a_clone_that_borrows_is_shallow_or_is_partial_shows_no_more_even_inside_an_allowed_folder() {
    for clone in [
        "--shared ../origin",
        "--depth 2 --no-single-branch file://$WORLD/origin",
        "--filter=tree:0 file://$WORLD/origin",
    ] {
        for world in [World::sealed(), World::under_landlock()] {
            world.sh(&format!("git commit -q --allow-empty -m First; {PLANT}"));
            world.sh("git config uploadpack.allowFilter true; mv $WORLD/project $WORLD/origin; mkdir $WORLD/project");
            world.sh(&format!("git clone -q {clone} . && git log -p main origin/planted"));
            let lender = world.path("origin").display().to_string();
            let (flags, lenders) = if clone.starts_with("--shared") {
                (vec!["--allow-read", &lender], vec!["origin/.git"])
            } else {
                (Vec::new(), Vec::new())
            };
            assert_eq!(finders(&world, &flags, &lenders), [""; 0], "{clone}");
        }
    }
}

#[test]
fn a_builder_in_place_reads_its_submodules_own_history_and_no_other_worktree() {
    let world = World::sealed();
    world.sh("git init -q ../lib; cd ../lib; echo one > value; git add .; git commit -qm One");
    world.sh(&format!("cd ../lib; {PLANT}"));
    world.sh("git -c protocol.file.allow=always submodule -q add ../lib lib; echo trees > .gitignore");
    world.commit();
    world.sh("git worktree add -q trees/other; echo planted > trees/other/answer; echo two > lib/value");
    let look = "git status && git diff main && git -C lib blame value && git -C lib log --format=%s > $WORLD/stage/log; \
                { git -C lib cat-file --batch-all-objects --batch; grep -r planted .; } > $WORLD/stage/seen";
    world.script(json!({"builder": [{"after": format!("({look}) >&2")}]}));
    world.completes(&["--in-place"]);
    assert!(seen_by(&world, "log").ends_with("Second\nOne\n"));
    assert!(!seen_by(&world, "seen").contains("planted"));
    world.sh(look);
    assert!(seen_by(&world, "seen").contains("planted\n"));
}

#[test]
fn a_parallel_builder_reads_the_unused_work_that_it_is_told_of_and_no_other_attempts() {
    let world = World::sealed();
    let conflict = format!(
        "{PART}; touch $M/Gemfile; echo $M >> Gemfile.lock; {}",
        list_objects("$M")
    );
    world.script(with(parts(2), json!({"/builder": [{"sh": conflict}]})));
    world.stops(&[], "PAUSED_BUILDER_OVERLAP");
    for milestone in ["M1", "M2"] {
        assert_eq!(objects(&world, milestone), reachable(&world, "main"));
    }
    world.follow_advice().exits(0);
    let handoffs = world.handoffs("builder");
    let (_, commits) = text(&handoffs[2]["notes"][0]).split_once("git diff ").unwrap();
    let first_milestone = format!("{}~", text(&world.status()["branch"]));
    assert_eq!(
        objects(&world, "M2"),
        reachable(&world, &format!("{commits} {first_milestone}"))
    );
}

#[test]
fn a_code_reviewer_reads_a_base_that_the_change_does_not_descend_from() {
    let world = World::sealed();
    world.sh(&format!(
        "git switch -qc change; {FIX}; git commit -qam Fix; git switch -q main"
    ));
    world
        .sh("echo more >> README.md; git commit -qam Base; git switch -qc later; git commit -q --allow-empty -m Later");
    world.script(json!({"code_reviewer": [{"sh": list_objects("reviewer"), "answer": null}]}));
    world.run(&["--workflow", "review", "--base", "main", "--candidate", "change"]);
    let base: Value = world.handoffs("code_reviewer")[0]["base_commit"].clone();
    assert_eq!(
        objects(&world, "reviewer"),
        reachable(&world, &format!("change {}", text(&base)))
    );
}

#[test]
fn the_cache_is_extended_for_a_later_base_is_not_shown_to_an_earlier_one_and_goes_with_clean() {
    let world = World::sealed();
    let packs = |entry: &Path| -> BTreeSet<u64> {
        let files = fs::read_dir(entry.join("objects/pack")).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().ino()).collect()
    };
    plan_with(&world, &list_objects("first"));
    let first = cached(&world).remove(0);
    world.write("later", "later").commit();
    plan_with(&world, &list_objects("second"));
    assert_eq!(objects(&world, "second"), reachable(&world, "main"));
    let second = cached(&world).into_iter().find(|entry| *entry != first).unwrap();
    assert!(packs(&second).is_superset(&packs(&first)));

    world.sh("git switch -qc earlier main~; git commit -q --allow-empty -m Other");
    plan_with(&world, &list_objects("third"));
    assert_eq!(objects(&world, "third"), reachable(&world, "earlier"));
    world.autocode(&["clean"]).exits(0);
    assert!(cached(&world).is_empty());
    world.follow_advice().exits(0);
}

#[test]
#[ignore = "slow"]
fn the_cache_stays_bounded_and_follows_a_clone_that_is_deepened() {
    let world = World::sealed();
    world.sh("git commit -q --allow-empty -m Second; mv $WORLD/project $WORLD/origin; mkdir $WORLD/project");
    world.sh("git clone -q --depth 1 file://$WORLD/origin .");
    plan_with(&world, &list_objects("shallow"));
    world.sh("git fetch -q --unshallow");
    for number in 0..20 {
        plan_with(&world, &list_objects("deep"));
        assert_eq!(objects(&world, "deep"), reachable(&world, "main"));
        world.write("counter", number.to_string()).commit();
    }
    assert!(cached(&world).len() <= 8);

    let packs_of = |revision: &str| -> BTreeSet<String> {
        let commit = world.sh(&format!("git rev-parse {revision}"));
        let entry = format!("$HOME/.local/state/autocode/*/history/*/*-{}", commit.trim());
        let listing = world.typed(&format!("cd {entry}/objects/pack && ls *.pack")).stdout;
        listing.lines().map(str::to_owned).collect()
    };
    let latest = packs_of("main~");
    assert!((2..16).contains(&latest.len()), "{latest:?}");
    assert!(
        latest.is_superset(&packs_of("main~2")),
        "the latest base packed old commits again"
    );
}

#[test]
#[ignore = "slow"]
fn git_works_in_place_in_a_linked_worktree_of_a_bare_repository_that_holds_it() {
    for flags in [&[][..], &["--in-place"]] {
        let mut world = World::sealed();
        world.sh(PLANT);
        world.sh("git clone -q --bare . ../bare; git -C ../bare worktree add -q work main");
        world.project = world.path("bare/work");
        assert_eq!(finders(&world, flags, &["bare"]), [""; 0]);
    }
}
