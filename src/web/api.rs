//! The JSON API about runs.

use actix_web::HttpResponse;
use actix_web::http::header::{ContentDisposition, ContentType};
use actix_web::web::{self, Data, Json, Path};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::decision::{NewRunBody, RunActionBody};
use super::endpoint::ApiEndpoint;
use super::error::ApiError;
use super::events::RunChangedEvent;
use super::state::DashboardState;
use crate::agents::transcript_file;
use crate::host::secrets::redaction::document;
use crate::jobs::run::rules::summaries::status::AttemptStatusRow;
use crate::jobs::run::rules::types::step::RunStep;
use crate::jobs::run::views::evidence_view::EvidenceView;
use crate::jobs::run::views::live_run::RunSnapshot;
use crate::jobs::run::views::overview::RunOverview;
use crate::jobs::run::views::summary::RunSummary;
use crate::jobs::run::views::{artifacts, live_info};
use crate::journal::folders;
use crate::model::ids::AttemptId;

const MAX_ENTRIES: usize = 1000;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Runs")]
struct RunListResponse {
    runs: Vec<RunSummary>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Transcript")]
struct TranscriptResponse<'a> {
    #[serde(flatten)]
    attempt: AttemptStatusRow<'a>,
    /// The latest 1,000. Null if it has not begun, or if `clean --logs` has removed them.
    entries: Option<Vec<transcript_file::TranscriptEntry>>,
    entries_left_out: usize,
}

pub fn endpoints() -> Vec<ApiEndpoint> {
    vec![
        ApiEndpoint::get::<RunListResponse>(
            "/api/runs",
            "List the runs, those that need a person first",
            web::to(runs),
        ),
        ApiEndpoint::post::<NewRunBody, RunSummary>("/api/runs", "Start a run in the background", web::to(start)),
        ApiEndpoint::get::<RunOverview>("/api/runs/{run_id}", "Show a run", web::to(run)),
        ApiEndpoint::post::<RunActionBody, RunSummary>(
            "/api/runs/{run_id}/actions",
            "Decide on a run",
            web::to(decide),
        ),
        ApiEndpoint::get::<EvidenceView>(
            "/api/runs/{run_id}/evidence",
            "Show a run's evidence and its marked diff",
            web::to(evidence),
        ),
        ApiEndpoint::get::<TranscriptResponse>(
            "/api/runs/{run_id}/attempts/{name}",
            "Show an attempt's transcript",
            web::to(attempt),
        ),
        ApiEndpoint::get::<String>(
            "/api/runs/{run_id}/artifacts/{name}",
            "Read a log, a prompt or an evidence file",
            web::to(artifact),
        )
        .with_media_type("text/plain"),
        ApiEndpoint::get::<RunChangedEvent>(
            "/api/events",
            "Hear which run has changed, in each event's data",
            web::to(events),
        )
        .with_media_type("text/event-stream"),
    ]
}

impl DashboardState {
    /// Each summary is redacted as it is made, so the list needs no more redaction.
    pub fn runs(&self) -> Result<Value, ApiError> {
        Ok(serde_json::to_value(RunListResponse {
            runs: self.run_index.summaries(),
        })?)
    }

    pub fn overview(&self, snapshot: RunSnapshot) -> Result<Value, ApiError> {
        let RunSnapshot { run_dir, state, .. } = snapshot;
        let awaits_review = state.step() == RunStep::HumanReview && !state.driven && state.pause().is_none();
        let stale_review = awaits_review && !live_info::is_unchanged(&self.repository, run_dir, state)?;
        let live_info = self.live_info(snapshot)?;
        Ok(document(&RunOverview::of(snapshot, &live_info, stale_review))?)
    }

    pub fn evidence(&self, snapshot: RunSnapshot) -> Result<Value, ApiError> {
        let evidence = EvidenceView::of(&self.repository, snapshot.state)?;
        Ok(document(&evidence)?)
    }

    fn summary(&self, id: &str) -> Result<RunSummary, ApiError> {
        self.look(id, |snapshot| Ok(RunSummary::of(snapshot, false)))
    }
}

