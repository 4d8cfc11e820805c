//! One endpoint that the broker leads to, and the credential that belongs to it.

use std::sync::Arc;

use anyhow::{Context, Result};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use subtle::ConstantTimeEq;
use url::{Position, Url};

use super::{IncomingRequest, NOT_PASSED_ON, PORT};
use crate::host::secrets::redaction;

/// Where services take a key, and what comes before it there. A secret goes into no other header, because a service
/// may quote a header that it does not understand.
const KEY_HEADERS: [(&str, &str); 4] =
    [("authorization", "Bearer "), ("x-api-key", ""), ("x-goog-api-key", ""), ("api-key", "")];

pub trait Credential: Send + Sync {
    /// `refused` is a secret that the service has just turned down. To give it again says that there is no other.
    fn secret(&self, refused: Option<&str>) -> Result<String>;

    fn add(&self, secret: &str, request: &mut OutgoingRequest) -> Result<()> {
        request.put_key(secret)
    }
}

/// A key that never changes. An empty one is for an endpoint that takes none.
impl Credential for String {
    fn secret(&self, _refused: Option<&str>) -> Result<String> {
        Ok(self.clone())
    }
}

/// What [`Credential::add`] fails with if a question of its own shows that the secret is no good.
#[derive(Debug, thiserror::Error)]
#[error("the sign-in was refused")]
pub struct CredentialRefused;

#[derive(Clone)]
pub struct BrokerRoute {
    /// Its password and its query stay outside the sandbox.
    pub endpoint: Url,
    /// What the engine has in place of a key.
    pub stand_in: String,
    pub credential: Arc<dyn Credential>,
    /// The user's own headers for this endpoint, any of which may be a secret.
    pub headers: Vec<(String, String)>,
    /// Below the endpoint, what may be asked for besides a model.
    pub more_paths: Vec<&'static str>,
}

impl BrokerRoute {
    /// Each has a new stand-in.
    pub fn new(endpoint: &str, credential: Arc<dyn Credential>) -> Result<BrokerRoute> {
        let endpoint = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint.context("its model's endpoint is not an http:// or https:// URL")?;
        endpoint.password().into_iter().for_each(redaction::remember);
        let mut random = [0; 16];
        getrandom::fill(&mut random).ok().context("no random bytes can be had")?;
        let stand_in = format!("autocode-stand-in-{}", hex::encode(random));
        Ok(BrokerRoute { endpoint, stand_in, credential, headers: Vec::new(), more_paths: Vec::new() })
    }

    /// What the engine is given. It holds the real host and path, from which a program may tell which service it is.
    pub fn base_url(&self) -> String {
        format!("http://127.0.0.1:{PORT}/{}", self.place())
    }

    /// The endpoint without its password and its query.
    pub fn public_url(&self) -> String {
        format!("{}://{}", self.endpoint.scheme(), self.place())
    }

    pub fn authority(&self) -> &str {
        &self.endpoint[Position::BeforeHost..Position::AfterPort]
    }

    fn place(&self) -> &str {
        self.endpoint[Position::BeforeHost..Position::AfterPath].trim_end_matches('/')
    }

    /// The path below the endpoint, if the request is for this route and has its stand-in.
    pub(super) fn path_of<'a>(&self, request: &'a IncomingRequest) -> Option<&'a str> {
        let path = request.target.path().strip_prefix('/')?.strip_prefix(self.place())?;
        (path.starts_with('/') && !self.places_of_stand_in(&request.headers).is_empty()).then_some(path)
    }

    fn places_of_stand_in(&self, headers: &HeaderMap) -> Vec<(&'static str, &'static str)> {
        let holds_it = |(name, lead): &(&str, &str)| {
            let expected = format!("{lead}{}", self.stand_in);
            headers.get(*name).is_some_and(|value| value.as_bytes().ct_eq(expected.as_bytes()).into())
        };
        KEY_HEADERS.into_iter().filter(holds_it).collect()
    }

    pub(super) fn outgoing<'a>(&self, request: &IncomingRequest, path: &str, body: &'a [u8]) -> OutgoingRequest<'a> {
        let mut url = self.endpoint.clone();
        url.set_path(&format!("{}{path}", self.endpoint.path().trim_end_matches('/')));
        let queries: Vec<_> = self.endpoint.query().into_iter().chain(request.target.query()).collect();
        url.set_query(Some(queries.join("&")).filter(|query| !query.is_empty()).as_deref());

        let mut headers = request.headers.clone();
        for name in NOT_PASSED_ON.into_iter().chain(KEY_HEADERS.map(|(name, _)| name)) {
            headers.remove(name);
        }
        for (name, value) in &self.headers {
            if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                headers.insert(name, value);
            }
        }
        let key_headers = self.places_of_stand_in(&request.headers);
        OutgoingRequest { method: request.method.clone(), url, headers, body, key_headers }
    }
}

/// A request on its way to the service.
pub struct OutgoingRequest<'a> {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: &'a [u8],
    key_headers: Vec<(&'static str, &'static str)>,
}

impl OutgoingRequest<'_> {
    /// Puts it wherever the engine had put the stand-in, unless the user has a header of their own there.
    pub fn put_key(&mut self, key: &str) -> Result<()> {
        for (name, lead) in self.key_headers.clone() {
            if !key.is_empty() && !self.headers.contains_key(name) {
                self.set_header(name, &format!("{lead}{key}"))?;
            }
        }
        Ok(())
    }

    pub fn set_header(&mut self, name: &'static str, value: &str) -> Result<()> {
        let value = HeaderValue::try_from(value).with_context(|| format!("the value for {name} is not one line"))?;
        self.headers.insert(name, value);
        Ok(())
    }
}
