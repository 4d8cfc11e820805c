//! Credentials: recognising them, renewing them, and keeping them out of processes and output.

pub mod credential_command;
pub mod environment;
pub mod markdown;
pub mod redaction;
pub mod settings_files;
pub mod sign_in;
mod sign_ins;
