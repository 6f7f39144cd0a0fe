//! What the store knows of an upload, and the items that tasks take from it.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::closest;
use crate::spill::Spilled;
use crate::wire::archive::{self, CHUNK, Member};
use crate::wire::layout::{Artifact, EXECUTABLE_ITEM, FILE_ITEM, FOLDER_ITEM};

/// The BLAKE3 hash of a chunk, in hex.
pub type Digest = String;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    /// The file's path within the uploaded folder. Empty if the upload is a single file.
    pub path: String,
    pub size: u64,
    pub executable: bool,
    pub chunks: Vec<Digest>,
}

/// The content of an upload: one file with an empty path, or the files of a folder, sorted by path.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upload {
    pub files: Vec<StoredFile>,
}

/// A file or folder as it is staged at a site. It is sent as a stream of bytes: a file's content, or a folder's
/// archive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    /// The item's kind, followed by a digest of everything that a task can see of the item.
    pub name: String,
    /// What stands for the item in a task's key, if that is not its name.
    #[serde(skip)]
    key: Option<String>,
    /// The name of the upload that the item comes from. For a step's outputs, the name of that step in the store.
    pub upload: String,
    /// Where the item is within its upload.
    #[serde(skip)]
    pub path: String,
    /// The length of the item's stream, in bytes.
    pub size: u64,
    files: Vec<StoredFile>,
    /// Set if the item holds what one step hands to the next. The stream is then the given bytes, followed by the given
    /// spans of stored outputs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handed: Option<(Spilled, Vec<ArchivePart>)>,
}

/// A range of bytes in the archive of one attempt's outputs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArchivePart {
    pub shard: String,
    pub job: u32,
    #[serde(rename = "place")]
    pub position: u32,
    #[serde(default)]
    pub artifact: Artifact,
    pub bytes: Range<u64>,
}

/// A consecutive part of an item's stream.
#[derive(Debug, PartialEq, Eq)]
pub enum Part<'a> {
    Header(Vec<u8>),
    Chunk(&'a Digest, Range<usize>),
}

impl Part<'_> {
    pub fn length(&self) -> u64 {
        match self {
            Self::Header(bytes) => bytes.len() as u64,
            Self::Chunk(_, range) => range.len() as u64,
        }
    }
}

/// A snapshot is an upload of what `local` names. Its name is this prefix and a digest of its contents, and so it never
/// changes.
const SNAPSHOT: &str = "local@";

/// A snapshot holds only files, so an empty file of this name stands for a folder that would otherwise be missing.
pub const FOLDER_MARK: &str = ".sweepgrid-folder";

pub fn is_folder_mark(path: &str) -> bool {
    path.rsplit('/').next() == Some(FOLDER_MARK)
}

/// The digest in an upload's name, if the upload is a snapshot.
pub fn snapshot_version(name: &str) -> Option<&str> {
    name.strip_prefix(SNAPSHOT).filter(|digest| digest.len() == 32 && digest.bytes().all(|it| it.is_ascii_hexdigit()))
}

/// Where a snapshot has the file or folder that is at the path `local`, which may be absolute or lead upwards.
pub fn snapshot_path(local: &str) -> String {
    let root = local.starts_with('/').then_some("%2F");
    let parts = local.split('/').filter(|part| !matches!(*part, "" | "."));
    root.into_iter().chain(parts.map(|part| if part == ".." { "%2E%2E" } else { part })).collect::<Vec<_>>().join("/")
}

pub(super) fn no_such_upload(name: &str) -> String {
    match snapshot_version(name) {
        Some(_) => format!("the store lacks the files {name}; send them with `sweepgrid apply`"),
        None => format!("there is no upload {name:?}; make it with: sweepgrid upload {name} PATH"),
    }
}

pub fn check_upload_name(name: &str) -> Result<(), String> {
    static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$").ok());
    if NAME.as_ref().is_some_and(|pattern| pattern.is_match(name)) || snapshot_version(name).is_some() {
        Ok(())
    } else {
        Err(format!("{name:?} cannot name an upload; use up to 128 letters, digits and _.-"))
    }
}

