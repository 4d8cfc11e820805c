//! Takes a file of tests apart into its items: tests, helpers, tables, imports, and the groups that hold them.

use tree_sitter::Node;

use super::contents::is_word;
use super::functions::is_a_docstring;
use super::references::words_in;
use super::values::is_kind;
use super::{Language, ParsedSource, below, extent, is_function, parts};
use crate::model::scope::is_among;

/// A runner calls or reads what has one of these names, though no test mentions it.
const PYTHON_HOOKS: &str = "setUp* tearDown* setup* teardown* pytest* load_tests __*";
const GO_HOOKS: &str = "init TestMain _";
/// The functions with which JavaScript groups its tests.
const GROUPS: [&str; 4] = ["describe", "context", "suite", "xdescribe"];

/// One statement of a file of tests, or of a group within it.
pub struct TestFileItem<'a> {
    pub(super) node: Node<'a>,
    pub kind: TestFileItemKind,
    /// What other code calls it. An item with no name of its own has that of its group, since it can act on any test
    /// there. Outside of a group it has none.
    pub names: Vec<&'a str>,
    /// The names of the groups that it lies in, the outermost first.
    pub groups: Vec<&'a str>,
    /// Its source. That of a group is only its head, and that of an import is only the part for one name.
    pub text: String,
}

/// How an item bears on the tests around it.
#[derive(Clone, Copy, PartialEq)]
pub enum TestFileItemKind {
    Test,
    /// It holds only for its own file.
    Import,
    Other,
}

impl TestFileItem<'_> {
    /// Whether `other` is this item, unchanged, in another version of the file.
    pub fn is_the_same_as(&self, other: &TestFileItem) -> bool {
        self.text == other.text && self.groups == other.groups
    }

    /// Every name that it may depend on.
    pub fn mentions(&self) -> impl Iterator<Item = &str> {
        words_in(&self.text).chain(self.groups.iter().copied())
    }
}

