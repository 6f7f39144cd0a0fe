//! Runs a child process with a deadline and a cap on its output.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

/// The limit on a command's standard output, which is several times the largest reply that sweepgrid asks for.
const MOST_STDOUT: u64 = 64 << 20;
pub const MOST_STDERR: u64 = 64 << 10;

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// A command that runs in a process group of its own. Ctrl-C then reaches only sweepgrid, which can still use the
/// child, such as an ssh connection, to clean up.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
    command
}

/// Returns the first `most` bytes of a pipe. The rest is read and dropped, so that the writer never blocks.
pub async fn read_capped(pipe: Option<impl AsyncRead + Unpin>, most: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        let _ = (&mut pipe).take(most).read_to_end(&mut bytes).await;
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    }
    bytes
}

pub async fn run(mut command: Command, stdin: &[u8], timeout: Duration) -> Result<Output, String> {
    let program = command.as_std().get_program().display().to_string();
    let mut child = command.spawn().map_err(|error| format!("cannot run {program}: {error}"))?;
    let input = child.stdin.take();
    let output = child.stdout.take();
    let errors = child.stderr.take();
    let feed = async move {
        if let Some(mut input) = input {
            // A child that does not read its input says why in its status.
            let _ = input.write_all(stdin).await;
        }
    };
    let all =
        async { tokio::join!(feed, read_capped(output, MOST_STDOUT), read_capped(errors, MOST_STDERR), child.wait()) };
    let ((), stdout, stderr, status) =
        tokio::time::timeout(timeout, all).await.map_err(|_| format!("no answer within {} s", timeout.as_secs()))?;
    if stdout.len() as u64 == MOST_STDOUT {
        return Err(format!("the answer is over {} MiB", MOST_STDOUT >> 20));
    }
    let code = status.map_err(|error| format!("cannot wait for {program}: {error}"))?.code();
    Ok(Output { code, stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() })
}
