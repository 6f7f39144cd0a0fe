//! Calibrates a pool from a manifest, through a dispatch loop of our own.

use anyhow::{Context, bail};

use super::{Args, Step, steps, sweep_name};
use crate::api::ModelStatus;
use crate::cli::output::words;
use crate::cli::session::{Purpose, Session};
use crate::store::Store;

pub async fn calibrate(args: &Args) -> anyhow::Result<Option<ModelStatus>> {
    let (manifests, pool) = args.store_args.files(None).read_pool(&args.pool)?;
    let name = &args.pool.as_str().into();
    let steps = steps(args, &pool.spec)?;
    if steps.is_empty() {
        return Ok(None);
    }
    let store = Store::create(&args.store_args.store.clone().unwrap_or_default()).await?;
    let mut session = Session::start(&store, sweep_name(&args.pool).into(), &manifests).await?;
    let mut ended = None;
    for Step { title, spec, padding_bytes } in steps {
        session.display.tell(title);
        session.apply(spec, Purpose::Calibration(padding_bytes));
        ended = session.work().await;
        if ended.as_ref().is_none_or(|(_, failure)| failure.is_some()) {
            break;
        }
    }
    let model = session.snapshot().pools.get(name).map(|pool| pool.view.model.clone());
    let display = session.end(false).await?;
    display.finish(&ended.iter().flat_map(|(view, _)| &view.failures).flat_map(words::failure).collect::<Vec<_>>());
    let (_, failure) = ended.context("interrupted")?;
    match failure {
        Some(why) => bail!(why),
        None => Ok(model),
    }
}
