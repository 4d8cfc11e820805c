//! What a person's own command needs: the files that it names, and the models that the usual variables point to.

use anyhow::Result;

use super::{Needs, Occasion, uplink};
use crate::host::boundary::hosts::Host;
use crate::host::boundary::machine::files_named_in;

/// For each vendor's libraries: the variable with the base URL, the usual base URL, and the variables with a key.
const SERVICES: [(&str, &str, &[&str]); 3] = [
    ("OPENAI_BASE_URL", "https://api.openai.com/v1", &["OPENAI_API_KEY"]),
    ("ANTHROPIC_BASE_URL", "https://api.anthropic.com", &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]),
    ("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com", &["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
];

pub fn needs(occasion: Occasion, script: &str) -> Needs {
    let mut needs = Needs {
        programs: files_named_in(script).collect(),
        uplink: uplink(&|name| occasion.user.text(name), &["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"]),
        is_signed_in: true,
        ..Needs::default()
    };
    for service in SERVICES {
        let outcome = connect(&mut needs, occasion, service);
        needs.note(outcome);
    }
    needs
}

fn connect(needs: &mut Needs, occasion: Occasion, (variable, usual, keys): (&str, &str, &[&str])) -> Result<()> {
    let named = occasion.user.text(variable);
    needs.hosts.extend(named.clone());
    // A key that is passed on is for a program that goes its own way.
    if keys.iter().any(|name| occasion.passes(name)) {
        return Ok(());
    }
    // A key that merely happens to be set opens no way out.
    let mut allowed = occasion.settings.allow_hosts.iter().filter_map(|host| Host::parse(host));
    let is_wanted = named.is_some() || Host::parse(usual).is_some_and(|usual| allowed.any(|host| host.covers(&usual)));
    for (name, key) in keys.iter().filter_map(|name| Some((name, occasion.user.text(name)?))) {
        let route = needs.route_for_key(occasion, named.as_deref().unwrap_or(usual), name, key)?;
        if is_wanted {
            needs.set(variable, route.base_url());
            needs.routes.push(route);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_key_whose_endpoint_is_named_is_brokered_and_none_is_shown() {
        let variables = [
            ("OPENAI_BASE_URL", "https://own.test/v1"),
            ("OPENAI_API_KEY", "secret-a"),
            ("GEMINI_API_KEY", "secret-b"),
        ];
        let needs = crate::engine::needs::imagine(&[], &variables, |occasion| super::needs(occasion, "mine"));
        assert_eq!(needs.brokered(), ["https://own.test/v1 secret-a"]);
        assert!(needs.variable("GEMINI_API_KEY").is_some() && !needs.shown().contains("secret"));
    }
}
