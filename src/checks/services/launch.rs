//! Starts the services of one launch, and says afterwards whether they lasted.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::server::{READY_LIMIT, RunningServer};
use super::{discovery, port_turns, postgres, redis};
use crate::checks::runner::CheckRunner;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::process::LaunchEnv;
use crate::host::process::cancel::CancelToken;
use crate::host::process::self_exec;
use crate::host::sandbox::hosts;
use crate::host::sandbox::policy::SandboxPathRule;
use crate::host::sandbox::service_starter::{self, ServiceStarterConfig};
use crate::host::secrets::environment::ProcessEnvironment;
use crate::host::secrets::redaction::redact;
use crate::model::fault::Fault;
use crate::model::ids::Revision;
use crate::model::receipt::Receipt;
use crate::model::service::{ServerAddress, ServerKind, Service};

/// Where a launch with mounts finds its servers' sockets.
const SOCKETS_INSIDE: &str = "/run/autocode/servers";

/// Who uses the services.
#[derive(Clone, Copy, PartialEq)]
pub enum ServiceClient {
    Check { time_limit: Option<Duration> },
    Agent,
}

/// The services of one launch. They end when this is dropped.
#[derive(Default)]
pub struct LaunchServices {
    /// What goes before the launch's program in its command line.
    pub prefix: Vec<OsString>,
    /// A check runs under this token, which the end of a server cancels.
    pub cancel_token: CancelToken,
    variables: Vec<(&'static str, String)>,
    has_postgres: bool,
    servers: Vec<RunningServer>,
    _port_locks: Vec<FileLock>,
}

impl CheckRunner {
    /// The services of the settings, with the project's own addresses in place of each name.
    pub(in crate::checks) fn services(&self) -> Result<&[Service]> {
        let resolve = || discovery::resolve(&self.settings.services, &self.repository, &self.trusted.tree);
        Ok(self.resolved_services.get_or_try_init(resolve)?)
    }

    /// Whether this port of a launch's loopback leads to a service, and so to nothing that a person has allowed.
    pub fn has_a_service_at(&self, port: u16) -> bool {
        self.services()
            .is_ok_and(|services| services.iter().any(|service| service.port() == port))
    }

    /// Fails unless this machine has each server that the settings name.
    pub(in crate::checks) fn ensure_servers_are_installed(&self) -> Result<(), Fault> {
        for kind in self.settings.services.iter().filter_map(Service::kind) {
            match kind {
                ServerKind::Postgres => postgres::find()?,
                ServerKind::Redis => redis::find()?,
            };
        }
        Ok(())
    }

    /// Fails unless a check of `revision` can have its services.
    pub fn try_services(&self, revision: &Revision, cancel_token: &CancelToken) -> Result<(), Fault> {
        if !self.settings.services.is_empty() {
            let outcome = self.run(&self.job(revision, ":"), &self.fresh_log("preflight")?, cancel_token)?;
            outcome.map_err(Fault::setup_failed)?;
        }
        Ok(())
    }

    /// Starts the servers, and opens `launch_env` to them. The commands start later, inside the launch.
    pub fn start_services(
        &self,
        launch_env: &mut LaunchEnv,
        client: ServiceClient,
        cancel_token: &CancelToken,
    ) -> Result<LaunchServices, Fault> {
        let mut started = LaunchServices {
            cancel_token: cancel_token.child(),
            _port_locks: self.take_machine_ports(launch_env, client, cancel_token)?,
            ..LaunchServices::default()
        };
        let services = self.services()?;
        if services.is_empty() {
            return Ok(started);
        }
        let mut routes = BTreeSet::new();
        for kind in ServerKind::ALL {
            let addresses = addresses_of(kind, services);
            if addresses.is_empty() {
                continue;
            }
            let socket = self.start_server(kind, &addresses, launch_env, &mut started, cancel_token)?;
            routes.extend(addresses.iter().map(|address| (address.port, socket.clone())));
        }
        let mut config = ServiceStarterConfig {
            relays: lead_ports(launch_env, routes),
            commands: Vec::new(),
            ready_limit: READY_LIMIT,
            is_for_an_agent: client == ServiceClient::Agent,
        };
        for service in services {
            if let Service::Command { port, command } = service {
                config.commands.push((*port, self.redirect(command, &launch_env.dir)));
            }
        }
        // A service that is never ready must be found out before its check is taken for a slow one.
        if let ServiceClient::Check {
            time_limit: Some(limit),
        } = client
        {
            config.ready_limit = READY_LIMIT.min(limit / 2);
        }
        started.prefix = config.argv(&self_exec::path_on_disk()?)?;
        Ok(started)
    }

