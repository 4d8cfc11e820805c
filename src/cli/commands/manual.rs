//! `autocode completions` and `autocode man`, which are made from the parser.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;
use clap_mangen::Man;
use serde_json::json;

use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal;
use crate::host::fs::files;

// The arguments of `autocode man`.
#[derive(Args)]
pub struct ManPageArguments {
    /// Such as `run` or `farm worker` [default: autocode itself]
    command: Vec<String>,
    /// Write every command's page into this folder
    #[arg(long, value_name = "DIR", conflicts_with = "command")]
    out: Option<PathBuf>,
}

/// The parser as people see it. The generators would offer the spellings for scripts too, hidden though they are.
pub fn parser(whole: &Command) -> Command {
    Command::new("autocode")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .args(
            whole
                .get_arguments()
                .filter(|option| option.is_global_set() && !option.is_hide_set()),
        )
        .subcommands(whole.get_subcommands())
        .subcommand_required(true)
        .disable_help_subcommand(true)
}

pub fn completions(global: &GlobalOptions, whole: &Command, shell: Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut parser(whole), "autocode", &mut script);
    show(global, "script", script)
}

pub fn man(global: &GlobalOptions, whole: &Command, arguments: &ManPageArguments) -> Result<ExitCode> {
    if let Some(folder) = &arguments.out {
        files::make_folder(folder)?;
        clap_mangen::generate_to(parser(whole), folder)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        let text = || terminal::plain(&format!("The pages are in {}.", folder.display()));
        global.tell(&json!({"folder": folder.to_string_lossy()}), text)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut shown = parser(whole);
    shown.build();
    let mut command = &shown;
    for name in &arguments.command {
        command = command.find_subcommand(name).with_context(|| {
            format!(
                "There is no command `{}`. `autocode --help` lists them.",
                arguments.command.join(" ")
            )
        })?;
    }
    let mut page = Vec::new();
    Man::new(command.clone()).render(&mut page)?;
    show(global, "page", page)
}

fn show(global: &GlobalOptions, key: &str, bytes: Vec<u8>) -> Result<ExitCode> {
    let text = String::from_utf8(bytes)?;
    // The text is not redacted, since it holds no secret and code may look like one.
    if global.json {
        terminal::json_line(&json!({key: text}))
    } else {
        terminal::print(&text)
    }
    Ok(ExitCode::SUCCESS)
}
