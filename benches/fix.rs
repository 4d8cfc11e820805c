//! Compares `scan` with `cat`, and the time for 1,000 fixes with the time for 100.

mod project;

use std::time::Duration;

use project::{Project, median, time};

const SAMPLES: usize = 7;

fn main() {
    let project = Project::with_files(50_000);
    time(&mut project.shell("git ls-files -z > ../names"));
    let mut cats = Vec::new();
    let mut scans = Vec::new();
    for _ in 0..SAMPLES {
        cats.push(time(&mut project.shell("xargs -0 cat < ../names")));
        scans.push(time(&mut project.autocode(&["scan"])));
    }
    let cat = median(cats.into_iter());
    let scan = median(scans.into_iter());
    println!(
        "50,000 files: cat {} ms, scan {} ms, ratio {:.2}",
        cat.as_millis(),
        scan.as_millis(),
        scan.div_duration_f64(cat)
    );

    let few = time_to_fix(100);
    let many = time_to_fix(1000);
    println!(
        "fixes: 100 in {} ms, 1,000 in {} ms, ratio {:.2}",
        few.as_millis(),
        many.as_millis(),
        many.div_duration_f64(few)
    );
}

/// Returns the median time of `fix` on a project of `count` files, each of which lacks its final newline.
fn time_to_fix(count: usize) -> Duration {
    let project = Project::with_files(count);
    time(&mut project.shell("truncate -s -1 src/*/*"));
    let fix =
        |number| time(&mut project.autocode(&["fix", "--test-command", ":", "--out", &format!("../out-{number}")]));
    let took = median((0..SAMPLES).map(fix));
    time(&mut project.shell(&format!(
        "test $(git apply --numstat ../out-0/fix.patch | wc -l) = {count}"
    )));
    took
}
