//! `sweepgrid retry`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::runtime::wait::await_condition;
use serde_json::json;

use super::output::{Format, Style, report_outcome};
use super::results::{Choice, Chosen};
use super::run::{self, Run};
use super::{BadInput, store_args};
use crate::api::{RETRY_ANNOTATION, RETRY_CHOSEN, RETRY_TASKS_ANNOTATION, Sweep};
use crate::space::{Inputs, Reopened};
use crate::store::{Definition, Expansion};
use crate::text::counted;

/// How long to wait for the operator to notice the request.
const OPERATOR_TIMEOUT: Duration = Duration::from_secs(120);

/// The most tasks that fit in an annotation.
const MOST_CHOSEN_IN_CLUSTER: usize = 5000;

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    #[command(flatten)]
    choice: Choice,
    /// Also run the chosen tasks that have succeeded. Each keeps its result until it has succeeded again.
    #[arg(long)]
    succeeded: bool,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    store_args: store_args::Args,
}

/// Asks the operator for the retry with an annotation. Returns how many tasks had failed.
async fn in_cluster(Args { name, store_args, .. }: Args, token: String, chosen: &Reopened) -> anyhow::Result<u64> {
    let (api, sweep) = store_args.in_cluster(name).await?;
    let name = sweep.name_any();
    if chosen.len() > MOST_CHOSEN_IN_CLUSTER {
        let problem = format!("chooses {} tasks, and the limit is {MOST_CHOSEN_IN_CLUSTER}", chosen.len());
        bail!(BadInput(format!("--where: {problem}; retry them in parts")));
    }
    let tasks: Vec<_> = chosen.iter().map(|(task, attempt)| format!("{task}:{attempt}")).collect();
    let tasks = Some(tasks.join(",")).filter(|tasks| !tasks.is_empty());
    let patch = json!({"metadata": {"annotations": {RETRY_ANNOTATION: token, RETRY_TASKS_ANNOTATION: tasks}}});
    api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await.context("cannot annotate the Sweep")?;
    let is_observed = |sweep: Option<&Sweep>| {
        sweep.is_none_or(|sweep| {
            sweep.status.as_ref().is_some_and(|status| status.observed_retry.as_ref() == Some(&token))
        })
    };
    let Ok(seen) = tokio::time::timeout(OPERATOR_TIMEOUT, await_condition(api, &name, is_observed)).await else {
        bail!("no operator has seen the request yet; the failed tasks will run again when an operator does");
    };
    let status = seen?.and_then(|sweep| sweep.status).context("the Sweep was deleted")?;
    if let Some(invalid) = status.conditions.iter().find(|condition| condition.reason == "Invalid") {
        bail!("the failed tasks will run again when the Sweep is fixed: {}", invalid.message);
    }
    Ok(sweep.status.and_then(|status| status.tasks).map_or(0, |tasks| tasks.failed as u64))
}

/// Records the retry in the Sweep's stored definition. Returns how many tasks had failed.
async fn in_store(Args { name, store_args, .. }: Args, token: String, chosen: &Reopened) -> anyhow::Result<u64> {
    let stored = store_args.in_store(name).await?;
    let store = stored.store.namespace(&stored.namespace);
    let sweep = &stored.name;
    let earlier = store.definition(sweep).await?.ok_or_else(|| stored.missing())?;
    let lock = stored.store.lock_sweep(&stored.namespace, sweep).await?;
    let expansion = async |retry, read_all| {
        let inputs = Inputs { reopened: Arc::new(chosen.clone()), ..earlier.inputs.clone() };
        let wanted = Definition::new(earlier.uid.clone(), earlier.spec.clone(), inputs, retry);
        let expansion =
            Expansion { records: &store, sweep, earlier: Some(&earlier), read_all, uploads: &mut BTreeSet::new() };
        anyhow::Ok(expansion.run(wanted).await??)
    };
    let failed = expansion(None, true).await?.graph.steps.iter().map(|step| step.failed.len()).sum();
    store.define(sweep, &expansion(Some(token), false).await?.definition).await?;
    lock.release().await;
    Ok(failed)
}

fn reopened(chosen: &[Chosen]) -> Reopened {
    chosen.iter().map(|task| (task.task, task.attempts)).collect()
}

async fn choose(args: &Args) -> anyhow::Result<Vec<Chosen>> {
    let source = args.store_args.sweep(args.name.clone(), args.choice.step.as_deref()).await?;
    let mut chosen = args.choice.of(&source, |_| true).await?;
    let successes = chosen.iter().filter(|task| task.has_result()).count();
    let fitting = chosen.len();
    chosen.retain(|task| task.state == "Failed" || (args.succeeded && task.has_result()));
    match (fitting, chosen.len(), successes) {
        (0, ..) => bail!(BadInput("no task fits the given --where and --step".into())),
        (_, 0, 0) => {
            bail!("none of the chosen tasks has ended with the files as they are now; `sweepgrid run` runs them")
        }
        (_, 0, _) => bail!("none of the chosen tasks has failed; add --succeeded to run them again all the same"),
        _ => Ok(chosen),
    }
}

/// Runs the chosen tasks now, on the pools in the manifests. In a workflow, whatever took their outputs runs too.
async fn run_chosen(args: Args, chosen: &[Chosen]) -> anyhow::Result<()> {
    let store = args.store_args.store.clone().unwrap_or_default();
    let manifests = args.store_args.files(args.name.clone()).read()?;
    if manifests.sweep.spec.steps.is_some() {
        let source = args.store_args.sweep(args.name, None).await?;
        if let waiting @ 1.. = Choice::default().of(&source, |state| state == "Pending").await?.len() {
            let waiting = counted(waiting, "other task");
            bail!("{waiting} of the workflow would run too; first run the whole Sweep, or use `sweepgrid run --where`");
        }
    }
    let is_plain = manifests.sweep.spec.steps.is_none() && manifests.sweep.spec.search.is_none();
    let only = is_plain.then(|| chosen.iter().map(|task| task.row).collect());
    let output = (args.output == Style::Json).then_some(Format::Json);
    run::execute(Run { manifests, store, output, only, reopened: Some(reopened(chosen)), detach: false }).await
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let chooses = args.choice.has_conditions() || args.choice.step.is_some() || args.succeeded;
    let chosen = if chooses { choose(&args).await? } else { Vec::new() };
    if chooses && !args.store_args.filenames.is_empty() {
        return run_chosen(args, &chosen).await;
    }
    let token = format!("{}{}", if chooses { RETRY_CHOSEN } else { "" }, Timestamp::now());
    let (offline, output, chosen) = (args.store_args.is_offline(), args.output, reopened(&chosen));
    let failed = if offline { in_store(args, token, &chosen).await } else { in_cluster(args, token, &chosen).await }?;
    let (count, noun) = if chooses { (chosen.len() as u64, "task") } else { (failed, "failed task") };
    let hint = if offline && count > 0 { "; continue with `sweepgrid run`" } else { "" };
    let line = format!("{} can run again{hint}", counted(count, noun));
    Ok(report_outcome(output, &json!({"reopened": count}), &line)?)
}
