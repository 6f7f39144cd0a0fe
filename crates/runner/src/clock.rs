//! A clock that stands still while the job is suspended, so that a pause counts against no task.
//!
//! A scheduler may suspend a job by a signal or by freezing its cgroup, and the job is not told of either. So a thread
//! reads the clock several times a second, and a long gap between two readings is taken for a pause.

use std::io;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use crate::sys::lock;

const TICK: Duration = Duration::from_millis(250);
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

struct Clock {
    last_read: Instant,
    paused: Duration,
}

/// `None` until [`start`] has been called.
static CLOCK: Mutex<Option<Clock>> = Mutex::new(None);

pub fn start() -> io::Result<()> {
    *lock(&CLOCK) = Some(Clock { last_read: Instant::now(), paused: Duration::ZERO });
    let keep_reading = || {
        loop {
            thread::sleep(TICK);
            read();
        }
    };
    thread::Builder::new().spawn(keep_reading).map(drop)
}

/// Returns the real time, and for how long the job has been suspended in all. Whichever thread reads first after a
/// pause notices it.
fn read() -> (Instant, Duration) {
    let mut clock = lock(&CLOCK);
    let now = Instant::now();
    let Some(clock) = clock.as_mut() else { return (now, Duration::ZERO) };
    let gap = now - clock.last_read;
    if gap >= SHORTEST_PAUSE {
        clock.paused += gap - TICK / 2;
    }
    clock.last_read = now;
    (now, clock.paused)
}

/// The time, less all pauses so far. Compare it only with other values of this function.
pub fn now() -> Instant {
    let (now, paused) = read();
    now - paused
}

/// For how long the job has run since a value of [`now`].
pub fn since(then: Instant) -> Duration {
    now().saturating_duration_since(then)
}

pub fn paused() -> Duration {
    read().1
}
