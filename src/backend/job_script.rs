//! The shell files that take a job from the scheduler, through the pool's `setup`, to the runner.

use super::faults::{last_words, says_full};
use crate::api::BackendPoolSpec;
use crate::fault::{Fault, FaultKind};
use crate::remote::quote;
use crate::wire::banner;
use crate::wire::layout::{JOB_SCRIPT, JobFile};

pub const SCRIPTS: [&str; 3] = [JOB_SCRIPT, "start.sh", "setup"];
pub const SETUP_STEP: &str = "spec.setup";
const RUNNER_STEP: &str = "the runner's check (a node of another architecture needs spec.runnerPath)";

/// Each fact is shell text, to be put between double quotes.
pub struct JobFacts {
    pub number: String,
    /// In seconds, or empty.
    pub walltime: String,
    pub node: &'static str,
}

pub struct JobScript<'a> {
    pub pool: &'a BackendPoolSpec,
    /// Shell words for the job's directory, and for the runner.
    pub dir: String,
    pub runner: String,
    pub facts: JobFacts,
    /// Whether `setup` runs in a login shell, which is where sites define `module`.
    pub login: bool,
}

impl JobScript<'_> {
    pub fn files(&self) -> Vec<(String, Vec<u8>)> {
        let Self { dir, runner, facts: JobFacts { number, walltime, node }, .. } = self;
        let (console, fault, banner) = (JobFile::Console.extension(), JobFile::Fault.extension(), quote(&banner()));
        let setup = self.pool.setup.as_deref().unwrap_or_default();
        let login = if self.login && !setup.is_empty() { " -l" } else { "" };
        // The job's facts travel as arguments, since a login script may reset the environment.
        let job = format!(
            r#"set -- {dir} "{number}" "$(date +%s)" "{walltime}" "{node}"
exec >>"$1/$2.{console}" 2>&1
export PATH HOME="${{HOME:-$1}}"
cd 2>/dev/null || cd /
if command -v bash >/dev/null; then exec bash{login} "$1/start.sh" "$@"; else exec sh{login} "$1/start.sh" "$@"; fi
"#
        );
        let exports = self.pool.env.iter().flatten().map(|variable| {
            format!("export {}={}\n", variable.name, quote(variable.value.as_deref().unwrap_or_default()))
        });
        let start = format!(
            r#"sweepgrid_dir=$1 sweepgrid_job=$2 sweepgrid_started=$3 sweepgrid_walltime=$4 sweepgrid_node=$5
sweepgrid_step={SETUP_STEP}
sweepgrid_failed() {{
  echo "$sweepgrid_step ended with status $1" || :
  echo "$sweepgrid_node" >"$sweepgrid_dir/$sweepgrid_job.{fault}"
}}
trap 'sweepgrid_failed $?' EXIT
trap 'trap - EXIT; exit' HUP INT TERM
{exports}set -e --
. "$sweepgrid_dir/setup" </dev/null
sweepgrid_step="{RUNNER_STEP}"
test "$({runner} --version)" = {banner}
exec {runner} job "$sweepgrid_dir" "$sweepgrid_job" "$sweepgrid_started" "$sweepgrid_walltime" "$sweepgrid_node"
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

/// From the end of what a job printed, if it failed outside of its tasks.
pub fn job_fault(printed: &str) -> Option<Fault> {
    let kind = match printed {
        _ if says_full(printed) => FaultKind::DiskFull,
        _ if printed.contains(&format!("{SETUP_STEP} ended with")) => FaultKind::SetupFailed,
        _ if printed.contains(RUNNER_STEP) => FaultKind::WrongRunner,
        _ => FaultKind::JobsFail,
    };
    let words = Some(last_words(printed)).filter(|words| !words.is_empty())?;
    Some(Fault::new(kind, format!("a job failed outside of its tasks: {words}")))
}
