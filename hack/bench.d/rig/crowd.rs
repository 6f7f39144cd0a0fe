//! Many Sweeps in ten namespaces, each with a Slurm pool and a host. All Slurm pools share one frontend.

use std::fs::File;
use std::time::Duration;

use serde_json::{Value, json};

use crate::common::{merged, object, stdout};
use crate::lab::Lab;
use crate::measure::{cpu_seconds, median, patiently, peak_mib, seconds, submitted};
use crate::system::System::{Hosts, Slurm};
use crate::system::{HOSTS, command};

const NAMESPACES: usize = 10;
const QUIET: Duration = Duration::from_secs(30);

fn create(lab: &Lab, namespace: &str, objects: impl IntoIterator<Item = Value>) {
    let items: Vec<_> =
        objects.into_iter().map(|object| merged(object, json!({"metadata": {"namespace": namespace}}))).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    stdout(lab.try_kubectl(&["create", "-n", namespace, "--validate=false", "-f", "-"], &list));
}

/// Its one task waits for the gate's lock, and so takes no CPU.
fn sweep(lab: &Lab, name: String, pool: &str) -> Value {
    let task = json!({"command": ["flock", "-s", lab.scratch.path("gate"), "true"]});
    object("Sweep", &name, json!({"parameters": [{"name": "i", "values": [1]}], "task": task, "pools": [pool]}))
}

/// From `kubectl create` until Slurm has accepted its job, once in each namespace.
fn newcomers(lab: &Lab, namespaces: &[String], round: &str) {
    let time = |(place, namespace): (usize, &String)| {
        let name = format!("{round}{place}");
        seconds(|| {
            create(lab, namespace, [sweep(lab, name.clone(), "slurm")]);
            while submitted(lab, &name) == 0 {
                std::thread::sleep(Duration::from_millis(25));
            }
        })
    };
    let times: Vec<_> = namespaces.iter().enumerate().map(time).collect();
    let longest = times.iter().copied().fold(0.0, f64::max);
    println!("a new Sweep's first submission, {round}: median {:.2} s, at most {longest:.2} s", median(times));
}

/// API writes in the namespaces, and calls to schedulers.
fn activity(lab: &Lab) -> [usize; 2] {
    let metrics = command("curl", &["-s", &format!("http://{}/metrics", lab.metrics_address)]);
    let calls = metrics.lines().filter(|line| line.contains("scheduler_call_duration_seconds_count"));
    [lab.writes().len(), calls.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()]
}

pub fn run(sweeps: u32) {
    let mut lab = Lab::alone_on("crowd", &[Slurm, Hosts]);
    let namespaces: Vec<_> = (0..NAMESPACES).map(|place| format!("{}-{place}", lab.name)).collect();
    lab.kill_operator();
    lab.flags.extend(namespaces.iter().flat_map(|namespace| ["-n", &*namespace.clone().leak()]));
    let limits = json!({"limits": {"cpu": 100, "cpuPerJob": 1}, "pollInterval": null});
    let (slurm, _link) = Slurm.manifests(&lab, limits);
    let (host, link) = Hosts.manifests(
        &lab,
        json!({"hosts": {"names": [HOSTS[0]]}, "limits": {"cpu": 5, "cpuPerJob": 5}, "pollInterval": null}),
    );
    for namespace in &namespaces {
        lab.kubectl(&["create", "namespace", namespace]);
        create(&lab, namespace, slurm.iter().chain(&host).cloned());
    }
    lab.start_operator();
    let gate = File::create(lab.scratch.path("gate")).unwrap();
    gate.lock().unwrap();
    let each = sweeps as usize / NAMESPACES;
    let filling = seconds(|| {
        for namespace in &namespaces {
            create(
                &lab,
                namespace,
                (0..each).map(|n| sweep(&lab, format!("old{n}"), if n < 5 { "hosts" } else { "slurm" })),
            );
        }
        patiently("all have a job", || submitted(&lab, "old") >= each * NAMESPACES);
    });
    println!(
        "{sweeps} Sweeps on {} pools in {NAMESPACES} namespaces all had a job after {filling:.0} s",
        2 * NAMESPACES
    );
    let (operator, cpu) = (lab.operator_process(), cpu_seconds(&lab.operator_process()));
    let took = seconds(|| newcomers(&lab, &namespaces, "usual"));
    println!("meanwhile the operator took {:.0}% of a CPU", 100.0 * (cpu_seconds(&operator) - cpu) / took);
    link.stall();
    newcomers(&lab, &namespaces, "hung");
    link.mend();

    drop(gate);
    for namespace in &namespaces {
        lab.kubectl(&["wait", "-n", namespace, "--for=condition=Succeeded", "sweeps", "--all", "--timeout=30m"]);
    }
    // A pool's status may be written a second after its last Sweep's.
    std::thread::sleep(Duration::from_secs(3));
    let (before, cpu) = (activity(&lab), cpu_seconds(&operator));
    std::thread::sleep(QUIET);
    let (cpu, after) = (cpu_seconds(&operator) - cpu, activity(&lab));
    println!(
        "in {QUIET:?} after the end: {} API writes, {} calls, {cpu:.2} s of CPU",
        after[0] - before[0],
        after[1] - before[1]
    );
    println!(
        "before that: {} writes and {} calls; peak memory {:.0} MiB",
        before[0],
        before[1],
        peak_mib(&operator).unwrap()
    );
}
