//! How late a deadline fires, and what waiting costs, each beside coreutils' `timeout`.

mod project;

use std::fs::File;
use std::io::Read;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use procfs::process::{Process, all_processes};
use project::{Project, median, time};

const LIMIT: Duration = Duration::from_millis(500);
const WAIT: Duration = Duration::from_secs(30);
/// It holds a named pipe open until it dies, and writes to it as it falls silent.
const SILENT: &str = r#"exec 3>"$HOME/pipe"; echo '{"type": "text", "text": "a"}'; echo >&3; exec sleep 100"#;
const NO_TOOL_STARTS: &str = r#"echo '{"type": "tool_end", "id": "1", "exit_code": 0}'"#;

fn main() {
    let project = Project::with_files(10);
    time(&mut project.shell("mkfifo ../pipe"));
    let run = |engine: &str, idle: &str| {
        project.autocode(&[
            "run",
            "Wait",
            "--allow-write",
            "../pipe",
            "--max-idle-seconds",
            idle,
            "--engine-command",
            engine,
        ])
    };
    let timeout = |seconds: &str| {
        let mut command = project.shell(&format!("exec timeout {seconds} sh -c \"$0\""));
        command.arg(SILENT);
        command
    };

    let life = |command: &dyn Fn() -> Command| {
        let samples: Vec<_> = (0..21)
            .map(|_| silence(&project, command(), |_, pipe| until_death(pipe)))
            .collect();
        (median(samples.iter().copied()), samples.into_iter().max().unwrap())
    };
    let ((ours, worst), (floor, floors_worst)) = (life(&|| run(SILENT, "0.5")), life(&|| timeout("0.5")));
    println!("With a limit of {LIMIT:?}, a silent engine is dead after {ours:.1?} (worst {worst:.1?}).");
    let ratio = ours.div_duration_f64(floor);
    println!("Under `timeout` that is {floor:.1?} (worst {floors_worst:.1?}). Ratio: {ratio:.3}.");

    for (name, command) in [
        ("autocode", run(SILENT, "300")),
        (
            "autocode, inferring tools",
            run(&format!("{NO_TOOL_STARTS}; {SILENT}"), "300"),
        ),
        ("timeout", timeout("300")),
    ] {
        let share = silence(&project, command, |child, _| {
            std::thread::sleep(Duration::from_secs(1));
            let before = processor_time(child);
            std::thread::sleep(WAIT);
            (processor_time(child) - before).div_duration_f64(WAIT)
        });
        println!("Waiting for {WAIT:?}, {name} uses {:.4}% of a core.", 100. * share);
    }
}

/// Measures from the moment that the engine falls silent.
fn silence<T>(project: &Project, mut command: Command, measure: impl FnOnce(&Child, &mut File) -> T) -> T {
    let mut child = command.spawn().unwrap();
    let mut pipe = File::open(project.path("pipe")).unwrap();
    pipe.read_exact(&mut [0]).unwrap();
    let measured = measure(&child, &mut pipe);
    let pid = nix::unistd::Pid::from_raw(child.id().cast_signed());
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
    child.wait().unwrap();
    measured
}

fn until_death(pipe: &mut File) -> Duration {
    let silent_since = Instant::now();
    pipe.read_to_end(&mut Vec::new()).unwrap();
    silent_since.elapsed()
}

/// Of the supervisor and its reaper, in every thread.
fn processor_time(child: &Child) -> Duration {
    let is_ours = |process: &Process| {
        process
            .stat()
            .is_ok_and(|stat| [stat.pid, stat.ppid].contains(&child.id().cast_signed()))
    };
    let threads = all_processes()
        .unwrap()
        .flatten()
        .filter(is_ours)
        .flat_map(|process| process.tasks().unwrap().flatten());
    Duration::from_nanos(threads.map(|thread| thread.schedstat().unwrap().sum_exec_runtime).sum())
}
