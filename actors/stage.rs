//! One attempt by one role: its tree, its prompt, its engine, and what becomes of its edits.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::engine::adapter::{Event, Request};
use crate::engine::attempt::{Attempt, Session};
use crate::engine::{self, examples, prompt};
use crate::farm::Farm;
use crate::host::process::{Leash, Tool};
use crate::run::budget::Bound;
use crate::run::event::Launch;
use crate::run::ids::Role;
use crate::run::input::{Attempted, Edits, Ending, Input};
use crate::run::pause::Pause;
use crate::run::report::{self, Build, Plan};
use crate::run::state::State;
use crate::run::{handoff, schema};
use crate::source::dependencies::Dependencies;
use crate::source::tree::Tree;
use crate::source::workspace::Handover;

/// Is shown an agent's activity as it happens.
pub type Watcher = Arc<dyn Fn(&Event) + Send + Sync>;

pub fn attempt(farm: &Farm, state: &State, leash: &Leash, watcher: &Watcher) -> Result<Input> {
    let launch = state.running().context("no attempt is due")?;
    let stage = Stage { farm, state, launch, leash };
    let engine = engine::choose(launch.route.engine.as_ref())?;
    let attempt = Attempt { role: launch.role, engine, folder: farm.run_dir.join(stage.folder()), watcher: &**watcher };
    let builds = launch.role == Role::Builder && !launch.is_repair;
    let mut edited = Vec::new();
    let session = match attempt.recover()? {
        Some(session) => session,
        None => {
            let dependencies = match stage.dependencies()? {
                Ok(dependencies) => dependencies,
                Err(pause) => return Ok(Input::Halted(pause)),
            };
            if builds {
                farm.workspace.equip(&state.source, &dependencies)?;
                stage.run(&attempt, &farm.workspace.tree, &dependencies)?
            } else {
                let slot = farm.slot(&state.source, &dependencies)?;
                let session = stage.run(&attempt, &slot.tree, &dependencies)?;
                if launch.role == Role::Tester {
                    edited = slot.tree.edited()?;
                }
                session
            }
        }
    };
    let Session { ending, usage, tools, duration, exit_code } = session;
    let answer = if let Ending::Answered(answer) = &ending { answer.as_str() } else { "" };
    let edits = if builds { stage.take_edits(answer)? } else { Edits::Discarded(edited) };
    let (id, shell_errors) = (launch.id.clone(), stage.shell_errors(answer)?);
    Ok(Input::Attempted(Box::new(Attempted { id, ending, usage, duration, exit_code, tools, edits, shell_errors })))
}

struct Stage<'a> {
    farm: &'a Farm,
    state: &'a State,
    launch: &'a Launch,
    leash: &'a Leash,
}

impl Stage<'_> {
    fn folder(&self) -> String {
        format!("attempts/{}", self.launch.id)
    }

    /// If a candidate has broken the set-up, the replay will say so. Until then its agents get the base's.
    fn dependencies(&self) -> Result<Result<Arc<Dependencies>, Pause>> {
        Ok(match self.farm.provide(&self.state.source, self.leash)? {
            Ok(dependencies) => Ok(dependencies),
            Err(_) => self.farm.provide(&self.state.start.base, self.leash)?.map_err(Pause::SetupFailed),
        })
    }

    fn run(&self, attempt: &Attempt, tree: &Tree, dependencies: &Dependencies) -> Result<Session> {
        let Stage { farm, state, launch, leash } = *self;
        let (handoff, schema) = (handoff::of(state, launch), schema::of(launch.role));
        let mut tests = Vec::new();
        if launch.role == Role::Builder {
            farm.repository.each_file(&state.source.tree, |_, path| {
                tests.extend(examples::subject_of(path).map(|_| path.to_owned()));
            })?;
        }
        let prompt =
            prompt::render(launch, &handoff, &schema, &examples::pick(&tree.dir, &tests, &state.owned_paths()))?;
        if let Some(rejection) = state.rejections.last().filter(|_| prompt.len() > prompt::MAX_REPAIR_BYTES) {
            return Ok(Session::unlaunched(Pause::RepairInput { role: launch.role, error: rejection.error.clone() }));
        }
        let request = Request {
            role: launch.role.key(),
            attempt_id: &launch.id.0,
            model: launch.route.model.as_deref(),
            effort: launch.route.effort.as_deref(),
            prompt: &prompt,
            report_schema: &schema,
            handoff: &handoff,
            files: &tree.fresh_files()?,
        };
        let site = farm.site(tree)?;
        let limit = state.settings.duration(Bound::StageSeconds);
        attempt.run(&request, &site, farm.environment(&site, dependencies), limit, leash)
    }

    fn take_edits(&self, answer: &str) -> Result<Edits> {
        let Stage { farm, state, launch, .. } = *self;
        let milestone = state.milestone().context("a Builder has no milestone")?;
        let subject = milestone.outcome.lines().find(|line| !line.trim().is_empty()).unwrap_or(&milestone.id.0);
        let summary = report::read::<Build>(answer, &launch.binding).map(|build| build.summary).unwrap_or_default();
        farm.workspace.take_edits(&Handover {
            attempt: &launch.id,
            before: &state.source,
            parent: &state.checkpoint,
            owned: &state.owned_paths(),
            message: &format!("{}\n", format!("{subject}\n\n{}", textwrap::fill(&summary, 72)).trim()),
            keep_in: (&farm.run_dir, format!("{}/outside", self.folder())),
        })
    }

    /// Has the shell read each planned command, which runs nothing.
    fn shell_errors(&self, answer: &str) -> Result<Vec<String>> {
        let plan =
            report::read::<Plan>(answer, &self.launch.binding).ok().filter(|_| self.launch.role == Role::Planner);
        let mut errors = Vec::new();
        for command in plan.iter().flat_map(|plan| &plan.contract).flat_map(|contract| contract.commands()) {
            let output = Tool::new("/bin/sh").args(["-n"]).input(command.clone().into()).output()?;
            if !output.status.success() {
                errors.push(format!("sh -n rejects `{command}`: {}", String::from_utf8_lossy(&output.stderr).trim()));
            }
        }
        Ok(errors)
    }
}
