//! The task of one call of an agent.

use std::path::Path;

use serde_json::Value;

use super::session::SessionRequest;
use crate::checks::CheckRunner;
use crate::checks::local::build_cache::BuildCacheFolder;
use crate::git::dependencies::DependencyPaths;
use crate::git::tree::Tree;
use crate::model::ids::CommitId;

/// What the agent is asked, and where it works.
pub struct AgentTask<'a> {
    pub prompt: &'a str,
    pub schema: &'a Value,
    pub handoff: &'a Value,
    pub check_runner: &'a CheckRunner,
    pub tree: &'a Tree,
    pub dependencies: &'a DependencyPaths,
    pub build_cache: Option<&'a BuildCacheFolder>,
    /// A folder outside the tree that the agent may read and write.
    pub files: &'a Path,
    /// The commits that the handoff names. The agent may read their history too.
    pub named_commits: &'a [CommitId],
    /// With `None`, the session ends with the attempt.
    pub session: Option<SessionRequest<'a>>,
}
