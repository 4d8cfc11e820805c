//! Who has sent a request, once its token has been checked.

use actix_web::{HttpMessage, HttpRequest};

/// What a page may show only to a request that had the token.
#[derive(Clone)]
pub struct AuthenticatedRequest {
    pub token: String,
    pub project: String,
    pub owner: String,
}

impl AuthenticatedRequest {
    /// `None` if the request has not shown a valid token.
    pub fn of(request: &HttpRequest) -> Option<AuthenticatedRequest> {
        request.extensions().get().cloned()
    }
}
