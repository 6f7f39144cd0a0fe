//! The names of a pool's files at a site. Its directory has one for each shard, and those whose names start with a dot.

/// The stored files and folders that tasks use, each named by its kind and digest, and the images that were built.
pub const ITEMS: &str = ".items";
/// A directory for each Sweep, and in it one for each task.
pub const CHECKPOINTS: &str = ".checkpoints";
/// A lock for each GPU of a machine with no scheduler.
pub const GPU_LOCKS: &str = ".gpus";
/// The prefix of an item that is a plain file.
pub const FILE_ITEM: &str = "f-";
/// The prefix of an item that is an executable file.
pub const EXECUTABLE_ITEM: &str = "x-";
/// The prefix of an item that is a folder.
pub const FOLDER_ITEM: &str = "d-";

/// The prefix of the item that holds what a `prepare` script has built.
pub const PREPARED_ITEM: &str = "prepared-";
/// How a job's output starts the line that says that the `prepare` script has failed.
pub const PREPARE_FAILED: &str = "spec.task.prepare ended with";
/// How a job's output introduces the reason for which it cannot run tasks that have ranks.
pub const NODES_FAILED: &str = "a job cannot run the ranks of its tasks: ";

/// The file with the encoded [`JobSpec`](super::job_spec::JobSpec) of a shard's jobs.
pub const JOB_SPEC: &str = "brief";
/// The script that every job of the shard runs. It learns the job's number as its scheduler's `job_variables` say.
pub const JOB_SCRIPT: &str = "job.sh";

/// The extension of the files that [`live`] names.
pub const LIVE_EXTENSION: &str = "live";

/// What a staged [`JobFile::Fault`] holds until its job fails.
pub const NO_FAULT: &[u8] = b"-\n";

/// The files of one job, each named `NUMBER.EXTENSION`. Jobs count from 0.
///
/// NFS remembers for up to a minute that a name is missing. So each file that another machine waits for is staged before
/// the job is submitted, and only its content changes.
#[derive(Debug, Clone, Copy)]
pub enum JobFile {
    Pack,
    /// A symbolic link, made by whoever gets the job: the runner, or the operator revoking it.
    Claim,
    /// A symbolic link, made by whoever gets the tasks in the pack. The operator can take those back and still leave
    /// the job in its queue.
    PackClaim,
    /// The operator's messages.
    Inbox,
    Journal,
    /// The output of the tasks.
    Log,
    /// The output of the job script and of the runner itself.
    Console,
    /// Holds the node's name once the job has failed outside of its tasks. Until then it is missing, or holds
    /// [`NO_FAULT`].
    Fault,
    /// When the script of a job on a pool with a price began, in seconds since the Unix epoch.
    Launch,
    /// The scheduler's own record of the job, where it keeps one in a file.
    Events,
    /// Held for as long as a job with no scheduler lives.
    Lock,
    /// A directory, for the tasks' own directories.
    Work,
}

impl JobFile {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Pack => "pack",
            Self::Claim => "claim",
            Self::Journal => "journal",
            Self::Log => "log",
            Self::Console => "console",
            Self::Fault => "fault",
            Self::Launch => "launch",
            Self::Events => "events",
            Self::PackClaim => "load",
            Self::Inbox => "inbox",
            Self::Lock => "lock",
            Self::Work => "work",
        }
    }

    pub fn of(self, job: u32) -> String {
        format!("{job}.{}", self.extension())
    }
}

/// A file that an attempt leaves beside its journal, for the store.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "lowercase"))]
pub enum Artifact {
    /// An archive of what `outputs` names.
    #[default]
    Outputs,
    /// With `outputs` unset, an archive of the files that the task made or changed.
    Files,
    /// The whole of stdout, if it is too long for the job's log.
    Stdout,
    /// The whole of stderr, if it is too long for the job's log.
    Stderr,
    /// An archive of a checkpoint that would otherwise go with its job or its VM.
    Checkpoint,
}

impl Artifact {
    pub const ALL: [Self; 5] = [Self::Outputs, Self::Files, Self::Stdout, Self::Stderr, Self::Checkpoint];

    pub fn name(self) -> &'static str {
        match self {
            Self::Outputs => "outputs",
            Self::Files => "files",
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
            Self::Checkpoint => "checkpoint",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|artifact| artifact.name() == name)
    }

    pub fn is_extra(self) -> bool {
        matches!(self, Self::Files | Self::Stdout | Self::Stderr)
    }

    /// The file of the task in a place of a job.
    pub fn of(self, job: u32, position: u32) -> String {
        format!("{job}.{position}.{}", self.name())
    }
}

/// The file that holds an item at a site: its content, or for a folder an archive. No task can reach it.
pub fn stream(item: &str) -> String {
    format!("{item}.stream")
}

/// The file with what an attempt has printed so far. It is removed when the job's log has all of that output.
pub fn live(job: u32, task: &str, attempt: u32) -> String {
    format!("{job}.{task}.{attempt}.{LIVE_EXTENSION}")
}

/// Separates a Sweep's name from a step's, in the full name of the step. No Sweep's name has this character.
pub const STEP_MARK: char = '_';
const HANDED: &str = "in-";

/// The name of the Sweep that a step belongs to.
pub fn sweep_of(step: &str) -> &str {
    step.split(STEP_MARK).next().unwrap_or_default()
}

/// The item that an image with this digest is built as.
pub fn image_item(digest: &str) -> String {
    format!("image-{}", digest.replace(|c: char| !c.is_ascii_alphanumeric(), "-"))
}

/// The tag of the items that one step of a Sweep hands to another, which are removed with the Sweep. In an item's name
/// the tag follows the prefix.
pub fn handed_tag(step: &str) -> String {
    format!("{HANDED}{}-", super::line::checksum(sweep_of(step).as_bytes()))
}

/// An item's name without its prefix, if the name has a tag from [`handed_tag`].
pub fn tagged(item: &str) -> Option<&str> {
    item.get(FILE_ITEM.len()..).filter(|rest| rest.starts_with(HANDED))
}
