//! Tells an edit to a test's set-up, or to a helper's signature, from one that changes what the test checks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tree_sitter::Node;

use super::contents::{is_a_value, is_word};
use super::{Language, ParsedSource, below, is_block, is_function};
use crate::model::scope::is_among;

/// Words with which set-up code can leave a test early, hide a failure, or stand in for the product.
const DETOURS: &str = "return continue break exit _exit skip* Skip* xfail recover suppress except catch catch_unwind \
    mock* Mock* *Mock patch monkeypatch setattr spyOn stub* doMock assum* Disabled* Enabled* Ignore enabled expectedExceptions";
/// The keywords that define the name which follows them.
const DEFINERS: [&str; 6] = ["def", "function", "fn", "func", "class", "as"];

/// One statement of a test that checks something.
#[derive(PartialEq)]
pub struct TestAssertion {
    /// Its tokens, after the kinds of the statements that it is within.
    token_text: String,
    pub text: String,
}

/// What a stretch of test code checks, and what it feeds to the product.
#[derive(Default)]
pub struct TestChecksAndInputs {
    pub assertions: Vec<TestAssertion>,
    /// Each value, and each name that is passed, with each function that it is passed to or with an empty name.
    inputs: BTreeSet<(String, String)>,
    calls: BTreeSet<String>,
    /// How often each name is assigned or defined.
    bindings: BTreeMap<String, usize>,
    /// How many tokens could take the test around one of its checks.
    detours: usize,
}

/// What is known of the names in a change.
#[derive(Default)]
pub struct ChangedIdentifiers {
    /// The tests' own functions that are new, gone, or take other parameters.
    pub changed_helpers: BTreeSet<String>,
    /// What the changed product files no longer have, and so was renamed or removed.
    pub gone: BTreeSet<String>,
    /// The functions that only the new test code defines.
    pub new_functions: BTreeSet<String>,
}

impl ChangedIdentifiers {
    /// Whether a call of this name may be spelled in another way now.
    fn may_differ(&self, name: &str) -> bool {
        self.changed_helpers.contains(name) || self.gone.contains(name)
    }
}

/// A token, with the text of its neighbours.
struct SourceToken<'a> {
    node: Node<'a>,
    text: &'a str,
    previous: &'a str,
    next: &'a str,
}

impl SourceToken<'_> {
    fn is_defined(&self) -> bool {
        // Java has no keyword for a method.
        let is_a_method = || self.node.parent().is_some_and(|up| up.kind() == "method_declaration");
        DEFINERS.contains(&self.previous) || self.next == "(" && self.node.kind() == "identifier" && is_a_method()
    }
}

impl TestChecksAndInputs {
    /// Whether `new` still makes each of these checks on the same inputs, and has no new way around them.
    pub fn is_kept_by(&self, new: &TestChecksAndInputs) -> bool {
        self.lost_assertions(new).is_empty()
            && self.inputs.is_subset(&new.inputs)
            && self.calls.is_subset(&new.calls)
            && !self.is_bypassed_by(new)
    }

    /// Whether `new` adds a detour, or gives another meaning to a name that this calls or assigns.
    pub fn is_bypassed_by(&self, new: &TestChecksAndInputs) -> bool {
        let is_rebound = |(name, count): (&String, &usize)| {
            let before = self.bindings.get(name);
            count > before.unwrap_or(&0) && (before.is_some() || self.calls.contains(name))
        };
        new.detours > self.detours || new.bindings.iter().any(is_rebound)
    }

    /// Those of its assertions that `other` does not have.
    pub fn lost_assertions(&self, other: &TestChecksAndInputs) -> Vec<&TestAssertion> {
        let mut theirs: Vec<_> = other.assertions.iter().map(|assertion| &assertion.token_text).collect();
        let mut lost = Vec::new();
        for assertion in &self.assertions {
            // Each of their assertions accounts for only one of ours.
            if let Some(at) = theirs
                .iter()
                .position(|token_text| **token_text == assertion.token_text)
            {
                theirs.swap_remove(at);
            } else {
                lost.push(assertion);
            }
        }
        lost
    }
}

impl ParsedSource {
    /// The parameters of each named function, without layout.
    pub fn signatures(&self) -> BTreeMap<String, String> {
        let signature = |function: Node| {
            let parameters = function
                .child_by_field_name("parameters")
                .or(function.child_by_field_name("parameter"))?;
            Some((self.name_of(function)?.to_owned(), self.token_text(parameters)))
        };
        self.nodes()
            .filter(|node| is_function(*node))
            .filter_map(signature)
            .collect()
    }

    /// A function's own name, or else that of the variable or property which it is put in.
    pub(super) fn name_of(&self, function: Node) -> Option<&str> {
        let binding = function.parent()?;
        let names = [
            self.field(function, "name"),
            self.field(binding, "name"),
            self.field(binding, "key"),
        ];
        let target = self.field(binding, "left").rsplit('.').next();
        names.into_iter().chain(target).find(|name| !name.is_empty())
    }

