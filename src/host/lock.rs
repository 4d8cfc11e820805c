//! File locks, which the kernel releases however their holder ends.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

const BRIEFLY: Duration = Duration::from_secs(5);

/// Unlike `flock`, an open-file-description lock can be tested without being taken, so that a look at a run
/// never turns a writer away.
pub struct Lock {
    _file: File,
}

impl Lock {
    /// `None` if someone else holds it.
    pub fn try_take(path: &Path) -> Result<Option<Lock>> {
        let file = open(path)?;
        match fcntl(&file, FcntlArg::F_OFD_SETLK(&whole_file())) {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(None),
            taken => taken.map(|_| Some(Lock { _file: file })).with_context(|| cannot_lock(path)),
        }
    }

    pub fn wait(path: &Path) -> Result<Lock> {
        let file = open(path)?;
        fcntl(&file, FcntlArg::F_OFD_SETLKW(&whole_file())).with_context(|| cannot_lock(path))?;
        Ok(Lock { _file: file })
    }

    /// For a lock whose holder is on its way out. An error says that it is not.
    pub fn wait_briefly(path: &Path) -> Result<Lock> {
        if let Some(lock) = Lock::try_take(path)? {
            return Ok(lock);
        }
        let ((sender, taken), owned) = (crossbeam_channel::bounded(1), path.to_owned());
        std::thread::Builder::new().spawn(move || sender.send(Lock::wait(&owned)).ok())?;
        let taken = taken.recv_timeout(BRIEFLY).ok();
        taken.with_context(|| format!("a process from an earlier launch still holds {}", path.display()))?
    }

    pub fn is_held(path: &Path) -> bool {
        let mut holder = whole_file();
        File::open(path).is_ok_and(|file| fcntl(&file, FcntlArg::F_OFD_GETLK(&mut holder)).is_ok())
            && i32::from(holder.l_type) != libc::F_UNLCK
    }
}

fn open(path: &Path) -> Result<File> {
    File::options().create(true).append(true).open(path).with_context(|| cannot_lock(path))
}

fn cannot_lock(path: &Path) -> String {
    format!("cannot lock {}", path.display())
}

fn whole_file() -> libc::flock {
    libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 }
}
