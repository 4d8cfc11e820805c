//! Spaces out the requests to one host.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use url::Url;

use crate::git::repository::state_folder;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::process::cancel::CancelToken;
use crate::jobs::investigate::rules::tools::LiteratureCatalogue;
use crate::model::ids::digest;

/// The right to send one request to a host, which one of a user's jobs holds at a time. Its file holds the
/// milliseconds to leave after the last request.
pub struct HostRequestPermit {
    file: PathBuf,
    least_gap: u64,
    _lock: FileLock,
}

impl HostRequestPermit {
    /// Waits until a request to `url` may be sent.
    pub fn wait(
        url: &Url,
        catalogue: Option<LiteratureCatalogue>,
        cancel_token: &CancelToken,
    ) -> Result<HostRequestPermit> {
        let (name, least_gap) = match catalogue {
            Some(LiteratureCatalogue::Arxiv) => ("arxiv".to_owned(), 3000),
            Some(LiteratureCatalogue::Crossref) => ("crossref".to_owned(), 1000),
            _ => (digest(&url.origin().ascii_serialization(), 16), 100),
        };
        let file = state_folder()?.join("pace").join(name);
        files::make_folder_for(&file)?;
        let lock = FileLock::wait(&file.with_extension("lock"))?;
        let gap = fs::read_to_string(&file)
            .ok()
            .and_then(|text| text.parse().ok())
            .unwrap_or(0);
        let last_request = file
            .metadata()
            .and_then(|found| found.modified())
            .unwrap_or(SystemTime::UNIX_EPOCH);
        cancel_token.sleep(Duration::from_millis(gap).saturating_sub(last_request.elapsed().unwrap_or_default()));
        cancel_token.ensure_not_cancelled()?;
        let pace = HostRequestPermit {
            file,
            least_gap,
            _lock: lock,
        };
        pace.start_gap(None)?;
        Ok(pace)
    }

    /// Starts the gap before the next request. A file's time is coarse, so a little is added.
    pub fn start_gap(&self, advertised: Option<u64>) -> Result<()> {
        let gap = advertised.unwrap_or(0).clamp(self.least_gap, 60_000);
        files::replace(&self.file, (gap + 20).to_string())
    }
}
