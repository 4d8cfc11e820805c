//! An HTTP proxy on a Unix socket: an engine's only way out, to the hosts on its list and to its broker.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;

use super::bridge::SandboxBridgeConfig;
use super::broker::{self, Broker};
use super::hosts::{HostPattern, UpstreamProxy};
use super::policy::{NetworkAccess, SandboxPathRule, SandboxPolicy};
use super::proxy_request::{ProxyRequest, read_head, read_request};
use super::splice::splice;

const SOCKET: &str = "proxy";
/// Where a launch finds that socket.
const SOCKET_INSIDE: &str = "/run/autocode/proxy";
const MAX_CONNECTIONS: usize = 128;
const MAX_REMEMBERED: usize = 50;
const CONNECTED: &[u8] = b"HTTP/1.1 200 Connected\r\n\r\n";

/// The running proxy of one launch.
pub struct SandboxProxy {
    shared: Arc<SandboxProxyState>,
    /// A socket's path may be 108 bytes at most, so it is named through this open folder.
    open_folder: File,
    folder: PathBuf,
}

/// What the threads that serve the connections share.
struct SandboxProxyState {
    allowed: Vec<HostPattern>,
    broker: Broker,
    refused: Mutex<BTreeSet<String>>,
    is_closed: AtomicBool,
}

impl SandboxProxy {
    /// Starts a proxy in `folder`, which the launch does not see, and shows its socket to the launch that `policy` is
    /// for.
    /// The config is for the bridge inside.
    pub fn open_for(
        policy: &mut SandboxPolicy,
        folder: &Path,
        hosts: Vec<HostPattern>,
    ) -> io::Result<(SandboxProxy, SandboxBridgeConfig)> {
        SandboxProxy::open_with(Broker::default(), policy, folder, hosts)
    }

    /// Like [`SandboxProxy::open_for`], for an engine with a broker. Both go through the same proxy of the user's.
    pub fn open_with(
        broker: Broker,
        policy: &mut SandboxPolicy,
        folder: &Path,
        hosts: Vec<HostPattern>,
    ) -> io::Result<(SandboxProxy, SandboxBridgeConfig)> {
        let mut config = SandboxBridgeConfig::default();
        config.socket = Some(SOCKET_INSIDE.into());
        config.ports = hosts
            .iter()
            .filter(|host| host.is_loopback())
            .filter_map(|host| host.port)
            .collect();
        if !broker.routes.is_empty() {
            config.ports.push(broker::PORT);
        }
        config.proxies_loopback = hosts
            .iter()
            .any(|host| host.is_loopback() && host.port.is_none_or(|port| port < 1024));
        policy.set(SOCKET_INSIDE, SandboxPathRule::Read(folder.join(SOCKET)));
        policy.network = NetworkAccess::Proxy(folder.join(SOCKET));
        let proxy = SandboxProxy::start(folder, hosts, broker)?;
        Ok((proxy, config))
    }

    /// Listens on [`SOCKET`] in `folder`.
    fn start(folder: &Path, allowed: Vec<HostPattern>, broker: Broker) -> io::Result<SandboxProxy> {
        let shared = Arc::new(SandboxProxyState {
            allowed,
            broker,
            refused: Mutex::default(),
            is_closed: AtomicBool::new(false),
        });
        let proxy = SandboxProxy {
            shared: shared.clone(),
            open_folder: File::open(folder)?,
            folder: folder.into(),
        };
        let listener = UnixListener::bind(proxy.socket())?;
        thread::Builder::new().spawn(move || {
            for client in listener.incoming() {
                if shared.is_closed.load(Ordering::Relaxed) {
                    break;
                }
                let Ok(client) = client else { continue };
                if Arc::strong_count(&shared) < MAX_CONNECTIONS {
                    let shared = shared.clone();
                    thread::Builder::new().spawn(move || shared.serve(&client)).ok();
                }
            }
        })?;
        Ok(proxy)
    }

    fn socket(&self) -> PathBuf {
        if cfg!(target_os = "linux") {
            PathBuf::from(format!("/proc/self/fd/{}", self.open_folder.as_raw_fd())).join(SOCKET)
        } else {
            self.folder.join(SOCKET)
        }
    }

    /// The hosts that the proxy has refused, each as `--allow-host` takes it.
    pub fn refused(&self) -> BTreeSet<String> {
        self.shared.refused.lock().clone()
    }

    /// Stops accepting connections. The socket must still be there, since a connection to it wakes the listener.
    pub fn close(&self) {
        self.shared.is_closed.store(true, Ordering::Relaxed);
        UnixStream::connect(self.socket()).ok();
    }
}

