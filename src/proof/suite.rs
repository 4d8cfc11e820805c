//! Finds the command that runs a project's tests, and tells a suite that fails from one that cannot run.

use std::fs;
use std::path::Path;

use crate::run::receipt::Receipt;

/// The suite of the project in `root`, if its files show one.
pub fn detect(root: &Path, virtualenv: Option<&Path>) -> Option<String> {
    let has = |path: &str| root.join(path).exists();
    if has("Cargo.toml") {
        Some("cargo test".to_owned())
    } else if has("go.mod") {
        Some("go test ./...".to_owned())
    } else if has_test_script(root) {
        let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn")];
        Some(format!("{} test", locks.iter().find(|(lock, _)| has(lock)).map_or("npm", |(_, tool)| tool)))
    } else if let Some(command) = of_python(root, virtualenv) {
        Some(command)
    } else {
        let makefile = fs::read_to_string(root.join("Makefile")).unwrap_or_default();
        makefile.lines().any(|line| line.starts_with("test:")).then(|| "make test".to_owned())
    }
}

pub fn of_python(root: &Path, virtualenv: Option<&Path>) -> Option<String> {
    let has = |path: &str| root.join(path).exists();
    let says = |path: &str, text: &str| fs::read_to_string(root.join(path)).is_ok_and(|content| content.contains(text));
    let folder = ["tests", "test", "."].into_iter().find(|folder| has_python_tests(&root.join(folder), 3))?;
    let python = python(virtualenv);
    let files = ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"];
    let tests: Vec<_> = python_test_files(&root.join(folder)).map(|file| format!("{folder}/{file}")).collect();
    let wants_pytest = ["pytest.ini", "conftest.py", "tests/conftest.py"].into_iter().any(has)
        || files.iter().any(|file| says(file, "pytest"))
        || tests.iter().any(|file| says(file, "\ndef test") || says(file, "import pytest"))
        || !tests.iter().any(|file| says(file, "TestCase"));
    let lacks_pytest = virtualenv.is_some_and(|virtualenv| !root.join(virtualenv).join("bin/pytest").exists())
        && tests.iter().any(|file| says(file, "TestCase"))
        && !tests.iter().any(|file| says(file, "\ndef test") || says(file, "pytest"));
    Some(match folder {
        _ if wants_pytest && !lacks_pytest => format!("{python} -m pytest -q"),
        _ if folder == "." || has(&format!("{folder}/__init__.py")) => format!("{python} -m unittest"),
        _ => format!("{python} -m unittest discover -s {folder}"),
    })
}

/// The same for a look at the user's checkout, before any run has its dependencies.
pub fn of_checkout(root: &Path) -> Option<String> {
    detect(root, [".venv", "venv"].map(Path::new).into_iter().find(|path| root.join(path).is_dir()))
}

pub fn python(virtualenv: Option<&Path>) -> String {
    let own = virtualenv.map(|virtualenv| virtualenv.join("bin/python"));
    own.and_then(|path| Some(shlex::try_quote(path.to_str()?).ok()?.into_owned())).unwrap_or("python3".to_owned())
}

fn has_test_script(root: &Path) -> bool {
    let text = fs::read_to_string(root.join("package.json")).unwrap_or_default();
    let manifest: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    manifest["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified"))
}

fn python_test_files(folder: &Path) -> impl Iterator<Item = String> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().flat_map(|entry| entry.file_name().into_string());
    names.filter(|name| name.ends_with("_test.py") || (name.starts_with("test") && name.ends_with(".py")))
}

fn has_python_tests(folder: &Path, depth: u32) -> bool {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    python_test_files(folder).next().is_some()
        || (depth > 0 && folders.any(|entry| !is_foreign(&entry.path()) && has_python_tests(&entry.path(), depth - 1)))
}

fn is_foreign(folder: &Path) -> bool {
    folder.ends_with("node_modules") || folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Why the suite could not even start, if that is what its failure shows.
/// A missing module that the request names may be the very thing to build, so it does not count.
pub fn obstacle(receipt: &Receipt, output: &str, request: &str) -> Option<String> {
    const MISSING: [&str; 3] = ["No module named ", "Cannot find module ", "Cannot find package "];
    if receipt.passed() || receipt.timed_out {
        return None;
    }
    if matches!(receipt.exit_code, Some(126 | 127)) || output.trim_end().ends_with("] Error 127") {
        return Some("a program that it needs is missing".to_owned());
    }
    if output.contains("error: Failed to spawn: ") && output.contains("(os error 2)") {
        return Some("uv has not installed a program that it needs".to_owned());
    }
    if output.contains("Missing script:") || output.contains("error: unrecognized arguments:") {
        return Some("its runner does not take the command".to_owned());
    }
    // Go names only the tests that fail, which shows as well that they ran.
    if ran_a_passing_test(output) || output.contains("--- FAIL: ") {
        return None;
    }
    const NO_NETWORK: [&str; 7] = [
        "Could not resolve host",
        "failure in name resolution",
        "offline mode",
        "dial tcp: lookup",
        "EAI_AGAIN",
        "GOPROXY=off",
        "--offline was specified",
    ];
    if NO_NETWORK.iter().any(|phrase| output.contains(phrase)) {
        return Some("it downloads something, and only the set-up has the network".to_owned());
    }
    let names =
        MISSING.iter().flat_map(|phrase| output.split(phrase).skip(1)).flat_map(|rest| rest.split_whitespace().next());
    let request = request.to_lowercase();
    let mut names = names.map(|name| name.trim_matches(['\'', '"', ';']));
    // A dotted or relative name lies within something that was found, which is most likely the project itself.
    let missing =
        names.find(|name| !name.contains('.') && !name.starts_with('/') && !request.contains(&name.to_lowercase()))?;
    Some(format!("{missing} is not installed"))
}

pub fn ran_a_passing_test(output: &str) -> bool {
    let words: Vec<_> = output.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_count = |word: &str| word.parse::<u32>().is_ok_and(|count| count > 0);
    words.windows(2).any(|pair| (is_count(pair[0]) && pair[1] == "passed") || (pair[0] == "pass" && is_count(pair[1])))
}
