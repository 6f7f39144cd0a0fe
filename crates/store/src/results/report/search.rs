//! What the report shows of a search: the score of each trial over time, and which ranges matter.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Version;
use crate::api::SearchStatus;
use crate::results::Table;
use crate::search::{Standing, importance};
use crate::time::Time;

/// For the position of each trial, when its latest success came, and in which version.
#[derive(Default)]
pub struct TrialEnds(BTreeMap<usize, (Time, Version)>);

impl TrialEnds {
    pub fn note(&mut self, trial: usize, at: Time, version: Version) {
        let end = self.0.entry(trial).or_insert((at, version));
        *end = (end.0.max(at), version);
    }
}

#[derive(Serialize)]
pub struct Search {
    status: SearchStatus,
    maximizes: bool,
    /// For each trial that has run to its end: its number, when it ended, and its score.
    scores: Vec<(u32, Time, f64)>,
    /// Each range's share of the effect on the score. Empty while there are too few trials.
    importance: Vec<(String, f64)>,
}

impl Search {
    /// `None` unless the table is that of a search. With `since`, it has only the scores that have come after that version.
    pub fn of(table: &Table, ends: &TrialEnds, since: Option<Version>) -> Option<Self> {
        let (trials, scoreboard) = table.search()?;
        let (search, standings) = (&trials.search, scoreboard.latest_standings(trials));
        let score = |(trial, (at, version)): (&usize, &(Time, Version))| match standings[*trial] {
            Standing::Scored(loss) if since < Some(*version) => {
                Some((trials.fixed[*trial].number, *at, search.loss(loss)))
            }
            _ => None,
        };
        Some(Self {
            status: scoreboard.status(trials),
            maximizes: search.maximizes,
            scores: ends.0.iter().filter_map(score).collect(),
            importance: search.names.iter().cloned().zip(importance(trials, &standings)).collect(),
        })
    }
}
