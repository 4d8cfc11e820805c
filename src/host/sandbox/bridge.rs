//! The first process inside a sandbox. It sees that the sandbox is real, gives the launch its way to the proxy, and
//! only then starts the program.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use serde::{Deserialize, Serialize};

use super::bubblewrap::can_mount;
use super::splice::splice;

pub const SUBCOMMAND: &str = "__bridge";
pub(super) const BREACH: &str = "the sandbox failed its probe: ";
/// Where a launch with no network of its own finds the proxy.
/// Nothing listens there: Landlock's supervisor leads the way.
pub(super) const PROXY_PORT: u16 = 3127;
const NAMESPACES: [&str; 5] = ["user", "pid", "ipc", "uts", "net"];

/// What the runner tells the bridge: what to test about the sandbox, and how to reach the proxy.
#[derive(Default, Serialize, Deserialize)]
pub struct SandboxBridgeConfig {
    /// The runner's namespaces, each of which must differ inside. The list is empty where the sandbox has none.
    namespaces: Vec<PathBuf>,
    /// Paths that must not be readable inside.
    pub unseen: Vec<OsString>,
    /// Paths that must not be writable inside.
    pub unwritable: Vec<OsString>,
    /// The proxy's socket, as the launch sees it.
    pub socket: Option<OsString>,
    /// Clients go straight to an address on loopback, so each of these is led from ours to the machine's.
    pub ports: Vec<u16>,
    /// Every port of the machine's loopback is allowed, which only the proxy can offer.
    pub proxies_loopback: bool,
}

fn namespaces() -> Vec<PathBuf> {
    NAMESPACES
        .iter()
        .filter_map(|name| fs::read_link(format!("/proc/self/ns/{name}")).ok())
        .collect()
}

impl SandboxBridgeConfig {
    /// The command line that starts the bridge. The caller adds the program to run.
    pub fn argv(self, this_program: &Path) -> io::Result<Vec<OsString>> {
        let namespaces = if can_mount() { namespaces() } else { Vec::new() };
        let config = serde_json::to_string(&SandboxBridgeConfig { namespaces, ..self })?;
        Ok(vec![this_program.into(), SUBCOMMAND.into(), config.into()])
    }

    /// Tests the sandbox from inside, and describes the first thing that it fails to prevent.
    fn first_failed_check(&self) -> Option<String> {
        let shared = namespaces().into_iter().find(|ours| self.namespaces.contains(ours));
        let has_capabilities = has_capabilities();
        let readable = self.unseen.iter().find(|path| fs::File::open(path).is_ok());
        let writable = self.unwritable.iter().find(|path| is_writable(path.as_ref()));
        if let Some(namespace) = shared {
            return Some(format!("it shares {} with the runner", namespace.display()));
        }
        if has_capabilities {
            return Some("it has capabilities".into());
        }
        if let Some(path) = readable {
            return Some(format!("it can read {}", path.display()));
        }
        writable.map(|path| format!("it can write to {}", path.display()))
    }
}

fn has_capabilities() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("CapEff:"))
        .unwrap_or_default();
    mask.contains(|digit: char| digit.is_ascii_hexdigit() && digit != '0')
}

fn is_writable(path: &Path) -> bool {
    tempfile::tempfile_in(path).is_ok() || fs::File::options().append(true).open(path).is_ok()
}

/// The ports that lead to the proxy, if `command` starts with a bridge.
#[cfg(target_os = "linux")]
pub(super) fn forwarded_ports(command: &[OsString]) -> Vec<u16> {
    let [_, subcommand, config, ..] = command else {
        return Vec::new();
    };
    if subcommand != SUBCOMMAND {
        return Vec::new();
    }
    let Ok(config) = serde_json::from_slice::<SandboxBridgeConfig>(config.as_encoded_bytes()) else {
        return Vec::new();
    };
    let mut ports = config.ports;
    ports.push(PROXY_PORT);
    ports
}

/// Tests the sandbox, runs the program in it, and returns the program's exit code.
pub fn main(arguments: &[OsString]) -> io::Result<u8> {
    let [config, program, args @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let config: SandboxBridgeConfig = serde_json::from_slice(config.as_encoded_bytes())?;
    if let Some(breach) = config.first_failed_check() {
        return Err(io::Error::other(format!("{BREACH}{breach}")));
    }
    let mut command = Command::new(program);
    if let Some(socket) = config.socket.as_ref().map(Path::new) {
        let port = if config.namespaces.is_empty() {
            PROXY_PORT
        } else {
            listen(socket, &config.ports)?
        };
        let url = format!("http://127.0.0.1:{port}");
        let direct = if config.proxies_loopback {
            ""
        } else {
            "localhost,127.0.0.1,::1"
        };
        for (name, value) in [
            ("http_proxy", &*url),
            ("https_proxy", &url),
            ("all_proxy", &url),
            ("no_proxy", direct),
        ] {
            command.env(name, value).env(name.to_uppercase(), value);
        }
    }
    let ended = command.args(args).status();
    let ended = ended.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", program.display())))?;
    Ok(ended.code().or(ended.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Listens on the launch's own loopback, at each of `ports` and at one more for the proxy itself, which it returns.
fn listen(socket: &Path, ports: &[u16]) -> io::Result<u16> {
    for &port in ports {
        let listeners = [
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
            TcpListener::bind((Ipv6Addr::LOCALHOST, port)),
        ];
        for listener in listeners.into_iter().flatten() {
            relay(listener, socket, Some(port));
        }
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    relay(listener, socket, None);
    Ok(port)
}

/// Leads each connection to the proxy: as it is, or as a tunnel to one port of the machine's loopback.
fn relay(listener: TcpListener, socket: &Path, port: Option<u16>) {
    let socket = socket.to_owned();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let socket = socket.clone();
            thread::Builder::new()
                .spawn(move || connect_to_proxy(&client, &socket, port))
                .ok();
        }
    });
}

/// Joins one client to the proxy until both sides have ended. With a `port`, it asks for a tunnel to that first.
pub(super) fn connect_to_proxy(client: &TcpStream, socket: &Path, port: Option<u16>) -> io::Result<()> {
    let mut proxy = UnixStream::connect(socket)?;
    if let Some(port) = port {
        write!(proxy, "CONNECT localhost:{port} HTTP/1.1\r\n\r\n")?;
        // The head is read a byte at a time, so that none of what the server says first is read with it.
        let head: Vec<_> = BufReader::with_capacity(1, &proxy)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        if !head.first().is_some_and(|status| status.contains(" 200 ")) {
            return Ok(());
        }
    }
    splice(&proxy, &proxy, client);
    Ok(())
}
