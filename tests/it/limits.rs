//! The files that people write: as they save them, and past the limits of `docs/limits.md`.

use serde_json::json;

use crate::world::*;

const CONFIG: &str = ".autocode/config.toml";

#[test]
fn a_file_with_no_end_is_refused_at_its_limit() {
    let world = World::new();
    world.run(&[]).exits(2);
    for (file, command, mib) in [
        (CONFIG, "scan", 1),
        (".autocode/project.json", "scan", 1),
        (".autocode/models.toml", "models", 1),
        (".autocode/investigation.toml", "investigate list", 1),
        ("flow/workflow.toml", "investigate run flow", 1),
        ("owners", "dashboard --port 0 --owners owners", 1),
        ("task", "run --task-file task", 4),
        ("goal", "revise --goal-file goal", 4),
        ("proposal", "remediate-proposal proposal --out ../out", 4),
    ] {
        let ran = world.typed(&format!("mkdir -p flow; ln -s /dev/zero {file}; autocode {command}"));
        ran.exits(2).says(file).says(&format!("larger than {mib} MiB"));
        world.sh(&format!("rm {file}"));
    }
    world
        .autocode(&["farm", "run", "/dev/zero"])
        .exits(2)
        .says("longer than 100 KiB");
}

#[test]
fn nesting_past_the_limit_is_refused_and_overflows_no_stack() {
    let world = World::new();
    world.run(&[]).exits(2);
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let revise_with_depth = |depth| {
        world.write("goal", format!(r#"{{"outcome": "a", "more": {}}}"#, nested(depth)));
        world.autocode(&["revise", "--goal-file", "goal"]).exits(2)
    };
    revise_with_depth(126).says("more: unknown key. The keys there are outcome, ");
    revise_with_depth(127).says("recursion limit");
    revise_with_depth(100_000).says("recursion limit");
    world
        .write(CONFIG, format!("checks = {}", nested(80)))
        .run(&[])
        .exits(2)
        .says("expected a string");
    world
        .write(CONFIG, format!("checks = {}", nested(81)))
        .run(&[])
        .exits(2)
        .says("recurs");
    world.write(
        "deep.xml",
        format!(
            "<testsuite>{}<testcase name='a'/>{}</testsuite>",
            "<a>".repeat(100_000),
            "</a>".repeat(100_000)
        ),
    );
    world.autocode(&["compare-baseline", "deep.xml", "deep.xml"]).exits(0);
}

#[test]
fn one_string_stands_for_a_list_as_it_does_after_a_flag() {
    let world = World::new();
    world.write(
        CONFIG,
        "checks = 'lint a,b'\neffort-ladder = 'low,high'\n# Pasted\u{a0}here\ntest-command = \"grep 'a\u{a0}b' c\"",
    );
    let settings = world.run(&["--dry-run", "--json"]).exits(0).json()["settings"].take();
    assert_eq!(settings["checks"], json!(["lint a,b"]));
    assert_eq!(settings["effort_ladder"], json!(["low", "high"]));
    world.write(CONFIG, "test-command = '''\r\ncd tests\r\ntrue'''\r\n");
    assert_eq!(
        world.run(&["--dry-run", "--json"]).exits(0).json()["suite"],
        "cd tests\ntrue"
    );
}

#[test]
fn what_was_pasted_from_a_page_is_named() {
    let world = World::new();
    world.run(&[]).exits(2);
    for (paths, check, said) in [
        (
            "src",
            "make\u{a0}test",
            "validation_plan[0]: milestone M1: the command has a no-break",
        ),
        (" src", CHECK, "starts or ends with a space"),
    ] {
        world.write("goal", contract_for(&[paths], check).to_string());
        world.autocode(&["revise", "--goal-file", "goal"]).exits(2).says(said);
    }
    for (job, code, said) in [
        (
            json!({"id": "a", "command": "make\u{a0}test"}),
            2,
            "line 1: the command has a no-break space",
        ),
        (
            json!({"id": "a", "command": "true", "timeout_seconds": "30"}),
            2,
            "line 1: timeout_seconds: invalid type",
        ),
        (
            json!({"id": "a", "command": "! grep “a b” c"}),
            2,
            "line 1: the command has a curly quote",
        ),
        (
            json!({"id": "a", "command": "true", "Revison": "main"}),
            2,
            "Write it as revision",
        ),
        (
            json!({"id": "a", "command": "true", "timeout": 1}),
            2,
            "Write it as timeout_seconds",
        ),
        (
            json!({"id": "a", "command": "echo '“a b”'", "timeout_reason": "", "version": 1}),
            0,
            "passed",
        ),
        (
            json!({"id": "a", "command": "true", "revision": ""}),
            2,
            "its revision is empty",
        ),
        (json!({"id": "a", "command": "true", "revision": " HEAD "}), 0, "passed"),
    ] {
        world
            .write("jobs", job.to_string())
            .autocode(&["farm", "run", "jobs"])
            .exits(code)
            .says(said);
    }
    for (config, said) in [
        (
            "checks = ['make\u{a0}lint']",
            "checks: the command has a no-break space",
        ),
        ("yes = true\nmodel =\u{a0}'a'", "has a no-break space or a curly quote"),
        ("model = “a”", "has a no-break space or a curly quote"),
        ("Model = 'a'", "Did you mean `model`?"),
    ] {
        world.write(CONFIG, config).run(&[]).exits(2).says(said);
    }
}

#[test]
fn a_plan_with_too_many_commands_is_refused_before_any_is_read() {
    let world = World::new();
    world.run(&[]).exits(2);
    world.write(
        "goal",
        with(contract(), json!({"/milestones/0/validation_plan": vec!["make"; 2001]})).to_string(),
    );
    world
        .autocode(&["revise", "--goal-file", "goal"])
        .exits(2)
        .says("at most 2000 commands");
}
