//! The process inside a launch that starts its services, runs its program once they are ready, and watches them.

use std::ffi::OsString;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::splice::splice_to_socket;
use crate::host::fs::files::TailBuffer;
use crate::host::process::descendants::SERVICE_VARIABLE;

pub const SUBCOMMAND: &str = "__services";
/// The exit code that says that a service has failed. The program's own exit is never passed on as this.
pub const FAILED: u8 = 213;
/// The cause of that failure follows these words in the output.
pub const CAUSE_MARKER: &str = "autocode: a service failed: ";

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const READY_POLL: Duration = Duration::from_millis(20);
const WATCH_POLL: Duration = Duration::from_millis(250);
/// A command that exits with 0 may have left a daemon, which gets this long to listen.
const DAEMON_WAIT: Duration = Duration::from_secs(10);

/// What the runner tells the starter.
#[derive(Serialize, Deserialize)]
pub struct ServiceStarterConfig {
    /// The ports to listen on, each with the socket of the server that it leads to.
    pub relays: Vec<(u16, PathBuf)>,
    /// The commands to start, in order, each with the port at which it is ready.
    pub commands: Vec<(u16, String)>,
    /// The time for all of the commands to become ready.
    pub ready_limit: Duration,
    /// An agent goes on without a command that fails, since its task may be to mend that server.
    pub is_for_an_agent: bool,
}

impl ServiceStarterConfig {
    /// The command line that starts the starter. The caller adds the program to run.
    pub fn argv(&self, this_program: &Path) -> io::Result<Vec<OsString>> {
        let config = serde_json::to_string(self)?;
        Ok(vec![this_program.into(), SUBCOMMAND.into(), config.into()])
    }
}

/// Returns the program's exit code, or [`FAILED`]. Whatever is still running then is ended by the launch's reaper.
pub fn main(arguments: &[OsString], print: fn(&str)) -> io::Result<u8> {
    let [config, program, args @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let config: ServiceStarterConfig = serde_json::from_slice(config.as_encoded_bytes())?;
    let report = |cause: String| {
        print(&format!("\n{CAUSE_MARKER}{cause}"));
        Ok(FAILED)
    };
    for (port, socket) in &config.relays {
        if let Err(error) = relay(*port, socket) {
            return report(format!("Port {port} cannot be opened for its service: {error}."));
        }
    }
    let mut services = match start_commands(&config) {
        Ok(_) if config.is_for_an_agent => Vec::new(),
        Ok(services) => services,
        Err(cause) if config.is_for_an_agent => {
            print(&cause);
            Vec::new()
        }
        Err(cause) => return report(cause),
    };

    let spawned = Command::new(program).args(args).spawn();
    let mut child = spawned.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", program.display())))?;
    let (sender, ended) = bounded(1);
    thread::Builder::new().spawn(move || sender.send(child.wait()))?;
    loop {
        let status = ended.recv_timeout(WATCH_POLL).ok().transpose()?;
        for service in &mut services {
            if let Err(cause) = service.ensure_alive(status.is_some()) {
                return report(cause);
            }
        }
        if let Some(status) = status {
            let code = status
                .code()
                .or(status.signal().map(|signal| 128 + signal))
                .unwrap_or(1) as u8;
            return Ok(if code == FAILED { 1 } else { code });
        }
    }
}

/// Leads each connection to `port` to the server at `socket`.
fn relay(port: u16, socket: &Path) -> io::Result<()> {
    let [v4, v6] = LOOPBACK.map(|address| TcpListener::bind((address, port)));
    // Many containers have no IPv6.
    for listener in [Some(v4?), v6.ok()].into_iter().flatten() {
        let socket = socket.to_owned();
        thread::Builder::new().spawn(move || {
            for client in listener.incoming().flatten() {
                let socket = socket.clone();
                thread::Builder::new()
                    .spawn(move || splice_to_socket(&client, &socket))
                    .ok();
            }
        })?;
    }
    Ok(())
}

fn start_commands(config: &ServiceStarterConfig) -> Result<Vec<ServiceCommand>, String> {
    let mut waited = Duration::ZERO;
    let mut services = Vec::new();
    for (port, command) in &config.commands {
        let mut service = ServiceCommand::start(*port, command)
            .map_err(|error| format!("The service {port}={command} cannot be started: {error}."))?;
        service.wait_until_ready(&mut waited, config.ready_limit)?;
        services.push(service);
    }
    Ok(services)
}

/// The running command of one `PORT=COMMAND`.
struct ServiceCommand {
    port: u16,
    command: String,
    child: Child,
    output: Arc<Mutex<TailBuffer>>,
    /// Disconnects when all of the output has been read.
    output_closed: Receiver<()>,
}

impl ServiceCommand {
    fn start(port: u16, command: &str) -> io::Result<ServiceCommand> {
        let (mut reader, writer) = io::pipe()?;
        let child = Command::new("/bin/sh")
            .args(["-c", command])
            .env("PORT", port.to_string())
            .env(SERVICE_VARIABLE, port.to_string())
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()?;
        let output = Arc::new(Mutex::new(TailBuffer::new(8 << 10)));
        let (reading, output_closed) = bounded(0);
        let tail = output.clone();
        thread::Builder::new().spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                tail.lock().push(&buffer[..count]);
            }
            drop(reading);
        })?;
        Ok(ServiceCommand {
            port,
            command: command.to_owned(),
            child,
            output,
            output_closed,
        })
    }

    /// `waited` grows by the time that this takes.
    fn wait_until_ready(&mut self, waited: &mut Duration, limit: Duration) -> Result<(), String> {
        let mut last_running = *waited;
        let mut last_look = Instant::now();
        while !self.is_listening() {
            match self.child.try_wait().ok().flatten() {
                None => last_running = *waited,
                Some(status) if status.success() && *waited < last_running + DAEMON_WAIT => {}
                Some(status) => return Err(self.failure(&format!("ended before it was ready ({status})"))),
            }
            if *waited >= limit {
                let seconds = limit.as_secs_f64().ceil();
                return Err(self.failure(&format!(
                    "was not ready: its port accepted no connection in {seconds} s"
                )));
            }
            thread::sleep(READY_POLL);
            // A long gap is a time in which the launch was suspended.
            *waited += last_look.elapsed().min(Duration::from_secs(1));
            last_look = Instant::now();
        }
        Ok(())
    }

    /// A server whose command still runs is spared our connections until the last look.
    fn ensure_alive(&mut self, is_the_last_look: bool) -> Result<(), String> {
        let has_ended = self.child.try_wait().is_ok_and(|status| status.is_some());
        let is_gone = (has_ended || is_the_last_look) && !self.is_listening();
        match self.child.try_wait().ok().flatten() {
            Some(status) if is_gone || !status.success() => Err(self.failure(&format!("died in mid-check ({status})"))),
            _ if is_gone => Err(self.failure("died in mid-check: its port is closed")),
            _ => Ok(()),
        }
    }

    fn is_listening(&self) -> bool {
        LOOPBACK.into_iter().any(|address| {
            match TcpStream::connect_timeout(&(address, self.port).into(), Duration::from_secs(1)) {
                Ok(_) => true,
                // On loopback, only a listener whose queue is full keeps a client waiting.
                Err(error) => error.kind() == io::ErrorKind::TimedOut,
            }
        })
    }

    fn failure(&self, what: &str) -> String {
        self.output_closed.recv_timeout(WATCH_POLL).ok();
        let output = self.output.lock().excerpt();
        format!("The service {}={} {what}.\n{output}", self.port, self.command)
    }
}
