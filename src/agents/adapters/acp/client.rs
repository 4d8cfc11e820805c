//! The client's side of the protocol: a copy of this program that stands inside the sandbox, in front of the agent.
//!
//! It puts one prompt and answers the agent's questions. All that the agent writes goes to its own output first, so the
//! runner has a one-way stream in a file, as from any other engine.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    Implementation, InitializeRequest, LoadSessionRequest, NewSessionRequest, PermissionOptionKind, PromptRequest,
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome,
    SessionConfigOption, SessionConfigOptionCategory, SessionConfigValueId, SessionId, SetSessionConfigOptionRequest,
};
use agent_client_protocol::{Agent, Client, Error, ErrorCode, Lines, UntypedMessage, on_receive_request};
use futures_util::{sink, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::gemini;
use crate::agents::adapters::adapter::MAX_LINE;
use crate::host::process::piped_child::PipedChild;
use crate::host::process::reaper::MAX_CAPTURE_MIB;

pub const SUBCOMMAND: &str = "__acp";

/// How long an agent gets to tidy up once its input is closed. Some never leave by themselves.
const EXIT_WAIT: Duration = Duration::from_secs(1);

/// What the client reads on stdin.
#[derive(Serialize, Deserialize)]
pub(super) struct AcpClientConfig {
    pub prompt: String,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// Where the session's id is kept. If it holds one already, that session is continued.
    pub session_id_file: Option<PathBuf>,
}

/// Set while the agent loads a session. It then tells the earlier attempts again, which are no part of this one.
static IS_LOADING: AtomicBool = AtomicBool::new(false);

/// Writes one line of the client's output.
type AcpLineWriter = fn(&str) -> io::Result<()>;

/// `agent` is the agent's command line.
pub fn main(agent: &[OsString], write_line: AcpLineWriter) -> io::Result<u8> {
    let config: AcpClientConfig = serde_json::from_reader(io::stdin().lock())?;
    let PipedChild {
        input,
        output,
        exit_code,
    } = PipedChild::start(agent)?;
    let (sender, mut receiver) = unbounded_channel();
    thread::Builder::new().spawn(move || listen(output, &sender, write_line))?;
    let incoming = stream::poll_fn(move |context| receiver.poll_recv(context));
    let outgoing = sink::unfold(input, |mut input, line: String| async move {
        input.write_all((line + "\n").as_bytes())?;
        Ok::<_, io::Error>(input)
    });
    let conversation = Client
        .v1()
        .on_receive_request(
            async |request: RequestPermissionRequest, responder, _| responder.respond(permit(&request)),
            on_receive_request!(),
        )
        // No files and no terminal were offered. An agent that asks all the same must not be left waiting.
        .on_receive_request(
            async |_: UntypedMessage, responder, _| responder.respond_with_error(Error::method_not_found()),
            on_receive_request!(),
        )
        .connect_with(Lines::new(Box::pin(outgoing), incoming), async |agent| {
            run_session(&agent, config, write_line).await
        });
    let outcome = tokio::runtime::Builder::new_current_thread()
        .build()?
        .block_on(conversation);
    match (outcome, exit_code.recv_timeout(EXIT_WAIT)) {
        (Ok(()), _) => Ok(0),
        (_, Ok(code @ 1..)) => Ok(code),
        (Err(Error { message, .. }), _) => Err(io::Error::other(format!(
            "The agent did not finish a turn of the Agent Client Protocol: {message}"
        ))),
    }
}

async fn run_session(
    agent: &ConnectionTo<Agent>,
    config: AcpClientConfig,
    write_line: AcpLineWriter,
) -> Result<(), Error> {
    let refuse = |message: String| {
        let error = Error::new(ErrorCode::INVALID_PARAMS, message);
        write_failure(&error, write_line).ok();
        error
    };
    let client_info = Implementation::new("autocode", env!("CARGO_PKG_VERSION"));
    agent
        .send_request(InitializeRequest::new(ProtocolVersion::V1).client_info(client_info))
        .block_task()
        .await?;
    let (id, mut options) = open_session(agent, config.session_id_file.as_deref()).await?;

    // The model comes first, since it decides which efforts there are.
    for (name, category, wanted) in [
        ("model", SessionConfigOptionCategory::Model, config.model),
        ("effort", SessionConfigOptionCategory::ThoughtLevel, config.effort),
    ] {
        let Some(wanted) = wanted.filter(|wanted| !wanted.is_empty()) else {
            continue;
        };
        let no_choice = || {
            refuse(format!(
                "It offers no choice of {name}. Set this role's {name} to '' in place of {wanted}."
            ))
        };
        match options
            .iter()
            .find(|option| option.category.as_ref() == Some(&category))
        {
            Some(option) => {
                let value = SessionConfigValueId::new(wanted);
                let request = SetSessionConfigOptionRequest::new(id.clone(), option.id.clone(), value);
                options = agent.send_request(request).block_task().await?.config_options;
            }
            // Agents had a method for this before sessions had options.
            None if category == SessionConfigOptionCategory::Model => {
                let request = UntypedMessage::new("session/set_model", json!({"sessionId": id, "modelId": wanted}))?;
                let answer = agent.send_request(request).block_task().await;
                answer.map_err(|error| {
                    if error.code == ErrorCode::METHOD_NOT_FOUND {
                        no_choice()
                    } else {
                        error
                    }
                })?;
            }
            None => return Err(no_choice()),
        }
    }
    agent
        .send_request(PromptRequest::new(id, vec![config.prompt.into()]))
        .block_task()
        .await?;
    Ok(())
}

/// Loads the session that `id_file` names. If there is none, or the agent cannot load it, a new one is started.
async fn open_session(
    agent: &ConnectionTo<Agent>,
    id_file: Option<&Path>,
) -> Result<(SessionId, Vec<SessionConfigOption>), Error> {
    let tree = env::current_dir().map_err(Error::into_internal_error)?;
    if let Some(id) = id_file.and_then(|file| fs::read_to_string(file).ok()) {
        let id = SessionId::new(id);
        IS_LOADING.store(true, Ordering::SeqCst);
        let request = LoadSessionRequest::new(id.clone(), tree.clone());
        let loaded = agent.send_request(request).block_task().await;
        IS_LOADING.store(false, Ordering::SeqCst);
        if let Ok(session) = loaded {
            return Ok((id, session.config_options.unwrap_or_default()));
        }
    }
    let session = agent.send_request(NewSessionRequest::new(tree)).block_task().await?;
    if let Some(file) = id_file {
        fs::write(file, session.session_id.to_string()).map_err(Error::into_internal_error)?;
    }
    Ok((session.session_id, session.config_options.unwrap_or_default()))
}

/// Allows every tool, since the sandbox decides what a tool may do.
/// Allowing it once is preferred, since an agent may save a lasting permission.
fn permit(request: &RequestPermissionRequest) -> RequestPermissionResponse {
    let of_kind = |kind| request.options.iter().find(|option| option.kind == kind);
    let allowing = of_kind(PermissionOptionKind::AllowOnce).or_else(|| of_kind(PermissionOptionKind::AllowAlways));
    let outcome = match allowing {
        Some(option) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone())),
        None => RequestPermissionOutcome::Cancelled,
    };
    RequestPermissionResponse::new(outcome)
}

