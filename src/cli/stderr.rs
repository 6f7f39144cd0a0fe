//! Lines for people, on stderr.

/// As `eprintln!`, which panics when stderr is a pipe that nobody reads any more. A line that cannot be written is dropped.
macro_rules! stderr_line {
    ($($words:tt)*) => {
        $crate::cli::stderr::write_line(format_args!($($words)*))
    };
}

pub fn write_line(line: std::fmt::Arguments<'_>) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{line}\n").as_bytes());
}
