//! Finds the first real error in the output of a command that has failed, whichever tool printed it.

use std::sync::LazyLock;

use anstream::adapter::strip_str;
use regex_lite::Regex;

use crate::host::secrets::redaction::redact;

/// Of a long output, so many lines at each end are searched.
const SEARCHED_LINES: usize = 5000;
/// How far from an error's first line its heading and its message are looked for.
const NEARBY_LINES: usize = 200;
const MAX_LINES: usize = 8;
const MAX_LINE_CHARS: usize = 300;

/// How much a line says. The first line of the best rank is the error.
#[derive(Clone, Copy, PartialEq)]
enum SignRank {
    /// A test runner's report of a failure. It goes ahead of the errors that passing tests may have logged.
    FailedTest,
    /// What a compiler, an interpreter, a linter or a package manager objects to.
    Error,
    /// What a tool says when something below it has failed, and which seldom names the cause.
    Summary,
}

/// The line with which a tool begins to report an error.
struct ErrorSign {
    rank: SignRank,
    line: Regex,
    /// An earlier line that names the test or the place, if the tool puts that first.
    heading: Option<Regex>,
}

/// Each pattern is anchored, which keeps a search of every line quick.
static SIGNS: LazyLock<Vec<ErrorSign>> = LazyLock::new(|| {
    use SignRank::{Error, FailedTest, Summary};
    let sign = |rank, line: &str, heading: Option<&str>| ErrorSign {
        rank,
        line: at_line_start(line),
        heading: heading.map(at_line_start),
    };
    vec![
        // pytest
        sign(FailedTest, "E   ", Some("_+ .* _+$")),
        // unittest, Cargo, Go and TAP
        sign(
            FailedTest,
            r"(FAIL|ERROR): \w+ \(|---- .* stdout ----| *--- FAIL: ",
            None,
        ),
        sign(FailedTest, r" *not ok\b[^#]*$", None),
        // Jest, Vitest and mocha
        sign(FailedTest, r"  ● \S| FAIL  \S| +\d+ failing$", None),
        // An exception of Python, Node or Java, which npm may pass on
        sign(
            Error,
            r"(npm (error|ERR!)| Exception during run:)? *[\w.]*(Error|Exception)( \[\w+\])?(: |$)",
            Some(r#" *File "|(npm (error|ERR!) )?(file://)?/\S+:\d+$"#),
        ),
        sign(
            Error,
            r"Exception in thread |panic: |PHP \w+ error: |.*\(\w+Error\)$",
            None,
        ),
        // A compiler or a linter that gives the place first
        sign(Error, r"\S+[:(]\d+([:,]\d+)?\)?(:| -) (fatal )?error\b", None),
        sign(Error, r"\S+\.(go|py):\d+:\d+: |[A-Z]+\d{3,4} \S", None),
        sign(Error, r" +\d+:\d+ +error ", Some(r"/\S+$")),
        // A tool that puts the word first
        sign(
            Error,
            r"(\S+: )?(error|fatal)(\[\w+\])?: |\[ERROR\] \S|CMake Error|\W?ERR_PNPM_",
            None,
        ),
        // Something is missing
        sign(
            Error,
            r"\S+: (.*: (command )?not found$|No module named |\*\*\* No rule )",
            None,
        ),
        sign(Error, r"\S+: undefined reference to ", None),
        sign(Summary, r"(npm (error|ERR!)|ERROR:|FAILED|FAIL:?|error|E:) \S", None),
    ]
});

/// Lines that add nothing to a message: rules, bare prefixes, and the frames of a stack.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    at_line_start(r"(npm (error|ERR!)|\[ERROR\])?\s*([-=_⎯|^~]*$|at \S|Traceback \(|duration_ms: |failureType: )")
});

/// Lines with which a tool goes on to something else.
static END_OF_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    let summaries = r"Ran \d+ test|failures:|FAIL\b|Test (Suites:|Files )|Node\.js v|Found \d+ error|[=_⎯]{3,}.*\w";
    at_line_start(&format!(
        r"\s*({summaries}|stack: |note: run with |warning: |make(\[\d+\])?: )"
    ))
});

fn at_line_start(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})")).expect("the pattern is valid")
}

