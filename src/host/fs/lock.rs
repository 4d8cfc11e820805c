//! File locks, which the kernel releases however their holder ends.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::host::fs::files;
use crate::model::ids::list;

const BRIEF_WAIT: Duration = Duration::from_secs(5);

/// A lock on a file, which is held until this is dropped.
pub struct FileLock {
    file: File,
}

impl FileLock {
    /// Returns `None` if someone else holds the lock.
    pub fn try_take(path: &Path) -> Result<Option<FileLock>> {
        let file = open(path)?;
        let is_taken = kernel::try_take(&file).with_context(|| cannot_lock(path))?;
        Ok(is_taken.then_some(FileLock { file }))
    }

    pub fn wait(path: &Path) -> Result<FileLock> {
        let file = open(path)?;
        kernel::wait(&file).with_context(|| cannot_lock(path))?;
        Ok(FileLock { file })
    }

    /// Waits for a lock that other readers may hold too. Every other kind is exclusive.
    pub fn wait_to_read(path: &Path) -> Result<FileLock> {
        let file = open(path)?;
        kernel::wait_to_read(&file).with_context(|| cannot_lock(path))?;
        Ok(FileLock { file })
    }

    /// Waits for a holder that should be about to end. If it does not end soon, the error names it.
    pub fn wait_briefly(path: &Path) -> Result<FileLock> {
        if let Some(lock) = FileLock::try_take(path)? {
            return Ok(lock);
        }
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let owned_path = path.to_owned();
        std::thread::Builder::new().spawn(move || sender.send(FileLock::wait(&owned_path)).ok())?;
        let taken = receiver.recv_timeout(BRIEF_WAIT).ok();
        taken.with_context(|| format!("an earlier launch is still running (pid {})", list(holders(path))))?
    }

    /// Lets child processes inherit the lock. It then stays held until the last of them has ended.
    pub fn share_with_children(&self) -> nix::Result<()> {
        nix::fcntl::fcntl(&self.file, nix::fcntl::FcntlArg::F_SETFD(nix::fcntl::FdFlag::empty()))?;
        Ok(())
    }

    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| kernel::is_held(&file))
    }
}

/// The other processes that have the file open. They are named, and never signalled: we did not start them.
fn holders(path: &Path) -> Vec<u32> {
    let has_it_open = |process: &fs::DirEntry| {
        let mut descriptors = files::paths_in(&process.path().join("fd"));
        descriptors.any(|descriptor| fs::read_link(descriptor).is_ok_and(|target| target == path))
    };
    files::entries(Path::new("/proc"))
        .filter(has_it_open)
        .filter_map(|process| process.file_name().to_str()?.parse().ok())
        .filter(|pid| *pid != std::process::id())
        .collect()
}

fn open(path: &Path) -> Result<File> {
    File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(path)
        .with_context(|| cannot_lock(path))
}

fn cannot_lock(path: &Path) -> String {
    format!("cannot lock {}", path.display())
}

/// Unlike `flock`, an open-file-description lock can be tested without being taken, so that a look at a run never
/// turns a writer away.
#[cfg(target_os = "linux")]
mod kernel {
    use std::fs::File;

    use nix::errno::Errno;
    use nix::fcntl::{FcntlArg, fcntl};
    use nix::libc;

    const WHOLE_FILE: libc::flock = libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    };

    pub fn try_take(file: &File) -> nix::Result<bool> {
        match fcntl(file, FcntlArg::F_OFD_SETLK(&WHOLE_FILE)) {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            taken => taken.map(|_| true),
        }
    }

    pub fn wait(file: &File) -> nix::Result<()> {
        fcntl(file, FcntlArg::F_OFD_SETLKW(&WHOLE_FILE))?;
        Ok(())
    }

    pub fn wait_to_read(file: &File) -> nix::Result<()> {
        let shared = libc::flock {
            l_type: libc::F_RDLCK as _,
            ..WHOLE_FILE
        };
        fcntl(file, FcntlArg::F_OFD_SETLKW(&shared))?;
        Ok(())
    }

    pub fn is_held(file: &File) -> bool {
        let mut holder = WHOLE_FILE;
        fcntl(file, FcntlArg::F_OFD_GETLK(&mut holder)).is_ok() && i32::from(holder.l_type) != libc::F_UNLCK
    }
}

/// Other systems have only `flock`. This code is not tested.
#[cfg(not(target_os = "linux"))]
mod kernel {
    use std::fs::{File, TryLockError};

    pub fn try_take(file: &File) -> std::io::Result<bool> {
        match file.try_lock() {
            Err(TryLockError::Error(error)) => Err(error),
            taken => Ok(taken.is_ok()),
        }
    }

    pub fn wait(file: &File) -> std::io::Result<()> {
        file.lock()
    }

    pub fn wait_to_read(file: &File) -> std::io::Result<()> {
        file.lock_shared()
    }

    pub fn is_held(file: &File) -> bool {
        file.try_lock_shared().is_err()
    }
}
