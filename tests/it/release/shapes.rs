//! Snapshots of every `--help`, and of the keys and types of every `--json`. `INSTA_UPDATE=always` accepts a change.
//! A line may be added to a shape. One that is removed or changed breaks somebody's script.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::investigation::{call, last_turn, pendulum_without_policy, turn};
use crate::workflows::{FIX_ADD, at, calculator, shows_the_bug};
use crate::world::*;

/// The names of the objects whose keys are data, and so are not part of a shape.
const MAPS: [&str; 7] = [
    "artifacts",
    "files",
    "holdout",
    "input_sha256",
    "models",
    "parameters",
    "result",
];

/// Adds the type of `value`, and of everything in it, to `types` under its path.
fn collect_types(value: &Value, path: String, types: &mut BTreeMap<String, BTreeSet<&'static str>>) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            for item in items {
                collect_types(item, format!("{path}[]"), types);
            }
            "array"
        }
        Value::Object(map) => {
            let is_data = MAPS.iter().any(|name| path.ends_with(&format!(".{name}")));
            for (key, value) in map {
                let key = if is_data { "*" } else { key };
                collect_types(value, format!("{path}.{key}"), types);
            }
            "object"
        }
    };
    types.entry(path).or_default().insert(kind);
}

/// Asserts that the keys and types of these documents match the snapshot of this name. Tests elsewhere call it when
/// they have what a command needs, such as a server.
#[track_caller]
pub fn has_shape(name: &str, documents: &[Value]) {
    let mut types = BTreeMap::new();
    for document in documents {
        collect_types(document, String::new(), &mut types);
    }
    let lines = types
        .into_iter()
        .skip(1)
        .map(|(path, kinds)| format!("{path}: {}", Vec::from_iter(kinds).join(" | ")));
    snapshot(&format!("json-{name}"), lines.collect::<Vec<_>>().join("\n"));
}

/// Runs each command with `--json`, and asserts the shape of all that they print. Returns the first document.
#[track_caller]
fn assert_json_shape(name: &str, world: &World, commands: &[&str]) -> Value {
    let mut all = Vec::new();
    for command in commands {
        let ran = world.typed(&format!("autocode --json {command}"));
        let documents = serde_json::Deserializer::from_str(&ran.stdout).into_iter::<Value>();
        let documents: Vec<_> = documents
            .collect::<Result<_, _>>()
            .unwrap_or_else(|error| panic!("{command}: {error}"));
        let has_failed = documents.first().is_none_or(|first| first["error"].is_string());
        assert_eq!(has_failed, name == "error", "{command}\n{}\n{}", ran.stdout, ran.stderr);
        all.extend(documents);
    }
    has_shape(name, &all);
    all.swap_remove(0)
}

