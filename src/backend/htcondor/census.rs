//! Asks HTCondor's collector which of a pool's workers have joined.
//!
//! A machine is a worker if its name, up to the first dot, is the worker's name.

use serde::Deserialize;

use super::commands::parse_ads;
use crate::backend::scheduler::{Argv, to_argv};
use crate::engine::SiteInfo;
use crate::names::WorkerName;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Slot {
    machine: String,
    total_cpus: f64,
    /// The machine's memory, in mebibytes.
    total_memory: f64,
}

/// The workers' names, with commas between them, as a ClassAd string.
pub fn name_list(workers: &[WorkerName]) -> String {
    format!("\"{}\"", workers.iter().map(|name| &**name).collect::<Vec<_>>().join(","))
}

/// A ClassAd expression for whether a machine is one of these workers. `scope` is empty or `TARGET.`.
pub fn is_one_of(scope: &str, workers: &[WorkerName]) -> String {
    format!("stringListMember(split({scope}Machine, \".\")[0], {})", name_list(workers))
}

pub fn command(workers: &[WorkerName]) -> Argv {
    let attributes = "Machine,TotalCpus,TotalMemory";
    to_argv(["condor_status", "-json", "-attributes", attributes, "-constraint", &is_one_of("", workers)])
}

/// Parses the output of [`command`]. A machine with several slots is returned once for each slot.
pub fn parse(stdout: &str) -> Result<Vec<(WorkerName, SiteInfo)>, String> {
    let worker = |slot: Slot| {
        let size =
            SiteInfo { cpus: slot.total_cpus as u32, memory: (slot.total_memory as u64) << 20, ..SiteInfo::default() };
        (WorkerName::of_node(&slot.machine).into(), size)
    };
    Ok(parse_ads(stdout)?.into_iter().map(worker).collect())
}
