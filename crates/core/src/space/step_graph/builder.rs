//! Expands a Sweep into its tasks one step at a time. Between two steps, the caller can read from the store what the
//! next step depends on: uploads, outcomes, and the tables that earlier steps wrote.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::dependencies::{Dependencies, GeneratedTable, Node, unknown};
use super::{Need, Step, StepGraph, locate};
use crate::api::{self, SweepSpec};
use crate::space::{
    Entry, Filter, Inputs, Invalid, Plan, Search, Sheet, Space, Trial, Trials, reads_underscore, search,
};

/// The files that a step has written for one generated table.
struct Written {
    /// For each task of the step that succeeded, the task's index and the table that it wrote.
    tables: Vec<(u32, Entry)>,
    /// True if some tasks of the step failed or were skipped, so that their tables are missing.
    partial: bool,
}

impl Written {
    fn names(&self) -> &[String] {
        self.tables.first().map_or(&[], |(_, entry)| entry.names())
    }
}

/// Parses the file that each task of `writer` wrote for a generated table. All files must have the same columns.
fn parse_tables(
    generated: &GeneratedTable,
    writer: &Plan,
    files: Vec<(u32, Result<Vec<u8>, String>)>,
) -> Result<Vec<(u32, Entry)>, Invalid> {
    let GeneratedTable { field, entry: given, table, output, .. } = generated;
    let column_set = |entry: &Entry| entry.names().iter().cloned().collect::<BTreeSet<_>>();
    let mut tables: Vec<(u32, Entry)> = Vec::new();
    for (index, bytes) in files {
        let values = writer.space.names.iter().zip(writer.space.point(index));
        let point: String = values.map(|(name, value)| format!(" {name}={value:.40}")).collect();
        let source = format!("{output} of step {}{point:.200}", writer.step);
        let refuse = |problem| Invalid::new(field, format!("{source}: {problem}"));
        let (sheet, _) = bytes.and_then(|bytes| Sheet::read_any(&bytes, table)).map_err(refuse)?;
        let entry = Entry::of_sheet(field.trim_end_matches(".table"), sheet)?;
        entry.shape.check_shell_names(given).map_err(|invalid| refuse(invalid.problem))?;
        if let Some((_, first)) = tables.first()
            && column_set(first) != column_set(&entry)
        {
            let columns = first.names().join(", ");
            return Err(refuse(format!("has other columns than the first task's file, which has {columns:.200}")));
        }
        tables.push((index, entry));
    }
    Ok(tables)
}

/// A Sweep that is being expanded. For each step, call [`Self::next_points`] and then [`Self::plan`]. If
/// [`Self::is_watched`] is true, also pass in the step's outcomes with [`Self::settle`] and its tables with
/// [`Self::read`].
pub struct GraphBuilder<'a> {
    spec: &'a SweepSpec,
    dependencies: Dependencies,
    /// The Sweep's points, without the tables that steps write.
    pub base: Space,
    search: Option<Arc<Search>>,
    /// The Sweep's `where`, if it uses columns of a table that a step writes, and so cannot be applied to `base`.
    late_filter: Option<Filter>,
    /// True once some step has had all the parameters that `late_filter` uses.
    late_filter_used: Cell<bool>,
    /// The generated tables that have been read, by their index in [`Dependencies::tables`].
    written: BTreeMap<usize, Written>,
    /// The points of the next step to be planned, or the reason why that step has none.
    points: Result<Space, String>,
    pub graph: StepGraph,
}

impl<'a> GraphBuilder<'a> {
    pub fn new(spec: &'a SweepSpec, inputs: &Inputs) -> Result<Self, Invalid> {
        StepGraph::check(spec)?;
        let base = Space::new(spec, inputs)?;
        let filter = search::filter(spec, false)?;
        let search = Search::new(spec, &base.names)?.map(Arc::new);
        search.iter().try_for_each(|search| search.check_points(base.count()))?;
        Ok(Self {
            spec,
            dependencies: Dependencies::new(spec, &base.names)?,
            late_filter: filter.filter(|filter| filter.check_names(&base.names).is_err()),
            graph: StepGraph {
                is_workflow: spec.steps.is_some(),
                is_partial: inputs.only.is_some(),
                warnings: base.warnings.clone(),
                ..StepGraph::default()
            },
            base,
            search,
            late_filter_used: Cell::new(false),
            written: BTreeMap::new(),
            points: Err(String::new()),
        })
    }

