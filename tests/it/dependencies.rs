//! A new tree gets the project's dependencies, and its tests test its own code.

mod detected;

use serde_json::json;

use crate::world::*;

const WHEELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/wheels");
const PYPROJECT: &str = "[project]\nname = 'adder'\nversion = '1'\n[tool.pytest.ini_options]\n";

/// A shell command that makes `.venv`, with pytest and an editable install of the project.
fn install_command() -> String {
    let pip = format!("'{PYTHON}' -m pip -q --python .venv/bin/python install --no-index -f '{WHEELS}'");
    format!("'{PYTHON}' -m venv --without-pip .venv && {pip} pytest -e .")
}

/// Replaces the fixture with a Python project in a `src` layout, which only its editable install makes importable.
fn python_project(world: &World) {
    world.sh("rm -r src tests");
    world
        .write("pyproject.toml", PYPROJECT)
        .write("src/adder/__init__.py", "def add(a, b):\n    return a - b\n");
    world
        .write(
            "tests/test_add.py",
            "from adder import add\n\ndef test_add():\n    assert add(2, 3) == 5\n",
        )
        .commit();
    world.script(json!({
        "contract": contract_for(&["src"], "pytest -q"),
        "builder": [{"sh": "sed -i 's/-/+/' src/adder/__init__.py && python -m pytest -q >&2 || rm -r src"}],
        "tester": [{"run": ["pytest -q"]}],
    }));
}

#[test]
#[ignore = "slow"]
fn an_editable_install_imports_the_runs_copy_and_without_a_sandbox_is_refused() {
    let world = World::new();
    python_project(&world);
    world.sh(&install_command());
    world.completes(&[]);
    let suite = &world.handoffs("planner")[0]["suite"];
    assert_eq!(suite["command"], ".venv/bin/python -m pytest -q");
    assert_eq!(suite["passed_before"], false);
    assert!(world.read("src/adder/__init__.py").contains("a - b"));

    let mut world = world.without_bubblewrap();
    let stopped = world.stops(&[], "PAUSED_PREFLIGHT");
    assert_mentions(&stopped["stop_reason"], "would import");

    // Landlock has no mounts either, so there the copy of the virtualenv is pointed at the copy of the project.
    world.allowances = ["script.json", "requests.jsonl"]
        .map(|name| format!("--allow-write={}", world.path(name).display()))
        .into();
    let status = world.run(&["--yes", "--json"]).exits(0).json();
    assert_eq!(status["tool_containment_backend"]["backend"], "landlock");
}

#[test]
#[ignore = "slow"]
fn a_setup_command_builds_the_virtualenv_that_the_checkout_lacks() {
    let world = World::new();
    python_project(&world);
    world.completes(&["--setup-command", &install_command(), "--allow-read", WHEELS]);
    assert!(!world.project.join(".venv").exists());
}

#[test]
fn node_modules_and_included_files_are_there_and_writes_to_them_are_thrown_away() {
    let world = World::new();
    world
        .write(".gitignore", "node_modules\n.env\nprivate/\n")
        .write(".worktreeinclude", "\u{feff}.env\r\nprivate/key\r\n");
    world
        .write(
            "package.json",
            r#"{"scripts": {"test": "node -e \"process.exit(require('five') - 5)\""}}"#,
        )
        .commit();
    world
        .write("node_modules/five/index.js", "module.exports = 5")
        .write(".env", "A=1");
    world.write("private/key", "k").write("private/diary", "d");
    let spoil = "echo 'module.exports = 6' > node_modules/five/index.js && mkdir node_modules/.cache && rm .env";
    let present = "grep A=1 .env && test -f private/key && test ! -e private/diary";
    world.script(json!({"builder": [{"sh": format!("{present} >&2 && {spoil} && {FIX}")}]}));
    world.completes(&[
        "--checks",
        &format!("{present} && {spoil}"),
        "--checks",
        &format!("{spoil} && true"),
    ]);
    assert_eq!(world.evidence()["checks"][3]["command"], "npm test");
    assert_eq!(world.evidence()["checks"][3]["exit_code"], 0);
    assert_eq!(world.sh("cat node_modules/five/index.js .env"), "module.exports = 5A=1");
    assert_eq!(world.evidence()["changed_files"].as_array().unwrap().len(), 1);
}

