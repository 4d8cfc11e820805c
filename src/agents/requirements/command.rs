//! What a person's own command needs: the files that it names, and the models that the usual variables point to.

use anyhow::Result;

use super::launch_context::EngineLaunchContext;
use super::types::{EngineRequirements, connection_settings};
use crate::host::sandbox::hosts::HostPattern;
use crate::host::sandbox::machine::files_named_in;

/// For each vendor's libraries: the variable with the base URL, the usual base URL, and the variables with a key.
const SERVICES: [(&str, &str, &[&str]); 3] = [
    ("OPENAI_BASE_URL", "https://api.openai.com/v1", &["OPENAI_API_KEY"]),
    (
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    ),
    (
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    ),
];

pub fn requirements(launch_context: EngineLaunchContext, script: &str) -> EngineRequirements {
    let mut requirements = EngineRequirements {
        programs: files_named_in(script).collect(),
        connection_settings: connection_settings(
            &|name| launch_context.user.text(name),
            &["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"],
        ),
        is_signed_in: true,
        ..EngineRequirements::default()
    };
    for service in SERVICES {
        let outcome = connect(&mut requirements, launch_context, service);
        requirements.note_obstacle(outcome);
    }
    requirements
}

fn connect(
    requirements: &mut EngineRequirements,
    launch_context: EngineLaunchContext,
    (variable, usual, keys): (&str, &str, &[&str]),
) -> Result<()> {
    let named = launch_context.user.text(variable);
    if let Some(endpoint) = &named {
        requirements.hosts.push(endpoint.clone());
    }
    // A key that is passed on is for a program that goes its own way.
    if keys.iter().any(|name| launch_context.passes(name)) {
        return Ok(());
    }
    // A key that merely happens to be set opens no way out.
    let mut allowed = launch_context
        .settings
        .allow_hosts
        .iter()
        .filter_map(|host| HostPattern::parse(host));
    let is_wanted =
        named.is_some() || HostPattern::parse(usual).is_some_and(|usual| allowed.any(|host| host.covers(&usual)));
    for name in keys {
        let Some(key) = launch_context.user.text(name) else {
            continue;
        };
        let route = requirements.route_for_key(launch_context, named.as_deref().unwrap_or(usual), name, key)?;
        if is_wanted {
            requirements.set(variable, route.base_url());
            requirements.routes.push(route);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::agents::requirements::test_user::with_test_user;

    #[test]
    fn only_a_key_whose_endpoint_is_named_is_brokered_and_none_is_shown() {
        let variables = [
            ("OPENAI_BASE_URL", "https://own.test/v1"),
            ("OPENAI_API_KEY", "secret-a"),
            ("GEMINI_API_KEY", "secret-b"),
        ];
        let requirements = with_test_user(&[], &variables, |launch_context| {
            super::requirements(launch_context, "mine")
        });
        assert_eq!(requirements.brokered(), ["https://own.test/v1 secret-a"]);
        assert!(requirements.variable("GEMINI_API_KEY").is_some() && !requirements.shown().contains("secret"));
    }
}
