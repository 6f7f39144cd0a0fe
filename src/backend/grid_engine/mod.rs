//! Runs jobs on Grid Engine, through `qsub`, `qstat` and `qdel`.

mod answers;
mod request;

use std::collections::HashMap;
use std::sync::Arc;

use super::agent::Paths;
use super::frontend::Frontend;
use super::job_script::JobVariables;
use super::scheduler::{
    Argv, JobStatus, SSH_TO_NODE, Scheduler, SubmitAnswer, shared_files_capabilities, to_argv, walltime_text,
};
use super::{Bundle, ConnectParams, JobManager, Kind};
use crate::api::{self, BackendPoolSpec};
use crate::engine::{Capabilities, Memory, PoolParams, SchedulerReason, Spanning};
use crate::fault::Fault;
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::space::Invalid;
use crate::wire::call::Ran;
use crate::wire::job_spec::NodeAccess;

pub struct GridEngine;

const NAME: &str = "Grid Engine";

/// Lists the user's jobs in every state, whatever a file of defaults says. qstat itself replaces `$user`.
fn qstat() -> Argv {
    to_argv(["qstat", "-xml", "-s", "a", "-u", "$user"])
}

/// Every job is a member of an array, whose indexes count from 1.
fn job_id(array: u64, index: u32) -> JobId {
    format!("{array}.{index}").into()
}

impl Kind for GridEngine {
    fn name(&self) -> &'static str {
        "gridEngine"
    }

    fn is_named_in(&self, spec: &BackendPoolSpec) -> bool {
        spec.grid_engine.is_some()
    }

    fn capabilities(&self) -> Capabilities {
        shared_files_capabilities(Line { per_job: 0.1, base: 10.0 })
    }

    fn check(&self, spec: &BackendPoolSpec, params: &mut PoolParams) -> Result<(), Invalid> {
        let options = spec.grid_engine.clone().unwrap_or_default();
        request::check(&options)?;
        let api::GridEngine { parallel_environment, multi_node, memory_resource, gpu_resource, .. } = options;
        if parallel_environment.is_none() {
            let field = "spec.gridEngine.parallelEnvironment";
            if params.cpu_per_job.is_some_and(|cpus| cpus > 1) && multi_node.is_none() {
                return Err(Invalid::new(
                    field,
                    "is missing, and a job of several CPUs needs one; `qconf -spl` lists them",
                ));
            }
            params.field_for_more_cpus = Some(field);
        }
        if gpu_resource.is_none() && params.gpu.or(params.gpu_per_job).is_some() {
            let problem = "is missing, and spec.limits offers GPUs; `qconf -sc` lists the site's resources";
            return Err(Invalid::new("spec.gridEngine.gpuResource", problem));
        }
        if memory_resource.is_none() {
            params.memory = Memory::UnknownPerCpu { manager: NAME, field: "spec.gridEngine.memoryResource" };
        }
        params.spanning = match multi_node {
            Some(environment) => Spanning::WithCpusPerNode(environment.slots_per_node.unsigned_abs()),
            None => Spanning::Needs("spec.gridEngine.multiNode"),
        };
        Ok(())
    }

    fn connect(&'static self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(Frontend::new(self, params)?))
    }
}

impl Scheduler for GridEngine {
    fn probe_commands(&self, _: &Paths) -> Vec<Argv> {
        vec![to_argv(["qconf", "-sconf"]), to_argv(["qconf", "-sc"])]
    }

    fn largest_array(&self, probe_output: &str) -> Option<u32> {
        let limit = probe_output.lines().find_map(|line| line.strip_prefix("max_aj_tasks"))?;
        // With 0 there is no limit.
        limit.trim().parse().ok().filter(|tasks| *tasks > 0)
    }

    fn job_variables(&self, intent: &Intent) -> JobVariables {
        JobVariables {
            number: request::JOB_NUMBER.into(),
            walltime: walltime_text(intent),
            node: "${HOSTNAME:-$(uname -n)}",
            cpus: "$((${NSLOTS:-1} / ${NHOSTS:-1}))",
            started: String::new(),
        }
    }

