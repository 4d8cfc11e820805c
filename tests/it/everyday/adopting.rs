//! `run --from`

use super::*;

#[test]
fn a_correct_branch_is_proven_with_one_call_and_keeps_its_commits() {
    let world = calculator_with(&[]);
    world.make_a_branch(&honest_change());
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
fn a_plan_warns_of_adopted_files_that_no_milestone_names() {
    let world = calculator();
    world.make_a_branch(&format!("{}\necho Hello > deploy.sh", honest_change()));
    world.script(json!({"contract": contract_for(&["calc.py", "tests"], SUITE)}));
    world
        .run(&["--from", "theirs"])
        .exits(2)
        .says("which no milestone names: deploy.sh");
}
