//! Reads a Sweep's results table, either directly from a store or through an operator.

use anyhow::Context;

use super::operator_client::{SweepClient, step_query};
use crate::api::SearchStatus;
use crate::names::SweepName;
use crate::results::Table;
use crate::store::{Cell, NamespaceStore, Records};

/// Where a Sweep's results table is read from.
pub enum Source {
    Store(NamespaceStore, SweepName, Box<Table>),
    Operator(Box<SweepClient>),
}

/// What the names of a table's columns do not tell.
pub struct ColumnInfo {
    /// How many of the first columns are parameters.
    pub parameters: usize,
    /// Whether the table has rows of several steps, and so has a `sweep_step` column.
    pub mixed: bool,
    pub search: Option<SearchStatus>,
}

impl Source {
    pub fn name(&self) -> SweepName {
        match self {
            Self::Store(_, sweep, _) => sweep.clone(),
            Self::Operator(operator) => operator.name(),
        }
    }

    /// Where the Sweep's outcomes and artifacts are read.
    pub fn records(&self) -> &dyn Records {
        match self {
            Self::Store(store, ..) => store,
            Self::Operator(operator) => &**operator,
        }
    }

    /// Reads the table a row at a time. `start` gets the names of the columns and returns a sink, and `each` passes a
    /// row to that sink.
    pub async fn rows<T>(
        &self,
        step: Option<&str>,
        start: impl FnOnce(Vec<String>, ColumnInfo) -> anyhow::Result<T>,
        mut each: impl FnMut(&mut T, Vec<Cell>) -> anyhow::Result<()>,
    ) -> anyhow::Result<T> {
        match self {
            Self::Store(_, _, table) => {
                let info = ColumnInfo {
                    parameters: table.parameters().len(),
                    mixed: table.has_step_column(),
                    search: table.search_status(),
                };
                let mut sink = start(table.columns(), info)?;
                for row in table.rows() {
                    each(&mut sink, row?)?;
                }
                Ok(sink)
            }
            Self::Operator(operator) => {
                let mut start = Some(start);
                let mut sink = None;
                // The first line describes the columns, and each later line is a row.
                let line = |line: &[u8]| {
                    if let Some(start) = start.take() {
                        let (columns, parameters, mixed, search) = serde_json::from_slice(line)?;
                        sink = Some(start(columns, ColumnInfo { parameters, mixed, search })?);
                    } else if let Some(sink) = &mut sink {
                        each(sink, serde_json::from_slice(line)?)?;
                    }
                    Ok(())
                };
                operator.lines(&format!("/results{}", step_query(step)), line).await?;
                sink.context("the operator sent no table")
            }
        }
    }
}
