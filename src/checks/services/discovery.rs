//! Finds the ports, users and databases that a project's files expect its servers to have.
//!
//! They are read from the source as it was before the change, so that a change cannot give itself a database.

use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;
use url::Url;

use crate::git::repository::Repository;
use crate::model::ci_workflow;
use crate::model::ids::TreeId;
use crate::model::scope::split;
use crate::model::service::{ServerAddress, ServerKind, Service, is_a_compose_file, is_a_plain_name, is_on_loopback};

/// Each database is a copy of some 7 MiB, for every launch.
const MAX_DATABASES: usize = 6;
const MAX_ADDRESSES: usize = 32;
/// A key counts as PostgreSQL's if a line this near to it is about PostgreSQL.
const NEAR_LINES: usize = 6;
const WORTH_READING: &str = "[Pp]ostgres|POSTGRES|psycopg|dbname|5432|6379|redis://";
const SOURCE_ENDINGS: &str = "py js mjs cjs ts mts go rs java kt rb php ex exs cs";
const PROSE_ENDINGS: &str = "md mdx rst txt adoc html";
/// A test of the error for a name that does not exist picks such a word for it.
const MEANT_TO_BE_MISSING: &str = "exist missing invalid unknown wrong bad fake bogus nope nosuch no_such no-such";

/// Gives `services` with the addresses in `tree` in place of each name.
pub fn resolve(services: &[Service], repository: &Repository, tree: &TreeId) -> Result<Vec<Service>> {
    let (named, mut resolved): (Vec<_>, Vec<_>) = services
        .iter()
        .cloned()
        .partition(|service| matches!(service, Service::Named(_)));
    if named.is_empty() {
        return Ok(resolved);
    }
    let mut found = addresses_in(&files_about_servers(repository, tree)?);
    let creators = |pattern| -> Result<bool> {
        let paths = repository.grep(tree, pattern, "*")?;
        Ok(paths.iter().any(|path| has_ending(path, SOURCE_ENDINGS)))
    };
    // Code that makes its own would fail on finding them there, or else pass without having made them.
    let makes_databases = creators("CREATE DATABASE|create database|create_database|createdb")?;
    let makes_users = creators("CREATE (ROLE|USER) |create (role|user) [^ ]+ (with|password|login)")?;
    for address in &mut found.hard_coded {
        address
            .database
            .take_if(|name| makes_databases || is_meant_to_be_missing(name));
        address.user.take_if(|name| makes_users || is_meant_to_be_missing(name));
    }
    let kinds: Vec<_> = named.iter().filter_map(Service::kind).collect();
    let mut databases = Vec::new();
    let mut addresses = found.declared;
    addresses.extend(kinds.iter().copied().map(ServerAddress::usual));
    addresses.extend(found.hard_coded);
    for mut address in addresses.into_iter().filter(|address| kinds.contains(&address.kind)) {
        if let Some(name) = &address.database
            && !databases.contains(name)
        {
            databases.push(name.clone());
        }
        if databases.len() > MAX_DATABASES {
            address.database = None;
        }
        let is_usual = address == ServerAddress::usual(address.kind);
        let service = Service::At(address);
        let is_usable = service.port() >= 1024 && (is_usual || resolved.len() < MAX_ADDRESSES);
        let is_taken = |other: &Service| *other == service || other.clashes_with(&service);
        if is_usable && !resolved.iter().any(is_taken) && !named.iter().any(is_taken) {
            resolved.push(service);
        }
    }
    Ok(resolved)
}

/// The path and the text of each file that may say where a server is.
fn files_about_servers(repository: &Repository, tree: &TreeId) -> Result<Vec<(String, String)>> {
    let wanted = repository.grep(tree, WORTH_READING, "*")?;
    let (paths, entries): (Vec<_>, Vec<_>) = repository
        .files(tree)?
        .filter(|(path, _)| wanted.contains(path) && !has_ending(path, PROSE_ENDINGS))
        .unzip();
    let contents = repository.contents(&entries.iter().collect::<Vec<_>>())?;
    let texts = contents.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    Ok(paths.into_iter().zip(texts).collect())
}

#[derive(Default)]
struct FoundAddresses {
    /// Those of CI come first, since they are what the tests are known to pass with.
    declared: Vec<ServerAddress>,
    hard_coded: Vec<ServerAddress>,
}

