//! A job's journal, to which the runner appends what happens. Times are the node's, in Unix milliseconds.

use std::ops::Range;

use super::VERSION;
use super::line::{Fields, Line, Malformed, lines};

/// The most of `SWEEP_RESULT` that a task may write.
pub const RESULT_LIMIT: usize = 64 * 1024;
/// How much of the end of stderr, or of stdout, goes into the journal.
pub const TAIL: usize = 1000;
/// The longest that a living runner lets its journal stand still, in seconds.
pub const HEARTBEAT_SECONDS: u64 = 20;
/// Over how many seconds a runner measures its pace. It reports a change once two such periods in a row have shown it.
pub const PACE_SECONDS: u64 = 1;

/// The seconds between two heartbeats of a job that began `age` seconds ago. They start quick, so that the death of a job
/// costs a short Sweep little.
pub fn heartbeat_interval(age: f64) -> f64 {
    (age / 30.0).clamp(1.0, HEARTBEAT_SECONDS as f64)
}

/// How an attempt ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exit(i32),
    Signal(i32),
    /// The task ran longer than `runTimeout`.
    Timeout,
    /// The kernel killed the task for want of memory.
    OutOfMemory,
    /// The disk was full: a write of the runner's own failed for want of space.
    DiskFull,
    /// The job's walltime ran out.
    Walltime,
    /// The job was told to end, or could not go on.
    Interrupted,
    /// A large file that tasks shared was changed while this task ran.
    InputChanged,
    /// A file that the task needs is not at the site, or not in the store.
    InputMissing,
    /// The runner was told that the task's trial has fallen behind.
    Pruned,
}

impl Ending {
    /// Whether an attempt that ends so has a result, unless the runner has found a problem with it.
    pub fn gives_result(self) -> bool {
        matches!(self, Self::Exit(0) | Self::Pruned)
    }
}

/// What a task of a search has written to `SWEEP_PROGRESS`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Progress {
    /// The last value for each name.
    pub values: Vec<(String, String)>,
    /// The step of each rung that the task has reached, with its score there.
    pub rungs: Vec<(u64, String)>,
}

/// What is kept of an attempt without being asked for. Each size is that of an artifact, or 0 if there is none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Extras {
    pub files: u64,
    /// The sizes of the files for stdout and stderr.
    pub streams: [u64; 2],
    /// What was not kept, and why.
    pub left_out: String,
}

/// A checkpoint directory that was not empty when its attempt ended.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// The directory's name, if the directory stays at the site. Empty if it is removed with its job.
    pub name: String,
    /// The attempt changed the checkpoint.
    pub advanced: bool,
    /// The size of the checkpoint's archive, or 0 if there is none.
    pub bytes: u64,
}

/// What an attempt has used, with the processes that it has waited for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu_ms: u64,
    /// The most resident memory of any one process, in bytes.
    pub peak_memory: u64,
}

/// The end of an attempt. `task` is its position in the job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct End {
    pub task: u32,
    pub ending: Ending,
    pub run_ms: u64,
    /// The content of `SWEEP_RESULT`. One byte over [`RESULT_LIMIT`] means that there was more.
    pub result: Vec<u8>,
    /// The end of stderr, unless the attempt succeeded.
    pub stderr: Vec<u8>,
    /// The size of the attempt's archive of outputs, or 0 if there is none.
    pub outputs: u64,
    /// What the runner found wrong, such as an output that is missing.
    pub problem: String,
    pub extras: Option<Box<Extras>>,
    pub checkpoint: Option<Box<Checkpoint>>,
    pub usage: Option<Usage>,
    /// The last whole lines of a success's stdout, if the job spec asks for them.
    pub stdout: Vec<u8>,
    pub progress: Progress,
}

impl End {
    /// The end of an attempt that wrote nothing and left nothing.
    pub fn bare(task: u32, ending: Ending, run_ms: u64) -> Self {
        Self {
            task,
            ending,
            run_ms,
            result: Vec::new(),
            stderr: Vec::new(),
            outputs: 0,
            problem: String::new(),
            extras: None,
            checkpoint: None,
            usage: None,
            stdout: Vec::new(),
            progress: Progress::default(),
        }
    }

