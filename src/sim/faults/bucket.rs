//! The objects of the store. Writes tear, the disk fills, the service goes away, and bytes rot.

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

use super::world::{Call, Caller, Cut, State};
use crate::names::{StepId, SweepName};

#[derive(Default)]
pub struct Bucket {
    pub objects: BTreeMap<Path, Bytes>,
    /// What is not as it was written, each with its backup if it was ever whole.
    damaged: BTreeMap<Path, Option<Bytes>>,
    /// The last intent that was written.
    pub last_intent: Option<(Path, Bytes)>,
    pub away_until: f64,
    pub full_until: f64,
}

/// The kind of an object that belongs to a Sweep, and that Sweep.
fn owner(path: &Path) -> Option<(&str, SweepName)> {
    match path.as_ref().split('/').skip(2).collect::<Vec<_>>()[..] {
        // Damage to these holds up nothing, and is not mended from a backup.
        ["sweeps", _, "outputs" | "damaged", ..] => None,
        ["sweeps", sweep, kind, ..] | [kind @ ("intents" | "feeds"), sweep, ..] => {
            Some((kind, StepId::parse(sweep).sweep().clone()))
        }
        _ => None,
    }
}

impl Bucket {
    /// Whether an object of this Sweep is damaged.
    pub fn hurts(&self, sweep: &SweepName) -> bool {
        self.damaged.keys().filter_map(owner).any(|(_, owner)| owner == *sweep)
    }

    /// As the error says to: from a backup, or by removing it.
    pub fn mend(&mut self) {
        for (path, backup) in std::mem::take(&mut self.damaged) {
            self.objects.remove(&path);
            self.objects.extend(backup.map(|backup| (path, backup)));
        }
    }
}

impl State {
    fn damage(&mut self, path: Path, bytes: &Bytes, backup: Option<Bytes>) {
        self.judge().say(format_args!("{path} is damaged"));
        self.bucket.objects.insert(path.clone(), bytes.slice(..self.dice.usize(..bytes.len())));
        self.bucket.damaged.entry(path).or_insert(backup);
    }

    /// Damages one object of a Sweep.
    pub fn rot(&mut self) {
        let sound = |path: &Path| owner(path).is_some() && !self.bucket.damaged.contains_key(path);
        let owned: Vec<_> = self.bucket.objects.clone().into_iter().filter(|(path, _)| sound(path)).collect();
        if let Some((path, bytes)) = self.dice.choice(owned) {
            self.damage(path, &bytes, Some(bytes.clone()));
        }
    }

    fn get(&mut self, path: &Path) -> Option<Bytes> {
        if let Some(("intents" | "feeds", sweep)) = owner(path).filter(|_| self.bucket.damaged.contains_key(path)) {
            self.judge().blind_to(sweep);
        }
        self.bucket.objects.get(path).cloned()
    }

    fn put(&mut self, path: Path, bytes: Bytes, mode: &PutMode) -> Result<()> {
        let kind = owner(&path).map_or("", |(kind, _)| kind);
        if self.now < self.bucket.full_until {
            return Err(failure("no space is left"));
        } else if *mode == PutMode::Create && self.bucket.objects.contains_key(&path) {
            return Err(Error::AlreadyExists { path: path.to_string(), source: "it is there".into() });
        } else if *mode == PutMode::Create && self.chance(self.weather.torn) {
            self.damage(path, &bytes, None);
            return Err(failure("the write was cut short"));
        } else if self.cut == Some(Cut::Intent) && matches!(kind, "intents" | "feeds") {
            return Ok(());
        } else if kind == "intents" {
            self.bucket.last_intent = Some((path.clone(), bytes.clone()));
        } else if kind == "outcomes" {
            let body = bytes.splitn(2, |byte| *byte == b'\n').last().unwrap();
            serde_json::from_slice::<Vec<_>>(body).unwrap().iter().for_each(|outcome| self.judge().stored(outcome));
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
    let (location, size) = (location.clone(), bytes.len() as u64);
    ObjectMeta { location, last_modified: Default::default(), size, e_tag: None, version: None }
}

#[derive(Clone)]
pub struct Client(pub Caller);

impl Client {
    async fn ask<T: Send + 'static>(
        &self,
        (call, verb): (Call, &str),
        path: &Path,
        effect: impl FnOnce(&mut State, Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (what, path) = (format!("{verb} {path}"), path.clone());
        let effect = |state: &mut State| {
            if state.now < state.bucket.away_until { Err(failure("it is away")) } else { effect(state, path) }
        };
        self.0.call(call, what, effect).await.map_err(|_| failure("it did not answer"))?
    }

    async fn below(self, prefix: Path) -> Result<Vec<ObjectMeta>> {
        let list = |state: &mut State, prefix: Path| {
            let below =
                state.bucket.objects.iter().filter(|(path, _)| path.prefix_matches(&prefix) && **path != prefix);
            Ok(below.map(|(path, bytes)| meta(path, bytes)).collect())
        };
        self.ask((Call::Read, "list"), &prefix, list).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("simulated")
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for Client {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.ask((Call::Write, "put"), path, move |state, path| state.put(path, payload.into(), &options.mode)).await?;
        Ok(PutResult { e_tag: None, version: None, extensions: Default::default() })
    }

    async fn get_opts(&self, path: &Path, _: GetOptions) -> Result<GetResult> {
        let found = self.ask((Call::Read, "get"), path, |state, path| Ok(state.get(&path))).await?;
        let bytes =
            found.ok_or_else(|| Error::NotFound { path: path.to_string(), source: "it is not there".into() })?;
        let (meta, (attributes, extensions)) = (meta(path, &bytes), Default::default());
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult { payload, range: 0..meta.size, meta, attributes, extensions })
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let (client, remove) = (self.clone(), |state: &mut State, path: Path| {
            state.bucket.objects.remove(&path);
            state.bucket.damaged.remove(&path);
            Ok(path)
        });
        let delete = move |path| {
            let client = client.clone();
            async move { client.ask((Call::Write, "delete"), &path, remove).await }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let all = stream::once(self.clone().below(prefix.cloned().unwrap_or_default()));
        all.map_ok(|all| stream::iter(all).map(Ok)).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let prefix = prefix.cloned().unwrap_or_default();
        let folder = |object: ObjectMeta| object.location.parts().take(prefix.parts().count() + 1).collect();
        let mut common_prefixes: Vec<Path> =
            self.clone().below(prefix.clone()).await?.into_iter().map(folder).collect();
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
