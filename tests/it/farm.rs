//! `autocode farm`, on this machine and through a real NATS server.

pub mod cluster;
mod local;
mod outages;
mod warm_sandboxes;
mod workers;

use std::fs::{self, File};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::world::*;

/// Returns one line of a job list.
fn job(id: &str, command: &str) -> Value {
    json!({"id": id, "command": command})
}

/// Sets the revision that a job runs on.
fn at_revision(revision: &str, job: Value) -> Value {
    with(job, json!({"/revision": revision}))
}

/// Returns a job that logs each of its starts in `$WORLD/stage/starts`.
fn logged_job(id: &str, command: &str) -> Value {
    job(id, &format!("echo {id} >> $WORLD/stage/starts; {command}"))
}

/// A shell command that waits until the test calls `release_jobs`.
const WAIT_FOR_RELEASE: &str = "until [ -e $WORLD/stage/go ]; do sleep 0.05; done";

impl World {
    /// Writes the job list that `submit` runs.
    fn write_job_list(&self, jobs: impl IntoIterator<Item = Value>) -> &World {
        let lines: String = jobs.into_iter().map(|job| format!("{job}\n")).collect();
        fs::write(self.path("jobs.jsonl"), lines).unwrap();
        self
    }

    /// Starts `farm run` on the job list. Its results go to the file `results` as they come.
    fn submit(&self, flags: &[&str]) -> Child {
        let mut command = self.command(AUTOCODE);
        command
            .args(["farm", "run", "../jobs.jsonl", "--json"])
            .args(&self.allowances)
            .args(flags);
        command
            .stdout(File::create(self.path("results")).unwrap())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Runs the job list, asserts the exit code, and returns the results in the order of their ids.
    #[track_caller]
    fn farm_run(&self, flags: &[&str], code: i32) -> Vec<Value> {
        wait_for_exit(self.submit(flags)).exits(code);
        self.results()
    }

    /// Returns the results so far, in the order of their ids.
    fn results(&self) -> Vec<Value> {
        let all = fs::read_to_string(self.path("results")).unwrap();
        let mut results: Vec<Value> = all.lines().flat_map(serde_json::from_str).collect();
        results.sort_by_key(|result| text(&result["id"]).to_owned());
        results
    }

    /// Returns the lines that the jobs have logged in `stage/starts`.
    fn starts(&self) -> Vec<String> {
        fs::read_to_string(self.path("stage/starts"))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }

    fn wait_for_starts(&self, count: usize) {
        wait_until(&format!("{count} starts"), || self.starts().len() >= count);
    }

    fn add_submodule(&self) -> &World {
        self.sh("git init -q ../lib; cd ../lib; echo inner > file; git add .; git commit -qm Inner");
        self.sh("git clone -q ../lib lib; git config -f .gitmodules submodule.lib.path lib");
        self
    }

    /// Lets every job that runs `WAIT_FOR_RELEASE` continue.
    fn release_jobs(&self) {
        fs::write(self.path("stage/go"), "").unwrap();
    }
}

/// Waits for a child to exit, and panics if that takes more than 150 seconds.
fn wait_for_exit(child: Child) -> Ran {
    let (sender, output) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    output
        .recv_timeout(std::time::Duration::from_secs(150))
        .expect("it has not ended")
        .into()
}

fn log_of(result: &Value) -> String {
    fs::read_to_string(text(&result["log"])).unwrap()
}

/// Returns an array of each result's value under `key`.
fn column(results: &[Value], key: &str) -> Value {
    results.iter().map(|result| result[key].clone()).collect()
}

/// Says whether a job's `sleep` is alive in this test's PID namespace.
fn has_a_sleeper() -> bool {
    other_processes().iter().any(|line| line.starts_with("sleep "))
}
