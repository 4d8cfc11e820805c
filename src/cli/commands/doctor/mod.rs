//! `autocode doctor`

mod suite;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use crate::agents::requirements::EngineRequirements;
use crate::agents::{self, fingerprint};
use crate::checks::local::setup_detection::checkout;
use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::cli::options::check_flags::CheckFlags;
use crate::cli::options::{RunOptions, config, second_opinion};
use crate::cli::output::TextPage;
use crate::cli::output::terminal::{BAD, GOOD, NOTICE};
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::process::trusted_tool::TrustedTool;
use crate::host::sandbox;
use crate::model::fault::Fault;
use crate::model::ids::{Role, list};
use crate::model::model_family;
use crate::model::sandbox::SandboxBackend;
use crate::model::settings::{Engine, Settings};
use crate::model::suite_trial::{ProofGapKind, SuiteTrial};
use crate::proof::pipeline::suite_trial::TriedSuite;
use crate::proof::suite_detection::checkout::CheckoutSuite;

// The arguments of `autocode doctor`.
#[derive(Args)]
pub struct DoctorArguments {
    /// Do not run the set-up and the project's suite
    #[arg(long)]
    skip_tests: bool,
    /// Try the tests of this folder of a monorepo
    #[arg(long, value_name = "DIR")]
    package: Option<String>,
    /// The project's suite. {junit} stands for a file that it writes JUnit XML to [default: detected]
    #[arg(long, value_name = "CMD")]
    test_command: Option<String>,
    #[command(flatten)]
    checks: CheckFlags,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum DoctorCheckStatus {
    Ok,
    /// A run can start in spite of it.
    Warning,
    Problem,
}

#[derive(Serialize)]
struct DoctorCheck {
    name: String,
    status: DoctorCheckStatus,
    detail: String,
    fix: Option<String>,
}

fn ok(name: &str, detail: impl Into<String>) -> DoctorCheck {
    DoctorCheck {
        name: name.to_owned(),
        status: DoctorCheckStatus::Ok,
        detail: detail.into(),
        fix: None,
    }
}

/// `message` is the cause, and its fix on the last line.
fn not_ok(name: &str, status: DoctorCheckStatus, message: &str) -> DoctorCheck {
    let (detail, fix) = message
        .rsplit_once('\n')
        .unwrap_or((message, "Mend that, and run this again."));
    DoctorCheck {
        name: name.to_owned(),
        status,
        detail: detail.to_owned(),
        fix: Some(fix.to_owned()),
    }
}

pub fn main(global: &GlobalOptions, arguments: DoctorArguments) -> Result<ExitCode> {
    let mut flags = RunOptions::from(arguments.checks);
    flags.package = arguments.package;
    flags.test_command = arguments.test_command;
    let (lines, facts) = examine(global, (!arguments.skip_tests).then_some(flags));
    global.tell(&facts, || render(&lines))?;
    Ok(if facts["ok"] == true {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(STOPPED)
    })
}

/// What `doctor --skip-tests --json` prints.
pub fn facts(global: &GlobalOptions) -> Value {
    examine(global, None).1
}

/// The suite is run with `test_flags`, and not at all without them.
fn examine(global: &GlobalOptions, test_flags: Option<RunOptions>) -> (Vec<DoctorCheck>, Value) {
    let project = global.project().and_then(|project| project.head().map(|_| project));
    let settings = project.as_ref().ok().map(|project| config::saved(&project.root));
    let mut lines = vec![git()];
    lines.push(match (&project, &settings) {
        (Err(error), _) => not_ok("project", DoctorCheckStatus::Warning, &format!("{error:#}")),
        (_, Some(Err(error))) => not_ok(
            "project",
            DoctorCheckStatus::Problem,
            &format!("{error:#}\nMend the file."),
        ),
        (Ok(project), _) => ok("project", project.root.to_string_lossy()),
    });
    let has_settings = matches!(settings, Some(Ok(_)));
    let mut settings = settings.and_then(Result::ok).unwrap_or_default();
    let root = project.as_ref().map_or(Path::new("/"), |project| &project.root);
    second_opinion::assign(&mut settings, root);
    let engines = engines(root, &settings, &mut lines);
    lines.extend(tester(&settings));
    let backend = sandbox::backend();
    lines.push(containment(&backend));
    let mut trial = None;
    if let Ok(project) = &project {
        lines.extend(detected_setup(project, &settings));
        let can_run = |flags: &RunOptions| has_settings && (backend.is_ok() || flags.allow_uncontained_tools);
        let tests = match test_flags.filter(can_run).map(|flags| tried_tests(project, flags)) {
            Some(Ok((check, tried))) => {
                trial = Some(tried);
                check
            }
            Some(Err(Fault { message, hint, .. })) => {
                let fix = hint.unwrap_or("Mend that, and run this again.");
                not_ok("tests", DoctorCheckStatus::Problem, &format!("{message}\n{fix}"))
            }
            None => untried_tests(project, &settings),
        };
        lines.extend([tests, disk(project)]);
    }

    let is_well = lines.iter().all(|line| line.status != DoctorCheckStatus::Problem);
    let containment = match backend {
        Ok(found) => json!({"backend": found.backend, "backend_version": found.backend_version, "problem": null}),
        Err(problem) => json!({"backend": null, "backend_version": null, "problem": problem}),
    };
    let facts = json!({"ok": is_well, "checks": lines, "engines": engines, "containment": containment, "suite": trial});
    (lines, facts)
}

fn git() -> DoctorCheck {
    let said = TrustedTool::new("git")
        .args(["--version"])
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let said = String::from_utf8_lossy(&said);
    let version = said.split_whitespace().nth(2).unwrap_or_default();
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    if numbers.is_empty() {
        not_ok(
            "git",
            DoctorCheckStatus::Problem,
            "It is not installed.\nsudo apt install git",
        )
    } else if numbers[..] < [2, 38][..] {
        not_ok(
            "git",
            DoctorCheckStatus::Problem,
            &format!("{version} is too old.\nInstall 2.38 or later."),
        )
    } else {
        ok("git", version)
    }
}

fn containment(backend: &Result<SandboxBackend, String>) -> DoctorCheck {
    let name = match backend {
        Ok(found) => format!("{} {}", found.backend, found.backend_version),
        Err(obstacle) => return not_ok("containment", DoctorCheckStatus::Problem, obstacle),
    };
    match sandbox::bubblewrap() {
        Ok(_) => ok("containment", name),
        Err(why) => not_ok(
            "containment",
            DoctorCheckStatus::Warning,
            &format!("{name}, which can do less, because {why}"),
        ),
    }
}

/// An engine's trouble is a problem only if a run would use that engine.
fn engines(project: &Path, settings: &Settings, lines: &mut Vec<DoctorCheck>) -> Vec<Value> {
    let named = Role::ALL.map(|role| settings.route(role).engine.or_else(|| agents::choose(None).ok()));
    if named.contains(&None)
        && let Err(error) = agents::choose(None)
    {
        lines.push(not_ok("engine", DoctorCheckStatus::Problem, &error.to_string()));
    }
    let mut found = Vec::new();
    for engine in &Engine::PROGRAMS {
        let role = Role::ALL
            .into_iter()
            .zip(&named)
            .find(|(_, used)| used.as_ref() == Some(engine));
        let (line, facts) = program(engine, role.map(|(role, _)| role), project, settings);
        lines.push(line);
        found.push(facts);
    }
    for engine in named.iter().flatten() {
        let Some((key, command)) = engine.command() else {
            continue;
        };
        let name = format!("engine:{}", engine.name());
        lines.push(match missing_program(command, Path::new(".")) {
            Some(program) => not_ok(
                &name,
                DoctorCheckStatus::Problem,
                &format!("{program} is not on the PATH\nMend {key}."),
            ),
            None => ok(&name, command),
        });
        break;
    }
    found
}

/// Whether the Tester would give a second opinion. There is nothing to say while no engine is installed.
fn tester(settings: &Settings) -> Option<DoctorCheck> {
    let [mut builder, mut tester] = [Role::Builder, Role::Tester].map(|role| settings.route(role));
    for route in [&mut builder, &mut tester] {
        route.engine = Some(agents::choose(route.engine.as_ref()).ok()?);
    }
    if !model_family::are_alike(&builder, &tester) {
        return Some(ok("second-opinion", format!("{builder} builds, and {tester} tests")));
    }
    let message = format!(
        "{builder} builds, and its own model family tests the work\nSign in to another engine. If engine or model is \
         set, set tester-engine too."
    );
    Some(not_ok("second-opinion", DoctorCheckStatus::Warning, &message))
}

/// Examines one agent program. `role` is the first that would use it.
fn program(engine: &Engine, role: Option<Role>, project: &Path, settings: &Settings) -> (DoctorCheck, Value) {
    let name = format!("engine:{}", engine.name());
    let severity = if role.is_some() {
        DoctorCheckStatus::Problem
    } else {
        DoctorCheckStatus::Warning
    };
    let Ok(Some(found)) = fingerprint::identify(engine) else {
        let line = not_ok(
            &name,
            severity,
            &format!("not installed\nnpm install -g {}", agents::package(engine)),
        );
        return (
            line,
            json!({"name": engine.name(), "installed": false, "version": null, "signed_in": null}),
        );
    };
    let version = found.version;
    let model = role.and_then(|role| settings.route(role).model);
    let requirements = EngineRequirements::of(engine, model.as_deref(), project, settings);
    let signed_in = requirements.is_signed_in;
    let line = if let Some(obstacle) = requirements.obstacle {
        not_ok(&name, severity, &format!("{version}: {obstacle}"))
    } else if signed_in {
        ok(&name, format!("{version}, signed in"))
    } else {
        not_ok(
            &name,
            severity,
            &format!(
                "{version}, not signed in\n{}",
                engine.sign_in_command().unwrap_or_default()
            ),
        )
    };
    (
        line,
        json!({"name": engine.name(), "installed": true, "version": version, "signed_in": signed_in}),
    )
}

/// The program that a shell command starts with, if it cannot be found.
fn missing_program(command: &str, dir: &Path) -> Option<String> {
    let program = shlex::split(command)?
        .into_iter()
        .find(|word| !word.contains('=') && word != "exec")?;
    let is_the_shells = ["cd", ".", "set"].contains(&program.as_str()) || program.contains(['$', '(', '~']);
    (!is_the_shells && which::which_in(&program, std::env::var_os("PATH"), dir).is_err()).then_some(program)
}

/// `None` if the project names its own set-up, or has nothing to install.
fn detected_setup(project: &Repository, settings: &Settings) -> Option<DoctorCheck> {
    let installs = checkout::installs(project, settings).unwrap_or_default();
    if settings.setup_command.is_some() || installs.is_empty() {
        return None;
    }
    let summary = checkout::summary(&installs);
    let mut due = installs.iter().filter(|install| !install.is_made);
    Some(
        match due.find_map(|install| missing_program(install.program, &project.root)) {
            Some(program) => not_ok(
                "set-up",
                DoctorCheckStatus::Warning,
                &format!("{summary} But {program} is not on the PATH.\nInstall it, or set setup-command."),
            ),
            None => ok("set-up", summary),
        },
    )
}

/// What can be said of the suite without running it.
fn untried_tests(project: &Repository, settings: &Settings) -> DoctorCheck {
    match CheckoutSuite::find(project, settings)
        .ok()
        .and_then(|suite| suite.command)
    {
        Some(command) => not_ok(
            "tests",
            DoctorCheckStatus::Warning,
            &format!("{command}, which was not run\nTo run it: autocode doctor, on a machine with containment."),
        ),
        None => judge_trial(&SuiteTrial::of_no_suite()),
    }
}

/// Runs the suite. It is a problem where a run would stop before its first agent, whoever started it.
fn tried_tests(project: &Repository, flags: RunOptions) -> Result<(DoctorCheck, SuiteTrial), Fault> {
    let is_uncontained = flags.allow_uncontained_tools;
    let settings = config::without_agents(project, None, flags)?;
    let (TriedSuite { trial, receipt, .. }, logs) = suite::try_checkout(project, settings.clone(), is_uncontained)?;
    let mut check = judge_trial(&trial);
    if let Some(file) = CheckoutSuite::find(project, &settings)?.declared_in {
        check.detail += &format!("\nThe command was taken from {file}.");
    }
    if let Some(receipt) = receipt.filter(|receipt| !receipt.passed()) {
        check.detail += &format!("\nIts output is in {}", logs.join(&receipt.log).display());
        if !receipt.denials.is_empty() {
            let flags: Vec<_> = receipt
                .denials
                .iter()
                .map(|denial| denial.allowance().typed())
                .collect();
            check.status = DoctorCheckStatus::Problem;
            check.detail += &format!("\nThe sandbox refused {}.", list(&receipt.denials));
            check.fix = Some(format!("To allow that: {}", flags.join(" ")));
        }
    }
    Ok((check, trial))
}

fn judge_trial(trial: &SuiteTrial) -> DoctorCheck {
    let mut lines = Vec::new();
    if !trial.commands.is_empty() {
        lines.push(format!("{}: {}", list(&trial.commands), trial.summary()));
    }
    let failures = trial.failures();
    let (status, fix) = match &trial.gap {
        Some(gap) if gap.kind == ProofGapKind::OutOfReach => (DoctorCheckStatus::Problem, gap.advice.as_str()),
        Some(gap) => (DoctorCheckStatus::Warning, gap.advice.as_str()),
        None if failures.is_empty() => return ok("tests", lines.concat()),
        None => (
            DoctorCheckStatus::Warning,
            "Mend what fails, or make that a task. It holds no run back, and guards nothing.",
        ),
    };
    lines.extend(failures);
    lines.extend(trial.gap.iter().map(|gap| gap.cause.clone()));
    not_ok("tests", status, &format!("{}\n{fix}", lines.join("\n")))
}

fn disk(project: &Repository) -> DoctorCheck {
    let home = match project.home() {
        Ok(home) => home,
        Err(error) => return not_ok("disk", DoctorCheckStatus::Problem, &format!("{error:#}")),
    };
    let places = [&project.root, Path::new(&home)];
    match places
        .iter()
        .find_map(|place| Some((place, files::low_disk_space(place)?)))
    {
        Some((place, mib)) => not_ok(
            "disk",
            DoctorCheckStatus::Problem,
            &format!("{mib} MiB free at {}\nMake room: autocode clean", place.display()),
        ),
        None => {
            let least = places
                .into_iter()
                .filter_map(files::room)
                .map(|(free, _)| free)
                .min()
                .unwrap_or(0);
            ok("disk", format!("{:.1} GiB free", least as f64 / f64::from(1 << 30)))
        }
    }
}

fn render(lines: &[DoctorCheck]) -> String {
    let mut page = TextPage::default();
    for line in lines {
        let (style, word) = match line.status {
            DoctorCheckStatus::Ok => (GOOD, "ok"),
            DoctorCheckStatus::Warning => (NOTICE, "warning"),
            DoctorCheckStatus::Problem => (BAD, "problem"),
        };
        page.row(
            style,
            &format!("{word:8} {:16}", line.name),
            anstyle::Style::new(),
            &line.detail,
        );
        if let Some(fix) = &line.fix {
            page.command(&format!("{:25}", "         fix"), fix);
        }
    }
    page.into()
}
