//! `sweepgrid fit`.

use std::path::PathBuf;

use encoding_rs::Encoding;

use super::output::{Style, report, time};
use super::{BadInput, job_log};
use crate::model::{Fitted, fit_log};
use crate::space::sheet::encoding_named;

#[derive(clap::Args)]
pub struct Args {
    /// The log: a CSV or the output of sacct with the columns submit, start and end, or a log in the Standard Workload
    /// Format. It may be gzipped. Give - to read stdin.
    file: PathBuf,
    /// Use only this user's jobs. With or without this flag, the jobs in flight are counted separately for each user.
    #[arg(long)]
    user: Option<String>,
    /// Use only the jobs of this partition.
    #[arg(long)]
    partition: Option<String>,
    /// The encoding of a file that is neither UTF-8 nor marked by a BOM, such as windows-1252.
    #[arg(long, value_name = "NAME", value_parser = encoding_named)]
    encoding: Option<&'static Encoding>,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let bad = |problem| BadInput(format!("{}: {problem}", args.file.display()));
    let mut jobs = job_log::read(&args.file, args.encoding)?;
    if let Some(user) = &args.user {
        jobs.retain(|job| job.user == job_log::id(user));
    }
    if let Some(partition) = &args.partition {
        jobs.retain(|job| job.partition == job_log::id(partition));
    }
    let mut filters = Vec::new();
    if let Some(user) = &args.user {
        filters.push(format!("the user {user}"));
    }
    if let Some(partition) = &args.partition {
        filters.push(format!("the partition {partition}"));
    }
    if jobs.is_empty() && !filters.is_empty() {
        return Err(bad(format!("no job has {}; a CSV needs a column of that name", filters.join(" and "))).into());
    }
    let fitted = fit_log(&jobs).map_err(bad)?;
    let Fitted { per_job, base, iqr, samples, users, most_in_flight } = fitted;
    let whose = if users > 1 { format!(" of {users} users") } else { String::new() };
    let [per_job, base, iqr] = [per_job, base, iqr].map(time);
    let text = format!(
        "A (perJob)  {per_job}\nB (base)    {base}\nIQR         {iqr}\nfrom {samples} jobs{whose}, with up to {most_in_flight} in flight\n\n\
         For a BackendPool's spec:\n  model: {{perJob: {per_job}, base: {base}}}"
    );
    Ok(report(args.output, &fitted, &text)?)
}
