//! Works out the status of one of our jobs from its Kubernetes Job and its pods.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::manifest::{FETCH_CONTAINER, KEEPER_CONTAINER, TASKS_CONTAINER};
use crate::backend::bundle::at_digest;
use crate::backend::faults::last_lines;
use crate::backend::job_script::job_fault;
use crate::backend::scheduler::{JobStatus, parse_indexes};
use crate::engine::{Cause, SchedulerReason, SchedulerState};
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
/// A pod is cut off if its runner has been silent for this long, and its kubelet too: the pod's deletion is overdue by
/// as much, or the control plane has marked it as not ready.
const OVERDUE: Duration = Duration::from_secs(10);

/// All that is known of one of our jobs at a poll.
pub struct JobEvidence<'a> {
    /// Who had claimed the job before the pods were listed.
    pub holder: &'a Holder,
    /// How long ago the job's runner last called the relay.
    pub silence: Duration,
    pub index: u32,
    pub job: Option<&'a Job>,
    /// The pods of this index.
    pub pods: &'a [Arc<Pod>],
    /// Why the Job could not create a pod, or has not been admitted.
    pub refusal: Option<String>,
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

/// Our own containers, without those that a service mesh has added.
fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let all =
        pod.status.iter().flat_map(|it| it.init_container_statuses.iter().chain(&it.container_statuses).flatten());
    all.filter(|container| [FETCH_CONTAINER, TASKS_CONTAINER, KEEPER_CONTAINER].contains(&&*container.name))
}

fn container<'a>(pod: &'a Pod, name: &str) -> Option<&'a ContainerStatus> {
    containers(pod).find(|container| container.name == name)
}

fn termination(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

/// Whether a pod's tasks have ended, and it has nothing more to hand over. A mesh's proxy may go on for ever.
fn has_ended(pod: &Pod, claimed: bool) -> bool {
    let is_done = |name| container(pod, name).map(|container| termination(container).is_some());
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
        || (is_done(TASKS_CONTAINER) == Some(true) && !(claimed && is_done(KEEPER_CONTAINER) == Some(false)))
}

fn describe(reason: &Option<String>, message: &Option<String>) -> String {
    let parts: Vec<_> = [reason, message].into_iter().flatten().map(String::as_str).collect();
    last_lines(&parts.join(": "))
}

/// Says why the control plane or its kubelet has ended a pod, if one of them has.
pub fn eviction(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    if status.reason.as_deref() == Some("DeadlineExceeded") {
        return Some(
            "its pod took longer than the job's walltime, with its image, spec.setup and spec.task.prepare".into(),
        );
    }
    let why = match condition(pod, "DisruptionTarget") {
        Some(disruption) if disruption.status == "True" => describe(&disruption.reason, &disruption.message),
        _ if status.reason.is_some() => describe(&status.reason, &status.message),
        _ => return None,
    };
    Some(format!("its pod was evicted ({why})"))
}

/// The image that a pod's tasks run in, once the kubelet has reported it. An image that was loaded onto the node, and
/// not pulled, has a bare digest or the digest of some other name, and does not count as pullable.
pub fn image(pod: &Pod) -> Option<Entry> {
    let tasks = container(pod, TASKS_CONTAINER).filter(|it| !it.image_id.is_empty())?;
    let id = tasks.image_id.rsplit("://").next()?;
    let digest = id.rsplit('@').next()?;
    Some(Entry::Image {
        digest: digest.into(),
        pullable: id.contains('@') && id.ends_with(&at_digest(&tasks.image, digest)),
    })
}

/// When a pod's node took it in, in milliseconds since the Unix epoch. Images are pulled after that.
pub fn launched_ms(pod: &Pod) -> Option<u64> {
    pod.status.as_ref()?.start_time.as_ref()?.0.as_millisecond().try_into().ok()
}

fn ended(reason: impl Into<SchedulerReason>) -> JobStatus {
    JobStatus { reason: Some(reason.into()), ..SchedulerState::Ended.into() }
}

fn alive(reason: Option<impl Into<SchedulerReason>>) -> JobStatus {
    JobStatus { reason: reason.map(Into::into), ..SchedulerState::Alive.into() }
}

fn cannot_start(message: String) -> JobStatus {
    JobStatus { fault: Some(Fault::new(FaultKind::CannotStart, message)), ..SchedulerState::Alive.into() }
}

/// The status of a pod that has ended. `claimed` says whether its runner got as far as claiming the job.
fn status_of_ended_pod(pod: &Pod, claimed: bool) -> JobStatus {
    if let Some(why) = eviction(pod) {
        return ended(why);
    }
    if pod.metadata.deletion_timestamp.is_some() {
        return ended("its pod was deleted");
    }
    let mut terminated = containers(pod).filter(|container| container.name != KEEPER_CONTAINER).filter_map(termination);
    let Some(failed) = terminated.find(|container| container.exit_code != 0) else {
        return SchedulerState::Ended.into();
    };
    if failed.reason.as_deref() == Some("OOMKilled") {
        return ended(SchedulerReason { words: "its pod ran out of memory (OOMKilled)".into(), cause: Cause::Memory });
    }
    let exit = format!("its pod ended with status {}", failed.exit_code);
    if claimed {
        return ended(exit);
    }
    let printed = failed.message.clone().unwrap_or(exit);
    let fault = if printed.contains("exec format error") {
        let message = format!("{}; a node of another architecture needs spec.runnerPath", last_lines(&printed));
        Some(Fault::new(FaultKind::WrongRunner, message))
    } else {
        job_fault(&printed)
    };
    JobStatus { fault, ..SchedulerState::Ended.into() }
}

/// How many nodes a pod's affinity excludes.
fn avoided_node_count(pod: &Pod) -> Option<usize> {
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let required = affinity.required_during_scheduling_ignored_during_execution.as_ref()?;
    Some(required.node_selector_terms.first()?.match_fields.as_ref()?.len())
}

/// The status of a pod that has neither ended nor claimed its job.
fn status_of_waiting_pod(pod: &Pod) -> JobStatus {
    for container in containers(pod) {
        let Some(waiting) = container.state.as_ref().and_then(|state| state.waiting.as_ref()) else { continue };
        let reason = waiting.reason.as_deref().unwrap_or_default();
        let detail = describe(&waiting.reason, &waiting.message);
        if IMAGE_ERRORS.contains(&reason) {
            let remedy = if container.name == FETCH_CONTAINER {
                "the operator's --helper-image"
            } else {
                "its name, and imagePullSecrets"
            };
            return cannot_start(format!("the image {} cannot be pulled; check {remedy}. {detail}", container.image));
        }
        if reason.starts_with("CreateContainer") {
            return cannot_start(format!("a pod cannot start. {detail}"));
        }
    }
    let unscheduled = condition(pod, "PodScheduled").filter(|condition| condition.status == "False");
    let Some(message) = unscheduled.and_then(|condition| condition.message.as_deref()) else {
        return SchedulerState::Alive.into();
    };
    // The message starts with "0/N nodes are available". Unless we avoid all N, a node may yet come free or be added.
    let nodes = message.strip_prefix("0/").and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok());
    match (nodes, avoided_node_count(pod)) {
        (Some(nodes), Some(avoided)) if nodes <= avoided => cannot_start(message.into()),
        _ => alive(Some(message)),
    }
}

