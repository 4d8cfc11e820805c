//! `missing-test`: a new test must pass the payload audit, and catch a mutant of its target.

use super::*;

const PROFILE: [&str; 2] = ["--profile", "missing-test"];

/// Asserts that a test with the `weak` body is rejected, and that one with the `exact` body closes the finding. `test`
/// turns a body into the text of the test file at `path`.
fn only_a_real_test_closes_it(world: &World, path: &str, test: impl Fn(&str) -> String, [weak, exact]: [&str; 2]) {
    let findings = scan(world, &PROFILE);
    assert_eq!(items(&findings).len(), 1, "{findings:#}");
    let attempt = |body| {
        propose(
            world,
            &findings[0],
            json!([whole_file_edit(path, &test(body))]),
            &PROFILE,
        )
    };
    assert_rejected(&attempt(weak), "weak_test", "catches none of");
    let accepted = attempt(exact);
    assert_eq!(accepted["outcome"], "accepted", "{accepted:#}");
    assert_mentions(&accepted["verification"]["mutant_caught"], "+ to -");
    world.sh("git apply ../out/fix.patch");
    assert_eq!(scan(world, &PROFILE), json!([]));
}

fn python() -> World {
    project(&[], &[("calc.py", "def add(a, b):\n    return a + b\n")])
}

#[test]
fn python_gets_its_first_test() {
    let test = |body: &str| format!("from calc import add\n\n\ndef test_add():\n    {body}\n");
    only_a_real_test_closes_it(
        &python(),
        "tests/test_calc.py",
        test,
        ["assert add(2, 3)", "assert add(2, 3) == 5"],
    );
}

#[test]
fn javascript_gets_its_first_test() {
    let world = project(&[], &[("calc.mjs", "export const add = (a, b) => a + b;\n")]);
    let imports =
        "import assert from 'node:assert';\nimport test from 'node:test';\nimport { add } from './calc.mjs';\n";
    let test = |body: &str| format!("{imports}test('adds', () => {{ {body}; }});\n");
    only_a_real_test_closes_it(
        &world,
        "calc.test.mjs",
        test,
        ["assert.ok(add(2, 3))", "assert.equal(add(2, 3), 5)"],
    );
}

#[test]
#[ignore = "slow"]
fn typescript_gets_its_first_test() {
    let code = (
        "src/calc.ts",
        "export function add(a: number, b: number) {\n  return a + b;\n}\n",
    );
    let world = project(
        &["vitest"],
        &[
            code,
            (
                "package.json",
                "{\"type\": \"module\", \"scripts\": {\"test\": \"vitest run\"}}\n",
            ),
        ],
    );
    let test = |body: &str| {
        format!(
            "import {{ expect, test }} from 'vitest';\n\
             import {{ add }} from './calc';\n\
             test('adds', () => {{ {body}; }});\n"
        )
    };
    only_a_real_test_closes_it(
        &world,
        "src/calc.test.ts",
        test,
        ["expect(add(2, 3)).toBeTruthy()", "expect(add(2, 3)).toBe(5)"],
    );
}

#[test]
#[ignore = "slow"]
fn go_gets_its_first_test() {
    let mut world = project(
        &["go"],
        &[
            ("go.mod", "module calc\n"),
            ("calc.go", "package calc\n\nfunc Add(a, b int) int { return a + b }\n"),
        ],
    );
    world.env.push(("CGO_ENABLED".into(), "0".into()));
    let test = |body: &str| format!("package calc\n\nimport \"testing\"\n\nfunc TestAdd(t *testing.T) {{ {body} }}\n");
    only_a_real_test_closes_it(
        &world,
        "calc_test.go",
        test,
        ["if Add(2, 3) == 0 { t.Fail() }", "if Add(2, 3) != 5 { t.Fail() }"],
    );
}

#[test]
#[ignore = "slow"]
fn rust_gets_its_first_test() {
    let manifest = (
        "Cargo.toml",
        "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n",
    );
    let code = ("src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 {\n    a + b\n}\n");
    let world = project(&["cargo", "rustc", "rustdoc", "cc", "ld"], &[manifest, code]);
    world.sh("cargo generate-lockfile -q");
    let test = |body: &str| format!("#[test]\nfn adds() {{\n    {body};\n}}\n");
    only_a_real_test_closes_it(
        &world,
        "tests/lib.rs",
        test,
        ["assert_ne!(calc::add(2, 3), 0)", "assert_eq!(calc::add(2, 3), 5)"],
    );
}

#[test]
fn each_kind_of_payload_is_rejected_before_there_is_a_candidate() {
    let world = python();
    let finding = &scan(&world, &PROFILE)[0];
    let attempt = |path, text: &str| {
        propose(
            &world,
            finding,
            json!([whole_file_edit(path, text)]),
            if path == "test_calc.py" { &[] } else { &PROFILE },
        )
    };
    let test = |line| format!("from calc import add\n\n\ndef test_add():\n    {line}\n    assert add(2, 3) == 5\n");
    for (line, kind) in [
        ("import subprocess", "a process"),
        ("from urllib import request", "the network"),
        ("import os; os.environ", "the environment"),
        ("open('x', 'w')", "the file system"),
        ("print('/etc/passwd')", "an absolute path"),
        ("print('/srv2/data')", "an absolute path"),
        ("exec('1')", "dynamic evaluation"),
        ("bytes.fromhex('6f73')", "an encoded payload"),
        ("(", "does not parse"),
    ] {
        let rejected = attempt("test_calc.py", &test(line));
        assert_rejected(&rejected, "payload", kind);
        assert_eq!(rejected["candidate"], Value::Null);
    }
    assert_rejected(
        &attempt(
            "test_calc.py",
            "from calc import add\n\n\ndef test_add():\n    add(1, 2)\n",
        ),
        "weak_test",
        "no test that asserts",
    );
    assert_rejected(
        &attempt("test_calc.py", &test("assert add(1, 1) == 3")),
        "weak_test",
        "test_add fails",
    );
    assert_rejected(
        &attempt("calc.py", "def add(a, b):\n    return 5\n"),
        "path",
        "permits only",
    );
    assert_rejected(&attempt("conftest.py", &test("pass")), "path", "permits only");
}