impl Upload {
    /// The name that this upload has as a snapshot.
    pub fn snapshot_name(&self) -> String {
        format!("{SNAPSHOT}{:.32}", digest("sweepgrid snapshot 1", &self.files).to_hex().as_str())
    }

    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    fn is_file(&self) -> bool {
        matches!(&self.files[..], [only] if only.path.is_empty())
    }

    /// Whether the paths are sorted and stay inside the folder, and each file has the right number of chunks. An upload
    /// comes from a client, so none of this can be assumed.
    pub fn is_sound(&self) -> bool {
        let in_order = self.files.is_sorted_by(|a, b| a.path < b.path);
        let inside = self.files.iter().all(|file| archive::stays_inside(file.path.as_bytes()));
        (self.is_file() || (in_order && inside))
            && self.files.iter().all(|file| file.size.div_ceil(CHUNK) == file.chunks.len() as u64)
    }

    /// The file or folder at `path` within the upload, or why there is none. `name` is the name of the upload.
    pub fn item(&self, name: &str, path: &str, executable: Option<bool>) -> Result<Item, String> {
        let path = &if snapshot_version(name).is_some() { snapshot_path(path) } else { path.into() };
        let path = path.as_str();
        let from = |path: &str| &self.files[self.files.partition_point(|file| *file.path < *path)..];
        let folder = if path.is_empty() { String::new() } else { format!("{path}/") };
        let mut files: Vec<_> = match from(path).first().filter(|file| file.path == path) {
            Some(file) => vec![StoredFile { path: String::new(), ..file.clone() }],
            None => {
                let within = |file: &StoredFile| {
                    Some(StoredFile { path: file.path.strip_prefix(&folder)?.into(), ..file.clone() })
                };
                from(&folder).iter().map_while(within).collect()
            }
        };
        if files.is_empty() && !path.is_empty() {
            let hint = closest(path, self.files.iter().take(10_000).map(|file| &*file.path));
            let hint =
                hint.map_or("add that path and upload again".into(), |likely| format!("did you mean {likely:?}?"));
            return Err(format!("the upload {name:?} has no {path:?}; {hint}"));
        }
        if let Some(executable) = executable {
            for file in &mut files {
                file.executable = executable;
            }
        }
        Ok(Item::of_files(name, path, files))
    }
}

fn digest(purpose: &str, files: &[StoredFile]) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new_derive_key(purpose);
    for StoredFile { path, size, executable, chunks } in files {
        hasher.update(format!("{path}\0{size}\0{executable}\0{}\0", chunks.concat()).as_bytes());
    }
    hasher.finalize()
}

impl Item {
    fn of_files(upload: &str, path: &str, files: Vec<StoredFile>) -> Self {
        let kind = match &files[..] {
            [only] if only.path.is_empty() && only.executable => EXECUTABLE_ITEM,
            [only] if only.path.is_empty() => FILE_ITEM,
            _ => FOLDER_ITEM,
        };
        let name_of =
            |files: &[StoredFile]| format!("{kind}{:.32}", digest("sweepgrid item 1", files).to_hex().as_str());
        let is_mark = |file: &StoredFile| is_folder_mark(&file.path);
        let key = (snapshot_version(upload).is_some() && files.iter().any(is_mark))
            .then(|| name_of(&files.iter().filter(|file| !is_mark(file)).cloned().collect::<Vec<_>>()));
        let mut item =
            Self { name: name_of(&files), key, upload: upload.into(), path: path.into(), size: 0, files, handed: None };
        item.size = item.header().len() as u64 + item.files.iter().map(|file| file.size).sum::<u64>();
        item
    }

    /// What stands for the item in a task's key. A snapshot's empty folders do not count, since a folder for results is
    /// often made between two runs.
    pub fn key(&self) -> &str {
        self.key.as_ref().unwrap_or(&self.name)
    }

