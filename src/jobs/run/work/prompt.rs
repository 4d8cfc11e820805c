//! Fills the templates in `config/prompts` for the roles of a run.

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde_json::Value;

use crate::agents::example_tests::ExampleTest;
use crate::jobs::run::rules::types::event::AttemptLaunch;

pub const MAX_REPAIR_BYTES: usize = 256 * 1024;

macro_rules! templates {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../config/prompts/", $name, ".md")))),*]
    };
}

const TEMPLATES: [(&str, &str); 12] = templates![
    "frame",
    "planner",
    "plan_reviewer",
    "builder",
    "tester",
    "completion_reviewer",
    "resolver",
    "reproducer",
    "code_reviewer",
    "analyst",
    "repair",
    "examples"
];

/// The fields of a handoff that the frame says in words.
const SAID_IN_WORDS: [&str; 5] = ["contained", "denied", "package", "quick", "recovery"];
const BOOKKEEPING_OF_A_FINDING: [&str; 4] = ["status", "raised_by", "fix_task", "rechecked"];
/// A finding about a failed check has these as its evidence.
const OUTPUT_OF_A_CHECK: [&str; 3] = ["failed_tests", "first_error", "output"];

/// What is the same for each attempt of a role comes first, so that a provider can cache it.
pub fn render(launch: &AttemptLaunch, handoff: &Value, schema: &Value, examples: &[ExampleTest]) -> Result<String> {
    let mut environment = Environment::new();
    for (name, text) in TEMPLATES {
        environment.add_template(name, text)?;
    }
    Ok(environment.get_template("frame")?.render(context! {
        role => launch.role.to_string(),
        job => if launch.is_repair { "repair" } else { launch.role.key() },
        workflow => Serde(&handoff["workflow"]),
        quick => Serde(&handoff["quick"]),
        earlier_run => Serde(&handoff["earlier_run"]),
        earlier_tasks => Serde(&handoff["earlier_tasks"]),
        sync => Serde(&handoff["sync"]),
        pull_request_feedback => Serde(&handoff["pull_request_feedback"]),
        adopted_from => Serde(&handoff["adopted_from"]),
        recovery => Serde(&handoff["recovery"]),
        package => Serde(&handoff["package"]),
        contained => Serde(&handoff["contained"]),
        services => Serde(&handoff["services"]),
        replan => Serde(&handoff["milestone_checkpoint"]["replan"]),
        context => Serde(&handoff["context"]),
        denied => Serde(&handoff["denied"]),
        examples => Serde(examples),
        handoff => for_a_prompt(handoff).to_string(),
        schema => schema.to_string(),
    })?)
}

/// The handoff without what would tell a model nothing. A rejected report is left whole, since it has to be sent again.
fn for_a_prompt(handoff: &Value) -> Value {
    let mut shorter = handoff.clone();
    drop_fields(&mut shorter, &SAID_IN_WORDS);
    let mut findings = String::new();
    for finding in entries(&mut shorter, "/open_findings") {
        drop_fields(finding, &BOOKKEEPING_OF_A_FINDING);
        findings += finding["finding"].as_str().unwrap_or_default();
    }
    for check in entries(&mut shorter, "/last_round/runner_checks") {
        if findings.contains(&format!("`{}`", check["command"].as_str().unwrap_or_default())) {
            drop_fields(check, &OUTPUT_OF_A_CHECK);
        }
    }
    for test in entries(&mut shorter, "/testers_tests") {
        if findings.contains(&format!(" {} fails", test["name"].as_str().unwrap_or_default())) {
            drop_fields(test, &["output"]);
        }
    }
    for incident in entries(&mut shorter, "/incidents") {
        drop_fields(incident, &["conditions"]);
    }
    // Once a Builder has reported, how the tests failed before its work would read as how they fail now.
    if !handoff["builder_report"].is_null() {
        for failure in entries(&mut shorter, "/reproduction/failures") {
            drop_fields(failure, &["output"]);
        }
    }
    drop_empty_fields(&mut shorter);
    if !handoff["repair"].is_null() {
        shorter["repair"] = handoff["repair"].clone();
    }
    shorter
}

fn entries<'a>(handoff: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    handoff
        .pointer_mut(list)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

fn drop_fields(object: &mut Value, names: &[&str]) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|name, _| !names.contains(&name.as_str()));
    }
}

fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        Value::Object(fields) => {
            fields.values_mut().for_each(drop_empty_fields);
            fields.retain(|_, field| match field {
                Value::Null => false,
                Value::String(text) => !text.is_empty(),
                Value::Array(items) => !items.is_empty(),
                Value::Object(inner) => !inner.is_empty(),
                Value::Bool(_) | Value::Number(_) => true,
            });
        }
        _ => {}
    }
}
