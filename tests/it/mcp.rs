//! `autocode mcp`, spoken to over its real stdin and stdout.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::agents::lab::{INSIDE, KEY, Lab, TOOLS};
use crate::proof::with_tools;
use crate::world::*;

const PROJECT: &str = r"printf 'def add(a, b):\n    return a - b\n' > calc.py
    printf 'import calc\ndef test_zero():\n    assert calc.add(2, 0) == 2\n' > test_old.py
    git add -A && git commit -qm Calc";
const NEW_TEST: &str = r"printf 'import calc\ndef test_add():\n    assert calc.add(2, 3) == 5\n' > test_add.py";
const MEND: &str = "sed -i s/-/+/ calc.py";

/// An MCP client, with the `autocode mcp` process that it has started.
struct Client {
    server: Child,
    lines: Lines<BufReader<ChildStdout>>,
    last_id: u64,
    notifications: Vec<Value>,
}

impl Client {
    /// Starts a server with these flags, and completes the handshake.
    fn start(world: &World, flags: &[&str]) -> Client {
        let mut command = world.command(AUTOCODE);
        // Whatever is logged must stay off stdout.
        command
            .arg("mcp")
            .args(flags)
            .env("AUTOCODE_LOG", "debug")
            .stderr(Stdio::null());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut client = Client {
            server,
            lines,
            last_id: 0,
            notifications: Vec::new(),
        };
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        });
        assert_eq!(
            client.ask("initialize", hello)["result"]["serverInfo"]["name"],
            "autocode"
        );
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    /// Sends a request, and does not wait for its response.
    fn send_request(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
    }

    /// Sends a request and returns its response. It keeps the notifications that come first.
    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send_request(method, params);
        loop {
            let message: Value = serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap();
            assert_eq!(message["jsonrpc"], "2.0");
            if message["method"].is_null() {
                assert_eq!(message["id"], self.last_id);
                return message;
            }
            self.notifications.push(message);
        }
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "p"}}),
        )["result"]
            .take()
    }

    /// Calls a tool that must succeed, and returns its result. A client that reads only text must get the same.
    #[track_caller]
    fn gets(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.call(tool, arguments);
        assert_eq!(result["isError"], false, "{result:#}");
        assert_eq!(
            text(&result["content"][0]["text"]),
            result["structuredContent"].to_string()
        );
        result["structuredContent"].take()
    }

    #[track_caller]
    fn is_refused(&mut self, tool: &str, arguments: Value, why: &str) {
        let result = self.call(tool, arguments);
        assert_eq!(result["isError"], true, "{result:#}");
        assert_mentions(&result["content"][0]["text"], why);
    }

    /// Closes stdin, as a client does when it is done.
    fn close(mut self) {
        assert!(self.server.wait().unwrap().success());
    }
}

/// A world with a Python project whose `add` subtracts.
fn calculator() -> World {
    let world = with_tools(&[]);
    world.sh(PROJECT);
    world
}

/// The folders of the trees that are left in the state folder, one to a line.
fn run_trees(world: &World) -> String {
    world.sh("ls -d $HOME/.local/state/autocode/*/runs/* 2>/dev/null; true")
}

