//! What tasks are made from and what they make. A task of step `a` writes a token of its own to the store, as a pod does,
//! and one of step `b` is handed it by the real code. Each result says what its attempt really had.

use std::collections::HashMap;

use super::judge::Token;
use super::operator::NAMESPACE;
use super::world::State;
use crate::backend::Bundle;
use crate::fault::{Fault, FaultKind};
use crate::space::TaskKey;
use crate::store::{NamespaceStore, sealed};
use crate::wire::archive::{self, Member};
use crate::wire::journal::{End, Ending};

/// The token that each task of a bundle finds among its inputs.
pub async fn stage_inputs(store: &NamespaceStore, bundle: &Bundle<'_>) -> Result<HashMap<TaskKey, Token>, Fault> {
    let mut inputs = HashMap::new();
    for attempt in bundle.intent.packs.iter().flatten() {
        let Some(folder) = bundle.items([attempt]).into_iter().find(|item| item.name.starts_with("d-")) else {
            continue;
        };
        let stream =
            store.piece(&folder, 0).await.map_err(|error| Fault::new(FaultKind::FilesFailed, error.to_string()))?;
        let (_, start) = archive::read_header(&stream).unwrap().unwrap();
        inputs.insert(attempt.task, serde_json::from_slice(&stream[start..]).unwrap());
    }
    Ok(inputs)
}

impl State {
    fn output_path(&self, (job, position): Token) -> object_store::path::Path {
        let job = &self.nodes.truth.jobs[job];
        format!("namespaces/{NAMESPACE}/sweeps/{}/outputs/{}/{}-{position}-000000", job.step, job.shard, job.number)
            .into()
    }

    /// Fills in an end as the runner would.
    pub fn finish_attempt(&mut self, number: usize, end: &mut End) {
        let (job, token) = (&self.nodes.truth.jobs[number], (number, end.task));
        let key = job.keys[&end.task];
        if job.spoiled.contains(&end.task) && matches!(end.ending, Ending::Exit(_)) {
            end.ending = Ending::InputChanged;
        }
        if end.ending != Ending::Exit(0) {
            return;
        }
        end.result = format!("key=k{key}\njob={number}\nplace={}", end.task).into();
        if job.step.name() == "a" {
            let content = serde_json::to_vec(&token).unwrap();
            let stream = [archive::header([&Member::file("out", content.len() as u64, false)]), content].concat();
            end.outputs = stream.len() as u64;
            if self.nodes.truth.written.insert(token) {
                self.bucket.objects.insert(self.output_path(token), sealed(&stream).into());
            }
        }
    }

    pub fn has_output(&self, token: Token) -> bool {
        self.bucket.objects.contains_key(&self.output_path(token))
    }

    /// Removes the output of a stored success for good, or changes a byte of it.
    pub fn lose_output(&mut self, remove: bool) {
        let stored: Vec<_> =
            self.nodes.truth.stored_tokens.iter().copied().filter(|token| self.has_output(*token)).collect();
        let Some(token) = self.dice.choice(stored) else { return };
        let path = self.output_path(token);
        self.judge().say(format_args!("{path} is lost"));
        self.judge().lost.insert(token);
        let mut bytes = self.bucket.objects.remove(&path).unwrap().to_vec();
        if !remove {
            *bytes.last_mut().unwrap() = b'!';
            self.bucket.objects.insert(path, bytes.into());
        }
    }
}
