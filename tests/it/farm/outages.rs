//! Workers, servers and submitters that die or are cut off, while every job is to get exactly one result.

use nix::sys::signal::Signal;

use super::cluster::{Cluster, URL};
use super::*;

const JOBS: usize = 14;

/// Causes an outage while four jobs are finished, each of three workers is in the middle of two, and four wait. Asserts
/// that every job gets exactly one result, and returns the jobs in the order of their starts.
fn starts_through_outage(cause_outage: impl FnOnce(&World, &mut Cluster, &mut Child)) -> Vec<String> {
    let world = World::sealed();
    let mut cluster = Cluster::of(&world, 3);
    let ids: Vec<_> = (0..JOBS).map(|n| format!("j{n:02}")).collect();
    let first_four = "[ $(grep -n $ID $WORLD/stage/starts | sed 's/:.*//;q') -le 4 ]";
    let command = |n, id| format!("ID={id}; {first_four} || {WAIT_FOR_RELEASE}; echo {id}; exit {n}");
    let mut submitter = world
        .write_job_list(ids.iter().enumerate().map(|(n, id)| logged_job(id, &command(n, id))))
        .submit(&["--farm", URL]);
    world.wait_for_starts(10);
    wait_until("four results", || world.results().len() == 4);
    cause_outage(&world, &mut cluster, &mut submitter);
    world.release_jobs();
    wait_for_exit(submitter).exits(1);

    let results = world.results();
    assert_eq!(column(&results, "id"), json!(ids));
    assert_eq!(column(&results, "exit_code"), json!(Vec::from_iter(0..JOBS)));
    for result in &results {
        assert_eq!(log_of(result).trim(), result["id"]);
        assert!(text(&result["worker"]).starts_with('w'));
    }
    world.starts()
}

/// Also asserts that no finished job starts again, and returns how many starts there were in all.
fn run_through_outage(cause_outage: impl FnOnce(&World, &mut Cluster, &mut Child)) -> usize {
    let starts = starts_through_outage(cause_outage);
    assert!(
        starts[..4].iter().all(|finished| !starts[4..].contains(finished)),
        "{starts:?}"
    );
    starts.len()
}

#[test]
fn a_worker_is_killed() {
    in_pid_namespace(|| {
        let starts = run_through_outage(|_, cluster, _| cluster.kill_worker(1));
        assert!(starts >= JOBS + 2);
    });
}

#[test]
fn the_server_is_killed_and_restarted() {
    in_pid_namespace(|| {
        // A killed server may not have stored its last acknowledgements, and then delivers finished jobs again.
        starts_through_outage(|world, cluster, _| {
            cluster.kill_server();
            world.release_jobs();
            wait_until("the end of the running jobs", || {
                !other_processes().iter().any(|line| line.contains("bwrap"))
            });
            cluster.start_server();
        });
    });
}

#[test]
fn the_server_comes_back_with_nothing() {
    in_pid_namespace(|| {
        run_through_outage(|world, cluster, _| {
            cluster.kill_server();
            fs::remove_dir_all(world.path("jetstream")).unwrap();
            cluster.start_server();
        });
    });
}

#[test]
fn a_worker_is_cut_off_and_reports_late() {
    in_pid_namespace(|| {
        let starts = run_through_outage(|world, cluster, submitter| {
            cluster.set_link(0, "down");
            world.release_jobs();
            wait_until("the others to take its jobs", || world.results().len() == JOBS);
            cluster.set_link(0, "up");
            submitter.wait().unwrap();
            wait_until("its late results", || cluster.status()["workers"][0]["name"] == "w0");
        });
        assert!(starts >= JOBS + 2);
    });
}

#[test]
fn the_submitter_is_killed_and_finds_what_was_finished_meanwhile() {
    in_pid_namespace(|| {
        let starts = run_through_outage(|world, cluster, submitter| {
            submitter.kill().unwrap();
            submitter.wait().unwrap();
            world.release_jobs();
            wait_until("an empty queue", || {
                cluster.stream("AUTOCODE_1_JOBS")["state"]["messages"] == 0
            });
            *submitter = world.submit(&["--farm", URL]);
        });
        assert_eq!(starts, JOBS);
    });
}

#[test]
#[ignore = "slow"]
fn a_job_that_keeps_killing_workers_is_given_up_and_its_neighbour_is_not() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let mut cluster = Cluster::of(&world, 1);
        // The neighbour is at work at the first two deaths.
        let neighbour = "echo >> $WORLD/stage/tries; [ $(grep -c '' $WORLD/stage/tries) -gt 2 ] || sleep 50";
        let submitter = world
            .write_job_list([logged_job("killer", "sleep 50"), job("neighbour", neighbour)])
            .submit(&["--farm", URL]);
        for death in 1..=5 {
            world.wait_for_starts(death);
            let tries = || fs::read(world.path("stage/tries")).unwrap_or_default().len();
            wait_until("the neighbour", || tries() >= death.min(2));
            cluster.restart_worker(0);
        }
        wait_for_exit(submitter).exits(1);
        let results = world.results();
        assert_eq!(column(&results, "exit_code"), json!([null, 0]));
        assert_eq!(world.starts().len(), 5);
        assert_mentions(&results[0]["reason"], "5 workers in turn died");
    });
}

#[test]
fn ctrl_c_reaches_running_jobs_and_a_worker_drains_on_sigterm() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let mut cluster = Cluster::of(&world, 1);
        let submitter = world
            .write_job_list((0..2000).map(|n| logged_job(&n.to_string(), "sleep 500")))
            .submit(&["--farm", URL, "--jobs", "2000"]);
        world.wait_for_starts(2);
        wait_until("a full queue", || cluster.status()["queued"] == 1998);
        signal(&submitter, Signal::SIGINT);
        wait_for_exit(submitter).exits(2).says("2000 not finished");
        wait_until("the end of the jobs", || {
            !has_a_sleeper() && cluster.status()["running"] == 0
        });
        assert_eq!(cluster.status()["queued"], 0);

        world.sh("rm $WORLD/stage/starts");
        let submitter = world
            .write_job_list((0..3).map(|n| logged_job(&n.to_string(), WAIT_FOR_RELEASE)))
            .submit(&["--farm", URL]);
        world.wait_for_starts(2);
        signal(&cluster.workers[0], Signal::SIGTERM);
        wait_until("the drain", || cluster.status()["workers"][0]["draining"] == true);
        world.release_jobs();
        assert!(cluster.workers[0].wait().unwrap().success());
        assert_eq!(world.starts().len(), 2);
        cluster.add_worker();
        wait_for_exit(submitter).exits(0);
        assert_eq!(world.results().len(), 3);
        assert_eq!(world.starts().len(), 3);
    });
}

#[test]
#[ignore = "slow"]
fn with_no_worker_at_the_start_or_none_left_it_stops_and_can_be_continued() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let mut cluster = Cluster::of(&world, 0);
        wait_for_exit(
            world
                .write_job_list([logged_job("a", WAIT_FOR_RELEASE)])
                .submit(&["--farm", URL]),
        )
        .exits(2)
        .says("No worker answers");
        cluster.add_worker();
        let submitter = world.submit(&["--farm", URL]);
        world.wait_for_starts(1);
        cluster.kill_worker(0);
        wait_for_exit(submitter)
            .exits(2)
            .says("No worker answers")
            .says("1 not finished");
        world.release_jobs();
        assert_eq!(column(&world.farm_run(&[], 0), "worker"), json!([null]));
    });
}
