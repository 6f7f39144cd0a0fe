//! Passes the questions of ssh, such as for a one-time code, on to the user. No answer is kept.
//!
//! ssh runs sweepgrid's own program as its `SSH_ASKPASS`. That process sends the question over a socket to the process
//! that started ssh, and prints the answer that it gets back.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;

const SOCKET_VARIABLE: &str = "SWEEPGRID_ASKPASS_SOCKET";
const MOST_QUESTION_BYTES: u64 = 16 << 10;

/// The user's terminal.
#[async_trait]
pub trait Terminal: Send + Sync {
    /// Whether the user can be asked now. A command that runs in the background cannot ask.
    fn can_ask(&self) -> bool;
    fn tell(&self, text: &str);
    /// Shows a question and reads a line. `None` if the user has interrupted the command, or cannot be asked.
    async fn ask(&self, question: &str, is_secret: bool) -> Option<String>;
    /// Shows a prompt and waits until the user presses Enter, while other output goes on. Returns whether the user has.
    async fn wait_for_enter(&self, prompt: &str) -> bool;
}

pub struct Questions {
    listener: UnixListener,
    socket: PathBuf,
}

pub struct Question {
    pub text: String,
    /// False for a notice, such as to touch a security key.
    pub wants_answer: bool,
    stream: UnixStream,
}

impl Questions {
    /// `dir` must be one that only this user can enter.
    pub fn listen(dir: &Path) -> io::Result<Self> {
        let socket = dir.join("askpass");
        Ok(Self { listener: UnixListener::bind(&socket)?, socket })
    }

    /// Has this ssh, and the ssh of each of its jump hosts, send their questions here.
    pub fn receive_from(&self, ssh: &mut Command) -> io::Result<()> {
        ssh.env("SSH_ASKPASS", std::env::current_exe()?).env("SSH_ASKPASS_REQUIRE", "force");
        ssh.env(SOCKET_VARIABLE, &self.socket);
        // Before version 8.4, OpenSSH uses the program only if it has no terminal and sees a display.
        if std::env::var_os("DISPLAY").is_none() {
            ssh.env("DISPLAY", "none");
        }
        Ok(())
    }

    pub async fn next(&self) -> io::Result<Question> {
        let (mut stream, _) = self.listener.accept().await?;
        let mut bytes = Vec::new();
        (&mut stream).take(MOST_QUESTION_BYTES).read_to_end(&mut bytes).await?;
        let message = String::from_utf8_lossy(&bytes);
        let (kind, text) = message.split_once('\n').unwrap_or_default();
        Ok(Question { text: text.into(), wants_answer: kind != "none", stream })
    }
}

impl Question {
    /// Only the question whether to trust a host's key has an answer that may be shown.
    pub fn is_secret(&self) -> bool {
        !self.text.contains("(yes/no")
    }

    pub async fn answer(mut self, answer: &str) {
        // If ssh has ended meanwhile, its own message says why.
        let _ = self.stream.write_all(format!("{answer}\n").as_bytes()).await;
    }
}

/// If ssh has started this process to ask a question, gets the answer and prints it. Otherwise returns `None`.
pub fn relay_question() -> Option<io::Result<()>> {
    let socket = std::env::var_os(SOCKET_VARIABLE)?;
    let relay = || {
        let kind = std::env::var("SSH_ASKPASS_PROMPT").unwrap_or_default();
        let question = std::env::args_os().nth(1).unwrap_or_default();
        let mut stream = std::os::unix::net::UnixStream::connect(socket)?;
        write!(stream, "{kind}\n{}", question.display())?;
        stream.shutdown(Shutdown::Write)?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer)?;
        io::stdout().write_all(&answer)
    };
    Some(relay())
}
