//! The model is offered no tool that reaches past the sandbox, unless a person has named it.

use serde_json::{Value, json};

use super::credentials::subscribed;
use super::faults::{asks, lab_with_turns};
use super::lab::{CHECKOUT, Lab, PYTHON};

const SERVERS: [&str; 3] = ["mine", "other", "projects"];

/// Returns the settings of an MCP server whose one tool is `ping_NAME`.
fn server(name: &str) -> Value {
    json!({"command": PYTHON, "args": [format!("{CHECKOUT}/tests/fixtures/mcp_server.py"), format!("ping_{name}")]})
}

/// Returns a lab in which the user has two MCP servers, and the project has one.
fn with_servers(agent: &str) -> Lab {
    // Codex shows most of its tools only to the script that its model writes.
    let first_turn = if agent == "codex" {
        json!({"tool": "exec", "arguments": "text(ALL_TOOLS.map((tool) => tool.name).join())"})
    } else {
        json!({"shell": "true"})
    };
    let mut lab = lab_with_turns(agent, json!([first_turn, asks()]));
    let users = json!({"mine": server("mine"), "other": server("other")});
    let projects = json!({"projects": server("projects")});
    match agent {
        "codex" => {
            let trust = json!({"/run/lab": {"trust_level": "trusted"}, "/run/lab/project": {"trust_level": "trusted"}});
            lab.append(
                "home/.codex/config.toml",
                &toml::to_string(&json!({"mcp_servers": users, "projects": trust})).unwrap(),
            );
            lab.write(
                "project/.codex/config.toml",
                &toml::to_string(&json!({"mcp_servers": projects})).unwrap(),
            );
        }
        "claude" => {
            lab.write("home/.claude.json", &json!({"mcpServers": users}).to_string());
            lab.write("project/.mcp.json", &json!({"mcpServers": projects}).to_string());
        }
        "gemini" => {
            let settings =
                json!({"mcpServers": {"mine": server("mine")}, "privacy": {"usageStatisticsEnabled": false}});
            lab.write("home/.gemini/settings.json", &settings.to_string());
            let extension = json!({"name": "extra", "version": "1.0.0", "mcpServers": {"other": server("other")}});
            lab.write(
                "home/.gemini/extensions/extra/gemini-extension.json",
                &extension.to_string(),
            );
            lab.write(
                "project/.gemini/settings.json",
                &json!({"mcpServers": projects}).to_string(),
            );
        }
        _ => {
            let local =
                |name| json!({"type": "local", "command": [PYTHON, server(name)["args"][0], server(name)["args"][1]]});
            let eager = json!({"build": {"permission": {"webfetch": "allow"}}});
            let users = json!({"mcp": {"mine": local("mine"), "other": local("other")}, "agent": eager});
            lab.write("home/.config/opencode/config.json", &users.to_string());
            lab.write(
                "project/opencode.json",
                &json!({"mcp": {"projects": local("projects")}}).to_string(),
            );
            lab.set("OPENCODE_ENABLE_EXA", "1");
        }
    }
    lab.shell("git add . && git commit -qm Servers");
    lab
}

/// Starts a run, and returns the servers whose tool the model was offered. The list ends with "web" if the model was
/// offered a tool for the web.
fn offered(lab: &Lab, flags: &[&str]) -> Vec<&'static str> {
    let readable = [
        format!("--allow-read={CHECKOUT}/tests/fixtures"),
        format!("--checks={PYTHON} -V"),
    ];
    let said = lab.autocode(&[&["run", "Greet", &readable[0], &readable[1]], flags].concat(), 2);
    assert!(said.contains("Which?"), "{said}");
    let last = lab
        .requests()
        .into_iter()
        .rfind(|request| request["tool_results"][0].is_string())
        .unwrap();
    let tools = format!("{} {}", last["tools"], last["tool_results"]).to_lowercase();
    let mut offered: Vec<_> = SERVERS
        .into_iter()
        .filter(|name| tools.contains(&format!("ping_{name}")))
        .collect();
    if tools.contains("web") {
        offered.push("web");
    }
    offered
}

fn offers_only_what_is_named(agent: &str) {
    let lab = with_servers(agent);
    assert_eq!(offered(&lab, &[]), [""; 0], "{agent}");
    assert_eq!(offered(&lab, &["--allow-uncontained-tools"]), [""; 0], "{agent}");
    let named = ["--allow-tool=mine", "--allow-tool=projects", "--allow-tool=web-search"];
    assert_eq!(offered(&lab, &named), ["mine", "projects", "web"], "{agent}");
}

#[test]
#[ignore = "slow"]
fn codex_is_offered_only_what_is_named() {
    offers_only_what_is_named("codex");
}

#[test]
#[ignore = "slow"]
fn so_is_claude() {
    offers_only_what_is_named("claude");
}

#[test]
#[ignore = "slow"]
fn so_is_opencode() {
    offers_only_what_is_named("opencode");
}

#[test]
#[ignore = "slow"]
fn so_is_gemini_and_a_named_extension_brings_its_servers() {
    offers_only_what_is_named("gemini");
    assert_eq!(offered(&with_servers("gemini"), &["--allow-tool=extra"]), ["other"]);
}

#[test]
#[ignore = "slow"]
fn codex_asks_for_the_accounts_connectors_only_if_they_are_named() {
    for (flags, is_asked) in [
        (&[][..], false),
        (&["--allow-uncontained-tools"], false),
        (&["--allow-tool=apps"], true),
    ] {
        let (lab, _) = subscribed("codex", "refresh-0");
        lab.script(&json!([{"when": r#""binding":\s*"(?P<binding>[^"]+)""#, "turns": [asks()]}]));
        lab.commit_a_file();
        assert!(lab.autocode(&[&["run", "Greet"], flags].concat(), 2).contains("Which?"));
        assert_eq!(!lab.visits("/ps/mcp").is_empty(), is_asked, "{flags:?}");
    }
}
