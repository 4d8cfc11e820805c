//! One attempt's idle, tool and stage clocks. Every time here is in seconds since its launch.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::AttemptId;
use super::limits::LimitKind;
use super::schema::UtcTimestamp;

const MAX_REMEMBERED: usize = 100_000;
const MAX_RUNNING_TOOLS: usize = 100;
const MAX_SHOWN: usize = 200;
/// An engine tells what its last reply cost just before it gives that reply, which is paid for by then.
const SECONDS_TO_REPORT: f64 = 2.;

/// The time limits on one attempt. A limit that is null does not apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Limits")]
pub struct AttemptLimits {
    pub idle_seconds: Option<f64>,
    pub tool_seconds: Option<f64>,
    pub stage_seconds: Option<f64>,
}

impl AttemptLimits {
    pub fn by(limit: impl Fn(LimitKind) -> Option<f64>) -> AttemptLimits {
        AttemptLimits {
            idle_seconds: limit(LimitKind::IdleSeconds),
            tool_seconds: limit(LimitKind::ToolSeconds),
            stage_seconds: limit(LimitKind::StageSeconds),
        }
    }
}

/// Something that an engine did, which may show that it is still at work.
#[derive(Clone, Copy, Debug, Hash)]
pub enum EngineActivity<'a> {
    Text(&'a str),
    /// A reply has grown.
    Streaming,
    ToolStart {
        id: &'a str,
        command: &'a str,
    },
    ToolEnd {
        id: &'a str,
    },
    /// Whether the process tree shows a tool.
    ToolInProcessTree(bool),
}

/// The idle, tool and stage clocks of one running attempt.
#[derive(Default)]
pub struct AttemptClocks {
    limits: AttemptLimits,
    /// The engine tells of a tool only when it has ended, so a running one must be seen in the process tree.
    pub infers_tools: bool,
    /// The hash of each sign that has been observed.
    seen: BTreeSet<u64>,
    quiet_since: f64,
    longest_idle: f64,
    /// The tools that the engine says are running, the oldest first.
    tools: Vec<RunningToolCall>,
    /// When a tool first showed in the process tree since one last ended. Processes that come and go do not renew it.
    inferred_tool_since: Option<f64>,
    is_tool_in_process_tree: bool,
    doing: String,
    over_cap: Option<CostCapOverrun>,
}

struct RunningToolCall {
    id: String,
    command: String,
    since: f64,
}

/// The job's cost has passed its cap, so the attempt is to be stopped.
#[derive(Clone, Copy)]
struct CostCapOverrun {
    stop_at: f64,
    cap_usd: f64,
}

/// The clocks at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Reading")]
pub struct ClockReading {
    /// The latest text or command.
    pub doing: String,
    pub elapsed_seconds: f64,
    /// `None` while a tool runs.
    pub idle_seconds: Option<f64>,
    pub longest_idle_seconds: f64,
    pub tool_seconds: Option<f64>,
    pub tool_inferred: bool,
    /// The clock that would stop the attempt first, and when.
    pub next_deadline: Option<(LimitKind, f64)>,
    pub limits: AttemptLimits,
}

impl AttemptClocks {
    pub fn new(limits: AttemptLimits, infers_tools: bool) -> AttemptClocks {
        AttemptClocks {
            limits,
            infers_tools,
            ..AttemptClocks::default()
        }
    }

    /// The cost has passed `cap`. The attempt whose own usage did that gets a moment for its report, once.
    pub fn pass_the_cap(&mut self, now: f64, cap: f64, is_its_own_usage: bool) {
        let grace = if is_its_own_usage && self.over_cap.is_none() {
            SECONDS_TO_REPORT
        } else {
            0.
        };
        self.over_cap = Some(CostCapOverrun {
            stop_at: now + grace,
            cap_usd: cap,
        });
    }

