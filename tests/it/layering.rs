//! The shape that `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::world::CHECKOUT;

/// A part may use those in later rows. Parts in one row may not use each other.
const LAYERS: [&[&str]; 10] = [
    &["cli"],
    &["web"],
    &["actors"],
    &["jobs/queue"],
    &["jobs/run", "jobs/fix", "jobs/investigate", "jobs/farm"],
    &["proof", "agents"],
    &["checks"],
    &["git", "journal"],
    &["host"],
    &["model"],
];

/// The folders of a run's rules. Each may use only those before it.
const RUN_RULES: [&str; 3] = ["jobs/run/rules/types", "jobs/run/rules/state", "jobs/run/rules/decide"];

/// One Rust file of the product.
struct SourceFile {
    /// Its module as a path, such as `jobs/run/rules/state` for that folder's `mod.rs`.
    module: PathBuf,
    /// Its text, with the unit tests left out.
    code: String,
}

/// Which modules each module imports from.
type Imports = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

fn part_of(module: &Path) -> &'static str {
    let part = LAYERS.concat().into_iter().find(|part| module.starts_with(part));
    part.unwrap_or_else(|| panic!("{} is in no part", module.display()))
}

fn sources() -> Vec<SourceFile> {
    let mut found = Vec::new();
    let mut folders = vec![PathBuf::from("src"), PathBuf::from("actors")];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(Path::new(CHECKOUT).join(&folder)).unwrap() {
            let entry = entry.unwrap();
            let path = folder.join(entry.file_name());
            if entry.path().is_dir() {
                folders.push(path);
                continue;
            }
            let module = if path.ends_with("mod.rs") {
                folder.clone()
            } else {
                path.with_extension("")
            };
            let module = module.strip_prefix("src").unwrap_or(&module).to_owned();
            // The first three only declare the parts, and a simulation is a test.
            let is_in_no_part = ["lib", "main", "jobs"].map(Path::new).contains(&module.as_path());
            if !is_in_no_part && !module.ends_with("simulation") {
                let text = fs::read_to_string(entry.path()).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().to_owned();
                found.push(SourceFile { module, code });
            }
        }
    }
    assert!(found.len() > 50);
    found
}

/// Every path that `code` names, with each `use` taken apart: `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn paths_in(code: &str) -> Vec<String> {
    let comments_and_strings = Regex::new(r#"//.*|'"'|"(?s:\\.|[^"\\])*""#).unwrap();
    let innermost_group = Regex::new(r"([\w:]+::)\{([^{}]*)\}").unwrap();
    let path = Regex::new(r"\w+(::\w+)+").unwrap();
    let mut code = comments_and_strings.replace_all(code, "").into_owned();
    while let Some(group) = innermost_group.captures(&code) {
        let members = group[2]
            .split(',')
            .map(|member| format!("{}{}", &group[1], member.trim()));
        code = code.replacen(&group[0], &members.collect::<Vec<_>>().join(", "), 1);
    }
    path.find_iter(&code).map(|found| found.as_str().to_owned()).collect()
}

/// The module that `path` leads into when `from` names it. `None` for the paths of other crates.
fn resolve(from: &Path, path: &str, modules: &BTreeSet<&Path>) -> Option<PathBuf> {
    let mut segments = path.split("::").peekable();
    let mut module = from.to_owned();
    if segments.next_if_eq(&"crate").is_some() {
        module.clear();
    }
    while segments.next_if_eq(&"super").is_some() {
        module.pop();
    }
    module.extend(segments);
    module
        .ancestors()
        .find(|candidate| modules.contains(candidate))
        .map(Path::to_owned)
}

fn imports_of(sources: &[SourceFile]) -> Imports {
    let modules = sources.iter().map(|file| file.module.as_path()).collect();
    let mut imports = Imports::new();
    for file in sources {
        let used = paths_in(&file.code)
            .into_iter()
            .filter_map(|path| resolve(&file.module, &path, &modules));
        imports.insert(file.module.clone(), used.filter(|used| *used != file.module).collect());
    }
    imports
}

/// A shortest chain of imports from `start` to a module that `is_the_goal`.
fn chain_from(start: &Path, imports: &Imports, is_the_goal: impl Fn(&Path) -> bool) -> Option<Vec<PathBuf>> {
    let mut seen = BTreeSet::new();
    let mut chains = std::collections::VecDeque::from([vec![start.to_owned()]]);
    while let Some(chain) = chains.pop_front() {
        for used in imports[chain.last().unwrap()].iter().filter(|used| seen.insert(*used)) {
            let longer = [&chain[..], std::slice::from_ref(used)].concat();
            if is_the_goal(used) {
                return Some(longer);
            }
            chains.push_back(longer);
        }
    }
    None
}

fn cycle_in(imports: &Imports) -> Option<Vec<PathBuf>> {
    imports
        .keys()
        .find_map(|module| chain_from(module, imports, |used| used == module))
}

fn assert_absent(applies: impl Fn(&Path) -> bool, forbidden: &[&str]) {
    for file in sources().iter().filter(|file| applies(&file.module)) {
        assert_eq!(
            forbidden.iter().find(|text| file.code.contains(**text)),
            None,
            "in {}",
            file.module.display()
        );
    }
}

