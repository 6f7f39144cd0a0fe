//! Opens one session through the system's OpenSSH.

use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tokio::process::Command;

use super::Credentials;
use super::askpass::{Questions, Terminal};
use super::diagnose::{diagnose, needs_second_factor};
use super::login_files::{KEY_FILE, Key, OPTIONS, UNATTENDED_OPTIONS, write_config};
use super::process::{self, Process, kill_all, start_line};
use super::session::Session;
use crate::api::Ssh;
use crate::fault::{Fault, FaultKind};

/// How long a login may go without progress. The time that the user takes to answer does not count.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);

/// One machine to log in to.
pub struct Target<'a> {
    pub host: &'a str,
    /// The port, the user and the jump hosts.
    pub ssh: &'a Ssh,
    /// The login from the pool's Secret. If `None`, ssh uses the user's own settings and agent.
    pub credentials: Option<&'a Credentials>,
}

/// What a login has come to.
pub struct Attempt {
    pub session: Result<Session, Fault>,
    /// Whether the login needed the user, for a code, a password, a passphrase or a touch of a key.
    pub needed_user: bool,
}

fn private_dir() -> io::Result<TempDir> {
    // A socket's path may have about 100 bytes.
    let temp_dir = std::env::temp_dir();
    let parent = if temp_dir.as_os_str().len() < 50 { temp_dir } else { "/tmp".into() };
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix("sweepgrid-ssh-").permissions(private).tempdir_in(parent)
}

fn add_options<'a>(ssh: &mut Command, options: impl IntoIterator<Item = &'a str>) {
    ssh.args(options.into_iter().flat_map(|option| ["-o", option]));
}

impl Target<'_> {
    fn unreachable(&self, why: impl std::fmt::Display) -> Fault {
        Fault::new(FaultKind::Unreachable, format!("ssh to {}: {why}", self.host))
    }

    /// Adds the pool's port, user and jump hosts, and the host.
    fn add_destination(&self, ssh: &mut Command) {
        let Ssh { port, user, jump_hosts, .. } = self.ssh;
        if let Some(port) = port {
            ssh.arg("-p").arg(port.to_string());
        }
        if let Some(user) = user {
            ssh.arg("-l").arg(user);
        }
        if let Some(hosts) = jump_hosts.as_ref().filter(|hosts| !hosts.is_empty()) {
            ssh.arg("-J").arg(hosts.join(","));
        }
        ssh.args(["--", self.host]);
    }

    /// Opens a session on the user's own ControlMaster, if one is open and has room. This never logs in.
    pub async fn borrow_master(&self) -> Option<Session> {
        let mut settings = process::command("ssh");
        self.add_destination(settings.arg("-G"));
        let settings = tokio::time::timeout(LOGIN_TIMEOUT, settings.output()).await.ok()?.ok()?;
        let settings = String::from_utf8_lossy(&settings.stdout);
        let socket = settings.lines().find_map(|line| line.strip_prefix("controlpath "))?;
        if !Path::new(socket).exists() {
            return None;
        }
        let mut ssh = process::command("ssh");
        // If the master is gone or full, ssh would log in by itself. ProxyCommand stops that.
        ssh.args(["-F", "/dev/null", "-T", "-o", "ProxyCommand=false", "-S", &socket.replace('%', "%%")]);
        let mut process = Process::spawn(ssh.args(["--", self.host, &start_line()])).ok()?;
        tokio::time::timeout(LOGIN_TIMEOUT, process.output.greeting()).await.ok()?.ok()?;
        Some(Session::start(Some(self.host.into()), process))
    }

    fn spawn(&self, dir: &Path, questions: &Questions, may_ask: bool) -> io::Result<(Process, Option<Key>)> {
        let mut ssh = process::command("ssh");
        let key = self.credentials.map(|credentials| Key::new(dir, &credentials.key)).transpose()?;
        if let Some((credentials, key)) = self.credentials.zip(key.as_ref()) {
            ssh.arg("-F").arg(write_config(dir, credentials, key, self.ssh.user.as_deref())?);
        }
        add_options(&mut ssh, OPTIONS.into_iter().chain(["ControlPath=none"]));
        if may_ask {
            add_options(&mut ssh, ["StrictHostKeyChecking=ask"]);
        } else {
            add_options(&mut ssh, UNATTENDED_OPTIONS);
        }
        questions.receive_from(&mut ssh)?;
        self.add_destination(&mut ssh);
        Ok((Process::spawn(ssh.arg(start_line()))?, key))
    }

    /// Logs in. If there is a `terminal`, ssh may put questions to the user there.
    pub async fn log_in(&self, terminal: Option<&dyn Terminal>) -> Attempt {
        let mut needed_user = false;
        let session = self.try_log_in(terminal, &mut needed_user).await;
        Attempt { session, needed_user }
    }

    async fn try_log_in(&self, terminal: Option<&dyn Terminal>, needed_user: &mut bool) -> Result<Session, Fault> {
        let cannot_start = |error| self.unreachable(format!("cannot start OpenSSH: {error}"));
        let dir = private_dir().map_err(cannot_start)?;
        let questions = Questions::listen(dir.path()).map_err(cannot_start)?;
        let (mut process, key) = self.spawn(dir.path(), &questions, terminal.is_some()).map_err(cannot_start)?;

        let Process { output, stderr, child, .. } = &mut process;
        let answer_questions = async {
            loop {
                let Ok(Ok(question)) = tokio::time::timeout(LOGIN_TIMEOUT, questions.next()).await else {
                    return self.unreachable(format!("no login within {} s", LOGIN_TIMEOUT.as_secs()));
                };
                *needed_user |= question.is_secret();
                let answer = match terminal {
                    Some(terminal) if question.wants_answer => {
                        // The site's banner and its instructions come on stderr.
                        terminal.ask(&(stderr.take() + &question.text), question.is_secret()).await
                    }
                    Some(terminal) => {
                        terminal.tell(&question.text);
                        continue;
                    }
                    None if question.wants_answer => None,
                    None => continue,
                };
                let Some(answer) = answer else {
                    // ssh is ended first, or it would try an empty answer, which the site counts as a failure.
                    kill_all(child);
                    return needs_second_factor(self.host, question.text.trim());
                };
                question.answer(&answer).await;
            }
        };
        let greeted = tokio::select! {
            greeted = output.greeting() => greeted,
            fault = answer_questions => {
                kill_all(child);
                return Err(fault);
            }
        };
        let Err(ended) = greeted else { return Ok(Session::start(Some(self.host.into()), process)) };

        // ssh's messages name temporary files, which the user knows only as keys of the Secret.
        let secret = self.credentials.map_or("", |credentials| &credentials.secret);
        let named = dir.path().join(KEY_FILE);
        let words = format!("{ended}\n{}", process.stderr.finish().await)
            .replace(&*key.as_ref().map_or(&named, |key| &key.path).to_string_lossy(), &named.to_string_lossy())
            .replace(&*dir.path().to_string_lossy(), &format!("Secret {secret}"));
        let fault = diagnose(Some(self.host), &words);
        if *needed_user && fault.kind == FaultKind::SecondFactorNeeded {
            let message = format!("ssh to {}: the site has not accepted the code or the password", self.host);
            return Err(Fault::new(FaultKind::SecondFactorNeeded, message));
        }
        Err(fault)
    }
}
