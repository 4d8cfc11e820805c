//! Set-ups that work outside the sandbox work inside it: proxies, certificates, clouds, and a project's own provider.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::credentials::{chatgpt_account, finds_no_secret, token_with};
use super::lab::{INSIDE, KEY, Lab, MODEL_URL, TOOLS};

/// Puts a shell script on the lab's PATH, in place of any program of that name.
fn install(lab: &Lab, name: &str, script: &str) {
    let file = format!("bin/{name}");
    fs::remove_file(lab.path(&file)).ok();
    lab.write(&file, &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(lab.path(&file), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Returns a lab in which Claude Code's settings hold these variables, the proxy and the proxy's certificate authority.
fn claude_with(mut variables: Value) -> Lab {
    let lab = Lab::online(&["claude"]);
    variables["HTTPS_PROXY"] = MODEL_URL.into();
    variables["NODE_EXTRA_CA_CERTS"] = format!("{INSIDE}/tls/ca.pem").into();
    lab.write("home/.claude/settings.json", &json!({"env": variables}).to_string());
    lab
}

#[test]
fn claude_goes_through_the_proxy_in_its_settings_with_their_authority_and_client_certificate() {
    let mut lab = claude_with(json!({
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_CLIENT_CERT": format!("{INSIDE}/tls/server.pem"),
        "CLAUDE_CODE_CLIENT_KEY": format!("{INSIDE}/tls/locked.key"),
        "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE": "planted-passphrase",
    }));
    lab.shell("openssl pkey -in ../tls/server.key -aes256 -passout pass:planted-passphrase -out ../tls/locked.key");
    finds_no_secret(&mut lab, &[], &[]);
    let visit = &lab.visits("/v1/messages")[0];
    assert_eq!(visit["headers"]["host"], "api.anthropic.com");
    assert_eq!(visit["has_certificate"], true);
}

#[test]
#[ignore = "slow"]
fn a_service_with_a_certificate_that_is_not_trusted_is_sent_nothing() {
    let mut lab = Lab::online(&["claude"]);
    lab.set("HTTPS_PROXY", MODEL_URL);
    lab.set("ANTHROPIC_API_KEY", KEY);
    lab.set("CLAUDE_CODE_MAX_RETRIES", "0");
    lab.commit_a_file();
    let said = lab.autocode(&["run", "Greet"], 2);
    assert!(said.contains("certificate"), "{said}");
    assert_eq!(lab.visits(""), [Value::Null; 0]);
}

/// The mock checks the signature. The AWS CLI is played by a script.
#[test]
#[ignore = "slow"]
fn claude_reaches_bedrock_by_single_sign_on() {
    let mut lab = claude_with(json!({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work"}));
    lab.write(
        "home/.aws/config",
        "[profile work]\nsso_session = corp\nregion = eu-west-1\n",
    );
    let said = lab.autocode(&["doctor"], 2);
    assert!(said.contains("Install version 2 of the AWS CLI"), "{said}");

    let keys = json!({
        "Version": 1,
        "AccessKeyId": "ASIA1",
        "SecretAccessKey": KEY,
        "SessionToken": "planted-session",
        "Expiration": "2100-01-01T00:00:00+00:00",
    });
    lab.write("home/.aws/sso/cache/work", &keys.to_string());
    install(
        &lab,
        "aws",
        r#"test "$1 $2" = "configure export-credentials" && cat ~/.aws/sso/cache/$AWS_PROFILE"#,
    );
    finds_no_secret(
        &mut lab,
        &[],
        &["--model", "eu.anthropic.claude-sonnet-4-5-20250929-v1:0"],
    );
    let headers = &lab.visits("/invoke-with-response-stream")[0]["headers"];
    assert_eq!(headers["host"], "bedrock-runtime.eu-west-1.amazonaws.com");
    assert_eq!(headers["x-amz-security-token"], "planted-session");
}

#[test]
#[ignore = "slow"]
fn claude_reaches_vertex_by_default_credentials() {
    let mut lab = claude_with(json!({
        "CLAUDE_CODE_USE_VERTEX": 1,
        "ANTHROPIC_VERTEX_PROJECT_ID": "p",
        "CLOUD_ML_REGION": "global",
        "VERTEX_REGION_CLAUDE_4_5_SONNET": "europe-west1",
    }));
    let saved = json!({
        "type": "authorized_user",
        "client_id": "c",
        "client_secret": "planted-client",
        "refresh_token": "refresh-0",
    });
    lab.write(
        "home/.config/gcloud/application_default_credentials.json",
        &saved.to_string(),
    );
    finds_no_secret(&mut lab, &[], &["--model", "claude-sonnet-4-5@20250929"]);
    assert_eq!(
        lab.visits(":streamRawPredict")[0]["headers"]["host"],
        "europe-west1-aiplatform.googleapis.com"
    );
}

#[test]
#[ignore = "slow"]
fn an_endpoint_and_a_key_in_the_machines_settings_are_brokered() {
    let mut claude = Lab::online(&["claude"]);
    let variables = json!({"ANTHROPIC_BASE_URL": MODEL_URL, "ANTHROPIC_AUTH_TOKEN": KEY});
    claude.write(
        "etc/claude-code/managed-settings.json",
        &json!({"env": variables}).to_string(),
    );
    finds_no_secret(&mut claude, &[], &[]);

    let mut codex = Lab::online(&["codex"]);
    let provider = format!("name = 'own', base_url = '{MODEL_URL}/v1', experimental_bearer_token = '{KEY}'");
    codex.write(
        "etc/codex/config.toml",
        &format!("model_provider = 'own'\nmodel_providers.own = {{ {provider} }}\n"),
    );
    finds_no_secret(&mut codex, &[], &[]);
}

#[test]
#[ignore = "slow"]
fn gemini_reaches_vertex_as_a_service_account() {
    let mut lab = Lab::online(&["gemini"]);
    lab.use_the_proxy();
    let key = lab.shell("openssl genpkey -algorithm RSA -quiet");
    let account = json!({
        "type": "service_account",
        "client_email": "a@p.test",
        "private_key": key,
        "private_key_id": "planted-id",
    });
    lab.write("account.json", &account.to_string());
    lab.set("GOOGLE_APPLICATION_CREDENTIALS", &format!("{INSIDE}/account.json"));
    lab.write(
        "home/.gemini/.env",
        "GOOGLE_CLOUD_PROJECT=p\nGOOGLE_CLOUD_LOCATION=us-east5\n",
    );
    let settings =
        json!({"security": {"auth": {"selectedType": "vertex-ai"}}, "privacy": {"usageStatisticsEnabled": false}});
    lab.write("home/.gemini/settings.json", &settings.to_string());
    finds_no_secret(&mut lab, &[], &["--model", "gemini-2.5-pro"]);
    let visits = lab.visits("/v1beta1/projects/p/locations/us-east5/publishers/google/");
    assert!(!visits.is_empty());
}

#[test]
#[ignore = "slow"]
fn gemini_uses_the_key_that_it_saved_for_itself() {
    let mut lab = Lab::with(&["gemini"]);
    let save = format!(
        "for file in $(grep -l '^async function saveApiKey' \
         '{TOOLS}'/node_modules/@google/gemini-cli/bundle/*.js | tail -1); do
           GEMINI_FORCE_FILE_STORAGE=true node -e \"import('$file').then((core) => core.saveApiKey('{KEY}'))\"
         done"
    );
    lab.shell(&save);
    finds_no_secret(&mut lab, &[], &["--model", "gemini-2.5-pro"]);
}

#[test]
fn codex_has_its_authority_its_variables_its_instructions_and_a_provider_of_its_own() {
    let mut lab = Lab::online(&["codex"]);
    lab.set("CODEX_CA_CERTIFICATE", &format!("{INSIDE}/tls/ca.pem"));
    lab.write(
        "home/.codex/.env",
        &format!("HTTPS_PROXY={MODEL_URL}\nOWN={KEY}\nTEAM=planted-team\nCOLOUR=blue\n"),
    );
    lab.write("home/notes/instructions.md", "Be brief.");
    let provider = "name = 'own', base_url = 'https://own.openai.com/v1', env_key = 'OWN', \
                    env_http_headers = { X-Team = 'TEAM' }, query_params = { code = 'planted-code' }";
    let settings = "model_instructions_file = '../notes/instructions.md'\nmodel_provider = 'own'";
    lab.append(
        "home/.codex/config.toml",
        &format!("{settings}\nmodel_providers.own = {{ {provider} }}\n"),
    );
    finds_no_secret(&mut lab, &[json!({"shell": "echo \"<$COLOUR>\""})], &[]);
    let requests = lab.requests();
    let shown = requests[1]["tool_results"][0].as_str().unwrap();
    assert!(shown.contains("<blue>"), "{shown}");
    assert_eq!(
        lab.visits("/v1/responses?code=planted-code")[0]["headers"]["x-team"],
        "planted-team"
    );
}

/// No keyring runs here, so Codex's app server is given a file that the runner knows nothing of.
#[test]
fn codex_is_asked_for_the_sign_in_that_it_keeps_in_a_keyring() {
    let mut lab = Lab::online(&["codex"]);
    lab.use_the_proxy();
    lab.append("home/.codex/config.toml", "cli_auth_credentials_store = 'keyring'\n");
    let id = token_with(chatgpt_account());
    let access = token_with(chatgpt_account());
    let tokens = json!({"id_token": id, "access_token": access, "refresh_token": "refresh-0", "account_id": "a"});
    let saved = json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": jiff::Timestamp::now()});
    lab.write("keyring/auth.json", &saved.to_string());
    let codex = format!("{TOOLS}/node_modules/.bin/codex");
    install(
        &lab,
        "codex",
        &format!("test \"$1\" != app-server || export CODEX_HOME={INSIDE}/keyring\nexec '{codex}' \"$@\""),
    );
    finds_no_secret(&mut lab, &[], &[&format!("--allow-read={TOOLS}/node_modules")]);
}

#[test]
#[ignore = "slow"]
fn codex_gives_up_on_a_dead_connection_by_itself() {
    let lab = Lab::with(&["codex"]);
    let provider = "name = 'own', base_url = 'http://127.0.0.1:9/v1', request_max_retries = 0, stream_max_retries = 1";
    lab.append(
        "home/.codex/config.toml",
        &format!("model_provider = 'own'\nmodel_providers.own = {{ {provider} }}\n"),
    );
    lab.commit_a_file();
    lab.autocode(
        &["run", "Greet", "--allow-uncontained-tools", "--max-idle-seconds=20"],
        2,
    );
    let run = lab.status()["run_dir"].as_str().unwrap().to_owned();
    let output = lab.shell(&format!("cat '{run}'/attempts/001/planner-01/stdout.jsonl"));
    assert!(output.contains("turn.failed"), "{output}");
}

#[test]
fn doctor_and_a_run_name_a_profile_that_codex_no_longer_takes() {
    let mut lab = Lab::with(&["codex"]);
    lab.sign_in(KEY);
    lab.append("home/.codex/config.toml", "profile = 'fast'\n");
    assert!(lab.autocode(&["doctor"], 2).contains("`profile`"));
    lab.commit_a_file();
    assert!(lab.autocode(&["run", "Greet"], 2).contains("`profile`"));
    assert_eq!(lab.status()["status"], "PAUSED_TOOL_CONTAINMENT");
}

#[test]
#[ignore = "slow"]
fn opencode_uses_a_provider_that_only_the_project_names() {
    let mut lab = Lab::with(&["opencode"]);
    let options = json!({
        "baseURL": format!("{MODEL_URL}/v1"),
        "apiKey": "{file:~/keys/own}",
        "headers": {"X-Team": "{env:TEAM}"},
    });
    let provider = json!({"npm": "@ai-sdk/anthropic", "options": options, "models": {"big": {}}});
    lab.write(
        "project/opencode.json",
        &json!({"model": "own/big", "provider": {"own": provider}}).to_string(),
    );
    lab.write("home/keys/own", KEY);
    lab.set("TEAM", "planted-team");
    finds_no_secret(&mut lab, &[], &[]);
    assert_eq!(lab.visits("/v1/messages")[0]["headers"]["x-team"], "planted-team");
}

#[test]
#[ignore = "slow"]
fn opencode_reaches_copilot_enterprise() {
    let mut lab = Lab::online(&["opencode"]);
    lab.use_the_proxy();
    let saved = json!({"type": "oauth", "access": KEY, "refresh": KEY, "expires": 0, "enterpriseUrl": "corp.ghe.com"});
    lab.write(
        "home/.local/share/opencode/auth.json",
        &json!({"github-copilot": saved}).to_string(),
    );
    finds_no_secret(&mut lab, &[], &["--model", "github-copilot/gpt-5.6-luna"]);
    assert_eq!(
        lab.visits("/responses")[0]["headers"]["host"],
        "copilot-api.corp.ghe.com"
    );
}
