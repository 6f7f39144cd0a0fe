//! Which steps wait for which. A step waits for another step's outputs, or for a table that the other step writes.

use std::collections::BTreeSet;

use super::steps;
use crate::api::{Parameter, Step, SweepSpec, Table};
use crate::space::tables::check_encoding;
use crate::space::{Invalid, closest};
use crate::wire::archive::stays_inside;

/// A table that a step writes.
#[derive(Debug, Clone)]
pub struct GeneratedTable {
    pub field: String,
    pub entry: Parameter,
    pub table: Table,
    /// The position in the spec of the step that writes the table.
    pub step: usize,
    pub output: String,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub step: Step,
    /// The positions of the steps that `after` names, sorted by their names.
    pub after: Vec<usize>,
    /// The tables that this step's points may come from, as indexes into [`Dependencies::tables`].
    pub tables: BTreeSet<usize>,
}

/// The dependencies between a Sweep's steps. A step is identified by its position in the spec.
#[derive(Debug, Clone)]
pub struct Dependencies {
    pub nodes: Vec<Node>,
    pub tables: Vec<GeneratedTable>,
    /// The positions of the steps, ordered so that each step comes after every step that it waits for.
    pub order: Vec<usize>,
}

/// Whether an entry of `spec.parameters` is a table that a step writes.
pub fn is_generated(entry: &Parameter) -> bool {
    entry.table.as_ref().is_some_and(|table| table.step.is_some() || table.output.is_some())
}

pub fn unknown<'a>(field: String, what: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Invalid {
    let hint = match closest(name, known.clone()) {
        Some(likely) => format!("did you mean {likely:?}?"),
        None => format!("there are: {:.300}", known.collect::<Vec<_>>().join(", ")),
    };
    Invalid::new(field, format!("no {what} {name:?}; {hint}"))
}

fn find(steps: &[Step], field: String, name: &str) -> Result<usize, Invalid> {
    let names = steps.iter().map(|step| &*step.name);
    names.clone().position(|known| known == name).ok_or_else(|| unknown(field, "step", name, names))
}

fn generated(spec: &SweepSpec, steps: &[Step]) -> Result<Vec<GeneratedTable>, Invalid> {
    let entries = spec.parameters.iter().enumerate().filter(|(_, entry)| is_generated(entry));
    let read = |(position, entry): (usize, &Parameter)| {
        let field = format!("spec.parameters[{position}].table");
        let table = entry.table.clone().unwrap_or_default();
        let has_other_source = table.csv.is_some() || table.config_map_key_ref.is_some() || table.stored.is_some();
        let (Some(step), Some(output), false) = (table.step.clone(), table.output.clone(), has_other_source) else {
            return Err(Invalid::new(
                field,
                "give step and output together, and none of csv, configMapKeyRef and stored",
            ));
        };
        let only_table = Parameter {
            table: entry.table.clone(),
            allow_shell_names: entry.allow_shell_names,
            ..Parameter::default()
        };
        if *entry != only_table {
            return Err(Invalid::new(format!("spec.parameters[{position}]"), "has a table; remove its other fields"));
        } else if !stays_inside(output.as_bytes()) || output.contains(['*', '?', '[', '$']) {
            return Err(Invalid::new(
                field + ".output",
                "must be one plain path below the task's directory, like rows.csv",
            ));
        }
        check_encoding(&field, &table)?;
        Ok(GeneratedTable {
            entry: entry.clone(),
            step: find(steps, format!("{field}.step"), &step)?,
            field,
            table,
            output,
        })
    };
    entries.map(read).collect()
}

impl Dependencies {
    /// `names` are the Sweep's parameters, without the columns of the tables that steps write.
    pub fn new(spec: &SweepSpec, names: &[String]) -> Result<Self, Invalid> {
        let all = steps(spec);
        if spec.task.is_some() == spec.steps.is_some() {
            return Err(Invalid::new("spec", "give exactly one of task and steps"));
        } else if spec.task.is_some() && spec.step_defaults.is_some() {
            return Err(Invalid::new("spec.stepDefaults", "is for steps; move its fields to spec.task"));
        } else if spec.task.is_some() && spec.placement.as_ref().is_some_and(|it| it.pipelining == Some(false)) {
            return Err(Invalid::new(
                "spec.placement.pipelining",
                "is for steps, and spec.task has none to wait for; remove it",
            ));
        } else if spec.task.is_some() && spec.parameters.iter().any(is_generated) {
            return Err(Invalid::new("spec.task", "cannot both write a table and run over it; use spec.steps"));
        }
        let mut graph = Self { nodes: Vec::new(), tables: generated(spec, &all)?, order: Vec::new() };
        for (position, mut step) in all.iter().cloned().enumerate() {
            if all[..position].iter().any(|earlier| earlier.name == step.name) {
                return Err(Invalid::new(
                    format!("spec.steps[{position}].name"),
                    format!("{:?} is the name of an earlier step; rename one", step.name),
                ));
            }
            let field = |at| format!("spec.steps[{position}].after[{at}]");
            let after = step.after.iter().flatten().enumerate().map(|(at, name)| find(&all, field(at), name));
            let mut after = after.collect::<Result<Vec<_>, _>>()?;
            if step.tolerate_failures == Some(true) && after.is_empty() && graph.tables.is_empty() {
                let problem = "has no effect, since this step has no inputs; give after, or remove this field";
                return Err(Invalid::new(format!("spec.steps[{position}].tolerateFailures"), problem));
            }
            // Sorted by name, so that reordering `after` changes no task key.
            after.sort_by_key(|earlier| &all[*earlier].name);
            for GeneratedTable { output, .. } in graph.tables.iter().filter(|table| table.step == position) {
                let outputs = step.task.outputs.get_or_insert_default();
                if !outputs.contains(output) {
                    outputs.push(output.clone());
                }
            }
            graph.nodes.push(Node { step, after, tables: BTreeSet::new() });
        }
        for position in graph.sorted()? {
            graph.nodes[position].tables = graph.tables_of(position, names)?;
        }
        graph.order = graph.sorted()?;
        Ok(graph)
    }

