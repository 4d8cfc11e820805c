//! Plays the streams in `tests/streams` through an adapter, for the adapters' tests.

use super::adapter::{AgentEvent, EngineAdapter};
use crate::model::usage::{AttemptUsage, EngineError, EngineErrorKind};

macro_rules! replay {
    ($adapter:ty, $name:literal) => {
        replay!($adapter, $name, "")
    };
    ($adapter:ty, $name:literal, with stderr) => {
        replay!(
            $adapter,
            $name,
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/streams/", $name, ".stderr"))
        )
    };
    ($adapter:ty, $name:literal, $stderr:expr) => {{
        let stdout = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/streams/", $name, ".jsonl"));
        $crate::agents::adapters::recorded::RecordedStream::of(<$adapter>::default(), stdout, $stderr)
    }};
}
pub(super) use replay;

/// The stream with every line twice.
pub fn with_lines_doubled(stream: &str) -> String {
    stream.lines().flat_map(|line| [line, "\n", line, "\n"]).collect()
}

/// The events that an adapter has made of a whole stream.
pub struct RecordedStream {
    pub events: Vec<AgentEvent>,
}

impl RecordedStream {
    pub fn of(mut adapter: impl EngineAdapter, stdout: &str, stderr: &str) -> Self {
        let mut events: Vec<_> = stderr.lines().flat_map(|line| adapter.decode_stderr(line)).collect();
        events.extend(stdout.lines().flat_map(|line| adapter.decode(line)));
        if !matches!(events.last(), Some(AgentEvent::Report(_))) {
            events.extend(adapter.finish(Some(1), stderr));
        }
        Self { events }
    }

    /// Each tool's command and exit code. Panics on a tool that never ends.
    pub fn tools(&self) -> Vec<(&str, Option<i32>)> {
        let exit_code = |started: &str| {
            self.events.iter().find_map(|event| match event {
                AgentEvent::ToolEnd { id, exit_code } if id == started => Some(*exit_code),
                _ => None,
            })
        };
        let tools = self.events.iter().filter_map(|event| match event {
            AgentEvent::ToolStart { id, command } => Some((command.as_str(), exit_code(id).expect("the tool ends"))),
            _ => None,
        });
        tools.collect()
    }

    pub fn models(&self) -> Vec<&str> {
        let models = self.events.iter().filter_map(|event| match event {
            AgentEvent::Model(model) => Some(model.as_str()),
            _ => None,
        });
        models.collect()
    }

    /// How often the reply grew.
    pub fn pieces(&self) -> usize {
        self.events
            .iter()
            .filter(|event| **event == AgentEvent::Streaming)
            .count()
    }

    pub fn usage(&self) -> AttemptUsage {
        let mut total = AttemptUsage::default();
        for event in &self.events {
            if let AgentEvent::Usage(usage) = event {
                total.update(*usage);
            }
        }
        total
    }

    /// The totals and the report, which must be the last two events.
    pub fn ending(&self) -> (AttemptUsage, &str) {
        match &self.events[..] {
            [.., AgentEvent::Usage(usage), AgentEvent::Report(report)] => (*usage, report),
            events => panic!("no usage and report at the end of {events:#?}"),
        }
    }

    pub fn failure(&self) -> Option<&EngineError> {
        self.errors().last()
    }

    pub fn errors(&self) -> impl Iterator<Item = &EngineError> {
        self.events.iter().filter_map(|event| match event {
            AgentEvent::Error(error) => Some(error),
            _ => None,
        })
    }

    #[track_caller]
    pub fn assert_fails(&self, kind: EngineErrorKind) {
        assert_eq!(self.failure().map(|error| error.kind), Some(kind), "{:#?}", self.events);
        assert!(
            !self.events.iter().any(|event| matches!(event, AgentEvent::Report(_))),
            "{:#?}",
            self.events
        );
    }
}
