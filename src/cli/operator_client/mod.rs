//! Calls to the operator's port, with nothing but the user's kubeconfig. `controller::http` has the other side.

mod route;
mod sweep;
mod upload;

pub use sweep::{SweepClient, step_query};
pub use upload::UploadClient;
