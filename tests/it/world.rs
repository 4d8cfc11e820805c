//! A project, a home folder and a scripted engine, with nothing of the machine's but a few named programs.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The root of this repository.
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
pub const AUTOCODE: &str = env!("CARGO_BIN_EXE_autocode");
pub const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/venv/bin/python");
/// The fixture's test, which passes once `add.sh` adds.
pub const CHECK: &str = "sh tests/add_test.sh";
/// The shell command with which an honest Builder mends `add.sh`.
pub const FIX: &str = "echo 'echo $(($1 + $2))' > src/add.sh";
/// What [`World::roles`] returns after a run in which nothing had to be done again.
pub const EACH_ROLE_ONCE: &str = "planner plan_reviewer builder tester completion_reviewer";
/// The text of `add.sh` after [`FIX`].
pub const FIXED: &str = "echo $(($1 + $2))\n";

/// The machine's programs that are on every test's PATH. No agent program is ever among them.
const PROGRAMS: &str =
    "bwrap cat chmod cp env git grep head ln ls mkdir mv node nohup npm rm sed setsid sh sleep tail touch yes";

/// The surroundings of one test: a temporary folder that holds a project, a home folder and the programs on its PATH.
pub struct World {
    folder: TempDir,
    pub project: PathBuf,
    /// Further environment variables for every command.
    pub env: Vec<(String, String)>,
    /// The flags that let the scripted engine keep its log, and talk to the test.
    pub allowances: Vec<String>,
}

