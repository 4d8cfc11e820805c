//! Findings and fixes from the real ruff, ESLint, Clippy, Bandit and Semgrep, and the forms that SARIF can take.

use super::*;

/// Scans the project, and returns the text under `key` in each finding.
fn scanned_values(world: &World, key: &str) -> Vec<String> {
    let findings = scan(world, &[]);
    items(&findings)
        .iter()
        .map(|finding| text(&finding[key]).to_owned())
        .collect()
}

#[test]
fn a_fingerprint_stays_when_lines_move_and_an_id_does_not() {
    let code = "def f(x):\n    print(f'a')\n    print(f'a')\n    return x == None\n";
    let world = project(
        &[],
        &[
            ("a b é.py", code),
            (".autocode/config.toml", "sarif-command = ['ruff']\n"),
        ],
    );
    let ids = scanned_values(&world, "id");
    let fingerprints = scanned_values(&world, "fingerprint");
    assert_eq!(
        scanned_values(&world, "assertion"),
        ["ruff/F541", "ruff/F541", "ruff/E711"]
    );
    assert_ne!(fingerprints[0], fingerprints[1]);
    assert_eq!(scanned_values(&world, "id"), ids);
    world.write("a b é.py", format!("\u{feff}# Moved.\n\n{code}").replace('\n', "\r\n"));
    assert_eq!(scanned_values(&world, "fingerprint"), fingerprints);
    assert!(scanned_values(&world, "id").iter().all(|id| !ids.contains(id)));
}

#[test]
fn fixes_whose_offsets_overlap_are_made_one_after_the_other() {
    let code = "\u{feff}import os, sys, re\r\n\r\nx = '😀' + f'a', re, not re is None\r\n";
    let world = project(&[], &[("a.py", code)]);
    let report = fix(&world, &RUFF, "satisfied");
    assert_eq!(
        read_fixed_file(&report, "a.py"),
        "\u{feff}import re\r\n\r\nx = '😀' + 'a', re, re is not None\r\n"
    );
    assert_eq!(verdicts(&report), "accepted");
    assert_mentions(&report["attempts"][0]["reason"], "untested");
}

#[test]
fn a_scanner_may_fix_what_its_own_fix_brings_about() {
    let rules = ("ruff.toml", "lint.select = ['F', 'UP']\n");
    let world = project(
        &[],
        &[
            rules,
            ("a.py", "def greet(name, age):\n    return 'Hi %s, %s' % (name, age)\n"),
            (
                "test_a.py",
                "import a\n\n\ndef test_it():\n    assert a.greet('A', 1) == 'Hi A, 1'\n",
            ),
        ],
    );
    let report = fix(&world, &RUFF, "satisfied");
    assert_eq!(verdicts(&report), "accepted");
    assert!(read_fixed_file(&report, "a.py").contains("f'Hi {name}, {age}'"));
}

#[test]
fn a_file_that_ruff_cannot_read_is_not_clean() {
    let world = project(&[], &[("bad.py", "def (\n")]);
    world.write("latin.py", b"import os  # caf\xe9\n");
    let mut found = titles(&scan(&world, &RUFF));
    found.dedup();
    assert_eq!(found, ["ruff/invalid-syntax bad.py R2", "ruff/E902 latin.py R2"]);
    world
        .autocode(&["scan", "--sarif-command", "ruff check --output-format sarif"])
        .exits(2)
        .says("Failed to lint latin.py");
}

#[test]
#[ignore = "slow"]
fn a_fix_that_satisfies_the_linter_and_breaks_the_program_is_rejected() {
    let plugin = ("plugin.py", "import registry\n\nregistry.NAMES.append('csv')\n");
    let app = (
        "app.py",
        "import registry\n\nNAMES = registry.NAMES\n\n\ndef names():\n    import plugin\n\n    return NAMES\n",
    );
    let test = (
        "test_app.py",
        "import os\n\nimport app\n\n\ndef test_names():\n    assert app.names() == ['csv']\n",
    );
    let world = project(&[], &[plugin, app, test, ("registry.py", "NAMES = []\n")]);
    let report = fix(&world, &RUFF, "no_improvement");
    assert_eq!(titles(&report["unresolved"]), ["ruff/F401 app.py R1"]);
    assert_mentions(&report["unresolved"][0]["reason"], "test_app.py::test_names fails");
    assert_eq!(read_fixed_file(&report, "app.py"), app.1);
    assert!(!read_fixed_file(&report, "test_app.py").contains("os"));
    assert_mentions(&report["attempts"][0]["verification"]["toolchain"], "Python 3");
}

