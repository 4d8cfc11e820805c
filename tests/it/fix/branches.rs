//! `fix` with no `--out`: its branch, and how `merge` takes that.

use super::*;

const RULES: &str = "lint.select = ['F', 'I', 'UP031', 'UP032']\nlint.extend-safe-fixes = ['UP031']\n";
const CODE: &str = "import sys\nimport os\nimport json\n\n\ndef greet(name):\n    return 'Hi %s' % (name,) + f'!'\n\n\n\
    def unused():\n    return sys.argv, json, f'?'\n";
const FIXED: &str = "import json\nimport sys\n\n\ndef greet(name):\n    return f'Hi {name}' + '!'\n\n\n\
    def unused():\n    return sys.argv, json, '?'\n";
const TEST: &str = "import greet\n\n\ndef test_it():\n    assert greet.greet('a') == 'Hi a!'\n";

fn greeter() -> World {
    plain_project(
        &[],
        &[("ruff.toml", RULES), ("greet.py", CODE), ("test_greet.py", TEST)],
    )
}

/// Runs a bare `fix` that leaves no finding, and returns its report.
#[track_caller]
fn fix_on_a_branch(world: &World) -> Value {
    world.autocode(&["fix", "--json"]).exits(0).json()
}

fn merge(world: &World, report: &Value) -> Ran {
    world.autocode(&["merge", "--run-dir", text(&report["branch"]["id"])])
}

#[test]
fn each_rule_has_a_commit_that_runs_and_the_checkout_changes_only_by_a_merge() {
    let world = greeter();
    let report = fix_on_a_branch(&world);
    let branch = text(&report["branch"]["name"]);
    assert_eq!(world.sh("git status --porcelain"), "");
    assert_eq!(world.read("greet.py"), CODE);
    assert_eq!(
        world.sh(&format!("git log --reverse --format=%s main..{branch}")),
        "Fix ruff/I001\nFix ruff/UP031\nFix ruff/F541\nFix ruff/F401\n"
    );
    let strings = world.sh(&format!("git show {branch}~1"));
    assert!(
        strings.contains("+    return f'Hi {name}' + '!'\n") && !strings.contains("-import os"),
        "{strings}"
    );
    assert!(
        strings.contains("code:\n      greet.py:7\n    \n    Untested:\n      greet.py:11\n"),
        "{strings}"
    );
    world.sh(&format!(
        "for n in 0 1 2 3; do git show {branch}~$n:greet.py | python - || exit; done"
    ));

    assert_eq!(fix_on_a_branch(&world)["branch"], report["branch"]);
    world.autocode(&["fix"]).says("autocode merge --run-dir 2");
    world.autocode(&["clean"]).exits(0);
    assert!(!Path::new(text(&report["result"])).exists());
    world.autocode(&["merge"]).exits(0).says("into main");
    assert_eq!(world.read("greet.py"), FIXED);
    assert_eq!(world.sh("git rev-parse HEAD").trim(), report["branch"]["commit"]);
    merge(&world, &report).exits(0).says("already");
    assert_eq!(fix_on_a_branch(&world)["branch"], Value::Null);
}

#[test]
fn the_tested_fixes_and_the_others_are_two_patches_that_add_up() {
    let world = greeter();
    let report = fix(&world, &[], "satisfied");
    world.sh(&format!("git apply {}", report["tested_patch"]));
    assert_eq!(world.read("greet.py"), FIXED.replace("'?'", "f'?'"));
    world.sh(&format!("git apply {}", report["untested_patch"]));
    assert_eq!(world.read("greet.py"), FIXED);
    assert_eq!(world.sh("git for-each-ref refs/heads/autocode refs/autocode"), "");
    world.autocode(&["merge"]).exits(2).says("git apply");
}

#[test]
fn a_branch_that_has_moved_is_tested_with_the_fixes_before_they_land() {
    let world = greeter();
    let report = fix_on_a_branch(&world);
    world
        .write(
            "test_more.py",
            "import greet\n\n\ndef test_os():\n    assert greet.os\n",
        )
        .commit();
    merge(&world, &report)
        .exits(2)
        .says("test_os fails")
        .says("autocode fix");
    assert_eq!(world.read("greet.py"), CODE);
    world
        .write(
            "test_more.py",
            "import greet\n\n\ndef test_sys():\n    assert greet.sys\n",
        )
        .commit();
    merge(&world, &report).exits(0).says("The merged tree passed");
    assert_eq!(world.read("greet.py"), FIXED);
}

