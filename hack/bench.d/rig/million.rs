//! One large Sweep on Slurm, with the operator and its jobs killed half way.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::common::{entries, object};
use crate::lab::Lab;
use crate::measure::{cpu_seconds, empty_tasks, patiently, peak_mib, seconds, submitted, watched};
use crate::system::System::Slurm;

/// Returns the bytes of the largest of our objects that it has seen.
fn watch_until(lab: &Lab, reached: impl Fn(&Value) -> bool) -> usize {
    let mut largest = 0;
    patiently("the Sweep is that far", || {
        let listed = lab.kubectl(&["get", "sweepgrid", "-o", "json", "--show-managed-fields"]);
        let objects = serde_json::from_str::<Value>(&listed).unwrap()["items"].as_array().unwrap().clone();
        largest = objects.iter().map(|object| object.to_string().len()).fold(largest, usize::max);
        let there = objects.iter().any(|object| object["kind"] == "Sweep" && reached(&object["status"]));
        // Looking takes CPU from the tasks.
        std::thread::sleep(Duration::from_secs(if there { 0 } else { 3 }));
        there
    });
    largest
}

pub fn run(tasks: u32) {
    let mut lab = Slurm.lab(&format!("large-{tasks}"));
    let _link = Slurm.add_pool(&lab, json!({"limits": {"cpu": 8, "cpuPerJob": 2}, "pollInterval": null}));
    lab.message_when(&Slurm.pool(), "Ready");
    let start = Instant::now();
    lab.apply(&object("Sweep", &lab.name, empty_tasks(tasks)));
    let first = watch_until(&lab, |status| status["tasks"]["succeeded"].as_u64() >= Some(u64::from(tasks) / 2));
    let before = (peak_mib(&lab.operator_process()).unwrap(), cpu_seconds(&lab.operator_process()));

    // With no job left, the next submission shows that all has been read again.
    lab.kill_operator();
    Slurm.kill_jobs(&lab);
    patiently("the jobs have ended", || Slurm.live_jobs(&lab).is_empty());
    let known = submitted(&lab, "");
    let restart = seconds(|| {
        lab.start_operator();
        while submitted(&lab, "") == known {
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    let largest = first.max(watch_until(&lab, |status| status["phase"] == "Succeeded"));
    let (took, operator, table) = (start.elapsed().as_secs_f64(), lab.operator_process(), lab.scratch.path("table"));
    let (peak, cpu) = (peak_mib(&operator).unwrap(), before.1 + cpu_seconds(&operator));
    println!("{tasks} tasks: {took:.0} s, of which the operator had {cpu:.1} s of CPU");
    println!("  peak memory: {:.0} MiB before the restart, {peak:.0} MiB after", before.0);
    println!("  first submission after the restart: {restart:.1} s");
    println!(
        "  {} API writes for {} shards; the largest object had {largest} bytes",
        lab.writes().len(),
        submitted(&lab, "")
    );
    let segments = entries(&Path::new(&lab.store).join(format!("namespaces/{0}/sweeps/{0}/outcomes", lab.name)));
    println!(
        "  outcomes: {} MB in {} segments",
        segments.iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() / 1_000_000,
        segments.len()
    );

    for (what, more) in [("results", &[][..]), ("results", &["--store", &lab.store]), ("report", &[])] {
        let (took, client) = watched(&mut lab.command(&[&[what, &lab.name], more].concat()), &table);
        let rows = fs::read_to_string(&table).unwrap().matches(",Succeeded,").count();
        assert!(what == "report" || rows == tasks as usize);
        let flag = more.first().unwrap_or(&"");
        println!(
            "  {what} {flag}: {took:.2} s in {client:.0} MiB; the operator's peak is then {:.0} MiB",
            peak_mib(&operator).unwrap()
        );
    }
}
