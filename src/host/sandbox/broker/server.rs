//! Answers a launch's request: checks it, sends it on with the real credential, and relays the reply.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use http::{HeaderMap, Method, Response, StatusCode};
use serde_json::json;
use ureq::Body;

use super::credential::CredentialError;
use super::permitted;
use super::request::{BrokeredRequest, IncomingRequest, MAX_BODY, NOT_PASSED_ON};
use super::route::BrokerRoute;
use crate::host::net::http_client::HttpClientSettings;
use crate::host::secrets::redaction;

const MAX_ERROR: u64 = 1 << 20;

/// Reads the replies that pass through, before the engine does.
pub trait ReplyUsageMeter: Send + Sync {
    /// `json` is one event of a reply that is streamed, or the whole of one that is not.
    fn read(&self, reply: u64, json: &[u8], is_streamed: bool);
}

/// Serves one launch's requests to its model, and adds the real credential to each.
#[derive(Default)]
pub struct Broker {
    pub routes: Vec<BrokerRoute>,
    pub connection_settings: HttpClientSettings,
    /// Whether a request may ask the service to search or fetch from the web.
    pub allows_web: bool,
    pub meter: Option<Arc<dyn ReplyUsageMeter>>,
}

/// The broker's own answer, in place of the service's.
struct BrokerRejection {
    status: StatusCode,
    message: String,
}

impl BrokerRejection {
    fn new(status: StatusCode, message: impl Into<String>) -> BrokerRejection {
        BrokerRejection {
            status,
            message: message.into(),
        }
    }

    fn write_to(&self, mut client: impl Write) -> io::Result<()> {
        let BrokerRejection { status, message } = self;
        let error = json!({"code": status.as_u16(), "type": "autocode", "message": redaction::known(message)});
        let text = json!({"type": "error", "error": error}).to_string();
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", text.len());
        client.write_all(format!("HTTP/1.1 {status}\r\nConnection: close\r\n{headers}\r\n\r\n{text}").as_bytes())
    }
}

/// Why a request got no response from the service.
enum BrokerSendError {
    /// The credential found out for itself that its secret is no good.
    CredentialRefused(anyhow::Error),
    Unreachable(anyhow::Error),
}

/// Anthropic answers a revoked token with 403, and so does AWS keys that have expired.
/// Any other 403 is about the request.
fn refuses_the_credential(response: &mut Response<Body>) -> bool {
    if response.status() != StatusCode::FORBIDDEN {
        return response.status() == StatusCode::UNAUTHORIZED;
    }
    let body = response
        .body_mut()
        .with_config()
        .limit(MAX_ERROR)
        .read_to_string()
        .unwrap_or_default();
    let is_spent = body.contains("revoked") || body.contains("expired");
    *response.body_mut() = Body::builder().data(body);
    is_spent
}

impl Broker {
    /// Answers one request. Its body is still to be read from `rest`.
    pub(in crate::host::sandbox) fn serve(
        &self,
        request: &IncomingRequest,
        rest: impl Read,
        client: impl Write,
    ) -> io::Result<()> {
        match self.forward(request, rest) {
            Ok(response) => self.relay(response, client),
            Err(rejection) => rejection.write_to(client),
        }
    }

    fn forward(&self, request: &IncomingRequest, rest: impl Read) -> Result<Response<Body>, BrokerRejection> {
        // The body is read before any refusal, which a client that is still writing would take for a broken connection.
        let body = read_body(request, rest)?;
        let (route, path) = self.permit(request, &body)?;

        let secret = |refused| {
            let secret = route.credential.secret(refused);
            secret.map_err(|error| {
                BrokerRejection::new(StatusCode::UNAUTHORIZED, format!("{error:#}. Please sign in again."))
            })
        };
        let first = secret(None)?;
        let mut outcome = self.send(route, &first, route.outgoing(request, path, &body));
        let is_refused = match &mut outcome {
            Ok(response) => refuses_the_credential(response),
            Err(BrokerSendError::CredentialRefused(_)) => true,
            Err(BrokerSendError::Unreachable(_)) => false,
        };
        if is_refused {
            let second = secret(Some(&first))?;
            if second != first {
                outcome = self.send(route, &second, route.outgoing(request, path, &body));
            }
        }
        outcome.map_err(|failure| {
            let (status, error) = match failure {
                BrokerSendError::CredentialRefused(error) => (StatusCode::UNAUTHORIZED, error),
                BrokerSendError::Unreachable(error) => (StatusCode::BAD_GATEWAY, error),
            };
            BrokerRejection::new(
                status,
                format!("autocode cannot reach {}: {error:#}", route.authority()),
            )
        })
    }

