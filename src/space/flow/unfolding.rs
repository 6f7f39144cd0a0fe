//! Makes a flow step by step, so that whoever has the store can read between two steps what the next depends on.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::graph::{Generated, Graph, Node, unknown};
use super::{Flow, Need, Step, locate};
use crate::api::{self, SweepSpec};
use crate::space::{Entry, Filter, Inputs, Invalid, Plan, Sheet, Space, reads_underscore};

/// What a step has written: a table at each of its points that succeeded.
struct Written {
    tables: Vec<(u32, Entry)>,
    /// Some of its tasks failed.
    partial: bool,
}

impl Written {
    fn names(&self) -> &[String] {
        self.tables.first().map_or(&[], |(_, entry)| entry.names())
    }
}

pub struct Unfolding<'a> {
    spec: &'a SweepSpec,
    graph: Graph,
    /// The points with no table that a step writes.
    pub base: Space,
    /// The Sweep's `where`, if it uses the columns of such a table.
    late_filter: Option<Filter>,
    /// Some step has had all of its names.
    filtered: Cell<bool>,
    written: BTreeMap<usize, Written>,
    /// Of the step that is next, or why it has none.
    points: Result<Space, String>,
    pub flow: Flow,
}

impl<'a> Unfolding<'a> {
    pub fn new(spec: &'a SweepSpec, inputs: &Inputs) -> Result<Self, Invalid> {
        Flow::check(spec)?;
        let base = Space::new(spec, inputs)?;
        let filter = spec.filter.as_deref().map(Filter::new).transpose()?;
        Ok(Self {
            spec,
            graph: Graph::new(spec, &base.names)?,
            late_filter: filter.filter(|filter| filter.check_names(&base.names).is_err()),
            flow: Flow { is_workflow: spec.steps.is_some(), warnings: base.warnings.clone(), ..Flow::default() },
            base,
            filtered: Cell::new(false),
            written: BTreeMap::new(),
            points: Err(String::new()),
        })
    }

    /// The place in the spec of the step that is next.
    fn next(&self) -> Option<usize> {
        self.graph.order.get(self.flow.steps.len()).copied()
    }

    fn last(&self) -> usize {
        self.graph.order[self.flow.steps.len() - 1]
    }

    fn made(&self, place: usize) -> &Step {
        &self.flow.steps[self.graph.order.iter().position(|known| *known == place).unwrap_or(0)]
    }

    /// What is wrong with a step that rests on a table is not the spec's fault alone, and so leaves the others be.
    fn spare<T>(&mut self, place: usize, result: Result<T, Invalid>) -> Result<Result<T, String>, Invalid> {
        let node = &self.graph.nodes[place];
        match result.map_err(|invalid| locate(self.spec, &node.step.name, invalid)) {
            Err(invalid) if node.tables.is_empty() => Err(invalid),
            Err(invalid) => Ok(Err(self.flow.flaw.get_or_insert(invalid).to_string())),
            Ok(made) => Ok(Ok(made)),
        }
    }

    /// Why a step can have no tasks now.
    fn obstacle(&self, node: &Node) -> Option<String> {
        let bare = node.after.iter().find_map(|earlier| self.made(*earlier).plan.as_ref().err().cloned());
        bare.or_else(|| {
            node.tables.iter().find_map(|table| {
                let writer = self.made(self.graph.tables[*table].step);
                let taken = node.after.iter().any(|earlier| self.graph.nodes[*earlier].tables.contains(table));
                let tolerated = taken || node.step.tolerate_failures == Some(true);
                match self.written.get(table) {
                    None => Some(
                        writer.plan.clone().err().unwrap_or(format!("waits for the table of step {}", writer.name)),
                    ),
                    Some(Written { tables, partial }) if tables.is_empty() || (*partial && !tolerated) => {
                        Some(format!("is skipped, since step {} failed to write its table", writer.name))
                    }
                    Some(_) => None,
                }
            })
        })
    }

    /// The names that a step runs over, if not all that it can have.
    fn over(&self, Node { step, after, .. }: &Node) -> Option<Vec<String>> {
        let theirs = after.iter().flat_map(|earlier| &self.made(*earlier).plan).flat_map(|plan| &plan.space.names);
        let written = self.written.iter().filter(|(table, _)| after.contains(&self.graph.tables[**table].step));
        let inherited = || theirs.chain(written.flat_map(|(_, written)| written.names())).cloned().collect();
        step.over.clone().or_else(|| (!after.is_empty()).then(inherited))
    }

