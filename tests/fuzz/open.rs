//! Fuzzes the parsers that any part of the program can call.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use serde_json::Value;
use tempfile::TempDir;

use crate::fuzz;
use crate::git::compose::TreeEdit;
use crate::git::diffs::FilePatch;
use crate::git::repository::Repository;
use crate::host::image::ImageReference;
use crate::host::sandbox::hosts::HostPattern;
use crate::host::secrets::{redaction, settings_files};
use crate::jobs::run::rules::types::cited_checks;
use crate::jobs::run::rules::types::incident::without_incidentals;
use crate::jobs::run::rules::types::report::{self, CitedCheck};
use crate::jobs::run::views::diff;
use crate::model::attempt::AgentShellCommand;
use crate::model::ids::Revision;
use crate::model::{answer, lifecycle, scope};

#[test]
fn a_host_is_read_back_as_it_is_written() {
    fuzz::text(
        &[
            "https://me:pw@API.example.com:8443/v1",
            "*.example.com",
            "[::1]:5432",
            "localhost",
        ],
        |text| {
            let Some(host) = HostPattern::parse(text) else {
                return false;
            };
            assert!(host.covers(&host));
            assert_eq!(HostPattern::parse(&host.to_string()), Some(host));
            true
        },
    );
}

#[test]
#[ignore = "slow"]
fn a_start_that_is_repeated_with_no_end_is_read_once() {
    let markers = format!("-----BEGIN {} KEY-----.\n", "PRIVATE").repeat(20_000);
    assert!(!fuzz::ends(move || redaction::redact(&markers)).contains("BEGIN"));
    let check = CitedCheck {
        command: "cd a; ".repeat(200_000) + "make",
        exit_code: 0,
    };
    let ran = AgentShellCommand {
        command: "make".into(),
        exit_code: None,
    };
    assert!(fuzz::ends(move || cited_checks::was_run(&check, &[ran])));
    assert!(!fuzz::ends(|| cited_checks::runs_git_status(
        &"-x/git ".repeat(300_000)
    )));
}

#[test]
fn image_names() {
    fuzz::text(&[&format!("localhost:5000/a/b:1@sha256:{}", "0a".repeat(32))], |text| {
        ImageReference::parse(text).is_ok()
    });
}

#[test]
fn redaction_keeps_every_line_of_a_diff_and_lets_nothing_steer_a_terminal() {
    let marker = |word: &str| format!("-----{word} RSA PRIVATE KEY-----");
    let begin = marker("BEGIN");
    let end = marker("END");
    let body = "A1b2C3d4E5f6G7h8I9j0";
    let key = format!("a\n{begin}\n{body}\nAb==\n{end}\nb");
    let others =
        format!("ghp_{body} API_KEY=abcd \"secret\": \"open-sesame\" token: {body}\nAuthorization: Bearer {body}");
    fuzz::text(
        &[
            &key,
            &others,
            "registry=https://me:pw@npm.test/\n//npm.test/:_authToken=abcd\n",
        ],
        |text| {
            assert_eq!(
                redaction::redact_by_line(text).split('\n').count(),
                text.split('\n').count()
            );
            assert!(!redaction::line(text, 80).contains(char::is_control));
            assert!(settings_files::lines_without_secrets(text).len() <= text.len());
            redaction::redact(text) != text
        },
    );
}

#[test]
fn a_command_matches_itself() {
    let seeds = [
        "bash -lc 'cd \"/a b\" && pytest -k \"a b\" 2>&1'",
        "cd a; cd b && git -C . -c a=b --no-pager status | tail 2>&1",
    ];
    fuzz::text(&seeds, |command| {
        let check = CitedCheck {
            command: command.into(),
            exit_code: 0,
        };
        let ran = AgentShellCommand {
            command: command.into(),
            exit_code: None,
        };
        assert!(cited_checks::was_run(&check, &[ran]));
        // The operator is `|` and not `||`, so that every parser sees every input.
        cited_checks::cannot_fail(command) | cited_checks::runs_git_status(command) | shlex::split(command).is_some()
    });
}

#[test]
fn a_path_that_may_be_owned_stays_in_the_repository() {
    fuzz::text(
        &["./src/a b/c.py", "crates/a/Cargo.toml", ".github/.env.example"],
        |path| {
            let is_valid = scope::fault(path).is_none();
            if is_valid {
                assert!(scope::allows(&[path.to_owned()], path));
                assert!(!format!("/{path}/").contains("/../"));
            }
            is_valid
        },
    );
}

#[test]
fn reports() {
    let seed = r#"See `f() { x }` and {"a": 1}.
```json
{"binding": "b", "verdict": "PASS", "criteria": [{"id": "C1", "result": "PASS", "evidence": "5"}], "findings": null,
 "flow": {"result": "PASS", "evidence": "ran"}, "checks": [{"command": "make", "exit_code": 0}]}
```"#;
    fuzz::text(&[seed], |answer| {
        answer::read::<report::TestReport>(answer, "b").is_ok()
    });
}

