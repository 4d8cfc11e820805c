//! The dashboard, through its socket and through a real browser. Each test has a network of its own.

mod api;
mod browser;
mod gallery;
mod guards;
mod investigations;
mod queue;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::world::*;

/// A running `autocode dashboard`, which is killed when this is dropped.
struct Dashboard {
    process: Child,
    link: String,
    host: String,
    token: String,
}

/// An HTTP response from the dashboard.
struct Response {
    status: u16,
    head: String,
    body: String,
}

impl Response {
    /// Asserts that the response has this status.
    #[track_caller]
    fn is(self, status: u16) -> Response {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    /// Asserts that the body contains `text`.
    #[track_caller]
    fn says(self, text: &str) {
        assert!(self.body.contains(text), "{text:?} is missing from {}", self.body);
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.is(200).body).unwrap()
    }
}

impl Dashboard {
    /// Starts a dashboard whose runs use the scripted engine.
    fn of(world: &World) -> Dashboard {
        let settings = format!(
            "engine-command = {}\nallow-write = [{}]",
            json!(world.engine()),
            json!(world.path(""))
        );
        world.write(".autocode/config.toml", settings);
        Dashboard::with(world, &[])
    }

    /// Starts a dashboard with these flags, and reads the link that it prints.
    fn with(world: &World, flags: &[&str]) -> Dashboard {
        let mut process = world
            .command(AUTOCODE)
            .arg("dashboard")
            .args(flags)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let link = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let (host, token) = link.strip_prefix("http://").unwrap().split_once("/?token=").unwrap();
        Dashboard {
            process,
            host: host.to_owned(),
            token: token.to_owned(),
            link,
        }
    }

    /// Sends a request and returns its socket. `line` is sent as it is. Each of `headers` replaces the usual header of
    /// its name, and one with an empty value is left out.
    fn open(&self, line: &str, headers: &[(&str, &str)], body: &str) -> TcpStream {
        let bearer = format!("Bearer {}", self.token);
        let length = body.len().to_string();
        let usual = [
            ("Host", &*self.host),
            ("Authorization", &bearer),
            ("Content-Type", "application/json"),
            ("Content-Length", &length),
            ("Connection", "close"),
        ];
        let kept = usual
            .iter()
            .filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        let all = kept.chain(headers).filter(|(_, value)| !value.is_empty());
        let head: String = all.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut socket = TcpStream::connect(&self.host).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket
            .write_all(format!("{line} HTTP/1.1\r\n{head}\r\n{body}").as_bytes())
            .unwrap();
        socket
    }

    fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let mut text = String::new();
        self.open(line, headers, body).read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Response {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    fn get(&self, path: &str) -> Response {
        self.send(&format!("GET {path}"), &[], "")
    }

    fn post(&self, path: &str, body: Value) -> Response {
        self.send(&format!("POST {path}"), &[], &body.to_string())
    }

    /// Posts an action on the run with this id.
    fn act(&self, id: &str, action: Value) -> Response {
        self.post(&format!("/api/runs/{id}/actions"), action)
    }

    /// Waits until the run's supervisor has ended, and returns the run.
    fn stopped(&self, id: &str) -> Value {
        let run = || self.get(&format!("/api/runs/{id}")).json();
        wait_until("the run to stop", || run()["supervisor_alive"] == false);
        run()
    }

    /// Plays a script of `tests/browser` in Chromium, and asserts that it passes.
    #[track_caller]
    fn browse(&self, world: &World, script: &str, arguments: &[&str]) {
        let chromium = which::which("chromium").expect("the tests need chromium on PATH");
        let mut node = Command::new(world.path("bin/node"));
        node.env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", world.path("home"))
            .env("CHROMIUM", chromium);
        node.arg(format!("{CHECKOUT}/tests/browser/{script}.mjs"))
            .arg(&self.link)
            .arg(world.path(""));
        Ran::from(node.args(arguments).output().unwrap()).exits(0);
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        if self.process.kill().is_ok() {
            self.process.wait().ok();
        }
    }
}

/// Starts a run with a script of its own, so that one project can hold several. Returns its status.
fn start_run(world: &World, task: &str, mut script: Value, flags: &[&str]) -> Value {
    if script["contract"].is_null() {
        script["contract"] = contract();
    }
    let folder = tempfile::tempdir_in(world.path("")).unwrap().keep();
    fs::write(folder.join("script.json"), script.to_string()).unwrap();
    let engine = world.engine().replace("$WORLD", folder.to_str().unwrap());
    let arguments = ["run", task, "--json", "--engine-command", &engine, &world.allowances[0]];
    world.autocode(&[&arguments, flags].concat()).json()
}

fn contract_with_human_review() -> Value {
    with(contract(), json!({"/acceptance_criteria/0/human_review": true}))
}

/// Returns a Planner's step that asks this question.
fn question_step(question: &str) -> Value {
    json!({"report": {"contract": null, "questions": [{"id": "Q1", "question": question}]}})
}

fn usage_event(usd: f64) -> Value {
    json!({"type": "usage", "cost_usd": usd, "input_tokens": 41_200, "output_tokens": 1850})
}

fn text_event(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// Returns a script in which the Builder fails three times, and the Resolver then asks a person.
fn script_that_asks_a_person(question: &str) -> Value {
    let resolver = json!({"report": {"action": "ask_user", "diagnosis": question}});
    json!({"builder": [wrong(1), wrong(2), wrong(3), {}], "resolver": [resolver]})
}
