//! A service that fails stops the work and names the cause. It is never an old fault, and never a pass.

use std::fs;

use super::*;

/// A change that would pass, if its service worked.
fn verify_with(world: &World, service: &str, check: &str, flags: &[&str]) -> Ran {
    world.write("notes.txt", "A change.\n");
    let start = ["verify", "--preserve", "--service", service, "--test-command", check];
    world.autocode(&[&start, flags].concat()).exits(2)
}

#[test]
fn a_server_that_is_not_installed_stops_a_run_before_any_agent_is_called() {
    let world = World::new();
    verify_with(&world, "redis", ":", &[]).says("sudo apt install redis-server");
    let stop = world.stops(&["--service", "redis"], "PAUSED_SERVICE_FAILED");
    assert_mentions(&stop["stop_reason"], "redis is not installed");
    assert_eq!(world.roles(), "");
    let world = world.with_servers();
    world.follow_advice().exits(0);
}

#[test]
fn a_service_that_never_becomes_ready_is_named_with_what_it_printed() {
    let world = World::new();
    verify_with(&world, "8000=echo no such $((1 + 1)); exit 3", ":", &[])
        .says("ended before it was ready (exit status: 3). no such 2");
    verify_with(&world, "8000=sleep 600", ":", &["--max-check-seconds", "6"]).says("its port accepted no connection");

    fs::write(world.path("bin/redis-server"), "#!/bin/sh\necho bad settings; exit 1\n").unwrap();
    world.sh("chmod +x $WORLD/bin/redis-server");
    verify_with(&world, "redis", ":", &[]).says("redis ended before it was ready (exit 1). bad settings");
}

#[test]
fn a_command_that_cannot_start_stops_a_run_with_no_suite_before_any_agent_is_called() {
    let world = World::new();
    world.stops(
        &["--test-command", "", "--service", "8000=exit 3"],
        "PAUSED_SERVICE_FAILED",
    );
    assert_eq!(world.roles(), "");
    world.autocode(&["resume", "--service", &web_server(8000)]).exits(0);
}

#[test]
fn a_service_that_dies_stops_its_check_whether_that_would_pass_fail_or_hang() {
    let world = World::new().with_servers();
    for ending in ["exit 0", "exit 1", "sleep 600"] {
        let check = format!("redis-cli shutdown nosave; {ending}");
        verify_with(&world, "redis", &check, &[]).says("The service redis died in mid-check");
        verify_with(&world, "6379=redis-server --save ''", &check, &[]).says("--save '' died in mid-check");
    }
    let crash = "psql -X -c \"copy (select) to program 'kill -9 \\$PPID'\"; sleep 600";
    verify_with(&world, "postgres", crash, &[]).says("The service postgres died in mid-check");
}

#[test]
fn a_command_may_leave_a_daemon_and_a_check_may_end_with_any_code() {
    let world = World::new().with_servers();
    let service = [
        "--service",
        "6379=redis-server --save '' --daemonize yes --pidfile /tmp/pid",
    ];
    world.run_checks(&["redis-cli ping"], &service).exits(0);
    world.run_checks(&["exit 213"], &service).exits(1);
}

#[test]
fn a_setting_that_is_no_service_is_refused_with_the_forms() {
    let world = World::new();
    world.write(".autocode/config.toml", "service = ['mysql']\r\n");
    world
        .run(&[])
        .exits(2)
        .says("\"mysql\" is not a service. Write postgres, redis, PORT=COMMAND");
}
