//! Tells a broken node from a broken Sweep.
//!
//! Quick failures are held back for a moment. If a node has several in a row it is avoided, and the first few of those
//! tasks run elsewhere as witnesses. If one gets on there, the node was at fault and its failures count as losses.
//! What is held back is not stored, so after a restart the journals tell the same story again.

use std::collections::{BTreeMap, BTreeSet};

use super::{Outcome, SiteId, Time, Verdict};
use crate::space::TaskKey;

/// A failure within so many seconds may be the node's doing.
const QUICK: f64 = 10.0;
/// Failures in a row that make a node suspect: one where no task has succeeded, and one where some have.
const STREAK: [usize; 2] = [3, 10];
const WITNESSES: usize = 3;
/// A broken node is tried again after so long, and twice as long each further time.
const BAN: f64 = 600.0;
/// One where a job failed before any task, as may well happen on all, is left out for so long of the next try.
const SHUN: f64 = 120.0;

pub type Node = (SiteId, String);

#[derive(Debug, Default)]
enum Status {
    #[default]
    Watched,
    Suspect {
        since: Time,
        witnesses: Vec<TaskKey>,
    },
    Broken {
        until: Time,
    },
    Shunned {
        until: Time,
    },
}

#[derive(Debug, Default)]
struct Record {
    status: Status,
    /// The tasks that have failed in a row, and when the first started.
    streak: BTreeSet<TaskKey>,
    since: Time,
    held: Vec<Outcome>,
}

/// Where a witness has got to.
pub enum Testimony {
    RunningFor(f64),
    /// In a job that has begun.
    Coming,
    Waiting,
}

#[derive(Debug, Default)]
pub struct Nodes {
    records: BTreeMap<Node, Record>,
    proven: BTreeSet<Node>,
    /// The tasks were at fault, and none has succeeded since.
    trusting: bool,
    acquittals: u32,
    convictions: i32,
    /// Outcomes that are no longer held back.
    pub released: Vec<Outcome>,
}

fn blame(node: &Node, outcome: &mut Outcome) {
    outcome.lose(format!("{} on the node {}, where every task fails at once", outcome.message, node.1));
}

impl Nodes {
    pub fn all_avoided(&self) -> impl Iterator<Item = &Node> {
        self.records.iter().filter(|(_, record)| !matches!(record.status, Status::Watched)).map(|(node, _)| node)
    }

    pub fn avoided<'a>(&'a self, site: &'a SiteId) -> impl Iterator<Item = &'a str> {
        self.all_avoided().filter(move |node| node.0 == *site).map(|node| &*node.1)
    }

    pub fn is_quiet(&self) -> bool {
        self.records.is_empty() && self.released.is_empty()
    }

    /// Takes the outcome of an attempt that started then. `elsewhere` says that the Sweep may have other nodes.
    pub fn hear(&mut self, node: &Node, started: Time, mut outcome: Outcome, elsewhere: bool) {
        let (succeeded, now) = (outcome.verdict == Verdict::Succeeded, outcome.at);
        let quick = outcome.verdict == Verdict::Failed && outcome.ran < QUICK;
        if succeeded || outcome.verdict == Verdict::Failed {
            self.testify(node, outcome.task, quick, now);
        }
        if succeeded {
            self.trusting = false;
            self.proven.extend((!self.proven.contains(node)).then(|| node.clone()));
            // A long task from before the node broke says nothing.
            let sound = |record: &Record| started >= record.since && !matches!(record.status, Status::Broken { .. });
            if self.records.get(node).is_some_and(sound) {
                self.released.extend(self.records.remove(node).into_iter().flat_map(|record| record.held));
            }
        }
        if !quick || !elsewhere || self.trusting {
            return self.released.push(outcome);
        }
        let record = self.records.entry(node.clone()).or_insert_with(|| Record { since: started, ..Record::default() });
        if let Status::Broken { .. } = record.status {
            blame(node, &mut outcome);
            return self.released.push(outcome);
        }
        record.streak.insert(outcome.task);
        record.held.push(outcome);
        let enough = STREAK[usize::from(self.proven.contains(node))] << (2 * self.acquittals.min(12));
        if record.streak.len() >= enough && !matches!(record.status, Status::Suspect { .. }) {
            self.accuse(node, now);
        }
    }

    fn accuse(&mut self, node: &Node, now: Time) {
        let second = self.records.values().any(|record| matches!(record.status, Status::Suspect { .. }));
        if second && self.proven.iter().all(|node| self.records.contains_key(node)) {
            return self.acquit();
        }
        let Some(record) = self.records.get_mut(node) else { return };
        let mut witnesses: Vec<_> = record.held.drain(..record.held.len().min(WITNESSES)).collect();
        witnesses.iter_mut().filter(|outcome| outcome.gave_up).for_each(|outcome| blame(node, outcome));
        record.status =
            Status::Suspect { since: now, witnesses: witnesses.iter().map(|outcome| outcome.task).collect() };
        self.released.extend(witnesses);
    }

