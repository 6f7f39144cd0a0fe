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

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Home {
    /// Empty for a bucket.
    machine: String,
    /// A path, which need not be text, or a bucket's address.
    place: ByteString,
    /// The directory's inode and when it was made. A move within one filesystem keeps them, and a copy has others.
    inode: Option<(u64, Option<u128>)>,
}

fn inode(dir: &Path) -> Option<(u64, Option<u128>)> {
    let dir = dir.metadata().ok()?;
    Some((
        dir.ino(),
        dir.created().ok().and_then(|made| made.duration_since(UNIX_EPOCH).ok()).map(|made| made.as_nanos()),
    ))
}

impl Home {
    fn of(location: &Location) -> Self {
        match location.dir() {
            None => Self { machine: String::new(), place: ByteString(location.to_string().into()), inode: None },
            Some(dir) => Self {
                machine: rustix::system::uname().nodename().to_string_lossy().into(),
                place: ByteString(dir.as_os_str().as_bytes().into()),
                inode: inode(dir),
            },
        }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (self.inode.is_some() && self.inode == other.inode)
            || (self.machine == other.machine && self.place == other.place)
    }

    /// Whether the directory that this describes is still where it was.
    fn still_stands(&self) -> bool {
        let dir = Path::new(OsStr::from_bytes(&self.place.0));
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

    /// Makes sure that the jobs which are placed from this store are its own. Two processes that do so at once come to
    /// the same id.
    pub async fn claim(&self) -> Result<Self, Error> {
        let _alone = self.lock_briefly(HOME).await?;
        let recorded = match self.objects.get::<Home>(&HOME.into()).await {
            Err(Error::Damaged { .. }) => None,
            read => read?,
        };
        let here = Home::of(&self.location);
        if recorded.as_ref().is_none_or(|recorded| !recorded.is_same_as(&here)) {
            if recorded.as_ref().is_some_and(Home::still_stands) {
                // What was in flight when the copy was made is the original's.
                for namespace in self.namespaces().await? {
                    for folder in IN_FLIGHT {
                        self.namespace(&namespace).delete_folder(&[folder]).await?;
                    }
                }
            }
            if !self.has_work_in_flight().await? {
                let of = [self.secret.as_bytes(), &serde_json::to_vec(&here).unwrap_or_default()].concat();
                let installation = blake3::hash(&of).to_hex()[..32].into();
                self.objects
                    .replace(&IDENTITY.into(), &Identity { installation, secret: self.secret.to_string() })
                    .await?;
            }
        }
        if recorded.as_ref() != Some(&here) {
            self.objects.replace(&HOME.into(), &here).await?;
        }
        Self::open(&self.location).await
    }

    /// Fails if the store has been removed since it was opened, or another has taken its place.
    pub async fn check_intact(&self) -> Result<(), Error> {
        match self.objects.get::<Identity>(&IDENTITY.into()).await {
            Ok(Some(identity)) if *identity.secret == *self.secret => Ok(()),
            Ok(_) => Err(Error::Removed(self.location.clone())),
            // Whoever needs the store finds that it cannot be read, and says so.
            Err(_) => Ok(()),
        }
    }
}
