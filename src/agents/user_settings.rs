//! Where each agent program keeps the user's settings, and what those say.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

pub const OPENCODE_FILES: [&str; 3] = ["config.json", "opencode.json", "opencode.jsonc"];

/// A person's environment variables, from which each program's folders and settings are found.
#[derive(Clone, Copy)]
pub struct UserSettings<'a>(pub &'a dyn Fn(&str) -> Option<OsString>);

impl UserSettings<'_> {
    pub const THIS: UserSettings<'static> = UserSettings(&|name| env::var_os(name));

    pub fn text(self, name: &str) -> Option<String> {
        Some(self.path(name)?.to_string_lossy().into_owned())
    }

    pub fn path(self, name: &str) -> Option<PathBuf> {
        self.0(name).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    pub fn home(self, below: &str) -> PathBuf {
        self.path("HOME").unwrap_or_default().join(below)
    }

    /// Where a path in a settings file in `folder` leads.
    pub fn locate(self, path: &str, folder: &Path) -> PathBuf {
        match path.strip_prefix("~/") {
            Some(below) => self.home(below),
            None => folder.join(path),
        }
    }

    fn folder(self, variable: &str, usual: &str) -> PathBuf {
        self.path(variable).unwrap_or_else(|| self.home(usual))
    }

    pub fn codex(self) -> PathBuf {
        self.folder("CODEX_HOME", ".codex")
    }

    pub fn claude(self) -> PathBuf {
        self.folder("CLAUDE_CONFIG_DIR", ".claude")
    }

    /// What Claude Code notes for itself: the account, MCP servers, and much about each project.
    pub fn claude_state(self) -> Value {
        read(&self.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"))
    }

    pub fn gemini(self) -> PathBuf {
        self.folder("GEMINI_CLI_HOME", "").join(".gemini")
    }

    /// Those of `names` that are extensions of Gemini CLI's.
    pub fn gemini_extensions(self, names: &[String]) -> impl Iterator<Item = &String> {
        let folder = self.gemini().join("extensions");
        names
            .iter()
            .filter(move |name| !name.contains(['/', '.']) && folder.join(name).is_dir())
    }

    pub fn opencode(self) -> OpenCodeFolders {
        let own = |variable, usual| self.folder(variable, usual).join("opencode");
        let global = [own("XDG_CONFIG_HOME", ".config"), self.home(".opencode")];
        OpenCodeFolders {
            settings: global.into_iter().chain(self.path("OPENCODE_CONFIG_DIR")).collect(),
            data: own("XDG_DATA_HOME", ".local/share"),
            state: own("XDG_STATE_HOME", ".local/state"),
            cache: own("XDG_CACHE_HOME", ".cache"),
        }
    }

    /// The user's settings of OpenCode, layer by layer. A later layer overrides an earlier one.
    pub fn opencode_settings(self) -> Vec<Value> {
        let files = self
            .opencode()
            .settings
            .into_iter()
            .flat_map(|folder| OPENCODE_FILES.map(|name| folder.join(name)));
        let inline = self
            .text("OPENCODE_CONFIG_CONTENT")
            .and_then(|content| json5::from_str(&content).ok());
        files
            .chain(self.path("OPENCODE_CONFIG"))
            .map(|file| read(&file))
            .chain(inline)
            .collect()
    }

    /// What OpenCode takes when no model is configured: the one that was last picked in its terminal interface.
    pub fn opencode_last_model(self) -> Value {
        read(&self.opencode().state.join("model.json"))["recent"][0].clone()
    }
}

/// The folders in which OpenCode keeps a user's files.
pub struct OpenCodeFolders {
    pub settings: Vec<PathBuf>,
    pub data: PathBuf,
    pub state: PathBuf,
    pub cache: PathBuf,
}

/// Reads a file of TOML, or of JSON with comments. A file that is missing, or that no program could read, sets nothing.
pub fn read(file: &Path) -> Value {
    let Ok(text) = fs::read_to_string(file) else {
        return Value::Null;
    };
    match file.extension() {
        Some(extension) if extension == "toml" => toml::from_str(&text).unwrap_or_default(),
        _ => json5::from_str(&text).unwrap_or_default(),
    }
}

/// Calls `look` as a user with only these variables and these files in their home folder.
#[cfg(test)]
pub fn with_test_user<T>(
    files: &[(&str, &str)],
    variables: &[(&str, &str)],
    look: impl FnOnce(UserSettings) -> T,
) -> T {
    let home = tempfile::TempDir::new().unwrap();
    for (name, text) in files {
        let file = home.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    look(UserSettings(&|name| match name {
        "HOME" => Some(home.path().into()),
        _ => variables
            .iter()
            .find(|(set, _)| *set == name)
            .map(|(_, value)| value.into()),
    }))
}
