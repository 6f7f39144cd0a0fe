//! The Standard Workload Format: a job on each line, as 18 numbers, with -1 for what is not known.

use crate::model::LoggedJob;

const FIELDS: usize = 18;

/// Returns the number of each line that should be a job, with its fields if it has the right form.
fn records(text: &str) -> impl Iterator<Item = (usize, Option<[f64; FIELDS]>)> {
    let fields = |line: &str| {
        let numbers = line.split_whitespace().map(|word| word.parse().ok().filter(|number: &f64| number.is_finite()));
        numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
    };
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with(';'));
    lines.map(move |(number, line)| (number, fields(line)))
}

pub fn is_swf(text: &str) -> bool {
    records(text).next().is_some_and(|(_, fields)| fields.is_some())
}

/// Reads the jobs that have a known wait. A job with no run time or no processor was cancelled in the queue.
pub fn jobs(text: &str) -> Result<Vec<LoggedJob>, String> {
    let mut jobs = Vec::new();
    for (number, fields) in records(text) {
        let [_, submit, wait, run, cpus, _, _, _, _, _, _, user, _, _, _, partition, _, _] =
            fields.ok_or_else(|| format!("line {number}: is not {FIELDS} numbers, as a job in an SWF log is"))?;
        let start = submit + wait;
        let started = run >= 0.0 && cpus != 0.0;
        let (end, cpus) = if started { (start + run, cpus.max(1.0) as u32) } else { (start, 0) };
        let job = LoggedJob { submit, start, end, started, cpus, user: user as i64, partition: partition as i64 };
        if submit >= 0.0 && wait >= 0.0 {
            jobs.push(job);
        }
    }
    Ok(jobs)
}
