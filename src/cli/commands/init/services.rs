//! The entry for the servers that a project's CI or its Compose file runs.

use anyhow::Result;
use serde_json::Value;

use super::entry::SettingsFileEntry;
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::model::scope::split;
use crate::model::service::{ServerKind, is_a_compose_file};
use crate::model::{ci_workflow, yaml};

/// What CI runs its tests with is turned on. A Compose file may be for production alone, so its servers are a comment.
pub fn entry(project: &Repository) -> Result<Option<SettingsFileEntry>> {
    let mut of_ci = Vec::new();
    let mut of_compose = Vec::new();
    for path in project.checkout_files()? {
        let text = || files::text_or_empty(&project.root.join(&path));
        if ci_workflow::is_a_workflow(&path) {
            let text = text();
            // GitLab's jobs inherit the services of the whole file.
            let workflow = yaml::parse(&text);
            for shared in [&workflow["services"], &workflow["default"]["services"]] {
                of_ci.extend(images_in(shared).filter_map(kind_of));
            }
            for job in ci_workflow::jobs(&path, &text) {
                let images = images_in(&job.definition["services"]);
                of_ci.extend(images.filter_map(|image| kind_of(&job.expand(image))));
            }
        } else if is_a_compose_file(&path) {
            of_compose.extend(images_in(&yaml::parse(&text())["services"]).filter_map(kind_of));
        }
    }
    let (kinds, is_on, comment) = if of_ci.is_empty() {
        (
            of_compose,
            false,
            "A Compose file runs these. Set this if the tests need them.",
        )
    } else {
        (
            of_ci,
            true,
            "The servers that CI runs. Each check and each agent gets its own.",
        )
    };
    let found = ServerKind::ALL.into_iter().filter(|kind| kinds.contains(kind));
    let names: Vec<_> = found.map(ServerKind::name).collect();
    Ok((!names.is_empty()).then(|| SettingsFileEntry::new("service", names, is_on, comment)))
}

/// GitHub and Compose give each service a name, and GitLab lists them. A service may be just its image.
fn images_in(services: &Value) -> impl Iterator<Item = &str> {
    let named = services.as_object().into_iter().flat_map(|named| named.values());
    let all = named.chain(services.as_array().into_iter().flatten());
    all.filter_map(|service| {
        [service, &service["image"], &service["name"]]
            .into_iter()
            .find_map(Value::as_str)
    })
}

fn kind_of(image: &str) -> Option<ServerKind> {
    match split(image).1.split([':', '@']).next()? {
        "postgres" | "postgresql" | "postgis" | "pgvector" | "timescaledb" => Some(ServerKind::Postgres),
        "redis" | "valkey" => Some(ServerKind::Redis),
        _ => None,
    }
}
