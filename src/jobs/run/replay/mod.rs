//! Plays a journal through the rules again, a step at a time, and sees whether each step comes out as it did.
//!
//! What came from agents and people is given again, and the runner's own work is done again. Each step begins from the
//! state that the journal has there. So one difference neither ends the replay nor causes others, and the recorded
//! reports stay about the work that they were written for.

mod attempt;
mod decision;
pub mod event_diff;
mod io;
mod step;

pub use io::{RecordedAttemptOutput, ReplayIo};
pub use step::{ReplayStepResult, name, name_of_work, play};
