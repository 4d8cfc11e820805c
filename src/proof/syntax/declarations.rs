//! Tells whether other code can decide which tests a file has.
//!
//! JavaScript declares its tests while it runs, and so does Go its subtests. Rust settles its own as it compiles.

use std::collections::BTreeMap;

use tree_sitter::Node;

use super::references::words_in;
use super::values::is_kind;
use super::{Language, ParsedSource, attributes, below, is_function, parts};

const SCRIPT_DECLARERS: [&str; 8] = ["it", "test", "describe", "context", "suite", "specify", "tape", "xit"];
/// What may stand between a declaration and the one around it, without any say in whether it is made.
const PLAIN_STEPS: &str = "expression_statement statement_block block statement_list arguments argument_list \
    await_expression program source_file parenthesized_expression";
/// A name is followed to its value through no more than this many others.
const MAX_LOOKUPS: usize = 3;

impl ParsedSource {
    /// Whether a JavaScript file declares the same tests, whatever the code that it imports does.
    pub fn has_fixed_declarations(&self) -> bool {
        self.declarations_in(self.tree.root_node())
            .all(|call| self.is_always_made(call))
    }

    /// For each function of a Go file that declares subtests, whether it always declares the same ones.
    pub fn functions_with_subtests(&self) -> BTreeMap<&str, bool> {
        let mut found = BTreeMap::new();
        for function in parts(self.tree.root_node()).into_iter().filter(|it| is_function(*it)) {
            for call in self.declarations_in(function) {
                *found.entry(self.field(function, "name")).or_insert(true) &= self.is_always_made(call);
            }
        }
        found
    }

    fn declarations_in<'a>(&'a self, node: Node<'a>) -> impl Iterator<Item = Node<'a>> {
        below(node).filter(|call| self.is_a_declaration(*call))
    }

    fn is_a_declaration(&self, call: Node) -> bool {
        if call.kind() != "call_expression" {
            return false;
        }
        let callee = self.field(call, "function");
        let arguments = call.child_by_field_name("arguments").map(parts).unwrap_or_default();
        if self.language == Language::Go {
            return callee.ends_with(".Run") && arguments.len() == 2;
        }
        let words: Vec<_> = callee.split(['(', '`']).take(1).flat_map(words_in).collect();
        let declares =
            words.first().is_some_and(|first| SCRIPT_DECLARERS.contains(first)) || words.get(1) == Some(&"test");
        declares && arguments.len() >= 2
    }

    /// Whether a declaration is made as often as the file's own text says, each time that the one around it is.
    fn is_always_made(&self, call: Node) -> bool {
        let table = call
            .child_by_field_name("function")
            .and_then(|callee| callee.child_by_field_name("arguments"));
        let rows = table
            .filter(|it| it.kind() == "arguments")
            .map(parts)
            .unwrap_or_default();
        let body = call
            .child_by_field_name("arguments")
            .and_then(|list| parts(list).into_iter().rfind(|it| is_function(*it)));
        if body.is_none() || !rows.into_iter().all(|table| self.has_a_fixed_size(table, MAX_LOOKUPS)) {
            return false;
        }
        for up in self.above(call).skip(1) {
            if self.is_a_declaration(up) {
                return true;
            }
            let is_fixed = match up.kind() {
                "for_in_statement" | "for_statement" => self.loops_a_fixed_number_of_times(up),
                "call_expression" => {
                    let callee = up.child_by_field_name("function");
                    let list = callee.and_then(|it| it.child_by_field_name("object"));
                    let method = callee.map_or("", |it| self.field(it, "property"));
                    ["forEach", "map"].contains(&method)
                        && list.is_some_and(|it| self.has_a_fixed_size(it, MAX_LOOKUPS))
                }
                // In Go, the function's callers are looked at by its name.
                "function_declaration" => self.language == Language::Go && !leaves_before(up, call),
                _ if is_function(up) => !leaves_before(up, call),
                _ => is_kind(up, PLAIN_STEPS),
            };
            if !is_fixed {
                return false;
            }
        }
        true
    }

