//! Reads and writes objects without kubectl, whose starts would take a tenth of all the tests' processor time.

use std::sync::LazyLock;

use http::Method;
use kube::Client;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

static API: LazyLock<(Runtime, Client)> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let client = runtime.block_on(Client::try_default()).unwrap();
    (runtime, client)
});

/// The path of an object or a list that is written as for kubectl, such as `sweep/a` or `pods`. `None` for a rare kind.
pub fn path(namespace: &str, object: &str) -> Option<String> {
    let (kind, rest) = object.split_at(object.find(['/', '?']).unwrap_or(object.len()));
    let kind = kind.to_lowercase();
    let kind = kind.trim_end_matches('s');
    let group = match kind {
        "sweep" | "backendpool" | "worker" | "shard" => "apis/sweepgrid.dev/v1alpha1",
        "secret" | "configmap" | "pod" => "api/v1",
        "job" => "apis/batch/v1",
        "namespace" => return Some(format!("/api/v1/namespaces{rest}")),
        _ => return None,
    };
    Some(format!("/{group}/namespaces/{namespace}/{kind}s{rest}"))
}

/// Null if there is nothing at that path, or if what is to be created exists.
#[track_caller]
pub fn request(method: Method, path: &str, body: Option<&Value>) -> Value {
    let (runtime, client) = &*API;
    let format = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let request = http::Request::builder().method(&method).uri(path).header("content-type", format);
    // The audit log tells the tests' writes from the operator's by this.
    let request =
        request.header("user-agent", "kubectl-of-tests").body(body.map_or(vec![], |it| it.to_string().into()));
    match runtime.block_on(client.request(request.unwrap())) {
        Err(kube::Error::Api(status)) if status.code == 404 && method == Method::GET => Value::Null,
        Err(kube::Error::Api(status)) if status.code == 409 && method == Method::POST => Value::Null,
        answer => as_kubectl_shows(answer.unwrap()),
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
    request(Method::GET, &path(namespace, &format!("{kind}/{name}")).unwrap(), None)
}

/// `resource` is a plural, such as `sweeps`, and may have a query.
#[allow(dead_code, reason = "the benchmarks share this file, and list nothing")]
pub fn list(namespace: &str, resource: &str) -> Vec<Value> {
    let list = request(Method::GET, &path(namespace, resource).unwrap(), None);
    list["items"].as_array().unwrap().iter().cloned().map(as_kubectl_shows).collect()
}
