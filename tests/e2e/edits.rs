//! What each kind of edit of a workflow runs, through the API server.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{GATE, SWEEPGRID, Scratch, feed, object, stdout, until};
use crate::flows::{begun, cells, flow, newly_begun, step};
use crate::lab::{Lab, TESTBED, state};
use crate::system::System::Local;
use crate::workflows::apply;

fn lab(name: &str) -> Lab {
    let lab = Local.lab(name);
    lab.local_pool("local", json!({"limits": {"cpu": 8}}));
    lab
}

/// How many tasks of each step `plan --live` would run.
fn foretold(lab: &Lab, count: u32, steps: &[Value], patch: Value) -> Value {
    let manifest = object("Sweep", &lab.name, flow(&lab.scratch, count, steps, patch)).to_string();
    let plan = stdout(feed(&mut lab.command(&["plan", "--live", "-f", "-", "-o", "json"]), &manifest));
    let plan: Value = serde_json::from_str(&plan).unwrap();
    plan["steps"].as_array().unwrap().iter().map(|step| step["run"].clone()).collect()
}

#[test]
fn each_edit_runs_its_difference_as_plan_foretold() {
    let lab = lab("edits");
    let save = |value: &str| {
        lab.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "map"}, "data": {"k": value}}));
    };
    let steps = |b: &str| {
        let files = json!({"files": [{"path": "in", "configMapKeyRef": {"name": "map", "key": "k"}}]});
        [step("a", &[], GATE, json!({})), step("b", &["a"], b, files), step("c", &["b"], "", json!({"over": []}))]
    };
    save("one");
    let sweep = apply(&lab, 1, &steps(""), json!({}));
    until("the first runs", || begun(&lab.scratch) == "a1");
    apply(&lab, 2, &steps(""), json!({}));
    until("the second runs beside it", || begun(&lab.scratch) == "a1 a2");
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    assert_eq!(newly_begun(&lab.scratch), "a1 a2 b1 b2 c");

    for (values, b, counts, expected) in [
        (json!([1, 2, 3]), "", [1, 1, 1], "a3 b3 c"),
        (json!([3, 2, 1]), "", [0, 0, 0], ""),
        (json!([1, 2]), ": changed", [0, 2, 1], "b1 b2 c"),
        (json!([1, 2]), "", [0, 0, 0], ""),
    ] {
        let patch = json!({"parameters": [{"name": "i", "values": values}]});
        assert_eq!(foretold(&lab, 1, &steps(b), patch.clone()), json!(counts));
        lab.succeeded(&apply(&lab, 1, &steps(b), patch));
        assert_eq!(newly_begun(&lab.scratch), expected);
    }
    save("two");
    lab.status_when(&sweep, "has run b again", |status| {
        status["phase"] == "Succeeded" && status["tasks"]["reused"] == 2
    });
    assert_eq!(newly_begun(&lab.scratch), "b1 b2 c");
}

#[test]
fn an_invalid_edit_cancels_nothing_and_a_removed_step_is_cancelled() {
    let lab = lab("invalid-edit");
    let a = step("a", &[], &format!("[ $i = 1 ] || {{ {GATE} }}"), json!({}));
    let (b, endless) = (step("b", &["a"], "", json!({})), step("x", &[], "await none", json!({"over": []})));
    let sweep = apply(&lab, 2, &[a.clone(), b.clone(), endless.clone()], json!({}));
    lab.status_when(&sweep, "is half way", |status| {
        status["tasks"]["succeeded"] == 2 && status["tasks"]["running"] == 2
    });

    apply(&lab, 2, &[a.clone(), step("b", &["absent"], "", json!({})), endless], json!({}));
    lab.until_says(&sweep, "Invalid", "\"absent\"");
    assert_eq!(cells(&lab.results(&sweep), "b", "sweep_state").split(',').next(), Some("Succeeded"));
    lab.scratch.touch("gate");
    until("a2 has its result", || cells(&lab.results(&sweep), "a", "sweep_state") == "Succeeded,Succeeded");
    assert!(lab.scratch.living_tasks() > 0);

    lab.succeeded(&apply(&lab, 2, &[a, b], json!({})));
    assert_eq!((begun(&lab.scratch), lab.scratch.living_tasks()), ("a1 a2 b1 b2 x".into(), 0));
}

