//! `sweepgrid results`.

mod choice;
mod filter;
mod order;

pub use choice::{Choice, Chosen};
pub use filter::{Condition, Filter};
use order::Order;

use super::output::{Format, Printer, harmless, words};
use super::source::ColumnInfo;
use super::store_args::{self, Source};
use crate::store::Cell;

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    /// The format of the results, which have a row for each task: its parameters, its result columns, and how it ran.
    /// Default: table on a terminal, and otherwise csv.
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Print only the tasks of this step. Default: the tasks of all steps, with their step in the column sweep_step.
    #[arg(long, value_name = "STEP")]
    step: Option<String>,
    /// Print only the rows that meet this condition, such as zeta=0.5, 'loss<0.1' or sweep_state!=Succeeded. If you
    /// repeat the flag, all conditions must hold, except that several = conditions on one column are alternatives.
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Sort by these columns. A - before a name sorts it in descending order. Default: the order of the points.
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',', allow_hyphen_values = true)]
    sort: Vec<String>,
    #[command(flatten)]
    store_args: store_args::Args,
}

struct Sink {
    filter: Filter,
    order: Order,
    printer: Printer,
}

impl Sink {
    fn take(&mut self, row: Vec<Cell>) -> anyhow::Result<()> {
        if self.filter.matches(&row)
            && let Some(row) = self.order.hold(row)
        {
            self.printer.row(&row)?;
        }
        Ok(())
    }
}

pub async fn run(Args { name, output, step, conditions, sort, store_args }: Args) -> anyhow::Result<()> {
    let mut search = None;
    let start = |columns: Vec<String>, info: ColumnInfo| {
        search = info.search;
        let filter = Filter::new(conditions, &columns)?;
        let order = Order::new(&sort, &columns)?;
        Ok(Sink { filter, order, printer: Printer::of_results(output.unwrap_or_else(Format::for_stdout), columns)? })
    };
    let source = store_args.sweep(name, step.as_deref()).await?;
    let Sink { order, mut printer, .. } = source.rows(step.as_deref(), start, Sink::take).await?;
    for row in order.into_sorted() {
        printer.row(&row)?;
    }
    printer.finish()?;
    search.iter().filter_map(words::best_trial).for_each(|best| stderr_line!("{best}"));
    if let Source::Store(.., table) = &source {
        table.unmatched.iter().for_each(|sentence| stderr_line!("warning: {}", harmless(sentence)));
    }
    Ok(())
}
