//! `sweepgrid run`.

mod choosing;
mod edits;
mod one_liner;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use roaring::RoaringBitmap;

use super::BadInput;
use super::manifest::{self, Manifests, SweepFile};
use super::output::{Format, harmless, print_table, words};
use super::results::Condition;
use super::session::{Purpose, Session, refuse_to_detach_search};
use super::store_args::flags_for;
use super::upload::Destination;
use crate::api::{BackendPool, BackendPoolSpec, Local, TaskCounts};
use crate::dispatch::Referenced;
use crate::results::{Given, Live, Table};
use crate::space::{Inputs, Invalid, Reopened, config_map_refs, steps};
use crate::status::Progress;
use crate::store::{Definition, Expansion, Location, NamespaceStore, Store};
use crate::text::counted;

#[derive(clap::Args)]
#[command(mut_arg("filenames", |files| files.required(false).required_unless_present("command")))]
pub struct Args {
    #[command(flatten)]
    files: manifest::Args,
    /// Run only the points whose parameters meet this condition, such as seed=1 or 'rate<0.1'. Their results count when
    /// the whole Sweep is run. If you repeat the flag, all conditions must hold, except that several = conditions on one
    /// parameter are alternatives.
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Give all tasks to jobs, and exit without waiting for them. Run the same command later to collect their results.
    #[arg(long)]
    detach: bool,
    /// The store for results: a directory, or s3://BUCKET/PREFIX. If it has a Sweep of the same name, that is resumed.
    #[arg(long, value_name = "STORE", default_value_t)]
    store: Location,
    /// The format of the results, which have a row for each task. Default: table on a terminal, and otherwise csv.
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    one_liner: one_liner::Args,
}

/// One run of a Sweep whose manifests have been read.
pub struct Run {
    pub manifests: Manifests,
    pub store: Location,
    pub output: Option<Format>,
    /// The indexes of the only points to run.
    pub only: Option<RoaringBitmap>,
    /// Set if only these tasks get new attempts. Otherwise all failed tasks do.
    pub reopened: Option<Reopened>,
    pub detach: bool,
}

/// Refuses a Sweep that is suspended or names a missing pool. An operator would wait for such a Sweep to be fixed, but
/// nothing can fix it during a `run`. If the manifests have no pool at all, adds a local pool that works in `work_dir`.
pub fn settle_pools(manifests: &mut Manifests, work_dir: String) -> Result<(), BadInput> {
    let Manifests { sweep: SweepFile { name, spec, .. }, pools, .. } = manifests;
    if spec.suspend == Some(true) {
        return Err(BadInput(format!("Sweep {name}: spec.suspend: is set, so nothing would run; remove it")));
    }
    if pools.is_empty() {
        let mut named_pools = spec.pools.take().is_some();
        for step in spec.steps.iter_mut().flatten() {
            named_pools |= step.pools.take().is_some();
        }
        if named_pools {
            stderr_line!("no BackendPool was given, so the tasks run on this machine and spec.pools is ignored");
        }
        let spec = BackendPoolSpec { local: Some(Local {}), work_dir: Some(work_dir), ..BackendPoolSpec::default() };
        pools.insert("local".into(), BackendPool::new("local", spec));
    }
    let named = spec.pools.iter().chain(spec.steps.iter().flatten().flat_map(|step| &step.pools));
    let missing = named.flatten().find(|pool| !pools.contains_key(&pool.into()));
    match missing {
        Some(pool) => Err(BadInput(format!(
            "Sweep {name}: spec.pools: the files have no BackendPool {pool}; add its file with -f"
        ))),
        None => Ok(()),
    }
}

/// Refuses a Sweep that names a missing Secret, ConfigMap or upload. An operator would wait for it, but it cannot
/// appear during a `run`.
async fn check_inputs(manifests: &Manifests, store: &Store) -> anyhow::Result<()> {
    let SweepFile { name, spec, .. } = &manifests.sweep;
    let refuse = |invalid: Invalid| {
        let hint = if invalid.problem.contains("sweepgrid upload") { " with this -f or --store" } else { "" };
        BadInput(format!("Sweep {name}: {invalid}{hint}"))
    };
    let Referenced { config_maps, secrets, .. } =
        Referenced::new(spec, &manifests.config_maps, &manifests.task_secrets);
    secrets.map_err(refuse)?;
    let has_files = steps(spec).iter().any(|step| step.task.files.is_some());
    if has_files || spec.steps.is_some() || config_map_refs(spec).next().is_some() || manifests.sweep.space.is_none() {
        let records = &store.namespace(&manifests.namespace);
        let inputs = Inputs { config_maps, ..manifests.local.inputs.clone() };
        let expansion =
            Expansion { records, sweep: name, earlier: None, read_all: false, uploads: &mut BTreeSet::new() };
        expansion.run(Definition::new(String::new(), spec.clone(), inputs, None)).await?.map_err(refuse)?;
    }
    Ok(())
}

/// Chooses where tasks run if no pool is given. That is beside the results, unless that path is not a single line of
/// UTF-8, as a pool's `workDir` must be.
pub fn work_dir(store: &Location) -> anyhow::Result<String> {
    let beside = std::path::absolute(store.dir().unwrap_or(".sweepgrid".as_ref()).join("work"))?;
    let at_home =
        std::env::home_dir().filter(|home| home.is_absolute() && home.is_dir()).map(|home| home.join(".sweepgrid"));
    let choices = [beside].into_iter().chain(at_home).chain([std::env::temp_dir()]);
    let mut as_text = choices.filter_map(|dir| dir.into_os_string().into_string().ok());
    Ok(as_text.find(|dir| !dir.contains(char::is_control)).unwrap_or("/tmp".into()))
}

