//! `autocode doctor` names each problem together with its fix.

use serde_json::Value;

use crate::world::*;

fn check_named<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == name)
        .unwrap_or_else(|| panic!("{report:#}"))
}

#[test]
fn a_sound_set_up_passes_and_an_engine_that_no_role_uses_only_warns() {
    let world = World::new();
    world
        .write(".autocode/config.toml", "engine-command = 'sh mine'")
        .write("package.json", r#"{"scripts": {"test": "true"}}"#);
    let report = world.autocode(&["doctor", "--json"]).exits(0).json();
    assert_mentions(&check_named(&report, "tests")["detail"], "npm test");
    assert_eq!(report["containment"]["backend"], "bubblewrap");
    assert_eq!(check_named(&report, "engine:codex")["status"], "warning");
    world.autocode(&["doctor"]).exits(0).says("ok git 2.").says("GiB free");
    assert!(!world.project.join(".autocode/runs").exists());
}

#[test]
fn a_bare_machine_is_told_each_thing_that_it_lacks() {
    let world = World::new().without_any_sandbox();
    world.write(".autocode/config.toml", "engin = 'codex'");
    let report = world.autocode(&["doctor", "--json"]).exits(2).json();
    assert_mentions(&check_named(&report, "project")["detail"], "Did you mean `engine`");
    world.write(".autocode/config.toml", "engine-command = 'mine'");
    world.autocode(&["doctor"]).exits(2).says("mine is not on the PATH");
    world.sh("rm $WORLD/bin/git");
    let report = world.autocode(&["doctor", "--json"]).exits(2).json();
    for (name, fix) in [
        ("git", "apt install git"),
        ("engine", "npm install"),
        ("containment", "apt install bubblewrap"),
    ] {
        assert_eq!(check_named(&report, name)["status"], "problem");
        assert_mentions(&check_named(&report, name)["fix"], fix);
    }
    assert_mentions(&report["containment"]["problem"], "not installed");
}
