//! Feeds a parser mutated copies of valid inputs. It may refuse one, and may neither panic nor hang.
//!
//! A case depends only on its number. `FUZZ=0..20000` runs that range in place of the first few hundred.

mod mutate;
mod open;

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const DEFAULT_CASES: Range<u64> = 0..200;
const CASE_TIMEOUT: Duration = Duration::from_secs(60);
const FAILED_INPUTS_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/fuzz");

/// Fuzzes a parser of text. `parse` returns whether it accepted its input, and it must accept each seed.
pub fn text(seeds: &[&str], parse: impl Fn(&str) -> bool + Send + Sync + 'static) {
    bytes(1, seeds, move |input| parse(&String::from_utf8_lossy(input)));
}

/// Fuzzes a parser of bytes. Only one case in `stride` is run, which saves time with a slow parser.
pub fn bytes(stride: usize, seeds: &[&str], parse: impl Fn(&[u8]) -> bool + Send + Sync + 'static) {
    for seed in seeds {
        assert!(parse(seed.as_bytes()), "nothing was made of the seed {seed}");
    }
    let name = thread::current().name().unwrap().to_owned();
    let parse = Arc::new(parse);
    let mut tried = 0;
    let mut accepted = 0;
    let mut slowest = (Duration::ZERO, 0, 0);
    for case in cases().step_by(stride) {
        let input: Arc<[u8]> =
            mutate::mutated_seed(&mut fastrand::Rng::with_seed(case), seeds, max_growth(case)).into();
        let started = Instant::now();
        let parse = parse.clone();
        let thread_input = input.clone();
        let repeat_command = format!("FUZZ={case}..{} cargo test --lib {name}", case + 1);
        let Some(is_accepted) = run_with_timeout(&repeat_command, move || parse(&thread_input)) else {
            let file = format!("{FAILED_INPUTS_FOLDER}/{name}-{case}");
            fs::create_dir_all(FAILED_INPUTS_FOLDER).unwrap();
            fs::write(&file, input).unwrap();
            panic!("it panicked or hung on {file}. To repeat that: {repeat_command}");
        };
        tried += 1;
        accepted += usize::from(is_accepted);
        slowest = slowest.max((started.elapsed(), case, input.len()));
    }
    let (time, case, size) = slowest;
    println!("{name}: {tried} cases, {accepted} taken. The slowest, {case}, took {time:.1?} for {size} bytes.");
}

/// Returns about how many bytes repetition may add to the input of this case.
fn max_growth(case: u64) -> usize {
    // Only a longer run has time for inputs that are large enough to show a quadratic cost.
    if case >= DEFAULT_CASES.end && case.is_multiple_of(101) {
        256 * 1024
    } else {
        2 * 1024
    }
}

/// Returns the result of `work`, which must neither panic nor hang. Use it for an input that once hung a parser.
#[track_caller]
pub fn ends<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    run_with_timeout(thread::current().name().unwrap(), work).expect("it panicked or hung")
}

/// Runs `work` on a thread of this name, and returns `None` if it panics or hangs.
///
/// A stack overflow ends the whole process and prints only the thread's name, so the name must identify the case.
fn run_with_timeout<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new()
        .name(name.to_owned())
        .spawn(move || sender.send(work()).ok())
        .unwrap();
    receiver.recv_timeout(CASE_TIMEOUT).ok()
}

fn cases() -> Range<u64> {
    let Ok(range) = env::var("FUZZ") else {
        return DEFAULT_CASES;
    };
    parse_range(&range).expect("write FUZZ as 0..20000")
}

fn parse_range(text: &str) -> Option<Range<u64>> {
    let (from, to) = text.split_once("..")?;
    Some(from.parse().ok()?..to.parse().ok()?)
}
