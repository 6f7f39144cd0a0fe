//! `sweepgrid apply`.

use anyhow::{Context, bail};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::local::changes;
use super::manifest::{self, Manifests, SweepFile};
use super::operator_client::{NamespaceClient, SweepClient};
use super::output::{print_json, print_text, yaml_of_sweep};
use super::upload::Destination;
use super::{BadInput, cluster};
use crate::api::Sweep;
use crate::store::Definition;

/// How often an object is written again if the operator has written its status meanwhile.
const CONFLICTS: u32 = 10;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: manifest::Args,
    /// Send the files, but apply nothing. With -o, that gives a manifest which kubectl or a Git repository can apply.
    #[arg(long)]
    dry_run: bool,
    /// Print the Sweep as it is applied, pinned to the contents of its files.
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    cluster: cluster::Args,
}

/// What a user decides of an object's metadata.
fn own_metadata(metadata: &ObjectMeta) -> ObjectMeta {
    let ObjectMeta { name, namespace, labels, annotations, .. } = metadata.clone();
    ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() }
}

/// Creates an object, or replaces all of it but its status and its other labels and annotations. A merge could leave
/// behind a field that the manifest no longer has, which would then shape the results.
/// Returns the object as it was written, and a line that says what was done.
async fn put(client: &Client, namespace: &str, object: Value) -> anyhow::Result<(DynamicObject, String)> {
    let mut wanted: DynamicObject = serde_json::from_value(object)?;
    wanted.metadata = own_metadata(&wanted.metadata);
    let kind = GroupVersionKind::try_from(wanted.types.as_ref().context("an object has no kind")?)?;
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &ApiResource::from_gvk(&kind));
    let (name, params) = (wanted.name_any(), PostParams::default());
    let label = format!("{} {name}", kind.kind);
    let mut conflicts = 0;
    loop {
        let written = match api.get_opt(&name).await.with_context(|| format!("cannot read {label}"))? {
            None => api.create(&params, &wanted).await.map(|new| (new, "created")),
            Some(mut known) => {
                known.labels_mut().extend(wanted.labels().clone());
                known.annotations_mut().extend(wanted.annotations().clone());
                known.data = wanted.data.clone();
                let verb = |new: DynamicObject| {
                    let is_same = new.resource_version() == known.resource_version();
                    (new, if is_same { "unchanged" } else { "updated" })
                };
                api.replace(&name, &params, &known).await.map(verb)
            }
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 && conflicts < CONFLICTS => conflicts += 1,
            written => {
                let (new, verb) = written.with_context(|| format!("cannot apply {label}"))?;
                return Ok((new, format!("{label} is {verb}")));
            }
        }
    }
}

/// Says which files differ from those of the Sweep that the cluster has, if that can be found out.
async fn say_changes(client: &Client, manifests: &Manifests<Option<SweepFile>>, name: &str) -> anyhow::Result<()> {
    let sweeps = Api::<Sweep>::namespaced(client.clone(), &manifests.namespace);
    let applied = sweeps.get(name).await?;
    let last: Definition = serde_json::from_slice(&SweepClient::new(sweeps, applied).await?.get("/definition").await?)?;
    let now = crate::space::Inputs { scripts: Default::default(), ..manifests.local.inputs.clone() };
    if let Some(changes) = changes::between(&last.inputs, &now) {
        stderr_line!("since the Sweep was last applied, {changes}, so the tasks that get those files will run again");
    }
    Ok(())
}

/// Applies all that `read_to_apply` has returned, without a word. Returns the Sweep as it was written.
pub async fn put_all(
    client: &Client,
    Manifests { sweep, namespace, pools, local, .. }: &Manifests<Option<SweepFile>>,
    data: Vec<Value>,
) -> anyhow::Result<Option<Sweep>> {
    for object in data.into_iter().chain(pools.values().map(|pool| json!(pool))) {
        put(client, namespace, object).await?;
    }
    let Some(SweepFile { spec, metadata, .. }) = sweep else { return Ok(None) };
    local.send_quietly(&Destination::Operator(NamespaceClient::new(client.clone(), namespace).await?.into())).await?;
    let pinned = Sweep { metadata: own_metadata(metadata), spec: spec.clone(), status: None };
    Ok(Some(put(client, namespace, json!(pinned)).await?.0.try_parse()?))
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.cluster.connect().await?;
    let (manifests, data) = args.files.read_to_apply(client.default_namespace())?;
    let Manifests { sweep, namespace, pools, local, .. } = &manifests;
    if sweep.is_none() && pools.is_empty() && data.is_empty() {
        bail!(BadInput("the files hold no Sweep, BackendPool, ConfigMap or Secret".into()));
    }
    if !args.dry_run {
        for object in data.into_iter().chain(pools.values().map(|pool| json!(pool))) {
            stderr_line!("{}", put(&client, namespace, object).await?.1);
        }
    }
    let Some(SweepFile { name, spec, metadata, .. }) = sweep else { return Ok(()) };
    if local.has_snapshots() {
        let _ = say_changes(&client, &manifests, name).await;
        local.send(&Destination::Operator(NamespaceClient::new(client.clone(), namespace).await?.into())).await?;
    }
    let pinned = Sweep { metadata: own_metadata(metadata), spec: spec.clone(), status: None };
    if !args.dry_run {
        stderr_line!("{}", put(&client, namespace, json!(pinned)).await?.1);
    }
    match args.output {
        Some(Format::Yaml) => Ok(print_text(&yaml_of_sweep(&pinned.metadata, spec)?)?),
        Some(Format::Json) => Ok(print_json(&pinned)?),
        None => Ok(()),
    }
}
