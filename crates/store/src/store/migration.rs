//! Rewrites a definition of format 1 so that it gives the same tasks, with the same keys, under the current rules.
//!
//! Format 1 accepted some input that the current rules refuse unless the spec says that it is meant. So the spec is
//! made to say that, just as its author could. A spec that needs no such change stays as it is, and does not count as
//! edited.

use std::collections::BTreeSet;

use super::{Definition, Error, Expansion, NamespaceStore};
use crate::api::{Parameter, Scalar, SweepSpec, Table};
use crate::names::SweepName;
use crate::space::{Filter, Inputs, Sheet, is_shell_name, mixes_booleans_and_text, reads_underscore, steps};

// The encodings, beside UTF-8, that format 1 read without a byte order mark.
const WINDOWS_1252: &str = "windows-1252";
const UTF_16LE: &str = "utf-16le";
const UTF_16BE: &str = "utf-16be";

/// The encoding that format 1 took these bytes to have, if the current rules need it to be named.
fn assumed_encoding(bytes: &[u8]) -> Option<&'static str> {
    let zeros = |half: usize| bytes.iter().skip(half).step_by(2).filter(|byte| **byte == 0).count();
    let even = zeros(0);
    let odd = zeros(1);
    if encoding_rs::Encoding::for_bom(bytes).is_some() {
        None
    } else if even.max(odd) * 16 > bytes.len() {
        Some(if even > odd { UTF_16BE } else { UTF_16LE })
    } else {
        str::from_utf8(bytes).is_err().then_some(WINDOWS_1252)
    }
}

/// Migrates a table, and returns the names of its columns. A table that a step writes is not among the inputs, and is
/// left alone.
fn migrate_table(table: &mut Table, inputs: &Inputs) -> Vec<String> {
    let Some(bytes) = inputs.table_bytes(table).map(<[u8]>::to_vec) else { return Vec::new() };
    table.encoding = assumed_encoding(&bytes).map(String::from);
    let sheet = Sheet::read(&bytes, table).or_else(|_| {
        table.all_rows = Some(true);
        Sheet::read(&bytes, table)
    });
    sheet.map(|sheet| sheet.names).unwrap_or_default()
}

fn quote_booleans(values: &mut [Scalar]) {
    if mixes_booleans_and_text(values) {
        for value in values.iter_mut().filter(|value| value.0.is_boolean()) {
            value.0 = value.0.to_string().into();
        }
    }
}

/// Migrates an entry of `spec.parameters`, and returns the names of the parameters that it defines.
fn migrate_entry(entry: &mut Parameter, inputs: &Inputs) -> Vec<String> {
    let mut names = Vec::from_iter(entry.name.clone());
    if let Some(values) = &mut entry.values {
        quote_booleans(values);
    }
    for range in entry.sample.iter_mut().flat_map(|sample| &mut sample.ranges) {
        names.push(range.name.clone());
        quote_booleans(range.values.as_deref_mut().unwrap_or_default());
    }
    if let Some(table) = &mut entry.table {
        names.extend(migrate_table(table, inputs));
    }
    for inner in entry.zip.iter_mut().chain(&mut entry.concat).flatten() {
        names.extend(migrate_entry(inner, inputs));
    }
    names
}

/// Migrates all of a spec except the tables that its steps have written.
fn migrate_spec(spec: &mut SweepSpec, inputs: &Inputs) {
    let underscore_is_read = steps(spec).iter().filter_map(|step| step.task.script.as_deref()).any(reads_underscore);
    for entry in &mut spec.parameters {
        let names = migrate_entry(entry, inputs);
        let underscore_is_refused = underscore_is_read || entry.table.is_none();
        if names.iter().any(|name| is_shell_name(name) && (name != "_" || underscore_is_refused)) {
            entry.allow_shell_names = Some(true);
        }
    }
    spec.filter = spec.filter.as_deref().map(Filter::with_text_comparisons_marked);
}

/// How well a migrated definition reproduces the one that was stored.
#[derive(Default)]
struct Trial {
    /// How many steps have the very tasks that were stored for them.
    steps_alike: usize,
    has_flaw: bool,
}

impl NamespaceStore {
    async fn try_out(&self, sweep: &SweepName, definition: &Definition) -> Result<Trial, Error> {
        let expansion = Expansion {
            records: self,
            sweep,
            earlier: Some(definition),
            read_all: false,
            uploads: &mut BTreeSet::new(),
        };
        match expansion.run(definition.clone()).await {
            Ok(Ok(expanded)) => Ok(Trial {
                steps_alike: expanded.definition.steps_alike(definition),
                has_flaw: expanded.graph.flaw.is_some(),
            }),
            // Whoever goes on to use the definition meets these errors too, and knows what to do about them.
            Ok(Err(_)) | Err(Error::Damaged { .. } | Error::Missing(_)) => Ok(Trial::default()),
            Err(error) => Err(error),
        }
    }

    /// The definition does not hold the tables that steps wrote, but it has a digest of each step's tasks. So a table
    /// is given the settings with which more of those digests come out as they were stored.
    async fn migrate_written_tables(&self, sweep: &SweepName, definition: &mut Definition) -> Result<(), Error> {
        let is_written = |entry: &Parameter| entry.table.as_ref().is_some_and(|table| table.step.is_some());
        let written = definition.spec.parameters.iter().enumerate().filter(|(_, entry)| is_written(entry));
        let indexes: Vec<_> = written.map(|(index, _)| index).collect();
        if indexes.is_empty() || !self.try_out(sweep, definition).await?.has_flaw {
            return Ok(());
        }
        for &index in &indexes {
            let entry = &mut definition.spec.parameters[index];
            entry.allow_shell_names = Some(true);
            entry.table.get_or_insert_default().all_rows = Some(true);
        }
        let mut best = self.try_out(sweep, definition).await?;
        // One table may be written by a step that runs over another, and so be readable only in a later round.
        for _round in 0..indexes.len() {
            for &index in &indexes {
                for encoding in [WINDOWS_1252, UTF_16LE, UTF_16BE] {
                    if !best.has_flaw {
                        return Ok(());
                    }
                    let mut candidate = definition.clone();
                    candidate.spec.parameters[index].table.get_or_insert_default().encoding = Some(encoding.into());
                    let trial = self.try_out(sweep, &candidate).await?;
                    if trial.steps_alike > best.steps_alike {
                        *definition = candidate;
                        best = trial;
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) async fn migrate(&self, sweep: &SweepName, mut definition: Definition) -> Result<Definition, Error> {
        let written = definition.spec.clone();
        super::block_in_place(|| migrate_spec(&mut definition.spec, &definition.inputs));
        self.migrate_written_tables(sweep, &mut definition).await?;
        if definition.spec != written {
            definition.migrated_from = Some(written);
        }
        Ok(definition)
    }
}
