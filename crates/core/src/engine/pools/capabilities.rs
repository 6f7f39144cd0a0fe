//! What a job manager can do. This is all that the engine knows of it: the engine never asks which job manager a pool has.

use crate::model::Line;
use crate::time::Span;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Capabilities {
    pub allocation: Allocation,
    pub journal: Journal,
    pub files: Files,
    /// Whether every job must ask for a walltime, at which the scheduler ends it.
    pub needs_walltime: bool,
    /// How long an idle job waits for more tasks. Zero if a running job cannot be sent any.
    pub linger: Span,
    /// How long after a job's end its journal may still be on its way, as on a network filesystem.
    pub file_lag: Span,
    pub shortest_poll: Span,
    pub longest_poll: Span,
    /// The usual time between two queries of the scheduler. The polls between them only read journals. Zero if a query
    /// costs the site nothing to speak of.
    pub query_interval: Span,
    /// The model of a job's delay until one has been measured.
    pub guessed_delay: Line,
}

impl Capabilities {
    pub fn has_scheduler(self) -> bool {
        self.allocation == Allocation::Scheduler
    }
}

/// How a job comes by its CPUs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Allocation {
    /// Each site is one machine. A job starts at once, and takes only the CPUs that it is using.
    #[default]
    Machines,
    /// A scheduler queues the job, and allots it all the CPUs that it asked for.
    Scheduler,
}

/// When we can read a job's journal.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Journal {
    /// We read the journal as it grows, and can send the job messages. At a site that is reached through a shell, this means
    /// that the nodes share the shard's directory with the frontend, and that the job's claim is a link there.
    #[default]
    Live,
    /// The journal comes only when the job has ended, and a job that has begun is out of our reach. A job that its
    /// scheduler has lost may go on running for as long as `lease`.
    AtExit { lease: Span },
}

impl Journal {
    pub fn is_live(self) -> bool {
        self == Self::Live
    }
}

/// Where a job's files are kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Files {
    /// In a directory at the site, which outlasts the job.
    #[default]
    AtSite,
    /// In a directory of the job's own at the site, which goes with the job.
    WithJob,
    /// Only in the store. The job fetches what it needs, and sends what it makes.
    InStore,
}

/// What a pool can do with a task's `image`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Images {
    #[default]
    None,
    /// A task may name an image, in a registry or on disk.
    Optional,
    /// Every task needs an image from a registry. The pool may have a default for tasks that name none.
    Required { has_default: bool },
}

/// Whether a job at a pool can have several nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Spanning {
    #[default]
    Never,
    /// It could if the pool set this field.
    Needs(&'static str),
    /// It has as much of each node as it asks for.
    Freely,
    /// It has so many CPUs on each node, however few it needs.
    WithCpusPerNode(u32),
}

/// How a task comes by its memory under a scheduler.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Memory {
    /// The job asks for it.
    #[default]
    Requested,
    /// So many bytes come with each CPU, so a task that needs more memory takes more CPUs.
    PerCpu(u64),
    /// Memory comes with the CPUs, but the pool does not say how much. The user is told to set `field` for `manager`.
    UnknownPerCpu { manager: &'static str, field: &'static str },
}
