//! The runner, as a program.

fn main() -> std::process::ExitCode {
    sweepgrid_runner::main()
}
