//! What a worker is given, what it keeps, and who may talk to it.

use super::cluster::{Cluster, URL};
use super::*;

#[test]
fn a_worker_fetches_only_what_it_lacks_and_sets_up_once_for_each_set_of_lock_files() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let mut cluster = Cluster::of(&world, 1);
        let noise: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(600_000).collect();
        world.add_submodule();
        world
            .write("noise", noise)
            .write(".gitignore", "made\n")
            .write("package-lock.json", "1")
            .commit();
        world.write("v", "2").commit();
        world.write("package-lock.json", "3").commit();
        let setup = "echo setup >> $WORLD/stage/starts; cp package-lock.json made";
        let flags = ["--farm", URL, "--setup-command", setup];
        let look = "cat made lib/file; [ ! -e $WORLD/project/src ] && [ ! -e $WORLD/w0.log ]";
        let stored = |cluster: &Cluster| cluster.stream("OBJ_autocode_1")["state"]["bytes"].as_u64().unwrap();

        let first = world
            .write_job_list([at_revision("HEAD~2", job("a", look))])
            .farm_run(&flags, 0);
        assert_eq!(log_of(&first[0]), "1inner\n");
        assert_eq!(first[0]["worker"], "w0");
        let whole = stored(&cluster);
        cluster.restart_worker(0);
        world.write("lib/file", "dirty\n");
        let later = world
            .write_job_list([
                at_revision("HEAD~", job("b", look)),
                at_revision("HEAD", job("c", look)),
                job("d", look),
            ])
            .farm_run(&flags, 0);
        assert_eq!(
            Vec::from_iter(later.iter().map(log_of)),
            ["1inner\n", "3inner\n", "3dirty\n"]
        );
        assert!(whole > 600_000, "{whole} {}", stored(&cluster));
        assert!(stored(&cluster) - whole < 10_000, "{whole} {}", stored(&cluster));
        assert_eq!(world.starts().len(), 2);

        let long = world
            .write_job_list([job("e", "yes | head -c 3000000"), job("f", "yes")])
            .farm_run(&flags, 1);
        assert_eq!(log_of(&long[0]).len(), 3_000_000);
        assert_eq!(long[1]["reason"], "stopped: it printed more than 16 MiB");
        let broken = world.farm_run(&["--farm", URL, "--setup-command", "echo no registry; exit 9"], 1);
        assert_eq!(log_of(&broken[0]), "no registry\n");
        assert_eq!(text(&broken[0]["reason"]), "the setup-command: exit 9");
        crate::release::has_shape("farm-status-of-a-server", &[cluster.status()]);
        for stream in ["AUTOCODE_1_JOBS", "AUTOCODE_1_RESULTS", "OBJ_autocode_1"] {
            assert_eq!(cluster.stream(stream)["config"]["max_age"], 86_400_000_000_000_u64);
        }
    });
}

#[test]
#[ignore = "slow"]
fn a_job_on_a_worker_reads_no_later_commit_that_the_worker_holds() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let _cluster = Cluster::of(&world, 1);
        world.write("v", "2").commit();
        world.write("answer", "planted\n").commit();
        let look =
            "git show >/dev/null && git status -s && git cat-file --batch-all-objects --batch | grep -ac ^planted; :";
        for (revision, count) in [("HEAD", "1\n"), ("HEAD~2", "0\n"), ("HEAD~", "0\n")] {
            let results = world
                .write_job_list([at_revision(revision, job("a", look))])
                .farm_run(&["--farm", URL], 0);
            assert_eq!(log_of(&results[0]), count);
        }
    });
}

#[test]
#[ignore = "slow"]
fn a_worker_whose_copy_has_another_tree_runs_nothing_and_says_so() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let _cluster = Cluster::of(&world, 1);
        world
            .write_job_list([logged_job("a", ":")])
            .farm_run(&["--farm", URL], 0);
        let theirs = "cd $WORLD/w0/.local/state/autocode/worker_*/repository";
        let commit = world.sh("git rev-parse HEAD");
        world.sh(&format!("{theirs}; git replace {} HEAD", commit.trim()));
        wait_for_exit(world.submit(&["--farm", URL]))
            .exits(2)
            .says("The worker w0 cannot run a job")
            .says("does not have the tree");
        assert_eq!(world.starts().len(), 1);
        world.sh(&format!("{theirs}; git replace -d {commit}"));
        world.farm_run(&["--farm", URL], 0);
    });
}

#[test]
#[ignore = "slow"]
fn a_broken_worker_stops_no_list_while_a_sound_one_is_busy_and_removes_no_projects_state() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let mut cluster = Cluster::of(&world, 1);
        let neighbour = "$WORLD/w0/.local/state/autocode/worker-api-0123456789";
        world.sh(&format!("mkdir -p {neighbour}; touch -t 200001010000 {neighbour}"));
        // Jobs reach the queue in any order. All three wait, so that one is left for the broken worker.
        let submitter = world
            .write_job_list(["a", "b", "c"].map(|id| logged_job(id, WAIT_FOR_RELEASE)))
            .submit(&["--farm", URL]);
        world.wait_for_starts(2);
        world.sh("mkdir -p $WORLD/w1/.local/state; touch $WORLD/w1/.local/state/autocode");
        cluster.add_worker();
        let complaints = || {
            fs::read_to_string(world.path("w1.log"))
                .unwrap()
                .matches("cannot run a job")
                .count()
        };
        wait_until("a third failure", || complaints() >= 3);
        world.release_jobs();
        wait_for_exit(submitter).exits(0);
        assert_eq!(column(&world.results(), "worker"), json!(["w0", "w0", "w0"]));
        world.sh(&format!("[ -d {neighbour} ]"));
    });
}

