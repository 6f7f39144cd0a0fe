//! Resources that follow the parameters, and what tasks have used.

use serde_json::json;

use super::{Project, RUN, long};
use crate::common::{GATE, assert_says};

#[test]
fn small_and_large_tasks_share_one_table_which_says_what_they_used() {
    let project = Project::new("");
    let script =
        r#"dd if=/dev/zero of=/dev/null bs=$((i * i * 10))M count=1; echo "cpus=$SWEEP_CPUS" >"$SWEEP_RESULT""#;
    project.sweep(3, script, json!({"task": {"resources": {"cpu": "$(i)", "memory": "$(i)00Mi"}}}));
    project.runs_after("", "1 2 3");
    assert_eq!(project.column("cpus"), "1,2,3");
    let numbers = |name| project.column(name).split(',').map(|cell| cell.parse().unwrap()).collect::<Vec<f64>>();
    let peaks = numbers("sweep_peak_memory_bytes");
    assert!((10e6..40e6).contains(&peaks[0]) && (90e6..120e6).contains(&peaks[2]), "{peaks:?}");
    assert!(numbers("sweep_cpu_seconds")[2] > 0.0);
    let node = project.says("uname -n");
    assert_eq!(project.column("sweep_node"), [node.trim(); 3].join(","));

    project.sweep(3, script, json!({"task": {"resources": {"memory": "$(i)GB"}}}));
    assert_says(project.exits(2, RUN), "resources.memory");
}

#[test]
fn tasks_that_ask_for_half_a_gpu_share_one_in_pairs() {
    let project = Project::new("");
    let pool = json!({"limits": {"cpu": 8, "gpu": 2}, "env": [{"name": "CUDA_VISIBLE_DEVICES", "value": "0,1"}]});
    let script = format!(r#"echo "$CUDA_VISIBLE_DEVICES" >>"$SCRATCH/gpus"; {GATE}"#);
    project.sweep_on(pool, 6, &script, long(json!({"task": {"resources": {"gpu": 0.5}}})));
    project.scratch.touch("gpus");
    let mut run = project.start(RUN, "log");
    crate::common::until("four tasks have a GPU", || project.log("gpus").lines().count() == 4);
    assert_eq!(project.says("sort ~/gpus | xargs"), "0 0 1 1\n");
    project.scratch.touch("gate");
    assert!(run.wait().unwrap().success(), "{}", project.log("log"));
}
