//! What is particular to ARC.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::arc_ce::{jobs, manifests, secret, usual_token};
use crate::common::{GATE, NOTE, assert_says, merged, object, stdout, until};
use crate::lab::{Lab, column, state};
use crate::system::System::Arc;
use crate::system::command;

#[test]
fn a_token_that_expires_or_is_anothers_fails_no_task_and_a_renewed_one_goes_on() {
    let mut lab = Arc.lab("tokens");
    Arc.add_pool(&lab, json!({}));
    let sweep = lab.sweep(4, &format!("{NOTE} {GATE}"), json!({"task": {"retries": 0}}));
    lab.status_when(&sweep, "is running", |status| status["tasks"]["running"] == 4);
    for (options, words) in
        [(["--validity", "-1"], "has expired"), (["--username", "other"], "is not of the user who has job")]
    {
        lab.apply(&secret(&command("arc-token", &options)));
        lab.until_says(&Arc.pool(), "BadSecret", words);
    }
    lab.restart_operator_with(&[]);
    lab.until_says(&Arc.pool(), "BadSecret", &format!(".{}-", lab.name));
    lab.scratch.touch("gate");
    until("the tasks have ended", || lab.scratch.living_tasks() == 0);
    lab.apply(&secret(&command("arc-token", &[])));
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(4);
    Arc.assert_nothing_is_left(&lab);
}

#[test]
fn an_unknown_authority_and_an_unknown_queue_are_named() {
    let lab = Arc.lab("refusals");
    let other_ca = fs::read_to_string(state().join("kube/ca.crt")).unwrap();
    let ([secret, pool], _link) = manifests(json!({"arc": {"queue": "nowhere"}}));
    lab.apply_all(&[secret, merged(pool.clone(), json!({"spec": {"arc": {"ca": other_ca}}}))]);
    lab.until_says(&Arc.pool(), "Unreachable", "give the CE's CA in spec.arc.ca");
    lab.apply(&pool);
    lab.sweep(1, NOTE, json!({}));
    lab.until_says(&Arc.pool(), "SubmissionRefused", "check spec.arc.queue");
    assert_eq!(jobs(&lab), []);
}

/// Runs tasks from a file, with a token in a file. Returns their rows.
fn run(lab: &Lab, count: u32, script: &str, pool: Value) -> Vec<Value> {
    fs::write(lab.scratch.path("token"), usual_token()).unwrap();
    let access = json!({"arc": {"secretRef": null, "tokenFile": lab.scratch.path("token")}, "limits": {"cpu": 2}});
    let ([_, pool], _link) = manifests(merged(access, pool));
    let sweep = object("Sweep", &lab.name, lab.scratch.spec(count, script, json!({})));
    fs::write(lab.scratch.path("all.yaml"), format!("{pool}\n---\n{sweep}")).unwrap();
    let table = stdout(lab.command(&["run", "-f", "all.yaml", "-o", "json"]).output().unwrap());
    lab.scratch.assert_each_ran_once(count);
    assert_eq!(jobs(lab), []);
    serde_json::from_str(&table).unwrap()
}

#[test]
fn once_a_journal_is_seen_to_grow_jobs_are_fed() {
    let lab = Arc.lab("fed");
    Arc.add_pool(&lab, json!({"limits": {"cpu": 2}}));
    let first = lab.sweep(2, &GATE.replace("gate", "gate$i"), json!({}));
    lab.status_when(&first, "is running", |status| status["tasks"]["running"] == 2);
    lab.scratch.touch("gate1");
    lab.status_when(&first, "has a success", |status| status["tasks"]["succeeded"] == 1);
    lab.scratch.touch("gate2");
    lab.succeeded(&first);
    lab.delete(&first);

    // A job that cannot be fed would end after its one task.
    let second = lab.sweep(3, NOTE, json!({"maxParallel": 1}));
    lab.succeeded(&second);
    let rows = lab.results(&second);
    assert!(rows.iter().all(|row| row["sweep_job"] == rows[0]["sweep_job"]), "{rows:?}");
}

#[test]
fn a_site_that_shows_a_jobs_files_only_at_its_end_serves_too() {
    let lab = Arc.lab("unshared");
    let script = format!(r#"{NOTE} sleep 1; echo "dir=$SWEEP_DIR" >"$SWEEP_RESULT"; echo "$i" >out"#);
    let rows = run(&lab, 8, &script, json!({"arc": {"extraAttributes": ["(runtimeenvironment=NODE-DISK)"]}}));
    let dirs: BTreeSet<_> = column(&rows, "dir").iter().map(Value::to_string).collect();
    dirs.iter().for_each(|dir| assert_says(dir, "/srv/node-disk/"));
}

/// ARC's `fork` back end kills only its own wrapper, and the job cannot see its inbox.
#[test]
fn no_task_outlives_a_job_that_is_killed_on_a_nodes_own_disk() {
    let lab = Arc.lab("unshared-kill");
    Arc.add_pool(&lab, json!({"arc": {"extraAttributes": ["(runtimeenvironment=NODE-DISK)"]}}));
    let sweep = lab.sweep(1, &format!("trap '' TERM; {NOTE} {GATE}"), json!({}));
    until("it runs", || !lab.scratch.runs().is_empty());
    lab.delete(&sweep);
    assert_eq!(lab.scratch.living_tasks(), 0);
    Arc.assert_nothing_is_left(&lab);
}
