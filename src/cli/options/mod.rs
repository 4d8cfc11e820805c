//! The settings that a flag or a key in `.autocode/config.toml` can give, under the same name.

pub mod check_flags;
pub mod config;
pub mod engine_flags;
mod engines;
pub mod finding_filter;
mod fix_config;
pub mod fix_options;
pub mod goal_file;
pub mod held_out;
pub mod issue;
pub mod misspelling;
pub mod package;
pub mod project_memory;
pub mod reviewed_pull_request;
mod role_flags;
mod run_options;
pub mod sandbox_flags;
pub mod schema;
pub mod second_opinion;
pub mod sides;
pub mod workflow;

pub use engines::{EngineProgram, settle, settle_engines};
pub use run_options::RunOptions;
pub use sandbox_flags::check_allowances;
