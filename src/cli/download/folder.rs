//! Unpacks one task's archive into its folder, and takes up where an earlier download stopped.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytes::Bytes;

use crate::cli::meter::Meter;
use crate::store::Download;
use crate::wire::archive::{self, Member};

/// For each folder, which archive it holds and that archive's header, and the file that is being fetched.
const STATE: &str = ".sweepgrid-download";
const MOST_NAME_BYTES: usize = 200;

/// `name=value`, with what cannot be in a file's name written as in a URL.
fn level(name: &str, value: &str) -> String {
    let plain =
        |c: char| if c.is_ascii_control() || "/%\\".contains(c) { format!("%{:02X}", c as u8) } else { c.into() };
    let level = format!("{name}={}", value.chars().map(plain).collect::<String>());
    match level.floor_char_boundary(MOST_NAME_BYTES) {
        end if end < level.len() => {
            format!("{}%{:.16}", &level[..end], blake3::hash(value.as_bytes()).to_hex().as_str())
        }
        _ => level,
    }
}

pub struct Folder<'a, F> {
    download: &'a Download,
    dir: PathBuf,
    state: PathBuf,
    fetch: F,
    /// What was last fetched, and from where.
    chunk: (u64, Bytes),
    /// Of the archive, in this download.
    pub fetched: u64,
}

impl<'a, F: AsyncFn(u64) -> anyhow::Result<Bytes>> Folder<'a, F> {
    pub fn new(root: &Path, download: &'a Download, fetch: F) -> Self {
        let levels = download.point.iter().map(|(name, value)| level(name, value));
        let below: PathBuf = download.step.iter().cloned().chain(levels).collect();
        let state = root.join(STATE).join(&blake3::hash(below.as_os_str().as_bytes()).to_hex()[..32]);
        Self { download, dir: root.join(below), state, fetch, chunk: (0, Bytes::new()), fetched: 0 }
    }

    fn path(&self, member: &Member) -> PathBuf {
        self.dir.join(OsStr::from_bytes(&member.path))
    }

    /// Of the member that starts there.
    fn part(&self, start: u64) -> PathBuf {
        self.state.with_extension(format!("{start}.part"))
    }

    /// Some bytes from `offset` on.
    async fn read(&mut self, offset: u64) -> anyhow::Result<Bytes> {
        if !(self.chunk.0..self.chunk.0 + self.chunk.1.len() as u64).contains(&offset) {
            ensure!(offset < self.download.bytes, "the archive is cut short");
            self.chunk = (offset, (self.fetch)(offset).await?);
            self.fetched += self.chunk.1.len() as u64;
        }
        Ok(self.chunk.1.slice((offset - self.chunk.0) as usize..))
    }

    /// The members and where they start. The files of any other archive that the folder held are removed.
    async fn header(&mut self) -> anyhow::Result<(Vec<Member>, usize)> {
        let (label, state) =
            (serde_json::to_string(&self.download.archive)? + "\n", fs::read(&self.state).unwrap_or_default());
        if let Some(Ok(Some(known))) = state.strip_prefix(label.as_bytes()).map(archive::read_header) {
            return Ok(known);
        }
        let mut header = Vec::new();
        let (members, start) = loop {
            header.extend(self.read(header.len() as u64).await?);
            if let Some(read) = archive::read_header(&header)? {
                break read;
            }
        };
        let (earlier, earlier_start) =
            archive::read_header(state.splitn(2, |byte| *byte == b'\n').last().unwrap_or_default())
                .ok()
                .flatten()
                .unwrap_or_default();
        let starts = earlier
            .iter()
            .scan(earlier_start as u64, |next, member| Some(std::mem::replace(next, *next + member.size)));
        let paths = earlier.iter().chain(&members).map(|member| self.path(member));
        paths.chain(starts.map(|start| self.part(start))).for_each(|path| _ = fs::remove_file(path));
        self.state.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&self.state, [label.as_bytes(), &header[..start]].concat())?;
        Ok((members, start))
    }

    /// A file appears under its name only when it is whole.
    async fn unpack(&mut self, member: &Member, start: u64, meter: &Meter) -> anyhow::Result<()> {
        let (path, part) = (self.path(member), self.part(start));
        if path.metadata().is_ok_and(|file| file.len() == member.size) {
            meter.add(member.size);
            return Ok(());
        }
        let mode = if member.executable { 0o777 } else { 0o666 };
        let mut file = File::options().append(true).create(true).mode(mode).open(&part)?;
        let mut length = file.metadata()?.len();
        meter.add(length);
        while length < member.size {
            let bytes = self.read(start + length).await?;
            let bytes = &bytes[..bytes.len().min((member.size - length) as usize)];
            file.write_all(bytes)?;
            length += bytes.len() as u64;
            meter.add(bytes.len() as u64);
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(fs::rename(part, path)?)
    }

    pub async fn fill(&mut self, meter: &Meter) -> anyhow::Result<()> {
        let (members, start) = self.header().await.with_context(|| self.dir.display().to_string())?;
        let mut start = start as u64;
        meter.add(start);
        for member in members {
            self.unpack(&member, start, meter).await.with_context(|| self.path(&member).display().to_string())?;
            start += member.size;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::store::ArchiveRef;

    #[test]
    fn any_value_makes_one_name_of_its_own() {
        assert_eq!(level("p", "../a b\n50%é"), "p=..%2Fa b%0A50%25é");
        let [first, second] = ["a", "b"].map(|end| level("p", &("é".repeat(300) + end)));
        assert!(first != second && first.len() < 255);
    }

    #[tokio::test]
    async fn a_download_resumes_within_a_file_and_a_new_result_replaces_the_old() {
        let root = tempfile::tempdir().unwrap();
        let get = async |place, name: &str, content: &str, budget: u64| {
            let member = Member { path: name.into(), size: content.len() as u64, executable: false };
            let stream = [archive::header([&member]), content.into()].concat();
            let archive = ArchiveRef { shard: "s".into(), job: 0, place };
            let download = Download {
                step: None,
                point: [("p".into(), "1".into())].into(),
                succeeded: true,
                archive,
                bytes: stream.len() as u64,
            };
            let content_bytes = Cell::new(0);
            let fetch = async |offset: u64| {
                content_bytes.set(content_bytes.get() + u64::from(offset >= download.bytes - member.size));
                ensure!(content_bytes.get() <= budget, "cut");
                Ok(Bytes::copy_from_slice(&stream[offset as usize..][..1]))
            };
            Folder::new(root.path(), &download, fetch).fill(&Meter::new(0)).await.is_ok()
        };
        let read = |name: &str| fs::read_to_string(root.path().join("p=1").join(name)).ok();
        assert!(!get(0, "a", "older", 3).await && read("a").is_none());
        assert!(!get(1, "a", "first", 3).await && get(1, "a", "first", 2).await && get(1, "a", "first", 0).await);
        assert_eq!(read("a").unwrap(), "first");
        assert!(get(2, "b", "again", 5).await);
        assert_eq!((read("a"), read("b")), (None, Some("again".into())));
    }
}
