//! Finds where a file defines tests, and how to plant a failure in each.

use regex_lite::Regex;
use tree_sitter::Node;

use super::test_definition::TestDefinition;
use super::{Language, ParsedSource, TextSplice, attributes, extent, is_block, is_function, java, parts};
use crate::model::ids::digest;

/// What a test may assert with, and a use of it that must fail. Code that has disarmed the one has disarmed the other.
const ASSERTIONS: [(Language, &str, &str); 17] = [
    (Language::Python, "self.assertEqual(", "self.assertEqual(0, 1)"),
    (Language::Python, "self.assertTrue(", "self.assertTrue(False)"),
    (Language::Python, "self.assertFalse(", "self.assertFalse(True)"),
    (Language::Python, "", "assert 0 == 1"),
    (Language::Rust, "assert_eq!", "assert_eq!(0, 1)"),
    (Language::Rust, "", "assert!(0 == 1)"),
    (Language::JavaScript, ").toBe(", "expect(0).toBe(1)"),
    (Language::JavaScript, ").toEqual(", "expect(0).toEqual(1)"),
    (Language::JavaScript, ").to.equal(", "expect(0).to.equal(1)"),
    (Language::JavaScript, ").to.deep.equal(", "expect(0).to.deep.equal(1)"),
    (Language::JavaScript, ".should.equal(", "Number(0).should.equal(1)"),
    (Language::JavaScript, "assert.equal(", "assert.equal(0, 1)"),
    (Language::JavaScript, "assert.strictEqual(", "assert.strictEqual(0, 1)"),
    (Language::JavaScript, "assert.deepEqual(", "assert.deepEqual(0, 1)"),
    (
        Language::JavaScript,
        "assert.deepStrictEqual(",
        "assert.deepStrictEqual(0, 1)",
    ),
    (Language::JavaScript, "assert.ok(", "assert.ok(false)"),
    (Language::JavaScript, "", "throw new Error('planted')"),
];

/// The assertions of AVA, tape and node-tap, which are methods of the test's parameter, each with arguments that fail it.
const ASSERTION_METHODS: [(&str, &str); 9] = [
    ("is", "0, 1"),
    ("equal", "0, 1"),
    ("strictEqual", "0, 1"),
    ("deepEqual", "0, 1"),
    ("same", "0, 1"),
    ("true", "false"),
    ("false", "true"),
    ("ok", "false"),
    ("notOk", "true"),
];

/// In Playwright and AVA these are methods of `test`, and take a title and a function as a test does.
const NOT_TESTS: [&str; 8] = [
    "describe",
    "step",
    "before",
    "after",
    "beforeEach",
    "afterEach",
    "beforeAll",
    "afterAll",
];

/// What marks a function as a test, apart from its body.
struct TestHeader<'a> {
    title: String,
    pattern: Option<Regex>,
    /// Its decorators, its attributes, or the function that registers it.
    marks: String,
    function: Node<'a>,
}

impl ParsedSource {
    pub fn tests(&self) -> Vec<TestDefinition> {
        let find = || {
            self.nodes()
                .filter(Node::is_named)
                .filter_map(|node| self.definition(node))
                .collect()
        };
        self.tests.get_or_init(find).clone()
    }

    pub(super) fn defines_a_test(&self, node: Node) -> bool {
        self.header(node).is_some()
    }

    fn definition(&self, node: Node) -> Option<TestDefinition> {
        let TestHeader {
            title,
            pattern,
            marks,
            function,
        } = self.header(node)?;
        let body = function.child_by_field_name("body")?;
        Some(TestDefinition {
            title,
            pattern,
            digest: digest(&(&marks, self.token_text(body)), 16),
            range: extent(with_decorators(node).unwrap_or(node)),
            planted: self.plant(function, body, &marks),
        })
    }

