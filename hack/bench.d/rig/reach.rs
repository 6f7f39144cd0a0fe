//! The engine's cost in the simulator, against the CPUs, the tasks and the pools.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{SWEEPGRID, Scratch, merged, object};
use crate::measure::{empty_tasks, watched};

fn simulate(pools: u32, cpus: u32, tasks: u32) {
    let (scratch, limits) = (Scratch::new(), json!({"cpu": cpus / pools, "cpuPerJob": 50}));
    let pool = |pool| object("BackendPool", &format!("p{pool}"), json!({"slurm": {}, "limits": limits}));
    let sweep = object("Sweep", "large", merged(empty_tasks(tasks), json!({"task": {"expectedDuration": "1m"}})));
    let world = object("World", "plain", json!({"runTime": {"median": "1m", "sigma": 0.3}}));
    let world = merged(world, json!({"apiVersion": "simulation.sweepgrid.dev/v1alpha1"}));
    let all: String = (0..pools).map(pool).chain([sweep, world]).map(|object| format!("---\n{object}\n")).collect();
    fs::write(scratch.path("all.yaml"), all).unwrap();
    let mut command = Command::new(SWEEPGRID);
    let (took, peak) =
        watched(command.args(["simulate", "-o", "json", "-f"]).arg(scratch.path("all.yaml")), &scratch.path("out"));
    let said: Value = serde_json::from_slice(&fs::read(scratch.path("out")).unwrap()).unwrap();
    let [last, bound] = ["seconds", "lowerBoundSeconds"].map(|field| said[field].as_f64().unwrap());
    println!("{pools},{cpus},{tasks},{last:.0},{:.2},{took:.1},{:.2},{peak:.0}", last / bound, 100.0 * took / last);
}

/// Ten times the tasks, ten times the pools, and then a hundred tasks on each of so many CPUs.
pub fn run(cpus: u32) {
    println!("pools,CPUs,tasks,virtual seconds,over the lower bound,real seconds,percent of a CPU,MiB");
    simulate(10, 1000, 10_000);
    simulate(10, 1000, 100_000);
    simulate(100, 10_000, 100_000);
    simulate(10, cpus, 100 * cpus);
}
