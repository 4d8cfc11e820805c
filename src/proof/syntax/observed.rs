//! Rewrites a test so that it records what it would have asserted on, and goes on after a failure.
//!
//! The edits call the observers in `config/probes`. A statement is known to them as a site, by its first byte.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use tree_sitter::Node;

use super::values::is_kind;
use super::{Language, ParsedSource, TextSplice, below, is_block, is_function, parts};

/// Stands in an edit for the arguments that begin one copy of the test.
pub const BEGIN_MARK: &str = "\u{1}";
/// Stands in an edit of Rust for the name of the observer's module.
pub const MODULE_MARK: &str = "\u{2}";
/// The site of a failure that ends a whole test.
pub const WHOLE_TEST: usize = 0;

const PYTHON_OBSERVER: &str = "__import__('autocode_observe')";
/// Shadows the standard macro, and so also reaches the tests' own macros that use it.
const RUST_ASSERTION: &str = "macro_rules! assert_eq { ($a:expr, $b:expr $(, $($rest:tt)*)?) => { \
    match (&$a, &$b) { (a, b) => { let _ = *a == *b; \u{2}::see(&[&a, &b]) } } } }";

/// A call that only compares a result with what is expected. Its answer would hide the result.
static PREDICATE: LazyLock<Regex> = LazyLock::new(|| {
    let names =
        "close|equal|^eq$|same|match|^search$|^test$|contain|includes|(start|end)s_?with|^has_?(pre|suf)fix|^is$";
    Regex::new(&format!("(?i){names}")).expect("the pattern is valid")
});
static SCRIPT_ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    // In AVA, tape and node-tap an assertion is a method of `t`, or of a subtest's `st`.
    let methods =
        r"s?t\.(assert|is|not|same|strictSame|like|true|false|truthy|falsy|ok|notOk|throws(Async)?|\w*[eE]qual)";
    let pattern = format!(r"^((t\.)?assert(\.\w+)*|ok|throws|rejects|(deep)?([sS]trict)?[eE]qual|{methods})$");
    Regex::new(&pattern).expect("the pattern is valid")
});
static GO_FAILURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\w+\.(Errorf?|Fatalf?|Fail|FailNow)\(").expect("the pattern is valid"));

/// The edits that turn a test's assertions into observations.
pub struct ObservationEdits<'a> {
    source: &'a ParsedSource,
    /// The functions that the change touches. One of these is observed even if it is named like a predicate.
    changed_functions: &'a BTreeSet<String>,
    pub splices: Vec<TextSplice>,
    /// The code of the values that each site records.
    pub sites: BTreeMap<usize, Vec<Range<usize>>>,
}

impl<'a> ObservationEdits<'a> {
    pub(super) fn new(source: &'a ParsedSource, changed_functions: &'a BTreeSet<String>) -> Self {
        ObservationEdits {
            source,
            changed_functions,
            splices: Vec::new(),
            sites: BTreeMap::from([(WHOLE_TEST, Vec::new())]),
        }
    }

    /// Rewrites the test whose function is `function`. Returns `None` if its form allows none.
    pub(super) fn add_test(&mut self, function: Node) -> Option<()> {
        let body = function.child_by_field_name("body")?;
        let (start, end) = (body.start_byte(), body.end_byte());
        let closing = match self.source.language {
            Language::Python => {
                let first = *parts(body).first()?;
                self.source.indentation(first)?;
                let begin = format!("if not {PYTHON_OBSERVER}.begin({BEGIN_MARK}): return");
                self.splices.push(self.source.ahead_of(first, &begin));
                String::new()
            }
            Language::JavaScript => {
                let keyword = if is_block(body) { "" } else { "{ return " };
                self.insert(
                    start,
                    format!("{{ if (!autocodeProbe.begin({BEGIN_MARK})) return; try {keyword}"),
                );
                let brace = if is_block(body) { "" } else { " }" };
                format!("{brace} catch (error) {{ autocodeProbe.raised({WHOLE_TEST}, error) }} }}")
            }
            Language::Java => return None,
            Language::Go => {
                let begin = format!("if !autocodeBegin({BEGIN_MARK}) {{ return }}; defer autocodeEnd(); ");
                self.insert(start + 1, begin);
                String::new()
            }
            Language::Rust => {
                let begin = format!("if {MODULE_MARK}::begin({BEGIN_MARK})");
                let is_plain = function.child_by_field_name("return_type").is_none();
                if self.source.text_of(function).starts_with("async") {
                    self.insert(start, format!("{{ {RUST_ASSERTION} {begin} {{}} "));
                    " }".to_owned()
                } else if is_plain {
                    let step = format!("{MODULE_MARK}::step({WHOLE_TEST}, || ");
                    self.insert(start, format!("{{ {RUST_ASSERTION} {begin} {{ {step}"));
                    ") } }".to_owned()
                } else {
                    self.insert(start, format!("{{ {RUST_ASSERTION} {begin} "));
                    " else { Ok(()) } }".to_owned()
                }
            }
        };
        self.add_function(function);
        self.insert(end, closing);
        Some(())
    }

