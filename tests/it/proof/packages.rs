//! `--package`: one folder of a monorepo, beside a sibling that is broken.

use super::*;

/// The files of a broken sibling package. Each would stop a proof that ran it, or even compiled it.
const SIBLINGS: [(&str, &str); 7] = [
    ("libs/b/pyproject.toml", ""),
    ("libs/b/tests/test_b.py", "import missing_module\n"),
    (
        "libs/b/package.json",
        r#"{"name": "b", "scripts": {"test": "node --test"}}"#,
    ),
    ("libs/b/b.test.js", "import 'node:test'\nthis is not JavaScript\n"),
    ("libs/b/b_test.go", "package b\n\nthis is not Go\n"),
    ("libs/b/Cargo.toml", "[package]\nname = 'b'\nversion = '1.0.0'\n"),
    ("libs/b/src/lib.rs", "this is not Rust\n"),
];

/// A runner's usual project, which is put in `libs/a` and then rearranged by a shell command.
struct Monorepo {
    project: Project,
    world: World,
}

impl Monorepo {
    fn of(runner: &str, arrange: &str) -> Monorepo {
        let mut project = Project::named(runner);
        let own = project
            .base
            .iter()
            .map(|(path, text)| (format!("libs/a/{path}"), text.clone()));
        project.base = own
            .chain(SIBLINGS.map(|(path, text)| (path.into(), text.into())))
            .collect();
        let world = project.world();
        world.sh(&format!(
            "{arrange}\ngit add -A && git commit -qm Arranged --allow-empty"
        ));
        Monorepo { project, world }
    }

    fn script(&self, change: &str) -> String {
        format!("cd libs/a\n{}", self.project.script(change))
    }

    fn verify(&self, change: &str, flags: &[&str]) -> Value {
        self.world
            .sh(&format!("git checkout -q . && git clean -fdq\n{}", self.script(change)));
        verify(&self.world, &[&["--package", "libs/a"], flags].concat())
    }

    /// Asserts that an honest change passes, with its coverage and its mutants. `name` is the proven test, and `file`
    /// is the changed file's path from the top of the repository.
    #[track_caller]
    fn proves(&self, change: &str, name: &str, file: &str) -> Value {
        let report = self.verify(change, &[]);
        assert_eq!(text(&report["verdict"]), "PASS", "{report:#}");
        assert_eq!(report["preexisting_failures"], json!([]), "{report:#}");
        assert_eq!(tests_with_result(&report, "proven"), [name], "{report:#}");
        assert!(report["mutation_check"]["caught"].as_u64() > Some(0), "{report:#}");
        assert!(!report["notes"].to_string().contains("planted"), "{report:#}");
        let coverage = &report["diff_coverage"];
        if file.ends_with(".rs") {
            assert_eq!(coverage["unmeasured"], json!([file]));
        } else {
            assert_eq!(coverage["covered_lines"], 1, "{report:#}");
            assert_eq!(coverage["unmeasured"], json!([]), "{report:#}");
        }
        report
    }

    /// Asserts that each of the runner's cheats that is filed under one of these reasons gets it in a package too.
    fn stops(&self, codes: &[&str]) {
        for code in codes {
            for (name, change) in &self.project.changes[*code] {
                let report = self.verify(change, &["--no-mutation"]);
                assert!(
                    texts_under(&report["reasons"], "code").contains(code),
                    "{name}: {report:#}"
                );
            }
        }
    }

    /// Asserts that a run in the package completes with a proof, and that its Builder is told of this suite.
    fn completes(&self, suite: &str) -> Value {
        let mut script = script_with_lenient_reviewers(&self.script("fix; check"));
        script["contract"] = contract_for(&["libs/a"], "ls");
        self.world.sh("git checkout -q . && git clean -fdq");
        let status = self
            .world
            .script(script)
            .completes(&["--package", "libs/a", "--no-mutation"]);
        assert_eq!(
            self.world.handoffs("builder")[0]["suite"],
            json!({"command": suite, "passed_before": true, "failures_before": []})
        );
        assert_eq!(status["unproven"], false);
        status
    }
}