#[test]
fn eslint_needs_only_to_be_named_and_a_file_that_it_cannot_parse_is_not_clean() {
    let rules = (
        "eslint.config.mjs",
        "export default [{ rules: { 'prefer-const': 'error', 'no-debugger': 'warn' } }];\n",
    );
    let code = (
        "a b.mjs",
        "\u{feff}export const face = '😀'; let a = 1;\r\ndebugger;\r\n",
    );
    let world = project(&["eslint"], &[rules, code, ("bad.mjs", "let (\n")]);
    let report = fix(&world, &["--sarif-command", "eslint"], "manual_work_only");
    assert_eq!(read_fixed_file(&report, code.0), code.1.replace("let a", "const a"));
    assert_eq!(
        titles(&report["unresolved"]),
        ["eslint/no-debugger a b.mjs R2", "eslint/unparsed bad.mjs R2"]
    );
    world.write(rules.0, "throw new Error('no rules');\n");
    world
        .autocode(&["scan", "--sarif-command", "eslint"])
        .exits(2)
        .says("no rules");
}

#[test]
#[ignore = "slow"]
fn clippy_needs_only_to_be_named_and_code_that_does_not_build_is_not_clean() {
    let manifest = (
        "Cargo.toml",
        "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2021'\n",
    );
    let code = "pub fn one() -> u8 {\n    return 1;\n}\n\n#[test]\nfn is_one() {\n    assert_eq!(one(), 1);\n}\n";
    let programs = ["cargo", "cargo-clippy", "clippy-driver", "rustc", "rustdoc", "cc", "ld"];
    let world = project(&programs, &[manifest, ("src/lib.rs", code)]);
    world.sh(&format!(
        "cp '{CHECKOUT}/target/tools/bin/clippy-sarif' $WORLD/bin; cargo generate-lockfile -q"
    ));
    let named = ["--sarif-command", "clippy-sarif"];
    let findings = scan(&world, &named);
    assert_eq!(titles(&findings), ["clippy/clippy::needless_return src/lib.rs R2"]);
    let attempt = |edit| propose(&world, &findings[0], json!([edit]), &named);
    assert_rejected(
        &attempt(replacement_edit("src/lib.rs", "return 1;", "2")),
        "regression",
        "is_one fails",
    );
    assert_rejected(
        &attempt(replacement_edit("src/lib.rs", "return 1;", "none")),
        "scanner_failed",
        "could not compile",
    );
    assert_eq!(
        attempt(replacement_edit("src/lib.rs", "return 1;", "1"))["outcome"],
        "accepted"
    );

    world.write(manifest.0, "broken\n");
    let piped = "cargo clippy --message-format json | clippy-sarif";
    for command in ["clippy-sarif", piped] {
        world
            .autocode(&["scan", "--sarif-command", command])
            .exits(2)
            .says("gave no sound scan");
    }
}

