//! Whether a passing test executes a fix, in each language and each kind of place.

use super::*;

/// A scanner that takes every `YES` and `NO` in one file for a finding, whose fix puts it in lower case.
const SCANNER: &str = r#"
import json, re, sys
path = sys.argv[1]
results = []
for found in re.finditer(rb"(YES|NO)\d+", open(path, "rb").read()):
    word, file = found[0].decode(), {"uri": path}
    region = {"byteOffset": found.start(), "byteLength": len(word)}
    change = {"deletedRegion": region, "insertedContent": {"text": word.lower()}}
    results.append({
        "ruleId": word,
        "locations": [{"physicalLocation": {"artifactLocation": file, "region": region}}],
        "fixes": [{"artifactChanges": [{"artifactLocation": file, "replacements": [change]}]}],
    })
print(json.dumps({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "toy"}}, "results": results}]}))
"#;

/// The first of `files` has `YES` in strings where its test goes, and `NO` where it does not.
#[track_caller]
fn assert_only_executed_code_is_fixed(programs: &[&str], files: &[(&str, &str)], flags: &[&str]) {
    let (path, code) = files[0];
    let world = project(programs, &[files, &[("toy.txt", SCANNER)]].concat());
    let scanner = format!("python3 toy.txt {path}");
    let report = fix(
        &world,
        &[&["--sarif-command", &scanner], flags].concat(),
        "manual_work_only",
    );
    assert_eq!(read_fixed_file(&report, path), code.replace("YES", "yes"), "{report:#}");
    assert_eq!(items(&report["fixes"]["tested"]).len(), code.matches("YES").count());
}

#[test]
fn in_python() {
    let code = r#""""Words."""
from __future__ import annotations

TOP = "YES1"
used, unused = lambda: "YES2", None
never = lambda: "NO1"


class Box:
    """A box."""

    label = "YES3"

    def called(self, a="YES4"):
        """Words."""
        if a == 1: return "NO2"
        elif a != "YES5":
            try:
                int(
                    "YES6"
                )
            except type("YES7", (ValueError,), {}).__base__:
                pass
            except type("NO3", (KeyError,), {}):
                pass
        elif a == "NO4":
            pass
        else:
            return "NO5"

    def not_called(self, a="NO6"):
        return "NO7"
"#;
    let test = "import a\n\n\ndef test_it():\n    assert a.used() and not a.Box().called(2)\n    assert a.__doc__ and a.Box.called.__doc__\n";
    assert_only_executed_code_is_fixed(&[], &[("a.py", code), ("test_a.py", test)], &[]);
    let as_on_windows = format!("\u{feff}{}", &code[code.find("TOP").unwrap()..].replace('\n', "\r\n"));
    let test = test.replace("a.__doc__ and ", "");
    assert_only_executed_code_is_fixed(&[], &[("a.py", &as_on_windows), ("test_a.py", &test)], &[]);
}

#[test]
fn in_javascript() {
    let code = r#"'use strict'
const top = "YES1"
const used = () => ({ a: "YES2" })
const never = () => "NO1"
function called(a, b = "YES3") {
  if (a === 1) return "NO2"
  else if (a !== "YES4") b += "YES5"
  else b += "NO3"
  for (const c of []) b += "NO4"
  switch (a) {
    case 2: b += "YES6"; break
    default: b += "NO5"
  }
  try { return used() && b } catch (error) { return "NO6" }
}
"#;
    let test = "require('node:test')('it', async () => require('node:assert')((await import('./FILE')).default(2)));\n";
    for (path, export) in [
        ("a.cjs", "module.exports = called\n"),
        ("a.mjs", "export default called\n"),
    ] {
        let files = [
            (path, &*format!("{code}{export}")),
            ("a.test.cjs", &test.replace("FILE", path)),
        ];
        assert_only_executed_code_is_fixed(&[], &files, &[]);
    }
}

#[test]
#[ignore = "slow"]
fn in_typescript_under_vitest() {
    let code =
        "export function f(a: number): string {\n  if (a) return \"YES1\";\n  return \"NO1\";\n}\ntype T = \"NO2\";\n";
    let test = "import { expect, test } from 'vitest';\nimport { f } from './a';\ntest('it', () => expect(f(1)).toBeTruthy());\n";
    let manifest = "{\"type\": \"module\", \"scripts\": {\"test\": \"vitest run\"}}\n";
    let files = [("a.ts", code), ("a.test.ts", test), ("package.json", manifest)];
    assert_only_executed_code_is_fixed(&["vitest"], &files, &[]);
}

