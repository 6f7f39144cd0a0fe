//! Runs commands on a frontend: the scheduler's own, and lines of shell.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use crate::files::with_path;
use crate::signals::{self, Signal};
use crate::sys::lock;
use crate::wire::call::{Environment, Ran};

type Variables = Vec<(OsString, OsString)>;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
const MARK: &str = "sweepgrid-environment\n";

/// The environment of the user's login shell, once a command has been found with it.
static LOGIN_VARIABLES: Mutex<Option<Variables>> = Mutex::new(None);

fn ran(output: &Output) -> Ran {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

fn finds(variables: &Variables, program: &str) -> bool {
    let path = variables.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path.clone()).unwrap_or_default();
    program.contains('/') || std::env::split_paths(&path).any(|dir| dir.join(program).is_file())
}

/// Starts the user's shell as a login does, and returns the variables that its profile leaves.
fn read_login_variables() -> io::Result<Variables> {
    let shell = std::env::var_os("SHELL").unwrap_or("sh".into());
    let mut name = OsString::from("-");
    name.push(Path::new(&shell).file_name().unwrap_or_default());
    let mut command = Command::new(&shell);
    command.arg0(name).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // Every shell understands these lines, csh and fish included.
        writeln!(input, "echo {MARK}exec cat /proc/self/environ")?;
    }
    let group = child.id();
    let (sender, printed) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    let Ok(output) = printed.recv_timeout(LOGIN_TIMEOUT) else {
        signals::send_to_group(group, Signal::KILL);
        return Err(ErrorKind::TimedOut.into());
    };
    let stdout = output?.stdout;
    let start = memchr::memmem::find(&stdout, MARK.as_bytes()).ok_or(ErrorKind::InvalidData)? + MARK.len();
    let variable = |entry: &[u8]| {
        let equals = memchr::memchr(b'=', entry)?;
        Some((OsStr::from_bytes(&entry[..equals]).into(), OsStr::from_bytes(&entry[equals + 1..]).into()))
    };
    Ok(stdout[start..].split(|byte| *byte == 0).filter_map(variable).collect())
}

/// Our own variables if they find `program`, as with `ssh SITE PROGRAM`. Many sites put the scheduler on the PATH only
/// in the login profile, and then the program gets all variables of a login, since it may need others too.
fn variables_for(program: &str) -> Variables {
    let own: Variables = std::env::vars_os().collect();
    if finds(&own, program) {
        return own;
    }
    let mut login = lock(&LOGIN_VARIABLES);
    if login.as_ref().is_none_or(|login| !finds(login, program)) {
        *login = read_login_variables().ok();
    }
    login.clone().unwrap_or(own)
}

/// Runs a program with no shell.
pub fn run(argv: &[String], environment: &Environment, stdin: Stdio) -> io::Result<Ran> {
    let (program, args) = argv.split_first().ok_or_else(|| io::Error::other("empty command"))?;
    let variables = variables_for(program);
    let mut command = Command::new(program);
    command.args(args).stdin(stdin).env_clear().envs(variables.iter().cloned());
    for (from, to) in &environment.copy {
        if let Some((_, value)) = variables.iter().find(|(name, _)| name == from.as_str()) {
            command.env(to, value);
        }
    }
    for name in &environment.unset {
        command.env_remove(name);
    }
    command.envs(environment.set.iter().cloned());
    with_path(Path::new(program), command.output()).map(|output| ran(&output))
}

/// Runs a line of shell. All that it prints is returned as stdout.
pub fn run_shell(line: &str, stdin: &[u8]) -> io::Result<Ran> {
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("exec 2>&1; {line}")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = with_path(Path::new("sh"), command.spawn())?;
    let input = child.stdin.take();
    thread::scope(|scope| {
        // A line that does not read its input says why in its status.
        thread::Builder::new().spawn_scoped(scope, || input.map(|mut input| input.write_all(stdin)))?;
        child.wait_with_output().map(|output| ran(&output))
    })
}
