//! `sweepgrid upload`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use indicatif::HumanBytes;
use serde_json::json;

use super::meter::Meter;
use super::operator_client::NamespaceClient;
use super::output::{Style, report_outcome};
use super::{BadInput, store_args};
use crate::space::{Digest, StoredFile, Upload, check_upload_name, snapshot_version};
use crate::store::{NamespaceStore, Store};
use crate::text::counted;
use crate::wire::archive::CHUNK;

pub const MOST_FILES: usize = 200_000;
const CHUNKS_AT_ONCE: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// The name that a task gives in `files[].stored` to use this upload. An existing upload of this name is replaced.
    name: String,
    /// The file or folder to upload. Symbolic links are followed.
    #[arg(required_unless_present = "delete")]
    path: Option<PathBuf>,
    /// Remove the upload from the store.
    #[arg(long, conflicts_with = "path")]
    delete: bool,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    store_args: store_args::Args,
}

/// Where uploads are written: directly to a store, or through an operator.
pub enum Destination {
    Store(NamespaceStore),
    Operator(Box<NamespaceClient>),
}

impl Destination {
    /// Lists the chunks that the store already has of an upload.
    pub async fn chunks(&self, name: &str) -> anyhow::Result<BTreeSet<Digest>> {
        match self {
            Self::Store(store) => Ok(store.chunks(name).await?),
            Self::Operator(operator) => operator.get(&format!("/uploads/{name}/chunks")).await,
        }
    }

    async fn put(&self, name: &str, chunk: Vec<u8>) -> anyhow::Result<u64> {
        let size = chunk.len() as u64;
        match self {
            Self::Store(store) => store.put_chunk(name, &chunk).await?,
            Self::Operator(operator) => drop(operator.post(&format!("/uploads/{name}/chunks"), chunk).await?),
        }
        Ok(size)
    }

    pub async fn commit(&self, name: &str, upload: &Upload) -> anyhow::Result<()> {
        match self {
            Self::Store(store) => Ok(store.commit_upload(name, upload).await?),
            Self::Operator(operator) => {
                operator.post(&format!("/uploads/{name}/commit"), serde_json::to_vec(upload)?).await.map(drop)
            }
        }
    }

    async fn delete(&self, name: &str) -> anyhow::Result<bool> {
        match self {
            Self::Store(store) => Ok(store.delete_upload(name).await?),
            Self::Operator(operator) => {
                Ok(operator.post(&format!("/uploads/{name}/delete"), Vec::new()).await? == "true")
            }
        }
    }
}

/// Lists the files to upload, each with its local path. Their lists of chunks are still empty.
fn files(root: &Path) -> Result<Vec<(StoredFile, PathBuf)>, String> {
    let mut files = Vec::new();
    // A folder may well hold the store of `run` itself.
    let walk = walkdir::WalkDir::new(root).follow_links(true).into_iter();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || entry.file_name() != ".sweepgrid") {
        let entry = entry.map_err(|error| error.to_string())?;
        let metadata = entry.metadata().map_err(|error| error.to_string())?;
        let shown = entry.path().display();
        let relative = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
        let path = relative.ok_or_else(|| format!("{shown}: its name is not UTF-8; rename it"))?.into();
        if metadata.is_file() {
            File::open(entry.path()).map_err(|error| format!("{shown}: {error}"))?;
            let executable = metadata.permissions().mode() & 0o100 != 0;
            files.push((StoredFile { path, size: metadata.len(), executable, chunks: Vec::new() }, entry.into_path()));
        } else if !metadata.is_dir() {
            return Err(format!("{shown}: is neither a file nor a folder"));
        }
        if files.len() > MOST_FILES {
            return Err(format!("{}: has over {MOST_FILES} files; upload an archive of them", root.display()));
        }
    }
    files.sort_by(|a, b| a.0.path.cmp(&b.0.path));
    if files.is_empty() {
        return Err(format!("{}: holds no file", root.display()));
    }
    Ok(files)
}

pub fn next_chunk(file: &mut File) -> io::Result<Option<Vec<u8>>> {
    let mut chunk = Vec::new();
    Ok((file.take(CHUNK).read_to_end(&mut chunk)? > 0).then_some(chunk))
}

/// Sends the chunks that are not `known` to be in the store, and sets each file's list of chunks. Returns how many bytes
/// were sent.
pub async fn send(
    destination: &Destination,
    name: &str,
    mut known: BTreeSet<Digest>,
    files: &mut [(StoredFile, PathBuf)],
) -> anyhow::Result<u64> {
    let meter = Meter::new(files.iter().map(|(file, _)| file.size).sum());
    let mut sending = FuturesUnordered::new();
    let mut sent = 0;
    for (stored, path) in files {
        let mut file = File::open(&path).with_context(|| path.display().to_string())?;
        let mut read = 0;
        stored.chunks.clear();
        while let Some(chunk) = next_chunk(&mut file).with_context(|| path.display().to_string())? {
            let digest = blake3::hash(&chunk).to_string();
            read += chunk.len() as u64;
            meter.add(chunk.len() as u64);
            if known.insert(digest.clone()) {
                sending.push(destination.put(name, chunk));
            }
            stored.chunks.push(digest);
            if sending.len() >= CHUNKS_AT_ONCE {
                sent += sending.select_next_some().await?;
            }
        }
        if read != stored.size {
            bail!("{} changed while it was read", path.display());
        }
    }
    while let Some(size) = sending.next().await {
        sent += size?;
    }
    Ok(sent)
}

pub async fn run(Args { name, path, output, store_args, .. }: Args) -> anyhow::Result<()> {
    check_upload_name(&name).map_err(BadInput)?;
    let files = path.as_ref().map(|path| files(path)).transpose().map_err(BadInput)?;
    if path.is_some() && snapshot_version(&name).is_some() {
        bail!(BadInput(format!("{name} is the name of a snapshot, which only `run` and `apply` make")));
    }
    let destination = if store_args.is_offline() {
        let namespace = store_args.files(None).read_surroundings()?.namespace;
        Destination::Store(Store::create(&store_args.store.unwrap_or_default()).await?.namespace(&namespace))
    } else {
        let (client, namespace) = store_args.connect().await?;
        Destination::Operator(NamespaceClient::new(client, &namespace).await?.into())
    };
    let Some(mut files) = files else {
        if !destination.delete(&name).await? {
            bail!(BadInput(format!("there is no upload {name}")));
        }
        return Ok(report_outcome(
            output,
            &json!({"name": name, "deleted": true}),
            &format!("upload {name} was deleted"),
        )?);
    };
    let sending = async { send(&destination, &name, destination.chunks(&name).await?, &mut files).await };
    let sent = sending.await.context("the upload stopped; run it again to resume")?;
    let upload = Upload { files: files.into_iter().map(|(file, _)| file).collect() };
    destination.commit(&name, &upload).await?;
    let count = upload.files.len();
    let size = upload.size();
    let line = format!(
        "upload {name} has {} ({}); {} of new data was sent to the store",
        counted(count, "file"),
        HumanBytes(size),
        HumanBytes(sent)
    );
    Ok(report_outcome(output, &json!({"name": name, "files": count, "bytes": size, "sentBytes": sent}), &line)?)
}
