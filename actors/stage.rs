//! One attempt by one role: its tree, its prompt, its engine, and what becomes of its edits.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::watch::Watchlist;
use crate::engine::adapter::Request;
use crate::engine::attempt::{Attempt, Session};
use crate::engine::needs::Needs;
use crate::engine::{self, enclosure, examples, prompt, transport};
use crate::farm::Farm;
use crate::host::leash::Leash;
use crate::host::redaction::plain;
use crate::host::{cores, files};
use crate::proof::{citations, preflight};
use crate::run::clocks::Limits;
use crate::run::containment::Denial;
use crate::run::contract::Milestone;
use crate::run::cost_cap::CostCap;
use crate::run::event::Launch;
use crate::run::ids::Role;
use crate::run::input::{Attempted, Edits, Ending, Input};
use crate::run::pause::Pause;
use crate::run::report::{self, Build, Plan};
use crate::run::settings::{Engine, Transport};
use crate::run::state::State;
use crate::run::study::Statement;
use crate::run::{handoff, schema};
use crate::source::dependencies::Dependencies;
use crate::source::repository::Repository;
use crate::source::tree::Tree;
use crate::source::workspace::{Handover, Workspace};
use crate::store::{reserve, runs};

/// Runs the attempt that is due, or recovers it if it was launched before.
pub fn attempt(farm: &Farm, state: &State, leash: &Leash, watchlist: &Arc<Watchlist>) -> Result<Input> {
    let launch = state.running().context("no attempt is due")?;
    let engine = launch.route.engine.clone().context("the role has no engine")?;
    let attempt = Attempt { role: launch.role, engine, folder: farm.run_dir.join(runs::attempt_folder(&launch.id)) };
    let seat = state.batch.as_ref().zip(launch.member.as_ref());
    let own = seat.map(|(batch, milestone)| farm.workspace.of_member(&state.start, batch.number, milestone));
    let own =
        own.or((launch.role == Role::Reproducer).then(|| farm.workspace.of_reproducer(&state.start, &state.source)));
    let stage =
        Stage { farm, workspace: own.as_ref().unwrap_or(&farm.workspace), state, launch, leash, watchlist, attempt };
    if stage.attempt.was_launched() {
        return stage.recover();
    }
    // Since it was admitted, a person may have changed the source, a route or a limit.
    if state.uninspected {
        return Ok(Input::Withdrawn(None));
    }
    match stage.launch() {
        Err(error) if !stage.attempt.was_launched() => Ok(Input::Withdrawn(Some(farm.pause_for(error)))),
        outcome => outcome,
    }
}

struct Stage<'a> {
    farm: &'a Farm,
    /// Where it builds, if it does.
    workspace: &'a Workspace,
    state: &'a State,
    launch: &'a Launch,
    leash: &'a Leash,
    watchlist: &'a Arc<Watchlist>,
    attempt: Attempt,
}

/// What is known of an attempt besides its output.
#[derive(Default)]
struct Seen {
    edited: Vec<String>,
    transport: Option<Transport>,
    denials: Vec<Denial>,
    /// When it ended, if a person has had its tree since.
    ended: Option<SystemTime>,
}

