//! Holds an engine's credentials outside its sandbox, and adds them to its requests for its model.
//!
//! The engine is given a base URL on [`PORT`] and a stand-in for its key. The launch's proxy hands each connection to
//! that port over to the broker, so nothing listens on the machine's own loopback.

mod permitted;
mod route;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use http::{HeaderMap, Method, Response, StatusCode};
use serde_json::json;
use ureq::Body;

use crate::host::net::http_client::ConnectionSettings;
use crate::host::secrets::redaction;
pub use route::{BrokerRoute, Credential, CredentialRefused, OutgoingRequest};

/// Below the range that the kernel hands out by itself.
pub const PORT: u16 = 28517;

const MAX_BODY: u64 = 64 << 20;
const MAX_ERROR: u64 = 1 << 20;

/// Each is about one connection, and is not passed on to the next. No reply is compressed, so that it can be read.
const NOT_PASSED_ON: [&str; 11] = [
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

/// Reads the replies that pass through, before the engine does.
pub trait ReplyMeter: Send + Sync {
    /// `json` is one event of a reply that is streamed, or the whole of one that is not.
    fn read(&self, reply: u64, json: &[u8], is_streamed: bool);
}

#[derive(Default)]
pub struct Broker {
    pub routes: Vec<BrokerRoute>,
    pub connection_settings: ConnectionSettings,
    /// Whether a request may ask the service to search or fetch from the web.
    pub allows_web: bool,
    pub meter: Option<Arc<dyn ReplyMeter>>,
}

/// The head of a request from inside the sandbox.
pub(super) struct IncomingRequest {
    pub method: Method,
    pub target: http::Uri,
    pub headers: HeaderMap,
    /// `None` for a body that is sent in chunks.
    pub length: Option<u64>,
}

/// The broker's own answer, in place of the service's.
struct Rejection(StatusCode, String);

/// Anthropic answers a revoked token with 403, and so does AWS keys that have expired. Any other 403 is about the request.
fn refuses_the_credential(response: &mut Response<Body>) -> bool {
    if response.status() != StatusCode::FORBIDDEN {
        return response.status() == StatusCode::UNAUTHORIZED;
    }
    let said = response.body_mut().with_config().limit(MAX_ERROR).read_to_string().unwrap_or_default();
    let is_spent = said.contains("revoked") || said.contains("expired");
    *response.body_mut() = Body::builder().data(said);
    is_spent
}

impl Broker {
    /// Answers one request. Its body is still to be read from `rest`.
    pub(super) fn serve(&self, request: &IncomingRequest, rest: impl Read, mut client: impl Write) -> io::Result<()> {
        match self.forward(request, rest) {
            Ok(response) => self.relay(response, client),
            Err(Rejection(status, message)) => {
                let error = json!({"code": status.as_u16(), "type": "autocode", "message": redaction::known(&message)});
                let text = json!({"type": "error", "error": error}).to_string();
                let headers = format!("Content-Type: application/json\r\nContent-Length: {}", text.len());
                client
                    .write_all(format!("HTTP/1.1 {status}\r\nConnection: close\r\n{headers}\r\n\r\n{text}").as_bytes())
            }
        }
    }

    fn forward(&self, request: &IncomingRequest, rest: impl Read) -> Result<Response<Body>, Rejection> {
        let reject = |status, message: &str| Rejection(status, message.to_owned());
        // It is read before any refusal, which a client that is still writing would take for a broken connection.
        let mut body = Vec::new();
        let length = request.length.ok_or_else(|| reject(StatusCode::LENGTH_REQUIRED, "State the body's length."))?;
        if rest.take(length.min(MAX_BODY)).read_to_end(&mut body).ok() != usize::try_from(length).ok() {
            return Err(reject(StatusCode::PAYLOAD_TOO_LARGE, "The body is cut short, or larger than 64 MiB."));
        }
        if request.headers.contains_key("upgrade") {
            // This status alone makes Codex turn from its WebSocket to HTTP at once.
            return Err(reject(StatusCode::UPGRADE_REQUIRED, "autocode passes on plain HTTP only."));
        }
        let fitting = self.routes.iter().filter_map(|route| Some((route, route.path_of(request)?)));
        let Some((route, path)) = fitting.min_by_key(|(_, path)| path.len()) else {
            return Err(reject(StatusCode::UNAUTHORIZED, "This is not the key that autocode gave out for this URL."));
        };
        if !route.more_paths.contains(&path) && !permitted::is_for_a_model(&request.method, path) {
            return Err(reject(StatusCode::FORBIDDEN, "autocode adds your credential only to requests for a model."));
        }
        if !self.allows_web {
            permitted::keeps_off_the_web(&request.headers, &body)
                .map_err(|why| Rejection(StatusCode::FORBIDDEN, why.to_owned()))?;
        }

        let secret = |refused| {
            let secret = route.credential.secret(refused);
            secret.map_err(|error| Rejection(StatusCode::UNAUTHORIZED, format!("{error:#}. Please sign in again.")))
        };
        let first = secret(None)?;
        let mut outcome = self.send(route, &first, route.outgoing(request, path, &body));
        let is_refused = match &mut outcome {
            Ok(response) => refuses_the_credential(response),
            Err(error) => error.is::<CredentialRefused>(),
        };
        if is_refused {
            let second = secret(Some(&first))?;
            if second != first {
                outcome = self.send(route, &second, route.outgoing(request, path, &body));
            }
        }
        outcome.map_err(|error| {
            let status =
                if error.is::<CredentialRefused>() { StatusCode::UNAUTHORIZED } else { StatusCode::BAD_GATEWAY };
            Rejection(status, format!("autocode cannot reach {}: {error:#}", route.authority()))
        })
    }

    fn send(&self, route: &BrokerRoute, secret: &str, mut request: OutgoingRequest) -> Result<Response<Body>> {
        redaction::remember(secret);
        route.credential.add(secret, &mut request)?;
        let OutgoingRequest { method, url, headers, body, .. } = request;
        let client = self.connection_settings.client_for(url.as_str())?;
        let (mut head, ()) = http::Request::builder().method(method).uri(url.as_str()).body(())?.into_parts();
        head.headers = headers;
        Ok(match head.method {
            Method::POST => client.run(http::Request::from_parts(head, body))?,
            _ => client.run(http::Request::from_parts(head, ()))?,
        })
    }

    /// Passes each piece on as it comes. The chunks let the engine tell a reply that was cut from a whole one.
    fn relay(&self, response: Response<Body>, mut client: impl Write) -> io::Result<()> {
        static REPLIES: AtomicU64 = AtomicU64::new(0);
        let (head, body) = response.into_parts();
        let mut text = format!("HTTP/1.1 {}\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n", head.status);
        for (name, value) in head.headers.iter().filter(|(name, _)| !NOT_PASSED_ON.contains(&name.as_str())) {
            text += &format!("{name}: {}\r\n", redaction::known(value.to_str().unwrap_or_default()));
        }
        client.write_all((text + "\r\n").as_bytes())?;
        let mut pass_on = |piece: &[u8]| match piece.len() {
            0 => Ok(()),
            length => client.write_all(&[format!("{length:x}\r\n").as_bytes(), piece, b"\r\n"].concat()),
        };

        let (mut body, mut piece) = (BufReader::new(body.into_reader()), Vec::new());
        if !head.status.is_success() {
            // A gateway may quote the key that it refuses.
            body.take(MAX_ERROR).read_to_end(&mut piece)?;
            pass_on(redaction::known(&String::from_utf8_lossy(&piece)).as_bytes())?;
        } else if let Some(meter) = &self.meter {
            let reply = REPLIES.fetch_add(1, Ordering::Relaxed);
            let kind = head.headers.get("content-type");
            if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
                while body.by_ref().take(MAX_BODY).read_until(b'\n', &mut piece)? > 0 {
                    if let Some(event) = piece.strip_prefix(b"data:") {
                        meter.read(reply, event, true);
                    }
                    pass_on(&piece)?;
                    piece.clear();
                }
            } else {
                body.take(MAX_BODY).read_to_end(&mut piece)?;
                meter.read(reply, &piece, false);
                pass_on(&piece)?;
            }
        } else {
            while let arrived @ [_, ..] = body.fill_buf()? {
                pass_on(arrived)?;
                let count = arrived.len();
                body.consume(count);
            }
        }
        client.write_all(b"0\r\n\r\n")
    }
}
