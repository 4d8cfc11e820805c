//! Gives a project's test command to the shell as it is, with hooks that attach our reporter to each runner it calls.
//!
//! The hooks are in `config/hooks`. They get in through `PYTHONPATH`, `NODE_OPTIONS` and shims on `PATH`, and
//! `AUTOCODE_WATCH` names the job's folder to them. That folder lies outside the tree, and holds:
//!
//! | Path | Written by | Holds |
//! | --- | --- | --- |
//! | `keep-going` | us | If it is there, a runner or a linter that fails exits 0, so that the next step runs |
//! | `selective` | us | If it is there, a call with no order exits 0 at once, and so does a linter |
//! | `build-only` | us | If it is there too, a call of Cargo, Go or Jest fills its cache before it exits |
//! | `mode.json`, `own-modules` | us | What to measure or mutate, and the project's importable Python modules |
//! | `switch/` | us | The tests and the mutants for `each_mutant.sh`, which answers in `fates` |
//! | `wrappers` | us | The project's `mvnw` and `gradlew` scripts, one to a line |
//! | `orders/PLACE/` | us | The arguments and the tests for one call |
//! | `calls/PLACE/` | a hook | A call's `arguments`, `environment`, `exit`, and its `report` or `output` |
//! | `index` | the hooks | The place of each call, in the order in which they began |
//! | `failed-linters`, `stale` | the hooks | Linters that failed, and files for which an installed copy was imported |
//!
//! A call's place is `RUNNER/FOLDER/@N`, where N counts the calls of that runner from that folder.

pub mod finished;
mod hook_files;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::runners::arguments::quote;
use super::runners::call::TestRunnerCall;
use super::runners::request::{TestRunMode, TestRunnerRequest};
use super::runners::results::own_name;
use super::runners::{adapter_for, junit};
use super::suite::{Suite, SuiteCommand, TestSelectionMethod};
use crate::host::fs::files;
use crate::model::proof_record::TestId;
use crate::model::scope::upwards;

/// The folder for the report of a command that writes JUnit XML.
const JUNIT_FOLDER: &str = "junit";

/// One run of one of a suite's commands.
pub struct HookedCommand<'a> {
    pub suite: &'a Suite,
    pub command: &'a SuiteCommand,
    /// The calls that this run is to make, each with the tests that it is to run. No tests stands for all of them.
    pub expected: Vec<(&'a TestRunnerCall, Vec<&'a TestId>)>,
    /// Whether the command's other calls are passed over.
    pub is_selective: bool,
    pub keeps_going: bool,
    pub has_hooks: bool,
    pub mode: TestRunMode<'a>,
}

impl<'a> HookedCommand<'a> {
    /// Returns `None` if `command` has none of the wanted tests.
    pub fn of(
        suite: &'a Suite,
        command: &'a SuiteCommand,
        only: &[&'a TestId],
        mode: TestRunMode<'a>,
        keeps_going: bool,
    ) -> Option<HookedCommand<'a>> {
        let selects = !only.is_empty() && suite.route != TestSelectionMethod::WholeSuite && !suite.calls.is_empty();
        let mut expected = Vec::new();
        for call in suite.calls.iter().filter(|call| call.command == command.text()) {
            let tests: Vec<_> = only
                .iter()
                .copied()
                .filter(|test| selects && suite.is_run_by(call, test))
                .collect();
            if !selects || !tests.is_empty() || mode == TestRunMode::ListTheRest {
                expected.push((call, tests));
            }
        }
        let is_selective = selects || mode != TestRunMode::Plain;
        if is_selective && expected.is_empty() && mode != TestRunMode::BuildOnly {
            return None;
        }
        Some(HookedCommand {
            suite,
            command,
            expected,
            is_selective,
            keeps_going,
            has_hooks: true,
            mode,
        })
    }