    fn line(&self) -> Line {
        let (how, number) = match self.ending {
            Ending::Exit(code) => ("exit", code),
            Ending::Signal(signal) => ("signal", signal),
            Ending::Timeout => ("timeout", 0),
            Ending::OutOfMemory => ("memory", 0),
            Ending::DiskFull => ("disk", 0),
            Ending::Walltime => ("walltime", 0),
            Ending::Interrupted => ("interrupted", 0),
            Ending::InputChanged => ("input-changed", 0),
            Ending::InputMissing => ("input-missing", 0),
            Ending::Pruned => ("pruned", 0),
        };
        let mut line = Line::new("end").show(self.task).bytes(how).show(number).show(self.run_ms);
        line = line.bytes(&self.result).bytes(&self.stderr).show(self.outputs).bytes(&self.problem);
        if let Some(Extras { files, streams: [stdout, stderr], left_out }) = self.extras.as_deref() {
            line = line.bytes("extras").show(files).show(stdout).show(stderr).bytes(left_out);
        }
        if let Some(Checkpoint { name, advanced, bytes }) = self.checkpoint.as_deref() {
            line = line.bytes("checkpoint").bytes(name).show(advanced).show(bytes);
        }
        if let Some(Usage { cpu_ms, peak_memory }) = self.usage {
            line = line.bytes("usage").show(cpu_ms).show(peak_memory);
        }
        if !self.stdout.is_empty() {
            line = line.bytes("stdout").bytes(&self.stdout);
        }
        for (name, value) in &self.progress.values {
            line = line.bytes("value").bytes(name).bytes(value);
        }
        for (step, score) in &self.progress.rungs {
            line = line.bytes("rung").show(step).bytes(score);
        }
        line
    }

    fn read(line: &mut Fields<'_>) -> Result<Self, Malformed> {
        let task = line.value()?;
        let ending = match (line.text()?.as_str(), line.value()?) {
            ("exit", code) => Ending::Exit(code),
            ("signal", signal) => Ending::Signal(signal),
            ("timeout", _) => Ending::Timeout,
            ("memory", _) => Ending::OutOfMemory,
            ("disk", _) => Ending::DiskFull,
            ("walltime", _) => Ending::Walltime,
            ("interrupted", _) => Ending::Interrupted,
            ("input-changed", _) => Ending::InputChanged,
            ("input-missing", _) => Ending::InputMissing,
            ("pruned", _) => Ending::Pruned,
            _ => return Err(line.unknown()),
        };
        let mut end = Self::bare(task, ending, line.value()?);
        end.result = line.bytes()?;
        end.stderr = line.bytes()?;
        end.outputs = line.value()?;
        end.problem = line.text()?;
        while line.has_more() {
            match line.text()?.as_str() {
                "extras" => {
                    let (files, streams) = (line.value()?, [line.value()?, line.value()?]);
                    end.extras = Some(Box::new(Extras { files, streams, left_out: line.text()? }));
                }
                "usage" => end.usage = Some(Usage { cpu_ms: line.value()?, peak_memory: line.value()? }),
                "stdout" => end.stdout = line.bytes()?,
                "value" => end.progress.values.push((line.text()?, line.text()?)),
                "rung" => end.progress.rungs.push((line.value()?, line.text()?)),
                "checkpoint" => {
                    let (name, advanced) = (line.text()?, line.value()?);
                    end.checkpoint = Some(Box::new(Checkpoint { name, advanced, bytes: line.value()? }));
                }
                _ => return Err(line.unknown()),
            }
        }
        Ok(end)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    Begin {
        at_ms: u64,
        /// The node's name, as the scheduler gives it.
        node: String,
    },
    /// The digest of the image that the job's tasks run in. This entry comes before any task's end.
    Image {
        digest: String,
        /// The image can be pulled from its registry by this digest.
        pullable: bool,
    },
    /// What the job has been given, which may be more than it asked for. This entry comes before any task's start.
    Size {
        /// The CPUs, if the scheduler tells a job how many it has.
        cpus: Option<u32>,
        /// How many tasks the job runs at once.
        slots: u32,
    },
    /// The job has been suspended for this long in all. That does not count against its walltime.
    Paused {
        total_ms: u64,
    },
    /// How quickly the node has been computing for the job's tasks, since `at_ms`. It is written only when that changes.
    Pace {
        /// How many rounds of a fixed computation a task's share of a CPU gets done in a millisecond.
        rate: u32,
        at_ms: u64,
    },
    Start {
        task: u32,
        at_ms: u64,
    },
    /// The runner has been told to kill this task. A restarted operator learns from it that the end was of its own making.
    Kill(u32),
    /// A running task of a search has reached the rung at `step`, with this score.
    Rung {
        task: u32,
        step: u64,
        score: String,
    },
    End(End),
    /// No task in these positions will be started.
    Close(Range<u32>),
    Heartbeat,
    /// The last entry: nothing of this job runs any more, and nothing follows.
    Finish,
    /// Never written. It stands for a line that cannot be read, in a journal that will not change any more.
    Damaged,
}

impl Entry {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Begin { at_ms, node } => Line::new("begin").show(VERSION).show(at_ms).bytes(node),
            Self::Size { cpus, slots } => Line::new("size").maybe(*cpus).show(slots),
            Self::Paused { total_ms } => Line::new("paused").show(total_ms),
            Self::Pace { rate, at_ms } => Line::new("pace").show(rate).show(at_ms),
            Self::Start { task, at_ms } => Line::new("start").show(task).show(at_ms),
            Self::Image { digest, pullable } => Line::new("image").bytes(digest).show(pullable),
            Self::Kill(task) => Line::new("kill").show(task),
            Self::Rung { task, step, score } => Line::new("rung").show(task).show(step).bytes(score),
            Self::End(end) => end.line(),
            Self::Close(positions) => Line::new("close").show(positions.start).show(positions.end),
            Self::Heartbeat => Line::new("heartbeat"),
            Self::Finish => Line::new("finish"),
            Self::Damaged => Line::new("damaged"),
        }
        .end()
    }

    fn decode(line: &[u8]) -> Result<Self, Malformed> {
        let mut line = Fields::parse(line)?;
        let kind = line.kind;
        Ok(match kind {
            "begin" if line.value::<u32>()? == VERSION => Self::Begin { at_ms: line.value()?, node: line.text()? },
            "size" => Self::Size { cpus: line.maybe()?, slots: line.value()? },
            "paused" => Self::Paused { total_ms: line.value()? },
            "pace" => Self::Pace { rate: line.value()?, at_ms: line.value()? },
            "start" => Self::Start { task: line.value()?, at_ms: line.value()? },
            "image" => Self::Image { digest: line.text()?, pullable: line.value()? },
            "kill" => Self::Kill(line.value()?),
            "rung" => Self::Rung { task: line.value()?, step: line.value()?, score: line.text()? },
            "end" => Self::End(End::read(&mut line)?),
            "close" => Self::Close(line.value()?..line.value()?),
            "heartbeat" => Self::Heartbeat,
            "finish" => Self::Finish,
            _ => return Err(line.unknown()),
        })
    }
}

