//! Looks at runs from outside, for `status`, `watch` and the dashboard. It writes to none of them.

pub mod artifacts;
pub mod bundle;
pub mod diff;
pub mod exhibit;
pub mod followed;
pub mod overview;
pub mod roster;
pub mod secrets;
pub mod summary;
pub mod surroundings;
pub mod timeline;