    /// A folder as it is, or for a file, a folder that holds only that file under `file_name`.
    pub(super) fn into_folder(mut self, file_name: &str) -> Self {
        if self.name.starts_with(FOLDER_ITEM) {
            return self;
        }
        self.files[0].path = file_name.into();
        Self::of_files(&self.upload, &self.path, self.files)
    }

    /// Where each of the item's chunks starts in its stream.
    pub fn chunk_offsets(&self) -> impl Iterator<Item = (Digest, u64)> {
        let mut end = self.header().len() as u64;
        self.files.iter().flat_map(move |file| {
            end += file.size;
            file.chunks.iter().cloned().zip((end - file.size..).step_by(CHUNK as usize))
        })
    }

    pub fn handed(name: String, step: &str, head: Spilled, spans: Vec<ArchivePart>) -> Self {
        let size = head.len() + spans.iter().map(|span| span.bytes.end - span.bytes.start).sum::<u64>();
        Self {
            name,
            key: None,
            upload: step.into(),
            path: String::new(),
            size,
            files: Vec::new(),
            handed: Some((head, spans)),
        }
    }

    fn header(&self) -> Vec<u8> {
        let member = |file: &StoredFile| Member::file(&*file.path, file.size, file.executable);
        if self.name.starts_with(FOLDER_ITEM) {
            archive::header(&self.files.iter().map(member).collect::<Vec<_>>())
        } else {
            Vec::new()
        }
    }

    /// The parts of the stream from `offset` on, up to about the size of one chunk. A piece ends where a chunk ends, so
    /// that no chunk is read twice.
    pub fn piece(&self, offset: u64) -> Vec<Part<'_>> {
        let header = self.header();
        let head = &header[header.len().min(offset as usize)..header.len().min((offset + CHUNK) as usize)];
        let mut parts = vec![Part::Header(head.to_vec())];
        let mut at = header.len() as u64;
        for file in &self.files {
            for (digest, before) in file.chunks.iter().zip((0..).step_by(CHUNK as usize)) {
                let length = (file.size - before).min(CHUNK);
                if at >= offset + CHUNK {
                    return parts;
                }
                if at + length > offset {
                    parts.push(Part::Chunk(digest, offset.saturating_sub(at) as usize..length as usize));
                }
                at += length;
            }
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upload() -> Upload {
        let file = |(path, size): (&str, u64)| StoredFile {
            path: path.into(),
            size,
            executable: false,
            chunks: (0..size.div_ceil(CHUNK)).map(|chunk| format!("{size}-{chunk}")).collect(),
        };
        Upload { files: [("a.txt", 5), ("a/b", 2 * CHUNK + 1), ("a/c", 0), ("z", 5)].map(file).into() }
    }

    #[test]
    fn an_item_is_named_by_what_a_task_sees_of_it_in_every_release() {
        let name = |path, executable| upload().item("u", path, executable).map(|item| item.name);
        assert_eq!(name("a.txt", None).unwrap(), "f-97a08ac76a60b94a127e3b346c2c7c92");
        assert_eq!(name("z", None), name("a.txt", None));
        assert!(name("z", Some(true)).unwrap().starts_with("x-") && name("a", None).unwrap().starts_with("d-"));
        assert_ne!(name("a", None), name("", None));
        assert_eq!(name("a.tx", None).unwrap_err(), r#"the upload "u" has no "a.tx"; did you mean "a.txt"?"#);
    }

    #[test]
    fn pieces_cover_the_stream_from_wherever_it_stopped() {
        let item = upload().item("u", "", None).unwrap();
        for mut offset in [0, 7, CHUNK, item.size - 2] {
            while offset < item.size {
                let taken: u64 = item.piece(offset).iter().map(Part::length).sum();
                assert!((1..=2 * CHUNK).contains(&taken));
                offset += taken;
            }
            assert_eq!(offset, item.size);
        }
    }
}
