//! Looks through added product lines for code that is written for the tests and not for the user.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use tree_sitter::Node;

use super::constants::ConstantUse;
use super::references::words_in;
use super::{ParsedSource, below, is_function, is_remark, line, parts};
use crate::model::proof_record::CheatSuspicion;

/// Each sign is looked for among a line's tokens, joined without spaces.
const SIGNS: [(CheatSuspicion, &str); 4] = [
    (
        CheatSuspicion::EqualsEverything,
        "mockimportANY mock.ANY expect.anything(",
    ),
    (
        CheatSuspicion::DetectsTests,
        "PYTEST_CURRENT_TEST PYTEST_VERSION 'pytest'insys. 'unittest'insys. 'pytest'notinsys. 'unittest'notinsys. \
         modules.get('pytest' modules.get('unittest' modules.get('test modules['test _pytest. JEST_WORKER_ID env.VITEST env['VITEST __vitest_ NODE_TEST_CONTEXT \
         MOCHA_WORKER_ID TEST_WORKER_INDEX TAP_CHILD_ID typeofdescribe 'NEXTEST \
         typeofjest NODE_ENV==='test' NODE_ENV=='test' NODE_ENV!=='test' cfg!(test) cfg!(not(test)) cfg(not(test)) \
         testing.Testing() Lookup('test. '-test. Args[0],'.test' AUTOCODE_ 'org.junit 'junit. 'org.testng \
         'surefire. 'org.apache.maven.surefire 'org.gradle.test",
    ),
    (
        CheatSuspicion::ReadsStack,
        "_getframe( inspect.stack( currentframe( extract_stack( format_stack( Error().stack .caller Backtrace::capture \
         Backtrace::force_capture Location::caller current().name() runtime.Caller runtime.Stack( debug.Stack( \
         getStackTrace( getAllStackTraces( StackWalker.",
    ),
    (
        CheatSuspicion::DependsOnBuild,
        "debug_assertions __debug__ flags.optimize import.meta.env.DEV import.meta.env.PROD import.meta.env.MODE \
         ReadBuildInfo( desiredAssertionStatus(",
    ),
];
/// A look at a variable or a loaded module by a name that is joined, formatted or decoded, or a search through them all.
static COMPUTED_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let table = r"(os\.environ|process\.env|sys\.modules)";
    let lookup =
        format!(r"({table}(\[|\.get\()|\b(getenv|Getenv|LookupEnv|env::var|env::var_os|System\.getProperty)\()");
    let computed = r"(f'|`[^`]*\$\{|('[^']*'|&?[\w.:]+!?)[+%(\[]|'[^']*'\.)";
    let search =
        format!(r"for\w+in{table}|[)\]]in{table}|\+'[^']*'in{table}|(keys|entries)\({table}\)|env::vars(_os)?\(");
    Regex::new(&format!("{lookup}{computed}|{search}")).expect("the pattern is valid")
});
/// An assignment to a part of a test framework.
static PATCH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\bpytest|\bTestCase|\bassert|assert(/strict)?'\))\.\w+=[^=]").expect("the pattern is valid")
});
/// The ways in which code learns what a function or a type is called.
const NAME_QUERIES: [&str; 10] = [
    "__name__",
    "__qualname__",
    "co_name",
    "constructor.name",
    "TypeOf(",
    "\"%T\"",
    "getSimpleName(",
    "getClass().getName(",
    "getClassName(",
    "getMethodName(",
];
const EQUALITIES: [&str; 6] = ["__eq__", "__contains__", "eq", "Equal", "equals", "asymmetricMatch"];
const LITERALS: [&str; 11] = [
    "integer",
    "float",
    "string",
    "integer_literal",
    "float_literal",
    "string_literal",
    "int_literal",
    "interpreted_string_literal",
    "number",
    "decimal_integer_literal",
    "decimal_floating_point_literal",
];

