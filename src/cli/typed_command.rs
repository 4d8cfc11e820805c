//! What a person typed, read back from the parser's matches.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

/// The command as it is recorded: its words and option names, never a value.
pub fn without_values(parser: &Command, matches: &ArgMatches) -> String {
    if let Some((subcommand, inner)) = subcommand_of(parser, matches) {
        return format!("autocode {}", without_values(subcommand, inner));
    }
    let mut line = parser.get_name().to_owned();
    for name in given(parser, matches).filter_map(Arg::get_long) {
        line += &format!(" --{name}");
    }
    line
}

/// The arguments of the innermost subcommand, without the global options. Each option is one word, `--name=value`, so
/// that it can be recognised without the parser.
pub fn own_arguments(parser: &Command, matches: &ArgMatches) -> Vec<OsString> {
    if let Some((subcommand, inner)) = subcommand_of(parser, matches) {
        return own_arguments(subcommand, inner);
    }
    let mut words = Vec::new();
    let mut positionals = Vec::new();
    for option in given(parser, matches).filter(|option| !option.is_global_set()) {
        let values = matches.get_raw(option.get_id().as_str()).into_iter().flatten();
        match option.get_long() {
            None => positionals.extend(values.map(OsString::from)),
            Some(name) if option.get_action().takes_values() => {
                for value in values {
                    let mut word = OsString::from(format!("--{name}="));
                    word.push(value);
                    words.push(word);
                }
            }
            Some(name) => words.push(format!("--{name}").into()),
        }
    }
    if !positionals.is_empty() {
        words.push("--".into());
        words.extend(positionals);
    }
    words
}

/// The arguments that were on the command line, as opposed to those that have only a default.
pub fn given<'a>(parser: &'a Command, matches: &'a ArgMatches) -> impl Iterator<Item = &'a Arg> {
    let is_typed =
        |id: &str| matches.try_contains_id(id).is_ok() && matches.value_source(id) == Some(ValueSource::CommandLine);
    parser
        .get_arguments()
        .filter(move |option| is_typed(option.get_id().as_str()))
}

fn subcommand_of<'a>(parser: &'a Command, matches: &'a ArgMatches) -> Option<(&'a Command, &'a ArgMatches)> {
    let (name, inner) = matches.subcommand()?;
    Some((parser.find_subcommand(name)?, inner))
}
