//! The append-only record of a job, in SQLite. It is the truth: every other file is derived from it.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use serde_json::{Value, json};

use crate::host::faults;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::model::ids::digest;
use crate::model::machine::{InputRefusal, Machine};

const FORMAT: u32 = 1;
/// This file says how many records there were at least, since no seal shows that the last ones have been lost.
pub const LENGTH: &str = "journal.length";
pub const LOCK: &str = "writer.lock";
const SCHEMA: &str = "
    CREATE TABLE records (seq INTEGER PRIMARY KEY, at TEXT NOT NULL, body TEXT NOT NULL, seal TEXT NOT NULL) STRICT;
    CREATE TRIGGER no_update BEFORE UPDATE ON records BEGIN SELECT RAISE(ABORT, 'append-only'); END;
    CREATE TRIGGER no_delete BEFORE DELETE ON records BEGIN SELECT RAISE(ABORT, 'append-only'); END;";

/// Something that is kept up to date with a journal.
pub trait JournalFollower<M: Machine>: Send {
    fn started(&mut self, _state: &M) {}

    /// `state` is the one that `event` led to.
    fn applied(&mut self, at: Timestamp, event: &M::Event, state: &M);

    /// Every event so far is on disk. Nothing here can fail the commit.
    fn committed(&mut self, _state: &M) {}
}

impl<M: Machine> JournalFollower<M> for () {
    fn applied(&mut self, _: Timestamp, _: &M::Event, _: &M) {}
}

/// The one writer of a journal.
pub struct Journal<M: Machine> {
    connection: Connection,
    path: PathBuf,
    state: M,
    seal: String,
    followers: Vec<Box<dyn JournalFollower<M>>>,
    lock: WriterLock,
}

/// The lock that makes its holder the one writer of the journal in a folder.
pub struct WriterLock {
    _lock: FileLock,
    folder: PathBuf,
}

impl WriterLock {
    pub fn try_take(folder: &Path) -> Result<Option<WriterLock>> {
        let lock = FileLock::try_take(&lock_file(folder))?;
        Ok(lock.map(|lock| WriterLock {
            _lock: lock,
            folder: folder.into(),
        }))
    }

    pub fn wait(folder: &Path) -> Result<WriterLock> {
        Ok(WriterLock {
            _lock: FileLock::wait(&lock_file(folder))?,
            folder: folder.into(),
        })
    }

    pub fn is_held(folder: &Path) -> bool {
        FileLock::is_held(&lock_file(folder))
    }
}

fn lock_file(folder: &Path) -> PathBuf {
    folder.join(LOCK)
}

pub fn file(folder: &Path) -> PathBuf {
    folder.join("journal.sqlite")
}

impl<M: Machine> Journal<M> {
    /// Makes the journal under another name first, so a journal that exists and holds nothing is known to be damaged.
    pub fn create(lock: WriterLock, start: M::Start, follower: Option<Box<dyn JournalFollower<M>>>) -> Result<Self> {
        let path = file(&lock.folder);
        let draft = path.with_added_extension("new");
        let create = || {
            // A kill may have left one.
            files::remove(&draft)?;
            let mut connection = connect(
                &draft,
                OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
            )?;
            let transaction = connection.transaction()?;
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
            append(&transaction, "", Timestamp::now(), &start)?;
            transaction.commit()?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            drop(connection);
            fs::rename(&draft, &path)?;
            anyhow::Ok(())
        };
        create().with_context(|| format!("cannot create {}", path.display()))?;
        Journal::open(lock, follower)
    }

    /// Opens an existing journal, and shows `follower` its whole history.
    pub fn open(lock: WriterLock, mut follower: Option<Box<dyn JournalFollower<M>>>) -> Result<Self> {
        let path = file(&lock.folder);
        let connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(|error| unreadable(&path, error))?;
        let (state, seal) = fold(&connection, &lock.folder, follower.as_deref_mut().unwrap_or(&mut ()))?;
        // Each commit goes on into the main file, so that little is ever in the log alone.
        connection.pragma_update(None, "wal_autocheckpoint", 1)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        if let Some(follower) = &mut follower {
            follower.committed(&state);
        }
        Ok(Journal {
            connection,
            path,
            state,
            seal,
            followers: follower.into_iter().collect(),
            lock,
        })
    }

    /// Takes the state from the disk again, for a writer that may have been cut off half way through a change.
    pub fn reload(&mut self) -> Result<()> {
        let (state, seal) = fold(&self.connection, &self.lock.folder, &mut ())?;
        self.state = state;
        self.seal = seal;
        Ok(())
    }

