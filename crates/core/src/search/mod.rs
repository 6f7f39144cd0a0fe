//! Adaptive search: scores trials, chooses the next ones, and says which to stop early. Nothing in this module does I/O.

mod importance;
mod proposing;
mod score;
mod scoreboard;
mod tpe;

pub use importance::importance;
pub use proposing::propose;
pub use score::{stdout_to_keep, with_progress};
pub use scoreboard::{Scoreboard, Standing};
