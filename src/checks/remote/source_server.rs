//! Answers workers that ask a submitter for the source of its jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_nats::Message;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::connection::FarmConnection;
use super::wire::{SourcePackReply, SourcePackRequest};
use crate::git::repository::Repository;
use crate::model::ids::{CommitId, Revision, digest};

/// Makes packs of the commits that a submitter's jobs run on, for workers that ask for them.
pub struct SourcePackServer {
    repository: Repository,
    project: String,
    /// The commits that workers may ask for, each with the submodule that it is from.
    offered: Mutex<BTreeMap<CommitId, Option<String>>>,
}

impl SourcePackServer {
    pub fn new(repository: Repository, project: String) -> SourcePackServer {
        SourcePackServer {
            repository,
            project,
            offered: Mutex::default(),
        }
    }

    pub fn offer(&self, revision: &Revision) {
        let mut offered = self.offered.lock();
        for (path, commit) in &revision.submodules {
            offered.insert(commit.clone(), Some(path.clone()));
        }
        offered.insert(revision.commit.clone(), None);
    }

    pub async fn answer(self: Arc<Self>, connection: FarmConnection, request: Message) {
        let supply: SourcePackReply = self
            .supply(&connection, &request.payload)
            .await
            .map_err(|error| format!("{error:#}"));
        if let Some(reply) = request.reply
            && let Ok(payload) = serde_json::to_vec(&supply)
        {
            connection.client.publish(reply, payload.into()).await.ok();
        }
    }

    /// Workers that hold the same commits get the same pack, which is made once.
    async fn supply(&self, connection: &FarmConnection, request: &[u8]) -> Result<Option<String>> {
        let SourcePackRequest { commit, held } = serde_json::from_slice(request)?;
        let offer = self.offered.lock().get(&commit).cloned();
        let Some(submodule) = offer else { return Ok(None) };
        let name = format!("pack-{}", digest(&(&self.project, &commit, &held), 32));
        let is_stored = connection
            .blobs()
            .await?
            .info(&name)
            .await
            .is_ok_and(|stored| !stored.deleted);
        if !is_stored {
            let repository = self.repository.clone();
            let pack = tempfile::NamedTempFile::new()?;
            let to = pack.reopen()?;
            let make = move || {
                let part = repository.part(submodule.as_deref())?;
                part.pack(&commit, &part.trees_of(&held)?, to)
            };
            spawn_blocking(make).await??;
            connection
                .upload(&name, &mut tokio::fs::File::from_std(pack.into_file()))
                .await?;
        }
        Ok(Some(name))
    }
}