/// The status of a Job that Kueue has not admitted, with what Kueue has said of it.
fn status_in_queue(message: Option<&str>) -> JobStatus {
    let Some(message) = message else { return alive(Some("its Job waits to be admitted")) };
    // Kueue gives a reason for each flavor of the queue, and a single flavor that is merely full is worth the wait.
    let exceeds_a_flavor = message.contains("> maximum capacity") || message.contains("unavailable in ClusterQueue");
    if exceeds_a_flavor && !message.contains("insufficient unused quota") {
        return cannot_start(format!(
            "Kueue's quota is too small for even one pod; lower limits.cpuPerJob or the tasks' resources, or have the quota \
             raised. {message}"
        ));
    }
    alive(Some(format!("its Job waits to be admitted: {message}")))
}

impl JobEvidence<'_> {
    fn status_of_pod(&self, pod: &Pod, claimed: bool) -> JobStatus {
        if has_ended(pod, claimed) {
            return status_of_ended_pod(pod, claimed);
        }
        let overdue = pod.metadata.deletion_timestamp.as_ref().is_some_and(|due| due.0 + OVERDUE < Timestamp::now());
        let is_ready = |name| condition(pod, name).is_some_and(|condition| condition.status == "True");
        let is_doubted = is_ready("ContainersReady") && !is_ready("Ready");
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default();
        match claimed {
            // A pod that has not claimed its job cannot run a task once we have taken the job back.
            false if overdue => ended(format!("its node {node} no longer answers")),
            false => status_of_waiting_pod(pod),
            true if (overdue || is_doubted) && self.silence > OVERDUE => {
                let words = format!(
                    "the pod {} and its node {node} do not answer, and its tasks may still be running, so they wait. If the \
                     node is off for good, run: kubectl delete node {node}, or: kubectl taint node {node} \
                     node.kubernetes.io/out-of-service=nodeshutdown:NoExecute",
                    pod.name_any()
                );
                JobStatus { reason: Some(words.into()), ..SchedulerState::CutOff.into() }
            }
            // An eviction is reported early, because the pod is gone a moment after its end, and the reason with it.
            true => alive(eviction(pod)),
        }
    }

    /// Whether a pod whose tasks have ended keeps its resources, because another of its containers still runs.
    pub fn lingers(&self) -> bool {
        let claimed = matches!(self.holder, Holder::Pod { .. });
        let is_running = |pod: &Pod| {
            let all = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
            all.filter_map(|container| container.state.as_ref()).any(|state| state.running.is_some())
        };
        matches!(self.pods, [pod] if has_ended(pod, claimed) && is_running(pod) && pod.metadata.deletion_timestamp.is_none())
    }

    /// Whether the job counts as ended for the sole reason that a pod or the Kubernetes Job is not there.
    pub fn has_vanished(&self) -> bool {
        match self.holder {
            Holder::Pod { name, .. } => self.pods.iter().all(|pod| pod.name_any() != *name),
            Holder::Nobody | Holder::Emptied => self.pods.is_empty() && !self.awaits_pod(),
            Holder::Revoked => false,
        }
    }

    /// Whether the Kubernetes Job has yet to create the pod of this index.
    pub fn awaits_pod(&self) -> bool {
        let status = self.job.and_then(|job| job.status.as_ref());
        let lists = status.into_iter().flat_map(|status| status.completed_indexes.iter().chain(&status.failed_indexes));
        let is_done = lists.flat_map(|list| parse_indexes(list)).any(|index| index == self.index);
        let is_unclaimed = matches!(self.holder, Holder::Nobody | Holder::Emptied);
        is_unclaimed && self.pods.is_empty() && self.job.is_some() && !is_done
    }

    pub fn is_suspended(&self) -> bool {
        self.job.and_then(|job| job.spec.as_ref()?.suspend) == Some(true)
    }

    pub fn status(&self) -> JobStatus {
        if let Holder::Pod { name, .. } = self.holder {
            return match self.pods.iter().find(|pod| pod.name_any() == *name) {
                Some(pod) => self.status_of_pod(pod, true),
                None => ended("its pod was deleted"),
            };
        }
        // A pod that is alive counts before one that has ended.
        let statuses = self.pods.iter().map(|pod| self.status_of_pod(pod, false));
        if let Some(status) = statuses.min_by_key(|status| status.state == SchedulerState::Ended) {
            return status;
        }
        if !self.awaits_pod() {
            // This is safe even if a pod comes after all, because it cannot claim a job that we have taken back.
            return SchedulerState::Ended.into();
        }
        if self.is_suspended() {
            return status_in_queue(self.refusal.as_deref());
        }
        match self.refusal.as_deref() {
            Some(refusal) if !refusal.contains("exceeded quota") => cannot_start(refusal.into()),
            over_quota => alive(over_quota),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(status: Value) -> JobStatus {
        let pod = serde_json::from_value(json!({"metadata": {"name": "p"}, "status": status})).unwrap();
        let holder = &Holder::Pod { name: "p".into(), loaded: true };
        JobEvidence { holder, silence: Duration::ZERO, index: 0, job: None, pods: &[pod], refusal: None }.status()
    }

    fn container(name: &str, has_ended: bool) -> Value {
        let state = if has_ended { json!({"terminated": {"exitCode": 0}}) } else { json!({"running": {}}) };
        json!({"name": name, "image": name, "imageID": format!("{name}@sha256:{name}"), "ready": false, "restartCount": 0,
            "state": state})
    }

    #[test]
    fn a_pod_ends_with_our_own_containers_and_has_the_image_of_its_tasks_whatever_a_mesh_adds() {
        let status = |keeper_has_ended| {
            let containers =
                [container("istio-proxy", false), container("keeper", keeper_has_ended), container("tasks", true)];
            json!({"phase": "Running", "containerStatuses": containers})
        };
        assert_eq!([false, true].map(|it| state(status(it)).state), [SchedulerState::Alive, SchedulerState::Ended]);
        let pod = serde_json::from_value(json!({"status": status(true)})).unwrap();
        assert_eq!(image(&pod), Some(Entry::Image { digest: "sha256:tasks".into(), pullable: true }));
    }

    #[test]
    fn a_pod_that_no_flavor_can_hold_cannot_start_and_one_that_a_full_flavor_can_hold_waits() {
        let small = "insufficient quota for cpu in flavor a, request > maximum capacity (8 > 4)";
        let full = format!("{small}, insufficient unused quota for cpu in flavor b, 2 more needed");
        assert_eq!([small, &full].map(|message| status_in_queue(Some(message)).fault.is_some()), [true, false]);
    }

    #[test]
    fn a_pod_that_is_killed_whole_says_whether_it_was_for_its_own_memory() {
        let container = json!({"name": "tasks", "image": "i", "imageID": "", "ready": false, "restartCount": 0,
            "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}});
        assert!(
            state(json!({"phase": "Failed", "containerStatuses": [container]})).reason.unwrap().cause == Cause::Memory
        );
        let evicted =
            state(json!({"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}));
        assert_eq!(evicted.reason, Some("its pod was evicted (Evicted: The node was low on resource: memory.)".into()));
    }
}