    fn loops_a_fixed_number_of_times(&self, statement: Node) -> bool {
        let head = parts(statement)
            .into_iter()
            .find(|it| it.kind() == "range_clause")
            .unwrap_or(statement);
        let list = head.child_by_field_name("right");
        list.is_some_and(|list| self.has_a_fixed_size(list, MAX_LOOKUPS))
    }

    /// Whether a list or a table has its rows written out in this file, or in a file of the tests' data.
    fn has_a_fixed_size(&self, list: Node, lookups: usize) -> bool {
        match list.kind() {
            "array" | "object" => parts(list).iter().all(|row| row.kind() != "spread_element"),
            "composite_literal" | "int_literal" => true,
            "as_expression" | "satisfies_expression" | "parenthesized_expression" | "expression_list" => {
                matches!(parts(list).first(), Some(inner) if self.has_a_fixed_size(*inner, lookups))
            }
            "call_expression" => {
                let argument = list.child_by_field_name("arguments").and_then(|it| it.named_child(0));
                match (self.field(list, "function"), argument) {
                    ("require", Some(path)) => is_data(self.text_of(path)),
                    ("Object.keys" | "Object.values" | "Object.entries", Some(it)) => {
                        self.has_a_fixed_size(it, lookups)
                    }
                    _ => false,
                }
            }
            "identifier" => lookups > 0 && self.names_a_fixed_list(list, lookups - 1),
            _ => false,
        }
    }

    /// Every value that the name gets is looked at: within its own function if it gets one there, and else in the file.
    fn names_a_fixed_list(&self, identifier: Node, lookups: usize) -> bool {
        let name = self.text_of(identifier);
        let function = self.above(identifier).filter(|up| is_function(*up)).last();
        for scope in function.into_iter().chain([self.tree.root_node()]) {
            let mut verdicts = below(scope)
                .filter_map(|node| self.gives_a_fixed_list(node, name, lookups))
                .peekable();
            if verdicts.peek().is_some() {
                return verdicts.all(|is_fixed| is_fixed);
            }
        }
        false
    }

    /// Returns `None` if `node` neither sets nor fills what is called `name`.
    fn gives_a_fixed_list(&self, node: Node, name: &str, lookups: usize) -> Option<bool> {
        let (target, value) = match node.kind() {
            "variable_declarator" | "var_spec" => ("name", "value"),
            "short_var_declaration" | "assignment_statement" | "assignment_expression" => ("left", "right"),
            "import_statement" => {
                let is_its = words_in(self.text_of(node.named_child(0)?)).any(|word| word == name);
                return is_its.then(|| is_data(self.field(node, "source")));
            }
            "member_expression" => {
                let grows = ["push", "unshift", "splice", "pop", "shift"].contains(&self.field(node, "property"));
                return (grows && self.field(node, "object") == name).then_some(false);
            }
            "formal_parameters" | "parameter_list" => {
                return words_in(self.text_of(node)).any(|word| word == name).then_some(false);
            }
            _ => return None,
        };
        let target = self.field(node, target);
        let value = node.child_by_field_name(value);
        let is_set = words_in(target).any(|word| word == name);
        is_set.then(|| target == name && value.is_some_and(|it| self.has_a_fixed_size(it, lookups)))
    }

    /// Whether this Rust file still compiles all that its `old` form did, as far as that bears on the tests of others.
    /// `old` is `None` for a new file.
    pub fn keeps_the_tests_of(&self, old: Option<&ParsedSource>) -> bool {
        let new_items = self.conditional_items();
        let old_items = old.map(ParsedSource::conditional_items).unwrap_or_default();
        let is_kept = |(name, form): (&String, &Vec<String>)| match new_items.get(name) {
            Some(new_form) => new_form == form,
            None => !name.starts_with("mod") && !name.starts_with("macro"),
        };
        let runs_by_itself = ["proc_macro", "ctor", "link_section"];
        old_items.iter().all(is_kept)
            && !words_in(&self.text).any(|word| runs_by_itself.iter().any(|it| word.starts_with(it)))
    }

