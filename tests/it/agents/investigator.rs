//! The Longley investigation through each real agent program.

use serde_json::{Value, json};

use super::lab::{INSIDE, KEY, Lab, TOOLS};
use super::titleize::report;
use crate::investigation::longley;

/// Returns the model's conversation for one turn of the Investigator, which looks around and then makes `calls`.
fn conversation(number: usize, mut calls: Vec<Value>) -> Value {
    // A strict schema has no place for an object of any shape, so the arguments are sent as a string.
    for call in &mut calls {
        call["arguments"] = call["arguments"].to_string().into();
    }
    let look = json!({"shell": format!("ls . analyses/*; cat {INSIDE}/project/longley/longley.csv")});
    let when = format!(r#"You are the Investigator .*?"binding":"(?P<binding>\w+)","turn":{number},"#);
    json!({"when": when, "turns": [look, report(json!({"tool_calls": calls}))]})
}

fn investigates(agent: &str) {
    investigates_with(agent, "");
}

fn investigates_with(agent: &str, flags: &str) {
    let mut lab = Lab::with(&[agent]);
    lab.sign_in(KEY);
    lab.set("PATH", &format!("{INSIDE}/bin:{TOOLS}/venv/bin"));
    lab.shell(&longley::check_out().replace("mkdir", "/bin/mkdir"));
    let mut conversations = Vec::new();
    for (number, calls) in (1..).zip(longley::turns()) {
        conversations.push(conversation(number, calls));
    }
    lab.script(&conversations.into());
    let mut set_policy = "autocode investigate policy longley".to_owned();
    for name in [
        "enabled",
        "share_with_provider",
        "allow_generated_code",
        "allow_followup_runs",
    ] {
        set_policy += &format!(" --set {name}=true");
    }
    lab.shell(&set_policy);

    let job: Value =
        serde_json::from_str(&lab.shell(&format!("autocode investigate run longley --json {flags}"))).unwrap();
    longley::assert_certified(&job);
    // As a command, Gemini CLI alone counts its tokens, and leaves out its question of which model suits a task.
    let is_counted = |request: &&Value| !(flags.contains("--acp-command") && request["tools"] == json!([]));
    assert_eq!(
        job["usage"]["tokens"],
        1250 * lab.requests().iter().filter(is_counted).count()
    );
    let seen = super::requests_of(&lab, "Investigator").pop().unwrap()["tool_results"].to_string();
    assert!(seen.contains("figure.png"), "{seen}");
    assert!(!seen.contains("GNPDEFL"), "{seen}");
}

#[test]
#[ignore = "slow"]
fn codex_investigates() {
    investigates("codex");
}

#[test]
#[ignore = "slow"]
fn claude_investigates() {
    investigates("claude");
}

#[test]
#[ignore = "slow"]
fn opencode_investigates() {
    investigates("opencode");
}

#[test]
#[ignore = "slow"]
fn gemini_investigates() {
    investigates("gemini");
}

#[test]
#[ignore = "slow"]
fn an_acp_command_investigates() {
    investigates_with(
        "gemini",
        "--acp-command 'gemini --acp' --allow-read ~/.gemini/settings.json",
    );
}
