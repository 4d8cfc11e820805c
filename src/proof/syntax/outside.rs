//! Tells whether changed code can know that it is under test, and rewrites source to run as it would outside one.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::values::is_kind;
use super::{Language, ParsedSource, TextSplice, is_remark, line, parts};

/// Code can learn how it was started only through one of these names.
const PYTHON_DOORS: &str =
    "env sys modules argv inspect frame traceback __import__ importlib eval exec globals builtins os";
const SCRIPT_DOORS: &str = "env process global meta eval stack jest vitest expect describe";
const GO_DOORS: &str = "env flag runtime testing debug syscall args executable";
/// These count within a longer name too, such as `getenv`.
const INNER_DOORS: [&str; 5] = ["env", "frame", "global", "process", "vitest"];
const SCRIPT_RUNNERS: [&str; 8] = [
    "vitest",
    "node:test",
    "@jest/globals",
    "mocha",
    "ava",
    "tape",
    "bun:test",
    "@playwright/test",
];

impl ParsedSource {
    /// Whether the code on `lines` could ask about its process, its variables or its build.
    pub fn looks_around(&self, lines: &BTreeSet<usize>) -> bool {
        let doors = match self.language {
            Language::Python => PYTHON_DOORS,
            Language::JavaScript => SCRIPT_DOORS,
            Language::Go => GO_DOORS,
            // No Java is run outside its test runner, and a proof says so.
            Language::Java => return false,
            Language::Rust => return !self.as_in_a_release(lines).is_empty(),
        };
        let is_a_name = |node: &Node| {
            node.child_count() == 0 && (!node.kind().contains("string") || self.text_of(*node) == "node:process")
        };
        let mut names = self
            .nodes()
            .filter(|node| lines.contains(&line(*node)) && is_a_name(node));
        names.any(|node| {
            let name = self.text_of(node).to_lowercase();
            let is_a_door = |door: &str| name == door || INNER_DOORS.contains(&door) && name.contains(door);
            doors.split(' ').any(is_a_door) && !is_remark(node)
        })
    }

    /// The edits that compile the Rust on `lines` as a release build does: with no `test` and no `debug_assertions`.
    pub fn as_in_a_release(&self, lines: &BTreeSet<usize>) -> Vec<TextSplice> {
        let mut splices = Vec::new();
        for node in self.nodes().filter(|node| lines.contains(&line(*node))) {
            let is_a_condition =
                |up: Node| is_kind(up, "attribute macro_invocation") && self.text_of(up).contains("cfg");
            let is_a_setting =
                node.kind() == "identifier" && ["test", "debug_assertions"].contains(&self.text_of(node));
            if is_a_setting && self.above(node).any(is_a_condition) {
                splices.push((node.byte_range(), "any()".to_owned()));
            } else if self.field(node, "macro").starts_with("debug_assert") {
                splices.push((node.byte_range(), format!("if false {{ {}; }}", self.text_of(node))));
            }
        }
        splices
    }

    /// The edits that take a JavaScript file's imports of its test runner out.
    pub fn without_its_runner(&self) -> Vec<TextSplice> {
        let is_of_a_runner = |statement: &Node| {
            let text = self.text_of(*statement).replace('\'', "\"");
            let is_an_import = statement.kind() == "import_statement" || text.contains("= require(");
            is_an_import && SCRIPT_RUNNERS.iter().any(|name| text.contains(&format!("\"{name}\"")))
        };
        let imports = parts(self.tree.root_node()).into_iter().filter(is_of_a_runner);
        imports.map(|import| (import.byte_range(), String::new())).collect()
    }

    /// Whether a JavaScript file is written with `import` and not with `require`.
    pub fn is_a_module(&self) -> bool {
        parts(self.tree.root_node())
            .iter()
            .any(|part| part.kind() == "import_statement")
    }

    /// The name in a Go file's `package` clause.
    pub fn package_name(&self) -> Option<&str> {
        let clause = parts(self.tree.root_node())
            .into_iter()
            .find(|part| part.kind() == "package_clause")?;
        Some(self.text_of(*parts(clause).first()?))
    }
}
