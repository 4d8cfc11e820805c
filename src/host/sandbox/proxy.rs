//! An HTTP proxy on a Unix socket: an engine's only way out, to the hosts on its list and to its broker.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;

use super::bridge::BridgeConfig;
use super::broker::{self, Broker, IncomingRequest};
use super::hosts::{Host, Upstream};
use super::policy::{Network, PathRule, SandboxPolicy};

const SOCKET: &str = "proxy";
/// Where a launch finds that socket.
const SOCKET_INSIDE: &str = "/run/autocode/proxy";
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD: u64 = 64 << 10;
const MAX_REMEMBERED: usize = 50;

pub struct Proxy {
    shared: Arc<Shared>,
    /// A socket's path may be 108 bytes at most, so it is named through this open folder.
    folder: (File, PathBuf),
}

struct Shared {
    allowed: Vec<Host>,
    broker: Broker,
    refused: Mutex<BTreeSet<String>>,
    is_closed: AtomicBool,
}

impl Proxy {
    /// Starts one in `folder`, which the launch does not see, and shows its socket to the launch that `policy` is for.
    /// The orders are for the bridge inside.
    pub fn open_for(policy: &mut SandboxPolicy, folder: &Path, hosts: Vec<Host>) -> io::Result<(Proxy, BridgeConfig)> {
        Proxy::open_with(Broker::default(), policy, folder, hosts)
    }

    /// The same for an engine. Its other connections go through the same proxy of the user's as its broker's do.
    pub fn open_with(
        broker: Broker,
        policy: &mut SandboxPolicy,
        folder: &Path,
        hosts: Vec<Host>,
    ) -> io::Result<(Proxy, BridgeConfig)> {
        let mut orders = BridgeConfig::default();
        orders.socket = Some(SOCKET_INSIDE.into());
        orders.ports = hosts.iter().filter(|host| host.is_loopback()).filter_map(|host| host.port).collect();
        orders.ports.extend((!broker.routes.is_empty()).then_some(broker::PORT));
        orders.proxies_loopback =
            hosts.iter().any(|host| host.is_loopback() && host.port.is_none_or(|port| port < 1024));
        policy.set(SOCKET_INSIDE, PathRule::Read(folder.join(SOCKET)));
        policy.network = Network::Proxy(folder.join(SOCKET));
        Ok((Proxy::start(folder, hosts, broker)?, orders))
    }

    /// Listens on [`SOCKET`] in `folder`.
    fn start(folder: &Path, allowed: Vec<Host>, broker: Broker) -> io::Result<Proxy> {
        let shared = Arc::new(Shared { allowed, broker, refused: Mutex::default(), is_closed: AtomicBool::new(false) });
        let proxy = Proxy { shared: shared.clone(), folder: (File::open(folder)?, folder.into()) };
        let listener = UnixListener::bind(proxy.socket())?;
        thread::Builder::new().spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.is_closed.load(Ordering::Relaxed)).flatten() {
                if Arc::strong_count(&shared) < MAX_CONNECTIONS {
                    let shared = shared.clone();
                    thread::Builder::new().spawn(move || shared.serve(&client)).ok();
                }
            }
        })?;
        Ok(proxy)
    }

    fn socket(&self) -> PathBuf {
        let short = PathBuf::from(format!("/proc/self/fd/{}", self.folder.0.as_raw_fd()));
        if cfg!(target_os = "linux") { &short } else { &self.folder.1 }.join(SOCKET)
    }

    /// What it has refused, each as `--allow-host` takes it.
    pub fn refused(&self) -> BTreeSet<String> {
        self.shared.refused.lock().clone()
    }

    /// Stops accepting, which needs its socket to be still there.
    pub fn close(&self) {
        self.shared.is_closed.store(true, Ordering::Relaxed);
        UnixStream::connect(self.socket()).ok();
    }
}

/// A request's head, with what a server is to be sent of it.
struct Request {
    method: String,
    target: http::Uri,
    headers: String,
    /// `None` for a body that is sent in chunks.
    length: Option<u64>,
}

impl Request {
    fn for_broker(self) -> Option<IncomingRequest> {
        let pairs = self.headers.lines().filter_map(|line| line.split_once(": "));
        let headers = pairs.map(|(name, value)| Some((name.parse::<http::HeaderName>().ok()?, value.parse().ok()?)));
        let (method, headers) = (self.method.parse().ok()?, headers.collect::<Option<_>>()?);
        Some(IncomingRequest { method, target: self.target, headers, length: self.length })
    }
}

impl Shared {
    /// The bridge asks for a tunnel first. A client that uses the proxy for loopback too may not.
    fn serve_broker(&self, first: Request, mut reader: impl BufRead, mut client: &UnixStream) -> io::Result<()> {
        let mut request = Some(first);
        if request.as_ref().is_some_and(|request| request.method == "CONNECT") {
            client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
            request = read_request(&mut reader);
        }
        match request.and_then(Request::for_broker) {
            Some(request) => self.broker.serve(&request, reader, client),
            None => answer(client, "400 Bad Request", "This is not HTTP."),
        }
    }

