//! Every metric's name, labels and meaning. A name or a label that has been released never changes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::figures::{Counts, Figures, Pool};
use super::{Calls, Passes, Watches, lock};
use crate::api::{Duration, ModelStatus};

type Labels<'a> = Vec<(&'static str, &'a str)>;
type Gauge<'a> = (Labels<'a>, ConstGauge<f64>);

/// The meters at the time of one scrape. They are keyed by their labels, because Prometheus refuses a series that
/// repeats.
#[derive(Debug)]
pub struct Scrape {
    cursors: Vec<Arc<Watches>>,
    namespaces: BTreeMap<String, (Arc<Passes>, Arc<Figures>)>,
    calls: BTreeMap<(String, String), Arc<Calls>>,
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn add<'a, M: EncodeMetric + TypedMetric>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'a>, M)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, M::TYPE)?;
        for (labels, metric) in series {
            metric.encode(family.encode_family(&labels)?)?;
        }
        Ok(())
    }
}

fn gauge(labels: Labels<'_>, value: impl Into<f64>) -> Gauge<'_> {
    (labels, ConstGauge::new(value.into()))
}

/// One gauge for each of `counts`, which has the common `labels` and its own value of `label`.
fn split<'a>(labels: &Labels<'a>, label: &'static str, counts: &[(&'a str, i64)]) -> Vec<Gauge<'a>> {
    counts.iter().map(|(value, count)| gauge([&labels[..], &[(label, *value)]].concat(), *count as f64)).collect()
}

impl Scrape {
    pub fn new(cursors: Vec<Arc<Watches>>, namespaces: Vec<Arc<Passes>>, calls: Vec<Arc<Calls>>) -> Self {
        let shown = |passes: Arc<Passes>| {
            let figures = lock(&passes.figures).clone()?;
            Some((passes.namespace.clone(), (passes, figures)))
        };
        let namespaces: BTreeMap<_, _> = namespaces.into_iter().filter_map(shown).collect();
        let exists = |calls: &Arc<Calls>| {
            namespaces.get(&calls.namespace).is_some_and(|(_, figures)| figures.pools.contains_key(&calls.pool))
        };
        let calls = calls.into_iter().filter(exists).map(|it| ((it.namespace.clone(), it.pool.clone()), it)).collect();
        Self { cursors, namespaces, calls }
    }

    fn namespaces(&self) -> impl Iterator<Item = (Labels<'_>, &Passes, &Figures)> {
        self.namespaces.iter().map(|(name, (passes, figures))| (vec![("namespace", &**name)], &**passes, &**figures))
    }

    fn pools(&self) -> impl Iterator<Item = (Labels<'_>, &Pool)> {
        self.namespaces.iter().flat_map(|(namespace, (_, figures))| {
            figures.pools.iter().map(move |(name, pool)| (vec![("namespace", &**namespace), ("pool", &**name)], pool))
        })
    }

    fn operator(&self, page: &mut Page) -> fmt::Result {
        let version = vec![("version", env!("CARGO_PKG_VERSION"))];
        page.add("build_info", "The operator's version. Always 1.", [gauge(version, 1)])?;
        let leader = gauge(vec![], !self.cursors.is_empty());
        page.add("leader", "1 on the replica that reconciles, and 0 on a standby.", [leader])?;
        let errors = ConstCounter::new(self.cursors.iter().map(|cursors| cursors.errors.get()).sum::<u64>());
        page.add("watch_errors", "Watches on the API server that failed and were begun again.", [(vec![], errors)])?;
        let passes = self.namespaces().map(|(labels, passes, _)| (labels, passes.count.clone()));
        page.add("reconciles", "Passes over the objects of a namespace.", passes)?;
        let errors = self.namespaces().map(|(labels, passes, _)| (labels, passes.errors.clone()));
        page.add("reconcile_errors", "Calls to the API server that failed in those passes.", errors)
    }