impl SandboxProxyState {
    /// The bridge asks for a tunnel first. A client that uses the proxy for loopback too may not.
    fn serve_broker(&self, first: ProxyRequest, mut reader: impl BufRead, mut client: &UnixStream) -> io::Result<()> {
        let request = if first.is_connect() {
            client.write_all(CONNECTED)?;
            read_request(&mut reader)
        } else {
            Some(first)
        };
        match request.and_then(ProxyRequest::for_broker) {
            Some(request) => self.broker.serve(&request, reader, client),
            None => answer(client, "400 Bad Request", "This is not HTTP."),
        }
    }

    fn serve(&self, client: &UnixStream) -> io::Result<()> {
        let mut reader = BufReader::new(client);
        let request = read_request(&mut reader);
        let host = request.as_ref().and_then(|request| HostPattern::of(&request.target));
        let Some((request, host)) = request.zip(host) else {
            return answer(client, "400 Bad Request", "This is a proxy.");
        };
        if host.is_loopback() && host.port == Some(broker::PORT) && !self.broker.routes.is_empty() {
            return self.serve_broker(request, reader, client);
        }
        if !self.allowed.iter().any(|allowed| allowed.covers(&host)) {
            self.remember_refusal(&host);
            let message = format!("autocode allows no connection to {host} (--allow-host).");
            return answer(client, "403 Forbidden", &message);
        }
        self.forward(request, &host, reader, client)
    }

    fn remember_refusal(&self, host: &HostPattern) {
        let mut refused = self.refused.lock();
        if refused.len() < MAX_REMEMBERED {
            refused.insert(host.to_string());
        }
    }

    /// Connects to `host`, or to the user's proxy for it, which is then returned too.
    fn connect(&self, host: &HostPattern, is_tunnel: bool) -> io::Result<(TcpStream, Option<UpstreamProxy>)> {
        let upstream = UpstreamProxy::for_host(&self.broker.connection_settings.proxies, host, is_tunnel)?;
        let server = match &upstream {
            Some(upstream) => upstream.host.connect()?,
            None => host.connect()?,
        };
        Ok((server, upstream))
    }

    /// Passes a request for an allowed host on, and then copies both ways until both sides have ended.
    fn forward(
        &self,
        request: ProxyRequest,
        host: &HostPattern,
        reader: impl Read + Send,
        mut client: &UnixStream,
    ) -> io::Result<()> {
        let is_tunnel = request.is_connect();
        let (mut server, upstream) = match self.connect(host, is_tunnel) {
            Ok(connection) => connection,
            Err(error) => {
                return answer(
                    client,
                    "502 Bad Gateway",
                    &format!("autocode cannot reach {host}: {error}"),
                );
            }
        };
        let ProxyRequest {
            method,
            target,
            headers,
            length,
        } = request;
        let path = target.path_and_query().map_or("/", |path| path.as_str());
        let name = target.host().unwrap_or_default();
        let port = host.port.unwrap_or(80);
        let mut body_limit = u64::MAX;
        match upstream {
            None if is_tunnel => client.write_all(CONNECTED)?,
            None => write!(server, "{method} {path} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n")?,
            Some(UpstreamProxy { credentials, .. }) if is_tunnel => {
                write!(
                    server,
                    "CONNECT {name}:{port} HTTP/1.1\r\nHost: {name}:{port}\r\n{credentials}\r\n"
                )?;
                // Were it refused, what the client sends next would be a new request to the user's proxy.
                let head = read_head(&mut BufReader::with_capacity(1, &server));
                if head.split(' ').nth(1) != Some("200") {
                    let status = head.lines().next().unwrap_or_default();
                    return answer(
                        client,
                        "502 Bad Gateway",
                        &format!("Your proxy refused {host}: {status}"),
                    );
                }
                client.write_all(CONNECTED)?;
            }
            // Only this request may go on, since a second one could name another host.
            Some(UpstreamProxy { credentials, .. }) => {
                let Some(length) = length else {
                    return answer(client, "411 Length Required", "");
                };
                body_limit = length;
                write!(
                    server,
                    "{method} http://{name}:{port}{path} HTTP/1.1\r\n{headers}{credentials}Connection: close\r\n\r\n"
                )?;
            }
        }
        splice(reader.take(body_limit).chain(DiscardingReader(client)), client, &server);
        Ok(())
    }
}

/// Reads to the end and yields nothing, so that a client's going away is still seen.
struct DiscardingReader<'a>(&'a UnixStream);

impl Read for DiscardingReader<'_> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        io::copy(&mut self.0, &mut io::sink())?;
        Ok(0)
    }
}

fn answer(mut client: &UnixStream, status: &str, text: &str) -> io::Result<()> {
    write!(
        client,
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}",
        text.len()
    )
}
