//! With no `setup-command`, the real package managers install what a checkout lacks, from a registry of the test's own.

use std::fs;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::proof::with_tools;
use crate::world::*;

const URL: &str = "http://127.0.0.1:8005";

/// A fresh clone of a project of `tests/fixtures/setups.sh`, and the registry that it installs from.
struct FreshClone {
    world: World,
    registry: Child,
}

impl Drop for FreshClone {
    fn drop(&mut self) {
        self.stop_registry();
    }
}

fn script(commands: &str) -> String {
    let read = |name| fs::read_to_string(format!("{CHECKOUT}/tests/fixtures/{name}")).unwrap();
    let functions = read("layouts/prelude.sh") + &read("setups.sh");
    format!("set -e; TOOLS='{CHECKOUT}/target/tools'\n{functions}\n{commands}")
}

impl FreshClone {
    fn made_by(commands: &str, programs: &[&str]) -> FreshClone {
        let programs = programs.iter().chain(&["dirname", "uname"]);
        let mut world = with_tools(&Vec::from_iter(programs.map(|name| name.to_string())));
        let variables = [
            ("PIP_INDEX_URL", format!("{URL}/simple")),
            ("UV_DEFAULT_INDEX", format!("{URL}/simple")),
            ("NPM_CONFIG_REGISTRY", format!("{URL}/npm/")),
            ("GOPROXY", format!("{URL}/go")),
            ("GOSUMDB", "off".to_owned()),
            ("GOFLAGS", "-modcacherw".to_owned()),
            ("CGO_ENABLED", "0".to_owned()),
        ];
        world
            .env
            .extend(variables.map(|(name, value)| (name.to_owned(), value)));
        let registry = world
            .command(PYTHON)
            .arg(format!("{CHECKOUT}/tests/fixtures/registry.py"))
            .args(["8005", &format!("{CHECKOUT}/target/tools/wheels")])
            .arg(world.path("fetched"))
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let clone = FreshClone { world, registry };
        wait_until("the registry listens", || clone.world.path("fetched").exists());
        clone.sh("git rm -rq . && put .gitignore 'node_modules\\ntarget\\n'");
        clone.sh(commands);
        clone.world.commit();
        clone.sh(
            "git clean -fdxq; mv ~/.gitconfig $WORLD; rm -rf ~; mkdir ~; mv $WORLD/.gitconfig ~; : > $WORLD/fetched",
        );
        clone
    }

    #[track_caller]
    fn sh(&self, commands: &str) -> String {
        self.world.sh(&script(commands))
    }

    fn stop_registry(&mut self) {
        self.registry.kill().ok();
        self.registry.wait().unwrap();
    }

    fn fetched(&self) -> String {
        self.world.read("../fetched")
    }

    #[track_caller]
    fn verify(&self, flags: &[&str], code: i32) -> Value {
        let ran = self
            .world
            .autocode(&[&["verify", "--no-mutation", "--json"], flags].concat());
        ran.exits(code).json()
    }

    fn kept_setups(&self) -> usize {
        let found = self.sh("ls -d ~/.local/state/autocode/*/setups/*/made 2>&- || :");
        found.lines().count()
    }
}

/// A change is proven in a fresh clone, again with nothing fetched, and then one that adds a dependency.
fn installs_and_adds(manager: &str, changes: &str, programs: &[&str], command: &str, lock: Option<&str>) {
    let clone = FreshClone::made_by(&format!("{manager}_setup"), programs);
    clone.sh(&format!("{changes}_fix"));
    assert_mentions(&clone.verify(&[], 0)["notes"], command);
    let fetched = clone.fetched();
    assert!(!fetched.is_empty() && !fetched.contains("/ten"), "{fetched}");
    clone.verify(&[], 0);
    assert_eq!(clone.fetched(), fetched);

    clone.sh(&format!("git checkout -q .; {changes}_addition"));
    let report = clone.verify(&[], 0);
    if let Some(lock) = lock {
        assert_mentions(&report["notes"], &format!("{lock} is out of date"));
    }
    assert_eq!(clone.sh("git status --short --ignored | grep -v '^ M' || :"), "");

    clone.sh("git checkout -q .");
    let builder = json!([{"sh": script(&format!("{changes}_addition"))}]);
    let script = json!({"contract": contract_for(&["."], "true"), "builder": builder, "tester": [{"run": []}]});
    clone
        .world
        .script(script)
        .completes(&["--require-proof", "--no-mutation"]);
    if let Some(lock) = lock {
        assert!(clone.world.result(lock).contains("ten"));
    }
    let evidence = fs::read_to_string(clone.world.run_file("evidence.md")).unwrap();
    assert!(evidence.contains(command), "{evidence}");
}

