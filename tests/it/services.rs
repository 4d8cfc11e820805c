//! Each check and each agent gets servers of its own. They are the real PostgreSQL and Redis.

mod bad_input;
mod projects;

use std::net::TcpListener;
use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::farm::cluster::{Cluster, URL};
use crate::world::*;

const BOTH: [&str; 4] = ["--service", "postgres", "--service", "redis"];
/// Passes only on servers that nobody has used.
const USE_FRESH_SERVERS: &str = r#"psql -qX "$DATABASE_URL" -c 'create table mine ()' &&
    [ "$(redis-cli -u "$REDIS_URL" incr uses)" = 1 ]"#;

impl World {
    /// PostgreSQL's server is left off the PATH, as Debian leaves it.
    fn with_servers(self) -> World {
        for name in ["psql", "redis-cli", "redis-server"] {
            let program = which::which(name).unwrap_or_else(|_| panic!("the tests need {name} on PATH"));
            symlink(program, self.path("bin").join(name)).unwrap();
        }
        self
    }

    /// Runs these commands all at once, each as a check.
    fn run_checks(&self, commands: &[&str], flags: &[&str]) -> Ran {
        let job = |(id, command)| format!("{}\n", json!({"id": id, "command": command}));
        self.write("../jobs.jsonl", String::from_iter(commands.iter().enumerate().map(job)));
        let jobs = commands.len().to_string();
        let start = ["farm", "run", "../jobs.jsonl", "--jobs", &jobs, &self.allowances[0]];
        self.autocode(&[&start, flags].concat())
    }

    fn verify_json(&self, flags: &[&str]) -> Value {
        self.autocode(&[&["verify", "--json"], flags].concat()).json()
    }
}

fn web_server(port: u16) -> String {
    format!("{port}='{PYTHON}' -m http.server --bind 127.0.0.1 $PORT")
}

fn fetch(port: u16, path: &str) -> String {
    format!("'{PYTHON}' -c 'import urllib.request as r; print(r.urlopen(\"http://localhost:{port}/{path}\").read())'")
}

#[test]
fn checks_that_run_at_once_share_no_data() {
    for world in [World::sealed(), World::under_landlock()] {
        let world = world.with_servers();
        // Neither ends before the other has written.
        let meet = |own: &str, other: &str| {
            format!(
                "{USE_FRESH_SERVERS}; c=$?; touch $WORLD/stage/{own}; until [ -e $WORLD/stage/{other} ]; do sleep 0.02; done; exit $c"
            )
        };
        world.run_checks(&[&meet("a", "b"), &meet("b", "a")], &BOTH).exits(0);
    }
}

#[test]
#[ignore = "slow"]
fn each_agent_and_each_check_of_a_run_has_fresh_servers_and_the_data_folder_is_made_once() {
    let world = World::sealed().with_servers();
    let log_in = |who: &str| {
        format!(
            "{{ {USE_FRESH_SERVERS} && {}; }} >&2 && echo {who} >> $WORLD/stage/served",
            fetch(8000, "src/add.sh")
        )
    };
    world.script(json!({
        "planner": [{"sh": log_in("planner")}],
        "builder": [{"sh": format!("{FIX}; {}", log_in("builder"))}],
    }));
    let more = ["--service", &web_server(8000), "--checks", &log_in("check")];
    world.completes(&[BOTH, more].concat());
    assert_eq!(world.read("../stage/served"), "planner\nbuilder\ncheck\n");
    assert_mentions(&world.handoffs("builder")[0]["services"], "postgres");
    assert_mentions(&world.requests()[0]["prompt"], "The runner starts each server");
    assert_eq!(world.sh("ls ~/.local/state/autocode/*/postgres").lines().count(), 1);
}

#[test]
fn the_users_own_server_and_variables_are_never_used() {
    in_pid_namespace(|| {
        let own_server = TcpListener::bind("127.0.0.1:6379").unwrap();
        own_server.set_nonblocking(true).unwrap();
        let mut world = World::sealed().with_servers();
        let variables = [("PGHOSTADDR", "127.0.0.9"), ("REDIS_URL", "redis://127.0.0.9")];
        world
            .env
            .extend(variables.map(|(name, value)| (name.into(), value.into())));
        let flags = [&BOTH[..], &["--allow-host", "localhost:6379"]].concat();
        world.run_checks(&[USE_FRESH_SERVERS], &flags).exits(0);

        let redis = ["--service", "redis"];
        let ping = ["[ $(redis-cli ping) = PONG ]"];
        World::under_landlock()
            .with_servers()
            .run_checks(&ping, &redis)
            .exits(0);
        let uncontained = World::new().without_bubblewrap().with_servers();
        uncontained
            .run_checks(&ping, &redis)
            .exits(2)
            .says("Another program listens there");
        assert!(own_server.accept().is_err());
    });
}

