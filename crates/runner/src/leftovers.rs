//! Waits for the processes that a task's script has left behind, as `> >(gzip >out.gz)` leaves one that is still
//! writing. A daemon would never end, so how long each is waited for depends on what it is doing.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::capture::Capture;
use crate::clock;
use crate::escaped;
use crate::files::children;
use crate::packing::MOST_FILES;
use crate::process::Supervisor;
use crate::signals::{self, Signal};
use crate::suspects::Suspects;

/// How long to wait for a process that has an output open, or that is at work on another file of the task.
pub const WRITER_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for a process that is at work or is a part of the script, and has no file of the task open yet.
const WORKER_TIMEOUT: Duration = Duration::from_secs(5);
/// A process that has used no CPU for this long is taken for a daemon.
const IDLE: Duration = Duration::from_millis(500);
/// A process with a file of the task open, such as its own log, is taken for a daemon when idle for this long.
const IDLE_WITH_FILE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// How often the task's files are checked for changes.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const SHELLS: [&[u8]; 6] = [b"sh", b"bash", b"dash", b"ash", b"ksh", b"zsh"];

#[derive(PartialEq, Eq)]
struct Process {
    pid: u32,
    is_shell: bool,
    cpu_ticks: u64,
    /// The process is running, or waiting for a disk.
    busy: bool,
}

/// How the wait for a task's leftover processes ended.
#[derive(Default)]
pub struct WaitOutcome {
    /// The task had left some process behind.
    pub found: bool,
    /// Some leftover process did not end by itself.
    pub killed: bool,
    /// A process was killed while at work, so it was not a daemon.
    pub cut_short: bool,
    /// The files of the task that the killed processes had open for writing, or had just changed.
    pub unfinished: BTreeSet<PathBuf>,
}

/// Finds the files that are being written by a process which does not keep them open, as with `echo >>file` in a loop.
struct Changes {
    next_look: Instant,
    /// The size and the time of each file at the last look.
    seen: Option<HashMap<PathBuf, (u64, SystemTime)>>,
    /// The files that have changed, each with when a change was last seen.
    changed: HashMap<PathBuf, Instant>,
}

impl Changes {
    fn new() -> Self {
        Self { next_look: Instant::now() + LOOK_EVERY, seen: None, changed: HashMap::new() }
    }

    fn look(&mut self, dir: &Path, result: &Path) {
        let began = Instant::now();
        let mut files = HashMap::new();
        let mut unread: Vec<PathBuf> = vec![dir.into(), result.into()];
        while files.len() < MOST_FILES
            && let Some(path) = unread.pop()
        {
            let Ok(entry) = path.symlink_metadata() else { continue };
            if entry.is_dir() {
                unread.extend(children(&path));
            } else if let Ok(modified) = entry.modified() {
                files.insert(path, (entry.len(), modified));
            }
        }
        if let Some(seen) = &self.seen {
            let changed = files.iter().filter(|(path, now)| seen.get(*path) != Some(now));
            self.changed.extend(changed.map(|(path, _)| (path.clone(), began)));
        }
        self.seen = Some(files);
        // A large folder is looked at seldom.
        self.next_look = Instant::now() + LOOK_EVERY.max(began.elapsed() * 10);
    }

    fn recent(&mut self, dir: &Path, result: &Path) -> impl Iterator<Item = PathBuf> {
        if Instant::now() >= self.next_look {
            self.look(dir, result);
        }
        self.changed.retain(|_, at| at.elapsed() < WORKER_TIMEOUT);
        self.changed.keys().cloned()
    }
}

pub struct Leftovers<'a> {
    /// The task's first process, which has ended.
    pub group: u32,
    pub supervisor: Supervisor<'a>,
    pub argv: &'a [OsString],
    pub dir: &'a Path,
    pub result: &'a Path,
}

