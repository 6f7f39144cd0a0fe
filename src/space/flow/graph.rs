//! Which steps wait for which: for their outputs, or for a table that they write.

use std::collections::BTreeSet;

use super::steps;
use crate::api::{Parameter, Step, SweepSpec, Table};
use crate::space::tables::check_encoding;
use crate::space::{Invalid, closest};
use crate::wire::archive::stays_inside;

/// A table that a step writes.
#[derive(Debug, Clone)]
pub struct Generated {
    pub field: String,
    pub entry: Parameter,
    pub table: Table,
    pub step: usize,
    pub output: String,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub step: Step,
    pub after: Vec<usize>,
    /// Those that its points may come from.
    pub tables: BTreeSet<usize>,
}

/// Steps are known by their places in the spec.
#[derive(Debug, Clone)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub tables: Vec<Generated>,
    /// Each step comes after all that it waits for.
    pub order: Vec<usize>,
}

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

fn generated(spec: &SweepSpec, steps: &[Step]) -> Result<Vec<Generated>, Invalid> {
    let entries = spec.parameters.iter().enumerate().filter(|(_, entry)| is_generated(entry));
    let read = |(place, entry): (usize, &Parameter)| {
        let (field, table) = (format!("spec.parameters[{place}].table"), entry.table.clone().unwrap_or_default());
        let alone = table.csv.is_none() && table.config_map_key_ref.is_none() && table.stored.is_none();
        let Some((step, output)) = table.step.clone().zip(table.output.clone()).filter(|_| alone) else {
            return Err(Invalid::new(
                field,
                "give step and output together, and none of csv, configMapKeyRef and stored",
            ));
        };
        if *entry
            != (Parameter {
                table: entry.table.clone(),
                allow_shell_names: entry.allow_shell_names,
                ..Parameter::default()
            })
        {
            return Err(Invalid::new(format!("spec.parameters[{place}]"), "has a table; remove its other fields"));
        } else if !stays_inside(output.as_bytes()) || output.contains(['*', '?', '[', '$']) {
            return Err(Invalid::new(
                field + ".output",
                "must be one plain path below the task's directory, like rows.csv",
            ));
        }
        check_encoding(&field, &table)?;
        Ok(Generated { entry: entry.clone(), step: find(steps, format!("{field}.step"), &step)?, field, table, output })
    };
    entries.map(read).collect()
}

impl Graph {
    /// `names` are the parameters that come from no step.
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
        for (place, mut step) in all.iter().cloned().enumerate() {
            if all[..place].iter().any(|earlier| earlier.name == step.name) {
                return Err(Invalid::new(
                    format!("spec.steps[{place}].name"),
                    format!("{:?} is the name of an earlier step; rename one", step.name),
                ));
            }
            let field = |at| format!("spec.steps[{place}].after[{at}]");
            let after = step.after.iter().flatten().enumerate().map(|(at, name)| find(&all, field(at), name));
            let mut after = after.collect::<Result<Vec<_>, _>>()?;
            if step.tolerate_failures == Some(true) && after.is_empty() && graph.tables.is_empty() {
                let problem = "is about the inputs of a step, and this one has none; give after, or remove it";
                return Err(Invalid::new(format!("spec.steps[{place}].tolerateFailures"), problem));
            }
            // No edit of their order changes a key.
            after.sort_by_key(|earlier| &all[*earlier].name);
            for Generated { output, .. } in graph.tables.iter().filter(|table| table.step == place) {
                let outputs = step.task.outputs.get_or_insert_default();
                outputs.extend((!outputs.contains(output)).then(|| output.clone()));
            }
            graph.nodes.push(Node { step, after, tables: BTreeSet::new() });
        }
        for place in graph.sorted()? {
            graph.nodes[place].tables = graph.tables_of(place, names)?;
        }
        graph.order = graph.sorted()?;
        Ok(graph)
    }

    fn waits_for(&self, place: usize) -> impl Iterator<Item = usize> {
        let node = &self.nodes[place];
        node.after.iter().copied().chain(node.tables.iter().map(|table| self.tables[*table].step))
    }

    /// A step, and all that it comes after.
    fn ancestry(&self, place: usize) -> BTreeSet<usize> {
        let (mut found, mut next) = (BTreeSet::new(), vec![place]);
        while let Some(place) = next.pop() {
            next.extend(found.insert(place).then(|| self.nodes[place].after.clone()).into_iter().flatten());
        }
        found
    }

    fn sorted(&self) -> Result<Vec<usize>, Invalid> {
        let mut order = Vec::new();
        while let Some(first) = (0..self.nodes.len()).find(|place| !order.contains(place)) {
            let mut path = vec![first];
            while let Some(earlier) = self.waits_for(path[path.len() - 1]).find(|earlier| !order.contains(earlier)) {
                if let Some(start) = path.iter().position(|place| *place == earlier) {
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

    fn tables_of(&self, place: usize, names: &[String]) -> Result<BTreeSet<usize>, Invalid> {
        let (Node { step, after, .. }, all) = (&self.nodes[place], 0..self.tables.len());
        let of = |steps: &BTreeSet<usize>| -> BTreeSet<usize> {
            let written = all.clone().filter(|table| steps.contains(&self.tables[*table].step));
            written.chain(steps.iter().flat_map(|earlier| self.nodes[*earlier].tables.clone())).collect()
        };
        let possible = all.clone().filter(|table| !self.ancestry(self.tables[*table].step).contains(&place));
        let Some(over) = &step.over else {
            let generates = self.tables.iter().any(|table| table.step == place);
            return Ok(if after.is_empty() && !generates {
                possible.collect()
            } else {
                of(&after.iter().copied().collect())
            });
        };
        let (earlier, mut tables) = (of(&(&self.ancestry(place) - &[place].into())), BTreeSet::new());
        for (at, name) in over.iter().enumerate().filter(|(_, name)| !names.contains(name)) {
            let may_have =
                |table: &usize| self.tables[*table].table.columns.as_ref().is_none_or(|all| all.contains(name));
            let (near, far): (BTreeSet<_>, _) =
                possible.clone().filter(may_have).partition(|table| earlier.contains(table));
            if near.is_empty() && far.is_empty() {
                let field = format!("spec.steps[{place}].over[{at}]");
                return Err(unknown(
                    field,
                    "parameter that it can have is named",
                    name,
                    names.iter().map(|name| &**name),
                ));
            }
            tables.extend(if near.is_empty() { far } else { near });
        }
        Ok(tables)
    }

    /// Whether the ends of a step's tasks decide the tasks of a later one.
    pub fn is_watched(&self, place: usize) -> bool {
        let generators = self.tables.iter().map(|table| table.step);
        let tolerant = self.nodes.iter().filter(|node| node.step.tolerate_failures == Some(true));
        let mut deciding = generators.chain(tolerant.flat_map(|node| node.after.iter().copied()));
        deciding.any(|later| self.ancestry(later).contains(&place))
    }
}
