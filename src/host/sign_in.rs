//! Keeps a launch's private copy of a sign-in file and the user's own in step, since a refresh token works only once.
//!
//! A token that the engine renews goes to the user's file at once, and from there to every other launch's copy. Nothing
//! else that is written to a copy ever leaves it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::lock::Lock;
use super::redaction;

const MAX_BYTES: u64 = 1 << 20;

/// The keys whose values change when a token is renewed.
const RENEWED: [&str; 11] = [
    "access_token",
    "refresh_token",
    "id_token",
    "last_refresh",
    "accessToken",
    "refreshToken",
    "expiresAt",
    "access",
    "refresh",
    "expires",
    "expiry_date",
];

pub struct SignIn {
    users: PathBuf,
    private: PathBuf,
    /// What the copy held when the two last agreed.
    agreed: Value,
}

impl SignIn {
    /// Makes the copy. `None` if the user has no such file.
    pub fn copy(users: &Path, private: PathBuf) -> Result<Option<SignIn>> {
        let Some((users, agreed)) = users.canonicalize().ok().and_then(|real| read(&real).map(|found| (real, found)))
        else {
            return Ok(None);
        };
        write(&private, &agreed)?;
        Ok(Some(SignIn { users, private, agreed }))
    }

    fn reconcile(&mut self) -> Result<()> {
        let _lock = Lock::wait(&self.users.with_added_extension("autocode-lock"))?;
        // Half written, or gone since the user signed out.
        let Some((own, users)) = read(&self.private).zip(read(&self.users)) else { return Ok(()) };
        let mut merged = users.clone();
        take_renewals(&mut merged, &self.agreed, &own);
        if merged != users {
            write(&self.users, &merged)?;
        }
        if users != self.agreed && merged != own {
            write(&self.private, &merged)?;
        }
        self.agreed = merged;
        Ok(())
    }
}

fn take_renewals(users: &mut Value, agreed: &Value, own: &Value) {
    for (key, value) in users.as_object_mut().into_iter().flatten() {
        let (was, now) = (&agreed[key], &own[key]);
        let is_plain = now.is_number() || now.as_str().is_some_and(|text| !text.is_empty());
        if value.is_object() {
            take_renewals(value, was, now);
        } else if RENEWED.contains(&key.as_str()) && is_plain && now != was {
            *value = now.clone();
        }
    }
}

/// An agent can put anything where its copy was, so no link is followed and no pipe is waited on.
fn read(path: &Path) -> Option<Value> {
    let file =
        File::options().read(true).custom_flags(nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK).open(path).ok()?;
    let value = serde_json::from_reader(std::io::BufReader::new(file.take(MAX_BYTES))).ok().filter(Value::is_object)?;
    redaction::remember_document(&value);
    Some(value)
}

/// Whole, on disk, and for its owner alone.
fn write(path: &Path, value: &Value) -> Result<()> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(&serde_json::to_vec_pretty(value)?)?;
        draft.as_file().sync_all()?;
        anyhow::Ok(fs::rename(draft.into_temp_path().keep()?, path)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Keeps each of them in step while `launch` runs, and once more when it has ended.
pub fn during<T>(mut sign_ins: Vec<SignIn>, launch: impl FnOnce() -> T) -> Result<T> {
    if sign_ins.is_empty() {
        return Ok(launch());
    }
    let changes = Changes::of(&sign_ins)?;
    let mut reconcile = || {
        for error in sign_ins.iter_mut().filter_map(|sign_in| sign_in.reconcile().err()) {
            tracing::warn!("{error:#}; you may have to sign in again");
        }
    };
    let (ended, running) = std::io::pipe()?;
    let outcome = std::thread::scope(|scope| {
        let _running = running;
        scope.spawn(|| {
            reconcile();
            while changes.wait(&ended) {
                reconcile();
            }
        });
        launch()
    });
    reconcile();
    Ok(outcome)
}

#[cfg(target_os = "linux")]
struct Changes(nix::sys::inotify::Inotify, Vec<std::ffi::OsString>);

#[cfg(target_os = "linux")]
impl Changes {
    fn of(sign_ins: &[SignIn]) -> Result<Changes> {
        use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
        let watcher = Inotify::init(InitFlags::IN_CLOEXEC).context("cannot watch the engine's sign-in")?;
        let files = sign_ins.iter().flat_map(|sign_in| [&sign_in.users, &sign_in.private]);
        for folder in files.clone().filter_map(|file| file.parent()) {
            watcher.add_watch(folder, AddWatchFlags::IN_CLOSE_WRITE | AddWatchFlags::IN_MOVED_TO)?;
        }
        Ok(Changes(watcher, files.filter_map(|file| file.file_name()).map(Into::into).collect()))
    }

    /// True when one of the files has changed, and false when `ended` closes.
    fn wait(&self, ended: &std::io::PipeReader) -> bool {
        use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
        use std::os::fd::AsFd;
        loop {
            let mut sources = [ended.as_fd(), self.0.as_fd()].map(|source| PollFd::new(source, PollFlags::POLLIN));
            poll(&mut sources, PollTimeout::NONE).ok();
            match sources.map(|source| source.any() == Some(true)) {
                [true, _] => return false,
                [_, true]
                    if self
                        .0
                        .read_events()
                        .into_iter()
                        .flatten()
                        .any(|event| event.name.is_none_or(|name| self.1.contains(&name))) =>
                {
                    return true;
                }
                _ => {}
            }
        }
    }
}

/// Elsewhere a renewal is written back only when its launch ends. Not tested.
#[cfg(not(target_os = "linux"))]
struct Changes;

#[cfg(not(target_os = "linux"))]
impl Changes {
    fn of(_: &[SignIn]) -> Result<Changes> {
        Ok(Changes)
    }

    fn wait(&self, _: &std::io::PipeReader) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_renewed_token_is_taken_and_another_launchs_renewal_stands() {
        let agreed = json!({"a": {"type": "oauth", "refresh": "a1"}, "b": {"refresh": "b1"}, "c": {"key": "c1"}});
        let own = json!({"a": {"type": "wellknown", "refresh": "a2", "hook": "x"}, "b": {"refresh": "b1"}, "d": {"refresh": "d1"}});
        let mut users = json!({"a": {"type": "oauth", "refresh": "a1"}, "b": {"refresh": "b2"}, "c": {"key": "c1"}});
        take_renewals(&mut users, &agreed, &own);
        assert_eq!(users, json!({"a": {"type": "oauth", "refresh": "a2"}, "b": {"refresh": "b2"}, "c": {"key": "c1"}}));
    }
}
