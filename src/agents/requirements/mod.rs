//! What each agent program cannot work without: a way to its model, and the user's settings without their secrets.

mod claude;
mod codex;
mod command;
mod gemini;
mod opencode;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::adapters::gemini_meter::GeminiMeter;
use super::user_settings::UserSettings;
use crate::host::net::http_client::ConnectionSettings;
use crate::host::sandbox::broker::BrokerRoute;
use crate::host::sandbox::hosts::Proxies;
use crate::host::secrets::{environment, redaction};
use crate::model::scope::fits;
use crate::model::settings::{Engine, Settings};

#[derive(Default)]
pub struct Requirements {
    /// Each is shown with the installation that it belongs to.
    pub programs: Vec<PathBuf>,
    /// The endpoints that it reaches through the broker.
    pub routes: Vec<BrokerRoute>,
    pub connection_settings: ConnectionSettings,
    /// For a program that does not tell its tokens after each reply.
    pub meter: Option<Arc<GeminiMeter>>,
    /// The endpoints that it reaches by itself, since they get no credential. Each is a host or a URL.
    pub hosts: Vec<String>,
    /// Hosts that it tries by itself and does without. Their refusal counts only if its report names them.
    pub chatter: &'static [&'static str],
    /// What is set inside the sandbox, such as a base URL and a stand-in for a key.
    pub variables: Vec<(String, String)>,
    /// The variables that stay outside, though their names do not show them to be credentials.
    pub unset: Vec<String>,
    /// The variables with its keys or their stand-ins. Its tools do not inherit them, so that no test calls a model.
    pub withheld: Vec<String>,
    pub folders: Vec<PrivateFolder>,
    /// Other files of the user's that it reads.
    pub readable: Vec<PathBuf>,
    /// Files that hold a secret and that it cannot start without, each with what it finds there instead.
    pub replaced: Vec<(PathBuf, String)>,
    /// The same for a file of the project, which only some trees have.
    pub replaced_in_tree: Option<(&'static str, String)>,
    /// The files of the checkout that have a say in where a credential is sent.
    pub project_files: Vec<PathBuf>,
    /// A folder of the project's configuration, and a file that it would make there and cannot start without.
    pub marker: Option<(&'static str, &'static str)>,
    /// Whether it has a credential that it could use inside a sandbox. No service is asked whether that still works.
    pub is_signed_in: bool,
    /// Why the user's set-up cannot work inside a sandbox. The last line is the fix.
    pub obstacle: Option<String>,
}

/// A folder of the user's, for which the launch gets a private one that holds only what is named here.
#[derive(Default)]
pub struct PrivateFolder {
    pub path: PathBuf,
    /// The launch may change these, to no effect.
    pub copied: Vec<String>,
    /// For what is too large to copy.
    pub read_only: Vec<String>,
    /// Files that stand for the user's, with only what the launch should know.
    pub written: Vec<(&'static str, String)>,
}

/// What an engine's needs depend on.
#[derive(Clone, Copy)]
struct LaunchContext<'a> {
    user: UserSettings<'a>,
    model: Option<&'a str>,
    /// The user's checkout. An endpoint is never taken from a tree, which may hold a stranger's change.
    project: &'a Path,
    settings: &'a Settings,
}

impl LaunchContext<'_> {
    /// Whether a person has asked for this variable to reach an agent's tools as it is.
    fn passes(self, name: &str) -> bool {
        self.settings.pass_env.iter().any(|pattern| fits(pattern, name))
    }

    /// Whether a person may have given a program its own way to a service that cannot be brokered.
    fn has_its_own_way(self) -> bool {
        !self.settings.allow_hosts.is_empty()
    }

    /// A relative path starts at the project.
    fn is_in_project(self, path: &Path) -> bool {
        let whole = self.project.join(path);
        whole.canonicalize().unwrap_or(whole).starts_with(self.project)
    }

    fn allows_tool(self, name: &str) -> bool {
        self.settings.allow_tools.iter().any(|allowed| allowed == name)
    }

    /// Whether a variable from one of the program's own files goes inside, where only the bridge names a proxy.
    fn admits(self, name: &str, value: &str) -> bool {
        let is_secret = environment::is_credential(name.as_ref(), value.as_ref());
        if is_secret {
            redaction::remember(value);
        }
        (!is_secret || self.passes(name)) && !Proxies::VARIABLES.contains(&name.to_lowercase().as_str())
    }
}

impl Requirements {
    pub fn of(engine: &Engine, model: Option<&str>, project: &Path, settings: &Settings) -> Requirements {
        let launch_context = LaunchContext { user: UserSettings::THIS, model, project, settings };
        let mut requirements = match engine {
            Engine::Codex => codex::requirements(launch_context),
            Engine::Claude => claude::requirements(launch_context),
            Engine::Opencode => opencode::requirements(launch_context),
            Engine::Gemini => gemini::requirements(launch_context),
            Engine::Acp(script) | Engine::Command(script) => return command::requirements(launch_context, script),
        };
        requirements.programs.extend(which::which(engine.name()));
        requirements.readable.extend(
            requirements.connection_settings.authorities.iter().filter(|file| holds_only_certificates(file)).cloned(),
        );
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        requirements.withheld.retain(|name| is_plain(name) && !launch_context.passes(name));
        requirements
    }