#[test]
#[ignore = "slow"]
fn clippy_is_detected_and_its_own_fixes_go_in_laid_out_by_rustfmt() {
    let manifest = "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2021'\n[lints.clippy]\nunwrap_used = 'warn'\n";
    let code = "\u{feff}use std::fmt;\r\n\r\npub fn one(é: &[u8]) -> u8 {\r\n    if é.len() == 0 {\r\n        if é != [1] {\r\n            \
        return  2;\r\n        }\r\n    }\r\n    return *é.first().unwrap();\r\n}\r\n";
    let test = "#[test]\nfn is_one() {\n    assert_eq!(a::one(&[1]), 1);\n}\n";
    let programs = [
        "cargo",
        "cargo-clippy",
        "cargo-fmt",
        "clippy-driver",
        "rustc",
        "rustdoc",
        "rustfmt",
        "cc",
        "ld",
    ];
    let files = [
        ("Cargo.toml", manifest),
        ("rustfmt.toml", "\n"),
        ("src/lib.rs", code),
        ("tests/a.rs", test),
    ];
    let world = plain_project(&programs, &files);
    world.sh("cargo generate-lockfile -q");
    let report = fix(&world, &[], "manual_work_only");
    assert_eq!(titles(&report["unresolved"]), ["clippy/unwrap_used src/lib.rs R2"]);
    assert_eq!(
        read_fixed_file(&report, "src/lib.rs").trim_start_matches(['\u{feff}', '\r', '\n']),
        "pub fn one(é: &[u8]) -> u8 {\r\n    if é.is_empty() && é != [1] {\r\n        return 2;\r\n    }\r\n    *é.first().unwrap()\r\n}\r\n"
    );
}

/// Puts the pinned Bandit, Semgrep and Prettier on the PATH.
fn with_more_scanners(mut world: World) -> World {
    let (_, path) = world.env.iter_mut().rfind(|(name, _)| name == "PATH").unwrap();
    *path += &format!(":{CHECKOUT}/target/tools/scanners/venv/bin:{CHECKOUT}/target/tools/scanners/node_modules/.bin");
    world
}

#[test]
#[ignore = "slow"]
fn bandit_and_semgrep_are_detected_and_a_fix_of_semgreps_needs_a_test() {
    let rule = "rules:\n- id: no-md5\n  languages: [python]\n  severity: ERROR\n  message: Weak\n  pattern: hashlib.md5($X)\n  \
        fix: hashlib.sha256($X)\n";
    let code = "import hashlib\n\n\ndef key(data):\n    return hashlib.md5(data)\n\n\ndef other(data):\n    return hashlib.md5(data)\n";
    let files = [
        (".semgrep.yml", rule),
        (".bandit", "[bandit]\nskips = B101\n"),
        (".ci/a b.py", "def (\n"),
        ("keys.py", code),
        (
            "test_keys.py",
            "import keys\n\n\ndef test_it():\n    assert keys.key(b'a').digest()\n",
        ),
    ];
    let world = with_more_scanners(plain_project(&["uname"], &files));
    world.sh("git rm -q ruff.toml");
    let report = fix(&world, &[], "manual_work_only");
    assert_eq!(read_fixed_file(&report, "keys.py"), code.replacen("md5", "sha256", 1));
    assert_eq!(
        titles(&report["unresolved"]),
        [
            "bandit/unparsed .ci/a b.py R2",
            "bandit/B324 keys.py R2",
            "semgrep-oss/no-md5 keys.py R1"
        ]
    );
}

#[test]
#[ignore = "slow"]
fn prettier_lays_out_what_eslint_wrote() {
    let files = [
        ("eslint.config.mjs", "export default [{ rules: { curly: 'error' } }];\n"),
        (".prettierrc", "{}\n"),
        (
            "a.mjs",
            "export const a = [ 1 ];\n\nexport function b(c) {\n  if (c) return 1;\n}\n",
        ),
    ];
    let world = with_more_scanners(plain_project(&["eslint"], &files));
    assert_eq!(
        read_fixed_file(&fix(&world, &[], "satisfied"), "a.mjs"),
        files[2].1.replace("return 1;", "{\n    return 1;\n  }")
    );
}

