//! One multiplexed connection through the system's OpenSSH.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Child;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

use super::diagnose::diagnose;
use super::login_files::{KEY_FILE, Key, OPTIONS, write_config};
use super::process::{self, MOST_STDERR, Output};
use super::{CALL_TIMEOUT, Credentials, quote};
use crate::api::Ssh;
use crate::fault::{Fault, FaultKind};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// An unused login is closed after this long.
const IDLE: Duration = Duration::from_secs(300);
/// The most commands that run at once on a connection. sshd allows ten sessions by default.
const SESSIONS: usize = 8;
const GREETING: &str = "sweepgrid-connected";
/// The code with which ssh reports a failure of its own.
const SSH_FAILED: i32 = 255;

/// The ssh process that holds the login. It runs `cat` on a pipe from this process, so it exits even if this process is
/// killed.
struct Master {
    child: Child,
    dir: TempDir,
    used: Instant,
}

pub struct Connection {
    target: Ssh,
    /// The login from the pool's Secret. If `None`, ssh uses the user's own settings and agent.
    credentials: Option<Credentials>,
    master: Arc<Mutex<Option<Master>>>,
    sessions: Semaphore,
}

async fn close_when_idle(master: Weak<Mutex<Option<Master>>>) {
    loop {
        tokio::time::sleep(IDLE / 4).await;
        let Some(master) = master.upgrade() else { return };
        let mut slot = master.lock().await;
        if slot.as_ref().is_some_and(|master| master.used.elapsed() > IDLE) {
            // Dropping the master kills its process.
            *slot = None;
        }
    }
}

impl Connection {
    pub fn new(target: Ssh, credentials: Option<Credentials>) -> Self {
        let master = Arc::default();
        tokio::spawn(close_when_idle(Arc::downgrade(&master)));
        Self { target, credentials, master, sessions: Semaphore::new(SESSIONS) }
    }

    fn host(&self) -> &str {
        self.target.host.as_deref().unwrap_or_default()
    }

    fn unreachable(&self, why: impl std::fmt::Display) -> Fault {
        Fault::new(FaultKind::Unreachable, format!("ssh to {}: {why}", self.host()))
    }

    /// The path of the master's control socket. Logs in first if no master is running.
    pub async fn master(&self) -> Result<PathBuf, Fault> {
        let mut slot = self.master.lock().await;
        let is_running = slot.as_mut().is_some_and(|master| matches!(master.child.try_wait(), Ok(None)));
        if !is_running {
            *slot = None;
        }
        let master = match slot.take() {
            Some(master) => slot.insert(master),
            None => slot.insert(self.log_in().await?),
        };
        master.used = Instant::now();
        Ok(master.dir.path().join("socket"))
    }

    fn spawn_master(&self) -> io::Result<(Child, TempDir, Option<Key>)> {
        // A socket's path may have about 100 bytes, of which ssh needs some for a suffix.
        let temp_dir = std::env::temp_dir();
        let parent = if temp_dir.as_os_str().len() < 50 { temp_dir } else { "/tmp".into() };
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("sweepgrid-ssh-").permissions(private).tempdir_in(parent)?;
        let Ssh { port, user, jump_hosts, .. } = &self.target;
        let mut ssh = process::command("ssh");
        let key = self.credentials.as_ref().map(|credentials| Key::new(dir.path(), &credentials.key)).transpose()?;
        if let Some((credentials, key)) = self.credentials.as_ref().zip(key.as_ref()) {
            ssh.arg("-F").arg(write_config(dir.path(), credentials, key, user.as_deref())?);
        }
        ssh.args(OPTIONS.iter().chain(&["ControlMaster=yes", "ControlPersist=no"]).flat_map(|option| ["-o", option]));
        ssh.arg("-S").arg(dir.path().join("socket"));
        if let Some(port) = port {
            ssh.arg("-p").arg(port.to_string());
        }
        if let Some(user) = user {
            ssh.arg("-l").arg(user);
        }
        if let Some(hosts) = jump_hosts
            && !hosts.is_empty()
        {
            ssh.arg("-J").arg(hosts.join(","));
        }
        ssh.args(["--", self.host(), &format!("echo; echo {GREETING}; exec cat")]);
        Ok((ssh.spawn()?, dir, key))
    }

    async fn log_in(&self) -> Result<Master, Fault> {
        let (mut child, dir, key) =
            self.spawn_master().map_err(|error| self.unreachable(format!("cannot start OpenSSH: {error}")))?;
        let stderr = tokio::spawn(process::read_capped(child.stderr.take(), MOST_STDERR));
        let greeted = async {
            let Some(stdout) = child.stdout.as_mut() else { return false };
            let mut lines = BufReader::new(stdout.take(1 << 20)).split(b'\n');
            while let Ok(Some(line)) = lines.next_segment().await {
                if line == GREETING.as_bytes() {
                    return true;
                }
            }
            false
        };
        match tokio::time::timeout(LOGIN_TIMEOUT, greeted).await {
            Ok(true) => {
                // The key is not needed again, and with no /proc would stay on disk if we were killed.
                let _ = std::fs::remove_file(dir.path().join(KEY_FILE));
                Ok(Master { child, dir, used: Instant::now() })
            }
            Ok(false) => {
                let stderr = tokio::time::timeout(Duration::from_secs(5), stderr)
                    .await
                    .ok()
                    .and_then(Result::ok)
                    .unwrap_or_default();
                // ssh's messages name temporary files, which the user knows only as keys of the Secret.
                let secret = self.credentials.as_ref().map_or("", |credentials| &credentials.secret);
                let named = dir.path().join(KEY_FILE);
                let stderr = String::from_utf8_lossy(&stderr)
                    .replace(&*key.as_ref().map_or(&named, |key| &key.path).to_string_lossy(), &named.to_string_lossy())
                    .replace(&*dir.path().to_string_lossy(), &format!("Secret {secret}"));
                Err(diagnose(self.host(), &stderr))
            }
            Err(_) => Err(self.unreachable(format!("no login within {} s", LOGIN_TIMEOUT.as_secs()))),
        }
    }

    pub async fn run(&self, line: &str, stdin: &[u8]) -> Result<Output, Fault> {
        let _session = self.sessions.acquire().await;
        let mut ssh = process::command("ssh");
        // If the master has gone, ssh would dial by itself, with none of our settings. ProxyCommand stops that.
        ssh.args(["-F", "/dev/null", "-T", "-o", "ProxyCommand=false", "-S"]).arg(self.master().await?);
        ssh.args(["--", self.host(), &format!("exec sh -c {}", quote(line))]);
        match process::run(ssh, stdin, CALL_TIMEOUT).await {
            Ok(Output { code: Some(SSH_FAILED) | None, stderr, .. }) => Err(diagnose(self.host(), &stderr)),
            Ok(output) => Ok(output),
            Err(why) => Err(self.unreachable(why)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_process_can_read_a_key_that_no_folder_holds() {
        let dir = tempfile::tempdir().unwrap();
        let key = Key::new(dir.path(), b"hush").unwrap();
        assert_eq!(std::process::Command::new("cat").arg(&key.path).output().unwrap().stdout, b"hush");
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}
