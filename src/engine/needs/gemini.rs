//! What Gemini CLI needs.

use std::fs;

use serde_json::{Value, json};

use super::{Folder, Needs, text, words};
use crate::engine::user::{User, read};
use crate::host::{environment, redaction};

pub fn needs(user: User) -> Needs {
    let home = user.gemini();
    let (settings, saved) = (read(&home.join("settings.json")), fs::read_to_string(home.join(".env")));
    let saved = saved.unwrap_or_default();
    redaction::remember_assignments(&saved);
    let from_file = |name: &str| environment::assignments(&saved).find(|(set, _)| *set == name).map(|(_, value)| value);
    let variable = |name: &str| user.text(name).or(from_file(name).map(Into::into));
    let or = |name: &str, usual: &str| variable(name).unwrap_or(usual.into());

    let mut needs = Needs::default();
    match text(&settings["security"]["auth"]["selectedType"]).as_deref() {
        Some("oauth-personal") => {
            needs.hosts = vec![or("CODE_ASSIST_ENDPOINT", "https://cloudcode-pa.googleapis.com")];
            needs.hosts.push("https://oauth2.googleapis.com".into());
            needs.is_signed_in = read(&home.join("oauth_creds.json")).is_object();
        }
        Some("vertex-ai") => {
            let usual = match or("GOOGLE_CLOUD_LOCATION", "global").as_str() {
                "global" => "https://aiplatform.googleapis.com".to_owned(),
                area @ ("us" | "eu") => format!("https://aiplatform.{area}.rep.googleapis.com"),
                region => format!("https://{region}-aiplatform.googleapis.com"),
            };
            needs.hosts = vec![or("GOOGLE_VERTEX_BASE_URL", &usual), "https://oauth2.googleapis.com".into()];
            needs.variables = words("GOOGLE_API_KEY GOOGLE_APPLICATION_CREDENTIALS");
            needs.readable.extend(variable("GOOGLE_APPLICATION_CREDENTIALS").map(Into::into));
            needs.is_signed_in = needs.variables.iter().any(|name| variable(name).is_some());
        }
        _ => {
            needs.hosts = vec![or("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com")];
            needs.variables = words("GEMINI_API_KEY");
            needs.is_signed_in = variable("GEMINI_API_KEY").is_some() || home.join("gemini-credentials.json").exists();
        }
    }
    let is_secret = |(name, value): &(&str, &str)| {
        needs.variables.iter().any(|own| own == name) || environment::is_credential(name.as_ref(), value.as_ref())
    };
    needs.loaded = environment::assignments(&saved).filter(is_secret).map(|(name, _)| name.to_owned()).collect();
    needs.readable.push(user.home(".agents/skills"));
    needs.chatter = &["play.googleapis.com", "www.googleapis.com", "registry.npmjs.org"];
    needs.folders = vec![Folder {
        path: home,
        copied: &[".env", "GEMINI.md", "gemini-credentials.json", "google_accounts.json", "trusted_hooks.json"],
        read_only: &["agents", "commands", "extensions", "hooks", "policies", "skills"],
        sign_ins: &["oauth_creds.json"],
        digests: vec![("settings.json", unattended(settings))],
    }];
    needs
}

/// The user's settings, with those that no flag or variable can give.
fn unattended(mut settings: Value) -> Value {
    let ours: [(&[&str], Value); 3] = [
        // It would stop a command after five quiet minutes, whatever the tool clock allows.
        (&["tools", "shell", "inactivityTimeout"], json!(0)),
        (&["general", "plan", "enabled"], json!(false)),
        // A `.env` in the tree is an agent's to write, and would take the place of the user's own.
        (&["advanced", "ignoreLocalEnv"], json!(true)),
    ];
    for (path, value) in ours {
        let place = path.iter().fold(&mut settings, |table, key| {
            if !table.is_object() {
                *table = json!({});
            }
            &mut table[*key]
        });
        *place = value;
    }
    settings
}

#[cfg(test)]
mod tests {
    use crate::engine::user::imagine;

    #[test]
    fn the_chosen_sign_in_decides_what_is_reached_and_which_key_is_kept() {
        let of = |method: &str| {
            let settings = format!(r#"{{"security": {{"auth": {{"selectedType": "{method}"}}}}}}"#);
            let variables = [("GEMINI_API_KEY", "a"), ("GOOGLE_CLOUD_LOCATION", "europe-west4")];
            let needs = imagine(&[(".gemini/settings.json", &settings)], &variables, super::needs);
            (needs.hosts[0].clone(), needs.variables.contains(&"GEMINI_API_KEY".into()), needs.is_signed_in)
        };
        assert_eq!(of("gemini-api-key"), ("https://generativelanguage.googleapis.com".into(), true, true));
        assert_eq!(of("oauth-personal"), ("https://cloudcode-pa.googleapis.com".into(), false, false));
        assert_eq!(of("vertex-ai"), ("https://europe-west4-aiplatform.googleapis.com".into(), false, false));
    }

    #[test]
    fn its_own_file_of_variables_counts_however_it_was_saved() {
        let saved = "\u{feff}GOOGLE_GEMINI_BASE_URL=https://own.test\r\n\r\nexport GEMINI_API_KEY=\"a\"\r\nGH_TOKEN=b";
        let needs = imagine(&[(".gemini/.env", saved)], &[], super::needs);
        assert_eq!((&needs.hosts[0][..], needs.is_signed_in), ("https://own.test", true));
        assert_eq!(needs.withheld(&[]), ["GEMINI_API_KEY", "GH_TOKEN"]);
    }

    #[test]
    fn the_users_settings_stand_beside_ours() {
        let settings = r#"{"tools": {"shell": {"pager": "less"}}, /* Mine */ "general": 1}"#;
        let needs = imagine(&[(".gemini/settings.json", settings)], &[], super::needs);
        let tools = &needs.folders[0].digests[0].1["tools"];
        assert_eq!(tools.to_string(), r#"{"shell":{"pager":"less","inactivityTimeout":0}}"#);
    }
}
