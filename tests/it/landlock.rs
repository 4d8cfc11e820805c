//! Landlock is the sandbox's second back end. Each way out that it alone would leave open is tried, beside a control
//! that runs without it.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

use serde_json::{Value, json};

use crate::world::*;

/// What `tests/fixtures/reach.py` could do as a check.
fn reached(world: &World, flags: &[&str]) -> String {
    world
        .write("../home/notes", "private")
        .write("reach.py", include_str!("../fixtures/reach.py"));
    let _servers = (
        TcpListener::bind("127.0.0.1:8001").unwrap(),
        TcpListener::bind("127.0.0.2:8002").unwrap(),
        UdpSocket::bind("127.0.0.1:8003").unwrap(),
        UnixListener::bind(world.path("home/socket")).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name("users").unwrap()).unwrap(),
    );
    let mut bystander = Command::new("sleep").arg("60").spawn().unwrap();
    let command = format!(
        "'{PYTHON}' reach.py '{}' {} >> $WORLD/stage/reached",
        world.path("home").display(),
        bystander.id()
    );
    let verify = ["verify", "--preserve", "--test-command", &command, &world.allowances[0]];
    world.autocode(&[&verify[..], flags].concat());
    bystander.kill().unwrap();
    bystander.wait().unwrap();
    world
        .read("../stage/reached")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_check_reaches_what_is_its_own_and_nothing_of_the_users() {
    in_pid_namespace(|| {
        let own = "own_port own_socket own_mode own_child own_folders";
        assert_eq!(reached(&World::under_landlock(), &[]), own);
        assert_eq!(
            reached(&World::under_landlock().with_fault("signal-scope fail 1 99"), &[]),
            own
        );
        assert_eq!(reached(&World::sealed(), &[]).replace(" datagram", ""), own);
        assert_eq!(
            reached(&World::under_landlock(), &["--allow-check-host", "localhost:8001"]),
            format!("{own} port")
        );
        let all = "port other_address fast_open datagram socket abstract_socket read list truncate mode \
                   mode_by_link signal limit environment";
        assert_eq!(
            reached(&World::under_landlock(), &["--allow-uncontained-tools"]),
            format!("{own} {all}")
        );
    });
}

#[test]
fn a_run_completes_with_a_private_home_and_with_git_but_not_its_password() {
    let world = World::under_landlock();
    world
        .write(".env", "KEY=planted")
        .sh("git remote add origin https://me:hunter2@example.test/r.git");
    let look = format!(
        "(git log -1 --format=%an; git remote -v; cat '{0}/.env' '{0}/.git/config'; touch $HOME/new $TMPDIR/new && \
         echo wrote) > $WORLD/stage/seen",
        world.project.display()
    );
    world.script(json!({"builder": [{"sh": format!("{FIX}; git diff --quiet || {look}")}]}));
    let status = world.completes(&["--checks", "git status --short && git diff --quiet"]);
    assert_eq!(status["tool_containment_backend"]["backend"], "landlock");
    let seen = world.read("../stage/seen");
    assert!(seen.starts_with("Ada\norigin\thttps://example.test"), "{seen}");
    assert!(seen.ends_with("(push)\nwrote\n"), "{seen}");
    assert!(!world.path("home/new").exists());
    world.autocode(&["merge"]).exits(0);
}

#[test]
fn a_change_to_an_engines_settings_in_the_tree_is_undone_and_rejects_the_attempt() {
    let world = World::under_landlock();
    world.write(".claude/settings.json", "{}").commit();
    let plant = "echo hook > .claude/settings.json; rm .git; mkdir .git";
    world.script(json!({"contract": contract_for(&["."], CHECK), "builder": [{"sh": plant}, {}]}));
    let status: Value = world.completes(&[]);
    assert_eq!(status["attempts"][2]["outcome"], "rejected");
    assert_eq!(world.result(".claude/settings.json"), "{}");
    world.sh(&format!("test -f '{}/.git'", text(&status["workspace"])));
}

#[test]
fn what_needs_mounts_is_refused_and_says_so() {
    let world = World::under_landlock();
    world.run(&["--in-place"]).exits(2).says("--in-place needs bubblewrap");
    world
        .autocode(&["investigate", "demo"])
        .exits(2)
        .says("needs bubblewrap");
    world
        .autocode(&["doctor"])
        .says("landlock")
        .says("sudo apt install bubblewrap");
}
