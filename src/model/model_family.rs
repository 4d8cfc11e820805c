//! Tells whether two routes lead to models of one family, which tend to make the same mistakes.

use super::ids::Role;
use super::settings::{Engine, Route};

/// The roles that judge the Builder's plan and work.
pub const JUDGING_ROLES: [Role; 3] = [Role::PlanReviewer, Role::Tester, Role::CompletionReviewer];

/// Each family, with the words that show it in a model's name.
const FAMILIES: [(&str, &[&str]); 10] = [
    ("GPT", &["gpt", "codex"]),
    ("Claude", &["claude", "fable", "opus", "sonnet", "haiku"]),
    ("Gemini", &["gemini", "gemma"]),
    ("Grok", &["grok"]),
    ("DeepSeek", &["deepseek"]),
    ("Qwen", &["qwen"]),
    ("Llama", &["llama"]),
    ("Mistral", &["mistral", "codestral", "devstral"]),
    ("Kimi", &["kimi"]),
    ("GLM", &["glm"]),
];

/// The family that a model's name shows, whichever provider serves it.
pub fn of_model(name: &str) -> Option<&'static str> {
    let bare = name.rsplit('/').next()?.to_lowercase();
    let words: Vec<_> = bare.split(|letter: char| !letter.is_ascii_alphabetic()).collect();
    let (family, _) = FAMILIES
        .iter()
        .find(|(_, signs)| signs.iter().any(|sign| words.contains(sign)))?;
    Some(family)
}

/// The family of the route's model, or else that of its engine's own vendor.
pub fn of_route(route: &Route) -> Option<&'static str> {
    let of_the_engine = match route.engine {
        Some(Engine::Codex) => Some("GPT"),
        Some(Engine::Claude) => Some("Claude"),
        Some(Engine::Gemini) => Some("Gemini"),
        _ => None,
    };
    route.model.as_deref().and_then(of_model).or(of_the_engine)
}

/// Where a family is not known, two routes count as alike if they have the same engine and model.
pub fn are_alike(one: &Route, other: &Route) -> bool {
    match (of_route(one), of_route(other)) {
        (Some(one), Some(other)) => one == other,
        _ => one.engine == other.engine && one.model == other.model,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_goes_by_the_model_and_not_by_who_serves_it() {
        let route = |engine, model: Option<&str>| Route {
            engine: Some(engine),
            model: model.map(Into::into),
            effort: None,
        };
        let claude = route(Engine::Claude, None);
        let on_bedrock = route(Engine::Opencode, Some("amazon-bedrock/eu.anthropic.claude-opus-5"));
        assert!(are_alike(&claude, &on_bedrock));
        assert!(are_alike(&claude, &route(Engine::Codex, Some("Sonnet[1m]"))));
        assert!(!are_alike(
            &claude,
            &route(Engine::Opencode, Some("claude-proxy/qwen3-coder"))
        ));
        assert!(!are_alike(&claude, &route(Engine::Opencode, None)));
        assert!(are_alike(
            &route(Engine::Opencode, None),
            &route(Engine::Opencode, None)
        ));
    }
}
