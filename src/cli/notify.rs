//! Runs the `notify-command` for a run that needs a person or has ended.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::session::Session;
use super::terminal;
use crate::host::environment::Environment;
use crate::host::files::Tail;
use crate::host::leash::Leash;
use crate::host::process::{Flow, Launch, Site};
use crate::host::redaction;
use crate::run::state::State;
use crate::run::status::{Status, Surroundings};

const LIMIT: Duration = Duration::from_secs(30);

/// Set for the command.
const INSIDE: &str = "AUTOCODE_NOTIFYING";

pub fn ensure_outside() -> Result<()> {
    ensure!(
        std::env::var_os(INSIDE).is_none(),
        "A notify-command cannot start or continue a run, since whatever it starts ends with it. Nothing was changed."
    );
    Ok(())
}

/// The command's failure is only a warning.
pub fn tell(session: &Session, state: &State) {
    if let Some(Err(error)) = state.settings.notify_command.as_deref().map(|command| run(command, session, state)) {
        terminal::warn(&format!("The notify-command failed: {error:#}"));
    }
}

fn run(command: &str, session: &Session, state: &State) -> Result<()> {
    let around = Surroundings { selector: session.full_selector(), ..session.surroundings(state)? };
    let mut status = tempfile::NamedTempFile::new()?;
    writeln!(status, "{}", redaction::json(&Status::new(state, &around))?)?;
    // It has no boundary, so it must not find a script in a checkout that a Builder, or a change under review, has written.
    let dir =
        if state.start.in_place || state.start.against.is_some() { &session.run_dir } else { &session.repository.root };
    let mut env = Environment::inherited();
    env.set(INSIDE, "1");
    let (site, leash) = (Site::uncontained(dir.clone()), Leash::default());
    let launch = Launch {
        stdin: status.path(),
        limit: Some(LIMIT),
        ..Launch::of(["/bin/sh", "-c", command], &site, env, &leash)
    };
    let mut output = Tail::new(4 << 10);
    let exit = launch.run(|_, chunk| {
        output.push(chunk);
        Ok(Flow::Continue)
    })?;
    let ending = exit.code.map_or(format!("stopped after {} s", LIMIT.as_secs()), |code| format!("exit {code}"));
    ensure!(exit.code == Some(0), "{ending}\n{}", output.excerpt());
    Ok(())
}
