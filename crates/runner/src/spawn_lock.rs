//! A lock that stops slots from starting a process while another slot writes a task's file.
//!
//! A new process has a copy of every open file until some way into its exec, and Linux will not run a file that anyone
//! has open for writing ("Text file busy"). Any number of slots may write at once, or start processes at once.

use std::io;
use std::process::{Child, Command};
use std::sync::{Condvar, Mutex, PoisonError};

use crate::sys::lock;

/// The number of slots that are writing, or minus the number that are starting a process.
static HOLDERS: Mutex<i32> = Mutex::new(0);
static RELEASED: Condvar = Condvar::new();

/// The value of an activity is what its holder adds to [`HOLDERS`].
#[derive(Clone, Copy)]
enum Activity {
    Writing = 1,
    Spawning = -1,
}

struct Held(Activity);

impl Held {
    /// Waits until no slot is at the other activity.
    fn acquire(activity: Activity) -> Self {
        let mut count = lock(&HOLDERS);
        while count.signum() == -(activity as i32) {
            count = RELEASED.wait(count).unwrap_or_else(PoisonError::into_inner);
        }
        *count += activity as i32;
        Self(activity)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut count = lock(&HOLDERS);
        *count -= self.0 as i32;
        if *count == 0 {
            RELEASED.notify_all();
        }
    }
}

/// `write` opens and closes a file that a task may run. Any file counts, since a task can change its mode.
pub fn writing<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let _held = Held::acquire(Activity::Writing);
    write()
}

pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let _held = Held::acquire(Activity::Spawning);
    command.spawn()
}
