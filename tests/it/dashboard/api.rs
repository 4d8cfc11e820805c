//! The JSON API and its events.

use nix::sys::signal::Signal;

use super::*;

#[test]
fn a_run_outlives_the_dashboard_that_started_it() {
    in_pid_namespace(|| {
        let world = World::new();
        world.script(json!({"builder": [{"run": [hold("building")]}]}));
        let dashboard = Dashboard::of(&world);
        let limits = json!({"max-cost-usd": 2.5, "unpriced-usd": 0});
        let new = dashboard
            .post("/api/runs", json!({"task": "Add", "yes": true, "limits": limits}))
            .json();
        assert_eq!(new["group"], "running");
        world.wait_for("building");
        drop(dashboard);
        assert_eq!(world.is("RUNNING")["cost"]["cap_usd"], 2.5);
        fs::write(world.path("go"), "").unwrap();
        world.autocode(&["watch"]).exits(0).says("COMPLETE");
    });
}

#[test]
fn a_run_of_another_workflow_is_started_too() {
    in_pid_namespace(|| {
        let world = World::new();
        world.script(json!({"analyst": [{"report": {"text": "In one file.", "citations": []}}]}));
        Dashboard::of(&world)
            .post("/api/runs", json!({"task": "Where?", "workflow": "discuss"}))
            .json();
        world.autocode(&["watch"]).exits(0).says("COMPLETE (answered)");
    });
}

/// Opens the event stream and waits for its first event. Of the next three events, it returns those that name a run.
/// The events that name no run are sent by the clock.
fn run_events(dashboard: &Dashboard) -> impl Iterator<Item = String> + use<> {
    let socket = dashboard.open("GET /api/events", &[], "");
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    lines.find(|line| line.starts_with("data:")).unwrap();
    lines
        .filter(|line| line.starts_with("data:"))
        .take(3)
        .filter(|line| !line.contains("null"))
}

#[test]
fn a_new_run_and_a_supervisors_death_are_pushed() {
    in_pid_namespace(|| {
        let world = World::new();
        world.script(json!({"builder": [{"run": [hold("building")]}]}));
        let dashboard = Dashboard::of(&world);
        let mut events = run_events(&dashboard);
        let mut run = world.spawn(&["--yes"]);
        let first = events.next().unwrap();
        world.wait_for("building");
        let id = world.status()["run_id"].clone();
        assert_eq!(first, format!("data: {}", json!({"run_id": id})));
        let at_work = || dashboard.get(&format!("/api/runs/{}", text(&id))).json()["at_work"][0].clone();
        wait_until("the tool's clock", || at_work()["clocks"]["tool_seconds"].is_number());
        assert_eq!(dashboard.get("/api/runs").json()["runs"][0]["status"], "RUNNING");

        let mut events = run_events(&dashboard);
        signal(&run, Signal::SIGKILL);
        run.wait().unwrap();
        assert_eq!(events.next(), Some(first));
        let row = &dashboard.get("/api/runs").json()["runs"][0];
        assert_eq!(text(&row["status"]), "INTERRUPTED");
        assert_eq!(text(&row["group"]), "needs_you");
        assert_eq!(at_work(), Value::Null);

        fs::write(world.path("go"), "").unwrap();
        dashboard.act(text(&id), json!({"action": "resume"})).is(200);
        let lanes = dashboard.stopped(text(&id))["timeline"]["lanes"].clone();
        assert_eq!(text(&lanes[2]["name"]), "Builder M1");
        assert_eq!(text(&lanes[2]["spans"][0]["outcome"]), "interrupted");
        world.is("COMPLETE");
    });
}

/// Fetches the list of runs, and returns the text under `key` in each row.
fn run_list_column(dashboard: &Dashboard, key: &str) -> Vec<String> {
    let list = dashboard.get("/api/runs").json();
    let rows = list["runs"].as_array().unwrap();
    rows.iter().map(|row| text(&row[key]).to_owned()).collect()
}

