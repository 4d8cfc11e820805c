//! Feeds a parser spoiled copies of sound inputs. It may refuse one, and may neither panic nor hang.
//!
//! A case depends only on its number. `FUZZ=0..20000` runs that range in place of the first few hundred.

mod mutate;
mod open;

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const QUICK: Range<u64> = 0..200;
const PATIENCE: Duration = Duration::from_secs(60);
const FINDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/fuzz");

/// `parse` says whether it made anything of its input, which it must of each seed.
pub fn text(seeds: &[&str], parse: impl Fn(&str) -> bool + Send + Sync + 'static) {
    bytes(1, seeds, move |input| parse(&String::from_utf8_lossy(input)));
}

/// A parser that costs much is given only one case in `stride`.
pub fn bytes(stride: usize, seeds: &[&str], parse: impl Fn(&[u8]) -> bool + Send + Sync + 'static) {
    seeds
        .iter()
        .for_each(|seed| assert!(parse(seed.as_bytes()), "nothing was made of the seed {seed}"));
    let (name, parse) = (thread::current().name().unwrap().to_owned(), Arc::new(parse));
    let (mut tried, mut taken, mut slowest) = (0, 0, (Duration::ZERO, 0, 0));
    for case in cases().step_by(stride) {
        // Only a longer run has time for inputs that are large enough to show a quadratic cost.
        let most = if case >= QUICK.end && case % 101 == 0 {
            256 << 10
        } else {
            2 << 10
        };
        let input: Arc<[u8]> = mutate::spoil(&mut fastrand::Rng::with_seed(case), seeds, most).into();
        let (started, parse, given) = (Instant::now(), parse.clone(), input.clone());
        let label = format!("FUZZ={case}..{} cargo test --lib {name}", case + 1);
        let Some(is_taken) = outcome(&label, move || parse(&given)) else {
            let file = format!("{FINDS}/{name}-{case}");
            fs::create_dir_all(FINDS)
                .and_then(|()| fs::write(&file, input))
                .unwrap();
            panic!("it panicked or hung on {file}. To repeat that: {label}");
        };
        (tried, taken) = (tried + 1, taken + usize::from(is_taken));
        slowest = slowest.max((started.elapsed(), case, input.len()));
    }
    let (time, case, size) = slowest;
    println!("{name}: {tried} cases, {taken} taken. The slowest, {case}, took {time:.1?} for {size} bytes.");
}

/// For an input that once hung a parser.
#[track_caller]
pub fn ends<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    outcome(thread::current().name().unwrap(), work).expect("it panicked or hung")
}

/// A stack that overflows ends the process, and only the thread's name is told.
fn outcome<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new()
        .name(name.to_owned())
        .spawn(move || sender.send(work()).ok())
        .unwrap();
    receiver.recv_timeout(PATIENCE).ok()
}

fn cases() -> Range<u64> {
    let Ok(range) = env::var("FUZZ") else { return QUICK };
    let read = range
        .split_once("..")
        .and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    read.expect("write FUZZ as 0..20000")
}
