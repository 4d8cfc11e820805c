//! `autocode init` writes settings that work, and loses none.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::world::*;

const FILE: &str = ".autocode/config.toml";
const PACKAGE: &str = r#"{"scripts": {"test": "node --test"}, "devDependencies": {"five": "file:five-1.0.0.tgz"}}"#;
const EXTRAS: &str = "[project]\nname = 'a'\noptional-dependencies.test = ['pytest']\n";

/// The settings that `autocode init` would write.
fn detected(world: &World) -> Value {
    world.autocode(&["init", "--dry-run", "--json"]).exits(0).json()["settings"].take()
}

#[test]
fn what_it_writes_gives_a_working_run_and_is_not_written_over() {
    let world = World::new();
    let report = world
        .autocode(&[
            "init",
            "--engine-command",
            &world.engine(),
            "--test-command",
            CHECK,
            "--json",
        ])
        .exits(0)
        .json();
    assert_eq!(
        report["settings"],
        json!({"engine-command": world.engine(), "test-command": CHECK})
    );
    assert_eq!(report["text"], world.read(FILE));
    world
        .autocode(&["run", "Make add.sh add", "--yes", &world.allowances[0]])
        .exits(0);
    assert_eq!(world.handoffs("planner")[0]["suite"]["command"], CHECK);

    // Each suggestion is sound once it is no longer commented out.
    world.sh(&format!("sed -i 's/^# \\([a-z-]* = \\)/\\1/' {FILE}"));
    assert_eq!(
        world.run(&["--dry-run", "--json"]).exits(0).json()["settings"]["checks"],
        json!(["make lint"])
    );

    world
        .write(FILE, "mine")
        .autocode(&["init"])
        .exits(2)
        .says("autocode init --force");
    world
        .autocode(&["init", "--force", "--engine-command", ""])
        .exits(2)
        .says("Nothing was written");
    world.autocode(&["init", "--dry-run"]).exits(0).says("# engine = ");
    assert_eq!(world.read(FILE), "mine");
    let odd = "a \"b\" 'c' \\\nyes = true";
    world
        .autocode(&["init", "--force", "--test-command", odd])
        .exits(0)
        .says("is installed")
        .says("not known yet whether the tests work")
        .says("autocode doctor");
    assert_eq!(world.run(&["--dry-run", "--json"]).exits(0).json()["suite"], odd);
}

#[test]
fn an_engine_that_is_signed_in_comes_before_one_that_is_only_installed() {
    let mut world = World::new();
    assert_eq!(detected(&world), json!({}));
    // Neither is started, so any program can stand in.
    for name in ["codex", "claude"] {
        symlink("/bin/false", world.path("bin").join(name)).unwrap();
    }
    assert_eq!(detected(&world)["engine"], "codex");
    world.env.push(("ANTHROPIC_API_KEY".into(), "dummy".into()));
    assert_eq!(detected(&world)["engine"], "claude");
    assert!(!world.project.join(".autocode").exists());
}

