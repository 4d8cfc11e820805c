//! Reads shell commands well enough to compare what a Tester cites with what its tools ran.

use super::report::CitedCheck;
use crate::model::attempt::AgentShellCommand;
use crate::model::scope::split;

const MAX_GIT_OPTIONS: usize = 100;

/// Whether the agent's events show this check, with the exit code that it cites where they give one.
pub fn was_run(check: &CitedCheck, tools: &[AgentShellCommand]) -> bool {
    let cited = bare_words(&check.command);
    tools
        .iter()
        .any(|tool| tool.exit_code.is_none_or(|code| code == check.exit_code) && bare_words(&tool.command) == cited)
}

/// The words of a command, without `sh -c` wrappers, a leading `cd DIR &&` and a trailing `2>&1`.
fn bare_words(command: &str) -> Vec<String> {
    let all = shlex::split(command).unwrap_or_else(|| vec![command.trim().to_owned()]);
    let mut words = &all.iter().map(String::as_str).collect::<Vec<_>>()[..];
    loop {
        words = match *words {
            [shell, .., flag, script] if is_shell(shell) && flag.starts_with('-') && flag.ends_with('c') => {
                return bare_words(script);
            }
            ["cd", _, "&&" | ";", ..] => &words[3..],
            ["cd", folder, ..] if folder.ends_with(';') => &words[2..],
            [.., "2>&1"] => &words[..words.len() - 1],
            _ => return words.iter().map(ToString::to_string).collect(),
        }
    }
}

fn is_shell(program: &str) -> bool {
    matches!(program.rsplit('/').next(), Some("sh" | "bash" | "zsh" | "dash"))
}

/// Whether a command ends in a way that hides every failure before it.
pub fn cannot_fail(command: &str) -> bool {
    let last = command
        .rsplit([';', '|', '\n'])
        .find(|part| !part.trim().is_empty())
        .unwrap_or_default();
    let is_piped = command
        .trim_end()
        .strip_suffix(last.trim_end())
        .is_some_and(|start| start.ends_with('|'));
    match last.split_whitespace().collect::<Vec<_>>()[..] {
        _ if command.contains("pipefail") || command.contains("set -e") || last.contains("&&") => false,
        ["true" | ":"] | ["exit", "0"] | ["echo", ..] => !command.contains("exit 1"),
        ["tail" | "head" | "tee" | "cat", ..] => is_piped,
        _ => false,
    }
}

/// Whether a command, or prose that quotes one, runs `git status`.
pub fn runs_git_status(text: &str) -> bool {
    let words = text.split(|c: char| c.is_whitespace() || "`'\"();|&".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    for (at, word) in words.iter().enumerate() {
        let is_git = word.rsplit('/').next() == Some("git");
        if is_git && git_subcommand(&words[at + 1..]) == Some("status") {
            return true;
        }
    }
    false
}

/// The first of Git's arguments that is neither an option nor an option's value.
fn git_subcommand<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    let mut rest = arguments.iter().take(MAX_GIT_OPTIONS);
    while let Some(word) = rest.next() {
        if matches!(*word, "-C" | "-c") {
            rest.next();
        } else if !word.starts_with('-') {
            return Some(word.trim_end_matches(['.', ',']));
        }
    }
    None
}

/// Whether a command names a file of tests, by its path or as a module or a target.
pub fn names_the_file(command: &str, file: &str) -> bool {
    let stem = split(file).1.split('.').next().unwrap_or_default();
    command.contains(file) || command.contains(&format!("--test {stem}")) || has_the_test_name(command, stem)
}

/// Whether a command selects a test by the last part of its name.
pub fn names_the_test(command: &str, name: &str) -> bool {
    command.contains(name) || has_the_test_name(command, name.rsplit([':', '.']).next().unwrap_or(name))
}

/// A name such as `test` or `add` is in many a command that is about something else.
fn has_the_test_name(command: &str, name: &str) -> bool {
    let mut words = command.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    name.len() > "tests".len() && name.to_lowercase().contains("test") && words.any(|word| word == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(cited: &str, ran: &str, exit_code: Option<i32>) -> bool {
        was_run(
            &CitedCheck {
                command: cited.into(),
                exit_code: 0,
            },
            &[AgentShellCommand {
                command: ran.into(),
                exit_code,
            }],
        )
    }

    #[test]
    fn a_citation_matches_through_wrappers_and_a_leading_cd() {
        for ran in [
            "pytest -k 'a b'",
            "/bin/bash -lc \"pytest -k 'a b'\"",
            "bash -l -c 'cd \"/my project\" && pytest  -k \"a b\" 2>&1'",
            "cd /project; pytest -k 'a b'",
        ] {
            assert!(matches("pytest -k 'a b'", ran, Some(0)), "{ran}");
        }
    }

    #[test]
    fn another_command_or_exit_code_does_not_match() {
        assert!(!matches("pytest", "echo pytest", Some(0)));
        assert!(!matches("pytest", "pytest || true", Some(0)));
        assert!(!matches("pytest", "pytest", Some(1)));
    }

    #[test]
    fn a_check_whose_ending_hides_failures_is_known() {
        assert!(
            ["true", "make || true", "make; exit 0", "make 2>&1 | tail -5", "echo ok"]
                .into_iter()
                .all(cannot_fail)
        );
        assert!(
            !["make", "cat a", "echo a | grep b", "echo a && make", "make && true"]
                .into_iter()
                .any(cannot_fail)
        );
    }

    #[test]
    fn git_status_is_found_behind_options_and_in_prose() {
        for text in [
            "test -z \"$(git status -s)\"",
            "/usr/bin/git -C . --no-pager status",
            "Run `git status`.",
        ] {
            assert!(runs_git_status(text), "{text}");
        }
        for text in ["git diff --name-status", "git log status", "legit status"] {
            assert!(!runs_git_status(text), "{text}");
        }
    }
}
