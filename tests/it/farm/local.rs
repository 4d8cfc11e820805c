//! `farm run` with no server.

use nix::mount::{MsFlags, mount, umount};
use nix::sys::signal::Signal;

use super::*;

#[test]
fn each_job_has_its_revision_in_a_clean_contained_tree_whatever_the_last_one_did() {
    let mut world = World::sealed();
    world.env.push(("API_TOKEN".into(), "hush".into()));
    std::os::unix::fs::symlink(PYTHON, world.path("bin/python")).unwrap();
    world.write("v", "one\n").commit();
    world.write("v", "two\n").commit();
    world.write("v", "dirty\n").sh("echo private > $HOME/diary");
    let map = r#"python -c 'import mmap; f = open("v", "r+b"); mmap.mmap(f.fileno(), 0)[0] = 88'"#;
    let tree_changes = [
        "echo x >> v",
        "rm -r src",
        "touch tests/new",
        "chmod +x v",
        "mv v w",
        "mkdir d; ln v d/v; echo x > d/v; rm -r d",
        "ln v w; echo x > w",
        "ln v w; echo x > w; rm w",
        "ln v w; echo x > w; touch y; mv y w",
        "mkdir -p d/e; touch d/e/new",
        "chmod 0 tests",
        map,
    ];
    let look = "cat v src/add.sh; git status --porcelain --ignored; ls tests; cat ~/diary 2>&-; echo $API_TOKEN";
    let pairs = tree_changes
        .iter()
        .enumerate()
        .flat_map(|(n, change)| [job(&format!("s{n}"), change), job(&format!("t{n}"), look)]);
    let revisions = [
        at_revision("HEAD~", job("a", "cat v")),
        at_revision("main", job("b", "cat v; exit 7")),
        at_revision("HEAD~", job("c", "cat v")),
    ];
    let results = world
        .write_job_list(revisions.into_iter().chain(pairs))
        .farm_run(&["--jobs", "1"], 1);

    assert_eq!(
        Vec::from_iter(results[..3].iter().map(log_of)),
        ["one\n", "two\n", "one\n"]
    );
    assert_eq!(column(&results[..3], "exit_code"), json!([0, 7, 0]));
    assert_eq!(results[1]["source"], world.sh("git rev-parse HEAD^{tree}").trim());
    for result in &results[3..] {
        assert_eq!(result["exit_code"], 0, "{results:#?}");
        assert_eq!(result["timed_out"], false, "{results:#?}");
    }
    let clean = format!("dirty\n{}add_test.sh\n\n", world.read("src/add.sh"));
    assert_eq!(
        Vec::from_iter(results[3 + tree_changes.len()..].iter().map(log_of)),
        vec![clean; tree_changes.len()]
    );
    assert_eq!(
        world.sh("git status --porcelain; git for-each-ref refs/autocode"),
        " M v\n"
    );
}

#[test]
fn jobs_are_grouped_by_revision_and_a_slot_that_only_gains_files_costs_no_git() {
    let mut world = World::sealed();
    world.write("v", "new").commit();
    world.env.push(("AUTOCODE_LOG".into(), "debug".into()));
    let git_calls = |count: usize| {
        world.write_job_list((0..count).map(|n| {
            at_revision(
                ["HEAD", "HEAD~"][n % 2],
                job(&n.to_string(), "cat src/add.sh > src/new"),
            )
        }));
        wait_for_exit(world.submit(&["--jobs", "1"]))
            .exits(0)
            .stderr
            .matches(" tool ")
            .count()
    };
    git_calls(2);
    assert!(git_calls(2) > 0);
    assert_eq!(git_calls(2), git_calls(12));
}

#[test]
fn no_more_run_at_once_than_there_are_slots() {
    let world = World::sealed();
    world.write_job_list((0..6).map(|n| {
        logged_job(
            &n.to_string(),
            &format!("{WAIT_FOR_RELEASE}; echo end >> $WORLD/stage/starts"),
        )
    }));
    let submitter = world.submit(&["--jobs", "3"]);
    world.wait_for_starts(3);
    let status = world.autocode(&["farm", "status", "--json"]).exits(0).json();
    assert_eq!(status["in_use"], 3);
    assert_eq!(status["job_lists"][0]["state"], "running");
    world
        .autocode(&["farm", "run", "../jobs.jsonl", &world.allowances[0]])
        .exits(2)
        .says("Another autocode is running");
    world.release_jobs();
    wait_for_exit(submitter).exits(0).says("6 passed");
    assert_eq!(most_at_once(&world), 3);
}

