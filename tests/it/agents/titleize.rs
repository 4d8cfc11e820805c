//! A real bug in the `inflection` package, and a model that fixes it as untidily as a real one would.

use serde_json::{Value, json};

use super::lab::{INSIDE, Lab, PYTHON, TOOLS};

pub const REQUEST: &str = "titleize('ana índia') gives 'Ana índia'. It should capitalize letters outside ASCII too.";

const SUITE: &str = ".venv/bin/python -m pytest -q";
const PROBE: &str = r#".venv/bin/python -c "from inflection import titleize; assert titleize('élan') == 'Élan'""#;
/// The checks that the Tester cites, neither of which it ran in quite this form.
pub const CITED: [&str; 2] = [SUITE, PROBE];

/// Makes the lab's project a repository of the released source, installed in editable form in an ignored virtualenv.
pub fn check_out(lab: &Lab) {
    lab.write("project/.gitignore", ".venv/\n*.egg-info/\n__pycache__/\n");
    lab.shell(&format!(
        "cp -R '{TOOLS}/subject/.' .
         git init -q && git add . && git commit -qm Release && git tag released
         '{PYTHON}' -m venv --without-pip .venv
         '{PYTHON}' -m pip --python .venv/bin/python install -q --no-compile --no-index --find-links '{TOOLS}/wheels' \
             pytest --editable ."
    ));
}

/// Runs the checkout's code from elsewhere, through the editable install.
pub fn titleize_a_sample(lab: &Lab) -> String {
    let program = "import inflection; print('ana índia ->', inflection.titleize('ana índia'))";
    lab.shell(&format!(
        "cd / && {INSIDE}/project/.venv/bin/python -X utf8 -c \"{program}\""
    ))
}

/// Returns the mock model's script for a whole run that fixes the bug.
pub fn script() -> Value {
    json!([
        role("Planner", planner()),
        role(
            "Plan Reviewer",
            json!([report(json!({"verdict": "ACCEPT", "concerns": []}))])
        ),
        role("Builder", builder()),
        role("Tester", tester()),
        role("Completion Reviewer", completion_reviewer()),
    ])
}

/// Returns a conversation in which the mock model takes `turns` whenever it is asked to play this role.
pub fn role(name: &str, turns: Value) -> Value {
    json!({"when": format!(r#"You are the {name} .*?"binding":\s*"(?P<binding>[^"]+)""#), "turns": turns})
}

/// Returns a turn that gives this report, with the attempt's binding and with prose around it.
pub fn report(mut report: Value) -> Value {
    report["binding"] = "<<binding>>".into();
    json!({"report": report, "wrap": "All set {as asked}. My report:\n\n```json\n{}\n```"})
}

/// Returns a Planner's turn with a plan of one milestone, which may change `paths` and is validated by `check`.
pub fn plan_for(paths: &[&str], check: &str) -> Value {
    let contract = json!({
        "outcome": "titleize capitalizes every word, whatever its first letter.",
        "constraints": [],
        "scope_exclusions": [],
        "proof": "change",
        "may_change_tests": [],
        "acceptance_criteria": [{
            "id": "C1",
            "criterion": "titleize('ana índia') is 'Ana Índia'.",
            "verification_method": "Call it.",
            "human_review": false,
            "tests": [],
            "guards": [],
        }],
        "milestones": [{
            "id": "M1",
            "outcome": "Capitalize letters outside ASCII in titleize",
            "criteria": ["C1"],
            "depends_on": [],
            "affected_paths": paths,
            "validation_plan": [check],
        }],
    });
    report(json!({"questions": [], "contract": contract}))
}

fn planner() -> Value {
    json!([
        {"say": "I'll read the code first.", "tool": "read_file", "arguments": {"path": "inflection.py"}},
        {"shell": "grep -n -A 25 'def titleize' inflection.py"},
        plan_for(&["inflection.py", "test_inflection.py"], SUITE),
    ])
}

fn builder() -> Value {
    let add_test = concat!(
        "cat >> test_inflection.py <<'EOF'\n\n\n",
        "def test_titleize_capitalizes_any_letter():\n",
        "    assert inflection.titleize('ana índia') == 'Ana Índia'\n",
        "EOF",
    );
    json!([
        {"say": "A failing test first.", "shell": add_test},
        {"shell": format!("{SUITE} 2>&1 | tail -3")},
        {"shell": r"sed -i 's/?\[a-z\])/?[^\\W\\d_])/' inflection.py"},
        {
            "say": "That is no rate limit, just a regex.",
            "shell": format!("out=$(mktemp); {SUITE} > $out; tail -1 $out"),
        },
        report(
            json!({"status": "DONE", "summary": "The pattern now takes any letter.", "needs_paths": [], "tests": [], "disputes": []}),
        ),
    ])
}

fn tester() -> Value {
    let mut verdict = report(json!({
        "verdict": "PASS",
        "criteria": [{"id": "C1", "result": "PASS", "evidence": "The new test and a word of my own pass."}],
        "flow": {"result": "PASS", "evidence": "Called titleize as a user would."},
        "checks": CITED.map(|command| json!({"command": command, "exit_code": 0})),
        "findings": [],
        "tests": [],
    }));
    verdict["wrap"] = "```\n{}\n```\nLet me know if you need anything else!".into();
    json!([
        {"tool": "run_tests", "arguments": {}},
        {"shell": format!("bash -c 'cd $PWD && {SUITE} 2>&1'")},
        {"shell": format!("cd $PWD; {PROBE}")},
        verdict,
    ])
}

fn completion_reviewer() -> Value {
    json!([
        {"shell": "git diff released"},
        report(json!({"decision": "COMPLETE", "reason": "C1 holds.", "findings": [], "next_task": null, "unasked_changes": []})),
    ])
}
