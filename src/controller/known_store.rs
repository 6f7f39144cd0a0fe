//! Opens the operator's store, and refuses one that is not the store that the cluster knows. With another, every task
//! would run again, and the jobs and VMs in flight would have no owner.

use anyhow::{Context, bail};
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::{Client, ResourceExt};

use super::{Options, api, scopes};
use crate::api::{Kind, Shard, Sweep, Worker};
use crate::store::{Error, Location, Store};

/// Opens the store at a location, unless there is none or it has been moved away.
pub async fn usable(location: &Location) -> Result<Option<Store>, Error> {
    match Store::open(location).await {
        Ok(store) => Ok(store.moved_to().await?.is_none().then_some(store)),
        Err(Error::NoStore(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Finds an object that passes a test, and returns its uid and its description.
async fn find<K: Kind>(
    client: &Client,
    scope: Option<&str>,
    test: fn(&K) -> bool,
) -> kube::Result<Option<(String, String)>> {
    let (api, mut page) = (api::<DeserializeGuard<K>>(client, scope), ListParams::default().limit(200));
    loop {
        let listed = match api.list(&page).await {
            // A namespace that cannot be read must not hold up the others.
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => return Ok(None),
            listed => listed?,
        };
        if let Some(found) = listed.iter().filter_map(|object| object.0.as_ref().ok()).find(|object| test(object)) {
            let name = format!("{} {}/{}", K::kind(&()), found.namespace().unwrap_or_default(), found.name_any());
            return Ok(Some((found.uid().unwrap_or_default(), name)));
        }
        page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(None);
        }
    }
}

/// Finds an object which shows that an operator has worked here from a store.
async fn trace_of_a_store(client: &Client, namespaces: &[String]) -> kube::Result<Option<(String, String)>> {
    let has_results =
        |sweep: &Sweep| sweep.status.as_ref().and_then(|it| it.tasks).is_some_and(|it| it.with_result() > 0);
    for scope in scopes(namespaces) {
        let scope = scope.as_deref();
        let found = [
            find(client, scope, has_results).await?,
            find::<Worker>(client, scope, |_| true).await?,
            find::<Shard>(client, scope, |_| true).await?,
        ];
        if let Some(found) = found.into_iter().flatten().next() {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Returns the store to lock. That is the one to move from, if the move has yet to be made.
pub async fn open(client: &Client, options: &Options) -> anyhow::Result<Store> {
    let Options { store: location, move_store_from, decisions, .. } = options;
    // The cluster is read first. Whatever another replica has written there by then is of a store that we will find.
    let lease = options.candidacy.as_ref().map(|candidacy| &candidacy.lease);
    let mut known = match lease {
        Some(lease) => lease.known_store(client).await?.map(|id| (id, format!("Lease {lease}"))),
        None => None,
    };
    let mut found = usable(location).await?;
    let mut source = None;
    if let Some(from) = move_store_from {
        if found.is_none() {
            source = Some(Store::open(from).await.context("cannot open the store that is to be moved")?);
        } else if usable(from).await?.is_some() {
            bail!(Error::Occupied(location.clone()));
        }
    }
    if known.is_none() && found.is_none() && source.is_none() {
        known = trace_of_a_store(client, &options.namespaces).await.context("cannot list the cluster's Sweeps")?;
        found = usable(location).await?;
        known.take_if(|_| found.is_some());
    }

    let store = source.as_ref().or(found.as_ref());
    if let Some((id, witness)) = known
        && store.is_none_or(|store| store.fingerprint() != id)
        && !decisions.set_aside.contains(&id)
    {
        if let Ok(moved) = Store::open(location).await {
            moved.check_not_moved().await?;
        }
        let problem = match store {
            Some(store) => format!("the store {} is another", store.location),
            None => format!("{location} is empty"),
        };
        bail!(
            "the {witness} shows that this cluster has had a store, but {problem}. Going on would run every task again, \
             and leave jobs and VMs with no owner. Give the operator its earlier store or a backup, or move that one \
             here with the chart's value store.moveFrom (--move-store-from). If it is lost, end its jobs and VMs by \
             hand, and add {id} to store.setAside (--set-aside)"
        );
    }
    match source {
        Some(source) if source.moved_to().await?.is_none_or(|to| to == location.to_string()) => Ok(source),
        Some(source) => Ok(source.check_not_moved().await.map(|()| source)?),
        None => Ok(Store::create(location).await?),
    }
}
