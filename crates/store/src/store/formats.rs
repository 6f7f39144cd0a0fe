//! Tests on the stores that releases have left: every object opens, and no mutation of one makes a reader panic.

use std::collections::BTreeSet;

use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use super::{Error, Expansion, Holder, NamespaceStore, Store, envelope};
use crate::engine::Engine;
use crate::fuzz;
use crate::names::SweepName;
use crate::results::{Live, Table, report};
use crate::time::Time;

async fn store(objects: impl IntoIterator<Item = (String, Vec<u8>)>) -> Store {
    let memory = InMemory::new();
    for (path, bytes) in objects {
        memory.put(&path.into(), bytes.into()).await.unwrap();
    }
    Store::on(memory)
}

/// Reads all that a restart and the commands would read. Returns the number of rows of all Sweeps.
async fn read_all(store: &NamespaceStore) -> Result<usize, Error> {
    let found = store.in_flight().await?;
    let mut engine = Engine::new(0);
    let mut rows = 0;
    for (intent, feeds) in found.intents {
        engine.restore_shard(intent, feeds, Time::from_secs(2e9));
    }
    for (pool, fleet) in found.fleets {
        engine.restore_fleet(pool.into(), fleet, Time::from_secs(2e9));
    }
    engine.advance(Time::from_secs(2e9));
    for sweep in store.objects.folders(&store.path(&["sweeps"])).await? {
        let table = async || Table::read(store, &sweep.as_str().into(), None, None, Live::default()).await;
        if let Some((one, other)) = table().await?.zip(table().await?) {
            rows += one.into_rows().collect::<Result<Vec<_>, _>>()?.len();
            report::Report::of_table(store, &sweep.as_str().into(), other).await?.write(None).await?;
        }
    }
    Ok(rows)
}

#[tokio::test]
async fn what_each_format_stored_of_workers_and_pods_opens_whole() {
    for format in [1, 2] {
        assert_workers_and_pods_open(format).await;
    }
}

async fn assert_workers_and_pods_open(format: u32) {
    let store = store(fuzz::fixture_of(format, "store")).await.namespace("others");
    let found = store.in_flight().await.unwrap();
    assert_eq!(
        [found.sites.len(), found.intents.len(), found.clouds.len(), found.fleets.len(), found.models.len()],
        [2, 2, 1, 1, 2]
    );
    let (pods, _) = found.intents.iter().find(|(intent, _)| &*intent.pool == "node").unwrap();
    assert_eq!(store.relayed(&pods.shard).await.unwrap().unwrap().packs.len(), 1);
    assert!(matches!(store.holders(&pods.shard).await.unwrap()[&0], Holder::Pod { .. }));
    assert_eq!(read_all(&store).await.unwrap(), 2);
}

#[tokio::test]
async fn a_feed_with_another_number_than_its_name_makes_its_intent_unreadable() {
    let objects = fuzz::fixture("store");
    let (path, _) = objects.iter().find(|(path, _)| path.contains("/feeds/")).unwrap().clone();
    let feed = envelope::seal(br#"{"number":4294967295,"at":0,"packs":[]}"#);
    let store = store(objects.into_iter().chain([(path.clone(), feed)])).await;
    let found = store.namespace(path.split('/').nth(1).unwrap()).in_flight().await.unwrap();
    assert_eq!(found.unreadable.values().filter(|(_, why)| why.contains("another feed than")).count(), 1);
}

#[test]
fn a_fuzzed_object_with_a_right_checksum_is_read_or_called_damaged() {
    let (objects, runtime) = (fuzz::fixture("store"), tokio::runtime::Builder::new_current_thread().build().unwrap());
    // A number in a definition could ask for ten million keys.
    let open = |(path, bytes): &(String, Vec<u8>)| {
        Some((path.clone(), envelope::open(&path.as_str().into(), bytes).ok()?.to_vec()))
    };
    let mutable = objects.iter().filter(|(path, _)| path.starts_with("namespaces/") && !path.ends_with("definition"));
    let (paths, bodies): (Vec<_>, Vec<_>) = mutable.filter_map(open).unzip();
    fuzz::each(&bodies, 20, |body, sample| {
        runtime.block_on(async {
            let store = store(objects.iter().cloned().chain([(paths[sample].clone(), envelope::seal(body))])).await;
            let read = read_all(&store.namespace(paths[sample].split('/').nth(1).unwrap())).await;
            assert!(matches!(read, Ok(_) | Err(Error::Damaged { .. })), "{read:?}");
        });
    });
}

/// With no valid spec, an operator follows the jobs in flight by the stored definition, and judges their outcomes by
/// its tasks and editions.
#[tokio::test]
async fn a_migrated_definition_expands_to_the_very_tasks_and_editions_that_were_stored() {
    let store = store(fuzz::fixture("../1-refused/store")).await.namespace("default");
    for sweep in ["spec", "tables", "written"].map(SweepName::from) {
        let stored = store.definition(&sweep).await.unwrap().unwrap();
        let uploads = &mut BTreeSet::new();
        let expansion = Expansion { records: &store, sweep: &sweep, earlier: Some(&stored), read_all: false, uploads };
        let expanded = expansion.run(stored.clone()).await.unwrap().unwrap();
        assert!(stored.migrated_from.is_some());
        assert_eq!((expanded.graph.flaw, expanded.definition), (None, stored));
    }
}

#[tokio::test]
async fn a_spec_that_needs_no_migration_stays_as_it_was_written() {
    let store = store(fuzz::fixture("store")).await.namespace("formats");
    for sweep in ["plain", "flow"].map(SweepName::from) {
        assert_eq!(store.definition(&sweep).await.unwrap().unwrap().migrated_from, None);
    }
}
