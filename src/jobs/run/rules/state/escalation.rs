//! The stronger route that a struggling role moves to, and what its first attempt there should cost.

use super::{Attempt, RunState};
use crate::jobs::run::rules::types::step::Step;
use crate::model::ids::Role;
use crate::model::limits::LimitKind;
use crate::model::settings::{Engine, Route};

/// A command engine's model may be in no table.
const USUAL_EFFORTS: [&str; 4] = ["low", "medium", "high", "xhigh"];

/// One rung of effort first. A Builder that still struggles moves to its stronger model, and then climbs on.
pub fn next(state: &RunState, role: Role) -> Option<Route> {
    let (rung, model) = (higher_effort(state, role), stronger_model(state, role));
    if state.lane().escalated_routes.contains_key(&role) { model.or(rung) } else { rung.or(model) }
}

/// The model that was asked for, or else the one that the engine said it used.
fn model_of(state: &RunState, role: Role) -> Option<String> {
    let route = state.route(role);
    let same_engine = last_attempt(state, role).filter(|attempt| attempt.launch.route.engine == route.engine);
    let used = same_engine.and_then(|attempt| attempt.spend.model_used.clone());
    let is_known = |name: &String| used.is_none() || state.settings.models.find(name).is_some();
    route.model.filter(is_known).or(used)
}

fn last_attempt(state: &RunState, role: Role) -> Option<&Attempt> {
    state.own_attempts().rfind(|attempt| attempt.launch.role == role)
}

fn higher_effort(state: &RunState, role: Role) -> Option<Route> {
    let route = state.route(role);
    let model = model_of(state, role).and_then(|name| state.settings.models.find(&name));
    let ladder = match (&state.settings.effort_ladder, model, &route.engine) {
        // It may have no efforts to choose from, whatever its model has.
        (.., Some(Engine::Acp(_))) if route.effort.is_none() => return None,
        (Some(own), ..) => own.clone(),
        (_, Some(model), _) if !model.efforts.is_empty() => model.efforts.clone(),
        (.., Some(Engine::Command(_))) => USUAL_EFFORTS.map(String::from).into(),
        _ => return None,
    };
    let current = route.effort.as_ref().or(model.and_then(|model| model.default_effort.as_ref()))?;
    let effort = ladder.iter().skip_while(|rung| *rung != current).nth(1)?.clone();
    Some(Route { effort: Some(effort), ..route })
}

/// A model that a person named gives way only to another that they named.
fn stronger_model(state: &RunState, role: Role) -> Option<Route> {
    let (settings, route) = (&state.settings, state.route(role));
    if role != Role::Builder || route.model != settings.route(role).model {
        return None;
    }
    let from_table = || {
        let used = model_of(state, role).filter(|_| route.model.is_none())?;
        let provider = &used[..used.rfind('/').map_or(0, |slash| slash + 1)];
        Some(format!("{provider}{}", settings.models.find(&used)?.stronger.as_ref()?))
    };
    let name = settings.builder_strong_model.clone().or_else(from_table);
    let name = name.filter(|name| !name.is_empty() && Some(name) != route.model.as_ref())?;
    let efforts = settings.models.find(&name).map(|model| &model.efforts).filter(|efforts| !efforts.is_empty());
    let effort = route.effort.clone().filter(|effort| efforts.is_none_or(|efforts| efforts.contains(effort)));
    Some(Route { model: Some(name), effort, ..route })
}

/// The role that is due and its last attempt, if the next is its first on a stronger route.
pub fn pending(state: &RunState) -> Option<(Role, &Attempt)> {
    let Step::Stage(role) = state.step() else { return None };
    let (route, last) = (state.lane().escalated_routes.get(&role)?, last_attempt(state, role)?);
    (last.launch.route != *route).then_some((role, last))
}

/// The last attempt again, at the stronger route's price. An estimate, not a bound.
pub fn projection(state: &RunState, bound: LimitKind) -> Option<f64> {
    let (role, last) = pending(state)?;
    match bound {
        LimitKind::Cost => {
            let priced = model_of(state, role).and_then(|name| state.settings.models.price(&name, &last.spend.usage));
            priced.or(last.spend.usd().filter(|_| last.launch.route.model == state.route(role).model))
        }
        LimitKind::ActiveSeconds | LimitKind::MilestoneSeconds => {
            Some(last.spend.seconds.min(state.budget(LimitKind::StageSeconds).limit.unwrap_or(f64::MAX)))
        }
        _ => None,
    }
}
