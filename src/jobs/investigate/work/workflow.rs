//! A workflow: a folder with a `workflow.toml`. A run seals its files first, and executes only what was sealed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::names::ensure_name;
use super::script_sandbox::ScriptSandboxFactory;
use super::storage::ArtifactStorage;
use crate::git::sandbox_policy::is_key;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::jobs::investigate::rules::job::{ArtifactsByPath, ScienceWorkflowRun, WorkflowParameters};
use crate::model::ids::sha256;
use crate::model::scope::is_secret;

pub const FILE: &str = "workflow.toml";
const MAX_MIB: u64 = 128;
const MAX_FILES: usize = 2000;

/// The content of `workflow.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ScienceWorkflowDefinition {
    command: String,
    #[serde(default)]
    question: String,
    #[serde(default)]
    parameters: WorkflowParameters,
    #[serde(default)]
    inputs: BTreeMap<String, WorkflowInputRole>,
    outputs: Vec<String>,
    max_seconds: Option<u64>,
}

/// Whether an input is given to the workflow, or is held out for a later evaluation.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WorkflowInputRole {
    Working,
    Holdout,
}

/// A workflow's folder, with its definition read and checked.
pub struct ScienceWorkflow {
    pub id: String,
    pub folder: PathBuf,
    definition: ScienceWorkflowDefinition,
}

impl ScienceWorkflowDefinition {
    fn validate(&self) -> Result<()> {
        ensure!(
            !self.outputs.is_empty(),
            "outputs: name at least one. The first is the run's report"
        );
        for path in self.inputs.keys().chain(&self.outputs) {
            ensure!(
                files::stays_below(path.as_ref()),
                "{path:?} must be a plain path within the workflow's folder"
            );
        }
        for (name, value) in &self.parameters {
            ensure!(
                name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_'),
                "the parameter {name:?} may have only letters, digits and _"
            );
            ensure!(
                kind_of(value).is_some(),
                "the parameter {name} must be a finite number, a string or a boolean"
            );
        }
        Ok(())
    }
}

impl ScienceWorkflow {
    pub fn read(folder: &Path) -> Result<ScienceWorkflow> {
        ScienceWorkflow::load(folder).with_context(|| folder.join(FILE).display().to_string())
    }

    fn load(folder: &Path) -> Result<ScienceWorkflow> {
        let text = files::read_text(fs::File::open(folder.join(FILE))?, files::MAX_SETTINGS_MIB)?;
        let folder = folder.canonicalize()?;
        let id = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let definition: ScienceWorkflowDefinition = toml::from_str(&text)?;
        ensure_name(&id).context("its folder's name is its id")?;
        definition.validate()?;
        Ok(ScienceWorkflow { id, folder, definition })
    }

    /// Stores the workflow's files, and returns the run as it is before it has been executed.
    pub fn seal(
        &self,
        id: &str,
        changes: WorkflowParameters,
        place: &str,
        storage: &ArtifactStorage,
    ) -> Result<ScienceWorkflowRun> {
        let ScienceWorkflowDefinition {
            command,
            question,
            parameters,
            inputs,
            outputs,
            max_seconds,
        } = &self.definition;
        let parameters = overlay(parameters, changes)?;
        let mut contents = self.contents()?;
        let mut input_sha256 = BTreeMap::new();
        for path in inputs.keys() {
            let bytes = contents
                .get(path)
                .with_context(|| format!("the input {path} is not a regular file there"))?;
            input_sha256.insert(path.clone(), sha256(bytes));
        }
        let mut holdout = ArtifactsByPath::new();
        for (path, _) in inputs.iter().filter(|(_, role)| **role == WorkflowInputRole::Holdout) {
            holdout.insert(
                path.clone(),
                storage.put(id, contents.remove(path).unwrap_or_default())?,
            );
        }
        let mut files = ArtifactsByPath::new();
        for (path, bytes) in contents {
            let digest = sha256(&bytes);
            if let Some((original, _)) = holdout.iter().find(|(_, held)| held.sha256 == digest) {
                bail!("{path} is a copy of the holdout {original}. Remove it, or mark it as holdout too.");
            }
            files.insert(format!("workflow/{path}"), storage.put(id, bytes)?);
        }
        Ok(ScienceWorkflowRun {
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
            let path = entry.path();
            let name = entry.file_name().to_string_lossy();
            let belongs_to_a_tool = name.starts_with('.') || name == "__pycache__" || path.join("pyvenv.cfg").exists();
            let is_an_output = self
                .definition
                .outputs
                .iter()
                .any(|output| self.folder.join(output) == path);
            !belongs_to_a_tool && !is_an_output && !is_secret(&name) && !is_key(path)
        };
        let mut found = BTreeMap::new();
        let mut size = 0;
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
    match value {
        Value::Number(_) => Some("number"),
        Value::String(_) => Some("string"),
        Value::Bool(_) => Some("boolean"),
        _ => None,
    }
}

/// Applies `changes` to the declared parameters. Only a declared one can change, and only to a value of its kind.
pub fn overlay(declared: &WorkflowParameters, changes: WorkflowParameters) -> Result<WorkflowParameters> {
    let mut parameters = declared.clone();
    for (name, value) in changes {
        let old = parameters
            .get_mut(&name)
            .with_context(|| format!("the workflow has no parameter {name:?}"))?;
        ensure!(
            kind_of(old) == kind_of(&value),
            "the parameter {name} must be a {}",
            kind_of(old).unwrap_or_default()
        );
        *old = value;
    }
    Ok(parameters)
}

/// Executes a sealed run, and returns its outputs. Parameters go in as variables, so none is ever read as shell.
pub fn execute(
    run: &ScienceWorkflowRun,
    parameters: &WorkflowParameters,
    sandboxes: &ScriptSandboxFactory,
    storage: &ArtifactStorage,
    cancel_token: &CancelToken,
) -> Result<Vec<(String, Vec<u8>)>> {
    let mut sandbox = sandboxes.for_a_workflow()?;
    for (path, artifact) in &run.files {
        if let Some(path) = path.strip_prefix("workflow/") {
            sandbox.add_working_file(path, &storage.get(artifact)?)?;
        }
    }
    for (name, value) in parameters {
        sandbox.env.set(
            &format!("PARAM_{name}"),
            value.as_str().map_or(value.to_string(), str::to_owned),
        );
    }
    sandbox.run(&run.command, Duration::from_secs(run.max_seconds), cancel_token)?;
    let mut outputs = Vec::new();
    for path in &run.outputs {
        outputs.push((path.clone(), sandbox.read_output(&format!("out/{path}"))?));
    }
    Ok(outputs)
}
