//! How other commands reach a run's one writer: a file for each message, and a named pipe that wakes the writer.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::stat::Mode;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::host::fs::files;

/// The name of the pipe that wakes the writer.
const PIPE: &str = "bell";

/// The folder of the messages that wait for a job's writer.
#[derive(Clone)]
pub struct Inbox {
    folder: PathBuf,
}

impl Inbox {
    /// Throws away what was meant for an earlier invocation. Call it as soon as the job's lock is taken, since from
    /// then on other commands take the job for alive, and leave their requests here.
    pub fn clear(&self) -> Result<()> {
        self.drain(|IgnoredAny| Ok(()))
    }

    pub fn of(run_dir: &Path) -> Inbox {
        Inbox {
            folder: run_dir.join("inbox"),
        }
    }

    /// Returns the message's file, which is there until a writer has handled it.
    pub fn send(&self, message: &impl Serialize) -> Result<PathBuf> {
        let name = format!("{}-{}.json", jiff::Timestamp::now().as_nanosecond(), std::process::id());
        let file = self.folder.join(name);
        files::put(&file, serde_json::to_vec(message)?)?;
        self.wake_writer();
        Ok(file)
    }

    /// Wakes the writer. Opening the pipe fails if nobody listens, and then the next writer finds the messages by
    /// itself.
    pub fn wake_writer(&self) {
        let opened = File::options()
            .write(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(self.folder.join(PIPE));
        if let Ok(mut pipe) = opened {
            pipe.write_all(b"!").ok();
        }
    }

    /// Hands over each waiting message, oldest first. One is removed only after it was handled.
    pub fn drain<T: DeserializeOwned>(&self, mut handle: impl FnMut(T) -> Result<()>) -> Result<()> {
        let mut waiting: Vec<_> = files::paths_in(&self.folder).collect();
        waiting.retain(|path| path.extension().is_some_and(|ending| ending == "json"));
        waiting.sort();
        for path in waiting {
            // A file that holds no such message is dropped.
            if let Ok(message) = serde_json::from_slice(&fs::read(&path)?) {
                handle(message)?;
            }
            files::remove(&path)?;
        }
        Ok(())
    }

    /// Calls `on_wake` on a thread of its own each time someone writes to the pipe, until the result is dropped.
    pub fn listen(&self, mut on_wake: impl FnMut() + Send + 'static) -> Result<InboxListener> {
        files::make_folder(&self.folder)?;
        let path = self.folder.join(PIPE);
        match nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR) {
            Ok(()) | Err(Errno::EEXIST) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot create {}", path.display())),
        }
        // The pipe is held open for writing too, so that a read waits instead of seeing its end.
        let mut pipe = File::options().read(true).write(true).open(&path)?;
        let guard = InboxListener {
            inbox: self.clone(),
            is_closed: Arc::default(),
        };
        let is_closed = guard.is_closed.clone();
        std::thread::Builder::new().spawn(move || {
            while pipe.read(&mut [0; 64]).is_ok_and(|count| count > 0) && !is_closed.load(Ordering::Relaxed) {
                on_wake();
            }
        })?;
        Ok(guard)
    }
}

/// The inbox is listened to until this is dropped.
pub struct InboxListener {
    inbox: Inbox,
    is_closed: Arc<AtomicBool>,
}

/// Ends the listening thread, and leaves no named pipe for a copy to trip on.
impl Drop for InboxListener {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.inbox.wake_writer();
        files::remove(&self.inbox.folder.join(PIPE)).ok();
    }
}
