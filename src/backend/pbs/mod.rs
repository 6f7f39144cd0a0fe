//! Runs jobs on OpenPBS and PBS Professional, through `qsub`, `qstat`, `qselect` and `qdel`.

mod answers;
mod request;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::agent::Paths;
use super::frontend::Frontend;
use super::job_script::JobVariables;
use super::scheduler::{
    Argv, JobStatus, SSH_TO_NODE, Scheduler, SubmitAnswer, shared_files_capabilities, to_argv, walltime_text,
};
use super::{Bundle, ConnectParams, JobManager, Kind};
use crate::api::BackendPoolSpec;
use crate::engine::{Capabilities, PoolParams, Spanning};
use crate::fault::Fault;
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::space::Invalid;
use crate::wire::call::Ran;
use crate::wire::job_spec::NodeAccess;

pub struct Pbs;

/// Describes the jobs in its arguments. Ended ones need `-x`, which a server that keeps no history refuses. The statuses 35
/// and 153 say that some job has ended, or is forgotten.
const QSTAT: &str = r#"server=$(qstat -B -f) || exit
case $server in *'job_history_enable = True'*) history=-x ;; *) history= ;; esac
[ $# = 0 ] || qstat -f -w -t $history "$@" || case $? in 35 | 153) ;; *) exit 1 ;; esac"#;

impl Kind for Pbs {
    fn name(&self) -> &'static str {
        "pbs"
    }

    fn is_named_in(&self, spec: &BackendPoolSpec) -> bool {
        spec.pbs.is_some()
    }

    fn capabilities(&self) -> Capabilities {
        shared_files_capabilities(Line { per_job: 0.1, base: 10.0 })
    }

    fn check(&self, spec: &BackendPoolSpec, params: &mut PoolParams) -> Result<(), Invalid> {
        params.spanning = Spanning::Freely;
        request::check(&spec.pbs.clone().unwrap_or_default())
    }

    fn connect(&'static self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(Frontend::new(self, params)?))
    }
}

impl Scheduler for Pbs {
    /// Torque has commands of the same names, and they fail here.
    fn probe_commands(&self, _: &Paths) -> Vec<Argv> {
        vec![to_argv(["qstat", "-B", "-f", "-w"])]
    }

    fn largest_array(&self, probe_output: &str) -> Option<u32> {
        let limit = probe_output.lines().find_map(|line| line.trim().strip_prefix("max_array_size = "))?;
        Some(limit.parse::<u32>().ok()?.max(1))
    }

    fn job_variables(&self, intent: &Intent) -> JobVariables {
        JobVariables {
            number: "${PBS_ARRAY_INDEX:-0}".into(),
            walltime: walltime_text(intent),
            node: "$(uname -n)",
            cpus: "$NCPUS",
            started: String::new(),
        }
    }

    /// `pbs_tmrsh` is of no use here, since it gives its program no stdin.
    fn node_access(&self, _: &Bundle<'_>) -> NodeAccess {
        NodeAccess {
            list: r#"cat "$PBS_NODEFILE""#.into(),
            remote_shells: vec![SSH_TO_NODE.into()],
            starts_ranks: false,
        }
    }

    fn submit_command(&self, paths: &Paths, bundle: &Bundle<'_>) -> Argv {
        request::qsub(&paths.shard(&bundle.intent.shard), bundle)
    }

    fn submit_file(&self, paths: &Paths, bundle: &Bundle<'_>, _: &str) -> Option<(&'static str, String)> {
        Some((request::SCRIPT, request::script(&paths.shard(&bundle.intent.shard))))
    }

    fn parse_submit(&self, intent: &Intent, ran: &Ran) -> SubmitAnswer {
        match (ran.code, answers::members(&ran.stdout, intent.packs.len())) {
            (Some(0), Some(ids)) => SubmitAnswer::Accepted(ids),
            (Some(1..), None) => answers::refusal(&ran.stderr),
            _ => SubmitAnswer::Unclear,
        }
    }

