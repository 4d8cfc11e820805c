//! What a person can ask of any job that is at work.

use serde::{Deserialize, Serialize};

/// A request to stop, as it is left in a job's inbox.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ControlRequest {
    /// The job stops once its paid work is saved, and can be resumed.
    Pause,
    /// The job stops at once and for good.
    Cancel,
}

impl ControlRequest {
    /// The cause of the stop that this request leads to.
    pub fn cause(self) -> &'static str {
        match self {
            ControlRequest::Pause => "It was paused.",
            ControlRequest::Cancel => "It was cancelled.",
        }
    }
}
