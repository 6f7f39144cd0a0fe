//! Finds a row that sums up the other rows. A word such as "total" may be an ordinary value, so a second sign is
//! required.

use super::Sheet;

const TOTALS: [&str; 22] = [
    "total",
    "totals",
    "subtotal",
    "overall",
    "totaux",
    "totale",
    "totaal",
    "totalt",
    "gesamt",
    "insgesamt",
    "summe",
    "gesamtsumme",
    "gesamtergebnis",
    "somme",
    "suma",
    "summa",
    "razem",
    "итого",
    "всего",
    "合計",
    "合计",
    "总计",
];
const SUMS: [&str; 3] = ["sum", "σ", "∑"];
const MEANS: [&str; 6] = ["mean", "average", "avg", "mittelwert", "moyenne", "среднее"];
/// If a column also holds one of these words, then "sum" or "mean" in that column is an ordinary value.
const CHOICES: [&str; 8] = ["min", "max", "median", "none", "prod", "low", "high", "last"];

#[derive(Clone, Copy, PartialEq)]
enum Label {
    /// A label that no ordinary value would have: "Grand Total", "Total:" or a formula.
    Certain,
    Total,
    /// A word for "total" among other words, such as "Total (n=3)" or "North Total".
    TotalInPhrase,
    Sum,
    Mean,
}

fn label(cell: &str) -> Option<Label> {
    if cell.len() > 40 || !cell.contains(|c: char| c.is_alphabetic() || c == '∑') {
        return None;
    }
    let cell = cell.trim().to_lowercase();
    let word = cell.trim_end_matches([':', ' ']);
    let mut words = cell.split([' ', ':']);
    if word == "grand total" || (TOTALS.contains(&word) && word != cell) || cell.starts_with("=sum(") {
        Some(Label::Certain)
    } else if TOTALS.contains(&word) {
        Some(Label::Total)
    } else if SUMS.contains(&word) {
        Some(Label::Sum)
    } else if MEANS.contains(&word) {
        Some(Label::Mean)
    } else {
        words.any(|word| TOTALS.contains(&word)).then_some(Label::TotalInPhrase)
    }
}

/// A cell's number, and how far rounding may have moved it, which is half a unit of its last digit.
fn amount(cell: &str, decimal_mark: char) -> Option<(f64, f64)> {
    let is_ornament = |c: char| c.is_whitespace() || "'%$€£".contains(c) || (".,".contains(c) && c != decimal_mark);
    let plain = cell.replace(is_ornament, "").replace(',', ".");
    let number = plain.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let decimals = plain.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let rounding = if plain.contains(['e', 'E']) { 0.0 } else { 0.5 / 10_f64.powi(decimals as i32) };
    Some((number, rounding + number.abs() * 1e-9))
}

/// Whether a row's cell in a column is the sum, or the mean, of the numbers in some other rows.
fn sums_up(sheet: &Sheet, row: u32, column: usize, others: &std::ops::Range<u32>, mean: bool) -> bool {
    ['.', ','].into_iter().any(|mark| {
        let Some((stated, rounding)) = amount(sheet.cell(row, column), mark) else { return false };
        let numbers = others.clone().filter_map(|other| amount(sheet.cell(other, column), mark));
        let numbers: Vec<_> = numbers.map(|(number, _)| number).collect();
        let found = numbers.iter().sum::<f64>() / if mean { numbers.len() as f64 } else { 1.0 };
        // A column of zeros is its own sum, and any constant column is its own mean.
        numbers.len() > 1 && numbers.iter().any(|number| *number != stated) && (found - stated).abs() <= rounding
    })
}

/// Whether a column holds 1, 2, 3 and so on. In such a column, 3 is the sum of 1 and 2 only by chance.
fn numbers_the_rows(sheet: &Sheet, column: usize) -> bool {
    (0..sheet.count()).all(|row| sheet.cell(row, column).trim().parse() == Ok(row + 1))
}

fn is_total(sheet: &Sheet, row: u32) -> bool {
    let columns = 0..sheet.names.len();
    let is_last = row + 1 == sheet.count();
    let others = if row == 0 { 1..sheet.count() } else { 0..row };
    let other_cells = |column| others.clone().map(move |other| sheet.cell(other, column).trim());
    let is_blank = |column| sheet.cell(row, column).trim().is_empty();
    let has_gap = || columns.clone().any(|column| is_blank(column) && other_cells(column).all(|cell| !cell.is_empty()));
    let adds_up = |mean| columns.clone().any(|column| sums_up(sheet, row, column, &others, mean));
    let adds_up_beyond_chance = || {
        columns.clone().any(|column| !numbers_the_rows(sheet, column) && sums_up(sheet, row, column, &others, false))
    };
    let Some((column, label)) = columns.clone().find_map(|column| Some((column, label(sheet.cell(row, column))?)))
    else {
        let mut filled = columns.clone().filter(|column| !is_blank(*column));
        return is_blank(0) && has_gap() && filled.all(|column| sums_up(sheet, row, column, &others, false));
    };
    let is_choice = || other_cells(column).any(|cell| CHOICES.contains(&&*cell.to_lowercase()));
    let follows_numbers = || columns.len() > 1 && other_cells(column).all(|cell| amount(cell, '.').is_some());
    match label {
        Label::Certain => is_last || adds_up(false),
        Label::Total if is_last => adds_up(false) || (others.len() > 1 && (has_gap() || follows_numbers())),
        Label::Total | Label::TotalInPhrase => adds_up_beyond_chance(),
        Label::Sum => !is_choice() && if is_last { adds_up(false) } else { adds_up_beyond_chance() },
        Label::Mean => !is_choice() && row > 0 && adds_up(true),
    }
}

/// The index of the first row that sums up other rows, if there is one.
pub fn find(sheet: &Sheet) -> Option<u32> {
    let last = sheet.count().checked_sub(1).filter(|last| *last > 0)?;
    // Checking a row reads all the others, so only three labelled rows are checked. A label that comes more often is
    // an ordinary value, or marks subtotals, and then finding the first subtotal is enough.
    let labelled = (0..last).filter(|row| sheet.row(*row).any(|cell| label(cell).is_some())).take(3);
    labelled.chain([last]).find(|row| is_total(sheet, *row))
}
