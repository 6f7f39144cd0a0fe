//! `prepare`.

use serde_json::{Value, json};

use super::{Project, RUN, long, with_folder};
use crate::common::{assert_says, merged};

fn preparing(script: &str) -> Value {
    long(merged(with_folder(), json!({"task": {"prepare": format!("echo >>\"$SCRATCH/builds\"\n{script}")}})))
}

#[test]
fn it_runs_once_for_all_jobs_and_again_when_the_files_or_the_setup_change() {
    let project = Project::new("echo 'echo v=1$FROM_SETUP' >tool");
    let patch = preparing(r#"mkdir bin; install "$SWEEP_FILES/tool" bin; echo "built with $FROM_SETUP""#);
    let sweep = |setup: &str, count| {
        let pool = json!({"setup": format!("export FROM_SETUP={setup}"), "limits": {"cpuPerJob": 1}});
        project.sweep_on(pool, count, r#"tool >"$SWEEP_RESULT""#, patch.clone());
    };
    let builds = || project.log("builds").lines().count();
    sweep("a", 3);
    project.runs_after("", "1 2 3");
    sweep("a", 4);
    project.runs_after("", "4");
    assert_eq!((builds(), &*project.column("v")), (1, "1a,1a,1a,1a"));
    assert_says(project.says("sweepgrid logs -f sweep.yaml --prepare"), "built with a");

    sweep("b", 1);
    project.runs_after("", "1");
    project.runs_after("echo 'echo v=2' >tool", "1");
    assert_eq!((builds(), &*project.column("v")), (3, "2"));
}

#[test]
fn its_failure_is_said_once_with_the_end_of_its_log_and_fails_no_task() {
    let project = Project::new("echo 'echo No matching distribution; exit 3' >install");
    let patch = preparing(r#"seq 1000; sh "$SWEEP_FILES/install""#);
    project.sweep_on(json!({"limits": {"cpuPerJob": 1}}), 4, "true", patch);
    let said = project.exits(1, RUN);
    assert_eq!(said.matches("No matching distribution").count(), 1, "{said}");
    assert_says(&said, "--prepare");
    assert_eq!(project.column("sweep_state"), "Pending,Pending,Pending,Pending");
    assert_says(project.says("sweepgrid logs -f sweep.yaml --prepare"), "\n2\n3\n");
    project.runs_after("echo true >install", "1 2 3 4");
}
