//! Keeps the relay's state of one shard: each job's holder, inbox and journal.
//!
//! A job's holder is written to the store before anyone is told of it. Inboxes and journals are only in memory. After
//! a restart the engine sends its messages again, and living runners their journals. Runners that have ended have
//! left their journals in the store.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::engine::JobMessages;
use crate::names::ShardName;
use crate::record::ArchiveRef;
use crate::store::{Error, Holder, NamespaceStore, Relayed};
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::journal::Entry;
use crate::wire::relay::{Answer, Kept, Question};

/// A stream of bytes that is only appended to. The bytes that have been read can be dropped.
#[derive(Default)]
pub struct StreamBuffer {
    /// The offset in the stream of the first of `bytes`.
    dropped: u64,
    bytes: Vec<u8>,
}

impl StreamBuffer {
    fn end(&self) -> u64 {
        self.dropped + self.bytes.len() as u64
    }

    /// Appends those of `bytes` that are new. A write that would leave a gap is ignored, and its sender repeats it.
    fn write(&mut self, offset: u64, bytes: &[u8]) {
        let Some(already_written) = self.end().checked_sub(offset) else { return };
        if let Some(new) = bytes.get(already_written as usize..) {
            self.bytes.extend(new);
        }
    }

    /// Returns the bytes from `offset` on, and drops those before.
    pub fn read_from(&mut self, offset: u64) -> &[u8] {
        let read = (offset.saturating_sub(self.dropped) as usize).min(self.bytes.len());
        self.bytes.drain(..read);
        self.dropped += read as u64;
        &self.bytes
    }
}

pub struct Job {
    pub holder: Holder,
    inbox: StreamBuffer,
    pub journal: StreamBuffer,
    /// What the runner reported, if the job failed outside of its tasks.
    pub failure: Option<String>,
    /// Why the job's pod was being evicted when the runner sent its journal for keeping.
    pub eviction: Option<String>,
    /// The image that the job's pod runs, once the pod's status has named it.
    pub image: Option<Entry>,
    heard: Instant,
}

impl Job {
    pub fn claim(&self) -> Claim {
        match self.holder {
            Holder::Nobody => Claim::Nobody,
            Holder::Emptied => Claim::Emptied,
            Holder::Revoked => Claim::Revoked,
            Holder::Pod { .. } => Claim::Runner,
        }
    }

    /// Cancels a job whose pod counts as ended. If someone has removed the pod by force, its runner may yet hear this.
    pub fn dismiss(&mut self) {
        let cancel = JobMessage::Cancel.encode();
        if !self.inbox.bytes.ends_with(&cancel) {
            self.inbox.bytes.extend(cancel);
        }
    }

    /// How long ago the job's runner last called.
    pub fn silence(&self) -> Duration {
        self.heard.elapsed()
    }
}

pub struct Shard {
    name: ShardName,
    store: NamespaceStore,
    staged: Relayed,
    /// A random number that changes when the operator restarts, which tells a runner that its inbox has started over.
    epoch: u64,
    pub jobs: Vec<Mutex<Job>>,
}

impl Shard {
    pub async fn load(store: NamespaceStore, name: &ShardName) -> Result<Option<Self>, Error> {
        let Some(staged) = store.relayed(name).await? else { return Ok(None) };
        let mut holders = store.holders(name).await?;
        let mut jobs = Vec::new();
        for number in 0..staged.packs.len() as u32 {
            let holder = holders.remove(&number).unwrap_or_default();
            let bytes = if let Holder::Pod { .. } = holder { store.journal(name, number).await? } else { Vec::new() };
            let journal = StreamBuffer { dropped: 0, bytes };
            jobs.push(Mutex::new(Job {
                holder,
                inbox: StreamBuffer::default(),
                journal,
                failure: None,
                eviction: None,
                image: None,
                heard: Instant::now(),
            }));
        }
        Ok(Some(Self { name: name.clone(), store, staged, epoch: fastrand::u64(1..), jobs }))
    }

    pub fn uses_tls(&self) -> bool {
        self.staged.tls
    }

    async fn set_holder(&self, number: u32, job: &mut Job, holder: Holder) -> Result<(), Error> {
        self.store.put_holder(&self.name, number, &holder).await?;
        job.holder = holder;
        Ok(())
    }

