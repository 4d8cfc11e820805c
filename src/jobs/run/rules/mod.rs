//! The rules of a run. Nothing here reads a clock, a file or a random number.
//!
//! `types` is the data, `state` folds events and answers questions about them, and `decide` turns inputs into events.
//! Each imports only those before it. `summaries` tell people and agents about a state.

mod decide;
mod machine;
pub mod state;
pub mod summaries;
pub mod types;