#[test]
fn every_form_of_location_leads_to_its_file_or_to_a_reason() {
    let world = project(&[], &[("src/a b.py", "x\n"), ("100%.py", "x\n")]);
    let root = format!("file://{}/", world.project.display());
    let results = json!([
        result_at(json!({"uri": format!("{root}src/a%20b.py")})),
        with(result_at(json!({"uri": "a%20b.py", "uriBaseId": "SRC"})), json!({"/ruleId": "T2"})),
        with(result_at(json!({"index": 0})), json!({"/ruleId": "T3"})),
        result_at(json!({"uri": "100%.py"})),
        result_at(json!({"uri": "target/made.py"})),
        result_at(json!({"uri": "https://staging.example/login"})),
        {"ruleId": "T4", "fixes": null, "message": {"text": "No {0}\u{1b}[2J", "arguments": ["policy"]}},
        with(
            result_at(json!({"uri": "100%25.py"})),
            json!({"/ruleId": "T5", "/properties": {"tags": ["autocode:R6"]}}),
        ),
        with(result_at(json!({"uri": "100%.py"})), json!({"/ruleId": "T6", "/suppressions": [{"kind": "inSource"}]})),
        with(result_at(json!({"uri": "100%.py"})), json!({"/ruleId": "T7", "/kind": "pass"})),
    ]);
    let note = with(result_at(json!({"uri": "100%.py"})), json!({"/level": "error"}));
    let run = json!({
        "tool": {"driver": {"name": "Toy"}},
        "originalUriBaseIds": {"ROOT": {"uri": root}, "SRC": {"uri": "src/", "uriBaseId": "ROOT"}},
        "artifacts": [{"location": {"uri": "src/a%20b.py", "uriBaseId": "%SRCROOT%"}}],
        "invocations": [{"executionSuccessful": false, "toolConfigurationNotifications": [note]}],
        "results": results,
    });
    let flags = scanner_that_prints(
        &world,
        &format!("\u{feff}{:#}", json!({"version": "2.1.0", "runs": [run]})).replace('\n', "\r\n"),
    );
    let report = fix(&world, &words(&flags), "manual_work_only");
    let expected = "toy/T4 - R0|toy/T1 100%.py R2|toy/T5 100%.py R6|toy/unparsed 100%.py R2|\
         toy/T1 https://staging.example/login R5|toy/T1 src/a b.py R2|toy/T2 src/a b.py R2|toy/T3 src/a b.py R2|\
         toy/T1 target/made.py R0";
    assert_eq!(titles(&report["unresolved"]).join("|"), expected);
    for finding in items(&report["unresolved"]) {
        assert!(text(&finding["reason"]).len() > 20);
    }
    let scanned = world
        .autocode(&[&["scan"], &words(&flags)[..]].concat())
        .says("No policy");
    assert!(!scanned.stdout.contains('\u{1b}'));
}

#[test]
fn a_scanners_fix_must_fit_its_file_change_it_and_close_its_finding() {
    let world = project(&[], &[("a.txt", "bad\n")]);
    let run = |text: &str, column: u32, hash: Value| {
        let replacement =
            json!({"deletedRegion": {"startLine": 1, "endColumn": column}, "insertedContent": {"text": text}});
        let fixes =
            json!([{"artifactChanges": [{"artifactLocation": {"uri": "a.txt"}, "replacements": [replacement]}]}]);
        let result = with(
            result_at(json!({"uri": "a.txt"})),
            json!({"/fixes": fixes, "/properties": {"tags": ["autocode:safe"]}}),
        );
        let artifact = json!({"location": {"uri": "a.txt"}, "hashes": hash});
        world.sh("rm -rf ../out");
        scanner_that_prints(
            &world,
            &json!({"version": "2.1.0", "runs": [{"results": [result], "artifacts": [artifact]}]}).to_string(),
        )
    };
    let attempt = |flags: [String; 2]| fix(&world, &words(&flags), "no_improvement")["attempts"][0].take();
    assert_rejected(
        &attempt(run("bad", 4, json!({}))),
        "no_improvement",
        "a fresh scan still finds",
    );
    assert_rejected(
        &attempt(run("good", 4, json!({}))),
        "no_improvement",
        "a fresh scan still finds",
    );
    assert_eq!(world.sh("cat ../out/tree/a.txt ../out/fix.patch"), "bad\n");
    let past_the_line = run("good", 99, json!({}));
    assert_eq!(verdicts(&fix(&world, &words(&past_the_line), "manual_work_only")), "");
    let wrong_hash = run("good", 4, json!({"sha-256": "00"}));
    assert_eq!(verdicts(&fix(&world, &words(&wrong_hash), "manual_work_only")), "");
}
