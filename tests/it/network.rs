//! An engine reaches its list of hosts, a check only its own loopback, and a set-up its registries.
//! Every server here is the test's own, in a network namespace that holds nothing else.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::world::*;

/// Answers every request with 200, and keeps its head. It takes a tunnel, and answers what comes through it too.
fn server(address: &str) -> Arc<Mutex<Vec<String>>> {
    let listener = TcpListener::bind(address).unwrap();
    let heard = Arc::<Mutex<Vec<_>>>::default();
    let kept = heard.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut lines = BufReader::new(client.try_clone().unwrap())
                .lines()
                .map_while(Result::ok);
            loop {
                let head = lines
                    .by_ref()
                    .take_while(|line| !line.is_empty())
                    .collect::<Vec<_>>()
                    .join("\n");
                kept.lock().unwrap().push(head.clone());
                client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").ok();
                if !head.starts_with("CONNECT") {
                    break;
                }
            }
        }
    });
    heard
}

/// A shell command that requests this URL, and fails if it gets no answer.
pub fn fetch(url: &str) -> String {
    format!("'{PYTHON}' -c 'import urllib.request as r; r.urlopen(\"{url}\", timeout=20)' 2>/dev/null")
}

fn requested_paths(heard: &Mutex<Vec<String>>) -> Vec<String> {
    heard
        .lock()
        .unwrap()
        .iter()
        .filter_map(|head| head.split(' ').nth(1))
        .map(String::from)
        .collect()
}

#[test]
fn each_kind_of_launch_reaches_only_what_is_its_own() {
    in_pid_namespace(|| {
        let addresses = [
            "127.0.0.1:8001",
            "127.0.0.1:8002",
            "127.0.0.2:8003",
            "127.0.0.2:8004",
            "127.0.0.1:8005",
            "127.0.0.2:8006",
            "127.0.0.2:8007",
        ];
        let servers = addresses.map(server);
        for mut world in [World::sealed(), World::under_landlock()] {
            world
                .env
                .push(("OPENAI_BASE_URL".into(), "http://127.0.0.1:8001/v1".into()));
            world
                .env
                .push(("PIP_INDEX_URL".into(), "http://127.0.0.1:8005/simple".into()));
            world.write(
                "../home/.npmrc",
                "registry=http://127.0.0.2:8006/\r\nproxy=http://127.0.0.2:8004\r\n",
            );
            world
                .write(".yarnrc.yml", "npmRegistryServer: 'http://127.0.0.2:8007'\n")
                .commit();
            let try_all = |who: &str| {
                let fetches = addresses.map(|address| fetch(&format!("http://{address}/{who}")));
                fetches.join("; ") + "; :"
            };
            world.script(json!({"builder": [{"sh": format!("{FIX}; {}", try_all("engine"))}]}));
            world.completes(&[
                "--allow-host",
                "127.0.0.2:8003",
                "--checks",
                &try_all("check"),
                "--setup-command",
                &try_all("setup"),
            ]);
            let heard = servers.each_ref().map(|heard| requested_paths(heard).join(" "));
            assert_eq!(
                heard,
                ["/engine", "", "/setup /engine", "", "/setup", "/setup", "/setup"]
            );
            for heard in &servers {
                heard.lock().unwrap().clear();
            }
        }
    });
}

#[test]
fn a_setup_is_refused_a_registry_that_the_candidate_names_and_the_flag_is_offered() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let heard = server("127.0.0.2:8000");
        world.write(".yarnrc.yml", "npmRegistryServer: 'http://127.0.0.2:8000'\n");
        let verify = [
            "verify",
            "--preserve",
            "--test-command",
            ":",
            "--setup-command",
            &fetch("http://127.0.0.2:8000/"),
        ];
        world.autocode(&verify).exits(2).says("--allow-host=127.0.0.2:8000");
        assert!(requested_paths(&heard).is_empty());
        world.autocode(&[&verify[..], &["--allow-host", "127.0.0.2:8000"]].concat());
        assert!(!requested_paths(&heard).is_empty());
    });
}

#[test]
fn a_refused_host_is_named_with_the_flag_that_allows_it() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let heard = server("127.0.0.2:8000");
        let engine = format!("{} && {}", fetch("http://127.0.0.2:8000/"), world.engine());
        world
            .autocode(&["run", "Add", "--yes", "--engine-command", &engine, &world.allowances[0]])
            .exits(2);
        assert_eq!(
            world.is("PAUSED_PERMISSION_DENIED")["needs"]["command"],
            "autocode resume --allow-host 127.0.0.2:8000"
        );
        assert!(requested_paths(&heard).is_empty());
        world.follow_advice().exits(0);
    });
}

#[test]
fn the_users_own_proxy_is_used_with_its_password_which_no_agent_sees() {
    in_pid_namespace(|| {
        let mut world = World::sealed();
        let upstream = server("127.0.0.1:3128");
        let direct = server("127.0.0.2:8000");
        let url = "http://me:p%40ss@127.0.0.1:3128";
        world.env.extend(
            [
                ("HTTPS_PROXY", url),
                ("http_proxy", url),
                ("NO_PROXY", "a.test, 127.0.0.2"),
            ]
            .map(|(name, value)| (name.into(), value.into())),
        );
        let two_at_once = r"GET http://model.test/first HTTP/1.1\r\n\r\nGET http://other.test/second HTTP/1.1\r\n\r\n";
        let raw = format!(
            "'{PYTHON}' -c 'import os, socket; \
             s = socket.create_connection((\"127.0.0.1\", int(os.environ[\"http_proxy\"].split(\":\")[2]))); \
             s.sendall(b\"{two_at_once}\"); s.recv(9)'"
        );
        let fetches = [
            "https://model.test/",
            "https://other.test/",
            "http://127.0.0.2:8000/direct",
        ]
        .map(|url| fetch(url).replace("=20", "=1"));
        let builder = format!("{FIX}; {raw}; {}; env > $WORLD/stage/env", fetches.join("; "));
        world.script(json!({"builder": [{"sh": builder}]})).completes(&[
            "--allow-host",
            "model.test",
            "--allow-host",
            "127.0.0.2",
        ]);

        let heads = upstream.lock().unwrap().clone();
        assert!(heads[0].starts_with("GET http://model.test:80/first "), "{heads:?}");
        assert!(heads[1].starts_with("CONNECT model.test:443 "), "{heads:?}");
        for head in &heads[..2] {
            assert!(head.contains("Proxy-Authorization: Basic bWU6cEBzcw=="), "{head}");
        }
        assert!(!heads.concat().contains("other.test"));
        assert!(!world.read("../stage/env").contains("p%40ss"));
        assert_eq!(requested_paths(&direct), ["/direct"]);
    });
}
