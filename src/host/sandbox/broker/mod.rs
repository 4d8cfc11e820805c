//! Holds an engine's credentials outside its sandbox, and adds them to its requests for its model.
//!
//! The engine is given a base URL on [`PORT`] and a stand-in for its key. The launch's proxy hands each connection to
//! that port over to the broker, so nothing listens on the machine's own loopback.

mod credential;
mod permitted;
mod request;
mod route;
mod server;

pub use credential::{BrokerCredential, CredentialError};
pub use request::BrokeredRequest;
pub(super) use request::IncomingRequest;
pub use route::{BrokerRoute, PORT};
pub use server::{Broker, ReplyUsageMeter};