fn addresses_in(files: &[(String, String)]) -> FoundAddresses {
    let mut found = FoundAddresses::default();
    let mut beside_ci = Vec::new();
    for (path, text) in files {
        if ci_workflow::is_a_workflow(path) || path.starts_with(".circleci/") {
            found.declared.extend(declared_in(text));
        } else if is_a_compose_file(path) || split(path).1.starts_with(".env") {
            beside_ci.extend(declared_in(text));
        } else {
            // Another port in a test is as likely to be one at which nothing must answer.
            let urls = urls_in(text, is_on_loopback).filter(|address| address.port == address.kind.usual_port());
            found.hard_coded.extend(urls.chain(keys_in(text)));
        }
    }
    found.declared.extend(beside_ci);
    found
}

/// What a workflow, a Compose file or a file of variables says of its containers.
fn declared_in(text: &str) -> Vec<ServerAddress> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"\b(POSTGRES_USER|PGUSER|POSTGRES_DB|PGDATABASE)["']? *[:=] *["']?(?:\$\{\w+:?-)?([\w.-]+)"#)
    });
    static CREATION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)create (database|user|role) \\?"?([\w-]+)"#));
    static PUBLISHED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(\d{4,5})\}?:(5432|6379)\b"));
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().starts_with('#')).collect();
    let text = &lines.join("\n");

    let is_a_container = |url: &Url| url.host_str().is_some_and(|host| !host.contains('.'));
    let mut addresses: Vec<_> = urls_in(text, |url| is_on_loopback(url) || is_a_container(url)).collect();
    let mut users = Vec::new();
    let mut databases = Vec::new();
    for found in VARIABLE.captures_iter(text).chain(CREATION.captures_iter(text)) {
        let key = found[1].to_lowercase();
        let is_a_user = key.ends_with("user") || key == "role";
        let names = if is_a_user { &mut users } else { &mut databases };
        names.push(found[2].to_owned());
    }
    // The container image names its database after its user, unless it is told otherwise.
    if databases.is_empty() {
        databases.extend(users.first().cloned());
    }
    addresses.extend(accounts(&users, &databases));
    for found in PUBLISHED.captures_iter(text) {
        let kind = ServerKind::ALL
            .into_iter()
            .find(|kind| kind.usual_port().to_string() == found[2]);
        if let (Some(kind), Ok(port)) = (kind, found[1].parse()) {
            addresses.push(ServerAddress {
                port,
                ..ServerAddress::usual(kind)
            });
        }
    }
    addresses
}

fn urls_in(text: &str, is_ours: impl Fn(&Url) -> bool) -> impl Iterator<Item = ServerAddress> {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\b(postgres(ql)?(\+\w+)?|redis)://[^\s"'`,;)}]+"#));
    let urls = ADDRESS.find_iter(text).flat_map(|found| Url::parse(found.as_str()));
    let addresses = urls
        .filter(move |url| is_ours(url))
        .flat_map(|url| ServerAddress::of(&url));
    // A Redis with a password refuses every client that has none, so only a person gives it one.
    addresses.map(|address| ServerAddress {
        password: None,
        ..address
    })
}

/// The users and the databases that are given key by key, as in `dbname=shop` or `"USER": getenv("DB_USER", "shop")`.
fn keys_in(text: &str) -> Vec<ServerAddress> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let key = r#"\b(user|username|USER|dbname|database|NAME)["']?"#;
        let fallback = r#"[\w.]+\(["']\w+["'], *(?:default=)?|[\w.]+ *(?:\|\||\?\?) *"#;
        pattern(&format!(
            r#"{key}(?: *(?:=>|[:=]) *(?:{fallback})?["']([\w.-]+)["']|=([\w-]+)[ "']|: ([\w-]+)$)"#
        ))
    });
    static ABOUT_POSTGRES: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)postgres|psycopg|dbname|\b5432\b"));
    let lines: Vec<_> = text.lines().collect();
    let mut users = Vec::new();
    let mut databases = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let mut near = lines
            .iter()
            .take(at + NEAR_LINES + 1)
            .skip(at.saturating_sub(NEAR_LINES));
        if line.len() > 400 || !KEY.is_match(line) || !near.any(|line| ABOUT_POSTGRES.is_match(line)) {
            continue;
        }
        for found in KEY.captures_iter(line) {
            let is_a_user = found[1].to_lowercase().starts_with("user");
            let names = if is_a_user { &mut users } else { &mut databases };
            names.extend(found.iter().skip(2).flatten().map(|name| name.as_str().to_owned()));
        }
    }
    accounts(&users, &databases)
}

