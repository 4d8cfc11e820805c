//! Starts a PostgreSQL server on a copy of a data folder that is initialised once, and names its variables.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::server::{READY_LIMIT, RunningServer, ServerCommand, ServerPlace};
use crate::host::fs::files::{self, TailBuffer};
use crate::host::fs::lock::FileLock;
use crate::host::process::cancel::CancelToken;
use crate::host::process::{LaunchEnv, OutputReaderDecision, OutputStream, ProcessLaunch};
use crate::host::secrets::environment::ProcessEnvironment;
use crate::model::fault::Fault;
use crate::model::ids::digest;
use crate::model::service::{ServerAddress, ServerKind};

/// The name of the first user and of the first database, and the password that the variables give.
const USUAL_NAME: &str = "postgres";
/// The server refuses to run as root, so for root it runs as this user.
const NOBODY: u32 = 65534;
const MAX_UNUSED: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Prints the archive of a new data folder. It is given the programs' folder, the data folder, and statements to run.
/// The first locale is that of the usual container image, and decides how text is sorted.
const INITIALISE: &str = r#"set -e
PATH=/usr/bin:/bin:$PATH
if locale -a 2>&- | grep -qix 'en_US.utf-*8'; then locale=en_US.UTF-8; else locale=C.UTF-8; fi
TZ=UTC "$1/initdb" -D "$2" -U postgres -A trust -E UTF8 --locale=$locale --no-sync --wal-segsize=1 >/dev/null
printf %s "$3" | "$1/postgres" --single -F -c exit_on_error=on -D "$2" postgres >/dev/null
tar -c -f - -C "$2" .
"#;
/// Serves the archive on its stdin. The data is thrown away, so nothing is spent on making it last.
const SERVE: &str = r#"set -e
PATH=/usr/bin:/bin:$PATH
mkdir -m 700 "$2"
tar -x -f - -C "$2"
exec "$1/postgres" -D "$2" -p 5432 -k "$PWD" -c listen_addresses= -c unix_socket_permissions=0700 \
    -c fsync=off -c synchronous_commit=off -c full_page_writes=off -c max_wal_size=64MB \
    -c restart_after_crash=off -c dynamic_shared_memory_type=mmap
"#;

/// The folder of the server's programs: that of the `postgres` on `PATH`, or else of the system's newest release.
pub fn find() -> Result<PathBuf, Fault> {
    let on_the_path = which::which("postgres").ok().and_then(|program| {
        let real = program.canonicalize().ok()?;
        Some(real.parent()?.to_owned())
    });
    let is_red_hats = |folder: &PathBuf| folder.to_string_lossy().starts_with("/usr/pgsql-");
    let mut releases: Vec<_> = files::paths_in(Path::new("/usr/lib/postgresql"))
        .chain(files::paths_in(Path::new("/usr")).filter(is_red_hats))
        .collect();
    releases.sort_by_key(|folder| {
        let path = folder.to_string_lossy();
        let mut numbers = path.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u32>);
        numbers.next()
    });
    let mut folders = on_the_path
        .into_iter()
        .chain(releases.iter().rev().map(|release| release.join("bin")));
    folders.find(|folder| folder.join("initdb").is_file()).ok_or_else(|| {
        Fault::service(
            "The service postgres is not installed: no postgres with an initdb is on PATH or in /usr/lib/postgresql.\n\
             Install it: sudo apt install postgresql"
                .to_owned(),
        )
    })
}

/// `archives` is the folder that keeps the initialised data folders.
pub fn start(
    addresses: &[&ServerAddress],
    archives: &Path,
    client: &LaunchEnv,
    dependant: &CancelToken,
    cancel_token: &CancelToken,
) -> Result<RunningServer, Fault> {
    let programs = find()?;
    let archive = initialise_once(&programs, &statements(addresses), archives, client, cancel_token)?;
    let place = place_beside(client, &programs)?;
    let command = ServerCommand {
        kind: ServerKind::Postgres,
        argv: script_argv(SERVE, &programs, &place),
        place,
        stdin: archive,
        socket_name: ".s.PGSQL.5432",
        greeting: greet,
    };
    let server = RunningServer::start(command, dependant, cancel_token)?;
    if !client.has_namespaces() {
        release_shared_memory(server.place(), cancel_token)?;
    }
    Ok(server)
}

fn place_beside(client: &LaunchEnv, programs: &Path) -> anyhow::Result<ServerPlace> {
    let user = nix::unistd::geteuid().is_root().then_some(NOBODY);
    let mut place = ServerPlace::beside(client, &programs.join("postgres"), user)?;
    place.env = without_the_users_variables(place.env);
    place.env.set("LC_ALL", "C");
    Ok(place)
}

fn script_argv(script: &str, programs: &Path, place: &ServerPlace) -> Vec<OsString> {
    let mut argv = Vec::from(["/bin/sh", "-c", script, "sh"].map(OsString::from));
    argv.extend([programs.into(), place.data_folder().into()]);
    argv
}

/// The statements that make the users and the databases of `addresses`, one on each line.
fn statements(addresses: &[&ServerAddress]) -> String {
    let users: BTreeSet<_> = addresses.iter().filter_map(|address| address.user.as_deref()).collect();
    let mut statements = String::new();
    for user in users.into_iter().filter(|user| *user != USUAL_NAME) {
        statements += &format!("CREATE ROLE \"{user}\" LOGIN SUPERUSER CREATEDB CREATEROLE\n");
    }
    let mut existing = BTreeSet::from([USUAL_NAME, "template0", "template1"]);
    for address in addresses {
        if let Some(database) = &address.database
            && existing.insert(database)
        {
            let owner = address.user.as_deref().unwrap_or(USUAL_NAME);
            statements += &format!("CREATE DATABASE \"{database}\" OWNER \"{owner}\"\n");
        }
    }
    statements
}