    fn serve(&self, mut client: &UnixStream) -> io::Result<()> {
        let mut reader = BufReader::new(client);
        let Some((request, host)) =
            read_request(&mut reader).and_then(|one| Host::of(&one.target).map(|host| (one, host)))
        else {
            return answer(client, "400 Bad Request", "This is a proxy.");
        };
        if host.is_loopback() && host.port == Some(broker::PORT) && !self.broker.routes.is_empty() {
            return self.serve_broker(request, reader, client);
        }
        if !self.allowed.iter().any(|allowed| allowed.covers(&host)) {
            let mut refused = self.refused.lock();
            if refused.len() < MAX_REMEMBERED {
                refused.insert(host.to_string());
            }
            drop(refused);
            return answer(
                client,
                "403 Forbidden",
                &format!("autocode allows no connection to {host} (--allow-host)."),
            );
        }
        let is_tunnel = request.method == "CONNECT";
        let route = Upstream::for_host(&self.broker.connection_settings.proxies, &host, is_tunnel)
            .and_then(|upstream| Ok((upstream.as_ref().map_or(&host, |upstream| &upstream.host).connect()?, upstream)));
        let (mut server, upstream) = match route {
            Ok(route) => route,
            Err(error) => return answer(client, "502 Bad Gateway", &format!("autocode cannot reach {host}: {error}")),
        };
        let Request { method, target, headers, length } = request;
        let path = target.path_and_query().map_or("/", |path| path.as_str());
        let (name, port) = (target.host().unwrap_or_default(), host.port.unwrap_or(80));
        let mut body = u64::MAX;
        match upstream {
            None if is_tunnel => client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?,
            None => write!(server, "{method} {path} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n")?,
            Some(Upstream { credentials, .. }) if is_tunnel => {
                write!(server, "CONNECT {name}:{port} HTTP/1.1\r\nHost: {name}:{port}\r\n{credentials}\r\n")?;
                // Were it refused, what the client sends next would be a new request to the user's proxy.
                let head = read_head(&mut BufReader::with_capacity(1, &server));
                if head.split(' ').nth(1) != Some("200") {
                    let status = head.lines().next().unwrap_or_default();
                    return answer(client, "502 Bad Gateway", &format!("Your proxy refused {host}: {status}"));
                }
                client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
            }
            // Only this request may go on, since a second one could name another host.
            Some(Upstream { credentials, .. }) => {
                let Some(length) = length else { return answer(client, "411 Length Required", "") };
                body = length;
                write!(
                    server,
                    "{method} http://{name}:{port}{path} HTTP/1.1\r\n{headers}{credentials}Connection: close\r\n\r\n"
                )?;
            }
        }
        splice(reader.take(body).chain(Drained(client)), client, &server);
        Ok(())
    }
}

/// Reads to the end and yields nothing, so that a client's going away is still seen.
struct Drained<'a>(&'a UnixStream);

impl Read for Drained<'_> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        io::copy(&mut self.0, &mut io::sink()).map(|_| 0)
    }
}

fn read_head(reader: &mut impl BufRead) -> String {
    let lines = reader.take(MAX_HEAD).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    lines.map(|line| line + "\r\n").collect::<String>() + "\r\n"
}

fn read_request(reader: &mut impl BufRead) -> Option<Request> {
    let (head, mut room) = (read_head(reader), [httparse::EMPTY_HEADER; 128]);
    let mut parsed = httparse::Request::new(&mut room);
    parsed.parse(head.as_bytes()).ok().filter(|_| (head.len() as u64) < MAX_HEAD)?;
    let (mut headers, mut length) = (String::new(), Some(0));
    for header in parsed.headers.iter() {
        let (name, value) = (header.name.to_lowercase(), str::from_utf8(header.value).ok()?);
        match name.as_str() {
            "connection" | "proxy-connection" | "proxy-authorization" => continue,
            "content-length" if length == Some(0) && !headers.contains("content-length:") => {
                length = value.parse().ok()
            }
            "content-length" | "transfer-encoding" => length = None,
            _ => {}
        }
        headers += &format!("{name}: {value}\r\n");
    }
    Some(Request { method: parsed.method?.to_owned(), target: parsed.path?.parse().ok()?, headers, length })
}

fn answer(mut client: &UnixStream, status: &str, text: &str) -> io::Result<()> {
    write!(client, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}", text.len())
}

/// Copies both ways, and passes each side's end on to the other. `incoming` is what is read from `near`.
pub(super) fn splice(mut incoming: impl Read + Send, mut near: &UnixStream, mut far: &TcpStream) {
    far.set_nodelay(true).ok();
    thread::scope(|scope| {
        scope.spawn(move || {
            io::copy(&mut incoming, &mut far).ok();
            far.shutdown(Shutdown::Write).ok();
        });
        io::copy(&mut far, &mut near).ok();
        near.shutdown(Shutdown::Write).ok();
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_that_is_too_long_is_refused_and_not_cut() {
        let head = |size| format!("GET http://a/ HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(size));
        assert_eq!([60 << 10, 64 << 10].map(|size| read_request(&mut head(size).as_bytes()).is_some()), [true, false]);
    }

    #[test]
    fn fuzzed_requests_pass_on_no_header_of_the_proxys_and_no_second_request() {
        let post = "POST http://example.com:80/a?b HTTP/1.1\r\nContent-Length: 2\r\nProxy-Authorization: x\r\n\r\nhi";
        crate::fuzz::bytes(1, &[post, "CONNECT [::1]:443 HTTP/1.1\r\nHost: a\r\n\r\n"], |mut bytes| {
            let Some(Request { target, headers, .. }) = read_request(&mut bytes) else { return false };
            assert!(headers.lines().all(|line| line.contains(": ") && !line.starts_with("proxy-authorization:")));
            Host::of(&target).is_some()
        });
    }
}
