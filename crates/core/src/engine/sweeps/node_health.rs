//! Tells a broken node from broken tasks.
//!
//! An attempt that fails quickly is held back for a moment, and not stored. A node with several such failures in a row
//! becomes a suspect, and is avoided. The first few of its failed tasks then run on other nodes, as probes. If a probe
//! succeeds there, the suspect is banned and its failures count as losses, which use no retry. If the probes fail there too,
//! the tasks are at fault, and the failures stand. After a restart the journals are read again, so nothing held is lost.

use std::collections::{BTreeMap, BTreeSet};

use crate::backoff::Backoff;
use crate::names::{SiteId, WorkerName};
use crate::reason::AttemptReason;
use crate::record::{Outcome, Verdict};
use crate::space::TaskKey;
use crate::time::{Span, Time};

/// A failure within this time may be the node's fault.
const QUICK: Span = Span::from_secs(10.0);
/// So many quick failures in a row make a suspect of a node where no task has succeeded.
const STREAK_ON_NEW_NODE: usize = 3;
/// So many quick failures in a row make a suspect of a node where a task has succeeded.
const STREAK_ON_PROVEN_NODE: usize = 10;
const PROBES: usize = 3;
/// How long a broken node is banned. Each further ban in the step is longer.
const BAN: Backoff = Backoff::from_secs(600.0, 64.0 * 600.0);
/// A node where a job failed before any task is avoided until this long after the next job is due.
const AVOID_AFTER_JOB_FAILURE: Span = Span::from_secs(120.0);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub site: SiteId,
    pub name: String,
}

#[derive(Debug, Default)]
enum Status {
    /// The node has had quick failures, but too few to be avoided.
    #[default]
    Watched,
    Suspect {
        since: Time,
        probes: Vec<TaskKey>,
    },
    Banned {
        until: Time,
    },
    /// A job failed on the node before any task. That may well happen on every node, so the node is not blamed.
    JobFailed {
        until: Time,
    },
}

#[derive(Debug, Default)]
struct Record {
    status: Status,
    /// The tasks that have failed quickly in a row.
    streak: BTreeSet<TaskKey>,
    /// When the first task of the streak started.
    streak_began: Time,
    /// The outcomes that are held back.
    held: Vec<Outcome>,
}

impl Record {
    fn is_suspect(&self) -> bool {
        matches!(self.status, Status::Suspect { .. })
    }

    fn is_banned(&self) -> bool {
        matches!(self.status, Status::Banned { .. })
    }

    fn had_job_failure(&self) -> bool {
        matches!(self.status, Status::JobFailed { .. })
    }
}

/// How far a probe has got on another node.
pub enum ProbeProgress {
    RunningFor(Span),
    /// A job that has begun has the probe, and has not started it.
    InRunningJob,
    Waiting,
}

/// How long to wait before deciding without more evidence.
#[derive(Debug, Clone, Copy)]
pub struct Patience {
    /// How long a failure is held in case more follow in the same job.
    pub for_failures: Span,
    /// How long it may take to get another job: for a probe, or for more evidence on a node where nothing has succeeded.
    pub for_a_job: Span,
}

#[derive(Debug, Default)]
pub struct NodeHealth {
    records: BTreeMap<Node, Record>,
    /// The nodes where a task has succeeded.
    proven: BTreeSet<Node>,
    /// Whether the tasks were found to be at fault, and none has succeeded since. No failure is held back meanwhile.
    tasks_are_at_fault: bool,
    /// How often the tasks were found to be at fault.
    false_alarms: u32,
    bans: u32,
    /// The outcomes that are no longer held back.
    released: Vec<Outcome>,
}

fn blame_node(node: &Node, outcome: &mut Outcome) {
    let failure = std::mem::take(&mut outcome.message);
    outcome.lose(AttemptReason::BrokenNode { failure, node: node.name.clone() });
}

impl NodeHealth {
    fn all_avoided(&self) -> impl Iterator<Item = &Node> {
        self.records.iter().filter(|(_, record)| !matches!(record.status, Status::Watched)).map(|(node, _)| node)
    }

    /// The names of the nodes at a site that new jobs must not run on.
    pub fn avoided<'a>(&'a self, site: &'a SiteId) -> impl Iterator<Item = &'a str> {
        self.all_avoided().filter(move |node| node.site == *site).map(|node| &*node.name)
    }

