//! Reaches a site: it runs commands there, over ssh or on this machine, and makes clients for its web services.

mod askpass;
mod credentials;
mod diagnose;
pub mod https;
mod login;
mod login_files;
mod open_files;
mod process;
mod sequencer;
mod session;
mod ssh;

use std::time::Duration;

pub use askpass::{Terminal, relay_question};
pub use credentials::{Credentials, SecretData};
pub use login::{Login, Logins};
pub use open_files::raise_open_file_limit;
pub use sequencer::{CallRate, Frontends, Sequencer};
pub use session::{Output, Session};

/// How long a call may take. After that the call is given up, and its site counts as unreachable.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// Quotes a text so that a POSIX shell reads it as one word.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
