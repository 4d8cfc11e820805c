//! The commands that a project's CI and its tox settings run, and which of them run tests.

use std::collections::BTreeMap;
use std::path::Path;

use crate::host::fs::files;
use crate::model::ci_workflow::{self, CiStep};
use crate::model::scope::{below, split};
use crate::model::tox::ToxEnvironment;
use crate::proof::runners::arguments::quote;

/// The variables that say how a project's tests are configured. CI's others describe its own machines.
const SETTINGS_VARIABLES: [&str; 2] = ["DJANGO_SETTINGS_MODULE", "DJANGO_CONFIGURATION"];
/// The programs that start a Python test runner which is named later in their line.
const PYTHON_LAUNCHERS: [&str; 7] = ["coverage", "uv", "poetry", "pipenv", "pdm", "hatch", "xvfb-run"];
const JAVASCRIPT_RUNNERS: [&str; 7] = ["jest", "vitest", "mocha", "ava", "tape", "tap", "jasmine"];
/// How the top of the repository is written in CI and in tox's settings.
const TOP: [&str; 4] = [
    "${{ github.workspace }}",
    "$GITHUB_WORKSPACE",
    "$CI_PROJECT_DIR",
    "$TOP",
];

/// One simple command of a CI job or of tox.
#[derive(Clone)]
pub struct DeclaredCommand {
    /// The file that has it.
    pub file: String,
    pub dir: String,
    variables: BTreeMap<String, String>,
    words: Vec<String>,
}

/// How a declared command runs Python tests.
pub enum PythonTests {
    /// The arguments that follow `pytest`.
    Pytest(Vec<String>),
    /// The arguments for Python that start Django's runner or a script of the project's own.
    OwnRunner(Vec<String>),
}

/// The commands of the tox settings in `package`, and then those of the `workflows`, which are paths below `root`.
pub fn read(root: &Path, package: &str, workflows: &[&str]) -> Vec<DeclaredCommand> {
    let mut commands = Vec::new();
    if let Some((file, tox)) = ToxEnvironment::find(|name| files::text_or_empty(&root.join(package).join(name))) {
        let step = CiStep {
            script: tox.commands.join("\n"),
            folder: tox.folder,
            variables: tox.variables,
        };
        commands.extend(commands_of(&step, &joined(package, file), package));
    }
    for path in workflows {
        for job in ci_workflow::jobs(path, &files::text_or_empty(&root.join(path))) {
            commands.extend(job.steps().iter().flat_map(|step| commands_of(step, path, "")));
        }
    }
    commands.retain(|command| files::stays_below(Path::new(&command.dir)) || command.dir.is_empty());
    commands.retain(|command| root.join(&command.dir).is_dir());
    commands
}

/// The simple commands of a script, each with the folder and the variables that the lines before it have left.
fn commands_of(step: &CiStep, file: &str, top: &str) -> Vec<DeclaredCommand> {
    let mut dir = joined(top, &with_top_as(&step.folder, "."));
    let mut exported = step.variables.clone();
    let mut commands = Vec::new();
    for line in step.script.replace("\\\n", " ").lines() {
        let words = shlex::split(&line.replace("; ", " ; ")).unwrap_or_default();
        for words in words.split(|word| ["&&", "||", ";", "|"].contains(&word.as_str())) {
            let is_an_export = words.first().is_some_and(|word| word == "export");
            let words = &words[usize::from(is_an_export)..];
            let assignments: Vec<_> = words.iter().map_while(|word| assignment(word)).collect();
            let words = &words[assignments.len()..];
            match words {
                [] => exported.extend(assignments),
                [program, folder] if program == "cd" => dir = joined(&dir, folder),
                _ => {
                    let way_up = way_up(&dir, top);
                    let variables = exported.clone().into_iter().chain(assignments);
                    let arguments = words
                        .iter()
                        .take_while(|word| !word.trim_start_matches('2').starts_with('>'));
                    commands.push(DeclaredCommand {
                        file: file.to_owned(),
                        dir: dir.clone(),
                        variables: variables
                            .map(|(name, value)| (name, with_top_as(&value, &way_up)))
                            .collect(),
                        words: arguments.map(|word| with_top_as(word, &way_up)).collect(),
                    });
                }
            }
        }
    }
    commands
}