    /// Adds a server to `started`, and returns its socket.
    fn start_server(
        &self,
        kind: ServerKind,
        addresses: &[&ServerAddress],
        client: &LaunchEnv,
        started: &mut LaunchServices,
        cancel_token: &CancelToken,
    ) -> Result<PathBuf, Fault> {
        if self.image.is_some() {
            return Err(Fault::service(format!(
                "The service {} is this machine's, which a verifier-image hides. Start the image's with PORT=COMMAND.",
                kind.name()
            )));
        }
        let server = match kind {
            ServerKind::Postgres => {
                started.has_postgres = true;
                started.variables.extend(postgres::variables(addresses));
                let archives = self.home.join("postgres");
                postgres::start(addresses, &archives, client, &started.cancel_token, cancel_token)?
            }
            ServerKind::Redis => {
                started.variables.extend(redis::variables(addresses));
                redis::start(addresses, client, &started.cancel_token, cancel_token)?
            }
        };
        let socket = server.socket();
        started.servers.push(server);
        Ok(socket)
    }

    /// Waits for the launch's turn at the ports of this machine that it will listen on or connect to.
    fn take_machine_ports(
        &self,
        launch_env: &LaunchEnv,
        client: ServiceClient,
        cancel_token: &CancelToken,
    ) -> Result<Vec<FileLock>, Fault> {
        let listens_on_the_machine = |service: &&Service| match service {
            Service::Command { .. } => !launch_env.has_namespaces(),
            _ => launch_env.sandbox.is_none(),
        };
        let listening: Vec<_> = self.services()?.iter().filter(listens_on_the_machine).collect();
        let mut ports: BTreeSet<_> = listening.iter().map(|service| service.port()).collect();
        if client != ServiceClient::Agent {
            ports.extend(self.shared_ports());
        }
        let state_folder = self.home.parent().unwrap_or(&self.home);
        let locks = port_turns::wait_for(&ports, state_folder, cancel_token)?;
        if listening.is_empty() {
            return Ok(locks);
        }
        let taken = hosts::listening_ports();
        match listening.iter().find(|service| taken.contains(&service.port())) {
            Some(service) => Err(Fault::service(format!(
                "The service {service} needs port {} of this machine, since only bubblewrap gives it a network of its \
                 own. Another program listens there. End that program, or give the service another port.",
                service.port()
            ))),
            None => Ok(locks),
        }
    }
}

fn addresses_of(kind: ServerKind, services: &[Service]) -> Vec<&ServerAddress> {
    let addresses = services.iter().filter_map(|service| match service {
        Service::At(address) => Some(address),
        _ => None,
    });
    addresses.filter(|address| address.kind == kind).collect()
}

/// Leads each port to its server's socket. Returns the routes that are left to the starter inside the launch.
fn lead_ports(launch_env: &mut LaunchEnv, routes: BTreeSet<(u16, PathBuf)>) -> Vec<(u16, PathBuf)> {
    let has_namespaces = launch_env.has_namespaces();
    let Some(policy) = &mut launch_env.sandbox else {
        return routes.into_iter().collect();
    };
    if !has_namespaces {
        policy.servers.extend(routes);
        return Vec::new();
    }
    let mut relays = Vec::new();
    for (port, socket) in routes {
        let inside = Path::new(SOCKETS_INSIDE).join(port.to_string());
        policy.set(&inside, SandboxPathRule::Read(socket));
        relays.push((port, inside));
    }
    relays
}

impl LaunchServices {
    /// For a launch that gets no services.
    pub fn none(cancel_token: &CancelToken) -> LaunchServices {
        LaunchServices {
            cancel_token: cancel_token.clone(),
            ..LaunchServices::default()
        }
    }

    /// Gives `env` with the variables that lead to the servers.
    pub fn environment(&self, mut env: ProcessEnvironment) -> ProcessEnvironment {
        if self.has_postgres {
            env = postgres::without_the_users_variables(env);
        }
        for (name, value) in &self.variables {
            env.set(name, value);
        }
        env
    }

    /// Fails if a service did not last as long as the check with this receipt, which then says nothing.
    pub fn ensure_they_lasted(mut self, receipt: &Receipt, run_dir: &Path) -> Result<(), Fault> {
        for server in &mut self.servers {
            server.ensure_alive()?;
        }
        if self.prefix.is_empty() || receipt.exit_code != Some(service_starter::FAILED.into()) {
            return Ok(());
        }
        let (end, _) = files::read_end(&run_dir.join(&receipt.log), 256 << 10)?;
        let end = String::from_utf8_lossy(&end);
        let cause = match end.rsplit_once(service_starter::CAUSE_MARKER) {
            Some((_, cause)) => redact(cause),
            None => format!("A service failed. The cause is in {}.", receipt.log),
        };
        Err(Fault::service(
            cause[..cause.floor_char_boundary(3000)].trim().to_owned(),
        ))
    }
}
