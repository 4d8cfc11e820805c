//! `.autocode/project.json`: what completed runs have learned about a project.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::host::fs::files;

pub const FILE: &str = ".autocode/project.json";
const MAX_CONVENTIONS: usize = 20;

/// What completed runs have learned about a project, for later runs to start from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectMemory {
    pub test_command: Option<String>,
    /// Sentences that every agent is shown. A person may add their own.
    pub conventions: Vec<String>,
}

impl ProjectMemory {
    pub fn load(project: &Path) -> Result<ProjectMemory> {
        let path = project.join(FILE);
        ProjectMemory::read(&path).with_context(|| format!("{} cannot be read; mend or delete it", path.display()))
    }

    fn read(path: &Path) -> Result<ProjectMemory> {
        match files::read_settings(path)? {
            Some(text) => Ok(serde_json::from_str(&text)?),
            None => Ok(ProjectMemory::default()),
        }
    }

    /// Adds a suite that passed, and the folders in which a run put its tests.
    pub fn update(project: &Path, test_command: Option<&str>, test_folders: BTreeSet<&str>) -> Result<()> {
        let known = ProjectMemory::load(project)?;
        let mut learned = known.clone();
        learned.test_command = test_command.map(str::to_owned).or(learned.test_command);
        for convention in test_folders.iter().map(|folder| format!("Tests live in {folder}/")) {
            if !learned.conventions.contains(&convention) && learned.conventions.len() < MAX_CONVENTIONS {
                learned.conventions.push(convention);
            }
        }
        if learned == known {
            return Ok(());
        }
        files::replace(&project.join(FILE), serde_json::to_string_pretty(&learned)? + "\n")
    }
}