    /// Finds the request's route and its path below that endpoint, if the credential may be used for it.
    fn permit<'a>(
        &self,
        request: &'a IncomingRequest,
        body: &[u8],
    ) -> Result<(&BrokerRoute, &'a str), BrokerRejection> {
        if request.headers.contains_key("upgrade") {
            // This status alone makes Codex turn from its WebSocket to HTTP at once.
            return Err(BrokerRejection::new(
                StatusCode::UPGRADE_REQUIRED,
                "autocode passes on plain HTTP only.",
            ));
        }
        let fitting = self
            .routes
            .iter()
            .filter_map(|route| Some((route, route.path_of(request)?)));
        let Some((route, path)) = fitting.min_by_key(|(_, path)| path.len()) else {
            let message = "This is not the key that autocode gave out for this URL.";
            return Err(BrokerRejection::new(StatusCode::UNAUTHORIZED, message));
        };
        if !route.more_paths.contains(&path) && !permitted::is_for_a_model(&request.method, path) {
            let message = "autocode adds your credential only to requests for a model.";
            return Err(BrokerRejection::new(StatusCode::FORBIDDEN, message));
        }
        if !self.allows_web
            && let Err(reason) = permitted::keeps_off_the_web(&request.headers, body)
        {
            return Err(BrokerRejection::new(StatusCode::FORBIDDEN, reason));
        }
        Ok((route, path))
    }

    /// Adds the secret to the request, and sends it.
    fn send(
        &self,
        route: &BrokerRoute,
        secret: &str,
        mut request: BrokeredRequest,
    ) -> Result<Response<Body>, BrokerSendError> {
        redaction::remember(secret);
        match route.credential.add(secret, &mut request) {
            Ok(()) => self.call_service(request).map_err(BrokerSendError::Unreachable),
            Err(CredentialError::Refused) => Err(BrokerSendError::CredentialRefused(anyhow::anyhow!(
                "the sign-in was refused"
            ))),
            Err(CredentialError::Other(error)) => Err(BrokerSendError::Unreachable(error)),
        }
    }

    fn call_service(&self, request: BrokeredRequest) -> Result<Response<Body>> {
        let BrokeredRequest {
            method,
            url,
            headers,
            body,
            ..
        } = request;
        let client = self.connection_settings.client_for(url.as_str())?;
        let (mut head, ()) = http::Request::builder()
            .method(method)
            .uri(url.as_str())
            .body(())?
            .into_parts();
        head.headers = headers;
        let response = match head.method {
            Method::POST => client.run(http::Request::from_parts(head, body))?,
            _ => client.run(http::Request::from_parts(head, ()))?,
        };
        Ok(response)
    }

    /// Passes each piece on as it comes. The chunks let the engine tell a reply that was cut from a whole one.
    fn relay(&self, response: Response<Body>, mut client: impl Write) -> io::Result<()> {
        let (head, body) = response.into_parts();
        let mut text = format!(
            "HTTP/1.1 {}\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n",
            head.status
        );
        for (name, value) in head
            .headers
            .iter()
            .filter(|(name, _)| !NOT_PASSED_ON.contains(&name.as_str()))
        {
            text += &format!("{name}: {}\r\n", redaction::known(value.to_str().unwrap_or_default()));
        }
        client.write_all((text + "\r\n").as_bytes())?;

        let mut body = BufReader::new(body.into_reader());
        if !head.status.is_success() {
            // A gateway may quote the key that it refuses.
            let mut error = Vec::new();
            body.take(MAX_ERROR).read_to_end(&mut error)?;
            write_chunk(
                &mut client,
                redaction::known(&String::from_utf8_lossy(&error)).as_bytes(),
            )?;
        } else if let Some(meter) = &self.meter {
            relay_metered(meter.as_ref(), &head.headers, &mut body, &mut client)?;
        } else {
            while let arrived @ [_, ..] = body.fill_buf()? {
                write_chunk(&mut client, arrived)?;
                let count = arrived.len();
                body.consume(count);
            }
        }
        client.write_all(b"0\r\n\r\n")
    }
}

fn read_body(request: &IncomingRequest, rest: impl Read) -> Result<Vec<u8>, BrokerRejection> {
    let Some(length) = request.length else {
        return Err(BrokerRejection::new(
            StatusCode::LENGTH_REQUIRED,
            "State the body's length.",
        ));
    };
    let mut body = Vec::new();
    let read = rest.take(length.min(MAX_BODY)).read_to_end(&mut body);
    if read.ok() != usize::try_from(length).ok() {
        return Err(BrokerRejection::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "The body is cut short, or larger than 64 MiB.",
        ));
    }
    Ok(body)
}

/// Shows each event of a streamed reply, or the whole of any other, to the meter before the client gets it.
fn relay_metered(
    meter: &dyn ReplyUsageMeter,
    headers: &HeaderMap,
    mut body: impl BufRead,
    client: &mut impl Write,
) -> io::Result<()> {
    static REPLIES: AtomicU64 = AtomicU64::new(0);
    let reply = REPLIES.fetch_add(1, Ordering::Relaxed);
    let is_streamed = headers
        .get("content-type")
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    let mut piece = Vec::new();
    if !is_streamed {
        body.take(MAX_BODY).read_to_end(&mut piece)?;
        meter.read(reply, &piece, false);
        return write_chunk(client, &piece);
    }
    while body.by_ref().take(MAX_BODY).read_until(b'\n', &mut piece)? > 0 {
        if let Some(event) = piece.strip_prefix(b"data:") {
            meter.read(reply, event, true);
        }
        write_chunk(client, &piece)?;
        piece.clear();
    }
    Ok(())
}

fn write_chunk(client: &mut impl Write, piece: &[u8]) -> io::Result<()> {
    // An empty chunk would end the reply.
    if piece.is_empty() {
        return Ok(());
    }
    let size = format!("{:x}\r\n", piece.len());
    client.write_all(&[size.as_bytes(), piece, b"\r\n"].concat())
}
