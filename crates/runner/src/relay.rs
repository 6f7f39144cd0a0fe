//! A job in a pod: it keeps its files to itself, and mirrors them to the operator over HTTPS.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::context::JobContext;
use crate::files::{optional, read_part, with_path};
use crate::items::Items;
use crate::job::{self, Deadline};
use crate::wire::archive::CHUNK;
use crate::wire::inbox::JobMessage;
use crate::wire::layout::{JOB_SPEC, JobFile};
use crate::wire::relay::{
    AUTHORITY_VARIABLE, Answer, Kept, NODE_VARIABLE, POD_VARIABLE, Question, TOKEN_VARIABLE, URL_VARIABLE,
};
use crate::{clock, http, keeper, signals, sys};

const TICK: Duration = Duration::from_millis(250);
/// How often the inbox is asked for while the journal has nothing new.
const QUIET: Duration = Duration::from_secs(1);
const LOG_EVERY: Duration = Duration::from_secs(10);
/// After this long without an answer, the job starts no more tasks, since nobody could stop it.
const CUT_OFF: Duration = Duration::from_secs(150);
/// How long a request is retried when the job has no results to lose.
const SHORT_RETRY: Duration = Duration::from_secs(120);
/// How long a request is retried when the job has results to lose.
const LONG_RETRY: Duration = Duration::from_secs(86_400);

pub struct Relay {
    client: http::Client,
    dir: PathBuf,
    job: u32,
    /// When the operator last answered.
    contact: Mutex<Instant>,
}

/// How many bytes of the inbox have been received, and how many of the journal and the log have been sent.
#[derive(Default)]
struct Progress {
    epoch: u64,
    inbox: u64,
    journal: u64,
    log: u64,
}

/// Reads a variable and removes it from the environment. Tasks have no use for the relay's, and the token is secret.
fn take_variable(name: &str) -> io::Result<String> {
    let value = std::env::var(name).map_err(|_| io::Error::other(format!("{name} is not set")))?;
    // SAFETY: no other thread has been started yet.
    unsafe { std::env::remove_var(name) };
    Ok(value)
}

pub fn run(dir: &Path, job: u32, deadline: Option<Deadline>) -> io::Result<()> {
    let (pod, node) = (take_variable(POD_VARIABLE)?, take_variable(NODE_VARIABLE)?);
    let relay = Relay::from_env(dir, job)?;
    let _lock = keeper::lock(dir)?;
    let Answer::Granted { job_spec, pack, loaded } = relay.ask_with_retries(&Question::Claim { pod }, SHORT_RETRY)?
    else {
        return Ok(());
    };
    signals::install_handlers();
    clock::start()?;
    for (path, bytes) in
        [(dir.join(JOB_SPEC), job_spec), (relay.file(JobFile::Pack), pack), (relay.file(JobFile::Inbox), vec![])]
    {
        with_path(&path, fs::write(&path, bytes))?;
    }
    keeper::note_unsent_log(dir, 0)?;
    let mut progress = Progress::default();
    // Nothing is sent on this channel. It disconnects when the job has ended.
    let (working, ended) = mpsc::channel::<()>();
    // What was said before the job began comes before its first task.
    relay.sync(&mut progress)?;
    let outcome = thread::scope(|scope| {
        let (relay, progress) = (&relay, &mut progress);
        scope.spawn(move || relay.mirror(progress, &ended));
        let _working = working;
        job::run_claimed(JobContext::new(dir, job, None, Some(relay))?, deadline, &node, loaded)
    });
    if let Err(error) = &outcome {
        relay.ask_with_retries(&Question::Fail { words: error.to_string() }, SHORT_RETRY)?;
    }
    relay.hand_over(progress.log)?;
    outcome
}

impl Relay {
    /// No other thread may have been started yet.
    pub fn from_env(dir: &Path, job: u32) -> io::Result<Self> {
        // A Job of format 1 gives no certificate, and a URL without TLS.
        let authority = take_variable(AUTHORITY_VARIABLE).unwrap_or_default();
        let client = http::Client::new(take_variable(URL_VARIABLE)?, take_variable(TOKEN_VARIABLE)?, &authority);
        Ok(Self { client, dir: dir.into(), job, contact: Instant::now().into() })
    }

