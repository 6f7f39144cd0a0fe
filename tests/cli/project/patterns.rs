//! Columns from stdout, and outputs that may be missing.

use serde_json::json;

use super::Project;
use crate::common::assert_says;

#[test]
fn a_pattern_is_read_from_the_stored_logs_and_runs_nothing() {
    let project = Project::new("");
    let script = r#"echo "loss: 9"; [ $i = 3 ] || printf 'step 1\rloss: 0.%s0\r\nacc %s\n' $i $i"#;
    let sweep = |results| project.sweep(3, script, json!({"task": {"results": results}}));
    sweep(json!([{"name": "loss", "pattern": r"Loss: (\S+)"}]));
    assert_says(project.runs_after("", "1 2 3"), "of 3 successful tasks");
    sweep(json!([{"name": "loss", "pattern": r"loss: (\S+)"}, {"name": "acc", "pattern": r"^acc (\d+)$"}]));
    assert_eq!(project.column("acc"), "1,2,null");
    let said = project.runs_after("", "");
    assert_says(&said, "i,loss,acc,sweep_state");
    assert_says(&said, "\n2,0.20,2,Succeeded");
    assert_says(&said, "\n3,9,,Succeeded");
    assert_says(&said, "acc matches no line in the stdout of 1 successful task");

    sweep(json!([{"name": "loss", "pattern": "loss"}]));
    assert_says(project.exits(2, super::RUN), "results[0].pattern: has no group");
}

#[test]
fn an_optional_output_is_kept_if_it_is_there() {
    let project = Project::new("");
    let task = json!({"outputs": ["always"], "optionalOutputs": ["*.png"]});
    project.sweep(2, "touch always scrap; [ $i = 1 ] || touch plot.png", json!({"task": task}));
    project.runs_after("", "1 2");
    let files = project.says("sweepgrid download -f sweep.yaml 2>/dev/null >&2; echo test/*/*");
    assert_eq!(files, "test/i=1/always test/i=2/always test/i=2/plot.png\n");
}