#[test]
fn a_merge_that_would_add_a_finding_is_refused_though_no_test_fails() {
    let world = greeter();
    let report = fix_on_a_branch(&world);
    world
        .write(
            "greet.py",
            CODE.replace("\n\n\ndef unused", "\n\ndef sep():\n    return os.sep\n\ndef unused"),
        )
        .commit();
    merge(&world, &report).exits(2).says("ruff/F821");
}

#[test]
fn a_branch_that_a_person_has_moved_is_neither_merged_nor_replaced() {
    let world = greeter();
    let report = fix_on_a_branch(&world);
    let branch = text(&report["branch"]["name"]);
    let theirs = world.sh(&format!("git branch -f {branch} {branch}~1 && git rev-parse {branch}"));
    merge(&world, &report).exits(2).says("has been moved");
    assert_mentions(&fix_on_a_branch(&world)["branch_error"], "moved by hand");
    assert_eq!(world.sh(&format!("git rev-parse {branch}")), theirs);
}

#[test]
fn a_file_with_uncommitted_work_stays_off_the_branch_and_a_merge_fixes_it() {
    let world = greeter();
    world.write("where.py", "import os\n\nHERE = os.sep\n").commit();
    world
        .write("where.py", "import os\n\nHERE = '/'\n")
        .write("notes.txt", "mine")
        .write(".env", "TOKEN=hunter2hunter2");
    world.sh("chmod 666 notes.txt");
    let report = fix_on_a_branch(&world);
    let branch = text(&report["branch"]["name"]);
    assert_eq!(report["branch"]["left_off"], json!([".env", "notes.txt", "where.py"]));
    assert_eq!(world.sh(&format!("git diff --name-only main {branch}")), "greet.py\n");
    assert!(!world.sh(&format!("git log main..{branch}")).contains("where.py"));
    world.sh("! git cat-file --batch-all-objects --batch | grep -aq hunter2");
    world
        .autocode(&["fix"])
        .says("The tests ran with your uncommitted work");
    merge(&world, &report).exits(0).says("to your working tree");
    assert_eq!(
        [world.read("greet.py"), world.read("where.py")],
        [FIXED, "\nHERE = '/'\n"]
    );
    assert!(world.sh("ls -l notes.txt").starts_with("-rw-rw-r--"));
}

#[test]
fn a_secret_that_is_all_there_is_to_fix_gets_a_patch_and_no_commit() {
    let world = plain_project(&[], &[]);
    world.write(".env", "TOKEN=x");
    assert_eq!(fix_on_a_branch(&world)["branch"], Value::Null);
    world.autocode(&["merge"]).exits(2).says("git apply");
}

#[test]
fn a_formatters_edits_leave_every_commit_whole_and_other_lines_alone() {
    let code = "import os\nA = [1,2]\n\nclass B(object):\n    x = 1\ndef f(a):\n    return f'a'\n\nclass C(object):\n\n\n\n    y = [1,2]\n";
    let world = plain_project(
        &[],
        &[("ruff.toml", "lint.select = ['F', 'UP']\n[format]\n"), ("m.py", code)],
    );
    let branch = fix_on_a_branch(&world)["branch"]["name"].take();
    let uses_all = "print(A, B.x, f(1), C.y)";
    world.sh(&format!(
        "for c in $(git rev-list {branch} -- m.py); do {{ git show $c:m.py; echo '{uses_all}'; }} | python - || exit; done"
    ));
    assert_eq!(world.sh(&format!("git show {branch}:m.py")).matches("[1,2]").count(), 2);
}

#[test]
fn a_commit_has_the_line_endings_that_git_would_give_it() {
    let world = greeter();
    world.write(".gitattributes", "*.py text eol=crlf\n").commit();
    world.sh("rm *.py && git checkout -q .");
    let report = fix_on_a_branch(&world);
    assert_eq!(
        world.sh(&format!("git show {}:greet.py", report["branch"]["name"])),
        FIXED
    );
    merge(&world, &report).exits(0);
    assert_eq!(world.read("greet.py"), FIXED.replace('\n', "\r\n"));
    assert_eq!(world.sh("git status --porcelain"), "");
}
