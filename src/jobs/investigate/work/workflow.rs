//! A workflow: a folder with a `workflow.toml`. A run seals its files first, and executes only what was sealed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::script_sandbox::ScriptSandboxes;
use super::service::ensure_name;
use super::storage::Storage;
use crate::git::sandbox_policy::is_key;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::investigate::rules::job::{Artifacts, Parameters, WorkflowRun};
use crate::model::ids::sha256;
use crate::model::scope::is_secret;

pub const FILE: &str = "workflow.toml";
const MAX_MIB: u64 = 128;
const MAX_FILES: usize = 2000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Definition {
    command: String,
    #[serde(default)]
    question: String,
    #[serde(default)]
    parameters: Parameters,
    #[serde(default)]
    inputs: BTreeMap<String, Role>,
    outputs: Vec<String>,
    max_seconds: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    Working,
    Holdout,
}

pub struct ScienceWorkflow {
    pub id: String,
    pub folder: PathBuf,
    definition: Definition,
}

impl ScienceWorkflow {
    pub fn read(folder: &Path) -> Result<ScienceWorkflow> {
        let read = || {
            let text = files::read_text(fs::File::open(folder.join(FILE))?, files::MAX_SETTINGS_MIB)?;
            let folder = folder.canonicalize()?;
            let (id, definition) = (
                folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                toml::from_str::<Definition>(&text)?,
            );
            ensure_name(&id).context("its folder's name is its id")?;
            ensure!(!definition.outputs.is_empty(), "outputs: name at least one. The first is the run's report");
            for path in definition.inputs.keys().chain(&definition.outputs) {
                ensure!(
                    files::stays_below(path.as_ref()),
                    "{path:?} must be a plain path within the workflow's folder"
                );
            }
            for (name, value) in &definition.parameters {
                ensure!(
                    name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_'),
                    "the parameter {name:?} may have only letters, digits and _"
                );
                ensure!(
                    kind_of(value).is_some(),
                    "the parameter {name} must be a finite number, a string or a boolean"
                );
            }
            Ok(ScienceWorkflow { id, folder, definition })
        };
        read().with_context(|| folder.join(FILE).display().to_string())
    }

    /// The run as it is before it has been executed.
    pub fn seal(&self, id: &str, changes: Parameters, place: &str, storage: &Storage) -> Result<WorkflowRun> {
        let Definition { command, question, parameters, inputs, outputs, max_seconds } = &self.definition;
        let (parameters, mut contents) = (overlay(parameters, changes)?, self.contents()?);
        let digest = |path: &String| {
            Ok((
                path.clone(),
                sha256(contents.get(path).with_context(|| format!("the input {path} is not a regular file there"))?),
            ))
        };
        let input_sha256: BTreeMap<_, _> = inputs.keys().map(digest).collect::<Result<_>>()?;
        let (mut files, mut holdout) = (Artifacts::new(), Artifacts::new());
        for (path, _) in inputs.iter().filter(|(_, role)| **role == Role::Holdout) {
            holdout.insert(path.clone(), storage.put(id, contents.remove(path).unwrap_or_default())?);
        }
        for (path, bytes) in contents {
            let own = sha256(&bytes);
            if let Some((original, _)) = holdout.iter().find(|(_, held)| held.sha256 == own) {
                bail!("{path} is a copy of the holdout {original}. Remove it, or mark it as holdout too.");
            }
            files.insert(format!("workflow/{path}"), storage.put(id, bytes)?);
        }
        Ok(WorkflowRun {
            report_id: id.to_owned(),
            workflow_id: self.id.clone(),
            question: question.clone(),
            command: command.clone(),
            parameters,
            outputs: outputs.clone(),
            max_seconds: max_seconds.unwrap_or(900),
            report_sha256: String::new(),
            input_sha256,
            files,
            holdout,
            folder: self.folder.to_string_lossy().into_owned(),
            storage: place.to_owned(),
            finished_at: String::new(),
        })
    }

    /// Its regular files, less old outputs, hidden files and secrets.
    fn contents(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let is_its_own = |entry: &walkdir::DirEntry| {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
            let is_a_tools = name.starts_with('.') || name == "__pycache__" || path.join("pyvenv.cfg").exists();
            let is_an_output = self.definition.outputs.iter().any(|output| self.folder.join(output) == path);
            !(is_a_tools || is_an_output || is_secret(&name) || is_key(path))
        };
        let (mut found, mut size) = (BTreeMap::new(), 0);
        for entry in files::walk(&self.folder, is_its_own) {
            let (path, entry) = entry?;
            if entry.file_type().is_file() {
                size += entry.metadata()?.len();
                ensure!(
                    size <= MAX_MIB << 20 && found.len() < MAX_FILES,
                    "A workflow may hold {MAX_MIB} MiB, in {MAX_FILES} files."
                );
                found.insert(path.to_string_lossy().into_owned(), fs::read(entry.path())?);
            }
        }
        Ok(found)
    }
}

fn kind_of(value: &Value) -> Option<&'static str> {
    [(value.is_number(), "number"), (value.is_string(), "string"), (value.is_boolean(), "boolean")]
        .into_iter()
        .find_map(|(is, kind)| is.then_some(kind))
}

/// Only a declared parameter can be changed, and only to another of its kind.
pub fn overlay(declared: &Parameters, changes: Parameters) -> Result<Parameters> {
    let mut parameters = declared.clone();
    for (name, value) in changes {
        let old = parameters.get_mut(&name).with_context(|| format!("the workflow has no parameter {name:?}"))?;
        ensure!(kind_of(old) == kind_of(&value), "the parameter {name} must be a {}", kind_of(old).unwrap_or_default());
        *old = value;
    }
    Ok(parameters)
}

/// Returns its outputs. Parameters go in as variables, so none is ever read as shell.
pub fn execute(
    run: &WorkflowRun,
    parameters: &Parameters,
    cells: &ScriptSandboxes,
    storage: &Storage,
    cancel_token: &CancelToken,
) -> Result<Vec<(String, Vec<u8>)>> {
    let mut cell = cells.for_a_workflow()?;
    for (path, artifact) in
        run.files.iter().filter_map(|(path, artifact)| Some((path.strip_prefix("workflow/")?, artifact)))
    {
        cell.lend(path, &storage.get(artifact)?)?;
    }
    for (name, value) in parameters {
        cell.env.set(&format!("PARAM_{name}"), value.as_str().map_or(value.to_string(), str::to_owned));
    }
    cell.run(&run.command, Duration::from_secs(run.max_seconds), cancel_token)?;
    run.outputs.iter().map(|path| Ok((path.clone(), cell.take(&format!("out/{path}"))?))).collect()
}
