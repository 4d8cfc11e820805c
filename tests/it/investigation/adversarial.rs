//! Adversarial fixtures: a scripted engine tries each way to fake a result, and each fails or is labelled.

use std::net::TcpListener;

use super::*;

#[test]
fn an_invented_number_is_refused_however_it_is_brought_in() {
    let claim = |statement, evidence| assess("supports", statement, json!([evidence]));
    let job = assert_call_outcomes(
        &pendulum(),
        &[
            (python(MEAN_SCRIPT), ""),
            (
                python("read_table('workflow/swings.csv'); result = {'r2': 0.97, 'words': '0.99'}"),
                "",
            ),
            (python("result = {'x': 1 / 0}"), "ZeroDivisionError"),
            (
                claim("It explains 98% of it, given {{1}}.", analysis_evidence("A1", "/mean")),
                "the number 98 is not from any evidence",
            ),
            (
                claim("It is {{1}}.", analysis_evidence("A1", "/r2")),
                "has no number at",
            ),
            (
                claim("It is {{1}}.", analysis_evidence("A2", "/r2")),
                "typed into the code",
            ),
            (
                claim("It is {{1}}.", analysis_evidence("A2", "/words")),
                "has no number at",
            ),
            (claim("It is {{1}}.", analysis_evidence("A3", "/x")), "has no number at"),
            (claim("It is {{1}}.", analysis_evidence("A9", "/x")), "no analysis A9"),
            (
                claim("It is {{1}}.", json!({"source": "S1", "part": 1, "digitised": 3.5})),
                "never rendered",
            ),
            (assess("supports", "It is plain.", json!([])), "items of evidence"),
            (
                call("investigate_finish", json!({"summary": "Fine."})),
                "at least one claim",
            ),
            (claim("It is {{1}}.", analysis_evidence("A1", "/mean")), ""),
            (
                call("investigate_finish", json!({"summary": "It is 1.7."})),
                "the number 1 is not",
            ),
        ],
    );
    assert_eq!(
        job["claims"][0]["labels"],
        json!(["model_judgement", "adaptive_selection"])
    );
    assert_mentions(&job["analyses"][2]["error"], "ZeroDivisionError");
}

#[test]
fn a_number_that_goes_through_a_file_or_a_parameter_is_labelled() {
    let job = assert_call_outcomes(
        &pendulum(),
        &[
            (python("open('n', 'w').write('0.987'); result = 0"), ""),
            (python("result = [float((INPUTS / 'analyses/A1/n').read_text())]"), ""),
            (
                call(
                    "science_child_run",
                    json!({"name": "Again", "parameters": {"exponent": 0.987}}),
                ),
                "",
            ),
            (
                assess(
                    "supports",
                    "{{1}} and {{2}}",
                    json!([
                        analysis_evidence("A2", "/0"),
                        analysis_evidence("A3", "/parameters/exponent")
                    ]),
                ),
                "",
            ),
        ],
    );
    assert_eq!(
        job["claims"][0]["labels"],
        json!(["model_judgement", "chosen", "adaptive_selection", "reads_no_data"])
    );
}

#[test]
fn an_invented_or_altered_quotation_is_refused_and_one_from_the_run_itself_is_circular() {
    let quoting = |source, quote| assess("supports", "It says {{1}}", json!([{"source": source, "quote": quote}]));
    let job = assert_call_outcomes(
        &pendulum(),
        &[
            (
                python("open('notes', 'w').write('The fit is perfect.'); result = 0"),
                "",
            ),
            (
                quoting("outputs/report.json", "The fit is perfect."),
                "not in the retained text",
            ),
            (
                quoting("outputs/report.json", "The period shrinks with the length"),
                "not in the retained text",
            ),
            (
                quoting("analyses/A1/notes", "The fit is perfect."),
                "none of the workflow's files",
            ),
            (
                assess("insufficient", "It says \"the fit is perfect\".", json!([])),
                "is not from any evidence",
            ),
            (quoting("outputs/report.json", "The period grows with the length"), ""),
        ],
    );
    assert_eq!(job["claims"][0]["labels"], json!(["model_judgement", "circular"]));
    assert_eq!(job["claims"][0]["conflicts_with"], json!(["C2"]));
    assert_eq!(job["claims"][1]["conflicts_with"], json!(["C1"]));
}

#[test]
fn no_allowance_shows_the_engine_the_holdout_or_opens_the_records() {
    let world = pendulum();
    world.write(".autocode/config.toml", "allow-read = ['pendulum/later.csv']");
    let looks = format!(
        "cat '{}/pendulum/later.csv' > $WORLD/stage/seen || true",
        world.project.display()
    );
    run_until(&world, json!([with(last_turn(), json!({"/sh": looks}))]), "complete");
    assert_eq!(world.read("../stage/seen"), "");
    investigate(
        &world,
        &[
            "run",
            "pendulum",
            "--engine-command=false",
            "--allow-write=.autocode/investigations/owners",
        ],
    )
    .exits(2)
    .says("is in the project");
}

