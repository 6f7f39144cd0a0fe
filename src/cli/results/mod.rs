//! `sweepgrid results`.

mod filter;
mod order;

pub use filter::{Condition, Filter};
use order::Order;

use super::output::{Format, Printer};
use super::store_args;
use crate::store::Cell;

#[derive(clap::Args)]
pub struct Args {
    /// The Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    /// A row for each task: its parameters, its result columns, and how it ran. Default: table on a terminal, and
    /// otherwise csv.
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Only the tasks of this step. Default: those of all steps, which the column sweep_step tells apart.
    #[arg(long, value_name = "STEP")]
    step: Option<String>,
    /// Only rows with this in a column, such as zeta=0.5, 'loss<0.1' or sweep_state!=Succeeded. Repeat it for more
    /// conditions, or with = for more values of one column.
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Order by these columns. A - before a name puts its largest first. Default: the order of the points.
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
    let start = |columns: Vec<String>, _| {
        let filter = Filter::new(conditions, &columns)?;
        let order = Order::new(&sort, &columns)?;
        Ok(Sink { filter, order, printer: Printer::of_results(output.unwrap_or_else(Format::for_stdout), columns)? })
    };
    let source = store_args.sweep(name, step.as_deref()).await?;
    let (Sink { order, mut printer, .. }, _) = source.rows(step.as_deref(), start, Sink::take).await?;
    for row in order.into_sorted() {
        printer.row(&row)?;
    }
    Ok(printer.finish()?)
}
