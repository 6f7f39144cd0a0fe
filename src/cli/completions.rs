//! `sweepgrid completions`.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print completions for.
    shell: Shell,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    // The script goes into a buffer, because the generator would panic if it wrote to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "sweepgrid", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
