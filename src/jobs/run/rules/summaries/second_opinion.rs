//! What the plan and the evidence say when the Builder's work is judged by a model like its own.

use crate::jobs::run::rules::state::RunState;
use crate::model::ids::Role;
use crate::model::model_family::{self, JUDGING_ROLES};
use crate::model::settings::Route;

/// The sentence that names the judging roles which give no second opinion. A run with no Builder has none.
pub fn lack_of_a_second_opinion(state: &RunState) -> Option<String> {
    if !state.start.workflow.builds() {
        return None;
    }
    let mut alike = Vec::new();
    let mut family = None;
    let is_called = |role: &Role| *role == Role::Tester || !state.is_quick();
    for role in JUDGING_ROLES.into_iter().filter(is_called) {
        for builder in routes_of(state, Role::Builder) {
            let is_alike = |judge: &Route| is_like(state, role, judge, &builder);
            if routes_of(state, role).last().is_some_and(is_alike) {
                alike.push(format!("the {role}"));
                family = model_family::of_route(&builder);
                break;
            }
        }
    }
    let shared = match family {
        Some(family) => format!("model family, {family}"),
        None => "engine and model".to_owned(),
    };
    Some(match &alike[..] {
        [] => return None,
        [only] => format!("There is no second opinion from {only}, which uses the Builder's {shared}."),
        [first, second] => {
            format!("There is no second opinion from {first} or {second}, which use the Builder's {shared}.")
        }
        _ => format!("There is no second opinion: the Builder, the Tester and the reviewers use one {shared}."),
    })
}

/// An engine names its model only once it has run. Until both have, a role that is set up as the Builder is counts too.
fn is_like(state: &RunState, role: Role, judge: &Route, builder: &Route) -> bool {
    let is_set_up_alike = || {
        let [own, builders] = [role, Role::Builder].map(|role| state.settings.route(role));
        model_family::are_alike(&own, &builders)
    };
    let is_known = |route| model_family::of_route(route).is_some();
    model_family::are_alike(judge, builder) || (!(is_known(judge) && is_known(builder)) && is_set_up_alike())
}

/// The route of each of the role's attempts, with the model that answered. Before any, the route that it will take.
fn routes_of(state: &RunState, role: Role) -> Vec<Route> {
    let mut routes = Vec::new();
    for attempt in state.attempts.iter().filter(|attempt| attempt.launch.role == role) {
        let asked = &attempt.launch.route;
        routes.push(Route {
            model: attempt.spend.model_used.clone().or(asked.model.clone()),
            ..asked.clone()
        });
    }
    if routes.is_empty() {
        routes.push(state.route(role));
    }
    routes
}
