//! Asks an engine for a proposal. It sees one file, read-only, in a repository that holds nothing else.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::inventory::Sources;
use super::proposal::{Proposal, Saved};
use super::rig::{Rig, Setup};
use super::rules::contract::Contract;
use super::rules::machine::{FixLoop, Reason, Stop};
use super::rules::record::{Cause, Execution, Rejection};
use crate::engine::attempt::{Attempt, Session};
use crate::engine::consultation::{Clockwork, Question, Silence};
use crate::engine::prompt;
use crate::host::files;
use crate::host::leash::Leash;
use crate::proof::layout::{self, Part};
use crate::proof::syntax::Language;
use crate::run::ids::Role;
use crate::run::{report, schema};
use crate::source::tree::Tree;

#[derive(Clone, Copy)]
pub(super) struct Consultation<'a> {
    pub setup: &'a Setup,
    pub rig: &'a Rig,
    pub state: &'a FixLoop,
    pub contract: &'a Contract,
    pub sources: &'a Sources,
    /// Where its prompt, its output and its proposal are kept.
    pub folder: &'a Path,
}

pub(super) struct Answer {
    pub execution: Execution,
    pub proposal: Result<Proposal, Rejection>,
    /// Another launch would fail too.
    pub stop: Option<Stop>,
}

impl Consultation<'_> {
    /// Runs the engine, or reads back what it wrote before a crash.
    pub fn hold(&self, clockwork: &dyn Clockwork, leash: &Leash) -> Result<Answer> {
        let route = self.contract.engine.as_ref().context("the contract names no engine")?;
        let engine = route.engine.clone().context("the contract names no engine")?;
        // Of a run's roles, it is the Builder that a stop's message should speak of.
        let attempt = Attempt { role: Role::Builder, engine, folder: self.folder.into() };
        // The contract may be an earlier command's, of which only an answer that is paid for is taken.
        if !attempt.was_launched() && self.state.policy.route != self.contract.engine {
            let execution =
                Execution { contract_hash: self.contract.hash(), model: None, output_sha256: None, micro_usd: Some(0) };
            return Ok(Answer {
                execution,
                proposal: Err(Cause::Interrupted.because("its engine is no longer named")),
                stop: None,
            });
        }
        let session =
            if attempt.was_launched() { attempt.recover()? } else { self.launch(&attempt, clockwork, leash)? };
        let model = session.model.or(route.model.clone());
        let settings = &self.setup.settings;
        let usd = settings.models.cost(&session.usage, model.iter().chain(&route.model)).or(settings.unpriced_usd);
        let (contract_hash, micro_usd) = (self.contract.hash(), usd.map(|usd| (usd * 1e6).round() as u64));
        let execution = Execution { contract_hash, model, output_sha256: attempt.output_sha256(), micro_usd };
        let unable = |stop: Stop| (Err(Cause::Interrupted.because(stop.detail.clone())), Some(stop));
        let (proposal, stop) = match attempt.answer(session.ending) {
            Ok(answer) => (self.read(&answer)?, None),
            Err(Silence::Interrupted) => (Err(Cause::Interrupted.because("its engine was interrupted")), None),
            Err(Silence::NoReport(why)) => (Err(Cause::NoReport.because(format!("there is no proposal: {why}"))), None),
            Err(Silence::Unable(why)) => unable(Reason::EngineFailed.because(why)),
            Err(Silence::Stopped(pause)) => unable(super::lifecycle::stop_for(pause.into())),
        };
        Ok(Answer { execution, proposal, stop })
    }

    fn read(&self, answer: &str) -> Result<Result<Proposal, Rejection>> {
        let proposal = report::read::<Proposal>(answer, &self.contract.hash());
        if let Ok(proposal) = proposal.clone() {
            let finding = self.contract.findings[0].clone();
            let saved = Saved { finding_id: finding.id, fingerprint: finding.fingerprint, proposal };
            files::replace(&self.folder.join("proposal.json"), serde_json::to_vec_pretty(&saved)?)?;
        }
        Ok(proposal.map_err(|why| Cause::Malformed.because(format!("its report cannot be read: {why}"))))
    }

    fn launch(&self, attempt: &Attempt, clockwork: &dyn Clockwork, leash: &Leash) -> Result<Session> {
        let Consultation { setup, rig, contract, sources, .. } = *self;
        let (target, place) = (contract.findings[0].target.as_deref().unwrap_or_default(), rig.folder("fixer"));
        files::remove(&place)?;
        let store = setup.repository.raw_store(&place.join("store"))?;
        let revision = store.record(None, sources.public_among([Path::new(target)].into_iter()))?;
        let (farm, tree) =
            (rig.sealed(setup, &store, &revision, "/fixer", &place), Tree::within(&store, place.join("copy")));
        tree.reset(&revision, &[])?;

        let (handoff, schema) = (self.handoff(target)?, schema::generate::<Proposal>());
        let question = Question {
            role: "fixer",
            number: contract.attempt,
            route: &contract.engine.clone().unwrap_or_default(),
            prompt: &prompt::alone(include_str!("../../config/prompts/fixer.md"), &handoff, &schema)?,
            schema: &schema,
            handoff: &handoff,
        };
        question.put(attempt, &farm, &tree, clockwork, leash)
    }

    fn handoff(&self, target: &str) -> Result<Value> {
        let Consultation { contract, sources, state, .. } = *self;
        let paths = sources.own.iter().filter_map(|path| path.to_str()).filter(|_| contract.test_for.is_some());
        let tests = paths.filter(|path| Language::of(path) == Language::of(target) && layout::part(path) == Part::Test);
        let rejected = state.rejections_of(&contract.findings[0].fingerprint).map(|attempt| &attempt.record.reason);
        let is_open = |path: &&String| contract.test_for.is_none() || !sources.has_file(path);
        Ok(json!({
            "binding": contract.hash(),
            "job": if contract.test_for.is_some() { "test" } else { "repair" },
            "contract": {
                "findings": contract.findings,
                "postcondition": contract.postcondition,
                "permitted_paths": contract.permitted_paths.iter().filter(is_open).collect::<Vec<_>>(),
                "limits": contract.limits,
                "spent": contract.spent,
            },
            "files": {target: fs::read_to_string(sources.root.join(target))?},
            "other_tests": tests.take(3).collect::<Vec<_>>(),
            "rejected": rejected.collect::<Vec<_>>(),
        }))
    }
}
