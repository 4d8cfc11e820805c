//! Finds the statements with which code may leave something behind for the tests that run after it.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::contents::is_word;
use super::items::{TestFileItem, TestFileItemKind};
use super::references::words_in;
use super::values::is_kind;
use super::{Language, ParsedSource, below, is_function, line, parts};
use crate::model::scope::is_among;

const ASSIGNMENTS: &str = "assignment augmented_assignment assignment_expression augmented_assignment_expression \
    assignment_statement compound_assignment_expr delete_statement update_expression inc_statement dec_statement";
/// Where a name is bound within a function, with the field that holds it.
const BINDINGS: [(&str, &str); 12] = [
    ("assignment", "left"),
    ("for_statement", "left"),
    ("for_in_clause", "left"),
    ("for_in_statement", "left"),
    ("for_expression", "pattern"),
    ("as_pattern", "alias"),
    ("variable_declarator", "name"),
    ("catch_clause", "parameter"),
    ("short_var_declaration", "left"),
    ("range_clause", "left"),
    ("var_spec", "name"),
    ("let_declaration", "pattern"),
];
/// A call with one of these in its name checks, declares, prints or waits, and leaves nothing behind.
const HARMLESS: &str = "assert* *ssert* expect* should* check* Check* verify* fail raises warns skip xfail \
    importorskip it test describe context suite before* after* forEach done next print* pprint console fmt log time \
    sleep setTimeout setImmediate io ioutil sort slices copy close delete drop panic super isinstance";
/// These change what they are given, whether or not their result is used.
const PATCHES: &str = "setattr delattr spyOn stub defineProperty useFakeTimers Setenv set_var reload";
const FILE_WRITES: &str = "write_text write_bytes writeFile* appendFile* WriteFile copyfile copyFile* rename* Rename \
    unlink* rmSync rmtree RemoveAll remove_file exec*Sync Popen check_call system";

impl ParsedSource {
    /// The statements of an item that may change the state of its process for good.
    pub fn lasting_effects(&self, item: &TestFileItem) -> Vec<&str> {
        let is_lasting = |node: &Node| {
            self.assigns_shared_state(*node)
                || self.patches(*node)
                || self.is_called_for_its_effect(*node)
                || self.lasts_by_its_form(*node)
        };
        below(item.node)
            .filter(is_lasting)
            .map(|node| self.text_of(node))
            .collect()
    }

    /// Whether loading an item's file runs code for that item, ahead of any test.
    pub fn acts_while_loading(&self, item: &TestFileItem) -> bool {
        let only_marks = |call: Node| {
            ["pytest.mark.", "unittest.skip"]
                .iter()
                .any(|start| self.text_of(call).starts_with(start))
        };
        let is_run = |node: Node| is_a_call(node) && !only_marks(node) && !self.is_within_a_body(node);
        match self.language {
            // Only an attribute such as `ctor` can make it so, and any attribute may be one.
            Language::Rust => item.kind == TestFileItemKind::Other && item.text.contains("#["),
            _ => item.kind == TestFileItemKind::Import || below(item.node).any(is_run),
        }
    }

    fn is_within_a_body(&self, node: Node) -> bool {
        let bodies = self.above(node).filter(|up| is_function(*up));
        let mut bodies = bodies.filter_map(|function| function.child_by_field_name("body"));
        bodies.any(|body| body.byte_range().contains(&node.start_byte()))
    }

    /// Whether an item may write a file that another test reads.
    pub fn writes_shared_files(&self, item: &TestFileItem) -> bool {
        let writes = |call: Node| {
            let callee = self.field(call, "function");
            let arguments = self.field(call, "arguments").replace('"', "'");
            let opens_to_write =
                callee.ends_with("open") && ["'w", "'a'", "'r+"].iter().any(|mode| arguments.contains(mode));
            opens_to_write
                || ["os.Create", "os.Remove", "os.remove", "fs::write", "File::create"]
                    .iter()
                    .any(|name| callee.ends_with(name))
                || words_in(callee).last().is_some_and(|name| is_among(FILE_WRITES, name))
        };
        let text = item.text.to_lowercase();
        let has_a_folder_of_its_own = ["tmp", "tempd", "tempf", "temp_", "temporary"]
            .iter()
            .any(|word| text.contains(word));
        !has_a_folder_of_its_own && below(item.node).filter(|node| is_a_call(*node)).any(writes)
    }

