//! Whole cycles, with the events written out by hand.

use std::sync::Arc;

use serde_json::json;

use crate::engine::testing::{at, graph, params};
use crate::engine::{
    Action, Engine, Event, JobObservation, PollResult, Query, SchedulerState, SiteInfo, Submission, SweepMode,
};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, SweepName};
use crate::record::Intent;
use crate::wire::call::{Claim, Take};
use crate::wire::journal::Entry;

/// The one action of a cycle at `now`.
#[track_caller]
fn next_action(engine: &mut Engine, now: f64) -> Action {
    let (mut actions, _) = engine.advance(at(now));
    assert_eq!(actions.len(), 1, "{actions:?}");
    actions.remove(0)
}

fn open_site(engine: &mut Engine, now: f64) {
    let Action::Open { site, .. } = next_action(engine, now) else { panic!("the site is not opened") };
    engine.handle(Event::Opened { site, info: Ok(SiteInfo::default()) }, at(now));
}

/// An engine that has submitted a Sweep's one task, lost the answer with its connection, and looked the shard up.
fn after_a_lost_answer(found: Option<JobId>) -> (Engine, Arc<Intent>) {
    let (mut engine, sweep) = (Engine::new(0), SweepName::from("s"));
    engine.set_site("site".into(), "p".into());
    engine.set_pool("p".into(), params(), at(0.0));
    engine.set_sweep_mode(&sweep, SweepMode::Run);
    engine.set_steps(&sweep, Some(graph(1, json!({"task": {"script": "true"}}))), &[]);
    engine.finish_loading(&sweep);
    open_site(&mut engine, 0.0);

    let Action::Submit(request) = next_action(&mut engine, 0.0) else { panic!("nothing is submitted") };
    let submission = Submission::Unknown(Fault::new(FaultKind::Unreachable, "the connection broke"));
    engine.handle(Event::Submitted { intent: request.intent, submission, staging: Transfer::default() }, at(1.0));
    assert!(engine.advance(at(1.0)).0.is_empty(), "nothing is done while the site backs off");

    open_site(&mut engine, 5.0);
    let Action::LookUp(intent) = next_action(&mut engine, 5.0) else { panic!("the shard is not looked up") };
    engine.handle(Event::Found { intent: Arc::clone(&intent), ids: Ok(vec![found]) }, at(5.0));
    (engine, intent)
}

#[test]
fn a_job_whose_submission_got_no_answer_is_adopted_and_not_submitted_again() {
    let (mut engine, _) = after_a_lost_answer(Some("42".into()));
    let Action::Poll { cursors, .. } = next_action(&mut engine, 6.0) else { panic!("the job is not polled") };
    assert_eq!(cursors[0].id, Some("42".into()));
}

#[test]
fn when_a_job_turns_out_to_have_a_whole_node_the_others_are_withdrawn() {
    let (mut engine, sweep) = (Engine::new(0), SweepName::from("s"));
    engine.set_site("site".into(), "p".into());
    engine.set_pool("p".into(), params(), at(0.0));
    engine.set_sweep_mode(&sweep, SweepMode::Run);
    engine.set_steps(&sweep, Some(graph(50, json!({"task": {"script": "true", "expectedDuration": "1h"}}))), &[]);
    engine.finish_loading(&sweep);
    open_site(&mut engine, 0.0);
    let Action::Submit(request) = next_action(&mut engine, 0.0) else { panic!("nothing is submitted") };
    assert!(request.intent.packs.len() == 50 && request.intent.may_widen);
    let submission = Submission::Accepted((0..50).map(|job| job.to_string().into()).collect());
    engine.handle(Event::Submitted { intent: request.intent, submission, staging: Transfer::default() }, at(0.0));

    let Action::Poll { site, mut cursors, .. } = next_action(&mut engine, 1.0) else { panic!("no job is polled") };
    let entries = vec![Entry::Begin { at_ms: 0, node: "n".into() }, Entry::Size { cpus: Some(32), slots: 32 }];
    let jobs = vec![JobObservation {
        entries,
        ..JobObservation::new(cursors.remove(9), SchedulerState::Alive, Claim::Runner)
    }];
    engine.handle(
        Event::Polled { site, result: Ok(PollResult { site_now_ms: 0, jobs, query: Query::Answered }) },
        at(1.0),
    );
    let sent = engine.advance(at(1.0)).0.into_iter().find_map(|action| match action {
        Action::Send { messages, .. } => Some(messages),
        _ => None,
    });
    let withdrawn: Vec<_> = sent.unwrap().iter().filter(|job| job.take == Take::Job).map(|job| job.job).collect();
    assert_eq!(withdrawn, (1..50).filter(|job| *job != 9).collect::<Vec<_>>());
}

#[test]
fn the_task_of_a_job_that_is_not_found_runs_again_only_when_its_claim_is_revoked() {
    let (mut engine, first) = after_a_lost_answer(None);
    let Action::Poll { site, mut cursors, .. } = next_action(&mut engine, 6.0) else { panic!("the job is not polled") };
    let jobs = vec![JobObservation::new(cursors.remove(0), SchedulerState::Unlisted, Claim::Nobody)];
    engine.handle(
        Event::Polled { site, result: Ok(PollResult { site_now_ms: 0, jobs, query: Query::Answered }) },
        at(6.0),
    );

    let mut actions = engine.advance(at(6.0)).0;
    assert!(!actions.iter().any(|action| matches!(action, Action::Submit(_))), "{actions:?}");
    let Action::Send { site, messages } = actions.remove(0) else { panic!("the job is not claimed") };
    assert_eq!(messages[0].take, Take::Job);
    engine.handle(Event::Sent { site, messages, claims: Ok(vec![Some(Claim::Revoked)]) }, at(7.0));

    let Action::Submit(second) = engine.advance(at(7.0)).0.remove(0) else { panic!("the task is not placed again") };
    assert_eq!(second.intent.packs[0][0].task, first.packs[0][0].task);
    assert_ne!(second.intent.shard, first.shard);
}