/// The exit code and the output of a command that has ended.
pub struct Ran {
    /// The exit code, or -1 if a signal ended the command.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts that the command ended with this exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stdout or stderr holds this text.
    /// Line breaks count as spaces, since the width of a line is not under test.
    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        let all = format!("{} {}", self.stdout, self.stderr)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(
            all.contains(text),
            "{text:?} is missing from:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Parses stdout as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Ran {
        Ran {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

/// The usual contract, with one criterion and one milestone that mends `add.sh`.
pub fn contract() -> Value {
    json!({
        "outcome": "add.sh adds",
        "acceptance_criteria": [{"id": "C1", "criterion": "2 and 3 make 5", "verification_method": "the test"}],
        "milestones": [milestone("M1", &["C1"], &[], &["src"], CHECK)],
    })
}

/// A milestone whose validation plan is the one command `check`.
pub fn milestone(id: &str, criteria: &[&str], depends_on: &[&str], paths: &[&str], check: &str) -> Value {
    json!({
        "id": id,
        "outcome": format!("Do {id}"),
        "criteria": criteria,
        "depends_on": depends_on,
        "affected_paths": paths,
        "validation_plan": [check],
    })
}

/// The usual contract, with other paths and another check.
pub fn contract_for(paths: &[&str], check: &str) -> Value {
    let mut contract = contract();
    contract["milestones"] = json!([milestone("M1", &["C1"], &[], paths, check)]);
    contract
}

/// Makes the file that the current milestone of [`parts`] is about.
pub const PART: &str = "mkdir -p $M; echo $M >> $M/done";

/// A script whose milestones each own a folder of their name. Nothing ties one to another.
pub fn parts(count: usize) -> Value {
    let mut criteria = Vec::new();
    let mut milestones = Vec::new();
    for number in 1..=count {
        let criterion_id = format!("C{number}");
        let milestone_id = format!("M{number}");
        let check = format!("test -s {milestone_id}/done");
        criteria.push(json!({"id": criterion_id, "criterion": format!("Part {number} is there")}));
        milestones.push(milestone(
            &milestone_id,
            &[&criterion_id],
            &[],
            &[&milestone_id],
            &check,
        ));
    }
    let contract =
        json!({"outcome": "Parts", "proof": "none", "acceptance_criteria": criteria, "milestones": milestones});
    json!({"contract": contract, "builder": [{"sh": PART}], "tester": [{"run": []}]})
}

/// Returns `value` with `changes` applied. Each key of `changes` is a JSON pointer to a place to fill or replace.
pub fn with(mut value: Value, changes: Value) -> Value {
    for (pointer, new) in changes.as_object().unwrap() {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        match value.pointer_mut(parent).unwrap() {
            Value::Array(items) => items[key.parse::<usize>().unwrap()] = new.clone(),
            object => object[key] = new.clone(),
        }
    }
    value
}

impl World {
    /// The fixture `adder_that_subtracts`, committed, with honest agents.
    pub fn new() -> World {
        World::named("project")
    }

    /// Like [`World::new`], but the project's folder has this name.
    pub fn named(name: impl AsRef<Path>) -> World {
        World::within(TempDir::new().unwrap(), name)
    }

    /// Like [`World::named`], but in a temporary folder that the caller has made.
    pub fn within(folder: TempDir, name: impl AsRef<Path>) -> World {
        let allowances = vec![format!("--allow-write={}", folder.path().display())];
        let world = World {
            project: folder.path().join(name),
            folder,
            env: Vec::new(),
            allowances,
        };
        for folder in [world.path("bin"), world.path("home"), world.project.clone()] {
            fs::create_dir(folder).unwrap();
        }
        for name in PROGRAMS.split(' ') {
            let program = which::which(name).unwrap_or_else(|_| panic!("the tests need {name} on PATH"));
            symlink(program, world.path("bin").join(name)).unwrap();
        }
        assert!(Path::new(PYTHON).exists(), "run tests/tools/install");
        symlink(AUTOCODE, world.path("bin/autocode")).unwrap();
        let identity = "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n";
        fs::write(world.path("home/.gitconfig"), identity).unwrap();
        world.sh(&format!(
            "cp -r '{CHECKOUT}/tests/fixtures/adder_that_subtracts/.' . && git init -q"
        ));
        world.commit();
        world.script(json!({}));
        world
    }

    /// A world in which a launch may write only to the script's own folder, `$WORLD/stage`, and not to all of `$WORLD`.
    pub fn sealed() -> World {
        let mut world = World::new();
        fs::create_dir(world.path("stage")).unwrap();
        for name in ["script.json", "requests.jsonl"] {
            fs::remove_file(world.path(name)).ok();
            symlink(world.path("stage").join(name), world.path(name)).unwrap();
        }
        world.allowances = vec![format!("--allow-write={}", world.path("stage").display())];
        world.script(json!({}));
        world
    }

    /// Injects a fault into every later command. `src/host/faults.rs` gives the format.
    pub fn with_fault(mut self, fault: &str) -> World {
        self.env.push(("AUTOCODE_FAULT".into(), fault.into()));
        self
    }

    /// Gives every later command a wall clock of its own, which [`World::set_clock`] moves.
    pub fn with_a_clock(mut self) -> World {
        let library = format!(
            "/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1",
            std::env::consts::ARCH
        );
        assert!(fs::exists(&library).unwrap(), "the tests need libfaketime");
        let file = self.path("clock").display().to_string();
        let faked = [
            ("LD_PRELOAD", &*library),
            ("FAKETIME_TIMESTAMP_FILE", &file),
            ("FAKETIME_NO_CACHE", "1"),
            ("DONT_FAKE_MONOTONIC", "1"),
            ("NO_FAKE_STAT", "1"),
        ];
        self.env
            .extend(faked.map(|(name, value)| (name.to_owned(), value.to_owned())));
        self.set_clock(0);
        self
    }

    /// Puts that clock so many seconds ahead of the real one, while timers stand still as on a suspended machine.
    pub fn set_clock(&self, seconds_ahead: u64) {
        fs::write(self.path("next clock"), format!("+{seconds_ahead}")).unwrap();
        fs::rename(self.path("next clock"), self.path("clock")).unwrap();
    }

    /// Takes bubblewrap off the PATH, and lets runs go without containment.
    pub fn without_bubblewrap(mut self) -> World {
        self.allowances = vec!["--allow-uncontained-tools".into()];
        fs::remove_file(self.path("bin/bwrap")).unwrap();
        self
    }

    /// A machine on which neither back end works.
    pub fn without_any_sandbox(self) -> World {
        self.without_bubblewrap().with_fault("landlock fail 1 1")
    }

    /// A sealed world on a machine that has no bubblewrap.
    pub fn under_landlock() -> World {
        let world = World::sealed();
        fs::remove_file(world.path("bin/bwrap")).unwrap();
        world
    }

    /// A path beside the project. Commands know the folder as `$WORLD`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Sets what the scripted engine does in each role. `tests/fixtures/engine.py` gives the format.
    pub fn script(&self, mut script: Value) -> &World {
        if script["contract"].is_null() {
            script["contract"] = contract();
        }
        fs::write(self.path("script.json"), script.to_string()).unwrap();
        self
    }

    /// The flags for an engine that takes these steps in turn, in a sealed world.
    /// `tests/fixtures/steps.py` gives their format.
    pub fn stepping(&self, steps: Value) -> Vec<String> {
        fs::write(self.path("script.json"), steps.to_string()).unwrap();
        let engine = format!("exec '{PYTHON}' -IS '{CHECKOUT}/tests/fixtures/steps.py' \"$WORLD/stage\"");
        vec!["--engine-command".into(), engine, self.allowances[0].clone()]
    }

    /// The `--engine-command` that starts the scripted engine.
    pub fn engine(&self) -> String {
        let folder = if self.path("stage").exists() {
            "$WORLD/stage"
        } else {
            "$WORLD"
        };
        format!("exec '{PYTHON}' -IS '{CHECKOUT}/tests/fixtures/engine.py' \"{folder}\"")
    }

    /// Writes a file at a path that is relative to the project, and makes its folders.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &World {
        let path = self.project.join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Reads a file at a path that is relative to the project.
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.project.join(relative)).unwrap()
    }

    /// Commits everything in the project.
    pub fn commit(&self) {
        self.sh("git add -A && git commit -qm 'A commit'");
    }

    /// Commits what the shell script `change` does on the branch `theirs`, and goes back to `main`.
    pub fn make_a_branch(&self, change: &str) {
        self.sh(&format!(
            "git switch -qC theirs\n{change}\ngit add -A && git commit -qm Theirs --allow-empty && git switch -q main"
        ));
    }

    /// A command that runs in the project, with this world's environment and no other.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", self.path("bin"))
            .env("HOME", self.path("home"))
            .env("WORLD", self.folder.path());
        command.env("GIT_CONFIG_NOSYSTEM", "1").envs(self.env.iter().cloned());
        command.current_dir(&self.project).stdin(Stdio::null());
        command
    }

