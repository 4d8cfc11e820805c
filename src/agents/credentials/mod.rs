//! The credentials that are more than a fixed key: how each is got outside the sandbox, and put on a request.

pub mod aws;
pub mod chatgpt;
pub mod google;
pub mod printed_key;
