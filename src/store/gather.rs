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

/// The items of a [`StoredInputs`].
#[derive(Default)]
pub struct Handed {
    /// For each earlier step, the folder and the table of each group.
    pub inputs: Vec<BTreeMap<u32, [Arc<Item>; 2]>>,
    pub checkpoints: BTreeMap<TaskKey, Arc<Item>>,
}

fn name(kind: &str, step: &str, content: &[u8]) -> String {
    format!("{kind}{}{:.32}", handed_tag(step), blake3::hash(content).to_hex().as_str())
}

impl ArchiveRef {
    /// The name under which a site has it, whether it was made there or sent.
    pub fn item_name(&self, step: &StepId) -> String {
        name(FOLDER_ITEM, &step.to_string(), format!("{} {}", self.shard, self.file()).as_bytes())
    }

    fn item(&self, step: &StepId, size: u64) -> Item {
        Item::handed(self.item_name(step), &step.to_string(), Vec::new(), vec![self.span(0..size)])
    }

    fn span(&self, bytes: std::ops::Range<u64>) -> ArchivePart {
        ArchivePart {
            shard: self.shard.to_string(),
            job: self.job,
            position: self.position,
            artifact: self.artifact,
            bytes,
        }
    }
}

fn rows(need: &Need, inputs: &[(u32, Arc<Outcome>)]) -> Vec<u8> {
    let (space, [folder, _]) = (&need.earlier.space, need.paths());
    let mut results = ResultColumns::default();
    inputs.iter().for_each(|(_, outcome)| results.add(&outcome.result));
    let ours = ["sweep_task", "sweep_dir"];
    let mut writer = csv::Writer::from_writer(Vec::new());
    let header = space.names.iter().cloned().chain(results.header(&space.names, &ours));
    // Writing rows of one length to memory cannot fail.
    let _ = writer.write_record(header.chain(ours.map(String::from)));
    for (index, outcome) in inputs {
        let text = |cell: Cell| {
            let json = cell.as_ref().map_or("null", |value| value.get());
            serde_json::from_str::<Option<String>>(json).map_or_else(|_| json.into(), Option::unwrap_or_default)
        };
        let dir = if need.gathers { format!("{folder}/{}", outcome.task) } else { folder.clone() };
        let ours = [outcome.task.to_string(), outcome.outputs.map(|_| dir).unwrap_or_default()];
        let _ = writer.write_record(
            space
                .point(*index)
                .into_iter()
                .map(String::from)
                .chain(results.cells(Some(&outcome.result)).map(text))
                .chain(ours),
        );
    }
    writer.into_inner().unwrap_or_default()
}

impl NamespaceStore {
    /// One archive of several, each in a folder named after its task.
    async fn gathered(&self, step: &StepId, inputs: &[(u32, Arc<Outcome>)]) -> Result<Item, Error> {
        let read = async |(task, (archive, size)): (String, (ArchiveRef, u64))| {
            let (members, start) = read_members(self, step, &archive).await?;
            let within = |member: Member| Member { path: [task.as_bytes(), b"/", &member.path].concat(), ..member };
            Ok::<_, Error>((members.into_iter().map(within).collect::<Vec<_>>(), archive.span(start..size)))
        };
        let archives = inputs
            .iter()
            .filter_map(|(_, outcome)| Some((outcome.task.to_string(), outcome.artifact(Artifact::Outputs)?)));
        let reads: Vec<_> = archives.map(&read).collect();
        let (members, spans): (Vec<_>, Vec<_>) = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        let head = archive::header(members.iter().flatten());
        Ok(Item::handed(
            name(FOLDER_ITEM, &step.to_string(), &serde_json::to_vec(&spans).unwrap_or_default()),
            &step.to_string(),
            head,
            spans,
        ))
    }

    pub async fn hand_over(&self, later: &StepId, plan: &Plan, handover: StoredInputs) -> Result<Handed, Error> {
        let checkpoints = handover.checkpoints.into_iter();
        let checkpoints =
            checkpoints.map(|(task, (archive, size))| (task, Arc::new(archive.item(later, size)))).collect();
        let mut handed = Handed { inputs: Vec::new(), checkpoints };
        for (need, groups) in plan.needs.iter().zip(handover.successes) {
            let (step, mut items) = (later.sweep().step(&need.earlier.step), BTreeMap::new());
            for (group, inputs) in groups {
                let only = inputs.first().filter(|_| !need.gathers);
                let folder = match only.and_then(|(_, only)| only.artifact(Artifact::Outputs)) {
                    Some((archive, size)) => archive.item(&step, size),
                    None => self.gathered(&step, &inputs).await?,
                };
                let rows = rows(need, &inputs);
                let table =
                    Item::handed(name(FILE_ITEM, &step.to_string(), &rows), &step.to_string(), rows, Vec::new());
                items.insert(group, [folder, table].map(Arc::new));
            }
            handed.inputs.push(items);
        }
        Ok(handed)
    }

    /// The next few megabytes of such an item's stream.
    pub(super) async fn handed_piece(
        &self,
        step: &StepId,
        head: &[u8],
        spans: &[ArchivePart],
        offset: u64,
    ) -> Result<Vec<u8>, Error> {
        let start = &head[head.len().min(offset as usize)..head.len().min((offset + CHUNK) as usize)];
        let (mut wanted, mut at) = (Vec::new(), head.len() as u64);
        for ArchivePart { shard, job, position, artifact, bytes } in spans {
            let (from, length) = (offset.saturating_sub(at), bytes.end - bytes.start);
            let to = length.min((offset + CHUNK).saturating_sub(at));
            let archive = || ArchiveRef { shard: shard.into(), job: *job, position: *position, artifact: *artifact };
            wanted.extend((from < to).then(|| (archive(), bytes.start + from..bytes.start + to)));
            at += length;
        }
        let read = async |(archive, range): (ArchiveRef, std::ops::Range<u64>)| {
            let (mut bytes, length) = (Vec::new(), (range.end - range.start) as usize);
            while bytes.len() < length {
                bytes.extend(self.outputs(step, &archive, range.start + bytes.len() as u64).await?);
            }
            bytes.truncate(length);
            Ok::<_, Error>(bytes)
        };
        let reads: Vec<_> = wanted.into_iter().map(&read).collect();
        Ok([start, &stream::iter(reads).buffered(READS_AT_ONCE).try_concat().await?].concat())
    }
}
