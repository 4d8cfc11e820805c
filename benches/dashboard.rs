//! Measures how long the dashboard takes to serve 1,000 runs, and a run of 100,000 events, beside the commands that
//! read the same journals.
//!
//! Both are made from the journals of real runs: by copying them, and by repeating one's round of work.

mod project;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use project::{Project, median, time};
use rusqlite::Connection;
use sha2::{Digest, Sha256};

const ENGINE: &str = concat!("sh '", env!("CARGO_MANIFEST_DIR"), "/benches/instant_engine.sh'");
const RUNS: usize = 1000;
const EVENTS: usize = 100_000;
const SAMPLES: usize = 21;

fn main() {
    println!("| Request | Size | First | Median | The command | Ratio |\n| --- | --- | --- | --- | --- | --- |");

    let many = project_with_many_runs();
    let start_with_many_runs = measure(
        &many,
        &["runs", "--json"],
        &["/api/runs", "/", "/?all"],
        "20200101-000000-990",
    );

    let long = Project::with_files(10);
    let run_dir = real_run(&long, true);
    lengthen_journal(&run_dir);
    let id = id_of(&run_dir);
    let paths = [
        format!("/api/runs/{id}"),
        format!("/runs/{id}"),
        format!("/runs/{id}/evidence"),
    ];
    let start_with_long_run = measure(
        &long,
        &["status", "--json"],
        &paths.each_ref().map(String::as_str),
        "omplete",
    );

    println!(
        "\nThe start, until the link is printed: {start_with_many_runs} for {RUNS} runs, \
         and {start_with_long_run} for {EVENTS} events."
    );
}

/// Returns a project with `RUNS` runs, of which all but two are copies.
fn project_with_many_runs() -> Project {
    let project = Project::with_files(10);
    let originals = [real_run(&project, true), real_run(&project, false)];
    let journals = originals.each_ref().map(|run_dir| (id_of(run_dir), records(run_dir)));
    for number in originals.len()..RUNS {
        // One in ten waits for its approval.
        let (id, bodies) = &journals[usize::from(number % 10 == 0)];
        let copy = format!("20200101-000000-{number:03}");
        write_journal(
            &originals[0].with_file_name(&copy),
            bodies.iter().map(|body| body.replace(id, &copy)),
        );
    }
    project
}

/// Repeats a run's round of work in its journal, until the journal holds at least `EVENTS` events.
fn lengthen_journal(run_dir: &Path) {
    let bodies = records(run_dir);
    let position_of = |event: &str| {
        bodies
            .iter()
            .position(|body| body.starts_with(&format!("{{\"{event}\"")))
            .unwrap()
    };
    let start = position_of("assigned");
    let end = position_of("milestone_accepted");
    let mut lengthened = bodies[..start].to_vec();
    for round in 1..=EVENTS.div_ceil(end - start) {
        for body in &bodies[start..end] {
            lengthened.push(body.replace("\"001/", &format!("\"{round:03}/")));
        }
    }
    lengthened.extend_from_slice(&bodies[end..]);
    write_journal(run_dir, lengthened.into_iter());
}

/// Does a run, which either completes or waits for its approval, and returns its folder.
fn real_run(project: &Project, completes: bool) -> PathBuf {
    let mut run = project.autocode(&[
        "run",
        "Add it",
        "--json",
        "--test-command",
        ":",
        "--engine-command",
        ENGINE,
    ]);
    if completes {
        run.arg("--yes");
    }
    let output = run.stdout(Stdio::piped()).output().unwrap();
    assert_eq!(output.status.success(), completes);
    serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["run_dir"]
        .as_str()
        .unwrap()
        .into()
}

fn id_of(run_dir: &Path) -> String {
    run_dir.file_name().unwrap().to_str().unwrap().to_owned()
}

fn records(run_dir: &Path) -> Vec<String> {
    let journal = Connection::open(run_dir.join("journal.sqlite")).unwrap();
    let mut select = journal.prepare("SELECT body FROM records ORDER BY seq").unwrap();
    select
        .query_map([], |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

/// Writes a journal in the format of `src/journal/database.rs`, with a second between records.
fn write_journal(run_dir: &Path, bodies: impl Iterator<Item = String>) {
    fs::create_dir_all(run_dir).unwrap();
    let journal = Connection::open(run_dir.join("journal.sqlite")).unwrap();
    let schema =
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA user_version = 1; DROP TABLE IF EXISTS records;
                  CREATE TABLE records (seq INTEGER PRIMARY KEY, at TEXT, body TEXT, seal TEXT); BEGIN";
    journal.execute_batch(schema).unwrap();
    let mut at = Timestamp::now() - SignedDuration::from_hours(48);
    let mut seal = String::new();
    for body in bodies {
        at += SignedDuration::from_secs(1);
        seal = hex::encode(Sha256::digest(serde_json::to_vec(&(seal, at, &body)).unwrap()))[..16].to_owned();
        journal
            .execute(
                "INSERT INTO records (at, body, seal) VALUES (?1, ?2, ?3)",
                [&at.to_string(), &body, &seal],
            )
            .unwrap();
    }
    fs::write(run_dir.join("journal.length"), journal.last_insert_rowid().to_string()).unwrap();
    journal.execute_batch("COMMIT").unwrap();
}

/// Prints a row for each path. Each path gets a new dashboard, so that its first request finds nothing cached. Returns
/// the median time that a dashboard takes to start.
fn measure(project: &Project, command: &[&str], paths: &[&str], expected: &str) -> String {
    let command_time = median((0..3).map(|_| time(&mut project.autocode(command))));
    let mut starts = Vec::new();
    for path in paths {
        let started = Instant::now();
        let dashboard = Dashboard::of(project);
        starts.push(started.elapsed());
        let (first, page) = dashboard.get(path);
        assert!(page.starts_with("HTTP/1.1 200"), "{page:.2000}");
        assert!(page.contains(expected), "{page:.2000}");
        assert!(!page.contains("nreadable"), "{page:.2000}");
        let usual = median((0..SAMPLES).map(|_| dashboard.get(path).0));
        let first_ms = first.as_millis();
        let usual_ms = usual.as_millis();
        let command_ms = command_time.as_millis();
        let size = page.len() / 1000;
        let ratio = usual.div_duration_f64(command_time);
        println!(
            "| `{path}` | {size} KB | {first_ms} ms | {usual_ms} ms | `{}` {command_ms} ms | {ratio:.3} |",
            command.join(" ")
        );
    }
    format!("{} ms", median(starts.into_iter()).as_millis())
}

/// A running dashboard and the link that it printed. It is killed when this is dropped.
struct Dashboard {
    process: Child,
    link: String,
}

impl Dashboard {
    fn of(project: &Project) -> Dashboard {
        let mut process = project.autocode(&["dashboard"]).stdout(Stdio::piped()).spawn().unwrap();
        let link = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        Dashboard { process, link }
    }

    fn get(&self, path: &str) -> (Duration, String) {
        let (host, token) = self.link["http://".len()..].split_once("/?token=").unwrap();
        let started = Instant::now();
        let mut socket = TcpStream::connect(host).unwrap();
        let mut page = String::new();
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\nConnection: close\r\n\r\n"
        );
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_to_string(&mut page).unwrap();
        (started.elapsed(), page)
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        if self.process.kill().is_ok() {
            self.process.wait().ok();
        }
    }
}
