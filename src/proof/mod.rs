//! What the runner executes for itself: the suite before the work, and every check after it.

pub mod inspection;
pub mod preflight;
pub mod replay;
pub mod suite;
