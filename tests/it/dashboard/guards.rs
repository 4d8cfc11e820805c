//! What the dashboard refuses.

use std::os::unix::fs::symlink;

use super::*;

#[test]
fn only_the_token_from_our_own_origin_and_host_gets_in() {
    in_pid_namespace(|| {
        let world = World::new();
        let run = start_run(&world, "A private task", json!({}), &[]);
        let dashboard = Dashboard::of(&world);
        let id = text(&run["run_id"]);
        assert!(dashboard.host.starts_with("127.0.0.1:"));
        assert_eq!(dashboard.token.len(), 40);
        assert_ne!(Dashboard::with(&world, &[]).token, dashboard.token);
        let approve = json!({"action": "approve", "token": run["needs"]["token"]}).to_string();
        let short = format!("Bearer {}", &dashboard.token[1..]);
        let port = &dashboard.host[10..];
        let run_page = format!("GET /runs/{id}");
        let run_action = format!("POST /api/runs/{id}/actions");
        let lines = [
            "GET /",
            "GET /api/runs",
            "GET /api/events",
            "GET /api/openapi.json",
            "GET /assets/../api/runs",
            &run_page,
            &run_action,
        ];
        for line in lines {
            for (header, status) in [
                (("Authorization", ""), 401),
                (("Authorization", "Bearer "), 401),
                (("Authorization", &short), 401),
                (("Host", &format!("evil.example:{port}")), 403),
                (("Host", "localhost.evil.example"), 403),
                (("Host", "192.0.2.1"), 403),
                (("Origin", "http://evil.example"), 403),
                (("Origin", "http://127.0.0.1:1"), 403),
                (("Origin", "null"), 403),
            ] {
                let answer = dashboard.send(line, &[header], &approve).is(status);
                assert!(!answer.body.contains(&dashboard.token), "{line} {header:?}");
                assert!(!answer.body.contains("private"), "{line} {header:?}");
                assert!(answer.head.contains("content-security-policy: default-src 'none'"));
            }
        }
        dashboard
            .send("GET /api/runs?token=0", &[("Authorization", "")], "")
            .is(401);
        assert_eq!(world.status()["approvals"], json!([]));

        let own = [
            ("Authorization", ""),
            ("Host", "localhost:9"),
            ("Origin", "http://localhost:9"),
        ];
        let page = dashboard
            .send(&format!("GET /?token={}", dashboard.token), &own, "")
            .is(200);
        assert!(!page.head.contains("unsafe-"));
        assert!(!page.head.contains("cookie"));
        assert!(page.head.contains("nosniff"));
        world
            .autocode(&["dashboard", "--port", port])
            .exits(2)
            .says("Name another --port");
    });
}

