//! The runner's helper on one of a job's other nodes. It takes requests on stdin, and ends every process of the job's
//! tasks on its node when they stop.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use super::messages::{BEAT, LEASE, RemoteCommand, Reply, Request};
use crate::files::{remove_tree, with_path};
use crate::guard::Guard;
use crate::{clock, escaped, gpus, signals};

/// A launcher's daemon sends its ranks' output by its own ways, and prints only its own errors.
const MOST_OUTPUT: u64 = 16 << 10;

fn send(id: u64, reply: &Reply) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(&reply.encode(id)).and_then(|()| stdout.flush())
}

/// Whether this node's own value of a variable holds, and not the first node's.
fn is_of_the_node(name: &OsStr, value: &OsStr) -> bool {
    match name.to_str().unwrap_or_default() {
        "HOSTNAME" | "HOST" => true,
        "TMPDIR" | "TMP" => !Path::new(value).is_dir(),
        name => gpus::VARIABLES.contains(&name) && std::env::var_os(name).is_some(),
    }
}

fn read_start(mut stream: impl Read) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = stream.by_ref().take(MOST_OUTPUT).read_to_end(&mut start);
    let _ = io::copy(&mut stream, &mut io::sink());
    start
}

/// Starts a command, and sends the reply when it has ended.
fn start(id: u64, RemoteCommand { line, dir, env, .. }: RemoteCommand) -> io::Result<()> {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(line).current_dir(&dir).process_group(0);
    command.envs(env.into_iter().filter(|(name, value)| !is_of_the_node(name, value))).env("SHELL", "/bin/sh");
    let mut child =
        with_path(&dir, command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn())?;
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let stderr = thread::Builder::new().spawn(|| stderr.map(read_start).unwrap_or_default())?;
    let wait = move || {
        let stdout = stdout.map(read_start).unwrap_or_default();
        let status = child.wait().map_or(255, |status| status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
        send(id, &Reply { status, stdout, stderr: stderr.join().unwrap_or_default() })
    };
    thread::Builder::new().spawn(wait).map(drop)
}

/// Answers requests until they stop. `requests` yields each line of stdin.
fn serve(requests: &mpsc::Receiver<Vec<u8>>, has_lease: bool) -> io::Result<()> {
    let mut last_heard = clock::now();
    loop {
        let (id, request) = match requests.recv_timeout(BEAT) {
            Ok(line) => Request::decode(&line).map_err(io::Error::other)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            Err(RecvTimeoutError::Timeout) if has_lease && clock::since(last_heard) > LEASE => return Ok(()),
            // If the first node has rebooted, it is only by writing that the connection is found to be broken.
            Err(RecvTimeoutError::Timeout) => {
                send(0, &Reply::default())?;
                continue;
            }
        };
        last_heard = clock::now();
        match request {
            Request::Run(command) => start(id, command).or_else(|error| send(id, &Reply::failure(error)))?,
            Request::Clear { task_dir, session_dir } => {
                let are_gone = escaped::kill(&task_dir);
                let _ = remove_tree(&session_dir);
                send(id, &if are_gone { Reply::default() } else { Reply::failure("some ranks cannot be killed") })?;
            }
            Request::Begin { .. } | Request::Beat => {}
        }
    }
}

/// `folder` is the job's folder for ranks, which is in the one that holds the tasks' directories.
pub fn run(folder: &Path) -> io::Result<()> {
    signals::install_handlers();
    let read_line = || {
        let mut line = Vec::new();
        io::stdin().lock().read_until(b'\n', &mut line).ok().filter(|_| line.ends_with(b"\n")).map(|_| line)
    };
    let first = read_line().and_then(|line| Request::decode(&line).ok());
    let Some((id, Request::Begin { temporary_dir, has_lease })) = first else {
        return Err(io::Error::other("the first node's requests do not arrive"));
    };
    // The folder is there already if the nodes share /tmp, and is then the first node's to remove.
    let is_ours = DirBuilder::new().mode(0o700).create(&temporary_dir).is_ok();
    // The guard kills the tasks' processes however this one ends.
    let guard = Guard::start(folder.parent().unwrap_or(folder), is_ours.then_some(&*temporary_dir))?;
    let (sender, requests) = mpsc::channel();
    thread::Builder::new().spawn(move || std::iter::from_fn(read_line).try_for_each(|line| sender.send(line)))?;
    let outcome = send(id, &Reply::default()).and_then(|()| serve(&requests, has_lease));
    guard.stop();
    outcome
}
