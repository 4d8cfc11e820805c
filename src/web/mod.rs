//! The dashboard and its JSON API. It holds no rules: it reads journals, and decides by running the command line.

mod admission;
mod api;
mod authenticated;
mod command;
mod decision;
mod endpoint;
mod error;
mod events;
mod graph;
mod guard;
mod investigations;
mod openapi;
mod pages;
mod queue;
mod render;
mod routes;
mod server;
pub mod state;

#[cfg(test)]
pub use decision::RunActionBody;
pub use investigations::investigation_file;
pub use render::evidence_file;
pub use server::DashboardServer;
