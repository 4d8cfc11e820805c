//! The middleware that puts every request to the guard, and adds the security headers to every response.

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::middleware::Next;
use actix_web::web::Data;
use actix_web::{HttpMessage, HttpRequest};

use super::authenticated::AuthenticatedRequest;
use super::error::ApiError;
use super::state::DashboardState;
use super::{investigations, pages};
use crate::jobs::investigate::work::service::LOCAL_OWNER;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const SECURITY_HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CROSS_ORIGIN_RESOURCE_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn admit(
    dashboard: Data<DashboardState>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<BoxBody>> {
    let mut response = match check(&dashboard, request.request()) {
        Ok(()) => next.call(request).await?.map_into_boxed_body(),
        Err(problem) => {
            let refusal = problem.answer(request.request());
            request.into_response(refusal)
        }
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

fn check(dashboard: &DashboardState, request: &HttpRequest) -> Result<(), ApiError> {
    dashboard.guard.check_origin(request)?;
    // The assets are the same in every copy of the program, and the page that refuses a request needs them.
    if pages::is_an_asset(request.path()) {
        return Ok(());
    }
    let (owner, token) = dashboard.guard.check_token(request)?;
    let project = dashboard
        .repository
        .root
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    request.extensions_mut().insert(AuthenticatedRequest {
        token: token.clone(),
        project,
        owner: owner.to_owned(),
    });
    // A run can execute anything as the project's owner, so it is theirs alone.
    if owner != LOCAL_OWNER && !investigations::covers(request.path()) {
        return Err(ApiError::not_found("There is nothing at this address."));
    }
    Ok(())
}
