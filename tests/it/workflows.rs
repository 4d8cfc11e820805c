//! `run --workflow`: each kind of run, and each way in which it fails honestly.

mod bugfix;
mod reading;

use std::fs;

use serde_json::{Value, json};

use crate::proof::with_tools;
use crate::world::*;

/// A shell command that fixes the bug in `calculator`.
pub const FIX_ADD: &str = "sed -i 's/a - b/a + b/' calc.py";
const SUITE: &str = "python -m unittest -q";

/// Returns a Python project whose `add` subtracts, and whose one test misses that.
pub fn calculator() -> World {
    let world = with_tools(&[]);
    world.sh("git rm -rq .");
    world
        .write("calc.py", "def add(a, b):\r\n    return a - b\r\n")
        .write("tests/__init__.py", "");
    world.sh(&write_test_command("old", "self.assertEqual(calc.add(4, 0), 4)"));
    world.commit();
    world
}

/// Returns a shell command that writes the test `tests.test_NAME.T.test_it`.
pub fn write_test_command(name: &str, body: &str) -> String {
    let text =
        format!("import unittest\nimport calc\nclass T(unittest.TestCase):\n    def test_it(self):\n        {body}");
    format!("cat > tests/test_{name}.py <<'EOF'\n{text}\nEOF\n")
}

/// Returns a shell command that writes a test which fails until `add` is fixed.
pub fn shows_the_bug() -> String {
    write_test_command("add", "self.assertEqual(calc.add(2, 3), 5)")
}

/// Returns a citation of `quote` at this line of a file.
pub fn at(file: &str, line: usize, quote: &str) -> Value {
    json!({"file": file, "line": line, "quote": quote})
}

fn read_run_file(world: &World, name: &str) -> String {
    fs::read_to_string(world.run_file(name)).unwrap()
}