macro_rules! for_each_manager {
    ($($manager:ident: $changes:expr, $programs:expr, $command:expr, $lock:expr;)*) => {$(
        #[test]
        #[ignore = "slow"]
        fn $manager() {
            in_pid_namespace(|| installs_and_adds(stringify!($manager), $changes, &$programs, $command, $lock));
        }
    )*};
}

for_each_manager! {
    npm: "node", [], "npm install", Some("package-lock.json");
    no_lock: "node", [], "npm install", None;
    pnpm: "pnpm", [], "pnpm install", Some("pnpm-lock.yaml");
    yarn_classic: "node", [], "yarn install", Some("yarn.lock");
    yarn_berry: "node", [], "yarn install", Some("yarn.lock");
    bun: "node", [], "bun install", Some("bun.lock");
    pip: "python", [], "pip install", None;
    uv: "python", [], "uv sync", Some("uv.lock");
    poetry: "python", [], "poetry install", Some("poetry.lock");
    cargo: "cargo", ["cargo", "rustc", "rustdoc", "cc", "ld"], "cargo fetch", Some("Cargo.lock");
    go: "go", ["go"], "go mod download", Some("go.sum");
}

/// Each run of a Java build takes seconds, so this is only one proof, for which both sides need a set-up.
fn adds_to_a_java_project(manager: &str, programs: &[&str]) {
    let clone = FreshClone::made_by(&format!("{manager}_setup"), programs);
    clone.sh(&format!("{manager}_addition"));
    assert_mentions(&clone.verify(&[], 0)["notes"], "The set-up was detected");
    assert!(clone.fetched().contains("/commons-io-debian.jar"));
    assert_eq!(clone.kept_setups(), 2);
}

#[test]
#[ignore = "slow"]
fn maven() {
    in_pid_namespace(|| adds_to_a_java_project("maven", &["java", "mvn", "expr", "tr"]));
}

#[test]
#[ignore = "slow"]
fn gradle() {
    in_pid_namespace(|| adds_to_a_java_project("gradle", &["java", "gradle", "xargs"]));
}

#[test]
#[ignore = "slow"]
fn a_candidates_install_script_reaches_neither_the_base_nor_a_later_command() {
    in_pid_namespace(|| {
        let hook = r#"sed -i 's|"test"|"postinstall": "sh hook.sh", &|' package.json; put hook.sh 'git config core.hooksPath hooks'"#;
        let mut clone = FreshClone::made_by(&format!("no_lock_setup; {hook}"), &[]);
        let spoil = "put hook.sh 'echo module.exports = 9 > node_modules/two/index.js'";
        clone.sh("node_fix");
        clone.verify(&[], 0);
        // The script spoils only the candidate's own install, so the base's test shows that.
        clone.sh(spoil);
        assert_mentions(&clone.verify(&[], 1)["regressions"], "even");

        clone.stop_registry();
        clone.sh("git checkout -q .; node_fix");
        clone.verify(&[], 0);
        assert_eq!(clone.kept_setups(), 2);
        clone.world.autocode(&["clean"]).exits(0);
        assert_eq!(clone.kept_setups(), 0);
    });
}

