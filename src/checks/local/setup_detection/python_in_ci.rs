//! Reads what a project's CI installs with pip for its tests, for a project whose manifests do not say.

use super::manifests::ProjectManifests;
use crate::model::ci_workflow;

/// What CI installs for its other purposes.
const NOT_FOR_TESTS: &str = "pip setuptools wheel build twine uv poetry tox tox-gh tox-gh-actions tox-uv nox codecov coveralls \
    flake8 ruff black isort mypy pylint pre-commit";

/// The arguments of each `pip install` in the first job that runs Python tests in `dir`, without the options.
/// A requirements file is given as `-rPATH`.
pub fn pip_arguments(files: &ProjectManifests, dir: &str) -> Vec<String> {
    let workflows = files
        .texts_within("")
        .filter(|(path, _)| ci_workflow::is_a_workflow(path));
    for job in workflows.flat_map(|(path, text)| ci_workflow::jobs(path, text)) {
        let steps = job.steps().into_iter();
        let here = steps.filter(|step| step.folder.trim_start_matches(['.', '/']).trim_end_matches('/') == dir);
        let script = here
            .map(|step| step.script.replace("\\\n", " ") + "\n")
            .collect::<String>();
        let (installs, others): (Vec<_>, Vec<_>) = script
            .split(['\n', ';', '&'])
            .partition(|line| line.contains("pip install "));
        let runners = ["pytest", "unittest", "runtests", "manage.py test", "django test"];
        if others.iter().any(|line| runners.iter().any(|name| line.contains(name))) {
            return installs.into_iter().flat_map(arguments_of).collect();
        }
    }
    Vec::new()
}

fn arguments_of(line: &str) -> Vec<String> {
    let (_, rest) = line.split_once("pip install ").unwrap_or_default();
    let mut arguments = shlex::split(&rest.replace("-r ", "-r")).unwrap_or_default();
    arguments.retain(|word| {
        let name = word.split(['=', '<', '>', '[']).next().unwrap_or(word);
        let is_an_option = word.starts_with('-') && !word.starts_with("-r");
        let is_a_file = word.ends_with(".whl") || word.ends_with(".txt") && !word.starts_with("-r");
        !is_an_option
            && !is_a_file
            && !word.contains(['$', '{'])
            && NOT_FOR_TESTS.split_whitespace().all(|tool| tool != name)
    });
    arguments
}
