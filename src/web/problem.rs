//! Why a request failed, as JSON for the API and as a page for a person.

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::guard::Admitted;
use super::render;
use crate::host::secrets::redaction::redact;
use crate::jobs::investigate::work::service::NotFound;

#[derive(Debug, Serialize, JsonSchema, thiserror::Error)]
#[error("{error}")]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// What happened, and what to do about it.
    error: String,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl AsRef<str>) -> Problem {
        Problem { status, error: redact(error.as_ref()) }
    }

    pub fn not_found(error: &str) -> Problem {
        Problem::new(StatusCode::NOT_FOUND, error)
    }

    pub fn answer(&self, request: &HttpRequest) -> HttpResponse {
        let data = json!({"title": self.status.canonical_reason(), "code": self.status.as_u16(), "error": self.error});
        let page =
            (!request.path().starts_with("/api/")).then(|| render::page("problem.html", &data, Admitted::of(request)));
        match page {
            Some(Ok(page)) => HttpResponse::build(self.status).content_type(ContentType::html()).body(page),
            _ => self.error_response(),
        }
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Problem {
        let status = if error.is::<NotFound>() { StatusCode::NOT_FOUND } else { StatusCode::INTERNAL_SERVER_ERROR };
        error.downcast().unwrap_or_else(|error| Problem::new(status, format!("{error:#}")))
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        HttpResponse::build(self.status).json(self)
    }
}
