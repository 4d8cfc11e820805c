//! A generated project to measure in.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// A Git repository in a temporary folder, which is also the home of the commands that run in it.
pub struct Project(TempDir);

impl Project {
    /// Creates a repository of `count` files of about 1 KB, a hundred to a folder.
    pub fn with_files(count: usize) -> Project {
        let project = Project(TempDir::new().unwrap());
        for number in 0..count {
            let folder = project.path("project").join(format!("src/{}", number / 100));
            fs::create_dir_all(&folder).unwrap();
            fs::write(
                folder.join(format!("{number}.txt")),
                format!("line of file {number}\n").repeat(50),
            )
            .unwrap();
        }
        // Git reads a file again for as long as it is no older than the index.
        let commit = "git init -q && sleep 1 && git add . && git -c gc.auto=0 commit -qm Start && git repack -adq";
        time(&mut project.shell(commit));
        project
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", script]);
        command
    }

    pub fn autocode(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_autocode"));
        command.args(arguments);
        command
    }

    /// Returns a command that runs in the project, with a fixed environment and with its output discarded.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("HOME", self.0.path());
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "Bench")
                .env(format!("GIT_{role}_EMAIL"), "bench@example.com");
        }
        command
            .current_dir(self.path("project"))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    }
}

/// Runs a command that must succeed, and returns how long it took.
pub fn time(command: &mut Command) -> Duration {
    let started = Instant::now();
    assert!(command.status().unwrap().success(), "{command:?} failed");
    started.elapsed()
}

pub fn median(samples: impl Iterator<Item = Duration>) -> Duration {
    let mut samples: Vec<_> = samples.collect();
    samples.sort();
    samples[samples.len() / 2]
}
