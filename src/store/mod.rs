//! Where intents and results live: immutable or atomically replaced objects on `object_store`.
//!
//! ```text
//! store                                          the installation's id and its secret
//! home                                           where `run` last found the store, which tells it from a copy
//! locks/NAME                                     who is placing work from this store
//! namespaces/NS/sites/SITE                       how to reach a site that holds something of ours
//! namespaces/NS/models/POOL                      what was learnt of a pool
//! namespaces/NS/clouds/CLOUD                     how to reach a cloud that may have VMs of ours
//! namespaces/NS/rosters/POOL                     the workers of a pool, the latest that are gone, and their cost
//! namespaces/NS/intents/SWEEP/SHARD              a submission in flight
//! namespaces/NS/feeds/SWEEP/SHARD/NUMBER         more tasks for its running jobs
//! namespaces/NS/relays/SHARD/...                 what the pods of a shard ask for, and have said
//! namespaces/NS/uploads/NAME/manifest            the files of an upload
//! namespaces/NS/uploads/NAME/chunks/DIGEST       their contents
//! namespaces/NS/sweeps/SWEEP/definition          the last valid spec, with its inputs
//! namespaces/NS/sweeps/SWEEP/setups              the setup of each pool, by which its successes are judged
//! namespaces/NS/sweeps/SWEEP/progress            how a `run` is going
//! namespaces/NS/sweeps/SWEEP/outcomes/SEGMENT    the ends of attempts
//! namespaces/NS/sweeps/SWEEP/logs/SHARD/JOB-AT   a job's log from byte AT on
//! namespaces/NS/sweeps/SWEEP/outputs/SHARD/...   the artifacts of each attempt, in chunks
//! namespaces/NS/sweeps/SWEEP/damaged/LIST        artifacts that have been found missing or damaged
//! ```
//!
//! Each step of a workflow but `main` stands in these as a Sweep named SWEEP_STEP, with no definition or setups of
//! its own.

mod audit;
mod causes;
mod clouds;
mod columns;
mod definition;
mod ends;
mod envelope;
mod expansion;
#[cfg(test)]
mod formats;
mod gather;
mod home;
mod in_flight;
mod lease;
mod location;
mod lock;
mod logs;
mod migration;
mod objects;
mod outcomes;
mod outputs;
mod relays;
mod run_status;
mod spool;
mod uploads;

use std::io::ErrorKind;
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;

pub use clouds::Account;
pub use columns::{Cell, ResultColumns};
pub use definition::Definition;
pub use ends::Ends;
#[cfg(test)]
pub use envelope::seal as sealed;
pub use expansion::{EachOutcome, Expanded, Expansion, Records};
pub use gather::Handed;
pub use in_flight::{Endpoint, InFlight, Restored};
pub use location::{Location, has_aws_credentials};
pub use lock::Lock;
use object_store::path::Path;
use objects::Objects;
pub use outputs::Download;
pub use relays::{Holder, Relayed};
use serde::{Deserialize, Serialize};
pub use spool::Spool;
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::names::{StepId, SweepName};
pub use crate::record::ArchiveRef;
use crate::wire::room::Reservations;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store's {path} is damaged ({why}); restore it from a backup, or remove it to go on without")]
    Damaged { path: Path, why: String },
    #[error("the store's {path} has format {version}, from a later release; upgrade sweepgrid")]
    Newer { path: Path, version: u32 },
    #[error("the store cannot be used: {0}")]
    Access(#[from] object_store::Error),
    #[error("the store {dir} cannot be used: {cause}")]
    Directory { dir: PathBuf, cause: std::io::Error },
    #[error(
        "a large Sweep's outcomes are put in order in {dir}, which failed: {cause}; make room there, or set TMPDIR"
    )]
    Temporary { dir: PathBuf, cause: std::io::Error },
    #[error("{0} is not a sweepgrid store; check --store")]
    NoStore(Location),
    #[error(
        "the store {0} needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_METADATA_ENDPOINT to use the machine's role"
    )]
    NoCredentials(Location),
    /// Of a store that is read through the operator.
    #[error("{0}")]
    Elsewhere(String),
    #[error("the store's {0} is missing")]
    Missing(Path),
    #[error(
        "the store's {0} is missing or damaged. If its task succeeded, that is run again: by the operator at once, or by the next `sweepgrid run`"
    )]
    Artifact(Path),
    #[error("the store {0} was removed or replaced while this ran; run it again to start anew")]
    Removed(Location),
    #[error("{0} is in use by another sweepgrid; end that one, or give another --store")]
    InUse(String),
    #[error("the files give no points")]
    Given(#[source] crate::space::Invalid),
}