    /// Runs a command line as a person would type it, such as one that a stop offers.
    pub fn typed(&self, line: &str) -> Ran {
        self.command("/bin/sh").args(["-c", line]).output().unwrap().into()
    }

    /// The output of a shell command that must succeed.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        self.typed(line).exits(0).stdout
    }

    /// Runs `autocode` with these arguments, and waits for it to end.
    pub fn autocode(&self, arguments: &[&str]) -> Ran {
        self.command(AUTOCODE).args(arguments).output().unwrap().into()
    }

    /// The command that starts a run of the usual task with the scripted engine.
    pub fn run_command(&self, flags: &[&str]) -> Command {
        let mut command = self.command(AUTOCODE);
        command
            .args(["run", "Make add.sh add", "--engine-command", &self.engine()])
            .args(&self.allowances)
            .args(flags);
        command
    }

    /// Starts a run of the usual task, and waits for the command to end.
    pub fn run(&self, flags: &[&str]) -> Ran {
        self.run_command(flags).output().unwrap().into()
    }

    /// Starts a run of the usual task with its output piped, and does not wait for it.
    pub fn spawn(&self, flags: &[&str]) -> Child {
        self.run_command(flags)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Runs with `--yes`, and returns the status of a run that must complete.
    #[track_caller]
    pub fn completes(&self, flags: &[&str]) -> Value {
        self.run(&[&["--yes"], flags].concat()).exits(0);
        self.is("COMPLETE")
    }

    /// Runs with `--yes`, and returns the status of a run that must stop with the status of this name.
    #[track_caller]
    pub fn stops(&self, flags: &[&str], status: &str) -> Value {
        self.run(&[&["--yes"], flags].concat()).exits(2);
        self.is(status)
    }

    /// The output of `autocode status --json`.
    pub fn status(&self) -> Value {
        self.autocode(&["status", "--json"]).exits(0).json()
    }

    /// Asserts that the run's status has this name, and returns the whole status.
    #[track_caller]
    pub fn is(&self, name: &str) -> Value {
        let status = self.status();
        assert_eq!(status["status"], name, "{status:#}");
        status
    }

    /// Types the command that the current stop offers.
    pub fn follow_advice(&self) -> Ran {
        self.typed(text(&self.status()["needs"]["command"]))
    }

    /// A file of the result's branch.
    pub fn result(&self, path: &str) -> String {
        self.sh(&format!("git show {}:{path}", text(&self.status()["branch"])))
    }

    /// A path in the run's own folder.
    pub fn run_file(&self, name: &str) -> PathBuf {
        Path::new(text(&self.status()["run_dir"])).join(name)
    }

    /// The run's `evidence.json`.
    pub fn evidence(&self) -> Value {
        serde_json::from_slice(&fs::read(self.run_file("evidence.json")).unwrap()).unwrap()
    }

    /// What the engine was asked, oldest first.
    pub fn requests(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.path("requests.jsonl")).unwrap_or_default();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The role of each request to the engine, oldest first and joined by spaces.
    pub fn roles(&self) -> String {
        self.requests()
            .iter()
            .map(|request| text(&request["role"]))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The handoff of each request in this role, oldest first.
    pub fn handoffs(&self, role: &str) -> Vec<Value> {
        self.requests()
            .iter()
            .filter(|request| request["role"] == role)
            .map(|request| request["handoff"].clone())
            .collect()
    }

    /// The milestones of each of this role's tasks, such as `M1+M2 M3`.
    pub fn tasks(&self, role: &str) -> String {
        let mut tasks = Vec::new();
        for handoff in self.handoffs(role) {
            let ids: Vec<_> = items(&handoff["task"]["milestone_ids"]).iter().map(text).collect();
            tasks.push(ids.join("+"));
        }
        // Parallel Builders start in any order.
        if role == "builder" {
            tasks.sort();
        }
        tasks.join(" ")
    }

    /// Waits until an agent or a check has made this file in `$WORLD`.
    pub fn wait_for(&self, name: &str) {
        wait_until(name, || self.path(name).exists());
    }
}

/// Sends a signal to a process that the test has started.
pub fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

/// A shell command that tells the test where it is, and waits until the test makes the file `go`.
pub fn hold(name: &str) -> String {
    format!("touch $WORLD/{name}; until [ -e $WORLD/go ]; do sleep 0.01; done")
}

/// A step in which the engine reports this kind of error, and exits.
pub fn failing(kind: &str) -> Value {
    json!({"sh": ":", "events": [{"type": "error", "kind": kind, "message": "It said no."}], "answer": null})
}

/// A step in which the engine reports a `quota` or a `rate_limit` that ends after this many seconds.
pub fn limited(kind: &str, seconds: f64) -> Value {
    with(failing(kind), json!({"/events/0/retry_after_seconds": seconds}))
}

/// A step in which the engine is overloaded, and may be tried again at once.
pub fn overloaded() -> Value {
    with(failing("capacity"), json!({"/events/0/retry_after_seconds": 0}))
}

/// A Builder's step after which the test prints this wrong sum.
pub fn wrong(sum: u32) -> Value {
    json!({"sh": format!("echo 'echo {sum}; echo got {sum} >&2' > src/add.sh")})
}

/// One key of each attempt, joined by spaces.
pub fn attempts(status: &Value, key: &str) -> String {
    let values = status["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|attempt| attempt[key].as_str().unwrap_or("-"));
    values.collect::<Vec<_>>().join(" ")
}

/// Polls until the condition holds. After a minute it fails the test, and names `what` it was waiting for.
#[track_caller]
pub fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The items of a JSON value that must be a list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}"))
}

