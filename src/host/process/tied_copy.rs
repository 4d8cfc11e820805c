//! A copy of this program that ends when its starter does, however that ends.
//!
//! A reaper would kill the copy's Git in the middle of a write. This copy stops itself instead, as SIGTERM stops a run.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Output, Stdio};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, raise};

use super::cancel::CancelToken;
use super::{self_exec, suspension};

/// How long a copy has to save its work, once its starter is gone.
const GRACE: Duration = Duration::from_secs(10);

/// Runs the copy to its end. Its stderr goes to `log`. In a group of its own, it gets no Ctrl-C that is meant for us.
pub fn run(
    arguments: &[&OsStr],
    variables: Vec<(String, String)>,
    log: &Path,
    cancel_token: &CancelToken,
) -> io::Result<Output> {
    let log = File::options().create(true).append(true).open(log)?;
    let (lifeline, _attached) = cancel_token.attach()?;
    let mut command = self_exec::command();
    command.args(arguments).envs(variables).process_group(0);
    command.stdin(lifeline).stdout(Stdio::piped()).stderr(log).output()
}

/// The copy calls this first. From then on it is suspended with its starter, and ends when its stdin closes.
pub fn follow_the_starter() -> io::Result<()> {
    thread::Builder::new().spawn(|| {
        let mut requests = io::stdin().lock().bytes().map_while(Result::ok);
        while let Some(request) = requests.next() {
            if request == suspension::SUSPEND {
                suspension::during(|| {
                    requests.find(|request| *request == suspension::CONTINUE);
                });
            }
        }
        raise(Signal::SIGTERM).ok();
        thread::sleep(GRACE);
        raise(Signal::SIGKILL).ok();
    })?;
    Ok(())
}
