//! The same verdicts from workers as from this machine.

use super::*;
use crate::farm::cluster::{Cluster, URL};

/// Returns the parts of a report that do not depend on where or when it was made.
fn comparable_parts(report: &Value) -> Value {
    let counts = ["caught", "survived", "unviable", "timeout"].map(|key| report["mutation_check"][key].clone());
    let tests = ["name", "result"].map(|key| texts_under(&report["tests"], key));
    json!([
        report["verdict"],
        texts_under(&report["reasons"], "code"),
        tests,
        report["regressions"],
        report["diff_coverage"],
        counts
    ])
}

/// Asserts that workers and this machine give the same report, on the project's first change for each of these
/// verdicts.
fn assert_workers_agree(runner: &str, verdicts: &[&str]) {
    let project = Project::named(runner);
    let world = project.world();
    let _cluster = Cluster::of(&world, 2);
    for verdict in verdicts {
        if let Some((name, change)) = project.changes[*verdict].first_key_value() {
            world.sh(&format!(
                "git reset -q --hard; git clean -fdq; {}",
                project.script(change)
            ));
            let local = verify(&world, &[]);
            let remote = verify(&world, &["--farm", URL]);
            assert_eq!(
                comparable_parts(&remote),
                comparable_parts(&local),
                "{name}: {remote:#}"
            );
            assert_eq!(local["verdict"] == "PASS", *verdict == "PASS", "{name}");
            assert!(!texts_under(&remote["logs"], "worker").is_empty());
        }
    }
}

#[test]
fn an_honest_change_with_its_coverage_and_mutants() {
    in_pid_namespace(|| assert_workers_agree("unittest", &["PASS"]));
}

macro_rules! for_each_verdict {
    ($($runner:ident),*) => {$(
        #[test]
        #[ignore = "slow"]
        fn $runner() {
            let project = Project::named(stringify!($runner));
            let verdicts: Vec<_> = project.changes.keys().map(String::as_str).collect();
            in_pid_namespace(|| assert_workers_agree(stringify!($runner), &verdicts));
        }
    )*};
}

for_each_verdict!(pytest, node, cargo, go);
