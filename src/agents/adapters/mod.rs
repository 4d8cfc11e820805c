//! One adapter for each agent program. No program's wire types leave its adapter.

pub mod acp;
pub(super) mod adapter;
mod claude;
mod codex;
mod codex_log;
mod codex_tools;
mod command;
pub(super) mod failure;
pub(super) mod gemini_meter;
pub(super) mod opencode;
#[cfg(test)]
mod recorded;
pub(super) mod registry;
