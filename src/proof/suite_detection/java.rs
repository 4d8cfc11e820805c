//! Finds the commands that run the tests of a project's Maven and Gradle builds.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::host::fs::files;
use crate::model::scope::{below, is_within, upwards};
use crate::proof::layout::{FileRole, role_in_a_source_set};
use crate::proof::runners::arguments::quote;
use crate::proof::suite::SuiteCommand;
use crate::proof::syntax::Language;

pub const BUILD_FILES: [&str; 5] = [
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "settings.gradle",
    "settings.gradle.kts",
];

/// One command for each outermost of `folders`, which have a build file. `paths` are the files of the package.
pub fn commands(root: &Path, folders: &BTreeSet<&str>, paths: &[&str]) -> Vec<SuiteCommand> {
    let is_outermost = |dir: &&&str| !folders.iter().any(|outer| outer != *dir && is_within(dir, outer));
    // A build with no tests is often only the shell of an app that is written in another language.
    let has_tests = |dir: &&&str| {
        let mut own = paths.iter().filter_map(|path| below(dir, path));
        own.any(|path| {
            let is_named_so = path.ends_with("Test.java") || path.ends_with("Tests.java");
            role_in_a_source_set(path).map_or(is_named_so, |role| role != FileRole::Product)
        })
    };
    let builds = folders.iter().filter(is_outermost).filter(has_tests);
    builds.map(|dir| command_for(root, dir)).collect()
}

/// Of two builds in one folder, the one with a wrapper is taken for the project's own.
fn command_for(root: &Path, dir: &str) -> SuiteCommand {
    let has = |name: &str| root.join(dir).join(name).exists();
    let (home, line) = if has("pom.xml") && (has("mvnw") || !has("gradlew")) {
        maven_line(root, dir)
    } else {
        (
            dir,
            format!("{} --no-daemon test", program(root, dir, "gradle", "gradlew")),
        )
    };
    SuiteCommand::detected(home, line, Language::Java)
}

/// The folder to run in, and the line. A module is built from the top of its reactor, with the modules that it needs.
fn maven_line<'a>(root: &Path, dir: &'a str) -> (&'a str, String) {
    let has_modules = |above: &&str| files::text_or_empty(&root.join(above).join("pom.xml")).contains("<module>");
    let top = upwards(dir).skip(1).filter(has_modules).last().unwrap_or(dir);
    let line = format!("{} --batch-mode test", program(root, top, "mvn", "mvnw"));
    match below(top, dir).filter(|_| top != dir) {
        Some(module) => (top, format!("{line} --projects {} --also-make", quote(module))),
        None => (top, line),
    }
}

/// How to call the nearest wrapper from `dir`, or else the installed program.
fn program(root: &Path, dir: &str, installed: &str, wrapper: &str) -> String {
    let mut places = upwards(dir).map(|above| root.join(above).join(wrapper)).enumerate();
    let Some((levels, path)) = places.find(|(_, path)| path.is_file()) else {
        return installed.to_owned();
    };
    let folder = if levels == 0 {
        "./".to_owned()
    } else {
        "../".repeat(levels)
    };
    // A wrapper that was committed from Windows cannot be executed.
    let is_executable = path.metadata().is_ok_and(|found| found.mode() & 0o111 != 0);
    let shell = if is_executable { "" } else { "sh " };
    format!("{shell}{folder}{wrapper}")
}