    /// Each item by its kind and name, with the conditions under which it is compiled. A macro has its whole text, since
    /// that may hold tests.
    fn conditional_items(&self) -> BTreeMap<String, Vec<String>> {
        let mut items = BTreeMap::<_, Vec<_>>::from([("file".to_owned(), Vec::new())]);
        for item in self.item_lists().into_iter().flat_map(parts) {
            let fields = ["name", "macro", "trait", "type"]
                .map(|field| self.field(item, field))
                .join(" ");
            let (name, form) = match item.kind() {
                "attribute_item" | "use_declaration" => continue,
                "inner_attribute_item" => ("file".to_owned(), self.text_of(item)),
                "macro_definition" | "macro_invocation" | "expression_statement" => {
                    (format!("macro {fields}"), self.text_of(item))
                }
                kind => (format!("{kind} {fields}"), ""),
            };
            let marks = attributes(item)
                .filter(|it| it.kind() == "attribute_item")
                .map(|it| self.text_of(it));
            let conditions = marks.filter(|mark| ["cfg", "path", "doc"].iter().any(|word| mark.contains(word)));
            let forms = items.entry(name).or_default();
            forms.extend(conditions.chain([form]).filter(|it| !it.is_empty()).map(str::to_owned));
        }
        items
    }
}

/// Whether `function` may leave, or pass over the rest of a loop, before it comes to `call`.
fn leaves_before(function: Node, call: Node) -> bool {
    let mut waiting = parts(function);
    while let Some(node) = waiting.pop() {
        if node.start_byte() >= call.start_byte() || is_function(node) {
            continue;
        }
        if is_kind(
            node,
            "return_statement continue_statement break_statement goto_statement",
        ) {
            return true;
        }
        waiting.extend(parts(node));
    }
    false
}

fn is_data(quoted_path: &str) -> bool {
    quoted_path.contains(".json") || quoted_path.contains("fixture")
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    #[test]
    fn a_script_whose_tests_follow_from_other_code_is_not_fixed() {
        let is_fixed = |text: &str| source("t.js", &text.replace("IT", "it('a', () => {})")).has_fixed_declarations();
        for text in [
            "describe('a', function () { IT; /x/.test('y') })",
            "const rows = [1, shop.two]; rows.forEach(row => { IT })",
            "for (const row of require('./rows.json')) IT",
            "it.each([1, 2])('a', () => {})",
        ] {
            assert!(is_fixed(text), "{text}");
        }
        for text in [
            "shop.KINDS.forEach(kind => { IT })",
            "import {KINDS} from './shop'; for (const kind of KINDS) IT",
            "it.each([...shop.KINDS])('a', () => {})",
            "const rows = []; rows.push(1); rows.forEach(row => IT)",
            "if (shop.hasFees) { IT }",
            "describe('a', () => { if (!shop.hasFees) return; IT })",
            "function declare() { IT }",
            "describe('a', shared)",
        ] {
            assert!(!is_fixed(text), "{text}");
        }
    }

    #[test]
    fn subtests_are_fixed_if_their_table_is_written_out() {
        let text = "package a\n\
            func TestA(t *T) { rows := []int{1}; for _, row := range rows { t.Run(\"a\", func(t *T) { return }) } }\n\
            func TestB(t *T) { for _, kind := range Kinds { t.Run(kind, func(t *T) {}) } }\n\
            func TestC(t *T) { rows := []int{}; rows = append(rows, Kinds...); for range rows { t.Run(\"a\", func(t *T) {}) } }\n\
            func TestD(t *T) {}";
        let source = source("a_test.go", text);
        assert_eq!(
            Vec::from_iter(source.functions_with_subtests()),
            [("TestA", true), ("TestB", false), ("TestC", false)]
        );
    }

    #[test]
    fn rust_loses_tests_with_a_module_a_macro_or_a_new_condition() {
        let old = source("a.rs", "mod a; macro_rules! m { () => {} } fn f() { 1 } fn gone() {}");
        let keeps = |text| source("a.rs", text).keeps_the_tests_of(Some(&old));
        assert!(keeps(
            "mod a; mod b; macro_rules! m { () => {} } fn f() { 2 } #[cfg(unix)] fn g() {}"
        ));
        assert!(!keeps("macro_rules! m { () => {} }"));
        assert!(!keeps("#[cfg(any())] mod a; macro_rules! m { () => {} }"));
        assert!(!keeps("mod a; macro_rules! m { () => { 1 } }"));
        assert!(!keeps("#![cfg(not(test))] mod a; macro_rules! m { () => {} }"));
    }
}
