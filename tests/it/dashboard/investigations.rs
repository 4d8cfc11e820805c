//! Investigations through the API and in Chromium, for one owner and for several.

use super::*;
use crate::investigation::{assess, call, last_turn, pendulum_without_policy, turn};

const ADA: usize = 0;
const LEE: usize = 1;
/// Each owner's name and token. `ADA` and `LEE` are indexes into it.
const TOKENS: [(&str, &str); 2] = [("ada", "a1a1a1a1a1a1a1a1a1a1a1"), ("lee", "b2b2b2b2b2b2b2b2b2b2b2")];

/// Starts a dashboard for the owners in `TOKENS`, whose engine takes these turns.
fn dashboard_with_owners(turns: Value) -> (World, Dashboard) {
    let world = pendulum_without_policy();
    let engine = &world.stepping(turns)[1];
    world.write(
        ".autocode/config.toml",
        format!(
            "engine-command = {}\nallow-write = [{}]",
            json!(engine),
            json!(world.path("stage"))
        ),
    );
    world.write(
        "../owners.toml",
        TOKENS.map(|(name, token)| format!("{name} = '{token}'\n")).concat(),
    );
    let dashboard = Dashboard::with(&world, &["--owners", "../owners.toml"]);
    (world, dashboard)
}

#[test]
fn another_owners_job_artifact_and_policy_look_as_if_they_did_not_exist() {
    in_pid_namespace(|| {
        let (_world, dashboard) = dashboard_with_owners(json!([last_turn()]));
        let send = |who: usize, line: &str, body: Value| {
            dashboard.send(
                line,
                &[("Authorization", &format!("Bearer {}", TOKENS[who].1))],
                &body.to_string(),
            )
        };
        let get = |who, path: &str| send(who, &format!("GET {path}"), json!({}));
        let change = json!({"expected_revision": 0, "set": {"enabled": true, "share_with_provider": true}});
        assert_eq!(
            send(ADA, "POST /api/workflows/pendulum/policy", change.clone()).json()["actor"],
            "ada"
        );
        send(ADA, "POST /api/workflows/pendulum/policy", change)
            .is(409)
            .says("at revision 1");
        let started = send(ADA, "POST /api/workflows/pendulum/runs", json!({})).json();
        let job = format!("/api/investigations/{}", text(&started["id"]));
        wait_until("the job to end", || get(ADA, &job).json()["status"] == "complete");
        get(ADA, &format!("{job}/artifacts/outputs/report.json"))
            .is(200)
            .says("conclusion");
        for name in ["holdout/later.csv", "later.csv", "..%2F..%2Flock"] {
            get(ADA, &format!("{job}/artifacts/{name}")).is(404);
        }

        let absent = get(LEE, "/api/investigations/job-0").is(404).body;
        for answer in [
            get(LEE, &job),
            get(LEE, &format!("{job}/artifacts/outputs/report.json")),
            get(LEE, &job.replace("job-", "..%2F..%2Fada%2Fjob%2Fjob-")),
            send(LEE, &format!("POST {job}/actions"), json!({"action": "cancel"})),
            dashboard.get(&job),
        ] {
            assert_eq!(answer.is(404).body, absent);
        }
        get(LEE, &job.replace("/api", "")).is(404);
        let theirs = get(LEE, "/api/investigations").json();
        assert_eq!(theirs["jobs"], json!([]));
        assert_eq!(theirs["workflows"]["pendulum"]["revision"], 0);
        for path in [
            "/",
            "/api/runs",
            "/api/events",
            "/api/workflows/..%2Fproject%2Fpendulum/policy",
            "/api/investigations/../runs",
        ] {
            get(LEE, path).is(404);
        }
    });
}

#[test]
#[ignore = "slow"]
fn a_person_sets_the_policy_runs_it_resumes_it_and_follows_a_number_to_its_code() {
    in_pid_namespace(|| {
        let markup = "<img src=x onerror=alert()>";
        let code = format!(
            "open('a b.svg', 'w').write('<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"9\" height=\"9\"/>')\n\
             result = {{'n': 6 * 7}}  # {markup}"
        );
        let calls = [
            call("science_python", json!({"name": markup, "code": code})),
            assess(
                "supports",
                &format!("{markup} It is {{{{1}}}}."),
                json!([{"analysis": "A1", "pointer": "/n"}]),
            ),
        ];
        let (world, dashboard) = dashboard_with_owners(json!([turn(&calls), failing("quota"), last_turn()]));
        dashboard.browse(&world, "investigation", &[]);
    });
}