    /// Whether new jobs must not run on a worker, which is either a site of its own or a node of a scheduler.
    pub fn avoids_worker(&self, worker: &WorkerName) -> bool {
        self.all_avoided().any(|node| node.site.as_worker() == *worker || WorkerName::of_node(&node.name) == &**worker)
    }

    /// Whether there is no node in doubt, and no outcome to pass on.
    pub fn is_quiet(&self) -> bool {
        self.records.is_empty() && self.released.is_empty()
    }

    pub fn avoids_after_job_failure(&self) -> bool {
        self.records.values().any(Record::had_job_failure)
    }

    /// Whether a task has succeeded on a node of the site that is not one of these.
    pub fn has_proven_other_than(&self, site: &SiteId, nodes: &[String]) -> bool {
        self.proven.iter().any(|node| node.site == *site && !nodes.contains(&node.name))
    }

    /// The outcomes that can go on to the store.
    pub fn take_released(&mut self) -> Vec<Outcome> {
        std::mem::take(&mut self.released)
    }

    /// Takes every new outcome of the step, and releases it at once or holds it back. `has_other_nodes` says that a probe
    /// could run somewhere else.
    pub fn observe(&mut self, node: &Node, started: Time, mut outcome: Outcome, has_other_nodes: bool) {
        let now = outcome.at;
        let failed_quickly = outcome.verdict == Verdict::Failed && outcome.ran < QUICK;
        if matches!(outcome.verdict, Verdict::Succeeded | Verdict::Failed) {
            self.probe_ended(node, outcome.task, failed_quickly, now);
        }
        if outcome.verdict == Verdict::Succeeded {
            self.note_success(node, started);
        }
        if !failed_quickly || !has_other_nodes || self.tasks_are_at_fault {
            self.released.push(outcome);
            return;
        }
        let record =
            self.records.entry(node.clone()).or_insert_with(|| Record { streak_began: started, ..Record::default() });
        if record.is_banned() {
            blame_node(node, &mut outcome);
            self.released.push(outcome);
            return;
        }
        record.streak.insert(outcome.task);
        record.held.push(outcome);
        let usual = if self.proven.contains(node) { STREAK_ON_PROVEN_NODE } else { STREAK_ON_NEW_NODE };
        // After each false alarm it takes four times as many failures to raise the next.
        let enough = usual * 4_usize.pow(self.false_alarms.min(12));
        if record.streak.len() >= enough && !record.is_suspect() {
            self.suspect(node, now);
        }
    }

    fn note_success(&mut self, node: &Node, started: Time) {
        self.tasks_are_at_fault = false;
        if !self.proven.contains(node) {
            self.proven.insert(node.clone());
        }
        // A long task that started before the node broke says nothing of the node now.
        if self.records.get(node).is_some_and(|record| started >= record.streak_began && !record.is_banned()) {
            self.forget_where(|other, _| other == node);
        }
    }

    fn suspect(&mut self, node: &Node, now: Time) {
        let is_second = self.records.values().any(Record::is_suspect);
        if is_second && self.proven.iter().all(|node| self.records.contains_key(node)) {
            return self.blame_tasks();
        }
        let Some(record) = self.records.get_mut(node) else { return };
        let mut probes: Vec<_> = record.held.drain(..record.held.len().min(PROBES)).collect();
        // A probe must run again even if it has no retry left.
        for probe in probes.iter_mut().filter(|outcome| outcome.gave_up) {
            blame_node(node, probe);
        }
        record.status = Status::Suspect { since: now, probes: probes.iter().map(|outcome| outcome.task).collect() };
        self.released.extend(probes);
    }

    /// Draws the conclusion from a task's end on `ran_on`, if the task is a probe for another node.
    fn probe_ended(&mut self, ran_on: &Node, task: TaskKey, failed_quickly: bool, now: Time) {
        let suspect = self.records.iter_mut().find_map(|(node, record)| match &mut record.status {
            Status::Suspect { probes, .. } if node != ran_on && probes.contains(&task) => Some((node.clone(), probes)),
            _ => None,
        });
        let Some((node, probes)) = suspect else { return };
        if !failed_quickly {
            self.ban(&node, now);
        } else if probes.len() > 1 {
            probes.retain(|other| *other != task);
        } else {
            self.blame_tasks();
        }
    }

