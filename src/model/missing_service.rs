//! Tells from a test's failure that it wanted a server which `--service` provides.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::service::{ServerAddress, ServerKind, Service};

/// The server at whose usual port `output` found nothing, unless it is one of `given`.
pub fn not_running(output: &str, given: &[Service]) -> Option<ServerKind> {
    let names_its_port = |kind: &ServerKind| {
        let port = kind.usual_port().to_string();
        let mut complaints = output.lines().filter(|line| is_a_refusal(line));
        complaints.any(|line| line.split(|c: char| !c.is_ascii_digit()).any(|number| number == port))
    };
    let is_given = |kind: &ServerKind| given.iter().any(|service| service.port() == kind.usual_port());
    ServerKind::ALL
        .into_iter()
        .filter(|kind| !is_given(kind))
        .find(names_its_port)
}

fn is_a_refusal(line: &str) -> bool {
    let line = line.to_lowercase();
    let signs = ["refused", "connect call failed", "/.s.pgsql."];
    signs.iter().any(|sign| line.contains(sign))
}

/// The address with the user or the database that `output` says the given PostgreSQL lacks.
pub fn lacking_a_name(output: &str, given: &[Service]) -> Option<Service> {
    static LACK: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?:FATAL|error|Error|pq): +(database|role) "([A-Za-z0-9_.-]{1,63})" does not exist"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let server = given
        .iter()
        .find(|service| service.kind() == Some(ServerKind::Postgres))?;
    let found = LACK.captures(output)?;
    let name_of = |what: &str| (&found[1] == what).then(|| found[2].to_owned());
    let wanted = Service::At(ServerAddress {
        port: server.port(),
        user: name_of("role"),
        database: name_of("database"),
        ..ServerAddress::usual(ServerKind::Postgres)
    });
    (!given.contains(&wanted)).then_some(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clients_complaint_names_its_server_unless_that_is_given() {
        for (output, kind) in [
            (
                "connection to server at \"localhost\" (::1), port 5432 failed: Connection refused",
                ServerKind::Postgres,
            ),
            (
                "connection to server on socket \"/run/postgresql/.s.PGSQL.5432\" failed: No such file",
                ServerKind::Postgres,
            ),
            ("OSError: Connect call failed ('127.0.0.1', 5432)", ServerKind::Postgres),
            ("Error: connect ECONNREFUSED 127.0.0.1:6379", ServerKind::Redis),
            ("dial tcp [::1]:6379: connect: connection refused", ServerKind::Redis),
        ] {
            assert_eq!(not_running(output, &[]), Some(kind), "{output}");
            assert_eq!(not_running(output, &[Service::Named(kind)]), None);
        }
        assert_eq!(not_running("line 5432\nconnect ECONNREFUSED ::1:54321", &[]), None);
    }
}