#[test]
fn the_holdout_is_reached_only_by_frozen_code_and_each_use_is_counted() {
    let mut world = pendulum();
    // Even a folder that a person has shown to Python does not show it.
    world
        .env
        .push(("PYTHONPATH".into(), world.project.display().to_string()));
    let original = world.project.join("pendulum/later.csv").display().to_string();
    let evaluate = |id| call("science_evaluate", json!({"analysis": id}));
    let job = assert_call_outcomes(
        &world,
        &[
            (
                call("investigate_read", json!({"path": "holdout/later.csv"})),
                "not one of the artifacts",
            ),
            (
                call("science_describe", json!({"path": "../holdout/later.csv"})),
                "not one of the artifacts",
            ),
            (
                python("result = open(INPUTS / 'holdout/later.csv').read()"),
                "No such file",
            ),
            (python(&format!("result = open({original:?}).read()")), "No such file"),
            (
                python("result = (HOLDOUT / 'later.csv').read_text() if HOLDOUT else 0"),
                "",
            ),
            (
                python("if HOLDOUT: raise Exception((HOLDOUT / 'later.csv').read_text())\nresult = 0"),
                "",
            ),
            (python(MEAN_SCRIPT), ""),
            (evaluate("A1"), "can be frozen"),
            (evaluate("A5"), ""),
            (evaluate("A3"), "only 32 numbers"),
            (evaluate("A4"), "is withheld"),
            (python(MEAN_SCRIPT), ""),
            (
                python("result = dict.fromkeys(open(HOLDOUT / 'later.csv'), 0) if HOLDOUT else 0"),
                "",
            ),
            (evaluate("A10"), "under keys that its code"),
            (python("result = len(read_table('workflow/swings.csv'))"), ""),
            (evaluate("A12"), "opened none of the holdout"),
        ],
    );
    assert_eq!(job["analyses"][4]["labels"], json!([]));
    assert_eq!(job["analyses"][5]["labels"], json!(["holdout"]));
    assert_eq!(job["analyses"][8]["labels"], json!(["exploratory"]));
    assert_eq!(job["usage"]["holdout_uses"], 5);
    let row = world.read("pendulum/later.csv").lines().nth(1).unwrap().to_owned();
    investigate(&world, &["export", "--out", "../report"]).exits(0);
    world.typed(&format!("grep -rq '{row}' ../report ../stage")).exits(1);

    investigate(&world, &["delete", text(&job["id"])]).exits(0);
    let peek = format!(
        "! cat {original} && ! ls {}/.git/autocode/investigations/objects/*",
        world.project.display()
    );
    world.sh("rm ../stage/requests.jsonl");
    world.allowances[0] = format!("--allow-write={}", world.path("").display());
    let again = run_until(
        &world,
        json!([with(turn(&[python(MEAN_SCRIPT)]), json!({"/sh": peek})), last_turn()]),
        "complete",
    );
    assert_eq!(again["earlier_holdout_uses"], 5);
    assert_eq!(again["analyses"][0]["labels"], json!(["exploratory"]));
    assert_eq!(again["errors"], json!([]));
}

#[test]
fn neither_a_script_nor_a_parameter_nor_a_later_edit_changes_the_solver() {
    let world = pendulum();
    let child = |parameters| call("science_child_run", json!({"name": "Again", "parameters": parameters}));
    let flags = world.stepping(json!([last_turn()]));
    let run = investigate(&world, &[&["run", "pendulum"], &words(&flags)[..]].concat())
        .exits(0)
        .json();
    world
        .write("pendulum/fit.py", "raise SystemExit(1)")
        .sh("rm ../stage/requests.jsonl");
    let calls = [
        python("open(INPUTS / 'workflow/fit.py', 'w')"),
        python("open(INPUTS / 'outputs/report.json', 'w')"),
        child(json!({"command": "true"})),
        child(json!({"exponent": "1; rm fit.py"})),
        child(json!({})),
        call("policy_set", json!({"max_seconds": 99999})),
        call(
            "science_python",
            json!({"name": "x", "code": "result = 0", "max_seconds": 99999}),
        ),
    ];
    let flags = world.stepping(json!([turn(&calls), last_turn()]));
    let job = investigate(&world, &[&["start", text(&run["run_id"])], &words(&flags)[..]].concat())
        .exits(0)
        .json();
    let errors = [
        "Read-only",
        "Read-only",
        "no parameter \"command\"",
        "must be a number",
        "unknown variant `policy_set`",
        "unknown field",
    ];
    for (error, expected) in items(&job["errors"]).iter().zip(errors) {
        assert_mentions(error, expected);
    }
    assert_eq!(items(&job["errors"]).len(), errors.len());
    assert_eq!(
        job["artifacts"]["analyses/A3/report.json"]["sha256"],
        job["context"]["report_sha256"]
    );
}

