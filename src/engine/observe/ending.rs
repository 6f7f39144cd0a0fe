//! Turns the end of an attempt, as its job's journal gives it, into an outcome.

use super::Observer;
use crate::engine::pool::Proof;
use crate::engine::{Checkpoint, Extras, Fault, FaultKind, Image, JobStart, Outcome, Outputs, Verdict, verdict};
use crate::wire::journal::{self, End, Ending};

impl Observer<'_> {
    pub(super) fn end(&mut self, end: &End) {
        let (intent, now, job) = (self.intent, self.now, self.job());
        let Some(started) = job.running.remove(&end.task) else { return };
        let ((attempt, given), had_all) = (job.tasks[end.task as usize], job.first_round.contains(&end.task));
        let delay = job.delay.filter(|_| job.first_round.first() == Some(&end.task));
        job.active = now;
        let (verdict, finding) = verdict::judge(end, job.cancelled || job.killed.contains(&end.task));
        let (succeeded, node) = (verdict == Verdict::Succeeded, (intent.site.clone(), job.node.clone()));
        job.lost |= verdict == Verdict::Lost;
        if end.ending == Ending::DiskFull {
            let message = format!("{}; free some space, or change spec.workDir", finding.message);
            let own_disk = !self.traits().scheduled || self.traits().blind;
            self.blame(Fault::new(FaultKind::DiskFull, message), if own_disk { &node.1 } else { "" });
        } else if succeeded && !self.job().blamed {
            self.absolve(Proof::TaskSucceeded);
        }
        if self.sweep.ledger.knows(attempt.task, attempt.number, succeeded) {
            return self.sweep.ledger.release(attempt.task, true);
        }
        let place = end.task;
        let extras =
            |journal::Extras { files, streams, left_out }| Box::new(Extras { place, files, streams, left_out });
        let site = self.pool.as_ref().filter(|pool| pool.has_separate_files()).map(|_| intent.site.clone());
        let checkpoint =
            |journal::Checkpoint { name, advanced, bytes }| Box::new(Checkpoint { place, name, site, advanced, bytes });
        let mut outcome = Outcome {
            task: attempt.task,
            attempt: attempt.number,
            // A failure belongs to the settings that it ran under. A success is new whenever it was submitted.
            edition: if succeeded { self.sweep.edition.number.max(intent.edition) } else { intent.edition },
            verdict,
            gave_up: false,
            pool: intent.pool.clone(),
            shard: intent.shard.clone(),
            job: self.job as u32,
            at: self.now,
            started: Some((started * 1000.0).round() / 1000.0),
            job_start: delay.map(|delay| Box::new(JobStart { delay, slots: intent.slots })),
            waited: ((started - given).max(0.0) * 1000.0).round() / 1000.0,
            ran: end.run_ms as f64 / 1000.0,
            exit_code: finding.exit_code,
            outran: None,
            result: finding.result,
            message: finding.message,
            stderr: String::from_utf8_lossy(&end.stderr).into_owned(),
            node: node.1.clone(),
            outputs: (end.outputs > 0).then_some(Outputs { place, bytes: end.outputs }),
            extras: end.extras.as_deref().cloned().map(extras),
            checkpoint: end.checkpoint.as_deref().cloned().map(checkpoint),
            setup: intent.setup,
            inputs: attempt.inputs,
            image: None,
            replaces: self.sweep.ledger.last_void(attempt.task).filter(|_| succeeded),
        };
        if succeeded {
            self.check_image(&mut outcome);
        }
        if outcome.verdict != Verdict::Succeeded {
            self.count_setback(&mut outcome, had_all);
        }
        self.sweep.nodes.hear(&node, started, outcome, self.elsewhere && !node.1.is_empty());
        self.sweep.shards.entry(intent.shard.clone()).and_modify(|shard| shard.unstored += 1);
    }

    /// A success in another version of its image than the step's earlier ones is never stored as one.
    fn check_image(&mut self, success: &mut Outcome) {
        let Some(asked) = &self.intent.image else { return };
        let ran = match self.job().image.clone() {
            _ if asked.pullable => asked.clone(),
            Some((digest, pullable)) => Image { of: asked.of, digest, pullable },
            None => return,
        };
        let settled = self.sweep.settle_image(&ran).clone();
        if settled.digest == ran.digest {
            success.image = Some(Box::new(ran));
            return;
        }
        success.lose(format!(
            "ran in the image {}, and its step's other results are from {}; to run all in the new one, change spec.task.revision",
            ran.digest, settled.digest
        ));
        // The next job asks for the right version if it can. If it cannot, more attempts are not likely to help.
        if !settled.pullable {
            success.verdict = Verdict::Failed;
        }
        self.job().withdraw();
    }

    /// Decides whether the task gets another attempt. `had_all` says that this one had the whole of its job's walltime.
    fn count_setback(&self, outcome: &mut Outcome, had_all: bool) {
        let earlier: Vec<_> = self.sweep.ledger.setbacks(outcome.task).collect();
        let why = if outcome.is_resumable() {
            verdict::out_of_resumes(&earlier, self.sweep.resumes())
        } else {
            outcome.outran = self.intent.walltime.filter(|_| outcome.verdict == Verdict::OutOfTime && had_all);
            outcome.gave_up = verdict::out_of_retries(outcome.verdict, &earlier, self.sweep.retries());
            outcome.outran.and_then(|outran| verdict::too_long(outran, &earlier, self.longest_walltime))
        };
        if let Some(why) = why {
            (outcome.gave_up, outcome.message) = (true, why);
        }
    }
}
