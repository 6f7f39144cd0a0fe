//! Stores a step's outcomes in immutable segments, and merges the small segments.

use std::collections::HashSet;

use object_store::path::Path;

use super::objects::encode;
use super::{Error, NamespaceStore};
use crate::names::StepId;
use crate::record::Outcome;

/// A segment under this size is merged with others.
const SMALL_SEGMENT_BYTES: u64 = 256 << 10;
/// A merge takes no more segments once it has reached this size.
const MERGED_SEGMENT_BYTES: u64 = 4 << 20;
/// A listing that is made during a merge can miss both the old segments and the new one, so a reader makes two.
const LISTINGS: u32 = 2;

/// The segments of one step that have been read.
#[derive(Clone, Default)]
pub struct Segments(HashSet<Path>);

/// Reads every segment of a step, even while segments are being merged. An outcome may come twice.
pub struct Reader<'a> {
    store: &'a NamespaceStore,
    folder: Path,
    seen: HashSet<Path>,
    /// The segments in the latest listing.
    listed: HashSet<Path>,
    current: Option<Path>,
    queue: Vec<Path>,
    listings_left: u32,
}

impl Reader<'_> {
    /// Passes over these segments.
    pub fn after(self, Segments(seen): Segments) -> Self {
        Self { seen, ..self }
    }

    /// Whether the segment that was read last is among `segments`.
    pub fn has_just_read_one_of(&self, segments: &Segments) -> bool {
        self.current.as_ref().is_some_and(|path| segments.0.contains(path))
    }

    /// The segments that have been read or passed over, and are still there.
    pub fn finish(self) -> Segments {
        Segments(self.listed)
    }

    /// Reads the next segment. After a damaged segment, the next call goes on with the rest.
    pub async fn next(&mut self) -> Option<Result<Vec<Outcome>, Error>> {
        loop {
            while let Some(path) = self.queue.pop() {
                match self.store.objects.get(&path).await.transpose() {
                    // The segment has been merged since it was listed, so the merged one must be looked for.
                    None => self.listings_left = LISTINGS,
                    read => {
                        self.current = Some(path);
                        return read;
                    }
                }
            }
            self.listings_left = self.listings_left.checked_sub(1)?;
            let segments = match self.store.objects.list(&self.folder).await {
                Ok(segments) => segments,
                Err(error) => return Some(Err(error)),
            };
            self.listed = segments.iter().map(|segment| segment.location.clone()).collect();
            for segment in segments.into_iter().rev() {
                if self.seen.insert(segment.location.clone()) {
                    self.queue.push(segment.location);
                }
            }
        }
    }
}

impl NamespaceStore {
    pub fn outcomes(&self, step: &StepId) -> Reader<'_> {
        Reader {
            store: self,
            folder: self.path(&["sweeps", &step.to_string(), "outcomes"]),
            seen: HashSet::new(),
            listed: HashSet::new(),
            current: None,
            queue: Vec::new(),
            listings_left: LISTINGS,
        }
    }

    /// The segments that a step has now.
    pub async fn segments(&self, step: &StepId) -> Result<Segments, Error> {
        let listed = self.objects.list(&self.path(&["sweeps", &step.to_string(), "outcomes"])).await?;
        Ok(Segments(listed.into_iter().map(|segment| segment.location).collect()))
    }

    /// Stores outcomes as a new segment. A segment is named by its content, so a repeated write mends what a failed
    /// one left.
    pub async fn append(&self, step: &StepId, outcomes: &[Outcome]) -> Result<(), Error> {
        let folder = self.path(&["sweeps", &step.to_string(), "outcomes"]);
        let body = encode(&folder, outcomes)?;
        let first_ms = outcomes.first().map_or(0.0, |first| first.at.as_secs() * 1000.0);
        let name = format!("{first_ms:013.0}-{:.16}", blake3::hash(&body).to_hex().as_str());
        self.objects.create_or_repair(&folder.join(name), &body).await
    }

    /// Merges small segments. The old ones go only once the new one is stored, so a crash leaves copies at worst.
    pub async fn compact(&self, step: &StepId) -> Result<(), Error> {
        let mut merged = Vec::<Outcome>::new();
        let mut sources = Vec::new();
        let mut size = 0;
        for segment in self.objects.list(&self.path(&["sweeps", &step.to_string(), "outcomes"])).await? {
            if segment.size < SMALL_SEGMENT_BYTES
                && size < MERGED_SEGMENT_BYTES
                && let Ok(Some(outcomes)) = self.objects.get::<Vec<Outcome>>(&segment.location).await
            {
                merged.extend(outcomes);
                sources.push(segment.location);
                size += segment.size;
            }
        }
        if sources.len() > 1 {
            self.append(step, &merged).await?;
            for source in sources {
                self.objects.delete(&source).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::store::{Location, Store};

    async fn store_with_segments(dir: &tempfile::TempDir, count: u32) -> NamespaceStore {
        let store = Store::create(&Location::Directory(dir.path().into())).await.unwrap().namespace("ns");
        for attempt in 0..count {
            let outcome = json!({"task": "0", "attempt": attempt, "edition": 1, "verdict": "Lost", "pool": "p", "shard": "s", "job": 0, "at": attempt, "waited": 0, "ran": 0});
            store.append(&StepId::parse("s"), &[serde_json::from_str(&outcome.to_string()).unwrap()]).await.unwrap();
        }
        store
    }

    #[tokio::test]
    async fn a_reader_misses_nothing_when_segments_are_merged_under_it() {
        let dir = tempfile::tempdir().unwrap();
        let store = store_with_segments(&dir, 5).await;
        let mut reader = store.outcomes(&StepId::parse("s"));
        let mut seen = reader.next().await.unwrap().unwrap();
        store.compact(&StepId::parse("s")).await.unwrap();
        while let Some(segment) = reader.next().await {
            seen.extend(segment.unwrap());
        }
        assert_eq!(seen.iter().map(|outcome| outcome.attempt).collect::<Vec<_>>(), [0, 0, 1, 2, 3, 4]);
        assert_eq!(store.objects.list(&store.path(&["sweeps"])).await.unwrap().len(), 1);
    }

    #[tokio::test]
    async fn a_damaged_segment_is_reported_kept_and_hides_no_other() {
        let dir = tempfile::tempdir().unwrap();
        let store = store_with_segments(&dir, 3).await;
        let first = dir.path().join(store.objects.list(&store.path(&["sweeps"])).await.unwrap()[0].location.as_ref());
        std::fs::write(&first, "torn").unwrap();
        store.compact(&StepId::parse("s")).await.unwrap();
        let mut reader = store.outcomes(&StepId::parse("s"));
        assert!(matches!(reader.next().await, Some(Err(Error::Damaged { .. }))));
        assert_eq!(reader.next().await.unwrap().unwrap().len(), 2);
        assert_eq!(std::fs::read(first).unwrap(), b"torn");
    }
}
