//! Writes the shell scripts that take a job from the scheduler, through the pool's `setup`, to the runner.

use super::faults::{ending_of, last_lines, says_disk_is_full};
use super::runners::{RUNNERS, remedy_for};
use crate::api::BackendPoolSpec;
use crate::fault::{Fault, FaultKind};
use crate::remote::quote;
use crate::wire::banner;
use crate::wire::layout::{JOB_SCRIPT, JobFile, NODES_FAILED, PREPARE_FAILED};

/// The scripts' names, in the order in which they run. The first chooses a shell, the second prepares the environment
/// and starts the runner, and the third is the pool's `setup`, which the second sources.
pub const SCRIPTS: [&str; 3] = [JOB_SCRIPT, "start.sh", "setup"];
/// How a job's output names the step at which it failed. [`job_fault`] looks for these names.
pub const SETUP_STEP: &str = "spec.setup";
const RUNNER_STEP: &str = "the check of the runner, which may be for another architecture than the node,";

/// How a running job learns about itself. Each field is shell text, which is put between double quotes.
pub struct JobVariables {
    /// The job's number in its shard, from 0.
    pub number: String,
    /// The job's walltime in seconds, or nothing if it has none.
    pub walltime: String,
    /// The name of the job's node, as the scheduler knows it.
    pub node: &'static str,
    /// How many CPUs the job has been given, or nothing if the scheduler does not say.
    pub cpus: &'static str,
    /// When the job's walltime began, in seconds since the Unix epoch, or nothing if that is when its script starts.
    pub started: String,
}

pub struct JobScript<'a> {
    pub pool: &'a BackendPoolSpec,
    /// A shell word for the directory that has the shard's files.
    pub dir: String,
    /// A shell word for the directory that has the staged runners.
    pub runners_dir: String,
    pub runner_path: Option<&'a str>,
    pub variables: JobVariables,
    /// Whether `setup` runs in a login shell, which is where sites define `module`.
    pub login: bool,
    /// Whether the scheduler ends a job at its walltime.
    pub is_ended_at_walltime: bool,
}

