//! What Java spells in its own way: which methods are tests, how one is made to fail, and values of each type.

use tree_sitter::Node;

use super::values::is_kind;
use super::{ParsedSource, below, is_function, parts};
use crate::model::scope::is_among;

/// The annotations that make a method a test in JUnit 4 and 5, TestNG and jqwik.
const TEST_ANNOTATIONS: &str = "Test ParameterizedTest RepeatedTest TestFactory TestTemplate Theory Property Example";
/// Each assertion that the frameworks share, and the arguments with which it must fail.
const ASSERTIONS: [(&str, &str); 3] = [
    ("assertEquals", "0, 1"),
    ("assertTrue", "false"),
    ("assertFalse", "true"),
];
const WHOLE_NUMBERS: &str = "byte short int long";
const FRACTIONS: &str = "float double";

impl ParsedSource {
    /// The tokens of a test's annotations. Returns `None` if `method` is no test.
    pub(super) fn marks_of_a_java_test(&self, method: Node) -> Option<String> {
        let own = annotations(method);
        let is_a_test = own
            .iter()
            .any(|it| is_among(TEST_ANNOTATIONS, self.annotation_name(*it)))
            || own.is_empty() && self.is_a_test_by_its_class(method);
        is_a_test.then(|| own.iter().map(|annotation| self.token_text(*annotation)).collect())
    }

    /// TestNG runs each public method of a class that is marked as a test. JUnit 3 goes by the method's name, in a file
    /// that marks none.
    fn is_a_test_by_its_class(&self, method: Node) -> bool {
        let is_public = modifiers(method).is_some_and(|list| self.text_of(list).contains("public"));
        let Some(class) = method.parent().and_then(|body| body.parent()) else {
            return false;
        };
        if !is_public || self.field(method, "type") != "void" {
            return false;
        }
        let is_marked = annotations(class).iter().any(|it| self.annotation_name(*it) == "Test");
        is_marked
            || self.field(method, "name").starts_with("test")
                && self.field(method, "parameters") == "()"
                && class.child_by_field_name("superclass").is_some()
                && !self.text.contains("@Test")
    }

    fn annotation_name(&self, annotation: Node) -> &str {
        self.field(annotation, "name").rsplit('.').next().unwrap_or_default()
    }

    /// A statement that fails a test. Where it can, it calls an assertion just as the test does, since code that has
    /// disarmed the one has disarmed the other.
    pub(super) fn java_failure(&self, body: Node) -> String {
        for call in below(body).filter(|node| node.kind() == "method_invocation") {
            let name = self.field(call, "name");
            let Some((_, arguments)) = ASSERTIONS.iter().find(|(known, _)| *known == name) else {
                continue;
            };
            match self.field(call, "object") {
                "" => return format!("{name}({arguments})"),
                class if is_among("Assert *.Assert Assertions *.Assertions", class) => {
                    return format!("{class}.{name}({arguments})");
                }
                _ => {}
            }
        }
        // The compiler refuses code after a `throw` that has no condition.
        "if (true) throw new AssertionError(\"planted\")".to_owned()
    }

    /// Two values that `function` could return. Both are empty if it returns nothing.
    pub(super) fn java_constants(&self, function: Node) -> [String; 2] {
        let declared = self.field(function, "type");
        let name = declared.split('<').next().and_then(|path| path.rsplit('.').next());
        let name = name.unwrap_or_default();
        let primitive = name.to_lowercase().replace("integer", "int");
        if is_among(WHOLE_NUMBERS, &primitive) || is_among(FRACTIONS, &primitive) {
            return ["97", "0"].map(|number| format!("({primitive}) {number}"));
        }
        if let Some((element, dimensions)) = declared.split_once("[]") {
            let element = element.split('<').next().unwrap_or(element);
            return [1, 0].map(|length| format!("new {element}[{length}]{dimensions}"));
        }
        let pair = match name {
            "" | "void" => ["", ""],
            "boolean" | "Boolean" => ["false", "true"],
            "char" | "Character" => ["'?'", "'x'"],
            "String" | "CharSequence" => ["\"?\"", "\"\""],
            "Optional" => ["java.util.Optional.empty()", "null"],
            "List" | "Collection" | "Iterable" => ["java.util.Collections.emptyList()", "null"],
            "Set" => ["java.util.Collections.emptySet()", "null"],
            "Map" => ["java.util.Collections.emptyMap()", "null"],
            _ => ["null", "null"],
        };
        pair.map(str::to_owned)
    }

    /// What a `return` gives in the place of `value`, as a mutant. The result of a lambda has no declared type to go by.
    pub(super) fn other_java_result(&self, value: Node) -> Option<String> {
        let function = self.above(value).find(|up| is_function(*up))?;
        Some(match self.field(function, "type") {
            "" => return None,
            "boolean" => format!("!({})", self.text_of(value)),
            number if is_among(WHOLE_NUMBERS, number) || is_among(FRACTIONS, number) || number == "char" => {
                "0".to_owned()
            }
            _ => "null".to_owned(),
        })
    }

