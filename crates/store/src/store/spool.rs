//! Holds bytes that may be too many for memory. A few pages are cached, and the rest are in an unnamed temporary file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::Error;

const PAGE: usize = 4096;
const PAGES: u64 = 512;
/// The number of a page in the cache that holds nothing.
const NO_PAGE: u64 = u64::MAX;

struct Page {
    number: u64,
    changed: bool,
    bytes: Box<[u8; PAGE]>,
}

/// A growable array of bytes. What has not been written reads as zeros.
#[derive(Default)]
pub struct Spool {
    /// The cache. Page N can only be at the index N modulo [`PAGES`].
    pages: Vec<Option<Page>>,
    /// The temporary file, with its length. It is created when a changed page is first evicted from the cache.
    file: Option<(File, u64)>,
    /// The offset at which the furthest write ended.
    end: u64,
}

impl Error {
    pub fn temporary(cause: impl Into<io::Error>) -> Self {
        Self::Temporary { dir: std::env::temp_dir(), cause: cause.into() }
    }
}

impl Spool {
    /// Returns a page, which is first loaded into the cache if it is not there.
    fn page(&mut self, number: u64) -> io::Result<&mut Page> {
        let index = (number % PAGES) as usize;
        if self.pages.len() <= index {
            self.pages.resize_with(index + 1, || None);
        }
        let unused = || Page { number: NO_PAGE, changed: false, bytes: Box::new([0; PAGE]) };
        let page = self.pages[index].get_or_insert_with(unused);
        if page.number == number {
            return Ok(page);
        }
        if page.changed {
            let (file, length) = match &mut self.file {
                Some(open) => open,
                none => none.insert((tempfile::tempfile()?, 0)),
            };
            file.write_all_at(&*page.bytes, page.number * PAGE as u64)?;
            *length = (*length).max((page.number + 1) * PAGE as u64);
        }
        // If the read below fails, the cache must not claim to hold either page.
        page.number = NO_PAGE;
        page.changed = false;
        match self.file.as_ref().filter(|(_, length)| number * (PAGE as u64) < *length) {
            Some((file, _)) => file.read_exact_at(&mut *page.bytes, number * PAGE as u64)?,
            None => page.bytes.fill(0),
        }
        page.number = number;
        Ok(page)
    }

    /// Appends bytes, and returns their offset.
    pub fn append(&mut self, bytes: &[u8]) -> Result<u64, Error> {
        let at = self.end;
        self.write(at, bytes)?;
        Ok(at)
    }

    /// All of the spool's bytes, `size` at a time.
    pub fn into_chunks(mut self, size: usize) -> impl Iterator<Item = Result<Vec<u8>, Error>> {
        (0..self.end).step_by(size).map(move |at| {
            let mut bytes = vec![0; size.min((self.end - at) as usize)];
            self.read(at, &mut bytes).map(|()| bytes)
        })
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; self.end as usize];
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }

    pub fn write(&mut self, mut at: u64, mut bytes: &[u8]) -> Result<(), Error> {
        self.end = self.end.max(at + bytes.len() as u64);
        while !bytes.is_empty() {
            let page = self.page(at / PAGE as u64).map_err(Error::temporary)?;
            let within = at as usize % PAGE;
            let (part, rest) = bytes.split_at(bytes.len().min(PAGE - within));
            page.bytes[within..][..part.len()].copy_from_slice(part);
            page.changed = true;
            at += part.len() as u64;
            bytes = rest;
        }
        Ok(())
    }

    pub fn read(&mut self, mut at: u64, mut bytes: &mut [u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let page = self.page(at / PAGE as u64).map_err(Error::temporary)?;
            let within = at as usize % PAGE;
            let (part, rest) = bytes.split_at_mut(bytes.len().min(PAGE - within));
            part.copy_from_slice(&page.bytes[within..][..part.len()]);
            at += part.len() as u64;
            bytes = rest;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_as_memory_would_and_needs_a_file_only_past_its_pages() {
        let (mut random, held) = (fastrand::Rng::with_seed(1), PAGE * PAGES as usize);
        for size in [held, 3 * held] {
            let (mut spool, mut plain) = (Spool::default(), vec![0; size]);
            for round in 0..3000 {
                let (at, mut bytes) = (random.usize(..size - 9000), vec![round as u8; random.usize(..9000)]);
                if random.bool() {
                    spool.write(at as u64, &bytes).unwrap();
                    plain[at..][..bytes.len()].copy_from_slice(&bytes);
                } else {
                    spool.read(at as u64, &mut bytes).unwrap();
                    assert!(bytes == plain[at..][..bytes.len()]);
                }
            }
            assert_eq!(spool.file.is_some(), size > held);
        }
    }
}