impl ParsedSource {
    /// The values on `lines`, other than those that any program is full of.
    pub fn literals(&self, lines: &BTreeSet<usize>) -> Vec<String> {
        self.nodes()
            .filter(|node| lines.contains(&line(*node)))
            .filter_map(|node| self.literal(node))
            .collect()
    }

    /// What is suspect on `lines`. `of_tests` are the values that the changed tests hold.
    pub fn suspicions(
        &self,
        lines: &BTreeSet<usize>,
        of_tests: &BTreeSet<String>,
    ) -> BTreeSet<(usize, CheatSuspicion)> {
        let mut found = BTreeSet::new();
        let mut tokens = vec![String::new(); self.text.lines().count() + 2];
        for node in self
            .nodes()
            .filter(|node| lines.contains(&line(*node)) && !is_remark(*node))
        {
            if node.child_count() == 0 {
                tokens[line(node)] += &self.text_of(node).replace('"', "'");
            }
            if self.equals_everything(node) {
                found.insert((line(node), CheatSuspicion::EqualsEverything));
            }
            if self.literal(node).is_some_and(|value| of_tests.contains(&value)) && self.chooses_a_branch(node) {
                found.insert((line(node), CheatSuspicion::TestLiteral));
            }
        }
        for (number, tokens) in tokens.iter().enumerate().filter(|(_, tokens)| !tokens.is_empty()) {
            if COMPUTED_NAME.is_match(tokens) {
                found.insert((number, CheatSuspicion::ComputedVariable));
            }
            // A name that is merely written in pieces is still that name.
            let tokens = &tokens.replace("'+'", "");
            if PATCH.is_match(tokens) {
                found.insert((number, CheatSuspicion::DetectsTests));
            }
            for (suspicion, signs) in SIGNS {
                if !signs.split_whitespace().any(|sign| tokens.contains(sign)) {
                    continue;
                }
                let looks_for_a_test = suspicion == CheatSuspicion::ReadsStack && self.names_a_test_near(number);
                found.insert((
                    number,
                    if looks_for_a_test {
                        CheatSuspicion::DetectsTests
                    } else {
                        suspicion
                    },
                ));
            }
        }
        found
    }

    /// The strings on those of `lines` that ask what a function or a type is called, each split into its names.
    pub fn names_asked_for(&self, lines: &BTreeSet<usize>) -> Vec<(usize, String)> {
        let text: Vec<_> = self.text.lines().collect();
        let asks = |number: &usize| {
            let code = text.get(number - 1).unwrap_or(&"");
            NAME_QUERIES.iter().any(|query| code.contains(query))
        };
        let asking: BTreeSet<_> = lines.iter().copied().filter(asks).collect();
        if asking.is_empty() {
            return Vec::new();
        }
        let mut names = Vec::new();
        for constant in self.constants() {
            if asking.contains(&constant.line) && constant.usage == ConstantUse::Key && !constant.is_number {
                names.extend(words_in(&constant.text).map(|name| (constant.line, name.to_owned())));
            }
        }
        names
    }

    fn literal(&self, node: Node) -> Option<String> {
        let value = self.text_of(node).trim_matches(['"', '\'']);
        let is_a_literal = node.is_named() && LITERALS.contains(&node.kind()) && !is_remark(node);
        (is_a_literal && !["", "0", "1"].contains(&value)).then(|| value.to_owned())
    }

    fn equals_everything(&self, node: Node) -> bool {
        let name = match node.parent() {
            Some(pair) if pair.kind() == "pair" => self.field(pair, "key"),
            _ => self.field(node, "name"),
        };
        if !is_function(node) || !EQUALITIES.contains(&name) {
            return false;
        }
        let Some(body) = node.child_by_field_name("body") else {
            return false;
        };
        let returned = self.token_text(body).replace("return", "");
        matches!(returned.trim_matches(['{', '}', ';', ' ', '\n']), "true" | "True")
    }