    fn node_access(&self, _: &Bundle<'_>) -> NodeAccess {
        NodeAccess {
            list: r#"[ -z "$PE_HOSTFILE" ] || cut -d ' ' -f 1 "$PE_HOSTFILE""#.into(),
            // A parallel environment without control_slaves refuses qrsh.
            remote_shells: vec![r#"qrsh -inherit "$1" "$2""#.into(), SSH_TO_NODE.into()],
            starts_ranks: false,
        }
    }

    fn obstacle(&self, bundle: &Bundle<'_>, probe_output: &str) -> Option<String> {
        request::surplus_gpus(bundle.pool.grid_engine.as_ref()?, bundle.intent, probe_output)
    }

    fn submit_file(&self, paths: &Paths, bundle: &Bundle<'_>, probe_output: &str) -> Option<(&'static str, String)> {
        Some((request::SCRIPT, request::script(&paths.shard(&bundle.intent.shard), bundle, probe_output)))
    }

    fn submit_command(&self, paths: &Paths, bundle: &Bundle<'_>) -> Argv {
        request::qsub(&paths.shard(&bundle.intent.shard), bundle)
    }

    fn parse_submit(&self, intent: &Intent, ran: &Ran) -> SubmitAnswer {
        // With -terse, qsub prints such as `7.1-4:1`.
        let array = ran.stdout.lines().find_map(|line| line.trim().split_once(".1-")?.0.parse::<u64>().ok());
        match (ran.code, array) {
            (Some(0), Some(array)) => {
                SubmitAnswer::Accepted((1..=intent.packs.len() as u32).map(|index| job_id(array, index)).collect())
            }
            (Some(1..), None) => answers::refusal(&format!("{}{}", ran.stdout, ran.stderr)),
            _ => SubmitAnswer::Unclear,
        }
    }

    fn remedy(&self, refusal: &str) -> Option<&'static str> {
        answers::remedy(refusal)
    }

    /// A job that has ended is not found here. We still follow it, by its claim and its journal.
    fn find_command(&self, _: &Paths, _: &Intent, _: &str) -> Argv {
        qstat()
    }

    fn parse_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String> {
        let name = request::job_name(intent);
        let array = answers::listed_jobs(stdout)?.into_iter().find(|job| job.name == name).map(|job| job.number);
        Ok((1..=intent.packs.len() as u32).map(|index| Some(job_id(array?, index))).collect())
    }

    fn status_command(&self, _: &Paths, _: &[JobId]) -> Argv {
        qstat()
    }

    fn parse_states(&self, ids: &[JobId], stdout: &str) -> Result<HashMap<JobId, JobStatus>, String> {
        let ours = answers::arrays_of(ids);
        let mut states = HashMap::new();
        for job in answers::listed_jobs(stdout)?.iter().filter(|job| ours.contains(&*job.number.to_string())) {
            states.extend(job.indexes().map(|index| (job_id(job.number, index), job.status())));
        }
        Ok(states)
    }

    fn explain_command(&self, ids: &[JobId]) -> Option<Argv> {
        Some(to_argv(["qstat", "-j", &Vec::from_iter(answers::arrays_of(ids)).join(",")]))
    }

    fn parse_reasons(&self, stdout: &str) -> HashMap<JobId, SchedulerReason> {
        answers::error_reasons(stdout).map(|(array, index, words)| (job_id(array, index), words.into())).collect()
    }

    fn cancel_command(&self, _: &Paths, ids: &[JobId]) -> Argv {
        to_argv(["qdel"].into_iter().chain(ids.iter().map(|id| &**id)))
    }
}

#[cfg(test)]
pub mod tests {
    use super::super::scheduler::tests::{intent, ran};
    use super::*;
    use crate::engine::SchedulerState;

