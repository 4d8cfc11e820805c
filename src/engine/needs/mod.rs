//! What each agent program cannot work without: its model's endpoint, its credentials, and the user's settings.

mod claude;
mod codex;
mod gemini;
mod opencode;

use std::path::PathBuf;

use serde_json::Value;

use super::user::User;
use crate::host::boundary::machine::files_named_in;
use crate::run::settings::Engine;

#[derive(Default)]
pub struct Needs {
    /// Each is shown with the installation that it belongs to.
    pub programs: Vec<PathBuf>,
    /// Its model's endpoints and where it renews its sign-in, as hosts or URLs.
    pub hosts: Vec<String>,
    /// Hosts that it tries by itself and does without. Their refusal counts only if its report names them.
    pub chatter: &'static [&'static str],
    /// The credentials that it keeps in its environment. A name may hold one `*`.
    pub variables: Vec<String>,
    /// The credentials that it sets by itself, from a file.
    pub loaded: Vec<String>,
    pub folders: Vec<Folder>,
    /// Other files of the user's that it reads.
    pub readable: Vec<PathBuf>,
    /// A folder of the project's configuration, and a file that it would make there and cannot start without.
    pub marker: Option<(&'static str, &'static str)>,
    /// Whether it has a credential that it could use inside a boundary. No service is asked whether that still works.
    pub is_signed_in: bool,
}

/// A folder of the user's, for which the launch gets a private one that holds only what is named here.
#[derive(Default)]
pub struct Folder {
    pub path: PathBuf,
    /// The launch may change these, to no effect.
    pub copied: &'static [&'static str],
    /// For what is too large to copy.
    pub read_only: &'static [&'static str],
    /// JSON files, whose renewed tokens are written back.
    pub sign_ins: &'static [&'static str],
    /// Files that stand for the user's, with only what the launch should know.
    pub digests: Vec<(&'static str, Value)>,
}

impl Needs {
    pub fn of(engine: &Engine, model: Option<&str>) -> Needs {
        let user = User::THIS;
        let mut needs = match engine {
            Engine::Codex => codex::needs(user),
            Engine::Claude => claude::needs(user),
            Engine::Opencode => opencode::needs(user, model),
            Engine::Gemini => gemini::needs(user),
            Engine::Acp(script) | Engine::Command(script) => return command(user, script),
        };
        needs.programs.extend(which::which(engine.name()));
        needs
    }

    /// Those of its credentials that are set, and that a person has not asked to pass on to its tools.
    pub fn withheld(&self, passed: &[String]) -> Vec<String> {
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let set = self.variables.iter().filter(|name| User::THIS.text(name).is_some() && !self.loaded.contains(name));
        set.chain(&self.loaded).filter(|name| is_plain(name) && !passed.contains(name)).cloned().collect()
    }
}

/// The files that its command names, and the endpoints and keys that the user has set for models.
fn command(user: User, script: &str) -> Needs {
    let endpoints = ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"];
    Needs {
        programs: files_named_in(script).collect(),
        hosts: endpoints.iter().filter_map(|name| user.text(name)).collect(),
        variables: vec!["*_API_KEY".to_owned()],
        is_signed_in: true,
        ..Needs::default()
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn words(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}
