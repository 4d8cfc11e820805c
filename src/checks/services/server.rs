//! Runs one server as a launch of its own, beside the check or the agent that uses it.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::host::fs::files::{self, TailBuffer};
use crate::host::fs::lock::FileLock;
use crate::host::process::cancel::CancelToken;
use crate::host::process::suspension::Stopwatch;
use crate::host::process::{LaunchEnv, LaunchExit, OutputReaderDecision, ProcessLaunch};
use crate::host::sandbox::policy::{NetworkAccess, SandboxPathRule};
use crate::host::secrets::environment::ProcessEnvironment;
use crate::model::fault::Fault;
use crate::model::service::ServerKind;

pub const READY_LIMIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const ANSWER_WAIT: Duration = Duration::from_secs(2);
const FOLDER_PREFIX: &str = "autocode-server-";
const OWN_FOLDER: &str = "own";
const LOCK: &str = "lock";

/// Greets a server in its own protocol, and says whether it is open for work.
pub type ServerGreeting = fn(&mut UnixStream) -> io::Result<bool>;

/// Where a server runs, and as whom.
pub struct ServerPlace {
    /// Its working folder is the server's own, and holds its socket.
    pub launch_env: LaunchEnv,
    pub env: ProcessEnvironment,
    pub user: Option<u32>,
    /// The server cannot write here. It is among the temporary files, since a socket's path must be short.
    folder: TempDir,
    _in_use: FileLock,
}

impl ServerPlace {
    /// A server can be made to read files and to run programs, so it sees no more than its `client` does, and `program`.
    pub fn beside(client: &LaunchEnv, program: &Path, user: Option<u32>) -> anyhow::Result<ServerPlace> {
        let temporary = std::env::temp_dir().canonicalize()?;
        remove_abandoned_folders(&temporary);
        let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir_in(temporary)?;
        let in_use = FileLock::wait(&folder.path().join(LOCK))?;
        fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
        let own_folder = folder.path().join(OWN_FOLDER);
        fs::create_dir(&own_folder)?;
        fs::set_permissions(&own_folder, Permissions::from_mode(0o700))?;
        if !client.has_namespaces() {
            chown(&own_folder, user, user)?;
        }
        let mut sandbox = client.sandbox.clone();
        if let Some(policy) = &mut sandbox {
            policy.network = NetworkAccess::Loopback;
            policy.show_program(program);
            policy.set(&own_folder, SandboxPathRule::Write(own_folder.clone()));
        }
        let env = ProcessEnvironment::inherited().without_credentials(&[] as &[&str]);
        Ok(ServerPlace {
            launch_env: LaunchEnv {
                dir: own_folder,
                sandbox,
                guard: PathBuf::new(),
                quota: client.quota,
            },
            env,
            user,
            folder,
            _in_use: in_use,
        })
    }

    /// A folder for the server's data. With namespaces it is in memory, and vanishes even if the runner is killed.
    pub fn data_folder(&self) -> PathBuf {
        if self.launch_env.has_namespaces() {
            "/tmp/data".into()
        } else {
            self.launch_env.dir.join("data")
        }
    }

    pub fn launch<'a>(&'a self, argv: Vec<OsString>, cancel_token: &'a CancelToken) -> ProcessLaunch<'a> {
        ProcessLaunch {
            user: self.user,
            ..ProcessLaunch::of(argv, &self.launch_env, self.env.clone(), cancel_token)
        }
    }
}

/// Removes the servers' folders that a killed runner of this user has left in `temporary`.
fn remove_abandoned_folders(temporary: &Path) {
    let user = nix::unistd::geteuid().as_raw();
    for entry in files::entries(temporary) {
        let folder = entry.path();
        // A folder that has no more than its lock file may be about to be locked.
        if entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)
            && entry
                .metadata()
                .is_ok_and(|found| found.is_dir() && found.uid() == user)
            && folder.join(OWN_FOLDER).exists()
            && FileLock::try_take(&folder.join(LOCK)).is_ok_and(|lock| lock.is_some())
        {
            files::remove(&folder).ok();
        }
    }
}