impl ParsedSource {
    /// The items of a file that belongs to the tests as a whole.
    pub fn items(&self) -> Vec<TestFileItem<'_>> {
        self.items_among(parts(self.tree.root_node()), &[])
    }

    /// The items of the tests that are written within a file of the product.
    pub fn inline_items(&self) -> Vec<TestFileItem<'_>> {
        self.items_among(self.test_items(), &[])
    }

    /// The name of each module that the file imports whenever it loads, with its quotes.
    pub fn quoted_imports(&self) -> Vec<&str> {
        let is_a_string = |part: &Node| is_kind(*part, "string interpreted_string_literal");
        let mut names = Vec::new();
        for statement in parts(self.tree.root_node()) {
            if is_kind(statement, "import_statement import_declaration") {
                names.extend(below(statement).filter(is_a_string));
            } else if self.is_a_require(statement) {
                // Any later string is an argument of what the module exports.
                names.extend(below(statement).find(is_a_string));
            }
        }
        names.into_iter().map(|name| self.text_of(name)).collect()
    }

    fn is_a_require(&self, statement: Node) -> bool {
        is_kind(statement, "lexical_declaration variable_declaration")
            && matches!(parts(statement)[..], [only] if self.field(only, "value").starts_with("require("))
    }

    fn items_among<'a>(&'a self, statements: Vec<Node<'a>>, groups: &[&'a str]) -> Vec<TestFileItem<'a>> {
        let mut items = Vec::new();
        for node in statements.into_iter().filter(|node| !self.is_idle(*node)) {
            let item = |kind, names, text: &str| TestFileItem {
                node,
                kind,
                names,
                groups: groups.to_vec(),
                text: text.to_owned(),
            };
            let range = extent(node);
            let inner = node.child_by_field_name("definition").unwrap_or(node);
            let imports = self.names_of_an_import(node);
            if let Some((name, body)) = self.group(inner) {
                let head = &self.text[range.start..body.start_byte()];
                items.push(item(TestFileItemKind::Other, vec![name], head));
                items.extend(self.items_among(parts(body), &[groups, &[name]].concat()));
            } else if let Some(tests) = self.functions_in_a_macro(node) {
                // What is left is the macro's name and its settings, which hold for all of those tests.
                let mut rest = self.text[range].to_owned();
                for (title, text) in tests {
                    rest = rest.replacen(text, "", 1);
                    items.push(item(TestFileItemKind::Test, vec![title], text));
                }
                items.push(item(
                    TestFileItemKind::Other,
                    Vec::new(),
                    &rest.split_whitespace().collect::<String>(),
                ));
            } else if let Some(title) = self.title_of_a_test(inner) {
                items.push(item(TestFileItemKind::Test, vec![title], &self.text[range]));
            } else if imports.is_empty() {
                let names = self.own_or_groups_names(node, groups);
                items.push(item(TestFileItemKind::Other, names, &self.text[range]));
            } else {
                for (name, text) in imports {
                    items.push(item(TestFileItemKind::Import, vec![name], &text));
                }
            }
        }
        items
    }

    /// Whether a statement does nothing by itself under a test runner.
    fn is_idle(&self, node: Node) -> bool {
        let calls_a_function = |call: Node| {
            call.child_by_field_name("function")
                .is_some_and(|it| it.kind() != "parenthesized_expression")
        };
        is_kind(
            node,
            "attribute_item package_clause empty_statement pass_statement hash_bang_line",
        ) || is_a_docstring(node)
            || self.text_of(node).starts_with("if __name__ ==")
            || self.language == Language::Go
                && self.text_of(node).starts_with("var _ ")
                && !below(node).any(calls_a_function)
    }

    /// The name and the body of a class, a module or a `describe`.
    fn group<'a>(&'a self, node: Node<'a>) -> Option<(&'a str, Node<'a>)> {
        if is_kind(node, "class_definition mod_item") {
            return Some((self.field(node, "name"), node.child_by_field_name("body")?));
        }
        let call = self.javascript_call(node)?;
        let first_words = words_in(self.field(call, "function")).take(2);
        let function = parts(call.child_by_field_name("arguments")?).pop()?;
        let body = function.child_by_field_name("body")?;
        let is_a_group = first_words.into_iter().any(|word| GROUPS.contains(&word))
            && is_function(function)
            && body.kind() == "statement_block";
        is_a_group.then(|| (&self.text[call.start_byte()..body.start_byte()], body))
    }

    /// The name and the text of each function within a call of `quickcheck!` or `proptest!`, which make tests of them.
    fn functions_in_a_macro(&self, node: Node) -> Option<Vec<(&str, &str)>> {
        let name = self.field(node, "macro").rsplit("::").next()?;
        let body = parts(node)
            .pop()
            .filter(|_| ["quickcheck", "proptest"].contains(&name))?;
        let tokens: Vec<_> = body.children(&mut body.walk()).skip(1).collect();
        let mut functions = Vec::new();
        for piece in tokens.split_inclusive(|token| self.text_of(*token).starts_with('{')) {
            if let Some(at) = piece.iter().position(|token| self.text_of(*token) == "fn") {
                let text = &self.text[piece[0].start_byte()..piece[piece.len() - 1].end_byte()];
                // A setting at the top of the macro is no part of its first function.
                let start = if text.starts_with("#!") {
                    piece[at].start_byte() - piece[0].start_byte()
                } else {
                    0
                };
                functions.push((self.text_of(*piece.get(at + 1)?), &text[start..]));
            }
        }
        Some(functions)
    }

    fn javascript_call<'a>(&self, statement: Node<'a>) -> Option<Node<'a>> {
        let call = statement.named_child(0)?;
        let is_one = self.language == Language::JavaScript
            && statement.kind() == "expression_statement"
            && call.kind() == "call_expression";
        is_one.then_some(call)
    }

    /// In JavaScript this is the title as it is written, with its quotes.
    fn title_of_a_test(&self, node: Node) -> Option<&str> {
        match self.javascript_call(node) {
            Some(call) if self.defines_a_test(call) => {
                Some(self.text_of(call.child_by_field_name("arguments")?.named_child(0)?))
            }
            _ => self.defines_a_test(node).then(|| self.field(node, "name")),
        }
    }

    fn own_or_groups_names<'a>(&'a self, node: Node<'a>, groups: &[&'a str]) -> Vec<&'a str> {
        let names = self.defined_names(node);
        let hooks = match self.language {
            Language::Python => PYTHON_HOOKS,
            Language::Go => GO_HOOKS,
            _ => "",
        };
        let mut decorators = parts(node).into_iter().filter(|part| part.kind() == "decorator");
        // A fixture can stand in for one that another fixture uses, and a method for one that the runner calls.
        let acts_unnamed = names.iter().any(|name| is_among(hooks, name))
            || decorators.any(|decorator| self.text_of(decorator).contains("fixture"))
            || self.language == Language::Python && !groups.is_empty();
        if !names.is_empty() && !acts_unnamed {
            names
        } else if node.kind() == "use_declaration" || self.language != Language::Rust {
            Vec::from_iter(groups.last().copied())
        } else {
            // A macro may define tests, and an `impl` holds for the whole crate.
            Vec::new()
        }
    }

    fn defined_names<'a>(&'a self, node: Node<'a>) -> Vec<&'a str> {
        let words_of = |pattern: Node<'a>| {
            below(pattern)
                .filter(|part| is_word(*part))
                .map(|word| self.text_of(word))
        };
        let declared = |kinds: &str| {
            let declarations = below(node).filter(|part| is_kind(*part, kinds));
            let outermost =
                declarations.filter(|part| !self.above(*part).take_while(|up| *up != node).any(is_function));
            let mut names = Vec::new();
            for declaration in outermost {
                for name in declaration.children_by_field_name("name", &mut declaration.walk()) {
                    names.extend(words_of(name));
                }
            }
            names
        };
        match node.kind() {
            "decorated_definition" => node
                .child_by_field_name("definition")
                .map_or(Vec::new(), |it| self.defined_names(it)),
            "lexical_declaration" | "variable_declaration" => declared("variable_declarator"),
            "var_declaration" | "const_declaration" | "type_declaration" => {
                declared("var_spec const_spec type_spec type_alias")
            }
            "method_declaration" | "impl_item" => self.type_of_the_tests(node).into_iter().collect(),
            "expression_statement" => {
                let assignment = node.named_child(0).filter(|it| it.kind() == "assignment");
                let target = assignment.and_then(|it| it.child_by_field_name("left"));
                target
                    .filter(|it| is_word(*it))
                    .map(|it| self.text_of(it))
                    .into_iter()
                    .collect()
            }
            // The module's own file may hold anything.
            "mod_item" => Vec::new(),
            _ => node
                .child_by_field_name("name")
                .map(|name| self.text_of(name))
                .into_iter()
                .collect(),
        }
    }

    /// The type that a method or an `impl` belongs to, if the tests of this file define that type.
    fn type_of_the_tests(&self, node: Node) -> Option<&str> {
        let receiver = node
            .child_by_field_name("receiver")
            .and_then(|list| list.named_child(0));
        let name = words_in(self.field(receiver.unwrap_or(node), "type")).next()?;
        let siblings = parts(node.parent()?);
        let mut types = siblings
            .into_iter()
            .filter(|it| is_kind(*it, "type_declaration struct_item enum_item"));
        types.any(|it| self.defined_names(it).contains(&name)).then_some(name)
    }

    /// Each name that an import binds, with the words that say where it comes from. The list is empty for any other
    /// statement, and for an import that binds no name or names that it does not spell out.
    fn names_of_an_import(&self, node: Node) -> Vec<(&str, String)> {
        if node.kind() == "import_declaration" {
            return self.imported_packages(node);
        }
        if !self.is_a_require(node) && !is_kind(node, "import_statement import_from_statement use_declaration") {
            return Vec::new();
        }
        let is_a_token = |part: &Node| part.child_count() == 0 && !part.kind().ends_with("comment");
        let tokens: Vec<_> = below(node).filter(is_a_token).collect();
        let texts: Vec<_> = tokens.iter().map(|token| self.text_of(*token)).collect();
        let position_of = |wanted: &str| texts.iter().position(|text| *text == wanted);
        let has_a_wildcard = position_of("*").is_some_and(|at| texts.get(at + 1) != Some(&"as"));
        if has_a_wildcard || texts.iter().filter(|text| **text == "{").count() > 1 {
            return Vec::new();
        }
        // The list of names, and the tokens that say where all of them come from.
        let (list, source) = match self.language {
            Language::JavaScript => {
                let end = position_of("from").or(position_of("=")).unwrap_or(1);
                (1..end, &texts[end..])
            }
            Language::Python => {
                let start = position_of("import").map_or(0, |at| at + 1);
                (start..texts.len(), &texts[..start])
            }
            _ => {
                let start = position_of("{")
                    .or(texts.iter().rposition(|text| *text == "::"))
                    .map_or(1, |at| at + 1);
                (start..texts.len(), &texts[..start])
            }
        };
        let source = source.join(" ").replace(" {", "").replace(" ;", "");
        let mut imports = Vec::new();
        for clause in texts[list].split(|text| ["{", "}", "(", ")", ",", ";"].contains(text)) {
            let (Some(first), Some(last)) = (clause.first(), clause.last()) else {
                continue;
            };
            // In Python, `import a.b` binds `a`.
            let name = if self.language == Language::Python && !clause.contains(&"as") {
                first
            } else {
                last
            };
            imports.push((*name, format!("{source} {}", clause.join(" "))));
        }
        imports
    }

    fn imported_packages(&self, declaration: Node) -> Vec<(&str, String)> {
        let mut imports = Vec::new();
        for import in below(declaration).filter(|part| part.kind() == "import_spec") {
            let is_a_version = |word: &&str| word.strip_prefix('v').is_some_and(|rest| rest.parse::<u32>().is_ok());
            let name = match self.field(import, "name") {
                "_" | "." => return Vec::new(),
                "" => words_in(self.field(import, "path"))
                    .filter(|word| !is_a_version(word))
                    .last(),
                alias => Some(alias),
            };
            imports.extend(name.map(|name| (name, self.text_of(import).to_owned())));
        }
        imports
    }
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    fn names(path: &str, text: &str) -> String {
        let source = source(path, text);
        let items = source.items();
        let names: Vec<_> = items.iter().map(|item| item.names.join("+")).collect();
        names.join(" | ")
    }

    #[test]
    fn an_item_that_can_act_unnamed_has_the_name_of_its_group_or_none() {
        assert_eq!(
            names(
                "t.py",
                "'Why.'\nimport a.b\nfrom c import d, e as f\nT = [1]\na.x = 1\n@fixture\ndef g(): pass\n\
                 class K:\n  def setUp(self): pass\n  def test_a(self): pass\nfrom h import *"
            ),
            "a | d | f | T |  |  | K | K | test_a | "
        );
        assert_eq!(
            names(
                "a_test.go",
                "package a\nimport (\"a/chi/v5\"; b \"c\")\nvar x, y = 1, 2\ntype T struct{}\nfunc (T) M() {}\n\
                 func (p *P) String() {}\nfunc init() {}\nfunc TestA(t *testing.T) {}"
            ),
            "chi | b | x+y | T | T |  |  | TestA"
        );
        assert_eq!(
            names(
                "t.rs",
                "use a::{b, c as d};\nmod m { use super::*; make!(x); #[test] fn t() {} }"
            ),
            "b | d | m | m |  | t"
        );
        assert_eq!(
            names("t.rs", "quickcheck! { fn a(n: u8) -> bool { true } #[x] fn b() {} }"),
            "a | b | "
        );
        assert_eq!(
            names(
                "t.js",
                "import a, {b as c} from 'd'\nconst {e} = require('f')\nimport './g'\n\
                 describe('h', () => { beforeEach(i); it('j', () => {}) })"
            ),
            "a | c | e |  | describe('h', () =>  | describe('h', () =>  | 'j'"
        );
    }

    #[test]
    fn only_a_module_that_is_always_loaded_is_a_quoted_import() {
        let script = "import {a} from './a'\nimport './b'\nconst c = require('c').load('.env')\n\
                      try { require('d') } catch {}\nconst e = process.env.E && require('e')";
        let script = source("t.js", script);
        assert_eq!(script.quoted_imports(), ["'./a'", "'./b'", "'c'"]);
        let package = source("a_test.go", "package a\nimport (\"b\"; c \"d/e\")\nvar f = \"g\"\n");
        assert_eq!(package.quoted_imports(), ["\"b\"", "\"d/e\""]);
    }

    #[test]
    fn one_more_name_in_an_import_leaves_the_others_as_they_were() {
        for (path, old, new) in [
            ("t.py", "from a import b", "from a import (\n  c,\n  b,\n)"),
            ("t.rs", "use a::b;", "use a::{b, c};"),
            ("t.js", "const {b} = require('a')", "const {c, b} = require('a');"),
        ] {
            let [old, new] = [old, new].map(|text| source(path, text));
            let kept = new
                .items()
                .into_iter()
                .filter(|item| item.is_the_same_as(&old.items()[0]));
            assert_eq!(kept.map(|item| item.names).collect::<Vec<_>>(), [["b"]], "{path}");
        }
    }
}
