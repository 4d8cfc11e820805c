//! Puts together the commands that a project's settings, manifests and CI offer for its tests.

use super::project_files::ProjectFiles;
use super::{java, unread_languages};
use crate::model::package::test_folder;
use crate::model::settings::Settings;
use crate::proof::makefile;
use crate::proof::suite::{AvailableSuiteCommands, SuiteCommand};

impl ProjectFiles<'_> {
    pub fn offer(&self, settings: &Settings) -> AvailableSuiteCommands {
        let named = match settings.test_command.as_deref().map(str::trim) {
            Some("") => return AvailableSuiteCommands::default(),
            Some(line) => Some(SuiteCommand::of_any_language(test_folder(settings), line)),
            None => None,
        };
        let takes_make = named.is_none() && self.has_a_test_target();
        AvailableSuiteCommands {
            named,
            make: takes_make.then(|| SuiteCommand::of_any_language(self.package, "make test")),
            detected: self.detected_commands(),
            spare: self.javascript_commands().spare,
        }
    }

    /// The file of tox's or of CI's without which the suite would be another, if there is one.
    pub fn declaring_file(&self) -> Option<&str> {
        let commands_by = |file: &str| {
            let mut project = self.clone();
            project.declared.retain(|declared| declared.file == file);
            project.detected_commands()
        };
        let mut files: Vec<_> = self.declared.iter().map(|declared| declared.file.as_str()).collect();
        files.dedup();
        if files.is_empty() || self.has_a_test_target() {
            return None;
        }
        let chosen = self.detected_commands();
        if chosen == commands_by("") {
            return None;
        }
        files.into_iter().find(|file| commands_by(file) == chosen)
    }

    fn has_a_test_target(&self) -> bool {
        makefile::has_a_test_target(&self.root.join(self.package))
    }

    fn detected_commands(&self) -> Vec<SuiteCommand> {
        let mut commands = self.commands_of_manifests();
        if !commands.is_empty() || self.has_a_test_target() {
            return commands;
        }
        commands = self.commands_of_ci();
        if commands.is_empty() {
            // In any other project, CMake more likely builds a part of the product.
            let line = unread_languages::of_cmake(&self.root.join(self.package));
            commands.extend(line.map(|line| SuiteCommand::of_any_language(self.package, line)));
        }
        commands
    }

    fn commands_of_manifests(&self) -> Vec<SuiteCommand> {
        let scripts = unread_languages::of_scripts(&self.root.join(self.package)).into_iter();
        [
            self.cargo_commands(),
            self.go_commands(),
            java::commands(self.root, &self.folders_with(&java::BUILD_FILES), &self.paths),
            self.javascript_commands().detected,
            self.python_commands(),
            Vec::from_iter(scripts.map(|line| SuiteCommand::of_any_language(self.package, line))),
        ]
        .concat()
    }

    /// The test commands of the first file of tox or CI that has any.
    fn commands_of_ci(&self) -> Vec<SuiteCommand> {
        let mut commands = Vec::new();
        for of_one_file in self.declared.chunk_by(|one, next| one.file == next.file) {
            for declared in of_one_file {
                let line = declared.test_line(&self.python_in(&declared.dir));
                let found = line.map(|line| SuiteCommand::of_any_language(&declared.dir, line));
                commands.extend(found.filter(|found| !commands.contains(found)));
            }
            if !commands.is_empty() {
                break;
            }
        }
        commands
    }
}
