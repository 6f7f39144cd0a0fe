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

#[test]
fn it_sees_the_data_at_the_site_and_runs_again_when_that_changes() {
    let project = Project::new("echo v=1 >~/reference");
    let task = json!({"files": [{"site": "~/reference"}], "prepare": r#"cp "$SWEEP_FILES/reference" index"#});
    project.sweep(1, r#"cp "$SWEEP_PREPARED/index" "$SWEEP_RESULT""#, json!({"task": task}));
    project.runs_after("", "1");
    project.runs_after("echo v=22 >~/reference", "1");
    assert_eq!(project.column("v"), "22");
}

#[test]
fn no_part_of_a_secret_is_kept_where_its_log_is_cut_and_a_removed_directory_is_a_failure() {
    let project = Project::new("");
    let metadata = json!({"name": "key", "labels": {"sweepgrid.dev/task-env": "true"}});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"it": "hunter2hunter2"}});
    std::fs::write(project.dir.join("secret.yaml"), secret.to_string()).unwrap();
    let env = json!([{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "key", "key": "it"}}}]);
    let prepare = r#"printf '%32760s%s%70000s\n' . "$KEY" .; rmdir "$SWEEP_PREPARED""#;
    project.sweep(1, "true", json!({"task": {"env": env, "prepare": prepare}}));
    assert_says(project.exits(1, &format!("{RUN} -f secret.yaml")), "has removed its own directory");
    assert!(!project.says("sweepgrid logs -f sweep.yaml --prepare").contains("hunter"));
    project.exits(1, "grep -rl hunter2 .sweepgrid");
}
