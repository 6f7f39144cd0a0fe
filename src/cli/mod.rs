//! The command line. Internal: only `main` calls it.

// This module comes first, so that all the others can use its macro.
#[macro_use]
mod stderr;

mod allocator;
mod apply;
#[cfg(feature = "bench")]
mod bench;
mod calibrate;
mod chart;
mod check;
mod cleaning;
mod cluster;
mod completions;
mod crds;
mod download;
mod drive;
mod expand;
mod fit;
mod input;
mod job_log;
mod list;
mod local;
mod logs;
mod manifest;
mod meter;
mod operator;
mod operator_client;
mod output;
mod plan;
mod progress;
mod report;
mod results;
mod retry;
mod run;
mod session;
mod shell;
mod simulate;
mod source;
mod store_args;
mod temporary_sweep;
mod terminal;
mod upload;
mod watch;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// Runs one parameter sweep on every cluster that you can reach.
#[derive(Parser)]
#[command(
    name = "sweepgrid",
    version,
    after_help = "Exit status: 0 on success, 1 if the sweep or the command failed, 2 for bad input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a Sweep to its end with no Kubernetes cluster, and print its results. Run it again to resume.
    Run(Box<run::Args>),
    /// Send a Sweep's local files to the operator, and apply the Sweep and its pools to the cluster.
    Apply(apply::Args),
    /// Check manifests, and list a Sweep's points.
    Expand(expand::Args),
    /// Print a Sweep's results, a row for each task. The Sweep may still be running.
    Results(results::Args),
    /// Show a Sweep's progress until it ends, and exit with its outcome.
    Watch(watch::Args),
    /// Print what a Sweep's tasks wrote to stdout and stderr.
    Logs(logs::Args),
    /// Open a shell in one task's directory and environment, on this machine.
    Shell(shell::Args),
    /// Write one HTML file on how a Sweep ran.
    Report(report::Args),
    /// Let a Sweep's failed tasks, or the tasks that you choose, run again, with no change to its spec.
    Retry(retry::Args),
    /// Put a file or a folder in the store, for tasks to use. Run it again to resume.
    Upload(upload::Args),
    /// Fetch a Sweep's outputs into a folder for each task. Run it again to resume.
    Download(download::Args),
    /// List the Sweeps and uploads in the store, with their states, sizes and CPU-hours.
    List(list::Args),
    /// Remove a Sweep's results from the store, and its files from the sites.
    Delete(cleaning::delete::Args),
    /// Remove the results, uploads and files at sites that no current task uses.
    Gc(cleaning::Args),
    /// Try each step of using a pool, up to one real job, and say how to fix the step that fails.
    Check(check::Args),
    /// Show how work would be split over pools, and when it would end.
    Plan(plan::Args),
    /// Measure how long a pool's jobs wait, by submitting jobs that sleep. The pool keeps the result.
    Calibrate(calibrate::Args),
    /// Estimate how long a pool's jobs wait from a scheduler's log, such as the output of sacct.
    Fit(fit::Args),
    /// Run a Sweep against simulated pools, in virtual time.
    Simulate(simulate::Args),
    /// The placement benchmark, for hack/bench. Not a stable interface.
    #[cfg(feature = "bench")]
    #[command(hide = true)]
    BenchPlacement(bench::placement::Args),
    /// The benchmark of deadlines, for hack/bench. Not a stable interface.
    #[cfg(feature = "bench")]
    #[command(hide = true)]
    BenchDeadlines(bench::placement::Selection),
    /// The benchmark of searches, for hack/bench. Not a stable interface.
    #[cfg(feature = "bench")]
    #[command(hide = true)]
    BenchSearch(bench::search::Args),
    /// The benchmark of workers, for hack/bench. Not a stable interface.
    #[cfg(feature = "bench")]
    #[command(hide = true)]
    BenchWorkers(bench::workers::Args),
    /// The benchmark of workflows, for hack/bench. Not a stable interface.
    #[cfg(feature = "bench")]
    #[command(hide = true)]
    BenchWorkflows(bench::workflows::Args),
    /// Run the operator, which runs the Sweeps of a Kubernetes cluster.
    Operator(operator::Args),
    /// Run a Sweep for the Python package. Not a stable interface.
    #[command(hide = true)]
    Drive(drive::Args),
    /// Print a runner, for the init container of a task's pod. Not a stable interface.
    #[command(hide = true)]
    PrintRunner(chart::RunnerArgs),
    /// Fail if VMs or jobs are running, for the chart's hook. Not a stable interface.
    #[command(hide = true)]
    CheckUninstall(chart::UninstallArgs),
    /// Print the CustomResourceDefinitions.
    Crds(crds::Args),
    /// Print a shell's completions for `sweepgrid`.
    Completions(completions::Args),
}

/// A mistake in what the user gave us, for which the exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

