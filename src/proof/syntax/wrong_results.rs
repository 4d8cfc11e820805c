//! Rewrites a function so that it still runs and gives a wrong result.
//!
//! In Python and JavaScript the type of a result is known only as the code runs, so a helper changes the real result.
//! In Go, Rust and Java the function returns a constant of its declared type.

use tree_sitter::Node;

use super::contents::is_word;
use super::functions::{ProductFunction, first_statement, is_a_docstring};
use super::{Language, ParsedSource, TextSplice, below, is_block, must_come_first, parts};
use crate::model::scope::is_among;

const PYTHON_HELPERS: &str = include_str!("../../../config/faults/wrong_value.py");
const JAVASCRIPT_HELPERS: &str = include_str!("../../../config/faults/wrong_value.js");

/// One way in which a function gives a wrong result.
pub struct WrongResult {
    pub splices: Vec<TextSplice>,
    /// Whether a caller that does not look at the result goes on as before. A crash then shows that it did look.
    pub keeps_the_shape: bool,
    /// If there are any, a failure counts only where the test passes with these edits instead.
    pub control: Vec<TextSplice>,
}

impl WrongResult {
    fn of(splices: Vec<TextSplice>, keeps_the_shape: bool) -> WrongResult {
        WrongResult {
            splices,
            keeps_the_shape,
            control: Vec::new(),
        }
    }
}