#[test]
fn the_essence_of_a_failure() {
    let seed = "12:00:01 a.py:12: open('/tmp/pytest-3/x') <A at 0x7f3a> pid 41, line 9\n1 failed in 0.12s";
    fuzz::text(&[seed], |text| without_incidentals(text).len() < text.len());
}

#[test]
fn declarations_in_a_task() {
    let seed = "Add Work(path). enqueue(job_id, payload) returns True. claim(now, lease_seconds) returns a fresh token. \
                ack(job_id, token, now) and nack(job_id, token, now) refuse an old token.\n\nIt survives a restart. \
                Claims are atomic under contention.";
    fuzz::bytes(4, &[seed], |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let declared = lifecycle::declarations(&[&text]);
        assert!(lifecycle::unverified_claims(&[&text], &declared).len() <= 20);
        !declared.is_empty()
    });
}

#[test]
fn patches() {
    let seed = "a/a b/a\nnew mode 100755\n--- a/a\n+++ b/a\n@@ -7,2 +9,2 @@ f(-1)\n-x\n+y\n\\ No newline\n z\n";
    fuzz::text(&[seed], |patch| {
        let file = FilePatch {
            path: "a".into(),
            status: 'M',
            renamed_from: None,
            patch: patch.into(),
        };
        !diff::mark(vec![file], None)[0].lines.is_empty()
    });
}

/// Only Git writes what these parsers read, so it is the file's name and content that are mutated.
#[test]
fn any_file_comes_back_out_of_git() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("z"), "z\n").unwrap();
    let repository = Repository::create(folder.path(), "First").unwrap();
    let (commit, tree) = repository.head().unwrap();
    let base = Revision {
        commit,
        tree,
        submodules: BTreeMap::new(),
    };
    let entry = repository.entries(&base.tree).unwrap().remove("z").unwrap();
    fuzz::bytes(
        20,
        &[
            "a \"b\"\t1\ndiff --git a/c b/c\n@@ -1 +1 @@\n",
            ":100644 100644 0 1 R\ty\n",
        ],
        move |bytes| {
            let text = String::from_utf8_lossy(bytes).into_owned();
            let name = format!("f{:.100}", text.replace(['\0', '/'], ""));
            let edits = [(name.clone(), text.clone()), ("z".to_owned(), "last\n".to_owned())];
            let edits = edits.map(|(path, text)| (path, TreeEdit::Rewrite(entry.clone(), text)));
            let composed = repository.compose(&base, &edits.into()).unwrap();
            let entries = repository.entries(&composed.tree).unwrap();
            assert_eq!(
                repository.contents(&[&entries[&name], &entries["z"]]).unwrap(),
                [text.as_bytes(), b"last\n"]
            );
            let patches = repository.diff_by_file(&base.commit, &composed.commit).unwrap();
            assert_eq!(
                patches.iter().map(|patch| patch.path.as_str()).collect::<Vec<_>>(),
                [name.as_str(), "z"]
            );
            assert!(patches[1].patch.ends_with("-z\n+last\n"), "{}", patches[1].patch);
            repository.changes(&base.tree, &composed.tree).unwrap().len() == 2
        },
    );
}

#[test]
fn tables() {
    let mut python = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/venv/bin/python"));
    python
        .args(["-BS", "tests/fuzz/describe.py"])
        .env("PYTHONPATH", "config/science");
    let mut python = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let stdin = python.stdin.take().unwrap();
    let stdout = BufReader::new(python.stdout.take().unwrap());
    let pipes = Mutex::new((stdin, stdout));
    // Python is killed however the test ends, since it may be what hangs.
    let _python = KillOnDrop(python);
    let folder = TempDir::new().unwrap();
    let seeds = [
        "n,x,note\n1,0.25,\"a, b\"\n2,NA,\n3,-1.5e3,c\n",
        "\u{feff}Results;;\r\n\r\nday;x;count\r\n14.03.2024;1,5;1 200\r\n15.03.2024;2,25;12\r\n",
        "# by hand\n\tx\na\t1\nb\t2\n",
    ];
    fuzz::bytes(1, &seeds, move |table| {
        let file = folder.path().join("t.csv");
        let (input, output) = &mut *pipes.lock().unwrap();
        fs::write(&file, table).unwrap();
        writeln!(input, "{}", file.display()).unwrap();
        let mut answer = String::new();
        output.read_line(&mut answer).unwrap();
        serde_json::from_str::<Value>(&answer)
            .expect("a description or a refusal")
            .is_object()
    });
}

/// A child process that is killed and reaped when this is dropped.
struct KillOnDrop(std::process::Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            self.0.wait().ok();
        }
    }
}
