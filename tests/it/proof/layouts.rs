//! The verdict agrees with the project's own command, in each layout of `tests/fixtures/layouts`.

use super::*;

/// A project, and some changes to it. Each is a shell script that may use the functions of `prelude.sh`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Layout {
    programs: Vec<String>,
    variables: BTreeMap<String, String>,
    prelude: String,
    project: String,
    /// The `--test-command`, if the suite is not to be detected.
    command: Option<String>,
    /// The command that the project's user types, if that is neither `command` nor plain pytest.
    bare: Option<String>,
    mutates: bool,
    /// Whether pip installs from the tests' own folder of wheels.
    has_wheels: bool,
    cases: Vec<Case>,
}

/// One change to a layout, and what is expected of it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    change: String,
    /// A verdict, or the code of a reason.
    expect: String,
    /// Whether the user's own command passes before the change and fails after it.
    breaks: bool,
    allow: Vec<String>,
    /// Text that the report's JSON must contain.
    says: String,
    /// Text that the report's JSON must not contain.
    lacks: Option<String>,
    /// What to expect with the flags that the report offers.
    then: Option<String>,
    /// This is `verify` for a case that is not tried in a run, because a run would stop sooner for a reason of its own.
    only: Option<String>,
    /// Whether a run completes although the verdict is no pass.
    completes: bool,
}

impl Layout {
    fn all_in(file: &str) -> BTreeMap<String, Layout> {
        toml::from_str(&fs::read_to_string(format!("{CHECKOUT}/tests/fixtures/layouts/{file}.toml")).unwrap()).unwrap()
    }

    fn script(&self, commands: &str) -> String {
        let shared = fs::read_to_string(format!("{CHECKOUT}/tests/fixtures/layouts/prelude.sh")).unwrap();
        format!("{shared}\n{}\n{commands}", self.prelude)
    }

    fn world(&self) -> World {
        let mut world = with_tools(&self.programs);
        world.env.extend(self.variables.clone());
        world.env.push(("CGO_ENABLED".into(), "0".into()));
        if self.has_wheels {
            let wheels = format!("{CHECKOUT}/target/tools/wheels");
            world.env.push(("PIP_FIND_LINKS".into(), wheels));
            world.env.push(("PIP_NO_INDEX".into(), "1".into()));
        }
        world.sh("git rm -rq .");
        world.write(".gitignore", "node_modules\ntarget\nCargo.lock\n__pycache__\n");
        world.sh(&format!(
            "set -e; TOOLS='{CHECKOUT}/target/tools'\n{}",
            self.script(&self.project)
        ));
        world.commit();
        world
    }

    fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if let Some(command) = &self.command {
            flags.push(format!("--test-command={command}"));
        }
        if !self.mutates {
            flags.push("--no-mutation".to_owned());
        }
        flags
    }

    /// Says whether the user's own test command passes, without `autocode`.
    fn passes_bare(&self, world: &World) -> bool {
        let command = self
            .bare
            .as_ref()
            .or(self.command.as_ref())
            .map_or("python3 -m pytest -q", String::as_str);
        let ran = world.typed(&format!("export PYTHONDONTWRITEBYTECODE=1; {command}"));
        ran.code == 0
    }
}

fn is_as_expected(report: &Value, expected: &str) -> bool {
    report["verdict"] == expected || texts_under(&report["reasons"], "code").contains(&expected)
}

/// Tries a case with `verify`, and returns what is wrong, if anything.
fn through_verify(layout: &Layout, world: &World, case: &Case) -> Option<String> {
    world.sh("git checkout -q . && git clean -fdq");
    if case.breaks {
        assert!(layout.passes_bare(world), "the fixture fails before {}", case.change);
    }
    world.sh(&layout.script(&case.change));
    if case.breaks {
        assert!(!layout.passes_bare(world), "the fixture passes after {}", case.change);
    }
    let mut flags = layout.flags();
    flags.extend(case.allow.iter().map(|name| format!("--allow-test-change={name}")));
    let report = verify(world, &words(&flags));
    let json = report.to_string();
    if !is_as_expected(&report, &case.expect)
        || !json.contains(&case.says)
        || case.lacks.as_ref().is_some_and(|text| json.contains(text))
    {
        return Some(format!(
            "{} {} {} {}",
            report["verdict"], report["reasons"], report["notes"], report["error"]
        ));
    }
    let expected = case.then.as_ref()?;
    let offered = items(&report["reasons"])
        .iter()
        .flat_map(|reason| reason["flags"].as_array())
        .flatten();
    flags.extend(offered.flat_map(|flag| shlex::split(text(flag)).unwrap()));
    let report = verify(world, &words(&flags));
    if is_as_expected(&report, expected) {
        return None;
    }
    Some(format!("with {flags:?}: {} {}", report["verdict"], report["reasons"]))
}

