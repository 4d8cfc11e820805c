//! The API and the pages for investigations. Each request sees only what belongs to its token's owner.

use std::collections::BTreeMap;

use actix_web::http::header::{ContentDisposition, ContentType};
use actix_web::web::{self, Data, Json, Path, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::authenticated::AuthenticatedRequest;
use super::endpoint::ApiEndpoint;
use super::error::ApiError;
use super::state::DashboardState;
use super::{command, pages, render};
use crate::host::secrets::redaction::document;
use crate::jobs::investigate::rules::job::{InvestigationRecord, InvestigationStatus, figure_type};
use crate::jobs::investigate::rules::policy::PolicyRevision;
use crate::jobs::investigate::work::report;
use crate::jobs::investigate::work::service::{InvestigationService, no_such};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Investigations")]
struct InvestigationListResponse {
    workflows: BTreeMap<String, PolicyRevision>,
    jobs: Vec<InvestigationListRow>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "JobRow")]
struct InvestigationListRow {
    id: String,
    workflow_id: String,
    status: InvestigationStatus,
    stop_reason: Option<String>,
    claims: usize,
    steps: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PolicyChange")]
struct InvestigationPolicyChange {
    expected_revision: u64,
    /// The keys of the policy and of its budgets, with their new values.
    set: BTreeMap<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewWorkflowRun {
    #[serde(default)]
    parameters: BTreeMap<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
#[schemars(rename = "JobAction")]
enum InvestigationAction {
    Pause,
    Resume,
    Cancel,
}

/// Whether an owner other than the project's own may ask for this path.
pub fn covers(path: &str) -> bool {
    ["/investigations", "/api/investigations", "/api/workflows"]
        .iter()
        .any(|start| path.starts_with(start))
}

pub fn endpoints() -> Vec<ApiEndpoint> {
    vec![
        ApiEndpoint::get::<InvestigationListResponse>(
            "/api/investigations",
            "List your jobs, and your policy for each workflow",
            web::to(list),
        ),
        ApiEndpoint::get::<InvestigationRecord>("/api/investigations/{job_id}", "Show a job", web::to(job)),
        ApiEndpoint::post::<InvestigationAction, InvestigationRecord>(
            "/api/investigations/{job_id}/actions",
            "Pause, resume or cancel a job",
            web::to(act),
        ),
        ApiEndpoint::get::<String>(
            "/api/investigations/{job_id}/artifacts/{name}",
            "Read an artifact's verified bytes",
            web::to(artifact),
        )
        .with_media_type("application/octet-stream"),
        ApiEndpoint::get::<PolicyRevision>(
            "/api/workflows/{workflow_id}/policy",
            "Show your standing policy",
            web::to(policy),
        ),
        ApiEndpoint::post::<InvestigationPolicyChange, PolicyRevision>(
            "/api/workflows/{workflow_id}/policy",
            "Change it",
            web::to(set_policy),
        ),
        ApiEndpoint::post::<NewWorkflowRun, Value>(
            "/api/workflows/{workflow_id}/runs",
            "Execute a workflow. The answer is its job, or has a null id if the policy starts none",
            web::to(run),
        ),
    ]
}

pub fn mount(config: &mut ServiceConfig) {
    config
        .route("/investigations", web::get().to(list_page))
        .route("/investigations/{job_id}", web::get().to(job_page));
}

/// Turns work on the service of the request's owner into work that `DashboardState::work` can do.
fn as_owner<T, F: FnOnce(&InvestigationService) -> Result<T, ApiError>>(
    request: &HttpRequest,
    work: F,
) -> impl FnOnce(&DashboardState) -> Result<T, ApiError> + use<T, F> {
    let owner = AuthenticatedRequest::of(request)
        .map(|admitted| admitted.owner)
        .unwrap_or_default();
    move |dashboard| {
        let service = InvestigationService::open(&dashboard.repository.root, &owner)?;
        work(&service)
    }
}

impl InvestigationListRow {
    fn of(job: InvestigationRecord) -> InvestigationListRow {
        InvestigationListRow {
            id: job.id,
            workflow_id: job.workflow_id,
            status: job.status,
            stop_reason: job.stop_reason,
            claims: job.claims.len(),
            steps: job.usage.steps,
        }
    }
}

fn overview(service: &InvestigationService) -> Result<Value, ApiError> {
    let mut workflows = BTreeMap::new();
    for (id, _) in service.workflows() {
        let policy = service.policy(&id)?;
        workflows.insert(id, policy);
    }
    let jobs = service.list(None)?.into_iter().map(InvestigationListRow::of).collect();
    Ok(document(&InvestigationListResponse { workflows, jobs })?)
}

fn not_found(kind: &str) -> ApiError {
    ApiError::not_found(&no_such(kind))
}

fn find_job(service: &InvestigationService, id: &str) -> Result<InvestigationRecord, ApiError> {
    service.find(id)?.ok_or_else(|| not_found("job"))
}

/// The folder of one of the project's own workflows. An owner must not be able to name any other folder of the machine.
fn folder_of(service: &InvestigationService, workflow_id: &str) -> Result<String, ApiError> {
    let found = service.workflows().into_iter().find(|(id, _)| id == workflow_id);
    let (_, folder) = found.ok_or_else(|| not_found("workflow"))?;
    Ok(folder.to_string_lossy().into_owned())
}

/// Runs `autocode investigate` as the service's owner.
fn investigate(service: &InvestigationService, arguments: Vec<String>) -> Result<Value, ApiError> {
    let mut words = Vec::from(["investigate", "--json", "--from-dashboard"].map(String::from));
    words.push(format!("--workspace={}", service.root.display()));
    words.push(format!("--owner={}", service.owner));
    words.extend(arguments);
    command::ask(&words)
}

async fn list(dashboard: Data<DashboardState>, request: HttpRequest) -> Result<Json<Value>, ApiError> {
    DashboardState::work(dashboard, as_owner(&request, overview))
        .await
        .map(Json)
}

async fn job(dashboard: Data<DashboardState>, request: HttpRequest, id: Path<String>) -> Result<Json<Value>, ApiError> {
    let read = as_owner(&request, move |service| {
        let job = find_job(service, &id)?;
        Ok(document(&job)?)
    });
    DashboardState::work(dashboard, read).await.map(Json)
}

async fn policy(
    dashboard: Data<DashboardState>,
    request: HttpRequest,
    id: Path<String>,
) -> Result<Json<PolicyRevision>, ApiError> {
    let read = as_owner(&request, move |service| {
        // A workflow that the project does not have has no policy either.
        folder_of(service, &id)?;
        Ok(service.policy(&id)?)
    });
    DashboardState::work(dashboard, read).await.map(Json)
}

async fn set_policy(
    dashboard: Data<DashboardState>,
    request: HttpRequest,
    id: Path<String>,
    Json(change): Json<InvestigationPolicyChange>,
) -> Result<Json<Value>, ApiError> {
    let set = as_owner(&request, move |service| {
        let mut arguments = vec!["policy".to_owned(), folder_of(service, &id)?];
        for (key, value) in &change.set {
            arguments.push(format!("--set={key}={}", setting_text(value)));
        }
        arguments.push(format!("--expected-revision={}", change.expected_revision));
        investigate(service, arguments)
    });
    DashboardState::work(dashboard, set).await.map(Json)
}

/// A value as `--set` takes it.
fn setting_text(value: &Value) -> String {
    match value {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

async fn run(
    dashboard: Data<DashboardState>,
    request: HttpRequest,
    id: Path<String>,
    Json(new_run): Json<NewWorkflowRun>,
) -> Result<Json<Value>, ApiError> {
    let start = as_owner(&request, move |service| {
        let mut arguments = vec!["run".to_owned(), "--detach".to_owned(), folder_of(service, &id)?];
        for (name, value) in &new_run.parameters {
            arguments.push(format!("--param={name}={value}"));
        }
        investigate(service, arguments)
    });
    DashboardState::work(dashboard, start).await.map(Json)
}

async fn act(
    dashboard: Data<DashboardState>,
    request: HttpRequest,
    id: Path<String>,
    Json(action): Json<InvestigationAction>,
) -> Result<Json<Value>, ApiError> {
    let mut arguments = match action {
        InvestigationAction::Pause => vec!["pause".to_owned()],
        InvestigationAction::Resume => vec!["resume".to_owned(), "--detach".to_owned()],
        InvestigationAction::Cancel => vec!["cancel".to_owned()],
    };
    let act = as_owner(&request, move |service| {
        arguments.push(find_job(service, &id)?.id);
        investigate(service, arguments)
    });
    DashboardState::work(dashboard, act).await.map(Json)
}

/// An artifact is always a download, so that nothing which a script has written is ever a page of ours.
async fn artifact(
    dashboard: Data<DashboardState>,
    request: HttpRequest,
    path: Path<(String, String)>,
) -> Result<HttpResponse, ApiError> {
    let (id, name) = path.into_inner();
    let mut response = HttpResponse::Ok();
    response.insert_header(ContentDisposition::attachment(
        name.rsplit('/').next().unwrap_or_default(),
    ));
    response.content_type(figure_type(&name).map_or(ContentType::octet_stream().to_string(), str::to_owned));
    let read = as_owner(&request, move |service| {
        let job = find_job(service, &id)?;
        service.find_artifact(&job, &name)?.ok_or_else(|| not_found("artifact"))
    });
    let bytes = DashboardState::work(dashboard, read).await?;
    Ok(response.body(bytes))
}

async fn list_page(dashboard: Data<DashboardState>, request: HttpRequest) -> HttpResponse {
    let gather = as_owner(&request, |service| Ok(json!({"list": overview(service)?})));
    pages::show(dashboard, request, "investigations.html", gather).await
}

async fn job_page(dashboard: Data<DashboardState>, request: HttpRequest, id: Path<String>) -> HttpResponse {
    let token = AuthenticatedRequest::of(&request)
        .map(|admitted| admitted.token)
        .unwrap_or_default();
    let gather = as_owner(&request, move |service| {
        let address_of = |path: &str, _media_type| {
            let name = utf8_percent_encode(path, NON_ALPHANUMERIC);
            Ok(format!("/api/investigations/{id}/artifacts/{name}?token={token}"))
        };
        let job = find_job(service, &id)?;
        Ok(findings(&job, address_of)?)
    });
    pages::show(dashboard, request, "investigation.html", gather).await
}

/// What the job's page and its exported report are both made from. `address_of` takes a figure's path and media type.
fn findings(job: &InvestigationRecord, address_of: impl Fn(&str, &'static str) -> Result<String>) -> Result<Value> {
    let redacted_job = document(job)?;
    let mut figures = Vec::new();
    for (path, media_type) in report::figures(job) {
        figures.push(json!({"path": path, "address": address_of(path, media_type)?}));
    }
    Ok(json!({"job": redacted_job, "figures": figures, "legend": report::legend(job)}))
}

/// `report.html`: one file, with its figures within it and no script.
pub fn investigation_file(service: &InvestigationService, job: &InvestigationRecord) -> Result<String> {
    let data_url_of = |path: &str, media_type| {
        let content = BASE64_STANDARD.encode(service.artifact(job, path)?);
        Ok(format!("data:{media_type};base64,{content}"))
    };
    render::file("report.html", &findings(job, data_url_of)?)
}
