//! What is OAR's own.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, assert_says, until};
use crate::lab::Lab;
use crate::system::System::{self, Oar};
pub use crate::system::command;

fn jobs_where(condition: &str) -> BTreeMap<String, Value> {
    let listed = command("oarstat", &["-f", "-J", "--sql", condition]);
    if listed.trim().is_empty() { BTreeMap::new() } else { serde_json::from_str(&listed).unwrap() }
}

/// Every job that the test has had, by id.
pub fn jobs(lab: &Lab) -> BTreeMap<String, Value> {
    jobs_where(&format!("job_name like '{}-%'", lab.name))
}

pub fn live_jobs(lab: &Lab) -> Vec<String> {
    let live = |job: &Value| job["state"] != "Terminated" && job["state"] != "Error";
    jobs(lab).into_iter().filter(|(_, job)| live(job)).map(|(id, _)| id).collect()
}

/// Until no job of anyone's is left, since one that is ending needs the server.
#[track_caller]
pub fn wait_until_idle() {
    until("OAR has no job", || jobs_where("state not in ('Terminated', 'Error')").is_empty());
}

/// Other users' jobs on every core, for as long as this lives. Those for which there is no room yet are first in line.
pub struct Crowd(pub Vec<String>);

impl Crowd {
    pub fn new() -> Self {
        let said = command("oarsub", &["-l", "/nodes=1,walltime=1:00:00", "--array", "4", "sleep 3600"]);
        Self(said.lines().filter_map(|line| line.strip_prefix("OAR_JOB_ID=")).map(String::from).collect())
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        let _ = Command::new("oardel").args(&self.0).output();
    }
}

#[test]
fn a_best_effort_job_that_is_preempted_says_so_and_costs_no_retry() {
    let lab = Lab::alone_on("preempted", &[Oar]);
    Oar.add_pool(&lab, json!({"oar": {"types": ["besteffort"], "properties": "network_address='node2'"}}));
    let sweep = lab.sweep(2, &format!("{NOTE} {GATE}"), json!({"task": {"retries": 0}}));
    until("both run", || lab.scratch.runs().len() == 2);
    command(
        "oarsub",
        &["-l", "/nodes=1", "-p", "network_address='node2'", "-O", "/dev/null", "-E", "/dev/null", "true"],
    );
    let pool = lab.status_when("backendpool/oar", "has lost a job", |status| status["lastLoss"].is_string());
    assert_says(&pool["lastLoss"], "preempted it (BESTEFFORT_KILL)");
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    assert_eq!(lab.scratch.runs(), [(1, 2), (2, 2)].into());
    assert_says(lab.events(), "JobLost");
}

/// The next job waits in its prologue for the gate, and fails there. OAR suspects its node, and submits a copy unasked.
fn spoil_the_next_launch(system: System, lab: &Lab) {
    let scratch = lab.scratch.path("");
    system.wrap(
        "prologue",
        &format!(r#"SCRATCH={}; rm "$SCRATCH/spoil" 2>/dev/null || exit 0; {GATE} exit 1"#, scratch.display()),
    );
    let setting = "PROLOGUE_EXEC_FILE=/usr/local/bin/prologue";
    let add = format!("grep -qx {setting} /etc/oar/oar.conf || echo {setting} >>/etc/oar/oar.conf");
    command(&format!("at-{}", system.name()), &["sh", "-c", &add]);
    lab.scratch.touch("spoil");
}

fn a_copy_that_oar_makes_of_a_job_is_followed(system: System) {
    let lab = Lab::alone_on(&format!("copied-{}", system.name()), &[system]);
    system.add_pool(&lab, json!({"oar": {"properties": "network_address='node1'"}, "limits": {"cpu": 2}}));
    spoil_the_next_launch(system, &lab);
    lab.scratch.touch("gate");
    system.after_next_submission(&lab, r#"until [ -s "$SCRATCH/runs" ] || [ ! -d "$SCRATCH" ]; do sleep 0.2; done"#);
    // The tasks outlast the time for which the journal of an ended job is read.
    lab.succeeded(&lab.sweep(2, &format!("{NOTE} sleep 20"), json!({})));
    lab.scratch.assert_each_ran_once(2);
    assert!(!lab.scratch.path("spoil").exists());
    assert_eq!(lab.get(&system.pool())["status"]["lastLoss"], Value::Null);
}

#[test]
fn a_copy_is_followed_on_oar() {
    a_copy_that_oar_makes_of_a_job_is_followed(Oar);
}

#[test]
#[ignore = "needs the part oar-next, which hack/test --all starts"]
fn a_copy_is_followed_on_the_next_oar() {
    a_copy_that_oar_makes_of_a_job_is_followed(System::NextOar);
}

#[test]
fn a_queued_copy_is_removed_with_its_sweep() {
    let lab = Lab::alone_on("copy-queued", &[Oar]);
    // With room for a second job, that one could take the task while the first is in its prologue.
    Oar.add_pool(&lab, json!({"limits": {"cpu": 2}}));
    spoil_the_next_launch(Oar, &lab);
    let sweep = lab.sweep(1, NOTE, json!({}));
    until("its job is being launched", || !lab.scratch.path("spoil").exists());
    let _crowd = Crowd::new();
    lab.scratch.touch("gate");
    until("there is a copy", || {
        jobs(&lab).values().any(|job| job["resubmit_job_id"].to_string().trim_matches('"') != "0")
    });
    lab.delete(&sweep);
    Oar.assert_nothing_is_left(&lab);
    assert_eq!(lab.scratch.runs(), [].into());
}
