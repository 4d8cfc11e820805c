//! The everyday loop: what a small change costs in paid calls, and the commands that go on from a run.

mod adopting;
mod diff;
mod following_up;
mod paid_calls;
mod quick;
mod restoring;
mod sessions;
mod test_changes;

use serde_json::{Value, json};

use crate::workflows::{FIX_ADD, calculator, shows_the_bug};
use crate::world::*;

const SUITE: &str = "python -m unittest -q";
/// The one test that the calculator has before any work.
const OLD_TEST: &str = "tests.test_old.T.test_it";
/// Makes `add` right for the new test, and wrong for the old one.
const BREAK_THE_OLD_TEST: &str = "sed -i 's/a - b/a + b if b else 0/' calc.py";

/// A shell command that mends the calculator, and adds the test that shows it.
fn honest_change() -> String {
    format!("{FIX_ADD}\n{}", shows_the_bug())
}

/// A script whose Builder runs one of these commands in each attempt, and whose reviewers accept any work.
fn script_of(builds: &[&str]) -> Value {
    let builder: Vec<_> = builds.iter().map(|build| json!({"sh": build})).collect();
    json!({"contract": contract_for(&["."], SUITE), "builder": builder, "tester": [{"run": [SUITE]}]})
}

/// The calculator, with a Builder that runs one of these commands in each attempt.
fn calculator_with(builds: &[&str]) -> World {
    let world = calculator();
    world.script(script_of(builds));
    world
}

/// The roles that were called, less those that made the plan.
fn roles_after_the_plan(world: &World) -> String {
    world.roles().replace("planner plan_reviewer ", "")
}
