//! Keeps bytes that are written once, and may be too many for memory, in an unnamed temporary file.
//!
//! A [`Spilled`] keeps its file alive, and holding or cloning one does no I/O. So the engine can carry such bytes from
//! the code that has written them to the code that reads them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use k8s_openapi::ByteString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Bytes gather in memory until there are this many, so a small spill never has a file.
const BUFFER_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Content {
    file: Option<File>,
    /// How many of the bytes are in `file`.
    written: u64,
    /// The bytes that follow those in `file`.
    buffer: Vec<u8>,
    /// The length of `buffer` when the last write failed, or 0 if it succeeded.
    failed_at: usize,
}

impl Content {
    fn len(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    fn write_buffer(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all_at(&self.buffer, self.written)?;
        self.written = self.len();
        self.buffer = Vec::new();
        Ok(())
    }
}

/// Bytes that are only appended to. Clones share them.
#[derive(Clone, Default)]
pub struct Spill(Arc<Mutex<Content>>);

impl Spill {
    fn content(&self) -> MutexGuard<'_, Content> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn len(&self) -> u64 {
        self.content().len()
    }

    /// Appends bytes. They stay in memory for as long as the temporary directory is full or cannot be written.
    pub fn append(&self, bytes: &[u8]) -> Spilled {
        let mut content = self.content();
        let start = content.len();
        content.buffer.extend(bytes);
        if content.buffer.len() >= BUFFER_BYTES.max(2 * content.failed_at) {
            content.failed_at = if content.write_buffer().is_ok() { 0 } else { content.buffer.len() };
        }
        self.slice(start..content.len())
    }

    /// Some of the bytes that have been appended.
    pub fn slice(&self, range: Range<u64>) -> Spilled {
        Spilled { spill: self.clone(), range }
    }
}

/// Two spills are equal if one is a clone of the other.
impl PartialEq for Spill {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Spill {}

impl fmt::Debug for Spill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Spill")
    }
}

/// A range of the bytes of a [`Spill`]. It is serialized as those bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spilled {
    pub spill: Spill,
    pub range: Range<u64>,
}

impl Spilled {
    pub fn in_memory(bytes: Vec<u8>) -> Self {
        let range = 0..bytes.len() as u64;
        Spill(Arc::new(Mutex::new(Content { buffer: bytes, ..Content::default() }))).slice(range)
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Reads a part of the bytes, which is cut short where they end.
    pub fn read_part(&self, part: Range<u64>) -> io::Result<Vec<u8>> {
        let [start, end] = [part.start, part.end].map(|offset| self.range.start + offset.min(self.len()));
        let content = self.spill.content();
        let mut bytes = vec![0; end.min(content.written).saturating_sub(start) as usize];
        if let Some(file) = &content.file {
            file.read_exact_at(&mut bytes, start)?;
        }
        let [from, to] = [start, end].map(|offset| offset.saturating_sub(content.written) as usize);
        bytes.extend(&content.buffer[from..to]);
        Ok(bytes)
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        self.read_part(0..self.len())
    }
}

impl Serialize for Spilled {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ByteString(self.read().map_err(serde::ser::Error::custom)?).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Spilled {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::in_memory(ByteString::deserialize(deserializer)?.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_part_reads_as_it_was_appended_whether_it_is_in_the_file_in_memory_or_in_both() {
        let mut random = fastrand::Rng::with_seed(1);
        let (spill, mut plain) = (Spill::default(), Vec::new());
        for round in 0..100 {
            let bytes = vec![round; random.usize(..BUFFER_BYTES / 10)];
            assert!(spill.append(&bytes).read().unwrap() == bytes);
            plain.extend(bytes);
            assert_eq!(spill.content().file.is_some(), plain.len() >= BUFFER_BYTES);
            let start = random.usize(..=plain.len());
            let skipped = random.usize(..=plain.len() - start);
            let part = spill.slice(start as u64..spill.len()).read_part(skipped as u64..u64::MAX).unwrap();
            assert!(part == plain[start + skipped..]);
        }
    }

    #[test]
    fn bytes_stay_in_memory_while_the_file_cannot_be_written() {
        let (spill, named) = (Spill::default(), tempfile::NamedTempFile::new().unwrap());
        spill.content().file = Some(File::open(named.path()).unwrap());
        let all: Vec<_> = (0..3).map(|byte| spill.append(&vec![byte; BUFFER_BYTES])).collect();
        assert_eq!(spill.content().written, 0);
        spill.content().file = Some(named.reopen().unwrap());
        spill.append(&vec![3; BUFFER_BYTES]);
        assert!(spill.content().buffer.is_empty());
        assert!((0..).zip(all).all(|(byte, spilled)| spilled.read().unwrap() == vec![byte; BUFFER_BYTES]));
    }

    #[test]
    fn spilled_bytes_are_stored_as_a_byte_string_is() {
        let text = serde_json::to_string(&Spill::default().append(b"a,b\n")).unwrap();
        assert_eq!(text, serde_json::to_string(&ByteString(b"a,b\n".into())).unwrap());
        assert_eq!(serde_json::from_str::<Spilled>(&text).unwrap().read().unwrap(), b"a,b\n");
    }
}