#[test]
fn a_set_up_that_fails_only_on_a_worker_gives_no_verdict_and_is_tried_again() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let _cluster = Cluster::of(&world, 1);
        world
            .write("prepare", r#"[ -z "$WORKER" ] || [ -e $WORLD/stage/go ]"#)
            .commit();
        let setup = format!("sh {}", world.path("project/prepare").display());
        let flags = [
            "--farm",
            URL,
            "--setup-command",
            &setup,
            "--test-command",
            "sh tests/add_test.sh",
        ];
        let stop = world.stops(&flags, "PAUSED_FARM_UNAVAILABLE");
        assert_mentions(&stop["stop_reason"], "passes here, but on the worker w0");
        world.release_jobs();
        world.follow_advice().exits(0);
        world.is("COMPLETE");
    });
}

#[test]
fn no_server_no_jetstream_and_wrong_credentials_are_each_named() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let mut cluster = Cluster::planned(&world);
        world.write_job_list([job("a", ":")]).write("src/add.sh", FIXED);
        let each_says = |url: &str, expected: &str| {
            for command in [
                "farm run ../jobs.jsonl",
                "farm worker",
                "farm status",
                "verify --test-command false",
            ] {
                let ran = world
                    .typed(&format!("autocode {command} --farm {url}"))
                    .exits(2)
                    .says(expected);
                assert!(!ran.stderr.contains("guess"));
            }
        };
        each_says("http://a:guess@127.0.0.1", "not the URL of a NATS server");
        each_says("nats://guess/more@127.0.0.1", "Percent-encode");
        each_says(URL, "No NATS server answers");
        cluster.server_flags = ["--user", "ada", "--pass", "right"].map(Into::into).into();
        cluster.start_server();
        each_says("nats://ada:guess@127.0.0.1", "refused the credentials");
        each_says("nats://ada:right@127.0.0.1", "nats-server -js");
        // A detached supervisor gets as far, so it was handed the URL's credentials.
        world
            .run(&["--detach", "--farm", "nats://ada:right@127.0.0.1"])
            .exits(0);
        world.autocode(&["watch"]).exits(2).says("nats-server -js");
        world.write(".autocode/config.toml", "farm = 'nats://ada:right@127.0.0.1'");
        wait_for_exit(world.submit(&[]))
            .exits(2)
            .says("agents and jobs can read this file");
    });
}

#[test]
fn a_run_over_tls_has_its_checks_run_by_a_worker_and_no_agent_job_or_file_gets_the_credentials() {
    in_pid_namespace(|| {
        let mut world = World::sealed();
        let openssl = which::which("openssl").unwrap();
        let make = format!(
            "{} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1",
            openssl.display()
        );
        world.sh(&format!(
            "cd $WORLD/stage; {make} -subj /CN=ca -keyout ../ca.key -out ca.pem; \
             {make} -subj /CN=farm -CA ca.pem -CAkey ../ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,IP:10.9.0.1 \
             -keyout own.key -out own.pem"
        ));
        let staged = |name: &str| world.path("stage").join(name).display().to_string();
        let ca = staged("ca.pem");
        let certificate = staged("own.pem");
        let key = staged("own.key");
        for (name, value) in [
            ("CA", &*ca),
            ("CERT", &certificate),
            ("KEY", &key),
            ("USER", "ada"),
            ("PASSWORD", "p@ss"),
        ] {
            world.env.push((format!("AUTOCODE_FARM_{name}"), value.into()));
        }
        let record_secrets = "{ env; cat $WORLD/stage/own.key; } >> $WORLD/stage/seen";
        let check = format!("{record_secrets}; {CHECK}");
        world.script(json!({
            "contract": contract_for(&["src"], &check),
            "builder": [{"sh": format!("{record_secrets}; {FIX}")}],
        }));
        let mut cluster = Cluster::planned(&world);
        let flags = ["--farm", "tls://ada:p%40ss@127.0.0.1", "--pass-env", "*"];
        assert_mentions(
            &world.stops(&flags, "PAUSED_FARM_UNAVAILABLE")["stop_reason"],
            "No NATS server answers",
        );
        assert_eq!(world.roles(), "");

        let server = [
            "--user",
            "ada",
            "--pass",
            "p@ss",
            "--tlsverify",
            "--tlscacert",
            &ca,
            "--tlscert",
            &certificate,
            "--tlskey",
            &key,
        ];
        cluster.server_flags.extend(server.map(Into::into));
        cluster.scheme = "tls://".into();
        cluster.start_server();
        cluster.add_worker();
        world.follow_advice().exits(0);
        let checks = world.is("COMPLETE")["evidence"]["check_replay"]["checks"].clone();
        assert_eq!(checks[0]["worker"], "w0");
        assert_eq!(checks[0]["command"], json!(check));
        let seen = fs::read_to_string(world.path("stage/seen")).unwrap();
        assert!(seen.contains("WORKER=0"));
        assert!(!seen.contains("AUTOCODE_FARM_"));
        assert!(!seen.contains("PRIVATE KEY"));
        world
            .typed("grep -rlE 'p(@|%40)ss' .git/autocode $HOME $WORLD/w0 $WORLD/stage")
            .exits(1);

        world.sh("cp $WORLD/stage/own.key key");
        world
            .typed("AUTOCODE_FARM_KEY=key autocode verify")
            .exits(2)
            .says("Move it out of the project");
        world
            .typed("unset AUTOCODE_FARM_CA; autocode farm status --farm tls://127.0.0.1")
            .exits(2)
            .says("TLS with");
    });
}
