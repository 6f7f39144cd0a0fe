//! How a test reaches the ARC CE.

use std::fs;

use serde_json::{Value, json};

use crate::common::{merged, object};
use crate::lab::{Lab, state};
use crate::link::Link;
use crate::system::command;

const ADDRESS: &str = "10.201.0.41";

pub fn usual_token() -> String {
    fs::read_to_string(state().join("arc/token")).unwrap()
}

pub fn secret(token: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "arc-token"}, "stringData": {"token": token}})
}

pub fn manifests(patch: Value) -> ([Value; 2], Link) {
    let link = Link::between([("127.0.0.1", ADDRESS)], 8443);
    let ca = fs::read_to_string(state().join("arc/ca.crt")).unwrap();
    let arc =
        json!({"url": format!("https://127.0.0.1:{}/arex", link.port), "secretRef": {"name": "arc-token"}, "ca": ca});
    let spec = json!({"arc": arc, "limits": {"cpu": 4, "cpuPerJob": 2}, "pollInterval": "1s"});
    ([secret(&usual_token()), object("BackendPool", "arc", merged(spec, patch))], link)
}

fn rest(args: &[&str]) -> Vec<Value> {
    let mut answer: Value = serde_json::from_str(&command("arc-rest", args)).unwrap();
    serde_json::from_value(answer["job"].take()).unwrap()
}

pub fn act(action: &str, ids: &[&str]) -> Vec<Value> {
    let jobs = json!({"job": ids.iter().map(|id| json!({"id": id})).collect::<Vec<_>>()}).to_string();
    rest(&[&format!("jobs?action={action}"), "-H", "Content-Type: application/json", "-d", &jobs])
}

/// The id and the name of each of the test's jobs that the CE has, ended or not.
pub fn jobs(lab: &Lab) -> Vec<(String, String)> {
    let listed = rest(&["jobs"]);
    let ids: Vec<_> = listed.iter().map(|job| job["id"].as_str().unwrap()).collect();
    let named = |job: Value| {
        let name = job["info_document"]["ComputingActivity"]["Name"].as_str()?;
        name.contains(&format!(".{}-", lab.name)).then(|| (job["id"].as_str().unwrap().into(), name.into()))
    };
    if ids.is_empty() { vec![] } else { act("info", &ids).into_iter().filter_map(named).collect() }
}

/// A job of the test's site that no intent names, and that waits for its script.
pub fn leave_a_stray(lab: &Lab) {
    let name = format!("{}stray", jobs(lab)[0].1);
    let description = format!(r#"&(executable="arc.sh")(jobname="{name}")(inputfiles=("arc.sh" ""))"#);
    let made = rest(&["jobs?action=new", "-H", "Content-Type: application/rsl", "-d", &description]);
    assert_eq!(made[0]["status-code"], "201");
}
