//! The `verify` tool. The agent says what is to be shown, and the person who registered the server says on what terms.

use anyhow::{Result, bail, ensure};
use clap::Args;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::cli::commands::verify::{self, VerifyContext};
use crate::cli::global_options::GlobalOptions;
use crate::cli::options::check_flags::CheckFlags;
use crate::cli::options::sides::ChangeSideFlags;
use crate::git::repository::Repository;
use crate::host::process::cancel::CancelToken;
use crate::model::ids::Revision;

// The arguments of `autocode mcp`.
#[derive(Args)]
pub struct McpArguments {
    /// What every change is compared with [default: where HEAD left the default branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// A test or file that a change may weaken or remove (repeatable)
    #[arg(long, value_name = "NAME|PATH")]
    allow_test_change: Vec<String>,
    /// Skip the mutation check
    #[arg(long)]
    no_mutation: bool,
    /// Prove each change with the tests of this folder of a monorepo, which it may not leave
    #[arg(long, value_name = "DIR")]
    package: Option<String>,
    /// The project's suite. {junit} stands for a file that it writes JUnit XML to [default: detected]
    #[arg(long, value_name = "CMD")]
    test_command: Option<String>,
    #[command(flatten)]
    checks: CheckFlags,
}

// The parameters of the tool. Its doc comments are shown to a model.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Call")]
pub struct McpVerifyParameters {
    /// Tests that must fail without the change and pass with it, by their runner's names. Leave out to have them found.
    #[serde(default)]
    tests: Vec<String>,
    /// Tests that must pass both without the change and with it.
    #[serde(default)]
    guards: Vec<String>,
    /// True for a refactoring: no test needs to be proven, and none may break.
    #[serde(default)]
    preserve: bool,
}

/// Carries out the calls of the `verify` tool, with the arguments that the server was started with.
pub struct McpVerifyTool {
    global: GlobalOptions,
    arguments: McpArguments,
    /// The base when the server started. An agent can commit, so the settings of no later commit are believed.
    /// A server that is registered for every folder also starts outside a project, where only a call should fail.
    anchor: Result<String>,
    /// The base of the last proof, once a pull has moved it.
    pulled: Mutex<Option<String>>,
}

impl McpVerifyTool {
    pub fn new(global: &GlobalOptions, arguments: McpArguments) -> McpVerifyTool {
        let anchor = global.checkout().and_then(|repository| {
            let head = head(&repository)?;
            match &arguments.base {
                Some(name) => Ok(repository.revision(name, &head)?.commit.0),
                None => Ok(repository.fork_point(&head).unwrap_or(head.commit.0)),
            }
        });
        McpVerifyTool {
            global: global.clone(),
            arguments,
            anchor,
            pulled: Mutex::default(),
        }
    }

    pub fn prove(
        &self,
        call: McpVerifyParameters,
        cancel_token: &CancelToken,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<Value> {
        let anchor = match &self.anchor {
            Ok(commit) => commit,
            Err(error) => bail!("{error:#}\nThen have the user restart this server."),
        };
        let repository = self.global.project()?;
        let arguments = &self.arguments;
        let request = verify::VerifyArguments {
            sides: ChangeSideFlags::since(self.base(&repository, anchor)?),
            tests: call.tests,
            guards: call.guards,
            preserve: call.preserve,
            allow_test_change: arguments.allow_test_change.clone(),
            no_mutation: arguments.no_mutation,
            package: arguments.package.clone(),
            test_command: arguments.test_command.clone(),
            checks: arguments.checks.clone(),
            ..Default::default()
        };
        let caller = VerifyContext {
            cancel_token,
            progress,
            settings_from: Some(anchor),
        };
        let proved = verify::run_proof(&repository, request, &caller)?;
        ensure!(!cancel_token.is_cancelled(), "The proof was stopped.");
        let mut document = proved.document()?;
        document["summary"] = proved.record.headline().into();
        for (index, reason) in proved.record.reasons.iter().enumerate() {
            document["reasons"][index]["advice"] = reason.code.advice().into();
        }
        Ok(document)
    }

    /// The base follows a pull, and no local commit or reset. An agent could otherwise commit a weakened test and start from
    /// there, or go back and pass other people's fixes off as its own.
    fn base(&self, repository: &Repository, anchor: &str) -> Result<String> {
        let mut pulled = self.pulled.lock();
        if let Ok(now) = repository.fork_point(&head(repository)?)
            && self.arguments.base.is_none()
            && repository.is_on_a_remote(&now)?
        {
            ensure!(
                repository.holds(&now, pulled.as_deref().unwrap_or(anchor))?,
                "HEAD lacks the commit that this server compares with.\nMerge the default branch, or have the user restart the server."
            );
            *pulled = Some(now);
        }
        Ok(pulled.as_deref().unwrap_or(anchor).to_owned())
    }
}

fn head(repository: &Repository) -> Result<Revision> {
    repository.head().map(|(commit, tree)| Revision {
        commit,
        tree,
        submodules: Default::default(),
    })
}
