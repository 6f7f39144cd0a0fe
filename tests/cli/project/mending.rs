//! Trying a few points, looking into failures, running tasks again, and leaving them to run.

use serde_json::json;

use super::{Project, RUN, long, with_folder};
use crate::common::{GATE, assert_says, until};
use crate::flows::{flow, newly_begun, step};

#[test]
fn points_that_were_tried_first_count_for_the_whole() {
    let project = Project::new("");
    project.sweep(4, "true", json!({}));
    let table = project.says(&format!("{RUN} --where 'i>2' 2>/dev/null"));
    assert_eq!((table.lines().count(), &*newly_begun(&project.scratch)), (3, "3 4"));
    project.runs_after("", "1 2");
    assert_says(project.exits(2, &format!("{RUN} --where i=9")), "none of the 4 points");
}

#[test]
fn a_retried_success_keeps_its_result_until_there_is_a_new_one() {
    let project = Project::new("echo v=1 >~/value");
    project.sweep(2, r#"cp "$SCRATCH/value" "$SWEEP_RESULT""#, json!({}));
    project.runs_after("", "1 2");
    let retry = "sweepgrid retry -f sweep.yaml --where i=2";
    assert_says(project.says(&format!("{retry} || true")), "--succeeded");
    project.exits(1, &format!("rm ~/value; {retry} --succeeded"));
    assert_eq!([newly_begun(&project.scratch), project.column("v")], ["2", "1,1"]);
    assert_says(project.says("sweepgrid logs -f sweep.yaml --where i=2"), "attempt 1 succeeded");
    project.says(&format!("echo v=2 >~/value; {retry} --succeeded"));
    assert_eq!([newly_begun(&project.scratch), project.column("v")], ["2", "1,2"]);
    project.runs_after("", "");
}

#[test]
fn like_failures_are_one_cause_and_the_command_that_follows_it_works() {
    let project = Project::new(r#"echo '[ $i -le 2 ] || { echo "cannot divide $i by 0" >&2; exit 4; }' >model.sh"#);
    project.sweep(14, r#"sh model.sh; echo "score=$((i * 7 % 10))" | tee model >"$SWEEP_RESULT""#, with_folder());
    let said = project.exits(1, &format!("{RUN} >/dev/null"));
    assert_says(&said, "12 tasks");
    assert!(said.matches("cannot divide").count() <= 2, "{said}");
    let typed = |command: &str| &said[said.find(command).unwrap()..];
    assert_says(project.says(typed("sweepgrid logs").lines().next().unwrap()), "cannot divide");

    let shell = project
        .says(r#"echo 'ls; echo "i is $i"; eval "$SWEEP_COMMAND"; true' | sweepgrid shell -f sweep.yaml --where i=7"#);
    assert_says(shell, "model.sh\ni is 7\ncannot divide 7 by 0");
    for (choice, fetched) in [("--max score", "1"), ("--where 'score<5'", "2")] {
        let download =
            format!("sweepgrid download -f sweep.yaml {choice} --dir {fetched} &>/dev/null; echo {fetched}/*/*");
        assert_eq!(project.says(&download), format!("{fetched}/i={fetched}/model\n"));
    }
}

#[test]
fn a_followed_log_grows_and_ends_with_its_task() {
    let project = Project::new("");
    project.sweep(1, &format!("echo early; {GATE} echo late"), json!({}));
    let mut run = project.start(RUN, "log");
    project.until_begun(1);
    let mut follow = project.start("sweepgrid logs -f sweep.yaml --follow", "followed");
    until("the first line has come", || project.log("followed").contains("early"));
    project.scratch.touch("gate");
    assert!(run.wait().unwrap().success() && follow.wait().unwrap().success());
    let followed = project.log("followed");
    assert_eq!([followed.matches("early\n").count(), followed.matches("late\n").count()], [1, 1], "{followed}");
}

#[test]
fn detached_jobs_run_every_task_and_the_next_run_collects_them() {
    let project = Project::new("touch file");
    project.sweep(9, &format!("echo begun; {GATE} echo done"), long(with_folder()));
    assert_says(project.says(&format!("{RUN} --detach")), "jobs have 9 tasks");
    assert_says(project.says("sweepgrid list -f sweep.yaml"), "Sweep,test,Detached");
    assert_says(project.exits(1, &format!("{RUN} --where i=1")), "jobs hold 8 other tasks");
    let mut follow = project.start("sweepgrid logs -f sweep.yaml --follow --where i=1", "followed");
    until("it follows", || project.log("followed").contains("begun") || follow.try_wait().unwrap().is_some());
    project.scratch.touch("gate");
    assert!(follow.wait().unwrap().success());
    assert_says(project.log("followed"), "done\n");
    project.until_begun(9);
    project.runs_after("", "1 2 3 4 5 6 7 8 9");
    assert_eq!(project.column("sweep_attempts"), ["1"; 9].join(","));
}

#[test]
fn ctrl_backslash_leaves_the_jobs_and_ctrl_c_says_what_it_cancels() {
    let project = Project::new("");
    project.sweep(6, GATE, long(json!({})));
    let stop = |signal: &str, has_started: &dyn Fn() -> bool| {
        let mut run = project.start(RUN, "log");
        until("it is under way", has_started);
        project.says(&format!("kill -{signal} {}", run.id()));
        (run.wait().unwrap().success(), project.log("log"))
    };
    let (is_success, said) = stop("QUIT", &|| project.scratch.runs().len() == 4);
    assert!(is_success && project.scratch.living_tasks() > 0, "{said}");
    let (is_success, said) = stop("INT", &|| project.log("log").contains("4 running"));
    assert_says(&said, "4 running tasks");
    assert!(!is_success && project.scratch.living_tasks() == 0, "{said}");
    project.scratch.assert_each_ran_once(4);
}

#[test]
fn a_retry_in_a_workflow_starts_no_point_that_was_not_asked_for() {
    let project = Project::new("");
    let steps = [step("a", &[], "", json!({})), step("b", &["a"], "", json!({}))];
    let mut spec = flow(&project.scratch, 2, &steps, json!({}));
    spec["task"] = json!(null);
    project.sweep(2, "", spec);
    project.says(&format!("{RUN} --where i=1"));
    let retry = "sweepgrid retry -f sweep.yaml --step a --where i=1 --succeeded";
    assert_says(project.exits(1, retry), "2 other tasks of the workflow would run too");
    project.runs_after("", "a1 a2 b1 b2");
    project.says(retry);
    assert_eq!(newly_begun(&project.scratch), "a1 b1");
}
