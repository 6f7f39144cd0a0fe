//! Shows what the engine has in flight as objects: a Shard for each submission, and a Worker for each VM.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use kube::{Resource, ResourceExt};
use serde::Serialize;

use super::cache::Listed;
use super::writer::{Writer, Written, is_deleted, patch_finalizer, progress_gap};
use crate::api::{FINALIZER, Kind, Shard, ShardSpec, ShardStatus, Worker, WorkerSpec, WorkerStatus};

/// A kind whose objects only show the engine's state.
pub trait Mirrored: Kind + Serialize {
    type Spec: Default;
    type Status: Clone + PartialEq + Serialize;
    /// Whether the objects carry our finalizer. Deleting such an object is a request, and the object stays until the
    /// engine has carried the request out.
    const HAS_FINALIZER: bool;

    fn of(metadata: ObjectMeta, spec: Self::Spec) -> Self;
}

impl Mirrored for Shard {
    type Spec = ShardSpec;
    type Status = ShardStatus;
    const HAS_FINALIZER: bool = false;

    fn of(metadata: ObjectMeta, spec: ShardSpec) -> Self {
        Self { metadata, spec, status: None }
    }
}

impl Mirrored for Worker {
    type Spec = WorkerSpec;
    type Status = WorkerStatus;
    const HAS_FINALIZER: bool = true;

    fn of(metadata: ObjectMeta, spec: WorkerSpec) -> Self {
        Self { metadata, spec, status: None }
    }
}

/// An object that should exist. Without an owner it is updated, but not created.
pub struct Wanted<'a, K: Mirrored> {
    pub owner: Option<OwnerReference>,
    pub spec: K::Spec,
    pub status: &'a K::Status,
}

/// Returns a reference to `object` as an owner, or `None` if it is being deleted. The garbage collector may be removing
/// what a deleted object owns, and we must not create those objects again.
pub fn owner(object: &impl Resource<DynamicType = ()>) -> Option<OwnerReference> {
    object.controller_owner_ref(&()).filter(|_| !is_deleted(object))
}

/// The objects of one kind that exist. Our own writes count at once, because the cache lags behind them.
pub struct Mirror<K: Mirrored> {
    objects: BTreeMap<String, K>,
    /// The objects that the cache last listed. If one of them is missing from the next list, someone has deleted it.
    seen: Listed<K>,
    written: Written<K::Status>,
}

impl<K: Mirrored> Mirror<K> {
    pub fn new() -> Self {
        Self { objects: BTreeMap::new(), seen: BTreeMap::new(), written: Written::default() }
    }

    /// Whether the owner with this name still has an object, such as one that we failed to delete.
    pub fn has_object_owned_by(&self, name: &str) -> bool {
        self.objects.values().flat_map(ResourceExt::owner_references).any(|owner| owner.name == name)
    }

    fn sync_with_cache(&mut self, listed: Listed<K>) {
        self.objects.retain(|name, _| listed.contains_key(name) || !self.seen.contains_key(name));
        for (name, object) in listed.iter().filter(|(name, _)| !self.seen.contains_key(*name)) {
            self.objects.entry(name.clone()).or_insert_with(|| K::of(object.metadata.clone(), K::Spec::default()));
        }
        self.seen = listed;
    }

    async fn remove(&mut self, writer: &mut Writer, name: &str) {
        let api = writer.api::<K>();
        let delete = async {
            if K::HAS_FINALIZER {
                patch_finalizer(&api, &api.get(name).await?, false).await?;
            }
            api.delete(name, &DeleteParams::default()).await.map(drop)
        };
        let delete = async {
            match delete.await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                other => other,
            }
        };
        if writer.attempt(&format!("delete the {}", K::kind(&())), name, delete).await.is_some() {
            self.objects.remove(name);
        }
    }

    async fn create(&mut self, writer: &mut Writer, name: &str, owner: OwnerReference, spec: K::Spec) {
        let metadata = ObjectMeta {
            name: Some(name.into()),
            finalizers: K::HAS_FINALIZER.then(|| vec![FINALIZER.into()]),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        };
        let object = K::of(metadata, spec);
        let api = writer.api::<K>();
        let action = format!("create the {}", K::kind(&()));
        if let Some(created) = writer.attempt(&action, name, api.create(&PostParams::default(), &object)).await {
            self.objects.insert(name.into(), created);
        }
    }

    /// Deletes, creates and updates objects so that they match `wanted`.
    pub async fn update(&mut self, writer: &mut Writer, listed: Listed<K>, wanted: BTreeMap<&str, Wanted<'_, K>>) {
        self.sync_with_cache(listed);
        let unwanted: Vec<_> =
            self.objects.keys().filter(|name| !wanted.contains_key(name.as_str())).cloned().collect();
        for name in unwanted {
            self.remove(writer, &name).await;
        }
        let gap = progress_gap(wanted.len());
        for (name, Wanted { owner, spec, status }) in wanted {
            if let Some(owner) = owner
                && !self.objects.contains_key(name)
            {
                self.create(writer, name, owner, spec).await;
            }
            if let Some(object) = self.objects.get(name)
                && self.written.last(object) != Some(status)
                && writer.may_write(&self.written, object, gap)
            {
                writer.write_status(&mut self.written, object, status.clone()).await;
            }
        }
        self.written.keep_only(self.objects.values());
    }
}
