//! Starts a Redis server that keeps nothing, and names its variables.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use super::server::{RunningServer, ServerCommand, ServerPlace};
use crate::host::process::LaunchEnv;
use crate::host::process::cancel::CancelToken;
use crate::model::fault::Fault;
use crate::model::service::{ServerAddress, ServerKind};

const SOCKET: &str = "redis.sock";

pub fn find() -> Result<PathBuf, Fault> {
    let found = which::which("redis-server").or_else(|_| which::which("valkey-server"));
    found.map_err(|_| {
        Fault::service(
            "The service redis is not installed: neither redis-server nor valkey-server is on PATH.\n\
             Install it: sudo apt install redis-server"
                .to_owned(),
        )
    })
}

pub fn start(
    addresses: &[&ServerAddress],
    client: &LaunchEnv,
    dependant: &CancelToken,
    cancel_token: &CancelToken,
) -> Result<RunningServer, Fault> {
    let program = find()?;
    let place = ServerPlace::beside(client, &program, None)?;
    let options = [
        ["--port", "0"],
        ["--unixsocket", SOCKET],
        ["--unixsocketperm", "700"],
        ["--save", ""],
        ["--requirepass", password(addresses).unwrap_or_default()],
    ];
    let mut argv = vec![program.into_os_string()];
    argv.extend(options.concat().into_iter().map(Into::into));
    let command = ServerCommand {
        kind: ServerKind::Redis,
        place,
        argv,
        stdin: "/dev/null".into(),
        socket_name: SOCKET,
        greeting: greet,
    };
    RunningServer::start(command, dependant, cancel_token)
}

fn password<'a>(addresses: &[&'a ServerAddress]) -> Option<&'a str> {
    addresses.iter().find_map(|address| address.password.as_deref())
}

/// Any answer will do, since a server that wants a password is ready too.
fn greet(server: &mut UnixStream) -> io::Result<bool> {
    server.write_all(b"PING\r\n")?;
    Ok(server.read(&mut [0; 128])? > 0)
}

pub fn variables(addresses: &[&ServerAddress]) -> Vec<(&'static str, String)> {
    let port = addresses[0].port;
    let sign_in = password(addresses).map_or(String::new(), |password| format!(":{password}@"));
    vec![
        ("REDIS_URL", format!("redis://{sign_in}127.0.0.1:{port}")),
        ("REDIS_HOST", "127.0.0.1".to_owned()),
        ("REDIS_PORT", port.to_string()),
    ]
}
