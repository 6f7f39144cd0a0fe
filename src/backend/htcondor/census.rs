//! Which of a pool's workers the collector has. A worker is the machine whose name starts with its own.

use serde::Deserialize;

use super::commands::ads;
use crate::backend::scheduler::{Argv, words};
use crate::engine::SiteInfo;
use crate::names::WorkerName;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Slot {
    machine: String,
    total_cpus: f64,
    /// In mebibytes.
    total_memory: f64,
}

/// As a ClassAd string.
pub fn list(workers: &[WorkerName]) -> String {
    format!("\"{}\"", workers.iter().map(|name| &**name).collect::<Vec<_>>().join(","))
}

/// Whether a machine is one of these workers.
pub fn one_of(scope: &str, workers: &[WorkerName]) -> String {
    format!("stringListMember(split({scope}Machine, \".\")[0], {})", list(workers))
}

pub fn query(workers: &[WorkerName]) -> Argv {
    let attributes = "Machine,TotalCpus,TotalMemory";
    words(["condor_status", "-json", "-attributes", attributes, "-constraint", &one_of("", workers)])
}

/// A machine with several slots is given once for each.
pub fn read(stdout: &str) -> Result<Vec<(WorkerName, SiteInfo)>, String> {
    let worker = |slot: Slot| {
        let facts =
            SiteInfo { cpus: slot.total_cpus as u32, memory: (slot.total_memory as u64) << 20, largest_array: None };
        (WorkerName::of_node(&slot.machine).into(), facts)
    };
    Ok(ads(stdout)?.into_iter().map(worker).collect())
}