#[test]
fn the_setup_runs_again_when_a_manifest_changes_and_its_failure_goes_to_the_builder() {
    let world = World::new();
    world.write("requirements.txt", "old\n").commit();
    let setup = "echo >> $WORLD/setups; ! grep typo requirements.txt && mkdir deps && cp requirements.txt deps/";
    let builder =
        json!([{"sh": format!("{FIX}; echo typo > requirements.txt")}, {"sh": "echo new > requirements.txt"}]);
    world
        .script(json!({"contract": contract_for(&["src", "requirements.txt"], "grep new deps/*"), "builder": builder}));
    let status = world.completes(&["--setup-command", setup]);
    assert_mentions(&status["findings"], "typo");
    assert_eq!(world.read("../setups").len(), 3);
    assert_eq!(world.evidence()["changed_files"].as_array().unwrap().len(), 2);
}

#[test]
fn a_setup_that_fails_stops_the_run_before_any_paid_call() {
    let world = World::new();
    let status = world.stops(&["--setup-command", "echo offline; false"], "PAUSED_SETUP_FAILED");
    assert_mentions(&status["stop_reason"], "offline");
    assert_eq!(world.roles(), "");
    world.autocode(&["resume", "--setup-command", "true"]).exits(0);
}

#[test]
fn an_in_place_builder_cannot_pass_by_editing_the_installed_dependencies() {
    let world = World::new();
    world.write("node_modules/answer", "no");
    let builder = json!([{"sh": format!("{FIX}; echo yes > node_modules/answer")}]);
    world.script(json!({"builder": builder})).stops(
        &["--in-place", "--checks", "grep yes node_modules/answer"],
        "PAUSED_NO_PROGRESS",
    );
}

#[test]
fn dependencies_are_never_copied_through_a_link_that_a_builder_made() {
    let world = World::new();
    world.write("web/index.js", "").commit();
    world
        .write("web/node_modules/a", "")
        .write("../elsewhere/node_modules/precious", "");
    let builder = json!([{"sh": format!("{FIX}; rm -r web; ln -s $WORLD/elsewhere web")}]);
    world
        .script(json!({"contract": contract_for(&["src", "web"], CHECK), "builder": builder}))
        .completes(&[]);
    assert_eq!(world.sh("ls ../elsewhere/node_modules"), "precious\n");
}

#[test]
#[ignore = "slow"]
fn an_installed_copy_of_the_project_is_refused_unless_the_setup_installs_it_again() {
    let world = World::new();
    let copying = install_command().replace("-e .", ".");
    world.write(".gitignore", "build/\n");
    python_project(&world);
    world.sh(&copying);
    let status = world.stops(&[], "PAUSED_PREFLIGHT");
    assert_mentions(&status["stop_reason"], "an installed copy");
    world.sh("rm -r .venv build");
    let fix = json!([{"sh": "sed -i 's/-/+/' src/adder/__init__.py"}]);
    world
        .script(json!({"contract": contract_for(&["src"], "pytest"), "builder": fix, "tester": [{"run": ["pytest"]}]}));
    world
        .autocode(&[
            "resume",
            "--setup-command",
            &format!("{copying} && rm -r build"),
            "--allow-read",
            WHEELS,
        ])
        .exits(0);
}

#[test]
fn a_setup_that_builds_the_project_runs_for_each_candidate() {
    let world = World::new();
    world.completes(&[
        "--setup-command",
        "cp -r src dist",
        "--checks",
        "test $(sh dist/add.sh 2 3) = 5",
    ]);
}

#[test]
fn a_dependency_folder_that_is_a_link_is_copied_and_not_written_through() {
    let world = World::new();
    world
        .write("../shared/a.js", "mine")
        .write(".gitignore", "node_modules\n")
        .commit();
    world.sh("ln -s $WORLD/shared node_modules");
    world.script(json!({"builder": [{"sh": format!("echo theirs > node_modules/a.js; {FIX}")}]}));
    world.completes(&["--checks", "grep mine node_modules/a.js"]);
    assert_eq!(world.read("../shared/a.js"), "mine");
}
