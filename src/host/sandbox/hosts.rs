//! Hosts as an allow-list names them, and the user's own proxy on the way to them.

use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;
use std::{env, fmt, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

const LOOPBACK: &str = "localhost";

/// The TCP ports on which something of this machine listens. Nothing is connected to in order to find out.
#[cfg(target_os = "linux")]
pub fn listening_ports() -> Vec<u16> {
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()]
        .into_iter()
        .flatten()
        .flatten();
    let listeners = sockets.filter(|socket| socket.state == procfs::net::TcpState::Listen);
    listeners.map(|socket| socket.local_address.port()).collect()
}

#[cfg(not(target_os = "linux"))]
pub fn listening_ports() -> Vec<u16> {
    Vec::new()
}

/// A host that a launch asks for, or a pattern of hosts on an allow-list.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPattern {
    /// The name is in lower case. `*.` stands for any subdomain.
    name: String,
    /// `None` stands for any port.
    pub port: Option<u16>,
}

impl HostPattern {
    /// Parses `example.com`, `*.example.com`, `localhost:5432` or a URL.
    pub fn parse(text: &str) -> Option<HostPattern> {
        let uri: Uri = text.trim().parse().ok()?;
        let has_port = uri.authority()?.as_str().rsplit(['@', ']']).next()?.contains(':');
        if has_port != uri.port().is_some() {
            return None;
        }
        HostPattern::of(&uri)
    }

    pub(super) fn of(uri: &Uri) -> Option<HostPattern> {
        let mut name = uri
            .host()?
            .trim_matches(['[', ']'])
            .trim_end_matches('.')
            .to_lowercase();
        let is_a_name = name
            .trim_start_matches("*.")
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if let Ok(address) = name.parse::<IpAddr>() {
            // One address has many spellings.
            name = address.to_string();
        } else if !is_a_name || name.is_empty() {
            return None;
        }
        if matches!(name.as_str(), "127.0.0.1" | "::1") {
            name = LOOPBACK.to_owned();
        }
        let default_port = uri
            .scheme_str()
            .map(|scheme| if matches!(scheme, "https" | "wss") { 443 } else { 80 });
        Some(HostPattern {
            name,
            port: uri.port_u16().or(default_port),
        })
    }

    pub fn is_loopback(&self) -> bool {
        self.name == LOOPBACK
    }

    pub fn covers(&self, other: &HostPattern) -> bool {
        let is_below = self
            .name
            .strip_prefix('*')
            .is_some_and(|domain| other.name.ends_with(domain));
        (self.name == other.name || is_below) && self.port.is_none_or(|port| other.port == Some(port))
    }

    pub(super) fn connect(&self) -> io::Result<TcpStream> {
        let addresses = (self.name.as_str(), self.port.unwrap_or(80)).to_socket_addrs()?;
        let mut last_error = io::ErrorKind::NotFound.into();
        for address in addresses {
            match TcpStream::connect_timeout(&address, Duration::from_secs(15)) {
                Ok(stream) => return Ok(stream),
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.name.parse() {
            Ok(IpAddr::V6(address)) => write!(f, "[{address}]")?,
            _ => f.write_str(&self.name)?,
        }
        if let Some(port) = self.port {
            write!(f, ":{port}")?;
        }
        Ok(())
    }
}

/// The user's own proxies, and the hosts that are reached without them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct UserProxySettings {
    plain: Option<String>,
    secure: Option<String>,
    exempt: String,
}

impl Default for UserProxySettings {
    /// The proxies that our environment names.
    fn default() -> UserProxySettings {
        UserProxySettings::named_by(|name| env::var(name).ok())
    }
}

impl UserProxySettings {
    /// The variables that name proxies, in lower case. Each is read in upper case too.
    pub const VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

    pub fn named_by(variable: impl Fn(&str) -> Option<String>) -> UserProxySettings {
        let if_set = |name: &str| variable(name).filter(|value| !value.is_empty());
        let [plain, secure, all, exempt] = Self::VARIABLES.map(|name| if_set(name).or(if_set(&name.to_uppercase())));
        UserProxySettings {
            plain: plain.or(all.clone()),
            secure: secure.or(all),
            exempt: exempt.unwrap_or_default(),
        }
    }

