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

pub fn render(launch: &AttemptLaunch, handoff: &Value, schema: &Value, examples: &[ExampleTest]) -> Result<String> {
    let mut environment = Environment::new();
    for (name, text) in TEMPLATES {
        environment.add_template(name, text)?;
    }
    Ok(environment.get_template("frame")?.render(context! {
        role => launch.role.to_string(),
        job => if launch.is_repair { "repair" } else { launch.role.key() },
        workflow => Serde(&handoff["workflow"]),
        recovery => Serde(&handoff["recovery"]),
        package => Serde(&handoff["package"]),
        contained => Serde(&handoff["contained"]),
        services => Serde(&handoff["services"]),
        replan => Serde(&handoff["milestone_checkpoint"]["replan"]),
        context => Serde(&handoff["context"]),
        denied => Serde(&handoff["denied"]),
        examples => Serde(examples),
        handoff => handoff.to_string(),
        schema => schema.to_string(),
    })?)
}