    fn waits_for(&self, position: usize) -> impl Iterator<Item = usize> {
        let node = &self.nodes[position];
        node.after.iter().copied().chain(node.tables.iter().map(|table| self.tables[*table].step))
    }

    /// The step at `position`, and every step that it comes after, directly or indirectly.
    fn ancestry(&self, position: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut next = vec![position];
        while let Some(position) = next.pop() {
            if found.insert(position) {
                next.extend(&self.nodes[position].after);
            }
        }
        found
    }

    /// Sorts the steps topologically, and refuses a cycle.
    fn sorted(&self) -> Result<Vec<usize>, Invalid> {
        let mut order = Vec::new();
        while let Some(first) = (0..self.nodes.len()).find(|position| !order.contains(position)) {
            let mut path = vec![first];
            while let Some(earlier) = self.waits_for(path[path.len() - 1]).find(|earlier| !order.contains(earlier)) {
                if let Some(start) = path.iter().position(|step| *step == earlier) {
                    let names: Vec<_> =
                        path[start..].iter().chain([&earlier]).map(|at| &*self.nodes[*at].step.name).collect();
                    let problem = format!("the steps form a cycle: {}; break it", names.join(" needs "));
                    return Err(Invalid::new(format!("spec.steps[{earlier}]"), problem));
                }
                path.push(earlier);
            }
            order.extend(path.pop());
        }
        Ok(order)
    }

    /// The generated tables that the points of the step at `position` may come from.
    fn tables_of(&self, position: usize, names: &[String]) -> Result<BTreeSet<usize>, Invalid> {
        let Node { step, after, .. } = &self.nodes[position];
        let all = 0..self.tables.len();
        let written_or_used_by = |steps: &BTreeSet<usize>| -> BTreeSet<usize> {
            let written = all.clone().filter(|table| steps.contains(&self.tables[*table].step));
            written.chain(steps.iter().flat_map(|earlier| self.nodes[*earlier].tables.clone())).collect()
        };
        // A step cannot run over a table that it writes itself, or that a step after it writes.
        let possible = all.clone().filter(|table| !self.ancestry(self.tables[*table].step).contains(&position));
        let Some(over) = &step.over else {
            let generates = self.tables.iter().any(|table| table.step == position);
            if after.is_empty() && !generates {
                return Ok(possible.collect());
            }
            return Ok(written_or_used_by(&after.iter().copied().collect()));
        };
        let mut earlier_steps = self.ancestry(position);
        earlier_steps.remove(&position);
        let earlier_tables = written_or_used_by(&earlier_steps);
        let mut tables = BTreeSet::new();
        for (at, name) in over.iter().enumerate().filter(|(_, name)| !names.contains(name)) {
            // The columns of a table are unknown until it is written, unless the spec gives `columns`.
            let may_have =
                |table: &usize| self.tables[*table].table.columns.as_ref().is_none_or(|all| all.contains(name));
            let (of_earlier_steps, of_other_steps): (BTreeSet<_>, _) =
                possible.clone().filter(may_have).partition(|table| earlier_tables.contains(table));
            if of_earlier_steps.is_empty() && of_other_steps.is_empty() {
                let field = format!("spec.steps[{position}].over[{at}]");
                let known = names.iter().map(String::as_str);
                return Err(unknown(field, "parameter that this step can use is named", name, known));
            }
            tables.extend(if of_earlier_steps.is_empty() { of_other_steps } else { of_earlier_steps });
        }
        Ok(tables)
    }

    /// Whether the outcomes of the step at `position` decide which tasks a later step has.
    pub fn is_watched(&self, position: usize) -> bool {
        let generators = self.tables.iter().map(|table| table.step);
        let tolerant = self.nodes.iter().filter(|node| node.step.tolerate_failures == Some(true));
        let mut deciding = generators.chain(tolerant.flat_map(|node| node.after.iter().copied()));
        deciding.any(|later| self.ancestry(later).contains(&position))
    }
}
