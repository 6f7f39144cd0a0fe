//! Tells whether the row under the header gives the units of the columns.

use super::Sheet;
use super::rows::is_number;

const PREFIXES: [&str; 12] = ["", "p", "n", "u", "µ", "μ", "m", "c", "d", "k", "M", "G"];
/// The symbols of units that can take one of [`PREFIXES`]. Their case matters.
const SYMBOLS: &str = "m g s l L M mol Hz Pa bar K J W Wh V A N T eV Da Gy Sv Bq B bp b U rad Ω ohm cal S";
const WORDS: &str = "% ‰ ° °c °f ℃ c f degc deg degree degrees celsius kelvin h hr hrs hour hours min mins minute minutes \
                     sec secs msec second seconds d day days week weeks month months y yr year years rpm ppm ppb psi atm \
                     hpa mmhg db iu cfu cells count counts reads percent å au a.u. in inch ft lb lbs oz mph gram grams \
                     meter meters metre metres byte bytes kib mib gib tb px usd eur gbp $ € £";
/// The placeholders that people write where a column has no unit, or a row has no number.
const NOTHING: [&str; 12] = ["", "-", "–", "—", "na", "n/a", "nan", "none", "null", "auto", "default", "blank"];
const ROW_LABELS: [&str; 5] = ["unit", "units", "einheit", "unité", "unidad"];

/// Whether a text is a unit, such as `mg`, `m/s^2` or `mol L-1`.
fn is_unit(text: &str) -> bool {
    let is_known = |factor: &str| {
        let factor = factor.trim_end_matches(|c: char| c.is_ascii_digit() || "^-⁻¹²³".contains(c));
        let is_symbol = |rest: &str| SYMBOLS.split(' ').any(|symbol| symbol == rest);
        PREFIXES.iter().any(|prefix| factor.strip_prefix(prefix).is_some_and(is_symbol))
            || WORDS.split_whitespace().any(|word| word == factor.to_lowercase())
    };
    text.strip_prefix("1/").unwrap_or(text).split(['/', '*', '·', ' ']).all(is_known)
}

fn in_brackets(text: &str) -> Option<&str> {
    text.strip_prefix(['(', '['])?.strip_suffix([')', ']']).map(str::trim)
}

fn is_nothing(text: &str) -> bool {
    NOTHING.contains(&&*in_brackets(text).unwrap_or(text).to_lowercase())
}

/// Whether the first row gives units: the row has no number, and a unit stands above a column of numbers.
pub fn first_row_has_units(sheet: &Sheet) -> bool {
    if sheet.count() < 2 {
        return false;
    }
    // A row of dashes is a row of units in which no column has a unit.
    let has_only_dashes = sheet.row(0).all(|cell| ["", "-", "–", "—"].contains(&cell.trim()));
    if has_only_dashes && sheet.names.len() > 1 && sheet.row(1).any(is_number) {
        return true;
    }
    let mut has_unit = false;
    let mut has_clear_unit = false;
    let mut has_other_text = false;
    for (column, cell) in sheet.row(0).map(str::trim).enumerate() {
        if is_nothing(cell) || ROW_LABELS.contains(&&*cell.trim_matches(['#', ':', ' ']).to_lowercase()) {
            continue;
        } else if is_number(cell) {
            return false;
        }
        let below = (1..sheet.count()).map(|row| sheet.cell(row, column).trim());
        let mut below = below.filter(|cell| !is_nothing(cell)).peekable();
        if below.peek().is_none() || !below.all(is_number) {
            has_other_text |= in_brackets(cell).is_none() && !is_unit(cell);
            continue;
        }
        let bracketed =
            in_brackets(cell).filter(|inner| !inner.contains(|c: char| c.is_ascii_digit()) || is_unit(inner));
        if bracketed.is_none() && !is_unit(cell) {
            return false;
        }
        has_unit = true;
        // One letter, or "min", may well be a value in a row that has a name.
        has_clear_unit |= is_unit(bracketed.unwrap_or(cell)) && cell.chars().count() > 1 && cell != "min";
    }
    has_clear_unit || (has_unit && !has_other_text)
}