#[track_caller]
fn snapshot(name: &str, text: String) {
    insta::with_settings!({
        snapshot_path => "../../snapshots",
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, {
        insta::assert_snapshot!(name, text);
    });
}

/// Returns the flags that select the scripted engine, quoted for a shell.
fn engine_flags(world: &World) -> String {
    format!(
        "--engine-command {} {}",
        shlex::try_quote(&world.engine()).unwrap(),
        world.allowances[0]
    )
}

#[test]
fn every_commands_help() {
    let world = World::new();
    let mut unvisited = vec![String::new()];
    let mut all = BTreeMap::new();
    while let Some(command) = unvisited.pop() {
        let help = world.sh(&format!("COLUMNS=100 autocode {command} --help"));
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        for name in names {
            if !["", "help"].contains(&name) {
                unvisited.push(format!("{command} {name}"));
            }
        }
        // The common options are the same under every command.
        let own = if command.is_empty() {
            &help
        } else {
            help.split("\nCommon options:").next().unwrap()
        };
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
    let run = format!("run Add --test-command '{CHECK}' {}", engine_flags(&world));
    let token = r#"$(autocode status --json | sed -n 's/^ *"token": "\(.*\)".*/\1/p' | head -1)"#;
    assert_json_shape("error", &world, &["status"]);
    assert_json_shape("dry-run", &world, &[&format!("{run} --dry-run")]);
    assert_json_shape(
        "status-until-review",
        &world,
        &[
            &run,
            "answer Q1=Both",
            "revise --feedback More",
            &format!("approve {token}"),
            "resume",
        ],
    );
    assert_json_shape("review", &world, &["review"]);
    world.follow_advice().exits(0);
    assert_json_shape("status-once-complete", &world, &["status", "merge"]);
    assert_json_shape("logs", &world, &["logs"]);
    assert_json_shape("watch", &world, &["watch"]);
    assert_json_shape("runs", &world, &["runs"]);
    assert_json_shape("runs-analyze", &world, &["runs --analyze"]);
    assert_json_shape("replay", &world, &["replay"]);
    assert_json_shape("bundle", &world, &["bundle"]);
    assert_json_shape("clean", &world, &["clean"]);
    world
        .script(json!({"planner": [failing("quota")]}))
        .sh("rm ../requests.jsonl");
    assert_json_shape("status-until-cancelled", &world, &[&run, "pause", "cancel"]);
}

#[test]
fn the_commands_about_the_set_up() {
    let world = World::new();
    assert_json_shape(
        "init",
        &world,
        &["init --engine codex --test-command make --setup-command make"],
    );
    assert_json_shape("doctor", &world, &["doctor"]);
    assert_json_shape("models", &world, &["models"]);
    assert_json_shape("completions", &world, &["completions bash"]);
    assert_json_shape("schema", &world, &["schema"]);
    let mut dashboard = world
        .command(AUTOCODE)
        .args(["dashboard", "--json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let link = serde_json::Deserializer::from_reader(dashboard.stdout.take().unwrap())
        .into_iter()
        .next();
    dashboard.kill().unwrap();
    dashboard.wait().unwrap();
    has_shape("dashboard", &[link.unwrap().unwrap()]);
    assert_json_shape("man", &world, &["man", "man --out ../pages"]);
}

#[test]
fn the_commands_about_a_change() {
    let world = calculator();
    let run = format!("run Look {}", engine_flags(&world));
    let cited = at("calc.py", 1, "def add");
    let reproduced =
        json!({"status": "REPRODUCED", "summary": "It subtracts.", "tests": ["test_add"], "cause": [cited]});
    let finding = with(
        cited.clone(),
        json!({"/severity": "low", "/finding": "No types.", "/blocking": false}),
    );
    world.script(json!({
        "reproducer": [{"sh": shows_the_bug(), "report": reproduced}],
        "planner": [failing("quota")],
        "analyst": [{"report": {"text": "It subtracts.", "citations": [cited]}}],
        "code_reviewer": [{"report": {"summary": "Fine.", "findings": [finding]}}],
    }));
    assert_json_shape("status-of-a-bugfix", &world, &[&format!("{run} --workflow bugfix")]);
    assert_json_shape("status-of-an-answer", &world, &[&format!("{run} --workflow discuss")]);
    world.sh(&format!("{FIX_ADD}; {}", shows_the_bug()));
    assert_json_shape("status-of-a-review", &world, &[&format!("{run} --workflow review")]);
    assert_json_shape("verify", &world, &["verify", "verify --package tests"]);

    world.write(
        "../jobs.jsonl",
        "{\"id\": \"a\", \"command\": \"true\"}\n{\"id\": \"b\", \"command\": \"false\"}",
    );
    assert_json_shape("farm-run", &world, &["farm run ../jobs.jsonl"]);
    assert_json_shape("farm-status", &world, &["farm status"]);
    let report = |failure| {
        format!("<testsuites><testsuite name='s'><testcase name='a'>{failure}</testcase></testsuite></testsuites>")
    };
    world
        .write("../old.xml", report(""))
        .write("../new.xml", report("<failure message='No'/>"));
    assert_json_shape("compare-baseline", &world, &["compare-baseline ../old.xml ../new.xml"]);
}

#[test]
fn the_commands_about_findings() {
    let world = calculator();
    world.write("notes.txt", "No end").commit();
    let finding = &assert_json_shape("scan", &world, &["scan"])["findings"][0];
    let edits = json!([{"path": "notes.txt", "content": "No end\n"}]);
    let proposal = json!({"finding_id": finding["id"], "fingerprint": finding["fingerprint"], "edits": edits});
    world.write("../proposal.json", proposal.to_string());
    assert_json_shape(
        "fix",
        &world,
        &[
            "fix --out ../fixed",
            "remediate-proposal ../proposal.json --out ../proposed",
        ],
    );
    assert_json_shape("fix-validate", &world, &["fix --out ../fixed --validate"]);
}

#[test]
fn the_commands_about_an_investigation() {
    let world = pendulum_without_policy();
    assert_json_shape("investigate-run-alone", &world, &["investigate run pendulum"]);
    let delegate = "investigate policy pendulum --set enabled=true --set share_with_provider=true";
    assert_json_shape("investigate-policy", &world, &[delegate]);
    let describe = call("science_describe", json!({"path": "workflow/swings.csv"}));
    let engine = shlex::try_join(words(&world.stepping(json!([turn(&[describe]), last_turn()])))).unwrap();
    let job = assert_json_shape(
        "investigate-job",
        &world,
        &[&format!("investigate run pendulum {engine}"), "investigate show"],
    );
    assert_json_shape("investigate-list", &world, &["investigate list"]);
    assert_json_shape(
        "investigate-export",
        &world,
        &[
            "investigate export --out ../report",
            "investigate export --verify ../report/archive.tar",
        ],
    );
    assert_json_shape(
        "investigate-delete",
        &world,
        &[&format!("investigate delete {}", text(&job["id"]))],
    );
}
