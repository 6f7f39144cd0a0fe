//! Runs commands at a site: over ssh, or on this machine.

mod credentials;
mod diagnose;
mod login_files;
mod open_files;
mod process;
mod sequencer;
mod ssh;

use std::time::Duration;

pub use credentials::{Credentials, SecretData};
pub use open_files::raise_open_file_limit;
pub use process::Output;
pub use sequencer::{Frontends, Pace, Sequencer};
pub use ssh::Connection;

use crate::fault::{Fault, FaultKind};

/// How long a call may take. After that the call is given up, and its site counts as unreachable.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// Quotes a text so that a POSIX shell reads it as one word.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Where commands run: on this machine, or over an ssh connection.
pub enum Shell {
    Here,
    Ssh(Box<Connection>),
}

impl Shell {
    /// Logs in, if that has not been done.
    pub async fn connect(&self) -> Result<(), Fault> {
        match self {
            Self::Here => Ok(()),
            Self::Ssh(connection) => connection.master().await.map(drop),
        }
    }

    /// Runs one line of POSIX shell in the home directory. After an error, the line may or may not have run.
    pub async fn run(&self, line: &str, stdin: &[u8]) -> Result<Output, Fault> {
        match self {
            Self::Here => {
                let mut command = process::command("sh");
                command.args(["-c", &open_files::with_own_limit(line)]);
                process::run(command, stdin, CALL_TIMEOUT).await.map_err(|why| Fault::new(FaultKind::Unreachable, why))
            }
            Self::Ssh(connection) => connection.run(line, stdin).await,
        }
    }
}
