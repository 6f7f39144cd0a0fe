//! Turns a Sweep's report into its status and events.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Contact;
use super::conditions::{self, Health, Summary};
use super::writer::{Notice, STATUS_GAP};
use crate::api::{ABANDON_ANNOTATION, Phase, SweepStatus};
use crate::dispatch::{SweepReport, SweepState};
use crate::reason::describe_best;

/// Every reason for which a Sweep is not Ready. Each is a series of the metrics, which alerts name.
pub const UNREADY_REASONS: [&str; 8] = [
    "Starting",
    "WaitingForPool",
    "WaitingForInput",
    "StoreFailed",
    "Invalid",
    "StoppedByFailures",
    "Terminating",
    "CleanupBlocked",
];

/// The least time between two status writes if only the estimated completion time has changed.
const FORECAST_GAP: Duration = Duration::from_secs(30);

/// Everything that a Sweep's new status is derived from.
pub struct StatusInputs<'a> {
    pub report: &'a SweepReport,
    pub old: &'a SweepStatus,
    pub generation: Option<i64>,
    pub deleting: bool,
    /// Whether the store's records of what is in flight in the Sweep's namespace cannot be read.
    pub store_unreadable: bool,
    pub contact: &'a Contact,
    /// A note about the Sweep's namespace.
    pub note: Option<&'a str>,
}

fn deletion_summary(leftovers: &[String]) -> Summary {
    if leftovers.is_empty() {
        return Summary::new(Health::InProgress, "Terminating", "cancelling its jobs");
    }
    let message = format!(
        "waiting for a site in order to cancel and remove what is there. To give it up, annotate its pool with \
         {ABANDON_ANNOTATION}=true. Left: {}",
        leftovers.join("; ")
    );
    Summary::new(Health::InProgress, "CleanupBlocked", message)
}

