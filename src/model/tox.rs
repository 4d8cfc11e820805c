//! Reads how tox sets up and runs a project's tests.

use std::collections::BTreeMap;

use serde_json::Value;

/// The environment that all of a project's others derive from. `$TOP` stands for the project's folder.
/// What holds only for some factors is left out.
#[derive(Debug, Default, PartialEq)]
pub struct ToxEnvironment {
    /// Lines for the shell.
    pub commands: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub folder: String,
    /// Lines as in a requirements file.
    pub requirements: Vec<String>,
    pub extras: Vec<String>,
    pub groups: Vec<String>,
}

impl ToxEnvironment {
    /// The environment and the file that has it. `read` gives the text of a file, which is empty if there is none.
    pub fn find(read: impl Fn(&str) -> String) -> Option<(&'static str, ToxEnvironment)> {
        let toml = |name| toml::from_str::<Value>(&read(name)).unwrap_or_default();
        let embedded = &toml("pyproject.toml")["tool"]["tox"];
        let found = [
            ("tox.ini", Self::of_ini(&read("tox.ini"))),
            ("setup.cfg", Self::of_ini(&read("setup.cfg"))),
            (
                "pyproject.toml",
                Self::of_ini(embedded["legacy_tox_ini"].as_str().unwrap_or_default()),
            ),
            ("pyproject.toml", Self::of_toml(&embedded["env_run_base"])),
            ("tox.toml", Self::of_toml(&toml("tox.toml")["env_run_base"])),
        ];
        found.into_iter().find(|(_, found)| *found != Self::default())
    }

    fn of_ini(text: &str) -> ToxEnvironment {
        let lines = |keys: &[&str]| -> Vec<String> {
            let all = keys.iter().flat_map(|key| ini_value(text, "testenv", key));
            all.filter_map(|line| without_factors(&line).map(substitute)).collect()
        };
        let names = |key| -> Vec<String> {
            let joined = lines(&[key]).join(",");
            joined
                .split([',', ' '])
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect()
        };
        let assignments = lines(&["setenv", "set_env"]);
        let variables = assignments.iter().filter_map(|line| line.split_once('='));
        ToxEnvironment {
            commands: lines(&["commands"]),
            variables: variables
                .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
                .collect(),
            folder: lines(&["changedir", "change_dir"]).concat(),
            requirements: lines(&["deps"]),
            extras: names("extras"),
            groups: names("dependency_groups"),
        }
    }

    fn of_toml(table: &Value) -> ToxEnvironment {
        let mut commands = Vec::new();
        for command in table["commands"].as_array().into_iter().flatten() {
            // A word may be a table that stands for the person's arguments, and has a default.
            let words = command.as_array().into_iter().flatten().flat_map(|word| match word {
                Value::String(word) => vec![substitute(word)],
                _ => strings(&word["default"]),
            });
            let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
            commands.extend(shlex::try_join(words.iter().map(String::as_str)));
        }
        let variables = table["set_env"].as_object().into_iter().flatten();
        ToxEnvironment {
            commands,
            variables: variables
                .filter_map(|(name, value)| Some((name.clone(), substitute(value.as_str()?))))
                .collect(),
            folder: substitute(table["change_dir"].as_str().unwrap_or_default()),
            requirements: strings(&table["deps"]),
            extras: strings(&table["extras"]),
            groups: strings(&table["dependency_groups"]),
        }
    }
}

fn strings(list: &Value) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).map(substitute).collect()
}

/// The lines of a key's value in an INI file, without comments and blank lines.
pub fn ini_value(text: &str, section: &str, key: &str) -> Vec<String> {
    let header = format!("[{section}]");
    let joined = text.replace("\r\n", "\n").replace("\\\n", " ");
    let mut lines = joined
        .lines()
        .map(|line| line.split(" #").next().unwrap_or(line).trim_end())
        .filter(|line| !line.is_empty() && !line.trim_start().starts_with(['#', ';']))
        .skip_while(|line| *line != header)
        .skip(1)
        .take_while(|line| !line.starts_with('['));
    let Some(first) = lines.find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix(['=', ':'])) else {
        return Vec::new();
    };
    let others = lines.take_while(|line| line.starts_with([' ', '\t']));
    let all = std::iter::once(first).chain(others).map(str::trim);
    all.filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

/// The rest of a line that may begin with a condition, such as `py39,!cov: `. `None` if that needs some factor.
fn without_factors(line: &str) -> Option<&str> {
    let is_a_condition = |start: &str| start.chars().all(|c| c.is_alphanumeric() || "-_,.!{}".contains(c));
    match line.split_once(": ") {
        Some((start, rest)) if is_a_condition(start.trim_end()) => {
            let needs_none = |choice: &str| choice.split('-').all(|factor| factor.starts_with('!'));
            start.split(',').any(needs_none).then_some(rest.trim_start())
        }
        _ => Some(line),
    }
}

/// Fills in those of tox's `{names}` that mean the same outside it. The others stay.
fn substitute(text: &str) -> String {
    let mut text = text.to_owned();
    let mut end = text.len();
    // From the right, so that an inner name is filled in before the one around it.
    while let Some(start) = text[..end].rfind('{') {
        end = start;
        let Some(length) = text[start..].find('}') else {
            continue;
        };
        let parts: Vec<_> = text[start + 1..start + length].splitn(2, ':').collect();
        let value = match parts[..] {
            ["posargs"] => "",
            ["posargs", default] => default,
            ["env", variable] => variable.split_once(':').map_or("", |(_, default)| default),
            ["toxinidir" | "tox_root"] => "$TOP",
            ["envpython" | "env_python"] => "python",
            ["envbindir" | "env_bin_dir"] => "bin",
            ["/"] => "/",
            [""] | ["", ""] => ":",
            _ => continue,
        };
        let value = value.to_owned();
        text.replace_range(start..=start + length, &value);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(file: &str, text: &str) -> ToxEnvironment {
        let read = |name: &str| if name == file { text } else { "" }.to_owned();
        ToxEnvironment::find(read).unwrap().1
    }

    #[test]
    fn both_formats_give_the_command_that_runs_with_no_arguments() {
        let ini = "[tox]\r\nenvlist = a\r\n[testenv]\r\nsetenv =\r\n  !pg: A = {env:A:b.c}  # why\r\n\r\n  pg: A = d\r\n\
                   commands =\r\n  ; old\r\n  {envpython} -m django test \\\r\n{posargs:tests}\r\n  cov: report\r\n\
                   [testenv:lint]\r\ncommands = ruff\r\n";
        let toml = r#"[tool.tox.env_run_base]
            set_env = { A = "b.c" }
            commands = [["python", "-m", "django", "test", { replace = "posargs", default = ["tests"] }]]"#;
        for environment in [found("tox.ini", ini), found("pyproject.toml", toml)] {
            let words: Vec<_> = environment
                .commands
                .iter()
                .flat_map(|line| line.split_whitespace())
                .collect();
            assert_eq!(words, ["python", "-m", "django", "test", "tests"]);
            assert_eq!(environment.variables, [("A".to_owned(), "b.c".to_owned())].into());
        }
    }
}
