use super::*;
use crate::engine::testing::{at, secs};

fn patience(for_failures: f64, for_a_job: f64) -> Patience {
    Patience { for_failures: secs(for_failures), for_a_job: secs(for_a_job) }
}

/// Each attempt is a node, a task and whether it succeeded. None has a retry left.
fn observe(nodes: &mut NodeHealth, attempts: &[(&str, u32, bool)]) -> Vec<Verdict> {
    for (node, task, succeeded) in attempts {
        let verdict = if *succeeded { Verdict::Succeeded } else { Verdict::Failed };
        let outcome =
            Outcome { task: task.to_string().parse().unwrap(), verdict, gave_up: !succeeded, ..Outcome::default() };
        nodes.observe(&Node { site: "site".into(), name: node.to_string() }, at(0.0), outcome, true);
    }
    nodes.take_released().into_iter().map(|outcome| outcome.verdict).collect()
}

fn suspect() -> NodeHealth {
    let mut nodes = NodeHealth::default();
    assert_eq!(observe(&mut nodes, &[1, 2, 3, 4, 5].map(|task| ("bad", task, false))), [Verdict::Lost; 3]);
    assert_eq!(avoided(&nodes), 1);
    nodes
}

fn avoided(nodes: &NodeHealth) -> usize {
    nodes.avoided(&"site".into()).count()
}

#[test]
fn a_probe_that_succeeds_elsewhere_frees_every_task_of_the_node_until_the_ban_ends() {
    let mut nodes = suspect();
    let released = observe(&mut nodes, &[("good", 1, true), ("bad", 6, false)]);
    assert_eq!(released, [Verdict::Lost, Verdict::Lost, Verdict::Succeeded, Verdict::Lost]);
    for (now, expected) in [(599.0, 1), (600.0, 0)] {
        nodes.review(patience(0.0, 0.0), |_| ProbeProgress::Waiting, at(now));
        assert_eq!(avoided(&nodes), expected);
    }
}

#[test]
fn probes_that_fail_elsewhere_too_let_the_failures_stand() {
    let mut nodes = suspect();
    assert_eq!(observe(&mut nodes, &[1, 2, 3, 6].map(|task| ("good", task, false))), [Verdict::Failed; 6]);
    assert_eq!(avoided(&nodes), 0);
}

#[test]
fn a_long_probe_bans_the_node_before_it_ends_and_one_that_finds_no_job_does_not() {
    for (running, expected) in [(true, Verdict::Lost), (false, Verdict::Failed)] {
        let mut nodes = suspect();
        nodes.review(
            patience(0.0, 60.0),
            |_| if running { ProbeProgress::RunningFor(secs(60.0)) } else { ProbeProgress::Waiting },
            at(60.0),
        );
        assert_eq!(observe(&mut nodes, &[]), [expected; 2]);
    }
}

#[test]
fn an_edit_in_the_midst_of_a_doubt_costs_no_retry() {
    let mut nodes = suspect();
    nodes.start_over();
    assert_eq!(observe(&mut nodes, &[]), [Verdict::Lost; 2]);
}

#[test]
fn every_host_gets_its_try_and_never_are_all_avoided() {
    let (mut nodes, sites) = (NodeHealth::default(), ["a", "b", "c"].map(SiteId::from));
    let fail = |site: &SiteId| {
        nodes.avoid_after_job_failure(Node { site: site.clone(), name: "n".into() }, &sites, 2, at(0.0));
        sites.iter().filter(|site| nodes.avoided(site).count() > 0).map(|site| &**site).collect::<String>()
    };
    assert_eq!(sites.each_ref().map(fail), ["a", "ab", "c"]);
}

#[test]
fn the_failures_of_a_small_job_wait_for_those_of_the_next() {
    let mut nodes = NodeHealth::default();
    observe(&mut nodes, &[("bad", 1, false), ("bad", 2, false)]);
    nodes.review(patience(5.0, 60.0), |_| ProbeProgress::Waiting, at(30.0));
    assert_eq!(observe(&mut nodes, &[("bad", 3, false)]), [Verdict::Lost; 3]);
}

#[test]
fn two_failures_stand_once_no_task_is_left_to_start() {
    let mut nodes = NodeHealth::default();
    let released = observe(&mut nodes, &[("bad", 1, false), ("bad", 2, false), ("good", 3, true)]);
    assert_eq!(released, [Verdict::Succeeded]);
    nodes.review(patience(0.0, 60.0), |_| ProbeProgress::Waiting, at(1.0));
    assert_eq!(observe(&mut nodes, &[]), [Verdict::Failed; 2]);
}

#[test]
fn a_lone_failure_is_held_only_until_a_success_or_for_a_moment() {
    let mut nodes = NodeHealth::default();
    assert_eq!(
        observe(&mut nodes, &[("a", 1, false), ("a", 2, true), ("a", 3, false)]),
        [Verdict::Failed, Verdict::Succeeded]
    );
    nodes.review(patience(5.0, 60.0), |_| ProbeProgress::Waiting, at(5.0));
    assert_eq!(observe(&mut nodes, &[]), [Verdict::Failed]);
}