/// A few lines that give the error with its place, without colours or secrets. `None` if no line looks like an error.
pub fn first_error(output: &str) -> Option<String> {
    let output = strip_str(output).to_string();
    let mut lines: Vec<_> = output.lines().map(str::trim_end).collect();
    if lines.len() > 2 * SEARCHED_LINES {
        lines.drain(SEARCHED_LINES..lines.len() - SEARCHED_LINES);
    }
    let (index, sign) = [SignRank::FailedTest, SignRank::Error, SignRank::Summary]
        .into_iter()
        .find_map(|rank| {
            let mut numbered = lines.iter().enumerate();
            numbered.find_map(|(index, line)| Some((index, sign_of(line, rank)?)))
        })?;
    let (before, after) = lines.split_at(index);
    let mut earlier = before.iter().rev().take(NEARBY_LINES);
    let heading = sign
        .heading
        .as_ref()
        .and_then(|heading| earlier.find(|line| heading.is_match(shortened(line))))
        .map(|line| redact(line.trim_matches([' ', '_'])));
    // The text is cut after it is redacted. A cut before that could leave half a secret, which no pattern matches.
    let text = redact(&after[..after.len().min(NEARBY_LINES)].join("\n"));
    let mut shown = Vec::from_iter(heading.as_deref());
    shown.extend(message(&text, sign.rank));
    let shown: Vec<_> = shown.into_iter().take(MAX_LINES).map(shortened).collect();
    Some(textwrap::dedent(&shown.join("\n")))
}

/// The start of a failed test's message, without its stack, its colours or its secrets.
pub fn brief_message(text: &str) -> String {
    let text = redact(&strip_str(text.trim()).to_string());
    let lines = message(&text, SignRank::FailedTest);
    let shown: Vec<_> = lines.into_iter().take(MAX_LINES).map(shortened).collect();
    shown.join("\n")
}

fn sign_of(line: &str, rank: SignRank) -> Option<&'static ErrorSign> {
    let line = shortened(line);
    SIGNS.iter().find(|sign| sign.rank == rank && sign.line.is_match(line))
}

/// The first line of `text`, and the later ones that belong to it.
fn message(text: &str, rank: SignRank) -> Vec<&str> {
    let mut lines = text.lines();
    let mut kept = Vec::from_iter(lines.next());
    let mut python_frame = None;
    for line in lines {
        let is_another_error = rank == SignRank::Error && sign_of(line, rank).is_some();
        if is_another_error || END_OF_MESSAGE.is_match(shortened(line)) {
            break;
        }
        // Python prints the innermost frame last, and only that one is kept.
        if line.trim_start().starts_with("File \"") {
            let start = *python_frame.get_or_insert(kept.len());
            kept.truncate(start);
        }
        if !NOISE.is_match(shortened(line)) {
            kept.push(line);
        }
    }
    kept
}

