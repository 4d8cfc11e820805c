//! Compares `scan` with `cat`, the time for 1,000 fixes with the time for 100, and `fix` with `ruff --fix` and the suite.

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

    for (name, rules) in [("safe fixes", "'F541'"), ("unsafe fixes too", "'F541', 'E711'")] {
        let [own, ours] = times_beside_ruff(rules);
        println!(
            "{name}: ruff --fix and the suite {} ms, fix {} ms, ratio {:.2}",
            own.as_millis(),
            ours.as_millis(),
            ours.div_duration_f64(own)
        );
    }
}

/// The project has 20 modules with 10 findings of each of these rules, and a suite that computes for some seconds.
fn times_beside_ruff(rules: &str) -> [Duration; 2] {
    let project = Project::with_files(1);
    let write = |path: &str, text: &str| std::fs::write(project.path("project").join(path), text).unwrap();
    write("ruff.toml", &format!("lint.select = [{rules}]\n"));
    write(".gitignore", "__pycache__\n.*_cache\n");
    for number in 0..20 {
        let body = "    texts.append(f'a')\n    texts.append(texts == None)\n".repeat(10);
        write(
            &format!("m{number}.py"),
            &format!("def f():\n    texts = []\n{body}    return texts\n"),
        );
        let test =
            format!("def test_it():\n    assert sum(n % 7 for n in range(5_000_000))\n    assert m{number}.f()\n");
        write(&format!("test_m{number}.py"), &format!("import m{number}\n\n\n{test}"));
    }
    time(&mut project.shell("git add . && git commit -qm Code"));
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/target/tools/venv/bin:/usr/local/bin:/usr/bin:/bin"
    );
    let mut samples = [Vec::new(), Vec::new()];
    for number in 0..SAMPLES {
        samples[0].push(time(
            project
                .shell("ruff check --fix --exit-zero && python -m pytest")
                .env("PATH", path),
        ));
        time(&mut project.shell("git checkout -q ."));
        samples[1].push(time(
            project
                .autocode(&["fix", "--out", &format!("../out-{number}")])
                .env("PATH", path),
        ));
    }
    samples.map(|own| median(own.into_iter()))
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
