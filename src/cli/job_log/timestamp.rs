//! Parses a timestamp in a log, as seconds.

use k8s_openapi::jiff::{Timestamp, civil, tz::TimeZone};

const DATES: [&str; 5] = ["%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// How a file writes numbers and dates, which one cell alone does not show.
#[derive(Clone, Copy)]
pub struct Conventions {
    /// The file's delimiter. If it is a comma, `1,200` means 1200, and otherwise 1.2.
    pub delimiter: u8,
    /// Whether the day comes before the month, so that 1/2/2026 is in February.
    pub day_first: bool,
}

fn number(cell: &str, delimiter: u8) -> Option<f64> {
    let cell: String = cell.chars().filter(|c| !c.is_whitespace() && *c != '\'').collect();
    let grouped = || cell.split(',').skip(1).all(|group| group.len() == 3);
    let decimal_comma = match (cell.rfind(','), cell.rfind('.')) {
        (Some(comma), Some(point)) => comma > point,
        (Some(_), None) => cell.matches(',').count() == 1 && (delimiter != b',' || !grouped()),
        (None, _) => false,
    };
    let plain = if decimal_comma { cell.replace('.', "").replace(',', ".") } else { cell.replace(',', "") };
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Converts a number to seconds. A number that would be past the year 5000 counts milli-, micro- or nanoseconds.
fn epoch_seconds(number: f64) -> f64 {
    if number.abs() >= 1e11 { epoch_seconds(number / 1000.0) } else { number }
}

fn date_time(cell: &str, day_first: bool) -> Option<civil::DateTime> {
    let mut formats = [if day_first { "%d/%m/%Y" } else { "%m/%d/%Y" }].into_iter().chain(DATES);
    let parse = |date| CLOCKS.iter().find_map(|clock| civil::DateTime::strptime(format!("{date} {clock}"), cell).ok());
    cell.parse().ok().or_else(|| formats.find_map(parse))
}

/// Parses a number of seconds, a date and time (in UTC unless it says otherwise), or a time of day.
pub fn parse_timestamp(cell: &str, conventions: Conventions) -> Option<f64> {
    let civil = || TimeZone::UTC.to_timestamp(date_time(cell, conventions.day_first)?).ok();
    let stamp = || cell.parse::<Timestamp>().ok().or_else(civil).map(|stamp| stamp.as_duration().as_secs_f64());
    let of_day = || cell.parse::<civil::Time>().ok().map(|time| time.duration_since(civil::Time::MIN).as_secs_f64());
    number(cell, conventions.delimiter).map(epoch_seconds).or_else(stamp).or_else(of_day)
}
