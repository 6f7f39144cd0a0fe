//! The submit file, and the commands of HTCondor.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Broker, census};
use crate::api::{self, BackendPoolSpec};
use crate::backend::agent::Paths;
use crate::backend::frontend::Frontend;
use crate::backend::job_script::{JobFacts, SCRIPTS};
use crate::backend::scheduler::{Answer, Argv, Scheduler, State, check_extras, walltime_text, words};
use crate::backend::{Bundle, ConnectParams, JobManager, Kind};
use crate::engine::{Allocation, Capabilities, Files, Journal, PoolParams, SchedulerState};
use crate::fault::{Fault, FaultKind};
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::space::Invalid;
use crate::time::Span;
use crate::wire::call::{Ran, Reply};
use crate::wire::layout::{BRIEF, ITEMS, JOB_SCRIPT, JobFile, stream};

pub struct HtCondor;

pub const OUR_REASON: &str = "sweepgrid no longer wants it";
const SUBMIT_FILE: &str = "submit";
/// The count is raised before a job is given a machine. NumJobStarts comes late, and a crash can lose it.
const UNSTARTED: &str = "(MY.NumShadowStarts =?= undefined || MY.NumShadowStarts == 0)";
/// Commands that we set, or that would make a job run twice or outlive its end.
const OUR_COMMANDS: &str = "universe executable arguments initialdir initial_dir log input queue requirements rank hold \
    request_cpus request_gpus should_transfer_files when_to_transfer_output transfer_executable transfer_input_files \
    transfer_output_files transfer_output_remaps output_destination preserve_relative_paths max_retries retry_until \
    success_exit_code on_exit_remove periodic_remove periodic_release leave_in_queue max_idle max_materialize log_xml include";
const ATTRIBUTES: &str =
    "ClusterId,ProcId,JobStatus,NumShadowStarts,ShadowBday,RemoteHost,HoldReason,LastRejMatchReason";
const IDLE: u8 = 1;
const COMPLETED: u8 = 4;
const HELD: u8 = 5;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Ad {
    cluster_id: u64,
    proc_id: usize,
    job_status: u8,
    #[serde(default)]
    num_shadow_starts: u32,
    shadow_bday: Option<u64>,
    remote_host: Option<String>,
    hold_reason: Option<String>,
    last_rej_match_reason: Option<String>,
}

impl Ad {
    fn id(&self) -> JobId {
        format!("{}.{}", self.cluster_id, self.proc_id).into()
    }

    fn state(self) -> State {
        if self.num_shadow_starts == 0 {
            let held = self.hold_reason.filter(|_| self.job_status == HELD);
            let fault = held.map(|why| Fault::new(FaultKind::CannotStart, format!("HTCondor holds our jobs: {why}")));
            return State {
                fault,
                cause: self.last_rej_match_reason.map(|why| why.trim().into()),
                ..SchedulerState::Alive.into()
            };
        }
        let machine = self.remote_host.as_deref().and_then(|slot| slot.rsplit('@').next()).unwrap_or_default();
        let started = Some((self.shadow_bday.map_or(u64::MAX, |seconds| seconds.saturating_mul(1000)), machine.into()));
        let standing = if self.job_status == COMPLETED { SchedulerState::Ended } else { SchedulerState::Alive };
        State { started, spent: [IDLE, HELD].contains(&self.job_status), ..standing.into() }
    }
}

/// With no match, condor_q prints nothing.
pub(super) fn ads<T: DeserializeOwned>(stdout: &str) -> Result<Vec<T>, String> {
    let text = Some(stdout.trim()).filter(|text| !text.is_empty()).unwrap_or("[]");
    serde_json::from_str(text).map_err(|error| format!("not the JSON that we expect: {error}"))
}

fn site(paths: &Paths) -> &str {
    paths.dir.rsplit('/').next().unwrap_or_default()
}

fn condor_q(attribute: &str, value: &str) -> Argv {
    words(["condor_q", "-json", "-attributes", ATTRIBUTES, "-constraint", &format!("{attribute} == \"{value}\"")])
}

fn any_of(ids: &[JobId]) -> String {
    let mut clusters = BTreeMap::<&str, Vec<&str>>::new();
    ids.iter()
        .filter_map(|id| id.split_once('.'))
        .for_each(|(cluster, job)| clusters.entry(cluster).or_default().push(job));
    let each = clusters
        .iter()
        .map(|(cluster, jobs)| format!("ClusterId == {cluster} && member(ProcId, {{{}}}) || ", jobs.join(",")));
    format!("({}false)", each.collect::<String>())
}

