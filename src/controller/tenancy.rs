//! Serves one name of a namespace through all the namespaces that have it, each with its own part of the store.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace as NamespaceObject;
use kube::{Api, Client, ResourceExt};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Operator;
use super::cache::Cluster;
use super::namespace::Namespace;
use crate::dispatch;
use crate::server::Served;
use crate::store::{self, Admission, Tenant};

const DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(5);
/// The pause before a namespace whose loop has panicked is served again.
const PANIC_PAUSE: Duration = Duration::from_secs(30);

/// The namespace that a loop works for.
pub struct Tenancy {
    /// `None` if there is no such namespace, and the loop only cleans up after one.
    pub uid: Option<String>,
    /// What each Sweep's status says about the data of an earlier namespace.
    pub note: Option<String>,
}

/// Why a namespace is not served.
pub enum Refusal {
    /// An administrator has to decide on earlier data, as this message says. Nothing of the namespace is in flight.
    Undecided(String),
    /// The operator lacks a right, or cannot use the store.
    Failed(String),
    Unanswered(String),
}

impl From<store::Error> for Refusal {
    fn from(error: store::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Returns `None` if there is no such namespace.
pub async fn uid_of(client: &Client, name: &str) -> kube::Result<Option<String>> {
    Ok(Api::<NamespaceObject>::all(client.clone()).get_metadata_opt(name).await?.and_then(|found| found.uid()))
}

async fn read_uid(client: &Client, name: &str) -> Result<Option<String>, Refusal> {
    match timeout(DEADLINE, uid_of(client, name)).await {
        Ok(Ok(uid)) => Ok(uid),
        Ok(Err(kube::Error::Api(status))) if status.code == 403 => Err(Refusal::Failed(format!(
            "the operator cannot tell this namespace from an earlier one of its name; let it get the Namespace {name}"
        ))),
        Ok(Err(error)) => Err(Refusal::Unanswered(error.to_string())),
        Err(_) => Err(Refusal::Unanswered("the API server did not answer".into())),
    }
}

fn undecided(name: &str, Tenant { uid, cluster }: &Tenant) -> String {
    let all = cluster.as_ref().map(|id| format!(" The id {id} stands for all namespaces of that cluster."));
    format!(
        "the store has the data of an earlier namespace {name}, perhaps from a backup, so nothing runs until an \
         administrator decides. To give this namespace that data, add {uid} to the chart's value store.restore (the \
         operator's --restore). To start without it, add that id to store.setAside (--set-aside).{}",
        all.unwrap_or_default()
    )
}

fn earlier_data_note(name: &str, id: &str) -> String {
    format!(
        "the store keeps the results and uploads of a deleted namespace {name} apart from this one's. If they are \
         yours, an administrator adds {id} to the chart's value store.restore (the operator's --restore), and otherwise \
         to store.setAside (--set-aside)"
    )
}

async fn admit(operator: &Operator, name: &str) -> Result<Tenancy, Refusal> {
    let Operator { client, context, decisions, home, .. } = operator;
    let Some(uid) = read_uid(client, name).await? else {
        context.store.note_absent(name).await?;
        return Ok(Tenancy { uid: None, note: None });
    };
    let cluster = match read_uid(client, home).await {
        Err(Refusal::Failed(_)) => None,
        read => read?,
    };
    match context.store.admit(name, &Tenant { uid: uid.clone(), cluster }, decisions).await? {
        Admission::Admitted { earlier } => {
            Ok(Tenancy { uid: Some(uid), note: earlier.map(|id| earlier_data_note(name, &id)) })
        }
        Admission::Undecided(earlier) => Err(Refusal::Undecided(undecided(name, &earlier))),
    }
}

/// Returns once the namespace has its part of the store. Until then its objects say what they wait for.
async fn await_admission(operator: &Operator, namespace: &mut Namespace, name: &str, wake: &Notify) -> Tenancy {
    let mut said = String::new();
    loop {
        let refusal = match admit(operator, name).await {
            Ok(tenancy) => return tenancy,
            Err(refusal) => refusal,
        };
        let (Refusal::Undecided(why) | Refusal::Failed(why) | Refusal::Unanswered(why)) = &refusal;
        if *why != said {
            tracing::warn!(namespace = name, "{why}");
            said.clone_from(why);
        }
        if !matches!(refusal, Refusal::Unanswered(_)) {
            operator.server.namespaces.close(name);
            namespace.refuse(why, matches!(refusal, Refusal::Undecided(_))).await;
        }
        if matches!(refusal, Refusal::Undecided(_)) {
            // A decision comes with a restart, so only a change of the namespace can alter anything.
            namespace.await_change(wake).await;
        } else {
            sleep(RETRY).await;
        }
    }
}

/// Never returns. A fault in one namespace, even a panic, holds up no other.
pub async fn serve(operator: Arc<Operator>, cluster: Arc<Cluster>, name: String, wake: Arc<Notify>) {
    loop {
        let mut namespace = Namespace::new(&name, Arc::clone(&operator), Arc::clone(&cluster));
        let tenancy = await_admission(&operator, &mut namespace, &name, &wake).await;
        if let Some(note) = &tenancy.note {
            tracing::warn!(namespace = name, "{note}");
        }
        let (handle, dispatch) = dispatch::start(operator.context.clone(), &name);
        match tenancy.uid.clone() {
            Some(uid) => {
                let served =
                    Served { uid, store: operator.context.store.namespace(&name), queries: handle.queries.clone() };
                operator.server.namespaces.serve(&name, served);
            }
            None => operator.server.namespaces.close(&name),
        }
        let mut tasks = JoinSet::new();
        tasks.spawn(dispatch);
        tasks.spawn(namespace.run(tenancy, handle, Arc::clone(&wake)));
        let first = tasks.join_next().await;
        operator.server.namespaces.opening(&name);
        // Either task ends the other, and either may be the first to be seen.
        let second = tasks.join_next().await;
        if let Some(panic) = first.into_iter().chain(second).find_map(Result::err) {
            tracing::error!(namespace = name, "the namespace is served again shortly, since its {panic}");
            sleep(PANIC_PAUSE).await;
        }
    }
}