    /// Takes note of `sign`, and returns whether that changed anything. A repeat buys no time.
    pub fn observe(&mut self, now: f64, sign: EngineActivity) -> bool {
        if let Some(overrun) = &mut self.over_cap
            && matches!(sign, EngineActivity::Streaming | EngineActivity::ToolStart { .. })
        {
            overrun.stop_at = now;
            return true;
        }
        let was_idle = self.tools.is_empty() && !self.is_tool_in_process_tree;
        match sign {
            EngineActivity::Streaming => {}
            EngineActivity::ToolInProcessTree(is_there) if is_there == self.is_tool_in_process_tree => return false,
            EngineActivity::ToolInProcessTree(is_there) => {
                self.is_tool_in_process_tree = is_there;
                self.inferred_tool_since.get_or_insert(now);
            }
            EngineActivity::Text(text) if text.trim().is_empty() || !self.is_new(sign) => return false,
            EngineActivity::Text(text) => self.doing = shown(text),
            EngineActivity::ToolStart { id, .. } if self.tools.iter().any(|tool| tool.id == id) => return false,
            EngineActivity::ToolStart { .. } if self.tools.len() == MAX_RUNNING_TOOLS || !self.is_new(sign) => {
                return false;
            }
            EngineActivity::ToolStart { id, command } => {
                self.doing = format!("$ {}", shown(command));
                self.tools.push(RunningToolCall {
                    id: id.to_owned(),
                    command: shown(command),
                    since: now,
                });
            }
            EngineActivity::ToolEnd { id } => {
                let was_running = self.tools.extract_if(.., |tool| tool.id == id).count() > 0;
                if !self.is_new(sign) && !was_running {
                    return false;
                }
                self.infers_tools |= !was_running;
                self.inferred_tool_since = None;
                self.is_tool_in_process_tree = false;
            }
        }
        if was_idle {
            self.longest_idle = self.longest_idle.max(now - self.quiet_since);
        }
        self.quiet_since = now;
        true
    }

    fn is_new(&mut self, sign: EngineActivity) -> bool {
        if self.seen.len() == MAX_REMEMBERED {
            self.seen.pop_first();
        }
        let mut hasher = DefaultHasher::new();
        sign.hash(&mut hasher);
        self.seen.insert(hasher.finish())
    }

    /// When the oldest running tool began, and its command if the engine told it.
    fn tool(&self) -> Option<(f64, Option<&String>)> {
        if let Some(tool) = self.tools.first() {
            return Some((tool.since, Some(&tool.command)));
        }
        if !self.is_tool_in_process_tree {
            return None;
        }
        Some((self.inferred_tool_since?, None))
    }

    /// When the attempt is to be stopped if nothing more happens, and why.
    pub fn deadline(&self) -> Option<(f64, AttemptTimeout)> {
        let tool = self.tool();
        let clocks = [
            (LimitKind::StageSeconds, self.limits.stage_seconds, 0.),
            match tool {
                Some((since, _)) => (LimitKind::ToolSeconds, self.limits.tool_seconds, since),
                None => (LimitKind::IdleSeconds, self.limits.idle_seconds, self.quiet_since),
            },
        ];
        let running = clocks
            .into_iter()
            .filter_map(|(clock, limit, since)| Some((since + limit?, clock, limit?)));
        let for_the_cost = self
            .over_cap
            .map(|overrun| (overrun.stop_at, LimitKind::Cost, overrun.cap_usd));
        let (at, clock, limit) = running
            .chain(for_the_cost)
            .min_by(|left, right| left.0.total_cmp(&right.0))?;
        Some((
            at,
            AttemptTimeout {
                clock,
                limit,
                tool: tool.and_then(|(_, command)| command.cloned()),
            },
        ))
    }

    pub fn read(&self, now: f64) -> ClockReading {
        let tool = self.tool();
        ClockReading {
            doing: self.doing.clone(),
            elapsed_seconds: now,
            idle_seconds: tool.is_none().then_some(now - self.quiet_since),
            longest_idle_seconds: self.longest_idle,
            tool_seconds: tool.map(|(since, _)| now - since),
            tool_inferred: tool.is_some_and(|(_, command)| command.is_none()),
            next_deadline: self.deadline().map(|(at, timeout)| (timeout.clock, at)),
            limits: self.limits,
        }
    }
}

