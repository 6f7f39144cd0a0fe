//! Turns what earlier tasks have left in the store into the items that later tasks find in `inputs/`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::columns::{ResultColumns, plain};
use super::outputs::read_members;
use super::{ArchiveRef, Error, NamespaceStore};
use crate::engine::StoredInputs;
use crate::names::StepId;
use crate::record::{Columns, KeptResult, Outcome, Success, Verdict};
use crate::space::{ArchivePart, Item, Need, Plan, TaskKey};
use crate::spill::{Spill, Spilled};
use crate::wire::archive::{self, CHUNK, Member};
use crate::wire::layout::{FILE_ITEM, FOLDER_ITEM, handed_tag};

const READS_AT_ONCE: usize = 16;
/// Bounds the memory of the reads that wait for their turn.
const READS_PER_BATCH: usize = 1024;

/// The items that a shard's tasks are handed, made from a [`StoredInputs`].
#[derive(Default)]
pub struct Handed {
    /// For each earlier step and each group of its tasks, two items: the folder of outputs, and the table of results.
    pub inputs: Vec<BTreeMap<u32, [Arc<Item>; 2]>>,
    pub checkpoints: BTreeMap<TaskKey, Arc<Item>>,
}

/// Names an item by the hash of its content.
fn content_name(kind: &str, step: &str, hash: blake3::Hash) -> String {
    format!("{kind}{}{:.32}", handed_tag(step), hash.to_hex().as_str())
}

/// The name of an archive as an item at a site, whether it was made there or sent there.
pub fn item_name(archive: &ArchiveRef, step: &StepId) -> String {
    let hash = blake3::hash(format!("{} {}", archive.shard, archive.file()).as_bytes());
    content_name(FOLDER_ITEM, &step.to_string(), hash)
}

fn item_of(archive: &ArchiveRef, step: &StepId, size: u64) -> Item {
    let parts = vec![archive.part(0..size)];
    Item::handed(item_name(archive, step), &step.to_string(), Spilled::in_memory(Vec::new()), parts)
}

/// Copies the result of a success into `spill`, so that a [`Success`] made of the outcome takes no memory for it.
pub fn spill_result(outcome: &mut Outcome, spill: &Spill) {
    if outcome.verdict == Verdict::Succeeded
        && !outcome.result.is_empty()
        && let Ok(json) = serde_json::to_vec(&outcome.result)
    {
        outcome.spilled_result = Some(Box::new(spill.append(&json)));
    }
}

fn read_result(success: &Success) -> io::Result<Cow<'_, Columns>> {
    Ok(match success.result() {
        None => Cow::Owned(Columns::new()),
        Some(KeptResult::InMemory(result)) => Cow::Borrowed(result),
        Some(KeptResult::Spilled(json)) => Cow::Owned(serde_json::from_slice(&json.read()?)?),
    })
}

/// Appends to a spill, and hashes what it has appended.
struct HashingWriter<'a> {
    spill: &'a Spill,
    hasher: blake3::Hasher,
}

impl io::Write for HashingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.spill.append(bytes);
        self.hasher.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The table of some successes of an earlier step, with each task's point, results, key and folder. It is written to
/// `spill`, to which nothing else may append meanwhile.
fn results_table(step: &StepId, need: &Need, inputs: &[(u32, Success)], spill: &Spill) -> io::Result<Item> {
    let Plan { space, tasks, .. } = &*need.earlier;
    let [folder, _] = need.paths();
    let mut results = ResultColumns::default();
    for (_, success) in inputs {
        results.add(&*read_result(success)?);
    }
    let ours = ["sweep_task", "sweep_dir"];
    let start = spill.len();
    let mut writer = csv::Writer::from_writer(HashingWriter { spill, hasher: blake3::Hasher::new() });
    let header = space.names.iter().cloned().chain(results.header(&space.names, &ours));
    writer.write_record(header.chain(ours.map(String::from)))?;
    for (index, success) in inputs {
        let task = tasks.key(*index);
        let dir = if need.gathers { format!("{folder}/{task}") } else { folder.clone() };
        let mut row: Vec<_> = space.point(*index).into_iter().map(String::from).collect();
        row.extend(results.cells(Some(&*read_result(success)?)).map(|cell| plain(&cell)));
        row.push(task.to_string());
        row.push(if success.has_outputs() { dir } else { String::new() });
        writer.write_record(row)?;
    }
    writer.flush()?;
    let step = step.to_string();
    let name = content_name(FILE_ITEM, &step, writer.get_ref().hasher.finalize());
    Ok(Item::handed(name, &step, spill.slice(start..spill.len()), Vec::new()))
}