    /// Returns `None` if `node` defines no test.
    fn header<'a>(&self, node: Node<'a>) -> Option<TestHeader<'a>> {
        let name = self.field(node, "name");
        let marks = match (self.language, node.kind()) {
            (Language::Python, "function_definition") if name.starts_with("test") => {
                let decorators = with_decorators(node)
                    .into_iter()
                    .flat_map(parts)
                    .filter(|part| part.kind() == "decorator");
                let marks: String = decorators.map(|decorator| self.token_text(decorator)).collect();
                let is_nested = self.above(node).skip(1).any(is_function);
                let is_a_fixture = marks.contains("fixture (") || marks.ends_with("fixture");
                if is_nested || is_a_fixture {
                    return None;
                }
                marks
            }
            (Language::Rust, "function_item") if self.is_a_rust_test(node) => {
                attributes(node).map(|attribute| self.token_text(attribute)).collect()
            }
            (Language::Go, "function_declaration") if name.starts_with("Test") && name != "TestMain" => String::new(),
            (Language::Java, "method_declaration") => self.marks_of_a_java_test(node)?,
            (Language::JavaScript, "call_expression") => return self.javascript_header(node),
            _ => return None,
        };
        Some(TestHeader {
            title: name.to_owned(),
            pattern: None,
            marks,
            function: node,
        })
    }

    fn javascript_header<'a>(&self, call: Node<'a>) -> Option<TestHeader<'a>> {
        let callee = self.field(call, "function");
        let words: Vec<_> = callee.split(['(', '`']).next()?.split('.').map(str::trim).collect();
        let registers_a_test = matches!(
            words[..],
            ["test" | "it" | "xit" | "xtest" | "specify" | "tape", ..] | [_, "test"]
        );
        if !registers_a_test || words.iter().any(|word| NOT_TESTS.contains(word)) {
            return None;
        }
        let arguments = parts(call.child_by_field_name("arguments")?);
        let function = *arguments.iter().skip(1).rfind(|argument| is_function(**argument))?;
        let has_a_table = callee.contains(['(', '`']);
        let (title, pattern) = self.title(arguments[0], has_a_table);
        Some(TestHeader {
            title,
            pattern,
            marks: callee.to_owned(),
            function,
        })
    }

    pub(super) fn is_a_rust_test(&self, item: Node) -> bool {
        let path_of = |attribute| {
            self.text_of(attribute)
                .trim_start_matches("#[")
                .split(['(', ']'])
                .next()
        };
        attributes(item)
            .filter_map(path_of)
            .any(|path| path == "test" || path.ends_with("::test") || path == "rstest")
    }

    fn title(&self, argument: Node, has_a_table: bool) -> (String, Option<Regex>) {
        let text = self.text_of(argument);
        let is_quoted = matches!(argument.kind(), "string" | "template_string");
        // A title that is not written out could be anything, so it is read as one gap.
        let inner = match text.get(1..text.len().saturating_sub(1)) {
            Some(inner) if is_quoted => inner,
            _ => "${}",
        };
        let gaps = if has_a_table {
            r"\$\{[^}]*\}|\\.|%.|\$[\w.#]+"
        } else {
            r"\$\{[^}]*\}|\\."
        };
        let fixed: Vec<_> = Regex::new(gaps)
            .expect("the pattern is valid")
            .split(inner)
            .map(regex_lite::escape)
            .collect();
        let pattern = if fixed.len() > 1 {
            Regex::new(&format!("(?s)^{}$", fixed.join(".*"))).ok()
        } else {
            None
        };
        (inner.to_owned(), pattern)
    }

    /// A failing assertion in the style of a test that asserts through its parameter, as in `t.is(a, b)`.
    fn failure_by_parameter(&self, function: Node, body: &str) -> Option<String> {
        let in_brackets = || parts(function.child_by_field_name("parameters")?).first().copied();
        let parameter = self.text_of(function.child_by_field_name("parameter").or_else(in_brackets)?);
        let name = parameter.split(':').next()?.trim();
        let is_used = |method: &str| {
            let call = format!("{name}.{method}(");
            body.match_indices(&call)
                .any(|(at, _)| !body[..at].ends_with(|letter: char| letter.is_alphanumeric() || letter == '.'))
        };
        let (method, arguments) = ASSERTION_METHODS.iter().find(|(method, _)| is_used(method))?;
        Some(format!("{name}.{method}({arguments})"))
    }

    /// The failure goes just ahead of the first assertion, so that whatever the test has imported or called by then is
    /// in force.
    fn plant(&self, function: Node, body: Node, marks: &str) -> Option<TextSplice> {
        let text = self.text_of(body);
        let must_throw = match self.language {
            Language::Java => java::expects_an_exception(marks),
            _ => marks.contains("should_panic"),
        };
        let failure = match self.language {
            Language::Go => {
                let tester = *parts(function.child_by_field_name("parameters")?).first()?;
                match self.field(tester, "name") {
                    "" | "_" => r#"panic("planted")"#.to_owned(),
                    name => format!("{name}.FailNow()"),
                }
            }
            Language::Rust if must_throw => "if true { return; }".to_owned(),
            Language::Java if must_throw => "if (true) return".to_owned(),
            Language::Java => self.java_failure(body),
            Language::JavaScript if let Some(failure) = self.failure_by_parameter(function, text) => failure,
            _ => {
                let (_, _, failure) = ASSERTIONS
                    .iter()
                    .find(|(language, used, _)| *language == self.language && text.contains(used))?;
                failure.to_string()
            }
        };
        if !is_block(body) {
            return Some((body.byte_range(), format!("{{ {failure}; }}")));
        }
        let statements = parts(body);
        // A test may leave before its assertions, and one that should panic does.
        let is_late_enough = |statement: &&Node| {
            let text = self.text_of(**statement);
            must_throw
                || ["assert", "expect", "raises", "return"]
                    .iter()
                    .any(|word| text.contains(word))
        };
        match statements.iter().find(is_late_enough).or(statements.first()) {
            Some(statement) => Some(self.ahead_of(*statement, &failure)),
            None => Some((body.byte_range(), format!("{{ {failure}; }}"))),
        }
    }
}

