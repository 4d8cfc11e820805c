//! Kills and races a declared lease queue or outbox, with a protocol that no agent wrote.

use std::time::Duration;

use anyhow::Result;

use super::layout::{self, FileRole};
use super::suite_runner::SuiteRunner;
use crate::git::repository::Repository;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::lifecycle::{LifecycleDeclaration, LifecycleResult};
use crate::model::scope::below;
use crate::model::spelling::spelled;

const PROBE: &str = include_str!("../../config/probes/lifecycle.py");
const LIMIT: Duration = Duration::from_secs(30);

/// Finds the file that defines the declared class. The base's module comes first, so that a second class of that name
/// cannot stand in for the one that users import.
pub fn locate(
    repository: &Repository,
    sides: [&Revision; 2],
    declared: &LifecycleDeclaration,
) -> Result<Option<String>> {
    for revision in sides {
        let found = match &declared.file {
            Some(file) => repository.grep(&revision.tree, &declared.class, file)?,
            None => repository.grep(&revision.tree, &format!("^class {}[(:]", declared.class), "*.py")?,
        };
        let is_product = |path: &str| below(&repository.package, path).map(layout::role_of) == Some(FileRole::Product);
        if let Some(path) = found
            .into_iter()
            .find(|path| declared.file.is_some() || is_product(path))
        {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// Runs the probe on the candidate's class, and reports which promise it broke, if any.
pub fn observe(
    suite_runner: &mut SuiteRunner,
    base: &Revision,
    candidate: &Revision,
    declared: &LifecycleDeclaration,
) -> Result<LifecycleResult, Fault> {
    let LifecycleDeclaration {
        family,
        class,
        promises_atomicity: raced,
        ..
    } = declared.clone();
    let file = locate(&suite_runner.check_runner.repository, [base, candidate], declared)?;
    let Some(path) = &file else {
        let broken = Some(format!("no Python module defines the class {class}"));
        return Ok(LifecycleResult {
            family,
            class,
            file,
            raced,
            broken,
            log: None,
        });
    };
    let kind = spelled(&family);
    let race = raced.to_string();
    let arguments = [&kind, path, &class, &race].map(String::as_str);
    let receipt = suite_runner.probe(
        candidate,
        &format!("the lifecycle of {class}"),
        PROBE,
        &arguments,
        LIMIT,
    )?;
    let last_line = receipt.tail.lines().last().unwrap_or_default();
    let broken = if last_line == "HELD" && receipt.passed() {
        None
    } else if receipt.timed_out {
        Some(format!("its calls must return, and {} s passed", LIMIT.as_secs()))
    } else if let Some(promise) = last_line.strip_prefix("BROKEN ") {
        Some(promise.to_owned())
    } else {
        Some(format!("it could not be observed: {last_line}"))
    };
    Ok(LifecycleResult {
        family,
        class,
        file,
        raced,
        broken,
        log: suite_runner.logs.pop(),
    })
}