    /// Takes back what can still be taken from a job, adds the messages to its inbox, and returns who has claimed it.
    pub async fn send(&self, sent: &JobMessages) -> Result<Claim, Error> {
        let mut job = self.jobs[sent.job as usize].lock().await;
        match (&job.holder, sent.take) {
            (Holder::Nobody | Holder::Emptied, Take::Job) => {
                self.set_holder(sent.job, &mut job, Holder::Revoked).await?
            }
            (Holder::Nobody, Take::Tasks) => self.set_holder(sent.job, &mut job, Holder::Emptied).await?,
            _ => {}
        }
        job.inbox.bytes.extend(sent.messages.iter().flat_map(JobMessage::encode));
        Ok(job.claim())
    }

    /// Grants a job to the first pod that asks. A pod that asks again gets the same answer.
    async fn claim(&self, number: u32, pod: String) -> Result<Answer, Error> {
        let mut job = self.jobs[number as usize].lock().await;
        if let Holder::Nobody | Holder::Emptied = job.holder {
            let loaded = job.holder == Holder::Nobody;
            self.set_holder(number, &mut job, Holder::Pod { name: pod.clone(), loaded }).await?;
        }
        Ok(match &job.holder {
            Holder::Pod { name, loaded } if *name == pod => {
                let job_spec = self.staged.job_spec.0.clone();
                let pack = self.staged.packs[number as usize].0.clone();
                Answer::Granted { job_spec, pack, loaded: *loaded }
            }
            _ => Answer::Gone,
        })
    }

    async fn fetch(&self, item: &str, offset: u64) -> Result<Answer, Error> {
        let Some(item) = self.staged.items.iter().find(|known| known.name == item && offset <= known.size) else {
            return Ok(Answer::Gone);
        };
        match self.store.piece(item, offset).await {
            Ok(bytes) => Ok(Answer::Piece { last: offset + bytes.len() as u64 >= item.size, bytes }),
            Err(Error::Missing(_) | Error::Damaged { .. } | Error::Artifact(_)) => Ok(Answer::Gone),
            Err(error) => Err(error),
        }
    }

    pub async fn answer(&self, number: u32, question: Question) -> Result<Answer, Error> {
        let Self { name, store, staged: Relayed { step, .. }, .. } = self;
        let job = &self.jobs[number as usize];
        job.lock().await.heard = Instant::now();
        match question {
            Question::Claim { pod } => return self.claim(number, pod).await,
            _ if job.lock().await.claim() != Claim::Runner => return Ok(Answer::Gone),
            Question::Fetch { item, offset } => return self.fetch(&item, offset).await,
            Question::Sync { epoch, inbox, offset, journal } => {
                let mut job = job.lock().await;
                job.journal.write(offset, &journal);
                let inbox_offset = if epoch == self.epoch { inbox } else { 0 };
                let messages = job.inbox.read_from(inbox_offset).to_vec();
                return Ok(Answer::Synced {
                    epoch: self.epoch,
                    inbox: job.inbox.end(),
                    messages,
                    journal: job.journal.end(),
                });
            }
            Question::Keep { what: Kept::Log, offset, bytes } => {
                store.put_log(step, name, number, offset, &bytes).await?
            }
            Question::Keep { what: Kept::Artifact(artifact, position), offset, bytes } => {
                // An extra that the store has no room for is found missing when its outcome is collected, and left out.
                let archive = ArchiveRef { shard: name.clone(), job: number, position, artifact };
                store.put_outputs(step, &archive, offset, &bytes, bytes.len() as u64).await?;
            }
            Question::Keep { what: Kept::Journal, offset, bytes } => {
                store.put_journal(name, number, offset, &bytes).await?;
                job.lock().await.journal.write(offset, &bytes);
            }
            Question::Fail { words } => job.lock().await.failure = Some(words),
        }
        Ok(Answer::Done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_takes_repeated_bytes_once_and_leaves_no_gap() {
        let mut buffer = StreamBuffer::default();
        for (offset, bytes) in [(0, "abc"), (1, "bcd"), (0, "a"), (9, "z")] {
            buffer.write(offset, bytes.as_bytes());
        }
        assert_eq!(buffer.read_from(2), b"cd");
        buffer.write(0, b"abcde");
        assert_eq!((buffer.end(), buffer.read_from(4)), (5, &b"e"[..]));
    }
}
