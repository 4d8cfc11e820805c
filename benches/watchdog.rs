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
/// An engine that holds a named pipe open until it dies, and writes to the pipe as it falls silent.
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

    let (ours, worst) = median_and_worst_lifetime(&project, || run(SILENT, "0.5"));
    let (floor, floors_worst) = median_and_worst_lifetime(&project, || timeout("0.5"));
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
        let share = measure_during_silence(&project, command, |child, _| {
            std::thread::sleep(Duration::from_secs(1));
            let before = processor_time(child);
            std::thread::sleep(WAIT);
            (processor_time(child) - before).div_duration_f64(WAIT)
        });
        println!("Waiting for {WAIT:?}, {name} uses {:.4}% of a core.", 100. * share);
    }
}

/// Returns the median and the longest time that a silent engine stays alive under this command.
fn median_and_worst_lifetime(project: &Project, command: impl Fn() -> Command) -> (Duration, Duration) {
    let mut samples = Vec::new();
    for _ in 0..21 {
        samples.push(measure_during_silence(project, command(), |_, pipe| until_death(pipe)));
    }
    (median(samples.iter().copied()), samples.into_iter().max().unwrap())
}

/// Starts a command, calls `measure` at the moment that its engine falls silent, and then stops the command.
fn measure_during_silence<T>(
    project: &Project,
    mut command: Command,
    measure: impl FnOnce(&Child, &mut File) -> T,
) -> T {
    let mut child = command.spawn().unwrap();
    let mut pipe = File::open(project.path("pipe")).unwrap();
    pipe.read_exact(&mut [0]).unwrap();
    let measured = measure(&child, &mut pipe);
    let pid = nix::unistd::Pid::from_raw(child.id().cast_signed());
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
    child.wait().unwrap();
    measured
}

/// Returns how long it takes for the engine to die, which closes the pipe.
fn until_death(pipe: &mut File) -> Duration {
    let silent_since = Instant::now();
    pipe.read_to_end(&mut Vec::new()).unwrap();
    silent_since.elapsed()
}

/// Returns the processor time that the supervisor and its reaper have used, in every thread.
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
