//! Turns the end of an attempt, as its job's journal gives it, into an outcome.

use super::Observer;
use crate::engine::pools::Milestone;
use crate::engine::protocol::Cause;
use crate::engine::sweeps::Node;
use crate::engine::sweeps::verdict::{self, Judgement};
use crate::reason::{AttemptReason, JobReason, PoolProblem};
use crate::record::{Checkpoint, Extras, Image, JobDeath, JobStart, Outcome, Outputs, Verdict};
use crate::search::{Scoreboard, stdout_to_keep, with_progress};
use crate::space::{Plan, TaskKey};
use crate::time::{Span, Time};
use crate::wire::journal::{self, End, Ending};

impl Observer<'_> {
    /// Sends the outcome of an attempt on its way to the store. Its task stays held until it has arrived.
    pub(super) fn end_attempt(&mut self, end: &End) {
        let (position, now) = (end.task, self.now);
        let Some(started) = self.job().end_task(position, now) else { return };
        self.job().note_task_end(started + Span::from_millis(end.run_ms));
        let judgement = verdict::judge(end, self.job().has_killed(position), self.intent.per_slot);
        let succeeded = judgement.verdict == Verdict::Succeeded;
        let node = Node { site: self.intent.site.clone(), name: self.job().node().into() };
        if judgement.verdict == Verdict::Lost {
            self.job().note_lost_attempt();
        }
        if end.ending == Ending::DiskFull {
            let has_shared_disk = self.capabilities().has_scheduler() && self.capabilities().journal.is_live();
            let problem = PoolProblem::DiskFull { path: end.problem.clone() };
            self.record_fault(problem.into(), if has_shared_disk { "" } else { &node.name });
        } else if succeeded && !self.job().has_fault() {
            self.record_progress(Milestone::TaskSucceeded);
        }

        // After a restart the journal is read again, and so shows ends that the store has already.
        let attempt = self.job().tasks().attempt(position);
        if self.step.ledger().knows(attempt.task, attempt.number, succeeded) {
            return self.step.ledger_mut().release_started(attempt.task);
        }
        let mut outcome = self.outcome(end, judgement, started);
        if succeeded {
            self.check_image(&mut outcome);
        }
        if outcome.verdict != Verdict::Succeeded {
            let had_whole_walltime = self.job().tasks().first_round().contains(&position);
            self.decide_on_retry(&mut outcome, had_whole_walltime);
        }
        if outcome.verdict == Verdict::Succeeded || outcome.gave_up {
            self.with_scores(outcome.task, |scores, plan, index| scores.anticipate(plan, index, &outcome));
        }
        self.step.nodes_mut().observe(&node, started, outcome, self.has_other_nodes && !node.name.is_empty());
        self.shard.expect_outcome();
    }

    /// Tells the scoreboard of a search something about one of its tasks, whose index it is given.
    pub(super) fn with_scores(&mut self, task: TaskKey, tell: impl FnOnce(&mut Scoreboard, &Plan, u32)) {
        let Some(plan) = self.step.plan().filter(|plan| plan.search().is_some()).cloned() else { return };
        if let Some((scores, index)) = self.step.ledger_mut().scores_mut().zip(plan.tasks.index(task)) {
            tell(scores, &plan, index);
        }
    }

    fn outcome(&self, end: &End, judgement: Judgement, started: Time) -> Outcome {
        let (intent, job, position) = (&self.intent, self.shard.job(self.number).job, end.task);
        let attempt = job.tasks().attempt(position);
        let succeeded = judgement.verdict == Verdict::Succeeded;
        let is_first_of_job = job.tasks().first_round().first() == Some(&position);
        let extras = |journal::Extras { files, streams, left_out }| Extras { position, files, streams, left_out };
        let site = self.pool.as_ref().filter(|pool| pool.has_separate_disks()).map(|_| intent.site.clone());
        let checkpoint =
            |journal::Checkpoint { name, advanced, bytes }| Checkpoint { position, name, site, advanced, bytes };
        let asked = self.step.plan().and_then(|plan| Some(plan.resources_of(plan.tasks.index(attempt.task)?)));
        let ran = Span::from_millis(end.run_ms);
        let work = |usual_rate| job.pace().work_between(usual_rate, started, started + ran).round_to_millis();
        let moved = judgement.verdict == Verdict::Cancelled && job.has_moved(position);
        let progress = if succeeded { &end.progress } else { &journal::Progress::default() };
        let stdout = String::from_utf8_lossy(&end.stdout);
        let reason = if moved { Some(AttemptReason::Moved) } else { judgement.reason };
        Outcome {
            task: attempt.task,
            attempt: attempt.number,
            // A failure belongs to the settings that it ran under. A success is new whenever it was submitted.
            edition: if succeeded { self.step.edition().number.max(intent.edition) } else { intent.edition },
            verdict: judgement.verdict,
            gave_up: false,
            pool: intent.pool.clone(),
            shard: intent.shard.clone(),
            job: self.number as u32,
            at: self.now,
            started: Some(started.round_to_millis()),
            job_start: job
                .delay()
                .filter(|_| is_first_of_job)
                .map(|delay| Box::new(JobStart { delay, slots: self.shard.job(self.number).slots() })),
            waited: (started - job.tasks().given_at(position)).max(Span::ZERO).round_to_millis(),
            ran,
            ran_at_usual_pace: self.step.history().usual_rate(&intent.pool).map(work).filter(|work| *work < 0.99 * ran),
            moved,
            exit_code: judgement.exit_code,
            outran: None,
            job_death: self
                .job_death()
                .filter(|_| end.ending == Ending::Interrupted && judgement.verdict == Verdict::Lost),
            result: with_progress(judgement.result, &progress.values),
            spilled_result: None,
            message: reason.map(|reason| reason.to_string()).unwrap_or_default(),
            stderr: String::from_utf8_lossy(&end.stderr).into_owned(),
            node: job.node().into(),
            outputs: (end.outputs > 0).then_some(Outputs { position, bytes: end.outputs }),
            extras: end.extras.as_deref().cloned().map(extras).map(Box::new),
            checkpoint: end.checkpoint.as_deref().cloned().map(checkpoint).map(Box::new),
            setup: intent.setup,
            inputs: attempt.inputs,
            image: None,
            replaces: self.step.ledger().last_stale_success(attempt.task).filter(|_| succeeded),
            scripts: intent.scripts,
            site_data: attempt.site_data,
            job_id: job.id().cloned(),
            cpus: Some(asked.unwrap_or(intent.per_slot).cpu).filter(|cpus| *cpus > 1),
            cpu_time: end.usage.map(|usage| Span::from_millis(usage.cpu_ms)),
            peak_memory: end.usage.map(|usage| usage.peak_memory),
            stdout: self.step.plan().map_or(&*stdout, |plan| stdout_to_keep(plan, &stdout)).into(),
            pruned: end.ending == Ending::Pruned,
            rungs: progress.rungs.clone(),
        }
    }

    /// What is to be remembered if the job dies, unless none of its tasks can be the cause. Jobs with no live journal lose
    /// whole packs, which placement makes smaller by itself.
    fn job_death(&self) -> Option<JobDeath> {
        let job = self.shard.job(self.number).job;
        let cause = job.end_cause();
        let tasks = job.tasks().first_round().len() as u32;
        let may_be_a_task = matches!(cause, Cause::Unknown | Cause::Memory) && self.capabilities().journal.is_live();
        (tasks > 1 && may_be_a_task).then_some(JobDeath { tasks, out_of_memory: cause == Cause::Memory })
    }

    /// A success in another version of its image than the step's earlier successes is never stored as one.
    fn check_image(&mut self, success: &mut Outcome) {
        let Some(asked) = self.intent.image.clone() else { return };
        let ran_in = match self.job().image().cloned() {
            _ if asked.pullable => asked,
            Some((digest, pullable)) => Image { id: asked.id, digest, pullable },
            None => return,
        };
        let expected = self.step.fix_image(&ran_in).clone();
        if expected.digest == ran_in.digest {
            success.image = Some(Box::new(ran_in));
            return;
        }
        success.lose(AttemptReason::WrongImage { ran_in: ran_in.digest, expected: expected.digest });
        // The next job asks for the right version if it can. If it cannot, more attempts are not likely to help.
        if !expected.pullable {
            success.verdict = Verdict::Failed;
        }
        self.job().withdraw(JobReason::WrongImage);
    }

    /// Marks an outcome that is no success as the task's last, if the task is to get no further attempt.
    fn decide_on_retry(&self, outcome: &mut Outcome, had_whole_walltime: bool) {
        let earlier: Vec<_> = self.step.ledger().failed_attempts(outcome.task).collect();
        let reason_to_give_up = if outcome.is_resumable() {
            verdict::out_of_resumes(&earlier, self.step.resumes())
        } else {
            outcome.outran =
                self.intent.walltime.filter(|_| outcome.verdict == Verdict::OutOfTime && had_whole_walltime);
            outcome.gave_up = verdict::out_of_retries(outcome.verdict, &earlier, self.step.retries());
            outcome.outran.and_then(|walltime| verdict::too_long(walltime, &earlier, self.longest_walltime))
        };
        if let Some(reason) = reason_to_give_up {
            outcome.gave_up = true;
            outcome.message = reason.to_string();
        }
    }
}
