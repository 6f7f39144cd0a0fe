//! The operator's Prometheus metrics. They are labelled by namespace and pool, and never by the name of a Sweep.
//!
//! The code that measures something owns the meter, and this module holds only a weak reference to it. A series
//! therefore disappears when its namespace or pool does.

mod figures;
mod series;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use axum::http::{HeaderName, header};
pub use figures::Figures;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

/// The histogram buckets for scheduler calls, in seconds. They range from a local call to a call that nearly times out.
const CALL_BUCKETS: [f64; 7] = [0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];

static WATCHES: WeakList<Watches> = WeakList::new();
static NAMESPACES: WeakList<Passes> = WeakList::new();
static POOLS: WeakList<Calls> = WeakList::new();

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct WeakList<T>(Mutex<Vec<Weak<T>>>);

impl<T> WeakList<T> {
    const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    fn add(&self, meter: T) -> Arc<T> {
        let meter = Arc::new(meter);
        let mut meters = lock(&self.0);
        meters.retain(|meter| meter.strong_count() > 0);
        meters.push(Arc::downgrade(&meter));
        meter
    }

    fn upgraded(&self) -> Vec<Arc<T>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }
}

/// Counts the errors of the Kubernetes watches on one namespace, or on all. Only the leading replica has watches.
#[derive(Debug)]
pub struct Watches {
    pub errors: Counter,
}

impl Watches {
    pub fn new() -> Arc<Self> {
        WATCHES.add(Self { errors: Counter::default() })
    }
}

/// The metrics of the reconcile passes over one namespace.
#[derive(Debug)]
pub struct Passes {
    namespace: String,
    count: Counter,
    /// The number of calls to the API server that failed.
    pub errors: Counter,
    figures: Mutex<Option<Arc<Figures>>>,
}

impl Passes {
    pub fn new(namespace: &str) -> Arc<Self> {
        let (count, errors, figures) = Default::default();
        NAMESPACES.add(Self { namespace: namespace.into(), count, errors, figures })
    }

    /// Records the end of a pass. If `figures` is `None`, as when no Sweep or pool is left, the namespace has no
    /// series.
    pub fn end(&self, figures: Option<Figures>) {
        self.count.inc();
        *lock(&self.figures) = figures.map(Arc::new);
    }
}

/// The metrics of one pool's calls to its scheduler.
#[derive(Debug)]
pub struct Calls {
    namespace: String,
    pool: String,
    durations: Histogram,
    waited: Counter<f64>,
}

impl Calls {
    pub fn new(namespace: &str, pool: &str) -> Arc<Self> {
        let durations = Histogram::new(CALL_BUCKETS);
        let waited = Counter::default();
        POOLS.add(Self { namespace: namespace.into(), pool: pool.into(), durations, waited })
    }

    pub fn observe(&self, waited: Duration, took: Duration) {
        self.waited.inc_by(waited.as_secs_f64());
        self.durations.observe(took.as_secs_f64());
    }
}

/// The page `/metrics`, with its content type.
pub fn text() -> ([(HeaderName, &'static str); 1], String) {
    let mut registry = Registry::with_prefix("sweepgrid");
    let mut page = String::new();
    registry.register_collector(Box::new(series::Scrape::new(
        WATCHES.upgraded(),
        NAMESPACES.upgraded(),
        POOLS.upgraded(),
    )));
    if let Err(error) = prometheus_text::encode(&mut page, &registry) {
        tracing::warn!("the metrics cannot be written: {error}");
    }
    ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], page)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{BackendPoolStatus, PoolShare, SweepStatus, TaskCounts};

    /// Other tests of this process have meters too.
    fn lines(namespace: &str) -> Vec<String> {
        let label = format!("{{namespace=\"{namespace}\"");
        text().1.lines().filter(|line| line.contains(&label)).map(String::from).collect()
    }

    fn figures(sweeps: usize, pools: &[&str]) -> Option<Figures> {
        let pool = BackendPoolStatus::default();
        let sweep = SweepStatus {
            tasks: Some(TaskCounts { total: 2, running: 2, ..TaskCounts::default() }),
            pools: ["site", "misspelt"]
                .map(|name| PoolShare { name: name.into(), running: 2, ..PoolShare::default() })
                .into(),
            ..SweepStatus::default()
        };
        Some(Figures::new(vec![Some(&sweep); sweeps], pools.iter().map(|name| (*name, Some(&pool))), &[]))
    }

    #[test]
    fn a_thousand_sweeps_have_as_many_series_as_one() {
        let passes = Passes::new("many");
        passes.end(figures(1, &["site"]));
        let few = lines("many").len();
        passes.end(figures(1000, &["site"]));
        let page = lines("many");
        assert_eq!(page.len(), few);
        assert!(page.contains(&r#"sweepgrid_pool_tasks{namespace="many",pool="site",state="running"} 2000.0"#.into()));
        assert!(!page.concat().contains("misspelt"));
    }

    #[test]
    fn series_end_with_their_pool_their_namespace_or_the_lead() {
        let passes = Passes::new("ending");
        let _calls = Calls::new("ending", "site");
        passes.end(figures(1, &["site"]));
        assert!(lines("ending").concat().contains("sweepgrid_scheduler_call_duration_seconds_count"));
        passes.end(figures(1, &[]));
        assert!(!lines("ending").is_empty() && !lines("ending").concat().contains("site"));
        passes.end(None);
        assert_eq!(lines("ending"), [""; 0]);
        passes.end(figures(1, &["site"]));
        drop(passes);
        assert_eq!(lines("ending"), [""; 0]);
    }
}
