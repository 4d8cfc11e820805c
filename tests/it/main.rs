//! The product's behaviour, through the real binary, real Git and real processes. Only the model is scripted.

mod agents;
mod bad_input;
mod budgets;
mod cheats;
mod containment;
mod conversation;
mod crashes;
mod dependencies;
mod disks;
mod doctor;
mod field_reports;
mod flow;
mod layering;
mod network;
mod ownership;
mod pausing;
mod recovery;
mod redaction;
mod reports;
mod resolver;
mod settings;
mod source;
mod supervision;
mod toolchains;
mod watchdog;
mod world;
