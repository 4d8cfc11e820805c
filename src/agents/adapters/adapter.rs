//! What every agent program is reduced to: a command line going in, and a stream of events coming out.

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use serde_json::Value;

use crate::agents::requirements::types::EngineRequirements;
use crate::agents::session::AgentSession;
use crate::agents::user_settings::UserSettings;
use crate::model::usage::{AttemptUsage, EngineError};

/// The name by which a person allows an engine's tools that search and fetch from the web.
pub const WEB_SEARCH: &str = "web-search";

/// A longer line of an engine's output is logged and not read.
pub const MAX_LINE: usize = 4 << 20;

/// One attempt, as an adapter needs to know it.
pub struct AdapterRequest<'a> {
    pub role: &'a str,
    pub attempt_id: &'a str,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    /// The prompt is complete by itself: it holds the handoff and the report's schema too.
    pub prompt: &'a str,
    /// The schema is in the strict form that OpenAI's structured output takes.
    pub report_schema: &'a Value,
    pub handoff: &'a Value,
    /// Whether the program runs inside our sandbox, where a sandbox of its own cannot start.
    pub is_contained: bool,
    pub requirements: &'a EngineRequirements,
    /// The MCP servers and other tools with a reach past the sandbox that a person has named.
    pub allowed_tools: &'a [String],
    /// The user's checkout.
    pub project: &'a Path,
    /// The tree that the program works in, as the runner sees it.
    pub tree: &'a Path,
    /// An empty folder for this launch, which the program sees at the same path.
    pub files: &'a Path,
    /// Where the program is to keep its session, if it can. It holds no other session than the one to continue.
    pub session: Option<&'a AgentSession>,
}

impl AdapterRequest<'_> {
    pub fn allows(&self, tool: &str) -> bool {
        self.allowed_tools.iter().any(|allowed| allowed == tool)
    }

    pub fn continues_a_session(&self) -> bool {
        self.session.is_some_and(AgentSession::is_continued)
    }

    /// Writes a script for the program's shell to read before each command, and gives its path.
    /// `variable` may name the user's own script, which is added to it.
    pub fn preamble(&self, variable: &str) -> io::Result<OsString> {
        let mut script = String::new();
        for name in &self.requirements.withheld {
            script += &format!("unset {name}\n");
        }
        if let Some(users_script) = UserSettings::THIS.path(variable) {
            script += &fs::read_to_string(users_script).unwrap_or_default();
        }
        let file = self.files.join("environment.sh");
        fs::write(&file, script)?;
        Ok(file.into())
    }
}

/// How to start the program. It runs in the role's tree, with no terminal, in the user's environment plus `env`.
pub struct EngineInvocation {
    pub program: &'static str,
    pub args: Vec<OsString>,
    pub env: Vec<(&'static str, OsString)>,
    /// Written to the program, whose stdin is then closed.
    pub stdin: Vec<u8>,
}

/// One thing that an agent program has said or done, in the same form for every program.
#[derive(Clone, Debug, PartialEq)]
pub enum AgentEvent {
    /// The model that is really in use, as the program names it: maybe with a provider before it or a date after it.
    Model(String),
    /// The reply has just grown, by text, reasoning or a tool call's arguments. Nothing else gives this.
    Streaming,
    Text(String),
    /// `command` is the shell command as the program reports it, or a short description of any other tool.
    ToolStart {
        id: String,
        command: String,
    },
    /// `exit_code` is `None` where the program does not tell.
    ToolEnd {
        id: String,
        exit_code: Option<i32>,
    },
    /// The attempt's totals so far.
    Usage(AttemptUsage),
    /// The last one is the attempt's cause of failure, if no report follows.
    Error(EngineError),
    /// The final answer as the model wrote it, prose and code fences included. It ends the attempt.
    Report(String),
}

/// One agent program. A value serves one attempt, and keeps whatever it needs between lines.
pub trait EngineAdapter {
    fn invocation(&self, request: &AdapterRequest) -> io::Result<EngineInvocation>;

    /// Takes what the session had consumed before this attempt, for a program whose totals include that.
    fn continue_after(&mut self, _earlier: AttemptUsage) {}

    /// Reads one line of stdout. A line that means nothing to the adapter gives no event.
    fn decode(&mut self, line: &str) -> Vec<AgentEvent>;

    /// Reads one line of stderr, for a program whose log tells more than its output.
    fn decode_stderr(&mut self, _line: &str) -> Vec<AgentEvent> {
        Vec::new()
    }

    /// Whether `ToolStart` comes as a tool starts. If not, it comes together with `ToolEnd`.
    fn announces_tools(&self) -> bool {
        true
    }

    /// Called when the program has exited without a report, with the end of its stderr.
    fn finish(&mut self, _exit_code: Option<i32>, _stderr: &str) -> Vec<AgentEvent> {
        Vec::new()
    }
}
