//! What the engine keeps in the store: an intent before it submits, an outcome after each attempt, and each pool's VMs.
//!
//! The serialised names of these types' fields and variants are the stored format. `tests/formats` holds them fixed.

mod artifacts;
pub mod columns;
mod fleet;
mod intent;
mod outcome;
mod setup;
mod spending;
mod success;

pub use artifacts::{ArchiveRef, Checkpoint, Extras, KeptBytes, Outputs};
pub use columns::Columns;
pub use fleet::{FleetRecord, Hire, Leaving, VmLife, WorkerRecord};
pub use intent::{Attempt, Feed, Image, Intent};
pub use outcome::{Edition, JobDeath, JobStart, Outcome, Verdict};
pub use setup::{PoolSetups, Setup, Setups};
pub use spending::{Spending, Tab};
pub use success::{KeptResult, Origin, Success};
