//! Where the tables of a Sweep come from: the spec itself, a ConfigMap or an upload.

use std::collections::BTreeSet;

use super::files::unsent_local;
use super::inputs::look_up;
use super::sheet::{MOST_BYTES, Sheet, check_size, encoding_named};
use super::upload::no_such_upload;
use super::{Inputs, Invalid, Item, check_upload_name, snapshot_version};
use crate::api::{KeyRef, Parameter, SweepSpec, Table};
use crate::wire::layout::FOLDER_ITEM;

const ONE_SOURCE: &str = "give exactly one of local, csv, configMapKeyRef, stored and step";

/// All the tables of `parameters`, including those inside `zip` and `concat`, in the order in which they are read.
pub(super) fn tables(parameters: &[Parameter]) -> Vec<&Table> {
    fn within(entry: &Parameter) -> impl Iterator<Item = &Table> {
        entry.table.iter().chain(entry.zip.iter().chain(&entry.concat).flat_map(|entries| tables(entries)))
    }
    parameters.iter().flat_map(within).collect()
}

fn nested(field: &str) -> Invalid {
    Invalid::new(field, "a table that a step writes cannot be in zip or concat; make it an entry of its own")
}

/// Refuses an `encoding` that is unknown, or that would garble a text which is decoded already.
pub(super) fn check_encoding(field: &str, table: &Table) -> Result<(), Invalid> {
    let Some(name) = &table.encoding else { return Ok(()) };
    let field = format!("{field}.encoding");
    let encoding = encoding_named(name).map_err(|problem| Invalid::new(&field, problem))?;
    if encoding != encoding_rs::UTF_8 && table.csv.as_ref().is_some_and(|text| !text.is_ascii()) {
        return Err(Invalid::new(field, "applies only to a table in a file, and csv is text already; remove it"));
    }
    Ok(())
}

fn split(stored: &str) -> (&str, &str) {
    stored.split_once('/').unwrap_or((stored, ""))
}

/// The names of the uploads that hold the Sweep's tables.
pub fn table_uploads(spec: &SweepSpec) -> BTreeSet<String> {
    let names = tables(&spec.parameters).into_iter().filter_map(|table| Some(split(table.stored.as_ref()?).0));
    names.filter(|name| check_upload_name(name).is_ok()).map(String::from).collect()
}

impl Inputs {
    fn table_item(&self, field: &str, stored: &str) -> Result<Item, Invalid> {
        let (name, path) = split(stored);
        check_upload_name(name).map_err(|problem| Invalid::new(field, problem))?;
        let upload = self.uploads.get(name).ok_or_else(|| match self.lenient {
            true => format!(
                "the points come from the upload {name:?}, which is not at hand; give the --store that has it, or for \
                 a command that reads no store, put the table in csv or a ConfigMap"
            ),
            false => no_such_upload(name),
        });
        match upload.and_then(|upload| upload.item(name, path, None)) {
            Ok(item) if item.name.starts_with(FOLDER_ITEM) => {
                Err(Invalid::new(field, format!("{stored:?} is a folder; name a file in it, as NAME/PATH")))
            }
            item => item.map_err(|problem| Invalid::awaited(field, problem)),
        }
    }

    /// The stored tables that are in `uploads` and not yet in `tables`, as far as the limit on their size allows.
    pub fn unread_tables(&self, spec: &SweepSpec) -> Vec<(String, Item)> {
        let mut seen = BTreeSet::new();
        let mut bytes = 0;
        let names = tables(&spec.parameters).into_iter().filter_map(|table| table.stored.as_ref());
        let names = names.filter(|name| !self.tables.contains_key(*name) && seen.insert(*name));
        let items = names.filter_map(|name| Some((name.clone(), self.table_item("", name).ok()?)));
        let fits = |(_, item): &(String, Item)| {
            bytes += item.size;
            bytes <= MOST_BYTES
        };
        items.take_while(fits).collect()
    }

    fn config_table(&self, field: &str, wanted: &KeyRef) -> Result<&[u8], Invalid> {
        let name = &wanted.name;
        let map = self.config_maps.get(&wanted.name);
        if wanted.optional == Some(true) {
            return Err(Invalid::new(
                format!("{field}.optional"),
                "a table cannot be optional, since the points come from it; remove this field",
            ));
        } else if map.is_none() && self.lenient {
            let problem = format!("the points come from the ConfigMap {name:?}, which the files lack; add it with -f");
            return Err(Invalid::awaited(field, problem));
        }
        Ok(look_up(field, "ConfigMap", wanted, map)?.map_or(&[], |value| &value.0))
    }

    /// The content of a table, or `None` if these inputs do not have it.
    pub fn table_bytes<'a>(&'a self, table: &'a Table) -> Option<&'a [u8]> {
        match (&table.csv, &table.config_map_key_ref, &table.stored) {
            (Some(text), ..) => Some(text.as_bytes()),
            (_, Some(wanted), _) => self.config_table("", wanted).ok(),
            (.., stored) => Some(&self.tables.get(stored.as_ref()?)?.0),
        }
    }

    /// Reads a table. `total_bytes` is the size of all the Sweep's tables so far, and this table's size is added to it.
    pub(super) fn sheet(&self, field: &str, table: &Table, total_bytes: &mut u64) -> Result<Sheet, Invalid> {
        check_encoding(field, table)?;
        let (field, source, bytes) = match (&table.csv, &table.config_map_key_ref, &table.stored) {
            _ if table.step.is_some() || table.output.is_some() => return Err(nested(field)),
            (None, None, None) if table.local.is_some() => {
                return Err(Invalid { awaited: self.lenient, ..unsent_local(format!("{field}.local")) });
            }
            _ if table.local.is_some() => return Err(Invalid::new(field, ONE_SOURCE)),
            (Some(text), None, None) => (format!("{field}.csv"), String::new(), text.as_bytes()),
            (None, Some(wanted), None) => {
                let field = format!("{field}.configMapKeyRef");
                let bytes = self.config_table(&field, wanted)?;
                (field, format!("{} of ConfigMap {}: ", wanted.key, wanted.name), bytes)
            }
            (None, None, Some(stored)) => {
                let field = format!("{field}.stored");
                let Some(bytes) = self.tables.get(stored) else {
                    let size = self.table_item(&field, stored)?.size;
                    check_size(*total_bytes + size).map_err(|problem| Invalid::new(&field, problem))?;
                    return Err(Invalid::awaited(
                        field,
                        format!("{stored:?} has not been read from the store; give --store"),
                    ));
                };
                match split(stored) {
                    (name, local) if snapshot_version(name).is_some() => {
                        (field.replace(".stored", ".local"), format!("{local}: "), &bytes.0[..])
                    }
                    _ => (field, format!("{stored}: "), &bytes.0[..]),
                }
            }
            _ => return Err(Invalid::new(field, ONE_SOURCE)),
        };
        *total_bytes += bytes.len() as u64;
        let sheet = check_size(*total_bytes).and_then(|()| Sheet::read(bytes, table));
        sheet.map_err(|problem| Invalid::new(field, source + &problem))
    }
}
