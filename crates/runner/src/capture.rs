//! Collects what a task prints. Both ends of each stream stay in memory, and a longer stream is written to a file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use wait4::{ResUse, Wait4};

use crate::budget::DiskBudget;
use crate::context::JobContext;
use crate::files::{create, remove};
use crate::secrets::Masker;
use crate::wire::layout::Artifact;
use crate::wire::log::{END, gap};

/// The head and the tail of stdout, and those of stderr.
pub type Printed = [Vec<u8>; 2];

/// A stream that is longer than this loses its middle.
const MOST_KEPT: u64 = 256 << 20;
/// Disk space is reserved in steps of this size, since each step asks the filesystem how much it has free.
const BUDGET_STEP: u64 = 256 << 10;
/// How often a running task's output is published. Each time is a write to a file server, which quick tasks avoid.
const SHOW_EVERY: Duration = Duration::from_secs(2);
/// In a pod the file is on the node's own disk, and is all that is left of a task that takes too much memory. There it
/// is written after this long, and after as long again for each 4 KiB that it holds.
const SHOW_IN_POD_EVERY: Duration = Duration::from_millis(5);
const PIPE_CAPACITY: usize = 1 << 20;

/// The file of a long stream.
struct Spill<'a> {
    path: PathBuf,
    budget: &'a DiskBudget,
    file: Option<File>,
    written: u64,
    /// The bytes that the file has taken from the budget.
    taken: u64,
    /// Why the file was abandoned, if it was.
    error: Option<String>,
}

impl Spill<'_> {
    fn try_write(&mut self, bytes: &[u8]) -> Result<(), String> {
        while self.written + bytes.len() as u64 > self.taken {
            self.budget.take(BUDGET_STEP)?;
            self.taken += BUDGET_STEP;
        }
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(create(&self.path, 0o600).map_err(|error| error.to_string())?),
        };
        file.write_all(bytes).map_err(|error| error.to_string())?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) {
        if self.error.is_none()
            && let Err(why) = self.try_write(bytes)
        {
            self.give_up(why);
        }
    }

    /// Removes the file, so that a log which does not fit leaves the disk to the tasks.
    fn give_up(&mut self, why: String) {
        self.file = None;
        self.written = 0;
        self.error = Some(why);
        self.budget.give_back(std::mem::take(&mut self.taken));
        let _ = remove(&self.path);
    }

    fn close(&mut self) {
        if let Some(file) = self.file.take()
            && let Err(error) = file.sync_data()
        {
            self.give_up(error.to_string());
        }
        self.budget.give_back(self.taken - self.written);
    }
}

struct Stream<'a> {
    name: &'static str,
    pipe: Option<File>,
    masker: Masker<'a>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    length: u64,
    most_kept: u64,
    spill: Spill<'a>,
}

impl<'a> Stream<'a> {
    fn new(artifact: Artifact, path: PathBuf, masker: Masker<'a>, budget: &'a DiskBudget) -> Self {
        let spill = Spill { path, budget, file: None, written: 0, taken: 0, error: None };
        Self {
            name: artifact.name(),
            pipe: None,
            masker,
            head: Vec::new(),
            tail: VecDeque::new(),
            length: 0,
            most_kept: MOST_KEPT,
            spill,
        }
    }

    fn read(&mut self) {
        let mut buffer = [0; END];
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(count @ 1..)) if self.masker.has_work() => {
                let masked = self.masker.pass(&buffer[..count], false);
                self.keep(&masked);
            }
            Some(Ok(count @ 1..)) => self.keep(&buffer[..count]),
            Some(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => self.pipe = None,
        }
    }

    fn is_long(&self) -> bool {
        self.length > 2 * END as u64
    }

    fn keep(&mut self, bytes: &[u8]) {
        let was_long = self.is_long();
        let fits = self.most_kept.saturating_sub(self.length).min(bytes.len() as u64);
        self.length += bytes.len() as u64;
        if self.is_long() {
            if !was_long {
                self.spill.write(&self.head);
                self.spill.write(self.tail.make_contiguous());
            }
            self.spill.write(&bytes[..fits as usize]);
        }
        let (head, tail) = bytes.split_at(bytes.len().min(END - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(END));
    }

    fn ends(&self) -> Vec<u8> {
        let mut bytes = self.head.clone();
        if self.is_long() {
            bytes.extend(gap(self.length - 2 * END as u64).bytes());
        }
        bytes.extend(&self.tail);
        bytes
    }

    /// Returns the size of the stream's file, and adds a note if anything was left out.
    fn close(&mut self, notes: &mut Vec<String>) -> u64 {
        let rest = self.masker.pass(&[], true);
        self.keep(&rest);
        let past_the_limit = self.length.saturating_sub(self.most_kept);
        let missing = past_the_limit.saturating_sub(END as u64);
        if missing > 0 {
            self.spill.write(gap(missing).as_bytes());
        }
        if past_the_limit > 0 {
            self.spill.write(&self.tail.make_contiguous()[END - (past_the_limit - missing) as usize..]);
        }
        self.spill.close();
        if let Some(why) = &self.spill.error {
            notes.push(format!("the middle of {}, since {why}", self.name));
        } else if missing > 0 {
            notes.push(format!("{missing} bytes of {}, since it is over {} MiB", self.name, self.most_kept >> 20));
        }
        self.spill.written
    }
}

pub struct Capture<'a> {
    streams: [Stream<'a>; 2],
    /// Called with both streams now and then, if they have grown.
    show: &'a mut dyn FnMut(&Printed),
    shown: Instant,
    grown: bool,
    is_in_pod: bool,
}

