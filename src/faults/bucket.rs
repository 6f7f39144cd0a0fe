//! Simulates the object store, with torn writes, a full disk, outages and corrupted objects.

use std::collections::BTreeMap;
use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::world::{Call, Caller, Safeguard, State};
use crate::names::{StepId, SweepName};
use crate::record::Outcome;

#[derive(Default)]
pub struct Bucket {
    pub objects: BTreeMap<Path, Bytes>,
    /// The damaged objects, each with its backup if it was ever whole.
    damaged: BTreeMap<Path, Option<Bytes>>,
    /// The last intent that was written.
    pub last_intent: Option<(Path, Bytes)>,
    pub down_until: f64,
    pub full_until: f64,
}

/// The kind of an object that belongs to a Sweep, and that Sweep.
fn owner(path: &Path) -> Option<(&str, SweepName)> {
    match path.as_ref().split('/').skip(2).collect::<Vec<_>>()[..] {
        // Damage to these objects holds up nothing, and is not restored from a backup.
        ["sweeps", _, "outputs" | "damaged", ..] => None,
        ["sweeps", sweep, kind, ..] | [kind @ ("intents" | "feeds"), sweep, ..] => {
            Some((kind, StepId::parse(sweep).sweep().clone()))
        }
        _ => None,
    }
}

impl Bucket {
    /// Whether an object of this Sweep is damaged.
    pub fn has_damage(&self, sweep: &SweepName) -> bool {
        self.damaged.keys().filter_map(owner).any(|(_, owner)| owner == *sweep)
    }

    /// Does what the store's error tells a user to do: restores each damaged object from a backup, or removes it.
    pub fn repair(&mut self) {
        for (path, backup) in std::mem::take(&mut self.damaged) {
            self.objects.remove(&path);
            if let Some(backup) = backup {
                self.objects.insert(path, backup);
            }
        }
    }
}

impl State {
    /// Stores only a random first part of `bytes`.
    fn damage(&mut self, path: Path, bytes: &Bytes, backup: Option<Bytes>) {
        self.checker().log(format_args!("{path} is damaged"));
        self.bucket.objects.insert(path.clone(), bytes.slice(..self.random.usize(..bytes.len())));
        self.bucket.damaged.entry(path).or_insert(backup);
    }

    /// Damages one object of a Sweep.
    pub fn corrupt_object(&mut self) {
        let is_intact = |path: &Path| owner(path).is_some() && !self.bucket.damaged.contains_key(path);
        let owned: Vec<_> = self.bucket.objects.clone().into_iter().filter(|(path, _)| is_intact(path)).collect();
        if let Some((path, bytes)) = self.random.choice(owned) {
            self.damage(path, &bytes, Some(bytes.clone()));
        }
    }

    fn get(&mut self, path: &Path) -> Option<Bytes> {
        if self.bucket.damaged.contains_key(path)
            && let Some(("intents" | "feeds", sweep)) = owner(path)
        {
            self.checker().note_unreadable_intent(sweep);
        }
        self.bucket.objects.get(path).cloned()
    }

    fn put(&mut self, path: Path, bytes: Bytes, mode: &PutMode) -> Result<()> {
        let kind = owner(&path).map_or("", |(kind, _)| kind);
        if self.now < self.bucket.full_until {
            return Err(failure("no space is left"));
        }
        if *mode == PutMode::Create && self.bucket.objects.contains_key(&path) {
            return Err(Error::AlreadyExists { path: path.to_string(), source: "it is there".into() });
        }
        if *mode == PutMode::Create && self.chance(self.fault_rates.torn_writes) {
            self.damage(path, &bytes, None);
            return Err(failure("the write was cut short"));
        }
        if self.disabled == Some(Safeguard::Intent) && matches!(kind, "intents" | "feeds") {
            return Ok(());
        }
        if kind == "intents" {
            self.bucket.last_intent = Some((path.clone(), bytes.clone()));
        } else if kind == "outcomes" {
            let body = bytes.splitn(2, |byte| *byte == b'\n').last().unwrap();
            for outcome in serde_json::from_slice::<Vec<Outcome>>(body).unwrap() {
                self.checker().stored(&outcome);
            }
        }
        self.bucket.damaged.remove(&path);
        self.bucket.objects.insert(path, bytes);
        Ok(())
    }
}

fn failure(why: &str) -> Error {
    Error::Generic { store: "simulated", source: why.into() }
}

fn meta(location: &Path, bytes: &Bytes) -> ObjectMeta {
    let size = bytes.len() as u64;
    ObjectMeta { location: location.clone(), last_modified: Default::default(), size, e_tag: None, version: None }
}

/// One operator process's connection to the bucket.
#[derive(Clone)]
pub struct BucketClient(pub Caller);

impl BucketClient {
    async fn call<T: Send + 'static>(
        &self,
        call: Call,
        verb: &str,
        path: &Path,
        effect: impl FnOnce(&mut State, Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let what = format!("{verb} {path}");
        let path = path.clone();
        let effect = |state: &mut State| {
            if state.now < state.bucket.down_until { Err(failure("it is away")) } else { effect(state, path) }
        };
        self.0.call(call, what, effect).await.map_err(|_| failure("it did not answer"))?
    }

    async fn list_below(self, prefix: Path) -> Result<Vec<ObjectMeta>> {
        let list = |state: &mut State, prefix: Path| {
            let below =
                state.bucket.objects.iter().filter(|(path, _)| path.prefix_matches(&prefix) && **path != prefix);
            Ok(below.map(|(path, bytes)| meta(path, bytes)).collect())
        };
        self.call(Call::Read, "list", &prefix, list).await
    }
}

impl fmt::Debug for BucketClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("simulated")
    }
}

impl fmt::Display for BucketClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for BucketClient {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.call(Call::Write, "put", path, move |state, path| state.put(path, payload.into(), &options.mode)).await?;
        Ok(PutResult { e_tag: None, version: None, extensions: Default::default() })
    }

    async fn get_opts(&self, path: &Path, _: GetOptions) -> Result<GetResult> {
        let found = self.call(Call::Read, "get", path, |state, path| Ok(state.get(&path))).await?;
        let bytes =
            found.ok_or_else(|| Error::NotFound { path: path.to_string(), source: "it is not there".into() })?;
        let meta = meta(path, &bytes);
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult {
            payload,
            range: 0..meta.size,
            meta,
            attributes: Default::default(),
            extensions: Default::default(),
        })
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let client = self.clone();
        let remove = |state: &mut State, path: Path| {
            state.bucket.objects.remove(&path);
            state.bucket.damaged.remove(&path);
            Ok(path)
        };
        let delete = move |path| {
            let client = client.clone();
            async move { client.call(Call::Write, "delete", &path, remove).await }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let all = stream::once(self.clone().list_below(prefix.cloned().unwrap_or_default()));
        all.map_ok(|all| stream::iter(all).map(Ok)).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let prefix = prefix.cloned().unwrap_or_default();
        let folder = |object: ObjectMeta| object.location.parts().take(prefix.parts().count() + 1).collect();
        let mut common_prefixes: Vec<Path> =
            self.clone().list_below(prefix.clone()).await?.into_iter().map(folder).collect();
        common_prefixes.dedup();
        Ok(ListResult { common_prefixes, objects: Vec::new(), extensions: Default::default() })
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("the store writes each object whole")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("the store copies nothing")
    }
}
