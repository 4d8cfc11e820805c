//! Finds the suites of Ruby, PHP and CMake projects, whose source a proof cannot read.

use std::path::Path;

use crate::host::fs::files;

/// The build has a folder of its own, since `build` may hold committed scripts.
const CTEST: &str = "cmake -S . -B autocode-build && cmake --build autocode-build && ctest --test-dir autocode-build --output-on-failure";

/// The commands for RSpec and PHPUnit, for those of them that the project in `folder` is set up for.
pub fn of_scripts(folder: &Path) -> Vec<&'static str> {
    let has = |file: &str| folder.join(file).exists();
    let mut commands = Vec::new();
    if has(".rspec") || has("spec/spec_helper.rb") {
        commands.push(if has("Gemfile") { "bundle exec rspec" } else { "rspec" });
    }
    if has("phpunit.xml") || has("phpunit.xml.dist") || has("phpunit.dist.xml") {
        commands.push(if has("composer.json") {
            "vendor/bin/phpunit"
        } else {
            "phpunit"
        });
    }
    commands
}

/// The command that builds and tests the project in `folder`, if its CMake files turn tests on.
pub fn of_cmake(folder: &Path) -> Option<&'static str> {
    let text = files::text_or_empty(&folder.join("CMakeLists.txt")).to_lowercase();
    (text.contains("enable_testing") || text.contains("include(ctest")).then_some(CTEST)
}