    /// Rewrites the statements of a test or of one of its helpers.
    pub(super) fn add_function(&mut self, function: Node) {
        if let Some(body) = function.child_by_field_name("body") {
            self.visit(body, true);
        }
    }

    /// `may_catch` is false where the test has its own use for an error.
    fn visit(&mut self, node: Node, may_catch: bool) {
        let is_done = match self.source.language {
            Language::Python => self.observe_python(node, may_catch),
            Language::JavaScript => self.observe_script(node, may_catch),
            Language::Go => self.observe_go(node),
            Language::Rust => self.observe_rust(node, may_catch),
            Language::Java => false,
        };
        if !is_done {
            let may_catch = may_catch && !is_function(node) && !is_kind(node, "try_statement class_definition");
            for part in parts(node) {
                self.visit(part, may_catch);
            }
        }
    }

    fn observe_python(&mut self, node: Node, may_catch: bool) -> bool {
        let source = self.source;
        let step = format!("{PYTHON_OBSERVER}.Step({})", node.start_byte());
        if node.kind() == "with_statement" {
            let expects_an_error = |item: &Node| {
                let callee = source.field(*item, "function");
                callee.ends_with("raises") || callee.contains("assertRaises")
            };
            let Some(raises) = parts(node).into_iter().take(1).flat_map(below).find(expects_an_error) else {
                return false;
            };
            self.sites.insert(node.start_byte(), Vec::new());
            self.splices.push((raises.byte_range(), step));
            return true;
        }
        if !is_kind(node, "assert_statement expression_statement") || source.indentation(node).is_none() {
            return false;
        }
        let Some(first) = parts(node).into_iter().next() else {
            return false;
        };
        let method = source.field(first, "function").strip_prefix("self.assert");
        let asserted = match method {
            _ if node.kind() == "assert_statement" => vec![first],
            Some(name) if name.starts_with("Raises") => arguments(first).into_iter().skip(1).collect(),
            Some("True" | "False" | "IsNone" | "IsNotNone") => arguments(first).into_iter().take(1).collect(),
            Some(_) => arguments(first).into_iter().take(2).collect(),
            None => Vec::new(),
        };
        let is_observed = if method.is_some_and(|name| name == "Raises") {
            self.record(
                node,
                asserted,
                [&format!("with {step} as _step: _step.call("), ", ", ")"],
            )
        } else {
            let operands = self.operands(asserted);
            self.record(
                node,
                operands,
                [&format!("with {step} as _step: _step.see("), ", ", ")"],
            )
        };
        if !is_observed && may_catch {
            self.sites.insert(node.start_byte(), Vec::new());
            self.insert(node.start_byte(), format!("with {step}: "));
        }
        true
    }

    fn observe_script(&mut self, node: Node, may_catch: bool) -> bool {
        let site = node.start_byte();
        if node.kind() == "expression_statement" && may_catch && node.parent().is_some_and(is_block) {
            self.sites.insert(site, Vec::new());
            self.insert(site, ";try { ".to_owned());
            for part in parts(node) {
                self.visit(part, may_catch);
            }
            let catch = format!(" }} catch (error) {{ autocodeProbe.raised({site}, error) }}");
            self.insert(node.end_byte(), catch);
            return true;
        }
        if node.kind() != "call_expression" {
            return false;
        }
        let callee = self.source.field(node, "function");
        let mut asserted = arguments(node);
        if callee.starts_with("expect(") {
            let expect = below(node).find(|call| self.source.field(*call, "function") == "expect");
            asserted = expect.map(arguments).unwrap_or_default();
            asserted.truncate(1);
            asserted.extend(arguments(node));
        } else if SCRIPT_ASSERTION.is_match(callee) {
            let compares = ["qual", "ame", ".is", ".not", ".like"]
                .iter()
                .any(|ending| callee.ends_with(ending));
            asserted.truncate(if compares { 2 } else { 1 });
        } else {
            return false;
        }
        let matcher = callee.rsplit(')').next().unwrap_or_default().to_lowercase();
        let is_called = matcher.contains("throw") || matcher.contains("reject");
        asserted.truncate(if is_called { 1 } else { 2 });
        let method = if is_called { "call" } else { "see" };
        let operands = self.operands(asserted);
        self.record(node, operands, [&format!("autocodeProbe.{method}({site}, "), ", ", ")"])
    }