#[test]
fn imports_point_down_and_only_the_queue_imports_another_job() {
    let row = |part: &str| LAYERS.iter().position(|layer| layer.contains(&part)).unwrap();
    let stage = |module: &Path| RUN_RULES.iter().position(|folder| module.starts_with(folder));
    for (module, all_used) in imports_of(&sources()) {
        for used in all_used {
            let is_below = part_of(&used) == part_of(&module) || row(part_of(&used)) > row(part_of(&module));
            let is_a_later_stage = stage(&module).is_some() && stage(&used) > stage(&module);
            assert!(
                is_below && !is_a_later_stage,
                "{} uses {}",
                module.display(),
                used.display()
            );
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(cycle_in(&imports_of(&sources())), None);
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let file = |module: &str, code: &str| SourceFile {
        module: module.into(),
        code: code.to_owned(),
    };
    let cycle_with = |code: &str| {
        let parent = file("git", "mod tree;\npub use tree::Tree;");
        let tree = file("git/tree", "use super::{merge, undo::{self, Undo}};");
        cycle_in(&imports_of(&[
            parent,
            tree,
            file("git/merge", ""),
            file("git/undo", code),
        ]))
    };
    assert_eq!(
        cycle_with("use super::merge::Merge; // not super::Tree\nconst A: &str = \"super::Tree\";"),
        None
    );
    for code in [
        "use super::Tree;",
        "use crate::git::{\n    tree,\n};",
        "fn f() { super::tree::Tree::new(); }",
    ] {
        assert!(cycle_with(code).is_some(), "{code}");
    }
}

#[test]
fn verify_reaches_its_processes_without_the_run_job() {
    let imports = imports_of(&sources());
    let verify = Path::new("cli/commands/verify");
    assert!(chain_from(verify, &imports, |used| used.starts_with("host/process")).is_some());
    assert_eq!(chain_from(verify, &imports, |used| used.starts_with("jobs/run")), None);
}

#[test]
fn the_rules_do_no_io() {
    let forbidden = [
        "std::fs",
        "std::io",
        "std::env",
        "std::process",
        "std::thread",
        "::now(",
        "HashMap",
        "tokio",
    ];
    let is_pure = |module: &Path| {
        module.starts_with("model")
            || module.starts_with("jobs/run/replay")
            || module.iter().any(|name| name == "rules")
    };
    assert_absent(is_pure, &forbidden);
}

#[test]
fn only_the_gate_completes_a_run() {
    let builds_one = Regex::new(r"[^t] Completion \{|\(Completion \{").unwrap();
    let builders = sources()
        .into_iter()
        .filter(|file| builds_one.is_match(&file.code))
        .map(|file| file.module);
    assert_eq!(Vec::from_iter(builders), [Path::new("jobs/run/rules/state/gate")]);
}

#[test]
fn no_error_is_fished_out_by_its_type() {
    // The payload of a panic has no other way out.
    for file in sources() {
        let is_fishing =
            |line: &&str| (line.contains("downcast") || line.contains(".is::<")) && !line.contains("panic");
        assert_eq!(file.code.lines().find(is_fishing), None, "in {}", file.module.display());
    }
}

#[test]
fn only_the_command_line_prints_and_only_the_host_starts_processes() {
    // These write to another copy of the program.
    let is_a_relay = |module: &Path| {
        ["process/reaper", "process/self_exec", "sandbox/resident"]
            .iter()
            .any(|relay| module.ends_with(relay))
    };
    let is_silent = |module: &Path| !module.starts_with("cli") && !is_a_relay(module);
    assert_absent(
        is_silent,
        &["println!", "print!", "process::exit", "io::stdout", "io::stderr"],
    );
    assert_absent(
        |module| !module.starts_with("host"),
        &["process::Command", "process::{Command", "Stdio", "kill("],
    );
}

#[test]
fn the_dashboard_and_what_it_looks_through_write_to_no_run() {
    let writers = [
        "Journal<",
        "Journal::",
        "Inbox",
        "files::replace",
        "fs::write",
        "WriterLock::try_take",
    ];
    assert_absent(
        |module| module.starts_with("web") || module.starts_with("jobs/run/views"),
        &writers,
    );
}

#[test]
fn every_file_opens_with_its_job_and_none_is_a_catch_all() {
    for file in sources() {
        let name = file.module.to_str().unwrap();
        assert!(file.code.starts_with("//! "), "{name}");
        assert!(
            !["util", "common", "helper"].iter().any(|word| name.contains(word)),
            "{name}"
        );
    }
}

#[test]
fn every_public_type_says_what_it_is() {
    let public_type = Regex::new(r"^pub (struct|enum|trait|type) ").unwrap();
    let mut undocumented = Vec::new();
    for file in sources() {
        for item in file.code.split("\n\n") {
            let Some(at) = item.lines().position(|line| public_type.is_match(line)) else {
                continue;
            };
            if !item.lines().take(at).any(|line| line.starts_with("//")) {
                undocumented.push(format!("{}: {}", file.module.display(), item.lines().nth(at).unwrap()));
            }
        }
    }
    assert!(undocumented.is_empty(), "{}", undocumented.join("\n"));
}

#[test]
fn no_type_name_is_defined_in_two_files() {
    // An indented `type` is an associated one. A file may define one name for each platform.
    let definition = Regex::new(r"(?m)^(?: *(?:pub\S* )?(?:struct|enum|trait)|(?:pub\S* )?type) (\w+)").unwrap();
    let mut files_by_name: BTreeMap<String, BTreeSet<PathBuf>> = BTreeMap::new();
    for file in sources() {
        for found in definition.captures_iter(&file.code) {
            let files = files_by_name.entry(found[1].to_owned()).or_default();
            files.insert(file.module.clone());
        }
    }
    assert!(files_by_name.len() > 500);
    files_by_name.retain(|_, files| files.len() > 1);
    assert!(files_by_name.is_empty(), "{files_by_name:#?}");
}
