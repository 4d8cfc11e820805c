//! Gives the Tester and the reviewers another engine or model family than the Builder's, unless a person has chosen.

use std::path::Path;

use crate::agents;
use crate::model::ids::Role;
use crate::model::model_family::{self, JUDGING_ROLES};
use crate::model::settings::{Engine, Route, Settings};

/// The efforts that Codex and Claude Code both have. Any other is the name that one engine gives it.
const COMMON_EFFORTS: [&str; 3] = ["low", "medium", "high"];

/// Routes each judging role for which nobody has named an engine or a model.
///
/// A model's name is meant for the engine that the role would have had, so it keeps the role there.
pub fn assign(settings: &mut Settings, project: &Path) {
    let is_open = |role: &Role| {
        let route = settings.route(*role);
        route.engine.is_none() && route.model.is_none()
    };
    let open: Vec<_> = JUDGING_ROLES.into_iter().filter(is_open).collect();
    if open.is_empty() {
        return;
    }
    if let Some(fallback) = &settings.fallback {
        settings.second_opinions_on_the_fallback = agents::second_opinions(fallback, project, settings);
    }
    let mut builder = settings.route(Role::Builder);
    builder.engine = agents::choose(builder.engine.as_ref()).ok();
    let offers = agents::second_opinions(&builder, project, settings);
    for role in open {
        let effort = settings.route(role).effort;
        if let Some(offer) = offers.iter().find(|offer| takes_effort(offer, effort.as_deref())) {
            settings.routes.insert(
                role,
                Route {
                    effort,
                    ..offer.clone()
                },
            );
            settings.second_opinion_roles.push(role);
        }
    }
}

/// Takes back what [`assign`] chose for a role, if the flags of a `resume` do not go with it.
pub fn give_way(settings: &mut Settings, role: Role, for_every_role: &Route, own: Option<&Route>) {
    if !settings.second_opinion_roles.contains(&role) {
        return;
    }
    let mut given = for_every_role.clone();
    if let Some(own) = own {
        given.overlay(own);
    }
    let route = settings.routes.entry(role).or_default();
    let own_model = own.and_then(|own| own.model.as_deref());
    let suits_the_model = match own_model {
        // OpenCode serves every family, by names that begin with a provider.
        Some(model) if route.engine == Some(Engine::Opencode) => model.contains('/'),
        Some(model) => model_family::of_model(model).is_none_or(|family| Some(family) == model_family::of_route(route)),
        None => for_every_role.model.is_none(),
    };
    // An effort for this role alone is given by someone who knows its engine.
    let suits = suits_the_model && takes_effort(route, for_every_role.effort.as_deref());
    if suits && given.engine.is_none() && given.model.is_none() {
        return;
    }
    route.model = None;
    if !suits && given.engine.is_none() {
        route.engine = None;
    }
    settings.second_opinion_roles.retain(|other| *other != role);
}

fn takes_effort(route: &Route, effort: Option<&str>) -> bool {
    match effort {
        None | Some("") => true,
        Some(effort) => {
            matches!(route.engine, Some(Engine::Codex | Engine::Claude)) && COMMON_EFFORTS.contains(&effort)
        }
    }
}
