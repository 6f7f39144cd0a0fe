//! What a restart needs in order to go on: sites, intents, models and workers.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::objects::encode;
use super::{Account, Error, NamespaceStore};
use crate::api::Ssh;
use crate::model::Learner;
use crate::names::{CloudId, PoolName, ShardName, SiteId, StepId, SweepName};
use crate::record::{Feed, FleetRecord, Intent};

/// The way to a site. It is stored before anything is put there, and outlives an edit or deletion of its pool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub pool: PoolName,
    pub manager: String,
    pub ssh: Option<Ssh>,
    /// Absolute, or relative to the remote home.
    pub work_dir: String,
    pub runner_path: Option<String>,
    /// The Sweep whose `run` uses the site. None for the operator's.
    pub owner: Option<SweepName>,
    /// That of a worker, which is trusted beside those of the Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,
}

impl Endpoint {
    /// It follows from where the files are, and not from the way there: a new key or jump host is the same site.
    pub fn site(&self, installation: &str, namespace: &str) -> SiteId {
        let (host, port, user) = self.ssh.as_ref().map_or(("", 0, None), |ssh| {
            (ssh.host.as_deref().unwrap_or_default(), ssh.port.unwrap_or(22), ssh.user.as_deref())
        });
        let owner = self.owner.as_deref().unwrap_or_default();
        let place = [
            installation,
            namespace,
            owner,
            &self.pool,
            &self.manager,
            host,
            &port.to_string(),
            user.unwrap_or_default(),
            &self.work_dir,
        ];
        format!("{:.30}-{:.12}", &*self.pool, blake3::hash(place.join("\0").as_bytes()).to_hex().as_str()).into()
    }

    /// All that the pool has at the site is in this directory.
    pub fn directory(&self, site: &SiteId) -> String {
        format!("{}/{site}", self.work_dir.trim_end_matches('/'))
    }

    pub fn secret(&self) -> Option<&str> {
        Some(&self.ssh.as_ref()?.secret_ref.as_ref()?.name)
    }
}

/// An intent with its feeds, in their order.
pub type Restored = (Intent, Vec<Feed>);

fn feed_name(feed: &Feed) -> String {
    format!("{:08}", feed.number)
}

/// Going on without an object that is out of reach, or of a later release, would overwrite or orphan it.
fn stops_all(error: &Error) -> bool {
    matches!(error, Error::Access(_) | Error::Newer { .. })
}

#[derive(Default)]
pub struct InFlight {
    pub sites: BTreeMap<SiteId, Endpoint>,
    /// Those whose records are there, and damaged.
    pub unread_sites: BTreeSet<SiteId>,
    pub intents: Vec<Restored>,
    /// Intents that cannot be read, each with its Sweep and the reason.
    pub unreadable: BTreeMap<ShardName, (StepId, String)>,
    pub models: BTreeMap<PoolName, Learner>,
    pub clouds: BTreeMap<CloudId, Account>,
    /// By [`Account::roster`].
    pub rosters: BTreeMap<String, FleetRecord>,
}

impl NamespaceStore {
    /// Each object in a folder, with the last two parts of its path. A damaged one does not hide the others.
    async fn read_all<T: DeserializeOwned>(
        &self,
        folder: &str,
    ) -> Result<Vec<(String, String, Result<T, Error>)>, Error> {
        let mut all = Vec::new();
        for object in self.objects.list(&self.path(&[folder])).await? {
            let mut parts: Vec<_> = object.location.parts().map(|part| part.as_ref().to_string()).collect();
            let (name, parent) = (parts.pop().unwrap_or_default(), parts.pop().unwrap_or_default());
            match self.objects.get(&object.location).await.transpose() {
                Some(Err(error)) if stops_all(&error) => return Err(error),
                read => all.extend(read.map(|read| (parent, name, read))),
            }
        }
        Ok(all)
    }