    fn remedy(&self, refusal: &str) -> Option<&'static str> {
        answers::remedy(refusal)
    }

    /// A job that has ended is not found here. We still follow it, by its claim and its journal.
    fn find_command(&self, _: &Paths, intent: &Intent, _: &str) -> Argv {
        to_argv(["qselect", "-N", &intent.shard])
    }

    fn parse_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String> {
        let ids = answers::members(stdout, intent.packs.len());
        Ok(ids.map_or(vec![None; intent.packs.len()], |ids| ids.into_iter().map(Some).collect()))
    }

    fn status_command(&self, _: &Paths, ids: &[JobId]) -> Argv {
        let submitted: BTreeSet<_> = ids.iter().map(|id| answers::submitted_as(id)).collect();
        to_argv(["sh", "-c", QSTAT, "qstat"]).into_iter().chain(submitted).collect()
    }

    fn parse_states(&self, ids: &[JobId], stdout: &str) -> Result<HashMap<JobId, JobStatus>, String> {
        let listing = answers::Listing::new(stdout);
        Ok(ids.iter().filter_map(|id| Some((id.clone(), listing.status(id)?))).collect())
    }

    fn cancel_command(&self, _: &Paths, ids: &[JobId]) -> Argv {
        to_argv(["qdel"].into_iter().chain(ids.iter().map(|id| &**id)))
    }
}

#[cfg(test)]
pub mod tests {
    use super::super::scheduler::tests::{intent, ran};
    use super::*;
    use crate::engine::{Cause, SchedulerState};
    use crate::fault::FaultKind;

    /// What OpenPBS 23.06 has printed for `qstat -f -w -t -x`, with most attributes left out.
    pub const LISTING: &str = include_str!("qstat.txt");

    #[test]
    fn each_job_has_its_state_and_the_cause_of_its_wait_or_its_end() {
        use SchedulerState::{Alive, Ended, Suspended};
        let ids = ["10[0]", "10[1]", "10[2]", "10[3]", "11", "12", "13[1]", "14", "15", "99"];
        let ids = ids.map(|id| JobId::from(format!("{id}.pbs0")));
        let states = Pbs.parse_states(&ids, LISTING).unwrap();
        let read =
            |it: &JobStatus| (it.state, it.reason.as_ref().map(|it| it.cause), it.fault.as_ref().map(|it| it.kind));
        let expected = [
            Some((Ended, None, None)),
            Some((Ended, Some(Cause::Site), None)),
            Some((Alive, None, None)),
            Some((Suspended, None, None)),
            Some((Alive, None, Some(FaultKind::CannotStart))),
            Some((Ended, Some(Cause::Walltime), None)),
            Some((Alive, Some(Cause::Unknown), None)),
            Some((Ended, Some(Cause::Memory), None)),
            Some((Alive, Some(Cause::Unknown), None)),
            None,
        ];
        assert_eq!(ids.map(|id| states.get(&id).map(read)), expected);
    }

    #[test]
    fn an_array_is_asked_about_as_a_whole() {
        let paths = Paths { dir: "/w".into(), helper: "/w/runner".into(), runner_path: None };
        let argv = Pbs.status_command(&paths, &["7[0].a.org", "7[1].a.org", "8.a.org"].map(JobId::from));
        assert_eq!(argv[4..], ["7[].a.org", "8.a.org"]);
    }

    #[test]
    fn a_broken_exchange_is_no_refusal() {
        let ids = vec!["7[0].pbs0".into(), "7[1].pbs0".into()];
        let accepted = Pbs.parse_submit(&intent(), &ran(Some(0), "2 notices from the site\n7[].pbs0\n", ""));
        assert_eq!(accepted, SubmitAnswer::Accepted(ids));
        assert_eq!(Pbs.parse_submit(&intent(), &ran(Some(0), "7.pbs0\n", "")), SubmitAnswer::Unclear);
        assert_eq!(Pbs.parse_found(&intent(), ""), Ok(vec![None, None]));
        for (words, expected) in [
            ("qsub: Unknown queue", SubmitAnswer::Refused),
            ("qsub: would exceed queue workq's per-user limit", SubmitAnswer::TooMany),
            ("qsub: Maximum number of jobs for user sweeper already in complex", SubmitAnswer::TooMany),
            ("Connection refused\nqsub: cannot connect to server pbs0 (errno=15010)", SubmitAnswer::Unclear),
            ("qsub: End of File", SubmitAnswer::Unclear),
            ("Segmentation fault", SubmitAnswer::Unclear),
        ] {
            assert_eq!(Pbs.parse_submit(&intent(), &ran(Some(170), "", words)), expected, "{words}");
        }
    }
}
