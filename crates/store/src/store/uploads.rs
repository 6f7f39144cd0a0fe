//! Stores uploads as chunks that are named by their hashes, so an interrupted upload resumes with the chunks it lacks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::ByteString;
use object_store::PutMode;
use object_store::path::Path;

use super::{Error, NamespaceStore};
use crate::api::SweepSpec;
use crate::names::StepId;
use crate::space::{Digest, Inputs, Item, Part, Upload, snapshot_version, table_uploads};
use crate::wire::layout::FOLDER_ITEM;

/// How many small files are read at once. A piece has at most two whole chunks, so this costs little memory.
const READS_AT_ONCE: usize = 16;
pub(super) const SNAPSHOTS: &str = "snapshots";
/// How many earlier snapshots a site is asked for, and the size of an item below which it is simply sent.
const VERSIONS_TRIED: usize = 4;
const SMALL_ITEM: u64 = 256 << 10;

impl NamespaceStore {
    /// All snapshots share one folder of chunks, so a new version costs only what has changed.
    fn chunk_folder(&self, upload: &str) -> Path {
        match snapshot_version(upload) {
            Some(_) => self.path(&[SNAPSHOTS, "chunks"]),
            None => self.path(&["uploads", upload, "chunks"]),
        }
    }

    fn chunk_path(&self, upload: &str, digest: &str) -> Path {
        self.chunk_folder(upload).join(digest)
    }

    fn manifest_path(&self, upload: &str) -> Path {
        match snapshot_version(upload) {
            Some(_) => self.path(&[SNAPSHOTS, "manifests", upload]),
            None => self.path(&["uploads", upload, "manifest"]),
        }
    }

    async fn upload(&self, name: &str) -> Result<Option<Upload>, Error> {
        self.objects.get(&self.manifest_path(name)).await
    }

    /// The same path as `item` in the latest other snapshots, if it is of a snapshot and large enough to matter.
    pub async fn other_versions(&self, item: &Item) -> Result<Vec<Arc<Item>>, Error> {
        if snapshot_version(&item.upload).is_none() || !item.name.starts_with(FOLDER_ITEM) || item.size < SMALL_ITEM {
            return Ok(Vec::new());
        }
        let mut manifests = self.objects.list(&self.path(&[SNAPSHOTS, "manifests"])).await?;
        manifests.sort_by_key(|manifest| Reverse(manifest.last_modified));
        let names = manifests.iter().filter_map(|manifest| manifest.location.filename());
        let mut versions = Vec::new();
        for name in names.filter(|name| *name != item.upload).take(VERSIONS_TRIED) {
            let upload = self.upload(name).await.ok().flatten();
            versions.extend(upload.and_then(|upload| upload.item(name, &item.path, None).ok()).map(Arc::new));
        }
        Ok(versions)
    }

    /// Reads these uploads. Those that do not exist are left out.
    pub async fn uploads(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, Arc<Upload>>, Error> {
        let mut found = BTreeMap::new();
        for name in names {
            if let Some(upload) = self.upload(name).await? {
                found.insert(name.clone(), Arc::new(upload));
            }
        }
        Ok(found)
    }

    /// Adds a Sweep's stored tables to its inputs. What the inputs have already stays, and what the store lacks is left
    /// out.
    pub async fn add_tables(&self, spec: &SweepSpec, inputs: &mut Inputs) -> Result<(), Error> {
        self.add_uploads(table_uploads(spec), inputs).await?;
        for (name, item) in inputs.unread_tables(spec) {
            let mut bytes = Vec::new();
            while (bytes.len() as u64) < item.size {
                bytes.extend(self.piece(&item, bytes.len() as u64).await?);
            }
            inputs.tables.insert(name, ByteString(bytes));
        }
        Ok(())
    }

    /// Adds those of these uploads that the inputs lack.
    pub(super) async fn add_uploads(&self, mut names: BTreeSet<String>, inputs: &mut Inputs) -> Result<(), Error> {
        names.retain(|name| !inputs.uploads.contains_key(name));
        inputs.uploads.extend(self.uploads(&names).await?);
        Ok(())
    }

    /// The digests of the chunks that are stored for an upload.
    pub async fn chunks(&self, upload: &str) -> Result<BTreeSet<Digest>, Error> {
        let all = self.objects.list(&self.chunk_folder(upload)).await?;
        Ok(all.iter().filter_map(|chunk| chunk.location.filename()).map(String::from).collect())
    }

    pub async fn put_chunk(&self, upload: &str, bytes: &[u8]) -> Result<(), Error> {
        self.objects.put_bytes(&self.chunk_path(upload, &blake3::hash(bytes).to_hex()), bytes, PutMode::Overwrite).await
    }

    /// Completes an upload whose chunks have been put, and removes the chunks that only its earlier content had.
    pub async fn commit_upload(&self, name: &str, upload: &Upload) -> Result<(), Error> {
        let stored = self.chunks(name).await?;
        let used: BTreeSet<_> = upload.files.iter().flat_map(|file| file.chunks.iter().cloned()).collect();
        if let Some(missing) = used.difference(&stored).next() {
            return Err(Error::Missing(self.chunk_path(name, missing)));
        }
        self.objects.replace(&self.manifest_path(name), upload).await?;
        for unused in stored.difference(&used).filter(|_| snapshot_version(name).is_none()) {
            self.objects.delete(&self.chunk_path(name, unused)).await?;
        }
        Ok(())
    }

    /// Deletes an upload, starting with its manifest. Returns whether there was anything to delete.
    pub async fn delete_upload(&self, name: &str) -> Result<bool, Error> {
        if snapshot_version(name).is_some() {
            let found = self.objects.has(&self.manifest_path(name)).await?;
            return self.objects.delete(&self.manifest_path(name)).await.map(|()| found);
        }
        let found = !self.objects.list(&self.path(&["uploads", name])).await?.is_empty();
        self.delete_folder(&["uploads", name]).await?;
        Ok(found)
    }

    async fn part(&self, upload: &str, part: Part<'_>) -> Result<Vec<u8>, Error> {
        let (path, range) = match part {
            Part::Header(bytes) => return Ok(bytes),
            Part::Chunk(digest, range) => (self.chunk_path(upload, digest), range),
        };
        let chunk = self.objects.get_bytes(&path).await?.filter(|chunk| chunk.len() == range.end);
        chunk.map(|chunk| chunk[range].to_vec()).ok_or(Error::Missing(path))
    }

    /// Reads a few megabytes of an item's stream, from `offset` on.
    pub async fn piece(&self, item: &Item, offset: u64) -> Result<Vec<u8>, Error> {
        if let Some((head, spans)) = &item.handed {
            return self.handed_piece(&StepId::parse(&item.upload), head, spans, offset).await;
        }
        self.parts(item, item.piece(offset)).await
    }

    /// Reads parts of the stream of an item that comes from an upload.
    pub async fn parts(&self, item: &Item, parts: Vec<Part<'_>>) -> Result<Vec<u8>, Error> {
        let parts: Vec<_> = parts.into_iter().map(|part| self.part(&item.upload, part)).collect();
        stream::iter(parts).buffered(READS_AT_ONCE).try_concat().await
    }
}
