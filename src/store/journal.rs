//! The append-only record of a job, in SQLite. It is the truth: every other file is derived from it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use crate::host::lock::Lock;
use crate::run::machine::Machine;

const FORMAT: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE records (seq INTEGER PRIMARY KEY, at TEXT NOT NULL, body TEXT NOT NULL) STRICT;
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
    followers: Vec<Box<dyn Follower<M>>>,
    _lock: WriterLock,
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
    pub fn create(lock: WriterLock, start: M::Start, mut follower: Box<dyn Follower<M>>) -> Result<Self> {
        let (path, at) = (file(&lock.folder), Timestamp::now());
        let create = || {
            let mut connection = connect(&path, OpenFlags::SQLITE_OPEN_CREATE)?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
            let transaction = connection.transaction()?;
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
            append(&transaction, at, &start)?;
            transaction.commit()?;
            anyhow::Ok(connection)
        };
        let connection = create().with_context(|| format!("cannot create {}", path.display()))?;
        let state = M::new(at, start);
        follower.started(&state);
        Ok(Journal { connection, path, state, followers: vec![follower], _lock: lock })
    }

    /// `follower` is shown the whole history.
    pub fn open(lock: WriterLock, mut follower: Box<dyn Follower<M>>) -> Result<Self> {
        let path = file(&lock.folder);
        let (connection, state) = load(&path, Some(follower.as_mut()))?;
        let state = state.with_context(|| format!("{} holds no run", path.display()))?;
        follower.committed(&state);
        Ok(Journal { connection, path, state, followers: vec![follower], _lock: lock })
    }

    /// `follower` is shown what happens from now on.
    pub fn follow(&mut self, follower: Box<dyn Follower<M>>) {
        self.followers.push(follower);
    }

    pub fn state(&self) -> &M {
        &self.state
    }

    /// Decides on `input`, and commits all of its events or none. The error may be a `Refusal`.
    pub fn submit(&mut self, input: M::Input) -> Result<()> {
        let at = Timestamp::now();
        let events = self.state.decide(at, input)?;
        if events.is_empty() {
            return Ok(());
        }
        let mut commit = || {
            let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            events.iter().try_for_each(|event| append(&transaction, at, event))?;
            anyhow::Ok(transaction.commit()?)
        };
        commit().with_context(|| format!("cannot write {}", self.path.display()))?;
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
    if path.exists() { Ok(load(&path, None)?.1) } else { Ok(None) }
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    Ok(connection)
}

fn append(connection: &Connection, at: Timestamp, body: &impl serde::Serialize) -> Result<()> {
    let mut insert = connection.prepare_cached("INSERT INTO records (at, body) VALUES (?1, ?2)")?;
    insert.execute([at.to_string(), serde_json::to_string(body)?])?;
    Ok(())
}

fn load<M: Machine>(path: &Path, follower: Option<&mut dyn Follower<M>>) -> Result<(Connection, Option<M>)> {
    let load = || {
        let connection = connect(path, OpenFlags::empty())?;
        let state = match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => None,
            FORMAT => fold(&connection, follower)?,
            newer => bail!("it has format {newer}, and this autocode reads format {FORMAT}; upgrade autocode"),
        };
        Ok((connection, state))
    };
    load().with_context(|| format!("cannot read {}", path.display()))
}

fn fold<M: Machine>(connection: &Connection, mut follower: Option<&mut dyn Follower<M>>) -> Result<Option<M>> {
    let mut select = connection.prepare("SELECT at, body FROM records ORDER BY seq")?;
    let (mut rows, mut state) = (select.query([])?, None::<M>);
    while let Some(row) = rows.next()? {
        let (at, body) = (row.get_ref(0)?.as_str()?.parse()?, row.get_ref(1)?.as_str()?);
        if let Some(state) = &mut state {
            let event = serde_json::from_str(body)?;
            state.apply(at, &event);
            follower.iter_mut().for_each(|follower| follower.applied(at, &event, state));
        } else {
            let state = state.insert(M::new(at, serde_json::from_str(body)?));
            follower.iter_mut().for_each(|follower| follower.started(state));
        }
    }
    Ok(state)
}
