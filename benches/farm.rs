//! Compares `farm run` with bare `bwrap`, and with itself at other sizes and through NATS. An argument picks one part.

mod memory;
mod project;

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{available_parallelism, sleep};
use std::time::{Duration, Instant};

use memory::peak_resident_kb;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};
use project::{Project, median, time};
use serde_json::{Value, json};

const ROUNDS: usize = 3;
const JOBS: usize = 2000;

fn main() {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    for (name, part) in [
        ("rate", rate as fn()),
        ("writes", writes),
        ("flight", flight),
        ("scale", scale),
        ("nats", nats),
    ] {
        if wanted.as_ref().is_none_or(|wanted| wanted == name) {
            part();
        }
    }
}

/// Returns the command for a `farm run` of this many copies of a job.
fn farm_run(project: &Project, count: usize, command: &str, flags: &[&str]) -> Command {
    let jobs: String = (0..count)
        .map(|number| format!("{}\n", json!({"id": format!("job-{number}"), "command": command})))
        .collect();
    fs::write(project.path("jobs.jsonl"), jobs).unwrap();
    let mut run = project.autocode(&["farm", "run", "../jobs.jsonl", "--json", "--fresh"]);
    run.args(flags).stdout(File::create(project.path("results")).unwrap());
    run
}

fn results(project: &Project) -> Vec<Value> {
    fs::read_to_string(project.path("results"))
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Runs the commands in turn for several rounds, and returns the median time of each.
fn median_times<const N: usize>(commands: [&dyn Fn() -> Command; N]) -> [Duration; N] {
    let rounds: Vec<_> = (0..ROUNDS)
        .map(|_| commands.map(|command| time(&mut command())))
        .collect();
    std::array::from_fn(|index| median(rounds.iter().map(|round| round[index])))
}

fn per_second(count: usize, time: Duration) -> f64 {
    count as f64 / time.as_secs_f64()
}

/// Measures how many trivial jobs run in a second, beside `xargs` and GNU parallel.
fn rate() {
    let small = Project::with_files(10);
    let large = Project::with_files(50_000);
    let cores = available_parallelism().unwrap().to_string();
    time(&mut farm_run(&large, 20, ":", &[]));
    // Without this, writing those checkouts out would slow whichever command waits for the disk.
    time(&mut large.command("sync"));
    let log = farm_run(&small, 20, ":", &[])
        .env("AUTOCODE_LOG", "debug")
        .stderr(Stdio::piped())
        .output()
        .unwrap()
        .stderr;
    let log = String::from_utf8(log).unwrap();
    let (_, last_launch) = log
        .lines()
        .rev()
        .filter(|line| !line.contains("__resident"))
        .find_map(|line| line.split_once("launch argv="))
        .unwrap();
    let bwrap: Vec<String> = serde_json::from_str(last_launch).unwrap();
    // The run has removed its copies of the machine's settings files.
    for pair in bwrap.windows(2).filter(|pair| pair[0] == "--ro-bind") {
        let source = Path::new(&pair[1]);
        if !source.exists() {
            fs::create_dir_all(source.parent().unwrap()).unwrap();
            fs::write(source, "").unwrap();
        }
    }
    fs::write(small.path("numbers"), "1\n".repeat(JOBS)).unwrap();
    let bare = |program: &str, flags: &[&str]| {
        let mut command = small.command(program);
        command
            .args(flags)
            .args(&bwrap)
            .stdin(File::open(small.path("numbers")).unwrap());
        command
    };
    let [xargs, parallel, ours, in_large] = median_times([
        &|| bare("xargs", &["-n1", "-P", &cores]),
        &|| bare("parallel", &["--will-cite", "-q", "-j", &cores]),
        &|| farm_run(&small, JOBS, ":", &[]),
        &|| farm_run(&large, JOBS, ":", &[]),
    ])
    .map(|time| per_second(JOBS, time));
    assert_eq!(results(&small).len(), JOBS);
    println!(
        "{JOBS} trivial jobs a second: xargs {xargs:.0}, GNU parallel {parallel:.0} ({:.2}), \
         farm run {ours:.0} ({:.2})",
        parallel / xargs,
        ours / xargs
    );
    println!(
        "At 50,000 files: {in_large:.0} ({:.2} of the rate at 10)",
        in_large / ours
    );
}

/// Measures jobs that each write a file in a large tree, beside the cheapest `bwrap` that also throws the write away.
fn writes() {
    const JOB: &str = "echo result > src/0/output";
    const BWRAP: &str = "bwrap --unshare-all --ro-bind / / --overlay-src . --tmp-overlay /mnt --chdir /mnt sh -c";
    let project = Project::with_files(5000);
    let cores = available_parallelism().unwrap();
    time(&mut farm_run(&project, 20, JOB, &[]));
    time(&mut project.command("sync"));
    let [xargs, ours] = median_times([
        &|| project.shell(&format!("seq {JOBS} | xargs -n1 -P {cores} {BWRAP} '{JOB}'")),
        &|| farm_run(&project, JOBS, JOB, &[]),
    ])
    .map(|time| per_second(JOBS, time));
    assert_eq!(results(&project).len(), JOBS);
    println!(
        "{JOBS} jobs that write a file, a second: xargs with an overlay {xargs:.0}, farm run {ours:.0} ({:.2})",
        ours / xargs
    );
}

/// Measures 500 jobs that run at once, and how quickly they can be stopped.
fn flight() {
    let project = Project::with_files(10);
    measure_jobs_at_once(&project);
    measure_stopping(&project);
}

/// Runs 500 jobs at once, first in new slots and then in the same slots again.
fn measure_jobs_at_once(project: &Project) {
    let flags = ["--jobs", "500"];
    for slots in ["new", "made"] {
        let started = Instant::now();
        let mut run = farm_run(project, 500, "date +%s%N; sleep 5; date +%s%N", &flags);
        let peak = peak_resident_kb(&mut run);
        let took = started.elapsed();
        let passed: Vec<_> = results(project)
            .into_iter()
            .filter(|result| result["exit_code"] == 0)
            .collect();
        let most = most_at_once(&passed);
        println!(
            "500 jobs of 5 s in {slots} slots: {} passed in {took:.1?}, {most} at once, {} MB",
            passed.len(),
            peak / 1000
        );
    }
}

/// Returns the largest number of these jobs that ran at one moment. Each job's log holds its start and its end.
fn most_at_once(results: &[Value]) -> usize {
    let mut spans = Vec::new();
    for result in results {
        let log = fs::read_to_string(result["log"].as_str().unwrap()).unwrap();
        let times: Vec<u64> = log.lines().map(|time| time.parse().unwrap()).collect();
        spans.push(times[0]..times[1]);
    }
    let running_at = |moment: u64| spans.iter().filter(|span| span.contains(&moment)).count();
    spans.iter().map(|span| running_at(span.start)).max().unwrap()
}

/// Measures how quickly Ctrl-C and `pause` each stop 500 running jobs.
fn measure_stopping(project: &Project) {
    for how in ["Ctrl-C", "pause"] {
        let marks = project.path(how);
        fs::create_dir(&marks).unwrap();
        let marks_name = marks.to_str().unwrap();
        let command = format!("mktemp -p '{}'; exec sleep 120", marks.display());
        let mut run = farm_run(project, 500, &command, &["--jobs", "500", "--allow-write", marks_name])
            .spawn()
            .unwrap();
        while fs::read_dir(&marks).unwrap().count() < 500 {
            // Once the run has been reaped, its pid may be another process's.
            assert!(run.try_wait().unwrap().is_none(), "the farm run ended early");
            sleep(Duration::from_millis(100));
        }
        let megabytes = reapers_megabytes(&run);
        let asked = Instant::now();
        if how == "pause" {
            time(&mut project.autocode(&["pause"]));
        } else {
            kill(pid(&run), Signal::SIGINT).unwrap();
        }
        assert_eq!(run.wait().unwrap().code(), Some(2));
        println!(
            "{how} with 500 in flight: all had ended after {:.0?}. Their reapers took {megabytes} MB",
            asked.elapsed()
        );
    }
}

/// Returns the proportional memory of the supervisor's children, which are the reapers of its jobs.
fn reapers_megabytes(supervisor: &Child) -> u64 {
    let mut bytes = 0;
    for process in all_processes().unwrap().flatten() {
        let is_child = process.stat().is_ok_and(|stat| stat.ppid == pid(supervisor).as_raw());
        if is_child && let Ok(rollup) = process.smaps_rollup() {
            bytes += rollup.memory_map_rollup.0[0].extension.map["Pss"];
        }
    }
    bytes / 1_000_000
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// Measures how time and memory grow with ten times the jobs.
fn scale() {
    let project = Project::with_files(10);
    let (few_seconds, few_megabytes) = seconds_and_megabytes(&project, JOBS);
    let (many_seconds, many_megabytes) = seconds_and_megabytes(&project, 10 * JOBS);
    println!(
        "Ten times the jobs: {many_seconds:.1} s for {few_seconds:.1} ({:.1}x), \
         {many_megabytes:.1} MB for {few_megabytes:.1} ({:.2}x)",
        many_seconds / few_seconds,
        many_megabytes / few_megabytes
    );
}

/// Runs this many trivial jobs, and returns the time that they took and the supervisor's peak memory.
fn seconds_and_megabytes(project: &Project, count: usize) -> (f64, f64) {
    let mut run = farm_run(project, count, ":", &[]);
    let started = Instant::now();
    let megabytes = peak_resident_kb(&mut run) as f64 / 1000.;
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(results(project).len(), count);
    (seconds, megabytes)
}

/// A server or a worker, which is stopped when this is dropped.
struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        kill(pid(&self.0), Signal::SIGTERM).unwrap();
        self.0.wait().unwrap();
    }
}

