//! The schema, the completions and the manual pages, each in the real program that reads it.

use std::process::Command;

use serde_json::{Value, json};

use crate::world::*;

/// Each command as it is typed, found through `--help`.
fn commands(world: &World, outer: &str) -> Vec<String> {
    let help = world.sh(&format!("COLUMNS=1000 autocode {outer} --help"));
    let rows = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = rows
        .filter_map(|row| row.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let mut found = Vec::new();
    for name in names {
        let command = format!("{outer} {name}").trim().to_owned();
        let subcommands = commands(world, &command);
        found.push(command);
        found.extend(subcommands);
    }
    found
}

/// A value that the schema allows.
fn example(about: &Value) -> Value {
    let has_type = |kind: &str| about["type"].to_string().contains(kind);
    if about["enum"].is_array() {
        about["enum"][0].clone()
    } else if about["anyOf"].is_array() {
        example(&about["anyOf"][0])
    } else if about["oneOf"].is_array() {
        example(&about["oneOf"][0])
    } else if about["const"].is_string() {
        about["const"].clone()
    } else if has_type("array") {
        json!([])
    } else if has_type("boolean") {
        json!(false)
    } else if has_type("string") {
        json!("")
    } else {
        json!(1)
    }
}

#[test]
fn a_validator_and_the_program_agree_on_what_the_settings_file_may_hold() {
    let world = World::new();
    let schema = world.autocode(&["schema"]).exits(0).json();
    let keys = schema["properties"].as_object().unwrap();
    let help = world.sh("COLUMNS=1000 autocode run --help; COLUMNS=1000 autocode fix --help");
    let of_run = help
        .lines()
        .skip_while(|line| !line.starts_with("Settings"))
        .take_while(|line| !line.starts_with("Common"));
    let flags: Vec<_> = of_run
        .filter_map(|line| line.get(4..)?.trim_start().strip_prefix("--")?.split(' ').next())
        .collect();
    assert!(flags.len() > 30, "{help}");
    for (key, about) in keys {
        assert!(text(&about["description"]).len() > 10, "{key}");
    }
    assert!(help.contains(text(&keys["max-seconds"]["description"])));
    assert_eq!(
        keys["plan-reviewer-model"]["description"],
        "As `model`, for the plan reviewer alone"
    );

    let every = keys
        .iter()
        .filter(|(key, _)| !["engine-command", "acp-command", "fallback-engine"].contains(&key.as_str()))
        .map(|(key, about)| format!("{key} = {}\n", example(about)));
    let mut files = vec![
        (every.collect::<String>(), true),
        ("engine-command = 'a'\nchecks = 'b'\nmax-cost-usd = 0.5".into(), true),
    ];
    for wrong in [
        "colour = 1",
        "engine = 'codx'",
        "yes = 'true'",
        "max-iterations = -1",
        "max-iterations = 1.5",
        "checks = [1]",
        "max-parallel-builders = 0",
    ] {
        files.push((wrong.to_owned(), false));
    }
    let only_flags: Vec<_> = flags.iter().filter(|flag| !keys.contains_key(**flag)).collect();
    assert!(only_flags.contains(&&"allow-uncontained-tools"));
    files.extend(only_flags.iter().map(|flag| (format!("{flag} = true"), false)));

    let judge = "import json, sys, tomllib, jsonschema\nschema = json.loads(sys.argv[1])\n\
                 kind = jsonschema.validators.validator_for(schema)\nkind.check_schema(schema)\n\
                 print(json.dumps([kind(schema).is_valid(tomllib.loads(file)) for file in sys.argv[2:]]))";
    let mut validator = world.command(PYTHON);
    validator
        .args(["-c", judge, &schema.to_string()])
        .args(files.iter().map(|(file, _)| file));
    let verdicts = Ran::from(validator.output().unwrap()).exits(0).json();
    for ((file, is_sound), verdict) in files.iter().zip(items(&verdicts)) {
        assert_eq!(verdict, is_sound, "{file}");
        world
            .write(".autocode/config.toml", file)
            .run(&["--dry-run"])
            .exits(if *is_sound { 0 } else { 2 });
    }
}

/// What the completion script in `../script` offers for each of these partly typed lines.
fn offered_by_bash(world: &World, lines: &[String]) -> Vec<String> {
    let script = r#"source ../script; function=$(complete -p autocode | sed 's/.*-F \([^ ]*\).*/\1/')
            for line; do
                read -ra COMP_WORDS <<< "autocode $line"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
                $function autocode "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"
            done"#;
    let output = world
        .command(which::which("bash").unwrap())
        .args(["-c", script, "bash"])
        .args(lines)
        .output()
        .unwrap();
    let ran = Ran::from(output).exits(0);
    ran.stdout.lines().map(str::to_owned).collect()
}

#[test]
fn bash_completes_every_command_with_its_options_and_their_values() {
    let world = World::new();
    world.write("../script", world.autocode(&["completions", "bash"]).exits(0).stdout);
    let typed = ["ver", "run --engine cl", "farm wo", "verify --no-m", "--approve"].map(str::to_owned);
    assert_eq!(
        offered_by_bash(&world, &typed),
        ["verify", "claude", "worker", "--no-mutation", ""]
    );
    let all: Vec<_> = commands(&world, "")
        .iter()
        .map(|command| format!("{command} --works"))
        .collect();
    assert!(all.len() > 30);
    assert_eq!(offered_by_bash(&world, &all), vec!["--workspace"; all.len()], "{all:?}");
    assert_mentions(
        &world.autocode(&["completions", "zsh", "--json"]).json()["script"],
        "#compdef autocode",
    );
}

#[test]
fn man_finds_a_page_for_every_command_and_groff_has_nothing_against_them() {
    let world = World::new();
    world.autocode(&["man", "--out", "../my pages/man1"]).exits(0);
    let page = |command: &String| world.path(&format!("my pages/man1/autocode-{}.1", command.replace(' ', "-")));
    let pages: Vec<_> = commands(&world, "").iter().map(page).collect();
    let checked = Ran::from(
        Command::new("groff")
            .args(["-man", "-Tutf8", "-ww", "-z"])
            .args(&pages)
            .output()
            .unwrap(),
    );
    assert_eq!(checked.exits(0).stderr, "");

    let man = |name| {
        let mut man = Command::new("man");
        man.env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("MANWIDTH", "300")
            .arg("-M")
            .arg(world.path("my pages"));
        Ran::from(man.arg(name).output().unwrap()).exits(0)
    };
    man("autocode").says("autocode-verify(1) Prove a change with no model");
    man("autocode-verify").says("--test-command");
    assert_eq!(
        world.sh("autocode man farm worker").trim(),
        world.read("../my pages/man1/autocode-farm-worker.1").trim()
    );
    world.autocode(&["man", "nope"]).exits(2).says("no command `nope`");
}
