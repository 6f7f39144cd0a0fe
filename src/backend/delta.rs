//! Works out which bytes of a folder's new version a site can copy from an earlier version that it has.

use std::collections::HashMap;
use std::ops::Range;

use crate::space::{Digest, Item, Part};

/// Each piece costs a flush at the site, so a shorter run of bytes is sent although the site has it.
const SHORTEST_COPY: u64 = 16 << 10;

/// An item that is whole at a site.
pub struct Earlier {
    pub name: String,
    /// Where each chunk starts in the item's stream.
    offsets: HashMap<Digest, u64>,
}

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Send(Vec<Part<'a>>),
    /// These bytes of the earlier item's stream.
    Copy(Range<u64>),
}

impl Piece<'_> {
    pub fn length(&self) -> u64 {
        match self {
            Self::Send(parts) => parts.iter().map(Part::length).sum(),
            Self::Copy(bytes) => bytes.end - bytes.start,
        }
    }
}

impl Earlier {
    pub fn new(item: &Item) -> Self {
        Self { name: item.name.clone(), offsets: item.chunk_offsets().collect() }
    }

    fn find(&self, part: &Part<'_>) -> Option<Range<u64>> {
        let Part::Chunk(digest, within) = part else { return None };
        self.offsets.get(*digest).map(|start| start + within.start as u64..start + within.end as u64)
    }

    /// Divides consecutive parts of the new version into those that must be sent and those that can be copied.
    pub fn pieces<'a>(&self, parts: Vec<Part<'a>>) -> Vec<Piece<'a>> {
        let mut runs = Vec::<(Option<Range<u64>>, Vec<Part<'a>>)>::new();
        for part in parts.into_iter().filter(|part| part.length() > 0) {
            match (runs.last_mut(), self.find(&part)) {
                (Some((Some(run), parts)), Some(found)) if run.end == found.start => {
                    run.end = found.end;
                    parts.push(part);
                }
                (_, found) => runs.push((found, vec![part])),
            }
        }
        let mut pieces = Vec::new();
        for (found, parts) in runs {
            match (found.filter(|run| run.end - run.start >= SHORTEST_COPY), pieces.last_mut()) {
                (Some(run), _) => pieces.push(Piece::Copy(run)),
                (None, Some(Piece::Send(before))) => before.extend(parts),
                (None, _) => pieces.push(Piece::Send(parts)),
            }
        }
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::space::{StoredFile, Upload};

    fn folder(chunks: [&str; 4]) -> Item {
        let file = |(path, chunk): (&str, &str)| StoredFile {
            path: path.into(),
            size: 10_000,
            executable: false,
            chunks: vec![chunk.into()],
        };
        Upload { files: ["a", "b", "c", "d"].into_iter().zip(chunks).map(file).collect() }.item("u", "", None).unwrap()
    }

    #[test]
    fn only_the_header_a_changed_file_and_short_runs_are_sent() {
        let (old, new) = (folder(["1", "2", "3", "4"]), folder(["1", "2", "edited", "4"]));
        let header = old.size - 40_000;
        let pieces = Earlier::new(&old).pieces(new.piece(0));
        assert_eq!(pieces.iter().map(Piece::length).collect::<Vec<_>>(), [header, 20_000, 20_000]);
        assert!(matches!(&pieces[..], [Piece::Send(_), Piece::Copy(run), Piece::Send(_)] if run.start == header));
    }
}