#[test]
fn a_stale_or_malformed_decision_changes_nothing() {
    in_pid_namespace(|| {
        let world = World::new();
        world.script(json!({"contract": contract_with_human_review()}));
        world.run(&[]).exits(2);
        let dashboard = Dashboard::of(&world);
        let first = world.status();
        let id = text(&first["run_id"]);
        world.autocode(&["revise", "--feedback", "Again"]).exits(2);
        let before = world.status();
        for (action, status, why) in [
            (
                json!({"action": "approve", "token": first["needs"]["token"]}),
                409,
                "stale",
            ),
            (json!({"action": "approve", "token": "--help"}), 409, "stale"),
            (json!({"action": "approve"}), 400, "token"),
            (json!({"action": "explode"}), 400, "explode"),
            (json!({"action": "pause", "now": true}), 400, "now"),
            (json!({"action": "merge"}), 409, "Only a complete run"),
            (
                json!({"action": "answer", "answers": {"Q1": "x"}}),
                409,
                "no open question",
            ),
            (json!({"action": "feedback", "text": "a\0b"}), 400, "NUL"),
            (
                json!({"action": "feedback", "text": "x".repeat(101 << 10)}),
                413,
                "100 KiB",
            ),
            (json!({"action": "review", "token": "v-0"}), 400, "at least one"),
            (
                json!({"action": "resume", "limits": {"engine-command": 1}}),
                400,
                "no limit named",
            ),
            (
                json!({"action": "resume", "limits": {"max-cost-usd": -1}}),
                409,
                "from 0",
            ),
            (
                json!({"action": "resume", "flags": [{"name": "allow-uncontained-tools"}]}),
                409,
                "does not offer",
            ),
        ] {
            dashboard.act(id, action).is(status).says(why);
        }
        dashboard
            .send(
                &format!("POST /api/runs/{id}/actions"),
                &[("Content-Type", "text/plain")],
                "{}",
            )
            .is(415);
        dashboard.send("POST /api/runs", &[], &"[".repeat(5000)).is(400);
        dashboard
            .post("/api/runs", json!({"task": " "}))
            .is(409)
            .says("The task is empty");
        dashboard
            .post("/api/runs", json!({"task": "x", "engine": "sh"}))
            .is(400)
            .says("codex");
        assert_eq!(world.status(), before);

        dashboard
            .act(id, json!({"action": "approve", "token": before["needs"]["token"]}))
            .is(200);
        let waiting = dashboard.stopped(id);
        let review = |token: &Value| json!({"action": "review", "token": token, "accept": ["C1"]});
        dashboard.act(id, review(&json!("v-0"))).is(409).says("stale");
        fs::write(format!("{}/src/add.sh", text(&waiting["workspace"])), "echo 5").unwrap();
        dashboard
            .act(id, review(&waiting["needs"]["token"]))
            .is(409)
            .says("stale");
    });
}

#[test]
fn no_path_leads_past_a_runs_registered_artifacts() {
    in_pid_namespace(|| {
        let world = World::new();
        let run = world.completes(&[]);
        let dashboard = Dashboard::of(&world);
        let id = text(&run["run_id"]);
        let log = text(&run["evidence"]["check_replay"]["checks"][0]["log"]);
        let artifact = |name: &str| dashboard.get(&format!("/api/runs/{id}/artifacts/{name}"));
        artifact(log).is(200);
        assert!(artifact("evidence.html").is(200).head.contains("attachment"));

        fs::write(world.path("private"), "Not to be served").unwrap();
        let climb = "../../../../private";
        let whole = world.path("private").display().to_string();
        let encoded = [
            climb.replace('/', "%2f"),
            climb.replace('.', "%2e"),
            format!("{log}/../../{climb}"),
            whole,
        ];
        let unregistered = [
            "journal.sqlite",
            "attempts/001/builder-01/stdout.jsonl",
            "attempts",
            "",
            "%00",
            climb,
        ];
        for name in encoded.iter().map(String::as_str).chain(unregistered) {
            artifact(name).is(404);
        }
        for run in [
            "..",
            "%2e%2e",
            &format!("..%2fruns%2f{id}"),
            &format!("{id}%2f"),
            "%00",
            "x",
        ] {
            dashboard.get(&format!("/api/runs/{run}")).is(404);
            dashboard.act(run, json!({"action": "cancel"})).is(404);
        }
        dashboard
            .get(&format!("/runs/{id}/attempts/001/builder-01/../builder-01"))
            .is(404);

        fs::remove_file(world.run_file(log)).unwrap();
        symlink(world.path("private"), world.run_file(log)).unwrap();
        artifact(log).is(404);
    });
}

#[test]
fn an_answer_to_an_earlier_question_of_the_same_id_is_refused() {
    in_pid_namespace(|| {
        let world = World::new();
        let first = start_run(
            &world,
            "Add",
            json!({"planner": [question_step("Keep it?"), question_step("Delete it?"), {}]}),
            &[],
        );
        let second = world.autocode(&["answer", "Q1=no", "--json"]).exits(2).json();
        let answer =
            |run: &Value| json!({"action": "answer", "answers": {"Q1": "yes"}, "token": run["needs"]["token"]});
        let dashboard = Dashboard::of(&world);
        let id = text(&first["run_id"]);
        dashboard.act(id, answer(&first)).is(409).says("stale");
        dashboard.act(id, answer(&second)).is(200);
        assert_eq!(dashboard.stopped(id)["needs"]["kind"], "approve_goal");
    });
}
