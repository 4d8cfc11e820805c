//! Executes one shell command in a tree, without credentials, and keeps a receipt.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::kept_sandbox::KeptSandbox;
use crate::checks::first_error::first_error;
use crate::checks::job::spec::CheckLimits;
use crate::checks::runner::CheckRunner;
use crate::checks::services::LaunchServices;
use crate::git::dependencies::DependencyPaths;
use crate::host::fs::files::{self, TailBuffer};
use crate::host::process::cancel::CancelToken;
use crate::host::process::{LaunchEnv, LaunchExit, OutputReaderDecision, OutputSink, ProcessLaunch};
use crate::host::sandbox;
use crate::model::fault::Fault;
use crate::model::receipt::{FailedTests, Receipt};

/// A log keeps the start and the end of a long output, where the cause and the summary are.
const LOG_HEAD: usize = 8 << 20;
const LOG_TAIL: usize = 256 << 10;

/// Threads count against the kernel's limit on processes, so that one is set this many times as high.
const THREADS_EACH: usize = 16;

/// Where one check runs.
pub(super) struct CheckPlace<'a> {
    pub launch_env: &'a LaunchEnv,
    pub dependencies: &'a DependencyPaths,
    pub services: &'a LaunchServices,
    /// Where a warm sandbox for just this `launch_env` is kept, if the check may use one.
    pub warm_sandbox: Option<&'a mut KeptSandbox>,
}

impl CheckRunner {
    /// Runs `command` in `launch_env`, whose tree is used as it is. `log` is a path below the run's folder.
    pub fn execute(
        &self,
        launch_env: &LaunchEnv,
        dependencies: &DependencyPaths,
        command: &str,
        log: &str,
        limits: CheckLimits,
        cancel_token: &CancelToken,
    ) -> Result<Receipt, Fault> {
        let services = LaunchServices::none(cancel_token);
        let place = CheckPlace {
            launch_env,
            dependencies,
            services: &services,
            warm_sandbox: None,
        };
        self.execute_in(place, command, log, limits)
    }

