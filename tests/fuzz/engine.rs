//! Fuzzes the adapters that read what each agent program prints.

use std::cell::Cell;
use std::fs;
use std::time::Duration;

use super::adapters::failure;
use super::adapters::registry::adapter_for;
use super::transcript::AttemptTranscript;
use crate::fuzz;
use crate::host::process::OutputStream;
use crate::model::attempt::AttemptEnding;
use crate::model::settings::Engine;

/// Feeds each input to an engine's adapter on both output streams. An input counts as accepted if it yields an event.
fn fuzz_adapter(engine: Engine, seeds: &[&str]) {
    fuzz::bytes(1, seeds, move |bytes| {
        let has_events = Cell::new(false);
        let watcher = |_: &_| has_events.set(true);
        let mut transcript = AttemptTranscript::new(adapter_for(&engine), &watcher);
        transcript.feed(OutputStream::Err, bytes);
        transcript.feed(OutputStream::Out, bytes);
        transcript.finish(Some(0));
        transcript.into_outcome(AttemptEnding::Interrupted, Duration::ZERO, Some(0));
        has_events.get()
    });
}

/// Fuzzes an engine's adapter, with each of its recorded streams and that stream's log as a seed.
fn fuzz_with_recordings(engine: Engine) {
    let folder = format!("{}/tests/streams/{}", env!("CARGO_MANIFEST_DIR"), engine.name());
    let entries = fs::read_dir(folder).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|ending| ending == "jsonl"));
    files.sort();
    let mut seeds = Vec::new();
    for file in &files {
        let log = fs::read_to_string(file.with_extension("stderr")).unwrap_or_default();
        let stream = fs::read_to_string(file).unwrap();
        seeds.push(log + &stream);
    }
    fuzz_adapter(engine, &seeds.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn codex() {
    fuzz_with_recordings(Engine::Codex);
}

#[test]
fn claude() {
    fuzz_with_recordings(Engine::Claude);
}

#[test]
fn opencode() {
    fuzz_with_recordings(Engine::Opencode);
}

#[test]
fn gemini() {
    fuzz_with_recordings(Engine::Gemini);
}

#[test]
fn the_command_engine() {
    let seed = r#"{"type": "text", "text": "Looking"}
{"type": "tool_start", "id": 1, "command": "make"}
{"type": "tool_end", "id": 1, "exit_code": 0}
{"type": "usage", "input_tokens": 10, "cost_usd": 0.5}
{"type": "error", "kind": "rate_limit", "message": "Wait", "retry_after_seconds": 2}
{"type": "report", "report": {"binding": "b"}}
"#;
    fuzz_adapter(Engine::Command(String::new()), &[seed]);
}

#[test]
fn a_stated_wait_is_one_that_a_journal_can_hold() {
    fuzz::text(
        &[
            "last status: 429. Try again in 1m2.5s.",
            "Try again at Dec 26th, 2026 3:45 PM.",
        ],
        |message| {
            let wait = failure::classify(None, message, "").retry_after_seconds;
            assert!(wait.is_none_or(|seconds| seconds.is_finite() && seconds >= 0.));
            wait.is_some()
        },
    );
}
