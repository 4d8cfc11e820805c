//! What Codex needs.

use super::{Folder, Needs, text, words};
use crate::engine::user::{User, read};

pub fn needs(user: User) -> Needs {
    let home = user.codex();
    let (config, saved) = (read(&home.join("config.toml")), read(&home.join("auth.json")));
    let profile = &config["profiles"][config["profile"].as_str().unwrap_or_default()];
    let setting = |name: &str| text(&profile[name]).or_else(|| text(&config[name]));
    let name = setting("model_provider").unwrap_or("openai".into());
    let provider = &config["model_providers"][&name];

    let uses_openai_sign_in = name == "openai" || provider["requires_openai_auth"] == true;
    let mut variables = words(if uses_openai_sign_in { "OPENAI_API_KEY CODEX_API_KEY CODEX_ACCESS_TOKEN" } else { "" });
    variables.extend(text(&provider["env_key"]));
    let is_subscription = saved["tokens"].is_object() || user.text("CODEX_ACCESS_TOKEN").is_some();
    let is_signed_in = match text(&provider["env_key"]) {
        Some(variable) => user.text(&variable).is_some(),
        // `codex exec` does not read OPENAI_API_KEY.
        None if uses_openai_sign_in => {
            is_subscription || text(&saved["OPENAI_API_KEY"]).or(user.text("CODEX_API_KEY")).is_some()
        }
        None => true,
    };
    variables.extend(provider["env_http_headers"].as_object().into_iter().flatten().filter_map(|(_, name)| text(name)));

    let local = |usual: &str| Some(user.text("CODEX_OSS_BASE_URL").unwrap_or(usual.into()));
    let endpoint = text(&provider["base_url"]).or_else(|| match name.as_str() {
        "ollama" => local("localhost:11434"),
        "lmstudio" => local("localhost:1234"),
        _ => setting("openai_base_url"),
    });
    let mut hosts = vec![endpoint.unwrap_or("https://api.openai.com".into())];
    hosts.extend(user.text("OPENAI_BASE_URL").filter(|_| name == "openai"));
    if is_subscription && uses_openai_sign_in {
        hosts.push(setting("chatgpt_base_url").unwrap_or("https://chatgpt.com".into()));
        hosts.push(user.text("CODEX_REFRESH_TOKEN_URL_OVERRIDE").unwrap_or("https://auth.openai.com".into()));
        variables.push("CODEX_REFRESH_TOKEN_URL_OVERRIDE".into());
    }
    let folder = Folder {
        path: home,
        copied: &[
            "config.toml",
            "AGENTS.md",
            "AGENTS.override.md",
            "hooks.json",
            "models_cache.json",
            "rules",
            "skills",
        ],
        read_only: &["agents", "hooks", "packages", "plugins", "prompts"],
        sign_ins: &["auth.json"],
        ..Folder::default()
    };
    Needs {
        hosts,
        chatter: &["chatgpt.com", "*.chatgpt.com", "github.com", "*.github.com"],
        variables,
        folders: vec![folder],
        readable: vec![user.home(".agents/skills")],
        is_signed_in,
        ..Needs::default()
    }
}

#[cfg(test)]
mod tests {
    use crate::engine::user::imagine;

    #[test]
    fn only_the_chosen_provider_is_reached_and_only_its_key_is_kept() {
        let config = "model_provider = 'own'\n\
                      model_providers.own = { base_url = 'https://own.test/v1', env_key = 'OWN_KEY' }\n\
                      model_providers.other = { base_url = 'https://other.test/v1', env_key = 'OTHER_KEY' }";
        let needs = imagine(&[(".codex/config.toml", config)], &[("OTHER_KEY", "a")], super::needs);
        assert_eq!(needs.hosts, ["https://own.test/v1"]);
        assert_eq!(needs.variables, ["OWN_KEY"]);
        assert!(!needs.is_signed_in);
    }

    #[test]
    fn a_subscription_reaches_the_place_where_it_is_renewed() {
        let needs = imagine(&[(".codex/auth.json", r#"{"tokens": {}}"#)], &[], super::needs);
        assert_eq!(needs.hosts[1..], ["https://chatgpt.com", "https://auth.openai.com"]);
    }
}
