//! The command line: the only code that prints, prompts or exits.

mod checkout_locks;
mod commands;
mod conversation;
mod detach;
mod dispatch;
mod exit_code;
#[cfg(test)]
#[path = "../../tests/fuzz/cli.rs"]
mod fuzz;
mod global_options;
mod invocation;
mod job;
mod new_run;
mod notify;
mod one_off;
mod options;
mod output;
mod parser;
#[cfg(test)]
mod reference;
mod refusals;
mod session;
#[cfg(test)]
#[path = "../../tests/simulation/mod.rs"]
mod simulation;
mod typed_command;

pub use dispatch::main;
#[cfg(test)]
use parser::{Cli, CliCommand};
