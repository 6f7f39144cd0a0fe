//! Reads the bytes of a user's file.

use std::io::{self, Read};
use std::path::Path;

fn capped(source: impl Read, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("is over {} MiB, the limit for such a file", most >> 20)));
    }
    Ok(bytes)
}

/// A file, or stdin for `-`, unzipped if it is gzipped.
pub fn read(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let bytes = if path == "-" { capped(io::stdin(), most) } else { capped(std::fs::File::open(path)?, most) }?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        capped(flate2::read::MultiGzDecoder::new(&bytes[..]), most)
    } else {
        Ok(bytes)
    }
}
