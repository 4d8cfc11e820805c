//! Snapshots of every `--help`, and of the keys and types of every `--json`. `INSTA_UPDATE=always` accepts a change.
//! A line may be added to a shape. One that is removed or changed breaks somebody's script.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::investigation::{call, last_turn, turn, undelegated};
use crate::workflows::{MEND, at, calculator, shows_the_bug};
use crate::world::*;

/// Their keys are data.
const MAPS: [&str; 7] = [
    "artifacts",
    "files",
    "holdout",
    "input_sha256",
    "models",
    "parameters",
    "result",
];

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
            map.iter()
                .for_each(|(key, value)| trace(value, format!("{path}.{}", if is_data { "*" } else { key }), types));
            "object"
        }
    };
    types.entry(path).or_default().insert(kind);
}

/// Also for the tests that have what a command needs, such as a server.
#[track_caller]
pub fn has_shape(name: &str, documents: &[Value]) {
    let mut types = BTreeMap::new();
    documents
        .iter()
        .for_each(|document| trace(document, String::new(), &mut types));
    let lines = types
        .into_iter()
        .skip(1)
        .map(|(path, kinds)| format!("{path}: {}", Vec::from_iter(kinds).join(" | ")));
    snapshot(&format!("json-{name}"), lines.collect::<Vec<_>>().join("\n"));
}

/// Types each command with `--json`, and requires the shape of all that they print.
#[track_caller]
fn keeps(name: &str, world: &World, commands: &[&str]) -> Value {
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
    insta::with_settings!({snapshot_path => "../../snapshots", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

fn engine(world: &World) -> String {
    format!(
        "--engine-command {} {}",
        shlex::try_quote(&world.engine()).unwrap(),
        world.allowances[0]
    )
}

#[test]
fn every_commands_help() {
    let world = World::new();
    let (mut unvisited, mut all) = (vec![String::new()], BTreeMap::new());
    while let Some(command) = unvisited.pop() {
        let help = world.sh(&format!("COLUMNS=100 autocode {command} --help"));
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        unvisited.extend(
            names
                .filter(|name| !["", "help"].contains(name))
                .map(|name| format!("{command} {name}")),
        );
        // They are the same under every command.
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
    let run = format!("run Add --test-command '{CHECK}' {}", engine(&world));
    let token = r#"$(autocode status --json | sed -n 's/^ *"token": "\(.*\)".*/\1/p' | head -1)"#;
    keeps("error", &world, &["status"]);
    keeps("dry-run", &world, &[&format!("{run} --dry-run")]);
    keeps(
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
    keeps("review", &world, &["review"]);
    world.follow_advice().exits(0);
    keeps("status-once-complete", &world, &["status", "merge"]);
    keeps("logs", &world, &["logs"]);
    keeps("watch", &world, &["watch"]);
    keeps("runs", &world, &["runs"]);
    keeps("runs-analyze", &world, &["runs --analyze"]);
    keeps("replay", &world, &["replay"]);
    keeps("bundle", &world, &["bundle"]);
    keeps("clean", &world, &["clean"]);
    world
        .script(json!({"planner": [failing("quota")]}))
        .sh("rm ../requests.jsonl");
    keeps("status-until-cancelled", &world, &[&run, "pause", "cancel"]);
}

#[test]
fn the_commands_about_the_set_up() {
    let world = World::new();
    keeps(
        "init",
        &world,
        &["init --engine codex --test-command make --setup-command make"],
    );
    keeps("doctor", &world, &["doctor"]);
    keeps("models", &world, &["models"]);
    keeps("completions", &world, &["completions bash"]);
    keeps("schema", &world, &["schema"]);
    let mut dashboard = world
        .command(AUTOCODE)
        .args(["dashboard", "--json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let link = serde_json::Deserializer::from_reader(dashboard.stdout.take().unwrap())
        .into_iter()
        .next();
    dashboard.kill().and_then(|()| dashboard.wait()).unwrap();
    has_shape("dashboard", &[link.unwrap().unwrap()]);
    keeps("man", &world, &["man", "man --out ../pages"]);
}

#[test]
fn the_commands_about_a_change() {
    let world = calculator();
    let (run, cited) = (format!("run Look {}", engine(&world)), at("calc.py", 1, "def add"));
    let reproduced =
        json!({"status": "REPRODUCED", "summary": "It subtracts.", "tests": ["test_add"], "cause": [cited]});
    let finding = with(
        cited.clone(),
        json!({"/severity": "low", "/finding": "No types.", "/blocking": false}),
    );
    world.script(json!({
        "reproducer": [{"sh": shows_the_bug(), "report": reproduced}], "planner": [failing("quota")],
        "analyst": [{"report": {"text": "It subtracts.", "citations": [cited]}}],
        "code_reviewer": [{"report": {"summary": "Fine.", "findings": [finding]}}],
    }));
    keeps("status-of-a-bugfix", &world, &[&format!("{run} --workflow bugfix")]);
    keeps("status-of-an-answer", &world, &[&format!("{run} --workflow discuss")]);
    world.sh(&format!("{MEND}; {}", shows_the_bug()));
    keeps("status-of-a-review", &world, &[&format!("{run} --workflow review")]);
    keeps("verify", &world, &["verify", "verify --package tests"]);

    world.write(
        "../jobs.jsonl",
        "{\"id\": \"a\", \"command\": \"true\"}\n{\"id\": \"b\", \"command\": \"false\"}",
    );
    keeps("farm-run", &world, &["farm run ../jobs.jsonl"]);
    keeps("farm-status", &world, &["farm status"]);
    let report = |failure| {
        format!("<testsuites><testsuite name='s'><testcase name='a'>{failure}</testcase></testsuite></testsuites>")
    };
    world
        .write("../old.xml", report(""))
        .write("../new.xml", report("<failure message='No'/>"));
    keeps("compare-baseline", &world, &["compare-baseline ../old.xml ../new.xml"]);
}

#[test]
fn the_commands_about_findings() {
    let world = calculator();
    world.write("notes.txt", "No end").commit();
    let finding = &keeps("scan", &world, &["scan"])["findings"][0];
    let edits = json!([{"path": "notes.txt", "content": "No end\n"}]);
    let proposal = json!({"finding_id": finding["id"], "fingerprint": finding["fingerprint"], "edits": edits});
    world.write("../proposal.json", proposal.to_string());
    keeps(
        "fix",
        &world,
        &[
            "fix --out ../fixed",
            "remediate-proposal ../proposal.json --out ../proposed",
        ],
    );
    keeps("fix-validate", &world, &["fix --out ../fixed --validate"]);
}

#[test]
fn the_commands_about_an_investigation() {
    let world = undelegated();
    keeps("investigate-run-alone", &world, &["investigate run pendulum"]);
    let delegate = "investigate policy pendulum --set enabled=true --set share_with_provider=true";
    keeps("investigate-policy", &world, &[delegate]);
    let describe = call("science_describe", json!({"path": "workflow/swings.csv"}));
    let engine = shlex::try_join(words(&world.stepping(json!([turn(&[describe]), last_turn()])))).unwrap();
    let job = keeps(
        "investigate-job",
        &world,
        &[&format!("investigate run pendulum {engine}"), "investigate show"],
    );
    keeps("investigate-list", &world, &["investigate list"]);
    keeps(
        "investigate-export",
        &world,
        &[
            "investigate export --out ../report",
            "investigate export --verify ../report/archive.tar",
        ],
    );
    keeps(
        "investigate-delete",
        &world,
        &[&format!("investigate delete {}", text(&job["id"]))],
    );
}
