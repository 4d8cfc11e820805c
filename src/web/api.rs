//! The JSON API about runs.

use actix_web::HttpResponse;
use actix_web::http::header::{ContentDisposition, ContentType};
use actix_web::web::{self, Data, Json, Path};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::decision::{Decision, NewRun};
use super::endpoint::Endpoint;
use super::events::Changed;
use super::problem::Problem;
use super::state::DashboardState;
use crate::agents::transcript_file;
use crate::host::secrets::redaction::document;
use crate::jobs::run::rules::summaries::status::AttemptRow;
use crate::jobs::run::rules::types::step::Step;
use crate::jobs::run::views::evidence_view::EvidenceView;
use crate::jobs::run::views::live_run::RunSnapshot;
use crate::jobs::run::views::overview::Overview;
use crate::jobs::run::views::summary::RunSummary;
use crate::jobs::run::views::{artifacts, live_info};
use crate::journal::folders;
use crate::model::ids::AttemptId;

const MAX_ENTRIES: usize = 1000;

#[derive(Serialize, JsonSchema)]
struct Runs {
    runs: Vec<RunSummary>,
}

#[derive(Serialize, JsonSchema)]
struct Transcript<'a> {
    #[serde(flatten)]
    attempt: AttemptRow<'a>,
    /// The latest 1,000. Null if it has not begun, or if `clean --logs` has removed them.
    entries: Option<Vec<transcript_file::TranscriptEntry>>,
    entries_left_out: usize,
}

pub fn endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::get::<Runs>(
            "/api/runs",
            "List the runs, those that need a person first",
            web::to(runs),
        ),
        Endpoint::post::<NewRun, RunSummary>("/api/runs", "Start a run in the background", web::to(start)),
        Endpoint::get::<Overview>("/api/runs/{run_id}", "Show a run", web::to(run)),
        Endpoint::post::<Decision, RunSummary>("/api/runs/{run_id}/actions", "Decide on a run", web::to(decide)),
        Endpoint::get::<EvidenceView>(
            "/api/runs/{run_id}/evidence",
            "Show a run's evidence and its marked diff",
            web::to(evidence),
        ),
        Endpoint::get::<Transcript>(
            "/api/runs/{run_id}/attempts/{name}",
            "Show an attempt's transcript",
            web::to(attempt),
        ),
        Endpoint::get::<String>(
            "/api/runs/{run_id}/artifacts/{name}",
            "Read a log, a prompt or an evidence file",
            web::to(artifact),
        )
        .with_media_type("text/plain"),
        Endpoint::get::<Changed>(
            "/api/events",
            "Hear which run has changed, in each event's data",
            web::to(events),
        )
        .with_media_type("text/event-stream"),
    ]
}

impl DashboardState {
    /// Each summary is redacted as it is made, so the list needs no more redaction.
    pub fn runs(&self) -> Result<Value, Problem> {
        Ok(serde_json::to_value(Runs {
            runs: self.run_index.summaries(),
        })?)
    }

    pub fn overview(&self, snapshot: RunSnapshot) -> Result<Value, Problem> {
        let RunSnapshot { run_dir, state, .. } = snapshot;
        let awaits_review = state.step() == Step::HumanReview && !state.driven && state.pause().is_none();
        let stale_review = awaits_review && !live_info::is_unchanged(&self.repository, run_dir, state)?;
        let live_info = self.live_info(snapshot)?;
        Ok(document(&Overview::of(snapshot, &live_info, stale_review))?)
    }

    pub fn evidence(&self, snapshot: RunSnapshot) -> Result<Value, Problem> {
        let evidence = EvidenceView::of(&self.repository, snapshot.state)?;
        Ok(document(&evidence)?)
    }

    fn summary(&self, id: &str) -> Result<RunSummary, Problem> {
        self.look(id, |snapshot| Ok(RunSummary::of(snapshot)))
    }
}

/// An attempt with the latest entries of its transcript.
pub fn transcript(snapshot: RunSnapshot, name: &str) -> Result<Value, Problem> {
    let Some(attempt) = snapshot.state.attempt(&AttemptId::from(name)) else {
        return Err(Problem::not_found("This run has no such attempt."));
    };
    let folder = snapshot.run_dir.join(folders::attempt_folder(&attempt.launch.id));
    let mut entries = transcript_file::open(&folder).map(Vec::from_iter);
    let mut entries_left_out = 0;
    if let Some(entries) = &mut entries {
        entries_left_out = entries.len().saturating_sub(MAX_ENTRIES);
        entries.drain(..entries_left_out);
    }
    Ok(document(&Transcript {
        attempt: AttemptRow::of(attempt),
        entries,
        entries_left_out,
    })?)
}

async fn runs(site: Data<DashboardState>) -> Result<Json<Value>, Problem> {
    DashboardState::work(site, DashboardState::runs).await.map(Json)
}

async fn run(site: Data<DashboardState>, id: Path<String>) -> Result<Json<Value>, Problem> {
    let read = move |site: &DashboardState| site.look(&id, |snapshot| site.overview(snapshot));
    DashboardState::work(site, read).await.map(Json)
}

async fn evidence(site: Data<DashboardState>, id: Path<String>) -> Result<Json<Value>, Problem> {
    let read = move |site: &DashboardState| site.look(&id, |snapshot| site.evidence(snapshot));
    DashboardState::work(site, read).await.map(Json)
}

async fn attempt(site: Data<DashboardState>, path: Path<(String, String)>) -> Result<Json<Value>, Problem> {
    let (id, name) = path.into_inner();
    let read = move |site: &DashboardState| site.look(&id, |snapshot| transcript(snapshot, &name));
    DashboardState::work(site, read).await.map(Json)
}

async fn artifact(site: Data<DashboardState>, path: Path<(String, String)>) -> Result<HttpResponse, Problem> {
    let (id, name) = path.into_inner();
    let download = ContentDisposition::attachment(format!("{id}-{name}"));
    let read = move |site: &DashboardState| {
        let found = site.look(&id, |snapshot| {
            Ok(artifacts::find(snapshot.run_dir, snapshot.state, &name))
        })?;
        let artifact = found.ok_or_else(|| Problem::not_found("This run has no such artifact."))?;
        Ok((artifact.read(&site.repository)?, artifact.is_derived))
    };
    let (text, is_derived) = DashboardState::work(site, read).await?;
    let mut response = HttpResponse::Ok();
    if is_derived {
        response.insert_header(download);
    }
    Ok(response.content_type(ContentType::plaintext()).body(text))
}

async fn events(site: Data<DashboardState>) -> HttpResponse {
    HttpResponse::Ok()
        .content_type("text/event-stream")
        .streaming(site.events.stream())
}

async fn start(site: Data<DashboardState>, Json(new_run): Json<NewRun>) -> Result<Json<RunSummary>, Problem> {
    let start = move |site: &DashboardState| {
        let run_id = new_run.command_line()?.run(&site.repository.root, None)?;
        site.summary(&run_id)
    };
    DashboardState::work(site, start).await.map(Json)
}

async fn decide(
    site: Data<DashboardState>,
    id: Path<String>,
    Json(decision): Json<Decision>,
) -> Result<Json<RunSummary>, Problem> {
    let decide = move |site: &DashboardState| {
        let command_line = site.look(&id, |snapshot| decision.command_line(snapshot.state))?;
        let run_id = command_line.run(&site.repository.root, Some(&id))?;
        site.summary(&run_id)
    };
    DashboardState::work(site, decide).await.map(Json)
}
