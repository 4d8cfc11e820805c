//! Which side of a proof a file is on, by its path.

use super::syntax::Language;
use crate::model::scope::{below, declares_dependencies, is_among, split};

/// What a file is to a proof, which decides the side that it is taken from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileRole {
    Product,
    /// A file that a runner takes tests from.
    Test,
    /// Code and settings that tests run with: fixtures, mocks, plugins and a runner's configuration.
    Support,
    /// What tests read and compare with.
    Data,
    /// A file that names the dependencies, which the newer code needs whichever tests are run.
    Manifest,
}

/// The files that mark the top of a Python project.
pub const PYTHON_MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini"];

const TEST_FOLDERS: [&str; 8] = [
    "tests",
    "test",
    "__tests__",
    "testdata",
    "fuzz_targets",
    "__mocks__",
    "__fixtures__",
    "__snapshots__",
];
const TEST_FILES: &str =
    "test_*.py *_test.py *_tests.py tests.py test.py *_test.go tests.rs test.rs *_tests.rs *_test.rs";
/// The names of JavaScript's test files, without their endings.
const SCRIPT_TESTS: &str = "*.test *.spec *-test *_test test-* test";
const SUPPORT_FILES: &str = "conftest.py pytest.ini .pytest.ini pytest.toml tox.ini setup.cfg pyproject.toml \
    sitecustomize.py usercustomize.py pytest.py unittest.py vitest.* vite.config.* jest.* setupTests.* test-setup.* \
    .mocharc* ava.config.* .taprc playwright.config.* nextest.toml .rspec phpunit.xml*";
const TEST_SCRIPTS: &str = "test.sh tests.sh test_*.sh test-*.sh *_test.sh *-test.sh *_tests.sh *-tests.sh runtests.* run_tests.py noxfile.py *.bats";
/// The names of test files in Ruby, PHP, C and C++.
const UNREAD_TESTS: &str = "*_spec.rb *Test.php *_test.c *_test.cc *_test.cpp *_unittest.cc";
/// The names of Java's test classes, without their endings.
const JAVA_TESTS: &str = "*Test *Tests *TestCase *IT";
const JAVA_MANIFESTS: &str = "pom.xml *.gradle *.gradle.kts gradle.properties *.versions.toml gradle.lockfile mvnw mvnw.cmd \
    gradlew gradlew.bat *-wrapper.properties *-wrapper.jar";

/// A package's files are laid out from its own folder, whatever that and the folders above it are called.
pub fn role_in(package: &str, path: &str) -> FileRole {
    role_of(below(package, path).unwrap_or(path))
}

/// The role that a file's path shows. The first rule that fits decides.
pub fn role_of(path: &str) -> FileRole {
    let (folder, name) = split(path);
    let is_in = |folders: &[&str]| folder.split('/').any(|name| folders.contains(&name));
    let language = Language::of(name);
    let top = folder.split('/').next().unwrap_or_default();
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    if let Some(role) = role_in_a_source_set(path) {
        return role;
    }
    match language {
        _ if is_in(&["testdata", "__snapshots__"]) || name.ends_with(".snap") => FileRole::Data,
        _ if top == "vendor" => FileRole::Manifest,
        _ if is_among(SUPPORT_FILES, name) || is_in(&[".cargo"]) || folder.ends_with(".mvn") => FileRole::Support,
        _ if is_among(TEST_SCRIPTS, name) && !is_in(&TEST_FOLDERS) => FileRole::Support,
        _ if is_among(TEST_FILES, name) => FileRole::Test,
        // A proof cannot read these languages, so their tests are taken whole, as data is.
        None if is_in(&["spec"]) && name.ends_with(".rb") || is_among(UNREAD_TESTS, name) => FileRole::Data,
        Some(Language::JavaScript) if is_among(SCRIPT_TESTS, stem) => FileRole::Test,
        Some(Language::Java) if is_among(JAVA_TESTS, stem) => FileRole::Test,
        Some(Language::Rust) if folder.trim_end_matches('/').rsplit('/').next() == Some("tests") => FileRole::Test,
        Some(_) if is_in(&TEST_FOLDERS) => FileRole::Support,
        None if is_in(&TEST_FOLDERS) || is_among("fixtures golden snapshots expected", top) => FileRole::Data,
        None if declares_dependencies(path) || is_among("tsconfig*.json", name) => FileRole::Manifest,
        None if is_among(JAVA_MANIFESTS, name) => FileRole::Manifest,
        _ => FileRole::Product,
    }
}

