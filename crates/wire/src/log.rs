//! What an attempt has printed, as a line of its job's log, or alone in a file while it runs.

use super::VERSION;
use super::line::{Fields, Line, Malformed};

const KIND: &str = "output";
/// Of a long stream, a line has this many bytes of the head and as many of the tail, with a [`gap`] between them.
pub const END: usize = 32 * 1024;
/// The output of a `prepare` script is the first line of its job's log. Its task is this, followed by the pool's name.
pub const PREPARE: &str = "prepare on ";

/// What stands in a stream for the bytes that are left out.
pub fn gap(bytes: u64) -> String {
    format!("\n[{bytes} bytes left out]\n")
}

/// The number of bytes in a line that [`gap`] has made, without its newlines.
pub fn gap_size(line: &[u8]) -> Option<u64> {
    str::from_utf8(line).ok()?.strip_prefix('[')?.strip_suffix(" bytes left out]")?.parse().ok()
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    pub task: String,
    pub attempt: u32,
    /// The attempt's stdout and stderr.
    pub streams: [Vec<u8>; 2],
}

pub fn encode(task: &str, attempt: u32, streams: &[Vec<u8>; 2]) -> Vec<u8> {
    Line::new(KIND).show(VERSION).bytes(task).show(attempt).each(streams).end()
}

pub fn decode(line: &[u8]) -> Result<Output, Malformed> {
    let mut line = Fields::parse(line)?;
    if line.kind != KIND || line.value::<u32>()? != VERSION {
        return Err(line.unknown());
    }
    Ok(Output { task: line.text()?, attempt: line.value()?, streams: [line.bytes()?, line.bytes()?] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_and_a_torn_line_does_not() {
        let streams = [(0..=255).collect(), Vec::new()];
        let line = encode("a", 2, &streams);
        assert_eq!(decode(&line), Ok(Output { task: "a".into(), attempt: 2, streams }));
        assert!(decode(&line[1..]).is_err());
    }
}
