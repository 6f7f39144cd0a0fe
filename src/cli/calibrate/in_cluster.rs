//! Calibrates a cluster's pool, through its operator.

use anyhow::Context;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{Args, Step, steps, sweep_name};
use crate::api::{CALIBRATION_ANNOTATION, ModelStatus};
use crate::cli::temporary_sweep::TemporarySweep;

async fn take_steps(temporary_sweep: &TemporarySweep, steps: Vec<Step>) -> anyhow::Result<()> {
    for Step { title, spec, padding_bytes } in steps {
        stderr_line!("{title}");
        let patch =
            json!({"metadata": {"annotations": {CALIBRATION_ANNOTATION: padding_bytes.to_string()}}, "spec": spec});
        let edited =
            temporary_sweep.sweeps.patch(&temporary_sweep.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        temporary_sweep.outcome(edited.metadata.generation).await??;
    }
    Ok(())
}

pub async fn calibrate(args: &Args) -> anyhow::Result<Option<ModelStatus>> {
    let (temporary_sweep, pool) =
        TemporarySweep::new(args.store_args.connect().await?, &args.pool, sweep_name(&args.pool)).await?;
    let steps = steps(args, &pool.spec)?;
    let Some(first) = steps.first().map(|first| first.spec.clone()) else { return Ok(None) };
    temporary_sweep
        .run(first, CALIBRATION_ANNOTATION, take_steps(&temporary_sweep, steps))
        .await
        .context("the calibration stopped")?;
    let model = temporary_sweep.pools.get(&args.pool).await?.status.and_then(|status| status.model);
    Ok(Some(model.context("the pool's status has no measured model")?))
}
