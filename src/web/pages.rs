//! The pages. Each is a template over what the API gives, so a page shows nothing that a script could not read.

use actix_web::http::header::ContentType;
use actix_web::web::{self, Data, Path, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use serde_json::{Value, json};

use super::authenticated::AuthenticatedRequest;
use super::error::ApiError;
use super::state::DashboardState;
use super::{api, graph, render};

/// The path, the media type and the content of each file that the pages load.
const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/style.css", "text/css; charset=utf-8", render::STYLE),
    (
        "/assets/live.mjs",
        "text/javascript; charset=utf-8",
        include_str!("../../config/web/live.mjs"),
    ),
    // A browser asks for this by itself, beside a log that is plain text.
    (
        "/favicon.ico",
        "image/svg+xml",
        include_str!("../../config/web/icon.svg"),
    ),
];

pub fn is_an_asset(path: &str) -> bool {
    ASSETS.iter().any(|(asset, ..)| *asset == path)
}

pub fn mount(config: &mut ServiceConfig) {
    for (path, media_type, content) in ASSETS {
        config.route(
            path,
            web::get().to(move || async move { HttpResponse::Ok().content_type(media_type).body(content) }),
        );
    }
    config
        .route("/runs", web::get().to(runs))
        .route("/runs/{run_id}", web::get().to(run))
        .route("/runs/{run_id}/evidence", web::get().to(evidence))
        .route("/runs/{run_id}/attempts/{name:.*}", web::get().to(attempt));
}

/// Fills `template` with what `gather` gives, or shows why that failed.
pub async fn show(
    dashboard: Data<DashboardState>,
    request: HttpRequest,
    template: &'static str,
    gather: impl FnOnce(&DashboardState) -> Result<Value, ApiError> + Send + 'static,
) -> HttpResponse {
    let admitted = AuthenticatedRequest::of(&request);
    let make_page = move |dashboard: &DashboardState| {
        let data = gather(dashboard)?;
        Ok(render::page(template, &data, admitted)?)
    };
    match DashboardState::work(dashboard, make_page).await {
        Ok(page) => HttpResponse::Ok().content_type(ContentType::html()).body(page),
        Err(problem) => problem.answer(&request),
    }
}

/// Whether a page is asked for its long lists in full.
pub fn shows_all(request: &HttpRequest) -> bool {
    request.query_string().split('&').any(|part| part == "all")
}

pub async fn runs(dashboard: Data<DashboardState>, request: HttpRequest) -> HttpResponse {
    let shows_all = shows_all(&request);
    show(dashboard, request, "runs.html", move |dashboard| {
        Ok(json!({"list": dashboard.runs()?, "shows_all": shows_all}))
    })
    .await
}

async fn run(dashboard: Data<DashboardState>, request: HttpRequest, id: Path<String>) -> HttpResponse {
    show(dashboard, request, "run.html", move |dashboard| {
        dashboard.look(&id, |snapshot| {
            let graph = snapshot.state.planning.contract.as_ref().map(graph::lay_out);
            Ok(json!({"run": dashboard.overview(snapshot)?, "graph": graph}))
        })
    })
    .await
}

async fn evidence(dashboard: Data<DashboardState>, request: HttpRequest, id: Path<String>) -> HttpResponse {
    show(dashboard, request, "evidence.html", move |dashboard| {
        dashboard.look(&id, |snapshot| {
            Ok(json!({"run": dashboard.overview(snapshot)?, "evidence": dashboard.evidence(snapshot)?}))
        })
    })
    .await
}

async fn attempt(dashboard: Data<DashboardState>, request: HttpRequest, path: Path<(String, String)>) -> HttpResponse {
    let (id, name) = path.into_inner();
    show(dashboard, request, "attempt.html", move |dashboard| {
        dashboard.look(&id, |snapshot| {
            Ok(json!({"run": dashboard.overview(snapshot)?, "attempt": api::transcript(snapshot, &name)?}))
        })
    })
    .await
}