    /// As Son of Grid Engine 8.1.9 prints it, with some elements left out.
    pub const LISTING: &str = r#"<?xml version='1.0'?>
<job_info  xmlns:xsd="qstat.xsd">
  <queue_info>
    <job_list state="running"><JB_job_number>4</JB_job_number><JB_name>s-1</JB_name><state>r</state><tasks>2</tasks></job_list>
    <job_list state="running"><JB_job_number>5</JB_job_number><JB_name>b</JB_name><state>S</state><tasks>1</tasks></job_list>
    <job_list state="running"><JB_job_number>6</JB_job_number><JB_name>the user's</JB_name><state>r</state></job_list>
  </queue_info>
  <job_info>
    <job_list state="pending"><JB_job_number>2</JB_job_number><JB_name>c</JB_name><state>Eqw</state><tasks>1-3:1</tasks></job_list>
    <job_list state="pending"><JB_job_number>3</JB_job_number><JB_name>d</JB_name><state>hqw</state><tasks>1-5:2,7,8</tasks></job_list>
  </job_info>
</job_info>"#;

    #[test]
    fn each_member_of_an_array_has_its_own_state_and_an_error_is_a_fault() {
        let states = GridEngine.parse_states(&["2.1", "3.1", "4.1", "5.1"].map(JobId::from), LISTING).unwrap();
        let mut ids: Vec<_> = states.keys().map(|id| &**id).collect();
        ids.sort();
        assert_eq!(ids, ["2.1", "2.2", "2.3", "3.1", "3.3", "3.5", "3.7", "3.8", "4.2", "5.1"]);
        let read = |id: &str| (states[&id.into()].state, states[&id.into()].fault.is_some());
        let (alive, suspended) = (SchedulerState::Alive, SchedulerState::Suspended);
        assert_eq!(
            ["2.3", "3.5", "4.2", "5.1"].map(read),
            [(alive, true), (alive, false), (alive, false), (suspended, false)]
        );
    }

    #[test]
    fn only_a_listing_can_say_that_there_is_no_job() {
        let empty = "<?xml version='1.0'?>\n<job_info><queue_info>\n</queue_info><job_info>\n</job_info></job_info>";
        assert_eq!(GridEngine.parse_found(&intent(), empty), Ok(vec![None, None]));
        let by_queue = LISTING
            .replace("<queue_info>", "<queue_info><Queue-List><name>a</name></Queue-List><Queue-List><name>b</name>")
            .replace("</queue_info>", "</Queue-List></queue_info>");
        for listing in [LISTING, &by_queue] {
            assert_eq!(GridEngine.parse_found(&intent(), listing), Ok(vec![Some("4.1".into()), Some("4.2".into())]));
        }
        for no_listing in
            ["", "<?xml version='1.0'?>\n<comunication_error><AN_status>11</AN_status></comunication_error>"]
        {
            assert!(GridEngine.parse_found(&intent(), no_listing).is_err());
        }
    }

    #[test]
    fn a_broken_exchange_is_no_refusal() {
        let accepted = SubmitAnswer::Accepted(vec!["7.1".into(), "7.2".into()]);
        assert_eq!(GridEngine.parse_submit(&intent(), &ran(Some(0), "a site's notice\n7.1-2:1\n", "")), accepted);
        for (words, expected) in [
            ("Unable to run job: error: no suitable queues", SubmitAnswer::Refused),
            ("qsub: Unknown option", SubmitAnswer::Refused),
            (
                "Unable to run job: job rejected: only 2 jobs are allowed per user (current job count: 2)",
                SubmitAnswer::TooMany,
            ),
            (
                "Unable to run job: failed receiving gdi request response for mid=1 (got syncron message receive timeout error)",
                SubmitAnswer::Unclear,
            ),
            (
                "Unable to run job: unable to send message to qmaster using port 6444 on host \"m\": got send error",
                SubmitAnswer::Unclear,
            ),
            ("Segmentation fault", SubmitAnswer::Unclear),
        ] {
            assert_eq!(GridEngine.parse_submit(&intent(), &ran(Some(1), "", words)), expected, "{words}");
        }
    }

    #[test]
    fn the_cause_of_an_error_is_read_for_each_member() {
        let details = "job_number:                 2\nerror reason          3:      01/01/2027 11:15:30 [1000:153]: error: can't chdir to /x: No such file\n";
        assert_eq!(GridEngine.parse_reasons(details)[&"2.3".into()].words, "error: can't chdir to /x: No such file");
    }
}