    /// The position in the spec of the next step to expand, if any is left.
    fn next_position(&self) -> Option<usize> {
        self.dependencies.order.get(self.graph.steps.len()).copied()
    }

    /// The position in the spec of the step that was expanded last.
    fn last_position(&self) -> usize {
        self.dependencies.order[self.graph.steps.len() - 1]
    }

    /// The step at `position` in the spec, which must have been expanded already.
    fn expanded(&self, position: usize) -> &Step {
        &self.graph.steps[self.dependencies.order.iter().position(|known| *known == position).unwrap_or(0)]
    }

    /// Decides how far an error in the step at `position` reaches. If the step runs over a generated table, the table
    /// may be at fault, so only that step loses its tasks (the inner `Err`). Otherwise the whole Sweep is invalid (the
    /// outer `Err`).
    fn contain_error<T>(&mut self, position: usize, result: Result<T, Invalid>) -> Result<Result<T, String>, Invalid> {
        let node = &self.dependencies.nodes[position];
        match result.map_err(|invalid| locate(self.spec, &node.step.name, invalid)) {
            Err(invalid) if node.tables.is_empty() => Err(invalid),
            Err(invalid) => Ok(Err(self.graph.flaw.get_or_insert(invalid).to_string())),
            Ok(value) => Ok(Ok(value)),
        }
    }

    /// The reason why a step cannot have tasks now, if there is one.
    fn obstacle(&self, node: &Node) -> Option<String> {
        for earlier in &node.after {
            if let Err(reason) = &self.expanded(*earlier).plan {
                return Some(reason.clone());
            }
        }
        for table in &node.tables {
            let writer = self.expanded(self.dependencies.tables[*table].step);
            let Some(Written { tables, partial }) = self.written.get(table) else {
                return Some(match &writer.plan {
                    Ok(_) => format!("waits for the table of step {}", writer.name),
                    Err(reason) => reason.clone(),
                });
            };
            // If an earlier step already runs over a partial table, the steps after it may do so too.
            let used_earlier =
                node.after.iter().any(|earlier| self.dependencies.nodes[*earlier].tables.contains(table));
            let tolerated = used_earlier || node.step.tolerate_failures == Some(true);
            if tables.is_empty() || (*partial && !tolerated) {
                return Some(format!("is skipped, since step {} failed to write its table", writer.name));
            }
        }
        None
    }

    /// The parameters that a step runs over, or `None` if it runs over all that are available to it.
    fn over(&self, Node { step, after, .. }: &Node) -> Option<Vec<String>> {
        if step.over.is_some() || after.is_empty() {
            return step.over.clone();
        }
        let earlier_plans = after.iter().flat_map(|earlier| &self.expanded(*earlier).plan);
        let parameters = earlier_plans.flat_map(|plan| &plan.space.names);
        let written = self.written.iter().filter(|(table, _)| after.contains(&self.dependencies.tables[**table].step));
        let columns = written.flat_map(|(_, written)| written.names());
        Some(parameters.chain(columns).cloned().collect())
    }

    /// The generated tables that a step's points come from, in the order in which they must be joined. A table comes
    /// after the tables that its writer ran over, which are included for that reason.
    fn tables_to_join(&self, node: &Node, over: Option<&[String]>) -> Vec<usize> {
        let is_used =
            |table: &usize| over.is_none_or(|over| self.written[table].names().iter().any(|name| over.contains(name)));
        let mut needed: BTreeSet<_> = node.tables.iter().copied().filter(is_used).collect();
        let mut in_order = Vec::new();
        for step in &self.dependencies.order {
            in_order
                .extend(self.written.keys().copied().filter(|table| self.dependencies.tables[*table].step == *step));
        }
        for table in in_order.iter().rev() {
            if needed.contains(table) {
                let writer = &self.dependencies.nodes[self.dependencies.tables[*table].step];
                needed.extend(&writer.tables);
            }
        }
        in_order.retain(|table| needed.contains(table));
        in_order
    }

