//! The standing policy, and stopping and continuing a job.

use super::*;

/// Returns a turn that makes `calls` only once the test has created the file `stage/go`.
fn held_turn(calls: &[Value]) -> Value {
    with(
        turn(calls),
        json!({"/sh": "touch $WORLD/stage/asked; until [ -e $WORLD/stage/go ]; do sleep 0.01; done"}),
    )
}

/// Leaves a job in the background, in its first turn.
fn start_detached_job(world: &World) {
    let turns = json!([held_turn(&[python(MEAN_SCRIPT)]), last_turn()]);
    let output = run_command(world, "pendulum", turns).arg("--detach").output().unwrap();
    Ran::from(output).exits(0);
    world.wait_for("stage/asked");
}

/// Waits until the job has this status and its processes have ended. Returns the job.
fn wait_for(world: &World, status: &str) -> Value {
    wait_until(status, || {
        investigate(world, &["show"]).json()["status"] == status && other_processes().is_empty()
    });
    investigate(world, &["show"]).json()
}

#[test]
fn without_both_consents_the_run_is_sealed_and_no_model_is_called() {
    let world = pendulum_without_policy();
    let defaults = investigate(&world, &["policy", "pendulum"]).exits(0).json();
    assert_eq!(defaults["revision"], 0);
    for name in ALL_PERMISSIONS.split(' ') {
        assert_eq!(defaults["policy"][name], false, "{name}");
    }
    for setting in ["enabled=true", "enabled=false", "share_with_provider=true"] {
        set_policy(&world, setting);
        let run = Ran::from(run_command(&world, "pendulum", json!([last_turn()])).output().unwrap())
            .exits(0)
            .json();
        assert_eq!(run["id"], Value::Null);
        assert_eq!(text(&run["context"]["input_sha256"]["swings.csv"]).len(), 64);
        investigate(&world, &["start", text(&run["run_id"]), "--engine-command", "false"])
            .exits(2)
            .says("No model is called");
    }
    assert_eq!(world.requests().len(), 0);

    set_policy(&world, "enabled=true");
    let child = call("science_child_run", json!({"name": "x", "parameters": {}}));
    let fetch = call("literature_fetch", json!({"target": "http://127.0.0.1:9/"}));
    let describe = call("science_describe", json!({"path": "workflow/swings.csv"}));
    let job = assert_call_outcomes(
        &world,
        &[
            (python(MEAN_SCRIPT), "allow_generated_code is off"),
            (child, "allow_followup_runs"),
            (fetch, "online_research"),
            (describe, ""),
        ],
    );
    assert_eq!(job["policy_revision"], 4);
    let tools = world.handoffs("investigator")[0]["tools"].to_string();
    assert!(tools.contains("science_describe"));
    assert!(!tools.contains("science_python"));
}

#[test]
fn a_policy_is_changed_only_from_the_revision_that_was_seen_and_only_to_what_is_valid() {
    let world = pendulum();
    let change = |flags: &[&str]| investigate(&world, &[&["policy", "pendulum", "--set"], flags].concat());
    let changed = change(&[
        "allowed_domains=arxiv.org, doi.org",
        "--expected-revision",
        "1",
        "--as",
        "Lee",
    ])
    .exits(0)
    .json();
    assert_eq!(changed["actor"], "local, as Lee");
    assert_eq!(changed["policy"]["allowed_domains"], json!(["arxiv.org", "doi.org"]));
    change(&["enabled=false", "--expected-revision", "1"])
        .exits(2)
        .says("at revision 2");
    for (wrong, why) in [
        ("max_step=1", "unknown field"),
        ("max_steps=-1", "budgets.max_steps"),
        ("enabled=yes", "enabled"),
        ("allowed_domains=https://a", "bare name"),
    ] {
        change(&[wrong]).exits(2).says(why);
    }
    assert_eq!(investigate(&world, &["policy", "pendulum"]).json(), changed);
}

#[test]
fn a_revocation_stops_the_job_at_its_next_boundary() {
    in_pid_namespace(|| {
        let world = pendulum();
        start_detached_job(&world);
        set_policy(&world, "share_with_provider=false");
        world.sh("touch ../stage/go");
        assert_eq!(wait_for(&world, "revoked")["usage"]["steps"], 0);
        assert_job_status(investigate(&world, &["resume"]), "revoked");
        set_policy(&world, "share_with_provider=true");
        set_policy(&world, "allow_generated_code=false");
        assert_mentions(
            &assert_job_status(investigate(&world, &["resume"]), "complete")["errors"],
            "allow_generated_code is off",
        );
    });
}