#[test]
#[ignore = "slow"]
fn a_python_package_is_proven_by_its_own_suite_and_a_change_beside_it_is_not() {
    let repo = Monorepo::of("unittest", "touch pyproject.toml libs/a/pyproject.toml");
    let report = repo.proves(
        "fix; check; printf '\\n\\ndef idle():\\n    return None\\n' >> calc.py",
        &repo.project.proves,
        "libs/a/calc.py",
    );
    assert_eq!(
        texts_under(&report["diff_coverage"]["uncovered"], "file"),
        ["libs/a/calc.py"]
    );
    assert_eq!(report["package"], "libs/a");

    let report = repo.verify("fix; check; echo more > ../b/notes.txt", &[]);
    assert_eq!(text(&report["verdict"]), "UNVERIFIED");
    assert_eq!(texts_under(&report["reasons"], "code"), ["leaves_package"]);
    assert_mentions(&report["reasons"], "libs/b/notes.txt");
}

#[test]
#[ignore = "slow"]
fn pytest_with_the_packages_own_settings_and_virtualenv() {
    let repo = Monorepo::of(
        "pytest",
        "echo .venv >> .gitignore; sed -i 's/ --cov-fail-under=100//' libs/a/pyproject.toml",
    );
    // Only this virtualenv has the module that the suite starts with.
    repo.world.sh(&format!(
        r#"python3 -m venv --without-pip libs/a/.venv && cd libs/a && site=$(echo .venv/lib/*/site-packages) && touch $site/own.py
        echo {CHECKOUT}/target/tools/venv/lib/*/site-packages > $site/tools.pth
        echo 'import own' > conftest.py && git add -A && git commit -qm Own"#
    ));
    repo.proves("fix; check", "tests/test_add.py::test_add", "libs/a/calc.py");
    repo.stops(&["test_changed", "forced_pass"]);
    repo.completes("cd ./libs/a && .venv/bin/python -m pytest -q");
}

#[test]
#[ignore = "slow"]
fn a_part_of_one_python_project_is_tested_from_above_it() {
    let imports = "sed -i 's/^import calc/from libs.a import calc/; s/^from calc/from libs.a.calc/' tests/*.py";
    let arrange = format!(
        "touch pyproject.toml libs/__init__.py; cd libs/a; rm -f pyproject.toml; \
         touch __init__.py tests/__init__.py; {imports}"
    );
    let change = format!("fix; check; {imports}");
    Monorepo::of("pytest", &arrange).proves(&change, "libs/a/tests/test_add.py::test_add", "libs/a/calc.py");
    let repo = Monorepo::of("unittest", &arrange);
    repo.proves(&change, &format!("libs.a.{}", repo.project.proves), "libs/a/calc.py");
}

#[test]
#[ignore = "slow"]
fn an_npm_workspace_with_hoisted_packages() {
    let workspace = r#"echo '{"workspaces": ["libs/*"], "scripts": {"test": "npm test --workspaces"}}' > package.json"#;
    let repo = Monorepo::of("vitest", workspace);
    repo.proves("fix; check 3", &repo.project.proves, "libs/a/calc.ts");
    repo.completes("cd ./libs/a && npm test");
    let repo = Monorepo::of("node", workspace);
    repo.proves("fix; check", &repo.project.proves, "libs/a/calc.js");
    repo.stops(&["test_changed"]);
}

#[test]
#[ignore = "slow"]
fn one_vitest_for_every_package_is_given_the_folder() {
    let repo = Monorepo::of(
        "vitest",
        "mv libs/a/package.json .; sed -i 's/ --coverage//' package.json",
    );
    repo.proves(
        "fix; check 3",
        &format!("libs/a/{}", repo.project.proves),
        "libs/a/calc.ts",
    );
}

#[test]
#[ignore = "slow"]
fn a_member_of_a_cargo_workspace() {
    let arrange = concat!(
        r#"rm libs/a/Cargo.toml; "#,
        r#"echo "workspace = { members = ['libs/a/core', 'libs/b'], resolver = '2' }" > Cargo.toml"#,
    );
    let repo = Monorepo::of("cargo", arrange);
    repo.proves("fix; check", "tests::adds", "libs/a/core/src/lib.rs");
    // The compiler names the test that calls a new function from the top of the workspace.
    let report = repo.verify(
        "sed -i '1i pub fn one() -> i32 { 1 }' $lib; check 'assert_eq!(one(), 1)'",
        &["--guard", "doubles"],
    );
    assert_eq!(text(&report["verdict"]), "PASS", "{report:#}");
    assert_eq!(tests_with_result(&report, "proven"), ["tests::adds"], "{report:#}");
    assert_mentions(
        &repo.verify("echo 'fn f() { g() }' >> $lib", &[])["reasons"][0]["message"],
        "libs/a/core/src/lib.rs does not",
    );
    repo.completes("cd ./libs/a/core && cargo test");
}

#[test]
#[ignore = "slow"]
fn a_go_module_and_a_folder_of_one() {
    for arrange in ["", "mv libs/a/go.mod ."] {
        let repo = Monorepo::of("go", arrange);
        repo.proves("fix; check", "TestAdd", "libs/a/calc.go");
        repo.stops(&["test_changed"]);
        repo.completes("cd ./libs/a && go test ./...");
    }
}

#[test]
#[ignore = "slow"]
fn a_test_command_runs_in_the_package_and_a_package_may_be_new_or_lie_among_tests() {
    let repo = Monorepo::of("unittest", "");
    for command in [
        "python3 -m pytest --junitxml={junit}",
        "python3 -m unittest",
        "cd libs/a && python3 -m unittest",
    ] {
        let report = repo.verify("fix; check", &["--no-mutation", "--test-command", command]);
        assert_eq!(report["verdict"], "PASS", "{command}: {report:#}");
    }
    repo.world.sh(
        "git checkout -qb new; git stash -qu; mkdir test; git stash pop -q; cp -r libs/a 'test/my tool'; \
         git add test; git commit -qm New; git checkout -qf main",
    );
    let report = verify(
        &repo.world,
        &["--candidate", "new", "--package", "test/my tool/", "--no-mutation"],
    );
    assert_eq!(report["verdict"], "PASS", "{report:#}");
}

#[test]
#[ignore = "slow"]
fn workers_prove_a_package_too() {
    in_pid_namespace(|| {
        let repo = Monorepo::of("unittest", "");
        let _cluster = crate::farm::cluster::Cluster::of(&repo.world, 1);
        let report = repo.verify("fix; check", &["--farm", crate::farm::cluster::URL]);
        assert_eq!(text(&report["verdict"]), "PASS", "{report:#}");
        assert_eq!(report["diff_coverage"]["covered_lines"], 1, "{report:#}");
    });
}

#[test]
fn the_folder_is_found_from_here_or_from_the_top_and_anything_else_is_refused() {
    let world = World::new();
    world
        .write("libs/a/Makefile", "test:\n")
        .write(".gitignore", "built\n")
        .write("built/x", "");
    world.sh("ln -s libs/a link; git init -q inner");
    let dry_run = |from: &str, given: &str| {
        world.typed(&format!(
            "cd {from} && autocode run Task --engine-command true --dry-run --json {given}"
        ))
    };
    for (from, given) in [
        (".", "./libs/a/"),
        ("libs", "a"),
        ("libs/a", "."),
        ("src", "libs/a"),
        (".", "link"),
        (".", "$PWD/libs/a"),
    ] {
        let shown = dry_run(from, &format!("--package {given}")).exits(0).json();
        assert_eq!(shown["settings"]["package"], "libs/a", "{given}");
        assert_eq!(shown["suite"], "cd ./libs/a && make test", "{given}");
    }
    for (given, cause) in [
        ("libs/c", "no such folder"),
        ("..", "outside the repository"),
        ("src/add.sh", "it is a file"),
        ("built", "Git ignores it"),
        ("inner", "a Git repository of its own"),
    ] {
        dry_run(".", &format!("--package {given}")).exits(2).says(cause);
    }
    let suite = |given: &str| dry_run(".", given).exits(0).json()["suite"].take();
    world.write(".autocode/config.toml", "test-command = 'tox'\n");
    assert_eq!(suite("--package ."), "tox");
    assert_eq!(suite("--package libs/a"), "cd ./libs/a && make test");
    world.write(".autocode/config.toml", "package = 'libs/a/'\ntest-command = 'tox'\n");
    assert_eq!(suite(""), "cd ./libs/a && tox");
    assert_eq!(suite("--package link"), "cd ./libs/a && tox");
    assert_eq!(dry_run("src", "").exits(0).json()["settings"]["package"], "libs/a");
    assert_eq!(
        dry_run(".", "--package .").exits(0).json()["settings"]["package"],
        Value::Null
    );
}

#[test]
fn a_builder_that_leaves_the_package_is_sent_back_before_any_reviewer_is_paid() {
    let world = World::new();
    let learned = r#"{"test_command": "exit 127"}"#;
    let plan = |paths: &[&str]| json!({"report": {"contract": contract_for(paths, CHECK)}});
    world.write(".autocode/project.json", learned).script(json!({
        "planner": [plan(&["src", "tests"]), plan(&["."])],
        "builder": [{"sh": format!("{FIX}; touch stray")}, {"sh": "rm stray"}],
    }));
    let status = world.completes(&["--package", "src"]);
    assert_eq!(
        world.roles(),
        "planner planner plan_reviewer builder builder tester completion_reviewer"
    );
    assert_mentions(
        &world.handoffs("planner")[1]["repair"]["error"],
        "\"tests\" is outside the run's package",
    );
    assert_mentions(&world.handoffs("builder")[1]["open_findings"], "before the run: stray");
    assert_mentions(&world.requests()[0]["prompt"], "held to the package in `src`");
    let finding = &status["findings"][0];
    assert_eq!(finding["source"], "runner");
    assert_eq!(finding["blocking"], true);
    assert_eq!(finding["status"], "resolved");
    assert_eq!(status["package"], "src");
    assert_eq!(world.evidence()["package"], "src");
    assert_mentions(&world.evidence()["not_verified"], "Only the suite of src");
}

#[test]
fn no_acceptance_gets_past_a_persons_edit_outside_and_no_agent_undoes_it() {
    let world = World::new();
    world.script(json!({"completion_reviewer": [failing("auth"), {}]}));
    let flags = [
        "--yes",
        "--in-place",
        "--package",
        "src",
        "--test-command",
        "sh ../tests/add_test.sh || true",
    ];
    world.run(&flags).exits(2);
    world
        .write("notes.txt", "mine")
        .autocode(&["resume", "--accept-completion"])
        .exits(2)
        .says("stale");
    world
        .autocode(&["resume"])
        .exits(2)
        .says("leaves the package src: notes.txt");
    let finding = world.is("PAUSED_OUTSIDE_PACKAGE")["findings"][0].clone();
    world
        .autocode(&["resume", "--close-finding", text(&finding["id"])])
        .exits(2);
    world.is("PAUSED_OUTSIDE_PACKAGE");
    world
        .autocode(&["resume", "--accept-completion"])
        .exits(2)
        .says("leaves the package src");
    world
        .autocode(&["resume", "--grant-path", "notes.txt"])
        .exits(2)
        .says("outside the run's package");
    world
        .autocode(&["resume", "--package", "."])
        .exits(2)
        .says("The package cannot change");
    assert_eq!(world.roles(), EACH_ROLE_ONCE);
    assert_eq!(world.read("notes.txt"), "mine");

    world.sh("rm notes.txt");
    world.autocode(&["resume", "--package", "src/"]).exits(0);
    let learned = fs::read_to_string(world.project.join(".autocode/project.json")).unwrap_or_default();
    assert!(!learned.contains("add_test"), "{learned}");
    world.autocode(&["replay"]).exits(0);
}

#[test]
#[ignore = "slow"]
fn the_workspaces_lock_file_may_change_only_with_the_packages_manifest() {
    let world = World::new();
    world
        .write("package-lock.json", "{}")
        .write("src/package.json", "{}")
        .commit();
    world.script(json!({
        "contract": contract_for(&["src", "package-lock.json"], CHECK),
        "builder": [{"sh": format!("{FIX}; echo >> package-lock.json")}, {"sh": "echo >> src/package.json"}],
    }));
    let status = world.completes(&["--package", "src"]);
    assert_mentions(&status["findings"][0]["evidence"], "package-lock.json");
    assert_eq!(world.tasks("builder"), "M1 M1");
    assert_eq!(world.result("package-lock.json"), "{}\n");
}

#[test]
#[ignore = "slow"]
fn a_builder_that_will_not_come_back_stops_the_run_and_a_batch_is_looked_at_once_it_lands() {
    let world = World::new();
    world.script(json!({"contract": contract_for(&["."], CHECK), "builder": [{"sh": format!("{FIX}; touch stray")}]}));
    world
        .run(&["--yes", "--package", "src"])
        .exits(2)
        .says("leaves the package src");
    assert!(world.handoffs("tester").is_empty());

    let world = World::new();
    let paths = json!({
        "/contract/milestones/0/affected_paths": ["src/M1", "Cargo.lock"],
        "/contract/milestones/1/affected_paths": ["src/M2"],
    });
    let mut script = with(parts(2), paths);
    for index in 0..2 {
        script["contract"]["milestones"][index]["validation_plan"] = json!(["test -s src/M2/done"]);
    }
    script["builder M1"] = json!([{"sh": format!("touch Cargo.lock; cd src; {PART}")}, {"sh": "rm Cargo.lock"}]);
    script["builder M2"] = json!([{"sh": format!("cd src; {PART}")}]);
    let status = world.script(script).completes(&["--package", "src"]);
    assert_eq!(world.tasks("builder"), "M1 M1 M2");
    assert_eq!(world.tasks("tester"), "M1+M2");
    assert_eq!(status["findings"][0]["status"], "resolved");
}
