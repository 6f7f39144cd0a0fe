//! The runners of our jobs in the virtual pools.

use std::collections::HashMap;
use std::sync::Arc;

use super::agenda::Agenda;
use super::cluster::{Cluster, Notice, Status};
use super::truth::Witness;
use crate::engine::{JobCursor, JobMessages, JobObservation, SchedulerState};
use crate::record::{Attempt, Intent};
use crate::space::{Plan, StepGraph, TaskKey, Tasks};
use crate::time::Span;
use crate::wire::backlog::Backlog;
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::journal::{End, Ending, Entry, HEARTBEAT_SECONDS};
use crate::wire::pack;

/// A time of the engine's, as a journal gives it.
pub fn millis(time: f64) -> u64 {
    (time * 1000.0) as u64
}

#[derive(Clone, Copy)]
struct Task {
    key: TaskKey,
    work: f64,
    needs: f64,
}

/// Of the step that a job was submitted for.
struct Work {
    tasks: Arc<Tasks>,
    /// Where the times of its tasks start.
    first: usize,
    timeout: f64,
}

impl Work {
    fn task(&self, times: &[f64], key: TaskKey, needs: f64) -> Task {
        Task { key, work: times[(self.first + self.tasks.index(key).unwrap_or(0) as usize) % times.len()], needs }
    }
}

enum Event {
    Done {
        job: usize,
        position: u32,
        ending: Ending,
    },
    /// It may have been idle for too long.
    Linger(usize),
    Deadline(usize),
}

struct Runner {
    work: Work,
    slots: u32,
    linger: f64,
    /// Until it starts, its walltime. Then when it stops its tasks.
    deadline: f64,
    claim: Claim,
    backlog: Backlog<Task>,
    inbox: Vec<(JobMessage, Option<Task>)>,
    running: Vec<(u32, TaskKey, f64)>,
    last_end: f64,
    longest_run: f64,
    journal: Vec<Entry>,
    /// When the journal was last read with something new in it.
    heard: f64,
}

pub struct Nodes<W> {
    pub cluster: Cluster,
    pub truth: W,
    /// In the order of the cluster's jobs.
    runners: Vec<Runner>,
    agenda: Agenda<Event>,
    times: Vec<f64>,
    /// Where the times of each step start.
    steps: HashMap<String, usize>,
    failures: f64,
    random: fastrand::Rng,
}

impl<W: Witness + Default> Nodes<W> {
    pub fn new(cluster: Cluster, times: Vec<f64>, failures: f64, random: fastrand::Rng) -> Self {
        Self {
            cluster,
            truth: W::default(),
            runners: Vec::new(),
            agenda: Agenda::default(),
            times,
            steps: HashMap::new(),
            failures,
            random,
        }
    }

    pub fn number_steps(&mut self, graph: &StepGraph) {
        graph.plans().fold(0, |before, plan| {
            self.steps.insert(plan.step.clone(), before);
            before + plan.tasks.count() as usize
        });
    }

    /// Returns the job's number.
    pub fn submit(&mut self, pool: usize, intent: &Intent, pack: &[Attempt], plan: &Plan, now: f64) -> usize {
        let walltime = intent.walltime.map_or(f64::INFINITY, Span::as_secs);
        let (first, timeout) = (self.steps.get(&plan.step).copied().unwrap_or(0), plan.policy.timeout);
        let work =
            Work { tasks: Arc::clone(&plan.tasks), first, timeout: timeout.map_or(f64::INFINITY, Span::as_secs) };
        self.runners.push(Runner {
            slots: intent.slots,
            linger: intent.linger.as_secs(),
            deadline: walltime,
            claim: Claim::Nobody,
            backlog: Backlog::new(
                pack.iter().map(|attempt| work.task(&self.times, attempt.task, attempt.needs.as_secs())),
            ),
            work,
            inbox: Vec::new(),
            running: Vec::new(),
            last_end: now,
            longest_run: 0.0,
            journal: Vec::new(),
            heard: now,
        });
        self.cluster.submit(pool, intent.request().cpu, walltime, now);
        self.runners.len() - 1
    }

    pub fn post(&mut self, job: usize, mail: &JobMessages, now: f64) -> Claim {
        let task = |message: &JobMessage| match message {
            JobMessage::Task { task, .. } => task
                .key
                .parse()
                .ok()
                .map(|key| self.runners[job].work.task(&self.times, key, task.needs_ms as f64 / 1000.0)),
            _ => None,
        };
        let messages: Vec<_> = mail.messages.iter().map(|message| (message.clone(), task(message))).collect();
        let runner = &mut self.runners[job];
        runner.inbox.extend(messages);
        runner.claim = match (runner.claim, mail.take) {
            (Claim::Nobody | Claim::Emptied, Take::Job) => Claim::Revoked,
            (Claim::Nobody, Take::Tasks) => Claim::Emptied,
            (claim, _) => claim,
        };
        self.work(job, now);
        self.runners[job].claim
    }

    pub fn inspect(&mut self, job: usize, node: &str, cursor: JobCursor, now: f64) -> JobObservation {
        let (runner, status) = (&mut self.runners[job], self.cluster.jobs[job].status);
        if status == Status::Running && now - runner.heard > HEARTBEAT_SECONDS as f64 {
            runner.journal.push(Entry::Heartbeat);
        }
        let mut entries = runner.journal[cursor.offset as usize..].to_vec();
        if let Some(Entry::Begin { node: named, .. }) = entries.first_mut() {
            *named = node.into();
        }
        runner.heard = if entries.is_empty() { runner.heard } else { now };
        let standing = if status == Status::Ended { SchedulerState::Ended } else { SchedulerState::Alive };
        JobObservation {
            entries,
            offset: runner.journal.len() as u64,
            ..JobObservation::new(cursor, standing, runner.claim)
        }
    }

