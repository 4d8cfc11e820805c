//! `scan` beside `cat`, and ten times the fixes beside a tenth of them.

mod project;

use project::{Project, median, time};

const SAMPLES: usize = 7;

fn main() {
    let project = Project::with_files(50_000);
    time(&mut project.shell("git ls-files -z > ../names"));
    let cat = || time(&mut project.shell("xargs -0 cat < ../names"));
    let (cats, scans): (Vec<_>, Vec<_>) = (0..SAMPLES)
        .map(|_| (cat(), time(&mut project.autocode(&["scan"]))))
        .unzip();
    let [cat, scan] = [cats, scans].map(|samples| median(samples.into_iter()));
    println!(
        "50,000 files: cat {} ms, scan {} ms, ratio {:.2}",
        cat.as_millis(),
        scan.as_millis(),
        scan.div_duration_f64(cat)
    );

    let [few, many] = [100, 1000].map(|count| {
        let project = Project::with_files(count);
        time(&mut project.shell("truncate -s -1 src/*/*"));
        let fix = |n| time(&mut project.autocode(&["fix", "--test-command", ":", "--out", &format!("../out-{n}")]));
        let took = median((0..SAMPLES).map(fix));
        time(&mut project.shell(&format!(
            "test $(git apply --numstat ../out-0/fix.patch | wc -l) = {count}"
        )));
        took
    });
    println!(
        "fixes: 100 in {} ms, 1,000 in {} ms, ratio {:.2}",
        few.as_millis(),
        many.as_millis(),
        many.div_duration_f64(few)
    );
}