    /// The bytes that belong to the tests and to no one test: helpers, fixtures, tables and set-up.
    pub fn ranges_around_tests(&self) -> Vec<Range<usize>> {
        let mut regions = self.test_regions();
        if regions.is_empty() {
            regions.push(0..self.text.len());
        }
        let mut tests: Vec<_> = self.tests().into_iter().map(|test| test.range).collect();
        tests.sort_by_key(|range| range.start);
        let mut around = Vec::new();
        for Range { mut start, end } in regions {
            let first = start;
            for test in tests.iter().filter(|test| (first..end).contains(&test.start)) {
                if test.start > start {
                    around.push(start..test.start);
                }
                start = start.max(test.end);
            }
            if start < end {
                around.push(start..end);
            }
        }
        around
    }

    pub fn text_around_tests(&self) -> String {
        self.ranges_around_tests()
            .into_iter()
            .map(|range| &self.text[range])
            .collect()
    }

    /// What the code within `ranges` checks, and what it feeds to the product.
    pub fn shape(&self, ranges: &[Range<usize>], names: &ChangedIdentifiers) -> TestChecksAndInputs {
        let is_inside = |token: &Node| ranges.iter().any(|range| range.contains(&token.start_byte()));
        let tokens: Vec<_> = self
            .tokens()
            .filter(is_inside)
            .filter(|token| !self.is_in_an_import(*token))
            .collect();
        let text_at = |index: usize| tokens.get(index).map_or("", |token| self.text_of(*token));
        let mut shape = TestChecksAndInputs::default();
        let mut asserting_parts = Vec::new();
        // The function behind each parenthesis that is open. Rust's macros hold only tokens, so the syntax cannot say.
        let mut callees = Vec::new();
        for (index, node) in tokens.iter().copied().enumerate() {
            let token = SourceToken {
                node,
                text: text_at(index),
                previous: text_at(index.wrapping_sub(1)),
                next: text_at(index + 1),
            };
            if token.text == "(" {
                callees.push(if index > 0 && is_word(tokens[index - 1]) {
                    token.previous
                } else {
                    ""
                });
            } else if token.text == ")" {
                callees.pop();
            }
            if is_word(node) && token.next == "(" && !token.is_defined() && !names.may_differ(token.text) {
                shape.calls.insert(token.text.to_owned());
            }
            shape.inputs.extend(self.inputs(&token, &callees, names));
            if self.is_bound(&token, names) {
                *shape.bindings.entry(token.text.to_owned()).or_default() += 1;
            }
            if self.is_a_detour(&token, names) {
                shape.detours += 1;
            }
            if self.is_an_assertion(node)
                && let Some(part) = self.asserting_part(node)
                && !asserting_parts.contains(&part)
            {
                asserting_parts.push(part);
            }
        }
        shape.assertions = asserting_parts
            .into_iter()
            .map(|part| self.assertion(part, names))
            .collect();
        shape
    }

    fn inputs(&self, token: &SourceToken, callees: &[&str], names: &ChangedIdentifiers) -> Vec<(String, String)> {
        let is_a_keyword = ["=", ":"].contains(&token.next);
        let is_a_passed_name = is_word(token.node)
            && !is_a_keyword
            && !names.may_differ(token.text)
            && !callees.iter().any(|callee| names.may_differ(callee));
        let mut found = Vec::new();
        if is_a_value(token.node) {
            found.push((String::new(), self.with_what_follows(token.node)));
        } else if !is_a_passed_name {
            return found;
        }
        let unchanged = callees
            .iter()
            .take_while(|callee| !names.may_differ(callee))
            .filter(|callee| !callee.is_empty());
        found.extend(unchanged.map(|callee| (callee.to_string(), token.text.to_owned())));
        found
    }

    fn is_bound(&self, token: &SourceToken, names: &ChangedIdentifiers) -> bool {
        let is_assigned = || {
            let kind = self.above(token.node).nth(1).map_or("", |up| up.kind());
            let is_an_argument = kind.contains("keyword") || kind.contains("parameter") || kind == "assignment_pattern";
            !is_an_argument && !self.is_in_a_new_function(token.node, names)
        };
        is_word(token.node) && (token.is_defined() || ["=", ":="].contains(&token.next) && is_assigned())
    }

    /// Besides the words of `DETOURS`, arithmetic and a write to a field can bend a result to fit an old assertion.
    fn is_a_detour(&self, token: &SourceToken, names: &ChangedIdentifiers) -> bool {
        if is_a_value(token.node) {
            return false;
        }
        if token.text != "return" && is_among(DETOURS, token.text) {
            return true;
        }
        let computes = || {
            let kind = self.above(token.node).nth(1).map_or("", |up| up.kind());
            ["binary", "augmented", "compound", "assignment_statement"]
                .iter()
                .any(|word| kind.contains(word))
        };
        let is_arithmetic = ["+", "-", "*", "/", "//", "%"].contains(&token.text.trim_end_matches('=')) && computes();
        let sets_a_field = token.next == "=" && (token.previous == "." || token.text == "]");
        let is_an_export = self.text[..token.node.start_byte()].ends_with("exports.");
        // A new function returns and computes as a matter of course.
        (token.text == "return" || is_arithmetic || sets_a_field && !is_an_export)
            && !self.is_in_a_new_function(token.node, names)
    }

