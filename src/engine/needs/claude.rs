//! What Claude Code needs.

use serde_json::Value;

use super::{Folder, Needs, text, words};
use crate::engine::user::{User, read};
use crate::host::boundary::machine::files_named_in;

const KEYS: &str = "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN";
const AWS_KEYS: &str = "AWS_BEARER_TOKEN_BEDROCK AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN";

/// The rest of `.claude.json` is about other projects, and holds the secrets of their MCP servers.
const ACCOUNT: [&str; 4] = ["primaryApiKey", "oauthAccount", "customApiKeyResponses", "hasCompletedOnboarding"];

pub fn needs(user: User) -> Needs {
    let home = user.claude();
    let settings = read(&home.join("settings.json"));
    let state = read(&user.path("CLAUDE_CONFIG_DIR").unwrap_or(user.home("")).join(".claude.json"));
    let variable = |name: &str| text(&settings["env"][name]).or_else(|| user.text(name));
    let or = |name: &str, usual: &str| variable(name).unwrap_or(usual.into());
    let uses = |cloud| variable(&format!("CLAUDE_CODE_USE_{cloud}")).is_some_and(|on| !["0", "false"].contains(&&*on));
    let is_subscription = read(&home.join(".credentials.json"))["claudeAiOauth"].is_object();

    let mut needs = Needs { is_signed_in: true, ..Needs::default() };
    if uses("BEDROCK") {
        let region = or("AWS_REGION", &or("AWS_DEFAULT_REGION", "us-east-1"));
        let [runtime, control] =
            ["bedrock-runtime", "bedrock"].map(|api| format!("https://{api}.{region}.amazonaws.com"));
        (needs.hosts, needs.variables) = (vec![or("ANTHROPIC_BEDROCK_BASE_URL", &runtime), control], words(AWS_KEYS));
    } else if uses("VERTEX") {
        let region = or("CLOUD_ML_REGION", "us-east5") + "-";
        let usual = format!("https://{}aiplatform.googleapis.com", region.trim_start_matches("global-"));
        needs.hosts = vec![or("ANTHROPIC_VERTEX_BASE_URL", &usual), "https://oauth2.googleapis.com".into()];
        needs.variables = words("GOOGLE_APPLICATION_CREDENTIALS");
        needs.readable.extend(variable("GOOGLE_APPLICATION_CREDENTIALS").map(Into::into));
    } else if uses("FOUNDRY") {
        let usual = format!("https://{}.services.ai.azure.com", or("ANTHROPIC_FOUNDRY_RESOURCE", ""));
        needs.hosts = vec![or("ANTHROPIC_FOUNDRY_BASE_URL", &usual)];
        needs.variables = words("ANTHROPIC_FOUNDRY_API_KEY");
    } else {
        needs.hosts = vec![or("ANTHROPIC_BASE_URL", "https://api.anthropic.com")];
        needs.hosts.extend(is_subscription.then(|| "https://platform.claude.com".into()));
        needs.variables = words(KEYS);
        needs.is_signed_in = is_subscription
            || needs.variables.iter().any(|name| variable(name).is_some())
            || text(&state["primaryApiKey"]).or(text(&settings["apiKeyHelper"])).is_some();
    }
    needs.programs.extend(text(&settings["apiKeyHelper"]).iter().flat_map(|helper| files_named_in(helper)));
    needs.readable.extend(user.path("CLAUDE_ENV_FILE"));
    needs.chatter = &["*.anthropic.com", "*.claude.com", "*.claude.ai", "*.datadoghq.com"];
    let account = ACCOUNT.iter().filter_map(|key| Some((*key, state.get(key)?.clone())));
    needs.folders = vec![Folder {
        path: home,
        copied: &["settings.json", "CLAUDE.md"],
        read_only: &["agents", "commands", "hooks", "local", "output-styles", "plugins", "rules", "skills"],
        sign_ins: &[".credentials.json"],
        digests: vec![(".claude.json", Value::from_iter(account))],
    }];
    needs
}

#[cfg(test)]
mod tests {
    use crate::engine::user::imagine;

    #[test]
    fn its_account_goes_in_without_what_it_knows_of_other_projects() {
        let state = r#"{"primaryApiKey": "k", "mcpServers": {"a": {"env": {"TOKEN": "t"}}}, "projects": {}}"#;
        let needs = imagine(&[(".claude.json", state)], &[], super::needs);
        assert_eq!(needs.folders[0].digests[0].1.to_string(), r#"{"primaryApiKey":"k"}"#);
        assert!(needs.is_signed_in);
    }

    #[test]
    fn a_cloud_that_its_settings_choose_takes_the_place_of_the_usual_endpoint() {
        let settings = r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#;
        let needs = imagine(&[(".claude/settings.json", settings)], &[("AWS_REGION", "eu-west-1")], super::needs);
        assert_eq!(needs.hosts[0], "https://bedrock-runtime.eu-west-1.amazonaws.com");
        assert!(!needs.variables.contains(&"ANTHROPIC_API_KEY".into()));
    }
}