/// How to start a server, and how to tell that it is ready.
pub struct ServerCommand {
    pub kind: ServerKind,
    pub place: ServerPlace,
    pub argv: Vec<OsString>,
    pub stdin: PathBuf,
    /// The name of the socket that it makes in its working folder.
    pub socket_name: &'static str,
    pub greeting: ServerGreeting,
}

/// A server that has become ready. It is ended, and its data is removed, when this is dropped.
pub struct RunningServer {
    command: Arc<ServerCommand>,
    output: Arc<Mutex<TailBuffer>>,
    cancel_token: CancelToken,
    thread: Option<JoinHandle<io::Result<LaunchExit>>>,
}

impl RunningServer {
    /// Returns once the server is ready. Its end cancels `dependant`.
    pub fn start(
        command: ServerCommand,
        dependant: &CancelToken,
        cancel_token: &CancelToken,
    ) -> Result<RunningServer, Fault> {
        let mut server = RunningServer {
            command: Arc::new(command),
            output: Arc::new(Mutex::new(TailBuffer::new(8 << 10))),
            cancel_token: cancel_token.child(),
            thread: None,
        };
        server.thread = Some(server.spawn(dependant.clone())?);
        let own_socket = server.place().launch_env.dir.join(server.command.socket_name);
        let stopwatch = Stopwatch::start();
        while !server.greet(&own_socket).unwrap_or(false) {
            let has_ended = server.has_ended();
            cancel_token.ensure_not_cancelled()?;
            if has_ended {
                return Err(server.failure("ended before it was ready"));
            }
            if stopwatch.left_of(READY_LIMIT).is_none() {
                return Err(server.failure(&format!("was not ready in {} s", READY_LIMIT.as_secs())));
            }
            cancel_token.sleep(POLL_INTERVAL);
        }
        // A client could have the server replace its own socket with a link to any other. It cannot touch this one.
        fs::hard_link(own_socket, server.socket())?;
        Ok(server)
    }

    fn spawn(&self, dependant: CancelToken) -> io::Result<JoinHandle<io::Result<LaunchExit>>> {
        let command = self.command.clone();
        let output = self.output.clone();
        let cancel_token = self.cancel_token.clone();
        thread::Builder::new().spawn(move || {
            let launch = ProcessLaunch {
                stdin: &command.stdin,
                ..command.place.launch(command.argv.clone(), &cancel_token)
            };
            let exit = launch.run(|_, chunk| {
                output.lock().push(chunk);
                Ok(OutputReaderDecision::Continue)
            });
            dependant.cancel();
            exit
        })
    }

    pub fn place(&self) -> &ServerPlace {
        &self.command.place
    }

    pub fn socket(&self) -> PathBuf {
        self.place().folder.path().join("socket")
    }

    /// A client may end before the server that it has just shut down does, so the server is asked.
    pub fn ensure_alive(&mut self) -> Result<(), Fault> {
        let is_busy = |error: io::Error| matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut);
        if !self.has_ended() && self.greet(&self.socket()).unwrap_or_else(is_busy) {
            return Ok(());
        }
        Err(self.failure("died in mid-check"))
    }

    fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    fn greet(&self, socket: &Path) -> io::Result<bool> {
        let mut stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(ANSWER_WAIT))?;
        (self.command.greeting)(&mut stream)
    }

    fn stop(&mut self) -> Option<io::Result<LaunchExit>> {
        self.cancel_token.cancel();
        self.thread.take()?.join().ok()
    }

    fn failure(&mut self, what: &str) -> Fault {
        let ending = match self.stop() {
            Some(Err(error)) => format!(" ({error})"),
            Some(Ok(LaunchExit {
                excess: Some(excess), ..
            })) => format!(" ({excess})"),
            Some(Ok(LaunchExit { code: Some(code), .. })) => format!(" (exit {code})"),
            _ => String::new(),
        };
        let name = self.command.kind.name();
        let output = self.output.lock().excerpt();
        Fault::service(format!("The service {name} {what}{ending}.\n{output}"))
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        self.stop();
    }
}
