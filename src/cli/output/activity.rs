//! What an attempt is doing, and how long it has left.

use super::terminal::line;
use crate::model::clocks::ClockReading;

pub fn activity(reading: &ClockReading) -> String {
    let mut text = match reading.tool_seconds {
        Some(seconds) if reading.tool_inferred => format!("a tool (inferred) for {seconds:.0} s"),
        Some(seconds) => format!("a tool for {seconds:.0} s"),
        None => format!("idle {:.0} s", reading.idle_seconds.unwrap_or(0.)),
    };
    if let Some((clock, deadline)) = reading.next_deadline {
        let seconds_left = (deadline - reading.elapsed_seconds).max(0.);
        text += &format!(", {seconds_left:.0} s left of --{}", clock.spec().flag);
    }
    if !reading.doing.is_empty() {
        text += &format!(": {}", line(&reading.doing, 90));
    }
    text
}