    fn is_in_a_new_function(&self, node: Node, names: &ChangedIdentifiers) -> bool {
        let functions = self.above(node).filter(|up| is_function(*up));
        functions
            .filter_map(|function| self.name_of(function))
            .any(|name| names.new_functions.contains(name))
    }

    /// A value, marked if an operator or an index works on it at once.
    fn with_what_follows(&self, value: Node) -> String {
        let rest = self.text[value.end_byte()..].trim_start_matches(['"', '\'', '`', ' ']);
        format!(
            "{}{}",
            self.text_of(value),
            if rest.starts_with(['[', '.', '+', '-', '*', '%']) {
                "…"
            } else {
                ""
            }
        )
    }

    /// The statement around an asserting word. In Go that word only reports, and the `if` around it does the checking.
    fn asserting_part<'a>(&'a self, word: Node<'a>) -> Option<Node<'a>> {
        let around: Vec<_> = self.above(word).collect();
        let holds_statements = |node: Node| is_block(node) || is_function(node) || node.parent().is_none();
        let at = around.windows(2).position(|pair| holds_statements(pair[1]))?;
        let owner = around[at + 1..].iter().find(|up| !is_block(**up));
        if self.language == Language::Go
            && let Some(owner) = owner
            && owner.kind() == "if_statement"
        {
            return owner.child_by_field_name("condition");
        }
        let statement = around[at];
        (!is_word(statement) && statement.kind() != "parameters").then_some(statement)
    }

    /// The arguments of a helper whose signature has changed are left out.
    fn assertion(&self, part: Node, names: &ChangedIdentifiers) -> TestAssertion {
        let owners = self
            .above(part)
            .skip(1)
            .filter(|up| up.kind().ends_with("_statement") || up.kind() == "if_expression");
        let mut words: Vec<_> = owners
            .map(|up| up.kind())
            .filter(|kind| *kind != "expression_statement")
            .collect();
        let mut depth = 0;
        let mut is_after_a_helper = false;
        for token in below(part).filter(|node| node.child_count() == 0 || node.kind() == "string_content") {
            let text = self.text_of(token);
            match text {
                "(" if depth > 0 || is_after_a_helper => depth += 1,
                ")" if depth > 0 => depth -= 1,
                // A formatter may change these, and the check stays the same.
                "," | ";" | "\"" | "'" => {}
                _ if depth > 0 || token.kind().ends_with("comment") => {}
                _ if names.changed_helpers.contains(text) => words.push("helper"),
                _ => words.push(text),
            }
            is_after_a_helper = names.changed_helpers.contains(text);
        }
        TestAssertion {
            token_text: words.join(" "),
            text: self.text_of(part).split_whitespace().collect::<Vec<_>>().join(" "),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::syntax::source;

    fn is_kept(path: &str, old: &str, new: &str) -> bool {
        let names = ChangedIdentifiers {
            changed_helpers: ["make".to_owned()].into(),
            ..ChangedIdentifiers::default()
        };
        let [old, new] =
            [old, new].map(|text| source(path, text).shape(std::slice::from_ref(&(0..text.len())), &names));
        old.is_kept_by(&new)
    }

    #[test]
    fn set_up_may_grow_and_may_not_change_an_input_or_get_around_a_check() {
        let old = "def test_a():\n  c = Cart(2)\n  n = c.add('x')\n  assert make(n, 1).size == 3\n";
        let edited = |from: &str, to: &str| is_kept("t.py", old, &old.replace(from, to));
        assert!(edited("Cart(2)", "Cart(Config(2), strict=True)\n  c.open()"));
        assert!(edited("make(n, 1)", "make(db, 1, n)"));
        for (from, to) in [
            ("== 3", ">= 3"),
            ("make(n, 1)", "make(n, 2)"),
            ("c.add('x')", "c.add('y'); unused = 'x'"),
            ("c.add('x')", "c.add('x'[:0])"),
            ("c.add('x')", "c.add('x'); n = 0"),
            ("  n =", "  c.add = lambda _: 1\n  n ="),
            ("  assert", "  c.size = 3\n  assert"),
            ("make(n, 1)", "make(n - 1, 1)"),
            ("  n =", "  return\n  n ="),
            ("  assert", "  if False:\n    assert"),
        ] {
            assert!(!edited(from, to), "{to}");
        }
    }

    #[test]
    fn in_go_the_condition_is_the_assertion() {
        let old = "package a\nfunc TestA(t *testing.T) {\n\tc := New()\n\tif c.Size() != 3 {\n\t\tt.Fatal(c)\n\t}\n}\n";
        assert!(is_kept("a_test.go", old, &old.replace("New()", "New(nil)")));
        assert!(!is_kept("a_test.go", old, &old.replace("!= 3", "< 3")));
    }
}