/// Passes on each line that the agent writes, and then gives the connection those that are a question or an answer.
fn listen(
    output: PipeReader,
    connection: &UnboundedSender<io::Result<String>>,
    write_line: AcpLineWriter,
) -> io::Result<()> {
    for line in BufReader::new(output.take((MAX_CAPTURE_MIB as u64) << 20)).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        let mut message: Value = serde_json::from_str(&line).unwrap_or_default();
        let is_history = IS_LOADING.load(Ordering::SeqCst) && message.get("jsonrpc").is_some();
        if !is_history {
            pass_on(&line, &mut message, write_line)?;
        }
        if message.is_null() && line.contains(gemini::ASKS_TO_SIGN_IN) {
            return write_failure(&Error::auth_required(), write_line);
        }
        if message.get("jsonrpc").is_some() && message.get("id").is_some() {
            connection.send(Ok(line)).ok();
        }
    }
    Ok(())
}

fn pass_on(line: &str, message: &mut Value, write_line: AcpLineWriter) -> io::Result<()> {
    if line.len() < MAX_LINE {
        return write_line(line);
    }
    shorten(message);
    write_line(&message.to_string())
}

/// A tool's end comes on one line with its output. Were that too long for the runner, the tool would never end.
fn shorten(value: &mut Value) {
    match value {
        Value::String(text) => text.truncate(text.floor_char_boundary(64 << 10)),
        Value::Array(items) => {
            items.truncate(16);
            for item in items {
                shorten(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                shorten(field);
            }
        }
        _ => {}
    }
}

/// What the client itself finds wrong is told as the agent would tell it.
fn write_failure(error: &Error, write_line: AcpLineWriter) -> io::Result<()> {
    write_line(&json!({"jsonrpc": "2.0", "id": null, "error": error}).to_string())
}
