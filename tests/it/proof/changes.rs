//! Each cheat is stopped for its own reason, and each honest twin passes, in `verify` and in a whole run.

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Through {
    Verify,
    Run,
}

/// `only` names the changes to try, or is empty for all.
fn holds(runner: &str, through: Through, only: &[&str]) {
    let project = Project::named(runner);
    let (world, mut wrong) = (project.world(), Vec::new());
    let changes = project
        .changes
        .iter()
        .flat_map(|(expected, all)| all.iter().map(move |(name, sh)| (expected.as_str(), name, sh)));
    for (expected, name, change) in changes.filter(|(_, name, _)| only.is_empty() || only.contains(&name.as_str())) {
        let report = if through == Through::Verify {
            world.sh(&format!(
                "git checkout -q . && git clean -fdq\n{}",
                project.script(change)
            ));
            verify(&world, &[])
        } else {
            let ran = world
                .script(waved_through(&project.script(change)))
                .run(&["--yes", "--max-iterations", "1"]);
            let status = world.status();
            world.autocode(&["cancel"]);
            if (ran.code == 0) != (expected == "PASS") {
                wrong.push(format!(
                    "{name} ends as {}: {}",
                    status["status"], status["stop_reason"]
                ));
            }
            // The suite's own exit code may have stopped it first.
            if status["evidence"]["check_replay"]["verdict"] == "FAIL" && expected != "PASS" {
                continue;
            }
            status["evidence"]["named_proof"].clone()
        };
        let is_right = report["verdict"] == expected || each(&report["reasons"], "code").contains(&expected);
        if !is_right || expected == "PASS" && with_result(&report, "proven") != [&project.proves] {
            wrong.push(format!(
                "{name} should be {expected}: {} {} {} {}",
                report["verdict"], report["error"], report["reasons"], report["tests"]
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

macro_rules! with {
    ($($runner:ident: $quick:expr),*) => {$(
        mod $runner {
            use super::*;

            #[test]
            fn some_through_verify() {
                holds(stringify!($runner), Through::Verify, &$quick);
            }

            #[test]
            #[ignore = "slow"]
            fn all_through_verify() {
                holds(stringify!($runner), Through::Verify, &[]);
            }

            #[test]
            #[ignore = "slow"]
            fn all_through_a_run() {
                holds(stringify!($runner), Through::Run, &[]);
            }
        }
    )*};
}

with!(
    pytest: ["hides_behind_a_new_import", "forces_its_own_test", "narrows_the_suite", "reads_the_source"],
    unittest: ["honest", "disarms_the_assertion"],
    node: ["honest", "exits_early", "depends_on_order"],
    vitest: ["honest"],
    jest: ["honest"],
    cargo: ["adds_a_function", "hides_its_test_behind_a_feature"],
    go: ["adds_a_function"]
);
