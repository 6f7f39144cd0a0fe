//! The set of indexes that remain when some are dropped. It takes a bit and a half for each original index.

/// A bitmap that finds its nth set bit quickly, which is done for every task. A roaring bitmap would scan up to a
/// thousand words for that.
#[derive(Debug, Clone, Default)]
pub struct Kept {
    words: Vec<u64>,
    /// For each of `words`, how many bits are set in the earlier words.
    before: Vec<u32>,
    count: u32,
}

impl FromIterator<bool> for Kept {
    fn from_iter<I: IntoIterator<Item = bool>>(verdicts: I) -> Self {
        let mut kept = Self::default();
        for (index, keep) in verdicts.into_iter().enumerate() {
            if index % 64 == 0 {
                kept.words.push(0);
                kept.before.push(kept.count);
            }
            kept.words[index / 64] |= u64::from(keep) << (index % 64);
            kept.count += u32::from(keep);
        }
        kept
    }
}

impl Kept {
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The original index of the nth kept element.
    pub fn nth(&self, n: u32) -> u32 {
        let word = self.before.partition_point(|before| *before <= n) - 1;
        let mut bits = self.words[word];
        for _ in self.before[word]..n {
            // Clears the lowest set bit.
            bits &= bits - 1;
        }
        word as u32 * 64 + bits.trailing_zeros()
    }
}
