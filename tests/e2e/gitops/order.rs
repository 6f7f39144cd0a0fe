//! Objects can be applied and pruned in any order.

use std::fs;

use serde_json::{Value, json};

use super::{apply_all, items};
use crate::common::{GATE, NOTE, entries, merged, object, until};
use crate::lab::{Lab, condition, state};
use crate::system::System::Slurm;
use crate::system::{HOSTS, System};

const KINDS: [&str; 4] = ["Secret", "ConfigMap", "BackendPool", "Sweep"];

fn permutations(kinds: &[&'static str]) -> Vec<Vec<&'static str>> {
    let starting_with = |first: &&'static str| {
        let rest: Vec<_> = kinds.iter().copied().filter(|kind| kind != first).collect();
        permutations(&rest).into_iter().map(|order| [vec![*first], order].concat()).collect::<Vec<_>>()
    };
    if kinds.is_empty() { vec![vec![]] } else { kinds.iter().flat_map(starting_with).collect() }
}

/// One of the four objects of a set. They share a name, and the set's one task has its number.
fn member(lab: &Lab, set: usize, kind: &str) -> Value {
    let name = format!("set-{set}");
    let core = |fields| merged(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}), fields);
    let file = |name| fs::read_to_string(state().join("hosts/ssh").join(name)).unwrap();
    match kind {
        "Secret" => {
            core(json!({"stringData": {"ssh-privatekey": file("client_key"), "known_hosts": file("known_hosts")}}))
        }
        "ConfigMap" => core(json!({"data": {"rows": format!("i\n{set}\n")}})),
        "BackendPool" => {
            let ssh = json!({"port": 2225, "user": "sweeper", "secretRef": {"name": name}});
            let (hosts, site) = (json!({"names": [HOSTS[set % 2]]}), lab.scratch.path("site"));
            object(kind, &name, json!({"hosts": hosts, "ssh": ssh, "workDir": site, "pollInterval": "3s"}))
        }
        _ => {
            let table = json!({"table": {"configMapKeyRef": {"name": name, "key": "rows"}}});
            let patch = json!({"parameters": [table], "pools": [name]});
            object(kind, &name, lab.scratch.spec(1, &format!("{NOTE} sleep 600"), patch))
        }
    }
}

/// Waits until each Sweep and pool is Ready just if all that it needs is `there`. None may stall meanwhile, since
/// Flux would give up on it at once.
fn settle(lab: &Lab, there: &[&[&str]]) {
    let count = there.iter().flat_map(|kinds| kinds.iter()).filter(|kind| KINDS[2..].contains(kind)).count();
    let is_settled = |object: &Value| {
        let set: usize = object["metadata"]["name"].as_str().unwrap()["set-".len()..].parse().unwrap();
        let (status, needs) = (&object["status"], if object["kind"] == "Sweep" { &KINDS[..] } else { &KINDS[..1] });
        let whole = needs.iter().all(|kind| there[set - 1].contains(kind));
        // A task that runs when its Secret is pruned may finish.
        let draining =
            object["kind"] == "Sweep" && status["tasks"]["running"] == 1 && !there[set - 1].contains(&"Secret");
        status["observedGeneration"] == object["metadata"]["generation"]
            && (draining || (condition(status, "Ready")["status"] == "True") == whole)
    };
    until("every Sweep and pool has caught up", || {
        let objects = items(lab, "sweeps,backendpools");
        objects.iter().for_each(|it| assert!(condition(&it["status"], "Stalled").is_null(), "{it:#}"));
        objects.len() == count && objects.iter().all(is_settled)
    });
}

#[test]
fn a_secret_a_table_a_pool_and_a_sweep_come_and_go_in_all_24_orders() {
    let (lab, orders) = (Lab::alone_on("orders", &[System::Hosts]), permutations(&KINDS));
    for step in 0..KINDS.len() {
        apply_all(&lab, &(1..).zip(&orders).map(|(set, order)| member(&lab, set, order[step])).collect::<Vec<_>>());
        settle(&lab, &orders.iter().map(|order| &order[..=step]).collect::<Vec<_>>());
    }
    until("every task runs", || items(&lab, "sweeps").iter().all(|it| it["status"]["tasks"]["running"] == 1));
    assert!(lab.scratch.living_tasks() >= 24);

    for step in 0..KINDS.len() {
        let pruned: Vec<_> = (1..).zip(&orders).map(|(set, order)| format!("{}/set-{set}", order[step])).collect();
        lab.kubectl(&["delete", "--wait=false"].into_iter().chain(pruned.iter().map(|it| &**it)).collect::<Vec<_>>());
        settle(&lab, &orders.iter().map(|order| &order[step + 1..]).collect::<Vec<_>>());
    }
    until("nothing is held", || lab.kubectl(&["get", "secrets,sweepgrid"]).is_empty());
    assert_eq!((entries(&lab.scratch.path("site")), lab.scratch.living_tasks()), (vec![], 0));
    lab.scratch.assert_each_ran_once(24);
    assert!(!["Invalid", "StoppedByFailures"].iter().any(|reason| lab.events().contains(reason)), "{}", lab.events());
}

/// Argo CD deletes in the foreground, and Flux prunes a namespace along with what is in it.
#[test]
fn pruning_in_the_foreground_or_with_the_namespace_leaves_nothing() {
    let lab = Slurm.lab("cascade");
    // This leaves no room for a spare job.
    Slurm.add_pool(&lab, json!({"workDir": lab.scratch.path("site"), "limits": {"cpu": 2, "cpuPerJob": 1}}));
    let sweeps = ["first", "second"].map(|name| lab.named_sweep(&format!("{}-{name}", lab.name), 1, GATE, json!({})));
    sweeps.iter().for_each(|sweep| _ = lab.status_when(sweep, "runs", |status| status["tasks"]["running"] == 1));
    lab.kubectl(&["delete", &sweeps[0], "--cascade=foreground", "--timeout=4m"]);
    assert_eq!((Slurm.live_jobs(&lab).len(), items(&lab, "shards").len()), (1, 1));

    lab.kubectl(&["delete", "namespace", &lab.name, "--wait=false"]);
    until("the namespace is empty", || lab.kubectl(&["get", "secrets,sweepgrid"]).is_empty());
    Slurm.assert_nothing_is_left(&lab);
    assert!(entries(&lab.scratch.path("site")).is_empty());
}
