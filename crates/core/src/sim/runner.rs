//! Simulates the runner of each of our jobs: it starts tasks, obeys messages and writes a journal.

use std::collections::HashMap;
use std::sync::Arc;

use super::cluster::{Cluster, JobEvent, Status};
use super::curve;
use super::event_queue::EventQueue;
use super::pace::PaceGauge;
use super::truth::AttemptObserver;
use super::world::Trouble;
use crate::engine::{JobCursor, JobMessages, JobObservation, SchedulerState};
use crate::record::{Attempt, Intent};
use crate::space::{Plan, Search, StepGraph, TaskKey, Tasks};
use crate::time::Span;
use crate::wire::backlog::Backlog;
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::journal::{End, Ending, Entry, PACE_SECONDS, heartbeat_interval};
use crate::wire::pack;

/// A runner reports a change of pace after two whole periods, and the change comes in the middle of another.
const TO_SEE_A_CHANGE: f64 = 2.5 * PACE_SECONDS as f64;

/// Converts seconds to the milliseconds that a journal uses.
pub fn millis(time: f64) -> u64 {
    (time * 1000.0) as u64
}

#[derive(Clone, Copy)]
struct Task {
    key: TaskKey,
    /// The task's real run time at speed 1.
    work: f64,
    /// How much walltime the engine says that the task needs.
    needs: f64,
}

struct RunningTask {
    position: u32,
    key: TaskKey,
    started: f64,
    /// How long the task runs if nothing stops it.
    takes: f64,
}

/// The tasks of the step that a job was submitted for.
struct StepTasks {
    tasks: Arc<Tasks>,
    /// The index of the step's first task among the run times.
    first: usize,
    timeout: f64,
    search: Option<Arc<Search>>,
}

impl StepTasks {
    fn task(&self, times: &[f64], key: TaskKey, needs: f64) -> Task {
        // The later trials of a search are not among the tasks that the job was submitted for.
        let unknown = || (curve::by_chance(key) * 1e6) as u32;
        let index = self.first + self.tasks.index(key).unwrap_or_else(unknown) as usize;
        Task { key, work: times[index % times.len()], needs }
    }
}

enum Event {
    Done {
        job: usize,
        position: u32,
        ending: Ending,
    },
    Rung {
        job: usize,
        position: u32,
        step: u64,
        score: String,
    },
    /// The runner may have been idle for too long.
    Linger(usize),
    Deadline(usize),
    /// The runner may have measured a new pace.
    Measure(usize),
    /// Messages have reached the job's node.
    Delivered(usize),
}

struct Runner {
    step: StepTasks,
    slots: u32,
    linger: f64,
    /// Before the job starts, this is its walltime. Afterwards, it is the time at which the runner stops its tasks.
    deadline: f64,
    claim: Claim,
    backlog: Backlog<Task>,
    /// Each message with when the runner can read it.
    inbox: Vec<(f64, JobMessage, Option<Task>)>,
    running: Vec<RunningTask>,
    last_end: f64,
    longest_run: f64,
    journal: Journal,
    began: f64,
    /// When the journal was last read with something new in it.
    last_news: f64,
    /// The real speed of the node when the runner last reported its pace.
    measured_speed: Option<f64>,
    is_measuring: bool,
}

/// A journal's entries, each with when it was written.
#[derive(Default)]
struct Journal(Vec<(f64, Entry)>);

impl Journal {
    fn write(&mut self, entries: impl IntoIterator<Item = Entry>, now: f64) {
        self.0.extend(entries.into_iter().map(|entry| (now, entry)));
    }

    /// The entries from `offset` on that had been written by `time`.
    fn read(&self, offset: u64, time: f64) -> Vec<Entry> {
        self.0[offset as usize..].iter().take_while(|(at, _)| *at <= time).map(|(_, entry)| entry.clone()).collect()
    }
}

/// The virtual pools, with a runner for each of our jobs. `W` observes the attempts.
pub struct Runners<W> {
    pub cluster: Cluster,
    pub observer: W,
    /// The runners, in the order of the cluster's jobs.
    runners: Vec<Runner>,
    events: EventQueue<Event>,
    /// The run times of tasks, at speed 1. They are reused if there are more tasks than times.
    times: Vec<f64>,
    /// For each step, the index of its first task in `times`.
    steps: HashMap<String, usize>,
    /// The scores of a search's tasks, as far as they are not left to chance.
    pub scores: HashMap<TaskKey, f64>,
    /// The share of attempts that fail.
    failures: f64,
    /// `None` if the tasks are not CPU-bound, so that runners measure no pace.
    pace_gauge: Option<PaceGauge>,
    /// The seconds for which the attempts that succeeded ran, times their CPUs.
    useful_cpu_time: f64,
    random: fastrand::Rng,
}

