//! File locks, which the kernel releases however their holder ends.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::host::fs::files;
use crate::model::ids::list;

const BRIEFLY: Duration = Duration::from_secs(5);

pub struct Lock {
    file: File,
}

impl Lock {
    /// `None` if someone else holds it.
    pub fn try_take(path: &Path) -> Result<Option<Lock>> {
        let file = open(path)?;
        Ok(kernel::try_take(&file).with_context(|| cannot_lock(path))?.then_some(Lock { file }))
    }

    pub fn wait(path: &Path) -> Result<Lock> {
        let file = open(path)?;
        kernel::wait(&file).with_context(|| cannot_lock(path))?;
        Ok(Lock { file })
    }

    /// For a lock whose holder is on its way out. An error says that it is not.
    pub fn wait_briefly(path: &Path) -> Result<Lock> {
        if let Some(lock) = Lock::try_take(path)? {
            return Ok(lock);
        }
        let ((sender, taken), owned) = (crossbeam_channel::bounded(1), path.to_owned());
        std::thread::Builder::new().spawn(move || sender.send(Lock::wait(&owned)).ok())?;
        let taken = taken.recv_timeout(BRIEFLY).ok();
        taken.with_context(|| format!("an earlier launch is still running (pid {})", list(holders(path))))?
    }

    /// It then stays held until the last of them has ended.
    pub fn share_with_children(&self) -> nix::Result<()> {
        nix::fcntl::fcntl(&self.file, nix::fcntl::FcntlArg::F_SETFD(nix::fcntl::FdFlag::empty())).map(drop)
    }

    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| kernel::is_held(&file))
    }
}

/// The other processes that have the file open. They are named, and never signalled: we did not start them.
fn holders(path: &Path) -> Vec<u32> {
    let within = |folder: &Path| files::entries(folder);
    let holds = |process: &fs::DirEntry| {
        within(&process.path().join("fd")).any(|fd| fs::read_link(fd.path()).is_ok_and(|open| open == path))
    };
    let pids =
        within(Path::new("/proc")).filter(holds).filter_map(|process| process.file_name().to_str()?.parse().ok());
    pids.filter(|pid| *pid != std::process::id()).collect()
}

fn open(path: &Path) -> Result<File> {
    File::options().create(true).append(true).open(path).with_context(|| cannot_lock(path))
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

    const WHOLE_FILE: libc::flock =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };

    pub fn try_take(file: &File) -> nix::Result<bool> {
        match fcntl(file, FcntlArg::F_OFD_SETLK(&WHOLE_FILE)) {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            taken => taken.map(|_| true),
        }
    }

    pub fn wait(file: &File) -> nix::Result<()> {
        fcntl(file, FcntlArg::F_OFD_SETLKW(&WHOLE_FILE)).map(drop)
    }

    pub fn is_held(file: &File) -> bool {
        let mut holder = WHOLE_FILE;
        fcntl(file, FcntlArg::F_OFD_GETLK(&mut holder)).is_ok() && i32::from(holder.l_type) != libc::F_UNLCK
    }
}

/// Not tested.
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

    pub fn is_held(file: &File) -> bool {
        file.try_lock_shared().is_err()
    }
}