/// Returns the largest number of jobs that ran at the same time. Each job must log `end` as it finishes.
fn most_at_once(world: &World) -> i32 {
    let mut running = 0;
    let mut counts = Vec::new();
    for line in world.starts() {
        running += if line == "end" { -1 } else { 1 };
        counts.push(running);
    }
    counts.into_iter().max().unwrap()
}

#[test]
fn on_a_disk_that_is_nearly_full_jobs_take_turns() {
    in_pid_namespace(|| {
        let world = World::sealed();
        let flags = MsFlags::empty();
        world.sh("mkdir $HOME/.local");
        mount(
            Some("tmpfs"),
            &world.path("home/.local"),
            Some("tmpfs"),
            flags,
            Some("size=64m"),
        )
        .unwrap();
        fs::write(world.path("home/.local/junk"), vec![1; 61 << 20]).unwrap();
        world.write_job_list((0..4).map(|n| logged_job(&n.to_string(), "sleep 0.1; echo end >> $WORLD/stage/starts")));
        world.farm_run(&["--jobs", "4"], 0);
        assert_eq!(most_at_once(&world), 1);
        umount(&world.path("home/.local")).unwrap();
    });
}

#[test]
fn a_wrong_file_is_refused_whole_with_its_line_and_one_saved_on_windows_is_not() {
    let world = World::sealed();
    let good = logged_job("a", ":").to_string();
    let long = job("b", &"x".repeat(200_000)).to_string();
    for (second, expected) in [
        (&br#"{"id": "b", "command": "#[..], "line 3: EOF while parsing"),
        (br#"{"id": "b"}"#, "line 3: missing field `command`"),
        (br#"["b", ":"]"#, "line 3: it is not a JSON object"),
        (
            br#"{"id": "a", "command": ":"}"#,
            "line 3: duplicate id \"a\", which line 1 has too",
        ),
        (
            br#"{"id": "b", "command": ":", "revision": "nope"}"#,
            "line 3: nope names no commit here",
        ),
        (
            br#"{"id": "b", "command": ":", "revision": "--all"}"#,
            "line 3: --all names no commit here",
        ),
        (
            br#"{"id": "b", "command": ":", "timeout_seconds": -1}"#,
            "line 3: timeout_seconds must be",
        ),
        (br#"{"id": "b", "command": " "}"#, "line 3: its command is empty"),
        (
            br#"{"id": "b", "command": "a\u0000"}"#,
            "line 3: its command holds a NUL",
        ),
        (b"{\"id\": \"\xe9\"}", "line 3: it is not UTF-8"),
        (long.as_bytes(), "line 3: it is longer than 100 KiB"),
    ] {
        fs::write(world.path("jobs.jsonl"), [good.as_bytes(), b"\n\n", second].concat()).unwrap();
        wait_for_exit(world.submit(&[])).exits(2).says(expected);
    }
    wait_for_exit(world.write_job_list([]).submit(&[]))
        .exits(2)
        .says("it has no jobs");
    wait_for_exit(
        world
            .write_job_list([job("a", ":")])
            .submit(&["--junit", "missing/out.xml"]),
    )
    .exits(2)
    .says("cannot write");
    wait_for_exit(world.submit(&["--repeat", "2000000"]))
        .exits(2)
        .says("more than 1000000 runs");
    assert!(world.starts().is_empty());

    let saved = format!("\u{feff}{good}\r\n \r\n{{\"id\": 7, \"command\": \":\", \"revision\": null, \"note\": 1}}");
    fs::write(world.path("jobs.jsonl"), saved).unwrap();
    assert_eq!(column(&world.farm_run(&[], 0), "id"), json!(["7", "a"]));
}

#[test]
fn a_job_that_passes_a_limit_fails_alone_and_leaves_nothing() {
    in_pid_namespace(|| {
        let world = World::sealed();
        world.write_job_list([
            job(
                "crowd",
                "n=0; while [ $n -lt 80 ]; do sleep 50 & n=$((n + 1)); done; wait",
            ),
            job("feint", "echo 'bwrap: it is broken'; exit 1"),
            job("flood", "yes"),
            with(job("slow", "sleep 50"), json!({"/timeout_seconds": 0.2})),
            job(
                "within",
                "n=0; while [ $n -lt 39 ]; do sleep 1 & n=$((n + 1)); done; wait",
            ),
        ]);
        let results = world.farm_run(&["--max-check-processes", "40", "--jobs", "5"], 1);
        let reasons = [
            "stopped: it had more than 40 processes",
            "exit 1",
            "stopped: it printed more than 16 MiB",
            "timed out",
        ];
        assert_eq!(column(&results[..4], "reason"), json!(reasons));
        assert_eq!(column(&results, "exit_code"), json!([null, 1, null, null, 0]));
        assert_eq!(column(&results, "timed_out"), json!([false, false, false, true, false]));
        assert!(fs::metadata(text(&results[2]["log"])).unwrap().len() < 17 << 20);
        assert_eq!(other_processes(), [""; 0]);
    });
}

#[test]
fn repeats_tell_a_flaky_job_from_a_failing_one_and_junit_holds_any_text() {
    let world = World::sealed();
    let flaky = "echo >> $WORLD/stage/count; [ $(grep -c '' $WORLD/stage/count) != 2 ] || { echo second; exit 4; }";
    world.write_job_list([
        job("<a & \"b\">\u{1b}", r"printf ']]>\001\357\277\277'; exit 1"),
        job("flaky", flaky),
        job("sound", ":"),
    ]);
    let flags = ["--repeat", "3", "--jobs", "1", "--junit", "../out.xml"];
    let results = world.farm_run(&flags, 1);
    assert_eq!(column(&results, "passes"), json!([0, 2, 3]));
    assert_eq!(column(&results, "flaky"), json!([false, true, false]));
    assert_eq!(results[1]["exit_code"], 4);
    assert_eq!(log_of(&results[1]), "second\n");

    let xml = fs::read_to_string(world.path("out.xml")).unwrap();
    let report = roxmltree::Document::parse(&xml).unwrap();
    let cases = report.descendants().filter(|node| node.has_tag_name("testcase"));
    let failure = |case: roxmltree::Node| Some(case.first_element_child()?.attribute("message")?.to_owned());
    let cases: Vec<_> = cases
        .map(|case| json!([case.attribute("name"), failure(case)]))
        .collect();
    let expected = json!([
        ["<a & \"b\">\u{fffd}", "exit 1 in 3 of 3 runs"],
        ["flaky", "exit 4 in 1 of 3 runs"],
        ["sound", null]
    ]);
    assert_eq!(json!(cases), expected);

    world.sh("rm $WORLD/stage/count");
    let told = world
        .autocode(&[&["farm", "run", "../jobs.jsonl", &world.allowances[0]], &flags[..4]].concat())
        .exits(1);
    let told = told
        .says("flaky flaky (exit 4 in 1 of 3 runs)")
        .says("1 passed, 1 failed, 1 flaky");
    assert!(!told.stdout.contains('\u{1b}'));
}

#[test]
fn a_list_that_was_killed_interrupted_or_paused_goes_on_without_redoing_a_finished_job() {
    in_pid_namespace(|| {
        let world = World::sealed();
        world.write_job_list([
            logged_job("a", "exit 1"),
            logged_job("b", ":"),
            logged_job("c", WAIT_FOR_RELEASE),
            logged_job("d", ":"),
        ]);
        // The round with no signal is stopped by `autocode pause`.
        let stops = [Some(Signal::SIGKILL), Some(Signal::SIGINT), None];
        for (round, stop) in stops.into_iter().enumerate() {
            let submitter = world.submit(&["--jobs", "1", "--junit", "../out.xml"]);
            world.wait_for_starts(3 + round);
            match stop {
                Some(stop) => signal(&submitter, stop),
                None => {
                    let told = world
                        .autocode(&["pause", "--json"])
                        .exits(0)
                        .says("`farm run` is stopping")
                        .json();
                    crate::release::has_shape("pause-of-a-farm-run", &[told]);
                }
            }
            let ran = wait_for_exit(submitter);
            if stop != Some(Signal::SIGKILL) {
                ran.exits(2).says("2 not finished").says("give the same command again");
                let junit = fs::read_to_string(world.path("out.xml")).unwrap();
                assert!(junit.contains("2 job(s) did not finish"));
            }
            wait_until("the end of every process", || other_processes().is_empty());
        }
        world.release_jobs();
        assert_eq!(
            column(&world.farm_run(&["--jobs", "1"], 1), "exit_code"),
            json!([1, 0, 0, 0])
        );
        assert_eq!(world.starts().concat(), "abccccd");
        // A finished list is not continued.
        world.farm_run(&["--jobs", "1"], 1);
        assert_eq!(world.starts().concat(), "abccccdabcd");
    });
}

#[test]
fn a_continued_list_keeps_no_result_for_a_revision_that_has_moved() {
    let world = World::sealed();
    world.write_job_list([
        at_revision("HEAD", logged_job("a", ":")),
        logged_job("b", "cat new"),
        logged_job("c", WAIT_FOR_RELEASE),
    ]);
    let submitter = world.submit(&["--jobs", "1"]);
    world.wait_for_starts(3);
    signal(&submitter, Signal::SIGTERM);
    wait_for_exit(submitter).exits(2);
    world.write("new", "").release_jobs();
    assert_eq!(
        column(&world.farm_run(&["--jobs", "1"], 0), "id"),
        json!(["a", "b", "c"])
    );
    assert_eq!(world.starts().concat(), "abcbc");
}

#[test]
fn a_continued_list_sees_an_edit_in_a_submodule_and_not_its_own_report() {
    let world = World::sealed();
    world.add_submodule().commit();
    world
        .write("lib/file", "dirty\n")
        .write_job_list([logged_job("a", "cat lib/file"), logged_job("b", WAIT_FOR_RELEASE)]);
    let flags = ["--jobs", "1", "--junit", "report.xml"];
    for starts in [2, 3] {
        let submitter = world.submit(&flags);
        world.wait_for_starts(starts);
        signal(&submitter, Signal::SIGTERM);
        wait_for_exit(submitter).exits(2);
    }
    world.write("lib/file", "broken\n").release_jobs();
    assert_eq!(log_of(&world.farm_run(&flags, 0)[0]), "broken\n");
    assert_eq!(world.starts().concat(), "abbab");
}

#[test]
fn nothing_stays_in_the_folder_of_a_submodule_that_is_gone_or_not_initialised() {
    let world = World::sealed();
    world.add_submodule().commit();
    world.sh("git tag with; git rm -q --cached lib; git commit -qm Without; git tag without; git reset -q with");
    let flags = ["--jobs", "1"];
    let moved = [
        at_revision("with", job("a", "cat lib/file")),
        at_revision("without", job("b", "[ ! -e lib ]")),
    ];
    assert_eq!(log_of(&world.write_job_list(moved).farm_run(&flags, 0)[0]), "inner\n");
    world.sh("rm -rf lib; mkdir lib");
    let results = world
        .write_job_list([job("a", "touch lib/left"), job("b", "ls -A lib")])
        .farm_run(&flags, 0);
    assert_eq!(log_of(&results[1]), "");
}

#[test]
fn results_that_do_not_fit_on_the_disk_are_no_success() {
    let world = World::sealed();
    world.write_job_list([job("a", ":")]);
    world
        .typed("autocode farm run ../jobs.jsonl --json > /dev/full")
        .exits(2)
        .says("Some of the output is lost");
}

#[test]
fn a_job_whose_actor_panics_starts_again_until_the_ceiling() {
    let world = World::sealed().with_fault("job panic 1 2");
    assert_eq!(
        world
            .write_job_list([job("a", ":"), job("b", ":")])
            .farm_run(&[], 0)
            .len(),
        2
    );
    let world = World::sealed().with_fault("job panic 1 99");
    wait_for_exit(world.write_job_list([job("a", ":")]).submit(&[]))
        .exits(2)
        .says("The runner failed 4 times");
}

#[test]
fn with_no_sandbox_jobs_run_only_on_request_and_still_start_clean() {
    let mut world = World::sealed().without_any_sandbox();
    let change = "git rm -q --cached src/add.sh";
    let results = world
        .write_job_list([job("a", change), job("b", "git status --porcelain")])
        .farm_run(&["--jobs", "1"], 0);
    assert_eq!(log_of(&results[1]), "");
    world.allowances.clear();
    wait_for_exit(world.submit(&[]))
        .exits(2)
        .says("Jobs cannot be contained");
}