impl ClockReading {
    /// The same clocks `seconds` later, with nothing seen since.
    pub fn after(self, seconds: f64) -> ClockReading {
        ClockReading {
            elapsed_seconds: self.elapsed_seconds + seconds,
            idle_seconds: self.idle_seconds.map(|idle| idle + seconds),
            tool_seconds: self.tool_seconds.map(|tool| tool + seconds),
            ..self
        }
    }
}

fn shown(text: &str) -> String {
    text.trim().chars().take(MAX_SHOWN).collect()
}

/// A clock that ran out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptTimeout {
    pub clock: LimitKind,
    pub limit: f64,
    /// The tool that was running. A tool's clock with no tool named was inferred from the process tree.
    pub tool: Option<String>,
}

impl fmt::Display for AttemptTimeout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let limit = self.clock.amount(self.limit);
        match (self.clock, &self.tool) {
            (LimitKind::IdleSeconds, _) => write!(f, "it was idle for {limit}"),
            (LimitKind::ToolSeconds, Some(tool)) => write!(f, "its tool `{tool}` ran for {limit}"),
            (LimitKind::ToolSeconds, None) => write!(f, "a tool (inferred from its processes) ran for {limit}"),
            (LimitKind::Cost, _) => write!(f, "the cost passed its cap of {limit}"),
            _ => write!(f, "its stage reached {limit}"),
        }
    }
}

/// The attempt under way, as its supervisor last saw it. That does not show it to be alive now.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ActiveStage")]
pub struct ActiveAttempt {
    pub attempt_id: AttemptId,
    /// The role as JSON spells it, such as `builder`.
    pub role: String,
    #[schemars(with = "UtcTimestamp")]
    pub observed_at: Timestamp,
    pub activity: ClockReading,
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: EngineActivity = EngineActivity::ToolStart {
        id: "1",
        command: "make",
    };
    const END: EngineActivity = EngineActivity::ToolEnd { id: "1" };

    fn deadline(signs: &[(f64, EngineActivity)]) -> (f64, LimitKind) {
        let limits = AttemptLimits {
            idle_seconds: Some(10.),
            tool_seconds: Some(50.),
            stage_seconds: Some(100.),
        };
        let mut clocks = AttemptClocks::new(limits, false);
        for (now, sign) in signs {
            clocks.observe(*now, *sign);
        }
        clocks.deadline().map(|(at, timeout)| (at, timeout.clock)).unwrap()
    }

    #[test]
    fn only_what_is_new_buys_time() {
        let a = EngineActivity::Text("a");
        let b = EngineActivity::Text("b");
        assert_eq!(
            deadline(&[(1., a), (2., b), (3., a), (4., b), (5., EngineActivity::Text(" "))]),
            (12., LimitKind::IdleSeconds)
        );
        assert_eq!(
            deadline(&[(1., START), (2., END), (3., START), (4., END)]),
            (12., LimitKind::IdleSeconds)
        );
    }

    #[test]
    fn a_tool_has_its_own_clock_which_nothing_renews() {
        assert_eq!(
            deadline(&[(1., START), (9., START), (20., EngineActivity::Text("a"))]),
            (51., LimitKind::ToolSeconds)
        );
        assert_eq!(deadline(&[(1., START), (40., END)]), (50., LimitKind::IdleSeconds));
    }

    #[test]
    fn the_stage_clock_runs_out_however_lively_the_engine_is() {
        assert_eq!(
            deadline(&[(95., EngineActivity::Streaming)]),
            (100., LimitKind::StageSeconds)
        );
    }

    #[test]
    fn an_inferred_tool_is_renewed_by_a_completion_and_not_by_churn() {
        let there = EngineActivity::ToolInProcessTree(true);
        let gone = EngineActivity::ToolInProcessTree(false);
        assert_eq!(
            deadline(&[(1., there), (5., gone), (9., there)]),
            (51., LimitKind::ToolSeconds)
        );
        assert_eq!(
            deadline(&[(1., there), (5., END), (9., there), (12., END)]),
            (59., LimitKind::ToolSeconds)
        );
    }
}
