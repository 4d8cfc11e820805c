//! Investigates a computation's result with nobody prompting. An engine asks for tools, and the runner executes them.

pub mod rules;
pub mod work;
