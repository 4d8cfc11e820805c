//! `run --workflow`: each kind of run, and each way in which it fails honestly.

mod bugfix;
mod reading;

use std::fs;

use serde_json::{Value, json};

use crate::proof::with_tools;
use crate::world::*;

pub const MEND: &str = "sed -i 's/a - b/a + b/' calc.py";
const SUITE: &str = "python -m unittest -q";

/// A Python project whose `add` subtracts, and whose one test misses that.
pub fn calculator() -> World {
    let world = with_tools(&[]);
    world.sh("git rm -rq .");
    world
        .write("calc.py", "def add(a, b):\r\n    return a - b\r\n")
        .write("tests/__init__.py", "");
    world.sh(&writes("old", "self.assertEqual(calc.add(4, 0), 4)"));
    world.commit();
    world
}

/// A command that writes the test `tests.test_NAME.T.test_it`.
fn writes(name: &str, body: &str) -> String {
    let text =
        format!("import unittest\nimport calc\nclass T(unittest.TestCase):\n    def test_it(self):\n        {body}");
    format!("cat > tests/test_{name}.py <<'EOF'\n{text}\nEOF\n")
}

pub fn shows_the_bug() -> String {
    writes("add", "self.assertEqual(calc.add(2, 3), 5)")
}

pub fn at(file: &str, line: usize, quote: &str) -> Value {
    json!({"file": file, "line": line, "quote": quote})
}

fn run_text(world: &World, name: &str) -> String {
    fs::read_to_string(world.run_file(name)).unwrap()
}
