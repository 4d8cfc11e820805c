//! What each agent program cannot work without: a way to its model, and the user's settings without their secrets.

mod claude;
mod codex;
mod command;
mod documents;
mod gemini;
mod launch_context;
mod opencode;
mod resolve;
#[cfg(test)]
mod test_user;
pub(super) mod types;

pub use resolve::signed_in_opencode_model;
pub use types::EngineRequirements;
