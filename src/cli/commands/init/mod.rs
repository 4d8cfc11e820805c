//! `autocode init`

mod entry;
mod second_opinion;
mod services;
mod setup_command;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;

use crate::agents;
use crate::cli::global_options::GlobalOptions;
use crate::cli::options::project_memory::ProjectMemory;
use crate::cli::options::{EngineProgram, RunOptions, config};
use crate::cli::output::{TextPage, terminal};
use crate::git::repository::Repository;
use crate::host::fs::files;
use crate::model::ids::list;
use crate::model::settings::{Engine, Settings};
use crate::proof::suite_detection::checkout::CheckoutSuite;
use entry::SettingsFileEntry;

const OPENING: &str = "# Settings for autocode. Each key is a flag's name, and `autocode schema` lists them all.\n";

// The arguments of `autocode init`.
#[derive(Args)]
pub struct InitArguments {
    /// The agent program [default: the first that is installed and signed in]
    #[arg(long, value_name = "NAME", conflicts_with = "engine_command")]
    engine: Option<EngineProgram>,
    /// Any program that speaks the engine protocol, for every role
    #[arg(long, value_name = "CMD")]
    engine_command: Option<String>,
    /// Any agent that speaks the Agent Client Protocol, for every role
    #[arg(long, value_name = "CMD", conflicts_with_all = ["engine", "engine_command"])]
    acp_command: Option<String>,
    /// The project's suite, or '' for none [default: detected]
    #[arg(long, value_name = "CMD")]
    test_command: Option<String>,
    /// Installs the project's dependencies, or '' for nothing [default: detected]
    #[arg(long, value_name = "CMD")]
    setup_command: Option<String>,
    /// Replace a settings file that is there
    #[arg(long)]
    force: bool,
    /// Print the file, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn main(global: &GlobalOptions, arguments: InitArguments) -> Result<ExitCode> {
    let project = global.project()?;
    let path = project.root.join(config::FILE);
    ensure!(
        arguments.force || arguments.dry_run || path.symlink_metadata().is_err(),
        "{} is there already, and was left as it is.\nTo see what would be written: autocode init --dry-run\n\
         To replace it: autocode init --force",
        path.display()
    );
    let command = arguments
        .engine_command
        .map(Engine::Command)
        .or(arguments.acp_command.map(Engine::Acp));
    let named = arguments.engine.map(Engine::from).or(command);
    let is_detected = named.is_none();
    let engine = engine(named);
    let judges = if is_detected {
        second_opinion::entries(&engine, &project.root)
    } else {
        Vec::new()
    };
    let tests = tests(&project, arguments.test_command)?;
    let setup = setup_command::entry(&project, arguments.setup_command, &tests)?;
    let mut entries = vec![
        engine,
        tests,
        setup,
        SettingsFileEntry::new(
            "checks",
            vec!["make lint"],
            false,
            "Commands that every change must pass too.",
        ),
        SettingsFileEntry::new("max-cost-usd", 5, false, "A run pauses when it has cost this much."),
    ];
    entries.extend(services::entry(&project)?);
    entries.extend(judges);
    let mut text = OPENING.to_owned();
    for entry in &entries {
        text += &entry.text();
    }
    ensure_valid(&text, &project).context("Nothing was written")?;
    if !arguments.dry_run {
        files::put(&path, &text)?;
    }

    if global.json {
        let on = entries
            .iter()
            .filter(|entry| entry.is_on)
            .map(|entry| (entry.key.to_owned(), entry.value.clone()));
        terminal::json(&json!({
            "path": path.to_string_lossy(), "written": !arguments.dry_run, "settings": on.collect::<toml::Table>(),
            "text": text,
        }))?;
    } else if arguments.dry_run {
        terminal::print(&terminal::plain(&text));
    } else {
        terminal::print(&summary(&entries));
    }
    Ok(ExitCode::SUCCESS)
}

fn ensure_valid(text: &str, project: &Repository) -> Result<()> {
    config::parse::<RunOptions>(text)?.apply(&mut Settings::default(), &project.root)
}

fn engine(named: Option<Engine>) -> SettingsFileEntry {
    let is_ready = |engine: &Engine| agents::choose(Some(engine)).is_ok() && agents::is_signed_in(engine);
    let chosen = named
        .or_else(|| Engine::PROGRAMS.into_iter().find(is_ready))
        .or_else(|| agents::choose(None).ok());
    let all = list(Engine::PROGRAMS.iter().map(Engine::name));
    match chosen {
        Some(Engine::Command(command)) => {
            SettingsFileEntry::new("engine-command", command, true, "The program for every role.")
        }
        Some(Engine::Acp(command)) => SettingsFileEntry::new("acp-command", command, true, "The agent for every role."),
        Some(engine) => SettingsFileEntry::new("engine", engine.name(), true, format!("The agent program, of {all}.")),
        None => SettingsFileEntry::new(
            "engine",
            Engine::PROGRAMS[0].name(),
            false,
            format!("None of {all} is installed."),
        ),
    }
}

fn tests(project: &Repository, named: Option<String>) -> Result<SettingsFileEntry> {
    let entry = |command, is_on, comment: &str| SettingsFileEntry::new("test-command", command, is_on, comment);
    let usual = "The project's suite, which the runner executes itself.";
    if let Some(command) = named {
        return Ok(entry(command, true, usual));
    }
    let learned = Settings {
        test_command: ProjectMemory::load(&project.root)?.test_command,
        ..Settings::default()
    };
    let suite = CheckoutSuite::find(project, &learned)?;
    let Some(command) = suite.command.clone() else {
        return Ok(entry(
            "make check".to_owned(),
            false,
            "No suite was found. Without one, results are unproven.",
        ));
    };
    Ok(if suite.has_more_than(&command) {
        entry(
            command,
            false,
            "There are several suites. Unless this is set, a proof finds each by itself.",
        )
    } else if let Some(file) = suite.declared_in {
        entry(command, true, &format!("{usual} It was taken from {file}."))
    } else {
        entry(command, true, usual)
    })
}

fn summary(entries: &[SettingsFileEntry]) -> String {
    let mut page = TextPage::default();
    page.title(&format!("Wrote {}", config::FILE));
    for (label, entry) in ["Engine", "Tests", "Set-up"].into_iter().zip(entries) {
        match entry.value.as_str() {
            Some(value) if entry.is_on => page.field(label, value),
            _ => page.field(label, &format!("Not set. {}", entry.comment)),
        }
    }
    if let Some(services) = entries.iter().find(|entry| entry.key == "service") {
        let names = list(
            services
                .value
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(toml::Value::as_str),
        );
        let state = if services.is_on { "" } else { "Not set: " };
        page.field("Services", &format!("{state}{names}. {}", services.comment));
    }
    if let Some(tester) = entries.iter().find(|entry| entry.key == "tester-engine") {
        page.field(
            "Tester",
            &format!("{}, which also reviews", tester.value.as_str().unwrap_or_default()),
        );
    }
    page.gap();
    page.text("Nothing was run, so it is not known yet whether the tests work. `autocode doctor` runs them.");
    page.text("Commit it, since `autocode verify` reads the settings of its base.");
    page.command("Next", "autocode doctor");
    page.into()
}
