//! Keeps the writing of tasks' files apart from the starting of their processes.
//!
//! A new process has a copy of every open file until some way into its exec, and Linux will not run a file that anyone
//! has open for writing ("Text file busy"). Any number of slots may write at once, or start processes at once.

use std::io;
use std::process::{Child, Command};
use std::sync::{Condvar, Mutex, PoisonError};

use crate::sys::lock;

/// Above zero, how many are writing. Below, how many are starting.
static UNDER_WAY: Mutex<i32> = Mutex::new(0);
static ALL_DONE: Condvar = Condvar::new();

struct Turn(i32);

impl Turn {
    fn take(side: i32) -> Self {
        let taken_by_others = |count: &mut i32| count.signum() == -side;
        *ALL_DONE.wait_while(lock(&UNDER_WAY), taken_by_others).unwrap_or_else(PoisonError::into_inner) += side;
        Self(side)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut count = lock(&UNDER_WAY);
        *count -= self.0;
        if *count == 0 {
            ALL_DONE.notify_all();
        }
    }
}

/// `write` opens and closes a file that a task may run. Any file counts, since a task can change its mode.
pub fn writing<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let _turn = Turn::take(1);
    write()
}

pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let _turn = Turn::take(-1);
    command.spawn()
}