    fn testify(&mut self, here: &Node, task: TaskKey, failed_at_once: bool, now: Time) {
        let named =
            |record: &Record| matches!(&record.status, Status::Suspect { witnesses, .. } if witnesses.contains(&task));
        let Some((node, record)) = self.records.iter_mut().find(|(node, record)| *node != here && named(record)) else {
            return;
        };
        match &mut record.status {
            Status::Suspect { witnesses, .. } if failed_at_once && witnesses.len() > 1 => {
                witnesses.retain(|other| *other != task)
            }
            _ if failed_at_once => self.acquit(),
            _ => {
                let node = node.clone();
                self.convict(&node, now);
            }
        }
    }

    fn convict(&mut self, node: &Node, now: Time) {
        let Some(record) = self.records.get_mut(node) else { return };
        record.status = Status::Broken { until: now + BAN * 2_f64.powi(self.convictions) };
        record.held.iter_mut().for_each(|outcome| blame(node, outcome));
        self.released.append(&mut record.held);
        self.convictions = (self.convictions + 1).min(6);
    }

    /// The tasks themselves fail. It takes four times as much to raise the doubt again.
    fn acquit(&mut self) {
        (self.trusting, self.acquittals) = (true, self.acquittals + 1);
        self.drop_where(|_, record| !matches!(record.status, Status::Broken { .. }));
    }

    fn drop_where(&mut self, which: impl Fn(&Node, &Record) -> bool) {
        self.released.extend(
            self.records.extract_if(.., |node, record| which(node, record)).flat_map(|(_, record)| record.held),
        );
    }

    /// Whether a task has succeeded on a node of the site other than these.
    pub fn knows_other(&self, site: &SiteId, nodes: &[String]) -> bool {
        self.proven.iter().any(|node| node.0 == *site && !nodes.contains(&node.1))
    }

    pub fn shuns_any(&self) -> bool {
        self.records.values().any(|record| matches!(record.status, Status::Shunned { .. }))
    }

    /// Ends the doubts about some sites with no verdict. The tasks of a suspect get the benefit of them.
    pub fn pardon(&mut self, which: impl Fn(&SiteId) -> bool) {
        for (node, record) in self.records.iter_mut().filter(|(node, _)| which(&node.0)) {
            if let Status::Suspect { .. } = record.status {
                record.held.iter_mut().for_each(|outcome| blame(node, outcome));
            }
        }
        self.drop_where(|node, _| which(&node.0));
    }

    /// The tasks have changed.
    pub fn start_over(&mut self) {
        self.pardon(|_| true);
        *self = Self { released: std::mem::take(&mut self.released), ..Self::default() };
    }

    /// A site has no other node for us.
    pub fn trust(&mut self, site: &SiteId) {
        let suspect = |record: &Record| matches!(record.status, Status::Suspect { .. });
        if self.records.iter().any(|(node, record)| node.0 == *site && suspect(record)) {
            self.acquit();
        }
        self.drop_where(|node, _| node.0 == *site);
    }

    /// A job has failed there outside of its tasks, so the next, at `retry_at`, is to try another node. Past `most`
    /// such nodes among the sites of the pool, it starts over with them.
    pub fn shun(&mut self, node: Node, sites: &[SiteId], most: usize, retry_at: Time) {
        let shunned =
            |other: &Node, record: &Record| sites.contains(&other.0) && matches!(record.status, Status::Shunned { .. });
        self.drop_where(|other, _| *other == node);
        if self.records.iter().filter(|(other, record)| shunned(other, record)).count() >= most {
            self.drop_where(shunned);
        }
        let status = || Status::Shunned { until: retry_at + SHUN };
        self.records.extend((most > 0).then(|| (node, Record { status: status(), ..Record::default() })));
        self.records
            .iter_mut()
            .filter(|(other, record)| shunned(other, record))
            .for_each(|(_, record)| record.status = status());
    }