/// An address for each user and for each database. The first user owns the databases.
fn accounts(users: &[String], databases: &[String]) -> Vec<ServerAddress> {
    let address = |user: Option<&String>, database: Option<&String>| ServerAddress {
        user: user.filter(|name| is_a_possible_user(name)).cloned(),
        database: database.filter(|name| is_a_plain_name(name)).cloned(),
        ..ServerAddress::usual(ServerKind::Postgres)
    };
    let of_databases = databases.iter().map(|database| address(users.first(), Some(database)));
    of_databases
        .chain(users.iter().map(|user| address(Some(user), None)))
        .collect()
}

/// PostgreSQL keeps some names for itself.
fn is_a_possible_user(name: &str) -> bool {
    is_a_plain_name(name) && !name.starts_with("pg_") && !["public", "none"].contains(&name)
}

fn is_meant_to_be_missing(name: &str) -> bool {
    let name = name.to_lowercase();
    MEANT_TO_BE_MISSING.split(' ').any(|word| name.contains(word))
}

fn has_ending(path: &str, endings: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, ending)| endings.split(' ').any(|known| known == ending))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The addresses in one file, without those that only repeat a user.
    fn found_in(path: &str, text: &str) -> String {
        let found = addresses_in(&[(path.to_owned(), text.to_owned())]);
        let addresses = found.declared.into_iter().chain(found.hard_coded);
        let telling = addresses.filter(|address| address.database.is_some() || address.user.is_none());
        let urls: Vec<_> = telling.map(|address| Service::At(address).to_string()).collect();
        urls.join(" ").replace("localhost", "")
    }

    #[test]
    fn a_compose_file_or_a_workflow_gives_its_names_and_ports_however_it_is_saved() {
        let compose = "\u{feff}services:\r\n  db:\r\n    environment:\r\n      - POSTGRES_USER=${DB_USER:-shop}\r\n\
                       \r\n      # - POSTGRES_DB=old\r\n    ports: ['5433:5432', \"${CACHE:-6380}:6379\"]\r\n";
        assert_eq!(
            found_in("deploy/compose.yaml", compose),
            "postgres://shop@:5432/shop postgres://:5433 redis://:6380"
        );
        let workflow = "env:\n  URL: postgresql+asyncpg://ci:pw@db/one\n  POSTGRES_DB: 'two'\n  \
                        POSTGRES_USER: ${{ secrets.USER }}\n  LIVE: postgres://a@db.example.com/live\n\
                        run: psql -c 'create database three;'";
        assert_eq!(
            found_in(".github/workflows/ci.yml", workflow),
            "postgres+asyncpg://ci@:5432/one postgres://:5432/two postgres://:5432/three"
        );
    }

    #[test]
    fn code_gives_the_names_that_it_hard_codes() {
        for code in [
            "connect('postgres://ada:secret@localhost:5432/shop?sslmode=disable')",
            "sql.Open(\"postgres\", \"host=localhost user=ada dbname=shop\")",
            "psycopg.connect(host='localhost', user='ada', dbname='shop')",
            "new Pool({\n  user: process.env.DB_USER || 'ada',\n  database: 'shop',\n  port: 5432,\n})",
            "'ENGINE': 'django.db.backends.postgresql',\n'NAME': env('DB_NAME', default='shop'),\n'USER': 'ada',",
            "test:\r\n  adapter: postgresql\r\n  database: shop\r\n  username: ada\r\n",
        ] {
            assert_eq!(found_in("app/db", code), "postgres://ada@:5432/shop", "{code}");
        }
        for code in [
            "connect('postgres://localhost:9999/shop')",
            "connect('postgres://db.example.com/shop')",
            "psycopg.connect(dbname=name)",
            "mysql.connect(database='shop')",
        ] {
            assert_eq!(found_in("app/db", code), "", "{code}");
        }
    }
}
