//! `run --from`, and `diff`.

use super::*;

/// Commits `change` on the branch `theirs`, and goes back to `main`.
fn make_a_branch(world: &World, change: &str) {
    world.sh(&format!(
        "git switch -qc theirs\n{change}\ngit add -A && git commit -qm Theirs && git switch -q main"
    ));
}

#[test]
fn a_correct_branch_is_proven_with_one_call_and_keeps_its_commits() {
    let world = calculator_with(&[]);
    make_a_branch(&world, &honest_change());
    world.write("later.md", "The checkout has moved on.\n").commit();
    assert_eq!(world.completes(&["--quick", "--from", "theirs"])["unproven"], false);
    assert_eq!(world.roles(), "tester");
    assert_mentions(&world.handoffs("tester")[0]["changed_files"], "calc.py");
    world.autocode(&["replay"]).exits(0);
    world.autocode(&["merge"]).exits(0);
    world.sh("git merge-base --is-ancestor theirs main && test -f later.md");
}

#[test]
fn a_builder_is_called_only_for_what_a_patch_lacks() {
    let world = calculator_with(&[&shows_the_bug()]);
    world.sh(&format!("{FIX_ADD}; git diff > $WORLD/fix.patch; git checkout -q ."));
    world.completes(&["--from", world.path("fix.patch").to_str().unwrap()]);
    assert_eq!(roles_after_the_plan(&world), "builder tester completion_reviewer");
    assert_mentions(
        &world.handoffs("builder")[0]["open_findings"],
        "No test fails before the change",
    );
    assert!(world.result("calc.py").contains("a + b"));
}

#[test]
fn what_cannot_be_adopted_starts_no_run() {
    let world = calculator_with(&[]);
    world.write("../broken.patch", "This is no patch.\n");
    for (name, complaint) in [
        ("nowhere", "there is no patch file nowhere"),
        ("HEAD", "changes nothing"),
        ("../broken.patch", "patch"),
    ] {
        world.run(&["--quick", "--from", name]).exits(2).says(complaint);
    }
    world.autocode(&["status"]).exits(2).says("no runs yet");
}

#[test]
fn diff_prints_a_patch_that_git_takes_at_any_stop() {
    let world = World::new();
    world.write("README.md", "An edit of the user's own.\n");
    let builder = format!(r"{FIX}; printf 'one\r\n\0\377' > 'src/odd name.bin'");
    world.script(json!({"builder": [{"sh": builder}], "tester": [failing("quota")]}));
    world.run(&[]).exits(2);
    assert_eq!(world.autocode(&["diff"]).exits(0).says("no change so far").stdout, "");
    world.follow_advice().exits(2);
    world.autocode(&["diff", "--stat"]).exits(0).says("2 files changed");
    let listed = world.autocode(&["diff", "--json"]).exits(0).json();
    assert_eq!(listed["files"][0]["path"], "src/add.sh");
    world.sh("autocode diff | git apply");
    assert_eq!(world.read("src/add.sh"), FIXED);
    let bytes = std::fs::read(world.project.join("src/odd name.bin")).unwrap();
    assert_eq!(bytes, b"one\r\n\0\xff");
}

#[test]
fn a_plan_warns_of_adopted_files_that_no_milestone_names() {
    let world = calculator();
    world.sh(&format!(
        "git switch -qc theirs; {}\necho Hello > deploy.sh; git add . && git commit -qm Theirs; git switch -q main",
        honest_change()
    ));
    world.script(json!({"contract": contract_for(&["calc.py", "tests"], SUITE)}));
    world
        .run(&["--from", "theirs"])
        .exits(2)
        .says("which no milestone names: deploy.sh");
}
