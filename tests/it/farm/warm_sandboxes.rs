//! Jobs that follow each other in a slot share one sandbox, and each finds it as a new one would be.

use std::os::unix::process::CommandExt;

use super::*;

/// Prints all that a job can find of an earlier one, and what it may do.
const LOOK: &str = r#"ls -A /tmp /dev/shm ~ | grep -c left; ls -A | grep -c left
    cat /proc/[0-9]*/comm | grep -c sleep; grep -c 00000000:1F90 /proc/net/tcp; tail -n +2 /proc/sysvipc/shm | grep -c .
    grep CapEff /proc/self/status; grep ^Uid /proc/self/status; cat ~/diary 2>&-
    for path in /left /usr/left .git/left /proc/sys/kernel/hostname; do (echo > $path) 2>&- && echo $path; done
    /usr/bin/python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 8080)); socket.create_connection(s.getsockname()); print("up")'"#;
const LEAVE: &str = r#"for folder in /tmp /dev/shm ~ .; do echo > $folder/left; done
    /usr/bin/python3 -c 'import ctypes; ctypes.CDLL(None).shmget(7, 4096, 0o1600)'
    setsid sleep 50 &
    /usr/bin/python3 -c 'import socket, time; s = socket.create_server(("0.0.0.0", 8080)); time.sleep(50)' &
    until grep -q 00000000:1F90 /proc/net/tcp; do sleep 0.01; done"#;

/// Counts the sandboxes in a debug log that were made to be kept warm, and those that were made for one job.
fn warm_and_cold_starts(log: &str) -> [usize; 2] {
    ["__resident", "ulimit -u"].map(|sign| {
        log.lines()
            .filter(|line| line.contains("launch argv") && line.contains(sign))
            .count()
    })
}

/// A job that may write outside its tree gets no warm sandbox.
fn closed_world() -> World {
    let mut world = World::new();
    world.allowances.clear();
    world
}

#[test]
fn a_job_in_a_warm_sandbox_finds_what_one_in_a_new_sandbox_does_for_root_and_for_a_user() {
    for user in [0, 65534] {
        let world = closed_world();
        fs::copy(AUTOCODE, world.path("autocode")).unwrap();
        world.write_job_list([job("a", LOOK), job("b", LEAVE), job("c", LOOK), job("d", "exit 7")]);
        world.sh("echo private > $HOME/diary");
        let mut command = world.command(world.path("autocode"));
        if nix::unistd::geteuid().is_root() {
            world.sh(&format!("/usr/bin/chown -Rh {user}:{user} $WORLD"));
            command.uid(user).gid(user);
        }
        command.args(["farm", "run", "../jobs.jsonl", "--json", "--jobs", "1"]);
        command.args(["--max-check-seconds", "10"]).env("AUTOCODE_LOG", "debug");
        command.stdout(File::create(world.path("results")).unwrap());
        let ran = Ran::from(command.output().unwrap()).exits(1);
        let results = world.results();
        let logs = Vec::from_iter(results.iter().map(log_of));
        assert_eq!(column(&results, "exit_code"), json!([0, 0, 0, 7]), "{logs:#?}");
        assert_eq!(warm_and_cold_starts(&ran.stderr), [1, 1]);
        let cold = &logs[0];
        assert!(
            cold.starts_with("0\n0\n0\n0\n0\nCapEff:\t0000000000000000\n") && cold.ends_with("up\n"),
            "{cold}"
        );
        assert_eq!(&logs[2], cold);
    }
}

#[test]
fn a_job_that_is_stopped_ends_its_warm_sandbox_and_the_next_job_runs() {
    in_pid_namespace(|| {
        let mut world = closed_world();
        world.env.push(("AUTOCODE_LOG".into(), "debug".into()));
        world.write_job_list([
            job("a", ":"),
            with(job("b", "sleep 50"), json!({"/timeout_seconds": 0.2})),
            job("c", "yes"),
            job("d", "n=0; while [ $n -lt 80 ]; do sleep 50 & n=$((n + 1)); done; wait"),
            job("e", "kill -s KILL $$"),
            job("f", "echo last"),
        ]);
        let ran = wait_for_exit(world.submit(&["--max-check-processes", "40", "--jobs", "1"])).exits(1);
        let results = world.results();
        let reasons = [
            "timed out",
            "stopped: it printed more than 16 MiB",
            "stopped: it had more than 40 processes",
            "exit 137",
        ];
        assert_eq!(column(&results[1..5], "reason"), json!(reasons));
        assert_eq!(log_of(&results[5]), "last\n");
        assert_eq!(warm_and_cold_starts(&ran.stderr), [4, 1]);
        assert_eq!(other_processes(), [""; 0]);
    });
}

#[test]
fn a_warm_sandbox_is_given_up_once_a_folder_that_it_shows_is_replaced() {
    let world = closed_world();
    world.sh("mkdir $WORLD/data; echo old > $WORLD/data/v");
    let data = world.path("data").display().to_string();
    let wait = format!("echo waiting; until [ -e {data}/go ]; do sleep 0.02; done");
    world.write_job_list([job("a", ":"), job("b", &wait), job("c", &format!("cat {data}/v"))]);
    let farm_run = world.submit(&["--jobs", "1", "--allow-read", &data, "--max-check-seconds", "20"]);
    wait_until("the second job", || {
        !world
            .sh("cat $HOME/.local/state/autocode/*/farm/*/logs/2.log 2>&- || :")
            .is_empty()
    });
    world.sh("cd $WORLD; mv data former; mkdir data; echo new > data/v; touch former/go");
    wait_for_exit(farm_run).exits(0);
    assert_eq!(log_of(&world.results()[2]), "new\n");
}

#[test]
fn shared_memory_counts_against_a_warm_jobs_limit() {
    let world = closed_world();
    let fill = "head -c 120000000 /dev/zero > /dev/shm/full; sleep 20";
    let results = world
        .write_job_list([job("a", ":"), job("b", fill)])
        .farm_run(&["--jobs", "1", "--max-memory-mib", "60"], 1);
    assert!(text(&results[1]["reason"]).contains("60 MiB"), "{results:#?}");
}

#[test]
fn what_earlier_jobs_wrote_does_not_count_against_a_warm_jobs_disk_limit() {
    let world = closed_world();
    let once = "head -c 25000000 /dev/zero > full; sleep 0.7";
    // Other tests free some of the disk meanwhile, so this one goes on until it is stopped.
    let often = "for n in 1 2 3 4 5 6 7 8; do head -c 100000000 /dev/zero >> full; sleep 1; done";
    let jobs = [job("a", ":"), job("b", once), job("c", once), job("d", often)];
    let results = world
        .write_job_list(jobs)
        .farm_run(&["--jobs", "1", "--max-disk-mib", "40"], 1);
    assert_eq!(column(&results[..3], "exit_code"), json!([0, 0, 0]), "{results:#?}");
    assert!(text(&results[3]["reason"]).contains("40 MiB of disk"), "{results:#?}");
}

#[test]
fn an_orphan_that_a_real_time_signal_ends_does_not_end_its_job_with_or_without_a_sandbox() {
    let command = "(sh -c 'sleep 0.05; kill -s 34 $$' &); sleep 0.3; echo ok";
    for world in [closed_world(), closed_world().without_bubblewrap()] {
        let results = world
            .write_job_list([job("a", command), job("b", command)])
            .farm_run(&["--jobs", "1"], 0);
        assert_eq!(Vec::from_iter(results.iter().map(log_of)), ["ok\n"; 2]);
    }
}
