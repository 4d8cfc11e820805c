//! `--pass-env`, `--allow-read` and `--allow-write`, which widen the sandbox.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::checks::remote::address;
use crate::model::settings::Settings;

// The three flags. `S` says whose sandbox they widen, which changes only their help.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct SandboxFlags<S: SandboxHelpSubject> {
    pub pass_env: Vec<String>,
    pub allow_read: Vec<PathBuf>,
    pub allow_write: Vec<PathBuf>,
    #[serde(skip)]
    sandboxed: PhantomData<S>,
}

/// What a command runs in the sandbox, as its help says it.
pub trait SandboxHelpSubject: Default {
    const WHO: &'static str;
    /// What the help of `--allow-write` says of the place, with a space before it.
    const WRITABLE_PLACE: &'static str = " outside the project";
    const LISTS_VARIABLES_FIRST: bool = true;
}

// A run has both agents and checks.
#[derive(Default, JsonSchema)]
#[schemars(rename = "AgentsAndChecks")]
pub struct AgentAndCheckSandboxHelp;

/// A proof, a scan or a farm run has only checks.
#[derive(Clone, Default)]
pub struct CheckSandboxHelp;

/// An investigation has only its engine.
#[derive(Default)]
pub struct EngineSandboxHelp;

impl SandboxHelpSubject for AgentAndCheckSandboxHelp {
    const WHO: &'static str = "agents and checks";
}

impl SandboxHelpSubject for CheckSandboxHelp {
    const WHO: &'static str = "checks";
    const LISTS_VARIABLES_FIRST: bool = false;
}

impl SandboxHelpSubject for EngineSandboxHelp {
    const WHO: &'static str = "the engine";
    const WRITABLE_PLACE: &'static str = "";
}

impl<S: SandboxHelpSubject> SandboxFlags<S> {
    /// The same flags, as a run's options hold them.
    pub fn into_run_flags(self) -> SandboxFlags<AgentAndCheckSandboxHelp> {
        let SandboxFlags {
            pass_env,
            allow_read,
            allow_write,
            ..
        } = self;
        SandboxFlags {
            pass_env,
            allow_read,
            allow_write,
            sandboxed: PhantomData,
        }
    }
}

impl<S: SandboxHelpSubject> Args for SandboxFlags<S> {
    fn augment_args(parser: Command) -> Command {
        let repeatable = |name: &'static str, value_name: &'static str, help: String| {
            Arg::new(name)
                .long(name)
                .value_name(value_name)
                .action(ArgAction::Append)
                .help(help + " (repeatable)")
        };
        let path = |name, help| repeatable(name, "PATH", help).value_parser(value_parser!(PathBuf));
        let variable_help = format!("A variable that {} may see although it looks like a credential", S::WHO);
        let pass_env = repeatable("pass-env", "NAME", variable_help);
        let allow_read = path("allow-read", format!("A file or folder that {} may read", S::WHO));
        let allow_write = path(
            "allow-write",
            format!("A file or folder{} that {} may write to", S::WRITABLE_PLACE, S::WHO),
        );
        if S::LISTS_VARIABLES_FIRST {
            parser.args([pass_env, allow_read, allow_write])
        } else {
            parser.args([allow_read, allow_write, pass_env])
        }
    }

    fn augment_args_for_update(parser: Command) -> Command {
        Self::augment_args(parser)
    }
}

impl<S: SandboxHelpSubject> FromArgMatches for SandboxFlags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(SandboxFlags {
            pass_env: matches.get_many("pass-env").into_iter().flatten().cloned().collect(),
            allow_read: matches.get_many("allow-read").into_iter().flatten().cloned().collect(),
            allow_write: matches.get_many("allow-write").into_iter().flatten().cloned().collect(),
            sandboxed: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// The absolute form of each allowed path. A relative one is taken from `base`.
pub fn locate_all(paths: &[PathBuf], base: &Path) -> Result<Vec<String>> {
    paths.iter().map(|path| locate(path, base)).collect()
}

fn locate(path: &Path, base: &Path) -> Result<String> {
    let whole = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(below), Some(home)) => home.join(below),
        _ => base.join(path),
    };
    let real = whole
        .canonicalize()
        .with_context(|| format!("cannot allow {}; make it first", whole.display()))?;
    // A link stays as it was named, since that is the name which a launch will use.
    let named = if whole.iter().any(|part| part == "..") {
        real
    } else {
        whole.components().collect()
    };
    named
        .into_os_string()
        .into_string()
        .ok()
        .with_context(|| format!("{} is not UTF-8", path.display()))
}

/// No flag opens the project itself to a write: its tree is the Builder's alone, and the rest is Git's or the runner's.
pub fn check_allowances(settings: &Settings, project: &Path) -> Result<()> {
    address::ensure_credentials_outside(project)?;
    for path in &settings.allow_write {
        let is_inside = Path::new(path)
            .canonicalize()
            .is_ok_and(|real| real.starts_with(project));
        ensure!(
            !is_inside,
            "allow-write: {path} is in the project. Let the plan name it, or use --grant-path."
        );
    }
    Ok(())
}
