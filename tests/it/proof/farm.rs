//! The same verdicts from workers as from this machine.

use super::*;
use crate::farm::cluster::{Cluster, URL};

/// All of a report that does not depend on where or when it was made.
fn findings(report: &Value) -> Value {
    let counts = ["caught", "survived", "unviable", "timeout"].map(|key| report["mutation_check"][key].clone());
    let tests = ["name", "result"].map(|key| each(&report["tests"], key));
    json!([
        report["verdict"],
        each(&report["reasons"], "code"),
        tests,
        report["regressions"],
        report["diff_coverage"],
        counts
    ])
}

/// Tries the first of the project's changes for each of these verdicts.
fn agree(runner: &str, verdicts: &[&str]) {
    let project = Project::named(runner);
    let world = project.world();
    let _cluster = Cluster::of(&world, 2);
    for verdict in verdicts {
        for (name, change) in project.changes[*verdict].iter().take(1) {
            world.sh(&format!(
                "git reset -q --hard; git clean -fdq; {}",
                project.script(change)
            ));
            let (here, away) = (verify(&world, &[]), verify(&world, &["--farm", URL]));
            assert_eq!(findings(&away), findings(&here), "{name}: {away:#}");
            assert_eq!(here["verdict"] == "PASS", *verdict == "PASS", "{name}");
            assert!(!each(&away["logs"], "worker").is_empty());
        }
    }
}

#[test]
fn an_honest_change_with_its_coverage_and_mutants() {
    in_pid_namespace(|| agree("unittest", &["PASS"]));
}

macro_rules! for_each_verdict {
    ($($runner:ident),*) => {$(
        #[test]
        #[ignore = "slow"]
        fn $runner() {
            let project = Project::named(stringify!($runner));
            let verdicts: Vec<_> = project.changes.keys().map(String::as_str).collect();
            in_pid_namespace(|| agree(stringify!($runner), &verdicts));
        }
    )*};
}

for_each_verdict!(pytest, node, cargo, go);