    fn space(&self, place: usize) -> Result<Space, Invalid> {
        let (node, mut space) = (&self.graph.nodes[place], self.base.clone());
        let over = self.over(node);
        let used = |table: &&usize| {
            over.as_ref().is_none_or(|over| self.written[table].names().iter().any(|name| over.contains(name)))
        };
        let mut tables: BTreeSet<_> = node.tables.iter().filter(used).copied().collect();
        // A table is joined after those that its writer ran over.
        let writers = || {
            self.graph
                .order
                .iter()
                .flat_map(|step| self.written.keys().filter(move |table| self.graph.tables[**table].step == *step))
        };
        for table in writers().collect::<Vec<_>>().into_iter().rev().filter(|_| !node.tables.is_empty()) {
            let theirs = &self.graph.nodes[self.graph.tables[*table].step].tables;
            tables.extend(theirs.iter().filter(|_| tables.contains(table)).copied().collect::<Vec<_>>());
        }
        for table in writers().filter(|table| tables.contains(table)) {
            let (Generated { field, step, .. }, written) = (&self.graph.tables[*table], &self.written[table]);
            if let Some(name) = written.names().iter().find(|name| space.names.contains(name)) {
                let writer = &self.made(*step).name;
                let problem =
                    format!("the table of step {writer} has a column {name:?}, like another parameter; rename one");
                return Err(Invalid::new(field, problem));
            }
            for writer in self.made(*step).plan.iter() {
                space = space.joined(&writer.space, &written.tables)?;
            }
        }
        if let Some(filter) = &self.late_filter {
            match filter.check_names(&space.names) {
                Ok(()) => (space, _) = (space.filtered(filter)?, self.filtered.replace(true)),
                Err(invalid) if tables.len() == self.graph.tables.len() => return Err(invalid),
                Err(_) => {}
            }
        }
        if let Some((at, name)) =
            node.step.over.iter().flatten().enumerate().find(|(_, name)| !space.names.contains(name))
        {
            let columns = node.tables.iter().flat_map(|table| self.written[table].names());
            let known = self.base.names.iter().chain(columns).map(|name| &**name);
            return Err(unknown(format!("spec.steps[{place}].over[{at}]"), "parameter", name, known));
        }
        // A point that a table or `where` has taken from an earlier step is no point of this one.
        let earlier =
            node.after.iter().flat_map(|earlier| &self.made(*earlier).plan).filter(|_| !self.written.is_empty());
        let space = over.map(|over| space.project(&over)).unwrap_or(space);
        self.check_underscore(&node.step, &space)?;
        Ok(earlier.fold(space, |space, earlier| space.agreeing(&earlier.space)))
    }

    /// A column headed `#`, or in another alphabet, is named `_`, which bash sets after each command.
    fn check_underscore(&self, step: &api::Step, space: &Space) -> Result<(), Invalid> {
        let is_read =
            space.names.iter().any(|name| name == "_") && step.task.script.as_deref().is_some_and(reads_underscore);
        if is_read && !self.spec.parameters.iter().any(|entry| entry.allow_shell_names == Some(true)) {
            let problem = "reads $_, which a shell sets itself, so it would not get the column named \"_\"; head that \
                           column with Latin letters, or set allowShellNames: true on its entry";
            return Err(Invalid::new("spec.task.script", problem));
        }
        Ok(())
    }

    /// Why `where` has served no step, though all have their tasks.
    fn idle_filter(&self) -> Option<Invalid> {
        let whole =
            self.written.len() == self.graph.tables.len() && self.flow.steps.iter().all(|step| step.plan.is_ok());
        let filter = self.late_filter.as_ref().filter(|_| whole && !self.filtered.get())?;
        let names: Vec<_> =
            self.base.names.iter().chain(self.written.values().flat_map(Written::names)).cloned().collect();
        let apart = || Invalid::new("spec.where", "no step runs over all of its names; use the columns of one table");
        Some(filter.check_names(&names).err().unwrap_or_else(apart))
    }

    /// Finds the points of the next step, if there is one, and returns the uploads that its tasks name.
    pub fn next_points(&mut self) -> Result<Option<BTreeSet<String>>, Invalid> {
        let Some(place) = self.next() else {
            self.flow.flaw = self.flow.flaw.take().or(self.idle_filter());
            return Ok(None);
        };
        let node = &self.graph.nodes[place];
        let points = match self.obstacle(node) {
            Some(why) => Err(why),
            None => {
                let found = self.space(place).and_then(|space| Ok((Plan::uploads(&node.step, &space)?, space)));
                self.spare(place, found)?
            }
        };
        let uploads = points.as_ref().map(|(uploads, _)| uploads.clone()).unwrap_or_default();
        self.points = points.map(|(_, space)| space);
        Ok(Some(uploads))
    }

