//! Builds HTCondor's submit file and commands, and parses their output.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{AccessPoint, census};
use crate::api::{self, BackendPoolSpec};
use crate::backend::agent::Paths;
use crate::backend::frontend::Frontend;
use crate::backend::job_script::{JobVariables, SCRIPTS};
use crate::backend::runners::RUNNERS;
use crate::backend::scheduler::{
    Argv, JobStatus, QUERY_INTERVAL, Scheduler, SubmitAnswer, check_extras, to_argv, walltime_text,
};
use crate::backend::{Bundle, ConnectParams, JobManager, Kind};
use crate::engine::{Allocation, Capabilities, Files, Journal, PoolParams, SchedulerState};
use crate::fault::{Fault, FaultKind};
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::space::Invalid;
use crate::time::Span;
use crate::wire::call::{Ran, Reply};
use crate::wire::layout::{ITEMS, JOB_SCRIPT, JOB_SPEC, JobFile, stream};

pub struct HtCondor;

/// The reason that we give to `condor_rm`. It tells our own removals from other people's in a job's event log.
pub const OUR_REASON: &str = "sweepgrid no longer wants it";
const SUBMIT_FILE: &str = "submit";
/// A ClassAd expression for a job that has never started. NumShadowStarts is raised before a job is given a machine,
/// whereas NumJobStarts is raised late, and a crash can lose it.
const UNSTARTED: &str = "(MY.NumShadowStarts =?= undefined || MY.NumShadowStarts == 0)";
/// The submit commands that a pool may not give: we set them, or they would make a job run twice or outlive its end.
const RESERVED_COMMANDS: &str = "universe executable arguments initialdir initial_dir log input queue requirements rank hold \
    request_cpus request_gpus should_transfer_files when_to_transfer_output transfer_executable transfer_input_files \
    transfer_output_files transfer_output_remaps output_destination preserve_relative_paths max_retries retry_until \
    success_exit_code on_exit_remove periodic_remove periodic_release leave_in_queue max_idle max_materialize log_xml include";
/// The attributes of a [`JobAd`].
const ATTRIBUTES: &str =
    "ClusterId,ProcId,JobStatus,NumShadowStarts,ShadowBday,RemoteHost,HoldReason,HoldReasonCode,LastRejMatchReason";
// Values of the attribute JobStatus.
const IDLE: u8 = 1;
const COMPLETED: u8 = 4;
const HELD: u8 = 5;
const SUSPENDED: u8 = 7;
/// The HoldReasonCode of a hold by a person, who may release the job again.
const HELD_BY_HAND: u32 = 1;
/// The settings that a refusal for the number of jobs names.
const JOB_LIMITS: [&str; 3] = ["MAX_JOBS_PER_OWNER", "MAX_JOBS_PER_SUBMISSION", "MAX_JOBS_SUBMITTED"];
/// The setting for the memory of a job that asks for none.
const DEFAULT_MEMORY: &str = "JOB_DEFAULT_REQUESTMEMORY";

/// A job's ClassAd, as `condor_q` prints it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct JobAd {
    cluster_id: u64,
    proc_id: usize,
    job_status: u8,
    #[serde(default)]
    num_shadow_starts: u32,
    /// When the job's shadow started, in seconds since the Unix epoch.
    shadow_bday: Option<u64>,
    remote_host: Option<String>,
    hold_reason: Option<String>,
    hold_reason_code: Option<u32>,
    last_rej_match_reason: Option<String>,
}

impl JobAd {
    fn id(&self) -> JobId {
        format!("{}.{}", self.cluster_id, self.proc_id).into()
    }

