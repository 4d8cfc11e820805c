//! A request as it comes from the sandbox, and as it goes on to the service.

use anyhow::{Context, Result};
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

pub(super) const MAX_BODY: u64 = 64 << 20;

/// These headers are about one connection, and are not passed on to the next.
/// No reply is compressed, so that it can be read.
pub(super) const NOT_PASSED_ON: [&str; 11] = [
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "set-cookie",
    "te",
    "trailer",
    "transfer-encoding",
];

/// The head of a request from inside the sandbox.
pub(in crate::host::sandbox) struct IncomingRequest {
    pub method: Method,
    pub target: http::Uri,
    pub headers: HeaderMap,
    /// The body's length, or `None` for a body that is sent in chunks.
    pub length: Option<u64>,
}

/// A request on its way to the service.
pub struct BrokeredRequest<'a> {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: &'a [u8],
    /// The headers in which the engine had put the stand-in, each with the text that comes before a key there.
    pub(super) key_headers: Vec<(&'static str, &'static str)>,
}

impl BrokeredRequest<'_> {
    /// Puts the key wherever the engine had put the stand-in, unless the user has a header of their own there.
    pub fn put_key(&mut self, key: &str) -> Result<()> {
        for (name, prefix) in self.key_headers.clone() {
            if !key.is_empty() && !self.headers.contains_key(name) {
                self.set_header(name, &format!("{prefix}{key}"))?;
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
