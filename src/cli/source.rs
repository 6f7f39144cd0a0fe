//! A Sweep's table, from a store that is at hand or through an operator.

use anyhow::Context;

use super::operator_client::{SweepClient, step_query};
use crate::names::SweepName;
use crate::results::Table;
use crate::store::{Cell, NamespaceStore};

/// What the store has of one Sweep.
pub enum Source {
    Store(NamespaceStore, SweepName, Box<Table>),
    Operator(Box<SweepClient>),
}

/// What is left of a source when its table has been read.
pub enum Keeper {
    Store(NamespaceStore, SweepName),
    Operator(Box<SweepClient>),
}

/// What the names of a table's columns do not tell.
pub struct Head {
    /// So many come first.
    pub parameters: usize,
    /// One of them tells the steps apart.
    pub mixed: bool,
}

impl Source {
    /// `start` gets the columns, and makes what then takes each row as it comes.
    pub async fn rows<T>(
        self,
        step: Option<&str>,
        start: impl FnOnce(Vec<String>, Head) -> anyhow::Result<T>,
        mut each: impl FnMut(&mut T, Vec<Cell>) -> anyhow::Result<()>,
    ) -> anyhow::Result<(T, Keeper)> {
        match self {
            Self::Store(store, sweep, table) => {
                let head = Head { parameters: table.parameters().len(), mixed: table.is_mixed() };
                let mut taker = start(table.columns(), head)?;
                table.into_rows().try_for_each(|row| each(&mut taker, row?))?;
                Ok((taker, Keeper::Store(store, sweep)))
            }
            Self::Operator(port) => {
                let (mut start, mut taker) = (Some(start), None);
                let line = |line: &[u8]| {
                    if let Some(start) = start.take() {
                        let (columns, parameters, mixed) = serde_json::from_slice(line)?;
                        taker = Some(start(columns, Head { parameters, mixed })?);
                    } else if let Some(taker) = &mut taker {
                        each(taker, serde_json::from_slice(line)?)?;
                    }
                    Ok(())
                };
                port.lines(&format!("/results{}", step_query(step)), line).await?;
                Ok((taker.context("the operator sent no table")?, Keeper::Operator(port)))
            }
        }
    }
}