/// Borrows owned flags in the form that [`World::autocode`] takes.
pub fn words(flags: &[String]) -> Vec<&str> {
    flags.iter().map(String::as_str).collect()
}

/// The text of a JSON value that must be a string.
#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

/// Asserts that a string holds `expected`. Any other value is searched in its JSON form.
#[track_caller]
pub fn assert_mentions(value: &Value, expected: &str) {
    let all = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    assert!(all.contains(expected), "{expected:?} is missing from {value:#}");
}

/// Runs the calling test again in PID, mount, network and host-name namespaces of its own.
/// There it can see and signal no other process.
pub fn in_pid_namespace(test: impl FnOnce()) {
    if std::env::var_os("IN_PID_NAMESPACE").is_some() {
        return test();
    }
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "--net",
        "--uts",
        "--pid",
        "--fork",
        "--mount-proc",
        "--kill-child",
    ]);
    // The shell stays as the namespace's first process, and so collects its orphans.
    command
        .args(["sh", "-c", "ip link set lo up && \"$@\"; exit $?", "sh"])
        .arg(std::env::current_exe().unwrap());
    command.env("IN_PID_NAMESPACE", "1");
    command.args(["--exact", std::thread::current().name().unwrap(), "--include-ignored"]);
    Ran::from(command.output().unwrap()).exits(0).says("1 passed");
}

/// The command lines of the living processes in this test's PID namespace, other than its own two.
pub fn other_processes() -> Vec<String> {
    assert!(std::env::var_os("IN_PID_NAMESPACE").is_some());
    let pids = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let others = pids.filter(|pid: &u32| ![1, std::process::id()].contains(pid));
    let lines = others
        .filter_map(|pid| fs::read(format!("/proc/{pid}/cmdline")).ok())
        .filter(|line| !line.is_empty());
    lines
        .map(|line| String::from_utf8_lossy(&line).replace('\0', " "))
        .collect()
}
