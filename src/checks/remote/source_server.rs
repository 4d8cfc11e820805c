//! Answers workers that ask a submitter for the source of its jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_nats::Message;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::connection::Connection;
use super::wire::{SourceReply, SourceRequest};
use crate::git::repository::Repository;
use crate::model::ids::{CommitId, Revision, digest};

/// The commits that workers may ask for.
pub struct SourceServer {
    repository: Repository,
    project: String,
    /// Each with the submodule that it is from.
    offered: Mutex<BTreeMap<CommitId, Option<String>>>,
}

impl SourceServer {
    pub fn new(repository: Repository, project: String) -> SourceServer {
        SourceServer { repository, project, offered: Mutex::default() }
    }

    pub fn offer(&self, revision: &Revision) {
        let parts = revision.submodules.iter().map(|(path, commit)| (commit.clone(), Some(path.clone())));
        let parts = parts.chain([(revision.commit.clone(), None)]);
        self.offered.lock().extend(parts);
    }

    pub async fn answer(self: Arc<Self>, connection: Connection, request: Message) {
        let supply: SourceReply =
            self.supply(&connection, &request.payload).await.map_err(|error| format!("{error:#}"));
        if let Some((reply, payload)) = request.reply.zip(serde_json::to_vec(&supply).ok()) {
            connection.client.publish(reply, payload.into()).await.ok();
        }
    }

    /// Workers that hold the same commits get the same pack, which is made once.
    async fn supply(&self, connection: &Connection, request: &[u8]) -> Result<Option<String>> {
        let SourceRequest { commit, held } = serde_json::from_slice(request)?;
        let offer = self.offered.lock().get(&commit).cloned();
        let Some(submodule) = offer else { return Ok(None) };
        let name = format!("pack-{}", digest(&(&self.project, &commit, &held), 32));
        if !connection.blobs().await?.info(&name).await.is_ok_and(|stored| !stored.deleted) {
            let (repository, pack) = (self.repository.clone(), tempfile::NamedTempFile::new()?);
            let to = pack.reopen()?;
            let make = move || {
                let part = repository.part(submodule.as_deref())?;
                part.pack(&commit, &part.trees_of(&held)?, to)
            };
            spawn_blocking(make).await??;
            connection.upload(&name, &mut tokio::fs::File::from_std(pack.into_file())).await?;
        }
        Ok(Some(name))
    }
}
