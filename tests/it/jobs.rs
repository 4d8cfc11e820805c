//! `status`, `pause`, `resume`, `cancel`, `watch`, `logs` and `--detach`, against each of the four kinds of job.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::investigation::{call, last_turn, pendulum, turn};
use crate::proof::with_tools;
use crate::world::*;

/// Says that the job has come so far, and waits until the test makes the file `stage/go`.
const HOLD: &str = "touch $WORLD/stage/held; until [ -e $WORLD/stage/go ]; do sleep 0.02; done";
/// The file has a finding for which ruff has no fix.
const BARE_EXCEPT: &str = "def total(prices):\n    try:\n        return sum(prices)\n    except:\n        return 0\n";

/// A job whose first piece of work is held, and that has more to do after it.
struct HeldJob {
    world: World,
    /// The command that starts it.
    command: Vec<String>,
    /// What `--run-dir` is given, once it has begun.
    name: String,
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

fn run() -> HeldJob {
    let world = World::sealed();
    world.script(json!({"builder": [{"sh": format!("{HOLD}; {FIX}")}]}));
    let mut command = strings(&["run", "Make add.sh add", "--yes", "--engine-command", &world.engine()]);
    command.extend(world.allowances.clone());
    HeldJob {
        world,
        command,
        name: String::new(),
    }
}

fn fix() -> HeldJob {
    let world = with_tools(&[]);
    world.sh("git rm -rq .");
    world
        .write("a.py", BARE_EXCEPT)
        .write("b.py", BARE_EXCEPT)
        .write(
            "test_a.py",
            "import a\nimport b\n\n\ndef test_it():\n    assert a.total(None) == b.total(None)\n",
        )
        .write("ruff.toml", "lint.select = ['E7']\n")
        .commit();
    let edits = |path: &str| json!([{"path": path, "replace": "except:", "content": "except TypeError:"}]);
    let mut command = strings(&["fix", "--out", "../out", "--sarif-command", "ruff"]);
    command.extend(world.stepping(json!([{"sh": HOLD, "edits": edits("a.py")}, {"edits": edits("b.py")}])));
    HeldJob {
        world,
        command,
        name: String::new(),
    }
}

fn investigation() -> HeldJob {
    let world = pendulum();
    let first = with(
        turn(&[call("investigate_plan", json!({"steps": ["Look"]}))]),
        json!({"/sh": HOLD}),
    );
    let mut command = strings(&["investigate", "run", "pendulum"]);
    command.extend(world.stepping(json!([first, last_turn()])));
    HeldJob {
        world,
        command,
        name: String::new(),
    }
}

fn farm_run() -> HeldJob {
    farm_run_of(&[HOLD, "echo the second job"])
}

fn farm_run_of(commands: &[&str]) -> HeldJob {
    let world = World::sealed();
    let mut lines = String::new();
    for (number, command) in commands.iter().enumerate() {
        lines += &format!("{}\n", json!({"id": number, "command": command}));
    }
    fs::write(world.path("jobs.jsonl"), lines).unwrap();
    let mut command = strings(&["farm", "run", "../jobs.jsonl", "--jobs", "1", "--fresh"]);
    command.extend(world.allowances.clone());
    HeldJob {
        world,
        command,
        name: String::new(),
    }
}

impl HeldJob {
    fn start(&self, flags: &[&str]) -> Ran {
        self.world.autocode(&[&words(&self.command)[..], flags].concat())
    }

    /// Starts it in the background, and waits until it is held. It is the project's only job, so it needs no name yet.
    fn detached(mut self) -> HeldJob {
        self.start(&["--detach"]).exits(0);
        self.world.wait_for("stage/held");
        let status = self.world.is("RUNNING");
        assert_eq!(
            (&status["supervisor_alive"], &status["needs"]),
            (&json!(true), &Value::Null)
        );
        self.name = text(&status["run_dir"]).to_owned();
        self
    }

    fn autocode(&self, arguments: &[&str]) -> Ran {
        self.world.autocode(&[arguments, &["--run-dir", &self.name]].concat())
    }

    fn release(&self) {
        fs::write(self.world.path("stage/go"), "").unwrap();
    }

