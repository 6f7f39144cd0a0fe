//! Looks at the data that a Sweep's tasks link to, at each pool's login.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::{DesiredSweep, Dispatch};
use crate::backend::Manager;
use crate::fault::Fault;
use crate::space::{SiteData, SiteStamp, StepGraph, steps};

/// For each pool whose data can be looked at, the managers of its sites, or `None` if a site is out of reach.
pub type SitesToWatch = BTreeMap<String, Option<Vec<Manager>>>;

pub fn links_to_site_data(sweep: &DesiredSweep) -> bool {
    let steps = sweep.spec.iter().filter(|_| !sweep.deleting).flat_map(|spec| steps(spec));
    steps.flat_map(|step| step.task.files).flatten().any(|file| file.site.is_some())
}

impl Dispatch {
    pub(super) fn sites_to_watch(&self) -> SitesToWatch {
        let managers = |sites: &[_]| sites.iter().map(|site| self.manager(site)).collect();
        self.engine.sites_to_watch().map(|(pool, sites)| (pool.to_string(), sites.map(managers))).collect()
    }

    /// A site has been opened, so its data may be news to the Sweeps that have tasks left.
    pub(super) fn look_again_at_site_data(&mut self) {
        let desired = std::sync::Arc::clone(&self.desired);
        for (name, _) in desired.sweeps.iter().filter(|(_, sweep)| links_to_site_data(sweep)) {
            if !self.engine.has_succeeded(name) {
                self.reload(name);
            }
        }
    }
}

/// The stamp of each path at a pool. A pool of several machines has a path only if all of them do.
async fn stamps(sites: &[Manager], paths: &[String]) -> Result<Vec<Option<u64>>, Fault> {
    let mut sums = vec![Some(0_u64); paths.len()];
    for site in sites {
        let site = site.clone()?;
        let Some(files) = site.site_files() else { return Ok(vec![None; paths.len()]) };
        for (sum, stamp) in sums.iter_mut().zip(files.stamps(paths).await?) {
            *sum = sum.zip(stamp).map(|(sum, stamp)| sum.wrapping_add(stamp));
        }
    }
    Ok(sums)
}

/// Brings what is `known` of the Sweep's data up to date. Also returns a warning for each pool that has had some of the
/// data, and cannot be looked at now.
pub async fn look_at_data(graph: &StepGraph, known: &SiteData, pools: &SitesToWatch) -> (SiteData, Vec<String>) {
    let paths: BTreeSet<_> = graph.plans().flat_map(|plan| plan.site_paths()).flatten().collect();
    let paths = Vec::from_iter(paths);
    let (mut data, mut warnings) = (known.clone(), Vec::new());
    if paths.is_empty() {
        return (data, warnings);
    }
    for stamp in data.values_mut().flat_map(BTreeMap::values_mut) {
        stamp.is_there = false;
    }
    let mut looks = Vec::new();
    for (pool, sites) in pools {
        let paths = &paths;
        looks.push(async move { Some((pool, stamps(sites.as_ref()?, paths).await.ok()?)) });
    }
    let seen: BTreeMap<_, _> = join_all(looks).await.into_iter().flatten().collect();
    for pool in known.keys().filter(|pool| !seen.contains_key(pool)) {
        warnings.push(format!("the data at pool {pool} cannot be looked at now, so it is taken to be as it last was"));
    }
    for (pool, stamps) in seen {
        for (path, stamp) in paths.iter().zip(stamps) {
            if let Some(stamp) = stamp {
                data.entry(pool.clone()).or_default().insert(path.clone(), SiteStamp { stamp, is_there: true });
            }
        }
    }
    (data, warnings)
}
