//! What the runner adds to a program, to see its reply grow, leaves the user's own setup as it was.

use std::time::{Duration, Instant};

use serde_json::json;

use super::lab::{INSIDE, KEY, Lab};

/// Has the model run each command, and returns what each one showed it. The run stops when the script runs out.
fn results_of(mut lab: Lab, commands: &[&str]) -> Vec<String> {
    lab.sign_in(KEY);
    let turns: Vec<_> = commands.iter().map(|command| json!({"shell": command})).collect();
    lab.script(&json!([{"when": "", "turns": turns}]));
    lab.commit_a_file();
    lab.autocode(&["run", "Add a greeting"], 2);
    let last = lab
        .requests()
        .into_iter()
        .rfind(|request| request.get("refused").is_none())
        .unwrap();
    serde_json::from_value(last["tool_results"].clone()).unwrap()
}

#[test]
fn codex_gives_its_shell_the_users_log_filter() {
    let mut lab = Lab::with(&["codex"]);
    lab.set("RUST_LOG", "mine=debug");
    let results = results_of(lab, &["echo \"<$RUST_LOG>\""]);
    assert!(results[0].contains("<mine=debug>"), "{results:?}");
}

#[test]
#[ignore = "slow"]
fn opencode_starts_offline_with_the_users_plugins_and_permissions() {
    let plugin = |name| format!("export default async () => {{ process.env.{name} = 'loaded'; return {{}} }}");
    let mut lab = Lab::with(&["opencode"]);
    lab.write("home/.config/opencode/plugins/global.js", &plugin("GLOBAL"));
    lab.write("inline.mjs", &plugin("INLINE"));
    let inline = json!({"plugin": [format!("{INSIDE}/inline.mjs")], "permission": {"bash": {"ls *": "deny"}}});
    lab.set("OPENCODE_CONFIG_CONTENT", &inline.to_string());

    let started = Instant::now();
    let results = results_of(lab, &["echo \"<$GLOBAL $INLINE$npm_config_fetch_retries>\"", "ls ."]);
    assert!(
        started.elapsed() < Duration::from_secs(60),
        "OpenCode waited for the package registry"
    );
    assert_eq!(results[0].trim(), "<loaded loaded>");
    assert!(results[1].contains("rule which prevents"), "{results:?}");
}

#[test]
#[ignore = "slow"]
fn opencode_that_has_only_been_started_before_still_does_not_use_a_free_hosted_model() {
    let lab = Lab::with(&["opencode"]);
    lab.write(
        "home/.config/opencode/opencode.jsonc",
        r#"{"$schema": "https://opencode.ai/config.json"}"#,
    );
    super::assert_asks_to_sign_in(&lab, "opencode auth login");
}

#[test]
#[ignore = "slow"]
fn gemini_keeps_the_users_variables_and_policies_and_its_saved_key_from_its_shell() {
    let mut lab = Lab::with(&["gemini"]);
    lab.write("home/.gemini/.env", &format!("GEMINI_API_KEY={KEY}\r\nSAVED=saved\r\n"));
    lab.write("project/.env", "SAVED=planted\n");
    lab.write("start.sh", "OWN=own");
    lab.set("BASH_ENV", &format!("{INSIDE}/start.sh"));
    let rule = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'ls'\ndecision = 'deny'\npriority = 100\n";
    lab.write("home/.gemini/policies/mine.toml", rule);
    let turns = ["echo \"<$SAVED $OWN$GEMINI_API_KEY>\"", "ls ."].map(|command| json!({"shell": command}));
    lab.script(&json!([{"when": "", "turns": turns}]));
    lab.commit_a_file();
    lab.autocode(&["run", "Add a greeting"], 2);

    let last = lab
        .requests()
        .into_iter()
        .rfind(|request| request.get("refused").is_none())
        .unwrap();
    let results = last["tool_results"].to_string();
    assert!(results.contains("<saved own>"), "{results}");
    assert!(results.contains("denied by policy"), "{results}");
}
