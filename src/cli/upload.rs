//! `sweepgrid upload`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use indicatif::HumanBytes;
use reqwest::Method;
use serde_json::json;

use super::meter::Meter;
use super::operator_client::UploadClient;
use super::output::{Style, report_outcome};
use super::{BadInput, store_args};
use crate::space::{Digest, StoredFile, Upload, check_upload_name};
use crate::store::{NamespaceStore, Store};
use crate::text::counted;
use crate::wire::archive::CHUNK;

const MOST_FILES: usize = 200_000;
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

/// Where an upload is written: directly to a store, under a name, or through an operator.
enum Target<'a> {
    Store(NamespaceStore, &'a str),
    Operator(Box<UploadClient>),
}

impl Target<'_> {
    /// Lists the chunks that the store already has of this upload.
    async fn chunks(&self) -> anyhow::Result<BTreeSet<Digest>> {
        match self {
            Self::Store(store, name) => Ok(store.chunks(name).await?),
            Self::Operator(operator) => {
                Ok(serde_json::from_slice(&operator.call(Method::GET, "/chunks", Bytes::new()).await?)?)
            }
        }
    }

    async fn put(&self, chunk: Vec<u8>) -> anyhow::Result<u64> {
        let size = chunk.len() as u64;
        match self {
            Self::Store(store, name) => store.put_chunk(name, &chunk).await?,
            Self::Operator(operator) => {
                operator.call(Method::POST, "/chunks", chunk.into()).await?;
            }
        }
        Ok(size)
    }

    async fn commit(&self, upload: &Upload) -> anyhow::Result<()> {
        match self {
            Self::Store(store, name) => Ok(store.commit_upload(name, upload).await?),
            Self::Operator(operator) => {
                operator.call(Method::POST, "/commit", serde_json::to_vec(upload)?.into()).await.map(drop)
            }
        }
    }

    async fn delete(&self) -> anyhow::Result<bool> {
        match self {
            Self::Store(store, name) => Ok(store.delete_upload(name).await?),
            Self::Operator(operator) => Ok(operator.call(Method::POST, "/delete", Bytes::new()).await? == "true"),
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

fn next_chunk(file: &mut File) -> io::Result<Option<Vec<u8>>> {
    let mut chunk = Vec::new();
    Ok((file.take(CHUNK).read_to_end(&mut chunk)? > 0).then_some(chunk))
}

/// Sends the chunks that the store lacks, and fills in each file's list of chunks. Returns how many bytes were sent.
async fn send(target: &Target<'_>, files: &mut [(StoredFile, PathBuf)]) -> anyhow::Result<u64> {
    let mut known = target.chunks().await?;
    let meter = Meter::new(files.iter().map(|(file, _)| file.size).sum());
    let mut sending = FuturesUnordered::new();
    let mut sent = 0;
    for (stored, path) in files {
        let mut file = File::open(&path).with_context(|| path.display().to_string())?;
        let mut read = 0;
        while let Some(chunk) = next_chunk(&mut file).with_context(|| path.display().to_string())? {
            let digest = blake3::hash(&chunk).to_string();
            read += chunk.len() as u64;
            meter.add(chunk.len() as u64);
            if known.insert(digest.clone()) {
                sending.push(target.put(chunk));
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
    let files = path.map(|path| files(&path)).transpose().map_err(BadInput)?;
    let target = if store_args.is_offline() {
        let namespace = store_args.files(None).read_namespace()?;
        Target::Store(Store::create(&store_args.store.unwrap_or_default()).await?.namespace(&namespace), &name)
    } else {
        let (client, namespace) = store_args.connect().await?;
        Target::Operator(UploadClient::new(client, &namespace, &name).await?.into())
    };
    let Some(mut files) = files else {
        if !target.delete().await? {
            bail!(BadInput(format!("there is no upload {name}")));
        }
        return Ok(report_outcome(
            output,
            &json!({"name": name, "deleted": true}),
            &format!("upload {name} was deleted"),
        )?);
    };
    let sent = send(&target, &mut files).await.context("the upload stopped; run it again to resume")?;
    let upload = Upload { files: files.into_iter().map(|(file, _)| file).collect() };
    target.commit(&upload).await?;
    let count = upload.files.len();
    let size = upload.files.iter().map(|file| file.size).sum();
    let line = format!(
        "upload {name} has {} ({}); {} of new data was sent to the store",
        counted(count, "file"),
        HumanBytes(size),
        HumanBytes(sent)
    );
    Ok(report_outcome(output, &json!({"name": name, "files": count, "bytes": size, "sentBytes": sent}), &line)?)
}
