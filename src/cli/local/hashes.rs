//! Hashes the files of a snapshot, and remembers the hashes of large ones so that they need not be read again.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::written::OUR_FOLDER;
use crate::cli::upload::next_chunk;
use crate::space::{Digest, StoredFile};

const CACHE: &str = "hashes";
/// A smaller file is read in less time than it would take to keep its hash.
const LARGE: u64 = 1 << 20;
/// A file that was changed more recently may be changed again within the same tick of its filesystem's clock.
const SETTLED: Duration = Duration::from_secs(3);

type Known = BTreeMap<String, (String, Vec<Digest>)>;

#[derive(Default)]
pub struct Hashes {
    /// For each large file by path, its state when it was read, and its chunks. `None` until one is met.
    known: Option<Known>,
    has_news: bool,
}

/// Any write changes this, even one whose time is set back afterwards.
fn state(file: &Metadata) -> String {
    format!(
        "{} {} {}.{} {}.{}",
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec()
    )
}

fn has_settled(file: &Metadata) -> bool {
    let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(file.ctime().unsigned_abs());
    changed.elapsed().is_ok_and(|age| age > SETTLED)
}

fn read_chunks(file: &mut File) -> io::Result<Vec<Digest>> {
    std::iter::from_fn(|| next_chunk(file).transpose()).map(|chunk| Ok(blake3::hash(&chunk?).to_string())).collect()
}

impl Hashes {
    /// Fills in the size, the mode and the chunks of the file at `source`.
    pub fn describe(&mut self, source: &Path, described: StoredFile) -> io::Result<StoredFile> {
        let mut file = File::open(source)?;
        let before = file.metadata()?;
        let described = StoredFile { size: before.len(), executable: before.mode() & 0o100 != 0, ..described };
        let name = source.to_string_lossy();
        let load = || fs::read(Path::new(OUR_FOLDER).join(CACHE)).ok().and_then(|it| serde_json::from_slice(&it).ok());
        let mut known = (before.len() >= LARGE).then(|| self.known.get_or_insert_with(|| load().unwrap_or_default()));
        if let Some((_, chunks)) =
            known.as_ref().and_then(|it| it.get(&*name)).filter(|(then, _)| *then == state(&before))
        {
            return Ok(StoredFile { chunks: chunks.clone(), ..described });
        }
        let was_settled = has_settled(&before);
        let chunks = read_chunks(&mut file)?;
        if state(&file.metadata()?) != state(&before) {
            return Err(io::Error::other("changed while it was read; wait for its writer, or add it to .gitignore"));
        }
        if let Some(known) = known.as_mut().filter(|_| was_settled) {
            known.insert(name.into(), (state(&before), chunks.clone()));
            self.has_news = true;
        }
        Ok(StoredFile { chunks, ..described })
    }

    /// Hashes that cannot be saved are only computed again.
    pub fn save(&mut self) {
        let Some(known) = self.known.as_mut().filter(|_| self.has_news) else { return };
        known.retain(|path, _| Path::new(path).exists());
        let _ = fs::create_dir_all(OUR_FOLDER);
        let _ = fs::write(Path::new(OUR_FOLDER).join(CACHE), serde_json::to_vec(known).unwrap_or_default());
    }
}
