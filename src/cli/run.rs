//! `sweepgrid run`.

use std::collections::BTreeSet;

use anyhow::{Context as _, bail};

use super::BadInput;
use super::manifest::{self, Manifests, SweepFile};
use super::output::{Format, print_table};
use super::session::{Purpose, Session};
use crate::api::{BackendPool, BackendPoolSpec, Local};
use crate::dispatch::Referenced;
use crate::results::{Live, Table};
use crate::space::{Inputs, Invalid, config_map_refs, steps};
use crate::status::Progress;
use crate::store::{Definition, Expansion, Location, Store};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: manifest::Args,
    /// The store for results: a directory, or s3://BUCKET/PREFIX. If it has a Sweep of the same name, that is resumed.
    #[arg(long, value_name = "STORE", default_value_t)]
    store: Location,
    /// The format of the results, which have a row for each task. Default: table on a terminal, and otherwise csv.
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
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
        let inputs = Inputs { config_maps, ..Inputs::default() };
        let expansion =
            Expansion { records, sweep: name, earlier: None, read_all: false, uploads: &mut BTreeSet::new() };
        expansion.run(Definition::new(String::new(), spec.clone(), inputs, None)).await?.map_err(refuse)?;
    }
    Ok(())
}

/// Chooses where tasks run if no pool is given. That is beside the results, unless that path is not a single line of
/// UTF-8, as a pool's `workDir` must be.
fn work_dir(store: &Location) -> anyhow::Result<String> {
    let beside = std::path::absolute(store.dir().unwrap_or(".sweepgrid".as_ref()).join("work"))?;
    let at_home =
        std::env::home_dir().filter(|home| home.is_absolute() && home.is_dir()).map(|home| home.join(".sweepgrid"));
    let choices = [beside].into_iter().chain(at_home).chain([std::env::temp_dir()]);
    let mut as_text = choices.filter_map(|dir| dir.into_os_string().into_string().ok());
    Ok(as_text.find(|dir| !dir.contains(char::is_control)).unwrap_or("/tmp".into()))
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut manifests = args.files.read()?;
    settle_pools(&mut manifests, work_dir(&args.store)?)?;
    manifests.check_logins()?;
    let store = Store::create(&args.store).await?;
    let name = manifests.sweep.name.clone();
    check_inputs(&manifests, &store).await?;

    let mut session = Session::start(&store, name.clone(), &manifests).await?;
    session.apply(manifests.sweep.spec, Purpose::Run);
    let ended = session.work().await;
    let invalid = session.is_invalid();
    let display = session.end(ended.is_none()).await?;
    display.finish(ended.as_ref().map_or(&[], |(view, _)| &view.failures));
    let (view, failure) = ended.context("interrupted; run it again to resume")?;
    let live = Live { stopped: matches!(view.progress, Progress::Stopped(_)), ..Live::default() };
    let records = store.namespace(&manifests.namespace);
    let table = Table::read(&records, &name, None, None, live).await?;
    let stored = match &table {
        Some(table) => table.count_intact_successes(&records, &name).await?,
        None => 0,
    };
    if stored < view.tasks.succeeded.unsigned_abs() && failure.is_none() {
        bail!(
            "{} tasks succeeded, but the store {} has complete results for only {stored} of them; a part of it was \
             removed while this ran, so run it again",
            view.tasks.succeeded,
            store.location
        );
    }
    if let Some(table) = table.filter(|_| view.tasks.succeeded + view.tasks.failed > 0) {
        let printed = print_table(args.output.unwrap_or_else(Format::for_stdout), table);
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
