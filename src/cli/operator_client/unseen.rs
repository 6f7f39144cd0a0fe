//! The way to the operator is in the status of an object that it has seen. A command that follows `kubectl apply` in a
//! script may come before that status does.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(250);
/// A shorter wait goes unmentioned.
const SAY_AFTER: Duration = Duration::from_secs(3);

/// A wait for the operator's first status of an object.
pub struct FirstStatus {
    began: Instant,
    is_said: bool,
}

impl FirstStatus {
    pub fn new() -> Self {
        Self { began: Instant::now(), is_said: false }
    }

    /// Pauses, and says whether it is worth looking again.
    pub async fn may_yet_come(&mut self) -> bool {
        if self.began.elapsed() >= TIMEOUT {
            return false;
        }
        if self.began.elapsed() >= SAY_AFTER && !self.is_said {
            stderr_line!("waiting for an operator");
            self.is_said = true;
        }
        sleep(PAUSE).await;
        true
    }
}
