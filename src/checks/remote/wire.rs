//! What submitters and workers say to each other, and where. The `1` in every name is this protocol's version.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::checks::job::spec::{CheckJob, CheckOutcome};
use crate::checks::secret_files::SecretFiles;
use crate::host::fs::files;
use crate::model::ids::CommitId;
use crate::model::service::Service;

pub const JOBS: &str = "AUTOCODE_1_JOBS";
pub const RESULTS: &str = "AUTOCODE_1_RESULTS";
pub const BLOBS: &str = "autocode_1";
pub const CONSUMER: &str = "workers";
/// Any one worker answers here, and every worker on the roll call.
pub const PING: &str = "autocode.1.ping";
pub const ROLL_CALL: &str = "autocode.1.roll-call";

/// The limit on all the files that go with a job, or that come back from it.
const MAX_FILES_MIB: u64 = 256;

/// A job's name in the farm: its submitter's, a dot, and its own. With `>` it stands for every job.
#[derive(Clone)]
pub struct FarmJobKey(pub String);

impl FarmJobKey {
    pub fn of_job(subject: &str) -> FarmJobKey {
        FarmJobKey(subject.trim_start_matches("autocode.1.jobs.").to_owned())
    }

    pub fn job(&self) -> String {
        format!("autocode.1.jobs.{}", self.0)
    }

    pub fn result(&self) -> String {
        format!("autocode.1.results.{}", self.0)
    }

    pub fn cancel(&self) -> String {
        format!("autocode.1.cancel.{}", self.0)
    }
}

/// Where a submitter is asked for packs.
pub fn source_of(submitter: &str) -> String {
    format!("autocode.1.source.{submitter}")
}

/// A job as it waits in the queue, with all that a worker needs besides the source.
#[derive(Serialize, Deserialize)]
pub struct FarmJobRequest {
    #[serde(rename = "terms")]
    pub config: FarmSubmitterConfig,
    pub job: CheckJob,
    pub files: TransferredFiles,
}

/// What is the same for all of one submitter's jobs.
#[derive(Clone, Serialize, Deserialize)]
pub struct FarmSubmitterConfig {
    pub submitter: String,
    /// Sets the submitter apart from an earlier process of the same run, so that a set-up which
    /// failed then is tried again.
    #[serde(rename = "sitting")]
    pub started_micros: i64,
    /// The jobs of one project share a worker's objects, set-ups and slots.
    pub project: String,
    /// Where a job finds its tree.
    pub root: PathBuf,
    /// The package decides which virtualenv is active.
    #[serde(default)]
    pub package: Option<String>,
    pub setup_command: Option<String>,
    #[serde(default)]
    pub services: Vec<Service>,
    pub setup_seconds: f64,
    pub processes: Option<usize>,
    pub secrets: SecretFiles,
}

/// What a worker stores as a job's result.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FarmJobReport {
    Ran {
        outcome: Box<CheckOutcome>,
        log: Base64Bytes,
        files: TransferredFiles,
        /// A worker that knows nothing of services must not have its failures taken for the source's.
        #[serde(default)]
        had_services: bool,
    },
    /// A service never became ready, or died. That would happen on any other worker too.
    ServiceFailed(String),
    /// No worker lived to finish it.
    GivenUp(String),
    /// This worker could not run it, which says nothing about the job.
    Failed { worker: String, why: String },
}

/// A worker's request for a commit.
#[derive(Serialize, Deserialize)]
pub struct SourcePackRequest {
    pub commit: CommitId,
    pub held: Vec<CommitId>,
}

/// The pack's name in the object store, or `None` for a commit that is in none of the submitter's jobs.
pub type SourcePackReply = Result<Option<String>, String>;

/// A worker's answer to a ping or a roll call.
#[derive(Serialize, Deserialize)]
pub struct FarmWorkerStatus {
    pub name: String,
    pub version: String,
    pub slots: usize,
    pub running: usize,
    pub finished: u64,
    pub draining: bool,
}

/// Bytes that travel as Base64.
pub struct Base64Bytes(pub Vec<u8>);

impl Serialize for Base64Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let bytes = BASE64_STANDARD.decode(text).map_err(serde::de::Error::custom)?;
        Ok(Base64Bytes(bytes))
    }
}

/// The regular files below a folder.
#[derive(Default, Serialize, Deserialize)]
pub struct TransferredFiles(BTreeMap<String, Base64Bytes>);

impl TransferredFiles {
    /// A job wrote these files, so no link is followed, and a file that is unreadable or does not fit is left out.
    pub fn read(folder: &Path) -> TransferredFiles {
        let mut room = MAX_FILES_MIB << 20;
        let fits = |entry: &walkdir::DirEntry| {
            let Ok(metadata) = entry.metadata() else { return false };
            // Even an empty file takes room.
            let size = metadata.len().max(4096);
            if size > room {
                return false;
            }
            room -= size;
            true
        };
        let mut contents = BTreeMap::new();
        for (path, entry) in files::walk(folder, fits).flatten() {
            if entry.file_type().is_file()
                && let Some(name) = path.to_str()
                && let Ok(content) = fs::read(entry.path())
            {
                contents.insert(name.to_owned(), Base64Bytes(content));
            }
        }
        TransferredFiles(contents)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        for (name, Base64Bytes(content)) in &self.0 {
            ensure!(
                files::stays_below(Path::new(name)),
                "{name:?} is not a path in a job's folder"
            );
            let path = folder.join(name);
            files::put(&path, content)?;
        }
        Ok(())
    }
}
