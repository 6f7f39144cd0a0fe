//! Empty tasks a second: ours, and those of the tool that one would otherwise use in the same place.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::common::{SWEEPGRID, Scratch, object, stdout};
use crate::hyperqueue;
use crate::lab::Lab;
use crate::measure::{empty_tasks, median, patiently, seconds};
use crate::system::System::{self, Kubernetes, Oar, Slurm};
use crate::system::{IMAGE, command};

const TASKS: u32 = 20_000;
/// For the slower peers.
const FEWER: u32 = 2000;
const ARRAY: u32 = 200;
/// Ours, and the Indexed Job's. An array of OAR or Slurm may use all of its cluster.
const CPUS: u32 = 8;

fn print(place: &str, peer: &str, theirs: f64, ours: f64) {
    println!("{place},{peer},{theirs:.1},{ours:.0},{:.2}", ours / theirs);
}

fn on_this_machine() {
    let (mut rounds, pinned) = ([const { Vec::new() }; 3], |line: &str, scratch: &Scratch| {
        let mut shell = Command::new("taskset");
        seconds(|| {
            _ = stdout(shell.args(["-c", "0,1", "sh", "-c", line]).current_dir(scratch.path("")).output().unwrap())
        })
    });
    let mut of_hyperqueue = Vec::new();
    for _ in 0..3 {
        let scratch = Scratch::new();
        fs::write(scratch.path("sweep.json"), object("Sweep", "empty", empty_tasks(TASKS)).to_string()).unwrap();
        let lines = [
            (TASKS, format!("{SWEEPGRID} run -f sweep.json >table")),
            (TASKS, format!("seq {TASKS} | xargs -P2 -n1 /bin/true")),
            (FEWER, format!("seq {FEWER} | HOME=. parallel --will-cite -j2 /bin/true")),
        ];
        rounds
            .iter_mut()
            .zip(lines)
            .for_each(|(rates, (tasks, line))| rates.push(f64::from(tasks) / pinned(&line, &scratch)));
        assert_eq!(fs::read_to_string(scratch.path("table")).unwrap().matches("Succeeded").count(), TASKS as usize);
        if hyperqueue::is_installed() {
            of_hyperqueue.push(f64::from(TASKS) / hyperqueue::seconds_for(TASKS));
        }
    }
    let [ours, xargs, parallel] = rounds.map(median);
    print("run", "xargs -P2", xargs, ours);
    print("run", "GNU parallel", parallel, ours);
    if of_hyperqueue.is_empty() {
        eprintln!("HyperQueue is left out, since no hq is on the PATH");
    } else {
        print("run", "HyperQueue", median(of_hyperqueue), ours);
    }
}

/// From its submission until its last job has ended.
fn array(system: System, lab: &Lab) {
    let name = format!("{}-array", lab.name);
    match system {
        Oar => {
            _ = command(
                "oarsub",
                &[
                    "-n",
                    &name,
                    "--array",
                    &ARRAY.to_string(),
                    "-l",
                    "core=1",
                    "-O",
                    "/dev/null",
                    "-E",
                    "/dev/null",
                    "/bin/true",
                ],
            )
        }
        // The testbed allows arrays of ten.
        Slurm => (0..ARRAY / 10).for_each(|_| {
            _ = command("sbatch", &["-J", &name, "--array=0-9", "-o", "/dev/null", "--wrap", "/bin/true"])
        }),
        _ => {
            let context = json!({"runAsNonRoot": true, "runAsUser": 1000, "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}});
            let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": IMAGE, "command": ["/bin/true"], "securityContext": context}]});
            let spec = json!({"completionMode": "Indexed", "completions": ARRAY, "parallelism": CPUS, "template": {"spec": pod}});
            lab.apply(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "array"}, "spec": spec}));
            return drop(lab.kubectl(&["wait", "--for=condition=Complete", "job/array", "--timeout=30m"]));
        }
    }
    patiently("the array has ended", || system.live_jobs(lab).is_empty());
}

/// From `kubectl apply` until the Sweep has succeeded.
fn through_the_operator(system: System, peer: &str) {
    let lab = system.lab("speed");
    let _link = system.add_pool(&lab, json!({"limits": {"cpu": CPUS, "cpuPerJob": CPUS}, "pollInterval": null}));
    lab.message_when(&system.pool(), "Ready");
    let ours = seconds(|| {
        lab.apply(&object("Sweep", "empty", empty_tasks(TASKS)));
        lab.kubectl(&["wait", "--for=condition=Succeeded", "sweep/empty", "--timeout=30m"]);
    });
    let theirs = seconds(|| array(system, &lab));
    print(system.name(), peer, f64::from(ARRAY) / theirs, f64::from(TASKS) / ours);
}

pub fn run() {
    println!("where,peer,its tasks a second,ours,ratio");
    on_this_machine();
    [(Oar, "OAR array"), (Slurm, "Slurm array"), (Kubernetes, "Indexed Job")]
        .into_iter()
        .for_each(|(system, peer)| through_the_operator(system, peer));
}
