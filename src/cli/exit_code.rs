//! The exit code that all commands share, beside success and failure.

/// The job waits or is paused, or the call was wrong.
pub const STOPPED: u8 = 2;