impl Error {
    /// Whether a disk or a quota is full.
    fn is_full(&self) -> bool {
        let causes = std::iter::successors(Some(self as &dyn std::error::Error), |error| error.source());
        let mut kinds = causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>()).map(std::io::Error::kind);
        kinds.any(|kind| matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
    }
}

#[derive(Serialize, Deserialize)]
struct Identity {
    installation: String,
    secret: String,
}

#[derive(Clone)]
pub struct Store {
    objects: Objects,
    extras_under_way: Arc<Reservations>,
    pub location: Location,
    /// Random, so that two stores never share a directory at a site.
    pub installation: Arc<str>,
    /// It never leaves the operator, whereas sites and clouds are told `installation`.
    pub secret: Arc<str>,
}

/// One namespace's part of the store.
#[derive(Clone)]
pub struct NamespaceStore {
    objects: Objects,
    dir: Option<Arc<FilePath>>,
    /// Shared by all namespaces, as the disk is.
    extras_under_way: Arc<Reservations>,
    pub namespace: Arc<str>,
}

const IDENTITY: &str = "store";

impl Store {
    /// Opens a place, and makes it a store if it is not one.
    pub async fn create(location: &Location) -> Result<Self, Error> {
        location.make()?;
        let random = || uuid::Uuid::new_v4().simple().to_string();
        let identity = Identity { installation: random(), secret: random() + &random() };
        location.objects()?.create(&IDENTITY.into(), &identity).await?;
        Self::open(location).await
    }

    pub async fn open(location: &Location) -> Result<Self, Error> {
        let (objects, location) = (location.objects()?, location.resolved()?);
        let identity: Identity =
            objects.get(&IDENTITY.into()).await?.ok_or_else(|| Error::NoStore(location.clone()))?;
        Ok(Self {
            objects,
            extras_under_way: Arc::default(),
            location,
            installation: identity.installation.into(),
            secret: identity.secret.into(),
        })
    }

    /// On objects that are neither in a directory nor in a bucket.
    #[cfg(test)]
    pub fn on(objects: impl object_store::ObjectStore) -> Self {
        let (objects, location) = (
            Objects(Arc::new(objects), objects::Creating::Tries),
            Location::Bucket { name: "test".into(), prefix: String::new() },
        );
        Self { objects, extras_under_way: Arc::default(), location, installation: "test".into(), secret: "test".into() }
    }

    pub fn namespace(&self, namespace: &str) -> NamespaceStore {
        NamespaceStore {
            objects: self.objects.clone(),
            dir: self.location.dir().map(Arc::from),
            extras_under_way: Arc::clone(&self.extras_under_way),
            namespace: namespace.into(),
        }
    }

    pub async fn namespaces(&self) -> Result<Vec<String>, Error> {
        self.objects.folders(&"namespaces".into()).await
    }
}

/// Work that takes long. Meanwhile another thread, if there is one, takes over this one's tasks.
pub fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::block_in_place(work),
    }
}

/// Objects have no folders, and so deleting them leaves their directories.
fn remove_empty(dir: &FilePath) {
    dir.read_dir().into_iter().flatten().flatten().for_each(|entry| remove_empty(&entry.path()));
    let _ = std::fs::remove_dir(dir);
}

impl NamespaceStore {
    pub fn path(&self, parts: &[&str]) -> Path {
        ["namespaces", &self.namespace].iter().chain(parts).copied().collect()
    }

    /// Removes a Sweep's outcomes and logs, and last its definition, without which they would be misread.
    pub async fn purge(&self, sweep: &SweepName) -> Result<(), Error> {
        let all = self.objects.folders(&self.path(&["sweeps"])).await?;
        for step in all.iter().filter(|step| ***step != **sweep && StepId::parse(step).sweep() == sweep) {
            self.delete_folder(&["sweeps", step]).await?;
        }
        self.delete_folder(&["sweeps", sweep]).await
    }

    /// From the last name to the first.
    async fn delete_folder(&self, parts: &[&str]) -> Result<(), Error> {
        let folder = self.path(parts);
        for object in self.objects.list(&folder).await?.iter().rev() {
            self.objects.delete(&object.location).await?;
        }
        self.dir.iter().for_each(|dir| remove_empty(&dir.join(folder.as_ref())));
        Ok(())
    }
}
