//! `sweepgrid calibrate`: the experiment of section 3.2 of Glatard, Montagnat and Pennec.
//!
//! A calibration is an ordinary Sweep with one sleeping task in each job, whose `maxParallel` is raised step by step.
//! So it keeps to the pool's limits, needs only the right to write Sweeps, and is cleaned up as any Sweep is.

mod in_cluster;
mod offline;

use anyhow::{Context, bail};
use serde_json::json;

use super::output::{Style, report, time};
use super::{BadInput, store_args};
use crate::api::{BackendPoolSpec, Duration, ModelStatus, SweepSpec};
use crate::text::counted;

/// How many different numbers of jobs in flight are measured.
const LEVELS: u32 = 5;
/// The level with n jobs in flight runs `ROUNDS * n` jobs.
const ROUNDS: u32 = 3;
const DEFAULT_JOBS: u32 = 32;
/// How many times the staging of data is timed, as in the paper's section 4.
const TRANSFERS: u32 = 5;
const SIZES: std::ops::RangeInclusive<f64> = 1_048_576.0..=268_435_456.0;

#[derive(clap::Args)]
pub struct Args {
    /// The name of the BackendPool.
    pool: String,
    /// The most jobs to have queued or running at once. Default: 32, or fewer if the pool's limits are lower.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(3..=10_000))]
    jobs: Option<u32>,
    /// How long each job sleeps.
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = seconds)]
    sleep: f64,
    /// Also measure how long it takes to copy this much data to the site, such as 8Mi or 50MB.
    #[arg(long, value_name = "QUANTITY", value_parser = size)]
    size: Option<u64>,
    /// Say how many jobs and how much CPU time would be used, and submit nothing.
    #[arg(long, conflicts_with = "output")]
    dry_run: bool,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    store_args: store_args::Args,
}

fn seconds(text: &str) -> Result<f64, String> {
    Duration(text.into()).seconds()
}

fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.to_lowercase().replace([' ', 'b'], "");
    let units =
        [("ki", 1024.0), ("mi", 1_048_576.0), ("gi", 1_073_741_824.0), ("k", 1e3), ("m", 1e6), ("g", 1e9), ("", 1.0)];
    let bytes = units.into_iter().find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale));
    bytes.filter(|bytes| SIZES.contains(bytes)).map(|bytes| bytes as u64).ok_or("give a size from 1Mi to 256Mi")
}

/// One edit of the Sweep, which is run to its end.
struct Step {
    title: String,
    spec: SweepSpec,
    padding_bytes: u64,
}

/// Plans the steps, and tells the user what they will consume. Returns no steps in a dry run.
fn steps(args: &Args, pool: &BackendPoolSpec) -> anyhow::Result<Vec<Step>> {
    let refuse = |problem: String| BadInput(format!("BackendPool {}: {problem}", args.pool));
    let params = crate::backend::check(&args.pool.as_str().into(), pool, crate::cloud::Allowed::ALL)
        .map_err(|invalid| refuse(invalid.to_string()))?
        .params;
    let width = params.width(std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32));
    let most = args.jobs.unwrap_or(DEFAULT_JOBS).min(width.jobs).min(width.cpu);
    if params.model_is_fixed {
        bail!(refuse("spec.model.mode: is Fixed, so the pool would not keep the result; set it to Learn".into()));
    }
    if params.workers.is_some() {
        let problem = "spec.workers: a pool with workers cannot be calibrated, because its policy decides how many \
                       jobs are in flight; it is measured while it runs Sweeps";
        bail!(refuse(problem.into()));
    }
    if most < 3 {
        let allowed = counted(most, "job");
        bail!(refuse(format!(
            "spec.limits: allow only {allowed} in flight, but a calibration needs at least 3; raise jobs and cpu"
        )));
    }
    let mut levels: Vec<_> = (0..LEVELS).map(|level| 1 + (most - 1) * level / (LEVELS - 1)).collect();
    levels.dedup();
    let held = levels.iter().map(|n| (format!("measuring with {} in flight", counted(n, "job")), *n, ROUNDS * n, 0));
    let staged = args.size.map(|bytes| (format!("staging {bytes} bytes {TRANSFERS} times"), 1, TRANSFERS, bytes));
    let mut steps = Vec::new();
    let mut jobs = 0;
    for (title, in_flight, more_jobs, padding_bytes) in held.chain(staged) {
        jobs += more_jobs;
        let spec = json!({
            "parameters": [{"name": "job", "range": {"from": 1, "to": jobs}}],
            "task": {
                "command": ["sleep", args.sleep.to_string()],
                "expectedDuration": time(args.sleep.max(0.001)),
                "retries": 0,
            },
            "pools": [args.pool],
            "maxParallel": in_flight,
            "maxFailures": 0,
            "placement": {"tasksPerJob": 1},
            "onDelete": "DeleteResults",
        });
        steps.push(Step { title, spec: serde_json::from_value(spec)?, padding_bytes });
    }
    let levels = levels.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
    stderr_line!(
        "This submits {jobs} jobs of one CPU to pool {}, holding {levels} in flight. Each sleeps for {}: {} of CPU time in all.",
        args.pool,
        time(args.sleep),
        time(args.sleep * f64::from(jobs))
    );
    if let Some(bytes) = args.size {
        stderr_line!("It also stages {} bytes, and removes them.", bytes * u64::from(TRANSFERS));
    }
    Ok(if args.dry_run { Vec::new() } else { steps })
}

fn print(args: &Args, model: &ModelStatus) -> anyhow::Result<()> {
    let ModelStatus { per_job, base, iqr, samples, .. } = model;
    let in_queue = model
        .per_job_in_queue
        .as_ref()
        .context("the number of jobs in flight did not vary, so the delay per job cannot be estimated")?;
    let staging = args.size.zip(model.staging_bytes_per_second).map(|(bytes, rate)| (rate, bytes as f64 / rate as f64));
    let mut text = format!(
        "A (perJob)             {per_job}\nA without submission   {in_queue}\nB (base)               {base}\nIQR                    {iqr}\n"
    );
    if let Some((rate, seconds)) = staging {
        text += &format!("staging                {}, at {:.1} MB/s\n", time(seconds), rate as f64 / 1e6);
    }
    text += &format!("from {samples} jobs; pool {} keeps this model", args.pool);
    let [per_job, in_queue, base, iqr] = [per_job, in_queue, base, iqr].map(|duration| duration.seconds().ok());
    let json = json!({
        "perJob": per_job, "perJobInQueue": in_queue, "base": base, "iqr": iqr, "samples": samples,
        "stagingBytesPerSecond": staging.map(|(rate, _)| rate),
        "stagingSeconds": staging.map(|(_, seconds)| seconds),
    });
    Ok(report(args.output, &json, &text)?)
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let model =
        if args.store_args.is_offline() { offline::calibrate(&args).await } else { in_cluster::calibrate(&args).await };
    match model? {
        Some(model) => print(&args, &model),
        None => Ok(()),
    }
}

/// Each pool has one fixed name for its calibration's Sweep, so that two calibrations cannot run at once.
fn sweep_name(pool: &str) -> String {
    format!("calibrate-{pool:.200}").trim_end_matches(['-', '.']).into()
}
