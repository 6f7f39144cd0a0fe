//! Runs jobs on OAR 2.5, 2.6 and 3, through `oarsub`, `oarstat` and `oardel`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::agent::Paths;
use super::frontend::Frontend;
use super::job_script::JobVariables;
use super::scheduler::{
    Argv, JobStatus, SSH_TO_NODE, Scheduler, SubmitAnswer, check_extras, shared_files_capabilities, to_argv,
};
use super::{Bundle, ConnectParams, JobManager, Kind};
use crate::api::{self, BackendPoolSpec};
use crate::engine::{Capabilities, Cause, Memory, PoolParams, SchedulerReason, SchedulerState, Spanning};
use crate::fault::Fault;
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::remote::quote;
use crate::space::{Invalid, bytes, check_text};
use crate::wire::call::Ran;
use crate::wire::job_spec::NodeAccess;
use crate::wire::layout::JOB_SCRIPT;

pub struct Oar;

/// The options that a pool may not give: we set them, or the result would not be one array of batch jobs.
const RESERVED_OPTIONS: &str = "-n --name -l --resource --array --array-param-file -d --directory -O --stdout -E --stderr \
    -I --interactive -C --connect -S --scanscript --resubmit -p --property";
/// The exit codes with which oarsub stops before it inserts a job. They stand for wrong usage, an unknown queue, too
/// large an array, a refusal by an admission rule, and bad resources.
const REFUSAL_CODES: [i32; 6] = [1, 5, 248, 251, 254, 255];
/// The id that oarsub prints when no resources match the request.
const NO_RESOURCES: &str = "-5";

/// Each site writes its own admission rules. These are the words of OAR's own example of a limit on jobs, and their kin.
static TOO_MANY_JOBS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)(more than \d+|too many|number of) (\w+ )?(sub-?)?jobs").ok());
/// Parts of a refusal in lower case, each with what to do about them. The first match counts.
const REMEDIES: [(&str, &str); 5] = [
    ("project", "check spec.oar.project"),
    (
        "not enough resources",
        "check spec.oar.properties, spec.limits.cpuPerJob and gpuPerJob, and the task's resources",
    ),
    ("walltime", "set spec.limits.walltime to what the site allows"),
    ("queue", "check spec.oar.queue"),
    ("bad resource", "check spec.oar.properties and spec.limits.gpuPerJob"),
];

/// The events that say why a job ended. The first match counts, because a preemption also logs a request to delete.
const END_EVENTS: [(&str, &str, Cause); 3] = [
    ("BESTEFFORT_KILL", "it was best-effort, and OAR preempted it", Cause::Site),
    ("WALLTIME", "its walltime ran out", Cause::Walltime),
    ("FRAG_JOB_REQUEST", "it was deleted", Cause::Unknown),
];
/// OAR 3 leaves out finished jobs unless it is given a period.
const ANY_TIME: &str = "2020-01-01 00:00:00, 2037-12-31 00:00:00";

#[derive(Deserialize)]
struct Event {
    r#type: String,
    #[serde(default)]
    description: String,
}

#[derive(Deserialize)]
struct ArrayMember {
    array_index: serde_json::Value,
}

/// Parses a JSON object whose keys are job ids. With nothing to list, oarstat may print nothing at all.
fn parse_by_id<T: DeserializeOwned>(stdout: &str) -> Result<HashMap<JobId, T>, String> {
    if stdout.trim().is_empty() {
        return Ok(HashMap::new());
    }
    serde_json::from_str(stdout).map_err(|error| format!("not the JSON that we expect: {error}"))
}

