//! A store in a bucket.

use std::fs;

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, object, text, until};
use crate::files::Exchange;
use crate::lab::{Lab, column, condition, state};
use crate::link::Link;
use crate::system::System::{Hosts, HtCondor, Kubernetes, Local, Oar, S3, Slurm};
use crate::system::command;

/// Starts the operator again on a bucket, which it reaches by the link.
fn move_to_a_bucket(lab: &mut Lab) -> Link {
    let (link, env) = (Link::to(&["127.0.0.1"], 8333), fs::read_to_string(state().join("s3/env")).unwrap());
    let env = env.replace(":8333", &format!(":{}", link.port));
    lab.env =
        env.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect();
    lab.store = format!("s3://sweepgrid/{}", lab.name);
    lab.kill_operator();
    lab.start_operator();
    link
}

#[test]
fn outputs_come_back_from_every_kind_of_pool() {
    let systems = [Oar, Slurm, HtCondor, Kubernetes, Hosts, Local];
    let mut lab = Lab::on("bucket", &[&systems[..], &[S3]].concat());
    move_to_a_bucket(&mut lab);
    systems.iter().for_each(|system| _ = system.add_pool(&lab, json!({})));
    let exchange = Exchange::new(&lab, 2);
    let apply = |pool| exchange.apply(&format!("{}-{pool}", lab.name), json!({"pools": [pool]}));
    for sweep in systems.map(|system| apply(system.name())) {
        lab.succeeded(&sweep);
        exchange.check(&sweep);
    }
    let direct = lab.command(&["results", &format!("{}-node", lab.name), "--store", &lab.store]).output().unwrap();
    assert_eq!(text(&direct.stdout).matches("Succeeded,node").count(), 2);
}

#[test]
fn a_store_moves_to_a_bucket_in_mid_run_which_has_one_operator_and_may_go_away_for_a_while() {
    let mut lab = Lab::on("leased", &[S3]);
    lab.local_pool("local", json!({}));
    let sweep = lab.sweep(8, &format!("{NOTE} {GATE}"), json!({}));
    until("four run", || lab.scratch.runs().len() == 4);
    let volume = lab.store.clone();
    lab.flags.extend(["--move-store-from", volume.clone().leak()]);
    let link = move_to_a_bucket(&mut lab);
    until("it serves again", || lab.command(&["results", &lab.name]).output().unwrap().status.success());
    let stale = lab.command(&["operator", "--listen", "127.0.0.1:0", "--store", &volume]).output().unwrap();
    assert_says(text(&stale.stderr), &format!("has been moved to {}", lab.store));
    let second = lab.command(&["operator", "--listen", "127.0.0.1:0", "--store", &lab.store]).output().unwrap();
    assert_says(text(&second.stderr), "is in use by another sweepgrid");

    lab.kill_operator();
    lab.start_operator();
    // Only the new operator can answer an edit, and it does so once it has read the Sweep from the store.
    lab.patch(&sweep, json!({"placement": {"moveSlowTasks": false}}));
    lab.status_when(&sweep, "runs again", |status| condition(status, "Ready")["reason"] == "Running");
    link.cut();
    lab.until_says(&sweep, "StoreFailed", "its lease has not been renewed");
    lab.scratch.touch("gate");
    link.mend();
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(8);
    assert_eq!(column(&lab.results(&sweep), "sweep_state"), ["Succeeded"; 8]);
}

#[test]
fn run_resumes_from_a_bucket_whose_credentials_come_from_no_metadata_address_and_go_to_no_cloud() {
    let mut lab = Lab::on("direct", &[S3]);
    lab.flags.push("--allow-ambient-credentials");
    move_to_a_bucket(&mut lab);
    let store = format!("{}-run", lab.store);
    fs::write(lab.scratch.path("sweep.json"), object("Sweep", "s", lab.scratch.spec(3, NOTE, json!({}))).to_string())
        .unwrap();
    let args = ["run", "-f", "sweep.json", "--store", &store];
    lab.sweepgrid(&args);
    assert_says(lab.sweepgrid(&args), "3 results were found in the store");
    lab.scratch.assert_each_ran_once(3);

    let workers = json!({"max": 1, "userDataSecretRef": {"name": "data"},
        "ec2": {"region": "none", "endpoint": "http://127.0.0.1:9", "imageId": "image", "instanceType": "type"}});
    command("ssh-keygen", &["-qt", "ed25519", "-N", "", "-f", lab.scratch.path("key").to_str().unwrap()]);
    let key = fs::read_to_string(lab.scratch.path("key")).unwrap();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "data"}, "stringData": {"user-data": "{{hostKey}}", "ssh-privatekey": key}});
    let pool = object(
        "BackendPool",
        "cloud",
        json!({"hosts": {}, "ssh": {"secretRef": {"name": "data"}}, "workers": workers}),
    );
    lab.apply_all(&[secret, pool]);
    lab.until_says("backendpool/cloud", "CredentialsRefused", "Keys that open the store's bucket are not used");
    lab.kubectl(&["annotate", "backendpool/cloud", "sweepgrid.dev/abandon=true"]);
    let bare = lab.command(&args).env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY").output().unwrap();
    assert_says(text(&bare.stderr), "needs credentials");
}