    /// Adds that step to the flow, and returns it with what the spec says of it.
    pub fn plan(&mut self, inputs: &Inputs) -> Result<(&Step, &api::Step), Invalid> {
        let place = self.graph.order[self.flow.steps.len()];
        let plan = match std::mem::replace(&mut self.points, Err(String::new())) {
            Ok(space) => {
                let Node { step, after, .. } = &self.graph.nodes[place];
                let need = |earlier: &Step| {
                    let lost = (step.tolerate_failures == Some(true)).then(|| &earlier.failed | &earlier.skipped);
                    Some(Need::new(&space, earlier.plan.clone().ok()?, lost.as_ref()))
                };
                let needs = after.iter().filter_map(|earlier| need(self.made(*earlier))).collect();
                let plan = Plan::new(self.spec, step, space, needs, inputs);
                self.spare(place, plan)?.map(Arc::new)
            }
            Err(why) => Err(why),
        };
        let step = &self.graph.nodes[place].step;
        let unread = plan.is_ok() && self.graph.tables.iter().any(|table| table.step == place);
        let (name, failed, skipped) = (step.name.clone(), RoaringBitmap::new(), RoaringBitmap::new());
        let policy =
            plan.as_ref().map_or_else(|_| Plan::policy(self.spec, step, None), |plan| Ok(plan.policy.clone()))?;
        Ok((self.flow.steps.push_mut(Step { name, plan, policy, unread, failed, skipped }), step))
    }

    /// Whether the later steps depend on how the tasks of the last one ended.
    pub fn is_watched(&self) -> bool {
        self.graph.is_watched(self.last())
    }

    /// Takes in how those have ended. Returns the files to read from each success, each with its table's number, if
    /// the step writes tables and has ended.
    pub fn settle(&mut self, succeeded: &RoaringBitmap, failed: RoaringBitmap) -> Vec<(usize, String)> {
        let (place, mut skipped) = (self.last(), RoaringBitmap::new());
        let Ok(plan) = self.made(place).plan.clone() else { return Vec::new() };
        for (need, earlier) in plan.needs.iter().zip(&self.graph.nodes[place].after) {
            let lost = &self.made(*earlier).failed | &self.made(*earlier).skipped;
            let groups: RoaringBitmap = lost.iter().filter_map(|index| need.group_of_input(index)).collect();
            skipped.extend(groups.iter().flat_map(|group| need.takers(group)));
        }
        let (skipped, last) = (skipped - succeeded - &failed, self.flow.steps.len() - 1);
        let ended = succeeded.len() + failed.len() + skipped.len() == u64::from(plan.tasks.count());
        let step = &mut self.flow.steps[last];
        (step.failed, step.skipped, step.unread) = (failed, skipped, step.unread && !ended);
        let own = self.graph.tables.iter().enumerate().filter(|(_, table)| ended && table.step == place);
        own.map(|(number, table)| (number, table.output.clone())).collect()
    }

    /// Takes in a table: the file that each task of the last step has left, or why it cannot be read.
    pub fn read(&mut self, number: usize, files: Vec<(u32, Result<Vec<u8>, String>)>) {
        let (Generated { field, entry: given, table, output, .. }, step) =
            (&self.graph.tables[number], self.made(self.last()));
        let (mut tables, partial) = (Vec::<(u32, Entry)>::new(), !(step.failed.is_empty() && step.skipped.is_empty()));
        let Ok(plan) = &step.plan else { return };
        let read = files.into_iter().try_for_each(|(index, bytes)| {
            let point = plan
                .space
                .names
                .iter()
                .zip(plan.space.point(index))
                .map(|(name, value)| format!(" {name}={value:.40}"));
            let source = format!("{output} of step {}{:.200}", step.name, point.collect::<String>());
            let refuse = |problem| Invalid::new(field, format!("{source}: {problem}"));
            let sheet = bytes.and_then(|bytes| Sheet::read_any(&bytes, table));
            let entry = Entry::of_sheet(field.trim_end_matches(".table"), sheet.map_err(refuse)?.0)?;
            entry.shape.check_shell_names(given).map_err(|invalid| refuse(invalid.problem))?;
            let set = |entry: &Entry| entry.names().iter().cloned().collect::<BTreeSet<_>>();
            if let Some((_, first)) = tables.first().filter(|(_, first)| set(first) != set(&entry)) {
                return Err(refuse(format!(
                    "has other columns than the first, which has {:.200}",
                    first.names().join(", ")
                )));
            }
            tables.push((index, entry));
            Ok(())
        });
        match read {
            Ok(()) => {
                if let Some((_, entry)) = tables.iter().find(|(_, entry)| !entry.warnings.is_empty()) {
                    self.flow.warnings.extend(entry.warnings.clone());
                }
                self.written.insert(number, Written { tables, partial });
            }
            Err(invalid) => _ = self.flow.flaw.get_or_insert(invalid),
        }
    }
}