impl<'a> Capture<'a> {
    pub fn new(
        context: &'a JobContext<'a>,
        position: u32,
        child: &mut Child,
        show: &'a mut dyn FnMut(&Printed),
    ) -> Self {
        let stream = |artifact, pipe: Option<OwnedFd>| {
            let (path, masker) = (context.artifact(artifact, position), Masker::new(&context.secrets));
            Stream { pipe: pipe.map(File::from), ..Stream::new(artifact, path, masker, &context.log_budget) }
        };
        let stdout = stream(Artifact::Stdout, child.stdout.take().map(OwnedFd::from));
        let stderr = stream(Artifact::Stderr, child.stderr.take().map(OwnedFd::from));
        Self {
            streams: [stdout, stderr],
            show,
            shown: Instant::now(),
            grown: false,
            is_in_pod: context.relay.is_some(),
        }
    }

    /// Whether some process can still print.
    pub fn is_open(&self) -> bool {
        self.streams.iter().any(|stream| stream.pipe.is_some())
    }

    /// Waits until a read of a pipe would not block, and says of which streams that holds. A closed one is never ready.
    fn wait_for_output(&self, timeout: Duration) -> [bool; 2] {
        let pipes = self.streams.iter().filter_map(|stream| stream.pipe.as_ref());
        let mut polled: Vec<_> = pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
        // A signal makes the call fail, and then no pipe is ready.
        let _ = poll(&mut polled, Timespec::try_from(timeout).ok().as_ref());
        let mut ready = polled.iter().map(|pipe| !pipe.revents().is_empty());
        self.streams.each_ref().map(|stream| stream.pipe.is_some() && ready.next() == Some(true))
    }

    fn show_every(&self) -> Duration {
        let held: usize = self.streams.iter().map(|stream| stream.head.len() + stream.tail.len()).sum();
        if self.is_in_pod { SHOW_IN_POD_EVERY * (1 + held as u32 / 4096) } else { SHOW_EVERY }
    }

    /// Reads what is ready or comes within the timeout, and says whether anything did.
    fn read(&mut self, timeout: Duration) -> bool {
        let ready = self.wait_for_output(if self.grown { timeout.min(self.show_every()) } else { timeout });
        for (stream, is_ready) in self.streams.iter_mut().zip(ready) {
            if is_ready {
                stream.read();
                self.grown = true;
            }
        }
        if self.grown && self.shown.elapsed() >= self.show_every() {
            (self.show)(&self.streams.each_ref().map(Stream::ends));
            self.shown = Instant::now();
            self.grown = false;
        }
        ready.contains(&true)
    }

    pub fn read_for(&mut self, time: Duration) {
        let until = Instant::now() + time;
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            self.read(left.max(Duration::from_millis(1)));
        }
    }

    pub fn read_until_exit(&mut self, mut child: Child) -> io::Result<ResUse> {
        loop {
            self.read(Duration::from_millis(100));
            if !self.is_open() {
                return child.wait4();
            }
            // A process that the task left in the background may hold the pipes for ever.
            if let Some(status) = child.try_wait4()? {
                self.drain();
                return Ok(status);
            }
        }
    }

    /// Reads what the pipes hold now.
    fn drain(&mut self) {
        for _ in 0..=PIPE_CAPACITY / END {
            if !self.is_open() || !self.read(Duration::ZERO) {
                break;
            }
        }
    }

    /// Returns the ends of both streams, and the size of each one's file. Adds a note on what was left out.
    pub fn close(mut self, notes: &mut Vec<String>) -> (Printed, [u64; 2]) {
        self.drain();
        let sizes = self.streams.each_mut().map(|stream| stream.close(notes));
        (self.streams.each_ref().map(Stream::ends), sizes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::Secrets;

    /// The ends, the file and the notes of a stream that has `END` of each message.
    fn capture(messages: &str, most_kept: usize, budget: u64) -> (String, Option<String>, Vec<String>) {
        let (dir, secrets, mut notes) = (tempfile::tempdir().unwrap(), Secrets::default(), Vec::new());
        let (path, budget) = (dir.path().join("out"), DiskBudget::new(dir.path(), budget));
        let mut stream = Stream::new(Artifact::Stdout, path.clone(), Masker::new(&secrets), &budget);
        stream.most_kept = most_kept as u64;
        for message in messages.bytes() {
            stream.keep(&[message; END]);
        }
        let (size, file) = (stream.close(&mut notes), std::fs::read_to_string(path).ok());
        assert_eq!(size as usize, file.as_ref().map_or(0, String::len));
        (String::from_utf8(stream.ends()).unwrap(), file, notes)
    }

    fn spelt(messages: &str) -> String {
        messages.chars().map(|message| message.to_string().repeat(END)).collect()
    }

    #[test]
    fn a_short_stream_needs_no_file_and_a_long_one_is_whole_in_its_file() {
        assert_eq!(capture("ab", 4 * END, 1 << 30), (spelt("ab"), None, vec![]));
        let ends = spelt("a") + "\n[98304 bytes left out]\n" + &spelt("e");
        assert_eq!(capture("abcde", 4 * END, 1 << 30), (ends, Some(spelt("abcde")), vec![]));
    }

    #[test]
    fn past_the_limit_or_the_room_both_ends_are_kept_and_a_note_says_so() {
        let (_, file, notes) = capture("abcdef", 3 * END, 1 << 30);
        assert_eq!(file, Some(spelt("abc") + "\n[65536 bytes left out]\n" + &spelt("f")));
        assert!(notes[0].starts_with("65536 bytes of stdout"), "{notes:?}");
        let (ends, file, notes) = capture("abcdefghij", 100 * END, BUDGET_STEP);
        assert!(file.is_none() && ends.ends_with(&spelt("j")));
        assert_eq!(notes, ["the middle of stdout, since the Sweep has reached spec.maxKept"]);
    }
}
