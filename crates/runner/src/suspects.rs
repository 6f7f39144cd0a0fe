//! Narrows down which processes a task may have left behind. To read a process's files in /proc costs a hundred times
//! as much as to rule it out here, and a large node has thousands of processes.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::time::{Duration, Instant};

use crate::clock;

/// Process ids cannot have gone all the way round within this time.
const RECENT: Duration = Duration::from_millis(500);
/// To try more ids than this one by one takes longer than to list /proc.
const MOST_RECENT_IDS: u32 = 1000;

/// The processes of this machine at one moment. Each is known by its id and by the inode of its folder in /proc, which
/// differs for a later process with the same id.
#[derive(Default)]
pub struct ProcessList(HashSet<(u32, u64)>);

impl ProcessList {
    pub fn now() -> Self {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        Self(entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino()))).collect())
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|(pid, _)| *pid)
    }
}

/// Finds the processes that are younger than a task.
pub struct Suspects<'a> {
    /// The task's first process.
    first: u32,
    started: Instant,
    /// A list from before the task's start. It is brought up to date for the slot's next task when this is dropped.
    older: &'a mut ProcessList,
    latest: Option<ProcessList>,
}

pub struct Suspect {
    pub pid: u32,
    pub group: u32,
}

/// The group of a process, unless it has ended or is a thread of the kernel.
fn group_of(pid: u32) -> Option<u32> {
    // SAFETY: the call takes and returns plain numbers. rustix cannot return the group 0, which the kernel's threads have.
    let group = unsafe { libc::getpgid(pid.try_into().ok()?) };
    u32::try_from(group).ok().filter(|group| *group > 0)
}

impl<'a> Suspects<'a> {
    pub fn new(first: u32, started: Instant, older: &'a mut ProcessList) -> Self {
        Self { first, started, older, latest: None }
    }

    /// The id that was given out last, if all since the task's are worth trying.
    fn newest_id(&self) -> Option<u32> {
        if clock::since(self.started) >= RECENT {
            return None;
        }
        let newest = fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse().ok()?;
        (self.first..self.first + MOST_RECENT_IDS).contains(&newest).then_some(newest)
    }

    /// Every process of the task is among these.
    pub fn find(&mut self) -> Vec<Suspect> {
        let suspect = |pid| Some(Suspect { pid, group: group_of(pid)? });
        if let Some(newest) = self.newest_id() {
            return (self.first + 1..=newest).filter_map(suspect).collect();
        }
        let now = self.latest.insert(ProcessList::now());
        now.0.difference(&self.older.0).filter_map(|(pid, _)| suspect(*pid)).collect()
    }
}

impl Drop for Suspects<'_> {
    fn drop(&mut self) {
        if let Some(latest) = self.latest.take() {
            *self.older = latest;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_long_task_is_suspected_of_the_processes_since_its_start_and_the_next_task_is_not() {
        let start = || Command::new("cat").stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        let mut before = start();
        let mut list = ProcessList::now();
        let mut since = start();
        let long_ago = clock::now() - RECENT;
        let ours = |suspects: &mut Suspects<'_>| -> Vec<_> {
            let found = suspects.find().into_iter().map(|suspect| (suspect.pid, suspect.group));
            found.filter(|(pid, _)| [before.id(), since.id()].contains(pid)).collect()
        };

        let mut suspects = Suspects::new(before.id(), long_ago, &mut list);
        assert_eq!([ours(&mut suspects), ours(&mut suspects)], [[(since.id(), since.id())]; 2]);
        drop(suspects);
        assert_eq!(ours(&mut Suspects::new(since.id(), long_ago, &mut list)), []);
        assert!(before.wait().unwrap().success() && since.wait().unwrap().success());
    }
}