    pub fn running(&self, job: usize) -> usize {
        self.runners[job].running.len()
    }

    /// The scheduler ends the job, with no word in its journal.
    pub fn kill(&mut self, job: usize, now: f64) {
        self.cluster.end(job, now);
        std::mem::take(&mut self.runners[job].running)
            .into_iter()
            .for_each(|(_, key, _)| self.truth.stopped(job, key, None));
    }

    pub fn pass_time(&mut self, until: f64) {
        loop {
            match self.cluster.next_by(self.agenda.next_time().min(until)) {
                Some((now, Notice::Started(job))) => self.begin(job, now),
                Some((now, Notice::Killed(job))) => self.kill(job, now),
                None => match self.agenda.pop_by(until) {
                    Some((now, event)) => self.happen(event, now),
                    None => return,
                },
            }
        }
    }

    fn begin(&mut self, job: usize, now: f64) {
        let runner = &mut self.runners[job];
        if runner.claim == Claim::Revoked {
            return self.cluster.end(job, now);
        }
        runner.journal.push(Entry::Begin { at_ms: millis(now), node: String::new() });
        let packed = runner.backlog.received();
        runner.journal.extend((runner.claim == Claim::Emptied).then(|| runner.backlog.skip(0..packed)).flatten());
        runner.journal.extend((runner.linger == 0.0).then(|| runner.backlog.skip(packed..u32::MAX)).flatten());
        (runner.claim, runner.last_end) = (Claim::Runner, now);
        runner.deadline += now - pack::margin(runner.deadline);
        self.agenda.add(runner.deadline, Event::Deadline(job));
        self.work(job, now);
    }

    fn happen(&mut self, event: Event, now: f64) {
        let (Event::Done { job, .. } | Event::Linger(job) | Event::Deadline(job)) = event;
        match event {
            Event::Done { position, ending, .. } => self.end(job, |running| running == position, ending, now),
            Event::Linger(_) => {}
            Event::Deadline(_) => self.halt(job, Ending::Walltime, now),
        }
        self.work(job, now);
    }

    fn end(&mut self, job: usize, which: impl Fn(u32) -> bool, ending: Ending, now: f64) {
        for (task, key, started) in
            self.runners[job].running.extract_if(.., |running| which(running.0)).collect::<Vec<_>>()
        {
            let runner = &mut self.runners[job];
            runner.journal.push(Entry::End(End::bare(task, ending, millis(now - started))));
            (runner.last_end, runner.longest_run) = (now, runner.longest_run.max(now - started));
            self.truth.stopped(job, key, Some(ending));
        }
    }

    fn halt(&mut self, job: usize, why: Ending, now: f64) {
        self.end(job, |_| true, why, now);
        let runner = &mut self.runners[job];
        if self.cluster.jobs[job].status == Status::Running {
            runner.journal.extend(runner.backlog.skip(0..u32::MAX));
        }
    }

    /// Reads the inbox, fills the free slots, and exits if nothing more can come.
    fn work(&mut self, job: usize, now: f64) {
        if self.cluster.jobs[job].status != Status::Running || self.runners[job].claim != Claim::Runner {
            return;
        }
        for message in std::mem::take(&mut self.runners[job].inbox) {
            let runner = &mut self.runners[job];
            match message {
                (JobMessage::Task { position, .. }, task) => {
                    runner.journal.extend(task.and_then(|task| runner.backlog.add(position, task)))
                }
                (JobMessage::Skip(positions), _) => runner.journal.extend(runner.backlog.skip(positions)),
                (JobMessage::Kill(position), _) => {
                    self.end(job, |running| running == position, Ending::Interrupted, now)
                }
                (JobMessage::Cancel, _) => self.halt(job, Ending::Interrupted, now),
            }
        }
        while self.start_next(job, now) {}
        let runner = &mut self.runners[job];
        if !runner.running.is_empty() {
            return;
        }
        if runner.backlog.is_spent() || now >= runner.last_end + runner.linger {
            runner.journal.push(Entry::Finish);
            self.cluster.end(job, now);
        } else {
            self.agenda.add(runner.last_end + runner.linger, Event::Linger(job));
        }
    }

    fn start_next(&mut self, job: usize, now: f64) -> bool {
        let runner = &mut self.runners[job];
        if runner.running.len() >= runner.slots as usize {
            return false;
        }
        let too_long = |task: &Task| now + task.needs.max(runner.longest_run) > runner.deadline;
        if runner.backlog.started >= runner.slots && runner.backlog.peek().is_some_and(too_long) {
            runner.journal.extend(runner.backlog.skip(0..u32::MAX));
        }
        let Some((position, task)) = runner.backlog.start() else { return false };
        runner.journal.push(Entry::Start { task: position, at_ms: millis(now) });
        runner.running.push((position, task.key, now));
        let (end, ending) = match self.cluster.end_of(self.cluster.jobs[job].pool, now, task.work) {
            end if end - now > runner.work.timeout => (now + runner.work.timeout, Ending::Timeout),
            end => (end, Ending::Exit((self.random.f64() < self.failures).into())),
        };
        self.agenda.add(end, Event::Done { job, position, ending });

        self.truth.started(job, position, task.key);
        true
    }
}
