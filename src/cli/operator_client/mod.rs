//! Calls the operator's HTTP server, with nothing but the user's kubeconfig. `crate::server` is the other side.

mod route;
mod sweep;
mod upload;

pub use sweep::{SweepClient, step_query};
pub use upload::UploadClient;