/// Tries a case in a whole run, and returns what is wrong, if anything.
fn through_a_run(layout: &Layout, world: &World, case: &Case) -> Option<String> {
    let mut script = script_with_lenient_reviewers(&layout.script(&case.change));
    script["contract"]["may_change_tests"] = json!(case.allow);
    let flags = [
        layout.flags(),
        vec!["--yes".to_owned(), "--max-iterations=1".to_owned()],
    ]
    .concat();
    world.script(script).run(&words(&flags));
    if world.status()["needs"]["kind"] == "approve_goal" {
        world.follow_advice();
    }
    let status = world.status();
    world.autocode(&["cancel"]);
    let should_complete = case.expect == "PASS" || case.completes;
    let is_explained = match case.expect.as_str() {
        "out_of_reach" | "step_unverified" | "stale_copy" => {
            ["PAUSED_PERMISSION_DENIED", "PAUSED_PREFLIGHT"].contains(&text(&status["status"]))
        }
        _ if status["evidence"]["check_replay"]["verdict"] == "FAIL" => true,
        expected => is_as_expected(&status["evidence"]["named_proof"], expected),
    };
    let is_right = (status["status"] == "COMPLETE") == should_complete && is_explained;
    if is_right {
        return None;
    }
    Some(format!(
        "{} {} {}",
        status["status"], status["stop_reason"], status["findings"]
    ))
}

/// Asserts that each case in a file of layouts ends as expected. `only` names the layouts to try, or is empty for all.
fn assert_expected_verdicts(file: &str, only: &[&str], is_a_run: bool) {
    let mut wrong = Vec::new();
    let layouts = Layout::all_in(file);
    assert!(only.iter().all(|name| layouts.contains_key(*name)));
    for (name, layout) in &layouts {
        if !only.is_empty() && !only.contains(&name.as_str()) {
            continue;
        }
        let world = layout.world();
        for (index, case) in layout.cases.iter().enumerate() {
            if is_a_run && case.only.is_some() {
                continue;
            }
            let fault = if is_a_run {
                through_a_run(layout, &world, case)
            } else {
                through_verify(layout, &world, case)
            };
            if let Some(fault) = fault {
                wrong.push(format!(
                    "{name}, case {}, should be {}: {fault}",
                    index + 1,
                    case.expect
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

macro_rules! for_each_file {
    ($($file:ident: $quick:expr),*) => {$(
        mod $file {
            use super::*;

            #[test]
            fn some_through_verify() {
                assert_expected_verdicts(stringify!($file), &$quick, false);
            }

            #[test]
            #[ignore = "slow"]
            fn all_through_verify() {
                assert_expected_verdicts(stringify!($file), &[], false);
            }

            #[test]
            #[ignore = "slow"]
            fn all_through_a_run() {
                assert_expected_verdicts(stringify!($file), &[], true);
            }
        }
    )*};
}

for_each_file!(
    commands: ["an_exported_variable"],
    declared: ["django_with_settings_from_tox"],
    copies: ["a_file_in_the_home_folder"],
    names: ["one_title_twice"],
    edits: ["leave_for_one_file_of_a_suite_with_no_names"],
    results: ["a_new_function"],
    aids: ["an_expected_output", "a_helper_that_compares"],
    runners: ["a_script_that_prints_tap", "mocha_that_an_old_test_ends"],
    doctests: ["in_unittest"]
);