    /// A model is only a head start, a cloud that its pool still names is recorded anew, and the VMs of a
    /// lost roster are found by their tags.
    async fn read_sound<K: for<'a> From<&'a str> + Ord, T: DeserializeOwned>(
        &self,
        folder: &str,
    ) -> Result<BTreeMap<K, T>, Error> {
        let sound = |(_, name, read): (_, String, Result<T, Error>)| {
            read.inspect_err(|error| tracing::warn!("{error}")).ok().map(|value| (name.as_str().into(), value))
        };
        Ok(self.read_all(folder).await?.into_iter().filter_map(sound).collect())
    }

    pub async fn in_flight(&self) -> Result<InFlight, Error> {
        let mut found = InFlight {
            models: self.read_sound("models").await?,
            clouds: self.read_sound("clouds").await?,
            rosters: self.read_sound("rosters").await?,
            ..InFlight::default()
        };
        for (_, site, read) in self.read_all("sites").await? {
            match read.inspect_err(|error| tracing::warn!("{error}")) {
                Ok(endpoint) => _ = found.sites.insert(site.into(), endpoint),
                Err(_) => _ = found.unread_sites.insert(site.into()),
            }
        }
        for (sweep, shard, read) in self.read_all("intents").await? {
            match async { self.with_feeds(read?).await }.await {
                Ok(intent) => found.intents.push(intent),
                Err(error) if stops_all(&error) => return Err(error),
                Err(error) => {
                    found.unreadable.insert(shard.into(), (StepId::parse(&sweep), error.to_string()));
                }
            }
        }
        Ok(found)
    }

    pub async fn put_intent(&self, intent: &Intent) -> Result<(), Error> {
        let path = self.path(&["intents", &intent.step.to_string(), &intent.shard]);
        self.objects.settle(&path, &encode(&path, intent)?).await
    }

    pub async fn put_feed(&self, intent: &Intent, feed: &Feed) -> Result<(), Error> {
        let path = self.path(&["feeds", &intent.step.to_string(), &intent.shard, &feed_name(feed)]);
        self.objects.settle(&path, &encode(&path, feed)?).await
    }

    async fn with_feeds(&self, intent: Intent) -> Result<Restored, Error> {
        let mut feeds = Vec::new();
        for object in self.objects.list(&self.path(&["feeds", &intent.step.to_string(), &intent.shard])).await? {
            let feed: Option<Feed> = self.objects.get(&object.location).await?;
            if feed.as_ref().is_some_and(|feed| object.location.filename() != Some(&feed_name(feed))) {
                return Err(Error::Damaged { path: object.location, why: "its number is not that of its name".into() });
            }
            feeds.extend(feed);
        }
        Ok((intent, feeds))
    }

    pub async fn intent(&self, step: &StepId, shard: &ShardName) -> Result<Option<Restored>, Error> {
        let Some(intent) = self.objects.get(&self.path(&["intents", &step.to_string(), shard])).await? else {
            return Ok(None);
        };
        self.with_feeds(intent).await.map(Some)
    }

    /// Its feeds go first, or a crash would leave them with no owner.
    pub async fn delete_intent(&self, step: &StepId, shard: &ShardName) -> Result<(), Error> {
        self.delete_relay(shard).await?;
        self.delete_folder(&["feeds", &step.to_string(), shard]).await?;
        self.objects.delete(&self.path(&["intents", &step.to_string(), shard])).await
    }

    pub async fn put_site(&self, site: &SiteId, endpoint: &Endpoint) -> Result<(), Error> {
        self.objects.replace(&self.path(&["sites", site]), endpoint).await
    }

    pub async fn delete_site(&self, site: &SiteId) -> Result<(), Error> {
        self.objects.delete(&self.path(&["sites", site])).await
    }

    pub async fn put_model(&self, pool: &PoolName, learner: &Learner) -> Result<(), Error> {
        self.objects.replace(&self.path(&["models", pool]), learner).await
    }
}
