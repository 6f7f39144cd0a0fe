//! The store keeps everything that must survive a restart: the work in flight, and the results.
//!
//! A store is a directory or an S3 bucket. Each object in it is either written once or replaced atomically, and starts
//! with a line that has its format's version and a checksum. [`Store`] is the whole store, and [`NamespaceStore`] is
//! the part that belongs to one Kubernetes namespace.
//!
//! In the layout below, a word in capitals stands for a name or a number.
//!
//! ```text
//! store                         the id and the secret of this installation
//! home                          where `run` last found the store, so that a copy can be told from the original
//! moved                         where the store has been moved to, if it has
//! locks/NAME                    held by a process that is running Sweeps from this store
//! probes/NAME                   written for a moment, to try a bucket's conditional writes
//! tenants/NAMESPACE             the Kubernetes namespaces that have had this name, each with its number
//! namespaces/NAMESPACE/         for the first of those; the others have NAMESPACE_NUMBER
//!   tenant                      the Kubernetes namespace that the folder belongs to
//!   sites/SITE                  how to reach a site that has jobs or files of ours
//!   models/POOL                 what has been measured of a pool's delays
//!   clouds/CLOUD                how to reach a cloud that may have VMs of ours
//!   rosters/POOL                a pool's fleet: its workers, those that ended most recently, and their cost
//!   intents/STEP/SHARD          the jobs and tasks of one submission, kept from before it is sent until its jobs end
//!   feeds/STEP/SHARD/NUMBER     further tasks that were sent to those jobs while they ran
//!   relays/SHARD/               for a shard on Kubernetes: its packs, which pod has each job, and the jobs' journals
//!   submitters/SITE/SHARD       for a shard on ARC: a digest of whose token submitted it
//!   uploads/NAME/
//!     manifest                  the list of the files that a user has uploaded under this name
//!     chunks/DIGEST             the contents of those files, in chunks
//!   snapshots/
//!     manifests/NAME            the list of the files of one version of what `local` names
//!     chunks/DIGEST             the contents of those files, which all versions share
//!   sweeps/SWEEP/
//!     definition                the Sweep's last valid spec, with its inputs
//!     setups                    the setup of each pool, which decides whether an earlier success still counts
//!     spending                  what the Sweep has spent on pools with a price, and when its deadline counts from
//!     trials/SERIES/BATCH       the values of a search's trials, each stored before it runs
//!     progress                  the status of a `run`, for other commands to read
//!     kept/SITE                 how to reach a site at which a `run` has left files for the next
//!   sweeps/STEP/
//!     outcomes/SEGMENT          how attempts have ended, many to a segment
//!     logs/SHARD/JOB-OFFSET     a piece of a job's log, which starts at byte OFFSET
//!     prepare/POOL              what the step's `prepare` script last printed on a pool
//!     outputs/SHARD/            each attempt's artifacts (its output files, long logs and checkpoint), in chunks
//!     damaged/LIST              a list of artifacts that have been found missing or damaged
//! ```
//!
//! STEP is the Sweep's name for the step `main`, which is the only step of a Sweep that is no workflow. For any other
//! step, it is the Sweep's name, an underscore, and the step's name.

mod audit;
mod best_outcomes;
mod clouds;
mod columns;
mod conditions;
mod credentials;
mod damage;
mod definition;
mod envelope;
mod expansion;
#[cfg(test)]
mod formats;
mod garbage;
mod gather;
mod home;
mod in_flight;
mod intact;
mod lease;
mod location;
mod lock;
mod logs;
mod migration;
#[cfg(test)]
mod mock;
mod moving;
mod objects;
mod outcomes;
mod outputs;
mod relays;
mod run_status;
mod spending;
mod spool;
mod tenants;
mod trials;
mod uploads;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;

