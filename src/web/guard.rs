//! Lets in only the person who holds the link, and only from the dashboard's own pages.
//!
//! The token is never a cookie: a browser would send that to every other server on the same machine.

use std::collections::BTreeMap;
use std::net::IpAddr;

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::http::uri::Authority;
use actix_web::middleware::Next;
use actix_web::web::{Data, Query};
use actix_web::{HttpMessage, HttpRequest};
use anyhow::{Result, anyhow};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::Site;
use super::problem::Problem;
use crate::jobs::investigate::work::service::LOCAL_OWNER;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CROSS_ORIGIN_RESOURCE_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Guard {
    pub token: String,
    address: IpAddr,
    owners: BTreeMap<String, String>,
}

/// What a page may show only to a request that had the token.
#[derive(Clone)]
pub struct Admitted {
    pub token: String,
    pub project: String,
    pub owner: String,
}

impl Admitted {
    pub fn of(request: &HttpRequest) -> Option<Admitted> {
        request.extensions().get().cloned()
    }
}

#[derive(Deserialize)]
struct Link {
    token: String,
}

impl Guard {
    pub fn new(address: IpAddr, owners: BTreeMap<String, String>) -> Result<Guard> {
        let mut secret = [0; 20];
        getrandom::fill(&mut secret).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        Ok(Guard { token: hex::encode(secret), address, owners })
    }

    /// Another site's name can be made to resolve to this machine. Any port will do, as a tunnel has its own.
    fn is_our_name(&self, host: &str) -> bool {
        let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else { return false };
        match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => ip.is_loopback() || ip == self.address || self.address.is_unspecified(),
            Err(_) => authority.host().eq_ignore_ascii_case("localhost"),
        }
    }

    fn check_place(&self, request: &HttpRequest) -> Result<(), Problem> {
        let host = text_of(request, header::HOST).unwrap_or_default();
        let refusal = match request.headers().get(header::ORIGIN) {
            _ if !self.is_our_name(host) => {
                "The dashboard does not answer to this host name. Use the link that it printed."
            }
            Some(origin) if *origin != format!("http://{host}") => "The dashboard takes no request from another site.",
            _ => return Ok(()),
        };
        Err(Problem::new(StatusCode::FORBIDDEN, refusal))
    }

    /// Returns its owner, and the token.
    fn check_token(&self, request: &HttpRequest) -> Result<(&str, &String), Problem> {
        let link = Query::<Link>::from_query(request.query_string()).ok();
        let bearer = text_of(request, header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        let given = bearer.or(link.as_ref().map(|link| link.token.as_str())).unwrap_or_default();
        let refusal =
            "This link's token is missing or out of date. Open the one that the dashboard printed at its start.";
        let mut known =
            self.owners.iter().map(|(owner, token)| (owner.as_str(), token)).chain([(LOCAL_OWNER, &self.token)]);
        let found = known.find(|(_, token)| given.as_bytes().ct_eq(token.as_bytes()).into());
        found.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, refusal))
    }
}

fn text_of(request: &HttpRequest, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

fn check(site: &Site, request: &HttpRequest) -> Result<(), Problem> {
    site.guard.check_place(request)?;
    // These are the same in every copy of the program, and the page that says "no" needs them.
    if super::pages::is_an_asset(request.path()) {
        return Ok(());
    }
    let (owner, token) = site.guard.check_token(request)?;
    let project = site.repository.root.file_name().unwrap_or_default().to_string_lossy().into_owned();
    request.extensions_mut().insert(Admitted { token: token.clone(), project, owner: owner.to_owned() });
    // A run can execute anything as the project's owner, so it is theirs alone.
    let is_theirs = owner == LOCAL_OWNER || super::investigations::covers(request.path());
    is_theirs.then_some(()).ok_or_else(|| Problem::not_found("There is nothing at this address."))
}

pub async fn admit(
    site: Data<Site>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<BoxBody>> {
    let mut response = match check(&site, request.request()) {
        Ok(()) => next.call(request).await?.map_into_boxed_body(),
        Err(problem) => {
            let refusal = problem.answer(request.request());
            request.into_response(refusal)
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}
