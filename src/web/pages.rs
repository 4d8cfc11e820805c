//! The pages. Each is a template over what the API gives, so a page shows nothing that a script could not read.

use actix_web::http::header::ContentType;
use actix_web::web::{self, Data, Path, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use serde_json::{Value, json};

use super::admitted::Admitted;
use super::problem::Problem;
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
        .route("/", web::get().to(runs))
        .route("/runs/{run_id}", web::get().to(run))
        .route("/runs/{run_id}/evidence", web::get().to(evidence))
        .route("/runs/{run_id}/attempts/{name:.*}", web::get().to(attempt));
}

/// Fills `template` with what `gather` gives, or shows why that failed.
pub async fn show(
    site: Data<DashboardState>,
    request: HttpRequest,
    template: &'static str,
    gather: impl FnOnce(&DashboardState) -> Result<Value, Problem> + Send + 'static,
) -> HttpResponse {
    let admitted = Admitted::of(&request);
    let make_page = move |site: &DashboardState| {
        let data = gather(site)?;
        Ok(render::page(template, &data, admitted)?)
    };
    match DashboardState::work(site, make_page).await {
        Ok(page) => HttpResponse::Ok().content_type(ContentType::html()).body(page),
        Err(problem) => problem.answer(&request),
    }
}

async fn runs(site: Data<DashboardState>, request: HttpRequest) -> HttpResponse {
    let shows_all = request.query_string().split('&').any(|part| part == "all");
    show(site, request, "runs.html", move |site| {
        Ok(json!({"list": site.runs()?, "shows_all": shows_all}))
    })
    .await
}

async fn run(site: Data<DashboardState>, request: HttpRequest, id: Path<String>) -> HttpResponse {
    show(site, request, "run.html", move |site| {
        site.look(&id, |snapshot| {
            let graph = snapshot.state.planning.contract.as_ref().map(graph::lay_out);
            Ok(json!({"run": site.overview(snapshot)?, "graph": graph}))
        })
    })
    .await
}

async fn evidence(site: Data<DashboardState>, request: HttpRequest, id: Path<String>) -> HttpResponse {
    show(site, request, "evidence.html", move |site| {
        site.look(&id, |snapshot| {
            Ok(json!({"run": site.overview(snapshot)?, "evidence": site.evidence(snapshot)?}))
        })
    })
    .await
}

async fn attempt(site: Data<DashboardState>, request: HttpRequest, path: Path<(String, String)>) -> HttpResponse {
    let (id, name) = path.into_inner();
    show(site, request, "attempt.html", move |site| {
        site.look(&id, |snapshot| {
            Ok(json!({"run": site.overview(snapshot)?, "attempt": api::transcript(snapshot, &name)?}))
        })
    })
    .await
}
