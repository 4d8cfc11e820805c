//! `autocode verify`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use serde_json::{Value, json};

use crate::checks::{CheckRunner, ResultReuse};
use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::cli::one_off;
use crate::cli::options::RunOptions;
use crate::cli::options::check_flags::CheckFlags;
use crate::cli::options::sides::{self, ChangeSideFlags};
use crate::cli::output::progress::ProgressDisplay;
use crate::cli::output::{proof, terminal};
use crate::git::repository::Repository;
use crate::git::workspace;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::process::signals;
use crate::host::sandbox;
use crate::model::check_config::CheckConfig;
use crate::model::fault::FaultKind;
use crate::model::ids::{RunId, list};
use crate::model::lifecycle::{LifecycleDeclaration, LifecycleKind};
use crate::model::proof_record::{ProofClaim, ProofRecord};
use crate::model::reason::ProofVerdict;
use crate::proof::for_verify;
use crate::proof::markdown::verification;

// The arguments of `autocode verify`.
#[derive(Args, Default)]
pub struct VerifyArguments {
    #[command(flatten)]
    pub sides: ChangeSideFlags,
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
    /// A folder of your own tests, which is laid over the candidate and must pass
    #[arg(long, value_name = "DIR")]
    pub held_out: Option<String>,
    /// Skip the mutation check
    #[arg(long)]
    pub no_mutation: bool,
    /// Run everything, also what has run on the same source before
    #[arg(long)]
    pub fresh: bool,
    /// Kill and race a Python class: queue:CLASS or outbox:CLASS, or with FILE: ahead of CLASS (repeatable)
    #[arg(long, value_name = "KIND:CLASS", value_parser = declare)]
    pub lifecycle: Vec<LifecycleDeclaration>,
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

fn declare(text: &str) -> Result<LifecycleDeclaration> {
    let (family, rest) = match text.split_once(':') {
        Some(("queue", rest)) => (LifecycleKind::Queue, rest),
        Some(("outbox", rest)) => (LifecycleKind::Outbox, rest),
        _ => bail!("write it as queue:CLASS, outbox:CLASS or queue:FILE:CLASS"),
    };
    let (file, class) = rest
        .rsplit_once(':')
        .map_or((None, rest), |(file, class)| (Some(file.to_owned()), class));
    if class.is_empty() || !class.chars().all(|c| c.is_alphanumeric() || c == '_') {
        bail!("{class:?} is not the name of a class");
    }
    Ok(LifecycleDeclaration {
        family,
        class: class.to_owned(),
        file,
        promises_atomicity: true,
        missing: Vec::new(),
    })
}

/// Whom a proof is made for.
pub struct VerifyContext<'a> {
    pub cancel_token: &'a CancelToken,
    pub progress: &'a (dyn Fn(&str) + Sync),
    /// The commit whose settings count, if not the base.
    pub settings_from: Option<&'a str>,
}

/// A proof that has been carried out, with the folder of its logs.
pub struct VerifyOutcome {
    claim: ProofClaim,
    pub record: ProofRecord,
    logs: PathBuf,
}

impl VerifyOutcome {
    pub fn document(&self) -> Result<Value> {
        let mut document = serde_json::to_value(self.record.document())?;
        document["base"] = json!(self.claim.base.commit);
        document["candidate"] = json!(self.claim.candidate.commit);
        document["log_dir"] = self.logs.to_string_lossy().into();
        Ok(document)
    }
}

pub fn main(global: &GlobalOptions, arguments: VerifyArguments) -> Result<ExitCode> {
    let repository = global.checkout()?;
    let as_markdown = arguments.markdown;
    let (cancel_token, _listening) = signals::cancel_token()?;
    let progress = ProgressDisplay::new();
    let caller = VerifyContext {
        cancel_token: &cancel_token,
        progress: &|what| progress.running(what),
        settings_from: None,
    };
    let outcome = run_proof(&repository, arguments, &caller);
    progress.finish();
    let proved = outcome?;
    if global.json {
        terminal::json(&proved.document()?)?;
    } else if as_markdown {
        terminal::print(&verification(&proved.record)?);
    } else {
        terminal::print(&proof::verification(&proved.record, &proved.logs));
    }
    Ok(match proved.record.verdict() {
        ProofVerdict::Pass => ExitCode::SUCCESS,
        ProofVerdict::Fail => ExitCode::FAILURE,
        ProofVerdict::Unverified => STOPPED.into(),
    })
}