impl Stage<'_> {
    fn builds(&self) -> bool {
        self.launch.role.edits() && !self.launch.is_repair
    }

    fn recover(&self) -> Result<Input> {
        let mut session = if self.state.attempt(&self.launch.id).is_some_and(|attempt| attempt.is_abandoned) {
            self.workspace.tree.forget_launch()?;
            self.attempt.salvage()
        } else {
            match self.attempt.recover().and_then(|session| self.workspace.tree.wait_until_idle().map(|()| session)) {
                Ok(session) => session,
                Err(why) => {
                    return Ok(Input::Halted(Pause::Uncertain {
                        attempt: self.launch.id.clone(),
                        why: format!("{why:#}"),
                    }));
                }
            }
        };
        // Its length comes from its files' times, which a clock that jumped has stretched.
        let longest = Limits::of(self.state).stage_seconds.map_or(Duration::MAX, Duration::from_secs_f64);
        session.duration = session.duration.min(longest);
        // With no end on record, a checkout is left as it is: what would be undone there may be its owner's work.
        let is_the_checkout = self.workspace.tree.is_checkout();
        let ended = self.attempt.ended().or(is_the_checkout.then_some(SystemTime::UNIX_EPOCH));
        self.conclude(session, Seen { ended, ..Seen::default() })
    }

    /// The error may be a `Pause`.
    fn launch(&self) -> Result<Input> {
        let Stage { farm, state, .. } = *self;
        let engine = engine::choose(Some(&self.attempt.engine))?;
        let transport = transport::identify(&engine)?;
        if let Some(pause) = farm.lack_of_room().or_else(|| self.change_to(&engine, transport.as_ref()?)) {
            return Err(pause.into());
        }
        let own = &self.workspace.tree;
        if self.builds() && self.launch.member.is_some() && own.dir.exists() {
            let source = self.workspace.observe(&state.source)?;
            if source.tree != state.source.tree {
                return Ok(Input::Edited { tree: own.dir.display().to_string(), source });
            }
        }
        let dependencies = self.dependencies()?;
        let slot = if self.builds() { None } else { Some(farm.slot(&state.source, &dependencies, self.leash)?) };
        if slot.is_none() {
            // In a batch, the first Builders are then at work while the last still wait for their trees.
            let _core = cores::take();
            self.workspace.equip(&state.source, &dependencies, farm.can_mount())?;
        }
        let tree = slot.as_ref().map_or(&self.workspace.tree, |slot| &slot.tree);
        let (session, denials) = self.run(tree, &dependencies)?;
        if farm.lack_of_room().is_some() {
            reserve::release(&farm.run_dir);
        }
        if let Ending::Answered(answer) = &session.ending {
            self.attempt.save(answer);
        }
        let edited = slot.filter(|_| self.launch.role == Role::Tester).map_or(Ok(Vec::new()), |slot| slot.edited())?;
        self.conclude(session, Seen { edited, transport, denials, ended: None })
    }

    fn change_to(&self, engine: &Engine, now: &Transport) -> Option<Pause> {
        let was = self.state.transports.get(engine.name()).filter(|was| was.differs_from(now))?;
        Some(Pause::Transport { engine: engine.name().to_owned(), was: was.clone(), now: now.clone() })
    }

    fn conclude(&self, session: Session, Seen { edited, transport, denials, ended }: Seen) -> Result<Input> {
        let Session { ending, usage, model, tools, duration, exit_code, .. } = session;
        let answer = ending.answer();
        let edits = if self.builds() { self.take_edits(answer, ended)? } else { Edits::Discarded(edited) };
        Ok(Input::Attempted(Box::new(Attempted {
            id: self.launch.id.clone(),
            faults: faults(&self.farm.repository, self.state, self.launch, answer, &edits)?,
            edits,
            backend: self.farm.backend(),
            output_sha256: self.attempt.output_sha256(),
            ending,
            usage,
            model,
            transport,
            denials,
            duration,
            exit_code,
            tools,
        })))
    }

    /// If a candidate has broken the set-up, the replay will say so. Until then its agents get the base's.
    fn dependencies(&self) -> Result<Arc<Dependencies>> {
        match self.farm.provide(&self.state.source, self.leash)? {
            Ok(dependencies) => Ok(dependencies),
            Err(_) => Ok(self.farm.provide(self.state.start.origin(), self.leash)?.map_err(Pause::of_setup)?),
        }
    }

    fn run(&self, tree: &Tree, dependencies: &Dependencies) -> Result<(Session, Vec<Denial>)> {
        let Stage { farm, state, launch, leash, .. } = *self;
        let (mut handoff, schema, files) = (handoff::of(state, launch), schema::of(launch.role), tree.fresh_files()?);
        handoff::slim(&mut handoff, |name, content| {
            // The run's folder is out of an agent's sight, so it gets a copy.
            let kept = farm.run_dir.join("context");
            files::make_folder(&kept)?;
            [&kept, &files].iter().try_for_each(|folder| files::replace(&folder.join(name), content))?;
            anyhow::Ok(files.join(name).display().to_string())
        })?;
        let mut tests = Vec::new();
        if launch.role.edits() {
            let paths = farm.repository.files(&state.source.tree)?.map(|(path, _)| path);
            tests.extend(paths.filter(|path| examples::subject_of(path).is_some()));
        }
        let prompt =
            prompt::render(launch, &handoff, &schema, &examples::pick(&tree.dir, &tests, &state.owned_paths()))?;
        if let Some(rejection) = state.rejections.last().filter(|_| prompt.len() > prompt::MAX_REPAIR_BYTES) {
            return Err(Pause::RepairInput { role: launch.role, error: rejection.error.clone() }.into());
        }
        let needs =
            Needs::of(&self.attempt.engine, launch.route.model.as_deref(), &farm.repository.root, &state.settings);
        let request = Request {
            role: launch.role.key(),
            attempt_id: &launch.id.0,
            model: launch.route.model.as_deref(),
            effort: launch.route.effort.as_deref(),
            prompt: &prompt,
            report_schema: &schema,
            handoff: &handoff,
            is_contained: !state.is_uncontained,
            needs: &needs,
            allowed_tools: &state.settings.allow_tools,
            project: &farm.repository.root,
            tree: &tree.dir,
            files: &files,
        };
        let infers_tools = !self.attempt.announces_tools();
        enclosure::within(farm, tree, dependencies, &needs, request.files, |berth| {
            self.watchlist.keep(launch, Limits::of(state), CostCap::of(state), infers_tools, leash, |watch| {
                self.attempt.run(&request, berth, watch, leash)
            })
        })
    }

    fn take_edits(&self, answer: &str, ended: Option<SystemTime>) -> Result<Edits> {
        let Stage { farm, state, launch, .. } = *self;
        let summary = report::read::<Build>(answer, &launch.binding).map(|build| build.summary).unwrap_or_default();
        let message = state.milestone().map(|milestone| commit_message(milestone, &summary));
        self.workspace.take_edits(&Handover {
            attempt: &launch.id,
            before: &state.source,
            parent: &state.checkpoint,
            owned: &state.owned_paths(),
            message: message.as_deref().unwrap_or("A try at reproducing the bug\n"),
            ended,
            keep_in: (&farm.run_dir, runs::attempt_folder(&launch.id) + "/outside"),
        })
    }
}

/// What the source has against a report's citations, or the shell against a plan's commands.
pub fn faults(
    repository: &Repository,
    state: &State,
    launch: &Launch,
    answer: &str,
    edits: &Edits,
) -> Result<Vec<String>> {
    if let Some(Ok(statement)) = Statement::read(launch.role, answer, &launch.binding) {
        let State { source, study, start, .. } = state;
        let draft = if let Edits::Kept { source, .. } = edits { Some(source) } else { study.draft.as_ref() };
        return citations::faults(repository, &statement, source, draft.unwrap_or(start.origin()));
    }
    let plan = report::read::<Plan>(answer, &launch.binding).ok().filter(|_| launch.role == Role::Planner);
    let commands = plan.iter().flat_map(|plan| &plan.contract).flat_map(|contract| contract.commands());
    commands.filter_map(|command| preflight::syntax_error(command).transpose()).collect()
}

pub fn commit_message(milestone: &Milestone, summary: &str) -> String {
    let subject = milestone.outcome.lines().find(|line| !line.trim().is_empty()).unwrap_or(&milestone.id.0);
    format!("{}\n", format!("{}\n\n{}", plain(subject), textwrap::fill(&plain(summary), 72)).trim())
}
