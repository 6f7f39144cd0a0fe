//! The CustomResourceDefinitions, generated from the kinds.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use kube::CustomResourceExt;

use super::{BackendPool, Shard, Sweep, Worker};

/// The CustomResourceDefinitions of all four kinds.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![with_default_status(BackendPool::crd()), Shard::crd(), with_default_status(Sweep::crd()), Worker::crd()]
}

/// Gives new objects the status `observedGeneration: -1`. Flux and Helm take an object with no status to be healthy, so
/// a new object must say that the operator has not seen it yet.
fn with_default_status(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let schemas =
        crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for status in schemas.filter_map(|schema| schema.properties.as_mut()?.get_mut("status")) {
        status.default = Some(JSON(serde_json::json!({"observedGeneration": -1})));
    }
    crd
}
