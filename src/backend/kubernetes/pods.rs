//! What a Job and its pods say of one of our jobs.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::backend::bundle::at_digest;
use crate::backend::faults::last_words;
use crate::backend::job_script::job_fault;
use crate::backend::scheduler::{State, indexes};
use crate::engine::{SchedulerReason, SchedulerState};
use crate::fault::{Fault, FaultKind};
use crate::store::Holder;
use crate::wire::journal::Entry;

pub const INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";
const IMAGE_ERRORS: [&str; 6] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ImageInspectError",
    "ErrImageNeverPull",
    "InvalidImageName",
    "RegistryUnavailable",
];
/// A pod that is still there this long after it had to be gone, and whose runner is as silent, has lost its node.
const OVERDUE: Duration = Duration::from_secs(10);

pub struct Evidence<'a> {
    /// As it was before the pods were listed.
    pub holder: &'a Holder,
    pub silence: Duration,
    pub index: u32,
    pub job: Option<&'a Job>,
    /// Those of this index.
    pub pods: &'a [&'a Pod],
    /// Why the Job could not make a pod.
    pub refusal: Option<&'a str>,
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses).flatten())
}

fn said(reason: &Option<String>, message: &Option<String>) -> String {
    last_words(&[reason, message].into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(": "))
}

pub fn eviction(pod: &Pod) -> Option<String> {
    let disrupted = condition(pod, "DisruptionTarget").filter(|condition| condition.status == "True");
    let by_kubelet = pod
        .status
        .as_ref()
        .filter(|status| status.reason.is_some())
        .map(|status| said(&status.reason, &status.message));
    disrupted
        .map(|condition| said(&condition.reason, &condition.message))
        .or(by_kubelet)
        .map(|why| format!("its pod was evicted ({why})"))
}

/// The image that a pod's tasks run in, once its kubelet has said. One that was loaded onto the node, and not pulled,
/// has a bare digest or that of some other name.
pub fn image(pod: &Pod) -> Option<Entry> {
    let tasks = pod.status.as_ref()?.container_statuses.as_ref()?.first().filter(|it| !it.image_id.is_empty())?;
    let id = tasks.image_id.rsplit("://").next()?;
    let digest = id.rsplit('@').next()?;
    Some(Entry::Image {
        digest: digest.into(),
        pullable: id.contains('@') && id.ends_with(&at_digest(&tasks.image, digest)),
    })
}

fn ended(cause: Option<SchedulerReason>) -> State {
    State { cause, ..SchedulerState::Ended.into() }
}

/// Of a pod that has come to an end by itself, or been brought to one.
fn after_the_end(pod: &Pod, claimed: bool) -> State {
    let failed = containers(pod).filter_map(|container| container.state.as_ref()?.terminated.as_ref());
    let failed = failed.into_iter().find(|ended| ended.exit_code != 0);
    match (eviction(pod), failed) {
        (Some(words), _) => ended(Some(words.into())),
        _ if pod.metadata.deletion_timestamp.is_some() => ended(Some("its pod was deleted".into())),
        (_, Some(failed)) if failed.reason.as_deref() == Some("OOMKilled") => {
            ended(Some(SchedulerReason { words: "its pod ran out of memory (OOMKilled)".into(), out_of_memory: true }))
        }
        (_, Some(failed)) if claimed => ended(Some(format!("its pod ended with status {}", failed.exit_code).into())),
        (_, Some(failed)) => {
            let printed =
                failed.message.clone().unwrap_or_else(|| format!("its pod ended with status {}", failed.exit_code));
            let wrong = format!("{}; a node of another architecture needs spec.runnerPath", last_words(&printed));
            let wrong = printed.contains("exec format error").then(|| Fault::new(FaultKind::WrongRunner, wrong));
            State { fault: wrong.or_else(|| job_fault(&printed)), ..SchedulerState::Ended.into() }
        }
        (None, None) => SchedulerState::Ended.into(),
    }
}