/// The archive of a data folder in which `statements` have been run.
fn initialise_once(
    programs: &Path,
    statements: &str,
    archives: &Path,
    client: &LaunchEnv,
    cancel_token: &CancelToken,
) -> Result<PathBuf, Fault> {
    let installed = files::last_change(&programs.join("postgres"), 0);
    let name = digest(&(programs.as_os_str(), installed, INITIALISE, statements), 16);
    let archive = archives.join(name).with_extension("tar");
    files::make_folder(archives)?;
    let _lock = FileLock::wait(&archives.with_extension("lock"))?;
    if let Ok(file) = File::open(&archive) {
        file.set_modified(SystemTime::now())?;
        return Ok(archive);
    }
    for unused in files::older_than(archives, MAX_UNUSED) {
        files::remove(&unused)?;
    }
    let place = place_beside(client, programs)?;
    let mut argv = script_argv(INITIALISE, programs, &place);
    argv.push(statements.into());
    let launch = ProcessLaunch {
        limit: Some(2 * READY_LIMIT),
        one_stream: false,
        ..place.launch(argv, cancel_token)
    };
    let mut draft = tempfile::NamedTempFile::new_in(archives)?;
    let mut errors = TailBuffer::new(8 << 10);
    let exit = launch.run(|stream, chunk| {
        match stream {
            OutputStream::Out => draft.write_all(chunk)?,
            OutputStream::Err => errors.push(chunk),
        }
        Ok(OutputReaderDecision::Continue)
    })?;
    cancel_token.ensure_not_cancelled()?;
    if exit.code != Some(0) {
        let (programs, errors) = (programs.display(), errors.excerpt());
        return Err(Fault::service(format!(
            "The service postgres cannot make its data folder with the programs in {programs}.\n{errors}"
        )));
    }
    draft.as_file().sync_all()?;
    draft.persist(&archive)?;
    Ok(archive)
}

/// Asks to sign in. Only a server that is starting or shutting down answers with the code 57P03.
fn greet(server: &mut UnixStream) -> io::Result<bool> {
    const PROTOCOL_3: u32 = 3 << 16;
    let parameters = b"user\0postgres\0\0";
    let length = 8 + parameters.len() as u32;
    server.write_all(&[&length.to_be_bytes()[..], &PROTOCOL_3.to_be_bytes(), parameters].concat())?;
    let mut answer = [0; 1024];
    let count = server.read(&mut answer)?;
    Ok(count > 0 && !String::from_utf8_lossy(&answer[..count]).contains("C57P03"))
}

/// Marks the server's System V segment to be freed when its last process ends. The server is always killed, and with
/// no namespace each one would leave a segment behind, until the machine had no more for anyone.
fn release_shared_memory(place: &ServerPlace, cancel_token: &CancelToken) -> io::Result<()> {
    let lock_file = files::text_or_empty(&place.data_folder().join("postmaster.pid"));
    let key_and_id = lock_file.lines().nth(6).unwrap_or_default();
    let Some(id) = key_and_id.split_whitespace().nth(1) else {
        return Ok(());
    };
    // In a container, not even root may remove another user's segment.
    let argv = ["/usr/bin/ipcrm", "-m", id].map(OsString::from).into();
    let launch = place.launch(argv, cancel_token);
    if launch
        .run(|_, _| Ok(OutputReaderDecision::Continue))?
        .code
        .is_some_and(|code| code != 0)
    {
        tracing::warn!("/usr/bin/ipcrm failed, so PostgreSQL's shared memory segment {id} will be left behind.");
    }
    Ok(())
}

/// Such a variable as `PGHOSTADDR` or `PGSERVICE` would lead a client past our server.
pub fn without_the_users_variables(env: ProcessEnvironment) -> ProcessEnvironment {
    let is_for_libpq = |name: &str| {
        name.strip_prefix("PG")
            .is_some_and(|rest| rest.chars().all(|c| c.is_ascii_uppercase()))
    };
    let names = env.variables().keys().filter_map(|name| name.to_str());
    let names: Vec<_> = names.filter(|name| is_for_libpq(name)).map(str::to_owned).collect();
    env.without(&names, &[])
}

/// The variables lead to the first of `addresses` that names a database.
pub fn variables(addresses: &[&ServerAddress]) -> Vec<(&'static str, String)> {
    let with_a_database = addresses.iter().find(|address| address.database.is_some());
    let address = with_a_database.unwrap_or(&addresses[0]);
    let user = address.user.as_deref().unwrap_or(USUAL_NAME);
    let database = address.database.as_deref().unwrap_or(USUAL_NAME);
    let port = address.port.to_string();
    let driver = addresses.iter().find_map(|address| address.driver.as_ref());
    let driver = driver.map_or(String::new(), |driver| format!("+{driver}"));
    let url = format!("postgresql{driver}://{user}:{USUAL_NAME}@127.0.0.1:{port}/{database}");
    let mut variables = vec![("DATABASE_URL", url), ("PGSSLMODE", "disable".to_owned())];
    for (names, value) in [
        (["PGHOST", "POSTGRES_HOST"], "127.0.0.1"),
        (["PGPORT", "POSTGRES_PORT"], &port),
        (["PGUSER", "POSTGRES_USER"], user),
        (["PGPASSWORD", "POSTGRES_PASSWORD"], USUAL_NAME),
        (["PGDATABASE", "POSTGRES_DB"], database),
    ] {
        variables.extend(names.map(|name| (name, value.to_owned())));
    }
    variables
}
