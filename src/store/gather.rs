//! Turns what earlier tasks have left in the store into the items that later tasks find in `inputs/`.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::columns::ResultColumns;
use super::outputs::read_members;
use super::{ArchiveRef, Cell, Error, NamespaceStore};
use crate::engine::StoredInputs;
use crate::names::StepId;
use crate::record::Outcome;
use crate::space::{ArchivePart, Item, Need, Plan, TaskKey};
use crate::wire::archive::{self, CHUNK, Member};
use crate::wire::layout::{Artifact, FILE_ITEM, FOLDER_ITEM, handed_tag};

const READS_AT_ONCE: usize = 16;

/// The items that a shard's tasks are handed, made from a [`StoredInputs`].
#[derive(Default)]
pub struct Handed {
    /// For each earlier step and each group of its tasks, two items: the folder of outputs, and the table of results.
    pub inputs: Vec<BTreeMap<u32, [Arc<Item>; 2]>>,
    pub checkpoints: BTreeMap<TaskKey, Arc<Item>>,
}

/// Names an item by its content.
fn content_name(kind: &str, step: &str, content: &[u8]) -> String {
    format!("{kind}{}{:.32}", handed_tag(step), blake3::hash(content).to_hex().as_str())
}

impl ArchiveRef {
    /// The name of this archive as an item at a site, whether it was made there or sent there.
    pub fn item_name(&self, step: &StepId) -> String {
        content_name(FOLDER_ITEM, &step.to_string(), format!("{} {}", self.shard, self.file()).as_bytes())
    }

    fn item(&self, step: &StepId, size: u64) -> Item {
        Item::handed(self.item_name(step), &step.to_string(), Vec::new(), vec![self.part(0..size)])
    }

    fn part(&self, bytes: std::ops::Range<u64>) -> ArchivePart {
        ArchivePart {
            shard: self.shard.to_string(),
            job: self.job,
            position: self.position,
            artifact: self.artifact,
            bytes,
        }
    }
}

/// A cell as CSV text: a string without its quotes, nothing for a null, and JSON for anything else.
fn csv_text(cell: Cell) -> String {
    let json = cell.as_ref().map_or("null", |value| value.get());
    match serde_json::from_str::<Option<String>>(json) {
        Ok(string) => string.unwrap_or_default(),
        Err(_) => json.into(),
    }
}

/// The table of some successes of an earlier step, with each task's point, results, key and folder.
fn results_csv(need: &Need, inputs: &[(u32, Arc<Outcome>)]) -> Vec<u8> {
    let space = &need.earlier.space;
    let [folder, _] = need.paths();
    let mut results = ResultColumns::default();
    for (_, outcome) in inputs {
        results.add(&outcome.result);
    }
    let ours = ["sweep_task", "sweep_dir"];
    let mut writer = csv::Writer::from_writer(Vec::new());
    let header = space.names.iter().cloned().chain(results.header(&space.names, &ours));
    // Writing rows of one length to memory cannot fail.
    let _ = writer.write_record(header.chain(ours.map(String::from)));
    for (index, outcome) in inputs {
        let dir = if need.gathers { format!("{folder}/{}", outcome.task) } else { folder.clone() };
        let mut row: Vec<_> = space.point(*index).into_iter().map(String::from).collect();
        row.extend(results.cells(Some(&outcome.result)).map(csv_text));
        row.push(outcome.task.to_string());
        row.push(if outcome.outputs.is_some() { dir } else { String::new() });
        let _ = writer.write_record(row);
    }
    writer.into_inner().unwrap_or_default()
}

impl NamespaceStore {
    /// Joins the outputs of several tasks into one item, with each task's files in a folder that is named by its key.
    async fn gathered(&self, step: &StepId, inputs: &[(u32, Arc<Outcome>)]) -> Result<Item, Error> {
        let read = async |(task, (archive, size)): (String, (ArchiveRef, u64))| {
            let (members, start) = read_members(self, step, &archive).await?;
            let in_folder = |member: Member| Member { path: [task.as_bytes(), b"/", &member.path].concat(), ..member };
            Ok::<_, Error>((members.into_iter().map(in_folder).collect::<Vec<_>>(), archive.part(start..size)))
        };
        let archives = inputs
            .iter()
            .filter_map(|(_, outcome)| Some((outcome.task.to_string(), outcome.artifact(Artifact::Outputs)?)));
        let reads: Vec<_> = archives.map(&read).collect();
        let (members, spans): (Vec<_>, Vec<_>) = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        let head = archive::header(members.iter().flatten());
        let step = step.to_string();
        let name = content_name(FOLDER_ITEM, &step, &serde_json::to_vec(&spans).unwrap_or_default());
        Ok(Item::handed(name, &step, head, spans))
    }

    /// Makes the items that a shard of the step `later` needs from earlier steps and earlier attempts.
    pub async fn hand_over(&self, later: &StepId, plan: &Plan, handover: StoredInputs) -> Result<Handed, Error> {
        let checkpoints = handover.checkpoints.into_iter();
        let checkpoints =
            checkpoints.map(|(task, (archive, size))| (task, Arc::new(archive.item(later, size)))).collect();
        let mut handed = Handed { inputs: Vec::new(), checkpoints };
        for (need, groups) in plan.needs.iter().zip(handover.successes) {
            let step = later.sweep().step(&need.earlier.step);
            let mut items = BTreeMap::new();
            for (group, inputs) in groups {
                let only = inputs.first().filter(|_| !need.gathers);
                let folder = match only.and_then(|(_, only)| only.artifact(Artifact::Outputs)) {
                    Some((archive, size)) => archive.item(&step, size),
                    None => self.gathered(&step, &inputs).await?,
                };
                let csv = results_csv(need, &inputs);
                let name = content_name(FILE_ITEM, &step.to_string(), &csv);
                let table = Item::handed(name, &step.to_string(), csv, Vec::new());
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
        head: &[u8],
        spans: &[ArchivePart],
        offset: u64,
    ) -> Result<Vec<u8>, Error> {
        let end = offset + CHUNK;
        let from_head = &head[head.len().min(offset as usize)..head.len().min(end as usize)];
        let mut wanted = Vec::new();
        let mut span_offset = head.len() as u64;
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
        Ok([from_head, &stream::iter(reads).buffered(READS_AT_ONCE).try_concat().await?].concat())
    }
}
