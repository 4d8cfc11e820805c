//! The variables that a process is given.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::sign_ins::{secrets_in_urls, without_sign_ins};
use crate::model::ids::digest;
use crate::model::scope::fits;

/// Git sets these when we are run from a hook or an alias. They would aim every Git command at the user's own index.
const GIT_LOCATIONS: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_LITERAL_PATHSPECS",
];

/// How the names of the variables that sign in to a farm's server begin. No process is given one.
pub const FARM_PREFIX: &str = "AUTOCODE_FARM_";

/// A name with one of these among its `_`-separated words is taken for a credential.
const SECRET_WORDS: [&str; 9] = [
    "KEY",
    "KEYS",
    "PAT",
    "PASS",
    "AUTH",
    "AUTHORIZATION",
    "COOKIE",
    "DSN",
    "WEBHOOK",
];
/// So is a name with a word that ends in one of these, as `PGPASSWORD` does.
const SECRET_ENDINGS: [&str; 9] = [
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "APIKEY",
];

/// The environment variables for a process that we start.
#[derive(Clone, Debug)]
pub struct ProcessEnvironment(BTreeMap<OsString, OsString>);

impl ProcessEnvironment {
    /// The user's own variables, with which an agent signs in as they set it up.
    pub fn inherited() -> Self {
        let is_withheld = |name: &OsStr| {
            GIT_LOCATIONS.iter().any(|git| name == *git) || name.as_encoded_bytes().starts_with(FARM_PREFIX.as_bytes())
        };
        ProcessEnvironment(env::vars_os().filter(|(name, _)| !is_withheld(name)).collect())
    }

    /// Leaves out the credentials, but for those in `except`. A name there may hold one `*`.
    ///
    /// The address of a package registry stays, without its sign-in. With none, a package manager would look for a
    /// private package in the public registry, and run whatever has that name there.
    pub fn without_credentials(mut self, except: &[impl AsRef<str>]) -> Self {
        let is_kept = |name: &OsStr| {
            except
                .iter()
                .any(|pattern| fits(pattern.as_ref(), &name.to_string_lossy()))
        };
        self.0.retain(|name, value| {
            if !is_kept(name) && names_a_registry(name) {
                *value = without_sign_ins(&value.to_string_lossy()).into();
            }
            is_kept(name) || !is_credential(name, value)
        });
        self
    }

    /// Leaves out the variables that are named, but for those in `except`.
    pub fn without(mut self, names: &[String], except: &[String]) -> Self {
        for name in names
            .iter()
            .filter(|name| !except.iter().any(|pattern| fits(pattern, name)))
        {
            self.0.remove(OsStr::new(name));
        }
        self
    }

    /// The names of the variables that `without_credentials` takes out, or takes a sign-in from.
    pub fn credential_names(self, except: &[impl AsRef<str>]) -> Vec<String> {
        let kept = self.clone().without_credentials(except);
        let withheld = self
            .0
            .into_iter()
            .filter(|(name, value)| kept.0.get(name) != Some(value));
        withheld.flat_map(|(name, _)| name.into_string()).collect()
    }