    fn status(self) -> JobStatus {
        if self.num_shadow_starts == 0 {
            let hold_reason = self.hold_reason.filter(|_| self.job_status == HELD);
            if let Some(why) = hold_reason.as_ref().filter(|_| self.hold_reason_code == Some(HELD_BY_HAND)) {
                return JobStatus { reason: Some(format!("held {why}").into()), ..SchedulerState::Alive.into() };
            }
            let fault =
                hold_reason.map(|why| Fault::new(FaultKind::CannotStart, format!("HTCondor holds our jobs: {why}")));
            let reason = self.last_rej_match_reason.map(|why| why.trim().into());
            return JobStatus { fault, reason, ..SchedulerState::Alive.into() };
        }
        let machine = self.remote_host.as_deref().and_then(|slot| slot.rsplit('@').next()).unwrap_or_default();
        let started_ms = self.shadow_bday.map_or(u64::MAX, |seconds| seconds.saturating_mul(1000));
        let state = match self.job_status {
            COMPLETED => SchedulerState::Ended,
            SUSPENDED => SchedulerState::Suspended,
            _ => SchedulerState::Alive,
        };
        let requeued = matches!(self.job_status, IDLE | HELD);
        JobStatus { started: Some((started_ms, machine.into())), requeued, ..state.into() }
    }
}

/// Parses a JSON list of ClassAds. With no match, condor_q prints nothing.
pub(super) fn parse_ads<T: DeserializeOwned>(stdout: &str) -> Result<Vec<T>, String> {
    let text = stdout.trim();
    if text.is_empty() {
        return Ok(Vec::new());
    }
    serde_json::from_str(text).map_err(|error| format!("not the JSON that we expect: {error}"))
}

/// The site's id, which is the name of its directory.
fn site_id(paths: &Paths) -> &str {
    paths.dir.rsplit('/').next().unwrap_or_default()
}

fn condor_q(attribute: &str, value: &str) -> Argv {
    to_argv(["condor_q", "-json", "-attributes", ATTRIBUTES, "-constraint", &format!("{attribute} == \"{value}\"")])
}

/// A ClassAd expression for whether a job has one of these ids.
fn any_of(ids: &[JobId]) -> String {
    let mut clusters = BTreeMap::<&str, Vec<&str>>::new();
    for (cluster, job) in ids.iter().filter_map(|id| id.split_once('.')) {
        clusters.entry(cluster).or_default().push(job);
    }
    let mut terms = String::new();
    for (cluster, jobs) in clusters {
        terms += &format!("ClusterId == {cluster} && member(ProcId, {{{}}}) || ", jobs.join(","));
    }
    format!("({terms}false)")
}

/// Removes the jobs in `in_any_state`, and those in `if_unstarted` that have never started. The schedd tests and
/// removes in one transaction, so a job that has just been given a machine is left alone.
pub fn remove(in_any_state: &[JobId], if_unstarted: &[JobId]) -> Argv {
    let constraint = format!("{} || {UNSTARTED} && {}", any_of(in_any_state), any_of(if_unstarted));
    to_argv(["condor_rm", "-reason", OUR_REASON, "-constraint", &constraint])
}

/// Whether the schedd has handled a `condor_rm`. The exit status is not enough: it also fails when no job matches.
pub fn reached_the_queue(reply: Option<Reply>) -> bool {
    let Some(Reply::Ran(ran)) = reply else { return false };
    // "onnect" matches both "Connect" and "connect".
    let nothing_matched = ran.stderr.contains("matching constraint") && !ran.stderr.contains("onnect");
    ran.code == Some(0) || nothing_matched
}

/// Whether text would cut its line of the submit file short, or join the next line to it.
fn breaks_submit_file(text: &str) -> bool {
    text.contains('\0') || text.trim().ends_with('\\')
}

fn one_line(expression: String) -> String {
    expression.trim().replace(['\n', '\r'], " ")
}

/// The value of `requirements` in the submit file. `given` is the pool's own expression.
fn job_requirements(intent: &Intent, given: Option<String>) -> String {
    // HTCondor would run an evicted job again, with tasks that we have placed elsewhere by then.
    let mut terms = vec![UNSTARTED.to_string()];
    if let Some(given) = given {
        terms.push(format!("({})", one_line(given)));
    }
    for node in intent.avoided() {
        terms.push(format!("TARGET.Machine =!= \"{node}\""));
    }
    if !intent.workers.is_empty() {
        terms.push(census::is_one_of("TARGET.", &intent.workers));
    }
    terms.join(" && ")
}

