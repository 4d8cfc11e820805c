//! A whole scripted run, and `status`, beside the Python package `autocode-supervisor` with its own offline provider.

mod project;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use project::{Project, median, time};
use serde_json::Value;

const PACKAGE: &str = "autocode-supervisor==0.8.2";
const ENGINE: &str = concat!("sh '", env!("CARGO_MANIFEST_DIR"), "/benches/instant_engine.sh'");
/// The flags that the peer's own offline demo runs with.
const PEER_FLAGS: &str = "--in-place --no-chat --workflow build --engine codex --joint-planning --no-adaptive-planning \
    --astra-model gpt-6-astra --terra-model gpt-5.6-terra --sol-model gpt-5.6-sol --completion-model gpt-6-astra \
    --glm-model gpt-5.6-sol --plan-reviewer-model gpt-6-astra --evidence-provenance fake";
const ROUNDS: usize = 3;
const OLD_RUNS: usize = 1000;

fn main() {
    let installed = tempfile::tempdir().unwrap();
    install(installed.path());
    println!("| Files | | The peer | autocode | Ratio |\n| --- | --- | --- | --- | --- |");
    for files in [10, 5000] {
        let rounds: Vec<_> = (0..ROUNDS)
            .map(|_| [theirs(installed.path(), files), ours(files)])
            .collect();
        for (row, name) in ["A run", "`status`", "`status`, ours among old runs"]
            .into_iter()
            .enumerate()
        {
            let theirs = median(rounds.iter().map(|[theirs, _]| theirs[row]));
            let ours = median(rounds.iter().map(|[_, ours]| ours[row]));
            println!(
                "| {files} | {name} | {theirs:.2?} | {ours:.2?} | {:.1} |",
                theirs.div_duration_f64(ours)
            );
        }
    }
}

/// Installs the peer in `folder`. Its provider is a script that stands in for `codex`, and is the only agent on its
/// PATH.
fn install(folder: &Path) {
    let script = r#"python3 -m venv "$0" && "$0/bin/pip" -q --disable-pip-version-check install "$1""#;
    time(Command::new("sh").args(["-c", script]).arg(folder).arg(PACKAGE));
    let codex = folder.join("bin/codex");
    fs::write(
        &codex,
        format!(
            "#!/bin/sh\nexec '{0}/bin/python' '{0}'/lib/*/site-packages/autocode_cli/fake_codex.py \"$@\"\n",
            folder.display()
        ),
    )
    .unwrap();
    fs::set_permissions(codex, fs::Permissions::from_mode(0o755)).unwrap();
    for agent in ["claude", "codex", "opencode", "gemini"] {
        assert!(
            !Path::new("/usr/bin").join(agent).exists(),
            "the peer would have {agent} on its PATH"
        );
    }
}

fn project(files: usize) -> Project {
    let project = Project::with_files(files);
    time(&mut project.shell("echo 'raise SystemExit(1)' > greet.py && sleep 1 && git add . && git commit -qm Greet"));
    project
}

fn json(mut command: Command) -> Value {
    serde_json::from_slice(&command.stdout(Stdio::piped()).output().unwrap().stdout).unwrap()
}

/// Returns how long a command takes. The command may stop at a gate, so its exit code is not checked.
fn step(mut command: Command) -> Duration {
    let started = Instant::now();
    command.status().unwrap();
    started.elapsed()
}

/// Times the peer's commands that drive a run to its end, and a `status` after it. The status queries in between are
/// not counted. The peer is given no old runs, so its last two times are the same.
fn theirs(installed: &Path, files: usize) -> [Duration; 3] {
    let project = project(files);
    let peer = |arguments: &[&str]| {
        let mut command = project.command("/usr/bin/setpriv");
        if nix::unistd::geteuid().is_root() {
            command.arg("--bounding-set=-sys_admin,-sys_ptrace");
        }
        command
            .arg("autocode")
            .args(arguments)
            .env("PATH", format!("{}/bin:/usr/bin", installed.display()));
        command.env("AUTOCODE_FIXTURE_MODE", "no-human").env("LANG", "C.UTF-8");
        command
    };
    let view = || json(peer(&["--status"]))["view"].take();
    let token = |key: &str| view()["needs"][key].as_str().unwrap().to_owned();
    let mut run = step(peer(&Vec::from_iter(
        ["Build greeting"].into_iter().chain(PEER_FLAGS.split_whitespace()),
    )));
    run += step(peer(&[
        "--answer",
        "Q1=CLI",
        "--resolver-token",
        &token("resolver_token"),
    ]));
    run += step(peer(&["--no-chat"]));
    run += step(peer(&["--approve-goal", &token("token")]));
    run += step(peer(&["--no-chat"]));
    assert_eq!(view()["done"], true);
    let status = median((0..5).map(|_| time(&mut peer(&["--status"]))));
    [run, status, status]
}

/// Times the same run and the same `status` with `autocode`, and then `status` among many older copies of that run.
fn ours(files: usize) -> [Duration; 3] {
    let project = project(files);
    let status = || project.autocode(&["status", "--json"]);
    let mut run = step(project.autocode(&["run", "Add it", "--engine-command", ENGINE]));
    run += step(project.autocode(&["approve", json(status())["needs"]["token"].as_str().unwrap()]));
    assert_eq!(json(status())["completion_current"], true);
    let time_status = || median((0..21).map(|_| time(&mut status())));
    let alone = time_status();
    let copy =
        format!("cd .git/autocode/runs; run=$(ls -d 2*); for n in $(seq {OLD_RUNS}); do cp -r $run 2000-$n; done");
    time(&mut project.shell(&copy));
    [run, alone, time_status()]
}
