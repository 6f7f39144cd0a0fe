//! Shows what the engine has in flight as objects: a Shard for each submission, and a Worker for each VM.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use kube::{Resource, ResourceExt};
use serde::Serialize;

use super::cache::Listed;
use super::writer::{Writer, Written, is_deleted, progress_gap, set_finalizer};
use crate::api::{FINALIZER, Kind, Shard, ShardSpec, ShardStatus, Worker, WorkerSpec, WorkerStatus};

pub trait Mirrored: Kind + Serialize {
    type Spec: Default;
    type Status: Clone + PartialEq + Serialize;
    /// Deleting it is a wish, and it stays until that is granted.
    const HELD: bool;

    fn of(metadata: ObjectMeta, spec: Self::Spec) -> Self;
}

impl Mirrored for Shard {
    type Spec = ShardSpec;
    type Status = ShardStatus;
    const HELD: bool = false;

    fn of(metadata: ObjectMeta, spec: ShardSpec) -> Self {
        Self { metadata, spec, status: None }
    }
}

impl Mirrored for Worker {
    type Spec = WorkerSpec;
    type Status = WorkerStatus;
    const HELD: bool = true;

    fn of(metadata: ObjectMeta, spec: WorkerSpec) -> Self {
        Self { metadata, spec, status: None }
    }
}

pub struct Wanted<'a, K: Mirrored> {
    pub owner: Option<OwnerReference>,
    pub spec: K::Spec,
    pub status: &'a K::Status,
}

/// The garbage collector may be removing what a deleted object owns, and we do not fight it.
pub fn owner(object: &impl Resource<DynamicType = ()>) -> Option<OwnerReference> {
    object.controller_owner_ref(&()).filter(|_| !is_deleted(object))
}

/// The objects that exist, as far as our own writes tell: the cache would lag behind them.
pub struct Mirror<K: Mirrored> {
    objects: BTreeMap<String, K>,
    /// Those that the cache has shown, so that their absence from it means that someone deleted them.
    seen: Listed<K>,
    written: Written<K::Status>,
}

impl<K: Mirrored> Mirror<K> {
    pub fn new() -> Self {
        Self { objects: BTreeMap::new(), seen: BTreeMap::new(), written: Written::default() }
    }

    /// Whether an owner still has an object that we failed to delete.
    pub fn shows(&self, name: &str) -> bool {
        self.objects.values().flat_map(ResourceExt::owner_references).any(|owner| owner.name == name)
    }

    fn take_in(&mut self, listed: Listed<K>) {
        self.objects.retain(|name, _| listed.contains_key(name) || !self.seen.contains_key(name));
        for (name, object) in listed.iter().filter(|(name, _)| !self.seen.contains_key(*name)) {
            self.objects.entry(name.clone()).or_insert_with(|| K::of(object.metadata.clone(), K::Spec::default()));
        }
        self.seen = listed;
    }

    async fn remove(&mut self, writer: &mut Writer, name: &str) {
        let api = writer.api::<K>();
        let delete = async {
            if K::HELD {
                set_finalizer(&api, &api.get(name).await?, false).await?;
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

    pub async fn update(&mut self, writer: &mut Writer, listed: Listed<K>, wanted: BTreeMap<&str, Wanted<'_, K>>) {
        self.take_in(listed);
        for name in self.objects.keys().filter(|name| !wanted.contains_key(name.as_str())).cloned().collect::<Vec<_>>()
        {
            self.remove(writer, &name).await;
        }
        let gap = progress_gap(wanted.len());
        for (name, Wanted { owner, spec, status }) in wanted {
            if let Some(owner) = owner.filter(|_| !self.objects.contains_key(name)) {
                let (finalizers, owner_references) = (K::HELD.then(|| vec![FINALIZER.into()]), Some(vec![owner]));
                let metadata =
                    ObjectMeta { name: Some(name.into()), finalizers, owner_references, ..ObjectMeta::default() };
                let (api, params, object) = (writer.api::<K>(), PostParams::default(), K::of(metadata, spec));
                let created =
                    writer.attempt(&format!("create the {}", K::kind(&())), name, api.create(&params, &object)).await;
                self.objects.extend(created.map(|object| (name.to_string(), object)));
            }
            let changed = self.objects.get(name).filter(|object| self.written.last(*object) != Some(status));
            if let Some(object) = changed.filter(|object| writer.may_write(&self.written, *object, gap)) {
                writer.write_status(&mut self.written, object, status.clone()).await;
            }
        }
        self.written.keep_only(self.objects.values());
    }
}
