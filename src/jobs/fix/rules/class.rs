//! How much is at stake in a change, and which files no fix but our own may touch.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::governing_files::{governs_deployment, governs_the_build};
use crate::model::scope::{allows, is_among, is_secret, split};

/// How much is at stake in a change, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RiskClass {
    /// There is nothing in the project to change.
    R0,
    /// A fix that no model writes.
    R1,
    /// A fix that an agent writes.
    R2,
    /// Dependencies, or how the project is built.
    R3,
    /// Workflows and deployment.
    R4,
    /// A system outside the repository.
    R5,
    /// Production, or a decision about law, money or risk.
    R6,
}

/// The names of the files that tell a scanner, Git or a test runner what to look at.
pub const PROTECTED: &str = ".gitignore .gitattributes .ignore .*ignore .worktreeinclude .editorconfig ruff.toml .ruff.toml \
    .flake8 .pylintrc pylintrc mypy.ini .mypy.ini pyrightconfig.json .bandit .isort.cfg setup.cfg tox.ini eslint.config.* \
    .eslintrc* eslint-suppressions.json biome.json* .oxlintrc* .stylelintrc* clippy.toml .clippy.toml .golangci.* \
    staticcheck.conf .semgrep* .shellcheckrc .hadolint.* .gitleaks* .rubocop* .yamllint* .markdownlint* .clang-tidy \
    sonar-project.properties .pre-commit-config.yaml pytest.ini .pytest.ini pytest.toml jest.config.* vitest.config.*";

impl RiskClass {
    pub const ALL: [RiskClass; 7] = [
        RiskClass::R0,
        RiskClass::R1,
        RiskClass::R2,
        RiskClass::R3,
        RiskClass::R4,
        RiskClass::R5,
        RiskClass::R6,
    ];

    pub fn parse(name: &str) -> Option<RiskClass> {
        RiskClass::ALL
            .into_iter()
            .find(|class| class.to_string().eq_ignore_ascii_case(name))
    }

    /// The least class of any change to this file.
    pub fn of_path(path: &str) -> RiskClass {
        if governs_deployment(path) {
            RiskClass::R4
        } else if governs_the_build(path) {
            RiskClass::R3
        } else {
            RiskClass::R1
        }
    }
}

impl fmt::Display for RiskClass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// Why only a built-in fixer may change `path`, if that is so.
pub fn protection(path: &str) -> Option<&'static str> {
    let (folder, name) = split(path);
    if !allows(&[".".to_owned()], path) {
        Some("belongs to Git, to the runner or to an agent program")
    } else if is_secret(path) {
        Some("holds secrets")
    } else if is_among(PROTECTED, name) || folder.split('/').any(|part| is_among(".semgrep .cargo codeql", part)) {
        Some("is a scanner's or a test runner's setting, or an ignore file")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_the_class_of_what_it_governs() {
        for (class, paths) in [
            (
                RiskClass::R1,
                "src/a.py docs/deploy.md shop/deploy/api.py .github/README.md",
            ),
            (
                RiskClass::R3,
                "Cargo.lock web/package.json requirements/dev.txt build.rs Makefile",
            ),
            (
                RiskClass::R4,
                ".github/workflows/ci.yml Dockerfile.dev k8s/web.yaml charts/web/values.yaml main.tf",
            ),
        ] {
            for path in paths.split(' ') {
                assert_eq!(RiskClass::of_path(path), class, "{path}");
            }
        }
    }
}