    /// Like `execute`, for a launch whose services have been started.
    pub(super) fn execute_in(
        &self,
        place: CheckPlace,
        command: &str,
        log: &str,
        limits: CheckLimits,
    ) -> Result<Receipt, Fault> {
        let CheckPlace {
            launch_env,
            dependencies,
            services,
            warm_sandbox,
        } = place;
        let cancel_token = &services.cancel_token;
        let mut script = self.redirect(command, &launch_env.dir);
        // Only inside a user namespace does the kernel count for one launch alone. bash and dash spell it differently.
        if let Some(processes) = limits.processes
            && launch_env.has_namespaces()
        {
            let tasks = processes.saturating_mul(THREADS_EACH);
            script = format!("ulimit -u {tasks} 2>&- || ulimit -p {tasks} 2>&-; {script}");
        }
        let environment = services.environment(self.check_environment(launch_env, dependencies));
        let proxy = self.open_proxy(launch_env)?;
        let mut argv = Vec::new();
        if let Some(proxy) = &proxy {
            argv.clone_from(&proxy.bridge);
            script.insert_str(0, proxy.preamble());
        }
        argv.extend_from_slice(&services.prefix);
        argv.extend(["/bin/sh", "-c", &script].map(Into::into));
        let proxied_env = proxy.as_ref().map_or(launch_env, |proxy| &proxy.launch_env);
        let launch = ProcessLaunch {
            limit: limits.time,
            max_processes: limits.processes,
            ..ProcessLaunch::of(argv, proxied_env, environment, cancel_token)
        };

        let run = |sink: &mut OutputSink| {
            if let Some(kept) = warm_sandbox
                && let Some(exit) = kept.run_warm(&launch, &script, sink)?
            {
                return Ok(exit);
            }
            launch.run(sink)
        };

        let path = self.run_dir.join(log);
        let max_bytes = limits.output_mib.map(|mib| mib << 20);
        let LoggedProcessExit {
            exit,
            printed_bytes,
            tail,
            log_sha256,
        } = run_with_log(run, &path, max_bytes)
            .with_context(|| format!("cannot run a check with its log in {}", path.display()))?;
        let stopped_because = match max_bytes {
            Some(max_bytes) if printed_bytes > max_bytes => {
                Some(format!("it printed more than {} MiB", max_bytes >> 20))
            }
            _ => exit.excess.map(|excess| excess.to_string()),
        };
        let exit_code = if stopped_because.is_some() { None } else { exit.code };
        let has_failed = exit_code != Some(0);
        // A check can print what it likes, so the probe decides whether the sandbox is at fault.
        if has_failed && sandbox::complaint(&tail).is_some() {
            self.try_sandbox(cancel_token)?;
        }
        let mut denials = Vec::new();
        if has_failed {
            if let Some(proxy) = &proxy {
                denials.extend(proxy.denials());
            }
            denials.extend(self.denials(launch_env, &tail));
        }
        // A command that was stopped has not failed for anything that it printed.
        let first_error = match exit_code {
            Some(0) | None => None,
            Some(_) => first_error(&String::from_utf8_lossy(&fs::read(&path)?)),
        };
        Ok(Receipt {
            first_error,
            failed_tests: FailedTests::default(),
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

/// A process that has ended, and what is known of its output.
struct LoggedProcessExit {
    exit: LaunchExit,
    printed_bytes: usize,
    /// An excerpt from the end of the output.
    tail: String,
    log_sha256: String,
}

/// Writes the start and the end of the output to `path`. A process that prints more than `max_bytes` is stopped.
fn run_with_log(
    run: impl FnOnce(&mut OutputSink) -> io::Result<LaunchExit>,
    path: &Path,
    max_bytes: Option<usize>,
) -> io::Result<LoggedProcessExit> {
    let head_bytes = max_bytes.unwrap_or(LOG_HEAD);
    let mut printed_bytes = 0;
    let mut tail = TailBuffer::new(LOG_TAIL);
    let mut file = File::create(path)?;
    let exit = run(&mut |_, chunk| {
        let room = head_bytes.saturating_sub(printed_bytes);
        file.write_all(&chunk[..chunk.len().min(room)])?;
        printed_bytes += chunk.len();
        tail.push(chunk);
        if max_bytes.is_some_and(|max_bytes| printed_bytes > max_bytes) {
            return Ok(OutputReaderDecision::EndWithin(Duration::ZERO));
        }
        Ok(OutputReaderDecision::Continue)
    })?;
    let unwritten = printed_bytes.saturating_sub(head_bytes);
    if unwritten > LOG_TAIL {
        writeln!(file, "\n[{} bytes left out]", unwritten - LOG_TAIL)?;
    }
    let first_unwritten = tail.bytes().len().saturating_sub(unwritten);
    file.write_all(&tail.bytes()[first_unwritten..])?;
    Ok(LoggedProcessExit {
        exit,
        printed_bytes,
        tail: tail.excerpt(),
        log_sha256: files::sha256(path)?,
    })
}

fn redirect(command: &str, originals: &[&Path], copy: &Path) -> String {
    let mut command = command.to_owned();
    for original in originals.iter().filter_map(|original| original.to_str()) {
        command = replace_path(&command, original, &copy.to_string_lossy());
    }
    command
}

/// Replaces `original` wherever it is a whole path or the start of one, and not a part of another name.
fn replace_path(command: &str, original: &str, copy: &str) -> String {
    let mut parts = command.split(original);
    let mut replaced = parts.next().unwrap_or_default().to_owned();
    for rest in parts {
        let name_goes_on = rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
        let is_whole = may_lead_a_path(&replaced) && !name_goes_on;
        replaced.push_str(if is_whole { copy } else { original });
        replaced.push_str(rest);
    }
    replaced
}

/// Whether a slash after `text` is the root: at the start of a word, after a flag such as `-I`, or after `file://`.
fn may_lead_a_path(text: &str) -> bool {
    let word = text
        .rsplit(|c: char| c.is_whitespace() || "=:,;|&<>(".contains(c))
        .next()
        .unwrap_or_default();
    let word = word
        .trim_start_matches(['"', '\'', '`', '\\', '[', '{', '@'])
        .trim_end_matches(['"', '\'']);
    matches!(word.as_bytes(), [] | [b'-'] | [b'-', _] | [b'/', b'/', ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_projects_path_is_redirected_and_a_longer_name_is_not() {
        let command = redirect(
            "cd /p/app && cat /p/app/a /p/app2/b",
            &[Path::new("/p/app")],
            Path::new("/copy"),
        );
        assert_eq!(command, "cd /copy && cat /copy/a /p/app2/b");
    }

    #[test]
    fn a_short_project_path_is_not_found_within_another() {
        let moved = |command| redirect(command, &[Path::new("/app")], Path::new("/copy"));
        for other in [
            "tests/app/x",
            "./app",
            "$PWD/app",
            r#""$PWD"/app"#,
            "$(pwd)/app",
            "*/app",
            "http://app/x",
        ] {
            assert_eq!(moved(other), other);
        }
        for own in [
            "/app",
            "x '/app/y'",
            "--dir=/app",
            "cc -I/app/h",
            "P=a:/app",
            "file:///app",
            r#"open("/app/x")"#,
        ] {
            assert_eq!(moved(own), own.replace("/app", "/copy"));
        }
    }
}
