//! Reads our objects without kubectl. Tests poll them, and starting kubectl each time takes a fifth of two cores.

use std::sync::LazyLock;

use kube::Client;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

static API: LazyLock<(Runtime, Client)> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let client = runtime.block_on(Client::try_default()).unwrap();
    (runtime, client)
});

/// Null if there is nothing at that path.
fn read(namespace: &str, path: &str) -> Value {
    let (runtime, client) = &*API;
    let request = http::Request::get(format!("/apis/sweepgrid.dev/v1alpha1/namespaces/{namespace}/{path}"));
    match runtime.block_on(client.request(request.body(vec![]).unwrap())) {
        Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
        answer => answer.unwrap(),
    }
}

fn as_kubectl_shows(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    object
}

/// Null if there is no such object.
pub fn get(namespace: &str, kind: &str, name: &str) -> Value {
    as_kubectl_shows(read(namespace, &format!("{kind}s/{name}")))
}

/// `resource` is a plural, such as `sweeps`, and may have a query.
#[allow(dead_code, reason = "the benchmarks share this file, and list nothing")]
pub fn list(namespace: &str, resource: &str) -> Vec<Value> {
    read(namespace, resource)["items"].as_array().unwrap().iter().cloned().map(as_kubectl_shows).collect()
}
