//! An entry of `spec.parameters` as it is written, including any repeated points. Building a `Shape` does no work per
//! point.

use std::borrow::Cow;

use super::range::Steps;
use super::sample::Sampler;
use super::sheet::Sheet;
use super::spaced::Spacing;
use super::{Inputs, Invalid, shell_names, value};
use crate::api::Parameter;

const MOST_NAMES: usize = 1000;

#[derive(Debug)]
enum Kind {
    Values(Vec<String>),
    Range(Steps),
    Spaced(Spacing),
    Table(Sheet),
    Sample(Sampler),
    Zip(Vec<Shape>),
    Concat(Vec<Part>),
}

/// One entry of a `concat`.
#[derive(Debug)]
struct Part {
    shape: Shape,
    /// The index that this entry's first point has in the whole `concat`.
    start: u128,
    /// For each parameter of the whole `concat`, its position in a point of this entry.
    positions: Vec<usize>,
}

#[derive(Debug)]
pub struct Shape {
    field: String,
    pub names: Vec<String>,
    pub count: u128,
    kind: Kind,
}

pub struct Reader<'a> {
    inputs: &'a Inputs,
    table_bytes: u64,
}

pub(super) fn check_name(field: &str, name: &str, earlier: &[String]) -> Result<(), Invalid> {
    let problem = if earlier.iter().any(|other| other == name) {
        "is the name of an earlier parameter; rename one"
    } else if ["PATH", "HOME"].contains(&name) || name.starts_with("LD_") || name.starts_with("SWEEP_") {
        "would shadow a variable that tasks need (PATH, HOME, LD_*, SWEEP_*); rename it"
    } else if name.starts_with("sweep_") {
        "starts like sweepgrid's own columns in the results table; rename it"
    } else {
        return Ok(());
    };
    Err(Invalid::new(field, format!("{name:?} {problem}")))
}

/// The parameter names of shapes that are crossed or zipped. Refuses repeated names, reserved names and too many names.
pub fn all_names<'a>(shapes: impl IntoIterator<Item = &'a Shape>) -> Result<Vec<String>, Invalid> {
    let mut names = Vec::new();
    for shape in shapes {
        let count = names.len() + shape.names.len();
        if count > MOST_NAMES {
            let problem = format!("makes {count} parameters, and the limit is {MOST_NAMES}; pass the rest in a file");
            return Err(Invalid::new(&shape.field, problem));
        }
        for (position, name) in shape.names.iter().enumerate() {
            check_name(&shape.field_of_name(position), name, &names)?;
            names.push(name.clone());
        }
    }
    Ok(names)
}

impl<'a> Reader<'a> {
    pub fn new(inputs: &'a Inputs) -> Self {
        Self { inputs, table_bytes: 0 }
    }

    /// Reads the entries of a `zip` or `concat`. A mistake in any entry is reported in preference to a table that is
    /// only missing so far.
    pub fn list(&mut self, field: &str, entries: &[Parameter], depth: usize) -> Result<Vec<Shape>, Invalid> {
        if depth > Parameter::MOST_DEPTH {
            return Err(Invalid::new(field, Parameter::TOO_DEEP));
        }
        let mut shapes = Vec::new();
        for (position, entry) in entries.iter().enumerate() {
            match self.shape(format!("{field}[{position}]"), entry, depth) {
                Err(invalid) if !invalid.awaited => return Err(invalid),
                shape => shapes.push(shape),
            }
        }
        shapes.into_iter().collect()
    }