    fn ban(&mut self, node: &Node, now: Time) {
        let Some(record) = self.records.get_mut(node) else { return };
        record.status = Status::Banned { until: now + BAN.pause(self.bans) };
        for outcome in &mut record.held {
            blame_node(node, outcome);
        }
        self.released.append(&mut record.held);
        self.bans += 1;
    }

    /// Concludes that the tasks themselves fail, so that the held failures stand.
    fn blame_tasks(&mut self) {
        self.tasks_are_at_fault = true;
        self.false_alarms += 1;
        self.forget_where(|_, record| !record.is_banned());
    }

    /// Forgets the records of some nodes, and releases the outcomes that they held as they are.
    fn forget_where(&mut self, which: impl Fn(&Node, &Record) -> bool) {
        for (_, record) in self.records.extract_if(.., |node, record| which(node, record)) {
            self.released.extend(record.held);
        }
    }

    /// Forgets the nodes of some sites without a conclusion. The failures on a suspect count as losses.
    pub fn reset(&mut self, which: impl Fn(&SiteId) -> bool) {
        for (node, record) in self.records.iter_mut().filter(|(node, record)| which(&node.site) && record.is_suspect())
        {
            for outcome in &mut record.held {
                blame_node(node, outcome);
            }
        }
        self.forget_where(|node, _| which(&node.site));
    }

    /// Forgets everything, because the step's tasks have changed.
    pub(super) fn start_over(&mut self) {
        self.reset(|_| true);
        *self = Self { released: self.take_released(), ..Self::default() };
    }

    /// Stops avoiding the nodes of a site, because it has turned out to have no others for us.
    pub fn stop_avoiding(&mut self, site: &SiteId) {
        if self.records.iter().any(|(node, record)| node.site == *site && record.is_suspect()) {
            self.blame_tasks();
        }
        self.forget_where(|node, _| node.site == *site);
    }

    /// A job has failed on `node` outside of its tasks, so the next job, which is due at `retry_at`, is to try another. When
    /// `most` nodes at `pool_sites` are avoided for this reason already, those get another chance.
    pub fn avoid_after_job_failure(&mut self, node: Node, pool_sites: &[SiteId], most: usize, retry_at: Time) {
        let is_avoided = |other: &Node, record: &Record| pool_sites.contains(&other.site) && record.had_job_failure();
        let status = || Status::JobFailed { until: retry_at + AVOID_AFTER_JOB_FAILURE };
        self.forget_where(|other, _| *other == node);
        if self.records.iter().filter(|(other, record)| is_avoided(other, record)).count() >= most {
            self.forget_where(is_avoided);
        }
        if most > 0 {
            self.records.insert(node, Record { status: status(), ..Record::default() });
        }
        for (other, record) in &mut self.records {
            if is_avoided(other, record) {
                record.status = status();
            }
        }
    }

    /// Draws the conclusions that follow from the passing of time.
    pub fn review(&mut self, patience: Patience, progress_of: impl Fn(TaskKey) -> ProbeProgress, now: Time) {
        let mut broken = Vec::new();
        let mut probes_find_no_job = false;
        for (node, record) in &mut self.records {
            if let Status::Suspect { since, probes } = &record.status {
                let probes: Vec<_> = probes.iter().map(|task| progress_of(*task)).collect();
                if probes.iter().any(|probe| matches!(probe, ProbeProgress::RunningFor(time) if *time > 2.0 * QUICK)) {
                    broken.push(node.clone());
                }
                probes_find_no_job |= now - *since >= patience.for_a_job
                    && probes.iter().all(|probe| matches!(probe, ProbeProgress::Waiting));
            } else {
                let awaits_next_job = patience.for_failures > Span::ZERO && !self.proven.contains(node);
                let hold_for = if awaits_next_job { patience.for_a_job } else { patience.for_failures };
                self.released.extend(record.held.extract_if(.., |outcome| now - outcome.at >= hold_for));
            }
        }
        for node in &broken {
            self.ban(node, now);
        }
        if probes_find_no_job {
            self.blame_tasks();
        }
        self.forget_where(
            |_, record| matches!(record.status, Status::Banned { until } | Status::JobFailed { until } if now >= until),
        );
    }
}

#[cfg(test)]
mod tests;
