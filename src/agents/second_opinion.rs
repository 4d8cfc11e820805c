//! Finds an engine or a model family that is signed in here, and that the Builder does not use.
//!
//! It reads the programs' settings and sign-ins. It starts no agent program, and asks no service.

use std::path::Path;

use super::requirements::{EngineRequirements, signed_in_opencode_model};
use crate::model::model_family;
use crate::model::settings::{Engine, Route, Settings};

/// What OpenCode is asked for, where its own choice of model is of the Builder's family.
/// Each must be in the catalogue that the tested version is built with, since it downloads none in a sandbox.
const OPENCODE_MODELS: [&str; 3] = [
    "anthropic/claude-sonnet-5-5",
    "openai/gpt-6.1-sol",
    "google/gemini-3.8-flash",
];

/// The routes that could judge the work of `builder`, the best first. There are none unless that is signed in too.
pub fn second_opinions(builder: &Route, project: &Path, settings: &Settings) -> Vec<Route> {
    let is_installed = |engine: &Engine| which::which(engine.name()).is_ok();
    let mut offers = Vec::new();
    for engine in Engine::PROGRAMS.into_iter().filter(is_installed) {
        if Some(&engine) != builder.engine.as_ref() {
            offers.push(Route {
                engine: Some(engine),
                ..Route::default()
            });
        }
    }
    if is_installed(&Engine::Opencode) {
        offers.extend(OPENCODE_MODELS.map(|model| Route {
            engine: Some(Engine::Opencode),
            model: Some(model.to_owned()),
            effort: None,
        }));
    }
    if offers.is_empty() {
        return offers;
    }
    let Some(builder) = as_signed_in(builder, project, settings) else {
        return Vec::new();
    };
    let mut ranked = Vec::new();
    for offer in offers {
        let Some(found) = as_signed_in(&offer, project, settings) else {
            continue;
        };
        let families = model_family::of_route(&found).zip(model_family::of_route(&builder));
        let is_another_engine = offer.engine != builder.engine && offer.model.is_none();
        match families {
            Some((own, builders)) if own != builders => ranked.push((0, offer)),
            None if is_another_engine => ranked.push((1, offer)),
            // Another program has prompts and tools of its own, which is better than nothing.
            Some(_) if is_another_engine => ranked.push((2, offer)),
            _ => {}
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, offer)| offer).collect()
}

/// The route with the model that its program would take, or `None` if it could not work in a sandbox.
fn as_signed_in(route: &Route, project: &Path, settings: &Settings) -> Option<Route> {
    let engine = route.engine.as_ref()?;
    let mut model = route.model.clone();
    let requirements = EngineRequirements::of(engine, model.as_deref(), project, settings);
    if !requirements.is_signed_in || requirements.obstacle.is_some() {
        return None;
    }
    if *engine == Engine::Opencode {
        model = signed_in_opencode_model(model.as_deref(), project, settings).ok()?;
    }
    Some(Route { model, ..route.clone() })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_model_that_is_chosen_for_a_person_has_a_price() {
        let table = crate::agents::price_table::load(None).unwrap();
        for model in super::OPENCODE_MODELS {
            assert!(table.models.find(model).is_some(), "{model}");
        }
    }
}