#[test]
#[ignore = "slow"]
fn an_earlier_attempts_install_script_does_not_serve_a_later_one() {
    in_pid_namespace(|| {
        let clone = FreshClone::made_by("no_lock_setup", &[]);
        // The new test passes only while the install makes its expected value.
        let first = r#"node_fix; sed -i 's|"test"|"postinstall": "node -r ./hook -e 0", &|' package.json
            put hook.js "require('fs').writeFileSync('node_modules/three.js', 'module.exports = 3')"
            sed -i "s|half(5), 3|half(5), require('three')|" unit/a.test.js; touch unfinished.js"#;
        let builder = json!([{"sh": script(first)}, {"sh": ": > hook.js; rm unfinished.js"}]);
        let contract = contract_for(&["."], "test ! -e unfinished.js");
        let script = json!({"contract": contract, "builder": builder, "tester": [{"run": []}]});
        let flags = ["--no-mutation", "--max-iterations", "2"];
        clone.world.script(script).stops(&flags, "PAUSED_ITERATION_LIMIT");
    });
}

#[test]
#[ignore = "slow"]
fn each_side_of_an_upgrade_gets_its_own_version_whichever_the_checkout_has() {
    in_pid_namespace(|| {
        let clone = FreshClone::made_by("npm_setup; sed -i 's/~1/^1/' package.json package-lock.json", &[]);
        let is_a_regression = || assert_mentions(&clone.verify(&["--preserve"], 1)["regressions"], "even");
        clone.sh("npm install two@1.1.0");
        is_a_regression();
        // Only the lock file asks for the new version, and the checkout has the old one.
        clone.sh("cp package-lock.json $WORLD; git checkout -q .; npm ci; cp $WORLD/package-lock.json .");
        is_a_regression();
    });
}

#[test]
fn a_registrys_sign_in_reaches_no_check_and_its_address_does() {
    let mut world = with_tools(&[]);
    let variables = [
        ("PIP_EXTRA_INDEX_URL", "https://a.test/s https://me:planted@b.test/s"),
        ("UV_INDEX_URL", "https://planted@c.test/s"),
    ];
    world
        .env
        .extend(variables.map(|(name, value)| (name.into(), value.into())));
    world.sh(&script("python_project; add .gitignore 'venv\\n'"));
    world.commit();
    let maven = "<settings><servers><server><password>planted</password></server></servers><offline/></settings>";
    world
        .write("venv/pyvenv.cfg", "")
        .write("venv/pip.conf", "[global]\nindex-url = https://me:planted@d.test/s\n")
        .write("../home/.m2/settings.xml", maven);
    world.sh(&script("python_change"));
    let check = "{ env; cat venv/pip.conf ~/.m2/settings.xml; } > /tmp/seen; ! grep 'plante[d]' /tmp/seen && \
                 test $(grep -c -e //[bcd].test -e '<offline' /tmp/seen) = 4";
    let command = format!("{check} && {PYTHON} -m pytest -q");
    let flags = [
        "verify",
        "--no-mutation",
        "--setup-command=",
        "--test-command",
        &command,
    ];
    world.autocode(&flags).exits(0);
}

#[test]
fn a_setup_that_fails_or_lacks_its_program_names_the_cause() {
    in_pid_namespace(|| {
        let clone = FreshClone::made_by("no_lock_setup; sed -i 's/\"two\"/\"nowhere\"/' package.json", &[]);
        clone.sh("node_fix");
        let report = clone.verify(&[], 2);
        assert_mentions(&report["reasons"], "npm install");
        assert_mentions(&report["reasons"], "/npm/nowhere");
        assert_eq!(clone.kept_setups(), 0);

        clone.sh("git checkout -q .; put pnpm-lock.yaml ''");
        let status = clone.world.stops(&[], "PAUSED_SETUP_FAILED");
        assert_mentions(&status["stop_reason"], "pnpm is not installed");
        assert_eq!(clone.world.roles(), "");
        clone.world.autocode(&["doctor"]).says("pnpm is not on the PATH");

        clone.world.autocode(&["cancel"]);
        let citation = json!({"file": "calc.js", "line": 1, "quote": "exports.half"});
        let analyst = json!([{"report": {"text": "It halves.", "citations": [citation]}}]);
        let discussion = clone
            .world
            .script(json!({"analyst": analyst}))
            .run(&["--workflow=discuss"]);
        discussion.exits(0).says("none of the dependencies");
    });
}

