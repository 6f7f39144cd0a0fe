//! Files pass between steps on pools that share none.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::common::{GATE, noise, object, until};
use crate::flows::{EXAMPLES, assert_registered, begun, cells, flow, step};
use crate::lab::{Lab, column};
use crate::system::System::{self, HtCondor, Kubernetes, Local, Slurm};

pub fn apply(lab: &Lab, count: u32, steps: &[Value], patch: Value) -> String {
    lab.apply(&object("Sweep", &lab.name, flow(&lab.scratch, count, steps, patch)));
    format!("sweep/{}", lab.name)
}

/// All that is at the pool's site, but for the runner and empty directories.
fn files_at(system: System, lab: &Lab) -> Vec<PathBuf> {
    let all = system.work_dirs(lab).into_iter().flat_map(walkdir::WalkDir::new).flatten();
    let files = all.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path);
    files.filter(|path| !path.to_str().unwrap().contains("runner")).collect()
}

#[test]
fn the_registration_example_crosses_two_pools_and_survives_a_kill_between_steps() {
    let mut lab = Lab::on("registration", &[Slurm, HtCondor]);
    let _links = [Slurm.add_pool(&lab, json!({})), HtCondor.add_pool(&lab, json!({"limits": {"cpu": 8}}))];
    let file = format!("{EXAMPLES}/registration.yaml");
    let mut example: Value =
        serde_json::from_str(&lab.kubectl(&["create", "--dry-run=client", "-ojson", "-f", &file])).unwrap();
    let pool = |step: &str| if ["smooth", "information"].contains(&step) { "htcondor" } else { "slurm" };
    for step in example["spec"]["steps"].as_array_mut().unwrap() {
        let (name, runs) = (step["name"].as_str().unwrap().to_string(), lab.scratch.path("runs"));
        let script = format!("echo {name}${{pair-}} >>{}\n{}", runs.display(), step["script"].as_str().unwrap());
        (step["pools"], step["script"]) = (json!([pool(&name)]), json!(script));
    }
    example["metadata"]["name"] = json!(lab.name);
    example["spec"]["stepDefaults"]["retries"] = json!(0);
    lab.apply(&example);
    let sweep = format!("sweep/{}", lab.name);

    for reached in ["pairs", "smooth", "descent"] {
        until(&format!("{reached} has begun"), || begun(&lab.scratch).contains(reached));
        lab.kill_operator();
        lab.start_operator();
    }
    let status = lab.succeeded(&sweep);
    let totals: Vec<_> = status["steps"].as_array().unwrap().iter().map(|step| &step["tasks"]["succeeded"]).collect();
    assert_eq!(json!(totals), json!([1, 6, 6, 6, 6, 6, 6, 1]));
    let rows = lab.results(&sweep);
    assert_registered(&rows);
    assert!(rows.iter().all(|row| row["sweep_pool"] == pool(row["sweep_step"].as_str().unwrap())));
    assert_eq!((column(&rows, "sweep_attempts"), begun(&lab.scratch).split(' ').count()), (vec![json!(1); 38], 38));
    lab.sweepgrid(&["download", &lab.name, "--step", "rank", "--dir", "got"]);
    assert_eq!(fs::read_to_string(lab.scratch.path("got/rank/ranking.csv")).unwrap().lines().count(), 5);
    for system in [Slurm, HtCondor] {
        until("no input is left at the site", || files_at(system, &lab).is_empty());
    }
}

#[test]
fn inputs_reach_a_pod_singly_and_gathered() {
    let lab = Kubernetes.lab("steps");
    let _links = [Kubernetes.add_pool(&lab, json!({})), Local.add_pool(&lab, json!({}))];
    let gather = "say $(sort inputs/b/*/out) $(wc -l <inputs/b.csv)";
    let steps = [
        step("a", &[], "echo a$i >out", json!({"outputs": ["out"], "pools": ["local"]})),
        step("b", &["a"], "echo $(cat inputs/a/out)b >out", json!({"outputs": ["out"]})),
        step("c", &["b"], gather, json!({"over": []})),
    ];
    let sweep = apply(&lab, 2, &steps, json!({"pools": ["node"]}));
    lab.succeeded(&sweep);
    assert_eq!(cells(&lab.results(&sweep), "c", "said"), "a1b a2b 3");
}

#[test]
fn a_task_runs_where_its_large_input_was_made_and_the_bytes_do_not_cross_again() {
    const SIZE: usize = 100_000_000;
    let lab = Lab::on("nearby", &[Slurm, System::Hosts]);
    let fixed = |base| json!({"model": {"perJob": "0.1s", "base": base, "mode": "Fixed"}});
    // Only the difference counts. The delays are long so that Slurm's job never loses its task for being late.
    let links = [Slurm.add_pool(&lab, fixed("61s")), System::Hosts.add_pool(&lab, fixed("60s"))];
    fs::write(lab.scratch.path("big"), noise(SIZE)).unwrap();
    let steps = [
        step("a", &[], r#"cp "$SCRATCH/big" ."#, json!({"outputs": ["big"], "pools": ["slurm"]})),
        step("b", &["a"], r#"cmp inputs/a/big "$SCRATCH/big""#, json!({})),
    ];
    let sweep = apply(&lab, 1, &steps, json!({}));
    lab.succeeded(&sweep);
    assert_eq!(cells(&lab.results(&sweep), "b", "sweep_pool"), "slurm");
    assert!(links.iter().all(|link| link.sent() < SIZE as u64 / 4), "{:?}", links.map(|link| link.sent()));
}

#[test]
fn the_inputs_of_a_sweep_that_has_not_succeeded_go_when_it_is_deleted() {
    let lab = Local.lab("kept");
    Local.add_pool(&lab, json!({}));
    let steps = [step("a", &[], "echo >out", json!({"outputs": ["out"]})), step("b", &["a"], GATE, json!({}))];
    let sweep = apply(&lab, 1, &steps, json!({}));
    until("b runs", || begun(&lab.scratch) == "a1 b1");
    assert!(files_at(Local, &lab).iter().any(|path| path.ends_with("out")));
    lab.delete(&sweep);
    assert_eq!(files_at(Local, &lab), Vec::<PathBuf>::new());
}
