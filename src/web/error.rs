//! Why a request failed, as JSON for the API and as a page for a person.

use std::fmt;

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::authenticated::AuthenticatedRequest;
use super::render;
use crate::host::secrets::redaction::redact;

// This is not a `std::error::Error` on purpose, so `?` cannot hide one and its status inside an `anyhow::Error`.
/// Why a request failed.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    /// What happened, and what to do about it.
    error: String,
}

impl ApiError {
    pub fn new(status: StatusCode, error: impl AsRef<str>) -> ApiError {
        ApiError {
            status,
            error: redact(error.as_ref()),
        }
    }

    pub fn not_found(error: &str) -> ApiError {
        ApiError::new(StatusCode::NOT_FOUND, error)
    }

    /// The response to `request`: JSON for the API, and otherwise a page.
    pub fn answer(&self, request: &HttpRequest) -> HttpResponse {
        if request.path().starts_with("/api/") {
            return self.error_response();
        }
        let data = json!({"title": self.status.canonical_reason(), "code": self.status.as_u16(), "error": self.error});
        match render::page("problem.html", &data, AuthenticatedRequest::of(request)) {
            Ok(page) => HttpResponse::build(self.status)
                .content_type(ContentType::html())
                .body(page),
            Err(_) => self.error_response(),
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for ApiError {
    fn from(error: E) -> ApiError {
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{:#}", error.into()))
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.error)
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        HttpResponse::build(self.status).json(self)
    }
}