/// The schedd tests and removes in one transaction, so a job that has just been given a machine is left alone.
pub fn remove(doomed: &[JobId], if_unstarted: &[JobId]) -> Argv {
    let constraint = format!("{} || {UNSTARTED} && {}", any_of(doomed), any_of(if_unstarted));
    words(["condor_rm", "-reason", OUR_REASON, "-constraint", &constraint])
}

/// condor_rm also fails when nothing matches.
pub fn reached_the_queue(reply: Option<Reply>) -> bool {
    matches!(reply, Some(Reply::Ran(ran)) if ran.code == Some(0) || (ran.stderr.contains("matching constraint") && !ran.stderr.contains("onnect")))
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
            guessed_delay: Line { per_job: 0.2, base: 5.0 },
        }
    }

    fn refuses_workers(&self) -> Option<&'static str> {
        None
    }

    fn check(&self, spec: &BackendPoolSpec, _: &mut PoolParams) -> Result<(), Invalid> {
        let api::HtCondor { requirements, rank, extra_commands } = spec.htcondor.clone().unwrap_or_default();
        let extras = extra_commands
            .iter()
            .flatten()
            .enumerate()
            .map(|(place, line)| (format!("extraCommands[{place}]"), Some(line)));
        for (field, text) in
            [("requirements".into(), requirements.as_ref()), ("rank".into(), rank.as_ref())].into_iter().chain(extras)
        {
            let (text, is_extra) = (text.map_or("", |text| text.trim()), field.starts_with("extra"));
            if text.contains('\0') || text.ends_with('\\') || (is_extra && (text.contains('\n') || !text.contains('=')))
            {
                let form =
                    if is_extra { "one line, like accounting_group = physics" } else { "one ClassAd expression" };
                return Err(Invalid::new(format!("spec.htcondor.{field}"), format!("must be {form}")));
            }
        }
        let ours = |line: &str| {
            let name = line.trim().split(['=', ' ', '\t', ':']).next().unwrap_or_default().to_lowercase();
            OUR_COMMANDS.split_whitespace().any(|ours| ours == name)
        };
        check_extras("spec.htcondor.extraCommands", extra_commands.as_ref(), ours)
    }

    fn connect(&'static self, way: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(Broker(Frontend::new(self, way)?)))
    }
}

impl Scheduler for HtCondor {
    fn job_facts(&self, intent: &Intent) -> JobFacts {
        let node = r#"$(sed -n 's/^Machine = .\(.*\).$/\1/p' "$_CONDOR_MACHINE_AD")"#;
        JobFacts { number: "$1".into(), walltime: walltime_text(intent), node }
    }

    /// No output is named, so whatever files a job has made come back, and a missing one cannot get it held.
    fn submit_file(&self, paths: &Paths, bundle: &Bundle<'_>) -> Option<(&'static str, String)> {
        let api::HtCondor { requirements, rank, extra_commands } = bundle.pool.htcondor.clone().unwrap_or_default();
        let (intent, request, one_line) =
            (bundle.intent, bundle.intent.request(), |text: String| text.trim().replace(['\n', '\r'], " "));
        let elsewhere = intent.avoided().into_iter().map(|node| format!(" && TARGET.Machine =!= \"{node}\""));
        let bound = (!intent.workers.is_empty()).then(|| format!(" && {}", census::one_of("TARGET.", &intent.workers)));
        let given = requirements.map(|given| format!(" && ({})", one_line(given)));
        let requirements: String = given.into_iter().chain(elsewhere).chain(bound).collect();
        let runner = paths.runner.strip_prefix(&paths.dir).map(|name| format!("..{name},")).unwrap_or_default();
        let commands = [
            ("executable", Some("/bin/sh".into())),
            ("transfer_executable", Some("false".into())),
            ("arguments", Some(format!("{JOB_SCRIPT} $(Process)"))),
            ("initialdir", Some(paths.shard(&intent.shard))),
            ("log", Some(format!("$(Process).{}", JobFile::Events.extension()))),
            ("should_transfer_files", Some("YES".into())),
            ("when_to_transfer_output", Some("ON_EXIT".into())),
            ("transfer_input_files", Some(format!("{},{BRIEF},{runner}$(own)", SCRIPTS.join(",")))),
            ("request_cpus", Some(request.cpu.to_string())),
            ("request_memory", request.mebibytes().map(|size| size.to_string())),
            ("request_gpus", (request.gpu > 0).then(|| request.gpu.to_string())),
            // HTCondor would run an evicted job again, with tasks that we have placed elsewhere by then.
            ("requirements", Some(format!("{UNSTARTED}{requirements}"))),
            ("periodic_remove", Some(format!("JobStatus == {IDLE} && !{UNSTARTED}"))),
            ("rank", rank.map(one_line)),
            ("My.SweepgridSite", Some(format!("\"{}\"", site(paths)))),
            ("My.SweepgridWorkers", (!intent.workers.is_empty()).then(|| census::list(&intent.workers))),
            ("My.SweepgridShard", Some(format!("\"{}\"", intent.shard))),
        ];
        let mut lines = vec![format!("batch_name = {}", intent.shard), "notification = never".into()];
        lines.extend(extra_commands.into_iter().flatten());
        lines.extend(commands.into_iter().filter_map(|(name, value)| Some(format!("{name} = {}", value?))));
        let own = |(job, pack): (u32, _)| {
            bundle
                .items(pack)
                .iter()
                .fold(JobFile::Pack.of(job), |list, item| format!("{list},../{ITEMS}/{}", stream(&item.name)))
        };
        lines.extend(
            ["queue own from (".into()].into_iter().chain((0..).zip(&intent.packs).map(own)).chain([")\n".into()]),
        );
        Some((SUBMIT_FILE, lines.join("\n")))
    }

