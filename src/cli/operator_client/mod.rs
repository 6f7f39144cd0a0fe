//! Calls the operator's HTTP server, with nothing but the user's kubeconfig. `crate::server` is the other side.

mod namespace;
mod route;
mod sweep;
mod unseen;

pub use namespace::NamespaceClient;
pub use sweep::{SweepClient, step_query};