impl Kind for HtCondor {
    fn name(&self) -> &'static str {
        "htcondor"
    }

    fn is_named_in(&self, spec: &BackendPoolSpec) -> bool {
        spec.htcondor.is_some()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            allocation: Allocation::Scheduler,
            // HTCondor's lease on a job lasts 40 minutes by default.
            journal: Journal::AtExit { lease: Span::from_secs(45.0 * 60.0) },
            files: Files::AtSite,
            needs_walltime: false,
            linger: Span::ZERO,
            file_lag: Span::ZERO,
            shortest_poll: Span::from_secs(2.0),
            longest_poll: Span::from_secs(30.0),
            query_interval: QUERY_INTERVAL,
            guessed_delay: Line { per_job: 0.2, base: 5.0 },
        }
    }

    fn refuses_workers(&self) -> Option<&'static str> {
        None
    }

    fn refuses_more_hosts(&self) -> Option<&'static str> {
        Some("each HTCondor access point has a queue of its own; make a pool for each")
    }

    fn check(&self, spec: &BackendPoolSpec, _: &mut PoolParams) -> Result<(), Invalid> {
        let api::HtCondor { requirements, rank, extra_commands } = spec.htcondor.clone().unwrap_or_default();
        for (field, expression) in [("requirements", requirements), ("rank", rank)] {
            if expression.as_deref().is_some_and(breaks_submit_file) {
                return Err(Invalid::new(format!("spec.htcondor.{field}"), "must be one ClassAd expression"));
            }
        }
        for (index, line) in extra_commands.iter().flatten().enumerate() {
            if breaks_submit_file(line) || line.trim().contains('\n') || !line.contains('=') {
                let field = format!("spec.htcondor.extraCommands[{index}]");
                return Err(Invalid::new(field, "must be one line, like accounting_group = physics"));
            }
        }
        let is_reserved = |line: &str| {
            let name = line.trim().split(['=', ' ', '\t', ':']).next().unwrap_or_default().to_lowercase();
            RESERVED_COMMANDS.split_whitespace().any(|reserved| reserved == name)
        };
        check_extras("spec.htcondor.extraCommands", extra_commands.as_ref(), is_reserved)
    }

    fn connect(&'static self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(AccessPoint { frontend: Frontend::new(self, params)? }))
    }
}

/// The memory of a job whose tasks ask for none: what each would get in a job of its own. It is a hard limit.
fn default_memory(intent: &Intent, extra_commands: &[String], probe_output: &str) -> Option<String> {
    let value_of = |line: &str, name: &str| {
        let (given, value) = line.split_once('=')?;
        given.trim().eq_ignore_ascii_case(name).then(|| value.trim().to_string())
    };
    if intent.slots == 1 || extra_commands.iter().any(|line| value_of(line, "request_memory").is_some()) {
        return None;
    }
    let default = probe_output.lines().find_map(|line| value_of(line, DEFAULT_MEMORY))?;
    // An expression may follow the job's own use already.
    Some((default.parse::<u64>().ok()?.saturating_mul(intent.slots.into())).to_string())
}

impl Scheduler for HtCondor {
    fn probe_commands(&self, paths: &Paths) -> Vec<Argv> {
        vec![self.status_command(paths, &[]), to_argv(["condor_config_val", "-dump", DEFAULT_MEMORY])]
    }