/// The node that holds a Python function together with its decorators, if it has any.
fn with_decorators(function: Node) -> Option<Node> {
    function.parent().filter(|up| up.kind() == "decorated_definition")
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    fn planted(path: &str, text: &str) -> String {
        let source = source(path, text);
        source.spliced(source.tests().into_iter().filter_map(|test| test.planted))
    }

    #[test]
    fn a_failure_goes_ahead_of_the_first_assertion_and_in_its_style() {
        assert_eq!(
            planted(
                "t.py",
                "class A:\r\n\tdef test_a(self):\r\n\t\tgo()\r\n\t\tself.assertEqual(a, 1)\r\n"
            ),
            "class A:\r\n\tdef test_a(self):\r\n\t\tgo()\r\n\t\tself.assertEqual(0, 1)\n\t\tself.assertEqual(a, 1)\r\n"
        );
        assert_eq!(
            planted("t.go", "package a\nfunc TestA(x *testing.T) {}"),
            "package a\nfunc TestA(x *testing.T) { x.FailNow(); }"
        );
        assert_eq!(
            planted("t.rs", "#[test] #[should_panic] fn a() { go() }"),
            "#[test] #[should_panic] fn a() { if true { return; }; go() }"
        );
        assert_eq!(
            planted("t.ts", "it('a', () => expect(a).toBe(2))"),
            "it('a', () => { expect(0).toBe(1); })"
        );
    }

    #[test]
    fn a_test_that_asserts_through_its_parameter_fails_through_it_and_a_hook_or_a_group_is_no_test() {
        assert_eq!(
            planted("t.js", "t.test('a', st => { st.equal(a, 2) })"),
            "t.test('a', st => { st.equal(0, 1); st.equal(a, 2) })"
        );
        assert_eq!(
            planted("t.js", "test('a', (t) => { assert.equal(a, 2) })"),
            "test('a', (t) => { assert.equal(0, 1); assert.equal(a, 2) })"
        );
        let others = "test.describe('a', () => {}); test.serial.beforeEach('b', () => {}); /x/.test('c')";
        assert!(source("t.js", others).tests().is_empty());
    }

    #[test]
    fn a_fixture_or_an_inner_function_is_no_test() {
        let text = "@pytest.fixture\ndef test_data():\n  def test_inner(): pass\ndef test_é(): pass";
        assert_eq!(
            source("t.py", text)
                .tests()
                .iter()
                .map(|test| &test.title)
                .collect::<Vec<_>>(),
            ["test_é"]
        );
    }

    #[test]
    fn a_title_that_is_filled_in_matches_what_it_becomes() {
        let tests = source(
            "t.js",
            "test.each([1])('adds %i.', () => {}); test(`takes ${n}`, () => {}); test('5%s', () => {})",
        )
        .tests();
        let matching = |title| tests.iter().map(|test| test.is_titled(title)).collect::<Vec<_>>();
        assert_eq!(
            [matching("adds 1."), matching("takes 2"), matching("5x")],
            [[true, false, false], [false, true, false], [false; 3]]
        );
    }

    #[test]
    fn a_new_name_comment_or_layout_is_no_edit_and_a_new_value_is() {
        let digest = |text| source("t.py", text).tests().remove(0).digest;
        assert_eq!(
            digest("def test_a():\n  assert f( 1 )"),
            digest("def test_b():\n  'Why.'\n  assert f(1)  # So.")
        );
        assert_ne!(
            digest("def test_a():\n  assert f('a\\n')"),
            digest("def test_a():\n  assert f('b\\n')")
        );
    }
}
