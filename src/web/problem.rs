//! Why a request failed, as JSON for the API and as a page for a person.

use std::fmt;

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::admitted::Admitted;
use super::render;
use crate::host::secrets::redaction::redact;

// This is not a `std::error::Error` on purpose, so `?` cannot hide one and its status inside an `anyhow::Error`.
/// Why a request failed.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// What happened, and what to do about it.
    error: String,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl AsRef<str>) -> Problem {
        Problem {
            status,
            error: redact(error.as_ref()),
        }
    }

    pub fn not_found(error: &str) -> Problem {
        Problem::new(StatusCode::NOT_FOUND, error)
    }

    /// The response to `request`: JSON for the API, and otherwise a page.
    pub fn answer(&self, request: &HttpRequest) -> HttpResponse {
        if request.path().starts_with("/api/") {
            return self.error_response();
        }
        let data = json!({"title": self.status.canonical_reason(), "code": self.status.as_u16(), "error": self.error});
        match render::page("problem.html", &data, Admitted::of(request)) {
            Ok(page) => HttpResponse::build(self.status)
                .content_type(ContentType::html())
                .body(page),
            Err(_) => self.error_response(),
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Problem {
    fn from(error: E) -> Problem {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{:#}", error.into()))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.error)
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
