//! What a contained check costs, from its policy to its receipt, beside a bare `bwrap` with the same arguments.

mod project;

use std::process::Stdio;
use std::time::Duration;

use project::{Project, median, time};

const ENGINE: &str = concat!("sh '", env!("CARGO_MANIFEST_DIR"), "/benches/instant_engine.sh'");
const CHECKS: usize = 40;
const ROUNDS: usize = 5;

fn main() {
    let project = Project::with_files(10);
    let mut ours = Vec::new();
    let mut bare = Vec::new();
    let mut mounts = 0;
    for _ in 0..ROUNDS {
        let mut run = project.autocode(&["run", "Add it", "--yes", "--engine-command", ENGINE]);
        run.args((0..CHECKS).flat_map(|number| ["--checks".to_owned(), format!(": {number}")]));
        let output = run
            .env("AUTOCODE_LOG", "debug")
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert!(output.status.success());
        let log = String::from_utf8(output.stderr).unwrap();
        let after = |mark: &'static str| log.lines().filter_map(move |line| Some(line.split_once(mark)?.1));
        ours.extend(after("check micros=").map(|micros| Duration::from_micros(micros.parse().unwrap())));

        let launches = after("launch argv=").filter(|argv| argv.contains("2>&-; : "));
        for argv in launches.map(|argv| serde_json::from_str::<Vec<String>>(argv).unwrap()) {
            mounts = argv
                .iter()
                .filter(|word| ["--bind", "--ro-bind", "--tmpfs"].contains(&word.as_str()))
                .count();
            bare.push(time(project.command(&argv[0]).args(&argv[1..])));
        }
    }
    let ours = median(ours.into_iter());
    let bare = median(bare.into_iter());
    println!(
        "With {mounts} mounts: {ours:.2?} against {bare:.2?}, a ratio of {:.2}.",
        ours.div_duration_f64(bare)
    );
}
