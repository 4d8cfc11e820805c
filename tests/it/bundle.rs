//! `autocode bundle`: what it holds, and what it must not.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::read_to_string;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::world::*;

/// Runs `autocode bundle`. Returns what the command said, and the text of each file in the archive.
#[track_caller]
pub fn bundle(world: &World, flags: &[&str]) -> (Value, BTreeMap<String, String>) {
    let said = world.autocode(&[&["bundle", "--json"], flags].concat()).exits(0).json();
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(text(&said["path"])).unwrap()));
    let mut files = BTreeMap::new();
    for entry in archive.entries().unwrap() {
        let entry = entry.unwrap();
        let path = entry.path().unwrap().display().to_string();
        files.insert(path, read_to_string(entry).unwrap());
    }
    (said, files)
}

fn files_containing<'a>(files: &'a BTreeMap<String, String>, text: &str) -> Vec<&'a str> {
    files
        .iter()
        .filter(|(_, content)| content.contains(text))
        .map(|(path, _)| path.as_str())
        .collect()
}

#[test]
fn it_holds_the_runs_record_and_no_planted_secret_even_for_a_command_that_lacks_them() {
    let own = "7Hq2own9Lm4z";
    let listed = "8Jr3listed0Nn5";
    let shaped = "9Ks4shaped1Pp6aaaa";
    let mut world = World::sealed();
    world.env.push(("MODEL_API_KEY".into(), own.into()));
    let all = format!("ordinary words, {own}, {listed}, ghp_{shaped}");
    // The secrets lie far from the end of the log, because the journal keeps only the end.
    world
        .write(".env", format!("DB_PASSWORD={listed}\r\n"))
        .write("../stage/noise", format!("{all}\n{}", "x\n".repeat(9000)));
    world.script(json!({
        "contract": contract_for(&["src"], "cat $WORLD/stage/noise"),
        "builder": [{
            "sh": format!("{FIX}; echo '# our trade: {all}' >> src/add.sh"),
            "events": [{"type": "text", "text": all}],
            "report": {"summary": all},
        }],
    }));
    world
        .run(&[
            "--allow-read",
            ".env",
            "--notify-command",
            ": 'https://chat.test/hook/0Lt5hook2Qq7'",
        ])
        .exits(2);
    world.autocode(&["revise", "--feedback", &all]).exits(2);
    world.follow_advice().exits(0);
    world.env.clear();
    fs::remove_file(world.project.join(".env")).unwrap();

    let (said, plain) = bundle(&world, &[]);
    let (_, with_source) = bundle(&world, &["--include-source"]);
    for secret in [own, listed, shaped, "0Lt5hook2Qq7"] {
        assert_eq!(files_containing(&plain, secret), [""; 0], "{secret}");
        assert_eq!(files_containing(&with_source, secret), [""; 0], "{secret}");
    }
    assert_eq!(
        files_containing(&plain, "ordinary words, [REDACTED], [REDACTED], [REDACTED]"),
        [
            "attempts/001/builder-01/transcript.jsonl",
            "check-replay/001.log",
            "journal.jsonl"
        ]
    );
    assert_eq!(files_containing(&plain, "our trade"), [""; 0]);
    assert_eq!(files_containing(&with_source, "our trade"), ["change.patch"]);
    let about: Value = serde_json::from_str(&plain["about.json"]).unwrap();
    assert_eq!(about["autocode"], env!("CARGO_PKG_VERSION"));
    assert_eq!(about["doctor"]["checks"][0]["name"], "git");
    assert!(plain["status.json"].contains(r#""status": "COMPLETE""#));
    assert_eq!(
        items(&said["files"]).len() + ["README.txt", "manifest.json"].len(),
        plain.len()
    );
    for file in items(&said["files"]) {
        assert!(plain["README.txt"].contains(text(&file["path"])), "{file}");
    }
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn a_live_run_and_a_damaged_one_give_what_can_be_read() {
    let world = World::new();
    world.autocode(&["bundle"]).exits(2).says("no runs yet");
    let stuck = with(failing("quota"), json!({"/sh": hold("held")}));
    let mut supervisor = world.script(json!({"plan_reviewer": [stuck]})).spawn(&["--yes"]);
    world.wait_for("held");
    let (_, live_files) = bundle(&world, &[]);
    assert!(live_files["status.json"].contains(r#""status": "RUNNING""#));
    world.write("../go", "");
    assert_eq!(supervisor.wait().unwrap().code(), Some(2));

    let journal = world.run_file("journal.sqlite");
    let mut altered = fs::read(&journal).unwrap();
    let places: Vec<_> = (0..altered.len())
        .filter(|at| altered[*at..].starts_with(b"It said no."))
        .collect();
    for at in places {
        altered[at] = b'i';
    }
    for (damaged, has_records) in [(altered, true), (vec![7; 9000], false)] {
        fs::write(&journal, &damaged).unwrap();
        let (said, files) = bundle(&world, &[]);
        assert_mentions(&said["left_out"][0]["why"], "journal.sqlite");
        assert_eq!(files["journal.jsonl"].contains("it said no."), has_records);
        assert!(files["state.json"].contains("PAUSED_BUDGET"));
        assert!(files["attempts/001/plan_reviewer-01/transcript.jsonl"].contains("It said no."));
        assert!(fs::read(&journal).unwrap() == damaged);
    }
    world
        .autocode(&["bundle", "--out", "README.md"])
        .exits(2)
        .says("exists already");
    world
        .autocode(&["bundle", "--out", "nowhere/b.tgz"])
        .exits(2)
        .says("cannot write");
    world
        .autocode(&["bundle", "--out", "../b.tgz"])
        .exits(0)
        .says("state.json: the status")
        .says("Left out");
}

#[test]
#[ignore = "slow"]
fn long_logs_are_cut_to_their_ends_and_past_the_limit_files_are_left_out_by_name() {
    let world = World::new();
    let checks: Vec<_> = (0..85)
        .map(|n| format!("yes line | head -n 60000; echo end {n}"))
        .collect();
    let contract = with(contract(), json!({"/milestones/0/validation_plan": checks}));
    world.script(json!({"contract": contract})).completes(&[]);
    let (said, files) = bundle(&world, &[]);
    let log = &files["check-replay/085.log"];
    assert!(log.len() <= 256 << 10);
    assert!(log.starts_with("line\n"));
    assert!(log.ends_with("end 84\n"));
    assert!(files["README.txt"].contains("check-replay/001.log is left out: a bundle holds at most 20 MiB"));
    let sizes = items(&said["files"])
        .iter()
        .map(|file| files[text(&file["path"])].len());
    assert!((19 << 20..=20 << 20).contains(&sizes.sum::<usize>()));
}
