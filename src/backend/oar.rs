//! OAR 2.5, 2.6 and 3, through `oarsub`, `oarstat` and `oardel`.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::agent::Paths;
use super::frontend::Frontend;
use super::job_script::JobFacts;
use super::scheduler::{Answer, Argv, Scheduler, State, check_extras, words};
use super::{Bundle, ConnectParams, JobManager, Kind};
use crate::api::{self, BackendPoolSpec};
use crate::engine::{Allocation, Capabilities, Files, Journal, Memory, PoolParams, SchedulerReason, SchedulerState};
use crate::fault::Fault;
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::remote::quote;
use crate::space::{Invalid, bytes, check_text};
use crate::time::Span;
use crate::wire::call::Ran;
use crate::wire::layout::JOB_SCRIPT;

pub struct Oar;

/// Options that we set, or that would make something other than one array of batch jobs.
const OUR_OPTIONS: &str = "-n --name -l --resource --array --array-param-file -d --directory -O --stdout -E --stderr \
    -I --interactive -C --connect -S --scanscript --resubmit -p --property";
/// The codes with which oarsub stops before it inserts a job: its usage, an unknown queue, too large an array,
/// an admission rule, bad resources.
const REFUSALS: [i32; 6] = [1, 5, 248, 251, 254, 255];
/// The id that oarsub prints when no resources match the request.
const NO_RESOURCES: &str = "-5";

