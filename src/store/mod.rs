//! What a run keeps on disk: its journal, and the files derived from it.

pub mod changes;
pub mod derived;
pub mod inbox;
pub mod job_lists;
pub mod journal;
pub mod learned;
pub mod live;
pub mod lookout;
pub mod markdown;
pub mod models;
pub mod pull_request;
pub mod reserve;
pub mod runs;
pub mod transcript;
