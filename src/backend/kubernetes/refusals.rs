//! Finds out why a Job has no pod. Only events say so: those of the Job, or of the Workload that Kueue makes for it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use kube::Api;
use kube::api::ListParams;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::listing::list;

const LIST_EVERY: Duration = Duration::from_secs(5);
const LONGEST_LABEL: usize = 63;

/// The name of each event's object, with the event's message, from the oldest to the newest.
type Messages = Vec<(String, String)>;

/// The events that one selector matches.
struct Events {
    fields: &'static str,
    last: Mutex<Option<(Instant, Messages)>>,
}

pub struct Refusals {
    api: Api<Event>,
    of_jobs: Events,
    of_workloads: Events,
}

impl Events {
    /// The newest message about an object whose name passes the test. If events cannot be listed there is none.
    async fn find(&self, api: &Api<Event>, test: impl Fn(&str) -> bool) -> Option<String> {
        let mut last = self.last.lock().await;
        if last.as_ref().is_none_or(|(at, _)| at.elapsed() >= LIST_EVERY) {
            let events = list(api, ListParams::default().fields(self.fields)).await.unwrap_or_default();
            let messages =
                events.iter().filter_map(|event| event.involved_object.name.clone().zip(event.message.clone()));
            *last = Some((Instant::now(), messages.collect()));
        }
        last.as_ref()?.1.iter().rfind(|(name, _)| test(name)).map(|(_, message)| message.clone())
    }
}

impl Refusals {
    pub fn new(api: Api<Event>) -> Self {
        let events = |fields| Events { fields, last: Mutex::default() };
        Self {
            api,
            of_jobs: events("reason=FailedCreate,involvedObject.kind=Job"),
            of_workloads: events("involvedObject.kind=Workload"),
        }
    }

    pub async fn of(&self, job: &str, is_suspended: bool) -> Option<String> {
        if !is_suspended {
            return self.of_jobs.find(&self.api, |name| name == job).await;
        }
        // Kueue names a Workload job-NAME-HASH, and may cut NAME short to keep that within the length of a label.
        let whole = format!("job-{job}");
        let is_its_workload = |name: &str| {
            let start = name.rsplit_once('-').map_or(name, |(start, _)| start);
            start == whole || (name.len() == LONGEST_LABEL && whole.starts_with(start))
        };
        self.of_workloads.find(&self.api, is_its_workload).await
    }
}
