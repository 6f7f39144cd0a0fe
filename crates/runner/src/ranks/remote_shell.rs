//! What an MPI launcher calls in place of ssh. The command goes to the runner through a socket, and from there to the
//! node's helper. So it has the launcher's whole environment, stays within the job, and needs no new login.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use super::SOCKET;
use super::messages::{RemoteCommand, Reply, Request};
use super::nodes::OtherNodes;
use crate::files::with_path;

/// The launcher's side. `args` are as for ssh: options with no value, a node, and words that make a line of shell.
pub fn run(folder: &Path, args: &[OsString]) -> io::Result<()> {
    let mut words = args.iter().map(OsString::as_os_str).skip_while(|word| word.as_encoded_bytes().starts_with(b"-"));
    let node = words.next().ok_or_else(|| io::Error::other("name a node and a command"))?.to_string_lossy().into();
    let line = words.collect::<Vec<_>>().join(OsStr::new(" "));
    let command =
        RemoteCommand { node, line: line.clone(), dir: std::env::current_dir()?, env: std::env::vars_os().collect() };

    let link = folder.join(SOCKET);
    let mut socket = with_path(&link, link.read_link().and_then(UnixStream::connect))?;
    socket.write_all(&Request::Run(command).encode(0))?;
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer)?;
    if answer == THIS_NODE {
        return Err(Command::new("/bin/sh").arg("-c").arg(line).env("SHELL", "/bin/sh").exec());
    }
    let (_, reply) = Reply::decode(answer.get(1..).unwrap_or_default()).map_err(io::Error::other)?;
    io::stdout().write_all(&reply.stdout).and_then(|()| io::stdout().flush())?;
    io::stderr().write_all(&reply.stderr)?;
    std::process::exit(reply.status)
}

/// The runner's answer to a command for the first node, which the launcher has not known for its own.
const THIS_NODE: &[u8] = b"here\n";

fn answer(mut socket: UnixStream, nodes: &OtherNodes) -> io::Result<()> {
    let mut line = Vec::new();
    BufReader::new(&socket).read_until(b'\n', &mut line)?;
    let Ok((_, Request::Run(command))) = Request::decode(&line) else { return Ok(()) };
    socket.write_all(&nodes.run(command).map_or(THIS_NODE.into(), |reply| reply.encode(0)))
}

/// The runner's side. `path` must be in a folder that only our user can enter.
pub fn serve(path: &Path, nodes: Arc<OtherNodes>) -> io::Result<()> {
    let listener = with_path(path, UnixListener::bind(path))?;
    let accept = move || {
        for socket in listener.incoming().flatten() {
            let nodes = Arc::clone(&nodes);
            // Without a thread the socket is closed, and the launcher fails.
            let _ = thread::Builder::new().spawn(move || answer(socket, &nodes));
        }
    };
    thread::Builder::new().spawn(accept).map(drop)
}
