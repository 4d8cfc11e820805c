//! Compares `verify`, from a diff to its mutation verdicts, with mutmut, cargo-mutants and Stryker.
//!
//! It needs `python3` with pytest, `mutmut`, `cargo-mutants` and `npm` on the PATH. An argument picks one language.

mod project;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use project::{Project, median, time};
use serde_json::Value;

const ROUNDS: usize = 3;

/// A project, and a change that adds functions and their tests. `N` stands for a function's number.
struct Subject {
    base: &'static [(&'static str, &'static str)],
    added: [(&'static str, &'static str); 2],
    /// The packages that npm installs into the project.
    packages: &'static [&'static str],
    /// The command of the mutation tool that `verify` is compared with.
    peer: &'static str,
    /// A command that prints how many mutants the peer tried.
    peer_count: &'static str,
}

const PYTHON: Subject = Subject {
    base: &[
        (
            "pyproject.toml",
            "[tool.mutmut]\nsource_paths = ['shop']\n[tool.pytest.ini_options]\n",
        ),
        ("shop/__init__.py", ""),
        ("shop/fees.py", ""),
        ("tests/test_fees.py", "from shop import fees\n"),
        ("tests/test_old.py", "def test_import():\n    import shop\n"),
        (".gitignore", "mutants\n__pycache__\n"),
    ],
    added: [
        (
            "shop/fees.py",
            "def fee_N(weight):\n    if weight > 10:\n        return weight * 2\n    return weight + 5\n",
        ),
        (
            "tests/test_fees.py",
            "def test_N():\n    assert (fees.fee_N(10), fees.fee_N(12)) == (15, 24)\n",
        ),
    ],
    packages: &[],
    peer: "rm -rf mutants; mutmut run",
    peer_count: "mutmut results --all true | grep -c mutmut_",
};

const RUST: Subject = Subject {
    base: &[
        (
            "Cargo.toml",
            "[package]\nname = 'shop'\nversion = '1.0.0'\nedition = '2021'\n",
        ),
        ("src/lib.rs", "#[test]\nfn old() {}\n"),
        ("tests/fees.rs", "#[test]\nfn old() {}\n"),
        (".gitignore", "mutants.out*\ntarget\nCargo.lock\n"),
    ],
    added: [
        (
            "src/lib.rs",
            "pub fn fee_N(weight: u32) -> u32 {\n    if weight > 10 { weight * 2 } else { weight + 5 }\n}\n",
        ),
        (
            "tests/fees.rs",
            "#[test]\nfn fee_N() {\n    assert_eq!((shop::fee_N(10), shop::fee_N(12)), (15, 24));\n}\n",
        ),
    ],
    packages: &[],
    peer: "git diff > ../change.diff; cargo mutants --in-diff ../change.diff || test $? = 2",
    peer_count: "cat mutants.out/caught.txt mutants.out/missed.txt mutants.out/timeout.txt \
         mutants.out/unviable.txt | wc -l",
};

const JAVASCRIPT: Subject = Subject {
    base: &[
        ("package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("src/fees.js", ""),
        (
            "test/fees.test.js",
            "const fees = require('../src/fees')\ntest('old', () => {})\n",
        ),
        (".gitignore", "node_modules\nreports\n.stryker-tmp\n"),
    ],
    added: [
        (
            "src/fees.js",
            "exports.feeN = function (weight) {\n  if (weight > 10) return weight * 2\n  return weight + 5\n}\n",
        ),
        (
            "test/fees.test.js",
            "test('fee N', () => {\n  expect([fees.feeN(10), fees.feeN(12)]).toEqual([15, 24])\n})\n",
        ),
    ],
    packages: &["jest@29", "@stryker-mutator/core@9", "@stryker-mutator/jest-runner@9"],
    peer: "node_modules/.bin/stryker run --testRunner jest --mutate src/fees.js --reporters json",
    peer_count: "grep -o mutatorName reports/mutation/mutation.json | wc -l",
};

fn main() {
    let wanted = env::args().skip(1).find(|word| !word.starts_with('-'));
    for (language, subject, functions) in [
        ("Python", PYTHON, 6),
        ("Python", PYTHON, 60),
        ("Rust", RUST, 6),
        ("JavaScript", JAVASCRIPT, 6),
    ] {
        if wanted.as_ref().is_none_or(|wanted| wanted == language) {
            let name = format!("{language}, {functions} functions");
            let project = project_with_change(&subject, functions);
            compare_with_peer(&name, &project, &subject);
        }
    }
}

/// Returns a project that has the subject's base committed, and this many functions added but not committed.
fn project_with_change(subject: &Subject, functions: usize) -> Project {
    let project = Project::with_files(1);
    for (path, text) in subject.base {
        append(&project, path, text);
    }
    if !subject.packages.is_empty() {
        let mut install = Command::new("npm");
        install
            .args(["install", "--silent", "--save-dev"])
            .args(subject.packages);
        time(install.current_dir(project.path("project")));
    }
    time(&mut project.shell("git add . && git commit -qm Base"));
    for (path, text) in subject.added {
        for number in 0..functions {
            append(&project, path, &text.replace('N', &number.to_string()));
        }
    }
    project
}

/// Prints the time of `verify` with its mutation check beside that of the peer.
fn compare_with_peer(name: &str, project: &Project, subject: &Subject) {
    let shell = |script: &str| with_user_toolchains(project.shell(script));
    let (took, report) = median_verify(project);
    let check = &report["mutation_check"];
    let count = |key: &str| check[key].as_u64().unwrap();
    let survived = check["survived"].as_array().unwrap().len() as u64;
    let mutants = count("caught") + count("timeout") + count("unviable") + survived;
    let peer = median((0..ROUNDS).map(|_| time(&mut shell(subject.peer))));
    let counted = shell(subject.peer_count).stdout(Stdio::piped()).output().unwrap();
    let theirs = String::from_utf8(counted.stdout).unwrap();
    println!(
        "{name}: {mutants} mutants in {} s, and {took:.2?} with the proof. The peer's {} take {peer:.2?}: {:.2}.",
        check["seconds"],
        theirs.trim(),
        peer.div_duration_f64(took)
    );
}

/// Adds text to the end of a file of the project, which is created if it is missing.
fn append(project: &Project, path: &str, text: &str) {
    let path = project.path("project").join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, fs::read_to_string(&path).unwrap_or_default() + text).unwrap();
}

/// Runs `verify` several times, and returns the time and the report of the median run.
fn median_verify(project: &Project) -> (Duration, Value) {
    let mut runs = Vec::new();
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let mut command = with_user_toolchains(project.autocode(&["verify", "--json", "--fresh"]));
        let output = command.stdout(Stdio::piped()).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["verdict"], "PASS", "{report:#}");
        runs.push((started.elapsed(), report));
    }
    runs.sort_by_key(|(took, _)| *took);
    runs.swap_remove(ROUNDS / 2)
}

/// Gives a command the user's own PATH and Rust toolchains.
fn with_user_toolchains(mut command: Command) -> Command {
    let rustup = env::var_os("RUSTUP_HOME").unwrap_or(env::home_dir().unwrap().join(".rustup").into());
    command
        .env("PATH", env::var_os("PATH").unwrap())
        .env("RUSTUP_HOME", rustup);
    command
}