    /// The points of the step at `position`.
    fn space(&self, position: usize) -> Result<Space, Invalid> {
        let node = &self.dependencies.nodes[position];
        let mut space = self.base.clone();
        if let Some(search) = &self.search {
            space = Space::of_trials(Trials::new(Arc::clone(search), space));
        }
        let over = self.over(node);
        let tables = self.tables_to_join(node, over.as_deref());
        for table in &tables {
            let GeneratedTable { field, step, .. } = &self.dependencies.tables[*table];
            let written = &self.written[table];
            if let Some(name) = written.names().iter().find(|name| space.names.contains(name)) {
                let writer = &self.expanded(*step).name;
                let problem =
                    format!("the table of step {writer} has a column {name:?}, like another parameter; rename one");
                return Err(Invalid::new(field, problem));
            }
            if let Ok(writer) = &self.expanded(*step).plan {
                space = space.joined(&writer.space, &written.tables)?;
            }
        }
        if let Some(filter) = &self.late_filter {
            match filter.check_names(&space.names) {
                Ok(()) => {
                    space = space.filtered(filter)?;
                    self.late_filter_used.set(true);
                }
                Err(invalid) if tables.len() == self.dependencies.tables.len() => return Err(invalid),
                Err(_) => {}
            }
        }
        if let Some((at, name)) =
            node.step.over.iter().flatten().enumerate().find(|(_, name)| !space.names.contains(name))
        {
            let columns = node.tables.iter().flat_map(|table| self.written[table].names());
            let known = self.base.names.iter().chain(columns).map(|name| &**name);
            return Err(unknown(format!("spec.steps[{position}].over[{at}]"), "parameter", name, known));
        }
        if let Some(over) = over {
            space = space.project(&over);
        }
        self.check_underscore(&node.step, &space)?;
        // If a table or `where` has removed a point from an earlier step, this step does not have that point either.
        if !self.written.is_empty() {
            for earlier in node.after.iter().flat_map(|earlier| &self.expanded(*earlier).plan) {
                space = space.agreeing(&earlier.space);
            }
        }
        Ok(space)
    }

    /// Refuses a script that reads `$_` when a column is named `_`, because bash sets that variable after each command.
    /// A column gets that name if its header is `#` or is in a non-Latin alphabet.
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

    /// An error if every step has its tasks, and yet `where` could not be applied to any step.
    fn unused_filter_error(&self) -> Option<Invalid> {
        let fully_expanded = self.written.len() == self.dependencies.tables.len()
            && self.graph.steps.iter().all(|step| step.plan.is_ok());
        if !fully_expanded || self.late_filter_used.get() {
            return None;
        }
        let filter = self.late_filter.as_ref()?;
        let names: Vec<_> =
            self.base.names.iter().chain(self.written.values().flat_map(Written::names)).cloned().collect();
        let apart = || Invalid::new("spec.where", "no step runs over all of its names; use the columns of one table");
        Some(filter.check_names(&names).err().unwrap_or_else(apart))
    }

    /// Finds the points of the next step, if there is one, and returns the uploads that its tasks name.
    pub fn next_points(&mut self) -> Result<Option<BTreeSet<String>>, Invalid> {
        let Some(position) = self.next_position() else {
            self.graph.flaw = self.graph.flaw.take().or(self.unused_filter_error());
            return Ok(None);
        };
        let node = &self.dependencies.nodes[position];
        let points = match self.obstacle(node) {
            Some(why) => Err(why),
            None => {
                let found = self.space(position).and_then(|space| Ok((Plan::uploads(&node.step, &space)?, space)));
                self.contain_error(position, found)?
            }
        };
        let uploads = points.as_ref().map(|(uploads, _)| uploads.clone()).unwrap_or_default();
        self.points = points.map(|(_, space)| space);
        Ok(Some(uploads))
    }

