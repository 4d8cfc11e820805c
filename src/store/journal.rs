//! The append-only record of a job, in SQLite. It is the truth: every other file is derived from it.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use crate::host::lock::Lock;
use crate::host::{faults, files};
use crate::run::ids::digest;
use crate::run::machine::Machine;

const FORMAT: u32 = 1;
/// How many records there were at least. No seal shows that the last ones have been lost.
const LENGTH: &str = "journal.length";
const SCHEMA: &str = "
    CREATE TABLE records (seq INTEGER PRIMARY KEY, at TEXT NOT NULL, body TEXT NOT NULL, seal TEXT NOT NULL) STRICT;
    CREATE TRIGGER no_update BEFORE UPDATE ON records BEGIN SELECT RAISE(ABORT, 'append-only'); END;
    CREATE TRIGGER no_delete BEFORE DELETE ON records BEGIN SELECT RAISE(ABORT, 'append-only'); END;";

/// Something that is kept up to date with a journal.
pub trait Follower<M: Machine>: Send {
    fn started(&mut self, _state: &M) {}

    /// `state` is the one that `event` led to.
    fn applied(&mut self, at: Timestamp, event: &M::Event, state: &M);

    /// Every event so far is on disk. Nothing here can fail the commit.
    fn committed(&mut self, _state: &M) {}
}

/// The one writer of a journal.
pub struct Journal<M: Machine> {
    connection: Connection,
    path: PathBuf,
    state: M,
    seal: String,
    followers: Vec<Box<dyn Follower<M>>>,
    lock: WriterLock,
}

/// Leave to write the journal in one folder.
pub struct WriterLock {
    _lock: Lock,
    folder: PathBuf,
}

impl WriterLock {
    pub fn try_take(folder: &Path) -> Result<Option<WriterLock>> {
        Ok(Lock::try_take(&lock_file(folder))?.map(|lock| WriterLock { _lock: lock, folder: folder.into() }))
    }

    pub fn wait(folder: &Path) -> Result<WriterLock> {
        Ok(WriterLock { _lock: Lock::wait(&lock_file(folder))?, folder: folder.into() })
    }

    pub fn is_held(folder: &Path) -> bool {
        Lock::is_held(&lock_file(folder))
    }
}

fn lock_file(folder: &Path) -> PathBuf {
    folder.join("writer.lock")
}

pub fn file(folder: &Path) -> PathBuf {
    folder.join("journal.sqlite")
}

impl<M: Machine> Journal<M> {
    /// It is made under another name, so a journal that exists and holds nothing is known to be damaged.
    pub fn create(lock: WriterLock, start: M::Start, follower: Option<Box<dyn Follower<M>>>) -> Result<Self> {
        let path = file(&lock.folder);
        let draft = path.with_added_extension("new");
        let create = || {
            let mut connection = connect(&draft, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
            let transaction = connection.transaction()?;
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
            append(&transaction, "", Timestamp::now(), &start)?;
            transaction.commit()?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            drop(connection);
            anyhow::Ok(fs::rename(&draft, &path)?)
        };
        create().with_context(|| format!("cannot create {}", path.display()))?;
        Journal::open(lock, follower)
    }

    /// `follower` is shown the whole history.
    pub fn open(lock: WriterLock, mut follower: Option<Box<dyn Follower<M>>>) -> Result<Self> {
        let path = file(&lock.folder);
        let connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(|error| unreadable(&path, error))?;
        let folded = fold(&connection, &lock.folder, follower.as_mut().map(|one| one.as_mut() as _));
        let (state, seal) = folded.map_err(|error| unreadable(&path, error))?;
        // Each commit goes on into the main file, so that little is ever in the log alone.
        connection.pragma_update(None, "wal_autocheckpoint", 1)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        follower.iter_mut().for_each(|follower| follower.committed(&state));
        Ok(Journal { connection, path, state, seal, followers: follower.into_iter().collect(), lock })
    }

    /// Takes the state from the disk again, for a writer that may have been cut off half way through a change.
    pub fn reload(&mut self) -> Result<()> {
        (self.state, self.seal) =
            fold(&self.connection, &self.lock.folder, None).map_err(|error| unreadable(&self.path, error))?;
        Ok(())
    }

    /// `follower` is shown what happens from now on.
    pub fn follow(&mut self, follower: Box<dyn Follower<M>>) {
        self.followers.push(follower);
    }

    /// `follower` is shown the whole history first.
    pub fn follow_from_start(&mut self, mut follower: Box<dyn Follower<M>>) -> Result<()> {
        fold(&self.connection, &self.lock.folder, Some(follower.as_mut()))
            .map_err(|error| unreadable(&self.path, error))?;
        follower.committed(&self.state);
        self.follow(follower);
        Ok(())
    }

    pub fn state(&self) -> &M {
        &self.state
    }

    /// Decides on `input`, and commits all of its events or none. The error may be a `Refusal`.
    pub fn submit(&mut self, input: M::Input) -> Result<()> {
        let at = Timestamp::now();
        self.commit(at, self.state.decide(at, input)?)
    }

    /// Decides on each input in turn, passing over those that are refused, and waits for the disk once.
    pub fn submit_all(&mut self, inputs: impl Iterator<Item = M::Input>) -> Result<()> {
        let (at, mut ahead, mut events) = (Timestamp::now(), Cow::Borrowed(&self.state), Vec::new());
        let mut applied = 0;
        for input in inputs {
            events[applied..].iter().for_each(|event| ahead.to_mut().apply(at, event));
            applied = events.len();
            events.extend(ahead.decide(at, input).unwrap_or_default());
        }
        self.commit(at, events)
    }

    fn commit(&mut self, at: Timestamp, events: Vec<M::Event>) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        let mut commit = || {
            let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let seal =
                events.iter().try_fold(self.seal.clone(), |seal, event| append(&transaction, &seal, at, event))?;
            faults::point("commit");
            transaction.commit()?;
            faults::point("commit");
            anyhow::Ok(seal)
        };
        self.seal = commit().with_context(|| format!("cannot write {}", self.path.display()))?;
        files::replace(&self.lock.folder.join(LENGTH), self.connection.last_insert_rowid().to_string()).ok();
        for event in &events {
            self.state.apply(at, event);
            self.followers.iter_mut().for_each(|follower| follower.applied(at, event, &self.state));
        }
        self.followers.iter_mut().for_each(|follower| follower.committed(&self.state));
        Ok(())
    }
}

