//! What each task costs in a queue of 500, as a ratio to what it costs in one of 50. The engine does next to nothing.

mod memory;
mod project;

use std::process::Stdio;
use std::time::{Duration, Instant};

use memory::peak_resident_kb;
use project::{Project, median, time};

const ENGINE: &str = concat!("sh '", env!("CARGO_MANIFEST_DIR"), "/benches/instant_engine.sh'");
const SIZES: [u32; 2] = [50, 500];

/// What a whole queue has taken.
struct Measured {
    adding: Duration,
    running: Duration,
    status: Duration,
    peak_kb: u64,
}

fn main() {
    let [small, large] = SIZES.map(measure);
    println!("| For each task | 50 tasks | 500 tasks | Ratio |\n| --- | --- | --- | --- |");
    let milliseconds = |time: Duration| time.as_secs_f64() * 1000.;
    for (name, unit, totals) in [
        ("`queue add`", "ms", [small.adding, large.adding].map(milliseconds)),
        (
            "`queue run --yes --merge`",
            "ms",
            [small.running, large.running].map(milliseconds),
        ),
        ("`queue status`", "ms", [small.status, large.status].map(milliseconds)),
        (
            "The queue's peak memory",
            "kB",
            [small.peak_kb as f64, large.peak_kb as f64],
        ),
    ] {
        let few = totals[0] / f64::from(SIZES[0]);
        let many = totals[1] / f64::from(SIZES[1]);
        println!("| {name} | {few:.1} {unit} | {many:.1} {unit} | {:.2} |", many / few);
    }
}

/// Every third task comes after the one before it.
fn measure(tasks: u32) -> Measured {
    let project = Project::with_files(1000);
    time(&mut project.shell("mkdir notes && touch notes/first && git add . && git commit -qm Notes"));
    let mut adding = Duration::ZERO;
    for number in 1..=tasks {
        let mut add = project.autocode(&["queue", "add", &format!("Add note {number}")]);
        adding += time(add.args((number % 3 == 0).then(|| format!("--after=T{}", number - 1))));
    }

    let started = Instant::now();
    let peak_kb =
        peak_resident_kb(&mut project.autocode(&["queue", "run", "--yes", "--merge", "--engine-command", ENGINE]));
    let running = started.elapsed();
    let notes = project
        .shell("git ls-files notes")
        .stdout(Stdio::piped())
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&notes.stdout).lines().count(),
        tasks as usize + 1,
        "not every task has landed"
    );

    let status = median((0..5).map(|_| time(&mut project.autocode(&["queue", "status"]))));
    Measured {
        adding,
        running,
        status,
        peak_kb,
    }
}