impl<W: AttemptObserver + Default> Runners<W> {
    pub fn new(cluster: Cluster, times: Vec<f64>, failures: f64, random: fastrand::Rng) -> Self {
        Self {
            cluster,
            observer: W::default(),
            runners: Vec::new(),
            events: EventQueue::default(),
            times,
            steps: HashMap::new(),
            scores: HashMap::new(),
            failures,
            pace_gauge: None,
            useful_cpu_time: 0.0,
            random,
        }
    }

    /// Makes the tasks CPU-bound, so that the runners on these `pools` measure their pace.
    pub fn measure_pace(&mut self, pools: usize, random: fastrand::Rng) {
        self.pace_gauge = Some(PaceGauge::new(pools, random));
    }

    pub fn useful_cpu_time(&self) -> f64 {
        self.useful_cpu_time
    }

    fn file_lag(&self, job: usize) -> f64 {
        self.cluster.behaviour(self.cluster.jobs[job].pool).file_lag
    }

    pub fn register_steps(&mut self, graph: &StepGraph) {
        let mut first = 0;
        for plan in graph.plans() {
            self.steps.insert(plan.step.clone(), first);
            first += plan.tasks.count() as usize;
        }
    }

    /// Submits one pack as a job, and returns the job's number.
    pub fn submit(&mut self, pool: usize, intent: &Intent, pack: &[Attempt], plan: &Plan, now: f64) -> usize {
        let walltime = intent.walltime.map_or(f64::INFINITY, Span::as_secs);
        let step = StepTasks {
            tasks: Arc::clone(&plan.tasks),
            first: self.steps.get(&plan.step).copied().unwrap_or(0),
            timeout: plan.policy.timeout.map_or(f64::INFINITY, Span::as_secs),
            search: plan.search().cloned(),
        };
        self.runners.push(Runner {
            slots: intent.slots,
            linger: intent.linger.as_secs(),
            deadline: walltime,
            claim: Claim::Nobody,
            backlog: Backlog::new(
                pack.iter().map(|attempt| step.task(&self.times, attempt.task, attempt.needs.as_secs())),
            ),
            step,
            inbox: Vec::new(),
            running: Vec::new(),
            last_end: now,
            longest_run: 0.0,
            journal: Journal::default(),
            began: now,
            last_news: now,
            measured_speed: None,
            is_measuring: false,
        });
        self.cluster.submit(pool, intent.request().cpu, walltime, now);
        self.runners.len() - 1
    }

    /// Delivers messages to a job's inbox, and returns who holds the job's claim afterwards.
    pub fn send(&mut self, job: usize, messages: &JobMessages, now: f64) -> Claim {
        let arrives = now + self.file_lag(job);
        if arrives > now {
            self.events.add(arrives, Event::Delivered(job));
        }
        let runner = &mut self.runners[job];
        for message in &messages.messages {
            let task = match message {
                JobMessage::Task { task, .. } => {
                    let needs = task.needs_ms as f64 / 1000.0;
                    task.key.parse().ok().map(|key| runner.step.task(&self.times, key, needs))
                }
                _ => None,
            };
            runner.inbox.push((arrives, message.clone(), task));
        }
        runner.claim = match (runner.claim, messages.take) {
            (Claim::Nobody | Claim::Emptied, Take::Job) => Claim::Revoked,
            (Claim::Nobody, Take::Tasks) => Claim::Emptied,
            (claim, _) => claim,
        };
        self.advance(job, now);
        self.runners[job].claim
    }

    /// Reads a job's journal from the cursor on. `node` is the name of the machine that the job is said to run on.
    pub fn inspect(&mut self, job: usize, node: &str, cursor: JobCursor, now: f64) -> JobObservation {
        let visible_until = now - self.file_lag(job);
        let runner = &mut self.runners[job];
        let status = self.cluster.jobs[job].status;
        if status == Status::Running && now - runner.last_news > heartbeat_interval(now - runner.began) {
            runner.journal.write([Entry::Heartbeat], visible_until);
        }
        let mut entries = runner.journal.read(cursor.offset, visible_until);
        if let Some(Entry::Begin { node: named, .. }) = entries.first_mut() {
            *named = node.into();
        }
        if !entries.is_empty() {
            runner.last_news = now;
        }
        let scheduler = if status == Status::Ended { SchedulerState::Ended } else { SchedulerState::Alive };
        JobObservation {
            offset: cursor.offset + entries.len() as u64,
            entries,
            ..JobObservation::new(cursor, scheduler, runner.claim)
        }
    }

