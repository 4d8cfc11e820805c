//! Executes one shell command in a tree, without credentials, and keeps a receipt.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::network::CheckProxy;
use crate::checks::CheckRunner;
use crate::checks::job::CheckLimits;
use crate::git::dependencies::Dependencies;
use crate::host::fs::files::{self, Tail};
use crate::host::process::cancel::CancelToken;
use crate::host::process::{Flow, LaunchEnv, ProcessLaunch};
use crate::host::sandbox;
use crate::model::fault::Fault;
use crate::model::receipt::Receipt;

/// A log keeps the start and the end of a long output, where the cause and the summary are.
const LOG_HEAD: usize = 8 << 20;
const LOG_TAIL: usize = 256 << 10;

/// Threads count against the kernel's limit on processes, so that one is set this many times as high.
const THREADS_EACH: usize = 16;

impl CheckRunner {
    /// Runs `command` at `launch_env` as it is. `log` is a path below the run's folder.
    pub fn execute(
        &self,
        launch_env: &LaunchEnv,
        with: &Dependencies,
        command: &str,
        log: &str,
        limits: CheckLimits,
        cancel_token: &CancelToken,
    ) -> Result<Receipt, Fault> {
        let most = limits.output_mib.map(|mib| mib << 20);
        let head = most.unwrap_or(LOG_HEAD);
        let path = self.run_dir.join(log);
        let mut script = self.redirect(command, &launch_env.dir);
        // Only inside a user namespace does the kernel count for one launch alone. bash and dash spell it differently.
        if let Some(tasks) = limits.processes.filter(|_| launch_env.has_namespaces()) {
            script = format!("ulimit -u {0} 2>&- || ulimit -p {0} 2>&-; {script}", tasks.saturating_mul(THREADS_EACH));
        }
        let (environment, way_out) = (self.check_environment(launch_env, with), self.way_out_of(launch_env)?);
        let mut argv = way_out.as_ref().map_or(Vec::new(), |way_out| way_out.bridge.clone());
        script.insert_str(0, way_out.as_ref().map_or("", CheckProxy::preamble));
        argv.extend(["/bin/sh", "-c", &script].map(Into::into));
        let launch = ProcessLaunch::of(
            argv,
            way_out.as_ref().map_or(launch_env, |way_out| &way_out.launch_env),
            environment,
            cancel_token,
        );
        let launch = ProcessLaunch { limit: limits.time, max_processes: limits.processes, ..launch };
        let (mut size, mut tail) = (0, Tail::new(LOG_TAIL));
        let run = || {
            let mut file = File::create(&path)?;
            let exit = launch.run(|_, chunk| {
                file.write_all(&chunk[..chunk.len().min(head.saturating_sub(size))])?;
                size += chunk.len();
                tail.push(chunk);
                Ok(if most.is_some_and(|most| size > most) { Flow::EndWithin(Duration::ZERO) } else { Flow::Continue })
            })?;
            let unwritten = size.saturating_sub(head);
            if unwritten > LOG_TAIL {
                writeln!(file, "\n[{} bytes left out]", unwritten - LOG_TAIL)?;
            }
            file.write_all(&tail.bytes()[tail.bytes().len().saturating_sub(unwritten)..])?;
            std::io::Result::Ok((exit, files::sha256(&path)?))
        };
        let (exit, log_sha256) =
            run().with_context(|| format!("cannot run a check with its log in {}", path.display()))?;
        let flood = most.filter(|most| size > *most).map(|most| format!("it printed more than {} MiB", most >> 20));
        let stopped_because = flood.or(exit.excess.map(|excess| excess.to_string()));
        let exit_code = exit.code.filter(|_| stopped_because.is_none());
        let (tail, has_failed) = (tail.excerpt(), exit_code != Some(0));
        // A check can print what it likes, so the probe decides whether the sandbox is at fault.
        if has_failed && sandbox::complaint(&tail).is_some() {
            self.try_sandbox(cancel_token)?;
        }
        let mut denials = Vec::new();
        if has_failed {
            denials.extend(way_out.iter().flat_map(CheckProxy::denials).chain(self.denials(launch_env, &tail)));
        }
        Ok(Receipt {
            denials,
            tool_containment: self.backend(),
            command: command.to_owned(),
            exit_code,
            timed_out: exit.timed_out,
            duration_ms: exit.duration.as_millis().try_into()?,
            log: log.to_owned(),
            log_sha256,
            tail,
            stopped_because,
            worker: None,
        })
    }

    /// Makes a command that names the project by its absolute path run against the copy.
    pub fn redirect(&self, command: &str, copy: &Path) -> String {
        redirect(command, &[&self.repository.root, &self.workspace.tree.dir], copy)
    }
}

fn redirect(command: &str, originals: &[&Path], copy: &Path) -> String {
    originals.iter().filter_map(|original| original.to_str()).fold(command.to_owned(), |command, original| {
        let mut parts = command.split(original);
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |done, rest| {
            let is_whole =
                may_lead_a_path(&done) && !rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
            format!("{done}{}{rest}", if is_whole { copy.to_string_lossy() } else { original.into() })
        })
    })
}

/// Whether a slash after `text` is the root: at the start of a word, after a flag such as `-I`, or after `file://`.
fn may_lead_a_path(text: &str) -> bool {
    let word = text.rsplit(|c: char| c.is_whitespace() || "=:,;|&<>(".contains(c)).next().unwrap_or_default();
    let word = word.trim_start_matches(['"', '\'', '`', '\\', '[', '{', '@']).trim_end_matches(['"', '\'']);
    matches!(word.as_bytes(), [] | [b'-'] | [b'-', _] | [b'/', b'/', ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_projects_path_is_redirected_and_a_longer_name_is_not() {
        let command = redirect("cd /p/app && cat /p/app/a /p/app2/b", &[Path::new("/p/app")], Path::new("/copy"));
        assert_eq!(command, "cd /copy && cat /copy/a /p/app2/b");
    }

    #[test]
    fn a_short_project_path_is_not_found_within_another() {
        let moved = |command| redirect(command, &[Path::new("/app")], Path::new("/copy"));
        for other in ["tests/app/x", "./app", "$PWD/app", r#""$PWD"/app"#, "$(pwd)/app", "*/app", "http://app/x"] {
            assert_eq!(moved(other), other);
        }
        for own in ["/app", "x '/app/y'", "--dir=/app", "cc -I/app/h", "P=a:/app", "file:///app", r#"open("/app/x")"#] {
            assert_eq!(moved(own), own.replace("/app", "/copy"));
        }
    }
}