    /// `pause` is how long a failure waits for more, and `patience` how long it may take to get another job: for a
    /// witness, or for more news of a node where nothing has succeeded.
    pub fn review(&mut self, now: Time, [pause, patience]: [f64; 2], testimony: impl Fn(TaskKey) -> Testimony) {
        let (mut guilty, mut lapsed) = (Vec::new(), false);
        for (node, record) in &mut self.records {
            match &record.status {
                Status::Suspect { since, witnesses } => {
                    let heard: Vec<_> = witnesses.iter().map(|task| testimony(*task)).collect();
                    let getting_on =
                        |heard: &Testimony| matches!(heard, Testimony::RunningFor(time) if *time > 2.0 * QUICK);
                    guilty.extend(heard.iter().any(getting_on).then(|| node.clone()));
                    lapsed |= now - since >= patience && heard.iter().all(|heard| matches!(heard, Testimony::Waiting));
                }
                _ => {
                    let hold = if pause > 0.0 && !self.proven.contains(node) { patience } else { pause };
                    self.released.extend(record.held.extract_if(.., |outcome| now - outcome.at >= hold));
                }
            }
        }
        guilty.iter().for_each(|node| self.convict(node, now));
        if lapsed {
            self.acquit();
        }
        self.drop_where(
            |_, record| matches!(record.status, Status::Broken { until } | Status::Shunned { until } if now >= until),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each attempt is a node, a task and whether it succeeded. None has a retry left.
    fn hear(nodes: &mut Nodes, attempts: &[(&str, u32, bool)]) -> Vec<Verdict> {
        for (node, task, succeeded) in attempts {
            let verdict = if *succeeded { Verdict::Succeeded } else { Verdict::Failed };
            let outcome =
                Outcome { task: task.to_string().parse().unwrap(), verdict, gave_up: !succeeded, ..Outcome::default() };
            nodes.hear(&("site".into(), node.to_string()), 0.0, outcome, true);
        }
        nodes.released.drain(..).map(|outcome| outcome.verdict).collect()
    }

    fn suspect() -> Nodes {
        let mut nodes = Nodes::default();
        assert_eq!(hear(&mut nodes, &[1, 2, 3, 4, 5].map(|task| ("bad", task, false))), [Verdict::Lost; 3]);
        assert_eq!(avoided(&nodes), 1);
        nodes
    }

    fn avoided(nodes: &Nodes) -> usize {
        nodes.avoided(&"site".into()).count()
    }

    #[test]
    fn a_witness_that_succeeds_elsewhere_frees_every_task_of_the_node_until_the_ban_ends() {
        let mut nodes = suspect();
        let heard = hear(&mut nodes, &[("good", 1, true), ("bad", 6, false)]);
        assert_eq!(heard, [Verdict::Lost, Verdict::Lost, Verdict::Succeeded, Verdict::Lost]);
        for (now, expected) in [(BAN - 1.0, 1), (BAN, 0)] {
            nodes.review(now, [0.0; 2], |_| Testimony::Waiting);
            assert_eq!(avoided(&nodes), expected);
        }
    }

    #[test]
    fn witnesses_that_fail_elsewhere_too_let_the_failures_stand() {
        let mut nodes = suspect();
        assert_eq!(hear(&mut nodes, &[1, 2, 3, 6].map(|task| ("good", task, false))), [Verdict::Failed; 6]);
        assert_eq!(avoided(&nodes), 0);
    }

    #[test]
    fn a_long_witness_convicts_before_it_ends_and_one_that_finds_no_job_does_not() {
        for (running, expected) in [(true, Verdict::Lost), (false, Verdict::Failed)] {
            let mut nodes = suspect();
            nodes.review(60.0, [0.0, 60.0], |_| if running { Testimony::RunningFor(60.0) } else { Testimony::Waiting });
            assert_eq!(hear(&mut nodes, &[]), [expected; 2]);
        }
    }

    #[test]
    fn an_edit_in_the_midst_of_a_doubt_costs_no_retry() {
        let mut nodes = suspect();
        nodes.start_over();
        assert_eq!(hear(&mut nodes, &[]), [Verdict::Lost; 2]);
    }

    #[test]
    fn every_host_gets_its_try_and_never_are_all_shunned() {
        let (mut nodes, sites) = (Nodes::default(), ["a", "b", "c"].map(SiteId::from));
        let shun = |site: &SiteId| {
            nodes.shun((site.clone(), "n".into()), &sites, 2, 0.0);
            sites.iter().filter(|site| nodes.avoided(site).count() > 0).map(|site| &**site).collect::<String>()
        };
        assert_eq!(sites.each_ref().map(shun), ["a", "ab", "c"]);
    }

    #[test]
    fn the_failures_of_a_small_job_wait_for_those_of_the_next() {
        let mut nodes = Nodes::default();
        hear(&mut nodes, &[("bad", 1, false), ("bad", 2, false)]);
        nodes.review(30.0, [5.0, 60.0], |_| Testimony::Waiting);
        assert_eq!(hear(&mut nodes, &[("bad", 3, false)]), [Verdict::Lost; 3]);
    }

    #[test]
    fn two_failures_stand_once_no_task_is_left_to_start() {
        let mut nodes = Nodes::default();
        let heard = hear(&mut nodes, &[("bad", 1, false), ("bad", 2, false), ("good", 3, true)]);
        assert_eq!(heard, [Verdict::Succeeded]);
        nodes.review(1.0, [0.0, 60.0], |_| Testimony::Waiting);
        assert_eq!(hear(&mut nodes, &[]), [Verdict::Failed; 2]);
    }

    #[test]
    fn a_lone_failure_is_held_only_until_a_success_or_for_a_moment() {
        let mut nodes = Nodes::default();
        assert_eq!(
            hear(&mut nodes, &[("a", 1, false), ("a", 2, true), ("a", 3, false)]),
            [Verdict::Failed, Verdict::Succeeded]
        );
        nodes.review(5.0, [5.0, 60.0], |_| Testimony::Waiting);
        assert_eq!(hear(&mut nodes, &[]), [Verdict::Failed]);
    }
}