    fn observe_go(&mut self, node: Node) -> bool {
        let source = self.source;
        let marks = |site: usize| format!("autocodeSee({site}, func() interface{{}} {{ return ");
        let between = " }, func() interface{} { return ";
        if let Some(condition) = node.child_by_field_name("condition")
            && let Some(consequence) = node.child_by_field_name("consequence")
            && parts(consequence)
                .iter()
                .any(|part| GO_FAILURE.is_match(source.text_of(*part)))
        {
            let operands = self.operands(vec![condition]);
            self.record(condition, operands, [&marks(condition.start_byte()), between, " })"]);
            if let Some(alternative) = node.child_by_field_name("alternative") {
                self.visit(alternative, true);
            }
            return true;
        }
        let Some(callee) = node.child_by_field_name("function") else {
            return false;
        };
        match source.text_of(callee).split_once('.') {
            Some(("t", "Run")) => self
                .splices
                .push((callee.start_byte()..callee.end_byte() + 1, "autocodeRun(t, ".to_owned())),
            Some(("t", "Parallel")) => self.splices.push((callee.byte_range(), "t.Helper".to_owned())),
            Some(("assert" | "require", _)) if node.parent().is_some_and(|up| up.kind() == "expression_statement") => {
                // Every argument stays in use, since Go refuses a variable that is not.
                let operands = self.operands(arguments(node).into_iter().skip(1).collect());
                return self.record(node, operands, [&marks(node.start_byte()), between, " })"]);
            }
            _ => {}
        }
        false
    }

    fn observe_rust(&mut self, node: Node, may_catch: bool) -> bool {
        let is_a_statement = node
            .parent()
            .is_some_and(|up| is_kind(up, "expression_statement block"));
        if !may_catch || !is_a_statement || !is_kind(node, "macro_invocation call_expression") {
            return false;
        }
        let text = self.source.text_of(node);
        let leaves = |token: Node| ["?", "return", "break", "continue", "await"].contains(&token.kind());
        let is_a_value = !self.source.text[node.end_byte()..].starts_with(';') && !text.starts_with("assert");
        if is_a_value || below(node).any(leaves) || self.source.field(node, "macro") == "try" {
            return true;
        }
        let site = node.start_byte();
        self.sites.insert(site, vec![node.byte_range()]);
        self.insert(site, format!("{MODULE_MARK}::step({site}, || {{ "));
        self.insert(node.end_byte(), "; })".to_owned());
        true
    }

    /// The values that the expressions compare, without those that are spelled out.
    fn operands<'n>(&self, expressions: Vec<Node<'n>>) -> Vec<Node<'n>> {
        let mut operands = Vec::new();
        for node in expressions {
            let is_computed =
                below(node).any(|part| part.kind().ends_with("identifier") && part.kind() != "property_identifier");
            // One of Go's limits does not fit the type that it would get by default.
            let is_a_limit = self.source.text_of(node).starts_with("math.Max");
            match self.compared(node) {
                Some(sides) => operands.extend(self.operands(sides)),
                None if is_computed && !is_a_limit && node.kind() != "keyword_argument" => operands.push(node),
                None => {}
            }
        }
        operands
    }

    /// The sides of `node`, if it is a comparison, or joins or negates some.
    fn compared<'n>(&self, node: Node<'n>) -> Option<Vec<Node<'n>>> {
        let source = self.source;
        let operators = ["==", "===", "!=", "!==", "<", "<=", ">", ">=", "&&", "||", "!"];
        let is_go_or_script = is_kind(node, "binary_expression unary_expression");
        if is_kind(
            node,
            "comparison_operator boolean_operator not_operator parenthesized_expression",
        ) || is_go_or_script && operators.contains(&source.field(node, "operator"))
        {
            return Some(parts(node));
        }
        let callee = node.child_by_field_name("function")?;
        let name = source.text_of(callee).rsplit('.').next()?;
        if !PREDICATE.is_match(name) || self.changed_functions.contains(name) {
            return None;
        }
        let is_a_package = |receiver: &Node| {
            let name = source.text_of(*receiver);
            let is_imported = ['"', '/']
                .iter()
                .any(|c| source.text.contains(&format!("{c}{name}\"\n")));
            source.language == Language::Go && is_imported
        };
        let receiver = parts(callee).into_iter().next().filter(|node| !is_a_package(node));
        Some(receiver.into_iter().chain(arguments(node)).collect())
    }

    /// Replaces all of `node` but its operands: with the first mark ahead of them, the second between them and the
    /// third after them. Returns false if there are none.
    fn record(&mut self, node: Node, operands: Vec<Node>, [ahead, between, after]: [&str; 3]) -> bool {
        if operands.is_empty() {
            return false;
        }
        let mut done = node.start_byte();
        for (index, operand) in operands.iter().enumerate() {
            let mark = if index == 0 { ahead } else { between };
            self.splices.push((done..operand.start_byte(), mark.to_owned()));
            done = operand.end_byte();
        }
        self.splices.push((done..node.end_byte(), after.to_owned()));
        self.sites
            .insert(node.start_byte(), operands.iter().map(Node::byte_range).collect());
        true
    }

    fn insert(&mut self, at: usize, text: String) {
        self.splices.push((at..at, text));
    }
}

fn arguments(call: Node) -> Vec<Node> {
    match call.child_by_field_name("arguments") {
        Some(generator) if generator.kind() == "generator_expression" => vec![generator],
        Some(list) => parts(list),
        None => Vec::new(),
    }
}