    /// Whether a function sets something on `lines` that outlives its call, and that is not its own object's.
    pub fn sets_shared_state_on(&self, lines: &BTreeSet<usize>) -> bool {
        self.nodes()
            .filter(|node| lines.contains(&line(*node)))
            .any(|node| (self.assigns_shared_state(node) || self.patches(node)) && self.above(node).any(is_function))
    }

    /// Whether `node` is an import that is there only for what it does, or marks a fixture that outlives its file.
    fn lasts_by_its_form(&self, node: Node) -> bool {
        let text = self.text_of(node);
        match node.kind() {
            "import_statement" => node.named_child(0).is_some_and(|first| first.kind() == "string"),
            "decorator" => text.contains("fixture") && (text.contains("session") || text.contains("package")),
            _ => false,
        }
    }

    fn assigns_shared_state(&self, node: Node) -> bool {
        if !is_kind(node, ASSIGNMENTS) {
            return node.kind() == "global_statement";
        }
        let Some(left) = node.child_by_field_name("left").or(node.named_child(0)) else {
            return false;
        };
        let targets = if left.kind().ends_with("_list") {
            parts(left)
        } else {
            vec![left]
        };
        // In Python, a plain name is the function's own unless `global` says otherwise.
        let is_plain = |target: Node| self.language == Language::Python && !is_kind(target, "attribute subscript");
        targets
            .into_iter()
            .any(|target| !is_plain(target) && self.is_shared(target))
    }

    fn patches(&self, node: Node) -> bool {
        let Some(callee) = node.child_by_field_name("function").filter(|_| is_a_call(node)) else {
            return false;
        };
        let name = words_in(self.text_of(callee)).last().unwrap_or_default();
        let starts_a_patch = || {
            name == "start"
                && self
                    .outermost_function(node)
                    .is_some_and(|it| self.text_of(it).contains("patch"))
        };
        is_among(PATCHES, name) && self.is_shared(callee) || starts_a_patch()
    }

    /// Whether a statement calls outside code and drops the result, so that the call can only be meant to change something.
    fn is_called_for_its_effect(&self, statement: Node) -> bool {
        if statement.kind() != "expression_statement" {
            return false;
        }
        let mut call = statement.named_child(0);
        while let Some(wrapper) = call.filter(|it| is_kind(*it, "await await_expression try_expression")) {
            call = wrapper.named_child(0);
        }
        let Some(call) = call.filter(|it| is_a_call(*it)) else {
            return false;
        };
        let Some(callee) = call.child_by_field_name("function") else {
            return false;
        };
        let first_argument = call
            .child_by_field_name("arguments")
            .and_then(|list| list.named_child(0));
        let is_given_the_test = first_argument.is_some_and(|it| ["t", "self"].contains(&self.text_of(it)));
        let path = self.text_of(callee).split('(').next().unwrap_or_default();
        let is_expected_to_fail = |up: Node| {
            let head = self
                .text_of(up)
                .split(['\n', '{'])
                .next()
                .unwrap_or_default()
                .to_lowercase();
            let says_so = ["raises", "warns", "throw", "rejects", "panics", "expect("]
                .iter()
                .any(|word| head.contains(word));
            up != statement && (up.kind() == "with_statement" || is_a_call(up)) && says_so
        };
        // Go's `require` asserts, and JavaScript's loads a module.
        !is_given_the_test
            && !path.starts_with("require.")
            && !words_in(path).any(|word| is_among(HARMLESS, word))
            && self.is_shared(callee)
            && !self.above(statement).any(is_expected_to_fail)
            && !self.functions().contains(&path)
    }

    /// Whether an expression starts with a name that the function around it has not made itself.
    fn is_shared(&self, expression: Node) -> bool {
        let mut tokens = below(expression).filter(|node| node.child_count() == 0);
        let Some(first) = tokens.find(|token| !["*", "(", "&"].contains(&token.kind())) else {
            return false;
        };
        let name = self.text_of(first);
        let is_own = |function| below(function).any(|node| self.binds(node, name));
        is_word(first) && name != "_" && !self.outermost_function(expression).is_some_and(is_own)
    }

    fn outermost_function<'a>(&'a self, node: Node<'a>) -> Option<Node<'a>> {
        self.above(node).filter(|up| is_function(*up)).last()
    }

