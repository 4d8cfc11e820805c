//! What a check runner is built from.

use super::ids::{Revision, RunId};
use super::settings::Settings;
use super::workspace::WorkspaceConfig;

/// Says where checks run, and what they may see.
pub struct CheckConfig {
    /// Agents do not see the secret files that its base has committed.
    pub workspace: WorkspaceConfig,
    /// The source that the change is made to. The change's author cannot have written it.
    pub trusted: Revision,
    pub settings: Settings,
    /// A person has let launches run with no sandbox.
    pub is_uncontained: bool,
}

impl CheckConfig {
    /// For contained checks on scratch copies of `base`, and of revisions that follow from it.
    pub fn scratch(id: RunId, home: String, base: Revision, settings: Settings) -> CheckConfig {
        CheckConfig {
            trusted: base.clone(),
            workspace: WorkspaceConfig::scratch(id, home, base, settings.package.clone()),
            settings,
            is_uncontained: false,
        }
    }
}
