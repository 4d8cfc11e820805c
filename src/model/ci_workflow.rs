//! Reads the jobs of a project's CI: the workflows of GitHub Actions, and GitLab's `.gitlab-ci.yml`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::scope::split;
use super::yaml;

const GITLAB_FILE: &str = ".gitlab-ci.yml";
/// Forgejo and Gitea use GitHub's format.
const WORKFLOW_FOLDERS: [&str; 3] = [".github/workflows", ".forgejo/workflows", ".gitea/workflows"];

/// One job of a workflow.
pub struct CiJob {
    /// The job as its file has it, with keys such as `services`.
    pub definition: Value,
    /// The variables of the workflow, with the job's own over them.
    pub variables: BTreeMap<String, String>,
    /// Where its steps run, unless they name a folder.
    folder: String,
}

/// A script that a job gives to the shell.
#[derive(Debug, PartialEq)]
pub struct CiStep {
    pub script: String,
    pub folder: String,
    pub variables: BTreeMap<String, String>,
}

/// Whether this path, from the top of the repository, is a file of its CI.
pub fn is_a_workflow(path: &str) -> bool {
    let (folder, name) = split(path);
    path == GITLAB_FILE || WORKFLOW_FOLDERS.contains(&folder) && (name.ends_with(".yml") || name.ends_with(".yaml"))
}

/// The jobs of the workflow at `path`, in the file's order. A file that is no YAML has none.
pub fn jobs(path: &str, text: &str) -> Vec<CiJob> {
    let workflow = yaml::parse(text);
    let (all_jobs, variables_key) = if path == GITLAB_FILE {
        (&workflow, "variables")
    } else {
        (&workflow["jobs"], "env")
    };
    let mut jobs = Vec::new();
    for (name, definition) in all_jobs.as_object().into_iter().flatten() {
        // GitLab's templates begin with a dot, and stand among its jobs as its other settings do.
        if name.starts_with('.') || definition["steps"].is_null() && definition["script"].is_null() {
            continue;
        }
        let mut variables = yaml::variables(&workflow[variables_key]);
        variables.extend(yaml::variables(&definition[variables_key]));
        let folder = [definition, &workflow]
            .into_iter()
            .find_map(|level| level["defaults"]["run"]["working-directory"].as_str());
        jobs.push(CiJob {
            definition: definition.clone(),
            variables,
            folder: folder.unwrap_or_default().to_owned(),
        });
    }
    jobs
}

impl CiJob {
    /// The job's scripts, in the order in which they run.
    pub fn steps(&self) -> Vec<CiStep> {
        if let Some(script) = gitlab_script(&self.definition["script"]) {
            return vec![self.step(&script, &Value::Null)];
        }
        let steps = self.definition["steps"].as_array().into_iter().flatten();
        steps
            .filter_map(|step| Some(self.step(step["run"].as_str()?, step)))
            .collect()
    }

    fn step(&self, script: &str, definition: &Value) -> CiStep {
        let mut variables = self.variables.clone();
        variables.extend(yaml::variables(&definition["env"]));
        for value in variables.values_mut() {
            *value = self.expand(value);
        }
        CiStep {
            script: self.expand(script),
            folder: self.expand(definition["working-directory"].as_str().unwrap_or(&self.folder)),
            variables,
        }
    }

    /// Fills in each `${{ matrix.NAME }}` with its first value, and each `${{ env.NAME }}`. Other expressions stay.
    pub fn expand(&self, text: &str) -> String {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${{")
            && let Some((expression, after)) = after.split_once("}}")
        {
            expanded += before;
            expanded += &self
                .value_of(expression.trim())
                .unwrap_or_else(|| format!("${{{{{expression}}}}}"));
            rest = after;
        }
        expanded + rest
    }

    fn value_of(&self, expression: &str) -> Option<String> {
        let matrix = &self.definition["strategy"]["matrix"];
        match expression.split_once('.')? {
            ("matrix", name) => yaml::scalar(&matrix[name][0]).or_else(|| yaml::scalar(&matrix["include"][0][name])),
            ("env", name) => self.variables.get(name).cloned(),
            _ => None,
        }
    }
}

/// GitLab takes a line or a list of them, and an anchor may put one list inside another.
fn gitlab_script(script: &Value) -> Option<String> {
    match script {
        Value::Array(lines) => Some(lines.iter().filter_map(gitlab_script).collect::<Vec<_>>().join("\n")),
        _ => yaml::scalar(script),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORKFLOW: &str = "\
on: [push]
env: {A: 1, B: top}
defaults: {run: {working-directory: app}}
jobs:
  test:
    strategy: {matrix: {db: [sqlite, postgres]}}
    env: {B: job}
    services:
      db: {image: 'postgres:16', ports: ['5432:5432']}
    steps:
      - uses: actions/checkout@v4
      - run: ./test --db ${{ matrix.db }} ${{ secrets.KEY }}
        env:
          C: ${{env.B}}
";

    #[test]
    fn a_step_has_its_folder_its_variables_and_the_first_values_of_the_matrix() {
        let saved_on_windows = format!("\u{feff}{}", WORKFLOW.replace('\n', "\r\n"));
        for text in [WORKFLOW, &saved_on_windows] {
            let jobs = jobs(".github/workflows/ci.yml", text);
            let step = CiStep {
                script: "./test --db sqlite ${{ secrets.KEY }}".to_owned(),
                folder: "app".to_owned(),
                variables: [("A", "1"), ("B", "job"), ("C", "job")]
                    .map(|(name, value)| (name.to_owned(), value.to_owned()))
                    .into(),
            };
            assert_eq!(jobs[0].steps(), [step]);
            assert_eq!(jobs[0].definition["services"]["db"]["image"], "postgres:16");
        }
    }

    #[test]
    fn a_gitlab_job_takes_what_its_anchors_hold() {
        let text = ".base: &base\n  script: [a, [b, c]]\nstages: [test]\nunit:\n  <<: *base\n  variables: {A: x}\n\
                    other:\n  script:\n    - !reference [.base, script]\n";
        let jobs = jobs(GITLAB_FILE, text);
        assert_eq!(jobs.len(), 2);
        assert_eq!(jobs[0].steps()[0].script, "a\nb\nc");
        assert_eq!(jobs[0].variables["A"], "x");
    }

    #[test]
    fn a_file_that_is_no_workflow_has_no_jobs() {
        let mut aliases = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..40 {
            aliases += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        for text in ["", "jobs: [", "- a", "jobs: {a: 1}", &"[".repeat(100_000), &aliases] {
            assert!(jobs(".github/workflows/ci.yml", text).is_empty());
        }
    }
}
