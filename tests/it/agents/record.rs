//! Records `tests/streams` from the real programs: what each writes as the first Planner of a run.

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};

use super::lab::{CHECKOUT, KEY, Lab};

const ALL: &[&str] = &["codex", "claude", "opencode", "gemini"];
/// The engines that report a truncated reply. Gemini CLI presents a reply that was cut after some words as a whole one.
const ENGINES_THAT_REPORT_TRUNCATION: &[&str] = &["codex", "claude", "opencode"];

/// A line of standard error is recorded only if it contains one of these.
const RECORDED_LOG_MARKERS: [&str; 3] = [" message=failed ", " SSE event: ", " retrying response "];

/// One behaviour of the model, and the engines whose output is recorded for it.
struct Situation {
    name: &'static str,
    engines: &'static [&'static str],
    turns: Value,
    key: Option<&'static str>,
    model: Option<&'static str>,
}

fn situation(name: &'static str, engines: &'static [&'static str], turns: Value) -> Situation {
    Situation {
        name,
        engines,
        turns,
        key: Some(KEY),
        model: None,
    }
}

fn situations() -> Vec<Situation> {
    let done =
        json!({"report": {"binding": "b", "questions": [], "contract": null}, "wrap": "Done.\n```json\n{}\n```"});
    let work = json!([
        {"say": "Let me look.", "shell": "echo rate limit 429; exit 3"},
        {"tool": "run_tests", "arguments": {}},
        {"shell": "echo a > a.txt", "trickle": 2},
        {"report": done["report"], "wrap": done["wrap"], "trickle": 2},
    ]);
    let patch = r"await tools.apply_patch('*** Begin Patch\n*** Add File: a.txt\n+a\n*** End Patch')";
    let always = |turn: Value| Value::from(vec![turn; 6]);
    let fails = |kind| json!([{"fail": kind, "retry_after": 1}]);
    let refused = |name, engines| situation(name, engines, json!([]));
    vec![
        situation("works", ALL, work),
        situation(
            "patches",
            &["codex"],
            json!([{"tool": "exec", "arguments": patch}, done]),
        ),
        situation(
            "finds-nothing",
            &["claude"],
            json!([{"shell": "grep -q needle /dev/null"}, done]),
        ),
        situation("guesses-keys", &["claude"], always(json!({"report": {"plan": "none"}}))),
        situation(
            "answers-in-prose",
            &["claude"],
            always(json!({"say": r#"Here it is: {"binding": "b"}"#})),
        ),
        situation("rate-limit", ALL, fails("rate_limit")),
        situation("quota", ALL, fails("quota")),
        situation("overloaded", ALL, fails("overloaded")),
        situation("server-error", ALL, fails("server")),
        situation(
            "output-limit",
            ENGINES_THAT_REPORT_TRUNCATION,
            always(json!({"say": "I was", "cut": "output_limit"})),
        ),
        situation(
            "content-filter",
            ENGINES_THAT_REPORT_TRUNCATION,
            always(json!({"say": "I was", "cut": "content_filter"})),
        ),
        situation("no-room-to-answer", &["gemini"], always(json!({"cut": "output_limit"}))),
        situation("blocked", &["gemini"], always(json!({"cut": "content_filter"}))),
        situation(
            "distant-reset",
            &["gemini"],
            json!([{"fail": "rate_limit", "retry_after": 7200}]),
        ),
        Situation {
            model: Some("anthropic/unpriced"),
            ..situation("unpriced", &["claude", "opencode"], json!([done]))
        },
        Situation {
            key: Some("wrong"),
            ..refused("wrong-key", &["claude", "opencode", "gemini"])
        },
        Situation {
            key: None,
            ..refused("signed-out", ALL)
        },
        Situation {
            key: None,
            model: Some("anthropic/claude-sonnet-4-6"),
            ..refused("signed-out-of-provider", &["opencode"])
        },
        Situation {
            model: Some("anthropic/claude-sonet"),
            ..refused("mistyped-model", &["opencode"])
        },
    ]
}

#[test]
#[ignore = "rewrites tests/streams"]
fn record_streams() {
    let wanted = env::var("STREAMS").unwrap_or_default();
    for situation in situations() {
        for engine in situation.engines {
            let name = format!("{engine}/{}", situation.name);
            if wanted.split(' ').any(|part| name.contains(part)) {
                record(engine, &situation);
            }
        }
    }
}

/// Runs one engine in one situation, and writes its output to `tests/streams`.
fn record(engine: &str, situation: &Situation) {
    let mut lab = Lab::with(&[engine]);
    if let Some(key) = situation.key {
        lab.sign_in(key);
    }
    lab.set("CLAUDE_CODE_MAX_RETRIES", "3");
    // The reports have a fixed and therefore wrong binding. The run ends when the mock declines to repair that.
    lab.script(&json!([{"when": r#""repair":\s*null"#, "turns": situation.turns}]));
    lab.commit_a_file();
    let mut arguments = vec!["run", "Do the work.", "--max-rate-limit-seconds=60"];
    if let Some(model) = situation.model {
        arguments.extend(["--model", model]);
    }
    // Gemini CLI would retry for longer than a lab lasts.
    if engine == "gemini" {
        arguments.push("--max-idle-seconds=20");
    }
    lab.autocode(&arguments, 2);

    let status = lab.status();
    let run = status["run_dir"].as_str().unwrap();
    let attempt = status["attempts"][0]["attempt_id"].as_str().unwrap();
    let output = |file: &str, keep: fn(&str) -> bool| -> String {
        let text = lab.shell(&format!("cat {run}/attempts/{attempt}/{file}"));
        text.lines()
            .filter(|line| keep(line))
            .flat_map(|line| [line, "\n"])
            .collect()
    };
    let stream = Path::new(CHECKOUT)
        .join("tests/streams")
        .join(engine)
        .join(situation.name);
    // Claude Code opens with a long list of its features. The model that it names there is in each message too.
    let stdout = output("stdout.jsonl", |line| !line.contains(r#""subtype":"init""#));
    fs::write(stream.with_extension("jsonl"), stdout).unwrap();
    let stderr = output("stderr.log", |line| {
        RECORDED_LOG_MARKERS.iter().any(|mark| line.contains(mark))
    });
    if !stderr.is_empty() {
        fs::write(stream.with_extension("stderr"), stderr).unwrap();
    }
}