    /// Pauses it, and returns the status at which `watch` ends.
    fn paused(&self) -> Value {
        self.autocode(&["pause"]).exits(0).says("It will pause");
        // A farm run waits for no job, and one that was released could end before the pause is read.
        if self.command[0] != "farm" {
            self.release();
        }
        let status = self.autocode(&["watch", "--json"]).exits(2).json();
        self.release();
        assert!(text(&status["status"]).starts_with("PAUSED"), "{status:#}");
        status
    }
}

/// `attempt` is what `logs` is given, and `logged` is in what it shows.
fn is_paused_resumed_and_shown(job: HeldJob, attempt: &str, logged: &str) {
    let job = job.detached();
    job.autocode(&["status"])
        .exits(0)
        .says("RUNNING")
        .says("autocode pause");
    let status = job.paused();
    job.autocode(&["pause"]).exits(0).says("is not running");
    assert_eq!(status["needs"]["kind"], "resume");

    // The job keeps its own folder and arguments, wherever it is resumed from.
    job.world
        .sh(&format!("cd / && autocode resume --detach --run-dir '{}'", job.name));
    assert_eq!(job.autocode(&["watch", "--json"]).exits(0).json()["status"], "COMPLETE");
    job.autocode(&["logs", attempt, "--follow"])
        .exits(0)
        .says(logged)
        .says("Outcome: ");
    assert!(!items(&job.autocode(&["logs", attempt, "--json"]).exits(0).json()["entries"]).is_empty());
    job.autocode(&["logs", "nobody"])
        .exits(2)
        .says("No attempt is named nobody");
    job.autocode(&["cancel"]).exits(2);
    wait_until("every process to end", || other_processes().is_empty());
}

fn is_cancelled_for_good(job: HeldJob) -> HeldJob {
    let job = job.detached();
    for _ in 0..2 {
        let status = job.autocode(&["cancel", "--json"]).exits(0).json();
        assert_eq!(
            (&status["status"], &status["needs"]),
            (&json!("CANCELLED"), &Value::Null)
        );
    }
    job.release();
    job.autocode(&["resume"]).exits(2);
    assert_eq!(
        job.autocode(&["watch", "--json"]).exits(2).json()["status"],
        "CANCELLED"
    );
    wait_until("every process to end", || other_processes().is_empty());
    job
}

#[test]
fn a_run_is_paused_resumed_and_shown() {
    in_pid_namespace(|| is_paused_resumed_and_shown(run(), "builder", "report:"));
}

#[test]
fn a_fix_is_paused_resumed_and_shown() {
    in_pid_namespace(|| is_paused_resumed_and_shown(fix(), "002", "b.py"));
}

#[test]
fn an_investigation_is_paused_resumed_and_shown() {
    in_pid_namespace(|| is_paused_resumed_and_shown(investigation(), "investigator", "investigate_finish"));
}

#[test]
fn a_farm_run_is_paused_resumed_and_shown() {
    in_pid_namespace(|| is_paused_resumed_and_shown(farm_run(), "2", "the second job"));
}

#[test]
fn a_run_is_cancelled_for_good() {
    in_pid_namespace(|| {
        is_cancelled_for_good(run());
    });
}

#[test]
fn an_investigation_is_cancelled_for_good() {
    in_pid_namespace(|| {
        let job = is_cancelled_for_good(investigation());
        assert_eq!(
            job.world.autocode(&["investigate", "show", "--json"]).json()["status"],
            "cancelled"
        );
    });
}

#[test]
fn a_cancelled_farm_run_is_not_continued_by_its_command() {
    in_pid_namespace(|| {
        let mut job = is_cancelled_for_good(farm_run());
        job.command.retain(|word| word != "--fresh");
        job.start(&[]).exits(0);
        let lists = job.world.autocode(&["farm", "status", "--json"]).json()["job_lists"].take();
        assert_eq!([&lists[0]["state"], &lists[1]["state"]], ["finished", "cancelled"]);
    });
}

#[test]
fn a_live_fix_is_cancelled_for_good_and_keeps_its_result() {
    in_pid_namespace(|| {
        let job = fix().detached();
        let mut cancel = job.world.command(AUTOCODE);
        let cancel = cancel
            .args(["cancel", "--json"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let inbox = job.world.path("out/inbox");
        wait_until("the request to be sent", || {
            let mut names = fs::read_dir(&inbox)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name());
            names.any(|name| name.to_string_lossy().ends_with(".json")) || job.world.status()["status"] == "CANCELLED"
        });
        job.release();
        assert_eq!(
            Ran::from(cancel.wait_with_output().unwrap()).exits(0).json()["status"],
            "CANCELLED"
        );
        job.world.autocode(&["fix", "--out", "../out", "--validate"]).exits(0);
        job.autocode(&["resume"]).exits(2).says("was cancelled");
        assert_eq!(job.start(&["--json"]).exits(2).json()["stop_reason"], "cancelled");
        assert_eq!(job.world.requests().len(), 1);
    });
}

#[test]
fn a_killed_fix_is_interrupted_and_its_next_command_completes_it() {
    in_pid_namespace(|| {
        let job = fix();
        job.release();
        let killed = job
            .world
            .command(AUTOCODE)
            .args(&job.command)
            .env("AUTOCODE_FAULT", "fix kill 2 2")
            .output();
        assert_eq!(killed.unwrap().status.code(), None);
        let status = job.world.is("INTERRUPTED");
        assert_eq!(
            (&status["kind"], &status["budgets"]["max-attempts"]["limit"]),
            (&json!("fix"), &json!(200.))
        );
        job.world
            .autocode(&["resume", "--max-seconds", "5"])
            .exits(2)
            .says("are for a run");
        let next = format!("{} --json", text(&status["needs"]["command"]));
        assert_eq!(job.world.typed(&next).exits(0).json()["stop_reason"], "satisfied");
    });
}

#[test]
fn a_job_is_named_by_its_id_and_a_run_stays_the_default() {
    let job = investigation();
    job.release();
    let id = job.start(&["--json"]).exits(0).json()["id"].take();
    job.world.script(json!({}));
    job.world.run(&["--test-command", ""]).exits(2);
    assert!(job.world.status()["run_id"].is_string());
    let status = job
        .world
        .autocode(&["status", "--json", "--run-dir", text(&id)])
        .exits(0)
        .json();
    assert_eq!(
        [&status["kind"], &status["id"], &status["status"]],
        [&json!("investigation"), &id, &json!("COMPLETE")]
    );
}

#[test]
fn a_command_with_a_credential_is_not_kept_and_resume_names_the_one_to_repeat() {
    let mut job = fix();
    let key = format!("ghp_{}", "a1B2".repeat(9));
    job.world.stepping(json!([failing("quota")]));
    job.command.extend(strings(&["--no-go", &key]));
    job.start(&[]).exits(2);
    job.world.is("ENGINE_FAILED");
    let records = job.world.sh("cat $HOME/.local/state/autocode/*/invocations/*");
    assert!(!records.contains(&key), "{records}");
    job.world
        .autocode(&["resume"])
        .exits(2)
        .says("give the same command again: autocode fix --out /");
}

#[test]
fn a_password_in_a_command_of_fix_is_in_nothing_that_it_stores() {
    let mut job = fix();
    job.world.stepping(json!([failing("quota")]));
    let check = ": postgres://shop:hunter2hunter2@localhost/shop";
    job.command.extend(strings(&["--test-command", check]));
    let flag = job.command.iter().position(|word| word == "--engine-command").unwrap();
    job.command[flag + 1].insert_str(0, "DATABASE=postgres://shop:hunter2hunter2@localhost/shop ");
    job.start(&[]).exits(2);
    let out = text(&job.world.is("ENGINE_FAILED")["run_dir"]).to_owned();
    let files_with = |wanted: &str| job.world.sh(&format!("grep -rl {wanted} {out} || true"));
    assert_ne!(files_with("localhost/shop"), "");
    assert_eq!(files_with("hunter2hunter2"), "");
}

#[test]
fn a_farm_run_is_not_resumed_with_other_jobs_or_with_no_record() {
    in_pid_namespace(|| {
        let job = farm_run().detached();
        job.paused();
        job.world.sh(r#"echo '{"id": "new", "command": ":"}' >> ../jobs.jsonl"#);
        job.autocode(&["resume"]).exits(2).says("have changed");
        job.world.sh("rm -r $HOME/.local/state/autocode/*/invocations");
        job.autocode(&["resume"])
            .exits(2)
            .says("give the same command again: autocode farm run");
    });
}

#[test]
fn watch_exits_as_a_farm_run_with_a_failed_job_does() {
    in_pid_namespace(|| {
        let job = farm_run_of(&["echo broken; exit 3", HOLD]).detached();
        job.paused();
        // The failure that was kept is printed again, while the command that detaches is still waiting.
        job.autocode(&["resume", "--detach"]).exits(0).says("in the background");
        job.autocode(&["watch"]).exits(1).says("2 of 2 done, 1 failed");
        job.autocode(&["logs", "1"])
            .exits(0)
            .says("broken")
            .says("Outcome: failed: exit 3");
    });
}

/// A step in which the engine asks to be left alone for ten minutes.
fn long_rate_limit() -> Value {
    with(
        failing("rate_limit"),
        json!({"/sh": "touch $WORLD/stage/held", "/events/0/retry_after_seconds": 600}),
    )
}

#[test]
fn a_pause_ends_the_wait_for_a_rate_limit() {
    for (job, role) in [(fix(), "fixer"), (investigation(), "investigator")] {
        job.world.stepping(json!([long_rate_limit()]));
        let job = job.detached();
        job.world.autocode(&["pause"]).exits(0);
        wait_until("the pause", || {
            job.world.autocode(&["status", "--json"]).json()["status"] == "PAUSED"
        });
        assert_eq!(job.world.handoffs(role).len(), 1);
    }
}

#[test]
fn a_wait_that_the_jobs_time_has_no_room_for_is_a_stop_that_can_be_resumed() {
    let job = investigation();
    let limit = with(long_rate_limit(), json!({"/events/0/retry_after_seconds": 1000}));
    job.world.stepping(json!([limit, last_turn()]));
    job.start(&[]).exits(2).says("rate_limit");
    job.world.autocode(&["resume"]).exits(0);
}

#[test]
fn cancel_does_not_choose_among_several_jobs() {
    let job = farm_run_of(&[":"]);
    job.start(&[]).exits(0);
    job.start(&[]).exits(0);
    job.world
        .autocode(&["cancel"])
        .exits(2)
        .says("several jobs")
        .says("--run-dir");
}

#[test]
fn a_fix_that_has_come_to_its_end_is_not_cancelled() {
    let job = fix();
    job.world
        .autocode(&["fix", "--out", "../out", "--sarif-command", "ruff"])
        .exits(1);
    job.world.autocode(&["cancel"]).exits(2).says("nothing to cancel");
    job.world.is("MANUAL_WORK_ONLY");
}

#[test]
fn a_cancel_that_comes_while_a_farm_run_starts_up_is_heard() {
    let job = farm_run_of(&["sleep 600"]);
    // The snapshot of the checkout comes after the lock is taken, and this filter holds it up.
    job.world
        .sh("git config filter.held.clean \"sh $WORLD/filter\"; echo 'slow filter=held' > .git/info/attributes");
    fs::write(
        job.world.path("filter"),
        format!("[ -e $WORLD/stage/armed ] && {{ {HOLD}; }}; cat"),
    )
    .unwrap();
    job.world.write("slow", "text");
    job.start(&["--detach"]).exits(0);
    job.world.autocode(&["pause"]).exits(0);
    job.world.autocode(&["watch"]).exits(2);

    job.world.sh("touch $WORLD/stage/armed slow");
    let spawn = |subcommand| {
        job.world
            .command(AUTOCODE)
            .arg(subcommand)
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut resume = spawn("resume");
    job.world.wait_for("stage/held");
    let mut cancel = spawn("cancel");
    let folder = job.world.autocode(&["status", "--json"]).json()["run_dir"].clone();
    wait_until("the request", || {
        job.world.typed(&format!("ls {}/inbox/*.json", text(&folder))).code == 0
    });
    job.world.sh("touch $WORLD/stage/go");
    wait_until("the end", || {
        job.world.autocode(&["status", "--json"]).json()["status"] == "CANCELLED"
    });
    assert!(cancel.wait().unwrap().success());
    assert_eq!(resume.wait().unwrap().code(), Some(2));
}

#[test]
fn a_job_that_was_committed_to_the_repository_is_neither_moved_nor_resumed() {
    for (job, kind) in [(run(), "runs"), (investigation(), "investigations")] {
        let world = &job.world;
        world.script(json!({"planner": [failing("quota")], "investigator": [failing("quota")]}));
        world.sh("[ -d .git ] || git init -q");
        job.start(&[]).exits(2);
        world.sh(&format!(
            "rm -rf .autocode/{kind}; mv .git/autocode/{kind} .autocode/{kind}; git add -f .autocode"
        ));
        world.commit();
        world.autocode(&["resume"]).exits(2).says("no run");
        assert_eq!(world.sh("git status --porcelain -- .autocode"), "");
    }
}

#[test]
fn a_wrong_call_with_detach_is_refused_at_once() {
    let world = farm_run().world;
    world
        .typed("autocode farm run - --detach < ../jobs.jsonl")
        .exits(2)
        .says("can be read again");
    world
        .autocode(&["fix", "--out", "inside", "--detach"])
        .exits(2)
        .says("inside the repository");
    world
        .autocode(&["fix", "--out", "../out", "--validate", "--detach"])
        .exits(2)
        .says("--detach goes with");
    world
        .autocode(&["farm", "status", "--detach"])
        .exits(2)
        .says("--detach goes with");
}
