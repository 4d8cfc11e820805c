//! `farm run`: a list of commands, each run once on its revision.

pub mod folders;
pub mod rules;
