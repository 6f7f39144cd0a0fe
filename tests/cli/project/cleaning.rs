//! `list`, `gc` and `delete`.

use serde_json::{Value, json};

use super::{Project, RUN, with_folder};
use crate::common::{GATE, assert_says, merged};

fn listed(project: &Project) -> Vec<Value> {
    serde_json::from_str(&project.says("sweepgrid list -f sweep.yaml -o json")).unwrap()
}

fn bytes(project: &Project) -> u64 {
    let sizes = project.says("find .sweepgrid -type f ! -name 'sweepgrid-runner*' -printf '%s\n'");
    sizes.lines().map(|size| size.parse::<u64>().unwrap()).sum()
}

#[test]
fn gc_frees_earlier_versions_and_delete_frees_the_rest_but_neither_unasked() {
    let project = Project::new("");
    let edit = "head -c 1000000 /dev/urandom >data";
    project.sweep(
        2,
        "head -c 1000000 /dev/urandom >model",
        merged(with_folder(), json!({"task": {"prepare": "touch x"}})),
    );
    project.runs_after(edit, "1 2");
    project.runs_after(edit, "1 2");
    let states = || listed(&project).iter().map(|row| row["state"].as_str().unwrap().to_string()).collect::<Vec<_>>();
    assert!(states().contains(&"Unused".into()) && listed(&project)[0]["bytes"].as_u64() > Some(4_000_000));

    let before = bytes(&project);
    for command in ["gc", "delete"] {
        assert_says(project.exits(2, &format!("sweepgrid {command} -f sweep.yaml")), "This removes:");
    }
    assert_eq!(bytes(&project), before);
    assert_says(project.says("sweepgrid gc -f sweep.yaml --yes"), "2 outcomes of earlier versions");
    assert_eq!(states(), ["Succeeded", "InUse"]);
    assert!((3_000_000..3_500_000).contains(&bytes(&project)), "{}", bytes(&project));
    project.runs_after("sweepgrid download -f sweep.yaml --dir ~/out; test -s ~/out/i=2/model", "");

    project.says("sweepgrid delete -f sweep.yaml --yes");
    assert!(listed(&project).is_empty() && bytes(&project) < 100_000, "{}", project.says("du -a .sweepgrid"));
}

#[test]
fn a_running_sweep_loses_nothing_and_a_detached_one_is_cancelled() {
    let project = Project::new("echo v=1 >value");
    project.sweep(6, &format!(r#"{GATE} cp value "$SWEEP_RESULT""#), with_folder());
    let mut run = project.start(RUN, "log");
    crate::common::until("a task has begun", || !project.scratch.runs().is_empty());
    assert_says(project.says("sweepgrid gc -f sweep.yaml --yes"), "left alone, since it is running");
    assert_says(project.exits(1, "sweepgrid delete -f sweep.yaml --yes"), "in use");
    project.scratch.touch("gate");
    assert!(run.wait().unwrap().success());
    assert_eq!(project.column("v"), ["1"; 6].join(","));

    project.says(&format!("rm ~/gate; : >~/runs; echo v=2 >value; {RUN} --detach"));
    crate::common::until("a task has begun", || !project.scratch.runs().is_empty());
    assert_says(project.says("sweepgrid delete -f sweep.yaml --yes"), "its jobs, which are cancelled");
    assert_eq!(project.scratch.living_tasks(), 0);
}

#[test]
fn gc_keeps_the_uploads_that_any_point_names() {
    let project = Project::new("touch data");
    project.sweep(2, "true", json!({"task": {"files": [{"stored": "part-$(i)", "path": "mine"}]}}));
    project.says("for name in part-1 part-2 other; do sweepgrid upload $name data -f sweep.yaml; done");
    assert_says(project.says("sweepgrid gc -f sweep.yaml --yes"), "  the upload other, which no Sweep uses");
    project.says(&format!("{RUN} --where i=1; sweepgrid gc --store .sweepgrid/store --yes"));
    project.runs_after("", "1 2");
}
