//! What can go wrong at a site or a cloud.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    Unreachable,
    LoginRefused,
    /// A login needs the user, for a code or a password. No connection is tried until the user is there.
    SecondFactorNeeded,
    HostKeyRejected,
    BadSecret,
    WorkDirFailed,
    RunnerFailed,
    SchedulerFailed,
    /// The site answers, but a file there cannot be read or written.
    FilesFailed,
    SubmissionRefused,
    /// The scheduler has accepted a job that it can never start.
    CannotStart,
    SetupFailed,
    /// A step's `prepare` script has failed.
    PrepareFailed,
    /// A job cannot set up its nodes for the ranks of a step's tasks.
    RanksFailed,
    /// The runner works on the frontend, but not on a node.
    WrongRunner,
    JobsFail,
    DiskFull,
    /// A call to a cloud has failed, or was not answered.
    CloudFailed,
    /// The cloud does not accept the credentials, or they do not allow the call.
    CredentialsRefused,
    /// The cloud will not start a VM, because of a bad image, a quota, or a lack of capacity.
    LaunchRefused,
    /// VMs start, but do not join their pool.
    BootFailed,
}

impl FaultKind {
    /// Whether the fault comes of what one step asks for, and so says nothing against the pool or a node.
    pub fn is_of_one_step(self) -> bool {
        matches!(self, Self::PrepareFailed | Self::RanksFailed)
    }
}

/// The reason of a pool's Ready condition. These words are documented, and users' alerts match on them.
impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unreachable => "Unreachable",
            Self::LoginRefused => "LoginRefused",
            Self::SecondFactorNeeded => "SecondFactorNeeded",
            Self::HostKeyRejected => "HostKeyRejected",
            Self::BadSecret => "BadSecret",
            Self::WorkDirFailed => "WorkDirFailed",
            Self::RunnerFailed => "RunnerFailed",
            Self::SchedulerFailed => "SchedulerFailed",
            Self::FilesFailed => "FilesFailed",
            Self::SubmissionRefused => "SubmissionRefused",
            Self::CannotStart => "CannotStart",
            Self::SetupFailed => "SetupFailed",
            Self::PrepareFailed => "PrepareFailed",
            Self::RanksFailed => "RanksFailed",
            Self::WrongRunner => "WrongRunner",
            Self::JobsFail => "JobsFail",
            Self::DiskFull => "DiskFull",
            Self::CloudFailed => "CloudFailed",
            Self::CredentialsRefused => "CredentialsRefused",
            Self::LaunchRefused => "LaunchRefused",
            Self::BootFailed => "BootFailed",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    /// What happened, in the site's own words if it gave any.
    pub message: String,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Whether nothing can be done at the site until it has been opened again.
    pub fn closes_site(&self) -> bool {
        use FaultKind::*;
        !matches!(
            self.kind,
            FilesFailed
                | SubmissionRefused
                | CannotStart
                | SetupFailed
                | PrepareFailed
                | RanksFailed
                | WrongRunner
                | JobsFail
                | DiskFull
        )
    }

    /// Drops a fault that leaves the site open, for work that can wait for another try.
    pub fn ignore_unless_fatal(self) -> Result<(), Self> {
        if self.closes_site() { Err(self) } else { Ok(()) }
    }
}
