//! The placement benchmark: every kind of work in every world, against every rival.

mod plot;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, anyhow};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;

use crate::cli::output::time;
use crate::cli::{job_log, manifest, simulate};
use crate::model::median;
use crate::sim::{Contest, RIVALS, RunTime, Scenario, Setting, Summary, Work, geometric_mean};
use crate::space::{Inputs, StepGraph};

#[derive(clap::Args)]
pub struct Args {
    /// The directory with work.yaml and worlds/.
    dir: PathBuf,
    /// The LPC-EGEE 2004 log. Without it, the world that replays it is left out.
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// A CSV of real run times, with the columns bag, task and run_s. Without it, the bags are left out.
    #[arg(long, value_name = "FILE")]
    bags: Option<PathBuf>,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    #[arg(long, default_value_t = 1000)]
    first_seed: u64,
    /// Only the cases whose WORLD/WORK holds this text.
    #[arg(long, default_value = "")]
    only: String,
    /// Write the ratios as an SVG.
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Drawn {
    tasks: u32,
    run_time: RunTime,
}

/// The measurements of one kind of work in one world. Each time is a geometric mean over the seeds.
struct Case {
    world: String,
    work: String,
    bound: f64,
    rivals: [Setting; 4],
    /// The engine's time when it has measured the pools before, and the Sweep gives its expected run time.
    warm: f64,
    /// The engine's time when it has neither measurements nor an expected run time.
    cold: f64,
    /// The time of a warm run with `duplicateStragglers`.
    copying: f64,
    /// The errors of the forecasts made a quarter of the way through: first of the warm runs, then of the cold runs. A
    /// run with no forecast has `f64::MAX`.
    forecast_errors: [Vec<f64>; 2],
}

impl Case {
    fn best(&self) -> f64 {
        self.rivals.iter().map(|rival| rival.time).fold(f64::INFINITY, f64::min)
    }
}

fn works(args: &Args) -> anyhow::Result<Vec<(String, Work)>> {
    let file = args.dir.join("work.yaml");
    let drawn = manifest::document(&file).map_err(|problem| anyhow!("{}: {problem}", file.display()))?;
    let drawn: IndexMap<String, Drawn> = manifest::own_format("", drawn)?;
    let mut bags = IndexMap::<String, Vec<f64>>::new();
    if let Some(file) = &args.bags {
        for row in csv::Reader::from_path(file).with_context(|| file.display().to_string())?.into_deserialize() {
            let (bag, _, seconds): (String, String, f64) = row?;
            bags.entry(bag).or_default().push(seconds);
        }
    }
    let drawn = drawn.into_iter().map(|(name, Drawn { tasks, run_time })| (name, Work::Drawn { tasks, run_time }));
    Ok(drawn.chain(bags.into_iter().map(|(name, times)| (name, Work::Bag(times)))).collect())
}

fn scenarios(args: &Args) -> anyhow::Result<Vec<(String, String, Scenario)>> {
    let works = works(args)?;
    let log = match &args.log {
        Some(path) => job_log::read(path, None)?,
        None => Vec::new(),
    };
    let mut files =
        args.dir.join("worlds").read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let mut scenarios = Vec::new();
    for file in files {
        let world = file.file_stem().map(Path::new).unwrap_or(&file).display().to_string();
        let manifests = manifest::Args { filenames: vec![file], sweep: None, namespace: None }.read_pools()?;
        if log.is_empty() && simulate::replays_log(&manifests) {
            stderr_line!("the world {world} is left out, because it needs --log");
            continue;
        }
        for (name, work) in works.iter().filter(|(name, _)| format!("{world}/{name}").contains(&args.only)) {
            let scenario = simulate::scenario(&manifests, work.clone(), &log)?;
            scenarios.push((world.clone(), name.clone(), scenario));
        }
    }
    Ok(scenarios)
}

fn measure(args: &Args, (world, work, scenario): (String, String, Scenario)) -> anyhow::Result<Case> {
    let (tasks, usual) = match &scenario.work {
        Work::Drawn { tasks, run_time } => (*tasks as usize, run_time.median.0),
        Work::Steps(_) => anyhow::bail!("{work}: the rivals know no steps"),
        Work::Bag(times) => (times.len(), times.iter().sum::<f64>() / times.len() as f64),
    };
    let plan = |expected: Option<f64>, copies: bool| {
        let placement = json!({"duplicateStragglers": copies});
        let task = json!({"script": "true", "expectedDuration": expected.map(time)});
        let spec = json!({"parameters": [{"name": "i", "range": {"from": 1, "to": tasks}}], "task": task, "placement": placement});
        anyhow::Ok(Arc::new(StepGraph::new(&serde_json::from_value(spec)?, &Inputs::default())?))
    };
    let contest = Contest::new(&scenario, args.first_seed..args.first_seed + args.seeds);
    let hinted = plan(Some(usual), false)?;
    let cold = contest.cold(&plan(None, false)?);
    let models = contest.models(&hinted);
    let warm = contest.warm(&hinted, &models);
    let copying = contest.warm(&plan(Some(usual), true)?, &models);
    anyhow::ensure!(
        warm.iter().chain(&cold).all(|run| run.truth.repeats == 0 && run.leftovers == 0),
        "{world}/{work}: a task ran twice, or a job was left"
    );
    let error = |run: &Summary| run.sweeps[0].forecast_error(0.25).unwrap_or(f64::MAX);
    let forecast_errors = [&warm, &cold].map(|runs| runs.iter().map(error).collect());
    let [warm, cold, copying] = [warm, cold, copying].map(|runs| contest.time(&runs));
    let bound = contest.bound();
    let rivals = contest.rivals();
    Ok(Case { world, work, bound, rivals, warm, cold, copying, forecast_errors })
}

fn median_error<'a>(errors: impl IntoIterator<Item = &'a f64>) -> String {
    let error = median(errors.into_iter().copied());
    if error < 1e9 { format!("{:.0}%", 100.0 * error) } else { "none".into() }
}

