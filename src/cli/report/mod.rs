//! `sweepgrid report`.

mod page;
mod serve;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use page::page;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::local::written;
use super::output::print_json;
use super::store_args::{self, Source};
use crate::results::report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    /// The file to write, - for stdout, or json to print the page's data. Default: NAME.html, or stdout if stdout is
    /// not a terminal.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Serve the page on this machine's loopback address until Ctrl-C, and keep it current while the Sweep runs. Its
    /// address is printed, with a token that nobody else can guess.
    #[arg(long, conflicts_with = "output")]
    serve: bool,
    /// The port for --serve. Default: any that is free.
    #[arg(long, requires = "serve", default_value_t = 0, hide_default_value = true)]
    port: u16,
    #[command(flatten)]
    store_args: store_args::Args,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

pub async fn run(Args { name, output, serve, port, store_args }: Args) -> anyhow::Result<()> {
    let source = store_args.sweep_as_run(name, None).await?;
    if serve {
        return serve::run(&source, store_args.secrets(), port).await;
    }
    let data = match source {
        Source::Store(store, sweep, table) => {
            String::from_utf8(Report::of_table(&store, &sweep, *table).await?.write(None).await?.into_bytes()?)?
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
    let Some(path) = path else { return Ok(io::stdout().write_all(page(Some(&data)).as_bytes())?) };
    std::fs::write(&path, page(Some(&data))).with_context(|| format!("cannot write {}", path.display()))?;
    written::note(&path);
    stderr_line!("wrote {}", path.display());
    Ok(())
}