#[test]
fn the_suite_and_the_set_up_follow_from_the_projects_files() {
    let world = World::new();
    let pip = "python3 -m venv .venv && .venv/bin/python -m pip install";
    let test = ("tests/test_a.py", "def test_a(): pass");
    let pytest = "python3 -m pytest -q";
    for (files, suite, setup) in [
        (
            vec![("package.json", PACKAGE), ("pnpm-lock.yaml", "")],
            "pnpm test",
            "pnpm install --no-frozen-lockfile",
        ),
        (
            vec![("package.json", PACKAGE), ("node_modules/five/a", "")],
            "npm test",
            "npm install",
        ),
        (
            vec![("Cargo.toml", "[dependencies]"), ("src/lib.rs", "")],
            "cargo test --workspace",
            "cargo fetch",
        ),
        (
            vec![("Cargo.toml", "[workspace]\nmembers = ['a']"), ("target/a", "")],
            "cargo test --workspace",
            "",
        ),
        (vec![("go.mod", ""), ("package.json", PACKAGE)], "", "npm install"),
        (vec![test], pytest, ""),
        (
            vec![test, ("pyproject.toml", EXTRAS), ("uv.lock", "")],
            pytest,
            "uv sync --inexact --extra test",
        ),
        (
            vec![test, ("pyproject.toml", EXTRAS), ("requirements.txt", "")],
            pytest,
            &format!("{pip} -r requirements.txt pytest"),
        ),
        (
            vec![test, ("pyproject.toml", EXTRAS), (".venv/pyvenv.cfg", "")],
            ".venv/bin/python -m pytest -q",
            &format!("{pip} pytest"),
        ),
    ] {
        world.sh("git clean -fdxq");
        for (path, content) in &files {
            world.write(path, content);
        }
        let found = detected(&world);
        assert_eq!(found["test-command"].as_str().unwrap_or(""), suite, "{files:?}");
        // A set-up that is detected follows the manifests, so the file only shows it.
        assert_eq!(found["setup-command"], Value::Null);
        let shown = if setup.is_empty() { "make deps" } else { setup };
        world
            .autocode(&["init", "--dry-run"])
            .says(&format!("# setup-command = {shown:?}"));
    }
}

#[test]
fn a_package_json_that_is_not_json_is_named_as_the_cause() {
    let world = World::new();
    world
        .write("package.json", r#"{"scripts": {"test": "mocha",}}"#)
        .write("test/a.js", "it('a', () => {})")
        .commit();
    assert_eq!(detected(&world)["test-command"], "npm test");
    world.autocode(&["doctor"]).says("JSON");
}

#[test]
#[ignore = "slow"]
fn a_fresh_clone_of_a_node_project_runs_with_what_was_detected() {
    let world = World::new();
    world
        .write("../five/package.json", r#"{"name": "five", "version": "1.0.0"}"#)
        .write("../five/index.js", "module.exports = 5");
    world
        .write(".npmrc", "offline=true\naudit=false\nupdate-notifier=false")
        .sh("npm pack ../five");
    world.write("package.json", PACKAGE).write(".gitignore", "node_modules");
    world
        .write(
            "a.test.js",
            "require('node:test')('five', () => require('node:assert').equal(require('five'), 5))",
        )
        .commit();
    world
        .autocode(&["init", "--engine-command", &world.engine()])
        .exits(0)
        .says("npm install");
    world
        .autocode(&["run", "Make add.sh add", &world.allowances[0]])
        .exits(2);
    assert_eq!(
        world.handoffs("planner")[0]["suite"],
        json!({"command": "npm test", "passed_before": true, "failures_before": []})
    );
}

#[test]
#[ignore = "slow"]
fn a_fresh_clone_of_a_python_project_runs_with_what_was_detected() {
    let mut world = World::new();
    world.env.extend([
        ("PIP_NO_INDEX".into(), "1".into()),
        ("PIP_FIND_LINKS".into(), format!("{CHECKOUT}/target/tools/wheels")),
    ]);
    symlink(std::fs::canonicalize(PYTHON).unwrap(), world.path("bin/python3")).unwrap();
    world.sh("rm -r src tests");
    world
        .write("pyproject.toml", format!("{EXTRAS}version = '1'"))
        .write("src/a/__init__.py", "def add(a, b):\n    return a - b\n");
    world
        .write(
            "tests/test_a.py",
            "from a import add\n\ndef test_add():\n    assert add(2, 3) == 5\n",
        )
        .commit();
    let builder = json!([{"sh": "sed -i 's/-/+/' src/a/__init__.py"}]);
    world.script(json!({
        "contract": contract_for(&["src"], "pytest -q"),
        "builder": builder,
        "tester": [{"run": ["pytest -q"]}],
    }));
    world.autocode(&["init", "--engine-command", &world.engine()]).exits(0);
    world
        .autocode(&["run", "Make add add", "--yes", "--require-proof", &world.allowances[0]])
        .exits(0)
        .says("test_add");
}