    /// Sends the log from this offset on, and the whole journal.
    pub fn hand_over(&self, log_offset: u64) -> io::Result<()> {
        // The log comes first, since the journal's end lets the operator remove the pod.
        self.keep(Kept::Log, &self.file(JobFile::Log), log_offset)?;
        self.keep(Kept::Journal, &self.file(JobFile::Journal), 0)?;
        keeper::note_all_sent(&self.dir)
    }

    pub fn file(&self, kind: JobFile) -> PathBuf {
        self.dir.join(kind.of(self.job))
    }

    fn ask(&self, question: &Question) -> io::Result<Answer> {
        Answer::decode(&self.client.post(&question.encode(self.job))?).map_err(io::Error::other)
    }

    fn ask_with_retries(&self, question: &Question, timeout: Duration) -> io::Result<Answer> {
        let first = Instant::now();
        loop {
            match self.ask(question) {
                Err(_) if first.elapsed() < timeout => thread::sleep((first.elapsed() / 4).clamp(TICK, 5 * QUIET)),
                answer => {
                    let unreachable = |error| format!("cannot reach the operator at {}: {error}", self.client.url);
                    return answer.map_err(|error| io::Error::other(unreachable(error)));
                }
            }
        }
    }

    /// Sends what is new in the journal, and receives what is new in the inbox. A failed exchange is repeated next
    /// tick.
    fn sync(&self, progress: &mut Progress) -> io::Result<()> {
        let Progress { epoch, inbox, journal: offset, .. } = *progress;
        let journal = read_part(&self.file(JobFile::Journal), offset, CHUNK)?;
        let messages = match self.ask(&Question::Sync { epoch, inbox, offset, journal }) {
            Ok(Answer::Synced { epoch, inbox, messages, journal }) => {
                *progress = Progress { epoch, inbox, journal, ..*progress };
                messages
            }
            Ok(_) => JobMessage::Cancel.encode(),
            Err(_) => return Ok(()),
        };
        *sys::lock(&self.contact) = Instant::now();
        File::options().append(true).open(self.file(JobFile::Inbox))?.write_all(&messages)
    }

    /// Waits while the job is cut off, since it may have been cancelled meanwhile. Then waits for the inbox to be
    /// read.
    pub fn await_contact(&self) {
        let cut_off = || sys::lock(&self.contact).elapsed() > CUT_OFF;
        if cut_off() {
            while cut_off() && !signals::stop_requested() && sys::lock(&self.contact).elapsed() < LONG_RETRY {
                thread::sleep(QUIET);
            }
            thread::sleep(2 * QUIET);
        }
    }

    fn mirror(&self, progress: &mut Progress, ended: &mpsc::Receiver<()>) {
        let length = |kind| self.file(kind).metadata().map_or(0, |file| file.len());
        let (mut synced, mut logged) = (Instant::now(), Instant::now());
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            if length(JobFile::Journal) > progress.journal || synced.elapsed() >= QUIET {
                let _ = self.sync(progress);
                synced = Instant::now();
            }
            let unsent = length(JobFile::Log) - progress.log;
            if unsent >= CHUNK || (unsent > 0 && logged.elapsed() >= LOG_EVERY) {
                let bytes = read_part(&self.file(JobFile::Log), progress.log, CHUNK).unwrap_or_default();
                let length = bytes.len() as u64;
                if self.ask(&Question::Keep { what: Kept::Log, offset: progress.log, bytes }).is_ok() {
                    progress.log += length;
                    let _ = keeper::note_unsent_log(&self.dir, progress.log);
                }
                logged = Instant::now();
            }
        }
    }

    /// Sends a file to the store, from `offset` on.
    pub fn keep(&self, what: Kept, path: &Path, offset: u64) -> io::Result<()> {
        let length = optional(path, path.metadata())?.map_or(0, |file| file.len());
        for offset in (offset..length).step_by(CHUNK as usize) {
            self.ask_with_retries(
                &Question::Keep { what, offset, bytes: read_part(path, offset, CHUNK)? },
                LONG_RETRY,
            )?;
        }
        Ok(())
    }

    /// Downloads an item. It stops short, with no error, if the store no longer has the item.
    pub fn fetch(&self, items: &Items, item: &str) -> io::Result<()> {
        while let Some(offset) = items.received_bytes(item)? {
            match self.ask_with_retries(&Question::Fetch { item: item.into(), offset }, LONG_RETRY)? {
                Answer::Piece { bytes, last } => items.write_chunk(item, offset, &bytes, last)?,
                _ => break,
            }
        }
        Ok(())
    }
}