pub use best_outcomes::BestOutcomes;
pub use clouds::Account;
pub use columns::{Cell, ResultColumns, plain};
use conditions::EtagForm;
pub use credentials::{ambient_aws_settings, has_aws_credentials};
pub use definition::Definition;
#[cfg(feature = "testing")]
pub use envelope::seal as sealed;
pub use expansion::{EachOutcome, Expanded, Expansion, Records};
pub use garbage::{Garbage, StoredUpload};
pub use gather::{Handed, item_name, spill_result};
pub use in_flight::{Endpoint, InFlight, Restored, Service};
pub use intact::IntactRecords;
pub use location::Location;
pub use lock::Lock;
use object_store::path::Path;
use objects::Objects;
pub use outcomes::Segments;
pub use outputs::Download;
pub use relays::{Holder, Relayed};
use serde::{Deserialize, Serialize};
pub use spool::Spool;
pub use tenants::{Admission, Decisions, Tenant};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::OnceCell;

use crate::lease_guard::LeaseGuard;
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
    #[error("the store cannot be used: the bucket keeps answering 409 Conflict to the write of {0}")]
    Conflict(Path),
    #[error("the store cannot be used: its lease has not been renewed, so nothing is submitted or written for now")]
    LeaseInDoubt,
    #[error(
        "the bucket of {location} {fault}, and without conditional writes two processes could use the store at once; \
         keep the store in a directory, or on a service that honours them"
    )]
    Unconditional { location: Location, fault: &'static str },
    #[error("the store {from} has been moved to {to}; use that one, or move it back")]
    Moved { from: Location, to: String },
    #[error("{0} already holds a store, or files that would be taken for one; move to an empty place")]
    Occupied(Location),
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
    /// An error of a store that is read through the operator.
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
    #[error("the Sweep in the files is not valid")]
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

/// The contents of the object `store`.
#[derive(Serialize, Deserialize)]
struct Identity {
    installation: String,
    secret: String,
}

#[derive(Clone)]
pub struct Store {
    objects: Objects,
    /// The disk space that is reserved for extras which are being written.
    extras_reservations: Arc<Reservations>,
    current: tenants::Current,
    /// What a bucket's conditional writes need, once they have been tried.
    etag_form: Arc<OnceCell<EtagForm>>,
    pub location: Location,
    /// The installation's id. It is random, so that two stores never share a directory at a site.
    pub installation: Arc<str>,
    /// The secret from which tokens are derived. It never leaves the operator, whereas sites and clouds are told
    /// `installation`.
    pub secret: Arc<str>,
}

/// One namespace's part of the store.
#[derive(Clone)]
pub struct NamespaceStore {
    objects: Objects,
    /// The store's directory, or `None` for a bucket.
    dir: Option<Arc<FilePath>>,
    /// The disk space that is reserved for extras. All namespaces share the reservations, as they share the disk.
    extras_reservations: Arc<Reservations>,
    /// The folder below `namespaces`.
    folder: Arc<str>,
    pub namespace: Arc<str>,
}

const IDENTITY: &str = "store";

impl Store {
    fn new(objects: Objects, location: Location, identity: Identity, current: tenants::Current) -> Self {
        Self {
            objects,
            extras_reservations: Arc::default(),
            current,
            etag_form: Arc::default(),
            location,
            installation: identity.installation.into(),
            secret: identity.secret.into(),
        }
    }

    /// Opens the store at a location in order to write to it, and first creates it if there is none.
    pub async fn create(location: &Location) -> Result<Self, Error> {
        location.create_dir()?;
        let objects = location.objects()?;
        let etag_form = if location.dir().is_none() { Some(objects.try_conditions(location).await?) } else { None };
        if !objects.has(&IDENTITY.into()).await? {
            let random = || uuid::Uuid::new_v4().simple().to_string();
            let identity = Identity { installation: random(), secret: random() + &random() };
            objects.create(&IDENTITY.into(), &identity).await?;
        }
        let store = Self { etag_form: Arc::new(OnceCell::new_with(etag_form)), ..Self::open(location).await? };
        store.check_not_moved().await?;
        Ok(store)
    }

    pub async fn open(location: &Location) -> Result<Self, Error> {
        let objects = location.objects()?;
        let location = location.resolved()?;
        let identity = objects.get(&IDENTITY.into()).await?.ok_or_else(|| Error::NoStore(location.clone()))?;
        let current = tenants::Current::read(&objects).await?;
        Ok(Self::new(objects, location, identity, current))
    }

    /// Makes a store on any implementation of `ObjectStore`, such as one in memory.
    #[cfg(any(test, feature = "testing"))]
    pub fn on(objects: impl object_store::ObjectStore) -> Self {
        let objects = Objects::new(objects, objects::ExistenceCheck::ByWriteError);
        let location = Location::Bucket { name: "test".into(), prefix: String::new() };
        Self::new(
            objects,
            location,
            Identity { installation: "test".into(), secret: "test".into() },
            Default::default(),
        )
    }

    async fn etag_form(&self) -> Result<EtagForm, Error> {
        self.etag_form.get_or_try_init(|| self.objects.try_conditions(&self.location)).await.copied()
    }

    /// Holds unless this process has the lease of a bucket, and has failed to renew it.
    pub fn lease_guard(&self) -> &LeaseGuard {
        &self.objects.lease_guard
    }

    /// An id that may be shown to anyone, and that the store keeps through a move, a copy and a backup.
    pub fn fingerprint(&self) -> String {
        let key = blake3::derive_key("sweepgrid store fingerprint 1", self.secret.as_bytes());
        blake3::Hash::from(key).to_hex()[..16].into()
    }

    pub fn namespace(&self, namespace: &str) -> NamespaceStore {
        NamespaceStore {
            objects: self.objects.clone(),
            dir: self.location.dir().map(Arc::from),
            extras_reservations: Arc::clone(&self.extras_reservations),
            folder: self.current.folder(namespace).into(),
            namespace: namespace.into(),
        }
    }

    /// The names of the namespaces that have anything in the store.
    pub async fn namespaces(&self) -> Result<BTreeSet<String>, Error> {
        let folders = self.objects.folders(&"namespaces".into()).await?;
        Ok(folders.iter().filter_map(|folder| folder.split('_').next()).map(String::from).collect())
    }
}

/// Runs work that takes long. Meanwhile another thread, if the runtime has one, takes over this thread's tasks.
pub fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::block_in_place(work),
    }
}

