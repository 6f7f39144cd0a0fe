//! The commands that only the operator's image runs: in a task's pod, and in the Helm chart's hook.

use std::io::Write;

use anyhow::{Context, bail};
use kube::api::ListParams;
use kube::{Client, ResourceExt};

use super::cluster;
use crate::api::{Kind, Shard, Worker};
use crate::backend::runner_with_checksum;
use crate::controller::{api, scopes};

const MOST_NAMED: usize = 30;

#[derive(clap::Args)]
pub struct RunnerArgs {
    /// The runner's SHA-256.
    checksum: String,
}

pub fn print_runner(args: &RunnerArgs) -> anyhow::Result<()> {
    let runner = runner_with_checksum(&args.checksum).context("this image is not of the operator's build")?;
    let mut stdout = std::io::stdout();
    Ok(stdout.write_all(runner.bytes).and_then(|()| stdout.flush())?)
}

#[derive(clap::Args)]
pub struct UninstallArgs {
    /// Look only in this namespace. May be repeated. Default: all.
    #[arg(short, long = "namespace", value_name = "NAMESPACE")]
    namespaces: Vec<String>,
    /// The command with which Helm takes the release for installed again.
    #[arg(long, value_name = "COMMAND")]
    rollback: String,
    #[command(flatten)]
    cluster: cluster::Args,
}

async fn list<K: Kind>(client: &Client, scope: Option<&str>) -> anyhow::Result<Vec<K>> {
    match api::<K>(client, scope).list(&ListParams::default()).await {
        Ok(listed) => Ok(listed.items),
        // The CRDs have gone, or a listed namespace has, with the operator's Role in it.
        Err(kube::Error::Api(status)) if status.code == 404 || (status.code == 403 && scope.is_some()) => {
            Ok(Vec::new())
        }
        Err(error) => Err(error).context("cannot find out what is running"),
    }
}

/// Fails if there are VMs or jobs that only the operator would end.
pub async fn check_uninstall(args: UninstallArgs) -> anyhow::Result<()> {
    let client = args.cluster.connect().await?;
    let (mut vms, mut jobs) = (Vec::new(), Vec::new());
    for scope in scopes(&args.namespaces) {
        for worker in list::<Worker>(&client, scope.as_deref()).await? {
            let namespace = worker.namespace().unwrap_or_default();
            vms.push(format!("the VM {} of pool {namespace}/{}", worker.name_any(), worker.spec.pool));
        }
        for shard in list::<Shard>(&client, scope.as_deref()).await? {
            let namespace = shard.namespace().unwrap_or_default();
            jobs.push(format!("jobs of Sweep {namespace}/{} on pool {}", shard.spec.sweep, shard.spec.pool));
        }
    }
    jobs.sort();
    jobs.dedup();
    let mut left = [vms, jobs].concat();
    if left.is_empty() {
        return Ok(());
    }
    if left.len() > MOST_NAMED {
        let more = left.len() - MOST_NAMED;
        left.truncate(MOST_NAMED);
        left.push(format!("and {more} more"));
    }
    // Helm prints a hook's log as one quoted line.
    bail!(
        "sweepgrid is not uninstalled, because these would go on with nobody to end them: {}. Delete or suspend those \
         Sweeps and pools, and try again. To uninstall all the same, give helm --no-hooks. To keep sweepgrid, run: {}",
        left.join("; "),
        args.rollback
    )
}
