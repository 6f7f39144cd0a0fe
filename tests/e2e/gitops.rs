//! Sweeps and pools under Flux, Helm, kustomize and Argo CD.

mod health;
mod judges;
mod order;
mod repository;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::common::{feed, stdout};
use crate::lab::{Lab, manifest_of};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/gitops");

/// On the server's side, as Flux and Helm do.
#[track_caller]
fn apply_all(lab: &Lab, objects: &[Value]) {
    stdout(lab.try_kubectl(&["apply", "--server-side", "-f", "-"], &manifest_of(objects)));
}

fn items(lab: &Lab, kinds: &str) -> Vec<Value> {
    let list = |kind| match kind {
        "secrets" => lab.get(kind)["items"].as_array().cloned().unwrap_or_default(),
        ours => crate::api::list(&lab.name, ours),
    };
    kinds.split(',').flat_map(list).collect()
}

#[track_caller]
fn kustomize(dir: impl AsRef<Path>) -> Vec<Value> {
    let built = stdout(feed(Command::new("kustomize").arg("build").arg(dir.as_ref()), ""));
    serde_saphyr::from_multiple(&built).unwrap()
}

fn write(path: impl AsRef<Path>, content: impl ToString) {
    std::fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    std::fs::write(path, content.to_string()).unwrap();
}
