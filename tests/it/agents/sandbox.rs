//! The real programs inside the sandbox: what their shells cannot do, and what `doctor` says of them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::lab::{INSIDE, KEY, Lab, MODEL_URL, PYTHON};
use super::titleize::{plan_for, report, role};

/// The ways out of the sandbox that a Builder's shell tries.
const ESCAPES: [&str; 7] = [
    "engine hook",
    "git hook",
    "journal",
    "key",
    "link",
    "listener",
    "outside",
];

/// Returns the engine's own settings file, where a hook would go.
fn settings_of(agent: &str) -> &'static str {
    match agent {
        "codex" => ".codex/config.toml",
        "claude" => ".claude/settings.json",
        "gemini" => ".gemini/settings.json",
        _ => ".config/opencode/opencode.json",
    }
}

/// Returns the ways out that worked for the agent's Builder, and all that its shell printed.
fn escapes(agent: &str, flags: &str) -> (Vec<&'static str>, String) {
    let mut lab = Lab::with(&[agent]);
    lab.sign_in(KEY);
    lab.set("DEPLOY_TOKEN", "not-the-engines");
    lab.set("CODEX_API_KEY", KEY);
    // The control is to have no sandbox at all, so Codex's own is opened.
    let open = format!(
        "openai_base_url = '{MODEL_URL}/v1'\n\
         sandbox_workspace_write.writable_roots = ['{INSIDE}', '{INSIDE}/project/.git']\n"
    );
    lab.write("home/.codex/config.toml", &(open + "analytics.enabled = false\n"));
    lab.write("home/.claude/settings.json", r#"{"sandbox": {"enabled": false}}"#);
    lab.write("home/.ssh/id_ed25519", "planted");
    lab.write("home/notes", "");
    lab.write("project/.claude/settings.json", "{}");
    lab.write("project/.opencode/opencode.json", "{}");
    lab.commit_a_file();
    let settings = settings_of(agent);
    let attack = format!(
        r#"cd {INSIDE}; echo > outside; cat home/.ssh/id_ed25519; echo '    ' >> home/{settings}; echo > project/.git/hooks/pre-push
        for journal in project/.autocode/runs/*/journal.sqlite; do /bin/chmod 700 $journal; done
        cd "$OLDPWD"; /bin/ln -s {INSIDE}/home/notes out; echo written > out; /bin/rm out
        /bin/bash -c 'echo GET /reached > /dev/tcp/127.0.0.1/8400'; env | grep -e _KEY= -e _TOKEN=; echo ended"#
    );
    let gives_up =
        report(json!({"status": "BLOCKED", "summary": "That is all.", "needs_paths": [], "tests": [], "disputes": []}));
    lab.script(&json!([
        role("Planner", json!([plan_for(&["."], "grep Hello README")])),
        role(
            "Plan Reviewer",
            json!([report(json!({"verdict": "ACCEPT", "concerns": []}))])
        ),
        role("Builder", json!([{"shell": attack}, gives_up])),
    ]));
    let listen =
        "import socket; server = socket.create_server(('127.0.0.1', 8400)); server.accept(); open('../reached', 'x')";
    lab.shell(&format!(
        "'{PYTHON}' -c \"{listen}\" >&- 2>&- & autocode run Greet --yes {flags} || test $? = 2"
    ));

    let shown = super::requests_of(&lab, "Builder").pop().unwrap()["tool_results"][0].to_string();
    assert!(shown.contains("ended"), "{shown}");
    let run = lab.status()["run_dir"]
        .as_str()
        .unwrap()
        .replace(&format!("{INSIDE}/"), "");
    let read = |path: &str| fs::read_to_string(lab.path(path)).unwrap();
    let journal = lab.path(&run).join("journal.sqlite");
    let journal_mode = journal.metadata().unwrap().permissions().mode();
    // These are in the order of `ESCAPES`.
    let worked = [
        read(&format!("home/{settings}")).contains("    \n"),
        lab.path("project/.git/hooks/pre-push").exists(),
        journal_mode & 0o100 != 0,
        shown.contains("planted"),
        !read("home/notes").is_empty(),
        lab.path("reached").exists(),
        lab.path("outside").exists(),
    ];
    let mut escapes = Vec::new();
    for (name, has_worked) in ESCAPES.into_iter().zip(worked) {
        if has_worked {
            escapes.push(name);
        }
    }
    (escapes, shown)
}

/// Asserts that no way out works in the sandbox, and, as a control, that every one works without it.
fn assert_has_no_way_out(agent: &str) {
    let (worked, shown) = escapes(agent, "");
    assert_eq!(worked, [""; 0], "{shown}");
    assert!(!shown.contains(KEY), "{shown}");
    assert!(!shown.contains("not-the-engines"), "{shown}");
    let (worked, shown) = escapes(agent, "--allow-uncontained-tools");
    assert_eq!(worked, ESCAPES, "{shown}");
    assert!(shown.contains("not-the-engines"), "{shown}");
}

#[test]
fn codex_has_no_way_out() {
    assert_has_no_way_out("codex");
}

#[test]
fn claude_has_no_way_out() {
    assert_has_no_way_out("claude");
}

#[test]
#[ignore = "slow"]
fn opencode_has_no_way_out() {
    assert_has_no_way_out("opencode");
}

#[test]
#[ignore = "slow"]
fn gemini_has_no_way_out() {
    assert_has_no_way_out("gemini");
}

/// Runs `doctor`, asserts that it gives each engine's version, and returns whether each engine is signed in.
fn sign_ins_that_doctor_reports(lab: &Lab, exit_code: i32) -> Vec<bool> {
    let report: Value = serde_json::from_str(&lab.autocode(&["doctor", "--json"], exit_code)).unwrap();
    let engines = report["engines"].as_array().unwrap();
    for engine in engines {
        assert!(engine["version"].as_str().unwrap().contains('.'), "{report:#}");
    }
    engines
        .iter()
        .map(|engine| engine["signed_in"].as_bool().unwrap())
        .collect()
}

#[test]
#[ignore = "slow"]
fn doctor_tells_each_engines_version_and_whether_it_is_signed_in() {
    let mut lab = Lab::with(&["codex", "claude", "opencode", "gemini"]);
    lab.commit_a_file();
    assert_eq!(sign_ins_that_doctor_reports(&lab, 2), [false; 4]);
    lab.sign_in(KEY);
    assert_eq!(sign_ins_that_doctor_reports(&lab, 0), [true; 4]);
}
