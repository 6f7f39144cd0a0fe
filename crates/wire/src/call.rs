//! A call to the runner on a frontend: a list of requests, and a reply to each.
//!
//! Only [`Request::Shell`] passes through a shell. Shards are named relative to the site's directory.

use super::line::{Fields, Line, Malformed, document, read_document};

const REQUESTS: &str = "sweepgrid-requests";
const REPLIES: &str = "sweepgrid-replies";
/// The most journal that one call returns, over all its jobs.
pub const JOURNAL_BUDGET: usize = 2 << 20;

/// What we take back from a job, if its runner has not started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Take {
    #[default]
    Nothing,
    /// The tasks of the job's pack. The job keeps its place in the queue.
    Tasks,
    Job,
}

/// How the environment of a scheduler's commands differs from the user's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Environment {
    /// Pairs of names. If the user has the first variable, the second gets its value.
    pub copy: Vec<(String, String)>,
    pub unset: Vec<String>,
    pub set: Vec<(String, String)>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Call {
    /// The site's directory. One runner serves the directories of all pools that share its login.
    pub site: String,
    pub environment: Environment,
    /// These are carried out in order.
    pub requests: Vec<Request>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Request {
    /// Run a line of POSIX shell in the home directory.
    Shell {
        line: String,
        stdin: Vec<u8>,
    },
    /// Fail unless the site's directory has this file, with this size.
    Verify {
        file: String,
        size: u64,
    },
    /// Answered by [`Reply::Facts`].
    Facts,
    /// Make a shard's directory, which must be new, with these files.
    Stage {
        shard: String,
        files: Vec<(String, Vec<u8>)>,
    },
    /// Run the command that submits a shard, unless it has run or the shard is sealed.
    Submit {
        shard: String,
        argv: Vec<String>,
    },
    /// Wait for a submission under way, forbid any later one, and say what happened.
    Seal {
        shard: String,
    },
    Run {
        argv: Vec<String>,
    },
    /// Take back what can be, and append the messages to the job's inbox. Answered by [`Reply::Posted`].
    Post {
        shard: String,
        job: u32,
        take: Take,
        messages: Vec<u8>,
    },
    /// Return the journal from `offset` on.
    Inspect {
        shard: String,
        job: u32,
        offset: u64,
    },
    /// Return at most `most` bytes of a shard's file. A missing file reads as empty.
    Read {
        shard: String,
        file: String,
        offset: u64,
        most: u64,
    },
    Discard {
        shard: String,
        file: String,
    },
    /// Turn a shard's archive of outputs into an item.
    Keep {
        shard: String,
        file: String,
        item: String,
    },
    Remove {
        shard: String,
    },
    /// Name every shard but those in `keep`. Answered by [`Reply::Paths`].
    Strays {
        keep: Vec<String>,
    },
    /// Remove the items that have long been unused. Name the checkpoints and handed items of these Sweeps, or if
    /// `others` is set, of all but these. Answered by [`Reply::Paths`].
    Tidy {
        sweeps: Vec<String>,
        others: bool,
    },
    /// Remove paths that the reply to [`Request::Strays`] or [`Request::Tidy`] has named.
    Clear {
        paths: Vec<String>,
    },
    /// Remove the checkpoint of a task that has succeeded.
    DropCheckpoint {
        sweep: String,
        name: String,
    },
    /// Say how much of an item is here, and note that it is in use. Answered by [`Reply::Stock`].
    Stock {
        item: String,
    },
    /// Say what state the data at each of these paths is in. Answered by [`Reply::Stamps`].
    Stamp {
        paths: Vec<String>,
    },
    /// Write a piece of an item that is the same as `length` bytes of the item `source`.
    Copy {
        item: String,
        offset: u64,
        source: String,
        source_offset: u64,
        length: u64,
        last: bool,
    },
    /// Write a piece of an item. `last` says that this piece completes the item.
    Supply {
        item: String,
        offset: u64,
        bytes: Vec<u8>,
        last: bool,
    },
}

/// A command that ended. `code` is absent if a signal ended it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Who has a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Nobody,
    /// Nobody has the job, and we have taken back the tasks of its pack.
    Emptied,
    Runner,
    /// We took the job back, so none of its tasks has started or will.
    Revoked,
    /// The pack is not there.
    PackMissing,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Inspection {
    pub claim: Claim,
    pub journal: Vec<u8>,
    /// [`JOURNAL_BUDGET`] ran out before the journal did.
    pub more: bool,
    /// What the job printed, if it failed outside of any task.
    pub fault: String,
    /// The node on which the job failed outside of any task.
    pub node: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    Done,
    Failed(String),
    Facts {
        now_ms: u64,
        cpus: u32,
        /// The machine's memory in bytes, or 0 if it is not known.
        memory: u64,
    },
    Ran(Ran),
    /// The shard was never submitted, and now never will be.
    Unsubmitted,
    /// A submission may have begun, and its answer was not kept.
    Unrecorded,
    Posted(Claim),
    Inspected(Inspection),
    Bytes(Vec<u8>),
    /// How many bytes of an item have come, or `None` if the item is whole.
    Stock(Option<u64>),
    /// Paths relative to the site's directory.
    Paths(Vec<String>),
    /// For each path, a number that changes when its data does, or `None` if there is nothing to read at that path.
    Stamps(Vec<Option<u64>>),
}

impl Request {
    fn encode(&self) -> Line {
        match self {
            Self::Shell { line, stdin } => Line::new("shell").bytes(line).bytes(stdin),
            Self::Verify { file, size } => Line::new("verify").bytes(file).show(size),
            Self::Facts => Line::new("facts"),
            Self::Stage { shard, files } => {
                files.iter().fold(Line::new("stage").bytes(shard), |line, (name, bytes)| line.bytes(name).bytes(bytes))
            }
            Self::Submit { shard, argv } => Line::new("submit").bytes(shard).each(argv),
            Self::Seal { shard } => Line::new("seal").bytes(shard),
            Self::Run { argv } => Line::new("run").each(argv),
            Self::Post { shard, job, take, messages } => {
                Line::new("post").bytes(shard).show(job).bytes(name_of(&TAKES, take)).bytes(messages)
            }
            Self::Inspect { shard, job, offset } => Line::new("inspect").bytes(shard).show(job).show(offset),
            Self::Read { shard, file, offset, most } => {
                Line::new("read").bytes(shard).bytes(file).show(offset).show(most)
            }
            Self::Discard { shard, file } => Line::new("discard").bytes(shard).bytes(file),
            Self::Keep { shard, file, item } => Line::new("keep").bytes(shard).bytes(file).bytes(item),
            Self::Tidy { sweeps, others } => Line::new("tidy").show(others).each(sweeps),
            Self::DropCheckpoint { sweep, name } => Line::new("drop-checkpoint").bytes(sweep).bytes(name),
            Self::Stock { item } => Line::new("stock").bytes(item),
            Self::Supply { item, offset, bytes, last } => {
                Line::new("supply").bytes(item).show(offset).bytes(bytes).show(last)
            }
            Self::Stamp { paths } => Line::new("stamp").each(paths),
            Self::Copy { item, offset, source, source_offset, length, last } => {
                Line::new("reuse").bytes(item).show(offset).bytes(source).show(source_offset).show(length).show(last)
            }
            Self::Remove { shard } => Line::new("remove").bytes(shard),
            Self::Strays { keep } => Line::new("strays").each(keep),
            Self::Clear { paths } => Line::new("clear").each(paths),
        }
    }

    fn decode(mut line: Fields<'_>) -> Result<Self, Malformed> {
        Ok(match line.kind {
            "shell" => Self::Shell { line: line.text()?, stdin: line.bytes()? },
            "verify" => Self::Verify { file: line.text()?, size: line.value()? },
            "facts" => Self::Facts,
            "stage" => Self::Stage { shard: line.text()?, files: line.rest(|line| Ok((line.text()?, line.bytes()?)))? },
            "submit" => Self::Submit { shard: line.text()?, argv: line.rest(Fields::text)? },
            "seal" => Self::Seal { shard: line.text()? },
            "run" => Self::Run { argv: line.rest(Fields::text)? },
            "post" => Self::Post {
                shard: line.text()?,
                job: line.value()?,
                take: read_named(&TAKES, &mut line)?,
                messages: line.bytes()?,
            },
            "inspect" => Self::Inspect { shard: line.text()?, job: line.value()?, offset: line.value()? },
            "read" => {
                Self::Read { shard: line.text()?, file: line.text()?, offset: line.value()?, most: line.value()? }
            }
            "discard" => Self::Discard { shard: line.text()?, file: line.text()? },
            "keep" => Self::Keep { shard: line.text()?, file: line.text()?, item: line.text()? },
            "tidy" => Self::Tidy { others: line.value()?, sweeps: line.rest(Fields::text)? },
            "drop-checkpoint" => Self::DropCheckpoint { sweep: line.text()?, name: line.text()? },
            "stock" => Self::Stock { item: line.text()? },
            "supply" => {
                Self::Supply { item: line.text()?, offset: line.value()?, bytes: line.bytes()?, last: line.value()? }
            }
            "stamp" => Self::Stamp { paths: line.rest(Fields::text)? },
            "reuse" => Self::Copy {
                item: line.text()?,
                offset: line.value()?,
                source: line.text()?,
                source_offset: line.value()?,
                length: line.value()?,
                last: line.value()?,
            },
            "remove" => Self::Remove { shard: line.text()? },
            "strays" => Self::Strays { keep: line.rest(Fields::text)? },
            "clear" => Self::Clear { paths: line.rest(Fields::text)? },
            _ => return Err(line.unknown()),
        })
    }
}

const TAKES: [(Take, &str); 3] = [(Take::Nothing, "nothing"), (Take::Tasks, "tasks"), (Take::Job, "job")];
const CLAIMS: [(Claim, &str); 5] = [
    (Claim::Nobody, "unclaimed"),
    (Claim::Emptied, "emptied"),
    (Claim::Runner, "claimed"),
    (Claim::Revoked, "revoked"),
    (Claim::PackMissing, "missing"),
];

fn name_of<T: PartialEq>(words: &[(T, &'static str)], value: &T) -> &'static str {
    words.iter().find(|known| known.0 == *value).map_or("", |known| known.1)
}

fn read_named<T: Copy>(words: &[(T, &str)], line: &mut Fields<'_>) -> Result<T, Malformed> {
    let word = line.text()?;
    words.iter().find(|known| known.1 == word).map(|known| known.0).ok_or_else(|| line.unknown())
}

impl Reply {
    fn encode(&self) -> Line {
        match self {
            Self::Done => Line::new("done"),
            Self::Failed(why) => Line::new("failed").bytes(why),
            Self::Facts { now_ms, cpus, memory } => Line::new("facts").show(now_ms).show(cpus).show(memory),
            Self::Ran(Ran { code, stdout, stderr }) => Line::new("ran").maybe(*code).bytes(stdout).bytes(stderr),
            Self::Unsubmitted => Line::new("unsubmitted"),
            Self::Unrecorded => Line::new("unrecorded"),
            Self::Inspected(Inspection { claim, journal, more, fault, node }) => {
                Line::new("inspected").bytes(name_of(&CLAIMS, claim)).bytes(journal).show(more).bytes(fault).bytes(node)
            }
            Self::Posted(claim) => Line::new("posted").bytes(name_of(&CLAIMS, claim)),
            Self::Bytes(bytes) => Line::new("bytes").bytes(bytes),
            Self::Stock(length) => Line::new("stock").maybe(*length),
            Self::Paths(paths) => Line::new("paths").each(paths),
            Self::Stamps(stamps) => stamps.iter().fold(Line::new("stamps"), |line, stamp| line.maybe(*stamp)),
        }
    }

    fn decode(mut line: Fields<'_>) -> Result<Self, Malformed> {
        Ok(match line.kind {
            "done" => Self::Done,
            "failed" => Self::Failed(line.text()?),
            "facts" => Self::Facts { now_ms: line.value()?, cpus: line.value()?, memory: line.value()? },
            "ran" => Self::Ran(Ran { code: line.maybe()?, stdout: line.text()?, stderr: line.text()? }),
            "unsubmitted" => Self::Unsubmitted,
            "unrecorded" => Self::Unrecorded,
            "inspected" => {
                let claim = read_named(&CLAIMS, &mut line)?;
                Self::Inspected(Inspection {
                    claim,
                    journal: line.bytes()?,
                    more: line.value()?,
                    fault: line.text()?,
                    node: line.text()?,
                })
            }
            "posted" => Self::Posted(read_named(&CLAIMS, &mut line)?),
            "bytes" => Self::Bytes(line.bytes()?),
            "stock" => Self::Stock(line.maybe()?),
            "paths" => Self::Paths(line.rest(Fields::text)?),
            "stamps" => Self::Stamps(line.rest(Fields::maybe)?),
            _ => return Err(line.unknown()),
        })
    }
}

impl Call {
    pub fn encode(&self) -> Vec<u8> {
        let Environment { copy, unset, set } = &self.environment;
        let mut lines = vec![Line::new("site").bytes(&self.site), Line::new("unset").each(unset)];
        lines.extend(copy.iter().map(|(from, to)| Line::new("copy").bytes(from).bytes(to)));
        lines.extend(set.iter().map(|(name, value)| Line::new("set").bytes(name).bytes(value)));
        lines.extend(self.requests.iter().map(Request::encode));
        document(REQUESTS, lines)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut call = Self::default();
        for mut line in read_document(REQUESTS, bytes)? {
            match line.kind {
                "site" => call.site = line.text()?,
                "unset" => call.environment.unset = line.rest(Fields::text)?,
                "copy" => call.environment.copy.push((line.text()?, line.text()?)),
                "set" => call.environment.set.push((line.text()?, line.text()?)),
                _ => call.requests.push(Request::decode(line)?),
            }
        }
        Ok(call)
    }
}

pub fn encode_replies(replies: &[Reply]) -> Vec<u8> {
    document(REPLIES, replies.iter().map(Reply::encode))
}

pub fn decode_replies(bytes: &[u8]) -> Result<Vec<Reply>, Malformed> {
    read_document(REPLIES, bytes)?.into_iter().map(Reply::decode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_and_replies_are_read_as_they_were_written() {
        let shard = || "s-1".to_string();
        let requests = vec![
            Request::Shell { line: "cat".into(), stdin: vec![0, 10] },
            Request::Verify { file: "f".into(), size: 1 },
            Request::Facts,
            Request::Stamp { paths: vec!["~/a b".into()] },
            Request::Copy {
                item: "d-2".into(),
                offset: 1,
                source: "d-1".into(),
                source_offset: 2,
                length: 3,
                last: true,
            },
            Request::Stage { shard: shard(), files: vec![("a".into(), vec![0, 9, 10]), ("b".into(), vec![])] },
            Request::Submit { shard: shard(), argv: vec!["oarsub".into(), "it's".into()] },
            Request::Seal { shard: shard() },
            Request::Run { argv: vec![String::new()] },
            Request::Post { shard: shard(), job: 1, take: Take::Tasks, messages: vec![10] },
            Request::Inspect { shard: shard(), job: 1, offset: 2 },
            Request::Read { shard: shard(), file: "f".into(), offset: 2, most: 3 },
            Request::Discard { shard: shard(), file: "f".into() },
            Request::Keep { shard: shard(), file: "f".into(), item: "i".into() },
            Request::Tidy { sweeps: vec!["s".into()], others: true },
            Request::DropCheckpoint { sweep: "s".into(), name: "k".into() },
            Request::Stock { item: "i".into() },
            Request::Supply { item: "i".into(), offset: 1, bytes: vec![0], last: true },
            Request::Remove { shard: shard() },
            Request::Strays { keep: vec![] },
            Request::Clear { paths: vec!["a/b".into()] },
        ];
        let pair = || vec![("A".to_string(), "B".to_string())];
        let environment = Environment { copy: pair(), unset: vec!["C".into()], set: pair() };
        let call = Call { site: "/w".into(), environment, requests };
        assert_eq!(Call::decode(&call.encode()).unwrap(), call);

        let mut replies = vec![
            Reply::Done,
            Reply::Failed("no".into()),
            Reply::Facts { now_ms: 1, cpus: 2, memory: 3 },
            Reply::Stock(Some(1)),
            Reply::Paths(vec!["a/b".into()]),
            Reply::Ran(Ran { code: None, stdout: "a\n".into(), stderr: "b".into() }),
            Reply::Unsubmitted,
            Reply::Unrecorded,
            Reply::Posted(Claim::Emptied),
            Reply::Bytes(vec![0]),
        ];
        replies.extend(CLAIMS.map(|(claim, _)| {
            Reply::Inspected(Inspection { claim, journal: vec![1], more: true, fault: "f".into(), node: "n".into() })
        }));
        assert_eq!(decode_replies(&encode_replies(&replies)).unwrap(), replies);
    }
}