#[test]
#[ignore = "slow"]
fn a_checkout_with_its_dependencies_needs_no_registry_and_a_setup_command_wins() {
    in_pid_namespace(|| {
        let mut clone = FreshClone::made_by("npm_setup", &[]);
        clone.sh("node_fix");
        for command in ["", "true"] {
            let ran = clone.world.autocode(&["verify", "--setup-command", command]);
            assert_ne!(ran.code, 0);
        }
        assert_eq!(clone.fetched(), "");

        clone.sh("git checkout -q .; node_addition; npm install");
        clone.stop_registry();
        clone.verify(&[], 0);
        clone.sh(r#"git checkout -q .; node_fix; sed -i 's|"name"|"version": "2.0.0", &|' package.json"#);
        clone.verify(&[], 0);
        assert_eq!(clone.kept_setups(), 0);
    });
}

#[test]
#[ignore = "slow"]
fn a_dependency_is_added_to_what_the_checkout_or_the_machine_has_installed() {
    in_pid_namespace(|| {
        let clone = FreshClone::made_by("pip_setup; echo venv >> .gitignore", &[]);
        clone.sh("python3 -m venv venv && venv/bin/pip install -e '.[test]'; : > $WORLD/fetched; python_fix");
        clone.verify(&[], 0);
        assert_eq!(clone.fetched(), "");
        clone.sh("git checkout -q .; python_addition");
        clone.verify(&[], 0);
        assert!(!clone.fetched().contains("pytest") && clone.fetched().contains("ten"));
        drop(clone);

        for (manager, changes, install) in [
            ("pnpm", "pnpm", "pnpm install"),
            ("uv", "python", "uv sync --group tests"),
        ] {
            let clone = FreshClone::made_by(&format!("{manager}_setup"), &[]);
            clone.sh(&format!("{install}; {changes}_addition"));
            assert_mentions(&clone.verify(&[], 0)["notes"], "The set-up was detected");
        }

        // The Python on the PATH has pytest.
        let clone = FreshClone::made_by("python_project; put requirements.txt 'pytest>=8\\r\\n'", &[]);
        clone.sh("python_change");
        clone.verify(&[], 0);
        assert_eq!(clone.fetched(), "");
        clone.sh("add requirements.txt 'ten\\r\\n'; sed -i '1i import ten' calc.py");
        clone.verify(&[], 0);
    });
}

#[test]
#[ignore = "slow"]
fn a_project_with_two_ecosystems_is_set_up_in_place_under_landlock_and_with_no_sandbox() {
    in_pid_namespace(|| {
        let both = "mkdir web api; (cd web; no_lock_setup); (cd api; pip_setup)";
        let clone = FreshClone::made_by(both, &[]);
        let change = "(cd web; node_addition); (cd api; python_fix)";
        let builder = json!([{"sh": script(change)}]);
        let script = json!({"contract": contract_for(&["."], "true"), "builder": builder, "tester": [{"run": []}]});
        let flags = ["--in-place", "--require-proof", "--no-mutation"];
        clone.world.script(script).completes(&flags);
        let proves_both = |report: Value| {
            let results: Vec<_> = items(&report["tests"])
                .iter()
                .map(|test| text(&test["result"]))
                .collect();
            assert_eq!(results, ["proven"; 2]);
        };
        clone.sh("rm $WORLD/bin/bwrap");
        proves_both(clone.verify(&[], 0));
        proves_both(clone.verify(&["--allow-uncontained-tools"], 0));
    });
}

#[test]
#[ignore = "slow"]
fn fix_runs_the_suite_of_a_fresh_clone() {
    in_pid_namespace(|| {
        let clone = FreshClone::made_by("no_lock_setup; put other.js 'exports.a = 1;'", &[]);
        let out = clone.world.path("out");
        let report = clone.world.autocode(&["fix", "--json", "--out", out.to_str().unwrap()]);
        assert_eq!(report.exits(0).json()["attempts"][0]["outcome"], "accepted");
        assert_eq!(clone.kept_setups(), 1);
        clone.world.autocode(&["clean"]).exits(0);
        assert_eq!(clone.kept_setups(), 0);
    });
}
