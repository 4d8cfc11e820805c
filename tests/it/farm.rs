//! `autocode farm`, on this machine and through a real NATS server.

pub mod cluster;
mod local;
mod outages;
mod workers;

use std::fs::{self, File};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::world::*;

fn job(id: &str, command: &str) -> Value {
    json!({"id": id, "command": command})
}

fn at(revision: &str, job: Value) -> Value {
    with(job, json!({"/revision": revision}))
}

/// A job that notes each of its starts in `$WORLD/stage/starts`.
fn noted(id: &str, command: &str) -> Value {
    job(id, &format!("echo {id} >> $WORLD/stage/starts; {command}"))
}

/// Waits until the test makes the file `stage/go`.
const HOLD: &str = "until [ -e $WORLD/stage/go ]; do sleep 0.05; done";

impl World {
    fn list(&self, jobs: impl IntoIterator<Item = Value>) -> &World {
        fs::write(
            self.path("jobs.jsonl"),
            jobs.into_iter().map(|job| format!("{job}\n")).collect::<String>(),
        )
        .unwrap();
        self
    }

    /// Its results go to the file `results` as they come.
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

    /// The results of a `farm run` that must end with this code, in the order of their ids.
    #[track_caller]
    fn farm_run(&self, flags: &[&str], code: i32) -> Vec<Value> {
        ended(self.submit(flags)).exits(code);
        self.results()
    }

    fn results(&self) -> Vec<Value> {
        let all = fs::read_to_string(self.path("results")).unwrap();
        let mut results: Vec<Value> = all.lines().flat_map(serde_json::from_str).collect();
        results.sort_by_key(|result| text(&result["id"]).to_owned());
        results
    }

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

    fn go(&self) {
        fs::write(self.path("stage/go"), "").unwrap();
    }
}

fn ended(child: Child) -> Ran {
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

fn column(results: &[Value], key: &str) -> Value {
    results.iter().map(|result| result[key].clone()).collect()
}

/// Whether a job's `sleep` is alive in this test's PID namespace.
fn has_a_sleeper() -> bool {
    other_processes().iter().any(|line| line.starts_with("sleep "))
}
