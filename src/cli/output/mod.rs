//! What a person reads: the plan, a run's status and its result. Each ends with the next command.

mod activity;
mod analysis;
pub mod findings;
pub mod investigation;
mod journal_progress;
mod message;
mod next_action;
mod opening;
mod page;
mod plan;
pub mod progress;
pub mod proof;
pub mod queue;
mod result;
mod review;
mod status;
mod stop;
pub mod terminal;
pub mod watch_screen;

pub use activity::activity;
pub use message::said;
pub use opening::{opening, preview};
pub use page::TextPage;
pub use plan::plan;
pub use review::{pending, review_summary};
pub use status::{headline, status};
pub use stop::stop;
