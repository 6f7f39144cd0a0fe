//! The fields of a Sweep that steer it while it runs.

use serde_json::json;

use crate::common::{GATE, NOTE, until};
use crate::lab::{Lab, column};
use crate::system::System::Local;

#[test]
fn suspending_lets_running_tasks_finish_and_starts_no_more() {
    let lab = Local.lab("suspended");
    Local.add_pool(&lab, json!({"limits": {"cpuPerJob": 4}}));
    let sweep = lab.sweep(20, &format!("{NOTE} {GATE}"), json!({"task": {"expectedDuration": "1s"}}));
    lab.status_when(&sweep, "is running", |status| status["tasks"]["running"] == 4);
    lab.patch(&sweep, json!({"suspend": true}));
    lab.status_when(&sweep, "has withdrawn the rest", |status| status["tasks"]["pending"] == 16);

    lab.scratch.touch("gate");
    let status = lab.status_when(&sweep, "is still", |status| status["tasks"]["succeeded"] == 4);
    until("its job has ended", || Local.live_jobs(&lab).is_empty());
    assert_eq!(status["phase"], "Suspended");
    lab.scratch.assert_each_ran_once(4);
    lab.patch(&sweep, json!({"suspend": false}));
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(20);
}

#[test]
fn max_parallel_holds_over_all_pools() {
    let lab = Lab::new("parallel");
    lab.local_pool("other", json!({"limits": {"cpu": 8, "cpuPerJob": 4}}));
    lab.local_pool("local", json!({"limits": {"cpu": 2}}));
    let script = r#"touch "$SCRATCH/in-$i"; sleep 0.5; echo "beside=$(ls "$SCRATCH" | grep -c ^in-)" >"$SWEEP_RESULT"
        rm "$SCRATCH/in-$i""#;
    let sweep = lab.sweep(90, script, json!({"maxParallel": 3}));
    lab.status_when(&sweep, "has ended", |status| {
        assert!(status["tasks"]["running"].as_i64() <= Some(3), "{status}");
        status["phase"] == "Succeeded"
    });
    let most = column(&lab.results(&sweep), "beside").iter().filter_map(|count| count.as_i64()).max();
    assert!(matches!(most, Some(2..=3)), "{most:?}");
}

#[test]
fn an_edit_runs_only_the_difference_and_a_new_revision_runs_all() {
    let lab = Lab::new("edited");
    lab.local_pool("local", json!({}));
    for (count, reused) in [(3, 0), (5, 3), (3, 3)] {
        let sweep = lab.sweep(count, NOTE, json!({}));
        assert_eq!(lab.succeeded(&sweep)["tasks"]["reused"], reused);
        assert_eq!(lab.results(&sweep).len(), count as usize);
    }
    lab.scratch.assert_each_ran_once(5);
    lab.succeeded(&lab.sweep(2, NOTE, json!({"task": {"revision": "2"}})));
    assert_eq!(lab.scratch.runs(), [(1, 2), (2, 2), (3, 1), (4, 1), (5, 1)].into());
}

#[test]
fn an_edit_cancels_the_tasks_that_are_no_longer_wanted() {
    let lab = Lab::new("replaced");
    lab.local_pool("local", json!({}));
    lab.sweep(8, &format!("{NOTE} {GATE}"), json!({}));
    until("the tasks run", || lab.scratch.runs().len() == 4);
    lab.succeeded(&lab.sweep(8, "true", json!({})));
    assert_eq!((lab.scratch.runs().len(), lab.scratch.living_tasks()), (4, 0));
}