    /// `follower` is shown what happens from now on.
    pub fn follow(&mut self, follower: Box<dyn JournalFollower<M>>) {
        self.followers.push(follower);
    }

    /// `follower` is shown the whole history first.
    pub fn follow_from_start(&mut self, mut follower: Box<dyn JournalFollower<M>>) -> Result<()> {
        fold(&self.connection, &self.lock.folder, follower.as_mut())?;
        follower.committed(&self.state);
        self.follow(follower);
        Ok(())
    }

    pub fn state(&self) -> &M {
        &self.state
    }

    /// Decides on `input`, and commits all of its events or none. The error may be an `InputRefusal`.
    pub fn submit(&mut self, input: M::Input) -> Result<()> {
        let decision = self.offer(input)?;
        decision.map_err(anyhow::Error::from)
    }

    /// Commits what `input` leads to, or gives the rules' refusal. The outer error is a failure to write.
    pub fn offer(&mut self, input: M::Input) -> Result<Result<(), InputRefusal>> {
        let at = Timestamp::now();
        match self.state.decide(at, input) {
            Ok(events) => self.commit(at, events).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// Decides on each input in turn, passing over those that are refused, and waits for the disk once.
    pub fn submit_all(&mut self, inputs: impl Iterator<Item = M::Input>) -> Result<()> {
        let at = Timestamp::now();
        // Each input is decided on the state that those before it lead to. That is copied only when it has to be.
        let mut ahead = Cow::Borrowed(&self.state);
        let mut events = Vec::new();
        let mut applied = 0;
        for input in inputs {
            for event in &events[applied..] {
                ahead.to_mut().apply(at, event);
            }
            applied = events.len();
            if let Ok(decided) = ahead.decide(at, input) {
                events.extend(decided);
            }
        }
        self.commit(at, events)
    }

    fn commit(&mut self, at: Timestamp, events: Vec<M::Event>) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        self.seal = self
            .write(at, &events)
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        files::replace(
            &self.lock.folder.join(LENGTH),
            self.connection.last_insert_rowid().to_string(),
        )
        .ok();
        for event in &events {
            self.state.apply(at, event);
            for follower in &mut self.followers {
                follower.applied(at, event, &self.state);
            }
        }
        for follower in &mut self.followers {
            follower.committed(&self.state);
        }
        Ok(())
    }

    /// Appends the events in one transaction, and returns the last one's seal.
    fn write(&mut self, at: Timestamp, events: &[M::Event]) -> Result<String> {
        let transaction = self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut seal = self.seal.clone();
        for event in events {
            seal = append(&transaction, &seal, at, event)?;
        }
        faults::point("commit");
        transaction.commit()?;
        faults::point("commit");
        Ok(seal)
    }
}

/// Reads the state, for anyone but the writer. Returns `None` if the job was cut off before its first record.
pub fn read<M: Machine>(folder: &Path) -> Result<Option<M>> {
    let mut reader = JournalReader::default();
    if file(folder).exists() {
        reader.catch_up(folder, &mut ())?;
    }
    Ok(reader.state)
}

/// The records as they are stored, with no seal checked, and what kept the rest from being read.
pub fn salvage(folder: &Path) -> (Vec<Value>, Option<anyhow::Error>) {
    let mut records: Vec<Value> = Vec::new();
    let outcome = with_reader(folder, |connection| {
        let mut select = connection.prepare("SELECT seq, at, body FROM records WHERE seq > ?1 ORDER BY seq")?;
        // A second call goes on after the records that the first one could read.
        let last_read = records.last().map_or(Some(0), |last| last["record"].as_i64());
        let mut rows = select.query([last_read])?;
        while let Some(row) = rows.next()? {
            let text = |column| anyhow::Ok(String::from_utf8_lossy(row.get_ref(column)?.as_bytes()?));
            let body = text(2)?;
            let body = serde_json::from_str(&body).unwrap_or_else(|_| json!({"unreadable": body}));
            records.push(json!({"record": row.get::<_, i64>(0)?, "at": text(1)?, "body": body}));
        }
        Ok(())
    });
    (records, outcome.err())
}

/// Calls `read` with a connection to the journal. If that fails, it calls it again with one to a copy.
fn with_reader(folder: &Path, mut read: impl FnMut(&Connection) -> Result<()>) -> Result<()> {
    let path = file(folder);
    let mut read = |path: &Path| read(&connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?);
    let Err(error) = read(&path) else { return Ok(()) };
    // Even to read, SQLite writes an index beside the file. On a full or read-only disk, it can do so in a copy.
    match temporary_copy(folder) {
        Some(copy) => read(&file(copy.path())),
        None => Err(error),
    }
}

/// Copies the journal and its write-ahead log to a temporary folder.
fn temporary_copy(folder: &Path) -> Option<tempfile::TempDir> {
    let log = |folder: &Path| folder.join("journal.sqlite-wal");
    let copy = tempfile::tempdir().ok()?;
    fs::copy(file(folder), file(copy.path())).ok()?;
    if log(folder).exists() {
        fs::copy(log(folder), log(copy.path())).ok()?;
    }
    Some(copy)
}

/// A value that changes whenever the journal does, and costs much less to get than a look at it.
#[derive(Clone, PartialEq)]
pub struct JournalVersion {
    length: Option<i64>,
    changed_at: SystemTime,
}

pub fn stamp(folder: &Path) -> Option<JournalVersion> {
    let length = length(folder);
    let metadata = file(folder).metadata().ok()?;
    Some(JournalVersion {
        length,
        changed_at: files::changed_at(&metadata),
    })
}

fn length(folder: &Path) -> Option<i64> {
    fs::read_to_string(folder.join(LENGTH)).ok()?.parse().ok()
}

/// The fold over a journal so far, which can go on from where it is.
pub struct JournalReader<M> {
    pub state: Option<M>,
    pub records: i64,
    seal: String,
}

impl<M> Default for JournalReader<M> {
    fn default() -> Self {
        JournalReader {
            state: None,
            records: 0,
            seal: String::new(),
        }
    }
}

impl<M: Machine> JournalReader<M> {
    /// Reads the records that are new, and shows them to `follower`.
    pub fn catch_up(&mut self, folder: &Path, follower: &mut dyn JournalFollower<M>) -> Result<()> {
        let outcome = with_reader(folder, |connection| self.fold(connection, folder, follower));
        outcome.map_err(|error| unreadable(&file(folder), error))
    }

