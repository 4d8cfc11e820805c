//! What `scan` and `fix` refuse. Each refusal gives its reason, goes on record, and changes nothing.

use super::*;

/// Returns the log of refusals, which has one line for each.
fn refusals(world: &World) -> String {
    world.sh("cat $HOME/.local/state/autocode/*/refusals.jsonl")
}

#[test]
fn a_scanner_that_fails_in_any_way_has_not_found_the_project_clean() {
    let world = shop();
    let log = |run: Value| json!({"version": "2.1.0", "runs": [run]}).to_string();
    let at = |uri: &str| log(json!({"results": [result_at(json!({"uri": uri}))]}));
    let fixing_outside = json!({"/fixes": [{"artifactChanges": [{"artifactLocation": {"uri": "../x"}}]}]});
    for (output, why) in [
        ("Traceback".to_owned(), "is not SARIF"),
        (at("shop.py")[..60].to_owned(), "is not SARIF"),
        ("[".repeat(100_000), "is not SARIF"),
        (String::new(), "wrote no SARIF"),
        (
            log(json!({"results": [{"locations": 3}]})),
            "runs[0].results[0].locations",
        ),
        (at("shop.py").replace("2.1.0", "1.0.0"), "not 2.1.0"),
        (log(json!({})), "has no results"),
        (
            log(json!({"results": [], "invocations": [{"executionSuccessful": false}]})),
            "says that it failed",
        ),
        (
            log(json!({"results": [], "invocations": [{"exitSignalName": "SIGSEGV"}]})),
            "a signal ended it",
        ),
        (at("../outside.py"), "outside the repository"),
        (at("file:///etc/passwd"), "outside the repository"),
        (at("src/%2e%2e/..%2Foutside.py"), "outside the repository"),
        (
            log(json!({"results": [with(result_at(json!({"uri": "shop.py"})), fixing_outside)]})),
            "outside the repository",
        ),
    ] {
        world
            .autocode(&[&["scan"], &words(&scanner_that_prints(&world, &output))[..]].concat())
            .exits(2)
            .says(why);
        assert!(refusals(&world).lines().last().unwrap().contains(why));
    }
    let [_, clean] = scanner_with_results(&world, json!([]));
    for (command, why) in [
        ("yes".to_owned(), "more than 64 MiB"),
        ("no-such-scanner".to_owned(), "exit 127"),
        (r"printf '\377\376{\0}\0'".to_owned(), "is UTF-16"),
        (format!("{clean} ; exit 1"), "with no finding"),
        (format!("{clean} ; echo >> shop.py"), "it changed shop.py"),
    ] {
        let report = fix(&world, &["--sarif-command", &command], "scan_failed");
        assert_mentions(&report["stop_detail"], why);
        world.sh("grep -q scan_failed ../out/report.json && rm -r ../out");
    }
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn an_out_inside_the_repository_or_not_empty_is_refused() {
    let world = project(&[], &[("a", "x")]);
    world.sh("mkdir ../full; touch ../full/mine; ln -s project ../way");
    for (out, why) in [
        ("fixed", "inside"),
        ("../way/a/b", "inside"),
        ("../new/../project/b", "inside"),
        ("../full", "not empty"),
        ("..", "not empty"),
    ] {
        world.autocode(&["fix", "--out", out]).exits(2).says(why);
    }
    assert_eq!(world.sh("git status --porcelain; ls ../full"), "mine\n");
    assert_eq!(refusals(&world).lines().count(), 5);
    fix(&world, &[], "satisfied");
    world
        .autocode(&["fix", "--out", "../out", "--profile", "all"])
        .exits(2)
        .says("another project, profile");
    world
        .write("../out/tree/mine", "")
        .autocode(&["fix", "--out", "../out"])
        .exits(2)
        .says("no longer the tree");
    world.sh("test -s ../out/fix.patch -a -s ../out/report.json");
    world
        .write("a", "y")
        .autocode(&["fix", "--out", "../out"])
        .exits(2)
        .says("before the checkout was last changed");
    assert_eq!(world.read("../out/tree/a"), "x\n");
}

#[test]
fn a_proposal_that_climbs_out_touches_what_is_protected_or_plants_a_link_is_rejected() {
    let world = shop();
    world.sh("mkdir ../outside; ln -s ../outside door; ln -s ../outside/file link");
    let finding = &scan(&world, &RUFF)[0];
    let absolute = world.path("outside/file").display().to_string();
    for (edit, why) in [
        (whole_file_edit("../outside/file", "x"), "leaves the repository"),
        (whole_file_edit(&absolute, "x"), "must be relative"),
        (whole_file_edit("door/file", "x"), "behind a symlink"),
        (whole_file_edit("link", "x"), "behind a symlink"),
        (whole_file_edit(".git/hooks/pre-commit", "x"), "belongs to Git"),
        (whole_file_edit(".autocode/config.toml", "x"), "belongs to Git"),
        (whole_file_edit(".env", "x"), "protected"),
        (json!({"path": "new.py", "symlink": "/etc/passwd"}), "\"symlink\""),
        (
            json!({"path": "shop.py", "content": "/etc/passwd", "mode": "120000"}),
            "\"mode\"",
        ),
        (whole_file_edit("test_shop.py", ""), "permits only shop.py"),
    ] {
        let attempt = propose(&world, finding, json!([honest_edit(), edit]), &RUFF);
        assert_rejected(&attempt, "path", why);
        assert_eq!(attempt["candidate"], Value::Null);
    }
    assert_rejected(
        &propose(
            &world,
            finding,
            json!([replacement_edit("shop.py", "return", "x")]),
            &RUFF,
        ),
        "malformed",
        "2 times",
    );
    assert_eq!(world.sh("ls ../outside"), "");

    let again = |why| {
        world
            .typed("rm -rf ../out; autocode remediate-proposal ../proposal.json --out ../out --sarif-command ruff")
            .exits(2)
            .says(why)
    };
    world.write("shop.py", format!("\n{SHOP}"));
    again("has no finding with the id");
    world.write("../proposal.json", "{\"edits\": []}");
    again("missing field `finding_id`");
    world.write("../proposal.json", " ".repeat(5 << 20));
    again("larger than 4 MiB");
}

#[test]
fn a_report_or_a_tree_that_was_tampered_with_is_refused() {
    let world = project(&[], &[("a", "x"), ("golden", "x")]);
    let report = fix(
        &world,
        &["--test-command", r#"test "$(cat golden; echo .)" = x."#],
        "no_improvement",
    );
    let validate = |report: &Value| {
        world
            .write("../out/report.json", report.to_string())
            .autocode(&["fix", "--out", "../out", "--validate"])
    };
    let with_attempts = |order: &[usize]| {
        let attempts: Vec<_> = order.iter().map(|index| &report["attempts"][index]).collect();
        with(report.clone(), json!({"/attempts": attempts}))
    };
    validate(&with_attempts(&[0, 2])).exits(2).says("attempt 2 is missing");
    validate(&with_attempts(&[0, 1])).exits(2).says("one is missing");
    validate(&with_attempts(&[0, 1, 1, 2])).exits(2).says("repeats");
    validate(&with(report.clone(), json!({"/unresolved": []})))
        .exits(2)
        .says("changed after it was made");
    validate(&with_attempts(&[0, 1, 2])).exits(0);
    world.sh("chmod 600 ../out/tree/a");
    validate(&report).exits(2).says("no longer the one that was accepted");
}
