//! The state that all requests share, and the way in which a request looks at a run.

use actix_web::web::{self, Data};

use super::error::ApiError;
use super::events::RunChangeBroadcast;
use super::guard::RequestGuard;
use crate::git::repository::Repository;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::views::live_info;
use crate::jobs::run::views::live_run::RunSnapshot;
use crate::jobs::run::views::run_index::RunIndex;

/// What every request shares.
pub struct DashboardState {
    pub repository: Repository,
    pub run_index: RunIndex,
    pub guard: RequestGuard,
    pub events: RunChangeBroadcast,
}

impl DashboardState {
    /// Does blocking work off the server's thread.
    pub async fn work<T: Send + 'static>(
        dashboard: Data<DashboardState>,
        work: impl FnOnce(&DashboardState) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        web::block(move || work(&dashboard)).await?
    }

    /// Calls `read` with the latest state of a run. `id` is untrusted.
    pub fn look<T>(&self, id: &str, read: impl FnOnce(RunSnapshot) -> Result<T, ApiError>) -> Result<T, ApiError> {
        let Some(run_dir) = self.run_index.find(id) else {
            return Err(ApiError::not_found("This project has no such run."));
        };
        self.run_index.look(&run_dir, |snapshot| Ok(read(snapshot)))?
    }

    pub fn live_info(&self, snapshot: RunSnapshot) -> Result<LiveRunInfo, ApiError> {
        let RunSnapshot {
            run_dir,
            state,
            supervisor_alive,
            ..
        } = snapshot;
        let selector = vec!["--run-dir".to_owned(), state.start.run_id.to_string()];
        Ok(LiveRunInfo {
            selector,
            ..live_info::of(&self.repository, run_dir, state, supervisor_alive)?
        })
    }
}
