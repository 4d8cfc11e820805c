//! The session that an engine keeps between attempts, so that the next goes on from what the agent has already read.
//!
//! The session's folder is the agent's to write, so the runner only makes it and removes it. What the runner knows of
//! the session is in a file beside it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::host::fs::files;
use crate::model::ids::AttemptId;
use crate::model::usage::AttemptUsage;

const FOLDER: &str = "session";
const RECORD: &str = "record.json";

/// A job's wish that an attempt's session be kept.
pub struct SessionRequest<'a> {
    /// Holds one session at a time. It serves one role in one tree, so no agent reads another's.
    pub place: PathBuf,
    /// The attempt whose session is to be continued, if that is still there.
    pub after: Option<&'a AttemptId>,
}

/// The session of an attempt that is being launched.
pub struct AgentSession {
    /// Where the engine keeps it. The launch sees this at the same path.
    pub folder: PathBuf,
    /// What the session has consumed so far, if it is being continued.
    pub earlier_usage: Option<AttemptUsage>,
    working_folder: PathBuf,
}

/// Exists only while the session's last attempt is one that has answered.
#[derive(Serialize, Deserialize)]
struct SessionRecord {
    attempt: AttemptId,
    /// Engines look a session up by the folder that it ran in.
    working_folder: String,
    usage: AttemptUsage,
}

impl AgentSession {
    /// Takes up the session that was asked for, or else starts an empty one in its place.
    pub fn open(request: &SessionRequest, working_folder: &Path) -> Result<AgentSession> {
        let record_file = request.place.join(RECORD);
        let record = fs::read(&record_file)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<SessionRecord>(&bytes).ok())
            .filter(|record| Some(&record.attempt) == request.after)
            .filter(|record| record.working_folder == working_folder.to_string_lossy());
        files::remove(if record.is_some() { &record_file } else { &request.place })?;
        let folder = request.place.join(FOLDER);
        files::make_folder(&folder)?;
        Ok(AgentSession {
            folder,
            earlier_usage: record.map(|record| record.usage),
            working_folder: working_folder.into(),
        })
    }

    pub fn is_continued(&self) -> bool {
        self.earlier_usage.is_some()
    }

    /// Lets a later attempt go on from `attempt`, which has answered at the price of `usage`.
    pub fn keep(&self, attempt: &AttemptId, mut usage: AttemptUsage) -> Result<()> {
        usage.add(self.earlier_usage.unwrap_or_default());
        let record = SessionRecord {
            attempt: attempt.clone(),
            working_folder: self.working_folder.to_string_lossy().into_owned(),
            usage,
        };
        files::replace(&self.folder.with_file_name(RECORD), serde_json::to_vec(&record)?)
    }
}
