//! A connection to the server, with the two streams and the object store that a farm keeps there.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_nats::jetstream::object_store::{self, ObjectStore};
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind, RetentionPolicy};
use async_nats::{Client, ConnectErrorKind, Event, jetstream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use super::address;
use super::wire::{BLOBS, FarmJobKey, JOBS, RESULTS};
use crate::host::secrets::environment::FARM_PREFIX;

/// How long the server keeps a job, a result or a blob.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// A larger message goes through the object store.
const MAX_INLINE: usize = 64 << 10;
/// A download whose chunks the server has lost would otherwise never end.
const DOWNLOAD_STALL: Duration = Duration::from_secs(15);

/// A large message is read into memory, and thousands may arrive together.
static LARGE_AT_ONCE: Semaphore = Semaphore::const_new(2);

/// A client of the NATS server. Its clones share one connection.
#[derive(Clone)]
pub struct FarmConnection {
    pub url: String,
    pub client: Client,
    pub jetstream: jetstream::Context,
    pub reconnected: Arc<Notify>,
}

/// A published message, or the name of the blob that holds it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FarmMessageEnvelope<T> {
    Inline(T),
    Stored(String),
}

/// Why a published message could not be read.
#[derive(Debug, thiserror::Error)]
pub enum FarmMessageError {
    /// The payload is not the JSON that this version of the protocol expects.
    #[error(transparent)]
    Undecodable(#[from] serde_json::Error),
    /// The message was left in the object store, and cannot be had from there.
    #[error(transparent)]
    Unavailable(anyhow::Error),
}

impl FarmConnection {
    /// Once made, the connection mends itself.
    pub async fn connect(url: &str) -> Result<FarmConnection> {
        let reconnected = Arc::new(Notify::new());
        let notice = reconnected.clone();
        let options = address::options()?.name("autocode").event_callback(move |event| {
            if event == Event::Connected {
                notice.notify_waiters();
            }
            async {}
        });
        let client = options
            .connect(address::servers(url)?)
            .await
            .map_err(|error| match error.kind() {
                ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication => anyhow!(
                    "{url} refused the credentials ({error}).\nGive them in the URL, or in {FARM_PREFIX}USER and \
                 {FARM_PREFIX}PASSWORD, {FARM_PREFIX}TOKEN, {FARM_PREFIX}CREDS or {FARM_PREFIX}NKEY."
                ),
                _ if error.kind() == ConnectErrorKind::Tls || error.to_string().contains("certificate") => anyhow!(
                    "TLS with {url} failed ({error}).\nSee to {FARM_PREFIX}CA, {FARM_PREFIX}CERT and {FARM_PREFIX}KEY."
                ),
                _ => anyhow!("No NATS server answers at {url} ({error}).\nStart one: nats-server -js"),
            })?;
        Ok(FarmConnection {
            url: url.to_owned(),
            jetstream: jetstream::new(client.clone()),
            client,
            reconnected,
        })
    }

    /// Makes whatever is missing. What is there is left as its operator has set it.
    pub async fn provision(&self) -> Result<()> {
        let every_job = FarmJobKey(">".to_owned());
        let stream = |name: &str, subject| stream::Config {
            name: name.to_owned(),
            subjects: vec![subject],
            max_age: LIFETIME,
            ..Default::default()
        };
        let make = async {
            let jobs = stream::Config {
                retention: RetentionPolicy::WorkQueue,
                ..stream(JOBS, every_job.job())
            };
            let results = stream::Config {
                max_messages_per_subject: 1,
                ..stream(RESULTS, every_job.result())
            };
            for config in [jobs, results] {
                self.jetstream.get_or_create_stream(config).await?;
            }
            if self.blobs().await.is_err() {
                let config = object_store::Config {
                    bucket: BLOBS.to_owned(),
                    max_age: LIFETIME,
                    ..Default::default()
                };
                self.jetstream.create_object_store(config).await?;
            }
            anyhow::Ok(())
        };
        let advice = "Start the server as `nats-server -js`, and let this user make streams.";
        make.await
            .map_err(|error| anyhow!("JetStream at {} cannot be used ({error}).\n{advice}", self.url))
    }

    /// Returns once the server has said that it is stored.
    pub async fn publish(&self, subject: String, message: &impl Serialize) -> Result<()> {
        let mut payload = serde_json::to_vec(&FarmMessageEnvelope::Inline(message))?;
        if payload.len() > MAX_INLINE {
            let name = self.client.new_inbox();
            self.upload(&name, &mut &payload[..]).await?;
            payload = serde_json::to_vec(&FarmMessageEnvelope::<()>::Stored(name))?;
        }
        self.jetstream.publish(subject, payload.into()).await?.await?;
        Ok(())
    }

    /// The message that was published as `payload`.
    pub async fn read_message<T: DeserializeOwned>(&self, payload: &[u8]) -> Result<T, FarmMessageError> {
        let mut envelope = serde_json::from_slice(payload)?;
        if let FarmMessageEnvelope::Stored(name) = &envelope {
            let _permit = LARGE_AT_ONCE
                .acquire()
                .await
                .map_err(|error| FarmMessageError::Unavailable(error.into()))?;
            let mut stored = Vec::new();
            self.download(name, &mut stored)
                .await
                .map_err(FarmMessageError::Unavailable)?;
            envelope = serde_json::from_slice(&stored)?;
        }
        match envelope {
            FarmMessageEnvelope::Inline(message) => Ok(message),
            FarmMessageEnvelope::Stored(name) => Err(FarmMessageError::Unavailable(anyhow!(
                "the blob {name} is not a message"
            ))),
        }
    }

    /// The payload that a stream holds under this subject.
    pub async fn look_up(&self, stream: &str, subject: &str) -> Result<Option<Vec<u8>>> {
        let stream = self.jetstream.get_stream_no_info(stream).await?;
        match stream.get_last_raw_message_by_subject(subject).await {
            Ok(message) => Ok(Some(message.payload.into())),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn purge(&self, stream: &str, subject: String) -> Result<()> {
        self.jetstream
            .get_stream_no_info(stream)
            .await?
            .purge()
            .filter(subject)
            .await?;
        Ok(())
    }

    pub async fn blobs(&self) -> Result<ObjectStore> {
        Ok(self.jetstream.get_object_store(BLOBS).await?)
    }

    pub async fn upload(&self, name: &str, content: &mut (impl AsyncRead + Unpin)) -> Result<()> {
        self.blobs().await?.put(name, content).await?;
        Ok(())
    }

    pub async fn download(&self, name: &str, to: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        let mut object = self.blobs().await?.get(name).await?;
        let mut buffer = vec![0; 128 << 10];
        loop {
            let count = timeout(DOWNLOAD_STALL, object.read(&mut buffer))
                .await
                .context("a download stalled")??;
            if count == 0 {
                break;
            }
            to.write_all(&buffer[..count]).await?;
        }
        to.flush().await?;
        Ok(())
    }
}