impl NamespaceStore {
    /// Joins the outputs of several tasks into one item, with each task's files in a folder that is named by its key.
    async fn gathered(&self, step: &StepId, need: &Need, inputs: &[(u32, Success)]) -> Result<Item, Error> {
        let read = async |(task, (archive, size)): (String, (ArchiveRef, u64))| {
            let (members, start) = read_members(self, step, &archive).await?;
            let in_folder = |member: Member| Member { path: [task.as_bytes(), b"/", &member.path].concat(), ..member };
            Ok::<_, Error>((members.into_iter().map(in_folder).collect::<Vec<_>>(), archive.part(start..size)))
        };
        let tasks = &need.earlier.tasks;
        let (mut members, mut spans) = (Vec::new(), Vec::new());
        for batch in inputs.chunks(READS_PER_BATCH) {
            let archives =
                batch.iter().filter_map(|(index, success)| Some((tasks.key(*index).to_string(), success.outputs()?)));
            let reads: Vec<_> = archives.map(&read).collect();
            let mut reads = stream::iter(reads).buffered(READS_AT_ONCE);
            while let Some((own_members, span)) = reads.try_next().await? {
                members.extend(own_members);
                spans.push(span);
            }
        }
        let head = Spilled::in_memory(archive::header(&members));
        let step = step.to_string();
        let name = content_name(FOLDER_ITEM, &step, blake3::hash(&serde_json::to_vec(&spans).unwrap_or_default()));
        Ok(Item::handed(name, &step, head, spans))
    }

    /// Makes the items that a shard of the step `later` needs from earlier steps and earlier attempts.
    pub async fn hand_over(&self, later: &StepId, plan: &Plan, handover: StoredInputs) -> Result<Handed, Error> {
        let checkpoints = handover.checkpoints.into_iter();
        let checkpoints =
            checkpoints.map(|(task, (archive, size))| (task, Arc::new(item_of(&archive, later, size)))).collect();
        let mut handed = Handed { inputs: Vec::new(), checkpoints };
        let tables = Spill::default();
        for (need, groups) in plan.needs.iter().zip(handover.successes) {
            let step = later.sweep().step(&need.earlier.step);
            let mut items = BTreeMap::new();
            for (group, inputs) in groups {
                let only = inputs.first().filter(|_| !need.gathers);
                let folder = match only.and_then(|(_, only)| only.outputs()) {
                    Some((archive, size)) => item_of(&archive, &step, size),
                    None => self.gathered(&step, need, &inputs).await?,
                };
                let table = results_table(&step, need, &inputs, &tables).map_err(Error::temporary)?;
                items.insert(group, [folder, table].map(Arc::new));
            }
            handed.inputs.push(items);
        }
        Ok(handed)
    }

    /// Reads up to [`CHUNK`] bytes of a handed item from `offset` on. The item's stream is `head`, followed by `spans`.
    pub(super) async fn handed_piece(
        &self,
        step: &StepId,
        head: &Spilled,
        spans: &[ArchivePart],
        offset: u64,
    ) -> Result<Vec<u8>, Error> {
        let end = offset + CHUNK;
        let from_head = head.read_part(offset..end).map_err(Error::temporary)?;
        let mut wanted = Vec::new();
        let mut span_offset = head.len();
        for ArchivePart { shard, job, position, artifact, bytes } in spans {
            let length = bytes.end - bytes.start;
            let from = offset.saturating_sub(span_offset);
            let to = length.min(end.saturating_sub(span_offset));
            if from < to {
                let archive = ArchiveRef { shard: shard.into(), job: *job, position: *position, artifact: *artifact };
                wanted.push((archive, bytes.start + from..bytes.start + to));
            }
            span_offset += length;
        }
        let read = async |(archive, range): (ArchiveRef, std::ops::Range<u64>)| {
            let length = (range.end - range.start) as usize;
            let mut bytes = Vec::new();
            while bytes.len() < length {
                bytes.extend(self.outputs(step, &archive, range.start + bytes.len() as u64).await?);
            }
            bytes.truncate(length);
            Ok::<_, Error>(bytes)
        };
        let reads: Vec<_> = wanted.into_iter().map(&read).collect();
        Ok([from_head, stream::iter(reads).buffered(READS_AT_ONCE).try_concat().await?].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Outputs;
    use crate::wire::layout::Artifact;

    #[test]
    fn a_success_has_the_outputs_and_the_result_of_its_outcome_whether_that_is_spilled_or_not() {
        assert_eq!(size_of::<Success>(), 40);
        let spill = Spill::default();
        for json in ["{}", r#"{"z":1.10,"a":"x\ny"}"#, r#"{"big":123456789012345678901234567890}"#] {
            let (result, outputs) = (serde_json::from_str(json).unwrap(), Some(Outputs { position: 3, bytes: 9 }));
            let mut outcome = Outcome { verdict: Verdict::Succeeded, job: 2, result, outputs, ..Outcome::default() };
            let in_memory = Success::of(&outcome);
            spill_result(&mut outcome, &spill);
            for success in [in_memory, Success::of(&outcome)] {
                assert_eq!(serde_json::to_string(&read_result(&success).unwrap()).unwrap(), json);
                assert_eq!(success.outputs(), outcome.artifact(Artifact::Outputs));
            }
        }
    }
}