fn assignment(word: &str) -> Option<(String, String)> {
    let (name, value) = word.split_once('=')?;
    let is_a_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_a_name.then(|| (name.to_owned(), value.to_owned()))
}

fn with_top_as(text: &str, path: &str) -> String {
    TOP.iter().fold(text.to_owned(), |text, top| text.replace(top, path))
}

/// The relative path from `dir` to `top`, which lies above it.
fn way_up(dir: &str, top: &str) -> String {
    match below(top, dir) {
        None | Some("") => ".".to_owned(),
        Some(inside) => vec![".."; inside.split('/').count()].join("/"),
    }
}

/// `path` as it is from the top, when it is written in `dir`.
fn joined(dir: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in dir.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// Whether a word holds a value that only CI or tox could fill in.
fn is_unknown(word: &str) -> bool {
    word.contains(['$', '{', '`'])
}

/// CI may swap Django's runner for one that only adds a report, which needs a package that the tests do not.
fn without_xml_reports(arguments: &[String]) -> Vec<String> {
    let mut kept = arguments.to_vec();
    if let Some(at) = kept.iter().position(|word| word.contains("xmlrunner.")) {
        let has_its_flag_before = at > 0 && kept[at - 1] == "--testrunner";
        kept.drain(at - usize::from(has_its_flag_before)..=at);
    }
    kept
}

/// Whether a script or a target has a name such as `test`, `test:unit` or `run_tests.sh`.
fn is_named_for_tests(name: &str) -> bool {
    let mut parts = split(name).1.split(|c: char| !c.is_alphanumeric());
    parts.any(|part| ["test", "tests", "runtests", "unit", "spec"].contains(&part))
}

impl DeclaredCommand {
    pub fn python_tests(&self) -> Option<PythonTests> {
        let names: Vec<_> = self.words.iter().map(|word| split(word).1).collect();
        let program = names.first()?;
        let is_launched = program.starts_with("python") || PYTHON_LAUNCHERS.contains(program);
        for (at, name) in names.iter().enumerate().take(if is_launched { names.len() } else { 1 }) {
            let arguments = &self.words[at + 1..];
            let is_told_to_test = arguments.first().is_some_and(|word| word == "test");
            let start = match *name {
                "pip" | "install" | "add" | "sync" => return None,
                _ if at > 0 && names[at - 1] == "--with" => continue,
                "pytest" | "py.test" => return Some(PythonTests::Pytest(arguments.to_vec())),
                "django" | "django-admin" if is_told_to_test => vec!["-m".to_owned(), "django".to_owned()],
                "manage.py" if is_told_to_test => vec![self.words[at].clone()],
                "runtests.py" | "run_tests.py" => vec![self.words[at].clone()],
                _ => continue,
            };
            let all = [start, without_xml_reports(arguments)].concat();
            return (!all.iter().any(|word| is_unknown(word))).then_some(PythonTests::OwnRunner(all));
        }
        None
    }

    /// Whether it runs this script of a `package.json`.
    pub fn runs_script(&self, name: &str) -> bool {
        let words: Vec<_> = self.words.iter().map(String::as_str).collect();
        matches!(words[..], ["npm" | "pnpm" | "yarn" | "bun", "run", script, ..] | ["pnpm" | "yarn", script, ..] if script == name)
    }

    /// The assignments that configure the tests, each followed by a space.
    pub fn settings(&self) -> String {
        let mut settings = String::new();
        for name in SETTINGS_VARIABLES {
            if let Some(value) = self.variables.get(name).filter(|value| !is_unknown(value)) {
                settings += &format!("{name}={} ", quote(value));
            }
        }
        let folders = self.variables.get("PYTHONPATH").map_or("", String::as_str).split(':');
        let folders: Vec<_> = folders
            .filter(|folder| !folder.is_empty() && !is_unknown(folder))
            .collect();
        if !folders.is_empty() {
            // The hooks that name the tests are on that path too.
            settings += &format!("PYTHONPATH={}:\"$PYTHONPATH\" ", quote(&folders.join(":")));
        }
        settings
    }

    /// The command as a line for the shell, if it runs tests. `python` stands in for whatever starts a Python runner.
    pub fn test_line(&self, python: &str) -> Option<String> {
        let words: Vec<_> = self.words.iter().map(String::as_str).collect();
        let (start, arguments) = match self.python_tests() {
            Some(PythonTests::Pytest(arguments)) => (format!("{python} -m pytest "), arguments),
            Some(PythonTests::OwnRunner(arguments)) => (format!("{python} "), arguments),
            None if runs_tests(&words) => (String::new(), self.words.clone()),
            None => return None,
        };
        if arguments.iter().any(|word| is_unknown(word)) {
            return None;
        }
        let arguments: Vec<_> = arguments.iter().map(|word| quote(word)).collect();
        let line = format!("{}{start}{}", self.settings(), arguments.join(" "));
        Some(line.trim_end().to_owned())
    }
}

fn runs_tests(words: &[&str]) -> bool {
    match words {
        ["npx" | "bunx" | "yarn" | "pnpm", runner, ..] if JAVASCRIPT_RUNNERS.contains(runner) => true,
        ["make", "check", ..] | ["node", "--test", ..] => true,
        ["npm" | "pnpm" | "yarn" | "bun", "run", name, ..]
        | ["pnpm" | "yarn" | "bun" | "deno" | "make" | "just", name, ..]
        | ["sh" | "bash" | "node" | "python" | "python3", name, ..] => is_named_for_tests(name),
        [script, ..] => script.contains('/') && !script.starts_with('/') && is_named_for_tests(script),
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn test_lines(script: &str) -> Vec<String> {
        let step = CiStep {
            script: script.to_owned(),
            folder: String::new(),
            variables: BTreeMap::new(),
        };
        let commands = commands_of(&step, "ci.yml", "");
        let line = |command: &DeclaredCommand| Some(format!("{}: {}", command.dir, command.test_line("PY")?));
        commands.iter().filter_map(line).collect()
    }

    #[test]
    fn a_test_command_is_found_behind_what_launches_it() {
        for (script, line) in [
            ("uv run --with pytest pytest -x 2>&1 | tee log", ": PY -m pytest -x"),
            (
                "export DJANGO_SETTINGS_MODULE=a.b KEY=c\npython -Wd -m coverage run \\\n -m django test --testrunner xmlrunner.X a",
                ": DJANGO_SETTINGS_MODULE=a.b PY -m django test a",
            ),
            (
                "cd ./tests; PYTHONPATH=$GITHUB_WORKSPACE ./runtests.py",
                "tests: PYTHONPATH=..:\"$PYTHONPATH\" PY ./runtests.py",
            ),
            ("npm ci && npm run lint && npm run test:unit", ": npm run test:unit"),
            ("bash scripts/run-tests.sh 'a b'", ": bash scripts/run-tests.sh 'a b'"),
        ] {
            assert_eq!(test_lines(script), [line]);
        }
    }

    #[test]
    fn what_installs_a_runner_or_needs_a_value_of_the_ci_is_no_test_command() {
        let script = "pip install pytest\npython -m pip install django test\nuv add pytest\necho pytest\n\
                      python manage.py migrate\npython runtests.py --db ${{ inputs.db }}\ntest -f a\nnpm run attest";
        assert_eq!(test_lines(script), [""; 0]);
    }
}
