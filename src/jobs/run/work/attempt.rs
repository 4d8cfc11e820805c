//! One attempt by one role: its tree, its prompt, its engine, and what becomes of its edits.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;

use super::commit_messages::{commit_message, message_for_one_commit, with_a_paragraph};
use super::{citations, independent_tests, lock_files, preflight, prompt};
use crate::agents::attempt::{AgentAttempt, AgentOutcome};
use crate::agents::call::{AgentCall, AgentTask, DeadlineKeeper};
use crate::agents::session::SessionRequest;
use crate::agents::{self, example_tests, fingerprint, shared_limits};
use crate::checks::CheckRunner;
use crate::git::dependencies::DependencyPaths;
use crate::git::repository::Repository;
use crate::git::tree::Tree;
use crate::git::workspace::{BuilderEdits, Workspace};
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::process::cores;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::handoff;
use crate::jobs::run::rules::types::analysis::AnalysisStatement;
use crate::jobs::run::rules::types::event::AttemptLaunch;
use crate::jobs::run::rules::types::input::{AttemptResult, RunInput};
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::report::{BuildReport, PlanReport};
use crate::jobs::run::rules::types::report_schema;
use crate::jobs::run::store::disk_reserve;
use crate::journal::folders;
use crate::model::answer;
use crate::model::attempt::AttemptEnding;
use crate::model::edits::AttemptEdits;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, Role};
use crate::model::sandbox::SandboxDenial;
use crate::model::settings::{Engine, EngineFingerprint};

/// Runs the attempt that is due, or recovers it if it was launched before. If it builds, it does so in `workspace`.
pub fn attempt(
    check_runner: &CheckRunner,
    workspace: &Workspace,
    state: &RunState,
    cancel_token: &CancelToken,
    deadline_keeper: &dyn DeadlineKeeper,
) -> Result<RunInput, Fault> {
    let launch = state.running().context("no attempt is due")?;
    let engine = launch.route.engine.clone().context("the role has no engine")?;
    let attempt = AgentAttempt {
        engine,
        folder: check_runner.run_dir.join(folders::attempt_folder(&launch.id)),
    };
    // A try at reproducing a bug may fail, so it gets a workspace that nothing else rests on.
    let reproducers_workspace =
        (launch.role == Role::Reproducer).then(|| workspace.of_reproducer(&state.start.workspace(), state.source()));
    let stage = PreparedAttempt {
        check_runner,
        workspace: reproducers_workspace.as_ref().unwrap_or(workspace),
        state,
        launch,
        cancel_token,
        deadline_keeper,
        attempt,
    };
    if stage.attempt.was_launched() {
        return Ok(stage.recover()?);
    }
    // Since it was admitted, a person may have changed the source, a route or a limit.
    if state.uninspected {
        return Ok(RunInput::Withdrawn(None));
    }
    if let Some(limit) = shared_limits::find(&launch.route).filter(|limit| !state.has_heard_of(limit)) {
        return Ok(RunInput::Limited(limit));
    }
    match stage.launch() {
        Err(fault) if !stage.attempt.was_launched() => {
            Ok(RunInput::Withdrawn(Some(check_runner.explain(fault).into())))
        }
        outcome => outcome,
    }
}

/// One attempt, with everything that is needed to launch it or to recover it.
struct PreparedAttempt<'a> {
    check_runner: &'a CheckRunner,
    /// Where the attempt builds, if it does.
    workspace: &'a Workspace,
    state: &'a RunState,
    launch: &'a AttemptLaunch,
    cancel_token: &'a CancelToken,
    deadline_keeper: &'a dyn DeadlineKeeper,
    attempt: AgentAttempt,
}

/// What is known of an attempt besides its output.
#[derive(Default)]
struct AttemptFacts {
    edited: Vec<String>,
    fingerprint: Option<EngineFingerprint>,
    denials: Vec<SandboxDenial>,
    /// When it ended, if a person has had its tree since.
    ended: Option<SystemTime>,
}

