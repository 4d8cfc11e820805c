//! Finds the commands that run a project's tests, or those of one package in it, from its files.
//!
//! `offer` chooses among what the other files find, each for its own languages.

mod build_step;
pub mod checkout;
mod compiled;
mod declared_commands;
mod java;
pub mod javascript;
mod offer;
pub mod project_files;
pub mod python;
mod unread_languages;
