//! Snapshots of every `--help`, and of the keys and types of every `--json`. `INSTA_UPDATE=always` accepts a change.
//! A line may be added to a shape. One that is removed or changed breaks somebody's script.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::world::*;

/// Their keys are data.
const MAPS: [&str; 6] = ["artifacts", "files", "holdout", "input_sha256", "parameters", "result"];

fn trace(value: &Value, path: String, types: &mut BTreeMap<String, BTreeSet<&'static str>>) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| trace(item, format!("{path}[]"), types));
            "array"
        }
        Value::Object(map) => {
            let is_data = MAPS.iter().any(|name| path.ends_with(&format!(".{name}")));
            map.iter().filter(|_| !is_data).for_each(|(key, value)| trace(value, format!("{path}.{key}"), types));
            "object"
        }
    };
    types.entry(path).or_default().insert(kind);
}

/// Types each command with `--json`, and requires the shape of all that they print.
#[track_caller]
fn keeps(name: &str, world: &World, commands: &[&str]) {
    let mut types = BTreeMap::new();
    for command in commands {
        let ran = world.typed(&format!("autocode --json {command}"));
        let documents = serde_json::Deserializer::from_str(&ran.stdout).into_iter::<Value>();
        let documents: Vec<_> =
            documents.collect::<Result<_, _>>().unwrap_or_else(|error| panic!("{command}: {error}"));
        let has_failed = documents.is_empty() || documents[0].get("error").is_some();
        assert_eq!(has_failed, name == "error", "{command}\n{}\n{}", ran.stdout, ran.stderr);
        documents.iter().for_each(|document| trace(document, String::new(), &mut types));
    }
    let lines = types.into_iter().skip(1).map(|(path, kinds)| format!("{path}: {}", Vec::from_iter(kinds).join(" | ")));
    snapshot(&format!("json-{name}"), lines.collect::<Vec<_>>().join("\n"));
}

#[track_caller]
fn snapshot(name: &str, text: String) {
    insta::with_settings!({snapshot_path => "../../snapshots", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

fn engine(world: &World) -> String {
    format!("--engine-command {} {}", shlex::try_quote(&world.engine()).unwrap(), world.allowances[0])
}

#[test]
fn every_commands_help() {
    let world = World::new();
    let (mut unvisited, mut all) = (vec![String::new()], BTreeMap::new());
    while let Some(command) = unvisited.pop() {
        let help = world.sh(&format!("COLUMNS=100 autocode {command} --help"));
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        unvisited.extend(names.filter(|name| !["", "help"].contains(name)).map(|name| format!("{command} {name}")));
        // They are the same under every command.
        let own = if command.is_empty() { &help } else { help.split("\nCommon options:").next().unwrap() };
        all.insert(command.clone(), format!("$ autocode{command} --help\n{own}"));
    }
    snapshot("help", all.into_values().collect::<Vec<_>>().join("\n"));
}

#[test]
fn the_commands_about_a_run() {
    let world = World::new();
    let asks = json!({"report": {"questions": [{"id": "Q1", "question": "Which?"}], "contract": null}});
    let contract = with(contract(), json!({"/acceptance_criteria/0/human_review": true}));
    world.script(json!({"contract": contract, "planner": [asks, {}], "builder": [failing("quota"), wrong(4), {}]}));
    let run = format!("run Add --test-command '{CHECK}' {}", engine(&world));
    let token = r#"$(autocode status --json | sed -n 's/^ *"token": "\(.*\)".*/\1/p' | head -1)"#;
    keeps("error", &world, &["status"]);
    keeps("dry-run", &world, &[&format!("{run} --dry-run")]);
    keeps(
        "status-until-review",
        &world,
        &[&run, "answer Q1=Both", "revise --feedback More", &format!("approve {token}"), "resume"],
    );
    keeps("review", &world, &["review"]);
    world.follow_advice().exits(0);
    keeps("status-once-complete", &world, &["status", "merge"]);
    keeps("logs", &world, &["logs"]);
    keeps("watch", &world, &["watch"]);
    keeps("runs", &world, &["runs"]);
    keeps("clean", &world, &["clean"]);
}
