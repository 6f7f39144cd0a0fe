//! Turns a pool's report into its status and events.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Contact;
use super::conditions::{self, Health, Summary};
use super::writer::Notice;
use crate::api::{ABANDON_ANNOTATION, BackendPoolStatus};
use crate::dispatch::PoolReport;
use crate::engine::PoolMode;

fn summary(PoolReport { mode, view, .. }: &PoolReport) -> Summary {
    let failing_site = view.sites.iter().find_map(|(site, fault)| Some((site, fault.as_ref()?)));
    let fleet = view.fleet.as_ref();
    let outage = fleet.and_then(|fleet| fleet.outage.as_ref());
    let start_fault = fleet.and_then(|fleet| fleet.start_fault.as_ref());
    let vms = fleet.map_or(0, |fleet| fleet.counts.total);
    match (mode, &view.fault, failing_site) {
        (PoolMode::Abandon, ..) => {
            Summary::new(Health::Failed, "Abandoning", format!("it takes no work while {ABANDON_ANNOTATION} is set"))
        }
        (PoolMode::Hold(why), ..) => Summary::new(Health::Failed, "Invalid", why),
        (PoolMode::Delete | PoolMode::Drain(_), ..) if let Some(fault) = outage => {
            let message = format!(
                "cannot end {vms} VMs, which may cost money. To give them up, annotate the pool with \
                 {ABANDON_ANNOTATION}=true. {fault}"
            );
            Summary::new(Health::InProgress, "CleanupBlocked", message)
        }
        (PoolMode::Delete, ..) if vms > 0 => Summary::new(Health::InProgress, "Terminating", "ending its VMs"),
        (PoolMode::Delete | PoolMode::Drain(_), _, Some((site, fault))) => {
            let message = format!(
                "cannot remove the directory {site} in workDir, nor {} jobs. To give them up, annotate the pool with \
                 {ABANDON_ANNOTATION}=true. {fault}",
                view.jobs.queued + view.jobs.running
            );
            Summary::new(Health::InProgress, "CleanupBlocked", message)
        }
        (PoolMode::Delete, ..) => {
            Summary::new(Health::InProgress, "Terminating", "cancelling its jobs and removing its files")
        }
        (PoolMode::Drain(why), ..) => {
            Summary::new(Health::InProgress, "Draining", format!("{why}; running tasks finish first"))
        }
        (_, Some(fault), _) => Summary::new(Health::InProgress, &fault.kind.to_string(), &fault.message),
        _ if !view.connected => Summary::new(Health::InProgress, "Connecting", "reaching the site"),
        (PoolMode::Serve(sites) | PoolMode::Suspend(sites), _, Some((site, fault))) if sites.contains(site) => {
            let down = view.sites.iter().filter(|(site, fault)| sites.contains(site) && fault.is_some()).count();
            let message = format!("it takes work, but not on {down} of {} hosts: {fault}", sites.len());
            Summary::new(Health::Healthy, &fault.kind.to_string(), message)
        }
        _ if let Some(fault) = outage.or(start_fault) => {
            let message = format!("it takes work on the machines that it has: {fault}");
            Summary::new(Health::Healthy, &fault.kind.to_string(), message)
        }
        _ if view.connecting && view.fleet.is_none() => {
            Summary::new(Health::Healthy, "Connecting", "it takes work, and is reaching more hosts")
        }
        (_, _, Some((site, fault))) => {
            let message =
                format!("it takes work, and cannot clean up the directory {site} at its earlier address: {fault}");
            Summary::new(Health::Healthy, "EarlierSiteUnreachable", message)
        }
        (PoolMode::Suspend(_), ..) => {
            Summary::new(Health::Healthy, "Suspended", "spec.suspend is set, so it takes no work")
        }
        (PoolMode::Serve(_), ..) => Summary::new(Health::Healthy, "Ready", "it takes work"),
    }
}

/// Returns `None` while there is nothing better to say than the old status, as is the case just after a restart.
pub fn status(
    report: &PoolReport,
    old: &BackendPoolStatus,
    generation: Option<i64>,
    contact: &Contact,
    now: &Time,
) -> Option<BackendPoolStatus> {
    let summary = summary(report);
    // An annotation or a flag of the operator can end a stall without changing the generation.
    let outdated = old.observed_generation != generation
        || old.conditions.iter().any(|old| old.type_ == "Stalled")
        || old.operator_url.as_ref() != Some(&contact.url)
        || old.operator_certificate != contact.authority;
    if summary.reason == "Connecting" && !outdated {
        return None;
    }
    Some(BackendPoolStatus {
        observed_generation: generation,
        kind: report.kind.clone(),
        jobs: Some(report.view.jobs),
        workers: report.view.fleet.as_ref().map(|fleet| fleet.counts.clone()),
        model: report.kind.is_some().then(|| report.view.model.clone()),
        wait_reason: report.view.wait_reason.clone(),
        last_loss: report.view.last_loss.clone().or_else(|| old.last_loss.clone()),
        operator_url: Some(contact.url.clone()),
        operator_certificate: contact.authority.clone(),
        conditions: summary.conditions(None, &old.conditions, generation, now),
    })
}

/// The status of a pool whose namespace has no access to the store.
pub fn refused(why: &str, old: &BackendPoolStatus, generation: Option<i64>, now: &Time) -> BackendPoolStatus {
    let conditions =
        Summary::new(Health::Failed, "StoreFailed", why).conditions(None, &old.conditions, generation, now);
    BackendPoolStatus { observed_generation: generation, conditions, ..old.clone() }
}

pub fn notices(old: &BackendPoolStatus, new: &BackendPoolStatus) -> impl Iterator<Item = Notice> + use<> {
    let loss = new.last_loss.clone().filter(|_| new.last_loss != old.last_loss);
    let loss = loss.map(|note| Notice { warning: true, reason: "JobLost".into(), note });
    loss.into_iter().chain(conditions::transition(&old.conditions, &new.conditions))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Engine, PoolParams};

    #[test]
    fn reaching_the_site_replaces_a_stall_and_no_other_status() {
        let (mut engine, now) = (Engine::new(0), conditions::time(0));
        engine.set_pool("a".into(), PoolParams::default(), Default::default());
        let view = engine.pool_view(&"a".into(), Default::default()).unwrap();
        let connecting = PoolReport { kind: None, mode: PoolMode::Serve(vec![]), view };
        for (mode, replaced) in [(PoolMode::Abandon, true), (PoolMode::Drain("why".into()), false)] {
            let before = PoolReport { mode, ..connecting.clone() };
            let old = status(&before, &BackendPoolStatus::default(), Some(1), &Contact::default(), &now).unwrap();
            let new = status(&connecting, &old, Some(1), &Contact::default(), &now);
            assert_eq!(new.map(|new| new.conditions[0].reason.clone()), replaced.then(|| "Connecting".into()));
        }
    }
}
