//! Reads the bytes of a user's file.

use std::io::{self, Read};
use std::path::Path;

fn read_limited(source: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(io::Error::other(format!("is over {} MiB, the limit for such a file", max_bytes >> 20)));
    }
    Ok(bytes)
}

/// Reads a file, or stdin for `-`, and decompresses it if it is gzipped. Fails if either form is over `max_bytes`.
pub fn read(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let bytes = if path == "-" {
        read_limited(io::stdin(), max_bytes)
    } else {
        read_limited(std::fs::File::open(path)?, max_bytes)
    }?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        read_limited(flate2::read::MultiGzDecoder::new(&bytes[..]), max_bytes)
    } else {
        Ok(bytes)
    }
}
