//! Records which Kubernetes namespace each part of the store belongs to. A name does not tell: a namespace that takes
//! the name of a deleted one may be another team's, and gets a folder of its own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::objects::Objects;
use super::{Error, Store};

pub(super) const FOLDER: &str = "tenants";

/// A namespace as Kubernetes knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenant {
    pub uid: String,
    /// An id of the namespace's cluster, if the operator can tell one.
    pub cluster: Option<String>,
}

/// The data of one of the namespaces that have had a name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Generation {
    /// Counts from 1.
    number: usize,
    tenant: Tenant,
    /// Whether an administrator has said that no later namespace is to have the data.
    set_aside: bool,
}

/// What an administrator has decided about earlier data, which is named by the id of its namespace or its cluster.
#[derive(Debug, Clone, Default)]
pub struct Decisions {
    pub restore: Vec<String>,
    pub set_aside: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    /// The namespace may use the store. `earlier` is the id of a predecessor's data on which nobody has decided yet.
    Admitted { earlier: Option<String> },
    /// The store has data for this name from another cluster. It may be a backup, whose tasks must not run again.
    Undecided(Tenant),
}

/// The number of the current generation of each name that has had more than one.
#[derive(Clone, Default)]
pub(super) struct Current(Arc<Mutex<HashMap<String, usize>>>);

fn path(namespace: &str) -> Path {
    [FOLDER, namespace].into_iter().collect()
}

/// The object in a generation's folder that says whose it is.
fn marker(folder: &str) -> Path {
    ["namespaces", folder, "tenant"].into_iter().collect()
}

/// No namespace has an underscore in its name.
fn folder(namespace: &str, number: usize) -> String {
    if number == 1 { namespace.into() } else { format!("{namespace}_{number}") }
}

impl Tenant {
    /// A tenant that no namespace is.
    fn unknown() -> Self {
        Self { uid: uuid::Uuid::new_v4().to_string(), cluster: None }
    }

    fn is_among(&self, ids: &[String]) -> bool {
        ids.iter().any(|id| *id == self.uid || Some(id) == self.cluster.as_ref())
    }
}

impl Current {
    pub async fn read(objects: &Objects) -> Result<Self, Error> {
        let current = Self::default();
        // Only a name with a second folder can have another generation than the first.
        for folder in objects.folders(&"namespaces".into()).await? {
            let Some((namespace, _)) = folder.split_once('_') else { continue };
            match objects.get::<Vec<Generation>>(&path(namespace)).await {
                Ok(generations) => current.set(namespace, &generations.unwrap_or_default()),
                // The operator meets this again when it admits the namespace, and then holds up only that one.
                Err(error @ Error::Damaged { .. }) => tracing::warn!("{error}"),
                Err(error) => return Err(error),
            }
        }
        Ok(current)
    }

    fn numbers(&self) -> MutexGuard<'_, HashMap<String, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, namespace: &str, generations: &[Generation]) {
        self.numbers().insert(namespace.into(), generations.last().map_or(1, |current| current.number));
    }

    pub fn folder(&self, namespace: &str) -> String {
        folder(namespace, self.numbers().get(namespace).copied().unwrap_or(1))
    }
}

impl Store {
    /// Returns the store as it is now. Another operator may have admitted namespaces since it was opened.
    pub async fn refreshed(&self) -> Result<Self, Error> {
        Ok(Self { current: Current::read(&self.objects).await?, ..self.clone() })
    }

    /// Whether a generation has results or uploads.
    async fn has_data(&self, namespace: &str, generation: &Generation) -> Result<bool, Error> {
        let folder = ["namespaces", &folder(namespace, generation.number)].into_iter().collect();
        Ok(self.objects.folders(&folder).await?.iter().any(|name| matches!(&**name, "sweeps" | "uploads")))
    }

