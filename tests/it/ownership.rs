//! Nothing that a stage starts outlives it, or its supervisor.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::world::*;

/// Starts processes that try to outlive their stage: by a double fork, a new session, an empty environment and ignored
/// signals, each alone and all together.
const ESCAPEES: &str = r#"(sleep 301 &); setsid sleep 302 & env -i $WORLD/bin/sleep 303 &
    (trap '' TERM HUP INT; sleep 304) &
    (setsid env -i /bin/sh -c "trap '' TERM; : > $WORLD/loose; $WORLD/bin/sleep 305; :" >/dev/null 2>&1 &)
    until [ -e $WORLD/loose ]; do sleep 0.01; done"#;

/// Runs the test in both kinds of world, and asserts after each that no process is left.
fn with_and_without_a_sandbox(test: impl Fn(World)) {
    in_pid_namespace(|| {
        for world in [World::new(), World::new().without_bubblewrap()] {
            test(world);
            assert_eq!(other_processes(), [""; 0]);
        }
    });
}

#[test]
fn every_descendant_of_a_stage_or_a_check_ends_with_it() {
    with_and_without_a_sandbox(|world| {
        let tester = json!([{"sh": hold("testing")}]);
        world.script(json!({"builder": [{"sh": format!("{ESCAPEES}; {FIX}")}], "tester": tester}));
        let mut run = world.spawn(&["--yes", "--checks", &format!("rm $WORLD/loose; {ESCAPEES}")]);
        world.wait_for("testing");
        let mut left = other_processes();
        left.retain(|line| line.contains("sleep 30") && !line.starts_with(AUTOCODE));
        assert_eq!(left, [""; 0]);
        world.write("../go", "");
        assert!(run.wait().unwrap().success());
    });
}

#[test]
fn a_trial_of_bubblewrap_or_an_engines_version_leaves_nothing_when_the_supervisor_is_killed() {
    in_pid_namespace(|| {
        for (program, question) in [("bwrap", "--ro-bind"), ("codex", "--version")] {
            let world = World::new();
            let script = format!("#!/bin/sh\n[ $1 = {question} ] || exit 0\n{ESCAPEES}; touch $WORLD/asked; sleep 300");
            world.write("../bin/codex", script).sh(&format!(
                "cd ../bin; chmod +x codex; [ {program} = codex ] || ln -sf codex {program}"
            ));
            let mut run = world.command(AUTOCODE).args(["doctor"]).spawn().unwrap();
            world.wait_for("asked");
            run.kill().unwrap();
            run.wait().unwrap();
            wait_until("its descendants to end", || other_processes().is_empty());
        }
    });
}

#[test]
fn git_and_its_filter_end_when_the_supervisor_is_killed() {
    in_pid_namespace(|| {
        let world = World::new();
        world.sh(
            "echo '* filter=slow' > .gitattributes; git config filter.slow.clean 'touch $WORLD/in; sleep 300; cat'",
        );
        let mut run = world.spawn(&[]);
        world.wait_for("in");
        run.kill().unwrap();
        run.wait().unwrap();
        wait_until("Git to end", || other_processes().is_empty());
    });
}

#[test]
fn they_end_when_the_stage_times_out() {
    with_and_without_a_sandbox(|world| {
        world.script(json!({"builder": [{"sh": format!("{ESCAPEES}; sleep 300")}, {}]}));
        world.completes(&["--max-idle-seconds", "2"]);
        world.wait_for("loose");
    });
}

#[test]
fn they_end_when_the_supervisor_is_killed() {
    with_and_without_a_sandbox(|world| {
        let mut run = world
            .script(json!({"builder": [{"sh": format!("{ESCAPEES}; sleep 300")}]}))
            .spawn(&["--yes"]);
        world.wait_for("loose");
        assert!(other_processes().concat().contains("sleep 301"));
        signal(&run, Signal::SIGKILL);
        run.wait().unwrap();
        wait_until("the stage's processes to end", || other_processes().is_empty());
        world.is("INTERRUPTED");
    });
}

#[test]
fn they_end_when_an_agent_kills_or_stops_the_reaper_above_it() {
    in_pid_namespace(|| {
        for (name, status) in [("KILL", "PAUSED_PROVIDER_UNCERTAIN"), ("STOP", "COMPLETE")] {
            let world = World::new().without_bubblewrap();
            let reaper = "read -r _ _ _ reaper _ < /proc/$PPID/stat";
            world.script(
                json!({"builder": [{"sh": format!("{ESCAPEES}; {reaper}; kill -{name} $reaper; sleep 300")}, {}]}),
            );
            world.run(&["--yes", "--max-idle-seconds", "2"]);
            world.is(status);
            assert_eq!(other_processes(), [""; 0]);
        }
    });
}

#[test]
fn a_process_that_has_taken_a_dead_stages_pid_is_left_alone() {
    in_pid_namespace(|| {
        let world = World::new().without_bubblewrap();
        let builder = json!([{"sh": "echo $PPID > $WORLD/draft; mv $WORLD/draft $WORLD/pid; sleep 300"}, {}]);
        let mut run = world.script(json!({"builder": builder})).spawn(&["--yes"]);
        world.wait_for("pid");
        signal(&run, Signal::SIGKILL);
        run.wait().unwrap();
        // Until then the reaper may start a thread, which would take the pid.
        wait_until("the stage to end", || other_processes().is_empty());
        let engine: u32 = world.read("../pid").trim().parse().unwrap();
        let mut strangers = [run.id(), engine].map(|pid| {
            wait_until("the pid to be free", || {
                !std::fs::exists(format!("/proc/{pid}")).unwrap()
            });
            std::fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string()).unwrap();
            world.command(world.path("bin/sleep")).arg("300").spawn().unwrap()
        });
        assert_eq!(strangers.each_ref().map(|stranger| stranger.id()), [run.id(), engine]);
        assert_eq!(world.is("INTERRUPTED")["supervisor_alive"], false);
        world.follow_advice().exits(0);
        for stranger in &mut strangers {
            assert_eq!(stranger.try_wait().unwrap(), None);
            stranger.kill().unwrap();
            stranger.wait().unwrap();
        }
    });
}

#[test]
fn what_outlives_both_supervisor_and_reaper_is_named_and_nothing_runs_beside_it() {
    in_pid_namespace(|| {
        let world = World::new().without_bubblewrap();
        let note = "read -r _ _ _ shell _ < /proc/$PPID/stat; read -r _ _ _ up _ < /proc/$shell/stat; \
                    echo $up > $WORLD/reaper";
        // The shell is the reaper's child and dies with it. This subshell is not.
        let engine = format!("exec 9<&0; ({}) <&9 & wait", world.engine());
        world.script(json!({"builder": [{"sh": format!("{note}; {}", hold("building")), "answer": null}, {}]}));
        let mut run = world
            .command(AUTOCODE)
            .args(["run", "Add", "--yes", "--engine-command", &engine])
            .args(&world.allowances)
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        world.wait_for("building");
        signal(&run, Signal::SIGSTOP);
        world.sh("kill -9 $(cat $WORLD/reaper)");
        run.kill().unwrap();
        run.wait().unwrap();
        world
            .follow_advice()
            .exits(2)
            .says("PAUSED_UNCERTAIN_STAGE")
            .says("is still running (pid ");
        assert_eq!(world.handoffs("builder").len(), 1);
        world.write("../go", "").autocode(&["resume"]).exits(0);
    });
}
