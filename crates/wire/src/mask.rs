//! What stands in for a Secret's value in logs and messages, and which parts of a value it stands in for.

pub const MASK: &str = "***";
/// The length from which a value is masked. A shorter value, such as `1` or `admin`, would be found all over a log.
pub const SHORTEST_MASKED: usize = 8;

/// The lines of a Secret's value that are long enough to mask, without the white space around them. Each is masked
/// alone, since a program may print one line of a key, or indent all of them.
pub fn lines_to_mask(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| line.len() >= SHORTEST_MASKED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_long_line_is_masked_without_its_white_space() {
        let lines: Vec<_> = lines_to_mask(b"  first line\r\n  short  \n\n12345678").collect();
        assert_eq!(lines, [&b"first line"[..], b"12345678"]);
    }
}