/// An attempt with the latest entries of its transcript.
pub fn transcript(snapshot: RunSnapshot, name: &str) -> Result<Value, ApiError> {
    let Some(attempt) = snapshot.state.attempt(&AttemptId::from(name)) else {
        return Err(ApiError::not_found("This run has no such attempt."));
    };
    let folder = snapshot.run_dir.join(folders::attempt_folder(&attempt.launch.id));
    let mut entries = transcript_file::open(&folder).map(Vec::from_iter);
    let mut entries_left_out = 0;
    if let Some(entries) = &mut entries {
        entries_left_out = entries.len().saturating_sub(MAX_ENTRIES);
        entries.drain(..entries_left_out);
    }
    Ok(document(&TranscriptResponse {
        attempt: AttemptStatusRow::of(attempt),
        entries,
        entries_left_out,
    })?)
}

async fn runs(dashboard: Data<DashboardState>) -> Result<Json<Value>, ApiError> {
    DashboardState::work(dashboard, DashboardState::runs).await.map(Json)
}

async fn run(dashboard: Data<DashboardState>, id: Path<String>) -> Result<Json<Value>, ApiError> {
    let read = move |dashboard: &DashboardState| dashboard.look(&id, |snapshot| dashboard.overview(snapshot));
    DashboardState::work(dashboard, read).await.map(Json)
}

async fn evidence(dashboard: Data<DashboardState>, id: Path<String>) -> Result<Json<Value>, ApiError> {
    let read = move |dashboard: &DashboardState| dashboard.look(&id, |snapshot| dashboard.evidence(snapshot));
    DashboardState::work(dashboard, read).await.map(Json)
}

async fn attempt(dashboard: Data<DashboardState>, path: Path<(String, String)>) -> Result<Json<Value>, ApiError> {
    let (id, name) = path.into_inner();
    let read = move |dashboard: &DashboardState| dashboard.look(&id, |snapshot| transcript(snapshot, &name));
    DashboardState::work(dashboard, read).await.map(Json)
}

async fn artifact(dashboard: Data<DashboardState>, path: Path<(String, String)>) -> Result<HttpResponse, ApiError> {
    let (id, name) = path.into_inner();
    let download = ContentDisposition::attachment(format!("{id}-{name}"));
    let read = move |dashboard: &DashboardState| {
        let found = dashboard.look(&id, |snapshot| {
            Ok(artifacts::find(snapshot.run_dir, snapshot.state, &name))
        })?;
        let artifact = found.ok_or_else(|| ApiError::not_found("This run has no such artifact."))?;
        Ok((artifact.read(&dashboard.repository)?, artifact.is_derived))
    };
    let (text, is_derived) = DashboardState::work(dashboard, read).await?;
    let mut response = HttpResponse::Ok();
    if is_derived {
        response.insert_header(download);
    }
    Ok(response.content_type(ContentType::plaintext()).body(text))
}

async fn events(dashboard: Data<DashboardState>) -> HttpResponse {
    HttpResponse::Ok()
        .content_type("text/event-stream")
        .streaming(dashboard.events.stream())
}

async fn start(dashboard: Data<DashboardState>, Json(new_run): Json<NewRunBody>) -> Result<Json<RunSummary>, ApiError> {
    let start = move |dashboard: &DashboardState| {
        let run_id = new_run.command_line()?.run(&dashboard.repository.root, None)?;
        dashboard.summary(&run_id)
    };
    DashboardState::work(dashboard, start).await.map(Json)
}

async fn decide(
    dashboard: Data<DashboardState>,
    id: Path<String>,
    Json(decision): Json<RunActionBody>,
) -> Result<Json<RunSummary>, ApiError> {
    let decide = move |dashboard: &DashboardState| {
        let command_line = dashboard.look(&id, |snapshot| decision.command_line(snapshot.state))?;
        let run_id = command_line.run(&dashboard.repository.root, Some(&id))?;
        dashboard.summary(&run_id)
    };
    DashboardState::work(dashboard, decide).await.map(Json)
}
