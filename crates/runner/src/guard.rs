//! A second process that ends the tasks if the runner is killed, so that none outlives its job.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::escaped;
use crate::files::remove_tree;
use crate::signals::{self, Signal};

const READ_PAUSE: Duration = Duration::from_millis(10);
const PIPE_CAPACITY: usize = 64 << 10;

pub struct Guard(Child);

impl Guard {
    /// Starts the guard. `work` is the folder that holds the tasks' directories. `on_node` are folders on this node's own
    /// disk. Nobody else can reach those, and so the guard removes them.
    pub fn start<'a>(work: &Path, on_node: impl IntoIterator<Item = &'a Path>) -> io::Result<Self> {
        // Our stdin may be the lock that shows the job to be alive. The guard holds it too.
        let lock = io::stdin().as_fd().try_clone_to_owned()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("guard").arg(work).args(on_node);
        command.stdin(Stdio::piped()).stdout(lock).process_group(0).spawn().map(Self)
    }

    pub fn add(&self, group: u32) {
        self.tell(&format!("+{group}\n"));
    }

    pub fn remove(&self, group: u32) {
        self.tell(&format!("-{group}\n"));
    }

    fn tell(&self, line: &str) {
        if let Some(mut pipe) = self.0.stdin.as_ref() {
            let _ = pipe.write_all(line.as_bytes());
        }
    }

    /// Closes the guard's pipe, and waits for the guard to exit.
    pub fn stop(mut self) {
        let _ = self.0.wait();
    }
}

/// A pipe that is read after a pause, so that many lines come at once. Otherwise each task would wake the guard twice.
struct Unhurried(io::Stdin);

impl Read for Unhurried {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        std::thread::sleep(READ_PAUSE);
        self.0.read(buffer)
    }
}

/// The guard's side: when the pipe closes, whatever is still listed has lost its runner.
pub fn watch(work: &Path, to_remove: &[&str]) -> io::Result<()> {
    signals::install_handlers();
    let mut groups = HashSet::new();
    for line in BufReader::with_capacity(PIPE_CAPACITY, Unhurried(io::stdin())).lines().map_while(Result::ok) {
        let Some((sign, group)) = line.split_at_checked(1) else { continue };
        let Ok(group) = group.parse::<u32>() else { continue };
        if sign == "+" {
            groups.insert(group);
        } else if sign == "-" {
            groups.remove(&group);
        }
    }
    for group in groups {
        signals::send_to_group(group, Signal::KILL);
    }
    escaped::kill(work);
    to_remove.iter().try_for_each(|dir| remove_tree(Path::new(dir)))
}