    pub fn shape(&mut self, field: String, entry: &Parameter, depth: usize) -> Result<Shape, Invalid> {
        let Parameter { name, values, range, spaced, zip, concat, table, sample, allow_shell_names: _ } = entry;
        let count_given = |fields: &[bool]| fields.iter().filter(|given| **given).count();
        let kinds_with_name = count_given(&[values.is_some(), range.is_some(), spaced.is_some()]);
        let kinds_without_name = count_given(&[zip.is_some(), concat.is_some(), table.is_some(), sample.is_some()]);
        let part = |name: &str| format!("{field}.{name}");
        if kinds_with_name + kinds_without_name != 1 {
            let problem = "give exactly one of values, range, spaced, zip, concat, table and sample";
            return Err(Invalid::new(&field, problem));
        }
        if kinds_with_name == 1 && name.is_none() {
            return Err(Invalid::new(part("name"), "is missing; add it"));
        }
        if kinds_without_name == 1 && name.is_some() {
            let problem = "is not used, since zip, concat, table and sample name their own parameters; remove it";
            return Err(Invalid::new(part("name"), problem));
        }
        let mut names: Vec<_> = name.iter().cloned().collect();
        let (count, kind) = if let Some(values) = values {
            (values.len() as u128, Kind::Values(value::texts(&part("values"), values)?))
        } else if let Some(range) = range {
            let steps = Steps::new(&part("range"), range)?;
            (steps.count, Kind::Range(steps))
        } else if let Some(spaced) = spaced {
            let spacing = Spacing::new(&part("spaced"), spaced)?;
            (spacing.count.into(), Kind::Spaced(spacing))
        } else if let Some(sample) = sample {
            names.extend(sample.ranges.iter().map(|range| range.name.clone()));
            let sampler = Sampler::new(&part("sample"), sample)?;
            (sampler.count.into(), Kind::Sample(sampler))
        } else if let Some(table) = table {
            let sheet = self.inputs.sheet(&part("table"), table, &mut self.table_bytes)?;
            return Ok(Shape::of_sheet(field, sheet));
        } else if let Some(entries) = zip {
            let shapes = self.list(&part("zip"), entries, depth + 1)?;
            return Shape::zip(field, shapes);
        } else {
            let shapes = self.list(&part("concat"), concat.as_deref().unwrap_or_default(), depth + 1)?;
            return Shape::concat(field, shapes);
        };
        Ok(Shape { field, names, count, kind })
    }
}

impl Shape {
    pub fn of_sheet(field: String, sheet: Sheet) -> Self {
        Self { field, names: sheet.names.clone(), count: sheet.count().into(), kind: Kind::Table(sheet) }
    }

    fn zip(field: String, shapes: Vec<Self>) -> Result<Self, Invalid> {
        let names = all_names(&shapes)?;
        let count = shapes.first().map_or(0, |first| first.count);
        if let Some(other) = shapes.iter().find(|other| other.count != count) {
            let own = other.names.join(", ");
            let first = shapes[0].names.join(", ");
            let problem =
                format!("{own} has {} values, and {first} has {count}; give them the same length", other.count);
            return Err(Invalid::new(&other.field, problem));
        }
        Ok(Self { field, names, count, kind: Kind::Zip(shapes) })
    }

    fn concat(field: String, shapes: Vec<Self>) -> Result<Self, Invalid> {
        let names = all_names(shapes.first())?;
        let mut count = 0_u128;
        let mut parts = Vec::new();
        for shape in shapes {
            let positions: Option<Vec<_>> =
                names.iter().map(|name| shape.names.iter().position(|own| own == name)).collect();
            let Some(positions) = positions.filter(|_| shape.names.len() == names.len()) else {
                let own = shape.names.join(", ");
                let first = names.join(", ");
                let problem =
                    format!("gives {own:.300}, and the first entry gives {first:.300}; use the same names in each");
                return Err(Invalid::new(shape.field, problem));
            };
            let start = count;
            count = count.saturating_add(shape.count);
            parts.push(Part { shape, start, positions });
        }
        Ok(Self { field, names, count, kind: Kind::Concat(parts) })
    }

    /// The warnings of all the tables in this entry.
    pub fn warnings(&self) -> Vec<String> {
        match &self.kind {
            Kind::Table(sheet) => {
                sheet.warning.iter().map(|warning| format!("{}.table: {warning}", self.field)).collect()
            }
            Kind::Zip(shapes) => shapes.iter().flat_map(Self::warnings).collect(),
            Kind::Concat(parts) => parts.iter().flat_map(|part| part.shape.warnings()).collect(),
            Kind::Values(_) | Kind::Range(_) | Kind::Spaced(_) | Kind::Sample(_) => Vec::new(),
        }
    }

