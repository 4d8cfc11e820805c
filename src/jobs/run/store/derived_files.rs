//! The files in a run's folder that are views of its journal: `state.json`, `activity.jsonl`, `evidence.*` and
//! `document.md`.

use std::fs;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use jiff::Timestamp;

use super::markdown;
use crate::host::fs::files;
use crate::host::secrets::redaction;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::activity::ActivityLog;
use crate::jobs::run::rules::summaries::analysis_report::AnalysisEvidence;
use crate::jobs::run::rules::summaries::evidence::RunEvidence;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::rules::summaries::status::RunStatusReport;
use crate::jobs::run::rules::types::event::RunEvent;
use crate::jobs::run::rules::types::step::RunStep;
use crate::journal::database::JournalFollower;
use crate::model::ids::{Role, digest};

pub const EVIDENCE: [&str; 3] = ["evidence.json", "evidence.md", "evidence.html"];
/// An Analyst's text, with its Markdown as it was written.
pub const DOCUMENT: &str = "document.md";

/// The files grow with the run. Resting this many times as long as a write took keeps their share of its time flat.
const REST: u32 = 20;

/// Renders `evidence.html`, which takes more than the journal holds.
pub type EvidencePageRenderer = Box<dyn Fn(&RunState) -> Result<String> + Send>;

/// Follows a run's journal, and keeps the files that are derived from it up to date.
pub struct DerivedFiles {
    activity: ActivityLog,
    writer: Option<(Sender<DerivedFileUpdate>, JoinHandle<()>)>,
}

/// A state for the writer's thread to write, with the lines of activity since the last.
struct DerivedFileUpdate {
    state: RunState,
    new_activity: String,
    /// This is dropped once the state is written, which wakes whoever waits for that.
    awaited: Option<Sender<()>>,
}

/// Writes on a thread of its own, so that the next stage does not wait for it.
struct DerivedFileWriter {
    folder: PathBuf,
    live_info: LiveRunInfo,
    render_page: EvidencePageRenderer,
    activity: String,
}

impl DerivedFiles {
    pub fn new(folder: PathBuf, live_info: LiveRunInfo, render_page: EvidencePageRenderer) -> Box<DerivedFiles> {
        let (sender, updates) = unbounded();
        let writer = DerivedFileWriter {
            folder,
            live_info,
            render_page,
            activity: String::new(),
        };
        let thread = thread::spawn(move || writer.follow(&updates));
        Box::new(DerivedFiles {
            activity: ActivityLog::default(),
            writer: Some((sender, thread)),
        })
    }
}

impl Drop for DerivedFiles {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.writer.take() {
            drop(sender);
            thread.join().ok();
        }
    }
}

impl DerivedFileWriter {
    fn follow(mut self, updates: &Receiver<DerivedFileUpdate>) {
        let mut next_write = Instant::now();
        while let Ok(mut update) = updates.recv() {
            self.activity += &update.new_activity;
            while update.awaited.is_none()
                && let Ok(later) = updates.recv_deadline(next_write)
            {
                self.activity += &later.new_activity;
                update = later;
            }
            let started = Instant::now();
            if let Err(error) = self.write(&update.state) {
                tracing::warn!("{error:#}; the next command that writes to the run will try again");
            }
            next_write = Instant::now() + (started.elapsed() * REST).min(Duration::from_secs(2));
        }
    }

    fn write(&mut self, state: &RunState) -> Result<()> {
        let [json, text, page] = EVIDENCE.map(|name| self.folder.join(name));
        let evidence = RenderedEvidence::of(state)?;
        if let Some(evidence) = &evidence {
            files::replace(&json, format!("{}\n", evidence.json))?;
            files::replace(&text, &evidence.markdown)?;
        } else {
            for outdated in [&json, &text, &page] {
                files::remove(outdated)?;
            }
        }
        if let Some(statement) = &state.analysis.statement
            && state.start.workflow.first_stage() == RunStep::Stage(Role::Analyst)
        {
            files::replace(
                &self.folder.join(DOCUMENT),
                format!("{}\n", redaction::plain(statement.text.trim())),
            )?;
        }
        self.live_info.supervisor_alive = state.driven;
        self.live_info.completion_current = state.completion.is_some();
        let status = redaction::json(&RunStatusReport::new(state, &self.live_info))?;
        files::replace(&self.folder.join("state.json"), status + "\n")?;
        files::replace(&self.folder.join("activity.jsonl"), &self.activity)?;
        if let Some(evidence) = evidence {
            self.write_page(&page, state, &evidence.digest)?;
        }
        Ok(())
    }

    /// Writes the page only once for the same evidence. It quotes the source, and a later command may not know the
    /// secrets in that.
    fn write_page(&self, path: &Path, state: &RunState, digest: &str) -> Result<()> {
        let ending = format!("\n<!-- {digest} -->\n");
        if fs::read_to_string(path).is_ok_and(|page| page.ends_with(&ending)) {
            return Ok(());
        }
        files::replace(path, (self.render_page)(state)? + &ending)
    }
}

/// A complete run's evidence, as the text of its files.
struct RenderedEvidence {
    json: String,
    markdown: String,
    digest: String,
}

impl RenderedEvidence {
    /// Returns `None` unless the run is complete.
    fn of(state: &RunState) -> Result<Option<RenderedEvidence>> {
        if let Some(evidence) = RunEvidence::of(state) {
            return Ok(Some(RenderedEvidence {
                json: redaction::json(&evidence)?,
                markdown: markdown::render(&evidence)?,
                digest: digest(&evidence, 16),
            }));
        }
        let Some(evidence) = AnalysisEvidence::of(state) else {
            return Ok(None);
        };
        Ok(Some(RenderedEvidence {
            json: redaction::json(&evidence)?,
            markdown: markdown::outcome(&evidence, state)?,
            digest: digest(&evidence, 16),
        }))
    }
}

impl JournalFollower<RunState> for DerivedFiles {
    fn started(&mut self, state: &RunState) {
        self.activity.started(state);
    }

    fn applied(&mut self, at: Timestamp, event: &RunEvent, state: &RunState) {
        self.activity.record(at, event, state);
    }

    /// A run that has stopped has its files before anyone is told of it.
    fn committed(&mut self, state: &RunState) {
        let (sender, written) = bounded(0);
        // While the run goes on, the sender is dropped here, so that nothing waits for the write.
        let awaited = (!state.driven).then_some(sender);
        let update = DerivedFileUpdate {
            state: state.clone(),
            new_activity: take(&mut self.activity.text),
            awaited,
        };
        if let Some((writer, _)) = &self.writer {
            writer.send(update).ok();
        }
        written.recv().ok();
    }
}