/// The events that say why a job ended, the most telling first: a preemption also logs a request to delete.
const CAUSES: [(&str, &str); 3] = [
    ("BESTEFFORT_KILL", "it was best-effort, and OAR preempted it"),
    ("WALLTIME", "its walltime ran out"),
    ("FRAG_JOB_REQUEST", "it was deleted"),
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
struct Member {
    array_index: serde_json::Value,
}

/// With nothing to list, oarstat may print nothing at all.
fn by_id<T: DeserializeOwned>(stdout: &str) -> Result<HashMap<JobId, T>, String> {
    if stdout.trim().is_empty() {
        return Ok(HashMap::new());
    }
    serde_json::from_str(stdout).map_err(|error| format!("not the JSON that we expect: {error}"))
}

/// OAR 2.5.9 takes no notice of -J here, and prints `DATE> [ID] TYPE: TEXT`.
fn events(stdout: &str) -> HashMap<JobId, Vec<Event>> {
    let mut events = by_id(stdout).unwrap_or_default();
    for (id, rest) in stdout.lines().filter_map(|line| line.split_once("> [")?.1.split_once("] ")) {
        let event = rest.split_once(':').map(|(kind, text)| Event { r#type: kind.into(), description: text.into() });
        events.entry(id.into()).or_insert_with(Vec::new).extend(event);
    }
    events
}

fn with_ids<'a>(argv: [&'a str; 3], ids: impl Iterator<Item = &'a str>) -> Argv {
    words(argv.into_iter().chain(ids.flat_map(|id| ["-j", id])))
}

/// A GPU comes with cores of its own, which are asked for below it.
fn resources(intent: &Intent) -> String {
    let (request, seconds) = (intent.request(), intent.walltime.map(|walltime| walltime.as_secs() as u64));
    let walltime =
        seconds.map(|s| format!(",walltime={}:{:02}:{:02}", s / 3600, s / 60 % 60, s % 60)).unwrap_or_default();
    match request.gpu {
        0 => format!("/nodes=1/core={}{walltime}", request.cpu),
        gpus => format!("/nodes=1/gpu={gpus}/core={}{walltime}", request.cpu.div_ceil(gpus)),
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
        Capabilities {
            allocation: Allocation::Scheduler,
            journal: Journal::Live,
            files: Files::AtSite,
            needs_walltime: true,
            linger: Span::from_secs(90.0),
            file_lag: Span::from_secs(10.0),
            shortest_poll: Span::from_secs(2.0),
            longest_poll: Span::from_secs(30.0),
            guessed_delay: Line { per_job: 0.5, base: 5.0 },
        }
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
        // With this type OAR would resubmit jobs.
        let ours = |item: &str| {
            item.rsplit('=').next() == Some("idempotent")
                || OUR_OPTIONS.split_whitespace().any(|option| item.split(['=', ' ']).next() == Some(option))
        };
        check_extras("spec.oar.types", types.as_ref(), ours)?;
        check_extras("spec.oar.extraArgs", extra_args.as_ref(), ours)
    }

    fn connect(&'static self, way: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(Frontend::new(self, way)?))
    }
}

impl Scheduler for Oar {
    fn probes(&self, paths: &Paths) -> Vec<Argv> {
        vec![words(["oarstat", "-V"]), self.query(paths, &[])]
    }

    fn job_facts(&self, _: &Intent) -> JobFacts {
        let (number, walltime) = ("$((OAR_ARRAY_INDEX - 1))".into(), "$OAR_JOB_WALLTIME_SECONDS".into());
        JobFacts { number, walltime, node: r#"$(head -n 1 "$OAR_NODEFILE")"# }
    }

    fn submit(&self, paths: &Paths, Bundle { intent, pool, .. }: &Bundle<'_>) -> Argv {
        let api::Oar { queue, project, types, properties, extra_args, .. } = pool.oar.clone().unwrap_or_default();
        let (dir, count) = (paths.shard(&intent.shard), intent.packs.len().to_string());
        let mut argv = words(["oarsub", "--name", &intent.shard, "-l", &resources(intent), "--array", &count]);
        argv.extend(words(["-d", &dir, "-O", "/dev/null", "-E", "/dev/null"]));
        let elsewhere = intent.avoided().into_iter().map(|node| format!("network_address != '{node}'"));
        let conditions = properties.map(|given| format!("({given})")).into_iter().chain(elsewhere);
        let given =
            [("-q", queue), ("--project", project), ("-p", conditions.reduce(|all, next| all + " AND " + &next))];
        let given = given.into_iter().chain(types.into_iter().flatten().map(|kind| ("-t", Some(kind))));
        argv.extend(given.filter_map(|(flag, value)| Some([flag.into(), value?])).flatten());
        argv.extend(extra_args.into_iter().flatten());
        argv.push(format!("exec sh {}", quote(&format!("{dir}/{JOB_SCRIPT}"))));
        argv
    }

    /// The ids decide, not the status: with its server down, oarsub exits with 9 and says that the job is killed,
    /// and the job runs when the server is back.
    fn read_answer(&self, intent: &Intent, ran: &Ran) -> Answer {
        let printed: Vec<_> = ran.stdout.lines().filter_map(|line| line.trim().strip_prefix("OAR_JOB_ID=")).collect();
        let real = |id: &&str| id.parse::<u64>().is_ok_and(|id| id > 0);
        if printed.len() == intent.packs.len() && printed.iter().all(real) {
            Answer::Accepted(printed.into_iter().map(JobId::from).collect())
        } else if printed == [NO_RESOURCES]
            || (printed.is_empty() && ran.code.is_some_and(|code| REFUSALS.contains(&code)))
        {
            Answer::Refused
        } else {
            Answer::Unclear
        }
    }

    /// A shard's name is ours, and holds only letters, digits and dashes.
    fn find(&self, _: &Paths, intent: &Intent, probed: &str) -> Argv {
        let version = probed.lines().find_map(|line| line.strip_prefix("OAR version")).unwrap_or_default();
        let old = version.trim_start_matches([' ', ':']).starts_with('2');
        let mut argv = words(["oarstat", "-J", "--sql", &format!("job_name = '{}'", intent.shard)]);
        argv.extend(if old { Vec::new() } else { words(["-f", "--gantt", ANY_TIME]) });
        argv
    }

    fn read_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String> {
        let mut ids = vec![None; intent.packs.len()];
        for (id, Member { array_index }) in by_id(stdout)? {
            // With MySQL the number comes as a string.
            let index = array_index.to_string().trim_matches('"').parse::<usize>().ok();
            let slot = index.and_then(|index| ids.get_mut(index.checked_sub(1)?));
            let slot = slot.ok_or_else(|| format!("job {id} has the array index {array_index}"))?;
            *slot = Some(id);
        }
        Ok(ids)
    }

    fn query(&self, _: &Paths, ids: &[JobId]) -> Argv {
        with_ids(["oarstat", "-s", "-J"], ids.iter().map(|id| &**id).chain(ids.is_empty().then_some("1")))
    }

    fn read_states(&self, _: &[JobId], stdout: &str) -> Result<HashMap<JobId, State>, String> {
        let state = |state: String| match &*state {
            "Terminated" | "Error" => State { unexplained: state == "Error", ..SchedulerState::Ended.into() },
            _ => SchedulerState::Alive.into(),
        };
        Ok(by_id(stdout)?.into_iter().map(|(id, word)| (id, state(word))).collect())
    }

    fn explain(&self, ids: &[JobId]) -> Option<Argv> {
        Some(with_ids(["oarstat", "-e", "-J"], ids.iter().map(|id| &**id)))
    }

    fn read_causes(&self, stdout: &str) -> HashMap<JobId, SchedulerReason> {
        let cause = |events: Vec<Event>| {
            let known = CAUSES.iter().find(|(kind, _)| events.iter().any(|event| event.r#type == *kind));
            let telling = events
                .iter()
                .rfind(|event| !["SWITCH_INTO", "SCHEDULER_"].iter().any(|kind| event.r#type.starts_with(kind)));
            let known = known.map(|(kind, words)| format!("{words} ({kind})"));
            known.or_else(|| telling.map(|event| format!("{}: {}", event.r#type, event.description.trim())))
        };
        events(stdout).into_iter().filter_map(|(id, events)| Some((id, cause(events)?.into()))).collect()
    }

    /// OAR copies a job that it could not launch, whatever its type, and logs `OLD => NEW`.
    fn read_copies(&self, stdout: &str) -> HashMap<JobId, JobId> {
        let copy = |event: &Event| {
            let (_, rest) =
                event.description.split_once("=> ").filter(|_| event.r#type == "RESUBMIT_JOB_AUTOMATICALLY")?;
            rest.split(|c: char| !c.is_ascii_digit()).next().filter(|id| !id.is_empty()).map(JobId::from)
        };
        events(stdout).into_iter().filter_map(|(id, events)| Some((id, events.iter().find_map(copy)?))).collect()
    }

    fn cancel(&self, _: &Paths, ids: &[JobId]) -> Argv {
        words(["oardel"].into_iter().chain(ids.iter().map(|id| &**id)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::scheduler::tests::{intent, ran, with_bundle};
    use super::*;

    #[test]
    fn a_request_names_its_gpus_and_keeps_off_broken_nodes() {
        let argv = with_bundle(json!({"oar": {"properties": "a=1 OR b=2"}}), |paths, bundle| Oar.submit(paths, bundle));
        assert!(argv.contains(&"/nodes=1/gpu=2/core=4,walltime=1:02:05".into()), "{argv:?}");
        assert!(argv.contains(&"(a=1 OR b=2) AND network_address != 'n7'".into()), "{argv:?}");
    }

    #[test]
    fn only_oar_3_is_given_a_period_in_which_to_find_jobs() {
        for (probed, period) in [("OAR version: 2.5.10 (Blue Blazer)\n{}", false), ("OAR version : 3.0.2\n{}", true)] {
            assert_eq!(Oar.find(&Paths::default(), &intent(), probed).contains(&"--gantt".into()), period);
        }
        let found = Oar.read_found(&intent(), r#"{"7": {"id": 7, "array_index": 1, "queue_name": "default"}}"#);
        assert_eq!(found.unwrap(), [Some("7".into()), None]);
        assert_eq!(Oar.read_found(&intent(), "{}").unwrap(), [None, None]);
    }

    #[test]
    fn a_preemption_is_told_from_a_deletion() {
        let event = |kind| json!({"date": 1, "type": kind, "description": "d"});
        let events = json!({"1": [event("FRAG_JOB_REQUEST"), event("BESTEFFORT_KILL")], "2": [event("FRAG_JOB_REQUEST")],
            "3": [event("WORKING_DIRECTORY"), event("SWITCH_INTO_ERROR_STATE")]});
        let causes = Oar.read_causes(&events.to_string());
        let expected = [
            "it was best-effort, and OAR preempted it (BESTEFFORT_KILL)",
            "it was deleted (FRAG_JOB_REQUEST)",
            "WORKING_DIRECTORY: d",
        ];
        assert_eq!(["1", "2", "3"].map(|id| causes[&id.into()].words.clone()), expected);
        let text = "2026-01-01 00:00:00> [1] BESTEFFORT_KILL: [MetaSched] kill the besteffort job 1\n";
        assert_eq!(Oar.read_causes(text)[&"1".into()].words, expected[0]);
    }

    #[test]
    fn a_copy_is_read_from_either_form_of_the_events() {
        let event = |kind, words| json!([{"type": kind, "description": words}]);
        let events = json!({"25": event("RESUBMIT_JOB_AUTOMATICALLY", "job 25 => 26 (due to CPUSET_ERROR)"),
            "3": event("RESUBMIT_JOB_AUTOMATICALLY", "job 3 => -1"), "4": event("WALLTIME", "4 => 5")});
        let text =
            "2026-01-01 00:00:00> [25] RESUBMIT_JOB_AUTOMATICALLY: [NodeChangeState] job 25 => 26) (due to it)\n";
        for stdout in [&events.to_string(), text] {
            assert_eq!(Oar.read_copies(stdout), [("25".into(), "26".into())].into());
        }
    }

    #[test]
    fn an_answer_is_accepted_refused_or_unclear() {
        let accepted = || Answer::Accepted(vec!["7".into(), "9".into()]);
        for (code, stdout, expected) in [
            (
                Some(0),
                "[ADMISSION RULE] Set default walltime\nOAR_JOB_ID=7\nOAR_JOB_ID=9\nOAR_ARRAY_ID=7\n",
                accepted(),
            ),
            (Some(9), "OAR_JOB_ID=7\nOAR_JOB_ID=9\n", accepted()),
            (Some(8), "OAR_JOB_ID=-5\n", Answer::Refused),
            (Some(248), "", Answer::Refused),
            (Some(0), "# Filtering out exotic resources\nOAR_JOB_ID=7\nOAR_JOB_ID=9\n", accepted()),
            (Some(1), "# ADMISSION RULE> no such project\n", Answer::Refused),
            (Some(8), "OAR_JOB_ID=\n", Answer::Unclear),
            (Some(255), "OAR_JOB_ID=7\n", Answer::Unclear),
            (Some(0), "", Answer::Unclear),
            (Some(42), "", Answer::Unclear),
            (None, "", Answer::Unclear),
        ] {
            assert_eq!(Oar.read_answer(&intent(), &ran(code, stdout, "")), expected, "{code:?} {stdout}");
        }
    }

    #[test]
    fn found_jobs_are_put_in_the_order_of_their_packs() {
        let found = Oar.read_found(&intent(), r#"{"9": {"array_index": "2"}, "7": {"array_index": 1}}"#);
        assert_eq!(found.unwrap(), [Some("7".into()), Some("9".into())]);
        assert_eq!(Oar.read_found(&intent(), "").unwrap(), [None, None]);
        assert!(Oar.read_found(&intent(), "Cannot connect to database").is_err());
    }

    #[test]
    fn a_job_that_is_finishing_is_still_alive() {
        let states =
            Oar.read_states(&[], r#"{"1": "Finishing", "2": "toError", "3": "Error", "4": "Terminated"}"#).unwrap();
        assert_eq!(
            ["1", "2", "3", "4"].map(|id| states[&id.into()].standing == SchedulerState::Ended),
            [false, false, true, true]
        );
    }
}