    /// Refuses parameter names that a shell sets itself, unless the entry allows them. `entry` is the part of the spec
    /// that this shape was read from.
    pub fn check_shell_names(&self, entry: &Parameter) -> Result<(), Invalid> {
        if entry.allow_shell_names == Some(true) {
            return Ok(());
        }
        let inner = entry.zip.iter().chain(&entry.concat).flatten();
        match &self.kind {
            Kind::Zip(shapes) => shapes.iter().zip(inner).try_for_each(|(shape, entry)| shape.check_shell_names(entry)),
            Kind::Concat(parts) => {
                parts.iter().zip(inner).try_for_each(|(part, entry)| part.shape.check_shell_names(entry))
            }
            kind => {
                // A column may be named `_` automatically, so that name is refused only where a script reads it.
                let is_refused = |name: &String| {
                    shell_names::is_shell_name(name) && !(name == "_" && matches!(kind, Kind::Table(_)))
                };
                match self.names.iter().position(is_refused) {
                    Some(position) => Err(shell_names::refusal(&self.field_of_name(position), &self.names[position])),
                    None => Ok(()),
                }
            }
        }
    }

    fn field_of_name(&self, position: usize) -> String {
        let field = &self.field;
        match &self.kind {
            Kind::Values(_) | Kind::Range(_) | Kind::Spaced(_) => format!("{field}.name"),
            Kind::Table(_) => format!("{field}.table"),
            Kind::Sample(_) => format!("{field}.sample.ranges[{position}].name"),
            Kind::Zip(_) | Kind::Concat(_) => field.clone(),
        }
    }

    /// True if the entry is known to repeat no point, without looking at each point.
    pub fn is_distinct(&self) -> bool {
        match &self.kind {
            Kind::Values(_) | Kind::Table(_) => false,
            Kind::Range(_) => true,
            Kind::Spaced(spacing) => spacing.is_distinct(),
            Kind::Sample(sampler) => sampler.is_distinct(),
            Kind::Zip(shapes) => shapes.iter().any(Self::is_distinct),
            Kind::Concat(parts) => {
                let ends =
                    |part: &Part| if let Kind::Range(steps) = &part.shape.kind { Some(steps.ends()) } else { None };
                parts.iter().map(ends).collect::<Option<Vec<_>>>().is_some_and(|mut ends| {
                    ends.sort_by(|a, b| a.0.total_cmp(&b.0));
                    ends.windows(2).all(|pair| pair[0].1 < pair[1].0)
                })
            }
        }
    }

    /// The entry of a `concat` that holds the point `index`, and the point's index within that entry.
    fn part(parts: &[Part], index: u32) -> (&Part, u32) {
        let part = &parts[parts.partition_point(|part| part.start <= index.into()) - 1];
        (part, index - part.start as u32)
    }

    /// Appends the values of a point, in the order of `names`.
    pub fn push<'a>(&'a self, index: u32, point: &mut Vec<Cow<'a, str>>) {
        match &self.kind {
            Kind::Values(values) => point.push(Cow::Borrowed(&values[index as usize])),
            Kind::Range(steps) => point.push(steps.get(index).into()),
            Kind::Spaced(spacing) => point.push(spacing.get(index).into()),
            Kind::Table(sheet) => point.extend(sheet.row(index).map(Cow::Borrowed)),
            Kind::Sample(sampler) => point.extend(sampler.point(index)),
            Kind::Zip(shapes) => {
                for shape in shapes {
                    shape.push(index, point);
                }
            }
            Kind::Concat(parts) => {
                let (part, index) = Self::part(parts, index);
                let start = point.len();
                part.shape.push(index, point);
                if !part.positions.is_sorted() {
                    let mut own = point.split_off(start);
                    point.extend(part.positions.iter().map(|position| std::mem::take(&mut own[*position])));
                }
            }
        }
    }

    /// Where in the spec or the table the user finds the point `index`, for use in a message.
    pub fn source(&self, index: u32) -> String {
        let field = &self.field;
        match &self.kind {
            Kind::Values(_) => format!("{field}.values[{index}]"),
            Kind::Table(sheet) => format!("{field}.table: line {}", sheet.line(index)),
            Kind::Concat(parts) => {
                let (part, index) = Self::part(parts, index);
                part.shape.source(index)
            }
            _ => format!("{field}: point {}", index + 1),
        }
    }
}