    pub fn url_for(&self, host: &HostPattern, is_secure: bool) -> Option<&str> {
        let mut entries = self.exempt.split(|c: char| c == ',' || c.is_whitespace());
        if host.is_loopback() || entries.any(|entry| exempts(entry, host)) {
            return None;
        }
        if is_secure {
            self.secure.as_deref()
        } else {
            self.plain.as_deref()
        }
    }
}

/// An entry of `no_proxy` is `*`, a range of addresses, an address, or a name that stands for its subdomains too.
fn exempts(entry: &str, host: &HostPattern) -> bool {
    if let Ok(range) = entry.parse::<IpNet>().or(entry.parse::<IpAddr>().map(IpNet::from)) {
        return host
            .name
            .parse::<IpAddr>()
            .is_ok_and(|address| range.contains(&address));
    }
    let name = entry.trim_start_matches(['*', '.']);
    let covers = |name: &str| HostPattern::parse(name).is_some_and(|exempt| exempt.covers(host));
    entry == "*" || (!name.is_empty() && (covers(name) || covers(&format!("*.{name}"))))
}

/// One of the user's proxies, with what a connection through it needs.
pub(super) struct UpstreamProxy {
    pub host: HostPattern,
    /// A header line, or nothing.
    pub credentials: String,
}

impl UpstreamProxy {
    pub fn for_host(
        proxies: &UserProxySettings,
        host: &HostPattern,
        is_tunnel: bool,
    ) -> io::Result<Option<UpstreamProxy>> {
        let Some(url) = proxies.url_for(host, is_tunnel) else {
            return Ok(None);
        };
        let unusable = || io::Error::other("only an http:// proxy can be used");
        let uri: Uri = url.parse().map_err(|_| unusable())?;
        if !matches!(uri.scheme_str(), None | Some("http")) {
            return Err(unusable());
        }
        let host = HostPattern::of(&uri).ok_or_else(unusable)?;
        let mut credentials = String::new();
        if let Some((user, _)) = uri
            .authority()
            .and_then(|authority| authority.as_str().rsplit_once('@'))
        {
            let token = BASE64_STANDARD.encode(percent_decode_str(user).collect::<Vec<_>>());
            credentials = format!("Proxy-Authorization: Basic {token}\r\n");
        }
        Ok(Some(UpstreamProxy { host, credentials }))
    }
}

#[cfg(test)]
mod tests {
    use super::{HostPattern, UserProxySettings};

    #[test]
    fn no_proxy_takes_ranges_and_is_parted_by_commas_or_spaces() {
        let exempt = "10.0.0.0/8 .corp.test,fd00::/8, 2001:db8::1\tone.test:8443,";
        let proxies =
            UserProxySettings::named_by(|name| Some(if name == "no_proxy" { exempt } else { "http://p" }.into()));
        let is_direct = |host: &&str| proxies.url_for(&HostPattern::parse(host).unwrap(), true).is_none();
        let direct = [
            "10.2.3.4:443",
            "a.corp.test:443",
            "[fd00::7]:443",
            "[2001:db8::1]:443",
            "one.test:8443",
        ];
        assert_eq!(direct.iter().find(|host| !is_direct(host)), None);
        assert_eq!(
            ["11.0.0.1:443", "notcorp.test:443", "one.test:443"]
                .into_iter()
                .find(is_direct),
            None
        );
    }

    #[test]
    fn an_entry_covers_its_own_host_and_no_lookalike() {
        let covers = |entry, asked| {
            HostPattern::parse(entry)
                .unwrap()
                .covers(&HostPattern::parse(asked).unwrap())
        };
        assert!(
            covers("https://API.example.com/v1", "api.example.com.:443")
                && covers("*.example.com", "a.b.example.com:80")
        );
        assert!(covers("http://127.0.0.1:8080", "[::1]:8080"));
        for asked in [
            "example.com:8443",
            "notexample.com:443",
            "example.com.evil.test:443",
            "example.com@evil.test:443",
        ] {
            assert!(
                !covers("https://example.com", asked) && !covers("*.example.com", asked),
                "{asked}"
            );
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        assert_eq!(
            ["", "*", "a b", "/path", "a:port", "a:99999", "a*b", "[::x]"].map(HostPattern::parse),
            [const { None }; 8]
        );
    }
}