#[test]
#[ignore = "slow"]
fn each_verdict_is_a_result_with_progress_and_advice() {
    let world = calculator();
    let mut client = Client::start(&world, &["--no-mutation"]);
    world.sh(NEW_TEST);
    let failed = client.gets("verify", json!({"tests": ["test_add"]}));
    assert_eq!(failed["verdict"], "FAIL");
    assert_eq!(failed["reasons"][0]["advice"], "Mend the code.");

    world.sh(MEND);
    let passed = client.gets("verify", json!({"guards": ["test_zero"]}));
    assert_eq!(passed["verdict"], "PASS");
    assert_eq!(passed["summary"], "PASS: 1 test proves the change");
    assert_mentions(&passed["tests"], r#""name":"test_add.py::test_add","result":"proven""#);
    assert_ne!(passed["log_dir"], failed["log_dir"]);
    let has_progress = client
        .notifications
        .iter()
        .any(|notification| notification["params"]["progressToken"] == "p");
    assert!(has_progress, "no progress was told");
    assert_eq!(run_trees(&world), "");
    client.close();
}

#[test]
fn status_shows_what_waits_and_no_call_can_decide_it_or_set_the_terms() {
    let world = World::new();
    let mut client = Client::start(&world, &[]);
    let listed = client.ask("tools/list", json!({}));
    let arguments = |tool: &Value| {
        json!([
            tool["name"],
            Vec::from_iter(tool["inputSchema"]["properties"].as_object().unwrap().keys())
        ])
    };
    let offered: Value = items(&listed["result"]["tools"]).iter().map(arguments).collect();
    assert_eq!(
        offered,
        json!([["status", ["run_id"]], ["verify", ["tests", "guards", "preserve"]]])
    );
    client.is_refused("status", json!({}), "no runs yet");

    let contract = with(contract(), json!({"/acceptance_criteria/0/human_review": true}));
    world.script(json!({"contract": contract})).run(&[]).exits(2);
    for kind in ["approve_goal", "review"] {
        let full = world.status();
        let shown = client.gets("status", json!({}));
        let token = text(&full["needs"]["token"]);
        assert_eq!(shown["needs"]["kind"], kind);
        assert_eq!(shown["contract"]["outcome"], "add.sh adds");
        assert!(!shown.to_string().contains(token), "{shown:#}");
        assert_eq!(shown["workflow"], "build");
        let response = client.ask("tools/call", json!({"name": "approve", "arguments": {"token": token}}));
        assert!(response["error"].is_object());
        assert_eq!(client.gets("status", json!({"run_id": shown["recent_runs"][0]})), shown);
        client.is_refused("status", json!({"run_id": full["run_dir"]}), "has no run");
        assert_eq!(world.status(), full);
        if kind == "approve_goal" {
            world.follow_advice().exits(2);
        }
    }
    let mut inside = Client::start(&world, &["--workspace", text(&world.status()["workspace"])]);
    inside.is_refused("verify", json!({}), "a run's own tree");
    inside.close();
    for name in [
        "test_command",
        "allow_test_change",
        "allow_write",
        "allow_uncontained_tools",
        "base",
        "workspace",
    ] {
        client.is_refused("verify", json!({name: "x"}), "unknown field");
    }
    client.is_refused("verify", json!({"tests": "one"}), "expected a sequence");
    writeln!(client.server.stdin.as_mut().unwrap(), "\r").unwrap();
    assert_eq!(client.ask("ping", json!({}))["result"], json!({}));
    client.close();
}

fn reason_codes(report: &Value) -> Value {
    items(&report["reasons"])
        .iter()
        .map(|reason| reason["code"].clone())
        .collect()
}

#[test]
#[ignore = "slow"]
fn an_agent_gains_nothing_by_a_commit_a_settings_file_or_a_flag_for_a_name() {
    let world = calculator();
    let mut client = Client::start(&world, &["--no-mutation"]);
    let settings = format!(
        "test-command = 'touch $WORLD/owned'\nallow-write = [{:?}]\n",
        world.path("")
    );
    world
        .write(".autocode/config.toml", settings)
        .sh("git rm -q test_old.py");
    world.commit();
    world.sh(&format!("{MEND}; {NEW_TEST}"));
    assert_eq!(reason_codes(&client.gets("verify", json!({}))), json!(["test_changed"]));
    let names = ["--allow-test-change=test_old.py", "; touch $WORLD/owned"];
    let report = client.gets("verify", json!({"tests": names, "preserve": true}));
    assert_eq!(report["verdict"], "UNVERIFIED");
    assert_mentions(&reason_codes(&report), "test_changed");

    let mut allowing = Client::start(
        &world,
        &["--no-mutation", "--base=HEAD~", "--allow-test-change=test_old.py"],
    );
    assert_eq!(allowing.gets("verify", json!({}))["verdict"], "PASS");
    allowing.close();

    // A commit that the remote has is the team's, and becomes the base. Its settings wait for a restart.
    world.sh("git update-ref refs/remotes/origin/main HEAD");
    let report = client.gets("verify", json!({}));
    assert_eq!(report["verdict"], "PASS");
    assert_eq!(report["base"], world.sh("git rev-parse HEAD").trim());
    assert!(!world.path("owned").exists());
    world.sh("git reset -q --soft HEAD~");
    client.is_refused("verify", json!({}), "HEAD lacks the commit");
    client.close();
}

#[test]
fn with_no_sandbox_or_no_project_the_server_starts_and_a_call_says_why_it_cannot_run() {
    let world = World::new().without_any_sandbox();
    world.sh(FIX);
    let suite = "--test-command=touch $WORLD/ran";
    let mut client = Client::start(&world, &[suite]);
    client.is_refused("verify", json!({}), "--allow-uncontained-tools");
    assert!(!world.path("ran").exists());
    client.close();
    let mut client = Client::start(&world, &[suite, "--allow-uncontained-tools"]);
    assert_mentions(
        &client.gets("verify", json!({"preserve": true}))["notes"],
        "without containment",
    );
    assert!(world.path("ran").exists());
    client.close();

    let mut client = Client::start(&world, &["--workspace=../home"]);
    for tool in ["verify", "status"] {
        client.is_refused(tool, json!({}), "is not in a Git repository");
    }
    client.close();
    assert_eq!(world.autocode(&["mcp"]).exits(0).stdout, "");
}

fn has_a_daemon() -> bool {
    other_processes().iter().any(|line| line.starts_with("sleep 600"))
}

/// `end` gets a server with one proof stuck in its suite, and another that waits for its turn.
fn while_a_suite_hangs(end: impl FnOnce(&World, Client)) {
    let world = World::new();
    world.sh(FIX);
    let suite = format!("--test-command=setsid sleep 600 & {}", hold("testing"));
    let mut client = Client::start(&world, &[&suite, &world.allowances[0]]);
    client.send_request("tools/call", json!({"name": "verify"}));
    client.send_request("tools/call", json!({"name": "verify"}));
    world.wait_for("testing");
    wait_until("the suite's daemon", has_a_daemon);
    end(&world, client);
    wait_until("every process to end", || other_processes().is_empty());
}

#[test]
fn a_cancelled_call_leaves_no_process_and_the_server_goes_on() {
    in_pid_namespace(|| {
        while_a_suite_hangs(|world, mut client| {
            client.is_refused("status", json!({}), "no runs yet");
            for id in [3, 2] {
                client.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
            }
            wait_until("the suite to end", || !has_a_daemon());
            fs::write(world.path("go"), "").unwrap();
            assert_eq!(
                client.gets("verify", json!({"preserve": true}))["regressions"],
                json!([])
            );
            assert_eq!(run_trees(world), "");
            client.close();
        });
    });
}

#[test]
#[ignore = "slow"]
fn a_closed_stdin_or_a_signal_leaves_no_process() {
    in_pid_namespace(|| {
        while_a_suite_hangs(|world, client| {
            client.close();
            assert_eq!(run_trees(world), "");
            assert_eq!(other_processes(), [""; 0]);
        });
        for ending in [Signal::SIGTERM, Signal::SIGKILL] {
            while_a_suite_hangs(|world, mut client| {
                let _open = client.server.stdin.take();
                signal(&client.server, ending);
                if client.server.wait().unwrap().success() {
                    assert_eq!(run_trees(world), "");
                } else {
                    assert_eq!(ending, Signal::SIGKILL);
                }
            });
        }
    });
}

#[test]
#[ignore = "slow"]
fn claude_code_registers_the_server_and_its_model_reads_the_verdicts() {
    let mut lab = Lab::with(&["claude"]);
    lab.sign_in(KEY);
    lab.set("PATH", &format!("{INSIDE}/bin:{TOOLS}/venv/bin"));
    lab.shell(&format!(
        "git init -q; {PROJECT}; {NEW_TEST}; claude mcp add autocode -- autocode mcp"
    ));
    let call = |tool: &str| json!({"tool": format!("mcp__autocode__{tool}"), "arguments": {}});
    let turns = json!([call("verify"), {"shell": MEND}, call("verify"), call("status"), {"say": "It is proven."}]);
    lab.script(&json!([{"when": "", "turns": turns}]));
    assert_eq!(
        lab.shell("claude -p 'Mend add' --allowedTools Bash mcp__autocode"),
        "It is proven."
    );
    let results = &lab.requests().pop().unwrap()["tool_results"];
    assert_mentions(&results[0], r#""verdict":"FAIL""#);
    assert_mentions(&results[2], "PASS: 1 test proves the change");
    assert_mentions(&results[3], "no runs yet");
}