    /// Plans the step whose points [`Self::next_points`] has just found. Returns the planned step and its spec.
    pub fn plan(&mut self, inputs: &Inputs) -> Result<(&Step, &api::Step), Invalid> {
        let position = self.dependencies.order[self.graph.steps.len()];
        let plan = match std::mem::replace(&mut self.points, Err(String::new())) {
            Ok(space) => {
                let Node { step, after, .. } = &self.dependencies.nodes[position];
                let need = |earlier: &Step| {
                    let lost = (step.tolerate_failures == Some(true)).then(|| &earlier.failed | &earlier.skipped);
                    Some(Need::new(&space, earlier.plan.clone().ok()?, lost.as_ref()))
                };
                let needs = after.iter().filter_map(|earlier| need(self.expanded(*earlier))).collect();
                let plan = Plan::new(self.spec, step, space, needs, inputs);
                self.contain_error(position, plan)?.map(Arc::new)
            }
            Err(why) => Err(why),
        };
        let step = &self.dependencies.nodes[position].step;
        let unread = plan.is_ok() && self.dependencies.tables.iter().any(|table| table.step == position);
        let name = step.name.clone();
        let failed = RoaringBitmap::new();
        let skipped = RoaringBitmap::new();
        let policy =
            plan.as_ref().map_or_else(|_| Plan::policy(self.spec, step, None), |plan| Ok(plan.policy.clone()))?;
        Ok((self.graph.steps.push_mut(Step { name, plan, policy, unread, failed, skipped }), step))
    }

    /// Gives the search that was planned last its stored trials, and returns its plan with those.
    pub fn add_trials(&mut self, trials: Vec<Trial>) -> Option<Arc<Plan>> {
        let plan = self.graph.steps.last_mut()?.plan.as_mut().ok()?;
        *plan = Arc::new(plan.with_trials(trials));
        Some(Arc::clone(plan))
    }

    /// Whether later steps depend on the outcomes of the step that was planned last.
    pub fn is_watched(&self) -> bool {
        self.dependencies.is_watched(self.last_position())
    }

    /// Records the outcomes of the step that was planned last. If that step has ended and writes tables, returns the
    /// number and the path of each table, which the caller must read from every task that succeeded.
    pub fn settle(&mut self, succeeded: &RoaringBitmap, failed: RoaringBitmap) -> Vec<(usize, String)> {
        let position = self.last_position();
        let mut skipped = RoaringBitmap::new();
        let Ok(plan) = self.expanded(position).plan.clone() else { return Vec::new() };
        for (need, earlier) in plan.needs.iter().zip(&self.dependencies.nodes[position].after) {
            let lost = &self.expanded(*earlier).failed | &self.expanded(*earlier).skipped;
            let groups: RoaringBitmap = lost.iter().filter_map(|index| need.group_of_input(index)).collect();
            skipped.extend(groups.iter().flat_map(|group| need.takers(group)));
        }
        let skipped = skipped - succeeded - &failed;
        let last = self.graph.steps.len() - 1;
        let ended = succeeded.len() + failed.len() + skipped.len() == u64::from(plan.tasks.count());
        let step = &mut self.graph.steps[last];
        step.failed = failed;
        step.skipped = skipped;
        if !ended {
            return Vec::new();
        }
        step.unread = false;
        let own = self.dependencies.tables.iter().enumerate().filter(|(_, table)| table.step == position);
        own.map(|(number, table)| (number, table.output.clone())).collect()
    }

    /// Records the generated table `number`. For each successful task of the step that was planned last, `files` has
    /// the task's index and the content of its file, or the reason why the file cannot be read.
    pub fn read(&mut self, number: usize, files: Vec<(u32, Result<Vec<u8>, String>)>) {
        let step = self.expanded(self.last_position());
        let Ok(plan) = &step.plan else { return };
        let partial = !step.failed.is_empty() || !step.skipped.is_empty();
        match parse_tables(&self.dependencies.tables[number], plan, files) {
            Ok(tables) => {
                if let Some((_, entry)) = tables.iter().find(|(_, entry)| !entry.warnings.is_empty()) {
                    self.graph.warnings.extend(entry.warnings.clone());
                }
                self.written.insert(number, Written { tables, partial });
            }
            Err(invalid) => {
                self.graph.flaw.get_or_insert(invalid);
            }
        }
    }
}
