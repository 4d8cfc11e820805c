//! Starts untrusted code in its sandbox, below a reaper.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::cancel::CancelToken;
use super::output::{OutputReaderDecision, OutputStream};
use super::quota::{self, QuotaMonitor, ResourceQuota};
use super::reaper;
use super::suspension::Stopwatch;
use super::watcher::{LaunchExit, LaunchWatcher};
use crate::host::sandbox;
use crate::host::sandbox::command::SandboxCommand;
use crate::host::sandbox::policy::{SandboxPathRule, SandboxPolicy};
use crate::host::secrets::environment::ProcessEnvironment;

/// bubblewrap has one process on each side of the sandbox.
const SANDBOX_PROCESSES: usize = 2;
/// A warm sandbox's resident and two copies of it are there while a script runs.
const RESIDENT_PROCESSES: usize = 3;

/// Where untrusted code runs.
#[derive(Clone, Debug)]
pub struct LaunchEnv {
    /// The working folder, as the process sees it.
    pub dir: PathBuf,
    /// The sandbox may be `None` only where a person has allowed that.
    pub sandbox: Option<SandboxPolicy>,
    /// A file that stays locked until the last descendant of a launch is gone. An empty path means no such file.
    pub guard: PathBuf,
    pub quota: ResourceQuota,
}

impl LaunchEnv {
    pub fn uncontained(dir: PathBuf) -> LaunchEnv {
        LaunchEnv {
            dir,
            sandbox: None,
            guard: PathBuf::new(),
            quota: ResourceQuota::default(),
        }
    }

    /// Whether a launch has mounts, users and processes of its own.
    pub fn has_namespaces(&self) -> bool {
        self.sandbox.is_some() && sandbox::can_mount()
    }

    fn quota_monitor(&self, processes: Option<usize>, sandbox_command: &SandboxCommand) -> QuotaMonitor {
        let Some(policy) = &self.sandbox else {
            return QuotaMonitor::uncontained(self.quota, processes, &self.dir);
        };
        let mut writable = Vec::from_iter(sandbox_command.private_folder.clone());
        let mut in_memory = vec![PathBuf::from("/dev")];
        let mut spared = SANDBOX_PROCESSES;
        if policy.is_for_a_resident {
            spared += RESIDENT_PROCESSES;
            in_memory.push("/dev/shm".into());
        }
        for (path, rule) in policy.rules() {
            match rule {
                SandboxPathRule::Write(source) => writable.push(source.clone()),
                SandboxPathRule::Empty => in_memory.push(path.clone()),
                _ => {}
            }
        }
        QuotaMonitor::begin(self.quota, processes, spared, writable, in_memory)
    }
}

/// A run of untrusted code: an agent or a check. It has no terminal, and nothing that it starts outlives it.
pub struct ProcessLaunch<'a> {
    pub argv: Vec<OsString>,
    pub launch_env: &'a LaunchEnv,
    pub env: ProcessEnvironment,
    /// The file that it reads on stdin.
    pub stdin: &'a Path,
    /// A file that gets its stdout before we do, and whether or not we live to read it.
    pub capture: Option<&'a Path>,
    pub limit: Option<Duration>,
    pub max_processes: Option<usize>,
    /// Sends stderr down stdout's pipe, which keeps the two in order.
    pub one_stream: bool,
    /// The id of the user and the group that it runs as, if not ours. With no namespaces, only root can ask that.
    pub user: Option<u32>,
    pub cancel_token: &'a CancelToken,
}

impl<'a> ProcessLaunch<'a> {
    /// A launch with no input, no limit on time, and its two streams as one.
    pub fn of(
        argv: impl IntoIterator<Item = impl Into<OsString>>,
        launch_env: &'a LaunchEnv,
        env: ProcessEnvironment,
        cancel_token: &'a CancelToken,
    ) -> Self {
        ProcessLaunch {
            argv: argv.into_iter().map(Into::into).collect(),
            launch_env,
            env,
            stdin: Path::new("/dev/null"),
            capture: None,
            limit: None,
            max_processes: Some(quota::USUAL_PROCESSES),
            one_stream: true,
            user: None,
            cancel_token,
        }
    }

    /// Runs the program to its end, and passes each chunk of its output to `sink`.
    pub fn run(
        mut self,
        mut sink: impl FnMut(OutputStream, &[u8]) -> io::Result<OutputReaderDecision>,
    ) -> io::Result<LaunchExit> {
        let launch_env = self.launch_env;
        let stopwatch = Stopwatch::start();
        let (lifeline, attached) = self.cancel_token.attach()?;
        let real_user = self.user.filter(|_| !launch_env.has_namespaces());
        let mut command = reaper::command(&launch_env.guard, self.stdin, self.capture, real_user);
        // This owns the sandbox's private folder, so it must outlive the reaper.
        let sandbox_command = match &launch_env.sandbox {
            Some(policy) => sandbox::sandbox_command(policy, &launch_env.dir, self.user, &mut self.env)?,
            None => SandboxCommand::default(),
        };
        let monitor = launch_env.quota_monitor(self.max_processes, &sandbox_command);
        // A folder that the sandbox mounts may not exist outside it.
        let start_dir = if launch_env.has_namespaces() {
            Path::new("/")
        } else {
            &launch_env.dir
        };
        command
            .args(&sandbox_command.argv)
            .args(&self.argv)
            .current_dir(start_dir)
            .env_clear()
            .envs(self.env.variables())
            .env("PWD", &launch_env.dir)
            .stdin(lifeline);
        let watcher = LaunchWatcher {
            attached: &attached,
            stopwatch,
            monitor,
            limit: self.limit,
            one_stream: self.one_stream,
        };
        watcher.run(command, &mut sink)
    }
}

/// Raises the limit on open files. A launch holds several, and the usual soft limit is too low for hundreds at once.
pub fn make_room_for(launches: usize) {
    let wanted = 8 * launches as u64 + 256;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, wanted.clamp(soft, hard), hard).ok();
    }
}
