//! Where artifacts are kept: a folder, or a bucket that speaks S3. Each is stored by its digest, and checked when it is read.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use crate::host::fs::files;
use crate::host::net::http_client;
use crate::jobs::investigate::rules::job::StoredArtifact;
use crate::model::ids::sha256;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("a thread can be started")
});

/// One owner's part of a store.
pub struct ArtifactStorage {
    store: Arc<dyn ObjectStore>,
    prefix: Path,
}

impl ArtifactStorage {
    /// `place` is an absolute path, or `s3://BUCKET/PREFIX`, whose endpoint and keys are in the usual `AWS_` variables.
    pub fn open(place: &str, owner: &str) -> Result<ArtifactStorage> {
        let (store, prefix): (Arc<dyn ObjectStore>, _) = match place.strip_prefix("s3://") {
            Some(rest) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                (Arc::new(open_bucket(place, bucket)?), prefix)
            }
            None => {
                files::make_folder(place.as_ref())?;
                (
                    Arc::new(LocalFileSystem::new_with_prefix(place)?.with_automatic_cleanup(true)),
                    "",
                )
            }
        };
        Ok(ArtifactStorage {
            store,
            prefix: Path::from(format!("{prefix}/workflows/investigations/{owner}")),
        })
    }

    fn key(&self, below: &str) -> Path {
        Path::from(format!("{}/{below}", self.prefix))
    }

    pub fn put(&self, holder: &str, bytes: Vec<u8>) -> Result<StoredArtifact> {
        let artifact = StoredArtifact {
            sha256: sha256(&bytes),
            size: bytes.len() as u64,
            holder: holder.to_owned(),
        };
        let key = self.key(&format!("{holder}/{}", artifact.sha256));
        RUNTIME
            .block_on(self.store.put(&key, bytes.into()))
            .context("cannot write to the storage")?;
        Ok(artifact)
    }

    pub fn get(
        &self,
        StoredArtifact {
            sha256: digest,
            size,
            holder,
        }: &StoredArtifact,
    ) -> Result<Vec<u8>> {
        let key = self.key(&format!("{holder}/{digest}"));
        let found = RUNTIME
            .block_on(self.store.get(&key))
            .context("cannot read from the storage")?;
        // An object of another size is not downloaded, and fails the check of its digest.
        let bytes = if found.meta.size == *size {
            RUNTIME.block_on(found.bytes())?.to_vec()
        } else {
            Vec::new()
        };
        ensure!(
            sha256(&bytes) == *digest,
            "{key} has been changed in the storage: it no longer has its digest"
        );
        Ok(bytes)
    }

    pub fn remove(&self, holder: &str) -> Result<()> {
        let keys = Box::pin(self.store.list(Some(&self.key(holder))).map_ok(|found| found.location));
        RUNTIME.block_on(self.store.delete_stream(keys).try_collect::<Vec<_>>())?;
        Ok(())
    }
}

fn open_bucket(place: &str, bucket: &str) -> Result<AmazonS3> {
    http_client::choose_cryptography();
    // Without keys, the client would go looking for a cloud machine's own.
    ensure!(
        std::env::var_os("AWS_ACCESS_KEY_ID").is_some(),
        "{place} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    );
    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(60),
        ..RetryConfig::default()
    };
    Ok(AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retry)
        .build()?)
}
