//! Stores what a restart needs in order to go on: sites, intents, models and workers.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::objects::encode;
use super::{Account, Error, NamespaceStore};
use crate::api::Ssh;
use crate::model::Learner;
use crate::names::{CloudId, PoolName, ShardName, SiteId, StepId, SweepName};
use crate::record::{Attempt, Feed, FleetRecord, Intent};

/// How to reach a site. An endpoint is stored before anything is put at the site, and outlives an edit or deletion of
/// its pool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub pool: PoolName,
    /// The name of the site's job manager, such as `slurm`.
    pub manager: String,
    pub ssh: Option<Ssh>,
    /// The pool's work directory, either absolute or relative to the home directory at the site.
    pub work_dir: String,
    pub runner_path: Option<String>,
    /// The Sweep whose `run` uses the site, or `None` if the operator does.
    pub owner: Option<SweepName>,
    /// A worker's host key, which is trusted beside the host keys in the Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,
    /// Which of the schedulers behind the login has the jobs, if there are several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The web service that takes the jobs, at a site with no login.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<Service>,
}

/// A web service that takes jobs. Its token is in either a Secret or a file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub url: String,
    pub secret: Option<String>,
    pub token_file: Option<String>,
    /// The certificates that are trusted in place of the system's, as PEM.
    pub ca: Option<String>,
}

impl Endpoint {
    /// The site's id. It depends on where the files are, and not on how they are reached, so the site stays the same
    /// when its key or its jump host changes.
    pub fn site(&self, installation: &str, namespace: &str) -> SiteId {
        let (host, port, user) = match &self.ssh {
            Some(ssh) => (ssh.host.as_deref().unwrap_or_default(), ssh.port.unwrap_or(22), ssh.user.as_deref()),
            None => ("", 0, None),
        };
        let owner = self.owner.as_deref().unwrap_or_default();
        let port = port.to_string();
        let mut identity = vec![
            installation,
            namespace,
            owner,
            &self.pool,
            &self.manager,
            host,
            &port,
            user.unwrap_or_default(),
            &self.work_dir,
        ];
        identity.extend(self.cluster.as_deref());
        identity.extend(self.service.as_ref().map(|service| &*service.url));
        format!("{:.30}-{:.12}", &*self.pool, blake3::hash(identity.join("\0").as_bytes()).to_hex().as_str()).into()
    }

    /// The directory that has all of the pool's files at the site.
    pub fn directory(&self, site: &SiteId) -> String {
        format!("{}/{site}", self.work_dir.trim_end_matches('/'))
    }

    /// The name of the Secret with which we log in, if there is one.
    pub fn secret(&self) -> Option<&str> {
        match &self.service {
            Some(service) => service.secret.as_deref(),
            None => Some(&self.ssh.as_ref()?.secret_ref.as_ref()?.name),
        }
    }

    /// Says what holds the pool's files and where that is, for a message. `here` is what to call the machine that we run on.
    pub fn whereabouts(&self, site: &SiteId, here: &str) -> (String, String) {
        match &self.service {
            Some(service) => (format!("jobs whose names start with {site}"), service.url.clone()),
            None => {
                let host = self.ssh.as_ref().and_then(|ssh| ssh.host.as_deref()).unwrap_or(here);
                (format!("directory {}", self.directory(site)), host.into())
            }
        }
    }
}

/// An intent with its feeds, in their order.
pub type Restored = (Intent, Vec<Feed>);

fn feed_name(feed: &Feed) -> String {
    format!("{:08}", feed.number)
}

/// Whether an error must stop a restart. Going on without an object that is out of reach, or that a later release
/// wrote, would overwrite or orphan the object.
fn stops_restart(error: &Error) -> bool {
    matches!(error, Error::Access(_) | Error::Newer { .. })
}

#[derive(Default)]
pub struct InFlight {
    pub sites: BTreeMap<SiteId, Endpoint>,
    /// The sites whose endpoints are stored, but damaged.
    pub unread_sites: BTreeSet<SiteId>,
    pub intents: Vec<Restored>,
    /// The intents that cannot be read, each with its step and the reason.
    pub unreadable: BTreeMap<ShardName, (StepId, String)>,
    pub models: BTreeMap<PoolName, Learner>,
    pub clouds: BTreeMap<CloudId, Account>,
    /// The record of each fleet, by [`Account::fleet_name`].
    pub fleets: BTreeMap<String, FleetRecord>,
}

impl InFlight {
    /// Every attempt that has been given to a job of the Sweep.
    pub fn attempts_of(&self, sweep: &SweepName) -> impl Iterator<Item = &Attempt> {
        self.intents.iter().filter(move |(intent, _)| intent.step.sweep() == sweep).flat_map(|(intent, feeds)| {
            let fed = feeds.iter().flat_map(|feed| &feed.packs).map(|(.., attempts)| attempts);
            intent.packs.iter().chain(fed).flatten()
        })
    }
}

