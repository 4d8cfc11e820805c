//! Fuzzes the readers of the files that people write.

use std::collections::BTreeMap;
use std::fs;
use std::hint::black_box;
use std::path::Path;

use tempfile::NamedTempFile;

use super::commands::farm;
use super::options::fix_options::{FixOptions, ScanOptions};
use super::options::{RunOptions, config, goal_file};
use crate::fuzz;
use crate::jobs::run::rules::state::RunState;
use crate::model::ids::Revision;
use crate::model::settings::Settings;

/// Writes each input to a file, and gives its path to `read`.
fn fuzz_file(stride: usize, seed: &str, read: fn(&Path) -> bool) {
    let file = NamedTempFile::new().unwrap();
    fuzz::bytes(stride, &[seed], move |bytes| {
        fs::write(&file, bytes).unwrap();
        read(file.path())
    });
}

#[test]
fn settings() {
    let seed = r#"# Ours
engine = "codex"
checks = ["ruff check", "mypy 'a b'"]
effort-ladder = "low,high"
allow-host = ["*.example.com:443"]
require-approver = ["lee@example.com"]
farm = "nats://example.com:4222"
max-cost-usd = 2.5
max-parallel-builders = 3
profile = "all"
max-files = 20
"#;
    fuzz_file(1, seed, |path| {
        let run = config::read::<RunOptions>(path).and_then(|options| options.apply(&mut Settings::default(), path));
        let scan = config::read::<ScanOptions>(path);
        let fix = config::read::<FixOptions>(path);
        if let Err(error) = run.and(scan).and(fix) {
            // Formatting the error must not panic either.
            black_box(format!("{error:#}"));
            return false;
        }
        true
    });
}

#[test]
fn goals() {
    let seed = r#"{"outcome": "It adds", "proof": "none",
"acceptance_criteria": [{"id": "C1", "criterion": "2 and 3 make 5", "human_review": false}],
"milestones": [
{"id": "M1", "outcome": "Add", "criteria": ["C1"], "affected_paths": ["src"], "validation_plan": ["make"]},
{"id": "M2", "outcome": "More", "criteria": ["C1"], "depends_on": ["M1"], "affected_paths": ["docs"], "validation_plan": ["make 2"]}]}"#;
    fuzz_file(1, seed, |path| {
        let base = Revision {
            commit: "c".into(),
            tree: "t".into(),
            submodules: BTreeMap::new(),
        };
        let start = serde_json::json!({
            "run_id": "r", "request": "", "command": "", "head": "c", "base": base, "in_place": false, "home": "", "settings": {},
        });
        let state = RunState::at_start(jiff::Timestamp::UNIX_EPOCH, serde_json::from_value(start).unwrap());
        goal_file::read(path, &state).is_ok()
    });
}

#[test]
fn jobs() {
    let seed = r#"{"id": "a", "command": "make test", "timeout_seconds": 30}

{"id": 2, "command": "make 'a b'", "revision": "HEAD~1"}
"#;
    fuzz_file(1, seed, |path| farm::job_file::read(path).is_ok());
}
