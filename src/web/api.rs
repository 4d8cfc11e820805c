//! The JSON API about runs. One table gives both its routes and its description.

use actix_web::HttpResponse;
use actix_web::http::header::{ContentDisposition, ContentType};
use actix_web::web::{self, Data, Json, Path};
use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::decision::{Decision, NewRun};
use super::endpoint::{Answer, Endpoint};
use super::events::Changed;
use super::problem::Problem;
use super::{Site, openapi};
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
        Endpoint::get::<Runs>("/api/runs", "List the runs, those that need a person first", web::to(runs)),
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
        .giving("text/plain"),
        Endpoint::get::<Changed>("/api/events", "Hear which run has changed, in each event's data", web::to(events))
            .giving("text/event-stream"),
        Endpoint::get::<Value>(
            "/api/openapi.json",
            "Read this description",
            web::to(async || Json(openapi::document())),
        ),
    ]
}

impl Site {
    /// A summary is redacted as it is made.
    pub(super) fn runs(&self) -> Result<Value> {
        Ok(serde_json::to_value(Runs { runs: self.run_index.summaries() })?)
    }

    pub(super) fn overview(&self, snapshot: RunSnapshot) -> Result<Value> {
        let RunSnapshot { run_dir, state, .. } = snapshot;
        let waits = state.step() == Step::HumanReview && !state.driven && state.pause().is_none();
        let stale_review = waits && !live_info::is_unchanged(&self.repository, run_dir, state)?;
        Ok(document(&Overview::of(snapshot, &self.live_info(snapshot)?, stale_review))?)
    }

    pub(super) fn evidence(&self, snapshot: RunSnapshot) -> Result<Value> {
        Ok(document(&EvidenceView::of(&self.repository, snapshot.state)?)?)
    }

    fn summary(&self, id: &str) -> Result<Json<RunSummary>> {
        self.look(id, |snapshot| Ok(Json(RunSummary::of(snapshot))))
    }
}

pub fn transcript(RunSnapshot { run_dir, state, .. }: RunSnapshot, name: &str) -> Result<Value> {
    let attempt =
        state.attempt(&AttemptId::from(name)).ok_or_else(|| Problem::not_found("This run has no such attempt."))?;
    let mut entries =
        transcript_file::open(&run_dir.join(folders::attempt_folder(&attempt.launch.id))).map(Vec::from_iter);
    let entries_left_out = entries.as_mut().map_or(0, |all| all.drain(..all.len().saturating_sub(MAX_ENTRIES)).count());
    Ok(document(&Transcript { attempt: AttemptRow::of(attempt), entries, entries_left_out })?)
}

async fn runs(site: Data<Site>) -> Answer {
    Site::work(site, |site| site.runs().map(Json)).await
}

async fn run(site: Data<Site>, id: Path<String>) -> Answer {
    Site::work(site, move |site| site.look(&id, |snapshot| site.overview(snapshot).map(Json))).await
}

async fn evidence(site: Data<Site>, id: Path<String>) -> Answer {
    Site::work(site, move |site| site.look(&id, |snapshot| site.evidence(snapshot).map(Json))).await
}

async fn attempt(site: Data<Site>, path: Path<(String, String)>) -> Answer {
    Site::work(site, move |site| site.look(&path.0, |snapshot| transcript(snapshot, &path.1).map(Json))).await
}

async fn artifact(site: Data<Site>, path: Path<(String, String)>) -> Answer<HttpResponse> {
    let ((id, name), mut response) = (path.into_inner(), HttpResponse::Ok());
    let download = ContentDisposition::attachment(format!("{id}-{name}"));
    let read = move |site: &Site| {
        let found = site.look(&id, |snapshot| Ok(artifacts::find(snapshot.run_dir, snapshot.state, &name)))?;
        let artifact = found.ok_or_else(|| Problem::not_found("This run has no such artifact."))?;
        Ok((artifact.read(&site.repository)?, artifact.is_derived))
    };
    let (text, is_derived) = Site::work(site, read).await?;
    if is_derived {
        response.insert_header(download);
    }
    Ok(response.content_type(ContentType::plaintext()).body(text))
}

async fn events(site: Data<Site>) -> HttpResponse {
    HttpResponse::Ok().content_type("text/event-stream").streaming(site.events.stream())
}

async fn start(site: Data<Site>, Json(new): Json<NewRun>) -> Answer<Json<RunSummary>> {
    Site::work(site, |site| site.summary(&new.command_line()?.run(&site.repository.root, None)?)).await
}

async fn decide(site: Data<Site>, id: Path<String>, Json(decision): Json<Decision>) -> Answer<Json<RunSummary>> {
    Site::work(site, move |site| {
        let command_line = site.look(&id, |snapshot| decision.command_line(snapshot.state))?;
        site.summary(&command_line.run(&site.repository.root, Some(&id))?)
    })
    .await
}
