//! Turns the protocol's updates of a tool call, each of which tells only what has changed, into a start and an end.

use std::collections::VecDeque;

use agent_client_protocol::v1::schema::{ToolCallStatus, ToolCallUpdate};
use serde_json::Value;

use crate::agents::adapters::adapter::AgentEvent;

const MAX_OPEN: usize = 100;
/// The protocol has no place for an exit code. Agents that tell it put it at one of these in a tool's raw output.
const EXIT_CODES: [&str; 3] = ["/exit_code", "/exitCode", "/metadata/exit"];

/// The tool calls that have been announced and have not ended.
#[derive(Default)]
pub struct AcpToolCallTracker {
    open: VecDeque<AcpToolCall>,
}

#[derive(Default)]
struct AcpToolCall {
    id: String,
    title: String,
    has_started: bool,
}

impl AcpToolCallTracker {
    pub fn follow(&mut self, update: ToolCallUpdate, is_permitted: bool) -> Vec<AgentEvent> {
        let id = update.tool_call_id.to_string();
        let fields = update.fields;
        let known = self
            .open
            .iter()
            .position(|call| call.id == id)
            .and_then(|at| self.open.remove(at));
        let has_ended = matches!(fields.status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed));
        // A late update of a call that is over would start a clock that nothing stops.
        if known.is_none() && fields.title.is_none() && !is_permitted {
            return Vec::new();
        }
        let mut call = known.unwrap_or_else(|| AcpToolCall {
            id: id.clone(),
            ..AcpToolCall::default()
        });
        if let Some(title) = fields.title {
            call.title = title;
        }

        // A call may be announced while the model still writes its arguments. Some agents never say that it runs.
        let command = fields.raw_input.as_ref().and_then(command_in);
        let runs = has_ended || is_permitted || command.is_some() || fields.status == Some(ToolCallStatus::InProgress);
        let mut events = Vec::new();
        if runs && !call.has_started {
            call.has_started = true;
            let command = command.unwrap_or_else(|| call.title.clone());
            events.push(AgentEvent::ToolStart {
                id: id.clone(),
                command,
            });
        }
        if has_ended {
            let output = fields.raw_output.unwrap_or_default();
            let exit_code = EXIT_CODES
                .iter()
                .find_map(|place| output.pointer(place)?.as_i64()?.try_into().ok());
            events.push(AgentEvent::ToolEnd { id, exit_code });
        } else {
            self.open.push_front(call);
            self.open.truncate(MAX_OPEN);
        }
        events
    }
}

fn command_in(input: &Value) -> Option<String> {
    match &input["command"] {
        Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
        command => command.as_str().map(str::to_owned),
    }
}