/// The signals that ask us to stop.
struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    /// One JSON object on each line.
    Json,
}

fn start_logging(command: &Command) -> LogFormat {
    let (default, format) = match command {
        Command::Operator(args) => ("warn,sweepgrid=info", args.log_format),
        _ => ("off,sweepgrid=warn", LogFormat::Text),
    };
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| default.into());
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    // The subscriber would report a failed write with `eprintln!`, which panics on the same closed stderr.
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).log_internal_errors(false);
    match format {
        LogFormat::Text => log.with_ansi(colour).with_target(false).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    format
}

fn parse() -> Result<Command, clap::Error> {
    let plugin = std::env::args_os().next().is_some_and(|program| Path::new(&program).ends_with("kubectl-sweep"));
    let cli = if plugin { Cli::command().bin_name("kubectl sweep") } else { Cli::command() };
    Ok(Cli::from_arg_matches(&cli.try_get_matches()?)?.command)
}

async fn execute(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Run(args) => run::run(*args).await,
        Command::Apply(args) => apply::run(args).await,
        Command::Drive(args) => drive::run(args).await,
        Command::Shell(args) => shell::run(args).await,
        Command::List(args) => list::run(args).await,
        Command::Delete(args) => cleaning::delete::run(args).await,
        Command::Gc(args) => cleaning::gc::run(args).await,
        Command::Expand(args) => expand::run(&args).await,
        Command::Results(args) => results::run(args).await,
        Command::Watch(args) => watch::run(args).await,
        Command::Logs(args) => logs::run(args).await,
        Command::Report(args) => report::run(args).await,
        Command::Retry(args) => retry::run(args).await,
        Command::Upload(args) => upload::run(args).await,
        Command::Download(args) => download::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Plan(args) => plan::run(args).await,
        Command::Calibrate(args) => calibrate::run(args).await,
        Command::Fit(args) => fit::run(&args),
        Command::Simulate(args) => simulate::run(&args),
        #[cfg(feature = "bench")]
        Command::BenchPlacement(args) => bench::placement::run(&args),
        #[cfg(feature = "bench")]
        Command::BenchDeadlines(selection) => bench::deadlines::run(&selection),
        #[cfg(feature = "bench")]
        Command::BenchSearch(args) => bench::search::run(&args),
        #[cfg(feature = "bench")]
        Command::BenchWorkers(args) => bench::workers::run(&args),
        #[cfg(feature = "bench")]
        Command::BenchWorkflows(args) => bench::workflows::run(&args),
        Command::Operator(args) => operator::run(args).await,
        Command::PrintRunner(args) => chart::print_runner(&args),
        Command::CheckUninstall(args) => chart::check_uninstall(args).await,
        Command::Crds(args) => crds::run(&args),
        Command::Completions(args) => completions::run(&args),
    }
}

/// Joins an error and its causes into one line. Many errors repeat their cause's text, so a repeat is left out.
fn describe(error: &anyhow::Error) -> String {
    let mut message = String::from("error");
    for cause in error.chain().map(ToString::to_string) {
        if !message.contains(&cause) {
            message += &format!(": {cause}");
        }
    }
    message
}

pub fn main() -> ExitCode {
    if let Some(relayed) = crate::remote::relay_question() {
        return relayed.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let wants_json = output::json::is_asked_for(&std::env::args_os().collect::<Vec<_>>());
    let command = parse().unwrap_or_else(|error| {
        // The text of `--help` comes as an error too, and goes to stdout.
        if wants_json && error.use_stderr() {
            output::json::conclude(Some(error.to_string().trim_start_matches("error: ").trim_end()));
        }
        error.exit()
    });
    allocator::return_large_blocks();
    let log_format = start_logging(&command);
    crate::tls::install_provider();
    // It is noted at the start in case we are killed, and at the end since a `tee` may not have opened its file yet.
    local::written::note_own_outputs();
    let outcome = tokio::runtime::Runtime::new()
        .map_err(anyhow::Error::from)
        .and_then(|runtime| runtime.block_on(execute(command)));
    local::written::note_own_outputs();
    match outcome {
        Ok(()) => {
            if wants_json {
                output::json::conclude(None);
            }
            ExitCode::SUCCESS
        }
        // The program that reads our output, such as `head`, has closed it.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let message = describe(&error);
            match log_format {
                LogFormat::Json if tracing::enabled!(tracing::Level::ERROR) => tracing::error!("{message}"),
                _ => stderr_line!("{message}"),
            }
            if wants_json {
                output::json::conclude(Some(message.trim_start_matches("error: ")));
            }
            let invalid = error.chain().any(|cause| cause.is::<crate::space::Invalid>());
            ExitCode::from(if invalid || error.is::<BadInput>() { 2 } else { 1 })
        }
    }
}