    /// Whether `node` gives `name` an object of its own. Another name for a module or for a shared object is none.
    fn binds(&self, node: Node, name: &str) -> bool {
        let has_it = |pattern: Node| words_in(self.text_of(pattern)).any(|word| word == name);
        if is_function(node) {
            let lists = ["parameters", "parameter", "receiver", "result"];
            return lists
                .iter()
                .filter_map(|field| node.child_by_field_name(field))
                .any(has_it);
        }
        let Some((_, field)) = BINDINGS.iter().find(|(kind, _)| *kind == node.kind()) else {
            return false;
        };
        let mut cursor = node.walk();
        let mut patterns = node.children_by_field_name(field, &mut cursor);
        if !patterns.any(|pattern| !is_kind(pattern, "attribute subscript") && has_it(pattern)) {
            return false;
        }
        let value = node.child_by_field_name("value").or(node.child_by_field_name("right"));
        let is_an_alias = |value: Node| {
            let loads = ["require(", "__import__(", "importlib.", "await import("];
            let is_a_path = is_kind(value, "identifier attribute member_expression");
            let is_of_an_argument =
                ["self", "this"].contains(&words_in(self.text_of(value)).next().unwrap_or_default());
            is_a_path && !is_of_an_argument || loads.iter().any(|call| self.text_of(value).starts_with(call))
        };
        node.kind().starts_with("for_") || !value.is_some_and(is_an_alias)
    }
}

fn is_a_call(node: Node) -> bool {
    is_kind(node, "call call_expression")
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    fn lasts(path: &str, text: &str) -> bool {
        let source = source(path, text);
        source
            .items()
            .iter()
            .any(|item| !source.lasting_effects(item).is_empty())
    }

    #[test]
    fn a_test_may_change_what_it_has_made_and_nothing_else() {
        let python = |body: &str| lasts("t.py", &format!("def test_a(monkeypatch):\n  {body}\n"));
        for body in [
            "cart = Cart(); cart.add(1); cart.size = 2; assert shop.fee(cart) == 1",
            "monkeypatch.setattr(shop, 'RATE', 2)",
            "with pytest.raises(ValueError):\n    shop.fee(-1)",
        ] {
            assert!(!python(body), "{body}");
        }
        for body in [
            "shop.RATE = 2",
            "os.environ['MODE'] = 'old'",
            "alias = shop; alias.RATE = 2",
            "shop.set_mode('old')",
            "global RATE",
            "assert not setattr(shop, 'RATE', 2)",
            "patcher = mock.patch('shop.fee'); patcher.start()",
        ] {
            assert!(python(body), "{body}");
        }
        let go = |body: &str| {
            lasts(
                "a_test.go",
                &format!("package a\nfunc TestA(t *testing.T) {{ {body} }}"),
            )
        };
        assert!(!go(
            "var c Cart; c.size = 1; c.Add(); t.Log(1); require.NoError(t, nil); _ = c"
        ));
        assert!(go("rate = 2") && go("SetMode(1)"));
        let script = |body: &str| lasts("t.js", &format!("it('a', async () => {{ {body} }})"));
        assert!(!script("let n = 1; n += 1; expect(() => { fee(n) }).toThrow()"));
        assert!(script("const shop = require('./shop'); shop.rate = 2") && script("await setMode(1)"));
    }

    #[test]
    fn in_rust_only_an_attribute_can_make_a_helper_run_ahead_of_the_tests() {
        let acts = |text: &str| {
            let source = source("tests/a.rs", text);
            source.items().iter().any(|item| source.acts_while_loading(item))
        };
        assert!(acts("#[ctor::ctor]\nfn prepare() { shop::set_mode(1) }"));
        assert!(!acts(
            "use shop::fee;\nfn prepare() { shop::set_mode(1) }\n#[test]\nfn a() { prepare() }"
        ));
    }

    #[test]
    fn a_file_in_a_temporary_folder_is_the_tests_own() {
        let writes = |body: &str| {
            let source = source("t.py", &format!("def test_a():\n  {body}\n"));
            source.writes_shared_files(&source.items()[0])
        };
        assert!(writes("open('tests/golden.txt', 'w').write('1')"));
        assert!(!writes("(tmp_path / 'a').write_text('1')") && !writes("open('tests/golden.txt').read()"));
    }
}