/// The role of a file below `src/SET/java` or `src/SET/resources`, as Maven and Gradle lay a module out. The set decides,
/// whatever the packages within it are called.
pub fn role_in_a_source_set(path: &str) -> Option<FileRole> {
    let parts: Vec<_> = path.split('/').collect();
    let is_a_set = |names: &[&str]| names[0] == "src" && is_among("java kotlin groovy scala resources", names[2]);
    let at = parts.windows(4).position(is_a_set)?;
    // A project among another's test data has no say of its own.
    if parts[..at].iter().any(|folder| TEST_FOLDERS.contains(folder)) {
        return None;
    }
    let [set, kind] = [parts[at + 1], parts[at + 2]];
    let (_, name) = split(path);
    let stem = name.split('.').next().unwrap_or(name);
    let is_a_helper = is_among("TestUtil* TestHelper* TestData* TestSupport* TestFixture*", stem);
    Some(match kind {
        _ if !is_among("test* *Test *Tests *-test it", set) => FileRole::Product,
        "resources" if name == "junit-platform.properties" || path.contains("/META-INF/services/") => FileRole::Support,
        "resources" => FileRole::Data,
        _ if is_among(JAVA_TESTS, stem) || stem.starts_with("Test") && !is_a_helper => FileRole::Test,
        _ => FileRole::Support,
    })
}

/// Whether a runner reads this file by itself, for its settings or its plugins.
pub fn is_loaded_by_a_runner(path: &str) -> bool {
    is_among(SUPPORT_FILES, split(path).1) || is_among("*.cargo *.mvn", split(path).0)
}

/// Whether a file, or a folder above it, has a name that is usual for the tests' own helpers.
pub fn is_named_for_tests(path: &str) -> bool {
    let names =
        "test testing testutil* test_util* test-util* testhelper* test_helper* test-helper* testUtil* testHelper*";
    path.split('/')
        .any(|part| is_among(names, part.split('.').next().unwrap_or(part)))
}

/// Whether tests can be written within this file of the product.
pub fn may_hold_tests(path: &str) -> bool {
    matches!(Language::of(path), Some(Language::Rust | Language::JavaScript))
}

pub fn is_prose(path: &str) -> bool {
    is_among("*.md *.rst *.adoc LICENSE* CHANGE* README* .git*", split(path).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_languages_usual_layout_is_known() {
        for (expected, paths) in [
            (
                FileRole::Product,
                "src/latest.py lib/testing.py contest.go src/lib.rs setup.py attest/a.js data.json",
            ),
            (
                FileRole::Test,
                "tests/test_a.py a_test.go core/tests/api.rs src/a/tests.rs src/a.spec.tsx test.js",
            ),
            (
                FileRole::Support,
                "conftest.py tests/helpers.py tests/common/mod.rs vitest.config.ts .cargo/config.toml",
            ),
            (FileRole::Support, "fuzz/fuzz_targets/parse.rs"),
            (FileRole::Data, "tests/golden.txt testdata/a.go tests/app/package.json"),
            (
                FileRole::Manifest,
                "Cargo.toml web/package.json go.sum vendor/a/a_test.go",
            ),
            (
                FileRole::Product,
                "src/main/java/a/test/LoadTest.java a/src/main/resources/tests/a.txt",
            ),
            (
                FileRole::Test,
                "a/src/test/java/TestA.java src/integrationTest/java/AIT.java test/a/ATest.java",
            ),
            (
                FileRole::Support,
                "src/test/java/TestUtils.java src/testFixtures/java/A.java .mvn/maven.config",
            ),
            (
                FileRole::Data,
                "src/test/resources/ATest.java src/test/resources/a/pom.xml",
            ),
            (
                FileRole::Manifest,
                "a/pom.xml build.gradle.kts .mvn/wrapper/maven-wrapper.properties",
            ),
        ] {
            for path in paths.split(' ') {
                assert_eq!(role_of(path), expected, "{path}");
            }
        }
    }
}
