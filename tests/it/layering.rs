//! The shape that `docs/architecture.md` describes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::world::CHECKOUT;

/// A part may use those in later rows. A file belongs to the part with the longest name that leads to it.
const LAYERS: [&[&str]; 9] = [
    &["cli"],
    &["web"],
    &["actors"],
    &["jobs/run", "jobs/fix", "jobs/investigate", "jobs/farm"],
    &["proof", "agents"],
    &["checks"],
    &["git", "journal"],
    &["host"],
    &["model"],
];

/// The part that a path such as `jobs/run/rules/gate` lies in.
fn part_of(path: &Path) -> Option<&'static str> {
    LAYERS.concat().into_iter().filter(|part| path.starts_with(part)).max_by_key(|part| part.len())
}

/// Each Rust file of the product, with its part and its code, unit tests left out.
fn sources() -> Vec<(PathBuf, &'static str, String)> {
    let (mut found, mut folders) = (Vec::new(), ["src", "actors"].map(PathBuf::from).to_vec());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(Path::new(CHECKOUT).join(&folder)).unwrap() {
            let path = folder.join(entry.unwrap().file_name());
            match fs::read_to_string(Path::new(CHECKOUT).join(&path)) {
                Ok(text) => {
                    let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().to_owned();
                    let is_a_root = ["src/lib.rs", "src/main.rs", "src/jobs/mod.rs"].map(Path::new).contains(&&*path);
                    if !is_a_root {
                        let part = part_of(path.strip_prefix("src").unwrap_or(&path));
                        let part = part.unwrap_or_else(|| panic!("{} is in no part", path.display()));
                        found.push((path, part, code));
                    }
                }
                Err(_) => folders.push(path),
            }
        }
    }
    assert!(found.len() > 50);
    found
}

fn assert_absent(applies: impl Fn(&Path, &str) -> bool, forbidden: &[&str]) {
    for (path, _, code) in sources().iter().filter(|(path, part, _)| applies(path, part)) {
        assert_eq!(forbidden.iter().find(|text| code.contains(**text)), None, "in {}", path.display());
    }
}

#[test]
fn imports_point_one_way() {
    let rank = |part: &str| LAYERS.iter().position(|layer| layer.contains(&part)).unwrap();
    for (path, part, code) in sources() {
        for rest in code.split("crate::").skip(1) {
            let named = rest.split(|c: char| !c.is_alphabetic() && !"_:".contains(c)).next().unwrap();
            let used = part_of(Path::new(&named.replace("::", "/")));
            let used = used.unwrap_or_else(|| panic!("{} uses {named}, which is in no part", path.display()));
            assert!(used == part || rank(used) > rank(part), "{} uses {used}", path.display());
        }
        assert!(!code.contains("super::super::"), "{} hides an import", path.display());
    }
}

#[test]
fn the_rules_do_no_io() {
    let forbidden = ["std::fs", "std::io", "std::env", "std::process", "std::thread", "::now(", "HashMap", "tokio"];
    let holds_rules = |path: &Path| path.with_extension("").iter().any(|name| name == "rules");
    let is_a_replay = |path: &Path| path.starts_with("src/jobs/run/replay");
    assert_absent(|path, part| part == "model" || holds_rules(path) || is_a_replay(path), &forbidden);
}

#[test]
fn only_the_command_line_prints_and_only_the_host_starts_processes() {
    // These two write to another copy of the program.
    let is_a_relay =
        |path: &Path| path.ends_with("host/process/reaper.rs") || path.ends_with("host/process/self_exec.rs");
    let is_silent = |path: &Path, part: &str| part != "cli" && !is_a_relay(path);
    assert_absent(is_silent, &["println!", "print!", "process::exit", "io::stdout", "io::stderr"]);
    assert_absent(|_, part| part != "host", &["process::Command", "process::{Command", "Stdio", "kill("]);
}

#[test]
fn the_dashboard_and_what_it_looks_through_write_to_no_run() {
    let writers = ["Journal<", "Journal::", "Inbox", "files::replace", "fs::write", "WriterLock::try_take"];
    assert_absent(|path, part| part == "web" || path.starts_with("src/jobs/run/views"), &writers);
}

#[test]
fn every_file_opens_with_its_job_and_none_is_a_catch_all() {
    for (path, _, code) in sources() {
        assert!(code.starts_with("//! "), "{}", path.display());
        assert!(!["util", "common", "helper"].iter().any(|word| path.to_str().unwrap().contains(word)));
    }
}
