//! What the tool under way has used so far, kept on disk so that a kill cannot give it back to the budgets.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use crate::host::fs::files;
use crate::host::process::suspension::Stopwatch;
use crate::host::ticker;
use crate::jobs::investigate::rules::policy::InvestigationUsage;

const FILE: &str = "meter.json";
const TICK: Duration = Duration::from_secs(1);

/// The running count of what one tool call has used, which is written to a file every second.
pub struct ToolCallUsageMeter {
    file: PathBuf,
    started: Stopwatch,
    used: Mutex<InvestigationUsage>,
}

impl ToolCallUsageMeter {
    /// Takes the reading of a tool that never returned.
    pub fn left_in(folder: &Path) -> Result<Option<InvestigationUsage>> {
        let Ok(reading) = fs::read(folder.join(FILE)) else {
            return Ok(None);
        };
        files::remove(&folder.join(FILE))?;
        Ok(Some(serde_json::from_slice(&reading)?))
    }

    /// Runs `work` with a meter, and also returns the milliseconds that it took.
    pub fn around<T>(folder: &Path, work: impl FnOnce(&ToolCallUsageMeter) -> T) -> Result<(T, u64)> {
        let meter = &ToolCallUsageMeter {
            file: folder.join(FILE),
            started: Stopwatch::start(),
            used: Mutex::default(),
        };
        // A tick that cannot write costs only precision, and the next one tries again.
        let tick = || {
            meter.write(None).ok();
        };
        let outcome = ticker::every(TICK, tick, || work(meter));
        files::remove(&meter.file)?;
        Ok((outcome, meter.milliseconds()))
    }

    pub fn note(&self, used: InvestigationUsage) -> Result<()> {
        self.write(Some(used))
    }

    fn write(&self, new: Option<InvestigationUsage>) -> Result<()> {
        let mut used = self.used.lock();
        *used = InvestigationUsage {
            milliseconds: self.milliseconds(),
            ..new.unwrap_or(*used)
        };
        files::replace(&self.file, serde_json::to_vec(&*used)?)
    }

    fn milliseconds(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }
}