fn shortened(line: &str) -> &str {
    line.char_indices()
        .nth(MAX_LINE_CHARS)
        .map_or(line, |(end, _)| &line[..end])
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const LOGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/failed_logs");

    /// The name of a recorded log, what its error must say, and a part of the log that the error must leave out.
    const EXPECTED: [(&str, &[&str], &str); 44] = [
        ("cargo_fetch", &["no matching package named `itoa`"], ""),
        ("cargo_test", &["adds", "src/lib.rs:2", "left: -1"], "test failed"),
        ("cmake", &["CMakeLists.txt:3", "Absent"], ""),
        ("eslint", &["add.js", "'total' is not defined"], "Unexpected var"),
        ("gcc", &["add.c:2:25: error: ‘total’ undeclared"], "‘rest’"),
        ("git", &["invalid reference: absent"], ""),
        ("go_build", &["add.go:3:25: undefined: total"], ""),
        ("go_module", &["package example.com/absent", "go get"], ""),
        ("go_test", &["TestAdd", "got -1, want 5"], "\tadder"),
        ("java", &["For input string: \"five\""], "Integer.java"),
        ("javac", &["Add.java:1", "variable total"], ""),
        ("jest", &["● adds", "Received: -1"], "console.error\n"),
        ("jest_require", &["Cannot find module 'absent'"], "Snapshots"),
        ("linker", &["undefined reference to `add'"], "ld returned"),
        ("make", &["No rule to make target 'missing.o'"], ""),
        ("maven", &["maven-resources-plugin", "could not be resolved"], "WARNING"),
        ("mocha", &["adds", "-1 == 5"], "Error: expected"),
        (
            "mocha_require",
            &["Cannot find module 'absent'", "add.js"],
            "Module._load",
        ),
        ("mypy", &["add.py:1: error: Incompatible types"], "Found 1"),
        ("node_import", &["Cannot find package 'absent'"], "throw new"),
        (
            "node_require",
            &["Cannot find module 'absent'", "add.js"],
            "Module._load",
        ),
        ("node_syntax", &["add.js:1", "Unexpected token ';'"], "Node.js v"),
        ("node_test", &["not ok 1 - adds", "-1 == 5"], "async_hooks"),
        ("npm_ci", &["with an existing package-lock.json"], "--omit"),
        ("npm_install", &["build.js:1", "Error: no compiler"], "command failed"),
        ("npm_script", &["Missing script: \"absent\""], ""),
        ("php", &["undefined function add()"], ""),
        ("pip", &["the requirement six==99"], ""),
        ("pip_build", &["pg_config is missing"], "subprocess-exited"),
        ("pnpm", &["pnpm-lock.yaml is absent"], ""),
        ("pytest", &["test_adds", "assert (2 - 3) == 5"], "session starts"),
        (
            "pytest_import",
            &["test_add.py", "No module named 'absent'"],
            "importlib",
        ),
        ("pytest_option", &["unrecognized arguments: --absent"], "usage"),
        (
            "python_import",
            &["add.py\", line 1", "No module named 'absent'"],
            "main.py",
        ),
        ("python_runner", &["No module named absent"], ""),
        ("python_syntax", &["add.py\", line 1", "invalid syntax"], ""),
        ("ruby", &["cannot load such file -- absent"], ""),
        ("ruff", &["`os` imported but unused", "add.py:1:8"], "Found 1"),
        (
            "rustc",
            &["cannot find value `rest`", "src/lib.rs:3:23"],
            "unused import",
        ),
        ("shell", &["absent-runner: not found"], "--all"),
        ("tsc", &["add.ts(1,7): error TS2322"], ""),
        ("unittest", &["test_adds", "line 11", "-1 != 5"], "ZeroDivisionError"),
        ("uv", &["No solution found", "six==99"], "Creating"),
        ("vitest", &["add.test.js > adds", "expected -1 to be 5"], "\u{1b}"),
    ];

    fn recorded(name: &str) -> String {
        fs::read_to_string(format!("{LOGS}/{name}.log")).unwrap()
    }

    #[test]
    fn the_error_of_each_real_tool_is_found_amid_other_output_and_with_either_line_ending() {
        let chatter = "test_error_handling ... ok\nCompiling thiserror v2.0.1\n0 errors\n".repeat(50);
        for (name, wanted, unwanted) in EXPECTED {
            let log = recorded(name);
            let error = first_error(&log).unwrap_or_else(|| panic!("{name} has no error"));
            assert!(wanted.iter().all(|part| error.contains(part)), "{name}: {error}");
            assert!(
                log.contains(unwanted) && (unwanted.is_empty() || !error.contains(unwanted)),
                "{name}: {error}"
            );
            let padded = format!("{chatter}{log}").replace('\n', "\r\n");
            assert_eq!(first_error(&padded), Some(error), "{name}");
        }
        assert_eq!(first_error(&chatter), None);
    }

    #[test]
    fn an_error_at_either_end_of_a_flood_is_found() {
        let flood = "ok\n".repeat(3 * SEARCHED_LINES);
        for output in [recorded("tsc") + &flood, flood.clone() + &recorded("tsc")] {
            assert!(first_error(&output).unwrap().starts_with("add.ts(1,7): error TS2322"));
        }
    }

    #[test]
    fn a_secret_is_taken_out_before_its_line_is_cut() {
        let padding = "x".repeat(MAX_LINE_CHARS - 20);
        let error = first_error(&format!("error: {padding} ghp_{}", "a1B2".repeat(9))).unwrap();
        assert!(!error.contains("a1B2"), "{error}");
    }
}