impl PreparedAttempt<'_> {
    fn builds(&self) -> bool {
        self.launch.role.edits() && !self.launch.is_repair
    }

    fn recover(&self) -> Result<RunInput> {
        let mut outcome = if self
            .state
            .attempt(&self.launch.id)
            .is_some_and(|attempt| attempt.is_abandoned)
        {
            self.workspace.tree.forget_launch()?;
            self.attempt.salvage()
        } else {
            match self.recover_outcome() {
                Ok(outcome) => outcome,
                Err(why) => {
                    return Ok(RunInput::Halted(Pause::Uncertain {
                        attempt: self.launch.id.clone(),
                        why: format!("{why:#}"),
                    }));
                }
            }
        };
        // Its length comes from its files' times, which a clock that jumped has stretched.
        let longest = self
            .state
            .attempt_limits()
            .stage_seconds
            .map_or(Duration::MAX, Duration::from_secs_f64);
        outcome.duration = outcome.duration.min(longest);
        // With no end on record, a checkout is left as it is: what would be undone there may be its owner's work.
        let is_the_checkout = self.workspace.tree.is_checkout();
        let ended = self
            .attempt
            .ended()
            .or(is_the_checkout.then_some(SystemTime::UNIX_EPOCH));
        self.conclude(
            outcome,
            AttemptFacts {
                ended,
                ..AttemptFacts::default()
            },
        )
    }

    fn recover_outcome(&self) -> Result<AgentOutcome> {
        let outcome = self.attempt.recover()?;
        self.workspace.tree.wait_until_idle()?;
        Ok(outcome)
    }

    fn launch(&self) -> Result<RunInput, Fault> {
        let PreparedAttempt {
            check_runner, state, ..
        } = *self;
        let engine = agents::choose(Some(&self.attempt.engine))?;
        let fingerprint = fingerprint::identify(&engine)?;
        if let Some(fault) = check_runner.lack_of_room() {
            return Err(fault);
        }
        if let Some(pause) = fingerprint
            .as_ref()
            .and_then(|now| self.pause_for_engine_change(&engine, now))
        {
            return Ok(RunInput::Withdrawn(Some(pause)));
        }
        let own_tree = &self.workspace.tree;
        if self.builds() && self.launch.member.is_some() && own_tree.dir.exists() {
            let source = self.workspace.observe(state.source())?;
            if source.tree != state.source().tree {
                return Ok(RunInput::Edited {
                    tree: own_tree.dir.display().to_string(),
                    source,
                });
            }
        }
        let dependencies = self.dependencies()?;
        let given = match self.launch.role {
            Role::Tester | Role::CodeReviewer | Role::CompletionReviewer | Role::Resolver => {
                independent_tests::source_with_earlier(check_runner, state)?
            }
            _ => state.source().clone(),
        };
        let mut slot = if self.builds() {
            None
        } else {
            Some(check_runner.slot(&given, &dependencies, self.cancel_token)?)
        };
        let build_cache = if let Some(slot) = &mut slot {
            check_runner.build_cache_in(slot, &given, None)?
        } else {
            // In a batch, the first Builders are then at work while the last still wait for their trees.
            let _core = cores::take();
            self.workspace
                .prepare_for_builder(state.source(), &dependencies, check_runner.can_mount())?;
            check_runner.build_cache_of_a_builder(own_tree, state.source())?
        };
        let tree = slot.as_ref().map_or(&self.workspace.tree, |slot| &slot.tree);
        let files = tree.fresh_files()?;
        let schema = report_schema::of(self.launch.role);
        let (prompt, handoff) = self.prompt(tree, &files, &schema)?;
        if prompt.len() > prompt::MAX_REPAIR_BYTES
            && let Some(rejection) = state.lane().rejections.last()
        {
            let pause = Pause::RepairInput {
                role: self.launch.role,
                error: rejection.error.clone(),
            };
            return Ok(RunInput::Withdrawn(Some(pause)));
        }
        let task = AgentTask {
            prompt: &prompt,
            schema: &schema,
            handoff: &handoff,
            check_runner,
            tree,
            dependencies: &dependencies,
            build_cache: build_cache.as_ref(),
            files: &files,
            named_commits: &handoff::named_commits(state, self.launch.role),
            session: Some(SessionRequest {
                place: self.workspace.sessions_folder().join(self.launch.role.key()),
                after: state.attempt_to_continue(self.launch),
            }),
        };
        let launched_at = Timestamp::now();
        let (outcome, denials) = self.call().launch(&task, self.cancel_token)?;
        shared_limits::note(&self.launch.route, launched_at, &outcome.ending);
        if check_runner.lack_of_room().is_some() {
            disk_reserve::release(&check_runner.run_dir);
        }
        if let AttemptEnding::Answered(answer) = &outcome.ending {
            self.attempt.save(answer);
        }
        let mut edited = Vec::new();
        // The slot is given back here, before the report's citations are checked.
        if let Some(slot) = slot
            && self.launch.role.writes_tests()
        {
            edited = slot.edited()?;
            self.keep_test_draft(&slot.tree, &given, outcome.ending.answer());
        }
        Ok(self.conclude(
            outcome,
            AttemptFacts {
                edited,
                fingerprint,
                denials,
                ended: None,
            },
        )?)
    }

    /// Tests that cannot be taken are dropped like any others that are not found, so a failure here stops nothing.
    fn keep_test_draft(&self, copy: &Tree, given: &Revision, answer: &str) {
        if self.launch.is_repair || answer.is_empty() {
            return;
        }
        if let Err(error) = independent_tests::keep_draft(self.check_runner, copy, given, answer, &self.attempt.folder)
        {
            tracing::warn!("The tests of {} cannot be kept: {error:#}", self.launch.id);
        }
    }

    /// The pause for an engine that is no longer as the run first met it.
    fn pause_for_engine_change(&self, engine: &Engine, now: &EngineFingerprint) -> Option<Pause> {
        let was = self
            .state
            .engine_fingerprints
            .get(engine.name())
            .filter(|was| was.differs_from(now))?;
        Some(Pause::EngineChanged {
            engine: engine.name().to_owned(),
            was: was.clone(),
            now: now.clone(),
        })
    }

    fn conclude(
        &self,
        outcome: AgentOutcome,
        AttemptFacts {
            edited,
            fingerprint,
            denials,
            ended,
        }: AttemptFacts,
    ) -> Result<RunInput> {
        let AgentOutcome {
            ending,
            usage,
            model,
            tools,
            duration,
            exit_code,
            ..
        } = outcome;
        let answer = ending.answer();
        let edits = if self.builds() {
            self.take_edits(answer, ended)?
        } else {
            AttemptEdits::Discarded {
                edited,
                test_draft: independent_tests::kept_draft(&self.attempt.folder),
            }
        };
        Ok(RunInput::Attempted(Box::new(AttemptResult {
            id: self.launch.id.clone(),
            faults: faults(&self.check_runner.repository, self.state, self.launch, answer, &edits)?,
            edits,
            backend: self.check_runner.backend(),
            output_sha256: self.attempt.output_sha256(),
            ending,
            usage,
            model,
            fingerprint,
            denials,
            duration,
            exit_code,
            tools,
        })))
    }

    /// If a candidate has broken the set-up, the replay will say so. Until then its agents get the base's.
    fn dependencies(&self) -> Result<Arc<DependencyPaths>, Fault> {
        if let Ok(dependencies) = self
            .check_runner
            .dependencies_of_a_source(self.state.source(), self.cancel_token)?
        {
            return Ok(dependencies);
        }
        let of_the_base = self
            .check_runner
            .dependencies_for(self.state.start.origin(), self.cancel_token)?;
        match of_the_base {
            // Agents that only read the source can do without a set-up that nobody has asked for.
            Err(receipt) if self.check_runner.detects_setup() && !self.state.start.workflow.builds() => {
                tracing::warn!("The agents have none of the dependencies, since {}", receipt.failure());
                Ok(Arc::new(DependencyPaths::none(&self.check_runner.repository.root)))
            }
            other => other.map_err(Fault::setup_failed),
        }
    }

    fn call(&self) -> AgentCall<'_> {
        AgentCall {
            id: self.launch.id.clone(),
            role: self.launch.role.key(),
            route: &self.launch.route,
            attempt: self.attempt.clone(),
            limits: self.state.attempt_limits(),
            cost_cap: self.state.cost_cap(),
            deadline_keeper: self.deadline_keeper,
        }
    }

    /// The prompt, and the handoff that it holds. What is too long for a prompt is written to `files`.
    fn prompt(&self, tree: &Tree, files: &Path, schema: &Value) -> Result<(String, Value), Fault> {
        let PreparedAttempt {
            check_runner,
            state,
            launch,
            ..
        } = *self;
        let mut handoff = handoff::of(state, launch);
        handoff::shorten_lists(&mut handoff, |name, content| {
            // The run's folder is out of an agent's sight, so it gets a copy.
            let kept = check_runner.run_dir.join("context");
            files::make_folder(&kept)?;
            files::replace(&kept.join(name), content)?;
            files::replace(&files.join(name), content)?;
            anyhow::Ok(files.join(name).display().to_string())
        })?;
        let mut tests = Vec::new();
        let writes_tests = (launch.role.edits() || launch.role == Role::Tester) && !launch.is_repair;
        // A quick run has no paths that could say which tests are near its work.
        if writes_tests && !state.is_quick() {
            let paths = check_runner
                .repository
                .files(&state.source().tree)?
                .map(|(path, _)| path);
            tests.extend(paths.filter(|path| example_tests::subject_of(path).is_some()));
        }
        let examples = example_tests::pick(&tree.dir, &tests, &state.owned_paths());
        Ok((prompt::render(launch, &handoff, schema, &examples)?, handoff))
    }

    fn take_edits(&self, answer: &str, ended: Option<SystemTime>) -> Result<AttemptEdits> {
        let PreparedAttempt {
            check_runner,
            state,
            launch,
            ..
        } = *self;
        let summary = answer::read::<BuildReport>(answer, &launch.binding)
            .map(|build| build.summary)
            .unwrap_or_default();
        let message = if state.reopening.mends_one_commit {
            let earlier = message_for_one_commit(&check_runner.repository, state)?;
            Some(with_a_paragraph(&earlier, &summary))
        } else {
            state
                .milestone()
                .map(|milestone| commit_message(&milestone.outcome, &summary))
        };
        let builder_edits = BuilderEdits {
            attempt: &launch.id,
            before: state.source(),
            parent: &state.lane().checkpoint,
            owned: &state.owned_paths(),
            message: message.as_deref().unwrap_or("A try at reproducing the bug\n"),
            ended,
            keep_in: (&check_runner.run_dir, folders::attempt_folder(&launch.id) + "/outside"),
        };
        let edits = self.workspace.take_edits(&builder_edits)?;
        // Parallel Builders would each rewrite a workspace's one lock file. A person may have had the tree since `ended`.
        let has_the_tree_alone = launch.role == Role::Builder && launch.member.is_none() && ended.is_none();
        if has_the_tree_alone && lock_files::update(check_runner, &builder_edits, &edits, self.cancel_token)? {
            return self.workspace.take_edits(&builder_edits);
        }
        Ok(edits)
    }
}

/// What the source has against a report's citations, or the shell against a plan's commands.
pub fn faults(
    repository: &Repository,
    state: &RunState,
    launch: &AttemptLaunch,
    answer: &str,
    edits: &AttemptEdits,
) -> Result<Vec<String>> {
    if let Some(Ok(statement)) = AnalysisStatement::read(launch.role, answer, &launch.binding) {
        let RunState { analysis, start, .. } = state;
        let draft = if let AttemptEdits::Kept { source, .. } = edits {
            Some(source)
        } else {
            analysis.draft.as_ref()
        };
        return citations::faults(repository, &statement, state.source(), draft.unwrap_or(start.origin()));
    }
    if launch.role != Role::Planner {
        return Ok(Vec::new());
    }
    let mut errors = Vec::new();
    if let Ok(PlanReport {
        contract: Some(contract),
        ..
    }) = answer::read(answer, &launch.binding)
    {
        for command in contract.commands() {
            errors.extend(preflight::syntax_error(command)?);
        }
    }
    Ok(errors)
}
