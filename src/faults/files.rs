//! Simulates tasks' inputs and outputs. An attempt of step `a` writes its own ID to the store as its output, as a pod
//! does, and the real code hands that output to a task of step `b`. The checker can then tell what each attempt was
//! given.

use std::collections::HashMap;

use super::checker::AttemptId;
use super::operator::NAMESPACE;
use super::world::State;
use crate::backend::Bundle;
use crate::fault::{Fault, FaultKind};
use crate::space::TaskKey;
use crate::store::{NamespaceStore, sealed};
use crate::wire::archive::{self, Member};
use crate::wire::journal::{End, Ending};

/// For each task of a bundle, reads which attempt wrote the input that the task is given.
pub async fn stage_inputs(store: &NamespaceStore, bundle: &Bundle<'_>) -> Result<HashMap<TaskKey, AttemptId>, Fault> {
    let mut inputs = HashMap::new();
    for attempt in bundle.intent.packs.iter().flatten() {
        let Some(folder) = bundle.items([attempt]).into_iter().find(|item| item.name.starts_with("d-")) else {
            continue;
        };
        let stream =
            store.piece(&folder, 0).await.map_err(|error| Fault::new(FaultKind::FilesFailed, error.to_string()))?;
        let (_, start) = archive::read_header(&stream).unwrap().unwrap();
        let (job, position) = serde_json::from_slice(&stream[start..]).unwrap();
        inputs.insert(attempt.task, AttemptId { job, position });
    }
    Ok(inputs)
}

impl State {
    fn output_path(&self, AttemptId { job, position }: AttemptId) -> object_store::path::Path {
        let job = &self.runners.observer.jobs[job];
        format!("namespaces/{NAMESPACE}/sweeps/{}/outputs/{}/{}-{position}-000000", job.step, job.shard, job.number)
            .into()
    }

    /// Fills in the journal's entry for the end of an attempt as the runner would, and writes the attempt's output.
    pub fn finish_attempt(&mut self, number: usize, end: &mut End) {
        let job = &self.runners.observer.jobs[number];
        let attempt = AttemptId { job: number, position: end.task };
        let key = job.keys[&end.task];
        if job.spoiled.contains(&end.task) && matches!(end.ending, Ending::Exit(_) | Ending::Pruned) {
            end.ending = Ending::InputChanged;
        }
        if !end.ending.gives_result() {
            return;
        } else if end.ending == Ending::Pruned {
            let values = [("key", format!("k{key}")), ("job", number.to_string()), ("place", end.task.to_string())];
            return end.progress.values.extend(values.map(|(name, value)| (name.into(), value)));
        }
        end.result = format!("key=k{key}\njob={number}\nplace={}", end.task).into();
        if job.step.name() == "a" {
            let content = serde_json::to_vec(&(attempt.job, attempt.position)).unwrap();
            let stream = [archive::header([&Member::file("out", content.len() as u64, false)]), content].concat();
            end.outputs = stream.len() as u64;
            if self.runners.observer.written.insert(attempt) {
                self.bucket.objects.insert(self.output_path(attempt), sealed(&stream).into());
            }
        }
    }

    pub fn has_output(&self, attempt: AttemptId) -> bool {
        self.bucket.objects.contains_key(&self.output_path(attempt))
    }

    /// Removes the output of a stored success for good, or changes a byte of it.
    pub fn lose_output(&mut self, remove: bool) {
        let stored: Vec<_> = self
            .runners
            .observer
            .stored_successes
            .iter()
            .copied()
            .filter(|attempt| self.has_output(*attempt))
            .collect();
        let Some(attempt) = self.random.choice(stored) else { return };
        let path = self.output_path(attempt);
        self.checker().log(format_args!("{path} is lost"));
        self.checker().lost.insert(attempt);
        let mut bytes = self.bucket.objects.remove(&path).unwrap().to_vec();
        if !remove {
            *bytes.last_mut().unwrap() = b'!';
            self.bucket.objects.insert(path, bytes.into());
        }
    }
}
