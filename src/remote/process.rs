//! The child process that holds a session: ssh, or a shell on this machine.

use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

/// The limit on what one command prints, which is several times the largest reply that sweepgrid asks for.
pub const MOST_OUTPUT: u64 = 64 << 20;
/// So much of the end of stderr is kept.
const MOST_STDERR: usize = 16 << 10;
const GREETING: &str = "sweepgrid-connected";

/// The command with which every session starts. Any login shell can run it, and it leaves a POSIX shell reading stdin.
pub fn start_line() -> String {
    format!("echo; echo {GREETING}; exec sh")
}

/// A command that runs in a session of its own. Ctrl-C then reaches only sweepgrid, which can still use the child, such
/// as an ssh connection, to clean up.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    // SAFETY: setsid(2) is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command
}

pub struct Process {
    pub input: ChildStdin,
    pub output: Lines,
    pub stderr: Stderr,
    pub child: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let (Some(input), Some(output), Some(mut errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let tail = Arc::<Mutex<Vec<u8>>>::default();
        let written = Arc::clone(&tail);
        let reading = tokio::spawn(async move {
            let mut buffer = [0; 1024];
            while let Ok(length @ 1..) = errors.read(&mut buffer).await {
                let mut tail = written.lock().unwrap_or_else(PoisonError::into_inner);
                tail.extend(&buffer[..length]);
                let excess = tail.len().saturating_sub(MOST_STDERR);
                tail.drain(..excess);
            }
        });
        Ok(Self { input, output: Lines(BufReader::new(output)), stderr: Stderr { tail, reading }, child })
    }
}

/// Ends a child together with all that it has started, such as the ssh of a jump host.
pub fn kill_all(child: &Child) {
    if let Some(leader) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        let _ = kill_process_group(leader, Signal::KILL);
    }
}

pub struct Lines(pub BufReader<ChildStdout>);

impl Lines {
    /// Reads up to a line that starts with `mark`. Returns what came before that line, and the rest of the line.
    pub async fn until(&mut self, mark: &str) -> io::Result<(String, String)> {
        let mut limited = (&mut self.0).take(MOST_OUTPUT);
        let mut text = Vec::new();
        loop {
            let start = text.len();
            if limited.read_until(b'\n', &mut text).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, String::from_utf8_lossy(&text)));
            }
            if let Some(rest) = text[start..].strip_prefix(mark.as_bytes()) {
                let rest = String::from_utf8_lossy(rest).trim().into();
                return Ok((String::from_utf8_lossy(&text[..start]).into_owned(), rest));
            }
        }
    }

    /// Waits until [`start_line`] has run. Whatever a login script prints before that is passed over.
    pub async fn greeting(&mut self) -> io::Result<()> {
        self.until(GREETING).await.map(drop)
    }
}

/// The end of what a process has written to stderr.
pub struct Stderr {
    tail: Arc<Mutex<Vec<u8>>>,
    reading: JoinHandle<()>,
}

impl Stderr {
    /// Returns what has been written since the last call.
    pub fn take(&self) -> String {
        let bytes = std::mem::take(&mut *self.tail.lock().unwrap_or_else(PoisonError::into_inner));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Returns the last words of a process that is ending.
    pub async fn finish(mut self) -> String {
        let _ = tokio::time::timeout(Duration::from_secs(2), &mut self.reading).await;
        self.take()
    }
}
