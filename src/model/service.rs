//! The servers that each check and each agent gets, as the `service` setting names them.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

use super::pasted_command::pasting_fault;
use super::scope::split;

const FORMS: &str = "Write postgres, redis, PORT=COMMAND, or a URL such as postgres://USER@localhost:PORT/DATABASE";

/// A server that the runner knows how to start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerKind {
    Postgres,
    Redis,
}

impl ServerKind {
    pub const ALL: [ServerKind; 2] = [ServerKind::Postgres, ServerKind::Redis];

    pub fn name(self) -> &'static str {
        match self {
            ServerKind::Postgres => "postgres",
            ServerKind::Redis => "redis",
        }
    }

    pub fn usual_port(self) -> u16 {
        match self {
            ServerKind::Postgres => 5432,
            ServerKind::Redis => 6379,
        }
    }
}

/// One value of the `service` setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Service {
    /// A server at its usual port, and at whatever addresses the project's files give for it.
    Named(ServerKind),
    At(ServerAddress),
    Command {
        port: u16,
        command: String,
    },
}

/// Where a project expects a server, and what it expects to find there.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerAddress {
    pub kind: ServerKind,
    pub port: u16,
    /// The `asyncpg` of `postgresql+asyncpg://`.
    pub driver: Option<String>,
    pub user: Option<String>,
    /// Only Redis has one, since PostgreSQL is made to accept any.
    pub password: Option<String>,
    pub database: Option<String>,
}

impl ServerAddress {
    pub fn usual(kind: ServerKind) -> ServerAddress {
        ServerAddress {
            kind,
            port: kind.usual_port(),
            driver: None,
            user: None,
            password: None,
            database: None,
        }
    }

    /// Reads all of `url` but its host.
    pub fn of(url: &Url) -> Result<ServerAddress, String> {
        let (scheme, driver) = url.scheme().split_once('+').unwrap_or((url.scheme(), ""));
        let kind = match scheme {
            "postgres" | "postgresql" => ServerKind::Postgres,
            "redis" => ServerKind::Redis,
            _ => return Err(FORMS.to_owned()),
        };
        let part = |text: &str| match text {
            "" => Ok(None),
            _ if is_a_plain_name(text) => Ok(Some(text.to_owned())),
            _ => Err("Its names may hold only letters, digits, dots, dashes and underscores, and 63 at most"),
        };
        let mut address = ServerAddress::usual(kind);
        address.port = url.port().unwrap_or(address.port);
        match kind {
            ServerKind::Postgres => {
                address.driver = part(driver)?;
                address.user = part(url.username())?;
                address.database = part(url.path().trim_matches('/'))?;
            }
            ServerKind::Redis => address.password = part(url.password().unwrap_or_default())?,
        }
        Ok(address)
    }
}

/// Whether `name` needs no escapes in SQL's double quotes or in a URL.
pub fn is_a_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    (1..=63).contains(&name.len()) && name.chars().all(is_plain)
}

/// Whether `path` is named like `compose.yaml` or `docker-compose.test.yml`.
pub fn is_a_compose_file(path: &str) -> bool {
    let name = split(path).1;
    name.contains("compose") && (name.ends_with(".yml") || name.ends_with(".yaml"))
}

pub fn is_on_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

impl Service {
    /// The error is a sentence without its full stop.
    pub fn parse(text: &str) -> Result<Service, String> {
        let text = text.trim();
        let service = match text.to_lowercase().as_str() {
            "postgres" | "postgresql" => Service::Named(ServerKind::Postgres),
            "redis" => Service::Named(ServerKind::Redis),
            _ if text.starts_with(|c: char| c.is_ascii_digit()) => Service::parse_command(text)?,
            _ => {
                let url = Url::parse(text).map_err(|_| FORMS)?;
                let address = ServerAddress::of(&url)?;
                if !is_on_loopback(&url) {
                    return Err("The runner starts this server itself, so its host must be localhost".to_owned());
                }
                Service::At(address)
            }
        };
        if service.port() < 1024 {
            return Err("Its port must be from 1024 to 65535".to_owned());
        }
        Ok(service)
    }

    fn parse_command(text: &str) -> Result<Service, String> {
        let (port, command) = text.split_once('=').ok_or(FORMS)?;
        let command = command.trim().to_owned();
        if command.is_empty() {
            return Err("Its command is empty".to_owned());
        }
        if let Some(why) = pasting_fault(&command) {
            return Err(format!("Its command cannot be right: {why}"));
        }
        let port = port.trim().parse().unwrap_or_default();
        Ok(Service::Command { port, command })
    }

    pub fn port(&self) -> u16 {
        match self {
            Service::Named(kind) => kind.usual_port(),
            Service::At(address) => address.port,
            Service::Command { port, .. } => *port,
        }
    }

    pub fn kind(&self) -> Option<ServerKind> {
        match self {
            Service::Named(kind) => Some(*kind),
            Service::At(address) => Some(address.kind),
            Service::Command { .. } => None,
        }
    }

    pub fn command(&self) -> Option<&String> {
        match self {
            Service::Command { command, .. } => Some(command),
            _ => None,
        }
    }

    /// Whether both want one port for different servers.
    pub fn clashes_with(&self, other: &Service) -> bool {
        self.port() == other.port() && (self.kind().is_none() || self.kind() != other.kind())
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let address = match self {
            Service::Named(kind) => return f.write_str(kind.name()),
            Service::Command { port, command } => return write!(f, "{port}={command}"),
            Service::At(address) => address,
        };
        let part = |before: &str, text: &Option<String>, after: &str| {
            text.as_ref()
                .map_or(String::new(), |text| format!("{before}{text}{after}"))
        };
        write!(
            f,
            "{}{}://{}{}localhost:{}{}",
            address.kind.name(),
            part("+", &address.driver, ""),
            part("", &address.user, "@"),
            part(":", &address.password, "@"),
            address.port,
            part("/", &address.database, ""),
        )
    }
}

impl TryFrom<String> for Service {
    type Error = String;

    fn try_from(text: String) -> Result<Service, String> {
        Service::parse(&text)
    }
}

impl From<Service> for String {
    fn from(service: Service) -> String {
        service.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::Service;

    #[test]
    fn each_form_is_stored_as_text_that_reads_back_the_same() {
        for (given, stored) in [
            (" PostgreSQL\r\n", "postgres"),
            ("redis", "redis"),
            ("8000 = A=b serve", "8000=A=b serve"),
            ("postgresql://a:p%40@127.0.0.1/b?x=y", "postgres://a@localhost:5432/b"),
            (
                "postgresql+asyncpg://localhost:5433",
                "postgres+asyncpg://localhost:5433",
            ),
            ("redis://:word@[::1]:6380/2", "redis://:word@localhost:6380"),
        ] {
            let service = Service::parse(given).unwrap();
            assert_eq!(service.to_string(), stored);
            assert_eq!(Service::parse(stored), Ok(service));
        }
    }

    #[test]
    fn what_is_no_service_is_refused_with_the_cause() {
        for (given, cause) in [
            ("mysql", "Write postgres, redis"),
            ("8000", "Write postgres, redis"),
            ("8000= ", "command is empty"),
            ("80=serve", "from 1024"),
            ("70000=serve", "from 1024"),
            ("postgres://db.example.com/shop", "must be localhost"),
            ("postgres://localhost/a\";DROP", "only letters"),
        ] {
            let error = Service::parse(given).unwrap_err();
            assert!(error.contains(cause), "{given}: {error}");
        }
    }
}