/// Parses each job's events, from JSON or from text. OAR 2.5.9 ignores -J here, and prints `DATE> [ID] TYPE: TEXT`.
fn parse_events(stdout: &str) -> HashMap<JobId, Vec<Event>> {
    let mut events: HashMap<JobId, Vec<Event>> = parse_by_id(stdout).unwrap_or_default();
    for (id, rest) in stdout.lines().filter_map(|line| line.split_once("> [")?.1.split_once("] ")) {
        let of_job = events.entry(id.into()).or_default();
        if let Some((kind, text)) = rest.split_once(':') {
            of_job.push(Event { r#type: kind.into(), description: text.into() });
        }
    }
    events
}

/// Why a job ended: one of the [`END_EVENTS`], or else the job's last event that is not routine.
fn end_reason(events: &[Event]) -> Option<SchedulerReason> {
    for (kind, meaning, cause) in END_EVENTS {
        if events.iter().any(|event| event.r#type == kind) {
            return Some(SchedulerReason { words: format!("{meaning} ({kind})"), cause });
        }
    }
    let is_routine = |event: &Event| event.r#type.starts_with("SWITCH_INTO") || event.r#type.starts_with("SCHEDULER_");
    let last = events.iter().rfind(|event| !is_routine(event))?;
    Some(format!("{}: {}", last.r#type, last.description.trim()).into())
}

/// The job's new id, if the event is a resubmission. OAR resubmits a job of any type that it could not launch, and
/// logs `OLD => NEW`.
fn resubmitted_as(event: &Event) -> Option<JobId> {
    if event.r#type != "RESUBMIT_JOB_AUTOMATICALLY" {
        return None;
    }
    let (_, rest) = event.description.split_once("=> ")?;
    let id = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    (!id.is_empty()).then(|| id.into())
}

fn with_ids<'a>(argv: [&'a str; 3], ids: impl Iterator<Item = &'a str>) -> Argv {
    to_argv(argv.into_iter().chain(ids.flat_map(|id| ["-j", id])))
}

/// The value of oarsub's `-l`. A GPU comes with cores of its own, so cores are asked for per GPU.
fn resources(intent: &Intent) -> String {
    let (request, nodes) = (intent.request().per_node(), intent.per_slot.nodes());
    let seconds = intent.walltime.map(|walltime| walltime.as_secs() as u64);
    let walltime =
        seconds.map(|s| format!(",walltime={}:{:02}:{:02}", s / 3600, s / 60 % 60, s % 60)).unwrap_or_default();
    match request.gpu {
        0 => format!("/nodes={nodes}/core={}{walltime}", request.cpu),
        gpus => format!("/nodes={nodes}/gpu={gpus}/core={}{walltime}", request.cpu.div_ceil(gpus)),
    }
}

impl Kind for Oar {
    fn name(&self) -> &'static str {
        "oar"
    }

    fn is_named_in(&self, spec: &BackendPoolSpec) -> bool {
        spec.oar.is_some()
    }

    fn capabilities(&self) -> Capabilities {
        shared_files_capabilities(Line { per_job: 0.5, base: 5.0 })
    }

    fn check(&self, spec: &BackendPoolSpec, params: &mut PoolParams) -> Result<(), Invalid> {
        let api::Oar { queue, project, types, properties, memory_per_core, extra_args } =
            spec.oar.clone().unwrap_or_default();
        for (field, text) in [("queue", queue), ("project", project), ("properties", properties)] {
            check_text(&format!("spec.oar.{field}"), &text.unwrap_or_default())?;
        }
        let field = "spec.oar.memoryPerCore";
        let per_core = bytes(field, memory_per_core.as_ref())?;
        params.memory = per_core.map_or(Memory::UnknownPerCpu { manager: "OAR", field }, Memory::PerCpu);
        params.spanning = Spanning::Freely;
        let is_reserved = |item: &str| {
            // OAR would resubmit jobs of the type `idempotent`.
            let is_idempotent = item.rsplit('=').next() == Some("idempotent");
            let is_short_option = item.starts_with('-') && !item.starts_with("--");
            let option = if is_short_option { item.get(..2) } else { item.split(['=', ' ']).next() };
            is_idempotent || RESERVED_OPTIONS.split_whitespace().any(|reserved| option == Some(reserved))
        };
        check_extras("spec.oar.types", types.as_ref(), is_reserved)?;
        check_extras("spec.oar.extraArgs", extra_args.as_ref(), is_reserved)
    }

    fn connect(&'static self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(Frontend::new(self, params)?))
    }
}

impl Scheduler for Oar {
    /// oarsub itself runs the admission rules and fills the database, once for each job of an array.
    fn gains_by_more_frontends(&self) -> bool {
        true
    }

