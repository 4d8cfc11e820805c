//! Works out requirements for a made-up user, for the tests of each engine.

use super::launch_context::EngineLaunchContext;
use super::types::EngineRequirements;
use crate::agents::user_settings;
use crate::model::settings::Settings;

/// The requirements of a user with only these variables and these files in their home folder, whose
/// project is `project`.
pub fn with_test_user(
    files: &[(&str, &str)],
    variables: &[(&str, &str)],
    requirements: impl FnOnce(EngineLaunchContext) -> EngineRequirements,
) -> EngineRequirements {
    user_settings::with_test_user(files, variables, |user| {
        requirements(EngineLaunchContext {
            user,
            model: None,
            project: &user.home("project"),
            settings: &Settings::default(),
        })
    })
}

impl EngineRequirements {
    /// All the text that the launch is given.
    pub(super) fn shown(&self) -> String {
        let files: Vec<_> = self.folders.iter().map(|folder| &folder.written).collect();
        format!(
            "{:?} {files:?} {:?} {:?}",
            self.variables, self.replaced, self.replaced_in_tree
        )
    }

    /// Each endpoint that is brokered, with its key.
    pub(super) fn brokered(&self) -> Vec<String> {
        self.routes
            .iter()
            .map(|route| format!("{} {}", route.public_url(), route.credential.secret(None).unwrap()))
            .collect()
    }
}
