//! Finds the suites that a shell command runs.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::{Runner, Suite, cargo, go, jest, junit, node, python, words};
use crate::host::files;

type Recogniser = fn(&[String]) -> Option<Box<dyn Runner>>;

const RECOGNISERS: [Recogniser; 5] =
    [python::recognise, cargo::recognise, go::recognise, jest::recognise, node::recognise];

/// The suites that a command runs in `dir`, if it says which.
pub fn in_command(root: &Path, dir: &str, command: &str) -> Vec<Suite> {
    match junit::recognise(command) {
        Some(runner) => vec![Suite { dir: dir.to_owned(), runner }],
        None => in_script(root, dir, command, 4),
    }
}

/// Follows `cd`, and `npm test` and its like as far as `depth`.
fn in_script(root: &Path, dir: &str, script: &str, depth: u32) -> Vec<Suite> {
    let (mut dir, mut found) = (dir.to_owned(), Vec::<Suite>::new());
    for words in words::commands(script.trim().trim_start_matches('(').trim_end_matches(')')) {
        let plain: Vec<_> =
            words.iter().map(|word| word.trim_matches(['"', '\''])).filter(|word| !word.starts_with('-')).collect();
        let runner = RECOGNISERS.iter().find_map(|recognise| recognise(&words));
        match plain[..] {
            ["cd", folder] => {
                dir = Path::new(&dir)
                    .join(folder.trim_start_matches("./"))
                    .components()
                    .as_path()
                    .to_string_lossy()
                    .into_owned()
            }
            ["pip" | "pip3" | "echo", ..] => {}
            _ if runner.is_some() => found.extend(runner.map(|runner| Suite { dir: dir.clone(), runner })),
            ["npm" | "pnpm" | "yarn", "run", name, ..] | ["npm" | "pnpm" | "yarn", name, ..] if depth > 0 => {
                // The script is given the plain words after its name, and whatever follows `--`.
                let after = |mark| words.iter().skip_while(move |word| *word != mark).skip(1);
                let own = after(name).take_while(|word| !word.starts_with('-') && !word.contains(['<', '>']));
                let more = own.chain(after("--")).fold(String::new(), |all, word| all + " " + word);
                let script = package_script(&root.join(&dir), name).map(|script| script + &more);
                found.extend(script.into_iter().flat_map(|script| in_script(root, &dir, &script, depth - 1)));
            }
            _ => {}
        }
    }
    let mut labels = BTreeSet::new();
    found.retain(|suite| labels.insert(suite.label()));
    found
}

pub fn package_script(dir: &Path, name: &str) -> Option<String> {
    let manifest: Value = serde_json::from_str(&files::text_or_empty(&dir.join("package.json"))).ok()?;
    manifest["scripts"][name].as_str().map(str::to_owned)
}
