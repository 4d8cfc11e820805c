//! Tokens that expire, and their renewal outside the sandbox. A refresh token works only once, so whoever finds a
//! token spent takes a lock, and looks again before renewing it.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::credential_command::CredentialCommand;
use super::redaction;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::host::sandbox::broker::BrokerCredential;

/// A token with less time left than this is renewed before it is used.
const MARGIN_SECONDS: i64 = 60;
/// How long a renewal that brought nothing new is not tried again.
const RETRY_DELAY: Duration = Duration::from_secs(30);

/// An access token, which may expire.
#[derive(Clone)]
pub struct AccessToken {
    pub value: String,
    /// When it expires, in seconds since 1970.
    pub expires_at: Option<i64>,
}

impl AccessToken {
    pub fn expiring_in(value: String, seconds: i64) -> AccessToken {
        AccessToken {
            value,
            expires_at: Some(Timestamp::now().as_second().saturating_add(seconds)),
        }
    }

    fn is_spent(&self, refused: Option<&str>) -> bool {
        let has_expired = self
            .expires_at
            .is_some_and(|time| time < Timestamp::now().as_second() + MARGIN_SECONDS);
        has_expired || refused == Some(&self.value)
    }
}

/// The token that this process knows by `name`. Only when that is spent does one caller `fetch` another for them all.
pub fn shared<E>(
    name: &str,
    refused: Option<&str>,
    fetch: impl FnOnce() -> Result<AccessToken, E>,
) -> Result<String, E> {
    static KNOWN: Mutex<BTreeMap<String, (AccessToken, Option<Instant>)>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock();
    let mut previous = None;
    if let Some((token, failed_at)) = known.get(name) {
        if !token.is_spent(refused) || failed_at.is_some_and(|time| time.elapsed() < RETRY_DELAY) {
            return Ok(token.value.clone());
        }
        previous = Some(token.value.clone());
    }
    let token = fetch()?;
    redaction::remember(&token.value);
    let is_no_better = token.is_spent(refused) && previous.is_none_or(|previous| previous == token.value);
    known.insert(name.to_owned(), (token.clone(), is_no_better.then(Instant::now)));
    Ok(token.value)
}

/// The token of the sign-in that `file` is for, after a renewal if it is spent and no other process has made one.
/// If that fails, the old token is given, and the service's answer to it says whether a new sign-in is needed.
pub fn current(
    file: &Path,
    refused: Option<&str>,
    read: impl Fn() -> Result<AccessToken>,
    renew: impl FnOnce() -> Result<()>,
) -> Result<String> {
    shared(&file.to_string_lossy(), refused, || {
        if let Ok(token) = read()
            && !token.is_spent(refused)
        {
            return Ok(token);
        }
        let _lock = FileLock::wait(&file.with_added_extension("autocode-lock"))?;
        if read()?.is_spent(refused)
            && let Err(error) = renew()
        {
            tracing::warn!("The sign-in in {} was not renewed: {error:#}", file.display());
        }
        read()
    })
}

/// A sign-in in a JSON file, which its vendor's program renews when it finds it expired.
///
/// The program works on a copy, since it may wipe a sign-in that it fails to renew. Only a new token is written back.
pub struct SignInFile {
    pub file: PathBuf,
    /// A JSON pointer to the object that holds the tokens.
    pub section: String,
    pub token_key: &'static str,
    /// The key of the token's expiry, which is in milliseconds since 1970.
    pub expiry_key: &'static str,
    pub renewer: CredentialCommand,
    /// The variable that gives the renewer another folder, and the path below that at which it looks for the file.
    pub folder_variable: &'static str,
    pub path_in_folder: &'static str,
    /// Other files that the renewer needs there.
    pub companions: Vec<(&'static str, String)>,
}

impl BrokerCredential for SignInFile {
    fn secret(&self, refused: Option<&str>) -> Result<String> {
        current(
            &self.file,
            refused,
            || self.token_in(&read(&self.file)?),
            || self.renew(),
        )
    }
}

impl SignInFile {
    fn token_in(&self, document: &Value) -> Result<AccessToken> {
        let section = document.pointer(&self.section).unwrap_or(&Value::Null);
        let value = section[self.token_key].as_str().filter(|token| !token.is_empty());
        let value = value
            .with_context(|| format!("{} holds no token", self.file.display()))?
            .to_owned();
        let expiry = section[self.expiry_key]
            .as_f64()
            .filter(|milliseconds| *milliseconds > 0.0);
        Ok(AccessToken {
            value,
            expires_at: expiry.map(|milliseconds| (milliseconds / 1000.0) as i64),
        })
    }

