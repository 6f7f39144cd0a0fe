//! Several files as one stream: a list of them, and then their contents one after another.

use super::line::{Fields, Line, Malformed, document, lines, read_document};

const KIND: &str = "sweepgrid-archive";
/// The size of the pieces in which large things are moved and stored. Digests depend on it, so it can never change.
pub const CHUNK: u64 = 4 << 20;

/// The mode of a file whose permissions were not recorded. The reader's umask narrows it.
const PLAIN: u32 = 0o666;
/// The mode of an executable whose permissions were not recorded. The reader's umask narrows it.
const EXECUTABLE: u32 = 0o777;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    /// A relative path, whose parts are joined by `/`. The folders above a file need no member of their own.
    pub path: Vec<u8>,
    /// The size in bytes, which is 0 for a folder.
    pub size: u64,
    pub is_folder: bool,
    /// The nine permission bits.
    pub mode: u32,
}

impl Member {
    /// A file of which only the executable bit is known.
    pub fn file(path: impl Into<Vec<u8>>, size: u64, executable: bool) -> Self {
        Self { path: path.into(), size, is_folder: false, mode: if executable { EXECUTABLE } else { PLAIN } }
    }

    fn line(&self) -> Line {
        if self.is_folder {
            return Line::new("folder").bytes(&self.path).show(self.mode);
        }
        let line = Line::new("file").bytes(&self.path).show(self.size).show(self.mode & 0o100 != 0);
        if matches!(self.mode, PLAIN | EXECUTABLE) { line } else { line.show(self.mode) }
    }

    fn read(line: &mut Fields<'_>) -> Result<Self, Malformed> {
        let path = line.bytes()?;
        if !stays_inside(&path) {
            return Err(Malformed(format!("the path {:?} leaves its folder", String::from_utf8_lossy(&path))));
        }
        let mut member = match line.kind {
            "folder" => Self { path, size: 0, is_folder: true, mode: EXECUTABLE },
            _ => Self::file(path, line.value()?, line.value()?),
        };
        if line.has_more() {
            member.mode = line.value::<u32>()? & 0o777;
        }
        Ok(member)
    }
}

/// Whether a path names something below the directory that it is joined to, by its text alone.
pub fn stays_inside(path: &[u8]) -> bool {
    !path.contains(&0) && path.split(|byte| *byte == b'/').all(|part| !matches!(part, b"" | b"." | b".."))
}

pub fn header<'a>(members: impl IntoIterator<Item = &'a Member>) -> Vec<u8> {
    document(KIND, members.into_iter().map(Member::line))
}

/// Whether this line is the header's last.
pub fn ends_header(line: &[u8]) -> bool {
    Fields::parse(line).is_ok_and(|line| line.kind == "eof")
}

/// The members, and where their contents start. `None` if `bytes` does not hold all of the header yet.
pub fn read_header(bytes: &[u8]) -> Result<Option<(Vec<Member>, usize)>, Malformed> {
    let Some(last) = lines(bytes).position(ends_header) else { return Ok(None) };
    let length = lines(bytes).take(last + 1).map(<[u8]>::len).sum();
    let members = read_document(KIND, &bytes[..length])?.iter_mut().map(Member::read).collect::<Result<_, _>>()?;
    Ok(Some((members, length)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(path: &str) -> Member {
        Member::file(path, 3, true)
    }

    #[test]
    fn a_header_is_read_only_when_it_is_whole() {
        let folder = Member { path: "empty".into(), size: 0, is_folder: true, mode: 0o750 };
        let members = [member("a/b\n.txt"), member("eof"), Member { mode: 0o400, ..member("key") }, folder];
        let header = header(&members);
        assert_eq!(read_header(&header[..header.len() - 1]), Ok(None));
        assert_eq!(read_header(&[&header[..], b"one\ntwo"].concat()), Ok(Some((members.to_vec(), header.len()))));
    }

    #[test]
    fn no_member_can_leave_the_folder() {
        for path in ["../a", "/a", "a/../../b", "a//b", "", "."] {
            assert!(read_header(&header(&[member(path)])).is_err(), "{path}");
        }
    }
}
