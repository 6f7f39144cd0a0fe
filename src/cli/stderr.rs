//! Prints messages for the user on stderr.

/// Prints a line on stderr, and drops it if it cannot be written. `eprintln!` would panic if stderr is a closed pipe.
macro_rules! stderr_line {
    ($($words:tt)*) => {
        $crate::cli::stderr::write_line(format_args!($($words)*))
    };
}

pub fn write_line(line: std::fmt::Arguments<'_>) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{line}\n").as_bytes());
}
