//! The stronger route that a struggling role moves to, and what its first attempt there should cost.

use super::{Attempt, RunState};
use crate::jobs::run::rules::types::step::RunStep;
use crate::model::ids::Role;
use crate::model::limits::LimitKind;
use crate::model::settings::{Engine, Route};

/// A command engine's model may be in no table.
const USUAL_EFFORTS: [&str; 4] = ["low", "medium", "high", "xhigh"];

/// The role's next route. The effort is raised first. A Builder that still struggles moves to its stronger model, and
/// then to higher efforts again.
pub fn next(state: &RunState, role: Role) -> Option<Route> {
    let with_effort = higher_effort(state, role);
    let with_model = stronger_model(state, role);
    let has_escalated = state.lane().escalated_routes.contains_key(&role);
    if has_escalated {
        with_model.or(with_effort)
    } else {
        with_effort.or(with_model)
    }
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
    let efforts = match (&state.settings.effort_ladder, model, &route.engine) {
        // An ACP agent may have no efforts to choose from, whatever its model has.
        (.., Some(Engine::Acp(_))) if route.effort.is_none() => return None,
        (Some(configured), ..) => configured.clone(),
        (_, Some(model), _) if !model.efforts.is_empty() => model.efforts.clone(),
        (.., Some(Engine::Command(_))) => USUAL_EFFORTS.map(String::from).into(),
        _ => return None,
    };
    let current = route
        .effort
        .as_ref()
        .or(model.and_then(|model| model.default_effort.as_ref()))?;
    let effort = efforts.iter().skip_while(|effort| *effort != current).nth(1)?.clone();
    Some(Route {
        effort: Some(effort),
        ..route
    })
}

/// A model that a person named gives way only to another that they named.
fn stronger_model(state: &RunState, role: Role) -> Option<Route> {
    let settings = &state.settings;
    let route = state.route(role);
    if role != Role::Builder || route.model != settings.route(role).model {
        return None;
    }
    let from_table = || {
        if route.model.is_some() {
            return None;
        }
        let used = model_of(state, role)?;
        let provider = &used[..used.rfind('/').map_or(0, |slash| slash + 1)];
        Some(format!("{provider}{}", settings.models.find(&used)?.stronger.as_ref()?))
    };
    let name = settings.builder_strong_model.clone().or_else(from_table);
    let name = name.filter(|name| !name.is_empty() && Some(name) != route.model.as_ref())?;
    let efforts = settings
        .models
        .find(&name)
        .map(|model| &model.efforts)
        .filter(|efforts| !efforts.is_empty());
    let effort = route
        .effort
        .clone()
        .filter(|effort| efforts.is_none_or(|efforts| efforts.contains(effort)));
    Some(Route {
        model: Some(name),
        effort,
        ..route
    })
}

/// The role that is due and its last attempt, if the next is its first on a stronger route.
pub fn pending(state: &RunState) -> Option<(Role, &Attempt)> {
    let RunStep::Stage(role) = state.step() else {
        return None;
    };
    let route = state.lane().escalated_routes.get(&role)?;
    let last = last_attempt(state, role)?;
    (last.launch.route != *route).then_some((role, last))
}

/// What the last attempt would take again on the stronger route. It is an estimate, and no upper limit.
pub fn projection(state: &RunState, kind: LimitKind) -> Option<f64> {
    let (role, last) = pending(state)?;
    match kind {
        LimitKind::Cost => {
            let priced = model_of(state, role).and_then(|name| state.settings.models.price(&name, &last.spend.usage));
            let is_the_same_model = last.launch.route.model == state.route(role).model;
            if is_the_same_model {
                priced.or(last.spend.usd())
            } else {
                priced
            }
        }
        LimitKind::ActiveSeconds | LimitKind::MilestoneSeconds => Some(
            last.spend
                .seconds
                .min(state.budget(LimitKind::StageSeconds).limit.unwrap_or(f64::MAX)),
        ),
        _ => None,
    }
}
