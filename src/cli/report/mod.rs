//! `sweepgrid report`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::local::written;
use super::output::print_json;
use super::store_args::{self, Source};
use crate::results::report;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// The scripts are joined into one JavaScript module, so each may use what those before it define.
const SCRIPTS: [&str; 9] = [
    include_str!("data.js"),
    include_str!("chart.js"),
    include_str!("summary.js"),
    include_str!("timeline.js"),
    include_str!("overhead.js"),
    include_str!("workers.js"),
    include_str!("results.js"),
    include_str!("table.js"),
    include_str!("failures.js"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    /// The file to write, - for stdout, or json to print the page's data. Default: NAME.html, or stdout if stdout is
    /// not a terminal.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    store_args: store_args::Args,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// Builds the page. A task's text appears only in the data, where `<` is escaped so that it cannot end the element.
/// Even if such text did reach the page as HTML, the page's content security policy runs no script that lacks the
/// nonce, and fetches nothing.
fn page(data: &str) -> String {
    let nonce = uuid::Uuid::new_v4().simple().to_string();
    let page = PAGE.replace("NONCE", &nonce).replace("/*STYLE*/", STYLE).replace("/*SCRIPTS*/", &SCRIPTS.join("\n"));
    page.replace("/*DATA*/", &data.replace('<', "\\u003c"))
}

pub async fn run(Args { name, output, store_args }: Args) -> anyhow::Result<()> {
    let data = match store_args.sweep_as_run(name, None).await? {
        Source::Store(store, sweep, table) => {
            String::from_utf8(report::write(&store, &sweep, *table).await?.into_bytes()?)?
        }
        Source::Operator(operator) => String::from_utf8(operator.get("/report").await?.into())?,
    };
    if output.as_ref().is_some_and(|output| output.as_os_str() == "json") {
        return Ok(print_json(&RawValue::from_string(data)?)?);
    }
    let path = match output {
        None if io::stdout().is_terminal() => Some((serde_json::from_str::<Named>(&data)?.name + ".html").into()),
        output => output.filter(|path| path != Path::new("-")),
    };
    let Some(path) = path else { return Ok(io::stdout().write_all(page(&data).as_bytes())?) };
    std::fs::write(&path, page(&data)).with_context(|| format!("cannot write {}", path.display()))?;
    written::note(&path);
    stderr_line!("wrote {}", path.display());
    Ok(())
}