impl JobScript<'_> {
    /// The lines that end a paid job which has not reached its tasks within its walltime, since a budget covers no more.
    /// The runner keeps the walltime from the journal's first entry on. It is the same process as the script.
    fn timer(&self) -> String {
        if self.is_ended_at_walltime || self.pool.price.is_none() {
            return String::new();
        }
        let (journal, fault) = (JobFile::Journal.extension(), JobFile::Fault.extension());
        // The outer subshell makes the timer an orphan, so that a `wait` in `setup` does not wait for it.
        format!(
            r#"[ -z "$4" ] || (while sleep 1 && kill -0 $$ && [ ! -s "$1/$2.{journal}" ]; do
  [ $(($(date +%s) - $3)) -gt "$4" ] || continue
  echo "{SETUP_STEP}, the image and spec.task.prepare took longer than the job's walltime of $4 s; raise the pool's walltime or the Sweep's budget"
  echo "$5" >"$1/$2.{fault}"
  kill -s KILL -- -$$ || kill -s KILL $$
done 2>/dev/null &)"#
        )
    }

    /// The lines that set `$sweepgrid_runner`.
    fn choose_runner(&self) -> String {
        if let Some(path) = self.runner_path {
            return format!("sweepgrid_runner={}", quote(path));
        }
        let mut lines = "sweepgrid_architecture=$(uname -m)\ncase $sweepgrid_architecture in\n".to_string();
        for runner in RUNNERS.iter() {
            lines += &format!("  {}) sweepgrid_runner={}/{} ;;\n", runner.architecture, self.runners_dir, runner.file);
        }
        lines + &format!("  *) echo \"{}\"; exit 1 ;;\nesac", remedy_for("${sweepgrid_architecture}"))
    }

    /// The name and contents of each of the [`SCRIPTS`].
    pub fn files(&self) -> Vec<(String, Vec<u8>)> {
        let Self { dir, variables: JobVariables { number, walltime, node, cpus, started }, .. } = self;
        let (choose_runner, timer) = (self.choose_runner(), self.timer());
        let console = JobFile::Console.extension();
        let fault = JobFile::Fault.extension();
        let banner = quote(&banner());
        let setup = self.pool.setup.as_deref().unwrap_or_default();
        let login = if self.login && !setup.is_empty() { " -l" } else { "" };
        let launch = JobFile::Launch.extension();
        let note_launch =
            if self.pool.price.is_some() { format!(r#"echo "$3" >"$1/$2.{launch}""#) } else { String::new() };
        // The job's variables are passed on as arguments, since a login script may reset the environment.
        let job = format!(
            r#"started="{started}"
set -- {dir} "{number}" "${{started:-$(date +%s)}}" "{walltime}" "{node}" "{cpus}"
exec >>"$1/$2.{console}" 2>&1
{note_launch}
{timer}
export PATH HOME="${{HOME:-$1}}"
cd 2>/dev/null || cd /
if command -v bash >/dev/null; then exec bash{login} "$1/start.sh" "$@"; else exec sh{login} "$1/start.sh" "$@"; fi
"#
        );
        let exports = self.pool.env.iter().flatten().map(|variable| {
            format!("export {}={}\n", variable.name, quote(variable.value.as_deref().unwrap_or_default()))
        });
        let start = format!(
            r#"sweepgrid_dir=$1 sweepgrid_job=$2 sweepgrid_started=$3 sweepgrid_walltime=$4 sweepgrid_node=$5 sweepgrid_cpus=$6
sweepgrid_step={SETUP_STEP}
sweepgrid_failed() {{
  echo "$sweepgrid_step ended with status $1" || :
  echo "$sweepgrid_node" >"$sweepgrid_dir/$sweepgrid_job.{fault}"
}}
trap 'sweepgrid_failed $?' EXIT
trap 'trap - EXIT; exit' HUP INT TERM USR1 USR2 XCPU
{exports}set -e --
. "$sweepgrid_dir/setup" </dev/null
sweepgrid_step="{RUNNER_STEP}"
{choose_runner}
test "$("$sweepgrid_runner" --version)" = {banner}
exec "$sweepgrid_runner" job "$sweepgrid_dir" "$sweepgrid_job" "$sweepgrid_started" "$sweepgrid_walltime" "$sweepgrid_node" "$sweepgrid_cpus"
"#,
            exports = exports.collect::<String>()
        );
        SCRIPTS
            .into_iter()
            .zip([job, start, setup.into()])
            .map(|(name, text)| (name.into(), text.into_bytes()))
            .collect()
    }
}

/// How the fault of a failed `prepare` script introduces the end of its log.
pub const PREPARE_LOG: &str = "its log (see the option --prepare of `sweepgrid logs`)";

/// Makes a fault from the end of what a job printed, when it failed outside of its tasks. Empty output gives `None`.
pub fn job_fault(printed: &str) -> Option<Fault> {
    let ending = last_lines(printed);
    if ending.is_empty() {
        return None;
    }
    if let Some((log, status)) = printed.rsplit_once(PREPARE_FAILED) {
        let status = status.lines().next().unwrap_or_default();
        let message = format!("{PREPARE_FAILED}{status}, and {PREPARE_LOG} ends: {}", ending_of(log, " | "));
        return Some(Fault::new(FaultKind::PrepareFailed, message));
    }
    if let Some((_, why)) = printed.rsplit_once(NODES_FAILED) {
        return Some(Fault::new(FaultKind::RanksFailed, format!("{NODES_FAILED}{}", why.trim())));
    }
    let kind = if says_disk_is_full(printed) {
        FaultKind::DiskFull
    } else if printed.contains(&format!("{SETUP_STEP} ended with")) {
        FaultKind::SetupFailed
    } else if printed.contains(RUNNER_STEP) {
        FaultKind::WrongRunner
    } else {
        FaultKind::JobsFail
    };
    Some(Fault::new(kind, format!("a job failed outside of its tasks: {ending}")))
}
