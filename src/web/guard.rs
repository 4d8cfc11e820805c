//! Lets in only the person who holds the link, and only from the dashboard's own pages.
//!
//! The token is never a cookie: a browser would send that to every other server on the same machine.

use std::collections::BTreeMap;
use std::net::IpAddr;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName};
use actix_web::http::uri::Authority;
use actix_web::web::Query;
use anyhow::{Result, anyhow};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::error::ApiError;
use crate::jobs::investigate::work::service::LOCAL_OWNER;

/// Decides from a request's host, origin and token whether it is let in.
pub struct RequestGuard {
    pub token: String,
    address: IpAddr,
    owners: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct TokenQuery {
    token: String,
}

impl RequestGuard {
    pub fn new(address: IpAddr, owners: BTreeMap<String, String>) -> Result<RequestGuard> {
        let mut secret = [0; 20];
        getrandom::fill(&mut secret).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        Ok(RequestGuard {
            token: hex::encode(secret),
            address,
            owners,
        })
    }

    /// Another site's name can be made to resolve to this machine. Any port will do, as a tunnel has its own.
    fn is_our_name(&self, host: &str) -> bool {
        if host.contains('@') {
            return false;
        }
        let Ok(authority) = host.parse::<Authority>() else {
            return false;
        };
        match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => ip.is_loopback() || ip == self.address || self.address.is_unspecified(),
            Err(_) => authority.host().eq_ignore_ascii_case("localhost"),
        }
    }

    pub fn check_origin(&self, request: &HttpRequest) -> Result<(), ApiError> {
        let host = header_text(request, header::HOST).unwrap_or_default();
        if !self.is_our_name(host) {
            let refusal = "The dashboard does not answer to this host name. Use the link that it printed.";
            return Err(ApiError::new(StatusCode::FORBIDDEN, refusal));
        }
        if let Some(origin) = request.headers().get(header::ORIGIN)
            && *origin != format!("http://{host}")
        {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "The dashboard takes no request from another site.",
            ));
        }
        Ok(())
    }

    /// Returns the owner of the request's token, and the token.
    pub fn check_token(&self, request: &HttpRequest) -> Result<(&str, &String), ApiError> {
        let link = Query::<TokenQuery>::from_query(request.query_string()).ok();
        let bearer = header_text(request, header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        let given = bearer
            .or(link.as_ref().map(|link| link.token.as_str()))
            .unwrap_or_default();
        let other_owners = self.owners.iter().map(|(owner, token)| (owner.as_str(), token));
        for (owner, token) in other_owners.chain([(LOCAL_OWNER, &self.token)]) {
            if given.as_bytes().ct_eq(token.as_bytes()).into() {
                return Ok((owner, token));
            }
        }
        let refusal =
            "This link's token is missing or out of date. Open the one that the dashboard printed at its start.";
        Err(ApiError::new(StatusCode::UNAUTHORIZED, refusal))
    }
}

fn header_text(request: &HttpRequest, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}
