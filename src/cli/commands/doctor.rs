//! `autocode doctor`

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use crate::agents::requirements::Requirements;
use crate::agents::{self, fingerprint};
use crate::cli::exit_code::STOPPED;
use crate::cli::global_options::GlobalOptions;
use crate::cli::options::config;
use crate::cli::output::TextPage;
use crate::cli::output::terminal::{BAD, GOOD, NOTICE};
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::host::process::trusted_tool::TrustedTool;
use crate::host::sandbox;
use crate::model::ids::Role;
use crate::model::sandbox::SandboxBackend;
use crate::model::settings::{Engine, Settings};
use crate::proof::suite;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Health {
    Ok,
    /// A run can start in spite of it.
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Line {
    name: String,
    status: Health,
    detail: String,
    fix: Option<String>,
}

fn ok(name: &str, detail: impl Into<String>) -> Line {
    Line {
        name: name.to_owned(),
        status: Health::Ok,
        detail: detail.into(),
        fix: None,
    }
}

/// `message` is the cause, and its fix on the last line.
fn unwell(name: &str, status: Health, message: &str) -> Line {
    let (detail, fix) = message
        .rsplit_once('\n')
        .unwrap_or((message, "Mend that, and run this again."));
    Line {
        name: name.to_owned(),
        status,
        detail: detail.to_owned(),
        fix: Some(fix.to_owned()),
    }
}

pub fn main(global: &GlobalOptions) -> Result<ExitCode> {
    let (lines, facts) = examine(global);
    global.tell(&facts, || render(&lines))?;
    Ok(if facts["ok"] == true {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(STOPPED)
    })
}

/// What `doctor --json` prints.
pub fn facts(global: &GlobalOptions) -> Value {
    examine(global).1
}

fn examine(global: &GlobalOptions) -> (Vec<Line>, Value) {
    let project = global.project().and_then(|project| project.head().map(|_| project));
    let settings = project.as_ref().ok().map(|project| config::saved(&project.root));
    let mut lines = vec![git()];
    lines.push(match (&project, &settings) {
        (Err(error), _) => unwell("project", Health::Warning, &format!("{error:#}")),
        (_, Some(Err(error))) => unwell("project", Health::Problem, &format!("{error:#}\nMend the file.")),
        (Ok(project), _) => ok("project", project.root.to_string_lossy()),
    });
    let settings = settings.and_then(Result::ok).unwrap_or_default();
    let engines = engines(
        project.as_ref().map_or(Path::new("/"), |project| &project.root),
        &settings,
        &mut lines,
    );
    let backend = sandbox::backend();
    lines.push(containment(&backend));
    if let Ok(project) = &project {
        lines.extend([test_runner(project, &settings), disk(project)]);
    }

    let is_well = lines.iter().all(|line| line.status != Health::Problem);
    let containment = match backend {
        Ok(found) => json!({"backend": found.backend, "backend_version": found.backend_version, "problem": null}),
        Err(problem) => json!({"backend": null, "backend_version": null, "problem": problem}),
    };
    let facts = json!({"ok": is_well, "checks": lines, "engines": engines, "containment": containment});
    (lines, facts)
}

fn git() -> Line {
    let said = TrustedTool::new("git")
        .args(["--version"])
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let said = String::from_utf8_lossy(&said);
    let version = said.split_whitespace().nth(2).unwrap_or_default();
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    if numbers.is_empty() {
        unwell("git", Health::Problem, "It is not installed.\nsudo apt install git")
    } else if numbers[..] < [2, 38][..] {
        unwell(
            "git",
            Health::Problem,
            &format!("{version} is too old.\nInstall 2.38 or later."),
        )
    } else {
        ok("git", version)
    }
}

fn containment(backend: &Result<SandboxBackend, String>) -> Line {
    let name = match backend {
        Ok(found) => format!("{} {}", found.backend, found.backend_version),
        Err(obstacle) => return unwell("containment", Health::Problem, obstacle),
    };
    match sandbox::bubblewrap() {
        Ok(_) => ok("containment", name),
        Err(why) => unwell(
            "containment",
            Health::Warning,
            &format!("{name}, which can do less, because {why}"),
        ),
    }
}

/// An engine's trouble is a problem only if a run would use that engine.
fn engines(project: &Path, settings: &Settings, lines: &mut Vec<Line>) -> Vec<Value> {
    let named = Role::ALL.map(|role| settings.route(role).engine.or_else(|| agents::choose(None).ok()));
    if named.contains(&None)
        && let Err(error) = agents::choose(None)
    {
        lines.push(unwell("engine", Health::Problem, &error.to_string()));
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
            Some(program) => unwell(
                &name,
                Health::Problem,
                &format!("{program} is not on the PATH\nMend {key}."),
            ),
            None => ok(&name, command),
        });
        break;
    }
    found
}

/// Examines one agent program. `role` is the first that would use it.
fn program(engine: &Engine, role: Option<Role>, project: &Path, settings: &Settings) -> (Line, Value) {
    let name = format!("engine:{}", engine.name());
    let severity = if role.is_some() {
        Health::Problem
    } else {
        Health::Warning
    };
    let Ok(Some(found)) = fingerprint::identify(engine) else {
        let line = unwell(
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
    let requirements = Requirements::of(engine, model.as_deref(), project, settings);
    let signed_in = requirements.is_signed_in;
    let line = if let Some(obstacle) = requirements.obstacle {
        unwell(&name, severity, &format!("{version}: {obstacle}"))
    } else if signed_in {
        ok(&name, format!("{version}, signed in"))
    } else {
        unwell(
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

fn test_runner(project: &Repository, settings: &Settings) -> Line {
    let command = suite::of_checkout(project, settings).ok().flatten();
    let Some(command) = command.filter(|command| !command.trim().is_empty()) else {
        return unwell(
            "tests",
            Health::Warning,
            "No suite was detected.\nSet test-command in .autocode/config.toml.",
        );
    };
    match missing_program(&command, &project.root) {
        Some(program) if settings.setup_command.is_none() => unwell(
            "tests",
            Health::Warning,
            &format!("{command}, but {program} is not on the PATH\nInstall it, or set setup-command."),
        ),
        _ => ok("tests", command),
    }
}

fn disk(project: &Repository) -> Line {
    let home = match project.home() {
        Ok(home) => home,
        Err(error) => return unwell("disk", Health::Problem, &format!("{error:#}")),
    };
    let places = [&project.root, Path::new(&home)];
    match places
        .iter()
        .find_map(|place| Some((place, files::scarce_room(place)?)))
    {
        Some((place, mib)) => unwell(
            "disk",
            Health::Problem,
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

fn render(lines: &[Line]) -> String {
    let mut page = TextPage::default();
    for line in lines {
        let (style, word) = match line.status {
            Health::Ok => (GOOD, "ok"),
            Health::Warning => (NOTICE, "warning"),
            Health::Problem => (BAD, "problem"),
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