impl Leftovers<'_> {
    fn process(&self, pid: u32) -> Option<Process> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The program's name comes before these fields, and may hold anything.
        let (before, after_name) = stat.split_at(stat.iter().rposition(|byte| *byte == b')')? + 1);
        let name = before.get(before.iter().position(|byte| *byte == b'(')? + 1..before.len() - 1)?;
        let fields: Vec<_> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
        let number = |position: usize| fields.get(position)?.parse::<u64>().ok();
        let (state, group, cpu_ticks) = (*fields.first()?, number(2)?, number(11)? + number(12)?);
        let ours = !matches!(state, "Z" | "X") && (group == u64::from(self.group) || escaped::is_of(pid, self.dir));
        ours.then_some(Process { pid, is_shell: SHELLS.contains(&name), cpu_ticks, busy: matches!(state, "R" | "D") })
    }

    /// Finds the task's processes, in the order of their ids.
    fn find(&self, suspects: &mut Suspects<'_>) -> Vec<Process> {
        let mut suspects = suspects.find();
        self.supervisor.rule_out_running_tasks(&mut suspects);
        suspects.sort_by_key(|suspect| suspect.pid);
        suspects.iter().filter_map(|suspect| self.process(suspect.pid)).collect()
    }

    /// The files of the task that these processes have open for writing.
    fn written_by(&self, processes: &[Process]) -> BTreeSet<PathBuf> {
        let descriptors =
            processes.iter().flat_map(|process| fs::read_dir(format!("/proc/{}/fd", process.pid))).flatten().flatten();
        // The permissions of such a link are those with which the file was opened.
        let writing =
            descriptors.filter(|link| link.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0));
        let files = writing.filter_map(|link| link.path().read_link().ok());
        files.filter(|file| (file.starts_with(self.dir) || file == self.result) && file.exists()).collect()
    }

    /// A subshell has the command line of the script that it is a part of.
    fn is_subshell(&self, process: &Process) -> bool {
        let own = self.argv.iter().skip(1).flat_map(|arg| arg.as_bytes().iter().chain(&[0]));
        let own: Vec<u8> = own.copied().collect();
        !own.is_empty() && fs::read(format!("/proc/{}/cmdline", process.pid)).is_ok_and(|line| line.ends_with(&own))
    }

    /// Waits for the leftover processes, and kills those that outlast the wait.
    /// `has_output` says whether any of some files is an output or the result, and `stop_early` ends the wait.
    pub fn wait(
        &self,
        mut suspects: Suspects<'_>,
        capture: &mut Capture<'_>,
        has_output: impl Fn(&BTreeSet<PathBuf>) -> bool,
        stop_early: impl Fn(Duration) -> bool,
    ) -> WaitOutcome {
        let (began, mut active) = (clock::now(), clock::now());
        let mut before = Vec::new();
        let mut open = BTreeSet::new();
        let mut writes_output = false;
        let mut changes = Changes::new();
        loop {
            let mut processes = self.find(&mut suspects);
            // A process may have forked and ended while we looked.
            if processes.is_empty() && (!before.is_empty() || signals::group_exists(self.group)) {
                processes = self.find(&mut suspects);
            }
            if processes.is_empty() {
                signals::send_to_group(self.group, Signal::KILL);
                return WaitOutcome { found: !before.is_empty(), ..WaitOutcome::default() };
            }
            let mut now_open = self.written_by(&processes);
            now_open.extend(changes.recent(self.dir, self.result));
            if now_open != open {
                writes_output = has_output(&now_open);
                open = now_open;
            }
            if processes != before || processes.iter().any(|process| process.busy) {
                active = clock::now();
            }
            let in_script = processes.iter().any(|process| process.is_shell || self.is_subshell(process));
            let timeout = if writes_output || (!open.is_empty() && clock::since(active) < IDLE_WITH_FILE) {
                WRITER_TIMEOUT
            } else if in_script || clock::since(active) < IDLE {
                WORKER_TIMEOUT
            } else {
                Duration::ZERO
            };
            if clock::since(began) >= timeout || stop_early(clock::since(began)) {
                signals::send_to_group(self.group, Signal::KILL);
                escaped::kill(self.dir);
                return WaitOutcome { found: true, killed: true, cut_short: !timeout.is_zero(), unfinished: open };
            }
            before = processes;
            capture.read_for((clock::since(began) / 2).clamp(Duration::from_millis(2), LONGEST_PAUSE));
        }
    }
}
