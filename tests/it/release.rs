//! What a release promises: its commands and JSON stay as they are, and what it stored opens in every later one.

mod shapes;
mod stored;

pub use shapes::has_shape;
