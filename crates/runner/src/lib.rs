//! The runner: runs a pack inside a job, and answers the operator's calls on a frontend.
//!
//! `build.rs` builds it as a static program, from the manifest `static.toml`. Of sweepgrid it uses only
//! `wire`.

mod agent;
mod attempt;
mod budget;
mod capture;
mod checkpoint;
mod claim;
mod clock;
mod command;
mod container;
mod context;
mod detached;
mod escaped;
mod files;
mod frontend_commands;
mod glob;
mod gpus;
mod guard;
mod http;
mod inputs;
mod items;
mod job;
mod journal;
mod keeper;
mod leftovers;
mod machine;
mod open_files;
mod outputs;
mod pace;
mod packing;
mod prepare;
mod process;
mod progress;
mod ranks;
mod relay;
mod secrets;
mod serve;
mod share;
mod shared;
mod shell;
mod signals;
mod site_data;
mod slots;
mod spare_dirs;
mod spawn_lock;
mod spellings;
mod submit;
mod suspects;
mod sys;
mod unnamed;
mod work_dir;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use sweepgrid_wire as wire;

const USAGE: &str = "sweepgrid starts this program at a site; it is not meant to be run by hand";

fn number<T: std::str::FromStr>(text: &str) -> io::Result<T> {
    text.parse().map_err(|_| io::Error::other(format!("{text:?} is not a number")))
}

fn run(args: &[&str]) -> io::Result<()> {
    match args {
        ["--version"] => {
            println!("{}", wire::banner());
            Ok(())
        }
        ["serve"] => serve::run(),
        ["job", shard, job, started, walltime, node, cpus] => {
            clock::start()?;
            let deadline = match *walltime {
                "" => None,
                walltime => Some(job::Deadline::new(number(started)?, number(walltime)?)),
            };
            job::run(Path::new(shard), number(job)?, deadline, node, cpus.trim().parse().ok())
        }
        ["pod", dir, job, walltime @ ..] => {
            let deadline = match walltime.first() {
                None => None,
                Some(walltime) => Some(job::Deadline::new(sys::now_ms() / 1000, number(walltime)?)),
            };
            relay::run(Path::new(dir), number(job)?, deadline)
        }
        ["keep", dir, job] => keeper::run(Path::new(dir), number(job)?),
        ["shell", dir] => shell::run(Path::new(dir)),
        ["enter", launch] => container::enter(Path::new(launch)),
        ["guard", work, to_remove @ ..] => guard::watch(Path::new(work), to_remove),
        ["launch", shard, jobs] => detached::launch(Path::new(shard), number(jobs)?),
        ["states", ids @ ..] => detached::print_states(ids),
        ["terminate", ids @ ..] => detached::terminate(ids),
        _ => Err(io::Error::other(USAGE)),
    }
}

/// Does what the command line asks.
pub fn main() -> ExitCode {
    sys::use_one_arena();
    let argv: Vec<_> = std::env::args_os().collect();
    let Some((program, args)) = argv.split_first() else { return ExitCode::FAILURE };
    let as_runner = || run(&args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect::<Vec<_>>());
    match ranks::play_part(Path::new(program), args).unwrap_or_else(as_runner) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("sweepgrid-runner: {error}");
            ExitCode::FAILURE
        }
    }
}
