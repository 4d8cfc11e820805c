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

use super::endpoint::{Answer, Endpoint};
use super::guard::Admitted;
use super::{Site, command, pages, render};
use crate::host::secrets::redaction::document;
use crate::jobs::investigate::rules::job::{InvestigationJob, JobStatus, figure_type};
use crate::jobs::investigate::rules::policy::PolicyRevision;
use crate::jobs::investigate::work::report;
use crate::jobs::investigate::work::service::{InvestigationService, NotFound};

#[derive(Serialize, JsonSchema)]
struct Investigations {
    workflows: BTreeMap<String, PolicyRevision>,
    jobs: Vec<JobRow>,
}

#[derive(Serialize, JsonSchema)]
struct JobRow {
    id: String,
    workflow_id: String,
    status: JobStatus,
    stop_reason: Option<String>,
    claims: usize,
    steps: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PolicyChange {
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
enum JobAction {
    Pause,
    Resume,
    Cancel,
}

/// All that an owner other than the project's own may ask for.
pub fn covers(path: &str) -> bool {
    ["/investigations", "/api/investigations", "/api/workflows"].iter().any(|start| path.starts_with(start))
}

pub fn endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::get::<Investigations>(
            "/api/investigations",
            "List your jobs, and your policy for each workflow",
            web::to(list),
        ),
        Endpoint::get::<InvestigationJob>("/api/investigations/{job_id}", "Show a job", web::to(job)),
        Endpoint::post::<JobAction, InvestigationJob>(
            "/api/investigations/{job_id}/actions",
            "Pause, resume or cancel a job",
            web::to(act),
        ),
        Endpoint::get::<String>(
            "/api/investigations/{job_id}/artifacts/{name}",
            "Read an artifact's verified bytes",
            web::to(artifact),
        )
        .giving("application/octet-stream"),
        Endpoint::get::<PolicyRevision>(
            "/api/workflows/{workflow_id}/policy",
            "Show your standing policy",
            web::to(policy),
        ),
        Endpoint::post::<PolicyChange, PolicyRevision>(
            "/api/workflows/{workflow_id}/policy",
            "Change it",
            web::to(set_policy),
        ),
        Endpoint::post::<NewWorkflowRun, Value>(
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

fn as_owner<T, F: FnOnce(&InvestigationService) -> Result<T>>(
    request: &HttpRequest,
    work: F,
) -> impl FnOnce(&Site) -> Result<T> + use<T, F> {
    let owner = Admitted::of(request).map(|admitted| admitted.owner).unwrap_or_default();
    move |site| work(&InvestigationService::open(&site.repository.root, &owner)?)
}

fn overview(service: &InvestigationService) -> Result<Value> {
    let workflows =
        service.workflows().into_iter().map(|(id, _)| Ok((id.clone(), service.policy(&id)?))).collect::<Result<_>>()?;
    let row = |InvestigationJob { id, workflow_id, status, stop_reason, claims, usage, .. }| JobRow {
        id,
        workflow_id,
        status,
        stop_reason,
        claims: claims.len(),
        steps: usage.steps,
    };
    Ok(document(&Investigations { workflows, jobs: service.list(None)?.into_iter().map(row).collect() })?)
}

/// Only one of the project's own, since an owner must not name any other folder of the machine.
fn folder_of(service: &InvestigationService, workflow_id: &str) -> Result<String> {
    let found = service.workflows().into_iter().find(|(id, _)| id == workflow_id).ok_or(NotFound("workflow"))?;
    Ok(found.1.to_string_lossy().into_owned())
}

/// Runs the command line as that owner.
fn command(service: &InvestigationService, words: Vec<String>) -> Result<Json<Value>> {
    let (root, owner) = (format!("--workspace={}", service.root.display()), format!("--owner={}", service.owner));
    let common = ["investigate", "--json", "--from-dashboard", &root, &owner].map(String::from);
    command::ask(&[common.into(), words].concat()).map(Json)
}

async fn list(site: Data<Site>, request: HttpRequest) -> Answer {
    Site::work(site, as_owner(&request, |service| overview(service).map(Json))).await
}

async fn job(site: Data<Site>, request: HttpRequest, id: Path<String>) -> Answer {
    Site::work(site, as_owner(&request, move |service| Ok(Json(document(&service.get(&id)?)?)))).await
}

async fn policy(site: Data<Site>, request: HttpRequest, id: Path<String>) -> Answer<Json<PolicyRevision>> {
    Site::work(
        site,
        as_owner(&request, move |service| folder_of(service, &id).and_then(|_| service.policy(&id)).map(Json)),
    )
    .await
}

async fn set_policy(
    site: Data<Site>,
    request: HttpRequest,
    id: Path<String>,
    Json(change): Json<PolicyChange>,
) -> Answer {
    let spelled = |value: &Value| match value {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
        _ => value.as_str().map_or(value.to_string(), str::to_owned),
    };
    let mut flags: Vec<_> = change.set.iter().map(|(key, value)| format!("--set={key}={}", spelled(value))).collect();
    flags.push(format!("--expected-revision={}", change.expected_revision));
    Site::work(
        site,
        as_owner(&request, move |service| {
            command(service, [vec!["policy".into(), folder_of(service, &id)?], flags].concat())
        }),
    )
    .await
}

async fn run(site: Data<Site>, request: HttpRequest, id: Path<String>, Json(new): Json<NewWorkflowRun>) -> Answer {
    let flags: Vec<_> = new.parameters.iter().map(|(name, value)| format!("--param={name}={value}")).collect();
    let words = move |service: &InvestigationService| {
        anyhow::Ok([vec!["run".into(), "--detach".into(), folder_of(service, &id)?], flags].concat())
    };
    Site::work(site, as_owner(&request, move |service| command(service, words(service)?))).await
}

async fn act(site: Data<Site>, request: HttpRequest, id: Path<String>, Json(action): Json<JobAction>) -> Answer {
    let words: &[&str] = match action {
        JobAction::Pause => &["pause"],
        JobAction::Resume => &["resume", "--detach"],
        JobAction::Cancel => &["cancel"],
    };
    let act = move |service: &InvestigationService| {
        command(service, words.iter().map(ToString::to_string).chain([service.get(&id)?.id]).collect())
    };
    Site::work(site, as_owner(&request, act)).await
}

/// Always a download, so that nothing which a script has written is ever a page of ours.
async fn artifact(site: Data<Site>, request: HttpRequest, path: Path<(String, String)>) -> Answer<HttpResponse> {
    let ((id, name), mut response) = (path.into_inner(), HttpResponse::Ok());
    response.insert_header(ContentDisposition::attachment(name.rsplit('/').next().unwrap_or_default()));
    response.content_type(figure_type(&name).map_or(ContentType::octet_stream().to_string(), str::to_owned));
    let bytes =
        Site::work(site, as_owner(&request, move |service| service.artifact(&service.get(&id)?, &name))).await?;
    Ok(response.body(bytes))
}

async fn list_page(site: Data<Site>, request: HttpRequest) -> HttpResponse {
    let gather = as_owner(&request, |service| Ok(json!({"list": overview(service)?})));
    pages::show(site, request, "investigations.html", gather).await
}

async fn job_page(site: Data<Site>, request: HttpRequest, id: Path<String>) -> HttpResponse {
    let token = Admitted::of(&request).map(|admitted| admitted.token).unwrap_or_default();
    let gather = as_owner(&request, move |service| {
        let address = |path: &str, _| {
            Ok(format!(
                "/api/investigations/{id}/artifacts/{}?token={token}",
                utf8_percent_encode(path, NON_ALPHANUMERIC)
            ))
        };
        findings(&service.get(&id)?, address)
    });
    pages::show(site, request, "investigation.html", gather).await
}

/// What the job's page and its exported report are both made from.
fn findings(job: &InvestigationJob, address: impl Fn(&str, &'static str) -> Result<String>) -> Result<Value> {
    let figures = report::figures(job).map(|(path, kind)| Ok(json!({"path": path, "address": address(path, kind)?})));
    Ok(json!({"job": document(job)?, "figures": figures.collect::<Result<Vec<_>>>()?, "legend": report::legend(job)}))
}

/// `report.html`: one file, with its figures within it and no script.
pub fn investigation_file(service: &InvestigationService, job: &InvestigationJob) -> Result<String> {
    let inline =
        |path: &str, kind| Ok(format!("data:{kind};base64,{}", BASE64_STANDARD.encode(service.artifact(job, path)?)));
    render::file("report.html", &findings(job, inline)?)
}