/// The entries at the head of `bytes`, and how many bytes they took.
///
/// A bad line may only be unfinished, so reading stops there. Once the journal is known to be `settled`,
/// a bad line will never heal and reads as [`Entry::Damaged`]. A last line that is only cut short is that of a runner
/// that was killed.
pub fn read(bytes: &[u8], settled: bool) -> (Vec<Entry>, usize) {
    let (mut entries, mut taken) = (Vec::new(), 0);
    for line in lines(bytes) {
        match Entry::decode(line) {
            Ok(entry) => entries.push(entry),
            Err(_) if settled && line.ends_with(b"\n") => entries.push(Entry::Damaged),
            Err(_) if settled && line.contains(&0) => {
                entries.push(Entry::Damaged);
                break;
            }
            Err(_) => break,
        }
        taken += line.len();
    }
    (entries, taken)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries() -> Vec<Entry> {
        let end = |ending| {
            Entry::End(End {
                task: 1,
                ending,
                run_ms: 7,
                result: b"a=1\n".to_vec(),
                stderr: vec![0, 255],
                outputs: 8,
                problem: "p".into(),
                extras: Some(Box::new(Extras { files: 1, streams: [2, 3], left_out: "l".into() })),
                checkpoint: Some(Box::new(Checkpoint { name: "c".into(), advanced: true, bytes: 4 })),
                usage: Some(Usage { cpu_ms: 5, peak_memory: 6 }),
                stdout: b"loss 1\n".to_vec(),
                progress: Progress { values: vec![("loss".into(), "1".into())], rungs: vec![(3, "2".into())] },
            })
        };
        let mut all = vec![Entry::Begin { at_ms: 5, node: "n".into() }, Entry::Start { task: 1, at_ms: 6 }];
        all.extend(
            [Ending::Exit(3), Ending::Signal(9), Ending::Timeout, Ending::Walltime, Ending::Interrupted].map(end),
        );
        all.extend([
            end(Ending::OutOfMemory),
            end(Ending::DiskFull),
            end(Ending::InputChanged),
            end(Ending::InputMissing),
            end(Ending::Pruned),
            Entry::Rung { task: 1, step: 3, score: "nan".into() },
            Entry::End(End::bare(2, Ending::Exit(0), 1)),
            Entry::Image { digest: "sha256:0".into(), pullable: true },
            Entry::Size { cpus: Some(8), slots: 4 },
            Entry::Kill(1),
            Entry::Paused { total_ms: 9 },
            Entry::Pace { rate: 700, at_ms: 8 },
            Entry::Close(2..9),
            Entry::Heartbeat,
            Entry::Finish,
        ]);
        all
    }

    #[test]
    fn a_journal_read_in_two_parts_gives_each_entry_once() {
        let bytes: Vec<u8> = entries().iter().flat_map(Entry::encode).collect();
        for cut in 0..=bytes.len() {
            let (mut all, taken) = read(&bytes[..cut], false);
            all.extend(read(&bytes[taken..], false).0);
            assert_eq!(all, entries());
        }
    }

    #[test]
    fn a_hole_is_waited_for_until_the_journal_has_settled() {
        let bytes = [Entry::Heartbeat.encode(), b"\0\0\0\n".to_vec(), Entry::Finish.encode()].concat();
        assert_eq!(read(&bytes, false).0, [Entry::Heartbeat]);
        assert_eq!(read(&bytes, true), (vec![Entry::Heartbeat, Entry::Damaged, Entry::Finish], bytes.len()));
        assert_eq!([read(b"sta\0\0", true).0, read(b"sta", true).0], [vec![Entry::Damaged], vec![]]);
    }
}
