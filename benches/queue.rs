//! What each task costs in a queue of 500, as a ratio to what it costs in one of 50. The engine does next to nothing.

mod memory;
mod project;

use std::process::Stdio;
use std::time::{Duration, Instant};

use memory::peak_resident_kb;
use project::{Project, median, time};

const ENGINE: &str = concat!("sh '", env!("CARGO_MANIFEST_DIR"), "/benches/instant_engine.sh'");
const FEW: u32 = 50;
const MANY: u32 = 500;

/// What a queue has taken for each of its tasks.
struct Measured {
    adding_ms: f64,
    running_ms: f64,
    status_ms: f64,
    peak_kb: f64,
}

fn main() {
    // Each task adds a file, and a larger project costs more whatever the queue holds. The second queue's project is as
    // large, on average, as the third's.
    let queues = [measure(FEW, 0), measure(FEW, (MANY - FEW) / 2), measure(MANY, 0)];
    println!("| For each task | 50 tasks | 50, as many files | 500 tasks | Ratios |\n| --- | --- | --- | --- | --- |");
    let row = |name: &str, unit: &str, figure: fn(&Measured) -> f64| {
        let [few, as_many_files, many] = queues.each_ref().map(figure);
        println!(
            "| {name} | {few:.1} {unit} | {as_many_files:.1} {unit} | {many:.1} {unit} | {:.2}, {:.2} |",
            many / few,
            many / as_many_files
        );
    };
    row("`queue add`", "ms", |queue| queue.adding_ms);
    row("`queue run --yes --merge`", "ms", |queue| queue.running_ms);
    row("`queue status`", "ms", |queue| queue.status_ms);
    row("The queue's peak memory", "kB", |queue| queue.peak_kb);
}

/// Every third task comes after the one before it.
fn measure(tasks: u32, earlier_notes: u32) -> Measured {
    let project = Project::with_files(1000);
    time(&mut project.shell(&format!(
        "mkdir notes && for n in $(seq 0 {earlier_notes}); do echo note > notes/$n; done && git add . && git commit -qm Notes"
    )));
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
        (earlier_notes + tasks) as usize + 1,
        "not every task has landed"
    );

    let status = median((0..5).map(|_| time(&mut project.autocode(&["queue", "status"]))));
    let each_ms = |total: Duration| total.as_secs_f64() * 1000. / f64::from(tasks);
    Measured {
        adding_ms: each_ms(adding),
        running_ms: each_ms(running),
        status_ms: each_ms(status),
        peak_kb: peak_kb as f64 / f64::from(tasks),
    }
}
