//! What a person does in Chromium.

use super::*;
use crate::workflows::{FIX_ADD, calculator, shows_the_bug};

#[test]
fn a_run_goes_from_its_start_through_every_gate_to_its_merge() {
    in_pid_namespace(|| {
        let world = World::new();
        let builder = json!([{"run": [hold("building")]}, {"sh": "echo '# Neat' >> src/add.sh"}]);
        world.script(json!({
            "contract": contract_with_human_review(),
            "planner": [question_step("Negatives?"), {}],
            "builder": builder,
        }));
        Dashboard::of(&world).browse(&world, "whole_run", &[]);

        let status = world.is("COMPLETE");
        let handoff = world.handoffs("planner").pop().unwrap();
        assert_eq!(text(&status["request"]), "--Make add.sh add");
        assert_eq!(text(&handoff["answers"][0]["answer"]), "-1 too");
        assert_eq!(
            handoff["feedback"],
            json!(["--be brief", "C1 was rejected in review: It is ugly"])
        );
        assert_eq!(status["approvals"][0]["by"]["email"], "ada@example.com");
        assert_mentions(&status["approvals"][0]["by"]["command"], "--from-dashboard");
        assert_eq!(world.read("src/add.sh"), format!("{FIXED}# Neat\n"));
        wait_until("every process to end", || other_processes().is_empty());
    });
}

#[test]
fn a_quick_run_adopts_a_branch_and_its_follow_up_takes_one_decision() {
    in_pid_namespace(|| {
        let world = calculator();
        world.make_a_branch(&format!("{FIX_ADD}\n{}", shows_the_bug()));
        let builder = "sed -i 's/a + b/a + (b or 1)/' calc.py; sed -i 's/0), 4/0), 5/' tests/test_old.py";
        world.script(json!({"builder": [{"sh": builder}], "tester": [{"run": ["ls"]}]}));
        Dashboard::of(&world).browse(&world, "everyday", &[]);
        assert_eq!(world.roles(), "tester builder tester builder tester");
        assert!(world.read("calc.py").contains("a + (b or 1)"));
    });
}

#[test]
#[ignore = "slow"]
fn each_kind_of_stop_is_released_by_its_own_form() {
    in_pid_namespace(|| {
        let world = World::new();
        let spends = start_run(
            &world,
            "Spends",
            json!({"builder": [{"events": [usage_event(2.)]}]}),
            &["-y", "--max-cost-usd=1", "--unpriced-usd=0"],
        );
        let builds = start_run(
            &world,
            "Builds two",
            with(parts(2), json!({"/builder M2": [failing("quota"), {"sh": PART}]})),
            &["-y"],
        );
        let asks = start_run(&world, "Asks", script_that_asks_a_person("Plus or minus?"), &["-y"]);
        assert_eq!(spends["status"], "PAUSED_COST_LIMIT");
        assert_eq!(builds["status"], "PAUSED_BUDGET");
        assert_eq!(asks["status"], "RESOLVER_PENDING");
        let edited = start_run(
            &world,
            "Was edited",
            json!({"contract": contract_with_human_review()}),
            &["-y"],
        );
        fs::write(format!("{}/src/note", text(&edited["workspace"])), "Mine").unwrap();
        let blocked = json!({"report": {"decision": "BLOCKED", "reason": "C1 cannot hold"}});
        let revision =
            json!({"action": "ask_user", "recommended_revision": [{"id": "C1", "criterion": "2 plus 3 is 5"}]});
        start_run(
            &world,
            "Recommends",
            json!({"completion_reviewer": [blocked], "resolver": [{"report": revision}]}),
            &["-y"],
        );
        start_run(
            &world,
            "Redrafts",
            json!({"planner": [{}, {"sh": hold("planning")}]}),
            &[],
        );
        let dashboard = Dashboard::of(&world);
        dashboard.browse(&world, "stops", &[]);
        assert_eq!(
            attempts(&dashboard.stopped(text(&builds["run_id"])), "model"),
            "- - - - another - -"
        );
        let prompt = format!(
            "/api/runs/{}/artifacts/attempts/004/builder-01/prompt.md",
            text(&asks["run_id"])
        );
        dashboard.get(&prompt).is(200).says("Use a plus");
    });
}

#[test]
#[ignore = "slow"]
fn markup_stays_text_and_secrets_stay_out_on_every_page() {
    in_pid_namespace(|| {
        let world = World::new();
        let secret = format!("ghp_{}", "A1b2C3d4E5".repeat(2));
        let bare = |place: &str| format!("\"><img src=x onerror=alert(1) class={place}>");
        let markup = |place: &str| {
            format!(
                "{} </textarea></pre><script>alert(2)</script> {secret} \u{202e}",
                bare(place)
            )
        };
        world
            .write(".gitignore", ".env\n")
            .write(".worktreeinclude", ".env\n")
            .commit();
        world.write(".env", "SERVICE_TOKEN=plain-env-value-1\n");
        let check = format!("echo '{}' $(sed s/.*=// .env)", markup("log"));
        let edit = format!(
            "{FIX}; echo '{}' $(sed s/.*=// .env) > 'src/{}'",
            markup("line"),
            bare("file")
        );
        let finding =
            json!({"severity": "low", "finding": markup("finding"), "evidence": markup("evidence"), "blocking": false});
        let changes = json!({"/outcome": markup("outcome"), "/acceptance_criteria/0/criterion": markup("criterion")});
        let script = json!({
            "contract": with(contract_for(&["src"], &check), changes),
            "builder": [{
                "sh": edit,
                "events": [text_event(&markup("said")), {"type": "tool_start", "id": "1", "command": markup("tool")}],
                "report": {"summary": markup("summary")},
            }],
            "tester": [{"report": {"findings": [finding]}}],
        });
        let run = start_run(&world, &markup("task"), script, &["-y"]);
        assert_eq!(run["status"], "COMPLETE", "{run:#}");
        let file = world.run_file("evidence.html");
        Dashboard::of(&world).browse(&world, "markup", &[text(&run["run_id"]), file.to_str().unwrap()]);
    });
}
