//! A result is used again until anything that it rests on changes, and no agent or check can reach it.

use super::running_less::purposes;
use super::*;

/// Runs `verify` after the shell commands `before`, and says how much of its work it took from earlier results.
#[track_caller]
fn reuse(world: &World, before: &str, flags: &str) -> &'static str {
    let printed = world.sh(&format!("{before}; autocode verify --json --no-mutation {flags}"));
    let report: Value = serde_json::from_str(&printed).unwrap();
    for log in items(&report["logs"]) {
        assert!(fs::exists(format!("{}/{}", text(&report["log_dir"]), text(&log["log"]))).unwrap());
    }
    if report["notes"].to_string().contains("no test was run") {
        "all"
    } else if purposes(&report).contains(&"the suite on the candidate, as it ran earlier") {
        "the suite"
    } else {
        "nothing"
    }
}

#[test]
fn a_change_of_source_dependency_toolchain_setting_or_variable_ends_the_use_of_a_result() {
    let world = changed_pytest_project("fix; check; mkdir node_modules; echo 1 > node_modules/part");
    world.sh("mkdir -p $WORLD/tool/bin $WORLD/tool/lib; echo 1 > $WORLD/tool/lib/part");
    let usual = "export PATH=$PATH:$WORLD/tool/bin API_TOKEN=first-value";
    let flags = "--pass-env API_TOKEN";
    assert_eq!(reuse(&world, usual, flags), "nothing");
    assert_eq!(reuse(&world, usual, flags), "all");
    assert_eq!(reuse(&world, usual, &format!("{flags} --preserve")), "the suite");
    for (change, more_flags) in [
        ("export API_TOKEN=other-value", ""),
        (":", "--max-check-seconds 500"),
        (":", "--fresh"),
        ("echo 2 > node_modules/part", ""),
        ("echo 2 > $WORLD/tool/lib/part", ""),
        ("echo '# More.' >> calc.py", ""),
    ] {
        let used = reuse(&world, &format!("{usual}; {change}"), &format!("{flags} {more_flags}"));
        assert_eq!(used, "nothing", "{change} {more_flags}");
    }
    assert_eq!(reuse(&world, usual, flags), "all");
    assert_eq!(reuse(&world, &format!("{usual}; autocode clean >&2"), flags), "nothing");
}

#[test]
#[ignore = "slow"]
fn a_result_whose_logs_are_damaged_is_made_again() {
    let world = changed_pytest_project("fix; check");
    assert_eq!(reuse(&world, ":", ""), "nothing");
    let damage =
        "for log in $HOME/.local/state/autocode/*/results/*/*; do [ ${log##*/} = result.json ] || echo x >> $log; done";
    assert_eq!(reuse(&world, damage, ""), "nothing");
    assert_eq!(reuse(&world, ":", ""), "all");
}

#[test]
#[ignore = "slow"]
fn a_failure_and_a_result_that_rests_on_the_outside_are_not_used_again() {
    let world = changed_pytest_project("fix; check 'assert calc.add(2, 3) == 6'");
    for _ in 0..2 {
        let report = verify(&world, &[]);
        assert_eq!(
            (text(&report["verdict"]), purposes(&report)[0]),
            ("FAIL", "the suite on the candidate")
        );
    }
    world.sh("sed -i s/6/5/ tests/test_add.py; mkdir $WORLD/shared");
    for _ in 0..2 {
        assert_eq!(reuse(&world, ":", "--allow-write $WORLD/shared"), "nothing");
    }
}

#[test]
fn a_run_runs_each_suite_once_and_its_agents_and_checks_cannot_touch_what_is_kept() {
    let project = Project::named("pytest");
    let world = project.world();
    world.sh("git rm -q pyproject.toml");
    world.commit();
    world.sh(&project.script("fix; check"));
    assert_eq!(reuse(&world, ":", ""), "nothing");
    world.sh("git stash -qu");
    let results = world.sh("echo $HOME/.local/state/autocode/*/results");
    let results = results.trim();
    let kept = world.sh(&format!("echo {results}/*/result.json"));
    let contents = || Vec::from_iter(kept.split_whitespace().map(|file| fs::read(file).unwrap()));
    let before = contents();
    let spoil = format!(
        "for file in {}; do (echo > $file); done; mkdir -p {results}/forged; ls",
        kept.trim()
    );
    let builder = format!("{}; {spoil}", project.script("fix; check"));
    world.script(
        json!({"contract": contract_for(&["."], &spoil), "builder": [{"sh": builder}], "tester": [{"run": ["ls"]}]}),
    );
    // Even a person's leave to write all around the state folder does not open it.
    let status = world.completes(&[&format!("--allow-write={}", world.path("home").display())]);
    assert!(contents() == before && !fs::exists(format!("{results}/forged")).unwrap());

    let evidence = &status["evidence"];
    let whole_runs = purposes(&evidence["named_proof"])
        .into_iter()
        .filter(|it| it.starts_with("the suite on"));
    assert_eq!(
        Vec::from_iter(whole_runs),
        ["the suite on the base, as it ran earlier", "the suite on the candidate"]
    );
    let is_the_suite = |check: &&Value| check["origin"] == "suite";
    let suite = items(&evidence["check_replay"]["checks"])
        .iter()
        .find(is_the_suite)
        .unwrap();
    assert_eq!(suite["reused"], true);
}
