//! One endpoint that the broker leads to, and the credential that belongs to it.

use std::sync::Arc;

use anyhow::{Context, Result};
use http::{HeaderMap, HeaderName, HeaderValue};
use subtle::ConstantTimeEq;
use url::{Position, Url};

use super::credential::BrokerCredential;
use super::request::{BrokeredRequest, IncomingRequest, NOT_PASSED_ON};
use crate::host::secrets::redaction;

/// The broker's port on a launch's loopback. It is below the range that the kernel hands out by itself.
pub const PORT: u16 = 28517;

/// Where services take a key, and what comes before it there. A secret goes into no other header, because a service
/// may quote a header that it does not understand.
const KEY_HEADERS: [(&str, &str); 4] = [
    ("authorization", "Bearer "),
    ("x-api-key", ""),
    ("x-goog-api-key", ""),
    ("api-key", ""),
];

/// An endpoint that a launch may reach through the broker, with its credential and the stand-in for that.
#[derive(Clone)]
pub struct BrokerRoute {
    /// The service's URL. Its password and its query stay outside the sandbox.
    pub endpoint: Url,
    /// What the engine has in place of a key.
    pub stand_in: String,
    pub credential: Arc<dyn BrokerCredential>,
    /// The user's own headers for this endpoint, any of which may be a secret.
    pub headers: Vec<(String, String)>,
    /// The paths below the endpoint that may be asked for besides a model's.
    pub more_paths: Vec<&'static str>,
}

impl BrokerRoute {
    /// Makes a route with a new, random stand-in.
    pub fn new(endpoint: &str, credential: Arc<dyn BrokerCredential>) -> Result<BrokerRoute> {
        let endpoint = Url::parse(endpoint)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint.context("its model's endpoint is not an http:// or https:// URL")?;
        if let Some(password) = endpoint.password() {
            redaction::remember(password);
        }
        let mut random = [0; 16];
        getrandom::fill(&mut random)
            .ok()
            .context("no random bytes can be had")?;
        let stand_in = format!("autocode-stand-in-{}", hex::encode(random));
        Ok(BrokerRoute {
            endpoint,
            stand_in,
            credential,
            headers: Vec::new(),
            more_paths: Vec::new(),
        })
    }

    /// The URL that the engine is given.
    /// It holds the real host and path, from which a program may tell which service it is.
    pub fn base_url(&self) -> String {
        format!("http://127.0.0.1:{PORT}/{}", self.host_and_path())
    }

    /// The endpoint without its password and its query.
    pub fn public_url(&self) -> String {
        format!("{}://{}", self.endpoint.scheme(), self.host_and_path())
    }

    pub fn authority(&self) -> &str {
        &self.endpoint[Position::BeforeHost..Position::AfterPort]
    }

    fn host_and_path(&self) -> &str {
        self.endpoint[Position::BeforeHost..Position::AfterPath].trim_end_matches('/')
    }

    /// The path below the endpoint, if the request is for this route and has its stand-in.
    pub(super) fn path_of<'a>(&self, request: &'a IncomingRequest) -> Option<&'a str> {
        let path = request
            .target
            .path()
            .strip_prefix('/')?
            .strip_prefix(self.host_and_path())?;
        let is_for_this_route = path.starts_with('/') && !self.headers_with_stand_in(&request.headers).is_empty();
        is_for_this_route.then_some(path)
    }

    fn headers_with_stand_in(&self, headers: &HeaderMap) -> Vec<(&'static str, &'static str)> {
        let holds_it = |(name, prefix): &(&str, &str)| {
            let expected = format!("{prefix}{}", self.stand_in);
            headers
                .get(*name)
                .is_some_and(|value| value.as_bytes().ct_eq(expected.as_bytes()).into())
        };
        KEY_HEADERS.into_iter().filter(holds_it).collect()
    }

    pub(super) fn outgoing<'a>(&self, request: &IncomingRequest, path: &str, body: &'a [u8]) -> BrokeredRequest<'a> {
        let mut url = self.endpoint.clone();
        url.set_path(&format!("{}{path}", self.endpoint.path().trim_end_matches('/')));
        let queries: Vec<_> = self
            .endpoint
            .query()
            .into_iter()
            .chain(request.target.query())
            .collect();
        let query = queries.join("&");
        url.set_query(if query.is_empty() { None } else { Some(&query) });

        let mut headers = request.headers.clone();
        for name in NOT_PASSED_ON.into_iter().chain(KEY_HEADERS.map(|(name, _)| name)) {
            headers.remove(name);
        }
        for (name, value) in &self.headers {
            if let Ok(name) = HeaderName::try_from(name)
                && let Ok(value) = HeaderValue::try_from(value)
            {
                headers.insert(name, value);
            }
        }
        let key_headers = self.headers_with_stand_in(&request.headers);
        BrokeredRequest {
            method: request.method.clone(),
            url,
            headers,
            body,
            key_headers,
        }
    }
}
