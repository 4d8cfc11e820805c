//! `diff`

use super::*;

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
fn diff_shows_the_edits_of_a_builder_at_work_and_leaves_its_tree_alone() {
    for flags in [&["--yes"][..], &["--yes", "--in-place"]] {
        let world = World::new();
        let makes_a_pipe = format!(r#"'{PYTHON}' -c "import os; os.mkfifo('src/pipe')""#);
        let tidies = "test -p src/pipe && test -d src/nested/.git && rm -rf src/pipe src/nested src/draft";
        let builder = format!(
            "{FIX}; echo Draft > src/draft; {makes_a_pipe}; git init -q src/nested; {}; {tidies}",
            hold("building")
        );
        world.script(json!({"builder": [{"sh": builder}]}));
        let mut run = world.spawn(flags);
        world.wait_for("building");
        let listed = world.autocode(&["diff", "--json"]).exits(0).json();
        let shown = world.autocode(&["diff"]);
        world.write("../go", "");
        assert!(run.wait().unwrap().success());
        assert_eq!(listed["has_unsaved_edits"], true);
        assert_eq!(paths_in(&listed), ["src/add.sh", "src/draft"]);
        shown.exits(0).says("+Draft").says("still under way");

        let listed = world.autocode(&["diff", "--json"]).exits(0).json();
        assert_eq!(listed["has_unsaved_edits"], false);
        assert_eq!(paths_in(&listed), ["src/add.sh"]);
    }
}

#[test]
fn diff_shows_the_edits_of_each_builder_of_a_batch() {
    let world = World::new();
    let mut script = parts(2);
    script["builder"][0]["sh"] = format!("{PART}; {}", hold("$M")).into();
    let mut run = world.script(script).spawn(&["--yes"]);
    world.wait_for("M1");
    world.wait_for("M2");
    let listed = world.autocode(&["diff", "--json"]);
    world.write("../go", "");
    assert!(run.wait().unwrap().success());
    assert_eq!(paths_in(&listed.json()), ["M1/done", "M2/done"]);
}

fn paths_in(diff: &Value) -> Vec<&str> {
    items(&diff["files"]).iter().map(|file| text(&file["path"])).collect()
}