    fn submit(&self, paths: &Paths, bundle: &Bundle<'_>) -> Argv {
        words(["condor_submit", "-terse", &format!("{}/{SUBMIT_FILE}", paths.shard(&bundle.intent.shard))])
    }

    /// It exits with 1 whether or not the schedd has committed the jobs, so every failure is looked up.
    fn read_answer(&self, intent: &Intent, ran: &Ran) -> Answer {
        let cluster = ran.stdout.lines().find_map(|line| line.trim().split_once(".0 - ")?.0.parse::<u64>().ok());
        let ids = |cluster| (0..intent.packs.len()).map(|job| format!("{cluster}.{job}").into()).collect();
        cluster.filter(|_| ran.code == Some(0)).map_or(Answer::Unclear, |cluster| Answer::Accepted(ids(cluster)))
    }

    fn find(&self, _: &Paths, intent: &Intent, _: &str) -> Argv {
        condor_q("SweepgridShard", &intent.shard)
    }

    fn read_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String> {
        let ads = ads::<Ad>(stdout)?;
        Ok((0..intent.packs.len()).map(|job| ads.iter().find(|ad| ad.proc_id == job).map(Ad::id)).collect())
    }

    fn query(&self, paths: &Paths, _: &[JobId]) -> Argv {
        condor_q("SweepgridSite", site(paths))
    }

    fn read_states(&self, _: &[JobId], stdout: &str) -> Result<HashMap<JobId, State>, String> {
        Ok(ads::<Ad>(stdout)?.into_iter().map(|ad| (ad.id(), ad.state())).collect())
    }

    fn cancel(&self, _: &Paths, ids: &[JobId]) -> Argv {
        remove(ids, &[])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backend::scheduler::tests::with_bundle;

    #[test]
    fn a_request_has_all_that_its_slots_need() {
        let pool =
            json!({"htcondor": {"requirements": "A ||\nB\n", "rank": "Mips", "extraCommands": ["+Project = \"x\""]}});
        let (_, file) = with_bundle(pool, |paths, bundle| HtCondor.submit_file(paths, bundle)).unwrap();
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
    fn an_absurd_start_time_does_not_overflow() {
        let ad = json!({"ClusterId": 1, "ProcId": 0, "JobStatus": 2, "NumShadowStarts": 1, "ShadowBday": i64::MAX});
        let states = HtCondor.read_states(&[], &json!([ad]).to_string()).unwrap();
        assert_eq!(states[&"1.0".into()].started.as_ref().unwrap().0, u64::MAX);
    }

    #[test]
    fn a_job_that_is_back_in_the_queue_is_spent() {
        let ad = |job, status, starts| json!({"ClusterId": 1, "ProcId": job, "JobStatus": status, "NumShadowStarts": starts, "HoldReason": "h"});
        let states = HtCondor
            .read_states(&[], &json!([ad(0, 1, 0), ad(1, 2, 2), ad(2, 1, 1), ad(3, 5, 0)]).to_string())
            .unwrap();
        let read = |id: &str| {
            [states[&id.into()].started.is_some(), states[&id.into()].spent, states[&id.into()].fault.is_some()]
        };
        assert_eq!(
            ["1.0", "1.1", "1.2", "1.3"].map(read),
            [[false; 3], [true, false, false], [true, true, false], [false, false, true]]
        );
    }
}