/// Removes a directory, as far as it holds only empty directories. Deleting objects leaves their directories behind.
fn remove_empty_dirs(dir: &FilePath) {
    if let Ok(entries) = dir.read_dir() {
        for entry in entries.flatten() {
            remove_empty_dirs(&entry.path());
        }
    }
    let _ = std::fs::remove_dir(dir);
}

impl NamespaceStore {
    /// The path of an object or a folder in this namespace.
    pub fn path(&self, parts: &[&str]) -> Path {
        ["namespaces", &self.folder].iter().chain(parts).copied().collect()
    }

    /// Removes all that the store has of a Sweep. The definition goes last, since the outcomes would be misread without
    /// it.
    pub async fn purge(&self, sweep: &SweepName) -> Result<(), Error> {
        let all = self.objects.folders(&self.path(&["sweeps"])).await?;
        for step in all.iter().filter(|step| ***step != **sweep && StepId::parse(step).sweep() == sweep) {
            self.delete_folder(&["sweeps", step]).await?;
        }
        self.delete_folder(&["sweeps", sweep]).await
    }

    /// Deletes the objects below a folder, in the reverse order of their names. Callers rely on that order.
    async fn delete_folder(&self, parts: &[&str]) -> Result<(), Error> {
        let folder = self.path(parts);
        for object in self.objects.list(&folder).await?.iter().rev() {
            self.objects.delete(&object.location).await?;
        }
        if let Some(dir) = &self.dir {
            remove_empty_dirs(&dir.join(folder.as_ref()));
        }
        Ok(())
    }
}