fn print_cases(out: &mut impl Write, cases: &[Case]) -> io::Result<()> {
    writeln!(out, "| World | Work | Lower bound | {} | Warm | Cold | Copying | Forecast |", RIVALS.join(" | "))?;
    writeln!(out, "|{}", "---|".repeat(7 + RIVALS.len()))?;
    for case in cases {
        let rivals = case
            .rivals
            .map(|rival| format!("{}{}", if rival.cut_off { "over " } else { "" }, time(rival.time)))
            .join(" | ");
        let ours = [case.warm, case.cold, case.copying]
            .map(|ours| format!("{} ({:.2})", time(ours), ours / case.best()))
            .join(" | ");
        let errors = case.forecast_errors.each_ref().map(median_error).join(", ");
        writeln!(out, "| {} | {} | {} | {rivals} | {ours} | {errors} |", case.world, case.work, time(case.bound))?;
    }
    Ok(())
}

fn print_means(out: &mut impl Write, cases: &[Case]) -> io::Result<()> {
    writeln!(out, "\n| Over {} cases | Warm | Cold | Copying | Lower bound |\n|---|---|---|---|---|", cases.len())?;
    let series: [fn(&Case) -> f64; 4] = [|case| case.warm, |case| case.cold, |case| case.copying, |case| case.bound];
    let mut row = |title: &str, other: &dyn Fn(&Case) -> f64| {
        let means = series
            .map(|time_of| format!("{:.2}", geometric_mean(cases.iter().map(|case| time_of(case) / other(case)))));
        writeln!(out, "| {title} | {} |", means.join(" | "))
    };
    row("to the best rival of each case", &Case::best)?;
    for (index, name) in RIVALS.iter().enumerate() {
        row(&format!("to {name}"), &|case| case.rivals[index].time)?;
    }
    row("to the lower bound", &|case| case.bound)?;
    let worst = series.map(|time_of| {
        let ratios = cases.iter().map(|case| (time_of(case) / case.best(), case));
        ratios
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(String::new(), |(ratio, case)| format!("{ratio:.2} ({}, {})", case.world, case.work))
    });
    writeln!(out, "| worst case, to its best rival | {} |", worst.join(" | "))?;

    writeln!(
        out,
        "\n| World | Warm / best rival | Cold / best rival | Forecast, warm | Forecast, cold |\n|---|---|---|---|---|"
    )?;
    for world in cases.chunk_by(|a, b| a.world == b.world) {
        let [warm, cold, ..] =
            series.map(|time_of| geometric_mean(world.iter().map(|case| time_of(case) / case.best())));
        let errors =
            [0, 1].map(|start| median_error(world.iter().flat_map(|case| &case.forecast_errors[start]))).join(" | ");
        writeln!(out, "| {} | {warm:.2} | {cold:.2} | {errors} |", world[0].world)?;
    }
    Ok(())
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let todo = Mutex::new(scenarios(args)?.into_iter().enumerate());
    let done = Mutex::new(Vec::new());
    let work = || {
        let next = || todo.lock().ok()?.next();
        while let Some((index, scenario)) = next() {
            let name = format!("{}/{}", scenario.0, scenario.1);
            let started = std::time::Instant::now();
            let case = measure(args, scenario);
            stderr_line!("{name} took {:.1?}", started.elapsed());
            if let Ok(mut done) = done.lock() {
                done.push((index, case));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let mut done = done.into_inner()?;
    done.sort_by_key(|(index, _)| *index);
    let cases = done.into_iter().map(|(_, case)| case).collect::<anyhow::Result<Vec<_>>>()?;
    print_cases(&mut io::stdout(), &cases)?;
    print_means(&mut io::stdout(), &cases)?;
    if let Some(file) = &args.plot {
        std::fs::write(file, plot::svg(&cases)).with_context(|| file.display().to_string())?;
    }
    Ok(())
}