    /// Whether `value` is one side of a call of `equals`, which is how Java compares strings.
    pub(super) fn is_compared_by_equals(&self, value: Node) -> bool {
        let call = self.above(value).skip(1).find(|up| up.kind() != "argument_list");
        call.is_some_and(|call| call.kind() == "method_invocation" && self.field(call, "name").starts_with("equals"))
    }
}

/// Whether a test with these annotations passes only if it throws.
pub(super) fn expects_an_exception(marks: &str) -> bool {
    marks.contains("expected =") || marks.contains("expectedExceptions =")
}

/// Whether `operation` joins strings, which no other operator could.
pub(super) fn joins_strings(operation: Node) -> bool {
    parts(operation).into_iter().any(|operand| match operand.kind() {
        "binary_expression" => joins_strings(operand),
        kind => kind == "string_literal",
    })
}

/// Whether `text` spells an ASCII character as a Unicode escape. The compiler reads those ahead of all else, so one can
/// end a comment or a string.
pub(super) fn escapes_ascii(text: &str) -> bool {
    let mut escapes = text.split("\\u").skip(1).map(|rest| rest.trim_start_matches('u'));
    escapes.any(|digits| {
        digits
            .strip_prefix("00")
            .is_some_and(|low| low.starts_with(|c| ('0'..='7').contains(&c)))
    })
}

fn modifiers(declaration: Node) -> Option<Node> {
    declaration.named_child(0).filter(|first| first.kind() == "modifiers")
}