impl NamespaceStore {
    /// Reads each object below a folder, and returns it with the name of its parent and its own name. A damaged object
    /// does not hide the others.
    async fn read_all<T: DeserializeOwned>(
        &self,
        folder: &str,
    ) -> Result<Vec<(String, String, Result<T, Error>)>, Error> {
        let mut all = Vec::new();
        for object in self.objects.list(&self.path(&[folder])).await? {
            let mut parts: Vec<_> = object.location.parts().map(|part| part.as_ref().to_string()).collect();
            let name = parts.pop().unwrap_or_default();
            let parent = parts.pop().unwrap_or_default();
            match self.objects.get(&object.location).await.transpose() {
                Some(Err(error)) if stops_restart(&error) => return Err(error),
                Some(read) => all.push((parent, name, read)),
                None => {}
            }
        }
        Ok(all)
    }

    /// Reads the objects of a folder by name, and skips the damaged ones with a warning. That is safe for three kinds:
    /// a model is only a head start, a cloud that its pool still names is recorded anew, and the VMs of a lost fleet
    /// record are found by their tags.
    async fn read_intact<K: for<'a> From<&'a str> + Ord, T: DeserializeOwned>(
        &self,
        folder: &str,
    ) -> Result<BTreeMap<K, T>, Error> {
        let mut intact = BTreeMap::new();
        for (_, name, read) in self.read_all(folder).await? {
            match read {
                Ok(value) => {
                    intact.insert(name.as_str().into(), value);
                }
                Err(error) => tracing::warn!("{error}"),
            }
        }
        Ok(intact)
    }

    pub async fn in_flight(&self) -> Result<InFlight, Error> {
        let mut found = InFlight {
            models: self.read_intact("models").await?,
            clouds: self.read_intact("clouds").await?,
            fleets: self.read_intact("rosters").await?,
            ..InFlight::default()
        };
        for (_, site, read) in self.read_all("sites").await? {
            match read {
                Ok(endpoint) => {
                    found.sites.insert(site.into(), endpoint);
                }
                Err(error) => {
                    tracing::warn!("{error}");
                    found.unread_sites.insert(site.into());
                }
            }
        }
        for (step, shard, read) in self.read_all("intents").await? {
            let restored = match read {
                Ok(intent) => self.with_feeds(intent).await,
                Err(error) => Err(error),
            };
            match restored {
                Ok(intent) => found.intents.push(intent),
                Err(error) if stops_restart(&error) => return Err(error),
                Err(error) => {
                    found.unreadable.insert(shard.into(), (StepId::parse(&step), error.to_string()));
                }
            }
        }
        Ok(found)
    }

    pub async fn put_intent(&self, intent: &Intent) -> Result<(), Error> {
        let path = self.path(&["intents", &intent.step.to_string(), &intent.shard]);
        self.objects.create_or_repair(&path, &encode(&path, intent)?).await
    }

    pub async fn put_feed(&self, intent: &Intent, feed: &Feed) -> Result<(), Error> {
        let path = self.path(&["feeds", &intent.step.to_string(), &intent.shard, &feed_name(feed)]);
        self.objects.create_or_repair(&path, &encode(&path, feed)?).await
    }

    async fn with_feeds(&self, intent: Intent) -> Result<Restored, Error> {
        let mut feeds = Vec::new();
        for object in self.objects.list(&self.path(&["feeds", &intent.step.to_string(), &intent.shard])).await? {
            let feed: Option<Feed> = self.objects.get(&object.location).await?;
            if feed.as_ref().is_some_and(|feed| object.location.filename() != Some(&feed_name(feed))) {
                return Err(Error::Damaged {
                    path: object.location,
                    why: "it holds another feed than its name says".into(),
                });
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

    /// Deletes an intent. Its relay and its feeds go first, or a crash would leave them with no owner.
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

    /// The user in whose name a shard was submitted, at a site whose credentials may change hands.
    pub async fn submitter(&self, site: &SiteId, shard: &ShardName) -> Result<Option<String>, Error> {
        self.objects.get(&self.path(&["submitters", site, shard])).await
    }

    pub async fn set_submitter(&self, site: &SiteId, shard: &ShardName, user: Option<&str>) -> Result<(), Error> {
        let path = self.path(&["submitters", site, shard]);
        match user {
            Some(user) => self.objects.replace(&path, &user).await,
            None => self.objects.delete(&path).await,
        }
    }

    pub async fn forget_submitters(&self, site: &SiteId) -> Result<(), Error> {
        self.delete_folder(&["submitters", site]).await
    }

    /// Records that a `run` has left files at a site for the next one, or with `None`, that it has left none.
    pub async fn set_kept_site(&self, sweep: &SweepName, site: &SiteId, kept: Option<&Endpoint>) -> Result<(), Error> {
        let path = self.path(&["sweeps", sweep, "kept", site]);
        match kept {
            Some(endpoint) => self.objects.replace(&path, endpoint).await,
            None => self.objects.delete(&path).await,
        }
    }

    /// The sites at which a `run` of a Sweep has left files.
    pub async fn kept_sites(&self, sweep: &SweepName) -> Result<BTreeMap<SiteId, Endpoint>, Error> {
        let mut sites = BTreeMap::new();
        for object in self.objects.list(&self.path(&["sweeps", sweep, "kept"])).await? {
            let site = object.location.filename().unwrap_or_default().into();
            sites.extend(self.objects.get(&object.location).await?.map(|endpoint| (site, endpoint)));
        }
        Ok(sites)
    }

    pub async fn put_model(&self, pool: &PoolName, learner: &Learner) -> Result<(), Error> {
        self.objects.replace(&self.path(&["models", pool]), learner).await
    }
}