fn before_the_start(pod: &Pod) -> State {
    let cannot =
        |message| State { fault: Some(Fault::new(FaultKind::CannotStart, message)), ..SchedulerState::Alive.into() };
    for (container, waiting) in
        containers(pod).filter_map(|container| Some((container, container.state.as_ref()?.waiting.as_ref()?)))
    {
        let (reason, words) = (waiting.reason.as_deref().unwrap_or_default(), said(&waiting.reason, &waiting.message));
        if IMAGE_ERRORS.contains(&reason) {
            let remedy = if container.name == "runner" {
                "the operator's --helper-image"
            } else {
                "its name, and imagePullSecrets"
            };
            return cannot(format!("the image {} cannot be pulled; check {remedy}. {words}", container.image));
        } else if reason.starts_with("CreateContainer") {
            return cannot(format!("a pod cannot start. {words}"));
        }
    }
    let unplaced = condition(pod, "PodScheduled").filter(|condition| condition.status == "False");
    let Some(words) = unplaced.and_then(|condition| condition.message.as_deref()) else {
        return SchedulerState::Alive.into();
    };
    let nodes = words.strip_prefix("0/").and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok());
    let terms = pod.spec.as_ref().and_then(|spec| spec.affinity.as_ref()?.node_affinity.as_ref());
    let terms = terms.and_then(|terms| terms.required_during_scheduling_ignored_during_execution.as_ref());
    let avoided = terms.and_then(|terms| terms.node_selector_terms.first()?.match_fields.as_ref()).map(Vec::len);
    // Otherwise a node may yet come free, or be added.
    if nodes.zip(avoided).is_some_and(|(nodes, avoided)| nodes <= avoided) {
        return cannot(words.into());
    }
    State { cause: Some(words.into()), ..SchedulerState::Alive.into() }
}

impl Evidence<'_> {
    fn of_pod(&self, pod: &Pod, claimed: bool) -> State {
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let overdue = pod.metadata.deletion_timestamp.as_ref().is_some_and(|due| due.0 + OVERDUE < Timestamp::now());
        if matches!(phase, Some("Succeeded" | "Failed")) {
            after_the_end(pod, claimed)
        } else if overdue && self.silence > OVERDUE {
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default();
            ended(Some(format!("its node {node} no longer answers").into()))
        } else if claimed {
            // An evicted pod is gone a moment after its end, and its reason with it.
            State { cause: eviction(pod).map(SchedulerReason::from), ..SchedulerState::Alive.into() }
        } else {
            before_the_start(pod)
        }
    }

    /// Its Job has yet to make its pod.
    pub fn awaits_pod(&self) -> bool {
        let status = self.job.and_then(|job| job.status.as_ref());
        let lists = status.into_iter().flat_map(|status| status.completed_indexes.iter().chain(&status.failed_indexes));
        let done = lists.flat_map(|list| indexes(list)).any(|index| index == self.index);
        matches!(self.holder, Holder::Nobody | Holder::Emptied) && self.pods.is_empty() && self.job.is_some() && !done
    }

    pub fn is_suspended(&self) -> bool {
        self.job.and_then(|job| job.spec.as_ref()?.suspend) == Some(true)
    }

    pub fn state(&self) -> State {
        if let Holder::Pod { name, .. } = self.holder {
            let pod = self.pods.iter().find(|pod| pod.name_any() == *name);
            return pod.map_or_else(|| ended(Some("its pod was deleted".into())), |pod| self.of_pod(pod, true));
        }
        let states = self.pods.iter().map(|pod| self.of_pod(pod, false));
        match (states.min_by_key(|state| state.standing == SchedulerState::Ended), self.refusal) {
            (Some(state), _) => state,
            // A pod that comes after all cannot claim a job that we have taken back.
            _ if !self.awaits_pod() => SchedulerState::Ended.into(),
            _ if self.is_suspended() => {
                State { cause: Some("its Job waits to be admitted".into()), ..SchedulerState::Alive.into() }
            }
            (None, Some(words)) if !words.contains("exceeded quota") => {
                State { fault: Some(Fault::new(FaultKind::CannotStart, words)), ..SchedulerState::Alive.into() }
            }
            (None, words) => State { cause: words.map(SchedulerReason::from), ..SchedulerState::Alive.into() },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(status: Value) -> State {
        let pod = serde_json::from_value(json!({"metadata": {"name": "p"}, "status": status})).unwrap();
        let holder = &Holder::Pod { name: "p".into(), loaded: true };
        Evidence { holder, silence: Duration::ZERO, index: 0, job: None, pods: &[&pod], refusal: None }.state()
    }

    #[test]
    fn a_pod_that_is_killed_whole_says_whether_it_was_for_its_own_memory() {
        let container = json!({"name": "tasks", "image": "i", "imageID": "", "ready": false, "restartCount": 0,
            "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}});
        assert!(state(json!({"phase": "Failed", "containerStatuses": [container]})).cause.unwrap().out_of_memory);
        let evicted =
            state(json!({"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}));
        assert_eq!(evicted.cause, Some("its pod was evicted (Evicted: The node was low on resource: memory.)".into()));
    }
}
