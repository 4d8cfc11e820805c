//! The table of all the JSON API's endpoints, which gives both its routes and its description.

use actix_web::error::JsonPayloadError;
use actix_web::http::StatusCode;
use actix_web::web::{self, Json, JsonConfig, ServiceConfig};
use actix_web::{HttpRequest, ResponseError};
use serde_json::Value;

use super::endpoint::ApiEndpoint;
use super::error::ApiError;
use super::{api, investigations, openapi, queue};

/// A body becomes a command's arguments, so this is also under Linux's limit on one argument.
const MAX_BODY_KIB: usize = 100;

pub fn mount(config: &mut ServiceConfig) {
    config.app_data(
        JsonConfig::default()
            .limit(MAX_BODY_KIB << 10)
            .error_handler(refuse_body),
    );
    for ApiEndpoint {
        method, path, route, ..
    } in endpoints()
    {
        config.route(&path.replace("{name}", "{name:.*}"), route.method(method));
    }
}

fn endpoints() -> Vec<ApiEndpoint> {
    let mut endpoints = api::endpoints();
    endpoints.push(ApiEndpoint::get::<Value>(
        "/api/openapi.json",
        "Read this description",
        web::to(description),
    ));
    endpoints.extend(queue::endpoints());
    endpoints.extend(investigations::endpoints());
    endpoints
}

async fn description() -> Json<Value> {
    Json(openapi::document(endpoints()))
}

fn refuse_body(error: JsonPayloadError, _request: &HttpRequest) -> actix_web::Error {
    let status = error.status_code();
    let problem = if status == StatusCode::PAYLOAD_TOO_LARGE {
        ApiError::new(status, format!("A request may hold {MAX_BODY_KIB} KiB."))
    } else if matches!(error, JsonPayloadError::ContentType) {
        ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send application/json.")
    } else {
        ApiError::new(status, error.to_string())
    };
    problem.into()
}
