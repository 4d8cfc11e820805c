//! The pages. Each is a template over what the API gives, so a page shows nothing that a script could not read.

use actix_web::http::header::ContentType;
use actix_web::web::{self, Data, Path, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use anyhow::Result;
use serde_json::{Value, json};

use super::guard::Admitted;
use super::{Site, api, graph, render};

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/style.css", "text/css; charset=utf-8", render::STYLE),
    ("/assets/live.mjs", "text/javascript; charset=utf-8", include_str!("../../config/web/live.mjs")),
    // A browser asks for this by itself, beside a log that is plain text.
    ("/favicon.ico", "image/svg+xml", include_str!("../../config/web/icon.svg")),
];

pub fn is_an_asset(path: &str) -> bool {
    ASSETS.iter().any(|(asset, ..)| *asset == path)
}

pub fn mount(config: &mut ServiceConfig) {
    for (path, kind, content) in ASSETS {
        config.route(path, web::get().to(move || async move { HttpResponse::Ok().content_type(kind).body(content) }));
    }
    config
        .route("/", web::get().to(runs))
        .route("/runs/{run_id}", web::get().to(run))
        .route("/runs/{run_id}/evidence", web::get().to(evidence))
        .route("/runs/{run_id}/attempts/{name:.*}", web::get().to(attempt));
}

pub async fn show(
    site: Data<Site>,
    request: HttpRequest,
    template: &'static str,
    gather: impl FnOnce(&Site) -> Result<Value> + Send + 'static,
) -> HttpResponse {
    let admitted = Admitted::of(&request);
    match Site::work(site, move |site| render::page(template, &gather(site)?, admitted)).await {
        Ok(page) => HttpResponse::Ok().content_type(ContentType::html()).body(page),
        Err(problem) => problem.answer(&request),
    }
}

async fn runs(site: Data<Site>, request: HttpRequest) -> HttpResponse {
    let shows_all = request.query_string().split('&').any(|part| part == "all");
    show(site, request, "runs.html", move |site| Ok(json!({"list": site.runs()?, "shows_all": shows_all}))).await
}

async fn run(site: Data<Site>, request: HttpRequest, id: Path<String>) -> HttpResponse {
    show(site, request, "run.html", move |site| {
        site.look(&id, |snapshot| {
            let graph = snapshot.state.planning.contract.as_ref().map(graph::lay_out);
            Ok(json!({"run": site.overview(snapshot)?, "graph": graph}))
        })
    })
    .await
}

async fn evidence(site: Data<Site>, request: HttpRequest, id: Path<String>) -> HttpResponse {
    show(site, request, "evidence.html", move |site| {
        site.look(&id, |snapshot| Ok(json!({"run": site.overview(snapshot)?, "evidence": site.evidence(snapshot)?})))
    })
    .await
}

async fn attempt(site: Data<Site>, request: HttpRequest, path: Path<(String, String)>) -> HttpResponse {
    show(site, request, "attempt.html", move |site| {
        site.look(&path.0, |snapshot| {
            Ok(json!({"run": site.overview(snapshot)?, "attempt": api::transcript(snapshot, &path.1)?}))
        })
    })
    .await
}
