//! Executes one shell command in a tree, without credentials, and keeps a receipt.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Farm;
use crate::host::boundary;
use crate::host::files::{self, Tail};
use crate::host::leash::Leash;
use crate::host::process::{Flow, Launch, Site};
use crate::run::budget::Bound;
use crate::run::receipt::Receipt;
use crate::source::dependencies::Dependencies;
use crate::source::tree::Tree;

/// A log keeps the start and the end of a long output, where the cause and the summary are.
const LOG_HEAD: usize = 8 << 20;
const LOG_TAIL: usize = 256 << 10;

/// How long a command may take, and how much of its output is kept.
#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Option<Duration>,
    /// With this, the log is whole, and a command that prints more is stopped.
    pub output: Option<usize>,
}

impl Farm {
    pub fn limits(&self) -> Limits {
        Limits { time: self.settings.duration(Bound::CheckSeconds), output: None }
    }

    /// Runs `command` in `tree` as it is. `log` is a path below the run's folder.
    pub fn execute(
        &self,
        tree: &Tree,
        with: &Dependencies,
        command: &str,
        log: &str,
        leash: &Leash,
    ) -> Result<Receipt> {
        let started = Instant::now();
        let receipt = self.execute_at(&self.site(tree, with)?, with, command, log, self.limits(), leash);
        tracing::debug!(micros = started.elapsed().as_micros(), "check");
        receipt
    }

    pub fn execute_at(
        &self,
        site: &Site,
        with: &Dependencies,
        command: &str,
        log: &str,
        limits: Limits,
        leash: &Leash,
    ) -> Result<Receipt> {
        let head = limits.output.unwrap_or(LOG_HEAD);
        let path = self.run_dir.join(log);
        let script = redirect(command, &[&self.repository.root, &self.workspace.tree.dir], &site.dir);
        let launch = Launch {
            argv: ["/bin/sh", "-c", &script].map(Into::into).into(),
            env: self.check_environment(site, with),
            site,
            stdin: Path::new("/dev/null"),
            capture: None,
            limit: limits.time,
            one_stream: true,
            leash,
        };
        let (mut size, mut tail) = (0, Tail::new(LOG_TAIL));
        let run = || {
            let mut file = File::create(&path)?;
            let exit = launch.run(|_, chunk| {
                file.write_all(&chunk[..chunk.len().min(head.saturating_sub(size))])?;
                size += chunk.len();
                tail.push(chunk);
                Ok(if limits.output.is_some_and(|most| size > most) {
                    Flow::EndWithin(Duration::ZERO)
                } else {
                    Flow::Continue
                })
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
        let (tail, has_failed) = (tail.excerpt(), exit.code != Some(0));
        // A check can print what it likes, so the probe decides whether the boundary is at fault.
        if has_failed && boundary::complaint(&tail).is_some() {
            self.conform(leash)?;
        }
        Ok(Receipt {
            denials: if has_failed { self.denials(site, &tail) } else { Vec::new() },
            tool_containment: self.backend(),
            command: command.to_owned(),
            exit_code: exit.code,
            timed_out: exit.timed_out,
            duration_ms: exit.duration.as_millis().try_into()?,
            log: log.to_owned(),
            log_sha256,
            tail,
        })
    }
}

/// Makes a command that names the project by its absolute path run against the copy.
fn redirect(command: &str, originals: &[&Path], copy: &Path) -> String {
    originals.iter().filter_map(|original| original.to_str()).fold(command.to_owned(), |command, original| {
        let mut parts = command.split(original);
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |done, rest| match rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c)) {
            true => format!("{done}{original}{rest}"),
            false => format!("{done}{}{rest}", copy.display()),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_projects_path_is_redirected_and_a_longer_name_is_not() {
        let command = redirect("cd /p/app && cat /p/app/a /p/app2/b", &[Path::new("/p/app")], Path::new("/copy"));
        assert_eq!(command, "cd /copy && cat /copy/a /p/app2/b");
    }
}