impl StatusInputs<'_> {
    fn summary(&self) -> (Phase, Summary) {
        let view = &self.report.view;
        let state = SweepState::of(self.report);
        if self.deleting {
            return (self.old.phase.unwrap_or(Phase::Pending), deletion_summary(&view.leftovers));
        }
        let trouble = state.trouble().unwrap_or_default();
        let total = view.tasks.total;
        let (health, reason, mut message) = match state {
            SweepState::Invalid(_) => (Health::Failed, "Invalid", trouble),
            SweepState::StoreFailed(_) => (Health::InProgress, "StoreFailed", trouble),
            SweepState::WaitingForInput(_) => (Health::InProgress, "WaitingForInput", trouble),
            SweepState::Starting => {
                (Health::InProgress, "Starting", "reaching its pools, and staging its files".into())
            }
            SweepState::WaitingForPool(_) => (Health::InProgress, "WaitingForPool", trouble),
            SweepState::Running => (Health::Healthy, "Running", format!("running {total} tasks")),
            SweepState::Suspended => {
                (Health::Healthy, "Suspended", "spec.suspend is set, so nothing new starts".into())
            }
            SweepState::StoppedByFailures(why) => (Health::Failed, "StoppedByFailures", why.into()),
            SweepState::TasksFailed(_) => (Health::Healthy, "TasksFailed", trouble + "; see status.failures"),
            SweepState::Succeeded => {
                let best = view.search.as_ref().and_then(describe_best);
                (Health::Healthy, "Succeeded", best.unwrap_or(format!("all {total} tasks succeeded")))
            }
        };
        // If there are stale tasks, the first note is about them.
        if self.report.stale.total() > 0
            && let Some(note) = self.report.notes().first()
        {
            message = format!("{message}; {note}");
        }
        (state.phase(), Summary::new(health, reason, message))
    }

    /// Whether the Sweep has ended, and keeps its status although the store cannot be read. Such a Sweep waits for
    /// nothing, and its status could not be rebuilt without the store.
    fn keeps_final_status(&self) -> bool {
        let is_unchanged =
            self.old.observed_generation == self.generation && self.old.observed_retry == self.report.retry;
        self.store_unreadable && self.old.completion_time.is_some() && is_unchanged && !self.deleting
    }

    /// Whether the old status is wrong for a Sweep that is starting. The generation alone does not tell, because
    /// neither an edited ConfigMap nor a retry changes it.
    fn is_outdated(&self) -> bool {
        let old = self.old;
        let reason = conditions::ready(&old.conditions).map(|ready| &*ready.reason);
        old.observed_generation != self.generation
            || matches!(reason, Some("Invalid" | "WaitingForInput" | "StoreFailed"))
            || (old.completion_time.is_some() && old.tasks != Some(self.report.view.tasks))
    }

    /// Returns `None` while there is nothing better to say than the old status, as is the case just after a restart.
    pub fn status(&self, now: &Time) -> Option<SweepStatus> {
        let old = self.old;
        let view = &self.report.view;
        let (operator_url, operator_certificate) = (Some(self.contact.url.clone()), self.contact.authority.clone());
        let (phase, summary) = self.summary();
        debug_assert_eq!(UNREADY_REASONS.contains(&&*summary.reason), summary.health != Health::Healthy);
        if !self.report.current || self.keeps_final_status() || (summary.reason == "Starting" && !self.is_outdated()) {
            let has_moved = old.operator_url.is_some()
                && (old.operator_url != operator_url || old.operator_certificate != operator_certificate);
            return has_moved.then(|| SweepStatus { operator_url, operator_certificate, ..old.clone() });
        }
        let ended = matches!(phase, Phase::Succeeded | Phase::Failed);
        let succeeded = match phase {
            Phase::Succeeded => "True",
            Phase::Failed | Phase::Invalid => "False",
            Phase::Pending | Phase::Running | Phase::Suspended => "Unknown",
        };
        let same_end = old.phase == Some(phase) && old.tasks.is_some_and(|tasks| tasks == view.tasks);
        let tasks = if view.tasks.total > 0 {
            Some(view.tasks)
        } else if self.report.store_trouble.is_some() {
            // A store that cannot be read is no reason to doubt the last count.
            old.tasks
        } else {
            None
        };
        Some(SweepStatus {
            observed_generation: self.generation,
            observed_retry: self.report.retry.clone(),
            phase: Some(phase),
            progress: tasks.map(|tasks| format!("{}/{}", tasks.with_result(), tasks.total)),
            tasks,
            search: if view.tasks.total == 0 && tasks.is_some() { old.search.clone() } else { view.search.clone() },
            stale: i64::try_from(self.report.stale.total()).ok().filter(|stale| *stale > 0),
            notes: self.report.notes().into_iter().chain(self.note.map(String::from)).collect(),
            // The pools' shares stay as they were when the Sweep ended, although the engine forgets them in a restart.
            pools: if ended && same_end { old.pools.clone() } else { view.pools.clone() },
            steps: view.steps.clone(),
            failures: view.failures.clone(),
            start_time: old.start_time.clone().or_else(|| (ended || phase == Phase::Running).then(|| now.clone())),
            estimated_completion_time: view
                .finish
                .filter(|_| phase == Phase::Running)
                .map(|finish| conditions::time(finish.as_secs().ceil() as i64)),
            deadline: view.deadline.map(|deadline| conditions::time(deadline.as_secs() as i64)),
            spending: view.spending,
            completion_time: ended.then(|| old.completion_time.as_ref().filter(|_| same_end).unwrap_or(now).clone()),
            operator_url,
            operator_certificate,
            conditions: summary.conditions(Some(("Succeeded", succeeded)), &old.conditions, self.generation, now),
        })
    }

    /// How long after the last write the status `new` may be written. `progress` is the answer if only counts have
    /// changed.
    pub fn gap(&self, new: &SweepStatus, progress: Duration) -> Duration {
        let estimated_completion_time = self.old.estimated_completion_time.clone();
        if new.conditions != self.old.conditions || new.observed_retry != self.old.observed_retry {
            STATUS_GAP
        } else if estimated_completion_time.is_some()
            && *self.old == (SweepStatus { estimated_completion_time, ..new.clone() })
        {
            progress.max(FORECAST_GAP)
        } else {
            progress
        }
    }

    /// Returns the events to publish. They are derived from the change of status, so a restart repeats none.
    pub fn notices(&self, new: &SweepStatus) -> Vec<Notice> {
        // An edit of a table changes the number of tasks, but not the generation.
        let version = |status: &SweepStatus| (status.observed_generation, status.tasks.map(|tasks| tasks.total));
        let edited = version(self.old) != version(new) && new.phase != Some(Phase::Invalid);
        let mut notices = Vec::new();
        if edited && !self.deleting {
            for warning in &self.report.warnings {
                notices.push(Notice { warning: true, reason: "RepeatedValue".into(), note: warning.clone() });
            }
        }
        let tasks = new.tasks.unwrap_or_default();
        if tasks.reused > 0 && self.old.tasks.is_none_or(|old| (old.reused, old.total) != (tasks.reused, tasks.total)) {
            let note = format!(
                "{} of {} results were found in the store; to run them again, change their revision",
                tasks.reused, tasks.total
            );
            notices.push(Notice { warning: false, reason: "Reused".into(), note });
        }
        if new.stale.is_some()
            && new.stale != self.old.stale
            && let Some(note) = new.notes.first()
        {
            notices.push(Notice { warning: true, reason: "Stale".into(), note: note.clone() });
        }
        notices.extend(conditions::transition(&self.old.conditions, &new.conditions));
        notices
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::TaskCounts;
    use crate::status::{Progress, SweepSummary};

    fn report(progress: Progress, failed: i64) -> SweepReport {
        let tasks = TaskCounts { total: 3, succeeded: 3 - failed, failed, ..TaskCounts::default() };
        let view = SweepSummary { progress, tasks, ..SweepSummary::default() };
        SweepReport { current: true, view, ..SweepReport::default() }
    }

    fn status(report: &SweepReport, old: &SweepStatus, second: i64) -> Option<SweepStatus> {
        let (now, contact) = (conditions::time(second), &Contact::default());
        StatusInputs { report, old, generation: Some(1), deleting: false, store_unreadable: false, contact, note: None }
            .status(&now)
    }

    #[test]
    fn each_state_has_its_conditions() {
        let invalid = SweepReport { invalid: Some("no".into()), ..report(Progress::Running, 0) };
        for (report, phase, expected) in [
            (report(Progress::Starting, 0), Phase::Pending, "Succeeded=Unknown Ready=False Reconciling=True"),
            (
                report(Progress::Waiting("no".into()), 0),
                Phase::Pending,
                "Succeeded=Unknown Ready=False Reconciling=True",
            ),
            (report(Progress::Running, 0), Phase::Running, "Succeeded=Unknown Ready=True"),
            (report(Progress::Suspended, 0), Phase::Suspended, "Succeeded=Unknown Ready=True"),
            (report(Progress::Ended, 0), Phase::Succeeded, "Succeeded=True Ready=True"),
            (report(Progress::Ended, 1), Phase::Failed, "Succeeded=False Ready=True"),
            (report(Progress::Stopped("no".into()), 3), Phase::Failed, "Succeeded=False Ready=False Stalled=True"),
            (invalid, Phase::Invalid, "Succeeded=False Ready=False Stalled=True"),
        ] {
            let status = status(&report, &SweepStatus::default(), 0).unwrap();
            let conditions: Vec<_> =
                status.conditions.iter().map(|condition| format!("{}={}", condition.type_, condition.status)).collect();
            assert_eq!((status.phase.unwrap(), conditions.join(" ").as_str()), (phase, expected));
        }
    }

    #[test]
    fn a_fixed_or_longer_table_replaces_the_old_status_before_any_pool_is_reached() {
        let mut starting = report(Progress::Starting, 0);
        (starting.view.tasks.total, starting.view.tasks.pending) = (4, 1);
        for (before, replaced) in [
            (SweepReport { invalid: Some("no".into()), ..starting.clone() }, true),
            (SweepReport { awaited: Some("no".into()), ..starting.clone() }, true),
            (report(Progress::Ended, 0), true),
            (report(Progress::Stopped("no".into()), 3), true),
            // This one has merely been restarted.
            (report(Progress::Running, 0), false),
        ] {
            let old = status(&before, &SweepStatus::default(), 0).unwrap();
            let new = status(&starting, &old, 1).map(|new| (new.phase, new.completion_time));
            assert_eq!(new, replaced.then_some((Some(Phase::Pending), None)), "{before:?}");
        }
    }

    #[test]
    fn an_end_is_written_at_once_and_progress_and_forecasts_wait_their_turn() {
        let running = |failed, finish| {
            let mut report = report(Progress::Running, failed);
            report.view.finish = Some(crate::time::Time::from_secs(finish));
            report
        };
        let old = status(&running(0, 50.0), &SweepStatus::default(), 0).unwrap();
        let gap = |report: SweepReport| {
            let inputs = StatusInputs {
                report: &report,
                old: &old,
                generation: Some(1),
                deleting: false,
                store_unreadable: false,
                contact: &Contact::default(),
                note: None,
            };
            inputs.gap(&status(&report, &old, 1).unwrap(), Duration::from_secs(7)).as_secs()
        };
        assert_eq!([report(Progress::Ended, 0), running(1, 50.0), running(0, 60.0)].map(gap), [1, 7, 30]);
    }

    #[test]
    fn neither_time_nor_a_restart_changes_a_status() {
        let ended = status(&report(Progress::Ended, 0), &SweepStatus::default(), 0).unwrap();
        assert_eq!(status(&report(Progress::Starting, 0), &ended, 50), None);
        assert_eq!(status(&report(Progress::Ended, 0), &ended, 99).unwrap(), ended);
    }
}
