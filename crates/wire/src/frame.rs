//! Lets many calls share the one stream to and from the runner on a frontend.
//!
//! A message travels as frames, each a line `CALL LENGTH IS_LAST` followed by that many bytes. The frames of different
//! calls take turns, so a large transfer does not hold up a small call.

use super::line::Malformed;

/// The line that the runner prints when it is ready for frames.
pub const READY: &str = "sweepgrid-serving";
/// No header is longer than this.
pub const MOST_HEADER_BYTES: u64 = 64;
const MOST_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    /// The number of the call. Its answer has the same number.
    pub call: u64,
    pub length: usize,
    /// Whether this frame ends its message.
    pub is_last: bool,
}

impl Header {
    pub fn parse(line: &[u8]) -> Result<Self, Malformed> {
        let text = String::from_utf8_lossy(line);
        let read = || {
            let mut words = text.strip_suffix('\n')?.split(' ');
            let call = words.next()?.parse().ok()?;
            let length = words.next()?.parse().ok().filter(|length| *length <= MOST_BYTES)?;
            Some(Self { call, length, is_last: words.next()?.parse().ok()? })
        };
        read().ok_or_else(|| Malformed(format!("{text:?} is not the start of a frame")))
    }
}

/// The frames of one message, each with its header.
pub fn frames(call: u64, message: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let count = message.len().div_ceil(MOST_BYTES).max(1);
    (0..count).map(move |number| {
        let bytes = &message[number * MOST_BYTES..message.len().min((number + 1) * MOST_BYTES)];
        [format!("{call} {} {}\n", bytes.len(), number + 1 == count).as_bytes(), bytes].concat()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frames_of_a_message_hold_all_of_it_and_only_the_last_says_so() {
        for size in [0, 1, MOST_BYTES, 2 * MOST_BYTES + 1] {
            let message: Vec<u8> = (0..size).map(|at| at as u8).collect();
            let mut joined = Vec::<u8>::new();
            for frame in frames(7, &message) {
                let (line, bytes) = frame.split_at(frame.iter().position(|byte| *byte == b'\n').unwrap() + 1);
                joined.extend(bytes);
                assert_eq!(
                    Header::parse(line),
                    Ok(Header { call: 7, length: bytes.len(), is_last: joined == message })
                );
            }
            assert_eq!(joined, message);
        }
    }

    #[test]
    fn other_text_is_no_header() {
        for line in ["", "Welcome\n", "1 2 true", "1 99999999 true\n"] {
            assert!(Header::parse(line.as_bytes()).is_err(), "{line}");
        }
    }
}
