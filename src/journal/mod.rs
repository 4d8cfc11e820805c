//! What every job keeps on disk: its journal, the inbox that reaches its writer, and its folder.

pub mod database;
pub mod folders;
pub mod inbox;
pub mod live_file;
