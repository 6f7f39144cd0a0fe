//! Turns a cached Sweep or pool into what its dispatch loop is told.

use std::sync::Arc;

use kube::core::DeserializeGuard;
use kube::{Resource, ResourceExt};

use super::sources::Sources;
use super::writer::is_deleted;
use crate::api::{BackendPool, CALIBRATION_ANNOTATION, CHECK_ANNOTATION, OnDelete, Sweep};
use crate::dispatch::{DesiredPool, DesiredSweep, reopened_tasks, retry_request};
use crate::space::Inputs;

fn readable<K>(object: &DeserializeGuard<K>) -> Result<&K, String> {
    object.0.as_ref().map_err(|invalid| format!("the object cannot be read: {}", invalid.error))
}

pub fn desired_sweep(object: &DeserializeGuard<Sweep>, sources: &mut Sources) -> DesiredSweep {
    let spec = readable(object).map(|sweep| &sweep.spec);
    let uid = object.uid().unwrap_or_default();
    let generation = object.meta().generation.unwrap_or_default();
    DesiredSweep {
        referenced: sources.referenced(uid.clone(), generation, spec.as_ref().map_or(&Default::default(), |spec| spec)),
        uid,
        generation,
        retry: retry_request(object),
        given: Arc::new(Inputs { reopened: Arc::new(reopened_tasks(object)), ..Inputs::default() }),
        detaching: false,
        check: object.annotations().contains_key(CHECK_ANNOTATION),
        deleting: is_deleted(object),
        purge: spec.as_ref().is_ok_and(|spec| spec.on_delete == Some(OnDelete::DeleteResults)),
        suspend: spec.as_ref().is_ok_and(|spec| spec.suspend == Some(true)),
        calibration: object.annotations().get(CALIBRATION_ANNOTATION).map(|bytes| bytes.parse().unwrap_or(0)),
        spec: spec.cloned().map(Arc::new),
    }
}

pub fn desired_pool(object: &DeserializeGuard<BackendPool>) -> DesiredPool {
    DesiredPool::new(object, readable(object).map(|pool| &pool.spec))
}