pub async fn run(Args { files, conditions, detach, store, output, one_liner }: Args) -> anyhow::Result<()> {
    let manifests = if one_liner.is_given() { one_liner.read(&files, &store)? } else { files.read()? };
    let only = if conditions.is_empty() { None } else { Some(choosing::points(conditions, &manifests, &store).await?) };
    execute(Run { manifests, store, output, only, reopened: None, detach }).await
}

fn say_detached(TaskCounts { queued, running, pending, .. }: TaskCounts) {
    let left = if pending > 0 { format!(", and {pending} wait for the next run") } else { String::new() };
    stderr_line!(
        "detached: jobs have {}{left}; run the same command again to take them up",
        counted(queued + running, "task")
    );
}

/// Checks that the store has what the Sweep needs, and puts the Sweep's local files there.
pub async fn send_inputs(manifests: &Manifests, store: &Store) -> anyhow::Result<()> {
    check_inputs(manifests, store).await?;
    manifests.local.send_quietly(&Destination::Store(store.namespace(&manifests.namespace))).await.map(drop)
}

/// Starts a session that has been given the Sweep. `only` and `reopened` are as in a [`Run`].
pub async fn start(
    manifests: &mut Manifests,
    location: &Location,
    only: Option<&RoaringBitmap>,
    reopened: Option<Reopened>,
) -> anyhow::Result<(NamespaceStore, Session)> {
    settle_pools(manifests, work_dir(location)?)?;
    manifests.check_logins()?;
    let store = Store::create(location).await?;
    let (name, records) = (manifests.sweep.name.clone(), store.namespace(&manifests.namespace));
    // The lock also keeps `gc` from the files until the stored Sweep names them.
    let lock = store.lock_sweep(&manifests.namespace, &name).await?;
    // A definition that cannot be read is reported by the session.
    let last_run = records.definition(&name).await.ok().flatten();
    // A script here says nothing of one at another site, but results that were made from it here must still follow it.
    let is_here = manifests.pools.values().any(|pool| pool.spec.ssh.is_none() && pool.spec.arc.is_none());
    if !is_here && last_run.as_ref().is_none_or(|last_run| last_run.inputs.scripts.is_empty()) {
        manifests.local.inputs.scripts.clear();
    }
    let ready = async {
        check_inputs(manifests, &store).await?;
        if let Some((last_run, only)) = last_run.as_ref().zip(only) {
            choosing::spare_other_jobs(&records, manifests, last_run, only).await?;
        }
        if let Some(last_run) = &last_run {
            edits::announce(&records, manifests, last_run, only).await?;
        }
        manifests.local.send(&Destination::Store(records.clone())).await
    };
    if let Err(error) = ready.await {
        lock.release().await;
        return Err(error);
    }

    let mut session = Session::start_locked(&store, lock, name.clone(), manifests).await?;
    session.apply(manifests.sweep.spec.clone(), Purpose::Run);
    let uid = last_run.filter(|_| reopened.is_some()).map(|last_run| last_run.uid);
    let (scripts, reopened) = (manifests.local.inputs.scripts.clone(), Arc::new(reopened.unwrap_or_default()));
    session.give(Inputs { scripts, reopened, only: only.cloned(), ..Inputs::default() }, uid);
    Ok((records, session))
}

pub async fn execute(
    Run { mut manifests, store: location, output, only, reopened, detach }: Run,
) -> anyhow::Result<()> {
    if detach {
        refuse_to_detach_search(&manifests.sweep.spec)?;
    }
    let (records, mut session) = start(&mut manifests, &location, only.as_ref(), reopened).await?;
    let name = manifests.sweep.name.clone();
    if detach {
        session.start_detaching()?;
    }
    let ended = session.work().await;
    if let Some((view, None)) = ended.as_ref().filter(|(view, _)| view.progress == Progress::Running) {
        session.detach().await?.finish(&[]);
        say_detached(view.tasks);
        return Ok(());
    }
    let invalid = session.is_invalid();
    let display = session.end(ended.is_none()).await?;
    let failures = ended.as_ref().map_or(&[][..], |(view, _)| &view.failures);
    display.finish(&words::failures(failures, &flags_for(&name, &location, &manifests.namespace)));
    let (view, failure) = ended.context("interrupted; run it again to resume")?;
    let live = Live { stopped: matches!(view.progress, Progress::Stopped(_)), ..Live::default() };
    let inputs = Inputs { only, ..Inputs::default() };
    let given = inputs.only.is_some().then(|| Given { spec: manifests.sweep.spec, inputs, pools: Default::default() });
    let table = Table::read(&records, &name, given, None, live).await?;
    let stored = match &table {
        Some(table) => table.count_intact_successes(&records, &name).await?,
        None => 0,
    };
    if stored < view.tasks.with_result().unsigned_abs() && failure.is_none() {
        bail!(
            "{} tasks succeeded, but the store {} has complete results for only {stored} of them; a part of it was \
             removed while this ran, so run it again",
            view.tasks.with_result(),
            location
        );
    }
    if let Some(table) = table.filter(|_| view.tasks.with_result() + view.tasks.failed > 0) {
        let printed = print_table(output.unwrap_or_else(Format::for_stdout), &table);
        table.unmatched.iter().for_each(|sentence| stderr_line!("warning: {}", harmless(sentence)));
        table.search_status().iter().filter_map(words::best_trial).for_each(|best| stderr_line!("{best}"));
        // An error in printing, such as a closed pipe, must not hide that the Sweep failed.
        if failure.is_none() {
            printed?;
        }
    }
    match failure {
        None => Ok(()),
        Some(why) if invalid => bail!(BadInput(why)),
        Some(why) => bail!(why),
    }
}