    /// Rebuilds a lost record from the folders' markers, with the generation of `current` last. The result is empty if the
    /// store has never known whose its data under this name is.
    async fn recover(&self, namespace: &str, current: &Tenant) -> Result<Vec<Generation>, Error> {
        let mut found = Vec::new();
        for name in self.objects.folders(&"namespaces".into()).await? {
            let (owner, number) = name.split_once('_').unwrap_or((&name, "1"));
            if let Some(number) = number.parse().ok().filter(|_| owner == namespace) {
                found.push((number, self.objects.get::<Tenant>(&marker(&name)).await?));
            }
        }
        if let [(1, None)] = found[..] {
            return Ok(Vec::new());
        }
        let generation = |(number, tenant): (_, Option<_>)| Generation {
            number,
            tenant: tenant.unwrap_or_else(Tenant::unknown),
            set_aside: false,
        };
        let mut generations: Vec<_> = found.into_iter().map(generation).collect();
        generations.sort_by_key(|it| (it.tenant.uid == current.uid, it.number));
        Ok(generations)
    }

    /// The markers come first. They also let a reader of the store see a new folder before it has data.
    async fn record(&self, namespace: &str, generations: &[Generation]) -> Result<(), Error> {
        for generation in generations {
            self.objects.replace(&marker(&folder(namespace, generation.number)), &generation.tenant).await?;
        }
        self.objects.replace(&path(namespace), &generations).await
    }

    /// Notes that a namespace does not exist, or is out of our reach. If the store does not know whose data it has under
    /// that name, no namespace gets the data without a decision.
    pub async fn note_absent(&self, namespace: &str) -> Result<(), Error> {
        let tenant = Tenant::unknown();
        if self.objects.has(&path(namespace)).await? || !self.recover(namespace, &tenant).await?.is_empty() {
            return Ok(());
        }
        self.record(namespace, &[Generation { number: 1, tenant, set_aside: false }]).await
    }