/// Returns the processor time that a process has used, without that of its children.
fn cpu_ms(child: &Child) -> f64 {
    let stat = Process::new(pid(child).as_raw()).unwrap().stat().unwrap();
    (stat.utime + stat.stime) as f64 * 1000. / procfs::ticks_per_second() as f64
}

/// Measures the rate of jobs through a NATS server and one worker, and the processor time that each job costs.
fn nats() {
    let project = Project::with_files(10);
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
        .to_string();
    let url = format!("nats://127.0.0.1:{port}");
    let program = which::which("nats-server").unwrap_or("/usr/sbin/nats-server".into());
    let mut server = project.command(program.to_str().unwrap());
    let server = Service(
        server
            .args(["-js", "-a", "127.0.0.1", "-p", &port, "-sd", "../jetstream"])
            .spawn()
            .unwrap(),
    );
    sleep(Duration::from_secs(1));
    let mut worker = project.autocode(&["farm", "worker", "--farm", &url]);
    let worker = Service(worker.env("XDG_STATE_HOME", project.path("worker")).spawn().unwrap());
    let count = 100 * available_parallelism().unwrap().get();
    let remote = ["--farm", &url];
    let run_here = || farm_run(&project, count, "sleep 0.1", &[]);
    let run_away = || farm_run(&project, count, "sleep 0.1", &remote);
    let [here, away] = median_times([&run_here, &run_away]).map(|time| per_second(count, time));
    println!(
        "Jobs of 100 ms a second: {here:.1} here, {away:.1} through one worker ({:.2})",
        away / here
    );

    let server_before = cpu_ms(&server.0);
    let worker_before = cpu_ms(&worker.0);
    let mut run = farm_run(&project, JOBS, ":", &remote).spawn().unwrap();
    let mut submitter = 0.;
    while run.try_wait().unwrap().is_none() {
        submitter = cpu_ms(&run);
        sleep(Duration::from_millis(20));
    }
    let server = (cpu_ms(&server.0) - server_before) / JOBS as f64;
    let worker = (cpu_ms(&worker.0) - worker_before) / JOBS as f64;
    let submitter = submitter / JOBS as f64;
    println!("CPU for each trivial job: submitter {submitter:.2} ms, server {server:.2} ms, worker {worker:.2} ms");
}
