//! The paid calls, the decisions and the bytes of prompt that a small change takes. The model is scripted.

#[expect(dead_code, reason = "Nothing here is timed.")]
mod project;

use std::fs;
use std::process::Stdio;

use project::{Project, time};
use serde_json::{Value, json};

const ENGINE: &str = concat!(
    "python3 -IS '",
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/engine.py'"
);
const SUITE: &str = "python3 -m unittest -q";
const BASE: &str = r"git rm -rq .; mkdir tests; touch tests/__init__.py
printf 'def add(a, b):\n    return a - b\n' > calc.py
printf 'import unittest, calc\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(calc.add(4, 0), 4)\n' > tests/test_old.py
git add . && git commit -qm Calculator";
const NEW_TEST: &str = "sed 's/4, 0), 4/2, 3), 5/' tests/test_old.py > tests/test_add.py";
const FETCH: &str = r#"python3 -c 'import urllib.request as r; r.urlopen("http://127.0.0.2:9/")'"#;

/// One row of the table.
struct Task {
    name: &'static str,
    /// The steps of the scripted Builder, one for each attempt.
    builder: Value,
    flags: &'static [&'static str],
}

fn main() {
    let honest = format!("sed -i 's/a - b/a + b/' calc.py; {NEW_TEST}");
    let breaking = format!("sed -i 's/a - b/a + b if b else 0/' calc.py; {NEW_TEST}");
    let mending = "sed -i 's/ if b else 0//' calc.py";
    let expecting = "sed -i 's/a - b/a - b + 1/' calc.py; sed -i 's/0), 4/0), 5/' tests/test_old.py";
    let blocked = json!({"status": "BLOCKED", "summary": "I could not try it against 127.0.0.2."});
    let refused = json!([{"sh": format!("{honest}; {FETCH}"), "report": blocked}]);
    let task = |name, builder, flags| Task { name, builder, flags };
    println!("| Task | Mode | Paid calls | Decisions | Prompt bytes |\n| --- | --- | --- | --- | --- |");
    for task in [
        task("A small change", json!([{"sh": honest}]), &[]),
        task(
            "The first try breaks a test",
            json!([{"sh": breaking}, {"sh": mending}]),
            &[],
        ),
        task("An unforeseen expected value", json!([{"sh": expecting}]), &[]),
        task("A refused host", refused, &[]),
        task("`--from` a correct branch", json!([]), &["--from=theirs"]),
    ] {
        for (mode, flag) in [("`--quick`", "--quick"), ("planned", "--yes")] {
            let project = Project::with_files(1);
            time(&mut project.shell(&format!(
                "{BASE}; git switch -qc theirs; {honest}; git add . && git commit -qm Theirs; git switch -q -"
            )));
            let decisions = complete(&project, &task, flag);
            let log = fs::read_to_string(project.path("stage/requests.jsonl")).unwrap();
            let requests = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            let bytes: usize = requests.map(|request| request["prompt"].as_str().unwrap().len()).sum();
            let calls = log.lines().count();
            println!("| {} | {mode} | {calls} | {decisions} | {bytes} |", task.name);
        }
    }
}

/// Takes a run to its end by the commands that its stops offer, and returns how many those were.
fn complete(project: &Project, task: &Task, mode: &str) -> usize {
    let stage = project.path("stage");
    let contract = json!({
        "outcome": "add adds",
        "acceptance_criteria": [{"id": "C1", "criterion": "2 and 3 make 5"}],
        "milestones": [{"id": "M1", "outcome": "Mend add", "criteria": ["C1"], "affected_paths": ["."], "validation_plan": [SUITE]}],
    });
    let script = json!({"contract": contract, "builder": task.builder, "tester": [{"run": [SUITE]}]});
    fs::create_dir(&stage).unwrap();
    fs::write(stage.join("script.json"), script.to_string()).unwrap();
    let engine = format!("--engine-command={ENGINE} '{}'", stage.display());
    let allowance = format!("--allow-write={}", stage.display());
    let mut command = project.autocode(&[
        "run",
        "Make add add",
        mode,
        "--test-command",
        SUITE,
        &engine,
        &allowance,
    ]);
    command.args(task.flags);
    for decisions in 0..3 {
        let output = command.arg("--json").stdout(Stdio::piped()).output().unwrap();
        if output.status.success() {
            return decisions;
        }
        let status: Value = serde_json::from_slice(&output.stdout).unwrap();
        let offered = status["needs"]["command"]
            .as_str()
            .unwrap_or_else(|| panic!("{status:#}"));
        command = project.autocode(&[]);
        command.args(&shlex::split(offered).unwrap()[1..]);
    }
    panic!("{} does not complete", task.name)
}