    fn renew(&self) -> Result<()> {
        let folder = self.file.with_added_extension("autocode-renewal");
        // A runner that was killed may have left the only refresh token that still works.
        if self.adopt(&folder)? && !self.token_in(&read(&self.file)?)?.is_spent(None) {
            return Ok(());
        }
        DirBuilder::new().mode(0o700).create(&folder)?;
        let mut document = read(&self.file)?;
        write(&folder.join("before.json"), &document)?;
        if let Some(Value::Object(section)) = document.pointer_mut(&self.section) {
            section.insert(self.expiry_key.into(), 1.into());
        }
        files::put(&folder.join(self.path_in_folder), document.to_string())?;
        for (name, text) in &self.companions {
            files::put(&folder.join(name), text)?;
        }

        let mut renewer = self.renewer.clone().with([(self.folder_variable, &folder)]);
        renewer.dir.clone_from(&folder);
        // The renewer may fail at whatever it does after the renewal, so its failure counts only without a new token.
        let outcome = renewer.output();
        if self.adopt(&folder)? {
            return Ok(());
        }
        outcome?;
        bail!("its program got no new token")
    }

    /// Writes a renewed copy in `folder` back, unless the user has another sign-in by now, and removes the folder.
    fn adopt(&self, folder: &Path) -> Result<bool> {
        let token = |document: &Value| self.token_in(document).ok().map(|token| token.value);
        let before = read(&folder.join("before.json")).unwrap_or_default();
        let copy = read(&folder.join(self.path_in_folder)).unwrap_or_default();
        let mut users = read(&self.file)?;
        let is_renewed = token(&copy).is_some() && token(&copy) != token(&before);
        let is_wanted = is_renewed && token(&users).is_none_or(|theirs| Some(theirs) == token(&before));
        if is_wanted && let Some((place, renewed)) = users.pointer_mut(&self.section).zip(copy.pointer(&self.section)) {
            place.clone_from(renewed);
            write(&self.file.canonicalize()?, &users)?;
        }
        files::remove(folder)?;
        Ok(is_wanted)
    }
}

fn read(path: &Path) -> Result<Value> {
    let parse = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    let document = parse().with_context(|| format!("cannot read {}", path.display()))?;
    redaction::remember_document(&document);
    Ok(document)
}

/// Replaces the file atomically, once its content is on disk. Only its owner can read it.
fn write(path: &Path, value: &Value) -> Result<()> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(&serde_json::to_vec_pretty(value)?)?;
        draft.as_file().sync_all()?;
        fs::rename(draft.into_temp_path().keep()?, path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_copy_that_was_left_behind_is_adopted_only_if_it_was_renewed_and_the_user_has_no_other() {
        let after = |users: &str, copy: &str| {
            let home = tempfile::tempdir().unwrap();
            let file = home.path().join("auth.json");
            let folder = home.path().join("left");
            let put = |path: &Path, token: &str, other| {
                files::put(path, json!({"a": {"access": token}, "b": other}).to_string()).unwrap();
            };
            put(&file, users, "theirs");
            put(&folder.join("before.json"), "old", "stale");
            put(&folder.join("copy.json"), copy, "stale");
            let sign_in = SignInFile {
                file: file.clone(),
                section: "/a".into(),
                token_key: "access",
                expiry_key: "expires",
                renewer: CredentialCommand::new(["false"]),
                folder_variable: "",
                path_in_folder: "copy.json",
                companions: Vec::new(),
            };
            sign_in.adopt(&folder).unwrap();
            let saved = read(&file).unwrap();
            assert!(saved["b"] == "theirs" && !folder.exists());
            saved["a"]["access"].clone()
        };
        assert_eq!(
            [after("old", "new"), after("old", ""), after("other", "new")],
            ["new", "old", "other"]
        );
    }
}
