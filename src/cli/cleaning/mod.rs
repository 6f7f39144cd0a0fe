//! What `delete` and `gc` share: the question, and clearing the sites at which a `run` has left files.

pub mod delete;
pub mod gc;

use anyhow::bail;

use super::manifest::Manifests;
use super::output::{Style, ask, can_ask};
use super::session::{Purpose, Session};
use super::{BadInput, store_args};
use crate::api::SweepSpec;
use crate::names::SweepName;
use crate::store::{Endpoint, Lock, NamespaceStore, Store};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Do not ask first.
    #[arg(short, long)]
    yes: bool,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    store_args: store_args::Args,
}

impl Args {
    /// Says what will be removed, and fails unless the user agrees.
    fn confirm(&self, what: &[String]) -> anyhow::Result<()> {
        stderr_line!("This removes:\n  {}", what.join("\n  "));
        if !self.yes && !can_ask() {
            bail!(BadInput("nothing was removed, since there is no terminal to ask on; add --yes".into()));
        } else if !self.yes && !ask("Go on?")? {
            bail!("nothing was removed");
        }
        Ok(())
    }

    /// Cancels a Sweep's jobs and removes its files at every site. With `purge`, its results go too.
    async fn clear_sites(
        &self,
        store: &Store,
        records: &NamespaceStore,
        lock: Lock,
        sweep: &SweepName,
        purge: bool,
    ) -> anyhow::Result<()> {
        // A session leaves each site that the store lists and no pool names.
        for (site, endpoint) in records.kept_sites(sweep).await? {
            records.put_site(&site, &endpoint).await?;
        }
        let manifests = Manifests::for_clean_up(records.namespace.to_string(), self.store_args.secrets().clone());
        let mut session = Session::start_locked(store, lock, sweep.clone(), &manifests).await?;
        session.apply(SweepSpec::default(), if purge { Purpose::Check } else { Purpose::Run });
        session.end(false).await?.bar().finish_and_clear();
        Ok(())
    }
}

/// Names the directory of each site at which a `run` of the Sweep may have files.
async fn site_directories(records: &NamespaceStore, sweep: &SweepName) -> anyhow::Result<Vec<String>> {
    let mut sites = records.kept_sites(sweep).await?;
    sites.extend(records.in_flight().await?.sites.into_iter().filter(|(_, site)| site.owner.as_ref() == Some(sweep)));
    let describe = |(site, endpoint): (_, &Endpoint)| {
        let (what, host) = endpoint.whereabouts(site, "this machine");
        format!("Sweep {sweep}'s own {what} on {host}")
    };
    Ok(sites.iter().map(describe).collect())
}