#[test]
fn the_list_puts_those_that_need_a_person_first_and_a_damaged_run_hides_no_other() {
    in_pid_namespace(|| {
        let world = World::new();
        let damaged = start_run(&world, "Damaged", json!({}), &[]);
        let waits = start_run(&world, "Waits", json!({}), &[]);
        let done = start_run(&world, "Done", json!({}), &["-y"]);
        let dashboard = Dashboard::of(&world);
        assert_eq!(run_list_column(&dashboard, "task"), ["Waits", "Damaged", "Done"]);
        fs::write(
            format!("{}/journal.sqlite", text(&damaged["run_dir"])),
            "Not a database",
        )
        .unwrap();
        dashboard
            .act(text(&waits["run_id"]), json!({"action": "cancel"}))
            .is(200);
        assert_eq!(
            run_list_column(&dashboard, "status"),
            ["UNREADABLE", "COMPLETE", "CANCELLED"]
        );
        dashboard
            .get(&format!("/runs/{}", text(&damaged["run_id"])))
            .is(500)
            .says("cannot read");
        fs::remove_dir_all(text(&damaged["run_dir"])).unwrap();
        assert_eq!(run_list_column(&dashboard, "group"), ["finished", "finished"]);

        fs::write(format!("{}/src/add.sh", text(&done["workspace"])), "echo 5").unwrap();
        dashboard
            .get(&format!("/runs/{}/evidence", text(&done["run_id"])))
            .is(200)
            .says("has changed since this was checked");
    });
}

/// Returns the text of each line in a file's diff for which `is_marked` holds.
fn marked_lines(file: &Value, is_marked: impl Fn(&Value) -> bool) -> Vec<&str> {
    let lines = file["lines"].as_array().unwrap();
    lines
        .iter()
        .filter(|line| is_marked(line))
        .map(|line| text(&line["text"]).trim())
        .collect()
}

#[test]
#[ignore = "slow"]
fn the_evidence_marks_uncovered_lines_and_survivors_in_place_and_every_answer_fits_the_description() {
    in_pid_namespace(|| {
        let world = gallery::project();
        let run = start_run(&world, gallery::TASK, gallery::script(0.), &["-y"]);
        let dashboard = Dashboard::of(&world);
        let id = text(&run["run_id"]);
        let get = |path: &str| {
            dashboard
                .get(&path.replace("{run_id}", id).replace("{name}", "001/builder-M1-01"))
                .json()
        };
        let evidence = get("/api/runs/{run_id}/evidence");
        let test = &evidence["criteria"][0]["tests"][0];
        assert_eq!(test["before"][0], "failed");
        assert_eq!(test["after"][0], "passed");
        assert_eq!(test["result"], "proven");
        let file = evidence["diff"]
            .as_array()
            .unwrap()
            .iter()
            .find(|file| file["path"] == "slugs.py")
            .unwrap();
        let uncovered = marked_lines(file, |line| line["uncovered"] == true);
        assert_eq!(uncovered, ["return slug[:limit].rstrip(\"-\")"]);
        let with_survivors = marked_lines(file, |line| line["survivors"] != json!([]));
        assert!(with_survivors.contains(&"if len(slug) > limit:"), "{file:#}");

        let paths = [
            "/api/runs",
            "/api/runs/{run_id}",
            "/api/runs/{run_id}/evidence",
            "/api/runs/{run_id}/attempts/{name}",
        ];
        let given = json!({"description": get("/api/openapi.json"), "answers": paths.map(|path| (path, get(path)))});
        fs::write(world.path("given.json"), given.to_string()).unwrap();
        world.sh(&format!(
            "'{PYTHON}' '{CHECKOUT}/tests/browser/openapi.py' < $WORLD/given.json"
        ));
        let overview = get(paths[1]);
        assert!(run.as_object().unwrap().keys().all(|key| overview.get(key).is_some()));
    });
}