#[test]
fn a_pause_keeps_the_turn_that_was_paid_for_and_a_cancellation_is_for_good() {
    in_pid_namespace(|| {
        let world = pendulum();
        start_detached_job(&world);
        investigate(&world, &["resume"]).exits(2).says("running already");
        let mut pause = world
            .command(AUTOCODE)
            .args(["investigate", "pause"])
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        let find_the_request = "grep -rq pause_asked .autocode/investigations/*/*/job/*/journal*";
        wait_until("the pause request to be recorded", || {
            world.typed(find_the_request).code == 0
        });
        world.sh("touch ../stage/go");
        assert!(pause.wait().unwrap().success());
        assert_eq!(wait_for(&world, "paused")["usage"]["provider_calls"], 1);
        assert_eq!(
            assert_job_status(investigate(&world, &["resume"]), "complete")["usage"]["provider_calls"],
            2
        );

        world.sh("rm ../stage/go ../stage/asked ../stage/requests.jsonl");
        start_detached_job(&world);
        investigate(&world, &["cancel"]).exits(0);
        wait_for(&world, "cancelled");
        investigate(&world, &["resume"]).exits(2).says("cancelled");
    });
}

#[test]
#[ignore = "slow"]
fn after_a_kill_at_any_commit_no_turn_and_no_finished_tool_is_repeated() {
    in_pid_namespace(|| {
        // With the clock in its result, a script that ran again would give another.
        let turns = json!([
            turn(&[python("import time; result = time.time_ns()"), python(MEAN_SCRIPT)]),
            last_turn()
        ]);
        for nth in 2..=11 {
            let world = pendulum();
            let killed = run_command(&world, "pendulum", turns.clone())
                .env("AUTOCODE_FAULT", format!("commit kill {nth} {nth}"))
                .output();
            assert_eq!(killed.unwrap().status.code(), None);
            let before = investigate(&world, &["show"]).json();
            assert_eq!(before["status"], "interrupted");
            let job = assert_job_status(investigate(&world, &["resume"]), "complete");
            assert_eq!(world.requests().len(), 2, "{nth}");
            assert_eq!(job["usage"]["steps"], 4, "{nth}");
            assert_eq!(job["errors"], json!([]), "{nth}");
            assert!(items(&job["analyses"]).starts_with(items(&before["analyses"])));
        }
        wait_until("every process to end", || other_processes().is_empty());
    });
}

#[test]
fn an_analysis_that_the_time_budget_cuts_off_stays_on_record() {
    let world = pendulum();
    set_policy(&world, "max_seconds=3");
    let job = run_until(
        &world,
        json!([turn(&[python("import time; time.sleep(100)")])]),
        "budget_exhausted",
    );
    assert_mentions(&job["analyses"][0]["code"], "sleep(100)");
    assert_mentions(&job["analyses"][0]["error"], "it was stopped");
}

#[test]
fn a_damaged_job_hides_no_other_and_holds_every_run_until_it_is_deleted() {
    let world = pendulum();
    let damaged = complete_after(&world, &[]);
    let sound = complete_after(&world, &[]);
    world.sh(&format!(
        "cd .autocode/investigations/*/*/job/{}; rm -f journal.sqlite-*; echo junk > journal.sqlite",
        text(&damaged["id"])
    ));
    assert_eq!(
        investigate(&world, &["list"]).exits(0).says("cannot read").json()["jobs"],
        json!([sound])
    );
    investigate(&world, &["delete", text(&damaged["run_id"])])
        .exits(2)
        .says("A damaged job may depend");
    for key in ["id", "run_id"] {
        investigate(&world, &["delete", text(&damaged[key])]).exits(0);
    }
}

#[test]
fn an_overload_and_a_rate_limit_are_waited_out_within_one_turn_and_their_tokens_count() {
    let world = pendulum();
    let usage = json!({"type": "usage", "input_tokens": 500_000, "output_tokens": 0});
    let limit = json!({"type": "error", "kind": "rate_limit", "retry_after_seconds": 0});
    let limited = with(failing("rate_limit"), json!({"/events": [usage, limit]}));
    let job = run_until(&world, json!([overloaded(), limited, last_turn()]), "complete");
    assert_eq!(job["usage"]["provider_calls"], 1);
    assert!(job["usage"]["tokens"].as_u64() >= Some(500_000));
    assert_eq!(world.handoffs("investigator").len(), 3);
}

