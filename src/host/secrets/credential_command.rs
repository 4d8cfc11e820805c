//! Runs one of the user's own programs outside any sandbox, to get or renew a credential.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::stat::Mode;

use super::environment::ProcessEnvironment;
use super::redaction;
use crate::host::fs::files::TailBuffer;
use crate::host::process::cancel::CancelToken;
use crate::host::process::{LaunchEnv, LaunchExit, OutputReaderDecision, OutputStream, ProcessLaunch};

const LIMIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: usize = 1 << 20;

/// A command of the user's own that prints or renews a credential.
#[derive(Clone)]
pub struct CredentialCommand {
    argv: Vec<OsString>,
    pub env: ProcessEnvironment,
    /// The working folder. It is never a tree, whose files an agent could have written.
    pub dir: PathBuf,
}

impl CredentialCommand {
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>) -> CredentialCommand {
        let dir = std::env::home_dir().filter(|home| home.is_dir()).unwrap_or("/".into());
        CredentialCommand {
            argv: argv.into_iter().map(Into::into).collect(),
            env: ProcessEnvironment::inherited(),
            dir,
        }
    }

    pub fn with(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl Into<OsString>)>,
    ) -> CredentialCommand {
        for (name, value) in variables {
            self.env.set(name.as_ref(), value);
        }
        self
    }

    /// A text that sets this command apart from one with other arguments or variables.
    pub fn identity(&self) -> String {
        format!("{:?} {}", self.argv, self.env.digest())
    }

    /// Runs the command, and returns what it printed if it succeeded.
    pub fn output(&self) -> Result<String> {
        self.run(Path::new("/dev/null"), |_| false)
    }

    /// Writes `lines` to a server that would end with its input, keeps that open, and returns the line that is the
    /// answer.
    pub fn ask(&self, lines: &str, is_the_answer: impl Fn(&str) -> bool) -> Result<String> {
        let folder = tempfile::tempdir()?;
        let pipe = folder.path().join("input");
        nix::unistd::mkfifo(&pipe, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let mut input = File::options().read(true).write(true).open(&pipe)?;
        input.write_all(lines.as_bytes())?;
        let output = self.run(&pipe, |so_far| so_far.lines().any(&is_the_answer))?;
        output
            .lines()
            .find(|line| is_the_answer(line))
            .map(str::to_owned)
            .context("it gave no answer")
    }

    fn run(&self, stdin: &Path, is_done: impl Fn(&str) -> bool) -> Result<String> {
        let launch_env = LaunchEnv::uncontained(self.dir.clone());
        let cancel_token = CancelToken::default();
        let launch = ProcessLaunch {
            stdin,
            limit: Some(LIMIT),
            one_stream: false,
            ..ProcessLaunch::of(&self.argv, &launch_env, self.env.clone(), &cancel_token)
        };
        let mut output = String::new();
        let mut stderr = TailBuffer::new(2000);
        let LaunchExit { code, .. } = launch.run(|stream, bytes| {
            match stream {
                OutputStream::Out if output.len() < MAX_OUTPUT => output += &String::from_utf8_lossy(bytes),
                OutputStream::Out => {}
                OutputStream::Err => stderr.push(bytes),
            }
            Ok(if is_done(&output) {
                OutputReaderDecision::EndWithin(Duration::ZERO)
            } else {
                OutputReaderDecision::Continue
            })
        })?;
        let program = self.argv[0].display();
        let complaint = redaction::line(&stderr.excerpt(), 400);
        ensure!(code == Some(0) || is_done(&output), "{program} failed: {complaint}");
        Ok(output.trim().to_owned())
    }
}
