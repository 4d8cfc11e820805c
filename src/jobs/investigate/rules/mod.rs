//! The rules of an investigation. Nothing here reads a clock, a file or a random number.

pub mod assessment;
mod claim_text;
pub mod claims;
pub mod job;
pub mod machine;
pub mod policy;
pub mod tools;