    pub fn began(&self, job: usize) -> f64 {
        self.runners[job].began
    }

    pub fn running(&self, job: usize) -> usize {
        self.runners[job].running.len()
    }

    /// Kills a job as a scheduler does, which leaves no entry in its journal.
    pub fn kill(&mut self, job: usize, now: f64) {
        self.cluster.end(job, now);
        for task in std::mem::take(&mut self.runners[job].running) {
            self.observer.stopped(job, task.key, None);
        }
    }

    pub fn pass_time(&mut self, until: f64) {
        loop {
            match self.cluster.next_by(self.events.next_time().min(until)) {
                Some((now, JobEvent::Started(job))) => self.begin(job, now),
                Some((now, JobEvent::Killed(job))) => self.kill(job, now),
                None => match self.events.pop_by(until) {
                    Some((now, event)) => self.handle(event, now),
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
        runner.journal.write([Entry::Begin { at_ms: millis(now), node: String::new() }], now);
        let packed = runner.backlog.received();
        if runner.claim == Claim::Emptied {
            runner.journal.write(runner.backlog.skip(0..packed), now);
        }
        if runner.linger == 0.0 {
            runner.journal.write(runner.backlog.skip(packed..u32::MAX), now);
        }
        runner.claim = Claim::Runner;
        runner.began = now;
        runner.last_end = now;
        runner.deadline += now - pack::margin(runner.deadline);
        self.events.add(runner.deadline, Event::Deadline(job));
        let incidents = self.cluster.incidents(self.cluster.jobs[job].pool, Trouble::Slow);
        for change in incidents.flat_map(|incident| [incident.from, incident.until]).filter(|change| *change > now) {
            self.events.add(change + TO_SEE_A_CHANGE, Event::Measure(job));
        }
        self.advance(job, now);
    }

    fn handle(&mut self, event: Event, now: f64) {
        let (Event::Done { job, .. }
        | Event::Rung { job, .. }
        | Event::Linger(job)
        | Event::Deadline(job)
        | Event::Measure(job)
        | Event::Delivered(job)) = event;
        match event {
            Event::Done { position, ending, .. } => self.end_tasks(job, |running| running == position, ending, now),
            Event::Rung { position, step, score, .. } => {
                let runner = &mut self.runners[job];
                if runner.running.iter().any(|task| task.position == position) {
                    runner.journal.write([Entry::Rung { task: position, step, score }], now);
                }
            }
            Event::Linger(_) | Event::Delivered(_) => {}
            Event::Measure(_) => self.measure(job, now),
            Event::Deadline(_) => self.halt(job, Ending::Walltime, now),
        }
        self.advance(job, now);
    }

    /// Reports a job's pace if that has changed. Only a task that has run for a whole period can show it.
    fn measure(&mut self, job: usize, now: f64) {
        let (pool, runner) = (self.cluster.jobs[job].pool, &mut self.runners[job]);
        let speed = self.cluster.speed(pool, now);
        runner.is_measuring = false;
        if let Some(gauge) = &mut self.pace_gauge
            && runner.measured_speed != Some(speed)
            && runner.running.iter().any(|task| now - task.started >= PACE_SECONDS as f64)
        {
            let at_ms = millis(now - 2.0 * PACE_SECONDS as f64);
            runner.journal.write([Entry::Pace { rate: gauge.rate(pool, speed), at_ms }], now);
            runner.measured_speed = Some(speed);
        }
    }

    /// Has a job with tasks measure its pace, if it has not seen the speed that its pool has had for a while.
    fn keep_measuring(&mut self, job: usize, now: f64) {
        let (pool, runner) = (self.cluster.jobs[job].pool, &mut self.runners[job]);
        let is_behind = runner.measured_speed != Some(self.cluster.speed(pool, now));
        if self.pace_gauge.is_some() && is_behind && !runner.is_measuring {
            runner.is_measuring = true;
            let takes = if runner.measured_speed.is_some() { TO_SEE_A_CHANGE } else { 2.0 * PACE_SECONDS as f64 };
            self.events.add(now + takes, Event::Measure(job));
        }
    }

    /// Ends the running tasks of a job whose positions are selected.
    fn end_tasks(&mut self, job: usize, is_selected: impl Fn(u32) -> bool, ending: Ending, now: f64) {
        let runner = &mut self.runners[job];
        for task in runner.running.extract_if(.., |task| is_selected(task.position)) {
            let ran = now - task.started;
            let mut end = End::bare(task.position, ending, millis(ran));
            if let Some(search) = &runner.step.search {
                let score = self.scores.get(&task.key).copied().unwrap_or(curve::by_chance(task.key));
                end.progress = curve::progress_after(
                    search,
                    score,
                    if ending == Ending::Exit(0) { 1.0 } else { ran / task.takes },
                );
            }
            runner.journal.write([Entry::End(end)], now);
            runner.last_end = now;
            runner.longest_run = runner.longest_run.max(ran);
            if ending.gives_result() {
                self.useful_cpu_time += ran * f64::from(self.cluster.jobs[job].cpus) / f64::from(runner.slots);
            }
            self.observer.stopped(job, task.key, Some(ending));
        }
    }

    /// Ends all running tasks of a job, and skips all the others.
    fn halt(&mut self, job: usize, why: Ending, now: f64) {
        self.end_tasks(job, |_| true, why, now);
        let runner = &mut self.runners[job];
        if self.cluster.jobs[job].status == Status::Running {
            runner.journal.write(runner.backlog.skip(0..u32::MAX), now);
        }
    }

    /// Reads the inbox, fills the free slots, and exits if nothing more can come.
    fn advance(&mut self, job: usize, now: f64) {
        if self.cluster.jobs[job].status != Status::Running || self.runners[job].claim != Claim::Runner {
            return;
        }
        let arrived: Vec<_> = self.runners[job].inbox.extract_if(.., |(arrives, ..)| *arrives <= now).collect();
        for (_, message, task) in arrived {
            let runner = &mut self.runners[job];
            match (message, task) {
                (JobMessage::Task { position, .. }, task) => {
                    if let Some(task) = task {
                        runner.journal.write(runner.backlog.add(position, task), now);
                    }
                }
                (JobMessage::Skip(positions), _) => runner.journal.write(runner.backlog.skip(positions), now),
                (JobMessage::Kill(position), _) => {
                    runner.journal.write([Entry::Kill(position)], now);
                    self.end_tasks(job, |running| running == position, Ending::Interrupted, now)
                }
                (JobMessage::Prune(position), _) => {
                    self.end_tasks(job, |running| running == position, Ending::Pruned, now)
                }
                (JobMessage::Cancel, _) => self.halt(job, Ending::Interrupted, now),
            }
        }
        while self.start_next(job, now) {}
        let runner = &mut self.runners[job];
        if !runner.running.is_empty() {
            return self.keep_measuring(job, now);
        }
        if runner.backlog.is_spent() || now >= runner.last_end + runner.linger {
            runner.journal.write([Entry::Finish], now);
            self.cluster.end(job, now);
        } else {
            self.events.add(runner.last_end + runner.linger, Event::Linger(job));
        }
    }

    /// Starts the job's next task if a slot is free, and returns whether it did.
    fn start_next(&mut self, job: usize, now: f64) -> bool {
        let runner = &mut self.runners[job];
        if runner.running.len() >= runner.slots as usize {
            return false;
        }
        let too_long = |task: &Task| now + task.needs.max(runner.longest_run) > runner.deadline;
        if runner.backlog.started >= runner.slots && runner.backlog.peek().is_some_and(too_long) {
            runner.journal.write(runner.backlog.skip(0..u32::MAX), now);
        }
        let Some((position, task)) = runner.backlog.start() else { return false };
        runner.journal.write([Entry::Start { task: position, at_ms: millis(now) }], now);

        let pool = self.cluster.jobs[job].pool;
        let end = self.cluster.end_of(pool, now + self.cluster.behaviour(pool).per_task, task.work);
        runner.running.push(RunningTask { position, key: task.key, started: now, takes: end - now });
        if let Some(search) = &runner.step.search {
            let score = self.scores.get(&task.key).copied().unwrap_or(curve::by_chance(task.key));
            for (step, share) in curve::rungs(search) {
                let score = curve::score_after(search, score, share);
                self.events.add(now + share * (end - now), Event::Rung { job, position, step, score });
            }
        }
        if end - now > runner.step.timeout {
            self.events.add(now + runner.step.timeout, Event::Done { job, position, ending: Ending::Timeout });
        } else {
            let fails = self.random.f64() < self.failures;
            self.events.add(end, Event::Done { job, position, ending: Ending::Exit(fails.into()) });
        }
        self.observer.started(job, position, task.key);
        true
    }
}
