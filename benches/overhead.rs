//! The runner's own time and memory for a whole run, beside one plain checkout of the same repository.

mod memory;
mod project;

use std::process::Command;
use std::time::Duration;

use memory::peak_resident_kb;
use project::{Project, median, time};

const ENGINE: &str = concat!("sh '", env!("CARGO_MANIFEST_DIR"), "/benches/instant_engine.sh'");
const SAMPLES: usize = 5;

fn main() {
    println!("| Files | Checkout | First run | Later run | `status` | `git status` | Peak resident |");
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    for files in [10, 5_000, 50_000] {
        let project = Project::with_files(files);
        let run = || {
            project.autocode(&[
                "run",
                "Add it",
                "--yes",
                "--test-command",
                ":",
                "--engine-command",
                ENGINE,
            ])
        };
        let sample =
            |count, command: &dyn Fn(usize) -> Command| median((0..count).map(|number| time(&mut command(number))));

        let checkout = sample(SAMPLES, &|number| {
            project.shell(&format!("git worktree add --detach ../checkout-{number}"))
        });
        // A state folder of its own has no scratch copy to reuse.
        let first = sample(SAMPLES, &|number| {
            let mut run = run();
            run.env("XDG_STATE_HOME", project.path(&format!("state-{number}")));
            run
        });
        let peak = peak_resident_kb(&mut run());
        let later = sample(SAMPLES, &|_| run());
        let status = sample(21, &|_| project.autocode(&["status", "--json"]));
        let git_status = sample(21, &|_| project.shell("git status"));

        let beside = |time: Duration, floor| format!("{} ms ({:.1}x)", time.as_millis(), time.div_duration_f64(floor));
        let first = beside(first, checkout);
        let later = beside(later, checkout);
        let status = beside(status, git_status);
        let megabytes = peak / 1000;
        let checkout = checkout.as_millis();
        let git_status = git_status.as_millis();
        println!("| {files} | {checkout} ms | {first} | {later} | {status} | {git_status} ms | {megabytes} MB |");
    }
}
