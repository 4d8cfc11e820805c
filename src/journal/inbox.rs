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
use serde::de::DeserializeOwned;

use crate::host::fs::files;

#[derive(Clone)]
pub struct Inbox(PathBuf);

impl Inbox {
    pub fn of(run_dir: &Path) -> Inbox {
        Inbox(run_dir.join("inbox"))
    }

    /// The letter's file is there until a writer has handled it.
    pub fn send(&self, message: &impl Serialize) -> Result<PathBuf> {
        let name = format!("{}-{}.json", jiff::Timestamp::now().as_nanosecond(), std::process::id());
        files::put(&self.0.join(&name), serde_json::to_vec(message)?)?;
        self.ring();
        Ok(self.0.join(name))
    }

    /// Opening fails if nobody listens, and then the next writer finds the messages by itself.
    pub fn ring(&self) {
        let bell = File::options().write(true).custom_flags(nix::libc::O_NONBLOCK).open(self.0.join("bell"));
        bell.and_then(|mut bell| bell.write_all(b"!")).ok();
    }

    /// Hands over each waiting message, oldest first. One is removed only after it was handled.
    pub fn drain<T: DeserializeOwned>(&self, mut handle: impl FnMut(T) -> Result<()>) -> Result<()> {
        let mut waiting: Vec<_> = files::paths_in(&self.0).collect();
        waiting.retain(|path| path.extension().is_some_and(|ending| ending == "json"));
        waiting.sort();
        for path in waiting {
            serde_json::from_slice(&fs::read(&path)?).map_or(Ok(()), &mut handle)?;
            files::remove(&path)?;
        }
        Ok(())
    }

    /// Calls `rung` on a thread of its own each time the bell rings, until the result is dropped.
    pub fn listen(&self, mut rung: impl FnMut() + Send + 'static) -> Result<InboxGuard> {
        files::make_folder(&self.0)?;
        let path = self.0.join("bell");
        match nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR) {
            Ok(()) | Err(Errno::EEXIST) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot create {}", path.display())),
        }
        // Held open for writing too, so that a read waits instead of seeing the end of the pipe.
        let mut bell = File::options().read(true).write(true).open(&path)?;
        let listening = InboxGuard(self.clone(), Arc::default());
        let is_closed = listening.1.clone();
        std::thread::Builder::new().spawn(move || {
            while bell.read(&mut [0; 64]).is_ok_and(|count| count > 0) && !is_closed.load(Ordering::Relaxed) {
                rung();
            }
        })?;
        Ok(listening)
    }
}

pub struct InboxGuard(Inbox, Arc<AtomicBool>);

/// Ends the listening thread, and leaves no named pipe for a copy to trip on.
impl Drop for InboxGuard {
    fn drop(&mut self) {
        self.1.store(true, Ordering::Relaxed);
        self.0.ring();
        files::remove(&self.0.0.join("bell")).ok();
    }
}