    fn remedy(&self, refusal: &str) -> Option<&'static str> {
        if refusal.contains("parse error") {
            Some("check spec.htcondor.requirements, rank and extraCommands")
        } else {
            refusal
                .contains("submit requirement")
                .then_some("add what the site asks for to spec.htcondor.extraCommands")
        }
    }

    fn job_variables(&self, intent: &Intent) -> JobVariables {
        let node = r#"$(sed -n 's/^Machine = .\(.*\).$/\1/p' "$_CONDOR_MACHINE_AD")"#;
        let cpus = r#"$(sed -n 's/^Cpus = //p' "$_CONDOR_MACHINE_AD")"#;
        JobVariables { number: "$1".into(), walltime: walltime_text(intent), node, cpus, started: String::new() }
    }

    /// The file names no output, so whatever files a job has made come back, and a missing one cannot get it held.
    fn submit_file(&self, paths: &Paths, bundle: &Bundle<'_>, probe_output: &str) -> Option<(&'static str, String)> {
        let api::HtCondor { requirements, rank, extra_commands } = bundle.pool.htcondor.clone().unwrap_or_default();
        let intent = bundle.intent;
        let request = intent.request();
        // The staged runners are transferred with the job. One at `runnerPath` is on the nodes already.
        let staged = RUNNERS.iter().filter(|_| paths.runner_path.is_none());
        let runner: String = staged.map(|runner| format!("../{},", runner.file)).collect();
        let default_memory = default_memory(intent, extra_commands.as_deref().unwrap_or_default(), probe_output);
        let commands = [
            ("executable", Some("/bin/sh".into())),
            ("transfer_executable", Some("false".into())),
            ("arguments", Some(format!("{JOB_SCRIPT} $(Process)"))),
            ("initialdir", Some(paths.shard(&intent.shard))),
            ("log", Some(format!("$(Process).{}", JobFile::Events.extension()))),
            ("should_transfer_files", Some("YES".into())),
            ("when_to_transfer_output", Some("ON_EXIT".into())),
            ("transfer_input_files", Some(format!("{},{JOB_SPEC},{runner}$(own)", SCRIPTS.join(",")))),
            ("request_cpus", Some(request.cpu.to_string())),
            ("request_memory", request.mebibytes().map(|size| size.to_string()).or(default_memory)),
            ("request_gpus", (request.gpu > 0).then(|| request.gpu.to_string())),
            ("requirements", Some(job_requirements(intent, requirements))),
            ("periodic_remove", Some(format!("JobStatus == {IDLE} && !{UNSTARTED}"))),
            ("rank", rank.map(one_line)),
            ("My.SweepgridSite", Some(format!("\"{}\"", site_id(paths)))),
            ("My.SweepgridWorkers", (!intent.workers.is_empty()).then(|| census::name_list(&intent.workers))),
            ("My.SweepgridShard", Some(format!("\"{}\"", intent.shard))),
        ];
        let mut lines = vec![format!("batch_name = {}", intent.shard), "notification = never".into()];
        lines.extend(extra_commands.into_iter().flatten());
        for (name, value) in commands {
            if let Some(value) = value {
                lines.push(format!("{name} = {value}"));
            }
        }
        // Each line of the list queues one job, and sets `$(own)` to that job's input files.
        lines.push("queue own from (".into());
        for (job, pack) in (0..).zip(&intent.packs) {
            let mut files = vec![JobFile::Pack.of(job)];
            files.extend(bundle.items(pack).iter().map(|item| format!("../{ITEMS}/{}", stream(&item.name))));
            lines.push(files.join(","));
        }
        lines.push(")\n".into());
        Some((SUBMIT_FILE, lines.join("\n")))
    }

    fn submit_command(&self, paths: &Paths, bundle: &Bundle<'_>) -> Argv {
        to_argv(["condor_submit", "-terse", &format!("{}/{SUBMIT_FILE}", paths.shard(&bundle.intent.shard))])
    }

    /// condor_submit exits with 1 whether or not the schedd has committed the jobs, so most failures are unclear.
    fn parse_submit(&self, intent: &Intent, ran: &Ran) -> SubmitAnswer {
        // With -terse, condor_submit prints the first and the last id, such as `12.0 - 12.3`.
        let cluster = ran.stdout.lines().find_map(|line| line.trim().split_once(".0 - ")?.0.parse::<u64>().ok());
        let ids = |cluster| (0..intent.packs.len()).map(|job| format!("{cluster}.{job}").into()).collect();
        match (ran.code, cluster) {
            (Some(0), Some(cluster)) => SubmitAnswer::Accepted(ids(cluster)),
            (Some(1), None) if JOB_LIMITS.iter().any(|limit| ran.stderr.contains(limit)) => SubmitAnswer::TooMany,
            _ => SubmitAnswer::Unclear,
        }
    }

    fn find_command(&self, _: &Paths, intent: &Intent, _: &str) -> Argv {
        condor_q("SweepgridShard", &intent.shard)
    }

    fn parse_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String> {
        let ads = parse_ads::<JobAd>(stdout)?;
        Ok((0..intent.packs.len()).map(|job| ads.iter().find(|ad| ad.proc_id == job).map(JobAd::id)).collect())
    }

    fn status_command(&self, paths: &Paths, _: &[JobId]) -> Argv {
        condor_q("SweepgridSite", site_id(paths))
    }

    fn parse_states(&self, _: &[JobId], stdout: &str) -> Result<HashMap<JobId, JobStatus>, String> {
        Ok(parse_ads::<JobAd>(stdout)?.into_iter().map(|ad| (ad.id(), ad.status())).collect())
    }

    fn cancel_command(&self, _: &Paths, ids: &[JobId]) -> Argv {
        remove(ids, &[])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backend::scheduler::tests::{intent, with_bundle};

    #[test]
    fn a_request_has_all_that_its_slots_need() {
        let pool =
            json!({"htcondor": {"requirements": "A ||\nB\n", "rank": "Mips", "extraCommands": ["+Project = \"x\""]}});
        let (_, file) = with_bundle(pool, |paths, bundle| HtCondor.submit_file(paths, bundle, "")).unwrap();
        for part in [
            "request_cpus = 8\nrequest_memory = 2048\nrequest_gpus = 2\n",
            " && (A || B) && TARGET.Machine =!= \"n7\"\n",
            "\nrank = Mips\n",
            "\n+Project = \"x\"\n",
        ] {
            assert!(file.contains(part), "{part} is not in {file}");
        }
    }

    #[test]
    fn each_slot_gets_the_memory_of_a_job_that_asks_for_none() {
        let (intent, probed) = (intent(), "# Parameters\nJOB_DEFAULT_REQUESTMEMORY = 128\n");
        assert_eq!(default_memory(&intent, &[], probed), Some("256".into()));
        assert_eq!(default_memory(&intent, &["Request_Memory = 1GB".into()], probed), None);
    }

    #[test]
    fn a_hold_by_hand_is_waited_out() {
        let ad = json!({"ClusterId": 1, "ProcId": 0, "JobStatus": 5, "HoldReason": "by root", "HoldReasonCode": 1});
        let status = HtCondor.parse_states(&[], &json!([ad]).to_string()).unwrap().remove(&"1.0".into()).unwrap();
        assert_eq!((status.fault, status.reason), (None, Some("held by root".into())));
    }

    #[test]
    fn an_absurd_start_time_does_not_overflow() {
        let ad = json!({"ClusterId": 1, "ProcId": 0, "JobStatus": 2, "NumShadowStarts": 1, "ShadowBday": i64::MAX});
        let states = HtCondor.parse_states(&[], &json!([ad]).to_string()).unwrap();
        assert_eq!(states[&"1.0".into()].started.as_ref().unwrap().0, u64::MAX);
    }

    #[test]
    fn a_job_that_has_run_and_is_idle_again_is_requeued() {
        let ad = |job, status, starts| json!({"ClusterId": 1, "ProcId": job, "JobStatus": status, "NumShadowStarts": starts, "HoldReason": "h"});
        let states = HtCondor
            .parse_states(&[], &json!([ad(0, 1, 0), ad(1, 2, 2), ad(2, 1, 1), ad(3, 5, 0)]).to_string())
            .unwrap();
        let read = |id: &str| {
            [states[&id.into()].started.is_some(), states[&id.into()].requeued, states[&id.into()].fault.is_some()]
        };
        assert_eq!(
            ["1.0", "1.1", "1.2", "1.3"].map(read),
            [[false; 3], [true, false, false], [true, true, false], [false, false, true]]
        );
    }
}