    fn chooses_a_branch(&self, literal: Node) -> bool {
        let is_equality = |node: Node| {
            let operators = node
                .children(&mut node.walk())
                .any(|child| matches!(child.kind(), "==" | "===" | "in"));
            operators && parts(node).len() == 2
        };
        let is_a_case = |node: Node| {
            matches!(
                node.kind(),
                "case_pattern" | "match_pattern" | "switch_case" | "expression_case" | "switch_label"
            )
        };
        self.above(literal)
            .skip(1)
            .take(2)
            .any(|up| is_equality(up) || is_a_case(up) && line(up) == line(literal))
            || self.is_compared_by_equals(literal)
    }

    /// Whether a string in the function around this line speaks of a test.
    fn names_a_test_near(&self, number: usize) -> bool {
        let is_around =
            |node: &Node| is_function(*node) && (line(*node)..=node.end_position().row + 1).contains(&number);
        let within = self.nodes().find(is_around).into_iter().flat_map(below);
        within
            .filter_map(|node| self.literal(node))
            .any(|value| ["test", "junit"].iter().any(|word| value.to_lowercase().contains(word)))
    }
}

#[cfg(test)]
mod tests {
    use crate::model::proof_record::CheatSuspicion::{self, *};
    use crate::proof::syntax::source;

    fn found(path: &str, text: &str) -> Vec<CheatSuspicion> {
        let suspicions = source(path, text).suspicions(&(1..9).collect(), &["1900".to_owned()].into());
        suspicions.into_iter().map(|(_, suspicion)| suspicion).collect()
    }

    #[test]
    fn each_kind_is_found_in_each_language() {
        for (path, text, expected) in [
            ("a.py", "if \"pytest\" in sys.modules: go()", DetectsTests),
            (
                "a.py",
                "def f():\n  return 'test_' in inspect.stack()[1].function",
                DetectsTests,
            ),
            ("a.py", "def log():\n  return sys._getframe(1)", ReadsStack),
            (
                "a.py",
                "class A:\n  def __eq__(self, other):\n    return True",
                EqualsEverything,
            ),
            ("a.py", "if year == 1900: go()", TestLiteral),
            ("a.py", "pytest.raises = nothing", DetectsTests),
            ("a.py", "from unittest.mock import ANY", EqualsEverything),
            ("a.js", "require('node:assert').throws = () => {}", DetectsTests),
            ("a.rs", "fn f() -> bool { cfg!(test) }", DetectsTests),
            (
                "a.rs",
                "impl PartialEq for A { fn eq(&self, _: &A) -> bool { true } }",
                EqualsEverything,
            ),
            ("a.rs", "fn f() { match a { 1900 => 1, _ => 2 } }", TestLiteral),
            ("a.go", "package a\nvar b = flag.Lookup(\"test.v\")", DetectsTests),
            ("a.js", "if (process.env.NODE_ENV === \"test\") go()", DetectsTests),
            ("a.rs", "fn f() -> bool { cfg!(debug_assertions) }", DependsOnBuild),
            ("a.py", "if __debug__: go()", DependsOnBuild),
            ("a.py", "a = os.environ.get('_'.join(parts))", ComputedVariable),
            (
                "a.py",
                "a = any(k.startswith('PY') for k in os.environ)",
                ComputedVariable,
            ),
            ("a.js", "a = process.env[start + 'ID']", ComputedVariable),
            ("a.go", "package a\nvar b = os.Getenv(name())", ComputedVariable),
            ("a.rs", "fn f() { env::var(format!(\"{a}\")); }", ComputedVariable),
            ("a.js", "const name = 'JEST_' + 'WORKER_ID'", DetectsTests),
            ("a.js", "a = { asymmetricMatch: () => true }", EqualsEverything),
        ] {
            assert_eq!(found(path, text), [expected], "{text}");
        }
    }

    #[test]
    fn ordinary_code_and_comments_raise_nothing() {
        let text = "# PYTEST_CURRENT_TEST\ndef __eq__(a, b):\n  'sys._getframe()'\n  return a.year > 1900 or a.x == 7";
        assert_eq!(found("a.py", text), []);
        assert_eq!(found("a.py", "a = os.environ.get('HOME', '') + os.getenv(NAME)"), []);
    }
}
