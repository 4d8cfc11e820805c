//! Keeps results for a day, so that nothing is run twice on the same source under the same conditions.
//!
//! Each result is a folder of `results`, in the project's state folder, which no launch can see. It holds `result.json`,
//! and each log that the result names under that log's hash.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::runner::{CheckRunner, ResultReuse};
use crate::host::fs::files;
use crate::host::secrets::redaction;
use crate::model::fault::Fault;
use crate::model::ids::{Revision, digest};
use crate::model::receipt::Receipt;

const FOLDER: &str = "results";
const RESULT_FILE: &str = "result.json";
/// Some tests depend on the date, and a set-up on what its registry has.
const KEPT: Duration = Duration::from_secs(24 * 60 * 60);

/// The place of one result, which may or may not be there.
pub struct ResultSlot<'a> {
    check_runner: &'a CheckRunner,
    /// A digest of the source and of all else that the result rests on. `None` where results are not kept.
    conditions: Option<String>,
    /// A digest of what is done.
    work: String,
}

impl CheckRunner {
    /// The place for the result of `work` on `revisions`, under the conditions that hold now. Ask for it before the work
    /// starts, so that a change during the work is not taken for one of its conditions.
    pub fn result_slot(&self, revisions: &[&Revision], work: &impl Serialize) -> Result<ResultSlot<'_>, Fault> {
        let mut conditions = None;
        // Nothing here shows what a worker has installed.
        if self.reuse != ResultReuse::None && self.settings.farm.is_none() {
            let sources: Vec<_> = revisions.iter().map(|it| (&it.tree, &it.submodules)).collect();
            let owner = (!self.is_closed()).then_some(self.run_dir.as_os_str());
            conditions = Some(digest(&(sources, self.surroundings()?, owner), 32));
        }
        Ok(ResultSlot {
            check_runner: self,
            conditions,
            work: digest(work, 32),
        })
    }

    /// The place for the receipt of a plain check.
    pub fn receipt_slot(&self, revision: &Revision, script: &str) -> Result<ResultSlot<'_>, Fault> {
        Ok(self.result_slot(&[revision], &())?.of_a_check(script))
    }

    /// Whether a check can reach nothing that changes unseen, such as a server or a folder that it may write to. If it
    /// can, its results serve only the command or the run that made them.
    pub fn is_closed(&self) -> bool {
        self.is_contained() && !self.in_place && self.settings.allow_write.is_empty() && self.check_hosts().is_empty()
    }
}

impl<'a> ResultSlot<'a> {
    /// The place for the receipt of a plain check, on the same source and under the same conditions.
    pub fn of_a_check(&self, script: &str) -> ResultSlot<'a> {
        ResultSlot {
            check_runner: self.check_runner,
            conditions: self.conditions.clone(),
            work: digest(&("check", script), 32),
        }
    }

    /// The place for something else that is known of the same work.
    pub fn beside(&self, what: &impl Serialize) -> ResultSlot<'a> {
        ResultSlot {
            check_runner: self.check_runner,
            conditions: self.conditions.clone(),
            work: digest(&(&self.work, what), 32),
        }
    }

    pub fn is_filled(&self) -> bool {
        self.fresh_file().is_some()
    }

    /// The result, with its logs copied to `log_folder` below the run's folder. One that is damaged counts as missing.
    pub fn take<T: DeserializeOwned>(&self, log_folder: &str) -> Option<T> {
        let file = self.fresh_file()?;
        self.restore(&file, log_folder)
            .inspect_err(|error| tracing::debug!(%error, "a kept result is damaged"))
            .ok()
    }

    /// A result that cannot be kept is only made again, so no failure here is an error.
    pub fn keep(&self, result: &impl Serialize) {
        if let Some(folder) = &self.folder()
            && let Err(error) = self.store(folder, result)
        {
            tracing::debug!(%error, "a result was not kept");
            self.forget();
        }
    }

    /// Keeps the receipt of a check that has passed, if nothing outside its sandbox can have helped it to.
    pub fn keep_if_passed(&self, receipt: &Receipt) {
        if receipt.passed() && self.check_runner.is_closed() {
            self.keep(receipt);
        }
    }

    pub fn forget(&self) {
        if let Some(folder) = &self.folder() {
            files::remove(folder).ok();
        }
    }

    fn folder(&self) -> Option<PathBuf> {
        let name = format!("{}-{}", self.conditions.as_ref()?, self.work);
        Some(self.check_runner.home.join(FOLDER).join(name))
    }

    fn fresh_file(&self) -> Option<PathBuf> {
        let file = self.folder()?.join(RESULT_FILE);
        let age = files::age_of(&file)?;
        (self.check_runner.reuse == ResultReuse::Full && age < KEPT).then_some(file)
    }

    fn store(&self, folder: &Path, result: &impl Serialize) -> Result<()> {
        for old in files::older_than(&self.check_runner.home.join(FOLDER), KEPT) {
            files::remove(&old).ok();
        }
        let mut document = serde_json::to_value(result)?;
        let text = document.to_string();
        ensure!(redaction::known(&text) == text, "it holds a secret");
        files::make_folder(folder)?;
        for_each_log(&mut document, &mut |log, hash| {
            let content = fs::read(self.check_runner.run_dir.join(&*log))?;
            let text = String::from_utf8_lossy(&content);
            ensure!(redaction::known(&text) == text, "its log holds a secret");
            files::replace(&folder.join(hash), &content)
        })?;
        files::replace(&folder.join(RESULT_FILE), text)
    }

    fn restore<T: DeserializeOwned>(&self, file: &Path, log_folder: &str) -> Result<T> {
        let run_dir = &self.check_runner.run_dir;
        let mut document = serde_json::from_slice(&fs::read(file)?)?;
        let mut restored = HashMap::<String, String>::new();
        for_each_log(&mut document, &mut |log, hash| {
            let is_intact = |path: &Path| files::sha256(path).is_ok_and(|found| found == hash);
            // The run that made the result still has its log.
            if is_intact(&run_dir.join(&*log)) {
                return Ok(());
            }
            if !restored.contains_key(log) {
                let kept = file.with_file_name(hash);
                ensure!(is_intact(&kept), "its log has changed");
                let name = self.check_runner.fresh_log(log_folder)?;
                fs::copy(kept, run_dir.join(&name))?;
                restored.insert(log.clone(), name);
            }
            *log = restored[&*log].clone();
            Ok(())
        })?;
        Ok(serde_json::from_value(document)?)
    }
}

/// Visits the path and the hash of each log that a receipt or a record within `document` names.
fn for_each_log(document: &mut Value, visit: &mut impl FnMut(&mut String, &str) -> Result<()>) -> Result<()> {
    match document {
        Value::Array(items) => items.iter_mut().try_for_each(|item| for_each_log(item, visit)),
        Value::Object(fields) => {
            if let Some(Value::String(hash)) = fields.get("log_sha256").cloned()
                && let Some(Value::String(log)) = fields.get_mut("log")
            {
                visit(log, &hash)?;
            }
            fields.values_mut().try_for_each(|field| for_each_log(field, visit))
        }
        _ => Ok(()),
    }
}

/// Removes every result that is kept in a project's state folder.
pub fn clear(home: &Path) -> Result<()> {
    files::remove(&home.join(FOLDER))
}