    /// The values of the credentials among the variables. Of a URL, only the secret part is given.
    pub fn secrets(self) -> impl Iterator<Item = String> {
        let values = self.0.into_iter().filter(|(name, value)| is_credential(name, value));
        values
            .filter_map(|(_, value)| value.into_string().ok())
            .flat_map(|value| {
                let in_urls: Vec<_> = secrets_in_urls(&value).map(str::to_owned).collect();
                if in_urls.is_empty() { vec![value] } else { in_urls }
            })
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// Does what a virtualenv's `activate` script does.
    pub fn activate(&mut self, virtualenv: &Path) {
        if let Ok(path) = env::join_paths([virtualenv.join("bin")].into_iter().chain(self.search_path())) {
            self.set("PATH", path);
            self.set("VIRTUAL_ENV", virtualenv);
        }
    }

    pub fn search_path(&self) -> Vec<PathBuf> {
        let usual = OsStr::new("/usr/local/bin:/usr/bin:/bin");
        env::split_paths(self.0.get(OsStr::new("PATH")).map_or(usual, OsString::as_os_str)).collect()
    }

    /// A digest of the variables, without those that a shell keeps for itself.
    pub fn digest(&self) -> String {
        let given = self
            .0
            .iter()
            .filter(|(name, _)| !["_", "SHLVL", "PWD", "OLDPWD"].iter().any(|own| name == own));
        digest(&given.collect::<Vec<_>>(), 16)
    }

    pub fn variables(&self) -> &BTreeMap<OsString, OsString> {
        &self.0
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for ProcessEnvironment {
    fn from_iter<T: IntoIterator<Item = (&'a str, &'a str)>>(pairs: T) -> Self {
        ProcessEnvironment(
            pairs
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }
}

pub fn is_credential(name: &OsStr, value: &OsStr) -> bool {
    let name = name.to_string_lossy().to_uppercase();
    let is_secret = |word: &str| SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|end| word.ends_with(end));
    // Git's `GIT_CONFIG_KEY_0` names a setting, and Git refuses to run if it goes missing.
    let has_a_secret_word = !name.starts_with("GIT_CONFIG_KEY_") && name.split('_').any(is_secret);
    let sets_headers = name.ends_with("_HEADERS") && value.as_encoded_bytes().contains(&b'=');
    let has_a_sign_in = secrets_in_urls(&value.to_string_lossy()).next().is_some();
    has_a_secret_word || name.ends_with("_PWD") || sets_headers || has_a_sign_in
}

fn names_a_registry(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_uppercase();
    ["INDEX", "REGISTRY", "FIND_LINKS", "GOPROXY"]
        .iter()
        .any(|word| name.contains(word))
}

/// The variables in a file of `NAME=value` lines.
pub fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    entries(text).map(|(name, value, _)| (name, value))
}

/// Like [`assignments`], but each comes with the text that sets it. A value in quotes may run over several lines.
pub fn entries(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        let value = r#""((?:\\.|[^"\\])*)"|'([^']*)'|([^\r\n]*)"#;
        Regex::new(&format!(
            r"(?m)^[ \t]*(?:export )?[ \t]*([^\s=#]+)[ \t]*=[ \t]*(?:{value})"
        ))
        .expect("the pattern is valid")
    });
    ENTRY.captures_iter(text.trim_start_matches('\u{feff}')).map(|found| {
        let part = |number| found.get(number).map(|part| part.as_str());
        let name = part(1).unwrap_or_default();
        let quoted = part(2).or(part(3));
        let bare = part(4).and_then(|value| value.split(" #").next()).map(str::trim);
        let value = quoted.or(bare).unwrap_or_default();
        (name, value, part(0).unwrap_or_default())
    })
}

/// One of the XDG base folders: the variable's value, or its usual place below the home folder.
pub fn user_folder(variable: &str, below_home: &str) -> Option<PathBuf> {
    let named = env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    named.or_else(|| Some(env::home_dir()?.join(below_home)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_known_by_name_or_by_a_password_in_a_url() {
        let judge = |(name, value): &(&str, &str)| is_credential(name.as_ref(), value.as_ref());
        let secret = [
            ("OPENAI_API_KEY", ""),
            ("npm_config__authToken", ""),
            ("PGPASSWORD", ""),
            ("SSH_AUTH_SOCK", ""),
        ];
        assert!(
            secret
                .iter()
                .chain(&[("DATABASE_URL", "postgres://me:pw@db/x"), ("MYSQL_PWD", "")])
                .all(judge)
        );
        let plain = [
            ("PATH", ""),
            ("GIT_AUTHOR_NAME", ""),
            ("TOKENIZERS_PARALLELISM", ""),
            ("GIT_CONFIG_KEY_0", ""),
        ];
        assert!(!plain.iter().chain(&[("REMOTE", "ssh://git@host:22/a@b")]).any(judge));
    }
}