    fn remedy(&self, refusal: &str) -> Option<&'static str> {
        REMEDIES.iter().find(|(part, _)| refusal.contains(part)).map(|(_, remedy)| *remedy)
    }

    fn probe_commands(&self, paths: &Paths) -> Vec<Argv> {
        vec![to_argv(["oarstat", "-V"]), self.status_command(paths, &[])]
    }

    fn job_variables(&self, _: &Intent) -> JobVariables {
        JobVariables {
            number: "$((OAR_ARRAY_INDEX - 1))".into(),
            walltime: "$OAR_JOB_WALLTIME_SECONDS".into(),
            node: r#"$(head -n 1 "$OAR_NODEFILE")"#,
            cpus: r#"$(grep -cxF "$(head -n 1 "$OAR_NODEFILE")" "$OAR_NODEFILE")"#,
            started: String::new(),
        }
    }

    fn node_access(&self, _: &Bundle<'_>) -> NodeAccess {
        NodeAccess {
            list: r#"cat "$OAR_NODEFILE""#.into(),
            remote_shells: vec![r#"oarsh "$1" "$2""#.into(), SSH_TO_NODE.into()],
            starts_ranks: false,
        }
    }

    fn submit_command(&self, paths: &Paths, Bundle { intent, pool, .. }: &Bundle<'_>) -> Argv {
        let api::Oar { queue, project, types, properties, extra_args, .. } = pool.oar.clone().unwrap_or_default();
        let dir = paths.shard(&intent.shard);
        let count = intent.packs.len().to_string();
        let mut argv = to_argv(["oarsub", "--name", &intent.shard, "-l", &resources(intent), "--array", &count]);
        argv.extend(to_argv(["-d", &dir, "-O", "/dev/null", "-E", "/dev/null"]));
        if let Some(queue) = queue {
            argv.extend(["-q".into(), queue]);
        }
        if let Some(project) = project {
            argv.extend(["--project".into(), project]);
        }
        let mut conditions = Vec::new();
        if let Some(properties) = properties {
            conditions.push(format!("({properties})"));
        }
        for node in intent.avoided() {
            conditions.push(format!("network_address != '{node}'"));
        }
        if !conditions.is_empty() {
            argv.extend(["-p".into(), conditions.join(" AND ")]);
        }
        for job_type in types.unwrap_or_default() {
            argv.extend(["-t".into(), job_type]);
        }
        argv.extend(extra_args.into_iter().flatten());
        argv.push(format!("exec sh {}", quote(&format!("{dir}/{JOB_SCRIPT}"))));
        argv
    }

    /// The printed ids decide, and not the exit status. With its server down, oarsub exits with 9 and says that the job
    /// is killed, but the job runs when the server is back.
    fn parse_submit(&self, intent: &Intent, ran: &Ran) -> SubmitAnswer {
        let printed: Vec<_> = ran.stdout.lines().filter_map(|line| line.trim().strip_prefix("OAR_JOB_ID=")).collect();
        let is_job_id = |id: &&str| id.parse::<u64>().is_ok_and(|id| id > 0);
        let has_refusal_code = ran.code.is_some_and(|code| REFUSAL_CODES.contains(&code));
        let says_too_many =
            TOO_MANY_JOBS.as_ref().is_some_and(|words| words.is_match(&ran.stdout) || words.is_match(&ran.stderr));
        if printed.len() == intent.packs.len() && printed.iter().all(is_job_id) {
            SubmitAnswer::Accepted(printed.into_iter().map(JobId::from).collect())
        } else if ran.code.is_some_and(|code| code != 0) && !printed.iter().any(is_job_id) && says_too_many {
            SubmitAnswer::TooMany
        } else if printed == [NO_RESOURCES] || (printed.is_empty() && has_refusal_code) {
            SubmitAnswer::Refused
        } else {
            SubmitAnswer::Unclear
        }
    }

    /// The shard's name is safe in SQL: we chose it, and it holds only letters, digits and dashes.
    fn find_command(&self, _: &Paths, intent: &Intent, probe_output: &str) -> Argv {
        let version = probe_output.lines().find_map(|line| line.strip_prefix("OAR version")).unwrap_or_default();
        let is_oar_2 = version.trim_start_matches([' ', ':']).starts_with('2');
        let mut argv = to_argv(["oarstat", "-J", "--sql", &format!("job_name = '{}'", intent.shard)]);
        if !is_oar_2 {
            argv.extend(to_argv(["-f", "--gantt", ANY_TIME]));
        }
        argv
    }

    fn parse_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String> {
        let mut ids = vec![None; intent.packs.len()];
        for (id, ArrayMember { array_index }) in parse_by_id(stdout)? {
            // OAR counts from 1. With MySQL the number comes as a string.
            match array_index.to_string().trim_matches('"').parse::<usize>() {
                Ok(index) if (1..=ids.len()).contains(&index) => ids[index - 1] = Some(id),
                _ => return Err(format!("job {id} has the array index {array_index}")),
            }
        }
        Ok(ids)
    }

    fn status_command(&self, _: &Paths, ids: &[JobId]) -> Argv {
        // `oarstat -s` needs a job, so with no ids it is asked about job 1.
        let placeholder = ids.is_empty().then_some("1");
        with_ids(["oarstat", "-s", "-J"], ids.iter().map(|id| &**id).chain(placeholder))
    }

    fn parse_states(&self, _: &[JobId], stdout: &str) -> Result<HashMap<JobId, JobStatus>, String> {
        let status = |state: String| match &*state {
            "Terminated" => SchedulerState::Ended.into(),
            "Suspended" | "Resuming" => SchedulerState::Suspended.into(),
            "Error" => JobStatus { needs_explanation: true, ..SchedulerState::Ended.into() },
            _ => SchedulerState::Alive.into(),
        };
        Ok(parse_by_id(stdout)?.into_iter().map(|(id, state)| (id, status(state))).collect())
    }

    fn explain_command(&self, ids: &[JobId]) -> Option<Argv> {
        Some(with_ids(["oarstat", "-e", "-J"], ids.iter().map(|id| &**id)))
    }

    fn parse_reasons(&self, stdout: &str) -> HashMap<JobId, SchedulerReason> {
        parse_events(stdout).into_iter().filter_map(|(id, events)| Some((id, end_reason(&events)?))).collect()
    }

    fn parse_resubmissions(&self, stdout: &str) -> HashMap<JobId, JobId> {
        parse_events(stdout)
            .into_iter()
            .filter_map(|(id, events)| Some((id, events.iter().find_map(resubmitted_as)?)))
            .collect()
    }

    fn cancel_command(&self, _: &Paths, ids: &[JobId]) -> Argv {
        to_argv(["oardel"].into_iter().chain(ids.iter().map(|id| &**id)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::scheduler::tests::{intent, ran, with_bundle};
    use super::*;

    #[test]
    fn a_request_names_its_gpus_and_keeps_off_broken_nodes() {
        let argv = with_bundle(json!({"oar": {"properties": "a=1 OR b=2"}}), |paths, bundle| {
            Oar.submit_command(paths, bundle)
        });
        assert!(argv.contains(&"/nodes=1/gpu=2/core=4,walltime=1:02:05".into()), "{argv:?}");
        assert!(argv.contains(&"(a=1 OR b=2) AND network_address != 'n7'".into()), "{argv:?}");
    }

    #[test]
    fn only_oar_3_is_given_a_period_in_which_to_find_jobs() {
        for (probe_output, period) in
            [("OAR version: 2.5.10 (Blue Blazer)\n{}", false), ("OAR version : 3.0.2\n{}", true)]
        {
            assert_eq!(
                Oar.find_command(&Paths::default(), &intent(), probe_output).contains(&"--gantt".into()),
                period
            );
        }
        let found = Oar.parse_found(&intent(), r#"{"7": {"id": 7, "array_index": 1, "queue_name": "default"}}"#);
        assert_eq!(found.unwrap(), [Some("7".into()), None]);
        assert_eq!(Oar.parse_found(&intent(), "{}").unwrap(), [None, None]);
    }

    #[test]
    fn a_preemption_is_told_from_a_deletion() {
        let event = |kind| json!({"date": 1, "type": kind, "description": "d"});
        let events = json!({"1": [event("FRAG_JOB_REQUEST"), event("BESTEFFORT_KILL")], "2": [event("FRAG_JOB_REQUEST")],
            "3": [event("WORKING_DIRECTORY"), event("SWITCH_INTO_ERROR_STATE")]});
        let causes = Oar.parse_reasons(&events.to_string());
        let expected = [
            "it was best-effort, and OAR preempted it (BESTEFFORT_KILL)",
            "it was deleted (FRAG_JOB_REQUEST)",
            "WORKING_DIRECTORY: d",
        ];
        assert_eq!(["1", "2", "3"].map(|id| causes[&id.into()].words.clone()), expected);
        let text = "2026-01-01 00:00:00> [1] BESTEFFORT_KILL: [MetaSched] kill the besteffort job 1\n";
        assert_eq!(Oar.parse_reasons(text)[&"1".into()].words, expected[0]);
    }

    #[test]
    fn a_resubmission_is_read_from_either_form_of_the_events() {
        let event = |kind, words| json!([{"type": kind, "description": words}]);
        let events = json!({"25": event("RESUBMIT_JOB_AUTOMATICALLY", "job 25 => 26 (due to CPUSET_ERROR)"),
            "3": event("RESUBMIT_JOB_AUTOMATICALLY", "job 3 => -1"), "4": event("WALLTIME", "4 => 5")});
        let text =
            "2026-01-01 00:00:00> [25] RESUBMIT_JOB_AUTOMATICALLY: [NodeChangeState] job 25 => 26) (due to it)\n";
        for stdout in [&events.to_string(), text] {
            assert_eq!(Oar.parse_resubmissions(stdout), [("25".into(), "26".into())].into());
        }
    }

    #[test]
    fn an_answer_is_accepted_refused_or_unclear() {
        let accepted = || SubmitAnswer::Accepted(vec!["7".into(), "9".into()]);
        for (code, stdout, expected) in [
            (
                Some(0),
                "[ADMISSION RULE] Set default walltime\nOAR_JOB_ID=7\nOAR_JOB_ID=9\nOAR_ARRAY_ID=7\n",
                accepted(),
            ),
            (Some(9), "OAR_JOB_ID=7\nOAR_JOB_ID=9\n", accepted()),
            (Some(8), "OAR_JOB_ID=-5\n", SubmitAnswer::Refused),
            (Some(248), "", SubmitAnswer::Refused),
            (Some(8), "Error: you cannot have more than 4 jobs waiting\nOAR_JOB_ID=-2\n", SubmitAnswer::TooMany),
            (Some(1), "a walltime of more than 12 hours is not for such jobs", SubmitAnswer::Refused),
            (Some(0), "# Filtering out exotic resources\nOAR_JOB_ID=7\nOAR_JOB_ID=9\n", accepted()),
            (Some(1), "# ADMISSION RULE> no such project\n", SubmitAnswer::Refused),
            (Some(8), "OAR_JOB_ID=\n", SubmitAnswer::Unclear),
            (Some(255), "OAR_JOB_ID=7\n", SubmitAnswer::Unclear),
            (Some(0), "", SubmitAnswer::Unclear),
            (Some(42), "", SubmitAnswer::Unclear),
            (None, "", SubmitAnswer::Unclear),
        ] {
            assert_eq!(Oar.parse_submit(&intent(), &ran(code, stdout, "")), expected, "{code:?} {stdout}");
        }
    }

    #[test]
    fn found_jobs_are_put_in_the_order_of_their_packs() {
        let found = Oar.parse_found(&intent(), r#"{"9": {"array_index": "2"}, "7": {"array_index": 1}}"#);
        assert_eq!(found.unwrap(), [Some("7".into()), Some("9".into())]);
        assert_eq!(Oar.parse_found(&intent(), "").unwrap(), [None, None]);
        assert!(Oar.parse_found(&intent(), "Cannot connect to database").is_err());
    }

    #[test]
    fn a_job_that_is_finishing_is_still_alive() {
        let states =
            Oar.parse_states(&[], r#"{"1": "Finishing", "2": "toError", "3": "Error", "4": "Terminated"}"#).unwrap();
        assert_eq!(
            ["1", "2", "3", "4"].map(|id| states[&id.into()].state == SchedulerState::Ended),
            [false, false, true, true]
        );
    }
}