    /// Fills the job's folder `files`, and returns the script that the job runs from `root`, the top of its tree.
    pub fn prepare(&self, files: &Path, root: &Path, virtualenv: Option<&Path>) -> Result<String> {
        // A workspace hoists its members' programs to a folder above them.
        let programs: String = upwards(&self.command.dir)
            .map(|dir| quote(&root.join(dir).join("node_modules/.bin").to_string_lossy()) + ":")
            .collect();
        let mut script = format!("export PATH={programs}\"$PATH\"\n");
        if junit::is_asked_for(&self.command.line) {
            let folder = files.join(JUNIT_FOLDER);
            // An empty folder would not travel to a worker.
            files::put(&folder.join("unused"), "")?;
            return Ok(script + &self.run_line(&junit::with_report(&self.command.line, &folder, self.mode)));
        }
        if !self.has_hooks {
            files::put(&files.join("unused"), "")?;
            return Ok(script + &self.run_line(&self.command.line));
        }
        self.write_hooks(files, root)?;
        let folder = quote(&files.to_string_lossy());
        let virtualenv = quote(&virtualenv.unwrap_or(Path::new("")).to_string_lossy());
        script += &format!("set -- {folder} {virtualenv}; . {folder}/hooks/start.sh\n");
        let is_watched = self.expected.iter().all(|(call, _)| call.runner.is_watched());
        if is_watched && self.is_selective && self.suite.route == TestSelectionMethod::Replay {
            script += "status=0\n";
        } else {
            script += &self.run_line(&self.command.line);
            script += "status=$?\n[ $status = 0 ] && exit\n";
        }
        // A step that fails on this revision must not keep a known call from running.
        if is_watched && self.keeps_going {
            for (index, (call, _)) in self.expected.iter().enumerate() {
                files::put(&files.join(format!("replays/{index}.sh")), call.replay([files, root]))?;
                let made = quote(&files.join("calls").join(call.place(root)).to_string_lossy());
                script += &format!("[ -d {made} ] || /bin/sh {folder}/replays/{index}.sh\n");
            }
        }
        Ok(script + "exit $status\n")
    }

    fn run_line(&self, line: &str) -> String {
        format!("(cd ./{} && /bin/sh -c {})\n", quote(&self.command.dir), quote(line))
    }

    fn write_hooks(&self, files: &Path, root: &Path) -> Result<()> {
        let write = |name: &str, content: &str| files::put(&files.join(name), content);
        for (name, text) in hook_files::all() {
            write(&format!("hooks/{name}"), &text)?;
        }
        if self.keeps_going {
            write("keep-going", "")?;
        }
        if self.is_selective {
            write("selective", "")?;
        }
        if self.mode == TestRunMode::BuildOnly {
            write("build-only", "")?;
        }
        if let TestRunMode::Switch(batch) = self.mode {
            // Go runs a subtest only within its parent.
            let tests = self.expected.iter().flat_map(|(_, tests)| tests);
            let names: BTreeSet<_> = tests.flat_map(|test| own_name(&test.name).split('/').next()).collect();
            write(
                "switch/tests",
                &names.into_iter().flat_map(|name| [name, "\n"]).collect::<String>(),
            )?;
            let mutants = batch
                .mutants
                .iter()
                .map(|(number, function)| format!("{number} {function}\n"));
            write("switch/mutants", &mutants.collect::<String>())?;
            write("switch/limits", &format!("{} {}\n", batch.seconds_each, batch.seconds))?;
        }
        let mut modules = String::new();
        for (name, path) in &self.suite.python_modules {
            modules += &format!("{name}\0{}\0", root.join(path).display());
        }
        write("own-modules", &modules)?;
        write(
            "wrappers",
            &self
                .suite
                .wrappers()
                .map(|path| format!("{path}\n"))
                .collect::<String>(),
        )?;
        write("mode.json", &self.mode_json(root))?;
        if self.is_selective {
            self.write_orders(files, root)?;
        }
        Ok(())
    }

    /// Tells the hooks which arguments and which tests each expected call gets.
    fn write_orders(&self, files: &Path, root: &Path) -> Result<()> {
        let write = |name: &str, content: &str| files::put(&files.join(name), content);
        for (call, tests) in &self.expected {
            let place = call.place(root);
            let request = TestRunnerRequest {
                only: tests.clone(),
                mode: self.mode,
                files,
                folder: files.join("calls").join(&place),
                root,
            };
            let words = call.words_in([files, root]);
            let own_arguments = words.get(1..).unwrap_or_default();
            let arguments = adapter_for(call.runner).arguments(own_arguments, &request);
            let for_the_shell: Vec<_> = arguments.iter().map(|word| quote(word)).collect();
            write(
                &format!("orders/{place}/arguments.sh"),
                &format!("set -- {}\n", for_the_shell.join(" ")),
            )?;
            let whole = json!({"arguments": arguments, "units": request.unit_files(), "names": request.names(), "lists": self.mode == TestRunMode::ListTheRest});
            write(&format!("orders/{place}/order.json"), &whole.to_string())?;
        }
        Ok(())
    }

    fn mode_json(&self, root: &Path) -> String {
        let measured = if let TestRunMode::Measure(files) = self.mode {
            files
        } else {
            &[]
        };
        let measured: Vec<_> = measured.iter().map(|file| root.join(file)).collect();
        let batch = if let TestRunMode::EachMutant(batch) = self.mode {
            Some(batch)
        } else {
            None
        };
        let stops_early = batch.is_some() || self.mode == TestRunMode::StopEarly;
        json!({"stops_early": stops_early, "measured": measured, "root": root, "batch": batch}).to_string()
    }
}
