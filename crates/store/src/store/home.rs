//! Tells a store from a copy of it, so that two copies of a project folder never take or cancel each other's jobs.
//!
//! Sites and clouds know a store by its installation id, which a copy has too. So a store records where it is, and one
//! that finds itself elsewhere takes an id of its own, unless it has been moved with work in flight.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use super::{Error, IDENTITY, Identity, Location, Store};

const HOME: &str = "home";
/// The folders of a namespace that name jobs, files or VMs outside of the store.
const IN_FLIGHT: [&str; 6] = ["relays", "feeds", "intents", "rosters", "clouds", "sites"];

/// Where a store was last found.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Home {
    /// The machine's host name, or nothing for a bucket.
    machine: String,
    /// The directory's path, which need not be UTF-8, or the bucket's address.
    #[serde(rename = "place")]
    address: ByteString,
    /// The directory's inode and its time of creation. A move within one filesystem keeps both, and a copy does not.
    inode: Option<(u64, Option<u128>)>,
}

fn inode(dir: &Path) -> Option<(u64, Option<u128>)> {
    let metadata = dir.metadata().ok()?;
    let created = metadata.created().ok().and_then(|created| created.duration_since(UNIX_EPOCH).ok());
    Some((metadata.ino(), created.map(|created| created.as_nanos())))
}

impl Home {
    fn of(location: &Location) -> Self {
        match location.dir() {
            None => Self { machine: String::new(), address: ByteString(location.to_string().into()), inode: None },
            Some(dir) => Self {
                machine: rustix::system::uname().nodename().to_string_lossy().into(),
                address: ByteString(dir.as_os_str().as_bytes().into()),
                inode: inode(dir),
            },
        }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (self.inode.is_some() && self.inode == other.inode)
            || (self.machine == other.machine && self.address == other.address)
    }

    /// Whether the directory that this describes is still where it was.
    fn still_exists(&self) -> bool {
        let dir = Path::new(OsStr::from_bytes(&self.address.0));
        self.inode.is_some() && inode(dir) == self.inode && dir.join(IDENTITY).exists()
    }
}

impl Store {
    async fn has_work_in_flight(&self) -> Result<bool, Error> {
        for namespace in self.namespaces().await? {
            let store = self.namespace(&namespace);
            for folder in ["intents", "clouds", "sites"] {
                if !self.objects.list(&store.path(&[folder])).await?.is_empty() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Makes sure that this store shares its installation id with no copy of it, and returns the store as it then is.
    /// Two processes that do this at once arrive at the same id.
    pub async fn claim(&self) -> Result<Self, Error> {
        let _lock = self.lock_briefly(HOME).await?;
        let recorded = match self.objects.get::<Home>(&HOME.into()).await {
            Err(Error::Damaged { .. }) => None,
            read => read?,
        };
        let here = Home::of(&self.location);
        if recorded.as_ref().is_none_or(|recorded| !recorded.is_same_as(&here)) {
            if recorded.as_ref().is_some_and(Home::still_exists) {
                // This store is a copy. What was in flight when the copy was made belongs to the original.
                for namespace in self.namespaces().await? {
                    for folder in IN_FLIGHT {
                        self.namespace(&namespace).delete_folder(&[folder]).await?;
                    }
                }
            }
            if !self.has_work_in_flight().await? {
                let seed = [self.secret.as_bytes(), &serde_json::to_vec(&here).unwrap_or_default()].concat();
                let installation = blake3::hash(&seed).to_hex()[..32].into();
                self.objects
                    .replace(&IDENTITY.into(), &Identity { installation, secret: self.secret.to_string() })
                    .await?;
            }
        }
        if recorded.as_ref() != Some(&here) {
            self.objects.replace(&HOME.into(), &here).await?;
        }
        let identity = self.objects.get::<Identity>(&IDENTITY.into()).await?;
        let identity = identity.ok_or_else(|| Error::Removed(self.location.clone()))?;
        Ok(Self { installation: identity.installation.into(), ..self.clone() })
    }

    /// Fails if the store has been removed since it was opened, or another has taken its address.
    pub async fn check_intact(&self) -> Result<(), Error> {
        match self.objects.get::<Identity>(&IDENTITY.into()).await {
            Ok(Some(identity)) if *identity.secret == *self.secret => Ok(()),
            Ok(_) => Err(Error::Removed(self.location.clone())),
            // Whoever needs the store finds that it cannot be read, and says so.
            Err(_) => Ok(()),
        }
    }
}