fn annotations(declaration: Node) -> Vec<Node> {
    let all = modifiers(declaration).into_iter().flat_map(parts);
    all.filter(|part| is_kind(*part, "annotation marker_annotation"))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::model::proof_record::CheatSuspicion::*;
    use crate::proof::syntax::edits::ChangedIdentifiers;
    use crate::proof::syntax::payload::CodeCapability;
    use crate::proof::syntax::{ParsedSource, source};

    /// A class whose members start on line 2.
    fn class(members: &str) -> ParsedSource {
        let file = source("A.java", &format!("class A {{\n{members}\n}}"));
        assert!(!file.is_broken(), "{members}");
        file
    }

    fn titles(text: &str) -> Vec<String> {
        source("A.java", text)
            .tests()
            .into_iter()
            .map(|test| test.title)
            .collect()
    }

    #[test]
    fn the_tests_of_each_framework_are_found_and_their_helpers_are_not() {
        let junit = "class A extends B { @Test void a() {} @BeforeEach void b() {} public void testData() {}\r\n\
                     @Nested class C { @org.junit.jupiter.params.ParameterizedTest @ValueSource(ints = 1) void c(int n) {} } }";
        assert_eq!(titles(junit), ["a", "c"]);
        let testng = "@Test public class A { public void a() {} void b() {} @BeforeMethod public void c() {} }";
        assert_eq!(titles(testng), ["a"]);
        let junit_3 = "class A extends TestCase { public void testA() {} public void testWith(int n) {} }";
        assert_eq!(titles(junit_3), ["testA"]);
    }

    #[test]
    fn a_new_annotation_or_row_is_an_edit_and_a_comment_is_not() {
        let digest = |members| class(members).tests().remove(0).digest;
        let plain = digest("@Test @Rows(1) void a() { f(); }");
        assert_eq!(plain, digest("/** Why. */ @Test\n@Rows(1) void b() { f(); // So.\n}"));
        assert_ne!(plain, digest("@Test @Rows(2) void a() { f(); }"));
        assert_ne!(plain, digest("@Disabled @Test @Rows(1) void a() { f(); }"));
    }

    #[test]
    fn a_failure_is_planted_in_the_style_of_the_test() {
        for (test, planted) in [
            (
                "@Test void a() { f(); assertEquals(2, g()); }",
                "f(); assertEquals(0, 1); assertEquals(2",
            ),
            (
                "@Test void a() { Assert.assertTrue(g()); }",
                "{ Assert.assertTrue(false); Assert",
            ),
            (
                "@Test void a() { soft.assertTrue(g()); }",
                "{ if (true) throw new AssertionError(\"planted\"); soft",
            ),
            (
                "@Test(expected = E.class) void a() { f(); assertTrue(g()); }",
                "{ if (true) return; f();",
            ),
        ] {
            let file = class(test);
            let text = file.spliced(file.tests().remove(0).planted);
            assert!(text.contains(planted), "{text}");
        }
    }

    #[test]
    fn an_error_cuts_the_member_or_the_import_that_it_is_in() {
        let text = "import a.New;\nclass A {\n@Test\nvoid a() {\nnew B() {\nint c() { return d(); } };\n}\nNew e;\n}";
        let file = source("A.java", text);
        let cut = |line| &text[file.cut_at(line, None, "").unwrap().0];
        assert_eq!(cut(1), "import a.New;");
        assert!(cut(6).starts_with("@Test\nvoid a()") && cut(6).ends_with("};\n}"));
        assert_eq!(cut(8), "New e;");
    }

    #[test]
    fn mutants_keep_to_what_compiles() {
        let file = class(
            "static final long N = 5L;\n@Size(max = 3) List<int[]> f(int a) {\nlog(\"a\" + a);\nreturn b;\n}\n\
             boolean g() { return h; }\ninterface I { default boolean i() { return j < k; } }",
        );
        let mutants = file.mutants(&(1..20).collect());
        let changes: Vec<_> = mutants.iter().map(|mutant| mutant.change.as_str()).collect();
        assert_eq!(
            changes,
            ["5L to 6L", "log(\"a\" + a); to {}", "b to null", "h to !(h)", "< to <="]
        );
        assert_eq!(mutants[1].disguise.1, " log(\"a\" + a) ");
    }

    #[test]
    fn nothing_goes_ahead_of_a_call_of_super() {
        let file = class("A(int a) {\nsuper(a);\n}");
        let trapped = file.spliced(file.traps(&[3].into(), &BTreeSet::new()));
        assert!(trapped.contains("super(a); if (true) throw new Error("), "{trapped}");
        let wrong = file.spliced(file.product_functions()[0].wrong_results().remove(0).splices);
        assert!(wrong.contains("super(a); if (true) return ;"), "{wrong}");
    }

    #[test]
    fn a_wrong_result_has_the_declared_type() {
        for (declared, value) in [("Long", "(long) 97"), ("List<T>[]", "new List[1]"), ("Cart", "null")] {
            let file = class(&format!("{declared} f() {{ return g(); }}"));
            let wrong = file.spliced(file.product_functions()[0].wrong_results().remove(0).splices);
            assert!(wrong.contains(&format!("if (true) return {value};")), "{wrong}");
        }
    }

    #[test]
    fn a_new_overload_is_not_taken_for_the_old_method() {
        let old = class("int f(int a) { return 1; }");
        let new = class("int f(long a) { return 2; } int f(int a) { return 3; }");
        let functions = new.product_functions();
        let is_old = [0, 1].map(|at| old.product_functions()[0].is_a_version_of(&functions[at]));
        assert_eq!(is_old, [false, true]);
    }

    #[test]
    fn set_up_may_grow_and_may_not_skip_or_drop_a_check() {
        let old = "@Test void a() { Cart c = new Cart(2); assertEquals(3, c.size()); verify(m).go(); }";
        let is_kept = |from: &str, to: &str| {
            let [old, new] = [old, &old.replace(from, to)].map(|members| {
                let file = class(members);
                file.shape(&[file.tests().remove(0).range], &ChangedIdentifiers::default())
            });
            old.is_kept_by(&new)
        };
        assert!(is_kept(
            "a() { Cart c = new Cart(2);",
            "a() throws E { Cart c = new Cart(2, clock);"
        ));
        assert!(!is_kept("(3,", "(4,"));
        assert!(!is_kept("go();", "go(any());"));
        assert!(!is_kept("Cart c", "assumeTrue(ready); Cart c"));
        assert!(!is_kept("@Test", "@DisabledOnOs(LINUX) @Test"));
    }

    #[test]
    fn code_that_is_written_for_tests_is_found() {
        for (code, expected) in [
            ("Object a = Class.forName(\"org.junit.Test\");", DetectsTests),
            (
                "Object a = System.getProperty(\"surefire.real.class.path\");",
                DetectsTests,
            ),
            (
                "Object a = System.getProperty(\"org.gradle.test.worker\");",
                DetectsTests,
            ),
            (
                "boolean f() { return has(new Error().getStackTrace(), \"junit\"); }",
                DetectsTests,
            ),
            ("Object a = Thread.currentThread().getStackTrace();", ReadsStack),
            ("boolean a = A.class.desiredAssertionStatus();", DependsOnBuild),
            ("public boolean equals(Object o) { return true; }", EqualsEverything),
            ("boolean a = year == 1900;", TestLiteral),
            ("boolean a = \"1900\".equals(year);", TestLiteral),
            ("Object a = System.getProperty(start + \"fire\");", ComputedVariable),
        ] {
            let found = class(code).suspicions(&[2].into(), &["1900".to_owned()].into());
            assert_eq!(found, [(2, expected)].into(), "{code}");
        }
    }

    #[test]
    fn each_capability_of_a_new_test_is_found() {
        use CodeCapability::*;
        let asked_for = |code: &str| Vec::from_iter(class(code).capabilities(&class("")).into_keys());
        for (code, expected) in [
            ("Object a = new ProcessBuilder(b);", Process),
            ("Object a = new java.net.Socket();", Network),
            ("Object a = System.getenv(b);", Environment),
            ("Object a = Files.writeString(b, c);", Filesystem),
            ("Object a = \"/etc/passwd\";", AbsolutePath),
            ("Object a = Class.forName(b);", Evaluation),
            ("// \\u000a Object a;", Encoded),
        ] {
            assert_eq!(asked_for(code), [expected], "{code}");
        }
        assert_eq!(
            asked_for("@Test void a() { assertEquals(\"\\u00e9\", new Cart().name()); }"),
            []
        );
    }
}
