use super::*;
use crate::engine::pools::{Capabilities, Journal};
use crate::engine::protocol::JobCursor;
use crate::engine::protocol::{JobObservation, SchedulerState};
use crate::engine::testing::{at, attempts, secs};
use crate::wire::call::Claim;
use crate::wire::journal::{End, Ending};

fn queued(can_be_fed: bool) -> Job {
    let mut job = Job::new(&attempts(0..4), can_be_fed, at(0.0));
    job.set_id(Some("7".into()));
    job
}

fn running() -> Job {
    let mut job = queued(true);
    job.begin(at(1.0), at(1.0));
    job.start_through(0, 1, at(1.0));
    job
}

/// A poll at `seconds` that finds nothing new in the journal.
fn poll(job: &mut Job, pool: Capabilities, scheduler: SchedulerState, claim: Claim, seconds: f64) -> Liveness {
    let ended = job.ended_at().is_some();
    let cursor = JobCursor {
        step: Default::default(),
        shard: "s".into(),
        job: 0,
        id: None,
        offset: 0,
        ended,
        wants_launch: false,
    };
    let seen = JobObservation::new(cursor, scheduler, claim);
    job.note_poll(&seen, pool.journal, at(seconds));
    job.check_liveness(&seen, pool, at(seconds), at(seconds))
}

#[test]
fn a_request_only_grows_stronger_and_each_is_sent_once() {
    let mut job = running();
    for _ in 0..2 {
        job.close(JobReason::AllTasksStarted);
        job.withdraw(JobReason::FairShare);
        job.cancel(JobReason::SweepLeaving, at(2.0));
    }
    assert_eq!(job.request, JobRequest::Cancelled(JobReason::SweepLeaving));
    assert_eq!(job.outbox(), [JobMessage::Skip(4..u32::MAX), JobMessage::Skip(0..u32::MAX), JobMessage::Cancel]);
}

#[test]
fn a_recalled_task_is_held_until_the_job_gives_it_back_and_may_start_all_the_same() {
    let mut job = running();
    job.recall(2);
    assert_eq!((job.tasks().held_count(), job.tasks().recalled_count()), (4, 2));
    assert_eq!(job.start_through(2, 1, at(2.0)).len(), 2);
    assert_eq!(job.give_back(2..4), [attempts(3..4)[0].task]);
    assert!(job.is_open());
}

#[test]
fn a_queued_job_keeps_its_place_after_a_recall_only_if_it_can_be_fed() {
    let wanted_back = |can_be_fed| {
        let mut job = queued(can_be_fed);
        job.recall(1);
        (job.wanted_back(), job.tasks().recalled_count())
    };
    assert_eq!([true, false].map(wanted_back), [(Take::Tasks, 4), (Take::Job, 4)]);
}

#[test]
fn one_listing_without_a_job_proves_nothing() {
    let (mut job, pool) = (queued(true), Capabilities::default());
    let listings =
        [SchedulerState::Unlisted, SchedulerState::Alive, SchedulerState::Unlisted, SchedulerState::Unlisted];
    let concluded = listings.map(|listing| poll(&mut job, pool, listing, Claim::Nobody, 10.0));
    assert_eq!(concluded, [Liveness::Unchanged, Liveness::Unchanged, Liveness::Unchanged, Liveness::NeverStarted]);
}

#[test]
fn a_silent_job_hangs_only_on_the_word_of_a_scheduler_that_has_not_suspended_it() {
    use SchedulerState::{Alive, NotAsked, Suspended};
    let (mut job, pool) = (running(), Capabilities::default());
    let polls = [(Alive, 0.0), (NotAsked, 900.0), (Suspended, 910.0), (Alive, 940.0), (Alive, 1300.0)];
    let concluded = polls.map(|(scheduler, seconds)| poll(&mut job, pool, scheduler, Claim::Runner, seconds));
    assert_eq!(concluded.map(|liveness| liveness == Liveness::Hung), [false, false, false, false, true]);
}

#[test]
fn the_ends_that_a_signal_has_caused_wait_a_while_for_the_schedulers_reason() {
    let entries = || vec![Entry::Heartbeat, Entry::End(End::bare(0, Ending::Interrupted, 1)), Entry::Finish];
    for (scheduler, seconds, read) in
        [(SchedulerState::NotAsked, 9.0, 0), (SchedulerState::Ended, 9.0, 2), (SchedulerState::Alive, 60.0, 2)]
    {
        let mut job = running();
        assert_eq!(job.entries_to_read(entries(), at(5.0)), [Entry::Heartbeat]);
        assert!(job.awaits_scheduler() && !job.is_open());
        poll(&mut job, Capabilities::default(), scheduler, Claim::Runner, seconds);
        assert_eq!(job.entries_to_read(Vec::new(), at(seconds)).len(), read);
    }
}

#[test]
fn an_ended_job_waits_for_a_journal_that_may_lag() {
    let (mut job, pool) = (running(), Capabilities { file_lag: secs(10.0), ..Capabilities::default() });
    let concluded =
        [20.0, 29.0, 30.0].map(|seconds| poll(&mut job, pool, SchedulerState::Ended, Claim::Runner, seconds));
    assert_eq!(concluded, [Liveness::Unchanged, Liveness::Unchanged, Liveness::Ended]);
}

#[test]
fn an_unlisted_job_without_a_live_journal_may_run_for_its_whole_lease() {
    let pool = Capabilities { journal: Journal::AtExit { lease: secs(2000.0) }, ..Capabilities::default() };
    let mut job = running();
    let concluded =
        [0.0, 2000.0, 2001.0].map(|seconds| poll(&mut job, pool, SchedulerState::Unlisted, Claim::Runner, seconds));
    assert_eq!(concluded, [Liveness::Unchanged, Liveness::Unchanged, Liveness::Ended]);
}

#[test]
fn the_scheduler_removes_a_cancelled_job_only_after_a_grace_and_is_not_pestered() {
    let mut job = running();
    job.cancel(JobReason::SweepLeaving, at(100.0));
    assert_eq!([114.0, 115.0, 174.0, 175.0].map(|seconds| job.start_removal(at(seconds))), [false, true, false, true]);
}

#[test]
fn after_a_restart_the_journal_shows_which_ends_were_of_our_own_making() {
    let (mut job, end) = (running(), End::bare(0, Ending::Interrupted, 5));
    assert!(job.is_unexplained(&end));
    job.note_kills(&[Entry::Kill(0), Entry::End(end.clone())]);
    assert!(job.has_killed(0) && !job.has_killed(1) && !job.is_unexplained(&end));
}

#[test]
fn a_job_that_is_withdrawn_while_it_prepares_holds_its_cpus_until_its_scheduler_has_ended_it() {
    let (mut job, pool) = (queued(true), Capabilities::default());
    job.note_launch(at(10.0));
    poll(&mut job, pool, SchedulerState::Alive, Claim::Nobody, 50.0);
    assert_eq!(job.time_seen_preparing(), secs(40.0));
    job.finish(at(60.0));
    assert!(job.may_hold_cpus());
    poll(&mut job, pool, SchedulerState::Ended, Claim::Revoked, 70.0);
    assert_eq!((job.may_hold_cpus(), job.time_held(secs(90.0), at(999.0))), (false, secs(60.0)));
}

#[test]
fn a_job_whose_times_are_lost_counts_from_its_submission_until_we_see_it_end() {
    let mut job = queued(true);
    job.distrust_times(at(5.0), secs(10.0));
    job.finish(at(500.0));
    assert_eq!(job.time_held(secs(90.0), at(999.0)), secs(495.0));
}
