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

/// As kubectl shows it, or null if there is no such object.
pub fn get(namespace: &str, kind: &str, name: &str) -> Value {
    let (runtime, client) = &*API;
    let request = http::Request::get(format!("/apis/sweepgrid.dev/v1alpha1/namespaces/{namespace}/{kind}s/{name}"));
    let mut object: Value = match runtime.block_on(client.request(request.body(vec![]).unwrap())) {
        Err(kube::Error::Api(status)) if status.code == 404 => return Value::Null,
        answer => answer.unwrap(),
    };
    object["metadata"].as_object_mut().unwrap().remove("managedFields");
    object
}