impl ProductFunction<'_> {
    /// The likeliest to be noticed comes first. In Go, Rust and Java, some may not compile.
    pub fn wrong_results(&self) -> Vec<WrongResult> {
        match self.source.language {
            Language::Python | Language::JavaScript => self.changed_results(),
            Language::Rust => self.constant_results(self.rust_constants()),
            Language::Go => self.constant_results(self.go_constants()),
            Language::Java => self.constant_results(self.source.java_constants(self.node)),
        }
    }

    /// Whether its declared result is its own type, for which there may be no constant.
    pub fn returns_its_own_type(&self) -> bool {
        self.source.field(self.node, "return_type").contains("Self")
            || self.name == "new"
            || self.node.kind().ends_with("constructor_declaration")
    }

    fn changed_results(&self) -> Vec<WrongResult> {
        let results = self.results();
        let mut found = Vec::new();
        if !results.is_empty() {
            found.push(WrongResult::of(
                self.wrapped(&results, "autocode_other_value", ""),
                true,
            ));
            found.push(WrongResult::of(
                self.wrapped(
                    &results,
                    "autocode_other_shape",
                    &format!(", {}", self.first_argument()),
                ),
                false,
            ));
        }
        let is_python = self.source.language == Language::Python;
        let nothing = if is_python { "pass" } else { "{}" };
        let effects = below(self.body).filter(|node| is_an_effect(*node));
        let without_effects: Vec<_> = effects.map(|node| (node.byte_range(), nothing.to_owned())).collect();
        if !without_effects.is_empty() {
            found.push(WrongResult::of(without_effects, !self.is_a_constructor));
        }
        found.extend(self.without_returned_calls(&results));
        if found.is_empty() {
            found.extend(
                self.starting_with("return 1")
                    .map(|splice| WrongResult::of(vec![splice], false)),
            );
        }
        found
    }

    /// A call whose result is returned may be there for what it does. The control makes the call and loses its result,
    /// so only a test of that effect tells the two apart.
    fn without_returned_calls(&self, results: &[Node]) -> Option<WrongResult> {
        let is_a_call = |node: &&Node| is_among("call call_expression await await_expression", node.kind());
        let calls: Vec<_> = results.iter().filter(is_a_call).copied().collect();
        if calls.is_empty() {
            return None;
        }
        let mut splices: Vec<_> = calls.iter().map(|call| (call.byte_range(), "1".to_owned())).collect();
        splices.extend(self.helpers());
        Some(WrongResult {
            splices,
            keeps_the_shape: true,
            control: self.wrapped(&calls, "autocode_lost_value", ""),
        })
    }

    /// The edits that hand each of `results` to a helper. `more` are its further arguments.
    fn wrapped(&self, results: &[Node], helper: &str, more: &str) -> Vec<TextSplice> {
        let mut splices = Vec::new();
        for result in results {
            splices.push((result.start_byte()..result.start_byte(), format!("{helper}((")));
            splices.push((result.end_byte()..result.end_byte(), format!("){more})")));
        }
        // These come last, since a result may end where the file does.
        splices.extend(self.helpers());
        splices
    }

    /// The expressions whose values leave the function: those that it returns, yields or stores in an object.
    fn results(&self) -> Vec<Node<'_>> {
        let mut results = Vec::new();
        for node in below(self.node).filter(Node::is_named) {
            let field = |name| node.child_by_field_name(name);
            let result = match node.kind() {
                "return_statement" | "yield" | "yield_expression" => parts(node).pop(),
                "lambda" | "arrow_function" => field("body").filter(|body| !is_block(*body)),
                _ if stores_in_an_object(node) => field("right"),
                _ => None,
            };
            results.extend(result.filter(|result| result.kind() != "assignment"));
        }
        results
    }

    /// The edits that define the helpers, early enough for a call that is made while the file loads.
    fn helpers(&self) -> Vec<TextSplice> {
        let source = self.source;
        if source.language == Language::JavaScript {
            let end = source.text.len();
            // A type check ahead of the tests would refuse every wrong result. It is turned off below any `#!` line.
            let start = if source.text.starts_with("#!") {
                source.text.find('\n').map_or(end, |at| at + 1)
            } else {
                0
            };
            return vec![
                (start..start, "// @ts-nocheck\n".to_owned()),
                (end..end, format!("\n{JAVASCRIPT_HELPERS}")),
            ];
        }
        let outermost = source.above(self.node).filter(|up| up.kind() != "module").last();
        let start = outermost.unwrap_or(self.node).start_byte();
        vec![(start..start, format!("{PYTHON_HELPERS}\n"))]
    }

    /// The name of its first parameter, or a number if it has none with a plain name.
    fn first_argument(&self) -> &str {
        let Some(list) = self.parameter_list() else { return "0" };
        let parameters = if is_word(list) { vec![list] } else { parts(list) };
        let names = parameters
            .into_iter()
            .filter_map(|parameter| below(parameter).find(|node| node.child_count() == 0))
            .filter(|token| is_word(*token));
        let mut names = names.map(|token| self.source.text_of(token));
        names.find(|name| !["self", "cls"].contains(name)).unwrap_or("0")
    }

    fn constant_results(&self, constants: [String; 2]) -> Vec<WrongResult> {
        let count = if constants[0] == constants[1] { 1 } else { 2 };
        let mut found = Vec::new();
        for constant in constants.into_iter().take(count) {
            let statement = match self.source.language {
                Language::Java => format!("if (true) return {constant}"),
                _ => format!("if true {{ return {constant}; }}"),
            };
            if let Some(splice) = self.starting_with(&statement) {
                found.push(WrongResult::of(vec![splice], true));
            }
        }
        found
    }

    fn starting_with(&self, statement: &str) -> Option<TextSplice> {
        if !is_block(self.body) {
            return None;
        }
        if self.source.language == Language::Python {
            return Some(self.source.ahead_of(first_statement(self.body)?, statement));
        }
        let call_of_super = first_statement(self.body).filter(|first| must_come_first(*first));
        let inside = call_of_super.or(self.body.child(0))?.end_byte();
        Some((inside..inside, format!(" {statement}; ")))
    }

    fn rust_constants(&self) -> [String; 2] {
        match self.node.child_by_field_name("return_type") {
            Some(declared) => rust_constants(self.source, declared),
            None => Default::default(),
        }
    }

    fn go_constants(&self) -> [String; 2] {
        let mut types = Vec::new();
        match self.node.child_by_field_name("result") {
            Some(list) if list.kind() == "parameter_list" => {
                for declaration in parts(list) {
                    let names = parts(declaration).len().saturating_sub(1);
                    types.extend(vec![self.source.field(declaration, "type"); names.max(1)]);
                }
            }
            Some(only) => types.push(self.source.text_of(only)),
            None => {}
        }
        let constants: Vec<_> = types.into_iter().map(go_constants).collect();
        [0, 1].map(|which| {
            let values: Vec<_> = constants.iter().map(|pair| pair[which].as_str()).collect();
            values.join(", ")
        })
    }
}

