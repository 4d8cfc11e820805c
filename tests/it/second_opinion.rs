//! Which engine tests and reviews the Builder's work, and what a person is told when it is the Builder's own.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::world::*;

/// A machine with these programs, of which Codex and Claude Code are signed in. None is started, so any program stands in.
fn machine_with(programs: &[&str]) -> World {
    let mut world = World::new();
    for name in programs {
        symlink("/bin/false", world.path("bin").join(name)).unwrap();
    }
    world.write("../home/.codex/auth.json", r#"{"OPENAI_API_KEY": "dummy"}"#);
    world.env.push(("ANTHROPIC_API_KEY".into(), "dummy".into()));
    world
}

/// The engine, and any model, of the Planner, the Plan Reviewer, the Builder, the Tester and the Completion Reviewer.
fn engines_in(routes: &serde_json::Value) -> String {
    let engines = ["planner", "plan_reviewer", "builder", "tester", "completion_reviewer"].map(|role| {
        let engine = text(&routes[role]["engine"]);
        routes[role]["model"]
            .as_str()
            .map_or(engine.to_owned(), |model| format!("{engine}:{model}"))
    });
    engines.join(" ")
}

fn engines(world: &World, flags: &[&str]) -> String {
    let preview = world.autocode(&[&["run", "Task", "--dry-run", "--json"], flags].concat());
    engines_in(&preview.exits(0).json()["settings"]["routes"])
}

#[test]
fn a_second_engine_that_is_signed_in_tests_and_reviews_unless_a_person_has_chosen() {
    let mut world = machine_with(&["codex", "claude", "gemini"]);
    for (flags, expected) in [
        ("", "codex claude codex claude claude"),
        ("--effort high", "codex claude codex claude claude"),
        ("--builder-engine claude", "codex codex claude codex codex"),
        ("--tester-engine codex", "codex claude codex codex claude"),
        ("--tester-model m", "codex claude codex codex:m claude"),
        ("--engine codex", "codex codex codex codex codex"),
        ("--effort minimal", "codex codex codex codex codex"),
        ("--model m", "codex:m codex:m codex:m codex:m codex:m"),
    ] {
        let flags: Vec<_> = flags.split_whitespace().collect();
        assert_eq!(engines(&world, &flags), expected, "{flags:?}");
    }
    let preview = world.run(&["--dry-run", "--json"]).exits(0).json();
    assert_eq!(
        preview["settings"]["routes"]["tester"]["engine"],
        json!({"command": world.engine()})
    );
    world.autocode(&["doctor"]).says("codex builds, and claude tests");

    world.autocode(&["init"]).exits(0);
    assert_eq!(engines(&world, &[]), "codex claude codex claude claude");
    world.autocode(&["init", "--force", "--engine", "codex"]).exits(0);
    assert_eq!(engines(&world, &[]), "codex codex codex codex codex");

    world.sh("rm .autocode/config.toml");
    world.env.clear();
    assert_eq!(engines(&world, &[]), "codex codex codex codex codex");
    world.autocode(&["doctor"]).says("its own model family tests the work");
}

#[test]
fn opencode_alone_takes_a_second_family_that_is_signed_in_and_not_turned_off() {
    let mut world = machine_with(&["opencode"]);
    world.env.push(("OPENAI_API_KEY".into(), "dummy".into()));
    let tester = |settings: serde_json::Value| {
        world.write("../home/.config/opencode/opencode.json", settings.to_string());
        engines(&world, &[]).split(' ').nth(3).unwrap().to_owned()
    };
    assert_eq!(
        tester(json!({"model": "openai/gpt-5.5"})),
        "opencode:anthropic/claude-sonnet-5-5"
    );
    assert_eq!(
        tester(json!({"model": "anthropic/claude-opus-5"})),
        "opencode:openai/gpt-6.1-sol"
    );
    assert_eq!(
        tester(json!({"model": "openai/gpt-5.5", "disabled_providers": ["anthropic"]})),
        "opencode"
    );
    assert_eq!(
        tester(json!({"model": "openai/gpt-5.5", "enabled_providers": ["openai"]})),
        "opencode"
    );
    // The Builder's family is not known, so no other can be told from it.
    assert_eq!(tester(json!({})), "opencode");
}

#[test]
fn another_family_comes_before_another_program_with_the_builders() {
    let mut world = machine_with(&["codex", "opencode", "gemini"]);
    world.env = vec![("OPENAI_API_KEY".into(), "dummy".into())];
    world.write(
        "../home/.config/opencode/opencode.json",
        r#"{"model": "openai/gpt-5.5"}"#,
    );
    assert_eq!(engines(&world, &[]), "codex opencode codex opencode opencode");
    world.env.push(("GEMINI_API_KEY".into(), "dummy".into()));
    assert_eq!(engines(&world, &[]), "codex gemini codex gemini gemini");
}

#[test]
fn a_model_that_a_resume_names_goes_to_the_engine_that_it_was_meant_for() {
    let world = machine_with(&["codex", "claude"]);
    let after_resume = |flags: &[&str]| {
        world.autocode(&["run", "Task"]).exits(2);
        world.autocode(&[&["resume"], flags].concat()).exits(2);
        let journal = rusqlite::Connection::open(world.run_file("journal.sqlite")).unwrap();
        let query =
            "SELECT node.value FROM records, json_tree(body) AS node WHERE node.key = 'routes' ORDER BY seq DESC";
        let routes: String = journal.query_row(query, [], |row| row.get(0)).unwrap();
        engines_in(&serde_json::from_str(&routes).unwrap())
    };
    assert_eq!(
        after_resume(&["--model", "m"]),
        "codex:m codex:m codex:m codex:m codex:m"
    );
    assert_eq!(
        after_resume(&["--tester-model", "gpt-5.5", "--plan-reviewer-model", "opus"]),
        "codex claude:opus codex codex:gpt-5.5 claude"
    );
}

#[test]
fn the_plan_says_which_roles_give_no_second_opinion() {
    let world = World::new();
    world
        .run(&[])
        .exits(2)
        .says("There is no second opinion: the Builder, the Tester and the reviewers use one engine and model.");
    let models = ["--model", "claude-opus-5", "--builder-model", "gpt-5.5"];
    let said = world.run(&models).exits(2).says("Done when");
    assert!(!format!("{}{}", said.stdout, said.stderr).contains("second opinion"));
    world
        .run(&[&models[..], &["--tester-model", "gpt-6-sol"]].concat())
        .says("There is no second opinion from the Tester, which uses the Builder's model family, GPT.");
}