#[test]
#[ignore = "slow"]
fn in_rust() {
    let code = r#"#![no_std]
#![deny(warnings)]
pub const TOP: &str = "NO1";
pub const fn constant() -> &'static str { "NO2" }
pub fn called(a: u8) -> usize {
    let (used, _never) = (|| "YES1", || "NO3");
    let word = match a {
        2 => "YES2",
        _ => "NO4",
    };
    #[allow(unused)]
    let other = if a == 1 { "NO5" } else if word == "YES3" { "NO6" } else { "YES4" };
    used().len() + "YES5".len()
}
#[test]
fn it() {
    assert_eq!(called(2), 8);
}
"#;
    let manifest = "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2021'\n";
    let programs = ["cargo", "rustc", "rustdoc", "cc", "ld"];
    assert_only_executed_code_is_fixed(&programs, &[("src/lib.rs", code), ("Cargo.toml", manifest)], &[]);
}

#[test]
#[ignore = "slow"]
fn in_go() {
    let code = r#"// Package a has words.
package a

const Top = "NO1"

func Called(a int) string {
	if a == 1 {
		return "NO2"
	} else if len("YES1") == a {
		return "NO3"
	}
	switch a {
	case 2:
		return "YES2"
	default:
		return "NO4"
	}
}
"#;
    let test = "package a\n\nimport \"testing\"\n\nfunc TestIt(t *testing.T) {\n\tif Called(2) == \"\" {\n\t\tt.Fail()\n\t}\n}\n";
    let files = [("a.go", code), ("a_test.go", test), ("go.mod", "module a\n\ngo 1.19\n")];
    assert_only_executed_code_is_fixed(&["go"], &files, &[]);
}

#[test]
#[ignore = "slow"]
fn in_java_under_a_command_that_names_no_tests() {
    let code = r#"class A {
    static final String TOP = "NO1";
    public static void main(String[] words) {
        String word = "YES1";
        Runnable never = () -> "NO2".length();
        if (words.length == 1) word = "NO3";
        else if (word.isEmpty()) word = "NO4";
        else word = "YES2";
        switch (words.length) {
            case 0: word = "YES3"; break;
            default: word = "NO5";
        }
    }
}
"#;
    assert_only_executed_code_is_fixed(&["java"], &[("A.java", code)], &["--test-command", "java A.java"]);
}

#[test]
fn an_agents_repair_that_no_test_executes_is_a_suggestion_and_is_paid_for_once() {
    let test = SHOP_TEST.replace("    assert total(None) == 0\n", "");
    let world = project(&[], &[("shop.py", SHOP), ("test_shop.py", &test)]);
    let flags = with_fixer(&world, json!([{"edits": [honest_edit()]}]));
    fix(&world, &words(&flags), "manual_work_only");
    let report = fix(&world, &words(&flags), "manual_work_only");
    assert_eq!(verdicts(&report), "untested");
    assert_eq!(read_fixed_file(&report, "shop.py"), SHOP);
    world.sh(&format!("git apply {}", text(&report["unresolved"][0]["suggestion"])));
    assert!(world.read("shop.py").contains("except TypeError:"));
}

#[test]
fn a_repair_needs_a_test_for_what_it_removes_or_only_indents_and_none_for_a_comment() {
    let code = "def f(a):\n    if a:\n        unused = a.pop()\n        a.sort()\n    a.clear()  # a long remark\n";
    let files = [
        ("ruff.toml", "lint.select = ['E501', 'F']\nline-length = 28\n"),
        ("a.py", code),
        ("test_a.py", "import a\n\n\ndef test_it():\n    assert not a.f([])\n"),
    ];
    let world = project(&[], &files);
    let findings = scan(&world, &RUFF);
    let attempt = |finding: usize, old, new| {
        propose(
            &world,
            &findings[finding],
            json!([replacement_edit("a.py", old, new)]),
            &RUFF,
        )
    };
    assert_rejected(&attempt(0, "unused = ", ""), "untested", "no passing test executes");
    assert_rejected(
        &attempt(1, "a.clear()  # a long remark", "    a.clear()"),
        "untested",
        "no passing test executes",
    );
    assert_eq!(attempt(1, "a long remark", "short")["outcome"], "accepted");
}
