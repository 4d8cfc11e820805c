//! The dashboard, through its socket and through a real browser. Each test has a network of its own.

mod api;
mod browser;
mod gallery;
mod guards;
mod investigations;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::world::*;

struct Dashboard {
    process: Child,
    link: String,
    host: String,
    token: String,
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    #[track_caller]
    fn is(self, status: u16) -> Answer {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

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
    /// The runs that it starts use the scripted engine.
    fn of(world: &World) -> Dashboard {
        let settings = format!(
            "engine-command = {}\nallow-write = [{}]",
            json!(world.engine()),
            json!(world.path(""))
        );
        world.write(".autocode/config.toml", settings);
        Dashboard::with(world, &[])
    }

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

    /// `line` is sent as it is, and `headers` take the place of the usual ones of their names.
    fn open(&self, line: &str, headers: &[(&str, &str)], body: &str) -> TcpStream {
        let (bearer, length) = (format!("Bearer {}", self.token), body.len().to_string());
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

    fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let mut text = String::new();
        self.open(line, headers, body).read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Answer {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    fn get(&self, path: &str) -> Answer {
        self.send(&format!("GET {path}"), &[], "")
    }

    fn post(&self, path: &str, body: Value) -> Answer {
        self.send(&format!("POST {path}"), &[], &body.to_string())
    }

    fn act(&self, id: &str, action: Value) -> Answer {
        self.post(&format!("/api/runs/{id}/actions"), action)
    }

    /// The run, once its supervisor has gone.
    fn stopped(&self, id: &str) -> Value {
        let run = || self.get(&format!("/api/runs/{id}")).json();
        wait_until("the run to stop", || run()["supervisor_alive"] == false);
        run()
    }

    /// Plays a script of `tests/browser`.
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
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

/// Starts a run with a script of its own, so that one project can hold several. Returns its status.
fn stage(world: &World, task: &str, mut script: Value, flags: &[&str]) -> Value {
    if script["contract"].is_null() {
        script["contract"] = contract();
    }
    let folder = tempfile::tempdir_in(world.path("")).unwrap().keep();
    fs::write(folder.join("script.json"), script.to_string()).unwrap();
    let engine = world.engine().replace("$WORLD", folder.to_str().unwrap());
    world
        .autocode(
            &[
                &["run", task, "--json", "--engine-command", &engine, &world.allowances[0]],
                flags,
            ]
            .concat(),
        )
        .json()
}

fn for_a_person() -> Value {
    with(contract(), json!({"/acceptance_criteria/0/human_review": true}))
}

fn asking(question: &str) -> Value {
    json!({"report": {"contract": null, "questions": [{"id": "Q1", "question": question}]}})
}

fn costing(usd: f64) -> Value {
    json!({"type": "usage", "cost_usd": usd, "input_tokens": 41_200, "output_tokens": 1850})
}

fn said(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// A Builder that fails three times, and a Resolver that then asks a person.
fn consulting(question: &str) -> Value {
    let resolver = json!({"report": {"action": "ask_user", "diagnosis": question}});
    json!({"builder": [wrong(1), wrong(2), wrong(3), {}], "resolver": [resolver]})
}