    /// Gives a namespace its part of the store, which [`Store::namespace`] returns from then on. The caller holds the
    /// lock on the whole store.
    pub async fn admit(&self, namespace: &str, tenant: &Tenant, decided: &Decisions) -> Result<Admission, Error> {
        let recorded: Option<Vec<Generation>> = self.objects.get(&path(namespace)).await?;
        let mut generations = match &recorded {
            Some(recorded) => recorded.clone(),
            None => self.recover(namespace, tenant).await?,
        };
        let is_earlier = |generation: &Generation| generation.tenant.uid != tenant.uid;
        for generation in generations.iter_mut().filter(|it| is_earlier(it)) {
            generation.set_aside |= generation.tenant.is_among(&decided.set_aside);
        }

        // A cluster's id stands for the last namespace that it had under this name, and never for one of our own cluster.
        let last = generations.len().wrapping_sub(1);
        let restored = generations.iter().enumerate().rposition(|(index, it)| {
            let by_cluster =
                index == last && it.tenant.cluster != tenant.cluster && it.tenant.is_among(&decided.restore);
            is_earlier(it) && (by_cluster || decided.restore.contains(&it.tenant.uid))
        });
        if let Some(index) = restored {
            let number = generations.remove(index).number;
            if let Some(replaced) = generations.last_mut().filter(|it| !is_earlier(it)) {
                replaced.tenant.uid += "-replaced";
                replaced.set_aside = true;
            }
            generations.push(Generation { number, tenant: tenant.clone(), set_aside: false });
        } else if generations.last().is_none_or(is_earlier) {
            if let Some(last) = generations.last().filter(|last| !last.set_aside)
                && (tenant.cluster.is_none() || last.tenant.cluster != tenant.cluster)
                && self.has_data(namespace, last).await?
            {
                return Ok(Admission::Undecided(last.tenant.clone()));
            }
            let number = generations.iter().map(|it| it.number).max().unwrap_or(0) + 1;
            generations.push(Generation { number, tenant: tenant.clone(), set_aside: false });
        }

        if let Some(current) = generations.last_mut() {
            current.tenant.clone_from(tenant);
        }
        if Some(&generations) != recorded.as_ref() {
            self.record(namespace, &generations).await?;
        }
        self.current.set(namespace, &generations);
        for generation in generations.iter().rev().skip(1).filter(|it| !it.set_aside) {
            if self.has_data(namespace, generation).await? {
                return Ok(Admission::Admitted { earlier: Some(generation.tenant.uid.clone()) });
            }
        }
        Ok(Admission::Admitted { earlier: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Location;

    struct Lab {
        dir: tempfile::TempDir,
    }

    fn admitted(earlier: Option<&str>) -> Admission {
        Admission::Admitted { earlier: earlier.map(String::from) }
    }

    fn tenant(uid: &str, cluster: &str) -> Tenant {
        Tenant { uid: uid.into(), cluster: Some(cluster.into()) }
    }

    impl Lab {
        /// A store with an upload in the namespace, and no record of whose that is.
        async fn new() -> Self {
            let lab = Self { dir: tempfile::tempdir().unwrap() };
            lab.open().await.namespace("lab").put_chunk("data", b"first").await.unwrap();
            lab
        }

        async fn open(&self) -> Store {
            Store::create(&Location::Directory(self.dir.path().into())).await.unwrap()
        }

        /// Also returns whether a reader of the store then finds the upload.
        async fn admit(&self, tenant: Tenant, restore: &str, set_aside: &str) -> (Admission, bool) {
            let decided = Decisions { restore: vec![restore.into()], set_aside: vec![set_aside.into()] };
            let admission = self.open().await.admit("lab", &tenant, &decided).await.unwrap();
            (admission, !self.open().await.namespace("lab").chunks("data").await.unwrap().is_empty())
        }
    }

    #[tokio::test]
    async fn a_successor_starts_empty_and_gets_the_earlier_data_only_by_its_id_and_only_once() {
        let lab = Lab::new().await;
        assert_eq!(lab.admit(tenant("a", "c"), "", "").await, (admitted(None), true));
        assert_eq!(lab.admit(tenant("b", "c"), "c", "").await, (admitted(Some("a")), false));
        assert_eq!(lab.admit(tenant("b", "c"), "a", "").await, (admitted(None), true));
        assert_eq!(lab.admit(tenant("d", "c"), "a", "").await, (admitted(Some("b")), false));
        assert_eq!(lab.admit(tenant("d", "c"), "", "b").await, (admitted(None), false));
    }

    #[tokio::test]
    async fn the_data_of_another_cluster_waits_for_a_decision() {
        for (restore, set_aside, is_found) in [("old", "", true), ("a", "", true), ("", "old", false)] {
            let lab = Lab::new().await;
            lab.admit(tenant("a", "old"), "", "").await;
            assert_eq!(lab.admit(tenant("b", "new"), "", "").await.0, Admission::Undecided(tenant("a", "old")));
            assert_eq!(lab.admit(tenant("b", "new"), restore, set_aside).await, (admitted(None), is_found));
            assert!(!lab.admit(tenant("d", "new"), restore, set_aside).await.1);
        }
    }

    #[tokio::test]
    async fn a_record_that_is_removed_gives_nobody_anothers_data() {
        let lab = Lab::new().await;
        lab.admit(tenant("a", "c"), "", "").await;
        for _ in 0..2 {
            std::fs::remove_file(lab.dir.path().join("tenants/lab")).unwrap();
            assert_eq!(lab.admit(tenant("b", "c"), "", "").await, (admitted(Some("a")), false));
        }
    }

    #[tokio::test]
    async fn data_whose_namespace_had_gone_before_the_upgrade_is_not_inherited() {
        let lab = Lab::new().await;
        lab.open().await.note_absent("lab").await.unwrap();
        assert!(matches!(lab.admit(tenant("b", "c"), "", "").await.0, Admission::Undecided(_)));
    }
}
