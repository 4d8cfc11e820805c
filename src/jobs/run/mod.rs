//! A run: a coding task, taken from its plan to a result that is proven.

pub mod replay;
pub mod rules;
pub mod store;
pub mod views;
pub mod work;