    /// What it is given inside the sandbox under this name, if that is not the user's own value.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().rfind(|(set, _)| set == name).map(|(_, value)| value.as_str())
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    fn set_key(&mut self, name: &str, stand_in: &str) {
        self.set(name, stand_in);
        self.withheld.push(name.to_owned());
    }

    /// A route for a key that the program reads from the variable `name`. A key that is passed on stands for itself.
    fn route_for_key(
        &mut self,
        launch_context: LaunchContext,
        endpoint: &str,
        name: &str,
        key: String,
    ) -> anyhow::Result<BrokerRoute> {
        redaction::remember(&key);
        let mut route = BrokerRoute::new(endpoint, Arc::new(key.clone()))?;
        if launch_context.passes(name) && !key.is_empty() {
            route.stand_in = key;
        }
        self.set_key(name, &route.stand_in);
        Ok(route)
    }

    fn note(&mut self, outcome: anyhow::Result<()>) {
        if let Err(error) = outcome {
            self.obstacle.get_or_insert(format!("{error:#}"));
        }
    }

    /// Whether a variable from one of the program's own files goes inside as it is.
    fn keeps(&self, launch_context: LaunchContext, name: &str, value: &str) -> bool {
        launch_context.admits(name, value)
            && self.variable(name).is_none()
            && !self.unset.iter().any(|unset| unset == name)
    }

    /// A file of `NAME=value` lines, with only those that go inside.
    fn kept_lines(&self, launch_context: LaunchContext, file: &str) -> String {
        let mut kept = String::new();
        for (name, value, lines) in environment::entries(file) {
            if self.keeps(launch_context, name, value) {
                kept += lines;
                kept += "\n";
            }
        }
        kept
    }
}

/// `authorities` are the variables that name the program's own certificates to trust.
fn connection_settings(variable: &dyn Fn(&str) -> Option<String>, authorities: &[&str]) -> ConnectionSettings {
    let authorities = authorities.iter().filter_map(|name| variable(name)).map(PathBuf::from).collect();
    ConnectionSettings { proxies: Proxies::named_by(variable), authorities, identity: None }
}

/// A project's settings can name any file as an authority.
fn holds_only_certificates(file: &Path) -> bool {
    std::fs::read_to_string(file).is_ok_and(|text| text.contains("CERTIFICATE-----") && !text.contains("PRIVATE KEY"))
}

/// Each `Name: value` in `lines`.
fn headers_in<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<(String, String)> {
    let pairs = lines.filter_map(|line| line.split_once(':'));
    pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect()
}

/// The entries of a table whose values are text.
fn pairs(table: &Value) -> Vec<(String, String)> {
    table.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name.clone(), text(value)?))).collect()
}

/// Takes out of the table at `pointer`, if there is one, each entry that is not wanted.
fn retain(document: &mut Value, pointer: &str, is_wanted: impl Fn(&str, &Value) -> bool) {
    if let Some(Value::Object(table)) = document.pointer_mut(pointer) {
        table.retain(|name, value| is_wanted(name, value));
    }
}

/// Lays `over` on `base`, table by table.
fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

/// The program would not start with such a file. With no copy of it, it would send the source to its usual service.
fn ensure_readable(file: &Path) -> anyhow::Result<()> {
    let is_blank = |text: String| text.lines().all(|line| line.trim().is_empty() || line.trim().starts_with("//"));
    let is_sound = super::user_settings::read(file).is_object() || std::fs::read_to_string(file).map_or(true, is_blank);
    anyhow::ensure!(is_sound, "{} cannot be parsed.\nMend it.", file.display());
    Ok(())
}

/// A file of settings as a table, which is empty if the file is missing or holds something else.
fn table_in(file: &Path) -> Value {
    Some(super::user_settings::read(file)).filter(Value::is_object).unwrap_or(Value::Object(Default::default()))
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn words(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

/// The needs of a user with only these variables and these files in their home folder, whose project is `project`.
#[cfg(test)]
fn imagine(
    files: &[(&str, &str)],
    variables: &[(&str, &str)],
    requirements: impl FnOnce(LaunchContext) -> Requirements,
) -> Requirements {
    super::user_settings::imagine(files, variables, |user| {
        requirements(LaunchContext {
            user,
            model: None,
            project: &user.home("project"),
            settings: &Settings::default(),
        })
    })
}

#[cfg(test)]
impl Requirements {
    /// All the text that the launch is given.
    fn shown(&self) -> String {
        let files: Vec<_> = self.folders.iter().map(|folder| &folder.written).collect();
        format!("{:?} {files:?} {:?} {:?}", self.variables, self.replaced, self.replaced_in_tree)
    }

    /// Each endpoint that is brokered, with its key.
    fn brokered(&self) -> Vec<String> {
        self.routes
            .iter()
            .map(|route| format!("{} {}", route.public_url(), route.credential.secret(None).unwrap()))
            .collect()
    }
}