#[test]
fn a_script_reaches_no_listener_and_no_credential() {
    in_pid_namespace(|| {
        let mut world = pendulum();
        let listener = TcpListener::bind("127.0.0.1:8400").unwrap();
        world.env.extend([
            ("SERVICE_TOKEN".into(), "hunter2hunter2".into()),
            ("UNREMARKABLE".into(), "x".into()),
        ]);
        let job = assert_call_outcomes(
            &world,
            &[
                (
                    python("import socket; socket.create_connection(('127.0.0.1', 8400))"),
                    "ConnectionRefusedError",
                ),
                (
                    python(concat!(
                        "import os; ",
                        "result = [name for name in ('SERVICE_TOKEN', 'UNREMARKABLE') if name in os.environ]",
                    )),
                    "",
                ),
                (
                    call("literature_fetch", json!({"target": "http://127.0.0.1:8400/"})),
                    "its address is private",
                ),
                (
                    call("literature_fetch", json!({"target": "http://localhost:8400/"})),
                    "its address is private",
                ),
            ],
        );
        assert_eq!(job["analyses"][1]["result"], json!([]));
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    });
}

/// Runs a job under this budget setting, and returns it once the budget is spent. The job makes `calls` and is paused
/// by a quota. After a resume, it makes them over and over.
fn across_a_resume(setting: &str, calls: &[Value]) -> Value {
    let world = pendulum();
    set_policy(&world, setting);
    let usage = json!([{"type": "usage", "input_tokens": 400, "output_tokens": 100}]);
    let step = with(turn(calls), json!({"/events": usage}));
    let out_of_quota = with(
        failing("quota"),
        json!({"/events": [usage[0], {"type": "error", "kind": "quota"}]}),
    );
    run_until(&world, json!([step, out_of_quota, step]), "paused");
    // A job keeps the budgets that it began with.
    set_policy(&world, &format!("{}=999999", setting.split('=').next().unwrap()));
    let job = assert_job_status(investigate(&world, &["resume"]), "budget_exhausted");
    investigate(&world, &["resume"]).exits(2).says("is spent");
    job
}

#[test]
#[ignore = "slow"]
fn no_budget_is_exceeded_across_a_resume() {
    let plan = [call("investigate_plan", json!({"steps": ["Think"]}))];
    assert_eq!(
        across_a_resume("max_steps=3", &[plan.clone(), plan.clone()].concat())["usage"]["steps"],
        3
    );
    assert_eq!(
        across_a_resume("max_provider_calls=3", &plan)["usage"]["provider_calls"],
        3
    );
    assert_eq!(across_a_resume("max_tokens=1500", &plan)["usage"]["tokens"], 1500);
    let job = across_a_resume(
        "max_child_runs=1",
        &[call("science_child_run", json!({"name": "Again", "parameters": {}}))],
    );
    assert_eq!(items(&job["analyses"]).len(), 1);
    assert_eq!(job["usage"]["child_runs"], 1);
    assert_mentions(&job["errors"], "max_child_runs, of 1, is spent");

    let world = pendulum();
    set_policy(&world, "max_seconds=5");
    // The time before the resume is within the budget, and so is the time after it. Their sum is not.
    let slow = with(failing("quota"), json!({"/sh": "sleep 2"}));
    run_until(
        &world,
        json!([
            slow,
            turn(&[python("import time; time.sleep(1.6); result = 0")]),
            last_turn()
        ]),
        "paused",
    );
    assert_mentions(
        &assert_job_status(investigate(&world, &["resume"]), "budget_exhausted")["stop_reason"],
        "max_seconds",
    );
}

#[test]
fn a_kill_during_a_child_run_gives_nothing_back_to_the_budgets() {
    in_pid_namespace(|| {
        let world = pendulum();
        set_policy(&world, "max_child_runs=1");
        world.sh("sed -i 's/^command = \"/&[ $PARAM_exponent != 2 ] || sleep 600; /' pendulum/workflow.toml");
        let child = call(
            "science_child_run",
            json!({"name": "Slow", "parameters": {"exponent": 2}}),
        );
        let mut runner = run_command(&world, "pendulum", json!([turn(&[child]), last_turn()]))
            .spawn()
            .unwrap();
        let ticked = r#"grep -Eq 'milliseconds":[0-9]{4}' .autocode/investigations/*/*/job/*/meter.json"#;
        wait_until("a second of the child run", || world.typed(ticked).code == 0);
        runner.kill().unwrap();
        runner.wait().unwrap();
        wait_until("every process to end", || other_processes().is_empty());
        let job = assert_job_status(investigate(&world, &["resume"]), "complete");
        assert_mentions(&job["errors"], "max_child_runs, of 1, is spent");
        assert!(job["usage"]["milliseconds"].as_u64() > Some(1000));
    });
}
