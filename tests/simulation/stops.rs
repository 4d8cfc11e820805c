//! Writes `docs/stops.md` from one example of every pause, and tries each one's flags on every command that continues.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::driver::World;
use super::person;
use super::world::RunWorld;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::required_action;
use crate::jobs::run::rules::types::action::PersonAction;
use crate::jobs::run::rules::types::pause::Pause;
use crate::model::flag::{CommandLineFlag, quoted};
use crate::model::limits::LimitKind;
use crate::model::machine::Machine;
use crate::web::RunActionBody;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/stops.md");
const OPENING: &str = "# Stops

Every pause, with the message and the command that `autocode status` gives for it. Capitals stand for what a real run
fills in. `UPDATE=1 cargo test --lib stops` writes this page from `src/jobs/run/rules/state/pause_table.rs`.

A run also waits for answers, for a plan's approval and for a person's review (`WAITING_FOR_USER`). One whose supervisor
died is `INTERRUPTED`, and `autocode resume` continues it. A [parallel Builder](milestones.md#when-a-member-stops) stops under
the same names, and its next action adds `--retry-builder`.

| Status | Cause | Advice | Next action |
| --- | --- | --- | --- |
";

fn examples() -> Vec<Value> {
    let receipt = json!({"command": "COMMAND", "exit_code": 1, "timed_out": false, "duration_ms": 0, "log": "", "log_sha256": "", "tail": ""});
    let error = |kind| json!({"kind": kind, "message": "MESSAGE."});
    let report = json!({"role": "tester", "error": "ERROR."});
    let transport = |version| json!({"version": version, "configuration": ""});
    let changed = |message, detail| json!({"code": "test_changed", "message": message, "detail": detail});
    let stall = json!({"clock": "idle_seconds", "limit": 300});
    let limit_kinds = [
        "cost",
        "active_seconds",
        "milestone_seconds",
        "plan_reviews",
        "iterations",
        "no_progress",
        "replans",
    ];
    let engine_error_kinds = ["auth", "rate_limit", "quota", "content_filter", "output_limit", "other"];
    let others = [
        json!({"requested": "at_boundary"}),
        json!({"requested": "by_file"}),
        json!({"unpriced": "ATTEMPT"}),
        json!({"setup_failed": receipt}),
        json!({"suite_cannot_run": {"receipt": receipt, "why": "REASON"}}),
        json!({"unprovable": {"gap": {"kind": "no_names", "cause": "WHY NOTHING CAN BE PROVEN.", "advice": "WHAT WOULD MEND IT."}, "detail": ""}}),
        json!({"foreign_import": "PATH"}),
        json!({"installed_copy": "PATH"}),
        json!({"unsafe_in_place": "REASON"}),
        json!({"invalid_report": report}),
        json!({"repair_input": report}),
        json!({"repeated_report": {"attempt": "ATTEMPT", "error": "ERROR."}}),
        json!({"trespass": {"paths": ["PATH"], "kept_in": "FOLDER"}}),
        json!({"path_request": {"paths": ["PATH"], "why": "REASON."}}),
        json!({"no_report": {"role": "builder", "detail": "REASON."}}),
        json!({"setback": {"timeout": {"role": "builder", "stall": stall}}}),
        json!({"setback": {"capacity": {"role": "builder", "error": error("capacity")}}}),
        json!({"setback": {"crash": {"child": "stages", "error": "ERROR."}}}),
        json!({"transport": {"engine": "ENGINE", "was": transport("OLD"), "now": transport("NEW")}}),
        json!({"uncertain": {"attempt": "ATTEMPT", "why": "REASON."}}),
        json!({"incident": {"incident": "ID", "summary": "FAILURE.", "conditions": ""}}),
        json!({"incident": {"incident": "ID", "summary": "FAILURE. (The Builder changed nothing.)", "conditions": ""}}),
        json!({"consult": {"action": "ask_user", "diagnosis": "DIAGNOSIS."}}),
        json!({"dispute": {"disputes": [{"test": "TEST", "reason": "REASON.", "finding": "ID"}], "diagnosis": "DIAGNOSIS."}}),
        json!({"tests_changed": {"reasons": [changed("TEST was edited.", "Old: ASSERTION\nNew: ASSERTION")], "tests": ["TEST"], "are_new_expectations": true}}),
        json!({"tests_changed": {"reasons": [changed("TEST is now skipped.", "")], "tests": ["TEST"], "are_new_expectations": false}}),
        json!({"needs_a_plan": "WHY THE CHANGE IS NOT A SMALL ONE."}),
        json!("no_proven_test"),
        json!("queued"),
        json!({"restored": "NAME"}),
        json!("stale_handoff"),
        json!({"member": {"milestone": "MILESTONE", "pause": {"blocked": "REASON."}}}),
        json!({"stale_baseline": ["TREE"]}),
        json!({"overlap": [{"milestone": "MILESTONE", "with": "OTHER", "paths": ["PATH"]}]}),
        json!({"stranded": ["ID"]}),
        json!({"left_package": {"package": "FOLDER", "paths": ["PATH"]}}),
        json!({"containment": "REASON."}),
        json!({"farm": "REASON."}),
        json!({"service": "REASON."}),
        json!({"denied": {"denials": [{"host": "HOST"}], "failure": "FAILURE."}}),
        json!({"disk_full": {"path": "PATH", "free_mib": 9}}),
        json!({"stale": ["REASON"]}),
        json!({"fault": "ERROR."}),
    ];
    let mut examples = Vec::new();
    for kind in limit_kinds {
        examples.push(json!({"budget": kind}));
    }
    for kind in engine_error_kinds {
        examples.push(json!({"engine": {"role": "builder", "error": error(kind)}}));
    }
    examples.extend(others);
    examples
}

/// Returns the state of a run that has stopped at this pause.
fn paused_state(pause: &Pause, parser: &mut clap::Command) -> RunState {
    let mut start = RunWorld::new(0, None, parser).start();
    start.settings.limits.clear();
    for route in start.settings.routes.values_mut() {
        route.effort = None;
    }
    let mut state = RunState::new(Timestamp::UNIX_EPOCH, start);
    state.own_lane.pause = Some(pause.clone());
    state.recoveries.used = 3;
    state.own_lane.assignment.unchanged_builds =
        matches!(pause, Pause::Incident(failure) if failure.summary.contains("nothing")).into();
    state
}

/// Returns the page's row for an example, and asserts that the command which it offers leads to an action.
fn table_row(example: Value) -> String {
    let mut parser = person::parser();
    let pause: Pause = serde_json::from_value(example).unwrap();
    let state = paused_state(&pause, &mut parser);
    let row = pause.row(&state);
    let live_info = LiveRunInfo {
        run_dir: "RUN".into(),
        ..Default::default()
    };
    let mut command = required_action::of(&state, &live_info).unwrap().command;
    if pause == Pause::Queued {
        parser.try_get_matches_from_mut(command.split(' ')).unwrap();
    } else {
        assert!(!person::actions(&mut parser, &command, &state).is_empty());
    }
    let mut cause = row.cause.replace("(command)", "(ROUTE)");
    match pause {
        Pause::Budget(kind) => {
            let projected = matches!(
                kind,
                LimitKind::Cost | LimitKind::ActiveSeconds | LimitKind::MilestoneSeconds
            );
            let projection_note = if projected { ", or a climb would pass it" } else { "" };
            cause = format!("The limit on {} is reached{projection_note}.", kind.spec().counts);
            command = format!("{} N", command.rsplit_once(' ').unwrap().0);
        }
        Pause::Incident(_) => cause.truncate(cause.find('\n').unwrap()),
        _ => {}
    }
    format!(
        "| `{}` | {} | {} | `{command}` |\n",
        row.status,
        cause.trim().replace('\n', " "),
        row.advice.replace('\n', " ")
    )
}

#[test]
fn there_is_an_example_of_every_pause() {
    // Serde's error for an unknown variant lists every known one in backticks, after the unknown one.
    let listing = serde_json::from_str::<Pause>(r#""?""#).unwrap_err().to_string();
    let variants: BTreeSet<_> = listing.split('`').skip(3).step_by(2).collect();
    let examples = examples();
    let mut shown = BTreeSet::new();
    for example in &examples {
        if let Some(name) = example.as_str() {
            shown.insert(name);
        } else {
            let name = example.as_object().unwrap().keys().next().unwrap();
            shown.insert(name.as_str());
        }
    }
    // Only a member is ever blocked in this way.
    shown.insert("blocked");
    assert_eq!(shown, variants);
}

/// Returns each way to continue a run with `flags`, from a terminal and from the dashboard, as a command line.
fn continuing_commands(flags: &[CommandLineFlag], state: &RunState) -> Vec<String> {
    let typed: Vec<_> = flags.iter().map(CommandLineFlag::typed).collect();
    let mut lines = Vec::new();
    for command in [
        "resume",
        "answer Q1=yes",
        "approve TOKEN",
        "revise --feedback TEXT",
        "--approve-review C1 --review-token TOKEN --resume-paused",
    ] {
        lines.push(format!("autocode {command} {}", typed.join(" ")));
    }
    for mut body in [
        json!({"action": "resume"}),
        json!({"action": "answer", "answers": {"Q1": "yes"}}),
        json!({"action": "approve", "token": "TOKEN"}),
        json!({"action": "feedback", "text": "TEXT"}),
        json!({"action": "review", "token": "TOKEN", "accept": ["C1"]}),
    ] {
        body["flags"] = json!(flags);
        let body: RunActionBody = serde_json::from_value(body).unwrap();
        let words = body.command_line(state).unwrap().words(Path::new("PROJECT"));
        let words: Vec<_> = words.iter().map(|word| quoted(&word.to_string_lossy())).collect();
        lines.push(format!("autocode {}", words.join(" ")));
    }
    lines
}

#[test]
fn every_command_that_continues_a_run_does_with_a_stops_flags_what_resume_does() {
    let mut parser = person::parser();
    let mut tried = BTreeSet::new();
    for example in examples() {
        let pause: Pause = serde_json::from_value(example).unwrap();
        let state = paused_state(&pause, &mut parser);
        let flags = pause.row(&state).flags;
        let plain = person::actions(&mut parser, "autocode resume", &state);
        let lines = continuing_commands(&flags, &state);
        let mut wanted: Vec<PersonAction> = person::actions(&mut parser, &lines[0], &state);
        wanted.retain(|action| !plain.contains(action));
        assert_eq!(wanted.is_empty(), flags.is_empty(), "{}", lines[0]);
        for line in &lines {
            let actions = person::actions(&mut parser, line, &state);
            assert!(wanted.iter().all(|action| actions.contains(action)), "{line}");
        }
        tried.extend(flags.into_iter().map(|flag| flag.name));
    }
    assert!(
        tried.contains("allow-host") && tried.contains("grant-path"),
        "{tried:?}"
    );
}

/// A stop's advice names further flags, and the settings gain new ones.
#[test]
fn every_option_of_resume_is_one_of_each_command_that_continues_a_run() {
    let parser = person::parser();
    let options_of = |command: &clap::Command| -> BTreeSet<String> {
        let names = command.get_arguments().filter_map(clap::Arg::get_long);
        names.map(str::to_owned).collect()
    };
    let wanted = options_of(parser.find_subcommand("resume").unwrap());
    assert!(wanted.contains("setup-command"));
    let subcommands = ["answer", "approve", "revise"].map(|name| parser.find_subcommand(name).unwrap());
    for command in subcommands.into_iter().chain([&parser]) {
        assert!(wanted.is_subset(&options_of(command)), "{}", command.get_name());
    }
}

#[test]
fn the_page_of_stops_is_what_the_code_says() {
    let mut lines: Vec<_> = examples().into_iter().map(table_row).collect();
    lines.sort();
    let page = OPENING.to_owned() + &lines.concat();
    if std::env::var_os("UPDATE").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    assert_eq!(fs::read_to_string(PAGE).unwrap(), page);
}
