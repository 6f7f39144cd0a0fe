//! What the relay has of one shard: each job's holder, inbox and journal.
//!
//! Who has each job is in the store before anyone is told. Inboxes and journals are in memory: after a restart the
//! engine sends its orders again, living runners their journals, and ended ones have left theirs in the store.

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

/// Bytes that are only appended to, of which those that have been read can be dropped.
#[derive(Default)]
pub struct Tape {
    dropped: u64,
    bytes: Vec<u8>,
}

impl Tape {
    fn end(&self) -> u64 {
        self.dropped + self.bytes.len() as u64
    }

    /// What would leave a gap is passed over, and sent again.
    fn write(&mut self, offset: u64, bytes: &[u8]) {
        let known = self.end().checked_sub(offset).and_then(|known| bytes.get(known as usize..));
        self.bytes.extend(known.unwrap_or_default());
    }

    /// Drops what comes before.
    pub fn from(&mut self, offset: u64) -> &[u8] {
        let read = (offset.saturating_sub(self.dropped) as usize).min(self.bytes.len());
        self.bytes.drain(..read);
        self.dropped += read as u64;
        &self.bytes
    }
}

pub struct Job {
    pub holder: Holder,
    inbox: Tape,
    pub journal: Tape,
    pub failure: Option<String>,
    /// Why its pod was being ended when the runner said its last.
    pub eviction: Option<String>,
    /// What its pod has said of the image that it runs.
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

    /// Its pod counts as ended. If it was only cut off, it is to stop when it comes back.
    pub fn dismiss(&mut self) {
        let cancel = JobMessage::Cancel.encode();
        if !self.inbox.bytes.ends_with(&cancel) {
            self.inbox.bytes.extend(cancel);
        }
    }

    pub fn silence(&self) -> Duration {
        self.heard.elapsed()
    }
}

pub struct Shard {
    name: ShardName,
    store: NamespaceStore,
    staged: Relayed,
    /// Tells a runner that the inbox has started over.
    epoch: u64,
    pub jobs: Vec<Mutex<Job>>,
}

impl Shard {
    pub async fn load(store: NamespaceStore, name: &ShardName) -> Result<Option<Self>, Error> {
        let Some(staged) = store.relayed(name).await? else { return Ok(None) };
        let (mut holders, mut jobs) = (store.holders(name).await?, Vec::new());
        for number in 0..staged.packs.len() as u32 {
            let holder = holders.remove(&number).unwrap_or_default();
            let bytes = if let Holder::Pod { .. } = holder { store.journal(name, number).await? } else { Vec::new() };
            let (inbox, journal) = (Tape::default(), Tape { dropped: 0, bytes });
            let (failure, eviction, image) = (None, None, None);
            jobs.push(Mutex::new(Job { holder, inbox, journal, failure, eviction, image, heard: Instant::now() }));
        }
        Ok(Some(Self { name: name.clone(), store, staged, epoch: fastrand::u64(1..), jobs }))
    }

    async fn hand(&self, number: u32, job: &mut Job, to: Holder) -> Result<(), Error> {
        self.store.put_holder(&self.name, number, &to).await.map(|()| job.holder = to)
    }

    pub async fn send(&self, mail: &JobMessages) -> Result<Claim, Error> {
        let mut job = self.jobs[mail.job as usize].lock().await;
        match (&job.holder, mail.take) {
            (Holder::Nobody | Holder::Emptied, Take::Job) => self.hand(mail.job, &mut job, Holder::Revoked).await?,
            (Holder::Nobody, Take::Tasks) => self.hand(mail.job, &mut job, Holder::Emptied).await?,
            _ => {}
        }
        job.inbox.bytes.extend(mail.messages.iter().flat_map(JobMessage::encode));
        Ok(job.claim())
    }

    async fn claim(&self, number: u32, pod: String) -> Result<Answer, Error> {
        let mut job = self.jobs[number as usize].lock().await;
        if let Holder::Nobody | Holder::Emptied = job.holder {
            let loaded = job.holder == Holder::Nobody;
            self.hand(number, &mut job, Holder::Pod { name: pod.clone(), loaded }).await?;
        }
        Ok(match &job.holder {
            Holder::Pod { name, loaded } if *name == pod => {
                let (job_spec, pack) = (self.staged.job_spec.0.clone(), self.staged.packs[number as usize].0.clone());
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
        let (job, Self { name, store, staged: Relayed { step, .. }, .. }) = (&self.jobs[number as usize], self);
        job.lock().await.heard = Instant::now();
        match question {
            Question::Claim { pod } => return self.claim(number, pod).await,
            _ if job.lock().await.claim() != Claim::Runner => return Ok(Answer::Gone),
            Question::Fetch { item, offset } => return self.fetch(&item, offset).await,
            Question::Sync { epoch, inbox, offset, journal } => {
                let mut job = job.lock().await;
                job.journal.write(offset, &journal);
                let messages = job.inbox.from(if epoch == self.epoch { inbox } else { 0 }).to_vec();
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
    fn a_tape_takes_repeats_once_and_leaves_no_gap() {
        let mut tape = Tape::default();
        for (offset, bytes) in [(0, "abc"), (1, "bcd"), (0, "a"), (9, "z")] {
            tape.write(offset, bytes.as_bytes());
        }
        assert_eq!(tape.from(2), b"cd");
        tape.write(0, b"abcde");
        assert_eq!((tape.end(), tape.from(4)), (5, &b"e"[..]));
    }
}