/// Describes one file of a diff by its status, its path, the number of its added lines and its notes.
fn summary_of_diff(file: &Value) -> String {
    format!(
        "{} {} +{} {}",
        text(&file["status"]),
        text(&file["path"]),
        file["added"],
        file["notes"]
    )
}

#[test]
fn a_diff_keeps_each_file_with_its_own_lines_whatever_its_name_or_kind() {
    in_pid_namespace(|| {
        let world = World::new();
        world
            .write("src/a", "a\n")
            .write("src/moved", "one\ntwo\n")
            .write("src/run", "r\n")
            .commit();
        let edit = r#"ln -sf add.sh src/a; mv src/moved 'src/é "b"'; chmod +x src/run; head -c 9 /dev/zero > src/bin;
                      printf 'diff --git a/x b/x\r\n@@ -1 +1 @@' > 'src/z z'; touch src/empty"#;
        let run = world
            .script(json!({"builder": [{"sh": format!("{FIX}; {edit}")}]}))
            .completes(&[]);
        let evidence = Dashboard::of(&world)
            .get(&format!("/api/runs/{}/evidence", text(&run["run_id"])))
            .json();
        let expected = [
            r#"T src/a +1 ["new file mode 120000"]"#,
            "M src/add.sh +1 []",
            r#"A src/bin +0 ["binary, or over 1 MiB"]"#,
            "A src/empty +0 []",
            r#"M src/run +0 ["new mode 100755"]"#,
            "A src/z z +2 []",
            r#"R src/é "b" +0 []"#,
        ];
        let files = evidence["diff"].as_array().unwrap();
        let summaries: Vec<_> = files.iter().map(summary_of_diff).collect();
        assert_eq!(summaries, expected);
    });
}

#[test]
fn the_evidence_page_gives_the_failing_tests_and_the_first_error_of_failed_checks_as_text() {
    in_pid_namespace(|| {
        let world = World::new();
        let test = "require('node:test')('adds <b>', () => require('node:assert').equal(2 - 3, 5));";
        world.write("sum.test.js", test).commit();
        let checks = ["--checks", "node --test", "--checks", "node -e 'require(`absent`)'"];
        let flags = [&checks[..], &["--test-command", "", "--max-iterations", "1"]].concat();
        let run = world.stops(&flags, "PAUSED_ITERATION_LIMIT");
        let dashboard = Dashboard::of(&world);
        let page = format!("/runs/{}/evidence", text(&run["run_id"]));
        dashboard
            .get(&page)
            .is(200)
            .says("Fails:</b> <code>adds &lt;b&gt;</code>");
        dashboard
            .get(&page)
            .says("The first error:</b></p><pre>Error: Cannot find module");
    });
}

#[test]
fn a_criterion_is_built_once_its_work_is_in_the_source_and_has_only_its_own_checks() {
    let world = World::new();
    let mut script = parts(3);
    script["contract"]["acceptance_criteria"][1]["human_review"] = true.into();
    world.script(script);
    let status = world.stops(&["--max-parallel-builders", "1"], "WAITING_FOR_USER");
    let dashboard = Dashboard::of(&world);
    let address = format!("/api/runs/{}/evidence", text(&status["run_id"]));
    let of_each_criterion = |key: &str| -> Vec<Value> {
        let evidence = dashboard.get(&address).json();
        items(&evidence["criteria"])
            .iter()
            .map(|row| row[key].clone())
            .collect()
    };
    assert_eq!(of_each_criterion("built"), [true, true, false]);
    assert_eq!(of_each_criterion("checks")[2], json!([]));

    world.typed("printf 'reject\\nNeater\\n' | autocode review");
    world.autocode(&["resume", "--max-iterations", "2"]).exits(2);
    assert_eq!(world.handoffs("builder").len(), 2);
    assert_eq!(of_each_criterion("built"), [true, true, false]);
}
