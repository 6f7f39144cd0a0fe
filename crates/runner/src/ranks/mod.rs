//! Runs tasks that have several ranks, on one node or on several.
//!
//! The task's command runs once, on the job's first node, and starts the ranks with an MPI launcher. On each other node
//! the job has a [`helper`], which starts what the launcher sends there, and kills what an attempt has left there.
//!
//! The runner plays three parts in this. It knows each by the name of the link through which it is called, so that
//! each part is a single word.

mod helper;
mod launcher;
mod messages;
mod nodes;
mod remote_shell;
mod variables;

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use nodes::OtherNodes;

use crate::command::Variables;
use crate::files::{children, remove_tree, with_path};
use crate::packing::MOST_FILES;
use crate::sys;
use crate::wire::job_spec::{JobSpec, RanksSpec};
use crate::wire::layout::NODES_FAILED;

// The files in a job's folder for ranks.
const LAUNCHER: &str = "sweepgrid-launch";
const REMOTE_SHELL: &str = "sweepgrid-rsh";
const HELPER: &str = "sweepgrid-node";
const HOSTFILE: &str = "hosts";
/// The pool's `launcher`, if it has one.
const POOL_LAUNCHER: &str = "launcher";
/// A link to the socket on which the runner takes commands for other nodes.
const SOCKET: &str = "socket";

/// Plays the part that the program's name stands for, if it stands for one.
pub fn play_part(program: &Path, args: &[OsString]) -> Option<io::Result<()>> {
    let folder = program.parent()?;
    match program.file_name()?.to_str()? {
        LAUNCHER => Some(launcher::run(folder, args)),
        REMOTE_SHELL => Some(remote_shell::run(folder, args)),
        HELPER => Some(helper::run(folder)),
        _ => None,
    }
}

/// One node's part of a task.
pub struct Node {
    pub name: String,
    pub ranks: u32,
}

/// The job's nodes, this one first, with the ranks spread evenly over them.
fn find_nodes(spec: &RanksSpec) -> io::Result<Vec<Node>> {
    let listing = Command::new("sh").args(["-c", &spec.access.list]).stdin(Stdio::null()).output()?;
    let mut names: Vec<String> = Vec::new();
    for name in String::from_utf8_lossy(&listing.stdout).split_whitespace() {
        if !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    }
    if names.is_empty() && spec.nodes == 1 {
        names.push("localhost".into());
    }
    if names.len() != spec.nodes as usize {
        let said = String::from_utf8_lossy(&listing.stderr);
        return Err(io::Error::other(format!("the job has asked for {} nodes, and has {names:?} {said}", spec.nodes)));
    }
    let ranks = |index| spec.count / spec.nodes + u32::from(index < spec.count % spec.nodes);
    Ok((0..).zip(names).map(|(index, name)| Node { name, ranks: ranks(index) }).collect())
}

/// A new private folder on the node's own disk, with a path that is short enough for a socket.
fn make_temporary_dir(spec: &RanksSpec) -> io::Result<PathBuf> {
    // Other nodes use the same path, and may not have this one's TMPDIR.
    let parent = if spec.nodes > 1 { "/tmp".into() } else { std::env::temp_dir() };
    let dir = parent.join(format!("sweepgrid-{}-{}", std::process::id(), sys::now_ms()));
    with_path(&dir, DirBuilder::new().mode(0o700).create(&dir)).map(|()| dir)
}

/// What a job sets up once for tasks that have ranks.
pub struct Ranks {
    /// The variables that every attempt gets.
    pub variables: Variables,
    /// Holds a folder for each attempt, in which Open MPI keeps its session.
    pub temporary_dir: PathBuf,
    others: Option<Arc<OtherNodes>>,
    /// The job's folder for ranks, kept open so that it has a path with no space in it.
    _folder: File,
}

impl Ranks {
    /// `work` holds the tasks' directories. An error makes the job fail before it takes any task.
    pub fn set_up(job_spec: &JobSpec, spec: &RanksSpec, work: &Path) -> io::Result<Self> {
        Self::try_set_up(job_spec, spec, work).map_err(|error| io::Error::other(format!("{NODES_FAILED}{error}")))
    }

