//! Looks into single tests of a file, and takes single tests out of it.

use std::ops::Range;

use tree_sitter::Node;

use super::test_definition::TestDefinition;
use super::{ParsedSource, TextSplice, below, extent, is_function};

/// The names with which a test asserts begin with one of these, in lower case.
const ASSERTING: [&str; 14] = [
    "assert", "expect", "raises", "throws", "rejects", "should", "require", "check", "verify", "fail", "fatal",
    "error", "panic", "unwrap",
];
/// The names, other than `assert...`, that an assertion about constants may need.
const OF_FRAMEWORKS: &str = "self t pytest expect fail failnow fatal fatalf error errorf panic not ok equal strictequal \
    deepequal tobe toequal tobetruthy tobefalsy isequalto istrue isfalse";

impl ParsedSource {
    pub fn has_a_syntax_error(&self) -> bool {
        self.tree.root_node().has_error()
    }

    /// Whether a test names nothing but its assertions, so that no product could change its result.
    pub fn observes_nothing(&self, test: &TestDefinition) -> bool {
        let is_of_a_framework =
            |name: &String| name.starts_with("assert") || OF_FRAMEWORKS.split_whitespace().any(|word| word == name);
        self.names_in(test).iter().all(is_of_a_framework)
    }

    pub fn asserts_something(&self, test: &TestDefinition) -> bool {
        self.names_in(test).iter().any(|name| is_asserting(name))
    }

    /// The names in a test's body, in lower case. Python's `assert` is a keyword, and counts as one.
    fn names_in(&self, test: &TestDefinition) -> Vec<String> {
        let function = self
            .nodes()
            .find(|node| is_function(*node) && holds(&test.range, &node.byte_range()));
        let body = function.and_then(|function| function.child_by_field_name("body"));
        let is_a_name = |node: &Node| node.kind().ends_with("identifier") || node.kind() == "assert";
        let names = body.into_iter().flat_map(below).filter(is_a_name);
        names.map(|name| self.text_of(name).to_lowercase()).collect()
    }

    /// The text without the tests that `is_cut` picks. A class, a group or a module goes with its last test.
    pub fn without_tests(&self, is_cut: impl Fn(&TestDefinition) -> bool) -> String {
        let (cut, kept): (Vec<_>, Vec<_>) = self.tests().into_iter().partition(is_cut);
        let cuts = cut.iter().filter_map(|test| self.cut_around(test, &kept));
        self.spliced(cuts)
    }

    fn cut_around(&self, test: &TestDefinition, kept: &[TestDefinition]) -> Option<TextSplice> {
        let root = self.tree.root_node();
        let last_token = root.descendant_for_byte_range(test.range.end - 1, test.range.end)?;
        let may_go = |node: &Node| *node != root && kept.iter().all(|other| !holds(&extent(*node), &other.range));
        let range = extent(self.above(last_token).take_while(may_go).last()?);
        let start = self.text[..range.start].trim_end().len();
        Some((start..range.end, String::new()))
    }
}

fn is_asserting(name: &str) -> bool {
    ASSERTING
        .iter()
        .any(|start| name.trim_start_matches('_').starts_with(start))
}

fn holds(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    #[test]
    fn a_cut_takes_the_group_that_it_empties_and_leaves_the_rest_as_it_was() {
        let cases = [
            (
                "test_a.py",
                "import a\n\nclass A:\n    def test_one(self):\n        a.f()\n\n    @slow\n    def test_cut(self):\n        a.f()\n\n\nclass B:\n    def test_cut(self):\n        a.f()\n\n\ndef test_two():\n    a.f()\n",
                "import a\n\nclass A:\n    def test_one(self):\n        a.f()\n\n\ndef test_two():\n    a.f()\n",
            ),
            (
                "a.test.js",
                "it('one', () => f());\ndescribe('group', () => {\n  it('test_cut', () => f());\n});\n",
                "it('one', () => f());\n",
            ),
            (
                "lib.rs",
                "fn f() {}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn one() {}\n\n    #[test]\n    fn test_cut() {}\n}\n",
                "fn f() {}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn one() {}\n}\n",
            ),
        ];
        for (path, text, expected) in cases {
            assert_eq!(
                source(path, text).without_tests(|test| test.title == "test_cut"),
                expected
            );
        }
    }

    #[test]
    fn a_test_of_constants_observes_nothing() {
        let cases = [
            ("test_a.py", "def test_a():\n    assert 1 == 2\n", true),
            ("test_a.py", "def test_a(self):\n    self.assertTrue(False)\n", true),
            ("test_a.py", "def test_a():\n    assert add(1, 1) == 2\n", false),
            ("a.test.js", "it('a', () => { expect(1).toBe(2) })", true),
            (
                "a_test.go",
                "package a\nfunc TestA(t *testing.T) { t.Fatal(\"no\") }",
                true,
            ),
            ("lib.rs", "#[test]\nfn a() { assert_eq!(add(1, 1), 2) }", false),
        ];
        for (path, text, expected) in cases {
            let source = source(path, text);
            assert_eq!(source.observes_nothing(&source.tests()[0]), expected, "{text}");
        }
    }
}