/// The state, for anyone but the writer. `None` if the job was cut off before its first record.
pub fn read<M: Machine>(folder: &Path) -> Result<Option<M>> {
    let path = file(folder);
    if !path.exists() {
        return Ok(None);
    }
    let shared = || fold(&connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?, folder, None);
    // Even to read, SQLite writes an index beside the file. On a full or read-only disk, it can do so in a copy.
    let copied = |error| {
        let copy = tempfile::tempdir().ok().filter(|copy| {
            let log = |folder: &Path| folder.join("journal.sqlite-wal");
            fs::copy(&path, file(copy.path())).is_ok()
                && (!log(folder).exists() || fs::copy(log(folder), log(copy.path())).is_ok())
        });
        let Some(copy) = copy else { return Err(error) };
        fold(&connect(&file(copy.path()), OpenFlags::SQLITE_OPEN_READ_WRITE)?, folder, None)
    };
    shared().or_else(copied).map(|(state, _)| Some(state)).map_err(|error| unreadable(&path, error))
}

fn unreadable(path: &Path, error: anyhow::Error) -> anyhow::Error {
    anyhow!(
        "cannot read {}: {error:#}\nNothing was changed. Mend the cause or restore the file, and try again. The run's \
         commits are safe: git for-each-ref refs/autocode",
        path.display()
    )
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, flags)?;
    // Until the journal is known to be whole, closing it must leave its files as they are.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    Ok(connection)
}

/// Each record is sealed with a digest of itself and the seal before it, which shows up a damaged or missing one.
fn append(connection: &Connection, previous: &str, at: Timestamp, body: &impl serde::Serialize) -> Result<String> {
    let (at, body) = (at.to_string(), serde_json::to_string(body)?);
    let seal = digest(&(previous, &at, &body), 16);
    connection
        .prepare_cached("INSERT INTO records (at, body, seal) VALUES (?1, ?2, ?3)")?
        .execute([&at, &body, &seal])?;
    Ok(seal)
}

/// The state, and the last seal.
fn fold<M: Machine>(
    connection: &Connection,
    folder: &Path,
    mut follower: Option<&mut dyn Follower<M>>,
) -> Result<(M, String)> {
    let (length, mut last) = (fs::read_to_string(folder.join(LENGTH)).ok().and_then(|text| text.parse().ok()), 0_i64);
    match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
        0 => bail!("it is empty"),
        FORMAT => {}
        newer => bail!("it has format {newer}, and this autocode reads format {FORMAT}; upgrade autocode"),
    }
    let mut select = connection.prepare("SELECT seq, at, body, seal FROM records ORDER BY seq")?;
    let (mut rows, mut state, mut seal) = (select.query([])?, None::<M>, String::new());
    while let Some(row) = rows.next()? {
        let (at, body) = (row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str()?);
        seal = digest(&(seal, at, body), 16);
        last = row.get(0)?;
        ensure!(seal == row.get_ref(3)?.as_str()?, "it is damaged at record {last}");
        if let Some(state) = &mut state {
            let (at, event) = (at.parse()?, serde_json::from_str(body)?);
            state.apply(at, &event);
            follower.iter_mut().for_each(|follower| follower.applied(at, &event, state));
        } else {
            let state = state.insert(M::new(at.parse()?, serde_json::from_str(body)?));
            follower.iter_mut().for_each(|follower| follower.started(state));
        }
    }
    if let Some(length) = length.filter(|length: &i64| *length > last) {
        bail!(
            "it has lost its records from {} to {length}. To go on from before them, with what they counted forgotten, remove {LENGTH} beside it",
            last + 1
        );
    }
    Ok((state.context("it is empty")?, seal))
}
