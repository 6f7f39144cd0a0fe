//! Puts the questions of ssh to the user, between the lines of a command's progress.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use async_trait::async_trait;
use indicatif::{ProgressBar, ProgressDrawTarget};
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};
use tokio::io::unix::AsyncFd;
use tokio::sync::{Mutex, watch};

use super::output::harmless;
use crate::remote::Terminal;

pub struct UserTerminal {
    tty: AsyncFd<File>,
    bar: ProgressBar,
    /// Held while a question is on the screen.
    turn: Mutex<()>,
    /// Whether a question is on the screen. A wait for Enter must not read its answer.
    is_asking: watch::Sender<bool>,
    /// Counts the presses of Enter. One press ends the waits of all sites.
    presses: watch::Sender<u64>,
    is_interrupted: watch::Sender<bool>,
}

/// Restores the terminal and the progress bar, however a question ends.
struct OpenQuestion<'a> {
    terminal: &'a UserTerminal,
    modes: Termios,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(&self.terminal.tty, OptionalActions::Now, &self.modes);
        self.terminal.bar.set_draw_target(ProgressDrawTarget::stderr());
        self.terminal.is_asking.send_replace(false);
    }
}

/// A site's text may have several lines, but must not steer the terminal.
fn printable(text: &str) -> String {
    text.lines().map(harmless).collect::<Vec<_>>().join("\n")
}

impl UserTerminal {
    /// `None` if the command does not run on a terminal.
    pub fn open(bar: ProgressBar) -> Option<Self> {
        let nonblocking = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        let tty = File::options().read(true).custom_flags(nonblocking).open("/dev/tty").ok()?;
        #[expect(
            deprecated,
            reason = "it is sound for a `File`, which owns its descriptor, and its successor is unsafe"
        )]
        let tty = AsyncFd::new(tty).ok().filter(|_| io::stderr().is_terminal())?;
        Some(Self {
            tty,
            bar,
            turn: Mutex::default(),
            is_asking: watch::Sender::new(false),
            presses: watch::Sender::new(0),
            is_interrupted: watch::Sender::new(false),
        })
    }

    pub fn is_asking(&self) -> bool {
        *self.is_asking.borrow()
    }

    /// Withdraws the open question, and allows no more.
    pub fn interrupt(&self) {
        self.is_interrupted.send_replace(true);
    }

    /// Reads a line. `None` at the end of the input, or if the user has interrupted the command.
    async fn read_line(&self) -> Option<String> {
        let read = async {
            let mut buffer = [0; 4096];
            loop {
                let mut ready = self.tty.readable().await.ok()?;
                // Reading in the background would stop the process, and what is typed then is for another program.
                if !self.can_ask() {
                    return None;
                }
                if let Ok(read) = ready.try_io(|tty| tty.get_ref().read(&mut buffer)) {
                    let length = read.ok().filter(|length| *length > 0)?;
                    return Some(String::from_utf8_lossy(&buffer[..length]).trim_end_matches('\n').into());
                }
            }
        };
        let mut is_interrupted = self.is_interrupted.subscribe();
        tokio::select! {
            line = read => line,
            _ = is_interrupted.wait_for(|is_interrupted| *is_interrupted) => None,
        }
    }
}

#[async_trait]
impl Terminal for UserTerminal {
    fn can_ask(&self) -> bool {
        !*self.is_interrupted.borrow() && termios::tcgetpgrp(&self.tty) == Ok(rustix::process::getpgrp())
    }

    fn tell(&self, text: &str) {
        self.bar.suspend(|| stderr_line!("{}", printable(text)));
    }

    async fn ask(&self, question: &str, is_secret: bool) -> Option<String> {
        let _turn = self.turn.lock().await;
        let mut modes = termios::tcgetattr(&self.tty).ok().filter(|_| self.can_ask())?;
        let _open = OpenQuestion { terminal: self, modes: modes.clone() };
        self.is_asking.send_replace(true);
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
        if is_secret {
            modes.local_modes.remove(LocalModes::ECHO);
            modes.local_modes.insert(LocalModes::ECHONL);
        }
        // What was typed before the question is dropped, since it is no answer.
        termios::tcsetattr(&self.tty, OptionalActions::Flush, &modes).ok()?;
        // The bar's line is erased first.
        write!(io::stderr(), "\r\x1b[2K{}", printable(question)).ok()?;
        self.read_line().await
    }

    async fn wait_for_enter(&self, prompt: &str) -> bool {
        let mut presses = self.presses.subscribe();
        let mut is_asking = self.is_asking.subscribe();
        if !self.is_asking() {
            // An Enter from hours ago does not show that the user is there now.
            let _ = termios::tcflush(&self.tty, QueueSelector::IFlush);
        }
        // The prompt follows the flush, which would otherwise drop a quick answer.
        self.tell(prompt);
        loop {
            let may_read = !*is_asking.borrow_and_update();
            tokio::select! {
                biased;
                _ = presses.changed() => return true,
                _ = is_asking.changed() => {}
                line = self.read_line(), if may_read => match line {
                    Some(_) => self.presses.send_modify(|presses| *presses += 1),
                    None => return false,
                },
            }
        }
    }
}
