//! The flags that `queue run` has for its runs. They are kept as words, so that a later `queue run` can add to them and
//! still reads the project's settings afresh.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Command, FromArgMatches};

use crate::cli::global_options::GlobalOptions;
use crate::cli::invocation;
use crate::cli::options::RunOptions;
use crate::jobs::queue::rules::types::RunFlags;

/// These are the queue's own, or are a choice that a person makes anew each time.
const NOT_KEPT: [&str; 5] = [
    "--jobs",
    "--merge",
    "--max-cost-usd",
    "--yes",
    "--allow-uncontained-tools",
];

/// Those of the command at hand, if it has any.
pub fn typed(global: &GlobalOptions) -> Result<Option<RunFlags>> {
    let mut words = invocation::storable_arguments(global)?.context("the command is not UTF-8")?;
    words.retain(|word| !NOT_KEPT.contains(&word.split('=').next().unwrap_or_default()));
    let folder = env::current_dir().context("the current folder is gone")?;
    let folder = folder.to_string_lossy().into_owned();
    Ok((!words.is_empty()).then_some(RunFlags { folder, words }))
}

/// The options, with the folder that their paths start from.
pub fn parse(flags: &RunFlags) -> Result<(RunOptions, PathBuf)> {
    let parser = RunOptions::augment_args(Command::new("autocode").no_binary_name(true));
    let options = RunOptions::from_arg_matches(&parser.try_get_matches_from(&flags.words)?)?;
    Ok((options, flags.folder.clone().into()))
}