    fn try_set_up(job_spec: &JobSpec, spec: &RanksSpec, work: &Path) -> io::Result<Self> {
        let nodes = find_nodes(spec)?;
        let folder = work.join("ranks");
        remove_tree(&folder)?;
        with_path(&folder, fs::create_dir(&folder))?;
        let write = |name: &str, text: &str| with_path(&folder, fs::write(folder.join(name), text));
        let runner = std::env::current_exe()?;
        for part in [LAUNCHER, REMOTE_SHELL, HELPER] {
            with_path(&folder, symlink(&runner, folder.join(part)))?;
        }
        let lines = nodes.iter().map(|node| format!("{}\n", node.name).repeat(node.ranks as usize));
        write(HOSTFILE, &lines.collect::<String>())?;
        if let Some(launcher) = &spec.launcher {
            write(POOL_LAUNCHER, launcher)?;
        }

        let opened = with_path(&folder, File::open(&folder))?;
        // `$SWEEP_LAUNCHER` is used without quotes, and a local pool may be in a folder of any name.
        let is_one_word = !folder.to_string_lossy().contains(|c: char| c.is_whitespace() || "*?[,:".contains(c));
        let by_descriptor = format!("/proc/{}/fd/{}", std::process::id(), opened.as_raw_fd());
        let plain_folder = if is_one_word { folder.clone() } else { by_descriptor.into() };
        let mut ranks = Self {
            variables: variables::for_job(job_spec, spec, &nodes, &plain_folder)?,
            temporary_dir: make_temporary_dir(spec)?,
            others: None,
            _folder: opened,
        };
        if nodes.len() > 1 {
            let socket = ranks.temporary_dir.join(SOCKET);
            let others = OtherNodes::connect(job_spec, spec, &nodes, folder.join(HELPER), &ranks.temporary_dir)?;
            remote_shell::serve(&socket, Arc::clone(&others))?;
            ranks.others = Some(others);
            with_path(&folder, symlink(socket, folder.join(SOCKET)))?;
        }
        Ok(ranks)
    }

    fn session_dir(&self, task_dir: &Path) -> PathBuf {
        self.temporary_dir.join(task_dir.file_name().unwrap_or_default())
    }

    /// The variables that are of one attempt.
    pub fn attempt_variables(&self, task_dir: &Path) -> Variables {
        variables::for_attempt(&self.session_dir(task_dir))
    }

    /// Kills what an attempt has left on the other nodes, and returns when that is gone.
    pub fn end_attempt(&self, task_dir: &Path) -> io::Result<()> {
        let session_dir = self.session_dir(task_dir);
        let _ = remove_tree(&session_dir);
        let Some(others) = &self.others else { return Ok(()) };
        others.clear(task_dir, &session_dir)?;
        refresh(task_dir);
        refresh(&task_dir.with_extension("result"));
        Ok(())
    }

    /// Whether the connection to another node has broken, so that no more tasks can run.
    pub fn has_lost_a_node(&self) -> bool {
        self.others.as_ref().is_some_and(|others| others.is_any_lost())
    }

    /// Whether ranks of an attempt may be alive on a node that we cannot reach. Only the job's end shows that they are not.
    pub fn may_have_survivors(&self) -> bool {
        self.others.as_ref().is_some_and(|others| others.may_have_survivors())
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        if let Some(others) = &self.others {
            others.disconnect();
        }
        let _ = remove_tree(&self.temporary_dir);
    }
}

/// Opens each file below a directory. Until then, NFS may show this node the size that a file had before another node
/// wrote to it.
fn refresh(dir: &Path) {
    let mut unread = vec![dir.to_path_buf()];
    for _ in 0..MOST_FILES {
        let Some(path) = unread.pop() else { return };
        match path.symlink_metadata() {
            Ok(entry) if entry.is_dir() => unread.extend(children(&path)),
            Ok(entry) if entry.is_file() => drop(File::open(&path)),
            _ => {}
        }
    }
}