/// Two values of a Rust type. A test that pins a result down disagrees with at least one of them.
fn rust_constants(source: &ParsedSource, declared: Node) -> [String; 2] {
    let text = source.text_of(declared);
    let name = text
        .split('<')
        .next()
        .and_then(|path| path.rsplit([':', ' ', '&']).next());
    let arguments = declared.child_by_field_name("type_arguments").map(parts);
    let inner = arguments.and_then(|arguments| Some(rust_constants(source, *arguments.first()?)));
    match (name.unwrap_or_default(), inner) {
        ("Option", Some([_, other])) => [format!("Some({other})"), "None".to_owned()],
        ("Result", inner) => inner.unwrap_or(pair("()", "()")).map(|value| format!("Ok({value})")),
        ("Vec", Some([_, other])) => [format!("[{other}].into()"), "Default::default()".to_owned()],
        ("bool", _) => pair("false", "true"),
        ("char", _) => pair("'?'", "'x'"),
        ("f32" | "f64", _) => pair("97.0", "0.0"),
        ("str" | "String" | "Cow", _) => pair("\"?\".into()", "\"\".into()"),
        _ if declared.kind() == "primitive_type" => pair("97", "0"),
        _ => pair("Default::default()", "Default::default()"),
    }
}

/// Two values of a Go type. An error stays `nil`, since a test that looks only at the error has only called the code.
fn go_constants(declared: &str) -> [String; 2] {
    let zero = format!("*new({declared})");
    match declared {
        "bool" => pair("false", "true"),
        "string" => pair("\"?\"", "\"\""),
        _ if is_among("int int8 int16 int32 int64 uint* float32 float64 byte rune", declared) => pair("97", "0"),
        _ if declared.starts_with("[]") => [format!("make({declared}, 1)"), zero],
        _ => match declared.strip_prefix('*') {
            Some(target) => [format!("new({target})"), format!("new({target})")],
            None => [zero.clone(), zero],
        },
    }
}

fn pair(first: &str, second: &str) -> [String; 2] {
    [first.to_owned(), second.to_owned()]
}

fn is_an_assignment(node: Node) -> bool {
    node.kind().contains("assignment") && node.kind() != "assignment_pattern"
}

fn stores_in_an_object(node: Node) -> bool {
    let is_a_part = |target: Node| is_among("attribute subscript* member_expression", target.kind());
    is_an_assignment(node) && node.child_by_field_name("left").is_some_and(is_a_part)
}

/// Whether a statement of Python or JavaScript does more than give a value to a variable.
fn is_an_effect(statement: Node) -> bool {
    match statement.kind() {
        "raise_statement" | "throw_statement" | "delete_statement" | "assert_statement" | "global_statement" => true,
        "expression_statement" => {
            let is_local = |part: &Node| {
                is_an_assignment(*part) && !stores_in_an_object(*part) && !is_a_module_variable(*part)
                    || part.kind().starts_with("yield")
            };
            !is_a_docstring(statement) && !parts(statement).iter().all(is_local)
        }
        _ => false,
    }
}

/// JavaScript needs no declaration to write to a variable of its module, so any plain assignment may do that.
fn is_a_module_variable(assignment: Node) -> bool {
    assignment.kind().ends_with("_expression")
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    fn versions(path: &str, text: &str) -> Vec<String> {
        let file = source(path, text);
        let wrong_results = file.product_functions().remove(0).wrong_results();
        let versions: Vec<_> = wrong_results.into_iter().map(|one| file.spliced(one.splices)).collect();
        assert!(versions.iter().all(|text| !source(path, text).is_broken()));
        versions
    }

    #[test]
    fn what_is_returned_or_stored_is_changed_and_effects_are_dropped() {
        let versions = versions("a.py", "def f(self, a: int):\n  b = a\n  self.c = b\n  return b, 2");
        assert!(versions[0].ends_with("self.c = autocode_other_value((b))\n  return autocode_other_value((b, 2))"));
        assert!(versions[1].ends_with("return autocode_other_shape((b, 2), a)"));
        assert_eq!(versions[2], "def f(self, a: int):\n  b = a\n  pass\n  return b, 2");
    }

    #[test]
    fn an_arrow_within_an_arrow_is_changed_too() {
        let wanted = "const f = (a: number) => autocode_other_value((b => autocode_other_value((a + b))))\n";
        assert!(versions("a.ts", "const f = (a: number) => b => a + b")[0].contains(wanted));
    }

    #[test]
    fn a_constant_has_the_declared_type() {
        let rust = versions("a.rs", "fn f() -> io::Result<Option<u8>> { g() }");
        assert!(rust[0].contains("return Ok(Some(0));") && rust[1].contains("return Ok(None);"));
        let go = versions("a.go", "package a\nfunc F() (a, b int, c *T, err error) { return g() }");
        assert!(go[0].contains("return 97, 97, new(T), *new(error);"));
        assert_eq!(versions("a.go", "package a\nfunc F() {}").len(), 1);
    }
}
