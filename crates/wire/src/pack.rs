//! A pack: the tasks that one job starts with.

use super::line::{Fields, Line, Malformed, document, read_document};

const KIND: &str = "sweepgrid-pack";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PackedTask {
    pub key: String,
    pub attempt: u32,
    /// The task is not started with less walltime left than this.
    pub needs_ms: u64,
    /// The names of the task's stored files and folders, in the order of the recipe's paths. An extra name at the end
    /// is the checkpoint that an earlier attempt left in the store.
    pub items: Vec<String>,
    /// The values of the task's parameters, in the order of the job spec's.
    pub values: Vec<String>,
    /// The [`digest_of_stamps`] that the data to which the task links must have.
    pub site_data: Option<u64>,
}

/// The hash FNV-1a, which unlike the standard library's is the same in every release.
pub fn stable_hash(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// One number for the stamps of all the data that a task links to. Data that is missing has no stamp.
pub fn digest_of_stamps(stamps: impl Iterator<Item = Option<u64>>) -> u64 {
    stable_hash(stamps.flat_map(|stamp| stamp.unwrap_or(0).to_le_bytes()))
}

impl PackedTask {
    pub(super) fn write(&self, line: Line) -> Line {
        let key = self.site_data.map_or(self.key.clone(), |digest| format!("{} {digest}", self.key));
        line.bytes(key).show(self.attempt).show(self.needs_ms).bytes(self.items.join(" ")).each(&self.values)
    }

    pub(super) fn read(line: &mut Fields<'_>) -> Result<Self, Malformed> {
        let key = line.text()?;
        let (key, digest) = key.split_once(' ').unwrap_or((&key, ""));
        Ok(Self {
            key: key.into(),
            site_data: digest.parse().ok(),
            attempt: line.value()?,
            needs_ms: line.value()?,
            items: line.text()?.split_whitespace().map(String::from).collect(),
            values: line.rest(Fields::text)?,
        })
    }
}

/// The share of a job's walltime, and the most seconds, that its runner keeps for stopping tasks and ending the
/// journal.
pub const MARGIN: (f64, f64) = (0.05, 30.0);

pub fn margin(walltime: f64) -> f64 {
    (walltime * MARGIN.0).min(MARGIN.1)
}

pub fn encode(tasks: impl IntoIterator<Item = PackedTask>) -> Vec<u8> {
    document(KIND, tasks.into_iter().map(|task| task.write(Line::new("task"))))
}

pub fn decode(bytes: &[u8]) -> Result<Vec<PackedTask>, Malformed> {
    read_document(KIND, bytes)?.iter_mut().map(PackedTask::read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pack_is_read_as_it_was_written() {
        let (items, values) = (vec!["f-1".into(), "d-2".into()], vec!["é\n".into(), String::new()]);
        let tasks = [
            PackedTask { key: "k".into(), attempt: 2, needs_ms: 9, items, values, site_data: Some(7) },
            PackedTask::default(),
        ];
        assert_eq!(decode(&encode(tasks.clone())).unwrap(), tasks);
    }
}
