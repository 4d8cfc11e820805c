//! Writes `docs/cli.md` from the parser, and holds the page to it.

use std::collections::BTreeMap;
use std::fs;

use clap::{Arg, Command, CommandFactory};

use super::commands::manual;
use super::parser::Cli;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/cli.md");
const OPENING: &str = "# Commands

Each option is described where it first appears, and later commands only name it. [Settings](settings.md) covers the
settings file, shell completions and the manual pages. `UPDATE=1 cargo test --lib page_of` writes this page from the parser.
";

fn name(option: &Arg) -> String {
    option
        .get_long()
        .map_or_else(|| option.to_string(), |long| format!("--{long}"))
}

fn row(option: &Arg) -> String {
    let mut about = option
        .get_help()
        .map(ToString::to_string)
        .unwrap_or_default()
        .replace('*', r"\*");
    if option.get_action().takes_values() {
        let choices: Vec<_> = option
            .get_possible_values()
            .iter()
            .map(|value| format!("`{}`", value.get_name()))
            .collect();
        if !choices.is_empty() {
            about += &format!(" ({})", choices.join(", "));
        }
        for value in option.get_default_values() {
            about += &format!(" [default: {}]", value.display());
        }
    }
    let escaped = |cell: &str| cell.replace('|', r"\|");
    format!("| `{}` | {} |\n", escaped(&option.to_string()), escaped(about.trim()))
}

/// `seen` has each row that is on the page, with the command that it is under.
fn section(command: &Command, outer: Option<(&str, &Command)>, seen: &mut BTreeMap<String, String>) -> String {
    let title = outer.map_or(String::new(), |(title, _)| format!("{title} ")) + command.get_name();
    let mut text = format!(
        "\n## {title}\n\n{}.\n",
        command.get_about().unwrap().to_string().trim_end_matches('.')
    );
    let is_inherited = |option: &Arg| {
        option.is_global_set() && outer.is_some_and(|(_, outer)| outer.get_arguments().any(|other| other == option))
    };
    let is_shown = |option: &&Arg| !option.is_hide_set() && option.get_id() != "help" && !is_inherited(option);
    let mut rows = String::new();
    let mut repeats = BTreeMap::<&String, Vec<_>>::new();
    let (old, new): (Vec<_>, Vec<_>) = command
        .get_arguments()
        .filter(is_shown)
        .partition(|option| !option.is_positional() && seen.contains_key(&row(option)));
    for option in new {
        rows += &row(option);
        seen.insert(row(option), title.clone());
    }
    for option in old {
        repeats
            .entry(&seen[&row(option)])
            .or_default()
            .push(format!("`{}`", name(option)));
    }
    if !rows.is_empty() {
        text += &format!("\n| Argument | Meaning |\n| --- | --- |\n{rows}");
    }
    for (first, names) in repeats {
        text += &format!("\nAs for `{first}`: {}.\n", names.join(", "));
    }
    for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
        text += &section(inner, Some((&title, command)), seen);
    }
    text
}

#[test]
fn the_page_of_commands_is_what_the_parser_says() {
    let mut parser = manual::parser(&Cli::command());
    parser.build();
    let page = OPENING.to_owned() + &section(&parser, None, &mut BTreeMap::new());
    if std::env::var_os("UPDATE").is_some() {
        fs::write(PAGE, &page).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == page,
        "docs/cli.md is stale: UPDATE=1 cargo test --lib page_of"
    );
}