#[test]
fn retries_are_bounded() {
    let world = pendulum();
    let job = run_until(
        &world,
        json!([{"answer": "I would rather not."}, turn(&[]), {"answer": null}]),
        "failed",
    );
    assert_eq!(job["usage"]["provider_calls"], 3);
    assert_eq!(items(&job["errors"]).len(), 3);
    assert!(job["usage"]["tokens"].as_u64() > Some(3000));
    let world = pendulum().with_fault("step panic 1 99");
    assert_mentions(
        &run_until(&world, json!([last_turn()]), "failed")["stop_reason"],
        "died 4 times",
    );
}

#[test]
fn a_workflow_that_is_wrong_or_fails_is_refused_and_leaves_nothing() {
    let world = pendulum_without_policy();
    let sound = world.read("pendulum/workflow.toml");
    for (old, new, why) in [
        ("\"report.json\"", "\"../report.json\"", "within the workflow's folder"),
        (
            "\"swings.csv\"",
            "\"absent.csv\"",
            "the input absent.csv is not a regular file",
        ),
        ("\"holdout\"", "\"secret\"", "unknown variant"),
        ("1.0", "nan", "finite number"),
        ("python3 fit.py", "cat later.csv", "No such file"),
        (
            "python3 fit.py",
            "ln -s /etc/passwd report.json",
            "no regular file report.json",
        ),
    ] {
        world.write("pendulum/workflow.toml", sound.replace(old, new));
        investigate(&world, &["run", "pendulum"]).exits(2).says(why);
    }
    world
        .write(
            "pendulum/workflow.toml",
            format!("\u{feff}{}", sound.replace('\n', "\r\n")),
        )
        .sh("cp pendulum/later.csv pendulum/copy");
    investigate(&world, &["run", "pendulum"])
        .exits(2)
        .says("is a copy of the holdout");
    assert_eq!(
        world.sh("ls .git/autocode/investigations/objects; rm pendulum/copy"),
        ""
    );
    let run = investigate(&world, &["run", "pendulum", "--param", "exponent=0.5"])
        .exits(0)
        .json();
    assert_eq!(run["context"]["parameters"]["exponent"], 0.5);
}

#[test]
fn a_turn_counts_against_the_cap_once_however_many_follow_it() {
    let world = pendulum();
    let spends = r#"echo '{"type": "usage", "cost_usd": 0.3}' > /proc/$PPID/fd/1; sleep 2.5"#;
    let plan = with(
        turn(&[call("investigate_plan", json!({"steps": ["Think."]}))]),
        json!({"/events": [{"type": "usage", "cost_usd": 0.45}]}),
    );
    let mut command = run_command(
        &world,
        "pendulum",
        json!([plan, with(last_turn(), json!({"/sh": spends}))]),
    );
    let job = assert_job_status(
        command.args(["--max-cost-usd", "1"]).output().unwrap().into(),
        "complete",
    );
    assert_eq!(job["usage"]["provider_calls"], 2);
    assert_eq!(job["errors"], json!([]));
}

#[test]
fn the_cap_on_cost_ends_a_job_and_its_cost_is_on_record() {
    let world = pendulum();
    let plan = turn(&[call("investigate_plan", json!({"steps": ["Think."]}))]);
    let under_a_cap = |step: &Value, flags: &[&str]| {
        let mut command = run_command(&world, "pendulum", json!([step]));
        command.args(["--max-cost-usd", "1"]).args(flags);
        assert_job_status(command.output().unwrap().into(), "budget_exhausted")
    };
    let job = under_a_cap(
        &with(plan.clone(), json!({"/events": [{"type": "usage", "cost_usd": 0.75}]})),
        &[],
    );
    assert_eq!(job["usage"]["cost_usd"], json!(1.5));
    assert_eq!(job["usage"]["provider_calls"], 2);
    world.autocode(&["investigate", "show"]).says("Cost $1.50");

    let spends_and_goes_on = r#"echo '{"type": "usage", "cost_usd": 3}' > /proc/$PPID/fd/1; sleep 50"#;
    let job = under_a_cap(&with(plan.clone(), json!({"/sh": spends_and_goes_on})), &[]);
    assert_mentions(&job["errors"], "stopped at the cap on cost");

    assert_mentions(&under_a_cap(&plan, &[])["stop_reason"], "a turn has no price");
    assert_eq!(
        under_a_cap(&plan, &["--unpriced-usd", "0.25"])["usage"]["unpriced_calls"],
        4
    );
}