#[test]
fn with_no_network_of_their_own_checks_take_turns_at_a_port() {
    in_pid_namespace(|| {
        let alone = "mkdir $WORLD/stage/turn && sleep 0.3 && rm -r $WORLD/stage/turn";
        let uncontained = World::sealed().without_bubblewrap().with_servers();
        let check = format!("[ $(redis-cli incr uses) = 1 ] && {alone}");
        uncontained
            .run_checks(&[&check, &check], &["--service", "redis"])
            .exits(0);

        let check = format!("{} && {alone}", fetch(8000, ""));
        World::under_landlock()
            .run_checks(&[&check, &check], &["--service", &web_server(8000)])
            .exits(0);

        let _running = TcpListener::bind("127.0.0.1:8001").unwrap();
        let check = format!("node -e 'net.connect(8001, \"127.0.0.1\", process.exit)' && {alone}");
        let world = World::sealed();
        let allowed = ["--allow-host", "localhost:8001"];
        world.run_checks(&[&check], &[]).exits(1);
        world.run_checks(&[&check, &check], &allowed).exits(0);
        let report = world.verify_json(&[&allowed[..], &["--preserve", "--test-command", ":"]].concat());
        assert_mentions(&report["notes"], "could reach localhost:8001");
    });
}

#[test]
fn no_server_outlives_a_killed_supervisor_and_the_next_one_removes_its_folder() {
    in_pid_namespace(|| {
        // This namespace has no user but root, so only bubblewrap can run PostgreSQL in it.
        let with_postgres = (World::sealed(), &BOTH[..], "postgres: checkpointer");
        let without_namespaces = [World::under_landlock(), World::sealed().without_bubblewrap()];
        let with_redis = without_namespaces.map(|world| (world, &BOTH[2..], "redis-server"));
        for (world, services, server) in [with_postgres].into_iter().chain(with_redis) {
            let mut world = world.with_servers();
            world.sh("mkdir $WORLD/tmp");
            world
                .env
                .push(("TMPDIR".into(), world.path("tmp").display().to_string()));
            world.script(json!({"planner": [{"sh": hold("stage/planning")}]}));
            let mut run = world.spawn(&[services, &["--service", &web_server(8000)]].concat());
            world.wait_for("stage/planning");
            for server in [server, "http.server --bind 127.0.0.1 8000"] {
                assert!(other_processes().concat().contains(server), "{server}");
            }
            signal(&run, Signal::SIGKILL);
            run.wait().unwrap();
            wait_until("the servers to end", || other_processes().is_empty());

            let has_a_folder = || world.sh("ls $WORLD/tmp").contains("autocode-server-");
            assert!(has_a_folder());
            world.run_checks(&[":"], &BOTH[2..]).exits(0);
            assert!(!has_a_folder());
        }
    });
}

#[test]
fn a_fix_is_checked_with_its_services_and_stops_when_one_fails() {
    let world = World::new().with_servers();
    world.write("notes.txt", "no final newline").commit();
    let fix =
        |out: &str, check: &str| world.autocode(&["fix", "--out", out, "--service", "redis", "--test-command", check]);
    fix("../fixed", "[ $(redis-cli incr uses) = 1 ]").exits(0);
    fix("../stopped", "redis-cli shutdown")
        .exits(2)
        .says("redis died in mid-check");
}

#[test]
fn a_worker_starts_the_servers_that_the_submitters_files_name() {
    in_pid_namespace(|| {
        let world = World::sealed().with_servers();
        world
            .write(".env.example", "DATABASE_URL=postgres://ada@db/shop\n")
            .commit();
        let _cluster = Cluster::of(&world, 1);
        let check = format!("[ -n \"$WORKER\" ] && [ $PGDATABASE = shop ] && {USE_FRESH_SERVERS}");
        let flags = [&BOTH[..], &["--farm", URL]].concat();
        world.run_checks(&[&check, &check], &flags).exits(0);
        world
            .run_checks(&[":"], &["--farm", URL, "--service", "8000=exit 3"])
            .exits(2)
            .says("On the worker w0: The service 8000=exit 3 ended before it was ready");
    });
}