/// Carries the proof out. Of all that it makes, only the logs are left.
pub fn run_proof(repository: &Repository, arguments: VerifyArguments, caller: &VerifyContext) -> Result<VerifyOutcome> {
    let home = repository.home()?;
    let (id, logs) = one_off::begin(&home, "verify");
    let trees = workspace::place(&home, &id);
    let outcome = prove(repository, home, id, &logs, arguments, caller);
    files::remove(&trees)?;
    let (claim, record) = outcome?;
    Ok(VerifyOutcome { claim, record, logs })
}

fn prove(
    repository: &Repository,
    home: String,
    run_id: RunId,
    logs: &Path,
    arguments: VerifyArguments,
    caller: &VerifyContext,
) -> Result<(ProofClaim, ProofRecord)> {
    let [base, candidate] = arguments.sides.resolve(repository, &home, &run_id)?;
    let mut flags = RunOptions::from(arguments.checks);
    flags.test_command = arguments.test_command;
    flags.package = arguments.package;
    flags.held_out = arguments.held_out;
    let is_uncontained = flags.allow_uncontained_tools;
    let trusted = match caller.settings_from {
        Some(name) => repository.revision(name, &base)?,
        None => base.clone(),
    };
    let settings = sides::settings(repository, &trusted, &candidate, flags)?;
    let obstacle = if is_uncontained { None } else { sandbox::backend().err() };
    // Workers contain every job, whatever this machine can do.
    let run_on_this_machine = settings.farm.is_none();
    if run_on_this_machine && let Some(why) = &obstacle {
        bail!(
            "The tests cannot be contained, so none was run: {why}\nTo run them with all of your files and \
             credentials, the user can add --allow-uncontained-tools to this command, or to that of the MCP server."
        );
    }
    let is_uncontained = is_uncontained || obstacle.is_some();
    let config = CheckConfig {
        trusted,
        is_uncontained,
        ..CheckConfig::scratch(run_id, home, candidate.clone(), settings)
    };
    files::make_folder(logs)?;
    let reuse = if arguments.fresh {
        ResultReuse::OnlyKeep
    } else {
        ResultReuse::Full
    };
    let check_runner = CheckRunner::new(repository, logs, config).reusing(reuse);
    let VerifyArguments {
        tests,
        guards,
        preserve,
        allow_test_change: allowed,
        mut lifecycle,
        ..
    } = arguments;
    for declared in &mut lifecycle {
        declared.promises_atomicity = !arguments.no_contention;
    }
    let claim = ProofClaim {
        base,
        candidate,
        tests,
        guards,
        inherited_guards: Vec::new(),
        needs_a_proven_test: !preserve,
        allowed,
        accepted: Default::default(),
    };
    let outcome = for_verify::run(
        &check_runner,
        &claim,
        &lifecycle,
        !arguments.no_mutation,
        caller.cancel_token,
        caller.progress,
    );
    let mut record = match outcome {
        Ok(record) => record,
        // These say nothing about the change, so they are no verdict on it.
        Err(fault) if matches!(fault.kind, FaultKind::Farm | FaultKind::Other) => bail!(fault.message),
        Err(fault) => ProofRecord::of_a_fault(&fault),
    };
    if let ports @ [_, ..] = &check_runner.shared_ports()[..]
        && run_on_this_machine
    {
        let hosts = list(ports.iter().map(|port| format!("localhost:{port}")));
        let note = format!("The checks could reach {hosts} on this machine, one at a time, and shared its data.");
        record.notes.push(note);
    }
    if is_uncontained && run_on_this_machine {
        record.notes.push("The tests ran without containment.".to_owned());
    }
    Ok((claim, record))
}
