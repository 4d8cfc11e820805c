//! Scripted tasks for a small Python project, of which some conflict in their text and some in their meaning.

use serde_json::{Value, json};

use crate::workflows::{calculator, write_test_command};
use crate::world::*;

pub const SUITE: &str = "python3 -m unittest";
/// What each answered call costs.
pub const USD: f64 = 0.25;
const DROP_MARKERS: &str = r"sed -i '/^[<=>]\{7\}/d' names.py";
const FIX_THE_PRICE: &str = "printf 'def value():\\n    return 20\\n' > price.py";

pub fn project() -> World {
    let world = calculator();
    world
        .write("rate.py", "RATE = 2\n")
        .write("names.py", "FIRST = 0\n")
        .write(".gitignore", "__pycache__\n")
        .commit();
    world
}

/// The script of the task `name`. Its Builder runs `build` and writes a test, and runs `mend` if that test is there.
pub fn task(name: &str, file: &str, build: &str, assertion: &str, mend: &str) -> Value {
    let test = format!("tests/test_{name}.py");
    let write_the_test = write_test_command(name, assertion);
    let builder = format!("if [ -s {test} ]; then\n{mend}\nelse\n{build}\n{write_the_test}fi");
    let step = |role: &str| {
        let usage = json!({"type": "usage", "cost_usd": USD});
        json!([{"first": [usage], "after": format!("echo {name} {role} >> $WORLD/stage/answered")}])
    };
    json!({
        "contract": with(contract_for(&[file, &test], SUITE), json!({"/outcome": format!("Add {name}")})),
        "planner": step("planner"),
        "plan_reviewer": step("plan_reviewer"),
        "builder": with(step("builder"), json!({"/0/sh": builder})),
        "tester": with(step("tester"), json!({"/0/run": ["ls"]})),
        "completion_reviewer": step("completion_reviewer"),
    })
}

/// A new module, whose value is one more than those of `parents` together.
pub fn module(name: &str, parents: &[&str]) -> Value {
    let imports: String = parents.iter().flat_map(|parent| ["import ", parent, "\\n"]).collect();
    let sum: String = parents.iter().flat_map(|parent| [parent, ".value() + "]).collect();
    let build = format!("printf '{imports}def value():\\n    return {sum}1\\n' > {name}.py");
    let assertion = format!("import {name}; self.assertGreater({name}.value(), {})", parents.len());
    task(name, &format!("{name}.py"), &build, &assertion, ":")
}

/// A line at the end of `names.py`, so that any two of these conflict.
pub fn appended(name: &str) -> Value {
    let build = format!("grep -q '^{name} ' names.py || echo '{name} = 1' >> names.py");
    let assertion = format!("import names; self.assertEqual(names.{name}, 1)");
    task(name, "names.py", &build, &assertion, DROP_MARKERS)
}

/// It merges cleanly with [`price`], and breaks its test.
pub fn rate() -> Value {
    task(
        "rate",
        "rate.py",
        "echo 'RATE = 3' > rate.py",
        "import rate; self.assertEqual(rate.RATE, 3)",
        FIX_THE_PRICE,
    )
}

pub fn price() -> Value {
    let build = "printf 'import rate\\ndef value():\\n    return 10 * rate.RATE\\n' > price.py";
    task(
        "price",
        "price.py",
        build,
        "import price; self.assertEqual(price.value(), 20)",
        FIX_THE_PRICE,
    )
}

/// Returns the script with `steps` before those that `role` has.
pub fn beginning_with(mut script: Value, role: &str, steps: &[Value]) -> Value {
    script[role].as_array_mut().unwrap().splice(..0, steps.iter().cloned());
    script
}

/// The roles that have answered for the task, in order.
pub fn answered(world: &World, name: &str) -> String {
    let log = std::fs::read_to_string(world.path("stage/answered")).unwrap_or_default();
    let roles = log
        .lines()
        .filter_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    roles.collect::<Vec<_>>().join(" ")
}

/// Runs the suite on each of the branch's commits, and returns how many there are since `start`.
#[track_caller]
pub fn assert_green_since(world: &World, start: &str) -> usize {
    let commits = world.sh(&format!("git rev-list {}..main", start.trim()));
    world.sh("rm -rf $WORLD/clone; git clone -q . $WORLD/clone");
    for commit in commits.lines() {
        world.sh(&format!(
            "cd $WORLD/clone && git checkout -q {commit} && PYTHONDONTWRITEBYTECODE=1 {SUITE}"
        ));
    }
    commits.lines().count()
}