    fn fold(&mut self, connection: &Connection, folder: &Path, follower: &mut dyn JournalFollower<M>) -> Result<()> {
        let length = length(folder);
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => bail!("it is empty"),
            FORMAT => {}
            newer => bail!("it has format {newer}, and this autocode reads format {FORMAT}; upgrade autocode"),
        }
        let mut select = connection.prepare("SELECT seq, at, body, seal FROM records WHERE seq > ?1 ORDER BY seq")?;
        let mut rows = select.query([self.records])?;
        while let Some(row) = rows.next()? {
            let number = row.get(0)?;
            let at = row.get_ref(1)?.as_str()?;
            let body = row.get_ref(2)?.as_str()?;
            let seal = digest(&(&self.seal, at, body), 16);
            ensure!(seal == row.get_ref(3)?.as_str()?, "it is damaged at record {number}");
            let at = at.parse()?;
            if let Some(state) = &mut self.state {
                let event = serde_json::from_str(body)?;
                state.apply(at, &event);
                follower.applied(at, &event, state);
            } else {
                let start = serde_json::from_str(body)?;
                follower.started(self.state.insert(M::new(at, start)));
            }
            self.records = number;
            self.seal = seal;
        }
        if let Some(length) = length
            && length > self.records
        {
            bail!(
                "it has lost its records from {} to {length}. To go on from before them, with what they counted forgotten, remove {LENGTH} beside it",
                self.records + 1
            );
        }
        ensure!(self.state.is_some(), "it is empty");
        Ok(())
    }
}

fn unreadable(path: &Path, error: anyhow::Error) -> anyhow::Error {
    let belongs_to_a_run = path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("runs"));
    let hint = if belongs_to_a_run {
        " The run's commits are safe: git for-each-ref refs/autocode"
    } else {
        ""
    };
    anyhow!(
        "cannot read {}: {error:#}\nNothing was changed. Mend the cause or restore the file, and try again.{hint}",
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
    let at = at.to_string();
    let body = serde_json::to_string(body)?;
    let seal = digest(&(previous, &at, &body), 16);
    connection
        .prepare_cached("INSERT INTO records (at, body, seal) VALUES (?1, ?2, ?3)")?
        .execute([&at, &body, &seal])?;
    Ok(seal)
}

/// Reads the whole journal, and returns the state and the last seal.
fn fold<M: Machine>(
    connection: &Connection,
    folder: &Path,
    follower: &mut dyn JournalFollower<M>,
) -> Result<(M, String)> {
    let mut reader = JournalReader::default();
    reader
        .fold(connection, folder, follower)
        .map_err(|error| unreadable(&file(folder), error))?;
    Ok((reader.state.context("the journal is empty")?, reader.seal))
}
