//! A submission in flight.

use std::sync::Arc;

use super::job::Job;
use super::{Fault, Intent, KeptBytes, Outcome, Time};
use crate::wire::inbox::Letter;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Launching,
    /// It may or may not have been submitted.
    InDoubt,
    LookingUp,
    Watched,
    Retiring,
}

#[derive(Debug)]
pub struct Shard {
    pub intent: Arc<Intent>,
    pub stage: Stage,
    pub jobs: Vec<Job>,
    /// How many feeds it has had.
    pub feeds: u32,
    /// The letters of a feed that is not in the store yet, each with its job.
    pub feeding: Vec<(usize, Letter)>,
    /// Of the time until the scheduler had its jobs, the part that its size took, and the rest.
    pub staging: f64,
    pub submission: f64,
    /// Its outcomes that are not in the store yet.
    pub unstored: usize,
    /// Those of them whose outputs are still at the site, unless they are being fetched.
    pub uncollected: Vec<Outcome>,
    /// Some are being fetched, with so many bytes of extras.
    pub collecting: Option<KeptBytes>,
    /// Why the last try to look it up or remove it failed, and when to try again.
    pub stuck: Option<(Fault, Time)>,
    /// One of its jobs has ended without a word or a start.
    pub barren: bool,
}

impl Shard {
    pub fn new(intent: Arc<Intent>, stage: Stage) -> Self {
        let job = |pack: &Vec<_>| {
            let mut job = Job { open: intent.linger > 0.0, ..Job::default() };
            job.give(pack, intent.at);
            job
        };
        let (jobs, feeding) = (intent.packs.iter().map(job).collect(), Vec::new());
        Self {
            intent,
            stage,
            jobs,
            feeds: 0,
            feeding,
            staging: 0.0,
            submission: 0.0,
            unstored: 0,
            uncollected: Vec::new(),
            collecting: None,
            stuck: None,
            barren: false,
        }
    }

    /// The jobs that count against the pool's limits, with their numbers.
    pub fn live(&self) -> impl Iterator<Item = (usize, &Job)> {
        self.jobs.iter().enumerate().filter(|(_, job)| job.is_live())
    }

    /// The most tasks that a job can run at once from now on.
    pub fn parallel(&self, job: &Job) -> u32 {
        if job.open { self.intent.slots } else { self.intent.slots.min(job.held_count()) }
    }
}
