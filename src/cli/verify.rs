//! `autocode verify`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use serde_json::{Value, json};

use super::check_flags::CheckFlags;
use super::options::Options;
use super::progress::Progress;
use super::sides::{self, Sides};
use super::{Common, STOPPED, one_off, session, terminal, view};
use crate::farm::{self, Farm};
use crate::host::leash::Leash;
use crate::host::{boundary, files, signals};
use crate::proof::standalone;
use crate::run::ids::RunId;
use crate::run::lifecycle::{Declaration, Family};
use crate::run::pause::Pause;
use crate::run::reason::Code;
use crate::run::verification::{Claim, Verdict, Verification};
use crate::source::repository::Repository;
use crate::source::workspace;
use crate::store::markdown;

#[derive(Args, Default)]
pub struct Arguments {
    #[command(flatten)]
    pub sides: Sides,
    /// A test that must fail on the base and pass on the candidate (repeatable) [default: found]
    #[arg(long = "test", value_name = "NAME")]
    pub tests: Vec<String>,
    /// A test that must pass on both (repeatable)
    #[arg(long = "guard", value_name = "NAME")]
    pub guards: Vec<String>,
    /// A refactoring: no test needs to be proven
    #[arg(long)]
    pub preserve: bool,
    /// A test or file that the change may weaken or remove (repeatable)
    #[arg(long, value_name = "NAME|PATH")]
    pub allow_test_change: Vec<String>,
    /// Skip the mutation check
    #[arg(long)]
    pub no_mutation: bool,
    /// Kill and race a Python class: queue:CLASS or outbox:CLASS, or with FILE: ahead of CLASS (repeatable)
    #[arg(long, value_name = "KIND:CLASS", value_parser = declare)]
    pub lifecycle: Vec<Declaration>,
    /// Kill it, and do not race it
    #[arg(long, requires = "lifecycle")]
    pub no_contention: bool,
    /// Print Markdown for a pull request
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
    /// Prove the change with the tests of this folder of a monorepo, which it may not leave
    #[arg(long, value_name = "DIR")]
    pub package: Option<String>,
    /// The project's suite. {junit} stands for a file that it writes JUnit XML to [default: detected]
    #[arg(long, value_name = "CMD")]
    pub test_command: Option<String>,
    #[command(flatten)]
    pub checks: CheckFlags,
}

fn declare(text: &str) -> Result<Declaration> {
    let (family, rest) = match text.split_once(':') {
        Some(("queue", rest)) => (Family::Queue, rest),
        Some(("outbox", rest)) => (Family::Outbox, rest),
        _ => bail!("write it as queue:CLASS, outbox:CLASS or queue:FILE:CLASS"),
    };
    let (file, class) = rest.rsplit_once(':').map_or((None, rest), |(file, class)| (Some(file.to_owned()), class));
    if class.is_empty() || !class.chars().all(|c| c.is_alphanumeric() || c == '_') {
        bail!("{class:?} is not the name of a class");
    }
    Ok(Declaration { family, class: class.to_owned(), file, promises_atomicity: true, missing: Vec::new() })
}

/// Whom a proof is made for.
pub struct Caller<'a> {
    pub leash: &'a Leash,
    pub progress: &'a (dyn Fn(&str) + Sync),
    /// The commit whose settings count, if not the base.
    pub settings_from: Option<&'a str>,
}

pub struct Proved {
    claim: Claim,
    pub record: Verification,
    logs: PathBuf,
}

impl Proved {
    pub fn document(&self) -> Result<Value> {
        let mut document = serde_json::to_value(self.record.document())?;
        (document["base"], document["candidate"]) = (json!(self.claim.base.commit), json!(self.claim.candidate.commit));
        document["log_dir"] = self.logs.to_string_lossy().into();
        Ok(document)
    }
}

pub fn main(common: &Common, arguments: Arguments) -> Result<ExitCode> {
    let (repository, as_markdown) = (session::checkout(common)?, arguments.markdown);
    let ((leash, _listening), progress) = (signals::leash()?, Progress::new());
    let caller = Caller { leash: &leash, progress: &|what| progress.running(what), settings_from: None };
    let outcome = carry_out(&repository, arguments, &caller);
    progress.finish();
    let proved = outcome?;
    if common.json {
        terminal::json(&proved.document()?)?;
    } else if as_markdown {
        terminal::print(&markdown::verification(&proved.record)?);
    } else {
        terminal::print(&view::verification(&proved.record, &proved.logs));
    }
    Ok(match proved.record.verdict() {
        Verdict::Pass => ExitCode::SUCCESS,
        Verdict::Fail => ExitCode::FAILURE,
        Verdict::Unverified => STOPPED.into(),
    })
}

/// Of all that it makes, only the logs are left.
pub fn carry_out(repository: &Repository, arguments: Arguments, caller: &Caller) -> Result<Proved> {
    let home = repository.home()?;
    let (id, logs) = one_off::begin(&home, "verify");
    let trees = workspace::place(&home, &id);
    let outcome = prove(repository, home, id, &logs, arguments, caller);
    files::remove(&trees)?;
    outcome.map(|(claim, record)| Proved { claim, record, logs })
}

fn prove(
    repository: &Repository,
    home: String,
    run_id: RunId,
    logs: &Path,
    arguments: Arguments,
    caller: &Caller,
) -> Result<(Claim, Verification)> {
    let [base, candidate] = arguments.sides.resolve(repository, &home, &run_id)?;
    let mut flags = Options::from(arguments.checks);
    (flags.test_command, flags.package) = (arguments.test_command, arguments.package);
    let is_uncontained = flags.allow_uncontained_tools;
    let trusted = caller.settings_from.map_or(Ok(base.clone()), |name| repository.revision(name, &base))?;
    let settings = sides::settings(repository, &trusted, &candidate, flags)?;
    let obstacle = if is_uncontained { None } else { boundary::backend().err() };
    // Workers contain every job, whatever this machine can do.
    let are_here = settings.farm.is_none();
    if let Some(why) = obstacle.as_ref().filter(|_| are_here) {
        bail!(
            "The tests cannot be contained, so none was run: {why}\nTo run them with all of your files and \
             credentials, the user can add --allow-uncontained-tools to this command, or to that of the MCP server."
        );
    }
    let mut state =
        farm::without_a_run(run_id, home, candidate.clone(), settings, is_uncontained || obstacle.is_some());
    state.start.against = Some(trusted);
    files::make_folder(logs)?;
    let farm = Farm::new(repository, logs, &state);
    let Arguments { tests, guards, preserve, allow_test_change: allowed, mut lifecycle, .. } = arguments;
    lifecycle.iter_mut().for_each(|declared| declared.promises_atomicity = !arguments.no_contention);
    let claim = Claim { base, candidate, tests, guards, needs_a_proven_test: !preserve, allowed };
    let outcome = standalone::run(&farm, &claim, &lifecycle, !arguments.no_mutation, caller.leash, caller.progress);
    let mut record = outcome.or_else(|error| {
        let mut record = Verification::default();
        match error.downcast::<Pause>()? {
            Pause::Farm(why) => bail!(why),
            pause => record.object(Code::RunnerFailed, pause.row(&state).cause, ""),
        }
        anyhow::Ok(record)
    })?;
    record.notes.extend((state.is_uncontained && are_here).then(|| "The tests ran without containment.".to_owned()));
    Ok((claim, record))
}
