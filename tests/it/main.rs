//! The product's behaviour, through the real binary, real Git and real processes. Only the model is scripted.

mod agents;
mod bad_input;
mod cheats;
mod conversation;
mod dependencies;
mod field_reports;
mod flow;
mod layering;
mod reports;
mod settings;
mod source;
mod world;
