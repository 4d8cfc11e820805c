//! A `--package` run's change goes to no reviewer while it leaves the package.

use super::RunTransition;
use crate::jobs::run::rules::state::package_scope;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::findings::{FindingAuthor, FindingList};
use crate::jobs::run::rules::types::package_scope::PackageScopeCheck;
use crate::jobs::run::rules::types::pause::Pause;
use crate::jobs::run::rules::types::report::TaskKind;
use crate::model::edits::FileChange;
use crate::model::ids::Role;
use crate::model::package::outside_package;
use crate::model::scope;

impl RunTransition {
    /// `changes` lead from the run's base to its source. A batch is checked once it has landed.
    pub(super) fn check_package_scope(&mut self, changes: Vec<FileChange>) {
        let state = &self.state;
        let Some(name) = &state.settings.package else { return };
        let has_work = state.assignment().task.is_some() && state.batch.is_none();
        let is_new = state
            .package_check
            .as_ref()
            .is_none_or(|check| check.source != state.lane().source);
        if !has_work || !is_new {
            return;
        }
        let changed = changes.into_iter().map(|change| change.path).collect();
        let strays = outside_package(name, [&state.start.base, state.source()], changed);
        let finding = (!strays.is_empty()).then(|| package_scope::finding(name, &strays));
        let last_attempt = state.attempts.last().map(|attempt| attempt.launch.id.clone());
        self.emit(RunEvent::PackageChecked(PackageScopeCheck {
            source: state.source().clone(),
            strays,
        }));
        if let Some(finding) = finding
            && let Some(attempt) = last_attempt
        {
            // The finding names no criterion, so that it blocks every milestone. The list is not fresh, so that it
            // closes no failed check's finding.
            self.emit(RunEvent::Listed(FindingList {
                author: FindingAuthor::Runner,
                attempt,
                criteria: Vec::new(),
                fresh: false,
                findings: vec![finding],
            }));
        }
    }

    /// Whether this stage has to give way: to a check of the package's scope, to the Builder, or to a person.
    pub(super) fn is_held_to_package(&mut self, role: Role) -> bool {
        let state = &self.state;
        let Some(name) = &state.settings.package else {
            return false;
        };
        let judges = matches!(role, Role::Tester | Role::CompletionReviewer);
        if !judges && role != Role::Builder {
            return false;
        }
        let strays = package_scope::known_paths_outside(state);
        // No agent is told to undo what a person wrote, or what it may not touch.
        let is_the_builders = |path: &&String| {
            state.assignment().changes.iter().any(|change| change.path == **path)
                && scope::allows(&state.owned_paths(), path)
        };
        let others: Vec<_> = strays.iter().filter(|path| !is_the_builders(path)).cloned().collect();
        if !others.is_empty() {
            self.pause(Pause::LeftPackage {
                package: name.clone(),
                paths: others,
            });
        } else if judges && !strays.is_empty() {
            let found = package_scope::finding(name, strays);
            self.rework(TaskKind::Build, vec![format!("{} {}", found.finding, found.evidence)]);
            self.go_on();
        } else {
            return package_scope::is_due_a_check(state);
        }
        true
    }
}