    fn sweeps(&self, page: &mut Page) -> fmt::Result {
        let by = |label, counts: fn(&Figures) -> &Counts| {
            self.namespaces().flat_map(move |(labels, _, figures)| split(&labels, label, counts(figures)))
        };
        page.add("sweeps", "Sweeps in each phase.", by("phase", |it| &it.phases))?;
        page.add("unready_sweeps", "Sweeps that are not Ready, by the reason.", by("reason", |it| &it.unready))?;
        page.add("tasks", "The tasks of the Sweeps that exist, by state.", by("state", |it| &it.tasks))
    }

    fn work(&self, page: &mut Page) -> fmt::Result {
        let ready = self.pools().map(|(labels, pool)| gauge(labels, pool.ready));
        page.add("pool_ready", "1 if the pool is Ready, and otherwise 0.", ready)?;
        let reasons = self.pools().flat_map(|(labels, pool)| split(&labels, "reason", &[(&pool.reason, 1)]));
        page.add("pool_reason", "The reason of the pool's Ready condition. Always 1.", reasons)?;
        let tasks = self.pools().flat_map(|(labels, pool)| split(&labels, "state", &pool.tasks));
        page.add("pool_tasks", "The pool's part of the tasks, by state.", tasks)?;
        let jobs = self.pools().flat_map(|(labels, Pool { jobs, .. })| {
            split(&labels, "state", &[("queued", jobs.queued), ("running", jobs.running)])
        });
        page.add("pool_jobs", "Our jobs in flight on the pool, by state.", jobs)
    }

    fn models(&self, page: &mut Page) -> fmt::Result {
        let models = || self.pools().filter_map(|(labels, pool)| Some((labels, pool.model.as_ref()?)));
        let seconds = |part: fn(&ModelStatus) -> &Duration| {
            models().filter_map(move |(labels, model)| Some(gauge(labels, part(model).seconds().ok()?)))
        };
        let help = "A: the delay that each further job in flight adds.";
        page.add("pool_overhead_per_job_seconds", help, seconds(|model| &model.per_job))?;
        page.add("pool_overhead_base_seconds", "B: a job's delay with no load.", seconds(|model| &model.base))?;
        let help = "The interquartile range of the measured delays around the model.";
        page.add("pool_overhead_iqr_seconds", help, seconds(|model| &model.iqr))?;
        let samples = models().map(|(labels, model)| gauge(labels, model.samples as f64));
        page.add("pool_overhead_samples", "The jobs on which the model rests.", samples)
    }

    fn workers(&self, page: &mut Page) -> fmt::Result {
        let fleets = || self.pools().filter_map(|(labels, pool)| Some((labels, pool.workers.as_ref()?)));
        let workers = fleets().flat_map(|(labels, it)| {
            split(&labels, "state", &[("booting", it.booting), ("ready", it.ready), ("stopping", it.stopping)])
        });
        page.add("pool_workers", "The pool's VMs, by state.", workers)?;
        // The time of the VMs that exist is rounded down, so the sum can decrease and must be a gauge.
        let used = fleets().map(|(labels, workers)| gauge(labels, (workers.hours * 3600.0).round()));
        page.add("pool_worker_time_seconds", "The time for which the pool's VMs have existed, summed.", used)
    }

    fn calls(&self, page: &mut Page) -> fmt::Result {
        let calls = || self.calls.values().map(|it| (vec![("namespace", &*it.namespace), ("pool", &*it.pool)], it));
        let durations = calls().map(|(labels, calls)| (labels, calls.durations.clone()));
        page.add("scheduler_call_duration_seconds", "How long calls to the pool's scheduler took.", durations)?;
        let waited = calls().map(|(labels, calls)| (labels, calls.waited.clone()));
        page.add("scheduler_call_wait_seconds", "How long those calls waited for their turn.", waited)
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut page = Page(encoder);
        self.operator(&mut page)?;
        self.sweeps(&mut page)?;
        self.work(&mut page)?;
        self.models(&mut page)?;
        self.workers(&mut page)?;
        self.calls(&mut page)
    }
}