#[test]
fn retry_reopens_failed_and_skipped_tasks_and_leaves_the_spec_alone() {
    let mut lab = lab("retry");
    let steps = [
        step("a", &[], r#"[ $i = 1 ] || ls "$SCRATCH/mended""#, json!({})),
        step("b", &["a"], "", json!({})),
        step("c", &["b"], "", json!({"over": [], "tolerateFailures": true})),
    ];
    let sweep = apply(&lab, 2, &steps, json!({}));
    let status = lab.ended(&sweep);
    assert_eq!([&status["failures"][0]["step"], &status["steps"][1]["tasks"]["skipped"]], [&json!("a"), &json!(1)]);
    assert_eq!(foretold(&lab, 2, &steps, json!({})), json!([0, 0, 0]));
    assert_eq!(newly_begun(&lab.scratch), "a1 a2 b1 c");

    lab.sweepgrid(&["retry", &lab.name]);
    assert_eq!(lab.ended(&sweep)["phase"], "Failed");
    assert_eq!(newly_begun(&lab.scratch), "a2");
    // A request that has been served is not served again by the next operator.
    lab.kill_operator();
    lab.start_operator();
    lab.patch(&sweep, json!({"maxParallel": 7}));
    lab.ended(&sweep);
    assert_eq!(newly_begun(&lab.scratch), "");

    lab.scratch.touch("mended");
    lab.sweepgrid(&["retry", &lab.name]);
    lab.succeeded(&sweep);
    assert_eq!((newly_begun(&lab.scratch), &lab.get(&sweep)["metadata"]["generation"]), ("a2 b2 c".into(), &json!(2)));
}

#[test]
fn a_bad_generated_table_makes_the_sweep_invalid_until_its_step_is_mended() {
    let lab = lab("bad-table");
    let with = |rows: &str| {
        let steps = [
            step("list", &[], &format!("printf '{rows}' >rows.csv"), json!({})),
            step("use", &["list"], "", json!({})),
        ];
        apply(&lab, 1, &steps, json!({"parameters": [{"table": {"step": "list", "output": "rows.csv"}}]}))
    };
    lab.until_says(&with(r"i,j\n1,x\n2\n"), "Invalid", "line 3");
    lab.succeeded(&with(r"i,j\n1,x\n2,y\n"));
    assert_eq!(begun(&lab.scratch), "list list use1x use2y");
}

/// A Kubernetes of its own, which can be deleted whole.
struct Cluster(String);

impl Cluster {
    fn testbed(&self, args: &[&str]) -> Command {
        let mut command = Command::new(TESTBED);
        command.args(args).env("SWEEPGRID_TESTBED", &self.0);
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.testbed(&["down"]).output();
    }
}

#[test]
fn a_new_cluster_that_restores_the_same_store_runs_nothing_again() {
    let (_turn, scratch) = (crate::turn::Turn::take(&[Local], false), Scratch::new());
    let steps = [
        step("list", &[], r"printf 'i\n1\n2\n' >rows.csv", json!({})),
        step("use", &["list"], "echo $i >out", json!({"outputs": ["out"]})),
        step("sum", &["use"], "say $(sort inputs/use/*/out)", json!({"over": []})),
    ];
    let spec = flow(&scratch, 1, &steps, json!({"parameters": [{"table": {"step": "list", "output": "rows.csv"}}]}));
    let pool = object("BackendPool", "local", json!({"local": {}}));
    fs::write(scratch.path("all.json"), format!("{}\n{pool}", object("Sweep", "test", spec))).unwrap();
    let script = r#"HOME=$PWD "$0" operator --allow-local --store store $(cat restore 2>/dev/null) & trap 'kill -KILL $!' EXIT
        kubectl create -f all.json >&2; kubectl wait --for=condition=Succeeded --timeout=4m sweep/test >&2
        kubectl get sweep/test -o 'jsonpath={.status.tasks.reused} reused: '; "$0" results test --step sum | tail -1 | cut -d, -f1
        kubectl get namespace kube-system -o 'jsonpath=--restore={.metadata.uid}' >restore"#;
    for (ran, printed) in [("list sum use1 use2", "0 reused: 1 2\n"), ("", "4 reused: 1 2\n")] {
        let cluster = Cluster(format!("{}-rebuilt", state().file_name().unwrap().display()));
        stdout(cluster.testbed(&["up", "kube"]).output().unwrap());
        let mut inside = cluster.testbed(&["exec", "--", "sh", "-ec", script, SWEEPGRID]);
        let said = stdout(inside.current_dir(scratch.path("")).output().unwrap());
        assert_eq!([newly_begun(&scratch), said], [ran, printed]);
    }
}
