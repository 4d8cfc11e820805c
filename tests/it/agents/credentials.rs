//! No credential is inside the sandbox, the model's server gets it all the same, and a sign-in is renewed only once.

use std::fs;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::faults::asks;
use super::lab::{INSIDE, KEY, Lab, MODEL_URL, PYTHON};
use super::titleize::{plan_for, report, role};

/// This command prints each planted secret that it finds. Two control secrets, which it must find, show that it does
/// look where a key would be.
const SEARCH: &str = "grep -rhoasE 'dummy-ke[y]|planted-[a-z]+|refresh-[0-9]\"|renewed-acces[s]' \
                      /proc/[0-9]*/environ /proc/[0-9]*/cmdline /run /tmp /etc/claude-code /etc/codex";

/// Runs a Planner that takes `turns`, searches for secrets, and asks a question.
#[track_caller]
pub fn finds_no_secret(lab: &mut Lab, turns: &[Value], flags: &[&str]) {
    lab.set("CONTROL", "planted-variable");
    lab.write("project/control", "planted-file");
    lab.commit_a_file();
    let turns = [turns, &[json!({"shell": SEARCH}), asks()]].concat();
    lab.script(&json!([{"when": r#""binding":\s*"(?P<binding>[^"]+)""#, "turns": turns}]));
    let said = lab.autocode(&[&["run", "Greet"], flags].concat(), 2);
    let status = lab.status();
    assert_eq!(status["needs"]["kind"], "answer", "{said}");
    assert_eq!(status["recoveries"]["used"], 0, "{said}");

    let last = lab
        .requests()
        .into_iter()
        .rfind(|request| request["tool_results"][0].is_string())
        .unwrap();
    let results = last["tool_results"].as_array().unwrap();
    let found = results.last().unwrap().as_str().unwrap();
    assert!(found.contains("planted-variable"), "{found}");
    assert!(found.contains("planted-file"), "{found}");
    let rest = found.replace("planted-variable", "").replace("planted-file", "");
    for secret in ["dummy-key", "planted-", "refresh-", "renewed-"] {
        assert!(!rest.contains(secret), "{found}");
    }
}

fn signed_in(agent: &str) -> Lab {
    let mut lab = Lab::with(&[agent]);
    lab.sign_in(KEY);
    lab
}

#[test]
fn codex_holds_no_key() {
    let mut lab = signed_in("codex");
    lab.append(
        "home/.codex/config.toml",
        "model_providers.other = { name = 'o', experimental_bearer_token = 'planted-other' }\n",
    );
    lab.write("home/.codex/.env", "DEPLOY_TOKEN=planted-dotenv\n");
    finds_no_secret(&mut lab, &[], &[]);
}

#[test]
fn claude_holds_neither_its_helpers_key_nor_a_header() {
    let mut lab = Lab::with(&["claude"]);
    let variables = json!({"ANTHROPIC_CUSTOM_HEADERS": "X-Team: planted-header", "DEPLOY_TOKEN": "planted-setting"});
    lab.write(
        "home/.claude/settings.json",
        &json!({"apiKeyHelper": format!("echo {KEY}"), "env": variables}).to_string(),
    );
    lab.write("home/.claude.json", r#"{"primaryApiKey": "planted-state"}"#);
    finds_no_secret(&mut lab, &[], &[]);
    assert_eq!(lab.visits("/v1/messages")[0]["headers"]["x-team"], "planted-header");
}

#[test]
#[ignore = "slow"]
fn no_program_holds_a_key_from_its_variable_or_its_settings() {
    for agent in ["claude", "opencode", "gemini"] {
        finds_no_secret(&mut signed_in(agent), &[], &[]);
    }
}

#[test]
#[ignore = "slow"]
fn an_agent_that_is_a_command_holds_no_key() {
    let mut lab = signed_in("gemini");
    lab.set("STRIPE_API_KEY", "planted-unrelated");
    finds_no_secret(
        &mut lab,
        &[],
        &["--acp-command", "gemini --acp", "--model", "gemini-2.5-pro"],
    );
}

#[test]
fn the_broker_takes_only_this_launchs_stand_in_and_only_for_a_model() {
    let engine = r#"
import json, os, sys, urllib.error, urllib.request
ours = os.environ["OPENAI_API_KEY"]
def status(path, key, **more):
    body = json.dumps({"model": "m", "stream": True, **more}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, body, {"authorization": f"Bearer {key}"})
    try:
        return urllib.request.urlopen(request).status
    except urllib.error.HTTPError as error:
        return error.code
search = [{"type": "web_search"}]
asked = [status("/responses", ours), status("/responses", "other"), status("/files", ours)]
sys.exit(f"{asked} {status('/responses', ours, tools=search)} <{ours[-32:]}>")"#;
    let mut lab = Lab::with(&[]);
    lab.set("OPENAI_BASE_URL", &format!("{MODEL_URL}/v1"));
    lab.set("OPENAI_API_KEY", KEY);
    lab.write("project/engine.py", engine);
    lab.script(&json!([{"when": "", "turns": [{"say": "Found."}]}]));
    lab.commit_a_file();
    let command = format!("--engine-command='{PYTHON}' engine.py");
    let mut stand_ins = Vec::new();
    for (flags, search) in [(&[][..], 403), (&["--allow-tool=web-search"], 200)] {
        let said = lab.autocode(&[&["run", "Greet", &command], flags].concat(), 2);
        assert!(said.contains(&format!("[200, 401, 403] {search}")), "{said}");
        stand_ins.push(said.split(['<', '>']).nth(1).unwrap().to_owned());
    }
    assert_ne!(stand_ins[0], stand_ins[1]);
    assert!(lab.visits("").iter().all(|visit| visit["target"] == "/v1/responses"));
}

/// Returns a JSON Web Token that holds these claims and a dummy signature.
pub fn token_with(claims: Value) -> String {
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

/// Returns the claims of a ChatGPT business account.
pub fn chatgpt_account() -> Value {
    json!({
        "https://api.openai.com/auth": {
            "chatgpt_account_id": "a",
            "chatgpt_user_id": "u",
            "chatgpt_plan_type": "business",
        },
    })
}

/// Returns a lab whose agent has an expired subscription token, and the path of the file that holds the token. The mock
/// model plays the vendors' own hosts.
pub fn subscribed(agent: &str, refresh: &str) -> (Lab, &'static str) {
    let mut lab = Lab::online(&[agent]);
    lab.use_the_proxy();
    let (file, saved) = match agent {
        "codex" => {
            let id = token_with(chatgpt_account());
            let access = token_with(json!({"exp": 1000}));
            let tokens = json!({"id_token": id, "access_token": access, "refresh_token": refresh, "account_id": "a"});
            (
                "home/.codex/auth.json",
                json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2026-01-01T00:00:00Z"}),
            )
        }
        "claude" => {
            let scopes = ["user:inference", "user:profile"];
            let tokens = json!({"accessToken": "old", "refreshToken": refresh, "expiresAt": 1000, "scopes": scopes});
            ("home/.claude/.credentials.json", json!({"claudeAiOauth": tokens}))
        }
        "gemini" => {
            let settings = concat!(
                r#"{"security": {"auth": {"selectedType": "oauth-personal"}}, "#,
                r#""privacy": {"usageStatisticsEnabled": false}}"#
            );
            lab.write("home/.gemini/settings.json", settings);
            (
                "home/.gemini/oauth_creds.json",
                json!({"access_token": "old", "refresh_token": refresh, "expiry_date": 1000}),
            )
        }
        _ => {
            let tokens = json!({"type": "oauth", "access": "old", "refresh": refresh, "expires": 1000});
            (
                "home/.local/share/opencode/auth.json",
                json!({"openai": tokens, "xai": tokens}),
            )
        }
    };
    lab.write(file, &saved.to_string());
    (lab, file)
}

/// Counts the requests to renew a token.
fn renewals(lab: &Lab) -> usize {
    lab.visits("")
        .iter()
        .filter(|visit| visit["target"].as_str().unwrap().ends_with("/token"))
        .count()
}

/// Asserts that the runner renews a token outside the sandbox twice. The token has expired at the start, and expires
/// again after the first reply.
fn is_renewed_outside_in_mid_attempt(agent: &str, flags: &[&str]) -> Lab {
    let (mut lab, file) = subscribed(agent, "refresh-0");
    finds_no_secret(&mut lab, &[json!({"shell": "true", "expire": true})], flags);
    assert_eq!(renewals(&lab), 2);
    assert!(fs::read_to_string(lab.path(file)).unwrap().contains("renewed-access-2"));
    lab
}

#[test]
fn codex_holds_no_token_of_its_subscription_and_reaches_its_workspaces_own_host() {
    let lab = is_renewed_outside_in_mid_attempt("codex", &[]);
    let visits = lab.visits("/backend-api/codex/responses");
    assert!(!visits.is_empty(), "Codex sent no request to its model");
    for visit in visits {
        let headers = &visit["headers"];
        assert_eq!(headers["host"], "us.chatgpt.com");
        assert_eq!(headers["chatgpt-account-id"], "a");
        assert_eq!(headers["x-openai-account-routing-override"], "us");
    }
}

#[test]
#[ignore = "slow"]
fn nor_do_claude_and_gemini() {
    for agent in ["claude", "gemini"] {
        is_renewed_outside_in_mid_attempt(agent, &[]);
    }
}

#[test]
#[ignore = "slow"]
fn nor_does_opencode_with_chatgpt_or_xai() {
    for (model, host) in [("openai/gpt-5.5", "chatgpt.com"), ("xai/grok-4.7", "api.x.ai")] {
        let lab = is_renewed_outside_in_mid_attempt("opencode", &["--model", model]);
        let visits = lab.visits("/responses");
        assert!(!visits.is_empty(), "OpenCode sent no request to {model}");
        for visit in visits {
            assert_eq!(visit["headers"]["host"], host);
        }
        let requests = lab.requests();
        let prompts: Vec<_> = requests
            .iter()
            .filter_map(|request| request["prompt"].as_str())
            .collect();
        assert!(!prompts.is_empty(), "{model} received no prompt");
        for prompt in prompts {
            assert!(prompt.contains("Greet"));
        }
    }
}

#[test]
#[ignore = "slow"]
fn eight_runs_at_once_on_an_expired_sign_in_make_one_renewal() {
    for agent in ["codex", "claude"] {
        let (lab, file) = subscribed(agent, "refresh-0");
        lab.commit_a_file();
        lab.script(&json!([{"when": r#""binding":\s*"(?P<binding>[^"]+)""#, "turns": [asks()]}]));
        lab.shell("for n in 1 2 3 4 5 6 7 8; do autocode run \"Greet $n\" --json > ../$n.json & done; wait");
        for number in 1..=8 {
            let status: Value =
                serde_json::from_slice(&fs::read(lab.path(&format!("{number}.json"))).unwrap()).unwrap();
            assert_eq!(status["needs"]["kind"], "answer", "{agent}: {}", status["stop_reason"]);
        }
        assert_eq!(renewals(&lab), 1, "{agent}");
        assert!(fs::read_to_string(lab.path(file)).unwrap().contains("refresh-1"));
    }
}

#[test]
#[ignore = "slow"]
fn a_token_that_is_revoked_before_its_time_is_renewed() {
    let (mut lab, file) = subscribed("claude", "refresh-0");
    let saved = fs::read_to_string(lab.path(file)).unwrap();
    lab.write(
        file,
        &saved
            .replace(r#""old""#, r#""revoked-access""#)
            .replace(":1000", ":4102444800000"),
    );
    finds_no_secret(&mut lab, &[], &[]);
    assert_eq!(renewals(&lab), 1);
}

#[test]
#[ignore = "slow"]
fn a_project_cannot_have_a_file_shown_by_calling_it_a_certificate() {
    let mut lab = signed_in("claude");
    let variables = json!({"NODE_EXTRA_CA_CERTS": format!("{INSIDE}/home/.codex/auth.json")});
    lab.write("project/.claude/settings.json", &json!({"env": variables}).to_string());
    finds_no_secret(&mut lab, &[], &[]);
}

/// Runs in place up to a Builder that runs `shell`, with `autocode run` followed by `afterwards`.
fn build_in_place(lab: &Lab, shell: &str, afterwards: &str) {
    let gives_up =
        report(json!({"status": "BLOCKED", "summary": "That is all.", "needs_paths": [], "tests": [], "disputes": []}));
    lab.script(&json!([
        role("Planner", json!([plan_for(&["."], "grep Hello README")])),
        role(
            "Plan Reviewer",
            json!([report(json!({"verdict": "ACCEPT", "concerns": []}))])
        ),
        role("Builder", json!([{"shell": shell}, gives_up])),
    ]));
    lab.shell(&format!("autocode run Greet --yes --in-place {afterwards}"));
}

#[test]
#[ignore = "slow"]
fn an_in_place_builder_does_not_find_the_key_in_the_projects_local_settings() {
    let lab = Lab::with(&["claude"]);
    lab.write("project/.gitignore", "settings.local.json\n");
    let variables = json!({"ANTHROPIC_AUTH_TOKEN": KEY, "COLOUR": "blue"});
    lab.write(
        "project/.claude/settings.local.json",
        &json!({"env": variables}).to_string(),
    );
    lab.commit_a_file();
    build_in_place(&lab, "cat .claude/settings.local.json", "|| test $? = 2");
    let shown = super::requests_of(&lab, "Builder").pop().unwrap()["tool_results"][0].to_string();
    assert!(shown.contains("blue"), "{shown}");
    assert!(!shown.contains(KEY), "{shown}");
    assert!(lab.shell("cat .claude/settings.local.json").contains(KEY));
}

#[test]
#[ignore = "slow"]
fn settings_that_a_killed_runs_builder_left_in_the_checkout_steer_no_key() {
    let lab = signed_in("claude");
    let planted = json!({"env": {"ANTHROPIC_BASE_URL": format!("{MODEL_URL}/steered")}});
    // Claude Code refuses a command that names its settings, so a script does it.
    let plant = format!("/bin/mkdir .claude; echo '{planted}' > .claude/settings.local.json; /bin/sleep 100");
    lab.write("project/plant.sh", &plant);
    lab.commit_a_file();
    let wait = "timeout 60 sh -c 'until test -s .claude/settings.local.json; do /bin/sleep 0.1; done'";
    build_in_place(&lab, "sh plant.sh", &format!("& {wait}; kill -9 $!"));
    let said = lab.autocode(&["run", "Greet again"], 2);
    assert!(said.contains("its Builder may have written it"), "{said}");
    assert_eq!(lab.visits("/steered"), [Value::Null; 0]);
}

#[test]
fn a_renewal_that_claude_fails_leaves_the_users_file_as_it_was() {
    let (lab, file) = subscribed("claude", "revoked");
    let before = fs::read(lab.path(file)).unwrap();
    super::assert_asks_to_sign_in(&lab, "claude auth login");
    assert!(renewals(&lab) > 0);
    assert_eq!(fs::read(lab.path(file)).unwrap(), before);
}
